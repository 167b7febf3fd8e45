//! Everything that the generated configs depend on, as plain values.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::core::ObjectMeta;
use millwright_api::config::{APIServer, DNS, FeatureGate, Image, Network, Node, Proxy};
use millwright_api::image_policy::{ClusterImagePolicy, ImagePolicy};
use millwright_api::kinds::Registered;
use millwright_api::node_config::NodeConfig;
use millwright_api::release::{ClusterVersion, MachineOSConfig, OSImageStream, Update};
use millwright_api::{
    ContainerRuntimeConfig, ControllerConfig, ImageContentSourcePolicy, ImageDigestMirrorSet,
    ImageTagMirrorSet, Infrastructure, KubeletConfig, MachineConfig, MachineConfigPool,
    MachineConfigSpec, keys,
};
use millwright_render::effect::{self, Effect};
use serde::de::DeserializeOwned;

use crate::{Templates, origin, release};

/// A cluster's settings. `None` means that the object is known not to exist, never that it could
/// not be read. Of the kinds in `config.openshift.io`, give the one named `cluster`.
// It has no `Debug`, which would print the pull secret.
#[derive(Clone, Default, PartialEq)]
pub struct Inputs {
    /// The platform.
    pub infrastructure: Option<Infrastructure>,
    /// The networks.
    pub network: Option<Network>,
    /// The domain.
    pub dns: Option<DNS>,
    /// The proxy.
    pub proxy: Option<Proxy>,
    /// The TLS profile.
    pub api_server: Option<APIServer>,
    /// The cgroup mode and the latency profile.
    pub node: Option<Node>,
    /// The rules for registries.
    pub image: Option<Image>,
    /// The optional features.
    pub feature_gate: Option<FeatureGate>,
    /// The stored ControllerConfig. It supplies whatever no other input does.
    pub controller_config: Option<ControllerConfig>,
    /// The Secret at [`PULL_SECRET`].
    pub pull_secret: Option<Secret>,
    /// Those that NodeConfigs name and that exist, and the salt.
    pub secrets: Vec<Secret>,
    /// Those of [`Self::wanted_config_maps`] that exist, and those that NodeConfigs name.
    pub config_maps: Vec<ConfigMap>,
    /// The pools.
    pub pools: Vec<MachineConfigPool>,
    /// The names of the stored MachineConfigs that are [foreign](MachineConfig::is_foreign), or that
    /// somebody has written under a generated config's name. Nothing is generated in their place.
    pub foreign_configs: BTreeSet<String>,
    /// The annotation `millwright.dev/sources` of each stored MachineConfig that has it, by name.
    pub stored_sources: BTreeMap<String, String>,
    /// The spec of each stored MachineConfig that we generated, by name. An upgrade leaves some of
    /// their files as they are.
    pub stored_specs: BTreeMap<String, MachineConfigSpec>,
    /// The NodeConfigs.
    pub node_configs: Vec<NodeConfig>,
    /// The KubeletConfigs.
    pub kubelet_configs: Vec<KubeletConfig>,
    /// The ContainerRuntimeConfigs.
    pub runtime_configs: Vec<ContainerRuntimeConfig>,
    /// The ImageDigestMirrorSets.
    pub digest_mirror_sets: Vec<ImageDigestMirrorSet>,
    /// The ImageTagMirrorSets.
    pub tag_mirror_sets: Vec<ImageTagMirrorSet>,
    /// The ImageContentSourcePolicies.
    pub source_policies: Vec<ImageContentSourcePolicy>,
    /// The ClusterImagePolicies.
    pub cluster_image_policies: Vec<ClusterImagePolicy>,
    /// The ImagePolicies.
    pub image_policies: Vec<ImagePolicy>,
    /// The release that the ClusterVersion wants, with the `state` of the newest in its history.
    pub desired_release: Option<Update>,
    /// The release's operating systems.
    pub os_streams: Option<OSImageStream>,
    /// The MachineOSConfigs.
    pub os_builds: Vec<MachineOSConfig>,
    /// A release's templates. With them, its base configs take the place of millwright's own.
    pub templates: Option<Arc<Templates>>,
    /// The image that those are from, if that is known.
    pub templates_image: Option<String>,
    /// The stored MachineConfigs that OpenShift has generated, or that were made from templates, by name.
    pub release_configs: BTreeMap<String, MachineConfig>,
    /// Whether these are some files, and the rest of their cluster may be elsewhere. A missing
    /// Network then holds back no config, and a setting is checked even if it reaches no node.
    pub is_partial: bool,
}

