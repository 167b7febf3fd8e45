//! What the mirror sets and the Image say of registries, checked against what the runtime can do.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use millwright_api::config::RegistrySources;
use millwright_api::kinds::Kind;
use millwright_api::{ControllerConfig, MirrorSourcePolicy, Mirrors};

use super::signatures::Requirements;
use super::{NO_EQUIVALENT, order, sandbox_image, scope};
use crate::builder::Builder;
use crate::inputs::by_name;
use crate::settings::{Cluster, Runtime, trust};
use crate::validator::Validator;
use crate::{Inputs, ObjectName};

/// Which pulls a mirror serves.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Pulls {
    Digest,
    Tag,
}

#[derive(Default)]
pub(super) struct Registries {
    /// The objects that say anything.
    pub(super) sources: Vec<ObjectName>,
    pub(super) mirrored: BTreeMap<String, Mirrored>,
    pub(super) insecure: BTreeSet<String>,
    pub(super) blocked: BTreeSet<String>,
    pub(super) allowed: BTreeSet<String>,
    pub(super) search: Vec<String>,
    /// What the ClusterImagePolicies ask for.
    pub(super) signed: Requirements,
    /// What the ImagePolicies add, by namespace.
    pub(super) signed_in: BTreeMap<String, Requirements>,
    /// Only on a plain cluster. Any other keeps them in its ControllerConfig.
    pub(super) cas: Cas,
}

/// The CAs of registries in PEM, by `host[:port]`.
pub(super) type Cas = BTreeMap<String, Vec<u8>>;

#[derive(Default)]
pub(super) struct Mirrored {
    lists: Vec<(Pulls, Vec<String>)>,
    /// Whether its policy is `NeverContactSource`.
    pub(super) never_contacts_source: bool,
}

impl Mirrored {
    /// Best first, and those for digests before those for tags.
    pub(super) fn mirrors(&self) -> impl Iterator<Item = (Pulls, &str)> {
        [Pulls::Digest, Pulls::Tag].into_iter().flat_map(|by| {
            let lists = Vec::from_iter(
                self.lists
                    .iter()
                    .filter(|list| list.0 == by)
                    .map(|list| &list.1[..]),
            );
            order::merged(&lists)
                .into_iter()
                .map(move |mirror| (by, mirror))
        })
    }
}

/// A mirror set of any of the three kinds.
struct Set {
    object: ObjectName,
    key: &'static str,
    by: Pulls,
    entries: Vec<Mirrors>,
}

const SOURCES: &str = "spec.registrySources";

impl Registries {
    pub(super) fn read(inputs: &Inputs, cluster: Option<&Cluster>, builder: &mut Builder) -> Self {
        let mut all = Self::default();
        let mut sets = sets(inputs);
        // Of two that contradict each other, the one in effect stays.
        sets.sort_by_key(|set| !inputs.is_in_effect(&set.object));
        for set in sets {
            let mut validator = Validator::new(set.object.clone());
            all.check_set(&set, cluster, &mut validator);
            if validator.accept(inputs, builder) {
                all.add_set(set, builder);
            }
        }
        if let Some(lists) = inputs
            .image
            .as_ref()
            .and_then(|image| image.spec.registry_sources.as_ref())
        {
            let mut validator = Validator::new(ObjectName::setting(Kind::Image));
            check_image(lists, cluster, &mut validator);
            if validator.accept(inputs, builder) {
                all.add_image(lists, builder);
            }
        }
        all.add_signatures(inputs, cluster, builder);
        if cluster.is_none() {
            all.add_cas(inputs, builder);
        }
        all.sources
            .sort_by_key(|object| (object.kind.name(), object.name.clone()));
        all
    }

