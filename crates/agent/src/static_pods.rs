//! Whether the machine is of the control plane, which its Node does not say while it joins, and
//! whether its part of that is ready. A Node is Ready long before its etcd and its API server are.

use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use millwright_api::HealthCheck;
use millwright_reconcile::time::later;
use serde_json::Value;

use crate::{clock, health};

/// Where kubeadm and RKE2 put the manifests. kubeadm does so before it starts the
/// kubelet, and labels the Node only once etcd has its new member:
/// <https://github.com/kubernetes/kubernetes/blob/4a0c9815ca9c/cmd/kubeadm/app/cmd/join.go>
const FOLDERS: [&str; 2] = [
    "etc/kubernetes/manifests",
    "var/lib/rancher/rke2/agent/pod-manifests",
];
const PERIOD: SignedDuration = SignedDuration::from_secs(5);
/// So many probes must fail before it is reported, so that the election of a leader is no news.
const STRIKES: u8 = 3;

pub(crate) fn include_api_server(root: &Path) -> bool {
    let exists = |folder: &&str| {
        root.join(folder)
            .join("kube-apiserver.yaml")
            .symlink_metadata()
            .is_ok()
    };
    FOLDERS.iter().any(exists)
}

/// The first of `etcd` and `kube-apiserver` that does not pass the probe of its own manifest.
pub(crate) async fn unready(root: &Path) -> Option<&'static str> {
    for name in ["etcd", "kube-apiserver"] {
        let manifests = FOLDERS.map(|folder| root.join(folder).join(format!("{name}.yaml")));
        let checks = Vec::from_iter(
            manifests
                .iter()
                .filter_map(|path| probe(&std::fs::read(path).ok()?)),
        );
        if !health::of_probes(&checks).await.is_empty() {
            return Some(name);
        }
    }
    None
}

fn probe(manifest: &[u8]) -> Option<HealthCheck> {
    let documents = millwright_yaml::read("", manifest).ok()?;
    let container = &documents.first()?.value()["spec"]["containers"][0];
    // Before 1.31, only etcd's startup probe asks whether it has a quorum.
    let probes = ["readinessProbe", "startupProbe"].map(|probe| &container[probe]["httpGet"]);
    let get = probes.into_iter().find(|get| get.is_object())?;
    let mut ports = container["ports"].as_array().into_iter().flatten();
    let port = match &get["port"] {
        name @ Value::String(_) => &ports.find(|port| port["name"] == *name)?["containerPort"],
        number => number,
    };
    let host = match get["host"].as_str().unwrap_or("127.0.0.1") {
        host if host.contains(':') => format!("[{host}]"),
        host => host.into(),
    };
    let scheme = get["scheme"].as_str().unwrap_or("http").to_lowercase();
    let path = get["path"].as_str()?.trim_start_matches('/');
    Some(HealthCheck::HttpGet(format!(
        "{scheme}://{host}:{port}/{path}"
    )))
}

/// Probes a control plane node for as long as the agent runs.
#[derive(Default)]
pub(crate) struct Prober {
    due: Option<Timestamp>,
    strikes: u8,
    unready: Option<String>,
}

impl Prober {
    /// Probes if that is due. Returns the value of `keys::CONTROL_PLANE_UNREADY`, which is empty if
    /// all is well, unless it is too early to tell.
    pub(crate) async fn verdict(&mut self, root: &Path) -> Option<String> {
        if !include_api_server(root) {
            self.due = None;
            return Some(String::new());
        }
        if self.due.is_none_or(|due| due <= clock::now()) {
            let unready = unready(root).await;
            self.strikes = unready.map_or(0, |_| self.strikes.saturating_add(1));
            self.unready = unready.map(|name| format!("{name} {}", clock::second()));
            self.due = Some(later(clock::now(), PERIOD));
        }
        (self.strikes == 0 || self.strikes >= STRIKES)
            .then(|| self.unready.clone().unwrap_or_default())
    }

    pub(crate) fn due(&self) -> Option<Timestamp> {
        self.due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probe_is_read_as_kubeadm_writes_it_in_any_version() {
        for (container, url) in [
            (
                "{startupProbe: {httpGet: {host: 127.0.0.1, path: '/health?serializable=false', port: 2381, scheme: HTTP}}}",
                Some("http://127.0.0.1:2381/health?serializable=false"),
            ),
            (
                "{ports: [{name: probe-port, containerPort: 6443}], startupProbe: {httpGet: {path: /livez, port: 1}}, \
                 readinessProbe: {httpGet: {host: 'fd00::1', path: /readyz, port: probe-port, scheme: HTTPS}}}",
                Some("https://[fd00::1]:6443/readyz"),
            ),
            ("{readinessProbe: {exec: {command: [kubectl]}}}", None),
        ] {
            let manifest = format!("spec: {{containers: [{container}]}}");
            let expected = url.map(|url| HealthCheck::HttpGet(url.into()));
            assert_eq!(probe(manifest.as_bytes()), expected);
        }
    }
}