/// Where a Secret or a ConfigMap is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location<'a> {
    /// Its namespace.
    pub namespace: &'static str,
    /// Its name.
    pub name: &'a str,
}

const CONFIG: &str = "openshift-config";
pub(crate) const MANAGED: &str = "openshift-config-managed";
pub(crate) const OPERATOR: &str = millwright_api::lease::CONFIGS.namespace;

/// The Secret with the credentials for registries.
pub const PULL_SECRET: Location = Location::new(CONFIG, "pull-secret");
pub(crate) const USER_CA: Location = Location::new(CONFIG, "user-ca-bundle");
pub(crate) const ROOT_CA: Location = Location::new("kube-system", "root-ca");
pub(crate) const SERVER_CA: Location = Location::new(OPERATOR, "machine-config-server-ca");
pub(crate) const KUBELET_CA: Location = Location::new(MANAGED, "kube-apiserver-client-ca");
pub(crate) const FIRST_KUBELET_CA: Location =
    Location::new(CONFIG, "initial-kube-apiserver-server-ca");
pub(crate) const CLOUD: Location = Location::new(MANAGED, "kube-cloud-config");
pub(crate) const REGISTRY_CAS: Location = Location::new(MANAGED, "image-registry-ca");
pub(crate) const INSTALL_CONFIG: Location = Location::new("kube-system", "cluster-config-v1");
pub(crate) const KUBEADM_CONFIG: Location = Location::new("kube-system", "kubeadm-config");
pub(crate) const CLUSTER_INFO: Location = Location::new("kube-public", "cluster-info");

impl<'a> Location<'a> {
    pub(crate) const fn new(namespace: &'static str, name: &'a str) -> Self {
        Self { namespace, name }
    }

    pub(crate) fn of_node_config(name: &'a str) -> Self {
        Self::new(NodeConfig::NAMESPACE, name)
    }

    /// Whether this is where the object with that metadata is.
    pub fn holds(&self, object: &ObjectMeta) -> bool {
        object.namespace.as_deref() == Some(self.namespace)
            && object.name.as_deref() == Some(self.name)
    }
}

/// A kind of object that can be an input.
pub trait Setting: Registered + DeserializeOwned {}

impl<K: Registered + DeserializeOwned> Setting for K {}

/// Where [`Inputs`] are read from: the controller's caches, or manifests.
pub trait Source {
    /// Whether what it lacks may exist all the same. See [`Inputs::is_partial`].
    const IS_PARTIAL: bool;

    /// The [one object that counts](millwright_api::kinds::Kind::singleton) of a kind.
    fn one<K: Setting>(&mut self) -> Option<K>;

    /// Every object of a kind.
    fn all<K: Setting>(&mut self) -> Vec<K>;

    /// A Secret or a ConfigMap.
    fn at<K: Setting>(&mut self, location: Location) -> Option<K>;
}

impl Inputs {
    /// Reads the settings. The caller adds the pools and the [stored](Self::note_stored) configs.
    pub fn read<S: Source>(source: &mut S) -> Self {
        let mut inputs = Self {
            is_partial: S::IS_PARTIAL,
            infrastructure: source.one(),
            controller_config: source.one(),
            image: source.one(),
            proxy: source.one(),
            pull_secret: source.at(PULL_SECRET),
            node_configs: source.all(),
            kubelet_configs: source.all(),
            runtime_configs: source.all(),
            digest_mirror_sets: source.all(),
            tag_mirror_sets: source.all(),
            source_policies: source.all(),
            cluster_image_policies: source.all(),
            image_policies: source.all(),
            ..Self::default()
        };
        // A plain cluster's controller needs none of the rest, and so waits for none of it.
        if inputs.has_base() || S::IS_PARTIAL {
            inputs.network = source.one();
            inputs.dns = source.one();
            inputs.api_server = source.one();
            inputs.node = source.one();
            inputs.feature_gate = source.one();
            inputs.os_streams = source.one();
            inputs.os_builds = source.all();
            let status = source
                .one::<ClusterVersion>()
                .and_then(|version| version.status);
            inputs.desired_release = status.map(|status| Update {
                state: status
                    .history
                    .iter()
                    .flatten()
                    .take(1)
                    .map(|newest| &*newest.state)
                    .collect(),
                ..status.desired
            });
        }
        let wanted = inputs.wanted_config_maps().into_iter();
        inputs.config_maps = wanted.filter_map(|location| source.at(location)).collect();
        inputs.read_contents(source);
        // An object that is not among some files has not thereby been deleted.
        if let Some(stored) = inputs.controller_config.as_mut().filter(|_| S::IS_PARTIAL) {
            stored.annotations_mut().remove(keys::DERIVED_FROM);
        }
        inputs
    }

