//! `export`, and then `build`, keeps a config's effect.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use millwright_api::MachineConfig;
use millwright_ignition::data_url;
use millwright_render::Effect;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::folder::Folder;

fn config(spec: Value) -> Value {
    let metadata =
        json!({"name": "a", "labels": {"machineconfiguration.openshift.io/role": "worker"}});
    json!({"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "MachineConfig", "metadata": metadata, "spec": spec})
}

/// Each object that `build` prints, a MachineConfig by its effect.
fn meaning(folder: &Folder, path: &str) -> Option<Vec<String>> {
    let run = Some(folder.run(&format!("build {path}"))).filter(|run| run.code == 0)?;
    let documents = millwright_yaml::parse("", &run.out).unwrap().into_iter();
    let mut objects = Vec::from_iter(documents.map(
        |document| match document.is::<MachineConfig>() {
            true => {
                let config: MachineConfig = document.decode().unwrap().object;
                let digest = Effect::of(&config).unwrap().digest();
                format!("{} {:?} {digest}", document.name(), config.metadata.labels)
            }
            false => document.value().to_string(),
        },
    ));
    objects.sort();
    Some(objects)
}

/// Returns whether the file `in.yaml` is valid.
fn keeps_its_effect(folder: &Folder, name: &str) -> bool {
    let Some(before) = meaning(folder, "in.yaml") else {
        assert_eq!(folder.run("export in.yaml").code, 1, "{name}");
        return false;
    };
    let (written, printed) = (
        folder.run("export --dest-dir out in.yaml"),
        folder.run("export in.yaml"),
    );
    folder.write("printed.yaml", printed.out);
    for path in ["out", "printed.yaml"] {
        assert_eq!(
            meaning(folder, path).as_ref(),
            Some(&before),
            "{name}, {path}: {}",
            written.err
        );
    }
    true
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_contents_survive(text in "[ \t\r\n#:a0é-]{0,12}", bytes: Vec<u8>, mode in 0..0o1000) {
        let file = |path, bytes| json!({"path": path, "mode": mode, "contents": {"source": data_url::encode(bytes)}});
        let storage = json!({
            "files": [file("/etc/text.yaml", text.as_bytes()), file("/etc/bytes", &bytes)],
            "links": [{"path": "/etc/link", "target": "010"}],
            "disks": [{"device": "/dev/sdb", "partitions": [{"label": "yes", "sizeMiB": 1}]}],
        });
        let ignition = json!({"ignition": {"version": "3.2.0"}, "storage": storage});
        let spec = json!({"config": ignition, "kernelArguments": ["1"], "fips": true});
        assert!(keeps_its_effect(Folder::new().objects("in.yaml", &[config(spec)]), &text));
    }
}

#[test]
fn files_are_readable_and_private_and_nothing_is_written_over() {
    let file =
        json!({"path": "/etc/a", "mode": 0o600, "contents": {"source": "data:,one%20line%0A"}});
    let spec = json!({"config": {"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}}});
    let folder = Folder::new();
    let printed = folder
        .objects("in.yaml", &[config(spec)])
        .run("export in.yaml")
        .out;
    let entry = "    - path: /etc/a\n      mode: 0600\n      contents:\n        inline: |\n          one line\n";
    assert!(
        printed.starts_with("variant: openshift\n") && printed.ends_with(entry),
        "{printed}"
    );

    assert_eq!(
        folder.run("export --dest-dir out in.yaml").out,
        "out/a.bu\nout/a/etc/a\n"
    );
    assert_eq!(
        folder.path("out/a/etc/a").metadata().unwrap().mode() & 0o777,
        0o600
    );
    let again = folder.run("export --dest-dir out in.yaml");
    assert!(
        again.code == 1 && again.err.contains("out/a.bu exists"),
        "{}",
        again.err
    );

    let folder = Folder::new();
    folder.objects(
        "in.yaml",
        &[config(json!({"osImageURL": "example.com/os:1"}))],
    );
    assert!(keeps_its_effect(&folder, "an image"));
    assert!(
        folder
            .run("export in.yaml")
            .err
            .contains("stays a manifest: Butane cannot say osImageURL")
    );
}

#[test]
#[ignore = "needs MILLWRIGHT_SHARED"]
fn every_valid_public_manifest_survives() {
    let top = PathBuf::from(std::env::var_os("MILLWRIGHT_SHARED").unwrap()).join("conformance");
    let files = ["manifests", "edge"]
        .into_iter()
        .flat_map(|name| walkdir::WalkDir::new(top.join(name)));
    let files = files
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.is_file());
    let valid = files.filter(|path| {
        let folder = Folder::new();
        keeps_its_effect(
            folder.write("in.yaml", std::fs::read(path).unwrap()),
            &path.to_string_lossy(),
        )
    });
    let valid = valid.count();
    println!("{valid} files are valid, and keep their effect");
    assert!(valid > 100);
}
