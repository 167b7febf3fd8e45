//! What is in flight and what has failed. Neither is tried again at once, so nothing can spin.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::{SignedDuration, Timestamp};

use crate::time::later;
use crate::{ObjectRef, Operation, Outcome, Plan, Request, RequestError, Subject};

/// How long a failure is remembered once nobody tries again.
const MEMORY: SignedDuration = SignedDuration::from_mins(10);

/// How the delay grows, which doubles with each failure.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: SignedDuration,
    longest: SignedDuration,
    has_jitter: bool,
}

impl Backoff {
    /// For a failed request. The limit is short, so that a wait ends soon after its cause.
    pub const REQUEST: Self = Self::from_millis(250, 5_000);
    /// An object whose create got no reply must have time to show in the watch.
    const GENERATED_NAME: Self = Self::from_millis(2_000, 60_000).with_jitter();
    /// After a conflict the watch brings the newer object, and this bounds the wait if it does not.
    /// A watch lags most when the API server is busy, which is the worst time to ask it again.
    const CONFLICT: Self = Self::from_millis(1_000, 30_000);
    /// Whatever undid a write is likely to undo the very same one again.
    const NO_OP: Self = Self::from_millis(5_000, 600_000);

    /// With this first and this longest delay.
    pub const fn from_millis(first: i64, longest: i64) -> Self {
        Self {
            first: SignedDuration::from_millis(first),
            longest: SignedDuration::from_millis(longest),
            has_jitter: false,
        }
    }

    /// Shortens each delay by up to a quarter, so that what fails together is not retried together.
    pub const fn with_jitter(mut self) -> Self {
        self.has_jitter = true;
        self
    }
}

/// A run of failures of one subject.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure<E = RequestError> {
    /// The latest error.
    pub error: E,
    /// When the first failure was.
    pub since: Timestamp,
    /// When the next attempt is due.
    pub next: Timestamp,
    delay: SignedDuration,
}

impl<E> Failure<E> {
    /// One more failure. `subject` only seeds the jitter.
    pub fn after(
        earlier: Option<&Self>,
        subject: &impl Hash,
        error: E,
        backoff: Backoff,
        now: Timestamp,
    ) -> Self {
        let delay = earlier.map_or(backoff.first, |earlier| earlier.delay * 2);
        let delay = delay.clamp(backoff.first, backoff.longest);
        let mut jitter = SignedDuration::ZERO;
        if backoff.has_jitter {
            let mut hasher = DefaultHasher::new();
            (subject, now).hash(&mut hasher);
            jitter = delay * i32::from(hasher.finish() as u8) / 1024;
        }
        Self {
            error,
            since: earlier.map_or(now, |earlier| earlier.since),
            next: later(now, delay - jitter),
            delay,
        }
    }
}

/// A write that is pointless to repeat for now.
#[derive(Clone, Debug, PartialEq)]
enum Pointless {
    /// Any write that rests on this version, which is out of date.
    Conflict(ObjectRef),
    /// This very write, which was undone.
    NoOp(Box<Request>),
}

impl Pointless {
    fn covers(&self, request: &Request) -> bool {
        match self {
            Self::Conflict(object) => *object == request.object,
            Self::NoOp(undone) => **undone == *request,
        }
    }
}

/// By subject `S`, what is in flight and what has failed with an error `E`.
#[derive(Clone, Debug)]
pub struct RetryTracker<S = Subject, E = RequestError> {
    /// Since when, and how many.
    in_flight: BTreeMap<S, (Timestamp, usize)>,
    failures: BTreeMap<S, Failure<E>>,
    pointless: BTreeMap<S, Failure<Pointless>>,
}

impl<S, E> Default for RetryTracker<S, E> {
    fn default() -> Self {
        Self {
            in_flight: BTreeMap::new(),
            failures: BTreeMap::new(),
            pointless: BTreeMap::new(),
        }
    }
}

impl<S: Clone + Hash + Ord, E: PartialEq> RetryTracker<S, E> {
    /// Notes that an attempt is in flight.
    pub fn begin(&mut self, subject: S, now: Timestamp) {
        self.in_flight.entry(subject).or_insert((now, 0)).1 += 1;
    }

    /// Notes that an attempt has succeeded.
    pub fn succeed(&mut self, subject: &S) {
        self.end(subject);
        self.failures.remove(subject);
        self.pointless.remove(subject);
    }

