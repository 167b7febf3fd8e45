//! Emptying a cordoned node, for an update or for the deletion of its Machine.
//!
//! A drain watches its node's pods, from a list that is read after the cordon. An evicted pod is
//! waited for until it is gone, or no kubelet is left to end it. Critical pods go after those that
//! may depend on them, and the drain ends when their volumes are detached.

mod pod;
mod progress;
mod topology;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use millwright_api::kinds::Kind;
use millwright_reconcile::{Change, Outcome, Scope, Store, Stores, Watch};

pub use self::pod::{Claim, Hold, Pod, covers};
pub(crate) use self::progress::{Progress, Wait};
pub use self::topology::undrained;
use self::volumes::Attachment;
pub(crate) use self::volumes::reported;
use crate::Node;

/// How many pods or volumes a message names.
const NAMED: usize = 3;

/// Why a node is drained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// For an update, which a pod can [hold](Hold).
    Update,
    /// For an update that is past its deadline, under a policy that then deletes what is left.
    OverdueUpdate,
    /// For the deletion of its Machine.
    Deletion,
}

/// The drains of one controller, with what they watch.
#[derive(Clone, Debug, Default)]
pub struct Drains {
    pods: Stores<Pod>,
    /// By namespace, for those that have a pod with no controller.
    budgets: Stores<PodDisruptionBudget>,
    attachments: Stores<Attachment>,
    by_node: BTreeMap<String, Drain>,
}

/// What is known of one cordoned node.
#[derive(Clone, Debug, Default)]
struct Drain {
    /// The first version of the Node in which we saw the cordon.
    cordoned: String,
    /// The pods that must go before the drain is done, once they have been listed.
    leaving: Option<Vec<Pod>>,
    /// The UIDs of the pods that we have evicted, and of their controllers.
    evicted: BTreeSet<String>,
    /// The claims of the pods that stay.
    kept: BTreeSet<Claim>,
    /// By key, the volume of each such claim that has been read, if it has one.
    kept_volumes: BTreeMap<String, Option<String>>,
    /// Whether the pods that stay may keep a volume attached.
    may_keep: bool,
    /// Whether the pods have gone, and then their VolumeAttachments.
    is_detached: bool,
}

