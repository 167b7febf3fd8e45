//! Butane configs as input. What is expected is what Butane itself gives for the same sources.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::folder::Folder;

const OPENSHIFT: &str = "variant: openshift\nversion: 4.18.0\nmetadata:\n  name: a\n  labels: {machineconfiguration.openshift.io/role: worker}\n";
const FCOS: &str = "variant: fcos\nversion: 1.7.0\n";

fn built(folder: &Folder, words: &str) -> Vec<Value> {
    let run = folder.run(&format!("build {words}"));
    assert_eq!(run.code, 0, "{}", run.err);
    let documents = millwright_yaml::parse("", &run.out).unwrap();
    Vec::from_iter(documents.iter().map(|document| document.value().clone()))
}

#[test]
fn inline_and_local_contents_and_trees_reach_the_disk() {
    let folder = Folder::new();
    let body = "storage:
  trees: [{local: tree, path: /etc/t}]
  files:
    - {path: /etc/number, contents: {inline: 010}}
    - {path: /etc/large, contents: {local: large}}
    - {path: /etc/t/own.json, mode: 0600}
    - {path: /etc/setgid, mode: 02755, contents: {inline: yes}}
systemd: {units: [{name: a.service, contents_local: a.service}]}\n";
    folder
        .write(
            "in/Some Files.bu",
            format!("\u{feff}{FCOS}{body}").replace('\n', "\r\n"),
        )
        .write("in/large", "x".repeat(2 << 20))
        .write("in/a.service", "[Service]\nExecStart=/bin/true\n")
        .write("in/tree/own.json", "{ no manifest")
        .write("in/tree/d/run", "#!/bin/sh\n")
        .write("root/.keep", "");
    std::fs::set_permissions(
        folder.path("in/tree/d/run"),
        PermissionsExt::from_mode(0o700),
    )
    .unwrap();
    symlink("../own.json", folder.path("in/tree/d/link")).unwrap();
    let run = folder.run("apply --root root in");
    assert_eq!((run.code, &*run.err), (0, ""));

    let read =
        |path: &str| std::fs::read_to_string(folder.path(&format!("root/etc/{path}"))).unwrap();
    let mode = |path| {
        folder
            .path(&format!("root/etc/{path}"))
            .metadata()
            .unwrap()
            .mode()
            & 0o7777
    };
    assert_eq!(
        ["number", "setgid", "t/d/link"].map(read),
        ["010", "yes", "{ no manifest"]
    );
    assert_eq!(
        ["t/own.json", "t/d/run", "setgid"].map(mode),
        [0o600, 0o755, 0o2755]
    );
    assert!(read("large").len() == 2 << 20 && read("systemd/system/a.service").contains("true"));
    assert_eq!(built(&folder, "in")[0]["metadata"]["name"], "some-files");
    assert!(
        folder
            .run("explain /etc/number --pool master in")
            .out
            .contains("010")
    );
}

#[test]
fn a_quadlet_is_a_file_and_an_instance_of_one_is_a_link() {
    let folder = Folder::new();
    let quadlets = "[{name: a@.container, rootful: true, contents: x, dropins: [{name: b.conf, contents: y}]}, {name: a@1.container}]";
    folder.write(
        "a.bu",
        format!("variant: fcos\nversion: 1.8.0-experimental\nsystemd: {{quadlets: {quadlets}}}"),
    );
    let file = |name, text| json!({"path": format!("/etc/containers/systemd/{name}"), "mode": 420, "contents": {"source": format!("data:;base64,{text}")}});
    assert_eq!(
        built(&folder, "a.bu")[0]["spec"]["config"]["storage"],
        json!({
            "files": [file("a@.container", "eA=="), file("a@.container.d/b.conf", "eQ==")],
            "links": [{"path": "/etc/containers/systemd/users/a@1.container", "target": "a@.container"}],
        })
    );
}

#[test]
fn a_key_that_sshd_would_skip_is_built_with_a_warning_and_does_not_validate() {
    let folder = Folder::new();
    folder.write(
        "a.bu",
        format!("{FCOS}passwd: {{users: [{{name: core, ssh_authorized_keys: [key1]}}]}}"),
    );
    let run = folder.run("build a.bu");
    assert!(
        run.out.contains("key1") && run.err.starts_with("warning"),
        "{}",
        run.err
    );
    assert_eq!((run.code, folder.run("validate a.bu").code), (0, 1));
}

