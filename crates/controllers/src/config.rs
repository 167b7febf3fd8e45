//! A MachineConfig in the form in which a store keeps it.
//!
//! The rendered configs of a cluster are large, and nearly the same from pool to pool and from one
//! revision to the next. So each file and unit of theirs is in memory once, however many hold it.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use millwright_api::MachineConfig;
use millwright_reconcile::Cached;
use millwright_render::packages::Packages;
use millwright_render::{
    Effect, Subject, credentials, irreconcilable, node_settings, overlay, with_urgent,
};
use serde_json::Value;

/// Where an Ignition config has the lists that make it large.
const LISTS: [&str; 2] = ["/storage/files", "/systemd/units"];

/// A MachineConfig that is cheap to copy.
#[derive(Clone)]
pub struct Config(Arc<Parts>);

struct Parts {
    object: MachineConfig,
    /// For each of [`LISTS`], the items that were taken out of `object`, as JSON text.
    lists: [Vec<Arc<str>>; 2],
    summary: OnceLock<Option<Summary>>,
    effect: OnceLock<Option<Effect>>,
    overlays: Mutex<Vec<Overlay>>,
}

/// A config that was made from this one, with the digest of another config and the parts taken from it.
type Overlay = (String, Vec<Subject>, Option<Config>);

/// A config has an overlay as what an undo runs, as what new machines boot, and for small and for
/// urgent changes.
const MOST_OVERLAYS: usize = 4;

/// What most decisions need of an effect.
struct Summary {
    digest: String,
    /// As much of the effect as [`irreconcilable`] reads.
    fixed: Effect,
    credentials: Effect,
    node_settings: Effect,
    packages: Packages,
    /// The digest of all but its credentials.
    rest: String,
}

impl Summary {
    fn of(mut effect: Effect) -> Self {
        let (digest, credentials) = (effect.digest(), credentials::of(&effect));
        let settings = effect
            .paths
            .iter()
            .filter(|(path, _)| path.starts_with(node_settings::FOLDER));
        let node_settings = Effect {
            paths: settings
                .map(|(path, entry)| (path.clone(), entry.clone()))
                .collect(),
            ..Effect::default()
        };
        let packages = Packages::of(&effect).unwrap_or_default();
        effect.users.clear();
        let mut held = BTreeMap::new();
        for path in credentials.paths.keys() {
            held.extend(effect.paths.remove_entry(path));
        }
        let rest = effect.digest();
        effect.paths.append(&mut held);
        let (nothing, paths) = (Effect::default(), std::mem::take(&mut effect.paths));
        let mut fixed = Effect {
            os: effect.os,
            first_boot: effect.first_boot,
            ..Effect::default()
        };
        for (path, entry) in paths {
            let mut alone = Effect::default();
            alone.paths.insert(path, entry);
            if !irreconcilable(&nothing, &alone).is_empty() {
                fixed.paths.append(&mut alone.paths);
            }
        }
        Self {
            digest,
            fixed,
            credentials,
            node_settings,
            packages,
            rest,
        }
    }
}

impl From<MachineConfig> for Config {
    fn from(mut object: MachineConfig) -> Self {
        let is_rendered = object.is_rendered();
        let lists = LISTS.map(|pointer| {
            let ignition = object.spec.config.as_mut().filter(|_| is_rendered);
            let list = ignition.and_then(|config| config.pointer_mut(pointer)?.as_array_mut());
            share(list.map(std::mem::take).unwrap_or_default())
        });
        Self(Arc::new(Parts {
            object,
            lists,
            summary: OnceLock::new(),
            effect: OnceLock::new(),
            overlays: Mutex::default(),
        }))
    }
}

/// The items as text, each in the one copy that the process has of it.
fn share(items: Vec<Value>) -> Vec<Arc<str>> {
    static SHARED: LazyLock<Mutex<HashSet<Arc<str>>>> = LazyLock::new(Mutex::default);
    if items.is_empty() {
        return Vec::new();
    }
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.retain(|text| Arc::strong_count(text) > 1);
    let texts = items.into_iter().map(|item| {
        let text = item.to_string();
        shared.get(&*text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            shared.insert(text.clone());
            text
        })
    });
    texts.collect()
}

impl Config {
    /// A config whose effect is at hand, and need not be decoded.
    pub(crate) fn with_effect(object: MachineConfig, effect: Effect) -> Self {
        let config = Self::from(object);
        config.0.summary.get_or_init(|| Some(Summary::of(effect)));
        config
    }

    /// The MachineConfig. A rendered one lacks its files and units here: see [`Self::whole`].
    pub fn object(&self) -> &MachineConfig {
        &self.0.object
    }

    /// As much of its effect as is [node settings](node_settings).
    pub(crate) fn node_settings(&self) -> Option<&Effect> {
        Some(&self.summary()?.node_settings)
    }

    /// What it says of packages, if it is valid.
    pub(crate) fn packages(&self) -> Option<&Packages> {
        Some(&self.summary()?.packages)
    }

    /// A copy of the MachineConfig with all of its content.
    pub fn whole(&self) -> MachineConfig {
        let mut object = self.object().clone();
        for (pointer, texts) in LISTS.iter().zip(&self.0.lists) {
            let ignition = object.spec.config.as_mut();
            if let Some(Value::Array(list)) =
                ignition.and_then(|config| config.pointer_mut(pointer))
            {
                // Each text was made from a `Value`, and so is one.
                list.extend(
                    texts
                        .iter()
                        .map(|text| serde_json::from_str(text).unwrap_or(Value::Null)),
                );
            }
        }
        object
    }

