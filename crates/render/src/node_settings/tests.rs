use millwright_api::node_info::NodeInfo;
use serde_json::{Value, json};

use super::{
    KUBELET, PROXY, PULL_SECRET, REGISTRIES, RUNTIME, TRUST_BUNDLE, actions, encode, ineffective,
    kubelet,
};
use crate::disruption::Action::{self, Drain, Reboot, Run};
use crate::{Effect, Job};

fn effect(files: &[(&str, Value)]) -> Effect {
    let file = |(path, value): &(&str, Value)| {
        let bytes = String::from_iter(encode(value).bytes().map(|byte| format!("%{byte:02X}")));
        json!({"path": path, "contents": {"source": format!("data:,{bytes}")}})
    };
    let config = json!({"ignition": {"version": "3.2.0"}, "storage": {"files": Vec::from_iter(files.iter().map(file))}});
    Effect::of(
        &serde_json::from_value(json!({"metadata": {}, "spec": {"config": config}})).unwrap(),
    )
    .unwrap()
}

fn node(info: Value) -> NodeInfo {
    serde_json::from_value(info).unwrap()
}

#[test]
fn a_kubelet_gets_what_its_version_knows_and_no_flag_overrides() {
    let fields = json!({
        "maxPods": 9, "podPidsLimit": 9, "failCgroupV1": true, "logging": {"verbosity": 4},
        "featureGates": {"KubeletPSI": true, "NodeLogQuery": true},
    });
    let effect = effect(&[(KUBELET, fields.clone())]);
    let split = |version, flags: &[&str]| {
        let node =
            node(json!({"kubelet": {"version": version, "configDir": "/d", "flags": flags}}));
        let (taken, left) = kubelet::split(&effect, &node.kubelet);
        (
            Value::from(taken),
            Vec::from_iter(
                left.into_iter()
                    .map(|found| format!("{}: {}", found.setting, found.why)),
            ),
        )
    };
    assert_eq!(split("1.34.1+k3s1", &["feature-gates"]), (fields, vec![]));
    let (taken, left) = split("1.30.3", &["pod-max-pids", "v"]);
    assert_eq!(
        taken,
        json!({"maxPods": 9, "logging": {}, "featureGates": {"NodeLogQuery": true}})
    );
    assert_eq!(
        left,
        [
            "kubeletConfig.failCgroupV1: kubelet 1.30 does not know it",
            "kubeletConfig.featureGates.KubeletPSI: kubelet 1.30 does not know it",
            "logLevel: the kubelet's flag --v overrides it",
            "kubeletConfig.podPidsLimit: the kubelet's flag --pod-max-pids overrides it",
        ]
    );
}

#[test]
fn each_setting_that_a_machine_cannot_take_is_named() {
    let [level, pids] = ["logLevel", "pidsLimit"].map(|field| format!("{RUNTIME}{field}"));
    let effect = effect(
        &[KUBELET, &level, &pids, REGISTRIES, PROXY, TRUST_BUNDLE]
            .map(|path| (path, json!({"a": 1}))),
    );
    let able = |runtime| json!({"trustAnchors": "/t", "kubelet": {"configArgs": "-a"}, "runtime": {"name": runtime, "unit": "a"}});
    for (info, expected) in [
        (able("cri-o"), ""),
        (able("containerd"), "pidsLimit"),
        (able("embedded"), "logLevel pidsLimit settings"),
        (
            json!({}),
            "kubeletConfig logLevel pidsLimit settings proxy CAs",
        ),
    ] {
        let found = ineffective(&effect, &node(info));
        let names = found
            .iter()
            .filter_map(|found| found.setting.rsplit(['.', ' ']).next());
        assert_eq!(Vec::from_iter(names).join(" "), expected);
    }
}

#[test]
fn a_change_takes_the_least_that_works() {
    let restart = || Run(Job::RestartKubelet);
    for (path, value, expected) in [
        (KUBELET, json!({"maxPods": 9}), vec![restart()]),
        (
            KUBELET,
            json!({"cpuManagerPolicy": "static"}),
            vec![Drain, restart()],
        ),
        (KUBELET, json!({"cgroupDriver": "cgroupfs"}), vec![Reboot]),
        (REGISTRIES, json!({"hosts": {}}), vec![Action::None]),
        (PULL_SECRET, json!({"auths": {}}), vec![Action::None]),
    ] {
        let (from, to) = (effect(&[(path, json!({}))]), effect(&[(path, value)]));
        assert_eq!(actions(path, &from, &to), Some(expected), "{path}");
    }
}

#[test]
fn a_reboot_does_not_stand_in_for_the_update_of_the_trust_store() {
    let both = effect(&[(TRUST_BUNDLE, json!(1)), ("/etc/a", json!(1))]);
    let cost = crate::disruption(&both, &Effect::default(), &Default::default());
    assert!(cost.reboot);
    assert_eq!(cost.jobs, [Job::UpdateTrust, Job::RestartRuntime]);
}

#[test]
fn the_running_kubelet_is_compared_by_meaning() {
    let wanted = json!({"syncFrequency": "2m", "maxPods": 9, "podsPerCore": 0, "clusterDNS": ["a"], "evictionHard": {"a": "1"}});
    let running = json!({"syncFrequency": "2m0s", "maxPods": 110, "podsPerCore": 4, "clusterDNS": ["a", "b"], "evictionHard": {"a": "1", "b": "2"}});
    let mut differing = kubelet::not_in_effect(wanted.as_object().unwrap(), &running);
    differing.sort();
    assert_eq!(differing, ["clusterDNS", "maxPods"]);
}