#[test]
fn the_sugar_for_disks_expands_under_what_is_written() {
    let folder = Folder::new();
    let body = "openshift: {fips: true}
boot_device: {luks: {tpm2: true}, mirror: {devices: [/dev/sda, /dev/sdb]}}
storage:
  disks: [{device: /dev/sdb, partitions: [{label: var}, {label: root-2, size_mib: 9000}]}]
  luks: [{name: l, device: /dev/sdc, clevis: {tang: [{url: 'http://t', thumbprint: x}]}}]
  filesystems:
    - {device: /dev/mapper/root, format: ext4}
    - {device: /dev/mapper/l, format: xfs, path: /var/a-b, with_mount_unit: true}\n";
    let config = built(folder.write("a.bu", [OPENSHIFT, body].concat()), "a.bu").remove(0);
    let (storage, unit) = (
        &config["spec"]["config"]["storage"],
        &config["spec"]["config"]["systemd"]["units"][0],
    );
    let partitions = storage["disks"][0]["partitions"].as_array().unwrap();
    let labels = Vec::from_iter(
        partitions
            .iter()
            .map(|partition| partition["label"].as_str().unwrap()),
    );
    assert_eq!(labels, ["bios-2", "esp-2", "boot-2", "root-2", "var"]);
    assert_eq!(partitions[3]["sizeMiB"], 9000);
    let root = json!({"device": "/dev/mapper/root", "format": "ext4", "label": "root", "wipeFilesystem": true});
    assert_eq!(storage["filesystems"][0], root);
    assert_eq!(storage["luks"][1]["device"], "/dev/md/md-root");
    assert_eq!(storage["luks"][1]["options"][0], "--cipher");
    assert_eq!(unit["name"], "var-a\\x2db.mount");
    let end = "Type=xfs\nOptions=_netdev\n\n[Install]\nRequiredBy=remote-fs.target";
    assert!(unit["contents"].as_str().unwrap().ends_with(end), "{unit}");
}

#[test]
fn a_mistake_is_named_at_its_line_and_nothing_is_printed() {
    let folder = Folder::new();
    folder.write("outside", "x").write("in/x", "x");
    symlink("../outside", folder.path("in/link")).unwrap();
    let file =
        |entry: &str| format!("{OPENSHIFT}storage:\n  files:\n    - path: /etc/a\n      {entry}\n");
    for (source, expected) in [
        (file("mdoe: 0644"), "9: storage.files[0].mdoe: is not a key"),
        (file("mode: 644"), "9: storage.files[0].mode: 644 is 01204"),
        (
            file("contents: {local: no}"),
            "9: storage.files[0].contents.local: cannot read no",
        ),
        (
            file("contents: {local: ../outside}"),
            "outside the files folder",
        ),
        (file("contents: {local: link}"), "outside the files folder"),
        (
            file("contents: {local: x, inline: x}"),
            "may have only one of",
        ),
        (file("contents: {inline: [x]}"), "inline: must be text"),
        (
            format!("{FCOS}passwd: {{users: [{{name: a, homeDir: /a}}]}}"),
            "is spelt home_dir in Butane",
        ),
        (
            format!("{FCOS}storage: {{trees: [{{local: x}}]}}"),
            "3: storage.trees[0].local: cannot read x",
        ),
        (
            format!("{FCOS}storage: {{trees: 1, files: 2}}"),
            "must be a list",
        ),
        (
            format!("{FCOS}grub: {{users: [{{name: 'a b', password_hash: x}}]}}"),
            "grub.users[0]",
        ),
        (
            format!("{FCOS}metadata: {{name: a}}"),
            "3: metadata: is not a key",
        ),
        (
            "variant: fcos\nversion: 1.4.0\ngrub: {}".into(),
            "3: grub: needs a later version",
        ),
        (
            "variant: fcos\nversion: 2.0".into(),
            "2: version: must be one of",
        ),
        (
            "variant: openshift\nversion: 4.8.0".into(),
            "metadata.name: is required",
        ),
        ("storage: {}".into(), "variant: must be openshift or fcos"),
    ] {
        let run = folder.write("in/a.bu", &source).run("build in/a.bu");
        assert!(
            run.code == 1 && run.out.is_empty() && run.err.contains(expected),
            "{source}\n{}",
            run.err
        );
    }
}

#[test]
fn no_value_of_the_wrong_type_makes_it_panic() {
    let source = "boot_device: {layout: _, luks: _, mirror: {devices: _}}
grub: {users: [_, {name: _}]}
ignition: {config: {merge: _, replace: _}}
passwd: {users: [_, {ssh_authorized_keys: _, ssh_authorized_keys_local: [a.bu, _]}]}
systemd: {units: [_, {contents_local: _, dropins: _}]}
storage: {trees: [_, {local: ., path: _, user: _}], files: [_, {path: /a.bu, contents: _}], links: _, luks: _,
  disks: [_, {device: _, partitions: _}], filesystems: [_, {with_mount_unit: true, device: _, mount_options: _}]}";
    let folder = Folder::new();
    for value in [
        "1",
        "x",
        "[]",
        "[x, y]",
        "[[]]",
        "{}",
        "{tpm2: true}",
        "null",
        "true",
    ] {
        let source = source
            .replace(" _", &format!(" {value}"))
            .replace("[_", &format!("[{value}"));
        let run = folder
            .write("a.bu", [FCOS, &source].concat())
            .run("validate a.bu");
        assert_eq!((run.code, &*run.err), (1, ""), "{value}");
    }
}

#[test]
fn a_source_beside_its_output_counts_once_and_a_stale_output_is_named() {
    let folder = Folder::new();
    let source = |text| {
        format!("{OPENSHIFT}storage: {{files: [{{path: /etc/a, contents: {{inline: {text}}}}}]}}")
    };
    let output = folder.write("in/a.bu", source("old")).run("build in").out;
    let again = folder.write("in/a.yaml", &output).run("build in");
    assert_eq!((again.out, &*again.err), (output, ""));

    folder.write("in/a.bu", source("new"));
    let run = folder.run("validate --strict -o json in");
    assert!(run.code == 1 && run.column("problems", "code") == ["stale-output"]);
    assert_eq!(built(&folder, "in"), built(&folder, "in/a.bu"));
}