    fn read_contents(&mut self, source: &mut impl Source) {
        let files = self
            .node_configs
            .iter()
            .flat_map(|config| &config.spec.files);
        let (mut maps, mut secrets) = (BTreeSet::new(), BTreeSet::new());
        for from in files.filter_map(|file| file.contents_from.as_ref()) {
            maps.extend(from.config_map_key_ref.iter().map(|map| &*map.name));
            secrets.extend(
                from.secret_key_ref
                    .iter()
                    .flat_map(|secret| [&*secret.name, NodeConfig::SALT]),
            );
        }
        let [maps, secrets] =
            [maps, secrets].map(|names| names.into_iter().map(Location::of_node_config));
        self.config_maps
            .extend(maps.filter_map(|location| source.at(location)));
        self.secrets = secrets.filter_map(|location| source.at(location)).collect();
    }

    /// Whether there is what base configs are made from. If not, the cluster is a plain one.
    pub fn has_base(&self) -> bool {
        self.infrastructure.is_some() || self.controller_config.is_some()
    }

    /// The namespaces that wanted ConfigMaps can be in.
    pub const NAMESPACES: [&str; 5] = ["kube-public", "kube-system", CONFIG, MANAGED, OPERATOR];

    const OF_BASE: [Location<'static>; 8] = [
        SERVER_CA,
        release::IMAGES,
        release::OS_IMAGES,
        KUBELET_CA,
        FIRST_KUBELET_CA,
        CLOUD,
        REGISTRY_CAS,
        INSTALL_CONFIG,
    ];
    const OF_PLAIN: [Location<'static>; 2] = [KUBEADM_CONFIG, CLUSTER_INFO];

    /// The ConfigMaps with a fixed name that any cluster's controller may read.
    pub fn fixed_config_maps<'a>() -> impl Iterator<Item = Location<'a>> {
        [&[USER_CA, ROOT_CA][..], &Self::OF_BASE, &Self::OF_PLAIN]
            .concat()
            .into_iter()
    }

    /// The ConfigMaps that are read. The Proxy and the Image may each name one.
    pub fn wanted_config_maps(&self) -> BTreeSet<Location<'_>> {
        let unread = if self.has_base() {
            &Self::OF_PLAIN[..]
        } else {
            &Self::OF_BASE
        };
        Self::fixed_config_maps()
            .filter(|location| !unread.contains(location))
            .chain(self.proxy_ca())
            .chain(self.image_cas())
            .collect()
    }

    /// Takes note of a MachineConfig that exists already.
    pub fn note_stored(&mut self, config: &MachineConfig) {
        if crate::is_generated(config) {
            self.stored_specs
                .insert(config.name_any(), config.spec.clone());
        }
        let is_in_the_way = origin::has_our_name(config) && !crate::is_generated(config);
        if config.is_foreign() || is_in_the_way {
            self.foreign_configs.insert(config.name_any());
        }
        if config.is_foreign() && !config.is_rendered() {
            self.release_configs
                .insert(config.name_any(), config.clone());
        }
        let is_ours =
            config.is_from_templates() || !self.foreign_configs.contains(&config.name_any());
        if let Some(sources) = config.annotations().get(keys::SOURCES).filter(|_| is_ours) {
            self.stored_sources
                .insert(config.name_any(), sources.clone());
        }
    }

