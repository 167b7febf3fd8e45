//! Planners that are wrong on purpose, to show that the audit can fail. Each is the shipped planner,
//! with what it observes or what it asks for distorted on the way.

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Taint;
use millwright_api::targets::Targets;
use millwright_api::{MachineConfig, keys, rendered_for, stored};
use millwright_controllers::machine::{Answer, Call, CloudReply};
use millwright_controllers::{NodeEdit, agent};
use millwright_provider::Access;
use millwright_reconcile::{ObjectRef, Request};
use serde_json::json;

use crate::api::{Kind, Object, merge};
use crate::cloud::Cloud;
use crate::process::Task;
use crate::{Actor, Invariant, World};

const RESYNC: SignedDuration = SignedDuration::from_mins(35);

/// A way for a planner to be wrong. The first five are failures that OpenShift's have had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Flaw {
    /// An unchanged pull secret changes every 35 minutes.
    RestlessPullSecret,
    /// An agent does nothing until the cluster has the config that it was installed with.
    StrandedInstall,
    /// A kubelet's default is written out, and nodes report 30 times as often.
    WrittenDefault,
    /// A Machine whose Secret is missing says nothing.
    SilentSecret,
    /// A Machine whose instance has vanished keeps its finalizer.
    UndeletableMachine,
    /// A pool updates one node more than it may.
    Overdraft,
    /// A rollout takes the control plane for workers.
    NoQuorum,
    /// A set makes one Machine more than it should.
    Surplus,
    /// A health check ignores `maxUnhealthy`.
    Purge,
    /// Each attempt at a launch has a token of its own.
    FreshToken,
    /// Every rendered config but the targets is collected.
    EagerCollector,
    /// A drain sees no pods.
    SkippedDrain,
    /// An instance is taken for gone as soon as it is out of its load balancer.
    ForgottenInstance,
    /// A taint is put back as often as it is taken off.
    Flapping,
    /// The deletion of a Machine takes no slot.
    UnbudgetedDeletion,
    /// A pool remembers a failure only for as long as the Node shows it.
    ForgetfulPool,
    /// With no canary, nodes that stop after their update count for nothing.
    NoSuspects,
    /// An agent finds nothing wrong once an update has counted.
    BlindWatch,
    /// A new machine boots the target, whatever is known of it.
    EagerBoot,
    /// A rollback restores the keys that the update had revoked.
    StaleKeys,
    /// A change that needs no drain waits for the window of one that does.
    NoOvertaking,
    /// A rollout takes a held node for any other.
    IgnoredHold,
    /// A health check replaces a node that is in maintenance.
    IgnoredMaintenance,
}

impl Flaw {
    /// The invariant that it is to be caught by.
    pub fn breaks(self) -> Invariant {
        match self {
            Self::RestlessPullSecret | Self::Flapping => Invariant::Rest,
            Self::StrandedInstall | Self::UndeletableMachine => Invariant::Converges,
            Self::WrittenDefault => Invariant::Unset,
            Self::SilentSecret => Invariant::NoSilentWait,
            Self::Overdraft | Self::Surplus | Self::Purge | Self::UnbudgetedDeletion => {
                Invariant::Budget
            }
            Self::ForgetfulPool | Self::NoSuspects | Self::BlindWatch | Self::EagerBoot => {
                Invariant::Contained
            }
            Self::StaleKeys | Self::NoOvertaking => Invariant::Revoked,
            Self::IgnoredHold | Self::IgnoredMaintenance => Invariant::LeftAlone,
            Self::NoQuorum => Invariant::Quorum,
            Self::FreshToken => Invariant::OneInstance,
            Self::EagerCollector => Invariant::ConfigKept,
            Self::SkippedDrain => Invariant::Drained,
            Self::ForgottenInstance => Invariant::NoLeak,
        }
    }

    pub(crate) fn misread(self, actor: Actor, object: &mut Rc<Object>) {
        let without = |field: &str, key: &str| json!({field: {key: null}});
        let metadata = match (self, actor, object.kind) {
            (Self::NoQuorum, Actor::Pools, Kind::Node) => {
                Some(without("labels", crate::CONTROL_PLANE))
            }
            (Self::UnbudgetedDeletion, Actor::Provider, Kind::Node) => {
                Some(without("annotations", keys::DESIRED_CONFIG))
            }
            (Self::IgnoredHold, Actor::Pools, Kind::Node) => {
                Some(without("annotations", keys::HOLD))
            }
            (Self::IgnoredMaintenance, Actor::MachineApi, Kind::Node) => {
                Some(without("annotations", keys::MAINTENANCE))
            }
            (Self::NoSuspects, Actor::Pools, Kind::Node) => {
                Some(without("annotations", keys::CONFIG_TAKEN))
            }
            (Self::ForgetfulPool, Actor::Pools, Kind::MachineConfigPool) => {
                let record = stored::decode(object.annotation(keys::TARGETS)).ok();
                record.map(|mut record: Targets| {
                    record.failures.iter_mut().for_each(|known| known.excuse());
                    json!({"annotations": {keys::TARGETS: stored::encode(&record)}})
                })
            }
            _ => None,
        };
        if let Some(metadata) = metadata {
            let mut json = object.json.clone();
            merge(&mut json["metadata"], &metadata);
            *object = Object::new(object.kind, json);
        }
        if (self, object.kind) == (Self::SkippedDrain, Kind::Pod) {
            let mut json = object.json.clone();
            json["status"]["phase"] = json!("Succeeded");
            *object = Object::new(object.kind, json);
        }
        let more = |field: &str| object.json["spec"][field].as_i64().unwrap_or(1) + 1;
        let spec = match (self, actor, object.kind) {
            (Self::WrittenDefault, Actor::Settings, Kind::KubeletConfig) => {
                json!({"kubeletConfig": {"nodeStatusReportFrequency": "10s"}})
            }
            (Self::Overdraft, Actor::Pools, Kind::MachineConfigPool) => {
                json!({"maxUnavailable": more("maxUnavailable")})
            }
            (Self::Surplus, Actor::MachineApi, Kind::MachineSet) => {
                json!({"replicas": more("replicas")})
            }
            (Self::Purge, Actor::MachineApi, Kind::MachineHealthCheck) => {
                json!({"maxUnhealthy": 99})
            }
            _ => return,
        };
        let mut json = object.json.clone();
        merge(&mut json["spec"], &spec);
        *object = Object::new(object.kind, json);
    }

