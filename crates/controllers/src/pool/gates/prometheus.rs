//! The gates that ask Prometheus. It is asked only while a node lacks the target or a restart, or a canary soaks.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use millwright_api::gate::{Gate, PrometheusGate};
use millwright_api::text::{first_few, printable, shortened};
use millwright_reconcile::Call;
use millwright_reconcile::time::later;

use super::{Builder, Closed, Policy};

const INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// An answer counts for so long after its question.
const LIFETIME: SignedDuration = SignedDuration::from_secs(30);

/// A question to Prometheus.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PrometheusQuery(pub PrometheusGate);

/// The names of the series that it has found, or why it could not be asked.
type Reply = Result<Vec<String>, String>;

impl Call for PrometheusQuery {
    type Reply = Reply;
}

#[derive(Clone, Debug, Default)]
pub(in crate::pool) struct Verdicts {
    /// Each with the time of its question.
    answered: BTreeMap<PrometheusGate, (Timestamp, Reply)>,
    in_flight: BTreeMap<PrometheusGate, Timestamp>,
}

impl Verdicts {
    pub(in crate::pool) fn begin(&mut self, query: &PrometheusQuery, now: Timestamp) {
        self.answered
            .retain(|_, (asked, _)| now < later(*asked, LIFETIME));
        self.in_flight.insert(query.0.clone(), now);
    }

    pub(in crate::pool) fn record(&mut self, query: &PrometheusQuery, reply: Reply) {
        if let Some(asked) = self.in_flight.remove(&query.0) {
            self.answered.insert(query.0.clone(), (asked, reply));
        }
    }
}

fn answers<'p, 's>(
    policy: &Policy<'p>,
    builder: &Builder<'s>,
) -> impl Iterator<Item = (&'p Gate, &'p PrometheusGate, Option<&'s (Timestamp, Reply)>)> + use<'p, 's>
{
    let (answered, now) = (&builder.snapshot.gates.verdicts.answered, builder.now);
    policy.gates().filter_map(move |gate| {
        let query = gate.prometheus.as_ref()?;
        let answer = answered
            .get(query)
            .filter(|(asked, _)| (*asked..later(*asked, LIFETIME)).contains(&now));
        Some((gate, query, answer))
    })
}

fn named(series: &[String]) -> String {
    first_few(
        series.iter().map(|name| printable(&shortened(name, 100))),
        3,
        ", ",
    )
}

/// Keeps the answers current. Returns why no node may start, if none may.
pub(in crate::pool) fn ask(policy: &Policy, builder: &mut Builder) -> Option<Closed> {
    let mut closed = Vec::new();
    for (gate, query, answer) in answers(policy, builder) {
        let (call, is_asked) = (
            PrometheusQuery(query.clone()),
            builder
                .snapshot
                .gates
                .verdicts
                .in_flight
                .contains_key(query),
        );
        if !is_asked
            && answer.is_none_or(|(asked, _)| builder.reached(later(*asked, INTERVAL)))
            && !builder.plan.calls.contains(&call)
        {
            builder.plan.calls.push(call);
        }
        closed.extend(match answer.map(|answer| &answer.1) {
            None => Some(Closed::Unknown),
            Some(Ok(series)) if series.is_empty() => None,
            Some(Ok(series)) => Some(Closed::at(
                gate,
                &format!("is closed while Prometheus has {}", named(series)),
            )),
            Some(Err(why)) => Some(Closed::at(
                gate,
                &format!("cannot be asked: {}", printable(&shortened(why, 300))),
            )),
        });
    }
    closed
        .into_iter()
        .min_by_key(|closed| *closed == Closed::Unknown)
}

/// What follows a canary's name, if a gate has fired since this time.
pub(in crate::pool) fn firing(
    since: Timestamp,
    policy: &Policy,
    builder: &Builder,
) -> Option<String> {
    answers(policy, builder).find_map(|(gate, _, answer)| match answer? {
        (asked, Ok(series)) if *asked >= since && !series.is_empty() => Some(format!(
            "was in its soak when the gate {} fired with {}",
            gate.name,
            named(series)
        )),
        _ => None,
    })
}
