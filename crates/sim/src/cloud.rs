//! A cloud in memory, whose answers lag. As in EC2, a token holds within one zone only, and is bound
//! to its first request, even one that finds no capacity.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::NodeAddress;

use millwright_api::machine::Machine;
use millwright_controllers::machine::{Answer, Call, CloudReply};
use millwright_provider::{
    Access, Account, CLUSTER_TAG, Capacity, Context, Error, FieldError, Instance, Launch,
    MACHINE_TAG, ProviderSpec, Reason, Retirement, Sensitive, State,
};
use serde_json::{Map, Value};

/// How long an instance takes to start, and to end.
pub(crate) const STARTING: SignedDuration = SignedDuration::from_secs(20);
const ENDING: SignedDuration = SignedDuration::from_secs(10);

/// Reads provider specs of the kind `Toy`, which have a `region`, and may have a `zone` and a `size`
/// that is not `odd`.
#[derive(Debug)]
pub(crate) struct Toy;

impl ProviderSpec for Toy {
    fn kind(&self) -> &'static str {
        "Toy"
    }

    fn account(&self, machine: &Machine, _: Context) -> Result<Account, FieldError> {
        let region = machine.spec.provider_spec.value["region"].as_str();
        let missing = || FieldError::invalid("region", "is missing");
        Ok(Account {
            region: region.ok_or_else(missing)?.into(),
            credentials: Some("credentials".into()),
        })
    }

    fn validate(&self, machine: &Machine) -> Vec<FieldError> {
        let is_odd = machine.spec.provider_spec.value["size"] == "odd";
        Vec::from_iter(is_odd.then(|| FieldError::invalid("size", "is odd")))
    }

    fn fallback(&self, value: &Value, fields: &Map<String, Value>) -> Result<Value, FieldError> {
        let mut value = value.clone();
        for (name, field) in fields {
            if name != "size" && name != "zone" {
                return Err(FieldError::invalid(name, "cannot be changed"));
            }
            value[name] = field.clone();
        }
        Ok(value)
    }

    fn user_data_secret(&self, machine: &Machine) -> Option<String> {
        let named = machine.spec.provider_spec.value["userData"].as_str();
        Some(named.unwrap_or("user-data").into())
    }

    fn instance_id(&self, machine: &Machine) -> Option<String> {
        let id = machine.spec.provider_id.as_ref()?;
        id.strip_prefix("toy://").map(Into::into)
    }
}

fn size(launch: &Launch) -> &str {
    let size = launch.machine.spec.provider_spec.value["size"].as_str();
    size.unwrap_or_default()
}

fn zone(launch: &Launch) -> &str {
    let zone = launch.machine.spec.provider_spec.value["zone"].as_str();
    zone.unwrap_or("a")
}

/// What the cloud says of a size that it does not launch now.
fn refusal(size: &str, now: Timestamp) -> Option<Error> {
    match size {
        "rare" => Some(transient(Reason::Capacity)),
        "scarce" if now.as_second() / 20 % 2 == 0 => Some(transient(Reason::Capacity)),
        "huge" => Some(transient(Reason::Quota)),
        "unknown" => Some(FieldError::invalid("size", "is not offered").into()),
        _ => None,
    }
}

/// An instance as it really is.
#[derive(Clone, Debug)]
pub struct Server {
    pub(crate) instance: Instance,
    pub(crate) region: String,
    ended: Option<Timestamp>,
    /// Whether the cloud has forgotten it.
    pub vanished: bool,
    /// Whether it is switched off.
    pub is_stopped: bool,
}

impl Server {
    /// Whether it costs money.
    pub fn is_alive(&self) -> bool {
        self.ended.is_none() && !self.vanished
    }

    /// The UID of the Machine that it was launched for.
    pub(crate) fn owner(&self) -> &str {
        let tag = self.instance.tags.get(MACHINE_TAG);
        tag.map_or("", String::as_str)
    }

    fn has_token(&self, region: &str, launch: &Launch) -> bool {
        let Instance {
            token, zone: own, ..
        } = &self.instance;
        *token == launch.token && self.region == region && own == zone(launch)
    }

    fn state(&self, now: Timestamp) -> State {
        match self.ended {
            Some(ended) if ended + ENDING <= now => State::Terminated,
            Some(_) => State::ShuttingDown,
            None if self.is_stopped => State::Stopped,
            None if self.instance.launched + STARTING <= now => State::Running,
            None => State::Pending,
        }
    }

    fn described(&self, now: Timestamp) -> Instance {
        Instance {
            state: self.state(now),
            ..self.instance.clone()
        }
    }
}

