//! How a Machine on libvirt is read and its `providerStatus` is written. Nothing here calls libvirt.

use millwright_api::lease::Work;
use millwright_api::machine::Machine;
use millwright_provider::{Account, Context, FieldError, Instance, ProviderSpec, Registration};
use serde_json::{Value, json};

use crate::{KIND, Spec, uri};

/// A provider ID is this and the domain's UUID.
pub const SCHEME: &str = "libvirt:///";

/// The provider's row in the registry.
pub static REGISTRATION: Registration = Registration {
    name: "libvirt",
    spec: &Rules,
    binary: "millwright-libvirt",
    // The image has no virsh, and a pod could reach libvirt only if that listened on the network.
    runs_in_pods: false,
    work: Work {
        name: "libvirt",
        objects: "libvirt domains",
        namespace: "openshift-machine-api",
        leases: &["cluster-api-provider-libvirt-leader"],
    },
    extra_rules: &[],
    env_without_ambient_credentials: &[],
    termination_handler: None,
};

/// The rules for `LibvirtMachineProviderConfig`.
#[derive(Debug)]
pub struct Rules;

impl ProviderSpec for Rules {
    fn kind(&self) -> &'static str {
        KIND
    }

    fn validate(&self, machine: &Machine) -> Vec<FieldError> {
        Spec::of(machine).err().unwrap_or_default()
    }

    fn account(&self, machine: &Machine, _: Context) -> Result<Account, FieldError> {
        Ok(Account {
            region: uri::of(&machine.spec.provider_spec.value)?.into(),
            credentials: None,
        })
    }

    fn user_data_secret(&self, machine: &Machine) -> Option<String> {
        Some(Spec::of(machine).ok()?.user_data_secret)
    }

    fn instance_id(&self, machine: &Machine) -> Option<String> {
        let status = machine.status.as_ref();
        let recorded = status.and_then(|status| status.provider_status["instanceID"].as_str());
        let provider_id = machine.spec.provider_id.as_deref();
        let given = provider_id.and_then(|id| id.strip_prefix(SCHEME));
        let mut ids = [recorded, given].into_iter().flatten();
        ids.find(|id| is_uuid(id)).map(String::from)
    }

    fn status(&self, _: &Machine, instance: &Instance) -> Value {
        json!({"instanceID": instance.id, "instanceState": instance.state.as_str()})
    }
}

/// Whether this is a UUID as libvirt writes one.
pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text
            .chars()
            .all(|c| matches!(c, '0'..='9' | 'a'..='f' | '-'))
}
