//! One KubeletConfig, checked by itself: a layer over the kubelet's defaults.

use std::collections::BTreeSet;

use kube::ResourceExt;
use millwright_api::KubeletConfig;
use millwright_api::kinds::Kind;
use serde_json::{Value, json};

use super::check::{self, ROOT};
use super::defaults::{CLUSTER_DOMAIN, STATIC_PODS};
use super::{merge, tls};
use crate::builder::Builder;
use crate::settings::{Cluster, Runtime};
use crate::validator::Validator;
use crate::{Inputs, ObjectName, pools};

/// What an accepted KubeletConfig asks for, and of which pools.
pub(super) struct Layer {
    pub(super) object: ObjectName,
    pub(super) pools: BTreeSet<String>,
    pub(super) settings: Value,
    pub(super) log_level: Option<i32>,
    /// `None` if it says nothing of the system's reservation.
    pub(super) automatic_sizing: Option<bool>,
}

impl Layer {
    pub(super) fn read(
        config: &KubeletConfig,
        inputs: &Inputs,
        cluster: Option<&Cluster>,
        builder: &mut Builder,
    ) -> Option<Self> {
        let (object, spec) = (
            ObjectName::new(Kind::KubeletConfig, &config.name_any()),
            &config.spec,
        );
        let mut validator = Validator::new(object.clone());
        let pools = pools::selected(
            spec.machine_config_pool_selector.as_ref(),
            inputs,
            &mut validator,
            builder,
        );
        let mut settings = match &spec.tls_security_profile {
            Some(profile) => tls::settings(Some(profile), &mut validator),
            None => json!({}),
        };
        let fields = spec.kubelet_config.as_ref().unwrap_or_default();
        merge(&mut settings, &check::chosen(fields, &mut validator));
        check_fixed(&settings, &mut validator);
        match cluster {
            Some(cluster) => check_cluster_wide(&settings, cluster, &mut validator),
            None if spec.auto_sizing_reserved == Some(true) => {
                let message = "needs the base configs; set kubeletConfig.systemReserved";
                validator.needs_base("spec.autoSizingReserved", message);
            }
            None => {}
        }
        if spec
            .log_level
            .is_some_and(|level| !(0..=10).contains(&level))
        {
            validator.refuse("spec.logLevel", "must be from 0 to 10");
        }
        let is_sized = !settings["systemReserved"].is_null();
        if is_sized && spec.auto_sizing_reserved == Some(true) {
            validator.refuse(
                "spec.autoSizingReserved",
                "cannot be true while systemReserved is set",
            );
        }
        let layer = Self {
            object,
            pools,
            settings,
            log_level: spec.log_level,
            automatic_sizing: spec.auto_sizing_reserved.or(is_sized.then_some(false)),
        };
        if !validator.accept(inputs, builder) {
            return None;
        }
        if !layer.pools.is_empty() {
            let read = (&layer.settings, layer.log_level, layer.automatic_sizing);
            builder.digests.add(&layer.object, read);
        }
        Some(layer)
    }
}

fn refuse_unless(
    field: &str,
    ours: Value,
    reason: &str,
    settings: &Value,
    validator: &mut Validator,
) {
    if !settings[field].is_null() && settings[field] != ours {
        validator.refuse(
            format!("{ROOT}.{field}"),
            format!("cannot be changed: it {reason}"),
        );
    }
}

/// Settings that no cluster leaves to a pool. Repeating the usual value does no harm.
fn check_fixed(settings: &Value, validator: &mut Validator) {
    for (field, ours, reason) in [
        (
            "clusterDomain",
            CLUSTER_DOMAIN,
            "is the same for the whole cluster",
        ),
        (
            "staticPodPath",
            STATIC_PODS,
            "is where the control plane's pods are put",
        ),
    ] {
        refuse_unless(field, ours.into(), reason, settings, validator);
    }
}

/// Settings that the base configs decide. Repeating the value in effect does no harm.
fn check_cluster_wide(settings: &Value, cluster: &Cluster, validator: &mut Validator) {
    let differs = |field: &str, ours: Value| !settings[field].is_null() && settings[field] != ours;
    let (dns, endpoint) = (
        &cluster.config.spec.cluster_dns_ip,
        cluster.runtime.endpoint(),
    );
    for (field, ours, reason) in [
        (
            "featureGates",
            json!({}),
            "is set by the FeatureGate cluster",
        ),
        (
            "containerRuntimeEndpoint",
            json!(endpoint),
            "follows the cluster's container runtime",
        ),
    ] {
        refuse_unless(field, ours, reason, settings, validator);
    }
    if !dns.is_empty() && differs("clusterDNS", json!([dns])) {
        validator.refuse(
            format!("{ROOT}.clusterDNS"),
            "cannot be changed: it follows the Network cluster",
        );
    }
    if differs("cgroupDriver", json!("systemd")) {
        let key = format!("{ROOT}.cgroupDriver");
        match cluster.runtime {
            Runtime::Crio => validator.refuse(key, "must be systemd, which CRI-O uses"),
            Runtime::Containerd => {
                validator.warn(key, "needs containerd's SystemdCgroup to be turned off too")
            }
        }
    }
    if !settings["systemReserved"]["pid"].is_null() {
        validator.unsupported(
            format!("{ROOT}.systemReserved.pid"),
            "cannot be set; kubeReserved.pid can",
        );
    }
    if !settings["logging"]["verbosity"].is_null() {
        validator.warn(
            format!("{ROOT}.logging.verbosity"),
            "has no effect; set spec.logLevel",
        );
    }
}
