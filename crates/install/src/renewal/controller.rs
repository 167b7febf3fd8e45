//! The controller that renews an install's certificates, and replaces a token that user data has held.
//!
//! A renewal is worked out once and then written in order, one object at a time. One that is cut
//! short leaves every certificate trusted, since the CA keeps its key.

use std::collections::{BTreeMap, VecDeque};
use std::convert::Infallible;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use millwright_api::keys::NAMESPACE;
use millwright_api::kinds::Kind;
use millwright_generate::Tokens;
use millwright_reconcile::time::later;
use millwright_reconcile::{
    Controller, JsonObject, Outcome, Plan, PlanBuilder, Request, RequestError, RetryTracker, Scope,
    Store, Stores, Verb, Watch,
};
use serde_json::{Value, json};

use super::{Error, SECRETS, TRUST_STORES, is_empty_placeholder, renewed};
use crate::object::identify;

/// Certificates are renewed a year before their end, so a check each day is plenty.
const INTERVAL: SignedDuration = SignedDuration::from_hours(24);

/// Renews what `millwright install` has issued. Where nothing is installed, it only watches.
pub struct RenewalController {
    secrets: Stores<Secret>,
    trust_stores: BTreeMap<Kind, Store<JsonObject>>,
    retries: RetryTracker,
    new_token: fn() -> Option<Tokens>,
    /// The writes that are left, of the token and of the certificates.
    queues: [VecDeque<Write>; 2],
    /// The writes that were made.
    done: Vec<Write>,
}

struct Write {
    request: Request,
    /// The object that it replaces.
    before: Value,
}

impl RenewalController {
    /// `new_token` gives a random token, or `None` if the system has no randomness.
    pub fn new(new_token: fn() -> Option<Tokens>) -> Self {
        Self {
            secrets: Stores::default(),
            trust_stores: BTreeMap::new(),
            retries: RetryTracker::default(),
            new_token,
            queues: Default::default(),
            done: Vec::new(),
        }
    }

    /// `None` until it has been listed.
    fn secret(&self, name: &str) -> Option<Option<&Secret>> {
        let store = self.secrets.complete(&Scope::named(NAMESPACE, name))?;
        Some(store.iter().next())
    }

    fn has_certificates(&self) -> bool {
        SECRETS
            .iter()
            .any(|name| self.secret(name).flatten().is_some())
    }

    /// What holds a certificate, in the order in which it is renewed. `None` until all is listed.
    fn certificates(&self) -> Option<Vec<Value>> {
        let mut stored = Vec::new();
        for (kind, ..) in TRUST_STORES.into_iter().filter(|_| self.has_certificates()) {
            let store = self
                .trust_stores
                .get(&kind)
                .filter(|store| store.is_complete())?;
            for JsonObject(object) in store.iter() {
                // The items of a list do not say what kind they are.
                let mut object = object.clone();
                object["apiVersion"] = json!(kind.api_version());
                object["kind"] = json!(kind.name());
                stored.push(object);
            }
        }
        for name in SECRETS {
            stored.extend(self.secret(name)?.map(|secret| json!(secret)));
        }
        Some(stored)
    }

    fn replaced_token(&self, now: Timestamp) -> Result<Option<Value>, Error> {
        let Some(secret) = self.secret(Tokens::NAME).flatten() else {
            return Ok(None);
        };
        // The settings controller reports a Secret that is malformed.
        let earlier = Tokens::read(secret).ok().filter(Tokens::is_exposed);
        if earlier.is_none() && !is_empty_placeholder(&json!(secret)) {
            return Ok(None);
        }
        let next = (self.new_token)().ok_or(Error::NoRandomness)?;
        let next = match earlier {
            Some(earlier) => next
                .succeeding(earlier, Tokens::UPGRADE_GRACE, now)
                .to_secret(),
            None => next.to_secret(),
        };
        let mut secret = secret.clone();
        secret
            .data
            .get_or_insert_default()
            .extend(next.data.into_iter().flatten());
        Ok(Some(json!(secret)))
    }

    /// The writes that turn some of the `stored` objects into the `changed` ones.
    fn writes(
        &self,
        stored: &[Value],
        changed: Vec<Value>,
        errors: &mut Vec<Error>,
    ) -> VecDeque<Write> {
        let mut writes = VecDeque::new();
        for after in changed {
            let mut object = identify(&after);
            let before = stored.iter().find(|stored| identify(stored) == object);
            let before = before.cloned().unwrap_or_default();
            // A tool that keeps an object as it is in Git must not be answered for ever.
            let is_same = |earlier: &Write| {
                identify(&earlier.before) == object
                    && ["/data", "/webhooks", "/metadata/uid"]
                        .iter()
                        .all(|field| earlier.before.pointer(field) == before.pointer(field))
            };
            if self.done.iter().any(is_same) {
                errors.push(Error::Reverted(object.clone().into()));
                // The other writes would hand out a certificate that is never stored.
                if object.kind == Kind::Secret {
                    return VecDeque::new();
                }
                continue;
            }
            object.resource_version = before["metadata"]["resourceVersion"]
                .as_str()
                .unwrap_or_default()
                .into();
            let request = Request::new(Verb::Update, object, after);
            writes.push_back(Write { request, before });
        }
        writes
    }
}

