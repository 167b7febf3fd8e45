use millwright_api::kinds::Kind;
use serde_json::{Value, json};

use super::KUBELET_CONFIG;
use crate::base::{KUBELET_LOGGING, NODE_SIZING};
use crate::fixture::{cluster, file, for_pool, object, places, store};
use crate::{Generated, Inputs, Problem, generate};

fn with(settings: Value) -> Inputs {
    let mut inputs = cluster("crio");
    inputs.kubelet_configs = vec![for_pool("worker", "a", json!({"kubeletConfig": settings}))];
    inputs
}

fn config(generated: &Generated, pool: &str) -> Value {
    file(generated, pool, KUBELET_CONFIG)
        .unwrap()
        .parse()
        .unwrap()
}

/// The update and report frequencies, as the kubelet fills them in.
fn effective_frequencies(config: &Value) -> (&str, &str) {
    let set = |field: &str| config[field].as_str().filter(|text| *text != "0s");
    let (update, report) = (
        set("nodeStatusUpdateFrequency"),
        set("nodeStatusReportFrequency"),
    );
    (update.unwrap_or("10s"), report.or(update).unwrap_or("5m"))
}

#[test]
fn nodes_report_every_five_minutes_under_every_profile_unless_the_user_names_that_setting() {
    let profiles = [
        (None, "10s"),
        (Some("Default"), "10s"),
        (Some("MediumUpdateAverageReaction"), "20s"),
        (Some("LowUpdateSlowReaction"), "1m"),
    ];
    let overrides = [
        (None, None, "5m"),
        (Some(json!({"maxPods": 10})), None, "5m"),
        (
            Some(json!({"nodeStatusUpdateFrequency": "4s"})),
            Some("4s"),
            "5m",
        ),
        (
            Some(json!({"nodeStatusUpdateFrequency": "0s", "nodeStatusReportFrequency": "0s"})),
            None,
            "5m",
        ),
        (
            Some(json!({"nodeStatusUpdateFrequency": "4s", "nodeStatusReportFrequency": "0"})),
            Some("4s"),
            "5m",
        ),
        (Some(json!({"nodeStatusReportFrequency": null})), None, "5m"),
        (Some(json!({"nodeStatusReportFrequency": "1m"})), None, "1m"),
    ];
    for (profile, of_profile) in profiles {
        for (settings, update, report) in &overrides {
            let mut inputs = settings.clone().map_or_else(|| cluster("crio"), with);
            inputs.node = Some(object("cluster", json!({"workerLatencyProfile": profile})));
            let generated = generate(&inputs);
            assert_eq!(generated.problems, []);
            let of_workers = (update.unwrap_or(of_profile), *report);
            for (pool, expected) in [
                ("worker", of_workers),
                ("infra", of_workers),
                ("master", ("10s", "5m")),
            ] {
                let config = config(&generated, pool);
                assert_eq!(
                    effective_frequencies(&config),
                    expected,
                    "{pool} {profile:?} {settings:?}"
                );
            }
        }
    }
}

#[test]
fn false_zero_and_empty_count_and_nothing_else_is_added() {
    let settings = json!({
        "protectKernelDefaults": false, "podPidsLimit": 0, "resolvConf": "", "healthzPort": 0,
        "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "evictionHard": {"memory.available": "0%"},
        "failSwapOn": false, "imageGCHighThresholdPercent": 100,
        "qosReserved": {"memory": "0%"}, "evictionMinimumReclaim": {"memory.available": "1%", "nodefs.available": "0Mi"},
        "allowedUnsafeSysctls": ["net.*", "kernel.msg*", "kernel.sem", "net/ipv4/conf/eth0.1/rp_filter"],
    });
    let mut expected = config(&generate(&cluster("crio")), "worker");
    expected
        .as_object_mut()
        .unwrap()
        .extend(settings.as_object().unwrap().clone());
    let generated = generate(&with(settings));
    assert_eq!(config(&generated, "worker"), expected);
    assert_eq!((generated.problems, generated.warnings), (vec![], vec![]));
}

#[test]
fn what_go_prints_for_unset_fields_changes_nothing() {
    let printed = json!({
        "authentication": {"anonymous": {}, "webhook": {"cacheTTL": "0s"}, "x509": {}},
        "containerRuntimeEndpoint": "", "memorySwap": {}, "syncFrequency": "0s",
        "logging": {"flushFrequency": 0, "verbosity": 0, "options": {"json": {"infoBufferSize": "0"}}},
    });
    let before = config(&generate(&cluster("crio")), "worker");
    assert_eq!(config(&generate(&with(printed)), "worker"), before);
}

