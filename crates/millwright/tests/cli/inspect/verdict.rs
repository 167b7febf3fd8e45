//! What `validate` passes, the API server, the controller and the other commands pass too.

use millwright_api::keys;
use serde_json::{Value, json};

use super::cluster::{OLD, healthy, node, with};
use super::{Folder, config, files, mco, object};

const CONFIG_API: &str = "config.openshift.io/v1";

/// Each problem as its severity, its code and its field.
fn problems(objects: &[Value]) -> Vec<String> {
    let run = Folder::new()
        .objects("a.yaml", objects)
        .run("validate -o json a.yaml");
    let [severities, codes, fields] =
        ["severity", "code", "field"].map(|key| run.column("problems", key));
    let line = |index: usize| format!("{} {} {}", severities[index], codes[index], fields[index]);
    (0..codes.len()).map(line).collect()
}

fn cluster() -> Vec<Value> {
    let status = json!({"apiServerInternalURI": "https://api.example.com:6443", "platformStatus": {"type": "None"}});
    let network = json!({"serviceNetwork": ["172.30.0.0/16"]});
    vec![
        object(
            CONFIG_API,
            "Infrastructure",
            "cluster",
            json!({"spec": {}, "status": status}),
        ),
        object(CONFIG_API, "Network", "cluster", json!({"spec": network})),
    ]
}

fn mirrors(mirror: &str) -> Value {
    let spec = json!({"imageDigestMirrors": [{"source": "quay.io/a", "mirrors": [mirror]}]});
    object(
        CONFIG_API,
        "ImageDigestMirrorSet",
        "local",
        json!({"spec": spec}),
    )
}

fn disruption_policy(name: &str, spec: Value) -> Value {
    object(
        "operator.openshift.io/v1",
        "MachineConfiguration",
        name,
        json!({"spec": spec}),
    )
}

#[test]
fn metadata_that_the_api_server_refuses_fails_every_command_that_is_for_a_cluster() {
    let owner = json!({"apiVersion": "v1", "kind": "Node", "name": "a", "uid": ""});
    for (metadata, field) in [
        (json!({"name": "99_motd"}), "name"),
        (json!({"name": "99-Motd"}), "name"),
        (json!({"name": "99-motd-"}), "name"),
        (json!({"name": "99..motd"}), "name"),
        (json!({"labels": {"a b": "c"}}), "labels"),
        (json!({"labels": {"a": "x".repeat(64)}}), "labels"),
        (json!({"annotations": {"a/b/c": ""}}), "annotations"),
        (json!({"finalizers": ["a b"]}), "finalizers[0]"),
        (json!({"ownerReferences": [owner]}), "ownerReferences[0]"),
    ] {
        let bad = with(
            config("a", "worker", json!({})),
            json!({"metadata": metadata}),
        );
        let folder = Folder::new();
        folder.objects("in/a.yaml", &[bad]).write("now.yaml", "");
        for command in [
            "validate in",
            "plan --from now.yaml in",
            "render --pool worker in",
            "bootstrap --manifest-dir in --dest-dir out",
        ] {
            let run = folder.run(command);
            let said = run.out + &run.err;
            assert!(
                run.code == 1 && said.contains(&format!("metadata.{field}: ")),
                "{command}: {said}"
            );
        }
    }
}

#[test]
fn an_object_that_is_stored_and_does_nothing_gets_a_warning() {
    let policy = |path| json!({"files": [{"path": path, "actions": [{"type": "None"}]}]});
    let spec = |path| json!({"nodeDisruptionPolicy": policy(path)});
    let rollout = |name| {
        object(
            "millwright.dev/v1alpha1",
            "RolloutPolicy",
            name,
            json!({"spec": {}}),
        )
    };
    let image = |spec| object(CONFIG_API, "Image", "cluster", json!({"spec": spec}));
    let sources = json!({"allowedRegistries": ["quay.io"]});
    for (object, expected) in [
        (disruption_policy("cluster", spec("/etc/a")), ""),
        (
            disruption_policy("a", spec("/etc/a")),
            "warning ignored metadata.name",
        ),
        (
            disruption_policy("cluster", spec("/etc/*.conf")),
            "warning no-effect spec.nodeDisruptionPolicy.files[0].path",
        ),
        (
            disruption_policy("cluster", json!({"nodeDisruptionPolicies": policy("/a")})),
            "warning unknown-key spec.nodeDisruptionPolicies",
        ),
        (
            disruption_policy("cluster", policy("/a")),
            "warning unknown-key spec.files",
        ),
        (
            disruption_policy("cluster", json!({"nodeDisruptionPolicy": {"file": []}})),
            "warning unknown-key spec.nodeDisruptionPolicy.file",
        ),
        (
            disruption_policy("cluster", json!({"managedBootImages": {}})),
            "",
        ),
        (rollout("worker"), ""),
        (rollout("workers"), "warning no-pool metadata.name"),
        (
            with(rollout("worker"), json!({"spec": {"canaries": {}}})),
            "warning unknown-key spec.canaries",
        ),
        (image(json!({"registrySources": sources})), ""),
        (
            image(json!({"registrySource": sources})),
            "warning unknown-key spec.registrySource",
        ),
        (
            image(sources.clone()),
            "warning unknown-key spec.allowedRegistries",
        ),
    ] {
        assert_eq!(
            problems(std::slice::from_ref(&object)).concat(),
            expected,
            "{object}"
        );
    }
}

