//! The CustomResourceDefinitions, generated from the types.
//!
//! An API server accepts and stores the same manifests under these as under OpenShift's own.

mod settings;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition as Column, CustomResourceDefinition,
    CustomResourceDefinitionVersion, JSONSchemaProps, JSONSchemaPropsOrArray,
    JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

pub(crate) use self::settings::{controller_configs, networks, source_policies};
use crate::kinds::Kind;
use crate::{ClusterOperator, MachineConfigNode, MachineConfigPool, keys, machine_config};

/// Every CRD that millwright defines.
pub fn crds() -> Vec<CustomResourceDefinition> {
    Kind::all().filter_map(Kind::crd).collect()
}

/// The CRD of a kind that has no columns of its own.
pub(crate) fn plain<K: CustomResourceExt>() -> CustomResourceDefinition {
    define::<K>(Vec::new())
}

pub(crate) fn machine_configs() -> CustomResourceDefinition {
    let generated_by = format!(
        ".metadata.annotations.{}",
        keys::GENERATED_BY.replace('.', "\\.")
    );
    let mut crd = define::<machine_config::Definition>(vec![
        column("GeneratedByController", "string", &generated_by),
        column("IgnitionVersion", "string", ".spec.config.ignition.version"),
        age(),
    ]);
    schemas(&mut crd).for_each(|schema| schema.required = None);
    crd
}

pub(crate) fn pools() -> CustomResourceDefinition {
    define::<MachineConfigPool>(vec![
        column("Config", "string", ".status.configuration.name"),
        condition("Updated", "Updated"),
        condition("Updating", "Updating"),
        condition("Degraded", "Degraded"),
        column("MachineCount", "number", ".status.machineCount"),
        column("ReadyMachineCount", "number", ".status.readyMachineCount"),
        column(
            "UpdatedMachineCount",
            "number",
            ".status.updatedMachineCount",
        ),
        column(
            "DegradedMachineCount",
            "number",
            ".status.degradedMachineCount",
        ),
        age(),
    ])
}

pub(crate) fn rollout_policies() -> CustomResourceDefinition {
    define::<crate::rollout_policy::RolloutPolicy>(vec![
        column("Canaries", "integer", ".spec.canary.count"),
        column("Soak", "string", ".spec.canary.soak"),
        column("TimeZone", "string", ".spec.maintenance.timeZone"),
        age(),
    ])
}

pub(crate) fn node_configs() -> CustomResourceDefinition {
    define::<crate::node_config::NodeConfig>(vec![
        column("Pools", "string", ".spec.pools"),
        column("Status", "string", ".status.conditions[0].type"),
        column("Reason", "string", ".status.conditions[0].reason"),
        age(),
    ])
}

pub(crate) fn node_histories() -> CustomResourceDefinition {
    let deleted = keys::NODE_DELETED.replace('.', "\\.");
    define::<crate::change::NodeHistory>(vec![
        column(
            "NodeDeleted",
            "date",
            &format!(".metadata.annotations.{deleted}"),
        ),
        age(),
    ])
}

pub(crate) fn config_nodes() -> CustomResourceDefinition {
    let wide = |name, type_| Column {
        priority: Some(1),
        ..condition(name, type_)
    };
    let mut crd = define::<MachineConfigNode>(vec![
        column("PoolName", "string", ".spec.pool.name"),
        column("DesiredConfig", "string", ".spec.configVersion.desired"),
        column("CurrentConfig", "string", ".status.configVersion.current"),
        condition("Updated", "Updated"),
        wide("UpdatePrepared", "UpdatePrepared"),
        wide("UpdateExecuted", "UpdateExecuted"),
        wide("UpdatePostActionComplete", "UpdatePostActionComplete"),
        wide("UpdateComplete", "UpdateComplete"),
        wide("Resumed", "Resumed"),
        wide("UpdateCompatible", "UpdateCompatible"),
        wide("UpdatedFilesAndOS", "AppliedFilesAndOS"),
        wide("CordonedNode", "Cordoned"),
        wide("DrainedNode", "Drained"),
        wide("RebootedNode", "RebootedNode"),
        wide("UncordonedNode", "Uncordoned"),
    ]);
    let stored = crd.spec.versions.remove(0);
    let served = |name: &str| CustomResourceDefinitionVersion {
        name: name.into(),
        storage: name == stored.name,
        ..stored.clone()
    };
    crd.spec.versions = MachineConfigNode::VERSIONS.map(served).into();
    crd
}

pub(crate) fn operators() -> CustomResourceDefinition {
    let since = r#".status.conditions[?(@.type=="Available")].lastTransitionTime"#;
    define::<ClusterOperator>(vec![
        column(
            "Version",
            "string",
            r#".status.versions[?(@.name=="operator")].version"#,
        ),
        condition("Available", "Available"),
        condition("Progressing", "Progressing"),
        condition("Degraded", "Degraded"),
        column("Since", "date", since),
    ])
}

pub(crate) fn define<K: CustomResourceExt>(columns: Vec<Column>) -> CustomResourceDefinition {
    let mut crd = K::crd();
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.clone());
    }
    schemas(&mut crd).for_each(leave_unset);
    crd
}

pub(crate) fn schemas(
    crd: &mut CustomResourceDefinition,
) -> impl Iterator<Item = &mut JSONSchemaProps> {
    crd.spec
        .versions
        .iter_mut()
        .filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
}

/// Makes the API server drop nulls and fill in nothing, so that unset stays unset.
fn leave_unset(schema: &mut JSONSchemaProps) {
    schema.nullable = None;
    schema.default = None;
    schema
        .properties
        .iter_mut()
        .flat_map(|properties| properties.values_mut())
        .for_each(leave_unset);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        leave_unset(items);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        leave_unset(values);
    }
}

pub(crate) fn column(name: &str, type_: &str, json_path: &str) -> Column {
    Column {
        name: name.into(),
        type_: type_.into(),
        json_path: json_path.into(),
        ..Default::default()
    }
}

fn condition(name: &str, type_: &str) -> Column {
    column(
        name,
        "string",
        &format!(".status.conditions[?(@.type==\"{type_}\")].status"),
    )
}

pub(crate) fn age() -> Column {
    column("Age", "date", ".metadata.creationTimestamp")
}

/// The schema of an object whose fields the API server keeps without knowing them.
pub(crate) fn free_form(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// The schema of a whole object inside another.
pub(crate) fn embedded(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = free_form(generator);
    schema.insert("x-kubernetes-embedded-resource".into(), true.into());
    schema
}
