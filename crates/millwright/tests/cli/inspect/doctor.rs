use millwright_api::{MachineConfigPool, keys};
use serde_json::{Value, json};

use super::cluster::{
    MASTER, NEW, OLD, draining, guarded_pod, healthy, machine, node, pool, rendered, with, worker,
};
use super::must_gather::{LOG, must_gather};
use super::{files, mco, object};

const LOST: &str = "rendered-master-33333333333333333333333333333333";

fn resyncs(times: &[&str]) -> String {
    let line = |time| {
        format!(
            "2026-03-05T{time}:00.1Z I0305 {time}:00.100000       1 template_controller.go:146] Re-syncing ControllerConfig due to secret pull-secret change\n"
        )
    };
    times.iter().map(line).collect()
}

fn stranded_master(more: Value) -> Value {
    let reason = format!("machineconfig.machineconfiguration.openshift.io \"{LOST}\" not found");
    let annotations = with(json!({keys::STATE: "Degraded", keys::REASON: reason}), more);
    with(
        node("master-0", "master", "a", LOST),
        json!({"metadata": {"annotations": annotations}}),
    )
}

fn kubelet(settings: &str) -> Value {
    rendered(OLD, files(&[("/etc/kubernetes/kubelet.conf", settings)]))
}

fn secret(name: &str) -> Value {
    object(
        "v1",
        "Secret",
        &format!("openshift-machine-api/{name}"),
        json!({"data": {"userData": "aHVudGVyMg=="}}),
    )
}

fn deleted(at: &str, more: Value) -> Value {
    machine(
        "gone",
        "Deleting",
        with(
            json!({"metadata": {"deletionTimestamp": at}, "spec": {"providerID": "aws:///us-east-1a/i-1"}}),
            more,
        ),
    )
}

#[test]
fn each_founding_failure_is_named() {
    let failures = vec![
        with(
            pool("master", MASTER),
            json!({"status": {"configuration": {"name": ""}}}),
        ),
        stranded_master(json!({})),
        object(
            "config.openshift.io/v1",
            "Proxy",
            "cluster",
            json!({"spec": {"httpProxy": "http://me:hunter2@proxy", "trustedCA": {"name": "our-ca"}}}),
        ),
        object(
            "v1",
            "ConfigMap",
            "kube-system/cluster-config-v1",
            json!({"data": {"install-config": "baseDomain: example.com\n"}}),
        ),
        kubelet("nodeStatusUpdateFrequency: 10s\nnodeStatusReportFrequency: 0s\n"),
        secret("master-user-data"),
        machine("new", "Provisioning", json!({})),
        deleted("2026-03-05T10:00:00Z", json!({})),
    ];
    let folder = must_gather(&[healthy(), failures].concat());
    folder.write(LOG, resyncs(&["09:00", "09:35", "10:09", "10:45"]));
    let transcript = folder.transcript(&["doctor g"]);
    assert!(!transcript.contains("hunter2"));
    insta::assert_snapshot!(transcript);
}