impl Drains {
    /// What a controller that drains must watch.
    pub(crate) fn watches<C: AsMut<Self> + 'static>() -> [Watch<C>; 3] {
        [
            Watch::<C>::on_demand::<core::Pod, _>(|this| &mut this.as_mut().pods),
            Watch::<C>::on_demand::<PodDisruptionBudget, _>(|this| &mut this.as_mut().budgets),
            // They cannot be selected by node.
            Watch::<C>::on_demand::<VolumeAttachment, _>(|this| &mut this.as_mut().attachments)
                .allow_stale_list(),
        ]
        .map(Watch::best_effort)
    }

    /// Follows a change to any of the controller's stores. A node has a drain for as long as
    /// `is_draining` holds, which must imply a cordon.
    pub(crate) fn observe(
        &mut self,
        change: &Change,
        nodes: &Store<Node>,
        is_draining: fn(&Node) -> bool,
    ) {
        match (change.kind, &change.scope) {
            (Kind::Node, _) => {
                let draining = |name: &str| nodes.get(name).filter(|node| is_draining(node));
                match change.key() {
                    Some(name) => match draining(name) {
                        Some(node) => self.begin(node),
                        None => drop(self.by_node.remove(name)),
                    },
                    None => self.by_node.retain(|name, _| draining(name).is_some()),
                }
            }
            (Kind::Pod, Scope::OnNode { node, after }) => {
                let drain = self.by_node.get_mut(node);
                let drain = drain.filter(|drain| drain.cordoned == *after);
                if let Some((drain, pods)) = drain.zip(self.pods.complete(&change.scope)) {
                    drain.sort_pods(pods);
                    drain.note_detached(node, &self.attachments);
                }
            }
            (Kind::VolumeAttachment, _) if change.matters => {
                for (node, drain) in &mut self.by_node {
                    drain.note_detached(node, &self.attachments);
                }
            }
            _ => {}
        }
    }

    /// The pods that are watched. A controller has one such store, whatever it watches them for.
    pub(crate) fn pods(&self) -> &Stores<Pod> {
        &self.pods
    }

    /// Whether no node is being drained.
    pub(crate) fn is_empty(&self) -> bool {
        self.by_node.is_empty()
    }

    fn begin(&mut self, node: &Node) {
        let new = || Drain {
            cordoned: node.version.resource_version.clone(),
            ..Drain::default()
        };
        self.by_node.entry(node.name().into()).or_insert_with(new);
    }

    /// Follows the outcome of any of the controller's requests.
    pub(crate) fn record(&mut self, request: &millwright_reconcile::Request, outcome: &Outcome) {
        let object = &request.object;
        if object.kind == Kind::Pod && outcome.is_success() {
            for drain in self.by_node.values_mut() {
                let mut pods = drain.leaving.iter().flatten();
                if let Some(pod) = pods.find(|pod| pod.uid == object.uid) {
                    drain.evicted.insert(pod.uid.clone());
                    drain.evicted.extend(pod.owner.clone());
                }
            }
        } else if object.kind == Kind::PersistentVolumeClaim && outcome.is_success() {
            let volume = match outcome {
                Outcome::Object(claim) => claim["spec"]["volumeName"].as_str(),
                _ => None,
            };
            for (node, drain) in &mut self.by_node {
                if drain.kept.iter().any(|claim| claim.object_ref() == *object) {
                    let volume = volume.map(Into::into);
                    drain.kept_volumes.insert(object.key(), volume);
                    drain.note_detached(node, &self.attachments);
                }
            }
        }
    }
}

impl Drain {
    /// Tells the pods that must leave from those that stay.
    fn sort_pods(&mut self, pods: &Store<Pod>) {
        let known = self.leaving.take().unwrap_or_default();
        // A replacement that ignores the cordon would come back after every eviction, for ever.
        let is_replacement = |pod: &Pod| {
            pod.owner.iter().any(|owner| self.evicted.contains(owner))
                && known.iter().all(|known| known.uid != pod.uid)
        };
        let (staying, leaving): (Vec<&Pod>, Vec<&Pod>) = pods
            .iter()
            .partition(|pod| pod.stays || is_replacement(pod));
        self.may_keep = staying.iter().any(|pod| pod.may_attach);
        self.kept = staying.iter().flat_map(|pod| pod.claims.clone()).collect();
        let mut leaving = Vec::from_iter(leaving.into_iter().cloned());
        leaving.extend(
            pods.unreadable()
                .map(Pod::unreadable)
                .filter(|pod| !pod.stays),
        );
        self.is_detached &= leaving.is_empty();
        self.leaving = Some(leaving);
    }

    fn note_detached(&mut self, node: &str, attachments: &Stores<Attachment>) {
        if !self.is_detached
            && self.leaving.as_ref().is_some_and(Vec::is_empty)
            && let Some(attachments) = attachments.complete(&Scope::All)
        {
            self.is_detached = self.attached(node, attachments).is_empty();
        }
    }

    /// The volumes that are attached to the node, but for those known to belong to pods that stay.
    fn attached<'a>(&self, node: &str, attachments: &'a Store<Attachment>) -> Vec<&'a String> {
        let is_kept = |volume: &String| {
            self.kept_volumes
                .values()
                .flatten()
                .any(|kept| kept == volume)
        };
        let on_node = attachments
            .iter()
            .filter(|attachment| attachment.node == node);
        let volumes = on_node.filter_map(|attachment| attachment.volume.as_ref());
        volumes.filter(|volume| !is_kept(volume)).collect()
    }
}
