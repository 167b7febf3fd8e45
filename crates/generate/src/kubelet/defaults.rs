//! The kubelet's settings before any KubeletConfig.

use millwright_api::kinds::Kind;
use millwright_api::{MachineConfigPool, paths};
use serde_json::{Map, Value, json};

use super::{API_VERSION, KIND, gates, merge, tls};
use crate::base::RESERVED;
use crate::builder::{Base, Builder};
use crate::settings::Cluster;
use crate::validator::Validator;
use crate::{Inputs, ObjectName, Problem};

pub(super) const CLUSTER_DOMAIN: &str = "cluster.local";
pub(super) const STATIC_PODS: &str = "/etc/kubernetes/manifests";

pub(super) struct Defaults {
    shared: Value,
    /// How often a worker looks at its own status.
    worker_frequency: &'static str,
    /// Whether every input was accepted. If not, no kubelet's config may be made anew.
    pub(super) is_valid: bool,
}

impl Defaults {
    pub(super) fn of(inputs: &Inputs, cluster: &Cluster, builder: &mut Builder) -> Self {
        let mut shared = fixed();
        let dns = &cluster.config.spec.cluster_dns_ip;
        if dns.is_empty() {
            refuse_missing_network(inputs, builder);
        } else {
            shared["clusterDNS"] = json!([dns]);
        }
        let gates = gates::chosen(inputs);
        if !gates.is_empty() {
            builder
                .digests
                .add(ObjectName::setting(Kind::FeatureGate), &gates);
            shared["featureGates"] = json!(gates);
        }
        let mut of_server = Validator::new(ObjectName::setting(Kind::APIServer));
        let profile = inputs
            .api_server
            .as_ref()
            .and_then(|server| server.spec.tls_security_profile.as_ref());
        let tls = tls::settings(profile, &mut of_server);
        builder.digests.add(&of_server.object, &tls);
        merge(&mut shared, &tls);

        let mut of_node = Validator::new(ObjectName::setting(Kind::NodeSetting));
        let node = inputs.node.clone().unwrap_or_default().spec;
        let worker_frequency = worker_frequency(inputs, &mut of_node).unwrap_or("10s");
        builder.digests.add(
            &of_node.object,
            (worker_frequency, node.cgroup_mode.unwrap_or_default()),
        );
        let is_valid = of_server.accept(inputs, builder) & of_node.accept(inputs, builder);
        Self {
            shared,
            worker_frequency,
            is_valid: is_valid && (!dns.is_empty() || inputs.is_partial),
        }
    }

    pub(super) fn config(&self, is_worker: bool) -> Value {
        let mut config = self.shared.clone();
        if is_worker {
            config["nodeStatusUpdateFrequency"] = self.worker_frequency.into();
        }
        config
    }
}

/// <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/vendor/github.com/openshift/api/config/v1/types_node.go#L113>
pub(super) fn worker_frequency(inputs: &Inputs, validator: &mut Validator) -> Option<&'static str> {
    match inputs
        .node
        .as_ref()?
        .spec
        .worker_latency_profile
        .as_deref()?
    {
        "" => None,
        "Default" => Some("10s"),
        "MediumUpdateAverageReaction" => Some("20s"),
        "LowUpdateSlowReaction" => Some("1m"),
        _ => {
            let message = "must be Default, MediumUpdateAverageReaction or LowUpdateSlowReaction";
            validator.refuse("spec.workerLatencyProfile", message);
            None
        }
    }
}

/// A kubelet with no `clusterDNS` starts, and its pods resolve no Service.
fn refuse_missing_network(inputs: &Inputs, builder: &mut Builder) {
    let network = ObjectName::setting(Kind::Network);
    let is_foreign = |role| inputs.foreign_configs.contains(&Base::Kubelet.name(role));
    let is_needed = !MachineConfigPool::BUILT_IN.into_iter().all(is_foreign)
        || !inputs.kubelet_configs.is_empty();
    if is_needed
        && !builder
            .problems
            .iter()
            .any(|problem| problem.object == network)
    {
        let message = "is missing, so the kubelet would have no clusterDNS; \
                       add a Network named cluster that lists the network of the Services";
        let problem = network.problem("spec.serviceNetwork", Problem::NO_NETWORK, message);
        builder.problems.push(problem);
    }
}

fn fixed() -> Value {
    let reserved = RESERVED.map(|(resource, _, amount)| (resource.into(), amount.into()));
    json!({
        "apiVersion": API_VERSION,
        "kind": KIND,
        "authentication": {
            "anonymous": {"enabled": false},
            "x509": {"clientCAFile": paths::KUBELET_CA},
        },
        "cgroupDriver": "systemd",
        "clusterDomain": CLUSTER_DOMAIN,
        "containerLogMaxSize": "50Mi",
        "maxPods": 250,
        // Once the update frequency is set, even to its default, an unset report frequency follows
        // it, and every node posts its status 30 times as often:
        // <https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/kubelet/apis/config/v1beta1/defaults.go>
        "nodeStatusReportFrequency": "5m",
        "nodeStatusUpdateFrequency": "10s",
        "podPidsLimit": 4096,
        "protectKernelDefaults": true,
        "rotateCertificates": true,
        "serializeImagePulls": false,
        "serverTLSBootstrap": true,
        "staticPodPath": STATIC_PODS,
        "systemReserved": Map::from_iter(reserved),
    })
}