    /// Notes that an attempt has failed. Returns whether the error differs from the last one.
    pub fn fail(&mut self, subject: S, error: E, backoff: Backoff, now: Timestamp) -> bool {
        self.end(&subject);
        let earlier = self.failures.get(&subject);
        let is_new = earlier.is_none_or(|earlier| earlier.error != error);
        let failure = Failure::after(earlier, &subject, error, backoff, now);
        self.failures.insert(subject, failure);
        is_new
    }

    fn end(&mut self, subject: &S) {
        match self.in_flight.get_mut(subject) {
            Some((_, count)) if *count > 1 => *count -= 1,
            _ => drop(self.in_flight.remove(subject)),
        }
    }

    /// How the last attempt failed, if it did.
    pub fn failure(&self, subject: &S) -> Option<&Failure<E>> {
        self.failures.get(subject)
    }

    /// Whether the last attempt of any subject has failed.
    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    /// Why the last attempt failed, if it did.
    pub fn error(&self, subject: &S) -> Option<&E> {
        self.failure(subject).map(|failure| &failure.error)
    }

    /// The subjects that are in flight.
    pub fn in_flight(&self) -> impl Iterator<Item = &S> {
        self.in_flight.keys()
    }

    /// Since when the subject is in flight, if it is.
    pub fn in_flight_since(&self, subject: &S) -> Option<Timestamp> {
        self.in_flight.get(subject).map(|(since, _)| *since)
    }

    /// Whether an attempt may have an effect that no store shows yet: it is in flight, or it failed
    /// and only its reply may have been lost.
    pub fn is_uncertain(&self, subject: &S) -> bool {
        self.in_flight.contains_key(subject) || self.failures.contains_key(subject)
    }

    /// Whether the subject is neither in flight nor backing off. If it is backing off, `wake` is
    /// brought forward to the end of that.
    pub fn is_due(&self, subject: &S, now: Timestamp, wake: &mut Option<Timestamp>) -> bool {
        let has_waited = |failure: &Failure<E>| crate::time::reached(failure.next, now, wake);
        !self.in_flight.contains_key(subject) && self.failure(subject).is_none_or(has_waited)
    }

    /// Makes every failed subject due, because something has changed that may have been the cause.
    pub fn retry_now(&mut self, now: Timestamp) {
        for failure in self.failures.values_mut() {
            failure.next = failure.next.min(now);
        }
    }

    /// Forgets the failures of all other subjects. Returns whether there were any.
    pub fn retain(&mut self, is_kept: impl Fn(&S) -> bool) -> bool {
        let before = self.failures.len();
        self.failures.retain(|subject, _| is_kept(subject));
        self.pointless.retain(|subject, _| is_kept(subject));
        self.failures.len() < before
    }

    /// Forgets what has long been due, and was not tried again.
    pub fn expire(&mut self, now: Timestamp) {
        let is_recent = |next| later(next, MEMORY) > now;
        self.pointless.retain(|_, hold| is_recent(hold.next));
        self.failures.retain(|subject, failure| {
            is_recent(failure.next) || self.pointless.contains_key(subject)
        });
    }
}

impl RetryTracker {
    /// Takes in how a request went. Returns why it failed, unless it failed so the last time too.
    pub fn record(
        &mut self,
        request: &Request,
        outcome: &Outcome,
        now: Timestamp,
    ) -> Option<RequestError> {
        let subject = request.subject();
        let error = match outcome {
            Outcome::Stale(error) => {
                let conflict = Pointless::Conflict(request.object.clone());
                let is_repeated = self.hold(&subject, conflict, Backoff::CONFLICT, now);
                // The watch has had time to show that the object is gone, so something else is.
                if !(is_repeated && error.is_not_found()) {
                    self.end(&subject);
                    self.failures.remove(&subject);
                    return None;
                }
                error
            }
            Outcome::Failed(error) => {
                if *error == RequestError::NoOp {
                    let undone = Pointless::NoOp(request.clone().into());
                    self.hold(&subject, undone, Backoff::NO_OP, now);
                }
                error
            }
            _ => {
                self.succeed(&subject);
                return None;
            }
        };
        let backoff = match request.generates_name() {
            true => Backoff::GENERATED_NAME,
            false => Backoff::REQUEST,
        };
        let is_new = self.fail(subject, error.clone(), backoff, now);
        is_new.then(|| error.clone())
    }

    /// Returns whether the same write was held before.
    fn hold(&mut self, subject: &Subject, write: Pointless, by: Backoff, now: Timestamp) -> bool {
        let earlier = self.pointless.get(subject);
        let earlier = earlier.filter(|hold| hold.error == write);
        let is_repeated = earlier.is_some();
        let hold = Failure::after(earlier, subject, write, by, now);
        self.pointless.insert(subject.clone(), hold);
        is_repeated
    }