    pub(crate) fn misplan(
        self,
        world: &World,
        actor: Actor,
        tasks: &mut Vec<Task>,
        wake: &mut Option<Timestamp>,
    ) {
        let send = |request: Request| Task::Request(request.into());
        match (self, actor) {
            (Self::RestlessPullSecret, Actor::Settings) => tasks.extend(resync(world, wake)),
            (Self::StrandedInstall, Actor::Agent(index)) => {
                let installed = world.hosts[index].disk.config.as_deref();
                if installed.is_some_and(|config| world.effect(config).is_none()) {
                    tasks.retain(|task| !matches!(task, Task::Agent(agent::Action::Check(_))));
                }
            }
            (Self::SilentSecret, Actor::Provider) => {
                tasks.retain(|task| !patch(task).contains("SecretMissing"))
            }
            (Self::UndeletableMachine, Actor::Provider)
                if world.cloud.servers.iter().any(|server| server.vanished) =>
            {
                tasks.retain(|task| !patch(task).contains(r#""finalizers":[]"#));
            }
            (Self::EagerCollector, Actor::Pools) if tasks.is_empty() => {
                let is_target = |name: &str| {
                    let mut pools = world.api.list(Kind::MachineConfigPool);
                    pools.any(|pool| pool.json["spec"]["configuration"]["name"] == name)
                };
                let configs = world.api.list(Kind::MachineConfig);
                let old = configs.filter(|config| {
                    rendered_for(config.name()).is_some() && !is_target(config.name())
                });
                let old = old
                    .filter_map(|config| Some(ObjectRef::of(&*config.decoded::<MachineConfig>()?)));
                tasks.extend(old.map(Request::delete).map(send));
            }
            (Self::NoOvertaking, Actor::Pools) => tasks.retain(|task| {
                let Task::Request(step) = task else {
                    return true;
                };
                let annotations = &step.request.body["metadata"]["annotations"];
                let taken = annotations[keys::CONFIG_TAKEN]
                    .as_str()
                    .filter(|_| annotations[keys::DESIRED_CONFIG].is_string());
                let mut pools = world.api.list(Kind::MachineConfigPool);
                taken.is_none()
                    || pools.any(|pool| {
                        pool.json["spec"]["configuration"]["name"]
                            == annotations[keys::DESIRED_CONFIG]
                    })
            }),
            (Self::Flapping, Actor::Pools) if tasks.is_empty() => {
                let taint = Taint {
                    key: keys::UPDATE_TAINT.into(),
                    effect: "PreferNoSchedule".into(),
                    ..Taint::default()
                };
                let edit = NodeEdit {
                    taints: Some(vec![taint]),
                    ..NodeEdit::default()
                };
                let node = world
                    .nodes()
                    .next()
                    .and_then(|node| world.node(node.name()));
                let node = node.filter(|node| node.taints.is_empty());
                tasks.extend(node.map(|node| send(edit.request(&node.version))));
            }
            _ => {}
        }
    }

    pub(crate) fn miscall(
        self,
        cloud: &mut Cloud,
        access: &Access,
        call: &Call,
        now: Timestamp,
    ) -> CloudReply {
        let mut call = call.clone();
        match (self, &mut call) {
            (Self::FreshToken, Call::Launch(_, launch)) => launch.token += &now.to_string(),
            (Self::ForgottenInstance, Call::Terminate(_)) => return Ok(Answer::Done),
            _ => {}
        }
        let mut outcome = cloud.answer(access, &call, now);
        if let (Self::ForgottenInstance, Call::List(..), Ok(Answer::Instances(found))) =
            (self, &call, &mut outcome)
        {
            let is_new = |launched| now.duration_since(launched) < SignedDuration::from_mins(5);
            found.retain(|instance| {
                cloud.attached.contains(&instance.id) || is_new(instance.launched)
            });
        }
        outcome
    }
}

/// The body of a patch of the Machine API, or nothing.
fn patch(task: &Task) -> String {
    match task {
        Task::Request(step) => step.request.body.to_string(),
        _ => String::new(),
    }
}

/// Stores the config that holds the pull secret again, if that was last done 35 minutes ago.
fn resync(world: &World, wake: &mut Option<Timestamp>) -> Option<Task> {
    const SYNCED: &str = "example.com/synced";
    let stored = world.api.get(Kind::MachineConfig, "00-worker")?;
    let last = stored
        .annotation(SYNCED)
        .parse()
        .unwrap_or(crate::world::START);
    if last + RESYNC > world.now {
        *wake = wake.iter().copied().chain([last + RESYNC]).min();
        return None;
    }
    let mut config = MachineConfig::clone(&*stored.decoded()?);
    let annotations = config.metadata.annotations.get_or_insert_default();
    annotations.insert(SYNCED.into(), world.now.to_string());
    Some(Task::Request(Request::create_or_update(&config).into()))
}
