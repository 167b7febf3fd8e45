//! Which settings the nodes depend on, and which of them cannot reach the nodes.
//!
//! The generator has no memory. A pool stores this, and so notices when a setting
//! vanishes, or changes behind a config that millwright does not write.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::{MachineConfigPool, keys};

use crate::builder::{Base, Builder};
use crate::inputs::{INSTALL_CONFIG, USER_CA};
use crate::markers::{self, Markers};
use crate::settings::{Cluster, proxy};
use crate::{Inputs, ObjectName, base, pools, pull_secret};

/// The digest of each of some settings, by a name such as `Proxy cluster`.
pub type SettingDigests = BTreeMap<String, String>;

/// What pools are to know of the settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependencies {
    /// Each setting that is there, and whether the nodes would change without it.
    pub present: BTreeMap<String, bool>,
    /// By pool and by MachineConfig that stands in the place of a generated one: the settings that
    /// would go into it.
    pub superseded: BTreeMap<String, BTreeMap<String, SettingDigests>>,
    /// By setting, what it leaves in a file of OpenShift's, for those whose markers are known.
    pub markers: BTreeMap<String, Markers>,
}

pub(crate) fn of(
    inputs: &Inputs,
    cluster: Option<&Cluster>,
    foreign: &BTreeSet<String>,
    builder: &Builder,
) -> Dependencies {
    let by_pool = |pool: &MachineConfigPool| (pool.name_any(), superseded(pool, foreign, builder));
    Dependencies {
        present: present(inputs, cluster, builder),
        markers: markers::of(inputs),
        superseded: inputs.pools.iter().map(by_pool).collect(),
    }
}

fn present(
    inputs: &Inputs,
    cluster: Option<&Cluster>,
    builder: &Builder,
) -> BTreeMap<String, bool> {
    let setting = |kind| ObjectName::setting(kind).to_string();
    let map = |at| ObjectName::at(Kind::ConfigMap, at).to_string();
    let field = |name: &str| format!("{name} of {}", ObjectName::controller_config());
    let is_read = |kind| builder.digests.get(&setting(kind)).is_some();
    let is_set = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    let has_map = |at| inputs.config_map(at).is_some();
    let only_if = |is_there: bool| is_there.then_some(true);

    let spec = cluster
        .map(|cluster| cluster.config.spec.clone())
        .unwrap_or_default();
    let has_proxy = inputs.proxy.as_ref().is_some_and(proxy::is_set);
    // The ControllerConfig supplies what no other input does, and a new one has none of that.
    let fallback =
        |has_input: bool, has_field: bool| (has_input || has_field).then_some(!has_input);
    let named_map = |at: Option<_>| at.map_or(Some(false), |location| only_if(has_map(location)));
    let runtime = keys::CONTAINER_RUNTIME;
    let (api_server, node) = (inputs.api_server.as_ref(), inputs.node.as_ref());
    let of_base = [
        (
            format!("the status of {}", setting(Kind::Infrastructure)),
            only_if(cluster.and_then(Cluster::infrastructure).is_some()),
        ),
        (setting(Kind::Network), only_if(inputs.network.is_some())),
        (
            map(INSTALL_CONFIG),
            has_map(INSTALL_CONFIG).then_some(has_proxy),
        ),
        (
            setting(Kind::APIServer),
            api_server.map(|server| server.spec.tls_security_profile.is_some()),
        ),
        (
            setting(Kind::NodeSetting),
            node.map(|node| {
                is_set(&node.spec.cgroup_mode) || is_set(&node.spec.worker_latency_profile)
            }),
        ),
        (
            setting(Kind::FeatureGate),
            inputs
                .feature_gate
                .as_ref()
                .map(|_| is_read(Kind::FeatureGate)),
        ),
        (
            field("spec.proxy"),
            fallback(inputs.proxy.is_some(), spec.proxy.is_some()),
        ),
        (
            field("spec.additionalTrustBundle"),
            fallback(
                has_map(USER_CA) || inputs.proxy_ca().is_some(),
                spec.additional_trust_bundle.is_some(),
            ),
        ),
        (
            field(&format!("the annotation {runtime}")),
            fallback(
                spec.infra
                    .iter()
                    .any(|infra| infra.annotations().contains_key(runtime)),
                cluster.is_some_and(|cluster| cluster.config.annotations().contains_key(runtime)),
            ),
        ),
        (field("spec.images"), only_if(!spec.images.is_empty())),
        (
            field("spec.baseOSContainerImage"),
            only_if(!spec.base_os_container_image.is_empty()),
        ),
    ];
    // On a plain cluster those are not read, so nobody knows them to be absent.
    let of_base = of_base.map(|(name, state)| (name, cluster.map_or(Some(false), |_| state)));
    let has_infrastructure = inputs.infrastructure.is_some();
    let others = [
        (
            pull_secret::name().to_string(),
            only_if(inputs.pull_secret.is_some()),
        ),
        (
            setting(Kind::Proxy),
            inputs.proxy.as_ref().map(|_| has_proxy),
        ),
        (map(USER_CA), only_if(has_map(USER_CA))),
        (
            format!("the ConfigMap that {} names", setting(Kind::Proxy)),
            named_map(inputs.proxy_ca()),
        ),
        (setting(Kind::Infrastructure), only_if(has_infrastructure)),
        (
            ObjectName::controller_config().to_string(),
            cluster.map(|_| !has_infrastructure),
        ),
        (
            setting(Kind::Image),
            inputs.image.as_ref().map(|_| is_read(Kind::Image)),
        ),
    ];
    let all = of_base.into_iter().chain(others);
    all.filter_map(|(name, state)| Some((name, state?)))
        .collect()
}

