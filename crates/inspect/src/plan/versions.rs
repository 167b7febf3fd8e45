//! What a plan can tell of packages and of Kubernetes, by what the nodes have reported.

use std::collections::BTreeMap;

use millwright_api::packages::{KubernetesVersion, PackageState, is_version};
use millwright_api::text::{first_few, printable};
use millwright_controllers::Node;
use millwright_controllers::pool::{PoolView, Target};
use millwright_render::Effect;
use millwright_render::packages::Packages;

const NAMED: usize = 5;

pub(super) fn notes(pool: &PoolView, from: &Effect, target: &Target) -> Vec<String> {
    let [before, after] =
        [from, target.effect].map(|effect| Packages::of(effect).unwrap_or_default());
    let mut notes = Vec::new();
    if let Some(version) = after
        .release()
        .filter(|_| before.kubernetes != after.kubernetes)
    {
        notes.extend(upgrade(version, &pool.nodes));
    }
    let infos = Vec::from_iter(pool.nodes.iter().map(|node| (node.name(), node.info())));
    for (name, package) in after
        .declared
        .iter()
        .filter(|(name, package)| before.declared.get(*name) != Some(package))
    {
        let mut by_version = BTreeMap::<_, Vec<_>>::new();
        for (node, info) in &infos {
            by_version
                .entry(info.packages.get(name))
                .or_default()
                .push(node);
        }
        let reported = by_version
            .into_iter()
            .filter_map(|(version, nodes)| Some((version?, first_few(nodes, NAMED, ", "))));
        notes.extend(reported.map(|(version, nodes)| {
            let stays = package.state != PackageState::Absent
                && package
                    .version
                    .iter()
                    .all(|wanted| is_version(version, wanted));
            printable(&match stays {
                true => format!("{name} stays at {version} on {nodes}"),
                false => format!("{name} goes from {version} to {package} on {nodes}"),
            })
        }));
    }
    notes.extend(target.is_unresolved.then(|| {
        "a node looks up the exact versions first, and every node then gets those".into()
    }));
    notes.extend((before.digest != after.digest).then(|| "a node is drained for packages only if one of its own changes, and downloads them first".into()));
    notes
}

fn upgrade(version: KubernetesVersion, nodes: &[&Node]) -> Vec<String> {
    let behind = nodes
        .iter()
        .filter(|node| node.kubelet_version != Some(version));
    let (control_plane, workers): (Vec<&&Node>, Vec<_>) =
        behind.partition(|node| node.is_control_plane());
    let named = |nodes: &[&&Node]| first_few(nodes.iter().map(|node| node.name()), NAMED, ", ");
    let has_begun = nodes
        .iter()
        .any(|node| node.is_control_plane() && node.kubelet_version == Some(version));
    let (first, others) = control_plane.split_at(control_plane.len().min((!has_begun).into()));
    let steps = [
        (first, "a snapshot of etcd, and `kubeadm upgrade apply`"),
        (others, "then `kubeadm upgrade node`, one at a time"),
        (
            &workers[..],
            "after the control plane, `kubeadm upgrade node`",
        ),
    ];
    let steps = steps.into_iter().filter(|(nodes, _)| !nodes.is_empty());
    steps
        .map(|(nodes, step)| format!("to Kubernetes {version}: {step}, on {}", named(nodes)))
        .collect()
}
