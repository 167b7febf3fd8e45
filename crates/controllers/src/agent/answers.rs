//! Answers the controller's queries for versions. That changes nothing on the machine.

use jiff::{SignedDuration, Timestamp};
use millwright_api::packages::Versions;
use millwright_api::resolution::{Answer, Query, QuerySubject};
use millwright_api::{keys, stored};
use millwright_reconcile::time::later;

use super::{Action, Planner, truncate_reason};
use crate::NodeEdit;

const RETRY_DELAY: SignedDuration = SignedDuration::from_mins(1);
/// How often a tag is looked up.
const IMAGE_INTERVAL: SignedDuration = SignedDuration::from_mins(10);

/// This process's latest answers, each with the time at which it is to be found anew, if it is.
#[derive(Clone, Debug, Default)]
pub(super) struct Answers(Vec<(Answer, Option<Timestamp>)>);

impl Answers {
    pub(super) fn record(
        &mut self,
        query: &Query,
        result: Result<Versions, String>,
        now: Timestamp,
    ) {
        let delay = match (&result, &query.subject) {
            (Err(_), _) => Some(RETRY_DELAY),
            (_, QuerySubject::Image(_)) => Some(IMAGE_INTERVAL),
            _ => None,
        };
        let kind = std::mem::discriminant;
        self.0
            .retain(|(other, _)| kind(&other.query.subject) != kind(&query.subject));
        let (query, result) = (
            query.clone(),
            result.map_err(|why| truncate_reason(&why).into()),
        );
        self.0.push((
            Answer { query, result },
            delay.map(|delay| later(now, delay)),
        ));
    }
}

impl Planner<'_> {
    pub(super) fn answer_queries(&mut self) {
        let (snapshot, mut answers, mut outdated) = (self.snapshot, Vec::new(), None);
        let Some(node) = snapshot.node() else { return };
        for query in node.version_queries() {
            let mut known = snapshot.answers.0.iter();
            let Some((answer, due)) = known.find(|(answer, _)| answer.query == query) else {
                return self.plan.action = Some(Action::Resolve(query));
            };
            answers.push(answer);
            if let Some(due) = due.filter(|due| self.reached(*due))
                && outdated
                    .as_ref()
                    .is_none_or(|(earliest, _)| due < *earliest)
            {
                outdated = Some((due, query));
            }
        }
        let mut edit = NodeEdit::default();
        match answers.is_empty() {
            true => edit.unset(keys::VERSION_ANSWERS),
            false => edit.set(keys::VERSION_ANSWERS, stored::encode(&answers)),
        };
        // A lookup may take longer than another's answer lasts, so what is known is said first.
        match outdated.filter(|_| !edit.changes(node)) {
            Some((_, query)) => self.plan.action = Some(Action::Resolve(query)),
            None => self.edit(node, &edit),
        }
    }
}
