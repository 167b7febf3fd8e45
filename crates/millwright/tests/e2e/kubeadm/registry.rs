//! Two real registries on the control plane node: a source that is never to be asked, and its mirror.

use serde_json::json;

use super::{CONTROL, Kubeadm, WORKER};
use crate::objects::{CONFIG_API, config_map, object, pull_secret, setting};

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
