//! `AWSMachineProviderConfig`, the `providerSpec.value` of a Machine on AWS.
//!
//! A [`Spec`] that was read holds nothing that a launch would ignore: any other field is refused by
//! name. What an existing instance needs is read a [`field`] at a time, so a spec that has gone bad
//! since the launch never stands in the way of finding or ending it.

#![expect(
    missing_docs,
    reason = "types and fields are named after OpenShift's, which docs/aws.md describes"
)]

mod machine;
mod rules;
#[cfg(test)]
mod tests;

use millwright_plan::cloud::Invalid;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::machine::{
    DEFAULT_CREDENTIALS, DEFAULT_USER_DATA, fill_in_defaults, problems, region,
};
pub use self::rules::is_reserved_tag;

pub const KIND: &str = "AWSMachineProviderConfig";
/// As in OpenShift, it goes by the architecture of the control plane, where this program runs.
const DEFAULT_INSTANCE_TYPE: &str = if cfg!(target_arch = "aarch64") {
    "m6g.large"
} else {
    "m5.large"
};
/// They all go into one condition.
const MOST_PROBLEMS: usize = 10;

/// A providerSpec that can be launched, with its defaults filled in.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Empty,
    pub ami: Reference,
    pub instance_type: String,
    pub key_name: Option<String>,
    pub iam_instance_profile: Reference,
    pub user_data_secret: Named,
    credentials_secret: Named,
    pub tags: Vec<Tag>,
    pub subnet: Reference,
    pub security_groups: Vec<Reference>,
    pub device_index: i32,
    pub public_ip: Option<bool>,
    pub network_interface_type: Option<InterfaceType>,
    pub placement: Placement,
    pub placement_group_name: Option<String>,
    pub placement_group_partition: Option<i32>,
    pub block_devices: Vec<BlockDevice>,
    pub spot_market_options: Option<SpotOptions>,
    pub market_type: Option<Market>,
    pub capacity_reservation_id: Option<String>,
    pub metadata_service_options: MetadataService,
    pub load_balancers: Vec<LoadBalancer>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
struct Empty {}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Named {
    pub name: Option<String>,
}

/// Something in AWS. The ID wins over the ARN, and both over the filters.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Reference {
    pub id: Option<String>,
    pub arn: Option<String>,
    pub filters: Vec<Filter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Filter {
    pub name: String,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Tag {
    pub name: String,
    #[serde(default)]
    pub value: String,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum InterfaceType {
    Ena,
    Efa,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    region: Option<String>,
    pub availability_zone: Option<String>,
    pub tenancy: Option<Tenancy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tenancy {
    Default,
    Dedicated,
    Host,
}

/// The entry with no device name is the root volume.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockDevice {
    pub device_name: Option<String>,
    pub ebs: Option<Ebs>,
    pub no_device: Option<String>,
    pub virtual_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ebs {
    pub volume_size: Option<i32>,
    pub volume_type: Option<String>,
    pub encrypted: Option<bool>,
    /// OpenShift's installer writes 0 for "unset".
    pub iops: i32,
    pub kms_key: Reference,
    delete_on_termination: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SpotOptions {
    pub max_price: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Market {
    OnDemand,
    Spot,
    CapacityBlock,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct MetadataService {
    pub authentication: Option<Authentication>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Authentication {
    Required,
    Optional,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct LoadBalancer {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: BalancerKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BalancerKind {
    Classic,
    Network,
}

impl Spec {
    /// Reads and checks a `providerSpec.value`. The error names every field at fault.
    pub fn read(value: &Value) -> Result<Self, Invalid> {
        let (spec, problems) = Self::examine(value)?;
        let joined = problems
            .into_iter()
            .take(MOST_PROBLEMS)
            .reduce(|all, it| Invalid::new(all.field, format!("{}; {it}", all.problem)));
        joined.map_or(Ok(spec), Err)
    }

    /// The spec and its problems, unless it does not even decode.
    fn examine(value: &Value) -> Result<(Self, Vec<Invalid>), Invalid> {
        let mut unknown = Vec::new();
        let mut spec: Self = decode("", value, |path| {
            unknown.push(Invalid::new(
                name_of(&path),
                "millwright does not apply this field",
            ));
        })?;
        if spec.instance_type.is_empty() {
            spec.instance_type = DEFAULT_INSTANCE_TYPE.into();
        }
        unknown.extend(rules::broken_by(&spec));
        Ok((spec, unknown))
    }

    pub fn market(&self) -> Market {
        match self.spot_market_options {
            Some(_) => Market::Spot,
            None => self.market_type.unwrap_or(Market::OnDemand),
        }
    }
}

/// One field of a providerSpec, such as `placement.region`, whatever is wrong with the others.
pub fn field<T: DeserializeOwned + Default>(value: &Value, path: &str) -> Result<T, Invalid> {
    let (mut found, mut walked) = (value, Vec::new());
    for name in path.split('.') {
        if !found.is_object() && !found.is_null() {
            return Err(Invalid::new(walked.join("."), "must be an object"));
        }
        found = &found[name];
        walked.push(name);
    }
    if is_unset(found) {
        Ok(T::default())
    } else {
        decode(path, found, |_| {})
    }
}

fn decode<T: DeserializeOwned>(
    at: &str,
    value: &Value,
    mut unknown: impl FnMut(serde_ignored::Path),
) -> Result<T, Invalid> {
    let mut value = value.clone();
    drop_unset(&mut value);
    let decoder = serde_ignored::Deserializer::new(value, &mut unknown);
    serde_path_to_error::deserialize(decoder).map_err(|error| {
        let path = format!("{at}{}", error.path());
        Invalid::new(path.trim_end_matches('.'), error.inner().to_string())
    })
}

/// Go's encoder writes these for fields that nobody set.
fn is_unset(value: &Value) -> bool {
    value.is_null() || value == ""
}

fn drop_unset(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            // The empty string is how EC2 is told `noDevice`.
            fields.retain(|name, it| !is_unset(it) || name == "noDevice");
            fields.values_mut().for_each(drop_unset);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_unset),
        _ => {}
    }
}

fn name_of(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path::{Map, NewtypeStruct, NewtypeVariant, Root, Seq, Some};
    match path {
        Root => String::new(),
        Seq { parent, index } => format!("{}[{index}]", name_of(parent)),
        Map { parent: Root, key } => key.escape_debug().to_string(),
        Map { parent, key } => format!("{}.{}", name_of(parent), key.escape_debug()),
        Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => name_of(parent),
    }
}