    fn add_cas(&mut self, inputs: &Inputs, builder: &mut Builder) {
        let image = ObjectName::setting(Kind::Image);
        let mut holder = ControllerConfig::new(ControllerConfig::NAME, Default::default());
        match builder.check(trust::of_image(inputs)) {
            Some(bundles) => holder.spec.image_registry_bundle_user_data = bundles.flatten(),
            None => inputs
                .configs_made_from(&image)
                .for_each(|name| builder.keep(name)),
        }
        self.cas = holder.registry_cas();
        if !self.cas.is_empty() && !self.sources.contains(&image) {
            builder.digests.add(&image, &self.cas);
            self.sources.push(image);
        }
    }

    fn check_set(&self, set: &Set, cluster: Option<&Cluster>, validator: &mut Validator) {
        let mut policies = BTreeMap::from_iter(
            self.mirrored
                .iter()
                .map(|(source, mirrored)| (source, mirrored.never_contacts_source)),
        );
        for (index, entry) in set.entries.iter().enumerate() {
            let key = |field: &str| format!("{}[{index}].{field}", set.key);
            let (source, mirrors) = (&entry.source, listed(&entry.mirrors));
            if !scope::is_source(source) {
                validator.refuse(key("source"), scope::SOURCE_FORM);
            } else if is_containerd(cluster) && (scope::is_wildcard(source) || source.contains('/'))
            {
                validator.unsupported(
                    key("source"),
                    format!("{NO_EQUIVALENT}, which mirrors only whole hosts"),
                );
            }
            for (index, _) in mirrors
                .iter()
                .enumerate()
                .filter(|mirror| !scope::is_mirror(mirror.1))
            {
                validator.refuse(key(&format!("mirrors[{index}]")), scope::MIRROR_FORM);
            }
            let never_contacts = never_contacts_source(entry);
            if never_contacts && (mirrors.is_empty() || mirrors.contains(source)) {
                validator.refuse(
                    key("mirrorSourcePolicy"),
                    "NeverContactSource needs mirrors, and none may be the source",
                );
            } else if has_mirrors(entry)
                && *policies.entry(source).or_insert(never_contacts) != never_contacts
            {
                validator.refuse(
                    key("mirrorSourcePolicy"),
                    format!("differs from that of another entry for {source}"),
                );
            }
        }
    }

    fn add_set(&mut self, mut set: Set, builder: &mut Builder) {
        set.entries.retain(has_mirrors);
        if set.entries.is_empty() {
            return;
        }
        builder.digests.add(&set.object, &set.entries);
        for entry in set.entries {
            let mirrored = self.mirrored.entry(entry.source.clone()).or_default();
            mirrored.never_contacts_source = never_contacts_source(&entry);
            mirrored
                .lists
                .push((set.by, entry.mirrors.unwrap_or_default()));
        }
        self.sources.push(set.object);
    }

    fn add_image(&mut self, lists: &RegistrySources, builder: &mut Builder) {
        let set = |list| BTreeSet::from_iter(listed(list).iter().cloned());
        self.insecure = set(&lists.insecure_registries);
        self.blocked = set(&lists.blocked_registries);
        self.allowed = set(&lists.allowed_registries);
        self.search = listed(&lists.container_runtime_search_registries).into();
        if self.insecure.len() + self.blocked.len() + self.allowed.len() + self.search.len() > 0 {
            let image = ObjectName::setting(Kind::Image);
            builder.digests.add(
                &image,
                (&self.insecure, &self.blocked, &self.allowed, &self.search),
            );
            self.sources.push(image);
        }
    }
}