    /// What it does to a machine, if it is valid. This takes as much memory as the config's content,
    /// for as long as the config lasts, so prefer [`Self::digest`] and [`Self::fixed`].
    pub(crate) fn effect(&self) -> Option<&Effect> {
        let decode = || Effect::of(&self.whole()).ok();
        self.0.effect.get_or_init(decode).as_ref()
    }

    fn summary(&self) -> Option<&Summary> {
        let decode = || Effect::of(&self.whole()).ok().map(Summary::of);
        self.0.summary.get_or_init(decode).as_ref()
    }

    /// The digest of its effect, if it is valid.
    pub(crate) fn digest(&self) -> Option<&str> {
        Some(&self.summary()?.digest)
    }

    /// The part of its effect that cannot change on a running machine, if it is valid.
    pub(crate) fn fixed(&self) -> Option<&Effect> {
        Some(&self.summary()?.fixed)
    }

    /// Whether the other differs from it in nothing but credentials.
    pub(crate) fn is_alike(&self, other: &Self) -> bool {
        let both = self.summary().zip(other.summary());
        both.is_some_and(|(one, other)| one.rest == other.rest)
    }

    /// Its parts that hold a credential which the newer config lacks.
    pub(crate) fn revoked_by(&self, newer: &Self) -> Vec<Subject> {
        let both = self.summary().zip(newer.summary());
        both.map(|(old, new)| credentials::revoked(&old.credentials, &new.credentials))
            .unwrap_or_default()
    }

    /// This config with these parts of another, if there are any and they fit. Every plan asks
    /// again, so the answer is kept.
    pub(crate) fn overlay(&self, other: &Self, parts: Vec<Subject>) -> Option<Self> {
        let digest = other.digest().filter(|_| !parts.is_empty())?;
        // The result is named for the other's pool.
        let source = format!("{} {digest}", other.key());
        self.derived(source, &parts, || {
            overlay(&self.whole(), &other.whole(), &parts)
        })
    }

    /// This config with what the urgent ones among the sources of the target give that.
    pub(crate) fn with_urgent(&self, target: &Self, sources: &[&Self]) -> Option<Self> {
        let urgent = sources.iter().filter(|source| source.object().is_urgent());
        let urgent = Vec::from_iter(urgent.filter_map(|source| source.digest()));
        let digest = target.digest().filter(|_| !urgent.is_empty())?;
        let source = format!("{} {digest} {urgent:?}", target.key());
        self.derived(source, &[], || {
            let sources = sources.iter();
            let sources =
                sources.filter_map(|source| Some((source.effect()?, source.object().is_urgent())));
            with_urgent(&self.whole(), &target.whole(), &Vec::from_iter(sources))
        })
    }

    fn derived(
        &self,
        source: String,
        parts: &[Subject],
        make: impl FnOnce() -> Option<(MachineConfig, Effect)>,
    ) -> Option<Self> {
        let mut known = self
            .0
            .overlays
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        if let Some((.., config)) = known
            .iter()
            .find(|(by, of, _)| *by == source && *of == parts)
        {
            return config.clone();
        }
        let made = make().map(|(config, effect)| Self::with_effect(config, effect));
        known.truncate(MOST_OVERLAYS - 1);
        known.insert(0, (source, parts.to_vec(), made.clone()));
        made
    }
}

impl Cached for Config {
    fn key(&self) -> String {
        self.object().key()
    }

    fn version(&self) -> &str {
        self.object().version()
    }

    fn same(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(|config| {
            let MachineConfig { metadata, spec } = config.object();
            let is_urgent = config.object().is_urgent();
            (
                &metadata.name,
                &metadata.labels,
                is_urgent,
                spec,
                &config.0.lists,
            )
        });
        Arc::ptr_eq(&self.0, &other.0) || a == b
    }
}

/// It leaves out the content, which may hold secrets.
impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.object().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn rendered(pool: &str, paths: &[&str]) -> MachineConfig {
        let file = |path| json!({"path": path, "contents": {"source": "data:,x"}});
        let files = Vec::from_iter(paths.iter().map(file));
        let ignition = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": files}});
        let spec = serde_json::from_value(json!({"config": ignition, "fips": true})).unwrap();
        MachineConfig::new(&format!("rendered-{pool}-{}", "0".repeat(32)), spec)
    }

    #[test]
    fn rendered_configs_share_their_files_and_lose_nothing() {
        let objects = [
            rendered("a", &["/etc/common", "/etc/a"]),
            rendered("a", &["/etc/common", "/run/machine-config-daemon-force"]),
        ];
        let [a, b] = objects.clone().map(Config::from);
        assert!(Arc::ptr_eq(&a.0.lists[0][0], &b.0.lists[0][0]));
        assert_eq!([a.whole(), b.whole()], objects);
        assert!(!a.same(&b));
        assert_eq!(a.digest(), Some(&*a.effect().unwrap().digest()));
        let nothing = Effect::default();
        let refused = irreconcilable(&nothing, b.fixed().unwrap());
        assert_eq!(refused, irreconcilable(&nothing, b.effect().unwrap()));
        assert_eq!(refused.len(), 2);
    }
}
