//! A pool's inputs, how long they have been still, and what they render to.
//!
//! Only a change of content restarts the settle time or costs a new render.

use std::sync::OnceLock;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use millwright_api::selector::Selector;
use millwright_api::{MachineConfigPool, keys};
use millwright_reconcile::time::later;
use millwright_reconcile::{Cached, Store};
use millwright_render::{Problems, Release, TooLarge};

use super::Config;

/// Inputs that never come to rest are rendered all the same, after this many settle times.
const PATIENCE: i32 = 30;

/// What a pool's inputs render to.
#[derive(Clone, Debug)]
pub(super) struct Rendered {
    /// It has no owner yet.
    pub(super) config: Config,
    /// The digest of its effect.
    pub(super) digest: String,
    /// The names of the configs that went into it, in the order of the merge.
    pub(super) sources: Vec<String>,
    pub(super) warnings: Vec<String>,
    pub(super) too_large: Option<TooLarge>,
}

/// Why a pool's inputs do not render.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RenderError {
    /// Some do not decode. Holds a message for each.
    #[error("{}", .0.join("; "))]
    Unreadable(Vec<String>),
    /// Some are wrong.
    #[error("{}", .0.to_string().replace('\n', "; "))]
    Invalid(Problems),
}

#[derive(Clone, Debug)]
pub(super) struct Inputs {
    selector: Option<LabelSelector>,
    configs: Vec<Config>,
    release: Release,
    /// The versions that the pool has resolved.
    resolved: Option<String>,
    /// A message for each selected config that does not decode.
    unreadable: Vec<String>,
    /// The first change that has yet to be rendered.
    first_change: Timestamp,
    last_change: Timestamp,
    /// Whether these are the inputs as the controller found them, with no change seen since.
    pub(super) as_found: bool,
    rendered: OnceLock<Result<Rendered, RenderError>>,
}

impl Inputs {
    /// The inputs as they are now, given what they were.
    pub(super) fn observe(
        before: Option<Self>,
        pool: &MachineConfigPool,
        configs: &Store<Config>,
        release: &Release,
        now: Timestamp,
    ) -> Self {
        let selector = pool.spec.machine_config_selector.clone();
        let checked = Selector::new(selector.as_ref()).ok();
        let selects = |labels: &Option<_>| {
            checked.as_ref().is_some_and(|selector| {
                selector.matches(labels.as_ref().unwrap_or(&Default::default()))
            })
        };
        let unreadable = configs
            .unreadable()
            .filter(|config| selects(&config.metadata.labels));
        let configs = configs.iter().filter(|config| {
            !config.object().is_rendered() && selects(&config.object().metadata.labels)
        });
        let first_change = before
            .as_ref()
            .filter(|inputs| inputs.rendered.get().is_none())
            .map_or(now, |inputs| inputs.first_change);
        let mut inputs = Self {
            selector,
            release: release.clone(),
            resolved: pool.annotations().get(keys::RESOLVED).cloned(),
            configs: configs.cloned().collect(),
            unreadable: unreadable
                .map(|config| {
                    format!(
                        "MachineConfig {} does not decode: {}",
                        config.key, config.error
                    )
                })
                .collect(),
            first_change,
            last_change: now,
            as_found: before.is_none(),
            rendered: OnceLock::new(),
        };
        match before.filter(|before| before.same(&inputs)) {
            Some(before) if before.release == *release && before.resolved == inputs.resolved => {
                return before;
            }
            // That is our own doing, and nothing more will follow.
            Some(before) if before.release == *release => {
                (inputs.first_change, inputs.last_change) =
                    (before.first_change, before.last_change);
            }
            // The release is often the last thing that a new controller learns.
            Some(before) => inputs.as_found = before.as_found,
            None => {}
        }
        inputs
    }

    /// The names of the configs that the pool selects.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        let configs = self.configs.iter();
        configs.filter_map(|config| config.object().metadata.name.as_deref())
    }

    /// When these inputs may be rendered.
    pub(super) fn settled(&self, settle: SignedDuration) -> Timestamp {
        later(self.last_change, settle)
            .min(later(self.first_change, settle.saturating_mul(PATIENCE)))
    }

    fn same(&self, other: &Self) -> bool {
        (&self.selector, &self.unreadable, self.configs.len())
            == (&other.selector, &other.unreadable, other.configs.len())
            && self
                .configs
                .iter()
                .zip(&other.configs)
                .all(|(a, b)| a.same(b))
    }

    /// The rendered config, or all that is wrong with the inputs.
    pub(super) fn render(&self, pool: &MachineConfigPool) -> &Result<Rendered, RenderError> {
        self.rendered.get_or_init(|| {
            if !self.unreadable.is_empty() {
                return Err(RenderError::Unreadable(self.unreadable.clone()));
            }
            let configs = self.configs.iter().map(Config::object);
            let rendered = millwright_render::render_on(&self.release, pool, configs);
            let rendered = rendered.map_err(RenderError::Invalid)?;
            Ok(Rendered {
                digest: rendered.effect.digest(),
                warnings: rendered.warnings.iter().map(ToString::to_string).collect(),
                too_large: rendered.check_size().err(),
                sources: rendered.sources,
                config: Config::with_effect(rendered.config, rendered.effect),
            })
        })
    }
}
