//! Feature gates. A kubelet that is given one that it does not know does not start.
//!
//! So its file has only the gates that every supported kubelet knows. The others are arguments, of
//! which each machine passes on those that its own kubelet lists.

use std::collections::BTreeMap;

use millwright_api::kinds::Kind;
use millwright_api::paths::KUBELET_CONFIG;
use millwright_render::node_settings::kubelet::{GATES, gate_history as history};
use serde_json::{Value, json};

use crate::builder::{Base, Builder, ConfigBuilder};
use crate::validator::Validator;
use crate::{Inputs, ObjectName};

const SCRIPT: &str = "/etc/kubernetes/scripts/kubelet-gates.sh";

/// The default in Kubernetes 1.34, if that has the gate.
pub(super) fn default_of(gate: &str) -> Option<bool> {
    let history = history(gate).filter(|history| !history.ends_with('-'))?;
    Some(history.ends_with('1'))
}

/// The settings with every gate on that they do not name.
pub(super) fn with_all_on(config: &Value) -> Value {
    let mut config = config.clone();
    for name in GATES.lines().filter_map(|line| line.split(' ').next()) {
        let gate = &mut config["featureGates"][name];
        *gate = gate.as_bool().unwrap_or(true).into();
    }
    config
}

fn is_known_to_all(gate: &str) -> bool {
    history(gate).is_some_and(|history| !history.contains('-'))
}

/// The gates that the administrator names. The status is not read: it is filled in only once the
/// cluster runs, so an install and its cluster would disagree.
fn named(inputs: &Inputs) -> impl Iterator<Item = (&str, bool)> {
    let spec = inputs.feature_gate.as_ref().map(|gate| &gate.spec);
    let spec = spec.filter(|spec| spec.feature_set.as_deref() == Some("CustomNoUpgrade"));
    let custom = spec.and_then(|spec| spec.custom_no_upgrade.as_ref());
    custom
        .into_iter()
        .flat_map(|custom| [(&custom.enabled, true), (&custom.disabled, false)])
        .flat_map(|(names, is_on)| {
            names
                .iter()
                .flatten()
                .map(move |name| (name.as_str(), is_on))
        })
}

/// The kubelet's gates among those.
pub(super) fn chosen(inputs: &Inputs) -> BTreeMap<&str, bool> {
    let known = named(inputs).filter(|(name, _)| default_of(name).is_some());
    known.collect()
}

pub(super) fn warn_of_retired(inputs: &Inputs, builder: &mut Builder) {
    let mut validator = Validator::new(ObjectName::setting(Kind::FeatureGate));
    let is_retired = |name| history(name).is_some() && default_of(name).is_none();
    for (name, _) in named(inputs).filter(|gate| is_retired(gate.0)) {
        let message =
            format!("{name} is passed to no kubelet, since Kubernetes 1.34 has retired it");
        validator.warn("spec.customNoUpgrade", message);
    }
    validator.accept(inputs, builder);
}

/// The gates that this role's machines get as arguments.
///
/// There are none under another controller's unit. Nor are there while the stored base config has
/// all the gates in its file, as the first release put them: moving them would reboot every node.
pub(crate) fn arguments<'a>(inputs: &'a Inputs, role: &str) -> BTreeMap<&'a str, bool> {
    let (mut gates, base) = (chosen(inputs), Base::Kubelet.name(role));
    let stored = || {
        let files = inputs.stored_files(&base);
        serde_json::from_str::<Value>(files.get(KUBELET_CONFIG)?).ok()
    };
    let stay = gates.is_empty()
        || inputs.foreign_configs.contains(&base)
        || stored().is_some_and(|config| config["featureGates"] == json!(gates));
    gates.retain(|name, _| !stay && !is_known_to_all(name));
    gates
}

/// Takes the [`arguments`] out of a kubelet's settings.
pub(super) fn remove(arguments: &BTreeMap<&str, bool>, config: &mut Value) {
    if let Some(Value::Object(gates)) = config.get_mut("featureGates") {
        gates.retain(|name, _| !arguments.contains_key(name.as_str()));
    }
}

/// Has the kubelet's unit work out the variable `KUBELET_GATE_ARGS` before each start.
pub(super) fn write(arguments: &BTreeMap<&str, bool>, output: &mut ConfigBuilder) {
    if arguments.is_empty() {
        return;
    }
    let gates = String::from_iter(
        arguments
            .iter()
            .map(|(name, is_on)| format!(" {name}={is_on}")),
    );
    let dropin = format!("[Service]\nExecStartPre=/bin/sh {SCRIPT}{gates}\n");
    output
        .file(
            SCRIPT,
            include_str!("../../templates/kubelet-gates.sh"),
            0o644,
        )
        .dropin("kubelet.service", "20-feature-gates.conf", dropin);
}