/// The cloud. No region answers to the name `nowhere`. It never has the size `rare`, has `scarce`
/// half of the time, has no quota for `huge`, and does not offer `unknown`.
#[derive(Clone, Debug, Default)]
pub struct Cloud {
    /// Every instance that there has ever been, in the order of their launch.
    pub servers: Vec<Server>,
    /// Seconds before a new instance shows.
    pub lag: i64,
    /// Whether a terminated instance stops showing at once.
    pub forgetful: bool,
    /// The calls that fail, by name, and how.
    pub faults: Vec<(&'static str, Error)>,
    /// The instances that are in a load balancer.
    pub attached: BTreeSet<String>,
    /// The retirements that it has scheduled.
    pub retirements: Vec<Retirement>,
    /// By region, zone and token, the provider spec and the user data that were first requested.
    launch_requests: BTreeMap<[String; 3], (Value, Sensitive)>,
}

/// A transient error.
pub fn transient(reason: Reason) -> Error {
    Error::Transient(reason, format!("the cloud says {reason:?}"))
}

/// What a provider's method for this call is named.
pub(crate) fn name(call: &Call) -> &'static str {
    match call {
        Call::List(..) => "find",
        Call::Launch(..) => "launch",
        Call::Attach(..) => "attach",
        Call::Detach(..) => "detach",
        Call::Terminate(_) => "terminate",
        Call::Release(_) => "release",
        Call::Capacity(..) => "capacity",
        Call::Retirements(_) => "retirements",
    }
}

impl Cloud {
    /// How many instances cost money.
    pub fn alive(&self) -> usize {
        self.servers.iter().filter(|it| it.is_alive()).count()
    }

    /// The user data of each request, by its token.
    pub fn user_data(&self) -> impl Iterator<Item = &[u8]> {
        self.launch_requests.values().map(|it| &*it.1.0)
    }

    /// Launches an instance, unless the token has done so in this zone.
    pub(crate) fn launch(&mut self, region: &str, launch: &Launch, now: Timestamp) -> Instance {
        let is_earlier = |it: &&Server| it.has_token(region, launch);
        if let Some(earlier) = self.servers.iter().find(is_earlier) {
            return earlier.described(now);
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
            zone: zone(launch).into(),
            instance_type: size(launch).into(),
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
            is_stopped: false,
        });
        instance
    }

    fn shows(&self, server: &Server, region: &str, now: Timestamp) -> bool {
        let is_forgotten = self.forgetful && server.state(now) == State::Terminated;
        let has_appeared = server.instance.launched + SignedDuration::from_secs(self.lag) <= now;
        server.region == region && has_appeared && !server.vanished && !is_forgotten
    }

    pub(crate) fn answer(&mut self, access: &Access, call: &Call, now: Timestamp) -> CloudReply {
        let fault = self.faults.iter().find(|it| it.0 == name(call));
        let fault = fault.map(|it| it.1.clone());
        if let (Call::Launch(_, launch), None | Some(Error::Transient(Reason::Capacity, _))) =
            (call, &fault)
        {
            let request = (
                launch.machine.spec.provider_spec.value.clone(),
                launch.user_data.clone(),
            );
            let first = self
                .launch_requests
                .entry([&access.region, zone(launch), &launch.token].map(Into::into));
            if *first.or_insert_with(|| request.clone()) != request {
                return Err(transient(Reason::TokenSpent));
            }
            // A request that has launched needs no more capacity.
            if self
                .servers
                .iter()
                .any(|it| it.has_token(&access.region, launch))
            {
                return Ok(Answer::Instances(vec![self.launch(
                    &access.region,
                    launch,
                    now,
                )]));
            }
        }
        if let Some(error) = fault {
            return Err(error);
        }
        if access.region == "nowhere" {
            return Err(transient(Reason::NoAnswer));
        }
        let is_shown = |it: &Server| self.shows(it, &access.region, now);
        match call {
            Call::List(_, cluster, ids) => {
                let is_asked = |it: &Instance| {
                    it.tags.get(CLUSTER_TAG) == Some(cluster) || ids.contains(&it.id)
                };
                let found = self.servers.iter();
                let found = found.filter(|it| is_shown(it) && is_asked(&it.instance));
                return Ok(Answer::Instances(
                    found.map(|it| it.described(now)).collect(),
                ));
            }
            Call::Launch(_, launch) => {
                if let Some(error) = refusal(size(launch), now) {
                    return Err(error);
                }
                return Ok(Answer::Instances(vec![self.launch(
                    &access.region,
                    launch,
                    now,
                )]));
            }
            Call::Attach(_, instance) => drop(self.attached.insert(instance.id.clone())),
            Call::Detach(_, instance) => drop(self.attached.remove(&instance.id)),
            // An instance that does not show yet is not found, which counts as success.
            Call::Terminate(id) => {
                let is_it = |it: &Server| it.instance.id == *id && is_shown(it);
                if let Some(index) = self.servers.iter().position(is_it) {
                    self.servers[index].ended.get_or_insert(now);
                }
            }
            Call::Release(id) => {
                for server in self.servers.iter_mut().filter(|it| it.instance.id == *id) {
                    server
                        .instance
                        .tags
                        .retain(|key, _| key != CLUSTER_TAG && key != MACHINE_TAG);
                }
            }
            Call::Retirements(_) => return Ok(Answer::Retirements(self.retirements.clone())),
            Call::Capacity(..) => {
                return Ok(Answer::Capacity(Some(Capacity {
                    cpus: 4,
                    memory_mib: 8192,
                    gpus: 0,
                    architecture: "arm64".into(),
                })));
            }
        }
        Ok(Answer::Done)
    }
}
