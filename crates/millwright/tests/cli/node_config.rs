//! NodeConfigs, with no cluster.

use crate::folder::Folder;

fn config(spec: &str) -> String {
    format!(
        "apiVersion: millwright.dev/v1alpha1\nkind: NodeConfig\nmetadata: {{name: a}}\nspec:\n  pools: [worker]\n  {spec}\n"
    )
}

fn source(kind: &str, body: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: {kind}, metadata: {{name: s, namespace: millwright-config}}, {body}}}\n"
    )
}

#[test]
fn a_mistake_is_named_by_the_field_that_was_written() {
    let folder = Folder::new();
    let from = |kind: &str| {
        format!("files: [{{path: /a, contentsFrom: {{{kind}KeyRef: {{name: s, key: k}}}}}}]")
    };
    for (text, code, expected) in [
        (
            config("files: [{path: a, contents: x}]"),
            1,
            "spec.files[0].path: must be absolute",
        ),
        (
            config("files: [{path: /a, contents: x, mode: 644}]"),
            1,
            "did you mean 0644?",
        ),
        (config("files: [{path: /a}]"), 1, "exactly one of"),
        (
            config("files: [{path: /a, content: x, contents: x}]"),
            0,
            "spec.files[0].content: is not a known key",
        ),
        (
            config("files: [{path: /a, contents: '{{ node.ip }}', template: true}]"),
            1,
            "has a variable on line 1",
        ),
        (
            config("files: [{path: /a, contents: x, onChange: {action: Restart}}]"),
            1,
            "onChange.unit: must be the name",
        ),
        (
            config("files: [{path: /a, contents: x, onChange: {action: Reload, unit: '-f x'}}]"),
            1,
            "onChange.unit",
        ),
        (config("units: [{name: a}]"), 1, "spec.units[0].name"),
        (
            config("users: [{name: core, sshAuthorizedKeys: [ssh-rsa AAAA]}]"),
            1,
            "spec.users[0].sshAuthorizedKeys[0]",
        ),
        (
            config(&from("secret")),
            0,
            "secretKeyRef.name: there is no Secret s",
        ),
        (config(&from("configMap")), 0, "there is no ConfigMap s"),
        (
            config(&from("secret")) + &source("Secret", "data: {}"),
            1,
            "s has no key k",
        ),
    ] {
        let run = folder.write("a.yaml", &text).run("validate a.yaml");
        assert!(
            run.code == code && run.out.contains(expected) && run.out.contains("a.yaml:6"),
            "{text}{}",
            run.out
        );
    }
    folder.write("a.yaml", config(&from("configMap")));
    let run = folder.run("explain /etc/a --pool worker a.yaml");
    assert!(run.err.contains("there is no ConfigMap s"), "{}", run.err);
    folder.write("root/.keep", "");
    for (kind, expected) in [
        ("secret", "needs a Secret"),
        ("configMap", "there is no ConfigMap"),
    ] {
        let run = folder
            .write("a.yaml", config(&from(kind)))
            .run("apply --root root a.yaml");
        assert!(run.code == 1 && run.err.contains(expected), "{}", run.err);
    }
}

#[test]
fn a_plan_gives_each_files_own_action_also_for_its_removal_and_no_secret() {
    let files = "files:
    - {path: /etc/a, contentsFrom: {configMapKeyRef: {name: s, key: k}}, onChange: {action: Reload, unit: a.service}}
    - {path: /etc/b, contentsFrom: {secretKeyRef: {name: s, key: k}}, onChange: {action: Restart, unit: b.service}}
    - {path: /etc/c, template: true, contents: 'I am {{ node.name }}', onChange: {action: None}}";
    let sources =
        source("ConfigMap", "data: {k: public}") + &source("Secret", "stringData: {k: hunter2}");
    let folder = Folder::new();
    let pool = serde_json::json!(millwright_api::MachineConfigPool::built_in("worker"));
    folder
        .objects("pool.yaml", &[pool])
        .write("a.yaml", config(files) + &sources);
    insta::assert_snapshot!(folder.transcript(&[
        "plan --show-secrets --from pool.yaml a.yaml",
        "plan --from pool.yaml --from a.yaml --delete nodeconfig/a",
        "explain /etc/b --pool worker a.yaml",
    ]));
}