#[test]
fn a_finding_needs_its_evidence() {
    let failed = |state, reason| worker(json!({keys::STATE: state, keys::REASON: reason}));
    let new = || vec![pool("worker", NEW), rendered(NEW, json!({})), draining()];
    let launched = json!({"spec": {"providerID": "aws:///i-1"}});
    let event = json!({"involvedObject": {"name": "a"}, "message": "user data secret worker-user-data not found"});
    let request = |at, status: Value| {
        let rest = json!({"metadata": {"creationTimestamp": at}, "spec": {"username": "system:node:a"}, "status": status});
        object(
            "certificates.k8s.io/v1",
            "CertificateSigningRequest",
            "csr-1",
            rest,
        )
    };
    let root_ca = |month, day| {
        let mut params = rcgen::CertificateParams::default();
        params.not_after = rcgen::date_time_ymd(2026, month, day);
        let ca = params.self_signed(&rcgen::KeyPair::generate().unwrap());
        let pem = k8s_openapi::ByteString(ca.unwrap().pem().into());
        let spec = json!({"spec": {"osImageURL": "old", "rootCAData": pem}});
        mco("ControllerConfig", "machine-config-controller", spec)
    };
    let certificates = |ends: &[&str]| {
        let list = Vec::from_iter(
            ends.iter()
                .map(|it| json!({"bundleFile": "KubeAPIServerServingCAData", "notAfter": it})),
        );
        mco(
            "ControllerConfig",
            "machine-config-controller",
            json!({"spec": {"osImageURL": "old"}, "status": {"controllerCertificates": list}}),
        )
    };
    let rival = |name| {
        with(
            json!(MachineConfigPool::built_in("worker")),
            json!({"metadata": {"name": name}}),
        )
    };
    let unrendered = json!({"status": {"conditions": [{"type": "RenderDegraded", "status": "True", "message": "bad"}]}});
    let (early, late) = ("2026-03-05T10:00:00Z", "2026-03-05T11:59:00Z");
    for (objects, expected) in [
        (vec![], ""),
        (new(), ""),
        (
            [new(), guarded_pod().into()].concat(),
            "warning drain-blocked",
        ),
        (guarded_pod().into(), ""),
        (
            vec![failed("Degraded", "failed to drain node after 1 hour")],
            "error drain-blocked",
        ),
        (
            vec![failed(
                "Degraded",
                "unexpected on-disk state: content mismatch",
            )],
            "error file-drift",
        ),
        (
            vec![failed(
                "Degraded",
                "unexpected on-disk state: expected target osImageURL",
            )],
            "error os-mismatch",
        ),
        (
            vec![failed(
                "Unreconcilable",
                "ignition disks section contains changes",
            )],
            "error unreconcilable",
        ),
        (
            vec![failed("Degraded", "exit status 1")],
            "error node-failed",
        ),
        (
            vec![
                with(
                    draining(),
                    json!({"metadata": {"annotations": {keys::STEP_STARTED: early}}}),
                ),
                rendered(NEW, json!({})),
            ],
            "error update-overdue",
        ),
        (
            vec![with(
                worker(json!({})),
                json!({"spec": {"unschedulable": true}}),
            )],
            "warning node-unavailable",
        ),
        (vec![pool("worker", NEW)], "error rendered-config-missing"),
        (
            vec![with(pool("worker", OLD), unrendered)],
            "error render-failed",
        ),
        (
            vec![
                with(pool("worker", NEW), json!({"spec": {"paused": true}})),
                rendered(NEW, json!({})),
            ],
            "warning pool-paused",
        ),
        (
            vec![rival("a"), rival("b")],
            "error pool-misconfigured, error pool-misconfigured",
        ),
        (
            vec![kubelet(
                "nodeStatusUpdateFrequency: 10s\nnodeStatusReportFrequency: 5m0s\n",
            )],
            "",
        ),
        (
            vec![kubelet(
                "nodeStatusUpdateFrequency: 0s\nnodeStatusReportFrequency: 0s\n",
            )],
            "",
        ),
        (
            vec![machine("a", "Running", launched.clone()), secret("other")],
            "",
        ),
        (
            vec![
                machine(
                    "a",
                    "",
                    json!({"status": {"nodeRef": {"name": "worker-0"}}}),
                ),
                secret("other"),
            ],
            "",
        ),
        (
            vec![machine("a", "Provisioning", json!({}))],
            "error machine-not-launched",
        ),
        (
            vec![
                machine(
                    "a",
                    "Provisioning",
                    json!({"metadata": {"creationTimestamp": late}}),
                ),
                secret("worker-user-data"),
            ],
            "",
        ),
        (
            vec![
                machine("a", "Provisioning", json!({})),
                object("v1", "Event", "openshift-machine-api/a.1", event),
            ],
            "error machine-secret-missing",
        ),
        (
            vec![
                machine(
                    "a",
                    "Provisioning",
                    json!({"metadata": {"annotations": {"millwright.dev/provider": "AWSMachineProviderConfig"}}}),
                ),
                secret("worker-user-data-managed"),
            ],
            "error machine-not-launched",
        ),
        (
            vec![machine("a", "Provisioned", launched.clone())],
            "error machine-not-joined",
        ),
        (
            vec![machine("a", "Failed", launched)],
            "error machine-failed",
        ),
        (vec![deleted(late, json!({}))], ""),
        (
            vec![deleted(early, json!({"status": {"addresses": [{}]}}))],
            "warning machine-deletion-held",
        ),
        (
            vec![deleted(
                early,
                json!({"spec": {"lifecycleHooks": {"preDrain": [{"name": "a", "owner": "b"}]}}}),
            )],
            "warning machine-deletion-held",
        ),
        (
            vec![object(
                "machine.openshift.io/v1beta1",
                "MachineHealthCheck",
                "m/a",
                json!({"spec": {"maxUnhealthy": 0}}),
            )],
            "warning health-check-cannot-act",
        ),
        (vec![request(early, json!({}))], "warning csr-pending"),
        (vec![request(late, json!({}))], ""),
        (
            vec![request(
                early,
                json!({"conditions": [{"type": "Approved"}]}),
            )],
            "",
        ),
        (vec![certificates(&[early])], "warning certificates-expired"),
        (vec![root_ca(2, 1)], "warning certificates-expired"),
        (vec![root_ca(3, 20)], "warning certificates-expiring"),
        (vec![root_ca(9, 1)], ""),
        (vec![certificates(&[early, "2026-03-06T00:00:00Z"])], ""),
    ] {
        let folder = must_gather(&[healthy(), objects.clone()].concat());
        let run = folder
            .write(LOG, resyncs(&["03:00", "03:35", "07:10", "07:20"]))
            .run("doctor -o json g");
        let found = run
            .column("findings", "severity")
            .into_iter()
            .zip(run.column("findings", "code"));
        assert_eq!(
            Vec::from_iter(found.map(|(a, b)| format!("{a} {b}"))).join(", "),
            expected,
            "{}",
            json!(objects)
        );
        assert_eq!(run.code, i32::from(expected.contains("error")));
    }
}

