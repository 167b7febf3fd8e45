//! What it costs a running machine to go from one config to another.
//!
//! A change that no policy covers takes a reboot, so nothing is ever left not in effect.
//! Policies are matched as in
//! <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/daemon/update.go#L750>.

mod job;
pub mod on_change;
mod registries;
mod sysctl;

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use millwright_api::change::{self, Change};
use millwright_api::paths::{CONTAINERD_HOSTS, REGISTRIES_DROP_IN, RESTART, SEARCH_DROP_IN};
use millwright_api::{DisruptionPolicies, FilePolicy, PolicyAction};

pub use self::job::Job;
use crate::effect::{Effect, Subject, differing};
use crate::{node_settings, packages};

/// What a machine must do to put a config into effect.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Disruption {
    /// Whether the node is taken out of service before the change.
    pub drain: bool,
    /// Whether the machine reboots after it.
    pub reboot: bool,
    /// What the host does after it, in order. Only packages come before a reboot.
    pub jobs: Vec<Job>,
    /// What the policies ask for, and why. A drain comes first, a reboot follows only packages, and equal
    /// effects have no steps.
    pub steps: Vec<Step>,
}

/// One action, and why it is taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// What is done.
    pub action: Action,
    /// The changes that call for it.
    pub causes: Vec<Subject>,
}

/// What is done about a change, besides writing it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing.
    None,
    /// Run a job.
    Run(Job),
    /// Drain the node before the change.
    Drain,
    /// Drain the node before the change, and reboot it after.
    Reboot,
}

/// What a machine on one config must do to be on another, under the policies in force.
pub fn disruption(from: &Effect, to: &Effect, policies: &DisruptionPolicies) -> Disruption {
    let mut groups: Vec<(Vec<Action>, Vec<Subject>)> = Vec::new();
    let own = on_change::actions(from, to);
    for cause in causes_to_show(from, to) {
        let actions = actions_for(&cause, [from, to], &own, policies);
        match groups.iter_mut().find(|(others, _)| *others == actions) {
            Some((_, causes)) => causes.push(cause),
            None => groups.push((actions, vec![cause])),
        }
    }
    let mut steps = Vec::new();
    for (actions, causes) in groups {
        steps.extend(actions.into_iter().map(|action| Step {
            action,
            causes: causes.clone(),
        }));
    }
    let steps = arrange(steps);
    let has = |action| steps.iter().any(|step| step.action == action);
    let is_removed = |name: &String| {
        !to.units.contains_key(name)
            && from
                .units
                .get(name)
                .is_some_and(|unit| unit.contents.is_some())
    };
    let jobs = steps.iter().filter_map(|step| match &step.action {
        Action::Run(Job::Reload(unit) | Job::Restart(unit)) if is_removed(unit) => {
            Some(Job::Stop(unit.clone()))
        }
        Action::Run(job) => Some(job.clone()),
        Action::None | Action::Drain | Action::Reboot => None,
    });
    let mut jobs = Vec::from_iter(jobs);
    // Only CoreOS and our base configs make the trust store anew at a boot.
    let bundle = |effect| node_settings::file(effect, node_settings::TRUST_BUNDLE);
    if has(Action::Reboot) && bundle(from) != bundle(to) {
        jobs.extend([Job::UpdateTrust, Job::RestartRuntime]);
    }
    Disruption {
        drain: has(Action::Drain) || has(Action::Reboot),
        reboot: has(Action::Reboot),
        jobs,
        steps,
    }
}

/// The paths and the actions of a change, as a history has them.
pub fn describe(from: &Effect, to: &Effect, policies: &DisruptionPolicies) -> Change {
    let steps = disruption(from, to, policies).steps.into_iter();
    let actions = steps.take(change::MOST_PATHS).map(|step| change::Action {
        action: step.action.to_string(),
        causes: change::listed(step.causes, change::FEW_PATHS),
    });
    Change {
        paths: change::listed(causes_to_show(from, to), change::MOST_PATHS),
        versions: change::listed(packages::new_versions(from, to), change::MOST_PATHS),
        actions: actions.collect(),
        ..Change::default()
    }
}

/// The [`causes`] that people care about. What a change needs shows in its action.
pub fn causes_to_show(from: &Effect, to: &Effect) -> Vec<Subject> {
    let mut causes = causes(from, to);
    if !causes.iter().all(on_change::is_file) {
        causes.retain(|cause| !on_change::is_file(cause));
    }
    causes
}

/// Every part in which two configs differ, and that a running machine can change.
pub fn causes(from: &Effect, to: &Effect) -> Vec<Subject> {
    let os = from.os.changes(&to.os).map(Subject::Os);
    os.chain(differing(&from.paths, &to.paths).map(Subject::Path))
        .chain(differing(&from.units, &to.units).map(Subject::Unit))
        .chain(differing(&from.users, &to.users).map(Subject::User))
        .collect()
}

/// Whether this one of the [`causes`] takes the node out of service.
pub fn drains(cause: &Subject, from: &Effect, to: &Effect, policies: &DisruptionPolicies) -> bool {
    let actions = actions_for(cause, [from, to], &on_change::actions(from, to), policies);
    actions.contains(&Action::Drain) || actions.contains(&Action::Reboot)
}

