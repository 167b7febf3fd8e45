//! Ends the entries of a node's history by what its disk says. So an update is on record whichever
//! process has finished it, and whether or not the cluster could be reached then.

use jiff::Timestamp;
use millwright_api::change::{Change, ChangeType, Outcome};

use millwright_render::Subject;
use millwright_render::credentials::is_credential;

use super::{FailedUpdate, HostState, UNCONFIGURED, truncate_reason};

/// Brings the changes up to date with the machine. Returns those that this has ended or added.
pub fn settle(changes: &mut Vec<Change>, host: &HostState, now: Timestamp) -> Vec<Change> {
    let (record, mut ended) = (&host.record, Vec::new());
    let on_disk = host.on_disk();
    let is_busy = record.verification.is_some() || !record.jobs.is_empty() || host.reboot_owed;
    if let Some(failure) = record
        .failure
        .as_ref()
        .filter(|_| !is_busy && host.unreadable.is_none())
    {
        ended = past_credentials(changes, failure, on_disk, now);
    }
    let is_of_config = |change: &&mut Change| change.type_ != ChangeType::DriftRepair;
    // What the disk was on after each update is where the next one began.
    let mut after = (!is_busy && host.unreadable.is_none()).then_some(on_disk);
    let (mut last, mut next_from) = (None, String::new());
    for change in changes.iter_mut().rev().filter(is_of_config) {
        let failure = record.failure.as_ref();
        let failure = failure.filter(|failure| failure.config == change.to && last.is_none());
        let config = if last.is_none() {
            after
        } else {
            Some(&*next_from)
        };
        let outcome = match (config, change.outcome) {
            (None, outcome) => outcome,
            (Some(config), Outcome::InProgress) if config == change.to => Outcome::Succeeded,
            (Some(config), _) if failure.is_some() && config != change.to => Outcome::RolledBack,
            (Some(_), Outcome::InProgress) => Outcome::Withdrawn,
            (Some(_), outcome) => outcome,
        };
        if outcome != change.outcome {
            change.end(outcome, now);
            ended.insert(0, change.clone());
        }
        next_from.clone_from(&change.from);
        last.get_or_insert_with(|| change.clone());
    }
    let last = last.unwrap_or_else(|| Change {
        to: UNCONFIGURED.into(),
        ..Change::default()
    });
    let Some(config) = after.take_if(|config| *config != last.to) else {
        return ended;
    };
    let mut change = Change {
        time: now,
        type_: ChangeType::Adoption,
        to: config.into(),
        ..Change::default()
    };
    if matches!(last.outcome, Outcome::RolledBack | Outcome::Withdrawn) {
        let failure = record.failure.as_ref();
        let cause = failure.map_or("the update was withdrawn", |failure| &failure.reason);
        change.type_ = ChangeType::Rollback;
        change.cause = truncate_reason(cause).into();
        (change.from, change.paths, change.actions) = (last.to, last.paths, last.actions);
    }
    change.end(Outcome::Succeeded, now);
    changes.push(change.clone());
    ended.push(change);
    ended
}