#[test]
fn a_value_that_would_stop_the_kubelet_is_refused_at_its_key() {
    for (settings, key) in [
        (json!({"maxPods": "250"}), "maxPods"),
        (json!({"maxPods": -1}), "maxPods"),
        (json!({"maxPods": 3_000_000_000_u32}), "maxPods"),
        (json!({"failSwapOn": "false"}), "failSwapOn"),
        (json!({"syncFrequency": 30}), "syncFrequency"),
        (json!({"cpuManagerPolicy": "Static"}), "cpuManagerPolicy"),
        (json!({"reservedSystemCPUs": "3-1"}), "reservedSystemCPUs"),
        (
            json!({"systemReserved": {"memory": "1Gi\nX=$y"}}),
            "systemReserved.memory",
        ),
        (json!({"kubeReserved": {"cpu": ""}}), "kubeReserved.cpu"),
        (
            json!({"allowedUnsafeSysctls": ["net.*", "vm.swappiness"]}),
            "allowedUnsafeSysctls[1]",
        ),
        (
            json!({"allowedUnsafeSysctls": ["kernel.*"]}),
            "allowedUnsafeSysctls[0]",
        ),
        (
            json!({"allowedUnsafeSysctls": ["net.*.rp_filter"]}),
            "allowedUnsafeSysctls[0]",
        ),
        (
            json!({"allowedUnsafeSysctls": ["net.core.somaxconn=1024"]}),
            "allowedUnsafeSysctls[0]",
        ),
        (
            json!({"userNamespaces": {"idsPerPod": 100_000}}),
            "userNamespaces",
        ),
        (
            json!({"reservedMemory": [{"limits": {"cpu": "1"}}]}),
            "reservedMemory",
        ),
        (
            json!({"registerWithTaints": [{"key": "a b", "effect": "NoSchedule"}]}),
            "registerWithTaints",
        ),
        (json!({"kubeReserved": {"gpu": "1"}}), "kubeReserved.gpu"),
        (
            json!({"evictionHard": {"memory.available": "101%"}}),
            "evictionHard.memory.available",
        ),
        (
            json!({"evictionSoft": {"memory.available": "1Gi"}}),
            "evictionSoft",
        ),
        (
            json!({"evictionMinimumReclaim": {"memory.available": "0%"}}),
            "evictionMinimumReclaim",
        ),
        (json!({"qosReserved": {"memory": "1Gi"}}), "qosReserved"),
        (json!({"qosReserved": {"memory": "0.5%"}}), "qosReserved"),
        (json!({"authentication": true}), "authentication"),
        (
            json!({"tlsCipherSuites": ["AES128-SHA"]}),
            "tlsCipherSuites[0]",
        ),
        (
            json!({"imageGCHighThresholdPercent": 70}),
            "imageGCHighThresholdPercent",
        ),
        (json!({"cgroupsPerQOS": false}), "cgroupsPerQOS"),
        (
            json!({"shutdownGracePeriodCriticalPods": "5s"}),
            "shutdownGracePeriodCriticalPods",
        ),
        (
            json!({"memoryManagerPolicy": "Static"}),
            "memoryManagerPolicy",
        ),
        (
            json!({"enableSystemLogQuery": true}),
            "enableSystemLogQuery",
        ),
        (json!({"featureGates": {"Nonsense": true}}), "featureGates"),
        (json!({"cgroupDriver": "cgroupfs"}), "cgroupDriver"),
    ] {
        let generated = generate(&with(settings));
        assert_eq!(
            places(&generated.problems),
            [format!("a spec.kubeletConfig.{key}")]
        );
        assert_eq!(
            generated.configs,
            generate(&cluster("crio")).configs,
            "{key}"
        );
    }
}

#[test]
fn an_empty_system_reservation_is_the_default() {
    let generated = generate(&with(
        json!({"systemReserved": {"cpu": "", "memory": "2Gi"}}),
    ));
    let sizing = file(&generated, "worker", NODE_SIZING).unwrap();
    assert!(
        sizing.contains("CPU=\"500m\"") && sizing.contains("MEMORY=\"2Gi\""),
        "{sizing}"
    );
}