#[test]
fn an_object_that_is_too_large_to_apply_or_to_store_is_named() {
    let large = |kib: usize| {
        let spec = json!({"config": {"storage": {"files": [{"path": "/a", "contents": {"source": format!("data:,{}", "a".repeat(kib << 10))}}]}}});
        config("a", "worker", spec)
    };
    assert_eq!(problems(&[large(250)]), [""; 0]);
    assert_eq!(
        problems(&[large(300)]),
        ["warning needs-server-side-apply spec"]
    );
    assert_eq!(problems(&[large(1600)]), ["error too-large spec.config"]);
    // A later config replaces the file, so the rendered config is small.
    let replaced = problems(&[large(1600), config("b", "worker", files(&[("/a", "")]))]);
    assert_eq!(replaced[0], "error too-large spec.config");
}

#[test]
fn a_key_of_ignition_in_another_case_is_linted_like_the_right_one() {
    let unit = |text| json!({"config": {"Systemd": {"units": [{"name": "a.service", "dropins": [{"name": "a.conf", "CONTENTS": text}]}]}}});
    let file = json!({"path": "/a", "Mode": 500, "contents": {"Source": "data:,a"}});
    for (spec, expected) in [
        (unit("[Service]\nExecStart=/a ${B}\n"), ""),
        (unit("ExecStart=/a\n"), "invalid-unit"),
        (
            json!({"config": {"storage": {"files": [file]}}}),
            "decimal-mode",
        ),
    ] {
        let found = problems(&[config("a", "worker", spec)]);
        let codes = found.iter().filter_map(|line| line.split(' ').nth(1));
        assert_eq!(
            String::from_iter(codes.filter(|code| *code != "key-case")),
            expected
        );
    }
}

#[test]
fn a_config_and_a_setting_that_write_one_file_get_a_warning_whichever_wins() {
    let registries = files(&[("/etc/containers/registries.conf", "a = 1\n")]);
    for name in ["50-search", "99-worker-search"] {
        let mut objects = [cluster(), vec![config(name, "worker", registries.clone())]].concat();
        assert_eq!(
            problems(&objects),
            [""; 0],
            "replacing a base file is usual"
        );
        objects.push(mirrors("mirror.example.com/a"));
        assert_eq!(
            problems(&objects),
            ["warning same-path spec.config.storage.files[0].path"]
        );
    }
}

#[test]
fn a_conflict_with_a_generated_config_is_charged_to_the_config_that_brings_it() {
    let dropin = json!({"name": "20-logging.conf", "contents": "[Service]\n"});
    let units = json!({"config": {"systemd": {"units": [{"name": "kubelet.service", "dropins": [dropin]}]}}});
    for spec in [units, files(&[("/etc/kubernetes", "")])] {
        let folder = Folder::new();
        let innocent = ["10-a", "90-z"].map(|name| config(name, "worker", json!({})));
        folder
            .objects("in/cluster.yaml", &[cluster(), innocent.into()].concat())
            .objects("in/culprit.yaml", &[config("50-b", "worker", spec)]);
        for command in ["validate in", "render --pool worker in"] {
            let run = folder.run(command);
            let said = run.out + &run.err;
            assert!(
                run.code == 1 && said.contains("culprit.yaml") && !said.contains("cluster.yaml"),
                "{said}"
            );
        }
    }
}

#[test]
fn plan_knows_that_the_controller_undoes_a_change_to_a_generated_config() {
    let name = "99-worker-generated-registries";
    let folder = Folder::new();
    folder
        .objects(
            "now.yaml",
            &[cluster(), vec![mirrors("mirror.example.com/a")]].concat(),
        )
        .objects(
            "edit.yaml",
            &[config(name, "worker", files(&[("/etc/a", "")]))],
        )
        .objects("base.yaml", &[config("00-worker", "worker", json!({}))]);
    let stored = with(
        config(name, "worker", json!({})),
        json!({"metadata": {"annotations": {keys::GENERATED_BY: "millwright"}}}),
    );
    folder.objects("stored.yaml", &[stored]);
    for change in [
        "edit.yaml",
        "base.yaml",
        &format!("--from stored.yaml --delete mc/{name}"),
    ] {
        let run = folder.run(&format!("plan --from now.yaml -o json {change}"));
        assert!(
            run.json()["notes"]
                .to_string()
                .contains("the controller undoes"),
            "{}",
            run.out
        );
        if !change.contains("--delete") {
            assert_eq!(run.column("pools", "action"), ["unchanged"; 2]);
        }
    }
}

#[test]
fn a_dump_of_more_than_a_file_may_hold_is_read_as_one_list() {
    // Together they have more keys and values than one file of manifests may.
    let images = json!({"status": {"images": vec![json!({"names": ["a"], "sizeBytes": 1}); 1000]}});
    let nodes = (0..100).map(|index| {
        with(
            node(&format!("n{index}"), "worker", "a", OLD),
            images.clone(),
        )
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(nodes.chain(healthy()))});
    let folder = Folder::new();
    folder
        .write("dump.json", list.to_string())
        .objects("dump.yaml", &[list]);
    for dump in ["dump.json", "dump.yaml"] {
        let run = folder.run(&format!("status --from {dump}"));
        assert!(
            run.code == 0 && run.out.contains("103/103"),
            "{}{}",
            run.out,
            run.err
        );
    }
}

#[test]
fn every_lint_is_listed_with_its_explanation() {
    let listed = Folder::new().run("validate --list-lints").out;
    assert!(
        listed.starts_with("warning[decimal-mode]: A mode such as"),
        "{listed}"
    );
    assert_eq!(
        listed.lines().count(),
        millwright_manifest::lints::ALL.len()
    );
    assert_eq!(
        problems(&[mco("MachineConfig", "a", json!({}))]),
        ["warning no-role metadata.labels"]
    );
}