    /// Until when a request is held back after a failure, a conflict or a no-op write.
    pub fn held_until(&self, request: &Request) -> Option<Timestamp> {
        let subject = request.subject();
        let hold = self.pointless.get(&subject);
        let hold = hold.filter(|hold| hold.error.covers(request));
        let failure = self.failure(&subject).map(|failure| failure.next);
        failure.max(hold.map(|hold| hold.next))
    }

    /// Until when this version of an object is taken to be out of date, because this operation on
    /// it met a conflict.
    pub fn outdated_until(&self, object: &ObjectRef, operation: Operation) -> Option<Timestamp> {
        let hold = self.pointless.get(&object.subject(operation))?;
        matches!(&hold.error, Pointless::Conflict(stale) if stale == object).then_some(hold.next)
    }

    /// Whether any write to the subject's object is in flight.
    pub(crate) fn is_writing(&self, subject: &Subject) -> bool {
        let first = Subject {
            operation: Operation::Write,
            ..subject.clone()
        };
        let mut following = self.in_flight.range(first..);
        following
            .next()
            .is_some_and(|(other, _)| (&other.kind, &other.key) == (&subject.kind, &subject.key))
    }

    /// Forgets the failures of what the plan no longer wants. Returns whether there were any, in
    /// which case the plan may still report them and is to be made again.
    pub fn forget_unwanted<C>(&mut self, plan: &Plan<C>) -> bool {
        // A plan need not ask again for what is in flight.
        let in_flight = std::mem::take(&mut self.in_flight);
        let is_kept =
            |subject: &_| plan.wanted.contains(subject) || in_flight.contains_key(subject);
        let has_forgotten = self.retain(is_kept);
        self.in_flight = in_flight;
        has_forgotten
    }
}

#[cfg(test)]
mod tests {
    use millwright_api::kinds::Kind;
    use serde_json::json;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn patch(version: &str, value: u8) -> Request {
        let node = ObjectRef {
            resource_version: version.into(),
            ..ObjectRef::named(Kind::Node, None, "a")
        };
        Request::patch(node, json!({"spec": value}))
    }

    fn stale(code: u16) -> Outcome {
        let message = String::new();
        Outcome::Stale(RequestError::Refused { code, message })
    }

    fn wait(retries: &RetryTracker, request: &Request) -> Option<i64> {
        retries.held_until(request).map(Timestamp::as_second)
    }

    #[test]
    fn a_conflict_holds_every_write_of_that_version_for_twice_as_long_each_time() {
        let mut retries = RetryTracker::default();
        let waits = ["1", "1", "1", "1", "1", "1", "1", "2"].map(|version| {
            assert_eq!(retries.record(&patch(version, 0), &stale(409), NOW), None);
            wait(&retries, &patch(version, 1)).unwrap()
        });
        assert_eq!(waits, [1, 2, 4, 8, 16, 30, 30, 1]);
        assert_eq!(wait(&retries, &patch("3", 0)), None);
    }

    #[test]
    fn a_no_op_write_is_reported_once_and_held_far_longer_than_another_write() {
        let (mut retries, undone) = (RetryTracker::default(), Outcome::Failed(RequestError::NoOp));
        let reports = (0..10).filter_map(|_| retries.record(&patch("1", 0), &undone, NOW));
        assert_eq!(reports.count(), 1);
        assert_eq!(wait(&retries, &patch("1", 0)), Some(600));
        assert_eq!(wait(&retries, &patch("1", 1)), Some(5));
    }

    #[test]
    fn a_failure_is_kept_while_its_retry_is_in_flight() {
        let (mut retries, request) = (RetryTracker::default(), patch("1", 0));
        let (failed, plan) = (Outcome::Failed(RequestError::NoOp), <Plan>::default());
        retries.record(&request, &failed, NOW);
        retries.begin(request.subject(), NOW);
        assert!(!retries.forget_unwanted(&plan));
        assert_eq!(retries.record(&request, &failed, NOW), None);
        assert!(retries.forget_unwanted(&plan));
    }

    #[test]
    fn a_404_is_a_failure_if_the_object_stays() {
        let mut retries = RetryTracker::default();
        assert!(retries.record(&patch("1", 0), &stale(404), NOW).is_none());
        assert!(retries.record(&patch("1", 0), &stale(404), NOW).is_some());
    }
}
