//! One reconcile of all Machines. It gathers what they need into one list of instances for each
//! account, and bounds the calls that are under way.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use millwright_api::ControllerConfig;
use millwright_api::kinds::Kind;
use millwright_provider::Access;
use millwright_reconcile::time::later;
use millwright_reconcile::{Plan, PlanBuilder, Scope};

use super::call::{Call, CallKey, CloudCall, Location};
use super::controller::MachineController;
use super::objects::uid;
use super::secret::Secret;

/// Calls under way at once, other than lists and launches.
const MAX_CALLS: usize = 16;
/// The least time between two lists of an account's instances.
const SHORTEST_POLL: SignedDuration = SignedDuration::from_secs(2);

pub(super) struct Reconcile<'a> {
    pub(super) controller: &'a MachineController,
    pub(super) builder: PlanBuilder<'a, CloudCall>,
    /// The UIDs of all Machines.
    pub(super) uids: BTreeSet<&'a str>,
    /// Launches that are under way or planned.
    pub(super) launches: usize,
    calls: usize,
    /// The accounts whose scheduled retirements matter.
    pub(super) retirement_polls: BTreeSet<Location>,
    /// When each account is to be listed, and for which IDs.
    list_requests: BTreeMap<Location, (Timestamp, BTreeSet<String>)>,
}

impl<'a> Reconcile<'a> {
    pub(super) fn new(controller: &'a MachineController, now: Timestamp) -> Self {
        let (objects, in_flight) = (&controller.objects, || controller.calls.in_flight());
        let launches = in_flight()
            .filter(|key| matches!(key, CallKey::Launch(..)))
            .count();
        Self {
            controller,
            builder: PlanBuilder::new(&controller.retries, now),
            uids: objects
                .machines
                .iter()
                .map(|machine| uid(&machine.metadata))
                .collect(),
            launches: launches + controller.cloud.recording.len(),
            calls: in_flight().count() - launches,
            retirement_polls: BTreeSet::new(),
            list_requests: BTreeMap::new(),
        }
    }

    /// What is known of a Secret, which is watched from now on.
    pub(super) fn secret(&mut self, namespace: &str, name: &str) -> Secret<'a> {
        let name = Scope::named(namespace, name);
        let store = self.controller.secrets.get(&name);
        self.builder.watch(Kind::Secret, name);
        store.map_or(Secret::Unknown, Secret::of)
    }

    /// Whether a call is neither in flight nor backing off.
    pub(super) fn is_due(&mut self, key: &CallKey) -> bool {
        self.controller
            .calls
            .is_due(key, self.builder.now, &mut self.builder.plan.wake)
    }

    /// Nothing, while the account's Secret is not at hand.
    fn access(&mut self, location: &Location) -> Option<Access> {
        let credentials = match &location.account.credentials {
            None => None,
            Some(name) => match self.secret(&location.namespace, name) {
                Secret::Present(data) => Some(data.clone()),
                _ => return None,
            },
        };
        let config = self
            .controller
            .controller_configs
            .get(ControllerConfig::NAME);
        let cloud_config = self.controller.cloud_config.iter().next();
        Some(Access {
            cluster: config
                .map(|config| config.cluster.clone())
                .unwrap_or_default(),
            region: location.account.region.clone(),
            credentials,
            infrastructure: self.controller.context().infrastructure.cloned(),
            cloud_config: cloud_config
                .and_then(|map| map.data.clone())
                .unwrap_or_default(),
        })
    }

    /// Calls the cloud, if that is due and possible.
    pub(super) fn call(
        &mut self,
        location: &Location,
        call_key: &CallKey,
        call: impl FnOnce() -> Call,
    ) {
        let counts = !matches!(call_key, CallKey::List(_) | CallKey::Launch(..));
        if (!counts || self.calls < MAX_CALLS)
            && self.is_due(call_key)
            && let Some(access) = self.access(location)
        {
            self.calls += usize::from(counts);
            self.builder.plan.calls.push(CloudCall {
                access,
                call: call(),
            });
        }
    }

    fn request_list(&mut self, location: &Location, due: Timestamp) -> &mut BTreeSet<String> {
        let request_list = self
            .list_requests
            .entry(location.clone())
            .or_insert((due, BTreeSet::new()));
        request_list.0 = request_list.0.min(due);
        &mut request_list.1
    }

    fn listed_at(&self, location: &Location) -> Option<Timestamp> {
        self.controller
            .cloud
            .lists
            .get(location)
            .map(|list| list.listed_at)
    }

    /// Lists an account's instances at the usual interval.
    pub(super) fn poll(&mut self, location: &Location) {
        let last = self.listed_at(location).unwrap_or(self.controller.started);
        self.request_list(location, later(last, self.controller.settings.poll));
    }

    /// Lists them sooner, for a change that began at `since`: often at first, then ever less so.
    pub(super) fn poll_closely(&mut self, location: &Location, since: Timestamp) {
        let due = self
            .listed_at(location)
            .map_or(Timestamp::MIN, |listed_at| {
                let pause = (listed_at.duration_since(since) / 2).max(SHORTEST_POLL);
                later(listed_at, pause.min(self.controller.settings.poll))
            });
        self.request_list(location, due);
    }

    /// Has lists ask for an instance by its ID, in case it lacks our tag.
    pub(super) fn poll_id(&mut self, location: &Location, id: &str) {
        let list = self.controller.cloud.lists.get(location);
        if !list.is_some_and(|list| list.ids.contains(id) || list.instances.contains_key(id)) {
            self.poll_closely(location, self.builder.now);
        }
        self.request_list(location, Timestamp::MAX)
            .insert(id.into());
    }

    pub(super) fn finish(mut self) -> Plan<CloudCall> {
        let cluster = self.controller.cluster_uid();
        for (location, (due, ids)) in std::mem::take(&mut self.list_requests) {
            if let Some(name) = &location.account.credentials {
                self.secret(&location.namespace, name);
            }
            if self.builder.reached(due) {
                let request_list = || Call::List(location.clone(), cluster.into(), ids);
                self.call(&location, &CallKey::List(location.clone()), request_list);
            }
        }

        self.builder.plan
    }
}
