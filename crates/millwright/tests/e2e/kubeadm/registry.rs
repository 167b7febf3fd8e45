//! Two real registries on the control plane node: a source that is never to be asked, and its mirror.

use millwright_api::{MachineConfigPool, keys};
use serde_json::json;

use super::{CONTROL, Kubeadm, WORKER, node_config};
use crate::objects::{CONFIG_API, MACHINE_CONFIG_API, config_map, object, pull_secret, setting};

const SOURCE: &str = "10.213.0.10:5001";
const MIRROR: &str = "10.213.0.10:5000";
/// `puller:secret`, with bcrypt and in base64.
const HTPASSWD: &str = "puller:$2b$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW";
const LOGIN: &str = "cHVsbGVyOnNlY3JldA==";
const THEIR_LOGIN: &str = r#"{"auths": {"theirs.example.com": {"auth": "YTpi"}}}"#;

/// Returns their CA. The worker gets registry settings of its administrator's.
pub(super) async fn start(cluster: &Kubeadm) -> String {
    let script = format!(
        r#"mkdir /root/registry && cd /root/registry
        key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.crt
        openssl req -x509 $key -subj /CN=registry -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key \
          -addext subjectAltName=IP:10.213.0.10 -addext basicConstraints=CA:false
        echo '{HTPASSWD}' >htpasswd
        for port in 5000 5001; do
          echo "{{version: 0.1, storage: {{filesystem: {{rootdirectory: $PWD/$port}}}},
            auth: {{htpasswd: {{realm: test, path: $PWD/htpasswd}}}},
            http: {{addr: ':$port', tls: {{certificate: $PWD/tls.crt, key: $PWD/tls.key}}}}}}" >$port.yaml
          systemd-run -p StandardOutput=append:$PWD/$port.log docker-registry serve $PWD/$port.yaml
          curl --retry 60 --retry-all-errors --cacert ca.crt https://10.213.0.10:$port/v2/
        done >&2
        ctr -n k8s.io images push --user puller:secret --tlscacert ca.crt {MIRROR}/team/etcd:1 registry.k8s.io/etcd:3.5.16-0 >&2
        cat ca.crt"#
    );
    let theirs = format!(
        "mkdir -p /etc/containerd/certs.d/{SOURCE}
        echo '# Kept as it is.' >/etc/containerd/certs.d/{SOURCE}/hosts.toml
        echo '{THEIR_LOGIN}' >/var/lib/kubelet/config.json"
    );
    cluster.on(WORKER, &theirs).await;
    cluster.on(CONTROL, &script).await
}

pub(super) async fn pull_through_the_mirror(cluster: &Kubeadm, ca: &str) {
    let requests = "cat /root/registry/5001.log";
    let before = cluster.on(CONTROL, requests).await;
    assert!(before.contains("GET /v2/"), "{before}");
    let mirrors = json!([{"source": SOURCE, "mirrors": [format!("{MIRROR}/team")], "mirrorSourcePolicy": "NeverContactSource"}]);
    let objects = [
        config_map(
            "openshift-config",
            "registry-cas",
            &MIRROR.replace(':', ".."),
            ca,
        ),
        pull_secret(&json!({"auths": {MIRROR: {"auth": LOGIN}}}).to_string()),
        setting(
            "Image",
            json!({"additionalTrustedCA": {"name": "registry-cas"}}),
        ),
        object(
            CONFIG_API,
            "ImageTagMirrorSet",
            "mirror",
            json!({"imageTagMirrors": mirrors}),
        ),
    ];
    cluster.roll_out("worker", &objects).await;
    for (name, image, state) in [
        ("pulled", "etcd:1", "terminated.reason}=Completed"),
        ("absent", "absent:1", "waiting.reason}=ImagePullBackOff"),
    ] {
        let container = json!({"name": "main", "image": format!("{SOURCE}/{image}"), "command": ["etcd", "--version"]});
        cluster
            .apply(&object(
                "v1",
                "Pod",
                name,
                json!({"restartPolicy": "Never", "containers": [container]}),
            ))
            .await;
        cluster.kubectl(&format!("wait pod/{name} --timeout=3m --for=jsonpath={{.status.containerStatuses[0].state.{state}")).await;
        cluster.kubectl(&format!("delete pod {name}")).await;
    }
    assert_eq!(cluster.on(CONTROL, requests).await, before);
    cluster
        .on(
            WORKER,
            "grep -q theirs.example.com /var/lib/kubelet/config.json",
        )
        .await;

    let fetch = format!("curl --silent https://{MIRROR}/v2/");
    cluster
        .on(WORKER, &format!("if {fetch}; then exit 1; fi"))
        .await;
    cluster
        .roll_out(
            "worker",
            &[config_map(
                "openshift-config",
                "user-ca-bundle",
                "ca-bundle.crt",
                ca,
            )],
        )
        .await;
    cluster.on(WORKER, &fetch).await;
}

/// The image is not in the registry at first, so the drain is seen to wait for it.
pub(super) async fn a_pinned_image_comes_before_the_drain(cluster: &Kubeadm) {
    let (images, source) = ("ctr -n k8s.io images", "localhost/busybox:1");
    let digest = cluster
        .on(
            CONTROL,
            &format!("{images} ls name=={source} | grep -o 'sha256:[0-9a-f]*' | head -1"),
        )
        .await;
    let image = format!("{MIRROR}/pinned@{digest}");
    let mut set = object(
        MACHINE_CONFIG_API,
        "PinnedImageSet",
        "images",
        json!({"pinnedImages": [{"name": image}]}),
    );
    set["metadata"]["labels"] = json!({keys::ROLE: "worker"});
    // A lone worker would not be drained.
    cluster
        .kubectl(&format!(
            "taint node {CONTROL} node-role.kubernetes.io/control-plane-"
        ))
        .await;
    let (boot, before) = (
        cluster.node(WORKER).boot_id().unwrap(),
        cluster.target().await,
    );
    cluster.apply(&set).await;
    cluster
        .apply(&node_config(
            "reboot",
            "worker",
            json!({"files": [{"path": "/etc/reboot", "contents": ""}]}),
        ))
        .await;
    let waits = |it: &MachineConfigPool| {
        it.condition("Updating").is_some_and(|it| {
            it.message
                .contains("until it has its pinned images: cannot pull")
        })
    };
    cluster
        .pool_when("worker", "the drain to wait", waits)
        .await;
    assert!(cluster.api_nodes().await.iter().all(|it| it.in_service()));
    assert_eq!(cluster.node(WORKER).boot_id().unwrap(), boot);

    let push = format!(
        "{images} push --user puller:secret --tlscacert /root/registry/ca.crt {MIRROR}/pinned:1 {source}"
    );
    cluster.on(CONTROL, &push).await;
    cluster.rolled_out_from(&before).await;
    assert_ne!(cluster.node(WORKER).boot_id().unwrap(), boot);
    let pinned = format!("{images} ls | grep {image} | grep -c pinned=pinned || true");
    assert_eq!(cluster.on(WORKER, &pinned).await, "1");
    cluster
        .kubectl(&format!(
            "taint node {CONTROL} node-role.kubernetes.io/control-plane:NoSchedule"
        ))
        .await;
    cluster.kubectl("delete pinnedimageset images").await;
    cluster
        .until(WORKER, &format!("test $({pinned}) = 0"))
        .await;
}
