//! A cloud in memory, whose answers lag and whose tokens hold within one region only.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::NodeAddress;
use millwright_api::Infrastructure;
use millwright_api::machine::Machine;
use millwright_plan::cloud::{
    Access, Account, CLUSTER_TAG, Capacity, Dialect, Error, Instance, Invalid, Launch, Reason,
    State,
};
use millwright_plan::machine::{Call, Outcome};
use serde_json::{Value, json};

pub(super) struct Toy;

impl Dialect for Toy {
    fn kind(&self) -> &str {
        "Toy"
    }

    fn account(&self, machine: &Machine, _: Option<&Infrastructure>) -> Result<Account, Invalid> {
        let region = machine.spec.provider_spec.value["region"].as_str();
        Ok(Account {
            region: region.ok_or(Invalid::new("region", "is missing"))?.into(),
            credentials: Some("credentials".into()),
        })
    }

    fn check(
        &self,
        machine: &Machine,
        _: Option<&Infrastructure>,
    ) -> Result<Option<String>, Invalid> {
        match machine.spec.provider_spec.value["size"].as_str() {
            Some("odd") => Err(Invalid::new("size", "is odd")),
            _ => Ok(Some("user-data".into())),
        }
    }

    fn instance_id(&self, machine: &Machine) -> Option<String> {
        Some(
            machine
                .spec
                .provider_id
                .as_ref()?
                .strip_prefix("toy://")?
                .into(),
        )
    }

    fn status(&self, _: &Machine, instance: &Instance) -> Value {
        json!({"instanceId": instance.id, "instanceState": instance.state.as_str()})
    }
}

pub(super) struct Server {
    pub(super) instance: Instance,
    region: String,
    ended: Option<Timestamp>,
    /// Whether the cloud has forgotten it.
    pub(super) vanished: bool,
}

#[derive(Default)]
pub(super) struct Cloud {
    pub(super) servers: Vec<Server>,
    /// Seconds before a new instance shows.
    pub(super) lag: i64,
    /// Whether a terminated instance stops showing at once.
    pub(super) forgetful: bool,
    /// The calls that fail, by name, and how.
    pub(super) faults: Vec<(&'static str, Error)>,
    /// The name of every call so far.
    pub(super) calls: Vec<&'static str>,
    /// The instances that are in a load balancer.
    pub(super) attached: BTreeSet<String>,
}

pub(super) fn passing(reason: Reason) -> Error {
    Error::Passing(reason, format!("the cloud says {reason:?}"))
}

impl Cloud {
    pub(super) fn alive(&self) -> usize {
        self.servers
            .iter()
            .filter(|it| it.ended.is_none() && !it.vanished)
            .count()
    }

    pub(super) fn count(&self, call: &str) -> usize {
        self.calls.iter().filter(|it| **it == call).count()
    }

    /// Instances take 20 seconds to start, and 10 to end.
    pub(super) fn tick(&mut self, now: Timestamp) {
        for server in &mut self.servers {
            let since = |time| now.duration_since(time).as_secs();
            server.instance.state = match server.ended {
                Some(ended) if since(ended) >= 10 => State::Terminated,
                Some(_) => State::ShuttingDown,
                None if since(server.instance.launched) >= 20 => State::Running,
                None => State::Pending,
            };
            server.vanished |= self.forgetful && server.instance.state == State::Terminated;
        }
    }

    pub(super) fn launch(&mut self, region: &str, launch: &Launch, now: Timestamp) -> Instance {
        if let Some(earlier) = self
            .servers
            .iter()
            .find(|it| it.instance.token == launch.token && it.region == region)
        {
            return earlier.instance.clone();
        }
        let (number, id) = (self.servers.len(), format!("i-{}", self.servers.len()));
        let address = |type_: &str, address| NodeAddress {
            type_: type_.into(),
            address,
        };
        let instance = Instance {
            provider_id: format!("toy://{id}"),
            token: launch.token.clone(),
            tags: launch.tags.clone(),
            launched: now,
            zone: "a".into(),
            addresses: vec![
                address("InternalIP", format!("10.0.0.{number}")),
                address("InternalDNS", id.clone()),
            ],
            id,
            ..Instance::default()
        };
        self.servers.push(Server {
            instance: instance.clone(),
            region: region.into(),
            ended: None,
            vanished: false,
        });
        instance
    }

    pub(super) fn answer(&mut self, access: &Access, call: &Call, now: Timestamp) -> Outcome {
        let name = match call {
            Call::Survey(..) => "find",
            Call::Launch(..) => "launch",
            Call::Attach(..) => "attach",
            Call::Detach(..) => "detach",
            Call::Terminate(_) => "terminate",
            Call::Capacity(..) => "capacity",
        };
        self.calls.push(name);
        if let Some((_, error)) = self.faults.iter().find(|it| it.0 == name) {
            return Outcome::Failed(error.clone());
        }
        if access.region == "nowhere" {
            return Outcome::Failed(passing(Reason::NoAnswer));
        }
        let lag = SignedDuration::from_secs(self.lag);
        let mut shown = self.servers.iter_mut().filter(|it| {
            it.region == access.region && !it.vanished && it.instance.launched + lag <= now
        });
        match call {
            Call::Survey(_, cluster, ids) => {
                let ours = |it: &Instance| it.tags.get(CLUSTER_TAG) == Some(cluster);
                let found: Vec<_> = shown
                    .map(|it| it.instance.clone())
                    .filter(|it| ours(it) || ids.contains(&it.id))
                    .collect();
                if ids
                    .iter()
                    .any(|id| !found.iter().any(|it| it.id == *id && ours(it)))
                {
                    self.calls.push("find");
                }
                return Outcome::Instances(found);
            }
            Call::Launch(_, launch) => {
                return Outcome::Instances(vec![self.launch(&access.region, launch, now)]);
            }
            Call::Attach(_, instance) => drop(self.attached.insert(instance.id.clone())),
            Call::Detach(_, instance) => drop(self.attached.remove(&instance.id)),
            Call::Terminate(id) => {
                if let Some(server) = shown.find(|it| it.instance.id == *id) {
                    server.ended.get_or_insert(now);
                }
            }
            Call::Capacity(..) => {
                return Outcome::Capacity(Some(Capacity {
                    cpus: 4,
                    memory_mib: 8192,
                    gpus: 0,
                    architecture: "arm64".into(),
                }));
            }
        }
        Outcome::Done
    }
}