/// The cluster with one more pool, which takes these roles.
fn with_pool(mut inputs: Inputs, name: &str, label: &str, roles: &[&str]) -> Inputs {
    let role = json!({"key": millwright_api::keys::ROLE, "operator": "In", "values": roles});
    inputs.pools.push(object(
        name,
        json!({"machineConfigSelector": {"matchExpressions": [role]}}),
    ));
    inputs.pools.last_mut().unwrap().metadata.labels = Some([("pool".into(), label.into())].into());
    inputs
}

#[test]
fn a_pool_is_out_of_reach_only_if_it_takes_the_role_of_no_selected_pool() {
    for (role, expected) in [("infra", 0), ("other", 1)] {
        let mut inputs = with_pool(cluster("crio"), "old", "infra", &["worker", role]);
        inputs.kubelet_configs = vec![for_pool(
            "infra",
            "a",
            json!({"kubeletConfig": {"maxPods": 9}}),
        )];
        assert_eq!(generate(&inputs).problems.len(), expected, "{role}");
    }
}

#[test]
fn a_setting_that_another_roles_config_replaces_gets_a_warning() {
    for (pool, lost) in [
        (
            "big",
            &[
                "own spec.kubeletConfig.maxPods",
                "own spec.containerRuntimeConfig.logLevel",
            ][..],
        ),
        ("wide", &["infra spec.kubeletConfig.podsPerCore"]),
    ] {
        let mut inputs = with_pool(cluster("crio"), pool, pool, &["worker", "infra", pool]);
        inputs.kubelet_configs = vec![
            for_pool(
                "infra",
                "infra",
                json!({"kubeletConfig": {"podsPerCore": 2}}),
            ),
            for_pool(pool, "own", json!({"kubeletConfig": {"maxPods": 9}})),
        ];
        inputs.runtime_configs = vec![
            for_pool(
                "infra",
                "infra",
                json!({"containerRuntimeConfig": {"logLevel": "info"}}),
            ),
            for_pool(
                pool,
                "own",
                json!({"containerRuntimeConfig": {"logLevel": "debug"}}),
            ),
        ];
        assert_eq!(places(&generate(&inputs).warnings), lost, "{pool}");
    }
}

#[test]
fn a_refusal_gives_the_bound_that_was_passed() {
    let generated = generate(&with(json!({"maxPods": 3_000_000_000_u32})));
    assert_eq!(
        generated.problems[0].error.message,
        "must be a whole number from 0 to 2147483647"
    );
}

#[test]
fn an_unknown_key_is_a_warning() {
    let generated = generate(&with(json!({"maxpods": 1, "future": 2})));
    let keys = [
        "a spec.kubeletConfig.future",
        "a spec.kubeletConfig.maxpods",
    ];
    assert_eq!(places(&generated.warnings), keys);
    let config = config(&generated, "worker");
    assert_eq!(
        (&config["future"], &config["maxPods"]),
        (&json!(2), &json!(250))
    );
}

#[test]
fn objects_combine_by_name_and_a_pool_begins_from_worker() {
    let mut inputs = with(json!({"maxPods": 1, "podsPerCore": 2}));
    inputs.kubelet_configs.insert(
        0,
        for_pool(
            "worker",
            "b",
            json!({"kubeletConfig": {"maxPods": 3}, "logLevel": 0}),
        ),
    );
    let reserved = json!({"kubeletConfig": {"systemReserved": {"memory": "2Gi"}}});
    inputs
        .kubelet_configs
        .push(for_pool("infra", "0", reserved));
    let generated = generate(&inputs);
    assert_eq!(
        places(&generated.warnings),
        ["a spec.kubeletConfig.maxPods"]
    );
    for pool in ["worker", "infra"] {
        let config = config(&generated, pool);
        assert_eq!(
            (&config["maxPods"], &config["podsPerCore"]),
            (&json!(3), &json!(2))
        );
        assert!(
            file(&generated, pool, KUBELET_LOGGING)
                .unwrap()
                .contains("LEVEL=0")
        );
        let sizing = file(&generated, pool, NODE_SIZING).unwrap();
        assert_eq!(sizing.contains("MEMORY=\"2Gi\""), pool == "infra");
        assert!(sizing.contains("CPU=\"500m\""));
    }
}

