//! One KubeletConfig, checked by itself.

use std::collections::BTreeSet;

use kube::ResourceExt;
use millwright_api::KubeletConfig;
use serde_json::{Value, json};

use super::check::{self, ROOT};
use super::defaults::{CLUSTER_DOMAIN, STATIC_PODS};
use super::{merge, tls};
use crate::draft::Draft;
use crate::inputs::by_name;
use crate::remarks::Remarks;
use crate::settings::{Cluster, Runtime};
use crate::{Inputs, ObjectName, Problem, pools};

/// What an accepted KubeletConfig asks for, and of which pools.
pub(super) struct Choice {
    pub(super) object: ObjectName,
    pub(super) pools: BTreeSet<String>,
    pub(super) settings: Value,
    pub(super) log_level: Option<i32>,
    /// `None` if it says nothing of the system's reservation.
    pub(super) automatic_sizing: Option<bool>,
}

impl Choice {
    pub(super) fn read(
        config: &KubeletConfig,
        inputs: &Inputs,
        cluster: &Cluster,
        draft: &mut Draft,
    ) -> Option<Self> {
        let (object, spec) = (
            ObjectName::new("KubeletConfig", &config.name_any()),
            &config.spec,
        );
        let mut remarks = Remarks::on(object.clone());
        let pools = pools::selected(
            spec.machine_config_pool_selector.as_ref(),
            inputs,
            &mut remarks,
            draft,
        );
        let mut settings = match &spec.tls_security_profile {
            Some(profile) => tls::settings(Some(profile), &mut remarks),
            None => json!({}),
        };
        let fields = spec.kubelet_config.as_ref().unwrap_or_default();
        merge(&mut settings, &check::chosen(fields, &mut remarks));
        check_authority(&settings, cluster, &mut remarks);
        if spec.log_level.is_some_and(|it| !(0..=10).contains(&it)) {
            remarks.refuse("spec.logLevel", "must be from 0 to 10");
        }
        let is_sized = !settings["systemReserved"].is_null();
        if is_sized && spec.auto_sizing_reserved == Some(true) {
            remarks.refuse(
                "spec.autoSizingReserved",
                "cannot be true while systemReserved is set",
            );
        }
        let choice = Self {
            object,
            pools,
            settings,
            log_level: spec.log_level,
            automatic_sizing: spec.auto_sizing_reserved.or(is_sized.then_some(false)),
        };
        let is_used = remarks.accept(inputs, draft) && !choice.pools.is_empty();
        is_used.then(|| {
            let read = (&choice.settings, choice.log_level, choice.automatic_sizing);
            draft.digests.add(&choice.object, read);
            choice
        })
    }
}

/// Settings that are decided elsewhere. Repeating the value in effect does no harm.
fn check_authority(settings: &Value, cluster: &Cluster, remarks: &mut Remarks) {
    let differs = |field: &str, ours: Value| !settings[field].is_null() && settings[field] != ours;
    let dns = &cluster.config.spec.cluster_dns_ip;
    for (field, ours, reason) in [
        (
            "clusterDomain",
            json!(CLUSTER_DOMAIN),
            "is the same for the whole cluster",
        ),
        (
            "staticPodPath",
            json!(STATIC_PODS),
            "is where the control plane's pods are put",
        ),
        (
            "featureGates",
            json!({}),
            "is set by the FeatureGate cluster",
        ),
        (
            "containerRuntimeEndpoint",
            json!(cluster.runtime.endpoint()),
            "follows the cluster's container runtime",
        ),
    ] {
        if differs(field, ours) {
            remarks.refuse(
                format!("{ROOT}.{field}"),
                format!("cannot be changed: it {reason}"),
            );
        }
    }
    if !dns.is_empty() && differs("clusterDNS", json!([dns])) {
        remarks.refuse(
            format!("{ROOT}.clusterDNS"),
            "cannot be changed: it follows the Network cluster",
        );
    }
    if differs("cgroupDriver", json!("systemd")) {
        let key = format!("{ROOT}.cgroupDriver");
        match cluster.runtime {
            Runtime::Crio => remarks.refuse(key, "must be systemd, which CRI-O uses"),
            Runtime::Containerd => {
                remarks.warn(key, "needs containerd's SystemdCgroup to be turned off too")
            }
        }
    }
    if !settings["systemReserved"]["pid"].is_null() {
        remarks.unsupported(
            format!("{ROOT}.systemReserved.pid"),
            "cannot be set; kubeReserved.pid can",
        );
    }
    if !settings["logging"]["verbosity"].is_null() {
        remarks.warn(
            format!("{ROOT}.logging.verbosity"),
            "has no effect; set spec.logLevel",
        );
    }
}

/// Tells an object of each value of its that a later one replaces.
pub(super) fn warn_of_overrides(choices: &[&Choice], pool: &str, draft: &mut Draft) {
    for (index, earlier) in choices
        .iter()
        .enumerate()
        .filter(|it| it.1.pools.contains(pool))
    {
        for later in &choices[index + 1..] {
            let mut keys = clashes(&earlier.settings, &later.settings, ROOT);
            for (key, clash) in [
                (
                    "spec.logLevel",
                    earlier.log_level.zip(later.log_level).map(|(a, b)| a != b),
                ),
                (
                    "spec.autoSizingReserved",
                    earlier
                        .automatic_sizing
                        .zip(later.automatic_sizing)
                        .map(|(a, b)| a != b),
                ),
            ] {
                keys.extend((clash == Some(true)).then(|| key.into()));
            }
            let message = format!("gives way to the {} in the pool {pool}", later.object);
            let warnings = keys
                .into_iter()
                .map(|key| earlier.object.problem(key, "overridden", &message));
            draft.warnings.extend(warnings);
        }
    }
}

fn clashes(earlier: &Value, later: &Value, path: &str) -> Vec<String> {
    match earlier.as_object() {
        Some(fields) if later.is_object() => fields
            .iter()
            .flat_map(|(key, value)| clashes(value, &later[key], &format!("{path}.{key}")))
            .collect(),
        _ => Vec::from_iter((!later.is_null() && later != earlier).then(|| path.into())),
    }
}

/// On a plain cluster we do not know which file a kubelet reads, or what else is in it.
pub(super) fn refuse_all(inputs: &Inputs, draft: &mut Draft) {
    for config in by_name(&inputs.kubelet_configs) {
        let mut remarks = Remarks::on(ObjectName::new("KubeletConfig", &config.name_any()));
        check::chosen(
            config.spec.kubelet_config.as_ref().unwrap_or_default(),
            &mut remarks,
        );
        let message = "has no effect without an Infrastructure, as the kubelet's own config is then \
                       not millwright's; write the kubelet's file with a MachineConfig";
        draft
            .problems
            .push(remarks.object.problem("spec", Problem::NO_BASE, message));
        remarks.accept(inputs, draft);
    }
}