/// What one change calls for.
fn actions_for(
    cause: &Subject,
    [from, to]: [&Effect; 2],
    own: &on_change::Actions,
    policies: &DisruptionPolicies,
) -> Vec<Action> {
    if matches!(cause, Subject::Path(path) if path == RESTART) {
        let is_added = to.paths.contains_key(RESTART);
        return vec![if is_added {
            Action::Reboot
        } else {
            Action::None
        }];
    }
    if let Subject::Path(path) = cause
        && let Some(actions) = packages::actions(path)
    {
        return actions;
    }
    // What a NodeConfig or a policy says of a path wins over what is known of it here.
    let is_named = |path: &str| {
        let covers = |policy: &FilePolicy| covers(policy, path);
        own.contains_key(path) || policies.files.iter().any(covers)
    };
    if let Subject::Path(path) = cause
        && !is_named(path)
        && let Some(actions) =
            node_settings::actions(path, from, to).or_else(|| sysctl::actions(path, from, to))
    {
        return actions;
    }
    let mut is_default = false;
    let asked = match cause {
        Subject::Os(_) => None,
        _ if on_change::is_file(cause) => Some(vec![PolicyAction::None]),
        Subject::Path(name) | Subject::Unit(name) if own.contains_key(name) => {
            Some(Vec::from_iter(own.get(name).cloned()))
        }
        Subject::Path(path) => file_policy(path, policies).map(|policy| {
            is_default = DisruptionPolicies::built_in().files.contains(&policy)
                || drop_in_policy(path).as_ref() == Some(&policy);
            policy.actions
        }),
        Subject::Unit(name) => {
            let policy = policies.units.iter().find(|policy| policy.name == *name);
            policy.map(|policy| policy.actions.clone())
        }
        Subject::User(_) => policies.sshkey.clone().map(|policy| policy.actions),
    };
    let run = |job: Job| {
        Action::Run(if is_default {
            job.on_any_machine()
        } else {
            job
        })
    };
    let mut actions = Vec::new();
    // An empty list does not say `None`, so it must not leave a change without effect.
    let asked = asked.filter(|actions| !actions.is_empty());
    for action in asked.unwrap_or(vec![PolicyAction::Reboot]) {
        if action == PolicyAction::Special && !registries::only_adds(from, to) {
            actions.push(Action::Drain);
        }
        actions.push(match action {
            PolicyAction::None => Action::None,
            PolicyAction::Reload { reload } => run(Job::Reload(reload.service_name)),
            PolicyAction::Restart { restart } => run(Job::Restart(restart.service_name)),
            PolicyAction::DaemonReload => run(Job::DaemonReload),
            PolicyAction::Drain => Action::Drain,
            PolicyAction::Reboot => Action::Reboot,
            PolicyAction::Special => run(Job::reload_crio()),
        });
    }
    actions
}

/// The policy for one of our drop-ins of `registries.conf`.
fn drop_in_policy(path: &str) -> Option<FilePolicy> {
    let actions = match path {
        // It can override any entry, so no change of it is known to be harmless.
        REGISTRIES_DROP_IN => vec![PolicyAction::Drain, PolicyAction::Special],
        // It repeats a list of one of the other two files, whose change decides about the drain.
        SEARCH_DROP_IN => vec![PolicyAction::Special],
        _ => return None,
    };
    let path = path.into();
    Some(FilePolicy { path, actions })
}

/// The policy with the longest path that is this one or above it. Of equals, the last wins.
fn file_policy(path: &str, policies: &DisruptionPolicies) -> Option<FilePolicy> {
    // containerd reads these at every pull. OpenShift has no policy for them, as it runs CRI-O.
    let containerd = FilePolicy {
        path: CONTAINERD_HOSTS.into(),
        actions: vec![PolicyAction::None],
    };
    std::iter::once(&containerd)
        .chain(&policies.files)
        .filter(|policy| covers(policy, path))
        .max_by_key(|policy| Path::new(&policy.path).components().count())
        .cloned()
        .or_else(|| drop_in_policy(path))
}

fn covers(policy: &FilePolicy, path: &str) -> bool {
    policy.path.starts_with('/') && Path::new(path).starts_with(&policy.path)
}

/// Puts the steps in the order that [`Disruption::steps`] promises.
fn arrange(mut steps: Vec<Step>) -> Vec<Step> {
    let installs = [Job::InstallPackages, Job::UpgradeKubernetes]
        .map(|job| gather(&mut steps, &Action::Run(job)));
    let installs = installs.into_iter().flatten();
    if let Some(reboot) = gather(&mut steps, &Action::Reboot) {
        return installs.chain([reboot]).collect();
    }
    let (none, drain) = (
        gather(&mut steps, &Action::None),
        gather(&mut steps, &Action::Drain),
    );
    // Without it, systemd would restart a changed unit as it was before.
    let is_unit = |cause: &&Subject| matches!(cause, Subject::Unit(_));
    let units = steps.iter().flat_map(|step| &step.causes).filter(is_unit);
    let units: BTreeSet<_> = units.cloned().collect();
    if !units.is_empty() {
        steps.push(Step {
            action: Action::Run(Job::DaemonReload),
            causes: units.into_iter().collect(),
        });
    }
    let daemon_reload = gather(&mut steps, &Action::Run(Job::DaemonReload));
    steps.splice(..0, drain.into_iter().chain(installs).chain(daemon_reload));
    for once in [Job::RestartRuntime, Job::RestartKubelet] {
        let restart = gather(&mut steps, &Action::Run(once));
        steps.extend(restart);
    }
    if steps.is_empty() {
        steps.extend(none);
    }
    steps
}

/// Takes out all the steps with this action, and makes one of them.
fn gather(steps: &mut Vec<Step>, action: &Action) -> Option<Step> {
    let taken = steps.extract_if(.., |step| step.action == *action);
    let mut step = taken.reduce(|mut all, step| {
        all.causes.extend(step.causes);

        all
    })?;
    step.causes.sort();
    step.causes.dedup();
    Some(step)
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Run(job) => job.fmt(f),
            Self::Drain => f.write_str("drain"),
            Self::Reboot => f.write_str("reboot"),
        }
    }
}