/// What each foreign config of the pool would be made from, if it were ours.
fn superseded(
    pool: &MachineConfigPool,
    foreign: &BTreeSet<String>,
    builder: &Builder,
) -> BTreeMap<String, SettingDigests> {
    let mut found = BTreeMap::new();
    if foreign.is_empty() {
        return found;
    }
    let own = pool.name_any();
    let roles = MachineConfigPool::BUILT_IN.into_iter().chain([&*own]);
    let roles = Vec::from_iter(roles.filter(|role| pools::takes(pool, role)));
    // The kubelet's file is made anew for a KubeletConfig, and then replaces the base config's.
    let of_roles = || roles.iter().map(|role| pools::config_name(role, "kubelet"));
    let last_kubelet = of_roles().rfind(|name| builder.makes(name) || foreign.contains(name));
    let has_own_kubelet = last_kubelet.is_some_and(|name| builder.makes(&name));
    let setting = |kind| ObjectName::setting(kind).to_string();
    let of_kubelet = [
        Kind::Network,
        Kind::APIServer,
        Kind::NodeSetting,
        Kind::FeatureGate,
    ]
    .map(setting);
    let of_machine = [
        setting(Kind::Infrastructure),
        setting(Kind::Proxy),
        pull_secret::name().to_string(),
        base::TRUST_BUNDLE.into(),
    ];
    for config in foreign {
        let is_base = |base: Base| roles.iter().any(|role| *config == base.name(role));
        let holds_kubelet = is_base(Base::Kubelet) || config.contains("-generated-kubelet");
        let mut settings = match holds_kubelet {
            true if has_own_kubelet => continue,
            true => of_kubelet.to_vec(),
            false if is_base(Base::Machine) => of_machine.to_vec(),
            false => Vec::new(),
        };
        let sources = builder.superseded.get(config).into_iter().flatten();
        settings.extend(sources.map(ToString::to_string));
        let digest = |name: String| Some((name.clone(), builder.digests.get(&name)?.to_owned()));
        found.insert(
            config.clone(),
            settings.into_iter().filter_map(digest).collect(),
        );
    }
    found
}