/// A change of credentials does not end the watch on the update before it. If that is rolled back,
/// the credentials stay, unless the disk is just as it was before both.
fn past_credentials(
    changes: &mut Vec<Change>,
    failure: &FailedUpdate,
    on_disk: &str,
    now: Timestamp,
) -> Vec<Change> {
    let is_credentials = |change: &Change| {
        let is_one = |path: &String| {
            path.starts_with("user ") || is_credential(&Subject::Path(path.clone()))
        };
        !change.paths.is_empty() && change.paths.iter().all(is_one)
    };
    let mut taken = (changes.iter_mut().rev())
        .filter(|change| change.type_ != ChangeType::DriftRepair)
        .take_while(|change| change.type_ == ChangeType::Update)
        .peekable();
    let is_failed = |last: &&mut Change| {
        last.to == failure.config && ![&*last.from, &last.to].contains(&on_disk)
    };
    let has_failed = taken.peek().is_some_and(is_failed);
    let mut undone = Vec::from_iter(std::iter::from_fn(|| {
        taken.next_if(|change| is_credentials(change))
    }));
    let Some(watched) = taken.next().filter(|_| has_failed && !undone.is_empty()) else {
        return Vec::new();
    };
    undone.retain(|_| watched.from == on_disk);
    let mut rollback = Change {
        time: now,
        type_: ChangeType::Rollback,
        from: failure.config.clone(),
        to: on_disk.into(),
        cause: truncate_reason(&failure.reason).into(),
        ..watched.clone()
    };
    rollback
        .paths
        .extend(undone.iter().flat_map(|change| change.paths.clone()));
    rollback.end(Outcome::Succeeded, now);
    let mut ended = Vec::new();
    for change in [watched].into_iter().chain(undone) {
        change.end(Outcome::RolledBack, now);
        ended.push(change.clone());
    }
    changes.push(rollback.clone());
    ended.push(rollback);
    ended
}

#[cfg(test)]
mod tests {
    use super::super::Verification;
    use super::*;

    fn host(config: &str, failed: Option<&str>) -> HostState {
        let mut host = HostState {
            config: Some(config.into()),
            ..HostState::default()
        };
        host.record.failure = failed.map(|config| FailedUpdate {
            config: config.into(),
            reason: "no kubelet".into(),
            log: Some("its log".into()),
            retry: String::new(),
        });
        host
    }

    fn update(from: &str, to: &str) -> Change {
        Change {
            from: from.into(),
            to: to.into(),
            ..Change::default()
        }
    }

    /// What is told, once. A second look must find nothing more.
    fn told(changes: &mut Vec<Change>, host: &HostState) -> Vec<String> {
        let ended = settle(changes, host, Timestamp::UNIX_EPOCH);
        assert_eq!(settle(changes, host, Timestamp::UNIX_EPOCH), []);
        ended.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_rollback_after_a_change_of_keys_is_of_the_update_before_that() {
        let with = |path: &str, change| Change {
            paths: vec![path.into()],
            ..change
        };
        let changes = &mut vec![
            with("/etc/v", update("a", "b")),
            with("user core", update("b", "c")),
        ];
        told(changes, &host("c", None));
        let expected = [
            "update from a to b: rolled back; the paths are /etc/v",
            "rollback from c to rotated; no kubelet; the paths are /etc/v",
        ];
        assert_eq!(told(changes, &host("rotated", Some("c"))), expected);
        assert_eq!(changes[1].outcome, Outcome::Succeeded);
    }

    #[test]
    fn each_way_that_an_update_can_end_is_told_once() {
        let changes = &mut Vec::new();
        assert_eq!(told(changes, &HostState::default()), [""; 0]);
        assert_eq!(told(changes, &host("a", None)), ["found on a"]);

        changes.push(update("a", "b"));
        let mut verifying = host("b", None);
        verifying.record.verification = Some(Verification::default());
        assert_eq!(told(changes, &verifying), [""; 0]);
        let succeeded = ["update from a to b: succeeded"];
        assert_eq!(told(changes, &host("b", None)), succeeded);

        let late = [
            "update from a to b: rolled back",
            "rollback from b to a; no kubelet",
        ];
        assert_eq!(told(changes, &host("a", Some("b"))), late);

        changes.push(update("a", "c"));
        let withdrawn = [
            "update from a to c: withdrawn",
            "rollback from c to a; the update was withdrawn",
        ];
        assert_eq!(told(changes, &host("a", None)), withdrawn);

        changes.extend([update("a", "d"), update("d", "e")]);
        let both = [
            "update from a to d: succeeded",
            "update from d to e: succeeded",
        ];
        assert_eq!(told(changes, &host("e", None)), both);
        assert_eq!(told(changes, &host("other", None)), ["found on other"]);
    }
}
