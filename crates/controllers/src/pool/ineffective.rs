//! The settings that some of a pool's nodes cannot take, by what their agents have found out.

use std::collections::BTreeMap;

use millwright_api::node_info::NodeInfo;
use millwright_api::text::{first_few, printable};
use millwright_api::{Condition, MachineConfigPool, keys, stored};
use millwright_render::Effect;
use millwright_render::node_settings::{self, FOLDER, Ineffective};

use super::Snapshot;
use crate::Node;

/// The type of a pool's condition, which it has only while there are such settings.
pub const SETTINGS_WITHOUT_EFFECT: &str = "SettingsWithoutEffect";
/// What follows the setting in each of the condition's sentences, which have `; ` between them.
pub(crate) const HAS_NO_EFFECT: &str = ": no effect on ";

/// A sentence on each setting of a config that has no effect on some of the nodes.
pub fn without_effect(effect: &Effect, nodes: &[&Node]) -> Vec<String> {
    if node_settings::files(effect, FOLDER).is_empty() {
        return Vec::new();
    }
    // Most nodes of a pool are alike.
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        alike
            .entry(node.get(keys::NODE_INFO))
            .or_default()
            .push(node.name());
    }
    let mut found = BTreeMap::<_, Vec<&str>>::new();
    for (text, names) in alike {
        let info = stored::decode::<NodeInfo>(text).ok();
        for setting in info
            .iter()
            .flat_map(|info| node_settings::ineffective(effect, info))
        {
            found.entry(setting).or_default().extend(&names);
        }
    }
    let sentence = |(Ineffective { setting, why }, mut names): (_, Vec<&str>)| {
        names.sort_unstable();
        let names = first_few(names, 3, ", ");
        printable(&format!("{setting}{HAS_NO_EFFECT}{names}, as {why}"))
    };
    found.into_iter().map(sentence).collect()
}

pub(super) fn condition(
    pool: &MachineConfigPool,
    nodes: &[&Node],
    snapshot: &Snapshot,
) -> Option<Condition> {
    let settings = snapshot.configs.get(pool.target()?)?.node_settings()?;
    let sentences = Some(without_effect(settings, nodes)).filter(|all| !all.is_empty())?;
    let message = first_few(sentences, 20, "; ");
    Some(Condition::new(
        SETTINGS_WITHOUT_EFFECT,
        true,
        "NotSupportedByNode",
        message,
    ))
}

/// The sentences of a pool's condition.
pub fn reported_without_effect(pool: &MachineConfigPool) -> impl Iterator<Item = &str> {
    let condition = pool.condition(SETTINGS_WITHOUT_EFFECT);
    condition
        .into_iter()
        .flat_map(|condition| condition.message.split("; "))
}