#[test]
fn a_bad_newcomer_stops_nothing_and_a_bad_edit_keeps_the_last_good_config() {
    let mut inputs = with(json!({"imageGCLowThresholdPercent": 82}));
    store(&mut inputs);
    let before = generate(&inputs).configs;
    let clashing = json!({"kubeletConfig": {"imageGCHighThresholdPercent": 81}});
    inputs
        .kubelet_configs
        .push(for_pool("worker", "b", clashing));
    let generated = generate(&inputs);
    assert_eq!(
        places(&generated.problems),
        ["b spec.kubeletConfig.imageGCHighThresholdPercent"]
    );
    assert_eq!(generated.configs, before);

    inputs.kubelet_configs[0].spec.log_level = Some(11);
    assert_eq!(
        Vec::from_iter(generate(&inputs).kept),
        ["99-worker-generated-kubelet"]
    );
}

#[test]
fn the_clusters_tls_profile_and_gates_reach_a_pool_that_has_a_kubelet_config() {
    let mut inputs = with(json!({"enableSystemLogQuery": true}));
    inputs.api_server = Some(object(
        "cluster",
        json!({"tlsSecurityProfile": {"type": "Modern"}}),
    ));
    let gates = json!({"featureSet": "CustomNoUpgrade", "customNoUpgrade": {"enabled": ["NodeLogQuery", "OnClusterBuild"]}});
    inputs.feature_gate = Some(object("cluster", gates));
    let first = config(&generate(&inputs), "worker");
    assert_eq!(first["tlsMinVersion"], "VersionTLS13");
    assert_eq!(first["featureGates"], json!({"NodeLogQuery": true}));

    let custom = json!({"type": "Custom", "custom": {"ciphers": ["ECDHE-RSA-AES128-GCM-SHA256", "DHE-RSA-AES128-GCM-SHA256"]}});
    inputs.kubelet_configs[0].spec.tls_security_profile = serde_json::from_value(custom).unwrap();
    let generated = generate(&inputs);
    assert_eq!(
        config(&generated, "worker")["tlsCipherSuites"],
        json!(["TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"])
    );
    assert_eq!(
        places(&generated.warnings),
        ["a spec.tlsSecurityProfile.custom.ciphers[1]"]
    );
}

#[test]
fn an_object_that_can_have_no_effect_says_why() {
    let codes = |inputs: &Inputs| {
        let generated = generate(inputs);
        assert!(
            !generated
                .configs
                .iter()
                .any(|generated| generated.owner.kind == Kind::MachineConfigPool)
        );
        Vec::from_iter(
            generated
                .problems
                .iter()
                .chain(&generated.warnings)
                .map(|problem| problem.error.code),
        )
    };
    let mut inputs = with(json!({"maxPods": 1}));
    inputs
        .foreign_configs
        .insert("99-worker-generated-kubelet-1".into());
    assert_eq!(codes(&inputs), [Problem::SUPERSEDED]);
    inputs.kubelet_configs[0].spec.machine_config_pool_selector = None;
    assert_eq!(codes(&inputs), [Problem::NO_POOL]);
}

fn with_gates(mut inputs: Inputs, enabled: Value) -> Inputs {
    let gates = json!({"featureSet": "CustomNoUpgrade", "customNoUpgrade": {"enabled": enabled}});
    inputs.feature_gate = Some(object("cluster", gates));
    inputs
}

#[test]
fn a_gate_that_the_first_release_wrote_stays_in_the_file_until_the_gates_change() {
    let mut inputs = with_gates(with(json!({"maxPods": 9})), json!(["KubeletPSI"]));
    let gates = |inputs: &Inputs| config(&generate(inputs), "infra")["featureGates"].take();
    assert_eq!(gates(&inputs), json!({}));

    let text = json!({"featureGates": {"KubeletPSI": true}}).to_string();
    let file = json!({"path": KUBELET_CONFIG, "contents": {"source": millwright_ignition::data_url::encode(text.as_bytes())}});
    let spec = json!({"config": {"ignition": {"version": "3.4.0"}, "storage": {"files": [file]}}});
    let spec = serde_json::from_value(spec).unwrap();
    inputs.stored_specs.insert("01-worker-kubelet".into(), spec);
    for _ in 0..2 {
        assert_eq!(gates(&inputs), json!({"KubeletPSI": true}));
        store(&mut inputs);
    }
    let inputs = with_gates(inputs, json!(["KubeletPSI", "NodeLogQuery"]));
    assert_eq!(gates(&inputs), json!({"NodeLogQuery": true}));
}

#[test]
fn a_gate_that_only_older_kubelets_have_is_said_to_have_no_effect() {
    let generated = generate(&with_gates(cluster("crio"), json!(["SidecarContainers"])));
    assert_eq!(
        places(&generated.warnings),
        ["cluster spec.customNoUpgrade"]
    );
}
