//! What a file means to the program that reads it.
//!
//! OpenShift writes these files with Go's encoders, which put in zero values and have an order of
//! their own. No node is to reboot for the same settings in other words.

use millwright_api::paths;
use millwright_api::validation::duration;
use serde_json::{Value, json};

use crate::ObjectName;
use crate::base::NODE_SIZING;
use crate::certificates::Bundle;

/// `None` for any other file, and for one that does not parse.
pub(crate) fn of(path: &str, text: &str) -> Option<Value> {
    match path {
        paths::PULL_SECRET | paths::IMAGE_POLICY => serde_json::from_str(text).ok(),
        _ if path.starts_with(paths::NAMESPACE_POLICIES) => serde_json::from_str(text).ok(),
        paths::SIGSTORE_REGISTRIES => yaml(text),
        paths::KUBELET_CONFIG => kubelet(text).map(comparable),
        paths::TRUST_BUNDLE => Some(json!(
            Bundle::read(text.as_bytes(), &ObjectName::controller_config(), "")
                .ok()?
                .to_pem()
        )),
        NODE_SIZING => Some(json!(std::collections::BTreeSet::from_iter(
            text.lines().map(|line| line.replace('"', ""))
        ))),
        _ if path.starts_with("/etc/containers/")
            || path.starts_with("/etc/crio/crio.conf.d/01-ctrcfg-") =>
        {
            let mut table = json!(text.parse::<toml::Table>().ok()?);
            prune(&mut table, &|value| *value == false || *value == json!([]));
            if let Some(Value::Array(registries)) = table.get_mut("registry") {
                registries.sort_by_key(|registry| {
                    [&registry["prefix"], &registry["location"]].map(Value::to_string)
                });
            }
            Some(table)
        }
        _ => None,
    }
}

fn yaml(text: &str) -> Option<Value> {
    Some(
        millwright_yaml::parse("", text)
            .ok()?
            .first()?
            .value()
            .clone(),
    )
}

/// The settings that somebody has chosen in a kubelet's file.
pub(crate) fn kubelet(text: &str) -> Option<Value> {
    let mut config = yaml(text).filter(Value::is_object)?;
    if let Some(logging) = config.get_mut("logging") {
        prune(logging, &|value| *value == 0 || *value == "0");
    }
    prune(&mut config, &|value| *value == "0s");
    Some(config)
}

fn comparable(mut config: Value) -> Value {
    for (field, value) in config.as_object_mut().into_iter().flatten() {
        match (field.as_str(), &mut *value) {
            // Go offers the suites of TLS 1.3 whatever the list says.
            ("tlsCipherSuites", Value::Array(suites)) => {
                suites.retain(|suite| suite.as_str().is_none_or(|name| name.contains("_WITH_")))
            }
            ("protectKernelDefaults", Value::Bool(false)) => *value = Value::Null,
            (_, Value::String(text)) => {
                *text = duration(text).map_or(text.clone(), |time| format!("{time:#}"))
            }
            _ => {}
        }
    }
    prune(&mut config, &|_| false);
    config
}

/// Takes out the fields that are empty, or else zero.
fn prune(value: &mut Value, is_zero: &dyn Fn(&Value) -> bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| prune(item, is_zero)),
        Value::Object(fields) => fields.retain(|_, field| {
            prune(field, is_zero);
            !(field.is_null() || *field == "" || *field == json!({}) || is_zero(field))
        }),
        _ => {}
    }
}
