//! The nodes that a change would have boot something new with no trial boot, by what they have reported.

use std::collections::BTreeMap;

use millwright_api::text::{first_few, printable, shortened};
use millwright_controllers::Node;
use millwright_render::Effect;
use millwright_render::packages::Packages;

const NAMED: usize = 5;
/// How the names of kernel packages begin, on Debian, Ubuntu and Red Hat's family.
const KERNELS: [&str; 4] = ["linux-image", "linux-generic", "linux-virtual", "kernel"];

/// Whether the change brings a new kernel, command line or OS image.
pub(super) fn is_needed(from: &Effect, to: &Effect) -> bool {
    let kernels = |effect| {
        let packages = Packages::of(effect).unwrap_or_default();
        let declared = packages.declared.iter();
        let declared = declared.map(|(name, package)| (name.clone(), package.to_string()));
        let resolved = packages
            .versions
            .into_values()
            .chain(packages.updates.into_values());
        let mut all = Vec::from_iter(declared.chain(resolved.flatten()));
        all.retain(|(name, _)| KERNELS.iter().any(|start| name.starts_with(start)));
        all
    };
    from.os.changes(&to.os).next().is_some() || kernels(from) != kernels(to)
}

/// A sentence for each reason that these nodes give.
pub(super) fn notes<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<String> {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        let names = by_reason.entry(node.info().no_trial_boot).or_default();
        names.push(node.name());
    }
    by_reason.remove("");
    let note = |(why, names): (String, Vec<&str>)| {
        let (names, why) = (first_few(names, NAMED, ", "), shortened(&why, 200));
        printable(&format!(
            "no trial boot on {names}, as {why}; a machine that does not boot with this stays down"
        ))
    };
    by_reason.into_iter().map(note).collect()
}