    /// The names that nothing is generated under. With templates, OpenShift's configs are adopted.
    pub(crate) fn in_the_way(&self) -> BTreeSet<String> {
        let mut names = self.foreign_configs.clone();
        names.retain(|name| self.templates.is_none() || !self.release_configs.contains_key(name));
        names
    }

    /// The effect of a stored config that a controller has generated.
    pub(crate) fn stored_effect(&self, config: &str) -> Option<Effect> {
        let spec = self
            .stored_specs
            .get(config)
            .or_else(|| Some(&self.release_configs.get(config)?.spec))?;
        effect_of(spec)
    }

    /// The names of the stored configs that this object, such as `KubeletConfig a`, went into.
    pub fn configs_made_from(
        &self,
        object: &dyn fmt::Display,
    ) -> impl Iterator<Item = &str> + use<'_> {
        let object = object.to_string();
        let has_object = move |sources: &str| sources.split(',').any(|source| source == object);
        self.stored_sources
            .iter()
            .filter(move |stored| has_object(stored.1))
            .map(|stored| stored.0.as_str())
    }

    /// The text of each file of a config that we generated and stored, by path.
    pub(crate) fn stored_files(&self, config: &str) -> BTreeMap<String, String> {
        let effect = self.stored_specs.get(config).and_then(effect_of);
        texts(effect.unwrap_or_default())
    }

    /// Whether some stored config was made from this object.
    pub(crate) fn is_in_effect(&self, object: &dyn fmt::Display) -> bool {
        self.configs_made_from(object).next().is_some()
    }

    pub(crate) fn proxy_ca(&self) -> Option<Location<'_>> {
        let name = &self.proxy.as_ref()?.spec.trusted_ca.as_ref()?.name;
        (!name.is_empty()).then_some(Location::new(CONFIG, name))
    }

    pub(crate) fn image_cas(&self) -> Option<Location<'_>> {
        let name = &self
            .image
            .as_ref()?
            .spec
            .additional_trusted_ca
            .as_ref()?
            .name;
        (!name.is_empty()).then_some(Location::new(CONFIG, name))
    }

    pub(crate) fn config_map(&self, at: Location) -> Option<&ConfigMap> {
        self.config_maps.iter().find(|map| at.holds(&map.metadata))
    }
}

/// The OS image in a generated config is only a copy of its release's.
pub(crate) fn effect_of(spec: &MachineConfigSpec) -> Option<Effect> {
    let mut effect = Effect::of(&MachineConfig::new("", spec.clone())).ok()?;
    (effect.os.image, effect.os.extensions_image) = (None, None);
    Some(effect)
}

/// The text of each file, by path.
pub(crate) fn texts(effect: Effect) -> BTreeMap<String, String> {
    let files = effect
        .paths
        .into_iter()
        .filter_map(|(path, entry)| match entry.kind {
            effect::Kind::File { contents, .. } => {
                Some((path, String::from_utf8(contents.0).ok()?))
            }
            _ => None,
        });
    files.collect()
}

/// The keys and values of a ConfigMap, text and binary alike.
pub(crate) fn entries(map: &ConfigMap) -> impl Iterator<Item = (&str, &[u8])> {
    let text = map
        .data
        .iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), value.as_bytes()));
    let binary = map
        .binary_data
        .iter()
        .flatten()
        .map(|(key, value)| (key.as_str(), &value.0[..]));
    text.chain(binary)
}

/// One value of a ConfigMap.
pub(crate) fn entry<'a>(map: &'a ConfigMap, key: &str) -> Option<&'a [u8]> {
    entries(map).find_map(|(found, value)| (found == key).then_some(value))
}

/// One value of a Secret, and the field that holds it. A manifest may use `stringData`, which wins
/// as it does in the API server.
pub(crate) fn secret_entry<'a>(secret: &'a Secret, key: &str) -> Option<(&'static str, &'a [u8])> {
    let written = secret.string_data.as_ref().and_then(|data| data.get(key));
    match written {
        Some(text) => Some(("stringData", text.as_bytes())),
        None => Some(("data", &secret.data.as_ref()?.get(key)?.0)),
    }
}

/// The objects in the order in which they are merged.
pub(crate) fn by_name<K: ResourceExt>(objects: &[K]) -> Vec<&K> {
    let mut sorted = Vec::from_iter(objects);
    sorted.sort_by_key(|object| object.name_any());
    sorted
}