impl Controller for RenewalController {
    const NAME: &'static str = "renewal";
    type Call = Infallible;

    fn watches() -> Vec<Watch<Self>> {
        let secrets = Watch::<Self>::on_demand::<Secret, _>(|this| &mut this.secrets);
        let trust_stores = TRUST_STORES.map(|(kind, namespace, name)| {
            let (namespace, name) = (namespace.map(Into::into), name.into());
            Watch::<Self>::json(kind, |this| &mut this.trust_stores)
                .scope(Scope::Named { namespace, name })
                .when(Self::has_certificates)
        });
        Vec::from_iter(
            [secrets.within(secret_scopes())]
                .into_iter()
                .chain(trust_stores),
        )
    }

    fn retries(&mut self) -> &mut RetryTracker {
        &mut self.retries
    }

    fn plan(&mut self, now: Timestamp) -> Plan {
        let certificates = self.certificates();
        let is_partial = certificates.is_none() || self.retries.in_flight().next().is_some();
        let mut errors = Vec::new();
        if let Some(certificates) = certificates.filter(|_| !is_partial) {
            let token = self
                .secret(Tokens::NAME)
                .flatten()
                .map(|secret| json!(secret));
            for (index, stored) in [Vec::from_iter(token), certificates].iter().enumerate() {
                // Each certificate that is issued is another, so a renewal goes on while it can.
                let queue = &self.queues[index];
                if !queue.is_empty() && queue.iter().all(|write| stored.contains(&write.before)) {
                    continue;
                }
                let changed = match index {
                    0 => self.replaced_token(now).map(Vec::from_iter),
                    _ => renewed(stored, now),
                };
                let changed = changed.map_err(|error| errors.push(error));
                self.queues[index] = self.writes(stored, changed.unwrap_or_default(), &mut errors);
            }
        }
        let mut builder = PlanBuilder::new(&self.retries, now);
        builder.plan.is_partial = is_partial;
        builder.reached(later(now, INTERVAL));
        for scope in secret_scopes() {
            builder.watch(Kind::Secret, scope);
        }
        for error in errors {
            builder.report(format!("a renewal has failed: {error}"));
        }
        for Write { request, .. } in self.queues.iter().filter_map(VecDeque::front) {
            builder.send(
                request
                    .clone()
                    .with_log(format!("renewed {}", request.object)),
            );
        }
        builder.plan
    }

    fn record(&mut self, request: &Request, outcome: &Outcome, _: Timestamp, _: Timestamp) {
        if outcome.is_success() || *outcome == Outcome::Failed(RequestError::NoOp) {
            for queue in &mut self.queues {
                self.done
                    .extend(queue.pop_front_if(|write| write.request == *request));
            }
        }
    }
}

fn secret_scopes() -> impl Iterator<Item = Scope> {
    let names = SECRETS.into_iter().chain([Tokens::NAME]);
    names.map(|name| Scope::named(NAMESPACE, name))
}

#[cfg(test)]
mod tests {
    use millwright_reconcile::Reconciler;

    use super::super::tests::{installed, year};
    use super::*;

    /// Runs the controller until it is at rest, and returns what it wrote and what it reports.
    fn settle(
        reconciler: &mut Reconciler<RenewalController>,
        stored: &mut [Value],
        now: Timestamp,
    ) -> (Vec<String>, Plan) {
        let mut written = Vec::new();
        for round in 0..10 {
            for kind in TRUST_STORES
                .map(|(kind, ..)| kind)
                .into_iter()
                .chain([Kind::Secret])
            {
                let objects = stored.iter().filter(|object| object["kind"] == kind.name());
                reconciler.list(kind, &Vec::from_iter(objects.cloned()), now);
            }
            let mut plan = reconciler.plan(now);
            let Some(step) = plan.steps.pop() else {
                if plan.is_partial {
                    continue;
                }
                return (written, plan);
            };
            let id = identify(&step.request.body);
            let object = stored
                .iter_mut()
                .find(|object| identify(object) == id)
                .unwrap();
            *object = step.request.body.clone();
            object["metadata"]["resourceVersion"] = json!(round.to_string());
            reconciler.begin(&step.request, now);
            reconciler.finish(&step.request, Ok(object.clone()), now);
            written.push(id.name);
        }
        panic!("the controller does not come to rest: {written:?}");
    }

    #[test]
    fn each_object_is_written_once_and_not_again_if_it_is_put_back() {
        let (now, before) = (year(2049), installed());
        let mut reconciler = Reconciler::new(RenewalController::new(|| None));
        let mut stored = before.clone();
        let (written, plan) = settle(&mut reconciler, &mut stored, now);
        assert!(
            written
                .into_iter()
                .eq(before.iter().map(|object| identify(object).name))
        );
        assert!(plan.findings.is_empty() && plan.wake.is_some());

        for index in [0, 2] {
            stored[index] = before[index].clone();
            let (written, plan) = settle(&mut reconciler, &mut stored, now);
            let name = identify(&before[index]).name;
            assert_eq!(written, [""; 0]);
            assert!(
                plan.findings.iter().any(|finding| finding.contains(&name)),
                "{name}"
            );
        }
    }
}
