//! From the cluster's settings to its ControllerConfig.
//!
//! A field follows its input where that is present and valid, and else keeps its stored value: the
//! last good one, or what an installer put there. It is cleared once an input that it followed is
//! deleted, except for what no machine joins without: the copy of the Infrastructure, the address of
//! the DNS service, and the CAs of the config server and of the kubelet's clients.

mod network;
mod platform;
pub(crate) mod proxy;
pub(crate) mod trust;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::ResourceExt;
use millwright_api::config::{self, DNS};
use millwright_api::{ControllerConfig, InfrastructureStatus, MachineConfigPool, keys};

pub(crate) use platform::{ApiServer, Runtime};

use crate::builder::{Base, Builder};
use crate::{Inputs, PULL_SECRET, Problem};

/// The settings in effect.
pub(crate) struct Cluster {
    pub(crate) config: ControllerConfig,
    pub(crate) runtime: Runtime,
    pub(crate) api: Option<ApiServer>,
    /// The entries of `noProxy` that follow from the cluster itself.
    pub(crate) own_addresses: BTreeSet<String>,
}

impl Cluster {
    pub(crate) fn infrastructure(&self) -> Option<&InfrastructureStatus> {
        self.config.spec.infra.as_ref()?.status.as_ref()
    }
}

/// `None` on a plain cluster.
pub(crate) fn derive(inputs: &Inputs, builder: &mut Builder) -> Option<Cluster> {
    let new = || ControllerConfig::new(ControllerConfig::NAME, Default::default());
    let mut config = inputs
        .controller_config
        .clone()
        .or_else(|| inputs.infrastructure.as_ref().map(|_| new()))?;
    let followed = config
        .annotations_mut()
        .remove(keys::DERIVED_FROM)
        .unwrap_or_default();
    let mut fields = Fields {
        followed: followed.split(',').collect(),
        follows: BTreeSet::new(),
        builder,
    };
    let spec = &mut config.spec;

    platform::copy(inputs, spec);
    let dns = inputs
        .dns
        .as_ref()
        .map(|dns| Some(DNS::new(config::NAME, dns.spec.clone())));
    fields.set("dns", &mut spec.dns, Ok(dns), &[]);
    network::derive(inputs, spec, &mut fields);
    trust::derive(inputs, spec, &mut fields);
    let api = platform::api_server(inputs, spec);
    let api = fields.check(api, &[Base::Machine]).flatten();
    let own_addresses = proxy::derive(inputs, api.as_ref(), spec, &mut fields);
    spec.pull_secret.get_or_insert_with(|| ObjectReference {
        namespace: Some(PULL_SECRET.namespace.into()),
        name: Some(PULL_SECRET.name.into()),
        ..Default::default()
    });

    let follows = Vec::from_iter(fields.follows).join(",");
    config
        .annotations_mut()
        .insert(keys::DERIVED_FROM.into(), follows);
    let runtime = platform::runtime(&config, builder);
    let cluster = Cluster {
        config,
        runtime,
        api,
        own_addresses,
    };
    platform::digest(&cluster, builder);
    Some(cluster)
}

/// Remembers which fields follow an input.
struct Fields<'a> {
    /// Those that did when the ControllerConfig was stored.
    followed: BTreeSet<&'a str>,
    /// Those that do now.
    follows: BTreeSet<&'static str>,
    builder: &'a mut Builder,
}

impl Fields<'_> {
    /// Sets a field from its input, which is `Ok(None)` if absent. A problem holds back
    /// `dependents`, the base configs that are made from the field.
    fn set<T: Default>(
        &mut self,
        name: &'static str,
        field: &mut T,
        input: Result<Option<T>, Problem>,
        dependents: &[Base],
    ) {
        let followed = self.followed.contains(name);
        match self.check(input, dependents) {
            Some(Some(value)) => {
                *field = value;
                self.follows.insert(name);
            }
            Some(None) if followed => *field = T::default(),
            None if followed => _ = self.follows.insert(name),
            _ => {}
        }
    }

    fn check<T>(&mut self, input: Result<T, Problem>, dependents: &[Base]) -> Option<T> {
        let value = self.builder.check(input);
        for base in dependents.iter().filter(|_| value.is_none()) {
            for role in MachineConfigPool::BUILT_IN {
                self.builder.keep(base.name(role));
            }
        }
        value
    }
}
