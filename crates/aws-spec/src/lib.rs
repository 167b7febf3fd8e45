//! `AWSMachineProviderConfig`, the `providerSpec.value` of a Machine on AWS.
//!
//! A [`Spec`] that was read holds nothing that a launch would ignore: any other field is refused by
//! name. What an existing instance needs is read a [`field`] at a time, so a spec that has gone bad
//! since the launch never stands in the way of finding or ending it.

#![expect(
    missing_docs,
    reason = "types and fields are named after OpenShift's, which docs/aws.md describes"
)]

mod decode;
mod fallback;
mod provider;
mod rules;
#[cfg(test)]
mod tests;

use millwright_provider::FieldError;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::decode::decode;
pub use self::decode::field;
pub use self::provider::{Aws, REGISTRATION};
pub use self::rules::is_reserved_tag;

pub const KIND: &str = "AWSMachineProviderConfig";
/// As in OpenShift, it goes by the architecture of the control plane, where this program runs.
/// <https://github.com/openshift/machine-api-operator/blob/951196122fe4/pkg/webhooks/machine_webhook.go#L173>
const DEFAULT_INSTANCE_TYPE: &str = if cfg!(target_arch = "aarch64") {
    "m6g.large"
} else {
    "m5.large"
};

/// A providerSpec that can be launched, with its defaults filled in.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    api_version: Option<String>,
    kind: Option<String>,
    metadata: Empty,
    pub ami: Reference,
    pub instance_type: String,
    pub cpu_options: CpuOptions,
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
#[serde(rename_all = "camelCase")]
pub struct CpuOptions {
    pub confidential_compute: Option<ConfidentialCompute>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum ConfidentialCompute {
    Disabled,
    #[serde(rename = "AMDEncryptedVirtualizationNestedPaging")]
    SevSnp,
}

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
    /// <https://github.com/openshift/machine-api-provider-aws/blob/10718580c265/pkg/actuators/machine/instances.go#L325>
    pub iops: i32,
    pub throughput_mib: Option<i32>,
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
#[serde(rename_all = "camelCase")]
pub struct MetadataService {
    pub authentication: Option<Authentication>,
    /// OpenShift lacks this field.
    pub http_put_response_hop_limit: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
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
    pub fn read(value: &Value) -> Result<Self, FieldError> {
        let (spec, errors) = Self::decode(value)?;
        millwright_provider::combine(errors).map(|()| spec)
    }

    /// The spec and its errors, unless it does not even decode.
    fn decode(value: &Value) -> Result<(Self, Vec<FieldError>), FieldError> {
        let mut errors = Vec::new();
        let mut spec: Self = decode("", value, |name| {
            errors.push(FieldError::invalid(
                name,
                "millwright does not apply this field",
            ));
        })?;
        if spec.instance_type.is_empty() {
            spec.instance_type = DEFAULT_INSTANCE_TYPE.into();
        }
        errors.extend(rules::errors(&spec));
        Ok((spec, errors))
    }

    pub fn market(&self) -> Market {
        match self.spot_market_options {
            Some(_) => Market::Spot,
            None => self.market_type.unwrap_or(Market::OnDemand),
        }
    }
}
