//! The chart and the kustomize base, under a real Helm and kubectl; and the GitOps health checks.

use std::collections::BTreeSet;
use std::process::Command;

use millwright_local::Peer;
use serde_json::{Value, json};

use crate::generated::chart::{installed, parse};
use crate::generated::top;

pub(crate) fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn assert_same(printed: &str, flags: &str) {
    let texts = |objects: Vec<Value>| {
        BTreeSet::from_iter(objects.into_iter().map(|mut object| {
            if object["kind"] == "MachineHealthCheck" {
                object["metadata"]["annotations"].take();
            }
            assert!(object["kind"] != "Secret" || object["data"].is_null());
            object.to_string()
        }))
    };
    let (printed, installed) = (texts(parse(printed)), texts(installed(flags)));
    assert_eq!(
        Vec::from_iter(printed.symmetric_difference(&installed)),
        [""; 0],
        "{flags}"
    );
}

#[tokio::test]
async fn the_chart_and_the_base_equal_what_install_applies() {
    let kubectl = Peer::Kubectl.fetch().await.unwrap().join("kubectl");
    assert_same(
        &output(
            Command::new(kubectl)
                .arg("kustomize")
                .arg(top("deploy/kustomize")),
        ),
        "",
    );

    let choices = [
        ("image=example.com/m:1", "--image=example.com/m:1"),
        ("provider=aws", "--provider=aws"),
        ("configServer=false", "--no-config-server"),
        ("ambientCredentials=true", "--ambient-credentials"),
        (
            "apiServer=https://z.example.com:6443",
            "--api-server=https://z.example.com:6443",
        ),
        ("serverNames={a.example.com}", "--server-name=a.example.com"),
        ("imagePullSecret=on", "--image-pull-secret=on"),
        ("jsonLogs=true", "--log-format=json"),
        ("hiddenControlPlane=true", "--hidden-control-plane"),
        ("ipv6=true", "--ipv6"),
    ];
    let helm = Peer::Helm.fetch().await.unwrap().join("helm");
    // Between them, these have each pair of choices in all four ways.
    for mask in [
        0, 0x3ff, 0x155, 0x2aa, 0x0cc, 0x333, 0x0f0, 0x30f, 0x300, 0x0ff, 0x002, 0x3fb,
    ] {
        let chosen = (0..choices.len()).filter(|index| mask >> index & 1 == 1);
        let (values, flags): (Vec<_>, Vec<_>) = chosen.map(|index| choices[index]).unzip();
        let mut command = Command::new(&helm);
        command
            .args(["template", "--kube-version=1.30.0"])
            .arg(top("deploy/chart"));
        command.args(values.iter().map(|value| format!("--set={value}")));
        assert_same(&output(&mut command), &flags.join(" "));
    }
}

fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Object(members) => table(
            members
                .iter()
                .map(|(key, value)| format!("[{key:?}]={}", lua(value)))
                .collect(),
        ),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Null => "nil".into(),
        other => other.to_string(),
    }
}

/// Argo CD runs Lua 5.1, with the object as `obj`.
fn argo(object: &Value) -> String {
    let patch =
        parse(&std::fs::read_to_string(top("deploy/health/argocd.yaml")).unwrap()).remove(0);
    let group = object["apiVersion"]
        .as_str()
        .unwrap()
        .split('/')
        .next()
        .unwrap();
    let key = format!(
        "resource.customizations.health.{group}_{}",
        object["kind"].as_str().unwrap()
    );
    let script = patch["data"][key].as_str().unwrap();
    let script = format!(
        "obj = {}\nio.write((function()\n{script}\nend)().status)",
        lua(object)
    );
    output(Command::new("lua5.1").args(["-e", &script]))
}

/// Flux asks `failed` before `current`, and only of a status that is of the present generation.
fn flux(object: &Value) -> &'static str {
    let patch = parse(&std::fs::read_to_string(top("deploy/health/flux.yaml")).unwrap()).remove(0);
    let mut checks = patch["spec"]["healthCheckExprs"].as_array().unwrap().iter();
    let check = checks
        .find(|check| check["kind"] == object["kind"])
        .unwrap();
    let mut context = cel::Context::default();
    context.add_variable("status", &object["status"]).unwrap();
    let holds = |key: &&str| {
        let program = cel::Program::compile(check[*key].as_str().unwrap()).unwrap();
        program.execute(&context).unwrap() == true.into()
    };
    ["failed", "current"]
        .into_iter()
        .find(holds)
        .unwrap_or("in progress")
}

#[test]
fn a_sync_waits_for_a_pool_that_rolls_out_and_not_for_one_that_is_suspended() {
    use millwright_sim::api::Kind;
    use millwright_sim::{Actor, Behaviour, Change, Edit, World};

    let closed = r#"{"maintenance": {"timeZone": "UTC", "windows": [{"days": ["Friday"], "start": "00:00", "duration": "1h"}]}}"#;
    let change = Edit::Config("a", Change::File("x"));
    for (edits, expected) in [
        (vec![change], ("Healthy", "current")),
        (
            vec![Edit::Cordon(0, true), change],
            ("Progressing", "in progress"),
        ),
        (
            vec![Edit::Pool(r#"{"paused": true}"#), change],
            ("Suspended", "current"),
        ),
        (vec![Edit::Policy(closed), change], ("Suspended", "current")),
        (vec![Edit::Hold(0, true), change], ("Suspended", "current")),
        (
            vec![Edit::Config("a", Change::Invalid)],
            ("Degraded", "failed"),
        ),
    ] {
        let mut world = World::new(Behaviour {
            agents: true,
            ..Behaviour::default()
        });
        world.start(Actor::Pools);
        world.add_host("n0");
        for edit in [Edit::Unguard].iter().chain(&edits) {
            world.edit(*edit);
            world.pass(jiff::SignedDuration::from_mins(5));
        }
        let mut pool = world
            .api
            .list(Kind::MachineConfigPool)
            .last()
            .unwrap()
            .json
            .clone();
        pool["apiVersion"] = json!(Kind::MachineConfigPool.api_version());
        pool["kind"] = json!(Kind::MachineConfigPool.name());
        assert_eq!((&*argo(&pool), flux(&pool)), expected, "{pool}");
        pool["metadata"]["generation"] = json!(99);
        assert_eq!(argo(&pool), "Progressing");
    }
    for (type_, expected) in [
        ("Success", ("Healthy", "current")),
        ("Failure", ("Degraded", "failed")),
    ] {
        let status = json!({"observedGeneration": 1, "conditions": [{"type": type_}]});
        let config = json!({"apiVersion": "millwright.dev/v1alpha1", "kind": "NodeConfig", "metadata": {"generation": 1}, "status": status});
        assert_eq!((&*argo(&config), flux(&config)), expected);
    }
}
