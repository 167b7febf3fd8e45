//! What the Infrastructure means for the choice of templates.

use millwright_api::ControllerConfigSpec;
use serde_json::{Value, json};

/// The layer of a cloud on which the cluster has its own DNS.
pub(crate) const OWN_DNS: &str = "cloud-platform-alt-dns";
const ON_PREMISES: [&str; 5] = ["BareMetal", "Nutanix", "OpenStack", "oVirt", "VSphere"];
/// The others that may have a folder. Any further one counts as `None`.
const OTHERS: [&str; 7] = [
    "AWS", "Azure", "External", "GCP", "KubeVirt", "Libvirt", "PowerVS",
];

pub(crate) struct Platform {
    pub(crate) name: String,
    /// Its own part of the `platformStatus`, or null.
    pub(crate) status: Value,
    topology: String,
}

impl Platform {
    pub(crate) fn of(spec: &ControllerConfigSpec) -> Option<Self> {
        let status = json!(spec.infra.as_ref()?.status);
        let name = status["platformStatus"]["type"]
            .as_str()
            .filter(|name| !name.is_empty())?;
        Some(Self {
            name: name.into(),
            status: status["platformStatus"][name.to_lowercase()].clone(),
            topology: status["controlPlaneTopology"]
                .as_str()
                .unwrap_or_default()
                .into(),
        })
    }

    pub(crate) fn is_on_premises(&self) -> bool {
        ON_PREMISES.contains(&&*self.name)
    }

    /// The addresses of a cloud's load balancers, if the cluster serves their names itself.
    pub(crate) fn cluster_hosted(&self) -> Option<&Value> {
        let config = &self.status["cloudLoadBalancerConfig"];
        Some(&config["clusterHosted"])
            .filter(|hosted| hosted.is_object() && config["dnsType"] == "ClusterHosted")
    }

    pub(crate) fn has_role(&self, role: &str) -> bool {
        role != "arbiter" || self.topology == "HighlyAvailableArbiter"
    }

    /// The weakest first.
    pub(crate) fn layers(&self) -> Vec<String> {
        let is_known = self.is_on_premises() || OTHERS.contains(&&*self.name);
        let layers = [
            ("_base", true),
            ("on-prem", self.is_on_premises()),
            (OWN_DNS, self.cluster_hosted().is_some()),
            (if is_known { &*self.name } else { "none" }, true),
            ("sno", self.topology == "SingleReplica"),
            ("two-node-with-fencing", self.topology == "DualReplica"),
        ];
        layers
            .iter()
            .filter(|layer| layer.1)
            .map(|layer| layer.0.to_lowercase())
            .collect()
    }
}
