//! What an API server accepts as a MachineConfiguration. It refuses what OpenShift's CRD refuses:
//! <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/vendor/github.com/openshift/api/operator/v1/zz_generated.crd-manifests/0000_80_machine-config_01_machineconfigurations.crd.yaml>

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::MachineConfigurationSpec;

impl JsonSchema for MachineConfigurationSpec {
    fn schema_name() -> Cow<'static, str> {
        "MachineConfigurationSpec".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let level = json!({"type": "string", "enum": ["", "Normal", "Debug", "Trace", "TraceAll"]});
        json_schema!({
            "type": "object",
            "description": "Settings for updating machines. Only nodeDisruptionPolicy and managedBootImages are acted on.",
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": {
                "managementState": {"type": "string", "pattern": "^(Managed|Unmanaged|Force|Removed)$"},
                "logLevel": level,
                "operatorLogLevel": level,
                "nodeDisruptionPolicy": policies(&[]),
            },
        })
    }
}

pub(super) fn policies_in_force(_: &mut SchemaGenerator) -> Schema {
    policies(&["Special"])
}

/// With further action types it is the status, whose lists also hold the defaults.
fn policies(further_types: &[&str]) -> Schema {
    let actions = actions(further_types);
    let list = |key: &str, schema: Value, description: &str| {
        json!({
            "type": "array",
            "description": description,
            "maxItems": if further_types.is_empty() { 50 } else { 100 },
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": [key],
            "items": {
                "type": "object",
                "required": [key, "actions"],
                "properties": {key: schema, "actions": actions},
            },
        })
    };
    json_schema!({
        "type": "object",
        "description": "What to do after which change. A change that has no policy takes a reboot.",
        "properties": {
            "files": list("path", json!({"type": "string"}), "For files, by their path or one above it."),
            "units": list("name", unit_name(), "For systemd units, by name."),
            "sshkey": {
                "type": "object",
                "description": "For SSH keys and passwords.",
                "required": ["actions"],
                "properties": {"actions": actions},
            },
        },
    })
}

fn actions(further_types: &[&str]) -> Value {
    let types = [
        "None",
        "Reload",
        "Restart",
        "DaemonReload",
        "Drain",
        "Reboot",
    ];
    let service = json!({
        "type": "object",
        "required": ["serviceName"],
        "properties": {"serviceName": unit_name()},
    });
    let goes_with = |field: &str, type_: &str| {
        json!({
            "rule": format!("has(self.{field}) == (self.type == '{type_}')"),
            "message": format!("give {field}.serviceName with the type {type_}, and with no other"),
        })
    };
    json!({
        "type": "array",
        "description": "What to do, in order.",
        "maxItems": 10,
        "x-kubernetes-validations": [{
            "rule": "size(self) < 2 || self.all(it, it.type != 'Reboot' && it.type != 'None')",
            "message": "Reboot and None cannot be combined with another action",
        }],
        "items": {
            "type": "object",
            "required": ["type"],
            "properties": {
                "type": {"type": "string", "enum": ([&types, further_types].concat())},
                "reload": service,
                "restart": service,
            },
            "x-kubernetes-validations": [goes_with("reload", "Reload"), goes_with("restart", "Restart")],
        },
    })
}

fn unit_name() -> Value {
    let suffixes =
        "service|socket|device|mount|automount|swap|target|path|timer|snapshot|slice|scope";
    json!({
        "type": "string",
        "maxLength": 255,
        "pattern": format!(r"^[a-zA-Z0-9:._\\-]+\.(.+\.)?({suffixes})$"),
    })
}
