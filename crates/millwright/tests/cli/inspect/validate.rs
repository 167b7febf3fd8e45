use serde_json::json;

use super::{Folder, config, files, mco, object};

const SLIPS: &str = "\
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-motd
  labels:
    machineconfiguration.openshift.io/role: workers
spec:
  kernelArgument: [quiet]
  config:
    ignition:
      version: 3.4.0
    units: []
    storage:
      files:
        - path: etc/motd
          mode: 644
        - path: /usr/local/bin/${TOOL}
          mode: 500
          contents:
            source: data:,hunter2 hunter2
";

#[test]
fn one_run_shows_every_problem_with_its_line_and_remedy() {
    let folder = Folder::new();
    folder
        .write("in/motd.yaml", SLIPS)
        .write("in/broken.yaml", "a: [hunter2\n")
        .write("in/notes.md", "[");
    folder.objects(
        "stdin",
        &[config("a", "worker", json!({"fips": true, "fip": true}))],
    );
    let transcript = folder.transcript(&[
        "validate in",
        "validate -o github in",
        "validate -",
        "validate --strict -o json -",
    ]);
    assert!(!transcript.contains("hunter2"));
    insta::assert_snapshot!(transcript);
}

#[test]
fn what_bites_has_a_code_and_what_is_meant_has_none() {
    let motd = |name, role, text| config(name, role, files(&[("/etc/motd", text)]));
    let unit = |text| {
        config(
            "a",
            "worker",
            json!({"config": {"systemd": {"units": [{"name": "a.service", "contents": text}]}}}),
        )
    };
    let pool = |role, most: serde_json::Value| {
        let selector = json!({"matchLabels": {millwright_api::keys::ROLE: role}});
        mco(
            "MachineConfigPool",
            "gpu",
            json!({"spec": {"machineConfigSelector": selector, "nodeSelector": {"matchLabels": {"a": ""}}, "maxUnavailable": most}}),
        )
    };
    let machine_api = |kind, spec: serde_json::Value| {
        object(
            "machine.openshift.io/v1beta1",
            kind,
            "m/a",
            json!({"spec": spec}),
        )
    };
    let set = |label| {
        machine_api(
            "MachineSet",
            json!({"selector": {"matchLabels": {"set": "a"}}, "template": {"metadata": {"labels": {"set": label}}, "spec": {"providerSpec": {"value": {"kind": "Other"}}}}}),
        )
    };
    let check = |label, most| {
        machine_api(
            "MachineHealthCheck",
            json!({"selector": {"matchLabels": {"set": label}}, "maxUnhealthy": most}),
        )
    };
    let timed = |timeout| {
        let condition = json!({"type": "Ready", "status": "False", "timeout": timeout});
        machine_api(
            "MachineHealthCheck",
            json!({"unhealthyConditions": [condition]}),
        )
    };
    let machine = |value| machine_api("Machine", json!({"providerSpec": {"value": value}}));
    let aws = "AWSMachineProviderConfig";
    let file = |path, text| config("a", "worker", files(&[(path, text)]));
    let below = config("b", "worker", files(&[("/etc/motd/a", "")]));
    for (objects, expected) in [
        (
            vec![motd("a", "worker", "1"), motd("b", "worker", "2")],
            "same-path",
        ),
        (vec![motd("a", "worker", "1"), motd("b", "worker", "1")], ""),
        (vec![motd("a", "worker", "1"), motd("b", "master", "2")], ""),
        (
            vec![motd("a", "worker", "1"), motd("a", "worker", "2")],
            "duplicate",
        ),
        (vec![motd("a", "worker", "1"), below], "conflict"),
        (vec![motd("", "worker", "1")], "missing"),
        (vec![mco("MachineConfig", "a", json!({}))], "no-role"),
        (
            vec![mco("MachineConfig", "a", json!({"spec": {"fips": "yes"}}))],
            "wrong-type",
        ),
        (vec![mco("Machineconfig", "a", json!({}))], "invalid-value"),
        (
            vec![motd("a", "gpu", "${HOME}"), pool("gpu", json!("10%"))],
            "",
        ),
        (vec![pool("gpu", json!(1))], "no-match"),
        (vec![pool("worker", json!(0))], "no-effect"),
        (vec![pool("worker", json!("two"))], "invalid-value"),
        (vec![unit("[Service]\nExecStart=/bin/a ${B}\n")], ""),
        (vec![unit("ExecStart=/bin/a\n")], "invalid-unit"),
        (vec![unit("[Service\n")], "invalid-unit"),
        (vec![unit("[Servce]\nExecStart=/bin/a\n")], "invalid-unit"),
        (vec![unit("[X-Mine]\nA=b \\\n  [c]\n")], ""),
        (
            vec![file("/etc/containerd/conf.d/a.toml", "[[[ a")],
            "invalid-toml",
        ),
        (
            vec![file("/etc/containerd/conf.d/a.toml", "[a]\r\nb = 1")],
            "",
        ),
        (
            vec![file("/etc/crio/crio.conf.d/a", "b = c")],
            "invalid-toml",
        ),
        (vec![file("/usr/bin/a", "")], "read-only-path"),
        (vec![file("/usr/local/bin/a", "")], ""),
        (vec![set("a"), check("a", "40%")], ""),
        (vec![set("b")], "no-match"),
        (
            vec![set("a"), machine_api("MachineSet", json!({"replicas": -1}))],
            "invalid-value",
        ),
        (
            vec![machine_api("MachineSet", json!({}))],
            "missing missing",
        ),
        (vec![check("a", "150%")], "invalid-value"),
        (vec![timed("5 minutes")], "invalid-value"),
        (vec![timed("0")], "invalid-value"),
        (vec![timed("")], "invalid-value"),
        (vec![timed(".5s")], "invalid-value"),
        (vec![timed("1.5h30m")], ""),
        (vec![machine(json!({"kind": "Other"}))], ""),
        (vec![machine(json!({"ami": {"id": "a"}}))], "missing"),
        (vec![machine(json!({"kind": aws, "ami": {"id": "a"}}))], ""),
        (
            vec![machine(json!({"kind": aws, "amy": {"id": "a"}}))],
            "invalid-provider-spec invalid-provider-spec",
        ),
        (
            vec![config(
                "${A}",
                "worker",
                json!({"kernelArguments": ["${A}", "{{ b }}"]}),
            )],
            "invalid-value placeholder placeholder",
        ),
        (
            vec![mco(
                "KubeletConfig",
                "a",
                json!({"spec": {"logLevel": "high"}}),
            )],
            "wrong-type",
        ),
        (vec![set("a"), check("b", "40%")], "no-match"),
        (vec![check("a", "0%")], "no-effect"),
    ] {
        let run = Folder::new()
            .objects("a.yaml", &objects)
            .run("validate -o json a.yaml");
        assert_eq!(
            run.column("problems", "code").join(" "),
            expected,
            "{}",
            json!(objects)
        );
    }
}

