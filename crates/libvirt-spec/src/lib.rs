//! `LibvirtMachineProviderConfig`, with the fields of
//! [OpenShift's](https://github.com/openshift/cluster-api-provider-libvirt/blob/a336f0b5/pkg/apis/libvirtproviderconfig/v1beta1/libvirtmachineproviderconfig_types.go).
//! A field that would not be applied is refused by name.

mod provider;
mod reader;
#[cfg(test)]
mod tests;
mod uri;

use ipnet::Ipv4Net;
use millwright_api::machine::Machine;
use millwright_api::validation::{amount, is_dns_subdomain};
use millwright_provider::{DEFAULT_USER_DATA, FieldError};
use serde_json::Value;

pub use self::provider::{REGISTRATION, Rules, SCHEME, is_uuid};
use self::reader::Reader;
pub use self::uri::is_safe_uri;

/// The `kind` of the provider spec.
pub const KIND: &str = "LibvirtMachineProviderConfig";

/// OpenShift's, in bytes:
/// <https://github.com/openshift/cluster-api-provider-libvirt/blob/a336f0b5/pkg/cloud/libvirt/client/volume.go#L18>
const DEFAULT_VOLUME_SIZE: u64 = 17_706_254_336;

/// Fields that OpenShift has and that must be unset here, with what to do instead.
const UNSUPPORTED: [(&str, &str); 5] = [
    (
        "cloudInit",
        "machines boot with Ignition; use ignition.userDataSecret",
    ),
    (
        "ignKey",
        "put the config in a Secret, and name that in ignition.userDataSecret",
    ),
    (
        "networkInterfaceHostname",
        "the host name is the Machine's name",
    ),
    ("networkUUID", "name the network in networkInterfaceName"),
    (
        "volume.volumeName",
        "a volume is named after its domain's UUID",
    ),
];

/// A valid provider spec, with its defaults.
#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    /// Memory, in MiB.
    pub memory_mib: u64,
    /// Processors.
    pub cpus: u64,
    /// The Secret with the Ignition config.
    pub user_data_secret: String,
    /// The storage pool of the machine's volumes.
    pub pool: String,
    /// The name or path of the image in that pool.
    pub base_volume: String,
    /// The least size of the disk, in bytes.
    pub volume_size: u64,
    /// The libvirt network.
    pub network: String,
    /// The part of it from which the machine's address comes.
    pub addresses: Option<Ipv4Net>,
    /// Whether the machine starts when its host does.
    pub autostart: bool,
}

impl Spec {
    /// The spec of a Machine, or every fault in it.
    pub fn of(machine: &Machine) -> Result<Self, Vec<FieldError>> {
        let value = &machine.spec.provider_spec.value;
        let mut reader = Reader::new(value);
        for known in ["apiVersion", "kind", uri::FIELD] {
            reader.field(known);
        }
        reader.errors.extend(uri::of(value).err());
        for (field, advice) in UNSUPPORTED {
            reader.optional(
                field,
                &format!("is not supported: {advice}"),
                |_| None::<()>,
            );
        }
        let count = |value: &Value| value.as_u64().filter(|count| (1..1 << 32).contains(count));
        let spec = Self {
            memory_mib: reader.required("domainMemory", "must be a number of MiB, from 1", count),
            cpus: reader.required(
                "domainVcpu",
                "must be a number of processors, from 1",
                count,
            ),
            user_data_secret: reader
                .optional(
                    "ignition.userDataSecret",
                    "must be the name of a Secret",
                    |value| value.as_str().filter(|name| is_dns_subdomain(name)),
                )
                .unwrap_or(DEFAULT_USER_DATA)
                .into(),
            pool: reader
                .optional("volume.poolName", NAME_RULE, name)
                .unwrap_or("default".into()),
            base_volume: reader.required("volume.baseVolumeID", NAME_RULE, name),
            volume_size: reader
                .optional(
                    "volume.volumeSize",
                    "must be a size, such as 40Gi",
                    |value| amount(value).filter(|bytes| *bytes >= 1.0),
                )
                .map_or(DEFAULT_VOLUME_SIZE, |bytes| bytes as u64),
            network: reader
                .optional("networkInterfaceName", NAME_RULE, name)
                .unwrap_or("default".into()),
            addresses: reader.optional(
                "networkInterfaceAddress",
                "must be a range of IPv4 addresses, such as 192.168.122.0/24",
                |value| value.as_str()?.parse().ok(),
            ),
            autostart: reader
                .optional("autostart", "must be true or false", Value::as_bool)
                .unwrap_or_default(),
        };
        let mut errors = reader.finish();
        errors.extend(host_name_error(machine));
        if errors.is_empty() {
            Ok(spec)
        } else {
            Err(errors)
        }
    }
}

const NAME_RULE: &str = "must be a name of letters, digits and `-_.+/`";

fn name(value: &Value) -> Option<String> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.+/".contains(c);
    let text = value.as_str().filter(|text| text.len() <= 1024)?;
    text.chars().all(is_plain).then(|| text.into())
}

/// DHCP hands out a name up to its first dot, and libvirt takes none that begins with a digit.
fn host_name_error(machine: &Machine) -> Option<FieldError> {
    let name = machine.metadata.name.as_deref()?;
    let fits = name.len() <= 63
        && is_dns_subdomain(name)
        && !name.contains('.')
        && name.starts_with(char::is_alphabetic);
    let rule = "the Machine's name is its host name, so it must begin with a letter, and have up to 63 characters and no dot";
    (!fits).then(|| FieldError::invalid("", rule))
}
