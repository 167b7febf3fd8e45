//! The order of a Kubernetes upgrade: the control plane one node at a time, and then the others.
//! The rules are those of <https://kubernetes.io/releases/version-skew-policy/>.

use millwright_api::packages::KubernetesVersion;
use millwright_api::rendered_for;
use millwright_reconcile::Cached;

use super::Snapshot;
use super::builder::Builder;
use crate::disruption::is_updating;
use crate::{Config, Node};

/// The reason of a pool whose upgrade waits for a control plane node.
pub const WAITING_FOR_CONTROL_PLANE: &str = "WaitingForControlPlane";
/// How many minor versions a kubelet may be behind the API server.
const SKEW: u16 = 3;

fn release(config: &Config) -> Option<KubernetesVersion> {
    config.packages()?.release()
}

fn control_plane(snapshot: &Snapshot) -> impl Iterator<Item = (&Node, KubernetesVersion)> {
    let nodes = snapshot.nodes.iter().filter(|node| node.is_control_plane());
    nodes.filter_map(|node| Some((node, node.kubelet_version?)))
}

/// The version that the inputs of the node's pool declare.
fn declared(node: &Node, snapshot: &Snapshot) -> Option<KubernetesVersion> {
    let pool = snapshot
        .pools
        .get(rendered_for(node.desired())?)
        .filter(|pool| !pool.is_pinned())?;
    release(
        &snapshot
            .inputs
            .get(&pool.key())?
            .render(pool)
            .as_ref()
            .ok()?
            .config,
    )
}

/// Refuses a version that the pool's nodes cannot go to.
pub(super) fn refusal(members: &[&Node], rendered: &Config, snapshot: &Snapshot) -> Option<String> {
    let wanted = release(rendered).filter(|_| !members.is_empty())?;
    if members.iter().any(|node| node.is_control_plane()) {
        return of_control_plane(wanted, snapshot);
    }
    control_plane(snapshot).find_map(|(node, runs)| match declared(node, snapshot) {
        _ if wanted.minor.saturating_add(SKEW) < runs.minor => {
            Some(format!("Kubernetes {wanted} is more than {SKEW} minor versions behind the control plane's {runs}"))
        }
        // A typing error for all pools must not reach the workers alone.
        Some(next) if next == wanted => of_control_plane(next, snapshot),
        _ if wanted.minor <= runs.minor => None,
        Some(next) if wanted.minor <= next.minor => of_control_plane(next, snapshot),
        _ => Some(format!(
            "Kubernetes {wanted} is newer than the {runs} of the control plane node {}; declare it for that node's pool too",
            node.name()
        )),
    })
}

fn of_control_plane(wanted: KubernetesVersion, snapshot: &Snapshot) -> Option<String> {
    let is_left_behind = |node: &Node| {
        let runs = node
            .kubelet_version
            .filter(|runs| runs.minor.saturating_add(SKEW) < wanted.minor)?;
        Some(format!(
            "node {} runs {runs}, which would be more than {SKEW} minor versions behind {wanted}; upgrade it first",
            node.name()
        ))
    };
    (control_plane(snapshot).find_map(|(_, runs)| runs.refusal(wanted)))
        .or_else(|| snapshot.nodes.iter().find_map(is_left_behind))
}

/// Whether the config upgrades the node, and a control plane node is in the way. Notes that wait.
pub(super) fn holds(node: &Node, config: &str, builder: &mut Builder) -> bool {
    let snapshot = builder.snapshot;
    let wanted = snapshot.configs.get(config).and_then(release);
    let Some(wanted) =
        wanted.filter(|wanted| node.kubelet_version.is_some_and(|runs| runs < *wanted))
    else {
        return false;
    };
    let others = builder
        .quorum
        .members()
        .iter()
        .filter(|other| other.name() != node.name());
    let obstacle = others.copied().find_map(|other| {
        let runs = other.kubelet_version?;
        let why = match () {
            () if other.rolled_back() => "has failed its update".into(),
            () if is_updating(other) || builder.quorum.is_taken(other) => "is being updated".into(),
            () if node.is_control_plane() => return None,
            () if runs.minor < wanted.minor
                || declared(other, snapshot).is_some_and(|next| runs < next.min(wanted)) =>
            {
                format!("runs {runs}")
            }
            () => return None,
        };
        Some(format!(
            "gets Kubernetes {wanted} after the control plane node {}, which {why}",
            other.name()
        ))
    });
    obstacle
        .map(|why| {
            builder
                .unstarted
                .insert(node.name().into(), (WAITING_FOR_CONTROL_PLANE, why))
        })
        .is_some()
}