#[test]
fn a_file_saved_in_another_way_has_the_same_problems() {
    let problems = |bytes: &[u8]| {
        let run = Folder::new()
            .write("a.yaml", bytes)
            .run("validate -o json a.yaml");
        let mut messages = run.column("problems", "message");
        messages.sort();
        messages
    };
    let shown = |bytes: &[u8]| {
        Folder::new()
            .write("a.yaml", bytes)
            .run("validate a.yaml")
            .out
    };
    let sorted_json = millwright_yaml::read("", SLIPS.as_bytes()).unwrap()[0]
        .value()
        .to_string();
    let utf16: Vec<u8> = format!("\u{feff}{SLIPS}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let expected = problems(SLIPS.as_bytes());
    assert_eq!(expected.len(), 8, "{expected:#?}");
    for bytes in [&utf16, SLIPS.replace('\n', "\r").as_bytes()] {
        assert_eq!(shown(bytes), shown(SLIPS.as_bytes()));
    }
    for bytes in [
        SLIPS.replace('\n', "\r\n").into(),
        format!("\u{feff}---\n{SLIPS}---\n").into(),
        sorted_json.into_bytes(),
        utf16,
    ] {
        assert_eq!(problems(&bytes), expected);
    }
}

#[test]
fn the_examples_have_no_problem() {
    let run = Folder::new().run(concat!(
        "validate --strict ",
        env!("CARGO_MANIFEST_DIR"),
        "/../../examples"
    ));
    assert_eq!(run.code, 0, "{}", run.out);
}
