//! Keeps a pool from being rendered before its generated configs are in place.
//!
//! The pool controller has stores of its own. So the gate says which generated configs exist, and
//! opens only once those stores show exactly these: a render never holds half of a change.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::selector::Selector;
use millwright_api::{MachineConfig, MachineConfigPool, keys};
use millwright_generate::{Dependencies, Digests, is_generated};
use millwright_reconcile::Store;
use millwright_reconcile::time::later;
use millwright_render::Release;

use super::builder::summary;
use super::desired::Desired;
use super::{SettingsController, setting_kinds};
use crate::{Config, Node};

/// For so long, settings that cannot be read are only slow.
const UNLISTED_GRACE: SignedDuration = SignedDuration::from_secs(30);

/// What the settings controller hands to the pool controller. The default one is closed, for now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gate(Arc<State>);

#[derive(Clone, Debug, Default, PartialEq)]
struct State {
    /// The labels of each pool that was generated for.
    pools: BTreeMap<String, BTreeMap<String, String>>,
    /// The generated configs that are stored.
    configs: BTreeMap<String, MachineConfig>,
    /// The roles whose configs are not as they should be.
    roles: Vec<(String, Closed)>,
    /// What holds up every pool, and from when it is to be reported.
    fault: Option<(String, Timestamp)>,
    digests: Digests,
    /// `None` while the settings cannot be read.
    release: Option<Release>,
    /// The same.
    dependencies: Option<Dependencies>,
    /// By kind, the UID of its CRD.
    crds: Option<BTreeMap<String, String>>,
}

/// Why a pool is not to be rendered.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Closed {
    /// It ends in a moment.
    ForNow,
    /// It does not end until somebody acts.
    Because(String),
}

impl Gate {
    /// Open to every pool whose store shows the generated configs that the controller's does.
    pub(super) fn new(controller: &SettingsController, desired: &Desired) -> Self {
        if desired.has_unreadable_singleton {
            return Self::closed(summary(&desired.problems), Timestamp::MIN);
        }
        let pools = desired.inputs.pools.iter();
        let stored = controller.configs.iter().map(|stored| &stored.0);
        let generated = stored.filter(|config| is_written_here(config));
        // Deleting the CRD of one of these deletes all of its objects at once.
        let sources = setting_kinds().filter(|kind| kind.singleton().is_none());
        let uid = |kind: Kind| {
            let crd = controller.crds.get(&kind.qualified_plural())?;
            Some((kind.name().into(), crd.uid.clone()?))
        };
        Self(Arc::new(State {
            pools: pools
                .map(|pool| (pool.name_any(), pool.labels().clone()))
                .collect(),
            configs: generated
                .map(|config| (config.name_any(), config.clone()))
                .collect(),
            digests: desired.generated.digests.clone(),
            release: Some(desired.generated.release.clone()),
            dependencies: Some(desired.generated.dependencies.clone()),
            crds: Some(
                sources
                    .chain([Kind::MachineConfig])
                    .filter_map(uid)
                    .collect(),
            ),
            ..State::default()
        }))
    }

    pub(super) fn waiting(unlisted: &[String], since: Timestamp) -> Self {
        let message = format!(
            "the controller cannot read {}; its log says why",
            unlisted.join(", ")
        );
        Self::closed(message, later(since, UNLISTED_GRACE))
    }

    fn closed(fault: String, reported_from: Timestamp) -> Self {
        Self(Arc::new(State {
            fault: Some((fault, reported_from)),
            ..State::default()
        }))
    }

    pub(crate) fn release(&self) -> Option<&Release> {
        self.0.release.as_ref()
    }

    pub(crate) fn dependencies(&self) -> Option<&Dependencies> {
        self.0.dependencies.as_ref()
    }

    pub(crate) fn crds(&self) -> Option<&BTreeMap<String, String>> {
        self.0.crds.as_ref()
    }

    pub(super) fn close(&mut self, role: &str, why: Closed) {
        Arc::make_mut(&mut self.0).roles.push((role.into(), why));
    }

    /// Why the pool is not to be rendered from these configs, if it is not.
    pub(crate) fn closed_to(
        &self,
        pool: &MachineConfigPool,
        configs: &Store<Config>,
        mut reached: impl FnMut(Timestamp) -> bool,
    ) -> Option<Closed> {
        let state = &*self.0;
        if let Some((fault, _)) = state.fault.as_ref().filter(|fault| reached(fault.1)) {
            return Some(Closed::Because(fault.clone()));
        }
        // The renderer reports a selector that is wrong.
        let selector = Selector::new(pool.spec.machine_config_selector.as_ref()).ok()?;
        let takes = |role: &str| selector.matches(&[(keys::ROLE.into(), role.into())].into());
        let causes = state
            .roles
            .iter()
            .filter(|closed| takes(&closed.0))
            .map(|closed| &closed.1);
        if let Some(cause) = causes.min_by_key(|cause| **cause == Closed::ForNow) {
            return Some(cause.clone());
        }
        let is_source =
            |config: &&MachineConfig| is_written_here(config) && selector.matches(config.labels());
        let expected = state.configs.values().filter(is_source);
        let seen = configs.iter().map(Config::object).filter(is_source);
        let is_current = expected.map(content).eq(seen.map(content));
        let is_known = state.pools.get(&pool.name_any()) == Some(pool.labels());
        (!is_current || !is_known).then_some(Closed::ForNow)
    }

    /// For each config that nodes were installed with and the cluster does not render, the inputs
    /// that made the difference.
    pub(crate) fn differences(
        &self,
        members: &[&Node],
        sources: &[String],
        configs: &Store<Config>,
    ) -> Vec<String> {
        let unrendered = members
            .iter()
            .filter(|node| !configs.contains(node.current()));
        let installs =
            BTreeMap::from_iter(unrendered.filter_map(|node| {
                Some((node.current(), Digests::parse(node.get(keys::INPUTS))?))
            }));
        let sources = || {
            sources
                .iter()
                .filter_map(|name| configs.get(name))
                .map(Config::object)
        };
        let explained = installs.into_iter().filter_map(|(config, theirs)| {
            let inputs = theirs
                .differing(&self.0.digests.with_sources(sources()))
                .join(", ");
            let message = format!(
                "nodes were installed with {config}, and these inputs have changed since: {inputs}"
            );
            (!inputs.is_empty()).then(|| millwright_api::text::printable(&message))
        });
        explained.collect()
    }
}

fn is_written_here(config: &MachineConfig) -> bool {
    is_generated(config) || config.is_from_templates()
}

fn content(config: &MachineConfig) -> (&Option<String>, &millwright_api::MachineConfigSpec) {
    (&config.metadata.name, &config.spec)
}