#[test]
fn recorded_digests_name_the_input_that_differs() {
    let inputs = |proxy| json!({keys::INPUTS: json!({"version": 1, "inputs": {"Proxy cluster": proxy, "DNS cluster": "c"}}).to_string()});
    let target = with(
        rendered(MASTER, json!({})),
        json!({"metadata": {"annotations": inputs("a")}}),
    );
    let run = must_gather(&[healthy(), vec![target, stranded_master(inputs("b"))]].concat())
        .run("doctor g");
    assert!(
        run.out.contains("These inputs differ: Proxy cluster."),
        "{}",
        run.out
    );
}

#[test]
fn what_was_not_read_is_neither_fine_nor_missing() {
    let folder = must_gather(&healthy());
    let calm = folder.transcript(&["doctor g"]);
    folder.write(&format!("g/image/cluster-scoped-resources/machineconfiguration.openshift.io/machineconfigs/{OLD}.yaml"), "a: [");
    folder.write("empty/notes.txt", "");
    folder.objects(
        "odd.yaml",
        &[mco(
            "MachineConfigPool",
            "a",
            json!({"spec": {"paused": "no"}}),
        )],
    );
    assert!(
        folder
            .run("doctor odd.yaml")
            .out
            .starts_with("Not checked: odd.yaml: spec.paused: must be true or false")
    );
    let transcript =
        calm + "\n" + &folder.transcript(&["doctor g", "doctor -o json g", "doctor empty"]);
    insta::assert_snapshot!(transcript);
}

#[test]
fn a_name_stays_one_word_in_a_command() {
    let run = must_gather(&[machine("a'; echo #", "Failed", json!({}))]).run("doctor g");
    assert!(
        run.out
            .contains(r"delete machines.machine.openshift.io 'a'\''; echo #'"),
        "{}",
        run.out
    );
}

#[test]
fn a_silent_controller_and_drift_are_named() {
    let lease = |name: &str, renewed: &str| {
        let spec = json!({"holderIdentity": "a", "leaseDurationSeconds": 20, "renewTime": renewed});
        object(
            "coordination.k8s.io/v1",
            "Lease",
            name,
            json!({"spec": spec}),
        )
    };
    let drifted = json!({"metadata": {"annotations": {keys::DRIFT: "/etc/motd differs"}}});
    let mut objects = healthy();
    objects.extend([
        with(node("edited", "worker", "a", OLD), drifted),
        lease("kube-system/millwright-aws", "2020-01-01T00:00:00.000000Z"),
        lease(
            "kube-system/millwright-controller",
            "2999-01-01T00:00:00.000000Z",
        ),
        lease("kube-system/kube-scheduler", "2020-01-01T00:00:00.000000Z"),
    ]);
    let folder = super::Folder::new();
    let run = folder
        .objects("all.yaml", &objects)
        .run("doctor -o json all.yaml");
    assert_eq!(
        run.column("findings", "code"),
        ["no-leader", "config-drift"]
    );
    assert!(
        run.out
            .contains("node edited has drifted: /etc/motd differs")
    );
    let status = folder.run("status --from all.yaml").out;
    assert!(
        status.starts_with("millwright-aws has not run since 2020-01-01T00:00:00Z\npool"),
        "{status}"
    );
}
