use serde_json::{Value, json};

use crate::folder::{Folder, Run};

const HEAD: &str = "apiVersion: machineconfiguration.openshift.io/v1\n";

/// A MachineConfig whose spec begins on line 8.
fn config(name: &str, role: &str, spec: &str) -> String {
    let labels = format!("labels:\n    machineconfiguration.openshift.io/role: {role}");
    format!(
        "{HEAD}kind: MachineConfig\nmetadata:\n  name: {name}\n  {labels}\nspec:\n  {}\n",
        spec.replace('\n', "\n  ")
    )
}

fn argument(name: &str, role: &str) -> String {
    config(name, role, &format!("kernelArguments: [{name}]"))
}

impl Run {
    fn spec(&self) -> Value {
        assert_eq!(self.code, 0, "{}", self.err);
        self.json()["spec"].take()
    }
}

/// Runs `render` in a folder that holds `files`, with the first of them on standard input.
fn render(arguments: &str, files: &[(&str, &str)]) -> Run {
    let folder = Folder::new();
    for (name, text) in files {
        folder.write(name, text);
    }
    folder
        .write("stdin", files[0].1)
        .run(&format!("render {arguments}"))
}

#[test]
fn a_folder_is_searched_and_what_is_not_needed_is_skipped() {
    let run = render(
        "--pool worker -o json . b.json.YML",
        &[
            ("b.json.YML", &argument("b", "worker")),
            (
                "deep/er/a.yaml",
                &format!(
                    "kind: Secret\napiVersion: v1\n---\n{}",
                    argument("a", "worker")
                ),
            ),
            ("master.yaml", &argument("m", "master")),
            (
                "patch.yaml",
                &format!("{HEAD}kind: MachineConfigPool\nname: other\n"),
            ),
            ("values.yaml", "replicas: 1\n"),
            ("notes.txt", "{{"),
            (".git/c.yaml", "{{"),
        ],
    );
    assert_eq!(
        (&run.spec()["kernelArguments"], &*run.err),
        (&json!(["a", "b"]), "")
    );
}

#[test]
fn its_own_yaml_output_renders_to_itself() {
    let unit = "config:\n  ignition: {version: 3.2.0}\n  systemd:\n    units: [{name: a.service, contents: \"[Unit]\\n\"}]";
    let first = render("--pool worker -", &[("in", &config("a", "worker", unit))]);
    assert!(
        first.out.contains("name: rendered-worker-") && first.out.contains("contents: |\n"),
        "{}",
        first.out
    );
    assert_eq!(
        render("--pool worker -", &[("in", &first.out)]).out,
        first.out
    );
    assert_eq!(render("--pool master -", &[("in", &first.out)]).code, 1);
}

#[test]
fn a_pool_in_the_input_takes_the_place_of_the_usual_one() {
    let configs = [
        argument("w", "worker"),
        argument("i", "infra"),
        argument("m", "master"),
    ]
    .join("---\n");
    let selector = "{matchLabels: {machineconfiguration.openshift.io/role: master}}";
    let pool = format!(
        "{HEAD}kind: MachineConfigPool\nmetadata: {{name: infra}}\nspec: {{machineConfigSelector: {selector}}}\n"
    );
    for (paths, expected) in [("a", json!(["w", "i"])), ("a b", json!(["m"]))] {
        let run = render(
            &format!("--pool infra -o json {paths}"),
            &[("a", &configs), ("b", &pool)],
        );
        assert_eq!(run.spec()["kernelArguments"], expected);
    }
}

#[test]
fn errors_give_file_line_and_field_and_print_no_config() {
    let good = argument("a", "worker");
    let files = "config:\n  ignition: {version: 3.2.0}\n  storage:\n    files:\n    - path: /a\n    - path: b";
    for (text, expected) in [
        (
            config("b", "worker", files),
            "b:13: spec.config.storage.files[1].path: must be absolute",
        ),
        (
            config("b", "worker", "fips: 1"),
            "b:8: spec.fips: must be true or false",
        ),
        (
            config("a", "worker", "fips: true"),
            "b:4: metadata.name: is also the name of a different object, at a:4",
        ),
        (
            argument("a", "master"),
            "b:4: metadata.name: is also the name of a different object, at a:4",
        ),
        (
            config("", "worker", "fips: true"),
            "b:4: metadata.name: is required, since names order the merge",
        ),
        (
            good.replace("/v1", "/v2"),
            "b:1: apiVersion: must be machineconfiguration.openshift.io/v1",
        ),
        (
            good.replace("MachineConfig", "machineconfig"),
            "b:2: kind: must be MachineConfig",
        ),
        (
            good.replace("kind:", "Kind:"),
            "b:1: kind: is required in a Kubernetes manifest",
        ),
        (
            "variant: flatcar\nversion: 1.0.0\n".into(),
            "b:1: variant: must be openshift or fcos",
        ),
    ] {
        let run = render("--pool worker a b", &[("a", &good), ("b", &text)]);
        assert_eq!(
            (run.code, &*run.out, run.err),
            (1, "", format!("error: {expected}\n"))
        );
    }
}

#[test]
fn one_run_reports_on_every_file() {
    let run = render(
        "--pool worker a absent b",
        &[
            ("a", "a: [\n"),
            ("b", &config("b", "worker", "kernelType: fast")),
        ],
    );
    let files: Vec<_> = run
        .err
        .lines()
        .map(|line| line.split(':').nth(1).unwrap().trim())
        .collect();
    assert_eq!((run.code, files), (1, vec!["a", "absent", "b"]));
}

#[test]
fn what_is_ignored_is_warned_of() {
    for (pool, text, expected) in [
        (
            "worker",
            config("a", "worker", "\"\\e[2J\": 1"),
            r"spec.\u{1b}[2J: is not a known key",
        ),
        (
            "worker",
            config(
                "a",
                "worker",
                "config: {ignition: {version: 3.2.0}, units: []}",
            ),
            "a:8: spec.config.units: is not a key",
        ),
        (
            "worker",
            argument("a", "worker").replace("/role", "/rol"),
            "a:5: metadata.labels: has no",
        ),
        (
            "worker",
            argument("a", "master"),
            "no MachineConfig in the input matches the pool worker",
        ),
        (
            "worker",
            argument("a", "wroker"),
            "no pool in the input takes the role \"wroker\"",
        ),
        (
            "worker",
            argument("a", "worker").replace("MachineConfig", "Novelty"),
            "a:2: kind: is not a known kind",
        ),
        (
            "wroker",
            argument("a", "worker"),
            "no pool or role named wroker",
        ),
        (
            "worker",
            argument("a", "worker") + &argument("b", "worker"),
            "a:15: spec: is written twice",
        ),
    ] {
        let run = render(&format!("--pool {pool} a"), &[("a", &text)]);
        assert!(
            run.code == 0 && run.err.starts_with("warning: ") && run.err.contains(expected),
            "{}",
            run.err
        );
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    for arguments in ["a", "--pool worker", "--pool= a", "--pool worker -o xml a"] {
        assert_eq!(render(arguments, &[("a", "")]).code, 2, "{arguments}");
    }
}
