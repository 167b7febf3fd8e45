//! The machine providers that millwright ships. `validate`, the webhook, `install`, `uninstall` and
//! `status` know of a provider only through its row here.

use millwright_provider::{ProviderSpec, Registration};

/// Every provider.
pub static ALL: &[&Registration] = &[
    &millwright_aws_spec::REGISTRATION,
    &millwright_libvirt_spec::REGISTRATION,
];

/// The provider that `install --provider` knows by this name.
pub fn by_name(name: &str) -> Option<&'static Registration> {
    ALL.iter().copied().find(|provider| provider.name == name)
}

/// The rules for the provider specs of this `kind`.
pub fn by_kind(kind: &str) -> Option<&'static dyn ProviderSpec> {
    let mut specs = ALL.iter().map(|provider| provider.spec);
    specs.find(|spec| spec.kind() == kind)
}

/// The names of the providers' leases.
pub fn leases() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|provider| provider.binary)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_has_its_own_name_and_kind_and_a_binary_named_after_it() {
        for provider in ALL {
            assert!(std::ptr::eq(by_name(provider.name).unwrap(), *provider));
            let kind = provider.spec.kind();
            let alike = ALL.iter().filter(|other| other.spec.kind() == kind);
            assert_eq!(alike.count(), 1, "{kind}");
            assert_eq!(provider.binary, format!("millwright-{}", provider.name));
        }
    }
}
