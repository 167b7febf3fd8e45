//! The layout of a must-gather. A file's path says whether it matters, so most are never opened.
//!
//! See <https://github.com/openshift/oc/blob/91589c6c372d/pkg/cli/admin/inspect/resource.go>, which writes it.

use std::collections::BTreeSet;

use millwright_api::kinds::{Kind, Topic};
use millwright_api::lease;
use millwright_api::node_config::NodeConfig;
use millwright_generate::{Inputs, PULL_SECRET};

use super::kustomization::has_name;

const MACHINE_API: &str = "openshift-machine-api";
const MACHINE_CONFIG: &str = "openshift-machine-config-operator";

/// What a file holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// Any objects.
    Manifests,
    /// The pods of this namespace.
    Pods(String),
    /// A controller's log.
    Log,
    /// When the must-gather was made.
    Timestamp,
}

/// The folders that have turned out to be must-gathers.
#[derive(Default)]
pub struct MustGathers(BTreeSet<String>);

impl MustGathers {
    /// Learns from the name of a file. A repository may have a `namespaces` folder too, so that is no proof.
    pub fn observe(&mut self, name: &str) {
        const SIGNS: [&str; 5] = [
            "cluster-scoped-resources/core/",
            "cluster-scoped-resources/config.openshift.io/",
            "cluster-scoped-resources/machineconfiguration.openshift.io/",
            "namespaces/openshift-machine-api/machine.openshift.io/",
            "namespaces/openshift-machine-config-operator/pods/",
        ];
        let root = SIGNS.iter().find_map(|sign| Some(name.split_once(sign)?.0));
        let root = root.filter(|root| root.is_empty() || root.ends_with('/'));
        self.0.extend(root.map(String::from));
    }

    /// `None` if nothing in the file is needed.
    pub fn contents(&self, name: &str) -> Option<Contents> {
        if name.rsplit('/').next() == Some("timestamp") {
            return Some(Contents::Timestamp);
        }
        let mut folders = name.rmatch_indices('/').map(|(at, _)| at + 1).chain([0]);
        match folders.find(|at| self.0.contains(&name[..*at])) {
            Some(at) => within(&name[at..]),
            None => has_manifest_name(name).then_some(Contents::Manifests),
        }
    }
}

fn within(path: &str) -> Option<Contents> {
    let (namespace, group, resource) = match Vec::from_iter(path.split('/'))[..] {
        [
            "namespaces",
            MACHINE_API | MACHINE_CONFIG,
            "pods",
            _,
            "machine-controller" | "machine-config-controller",
            ..,
            "current.log",
        ] => {
            return Some(Contents::Log);
        }
        ["namespaces", namespace, group, resource, ..] => (namespace, group, resource),
        ["cluster-scoped-resources", group, resource, ..] => ("", group, resource),
        _ => return None,
    };
    let group = if group == "core" { "" } else { group };
    let plural = resource.split('.').next()?;
    let kind = Kind::inspected().find(|kind| (kind.group(), kind.plural()) == (group, plural))?;
    let is_needed = match kind {
        Kind::Pod => return has_manifest_name(path).then(|| Contents::Pods(namespace.into())),
        Kind::ConfigMap => {
            Inputs::NAMESPACES.contains(&namespace) || namespace == NodeConfig::NAMESPACE
        }
        Kind::Secret if namespace == PULL_SECRET.namespace => true,
        Kind::Lease => namespace == lease::NAMESPACE,
        _ => kind.topic() != Some(Topic::Bulk) || namespace == MACHINE_API,
    };
    (is_needed && has_manifest_name(path)).then_some(Contents::Manifests)
}

/// Whether a file of this name in a folder is read.
pub fn has_manifest_name(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_known = |known: &&str| extension.eq_ignore_ascii_case(known);
    ["yaml", "yml", "json", "bu", "butane"].iter().any(is_known) || has_name(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_inside_a_must_gather_does_the_path_decide() {
        let mut roots = MustGathers::default();
        roots.observe("g/image/cluster-scoped-resources/core/nodes/a.yaml");
        roots.observe("repo/namespaces/shop/apps/mc.yaml");
        for (name, contents) in [
            (
                "repo/namespaces/shop/apps/mc.yaml",
                Some(Contents::Manifests),
            ),
            ("repo/README.md", None),
            ("g/timestamp", Some(Contents::Timestamp)),
            ("g/image/namespaces/shop/apps/deployments.yaml", None),
            ("g/image/namespaces/shop/core/secrets.yaml", None),
            (
                "g/image/namespaces/shop/core/pods.yaml",
                Some(Contents::Pods("shop".into())),
            ),
            (
                "g/image/namespaces/shop/policy/poddisruptionbudgets/a.yaml",
                Some(Contents::Manifests),
            ),
            (
                "g/image/cluster-scoped-resources/config.openshift.io/proxies.yaml",
                Some(Contents::Manifests),
            ),
            ("g/image/monitoring/prometheus/rules.json", None),
        ] {
            assert_eq!(roots.contents(name), contents, "{name}");
        }
    }
}
