//! Keeps a change of renderer from passing for a change of config.

use kube::ResourceExt;
use millwright_api::{MachineConfig, MachineConfigPool, keys};
use millwright_render::disruption::causes;
use millwright_render::irreconcilable;

use super::Snapshot;
use super::inputs::Rendered;

/// How many differences the message names.
const NAMED: usize = 5;

/// How our render differs from a target that OpenShift has made of the same MachineConfigs.
///
/// The renderers disagree on a few corners of the merge. An edit made while no controller ran looks
/// the same from here, so the message does not say which it was.
pub(super) fn disagreement(
    pool: &MachineConfigPool,
    rendered: &Rendered,
    snapshot: &Snapshot,
) -> Option<String> {
    let name = pool.target()?;
    let target = snapshot
        .configs
        .get(name)
        .filter(|config| config.object().is_foreign())?;
    let sources = pool.spec.configuration.as_ref()?.source.iter();
    if !sources
        .filter_map(|source| source.name.as_ref())
        .eq(&rendered.sources)
    {
        return None;
    }
    if target.digest()? == rendered.digest {
        return None;
    }
    let (theirs, ours) = (target.effect()?, rendered.config.effect()?);
    // These are changes of our own making, and no corner of the merge.
    let is_rewritten = |config: &MachineConfig| {
        config
            .annotations()
            .get(keys::GENERATED_BY)
            .is_some_and(|by| by == MachineConfig::BY_TEMPLATES)
    };
    let follows_release = snapshot.release.is_built(&pool.name_any())
        || snapshot.sources(pool).any(MachineConfig::is_from_templates);
    if snapshot.sources(pool).any(is_rewritten)
        || (follows_release && theirs.os.image != ours.os.image)
    {
        return None;
    }
    let mut parts = Vec::from_iter(causes(theirs, ours).iter().map(ToString::to_string));
    parts.extend(irreconcilable(theirs, ours));
    parts.truncate(NAMED);
    if parts.is_empty() {
        parts.push("baseOSExtensionsContainerImage".into());
    }
    Some(format!(
        "millwright renders the MachineConfigs of OpenShift's {name} differently, in {}; the pool keeps that target until one of its MachineConfigs is added, changed or deleted",
        parts.join(", ")
    ))
}