fn sets(inputs: &Inputs) -> Vec<Set> {
    let set = |kind, name: String, key, by, entries: Option<Vec<Mirrors>>| Set {
        object: ObjectName::new(kind, &name),
        key,
        by,
        entries: entries.unwrap_or_default(),
    };
    let digests = by_name(&inputs.digest_mirror_sets)
        .into_iter()
        .map(|object| {
            let entries = object.spec.image_digest_mirrors.clone();
            set(
                Kind::ImageDigestMirrorSet,
                object.name_any(),
                "spec.imageDigestMirrors",
                Pulls::Digest,
                entries,
            )
        });
    let tags = by_name(&inputs.tag_mirror_sets).into_iter().map(|object| {
        let entries = object.spec.image_tag_mirrors.clone();
        set(
            Kind::ImageTagMirrorSet,
            object.name_any(),
            "spec.imageTagMirrors",
            Pulls::Tag,
            entries,
        )
    });
    let older = by_name(&inputs.source_policies).into_iter().map(|object| {
        let entries = object
            .spec
            .repository_digest_mirrors
            .iter()
            .flatten()
            .map(|entry| Mirrors {
                source: entry.source.clone(),
                mirrors: entry.mirrors.clone(),
                mirror_source_policy: None,
            });
        let key = "spec.repositoryDigestMirrors";
        set(
            Kind::ImageContentSourcePolicy,
            object.name_any(),
            key,
            Pulls::Digest,
            Some(entries.collect()),
        )
    });
    digests.chain(tags).chain(older).collect()
}

fn check_image(lists: &RegistrySources, cluster: Option<&Cluster>, validator: &mut Validator) {
    let key = |field: &str| format!("{SOURCES}.{field}");
    let (blocked, allowed) = (
        listed(&lists.blocked_registries),
        listed(&lists.allowed_registries),
    );
    let is_host = |text: &str| scope::is_mirror(text) && scope::path(text).is_empty();
    for (field, list) in [
        ("insecureRegistries", listed(&lists.insecure_registries)),
        ("blockedRegistries", blocked),
        ("allowedRegistries", allowed),
        (
            "containerRuntimeSearchRegistries",
            listed(&lists.container_runtime_search_registries),
        ),
    ] {
        for (index, entry) in list.iter().enumerate() {
            let key = key(&format!("{field}[{index}]"));
            if field.ends_with("SearchRegistries") && !is_host(entry) {
                validator.refuse(key, "must be host[:port]");
            } else if !scope::is_scope(entry) {
                validator.refuse(key, scope::SOURCE_FORM);
            } else if is_containerd(cluster) && field == "insecureRegistries" && !is_host(entry) {
                validator.unsupported(key, format!("{NO_EQUIVALENT}, which needs host[:port]"));
            }
        }
        if is_containerd(cluster) && field != "insecureRegistries" && !list.is_empty() {
            validator.unsupported(key(field), NO_EQUIVALENT);
        }
    }
    if !blocked.is_empty() && !allowed.is_empty() {
        validator.refuse(
            key("allowedRegistries"),
            "cannot be set together with blockedRegistries",
        );
    }
    if cluster.is_none() && !allowed.is_empty() {
        let message = "needs an Infrastructure: without one, the machine's policy.json is not millwright's to replace";
        validator.needs_base(key("allowedRegistries"), message);
    }
    if let Some(sandbox) = cluster.and_then(sandbox_image) {
        let has_sandbox = |list: &[String]| {
            list.iter()
                .any(|entry| scope::within(sandbox, entry).is_some())
        };
        let message =
            format!("would keep every pod from starting, since each needs the image {sandbox}");
        if has_sandbox(blocked) {
            validator.refuse(key("blockedRegistries"), message);
        } else if !allowed.is_empty() && !has_sandbox(allowed) {
            validator.refuse(key("allowedRegistries"), message);
        }
    }
}

fn listed(list: &Option<Vec<String>>) -> &[String] {
    list.as_deref().unwrap_or_default()
}

fn is_containerd(cluster: Option<&Cluster>) -> bool {
    cluster.is_some_and(|cluster| cluster.runtime == Runtime::Containerd)
}

fn never_contacts_source(entry: &Mirrors) -> bool {
    entry.mirror_source_policy == Some(MirrorSourcePolicy::NeverContactSource)
}

fn has_mirrors(entry: &Mirrors) -> bool {
    listed(&entry.mirrors)
        .iter()
        .any(|mirror| *mirror != entry.source)
}
