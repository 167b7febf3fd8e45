//! Asks nodes for the versions that a pool's configs leave open, and keeps them on the pool.
//!
//! A config whose packages or followed tag have yet to be resolved is no target. Newer security
//! updates and images are taken in only between rollouts, so one rollout has one version of each.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use kube::ResourceExt;
use millwright_api::node_info::NodeInfo;
use millwright_api::packages::Versions;
use millwright_api::resolution::{Answer, Lock, PlatformVersions, Query, QuerySubject, Resolved};
use millwright_api::targets::Targets;
use millwright_api::text::{first_few, printable, shortened};
use millwright_api::{MachineConfigPool, keys, stored};
use millwright_reconcile::Cached;
use millwright_reconcile::time::later;
use millwright_render::packages::{self, check_versions};
use millwright_render::resolved::{is_tag, with_digest};

use super::PoolEdit;
use super::builder::Builder;
use super::policy::Policy;
use super::target::{self, State};
use crate::{Config, Node};

/// The reason of a pool that waits for an answer.
pub(super) const RESOLVING: &str = "ResolvingVersions";
/// What a pool's condition says of versions that no node could find.
pub const LOOKUP_FAILED: &str = "cannot be looked up";
/// How long a node has to answer.
const DEADLINE: SignedDuration = SignedDuration::from_mins(10);
/// How many nodes are asked the same, when those before them fail.
const MOST_ASKED: usize = 3;
/// A change that is taken back finds its versions again, and so the target that it had.
const MOST_LOCKS: usize = 3;
const IMAGE: &str = "the newest OS image";
const UPDATES: &str = "some security updates";

impl Node {
    /// What the controller asks of it.
    pub(crate) fn version_queries(&self) -> Vec<Query> {
        stored::decode(self.get(keys::VERSION_QUERIES)).unwrap_or_default()
    }

    /// What its agent has answered.
    pub(crate) fn version_answers(&self) -> Vec<Answer> {
        stored::decode(self.get(keys::VERSION_ANSWERS)).unwrap_or_default()
    }

    /// What its agent has found out about it.
    pub fn info(&self) -> NodeInfo {
        stored::decode(self.get(keys::NODE_INFO)).unwrap_or_default()
    }
}

/// Why there are no versions yet.
enum Pending {
    Unanswered(String),
    /// A node has failed, and tries again.
    Failed(String),
    /// The same, and its time is up.
    Overdue(String),
}

impl Pending {
    fn state(self, what: &str) -> State {
        match self {
            Self::Unanswered(who) => State::Resolving(format!("{who} is asked for {what}")),
            Self::Failed(why) | Self::Overdue(why) => {
                State::Failed(format!("{what} {LOOKUP_FAILED}: {why}"))
            }
        }
    }
}

struct Resolver<'a, 'b> {
    pool: &'b MachineConfigPool,
    /// The members whose kubelet is Ready.
    nodes: Vec<&'b Node>,
    /// The pool's [`keys::REFRESH`].
    token: String,
    resolved: Resolved,
    builder: &'b mut Builder<'a>,
}

/// The state of the pool, unless `rendered` has all the versions that it is to have.
pub(super) fn plan(
    pool: &MachineConfigPool,
    members: &[&Node],
    rendered: &Config,
    policy: &Policy,
    builder: &mut Builder,
) -> Option<State> {
    let packages = rendered.packages()?;
    let [follows, updates] = policy.spec.map_or([false; 2], |spec| {
        [spec.follow_image_tag, spec.security_updates]
    });
    let before = Resolved::of(pool);
    if packages.declared.is_empty()
        && !follows
        && !updates
        && before.problems.is_empty()
        && before.updated.is_empty()
    {
        return None;
    }
    let mut resolver = Resolver {
        pool,
        nodes: members
            .iter()
            .copied()
            .filter(|node| node.kubelet_ready() && !node.desired().is_empty())
            .collect(),
        token: shortened(
            pool.annotations()
                .get(keys::REFRESH)
                .map_or("", String::as_str),
            100,
        ),
        resolved: before.clone(),
        builder,
    };
    let problems = &mut resolver.resolved.problems;
    problems.retain(|what, _| if what == IMAGE { follows } else { updates });
    resolver.withdraw_updates(updates);
    let is_idle = resolver.is_idle(rendered);
    let of_packages = (!packages.declared.is_empty())
        .then(|| resolver.packages(rendered, &packages.declared_digest));
    let of_image = follows.then(|| resolver.image(rendered, is_idle));
    if updates {
        resolver.updates(policy, is_idle);
    }
    if resolver.resolved == before {
        return of_packages.flatten().or(of_image.flatten());
    }
    let mut edit = PoolEdit::default();
    edit.annotations
        .insert(keys::RESOLVED, Some(stored::encode(&resolver.resolved)));
    builder.has_new_versions = true;
    Some(target::write(edit.request(pool).into(), builder))
}

impl<'b> Resolver<'_, 'b> {
    /// Whether no rollout is under way that a new target would cut short.
    fn is_idle(&self, rendered: &Config) -> bool {
        let target = self.pool.target().unwrap_or_default();
        let is_through = |node: &&Node| {
            (node.current() == target && node.done()) || node.is_excluded() || node.failed()
        };
        let has_failed = Targets::of(self.pool).has_failed(target);
        // Newer versions would have whatever else has failed tried again, with nobody asking.
        if has_failed && !self.brings_only_versions(rendered) {
            return false;
        }
        self.pool.spec.paused != Some(true)
            && self
                .builder
                .snapshot
                .configs
                .get(target)
                .and_then(Config::digest)
                == rendered.digest()
            && (self.nodes.iter().all(is_through) || has_failed)
    }

    fn reached(&self) -> Option<&Config> {
        self.builder.snapshot.configs.get(self.pool.reached()?)
    }

    /// Whether the config differs from what every node has reached in nothing that a node was asked for.
    fn brings_only_versions(&self, config: &Config) -> bool {
        let rest = |config: &Config| {
            let mut effect = config.effect()?.clone();
            effect
                .paths
                .retain(|path, _| !path.starts_with(packages::UPDATES));
            effect.os.image = None;
            Some(effect)
        };
        self.reached()
            .is_some_and(|reached| rest(reached) == rest(config))
    }

    /// A refresh, or the end of the policy, takes back the updates that have not reached every node.
    fn withdraw_updates(&mut self, are_wanted: bool) {
        let asked = self.resolved.updated.split_once(' ');
        if asked.is_some_and(|(_, token)| !are_wanted || token != self.token)
            && let Some(reached) = self.reached().and_then(Config::packages)
        {
            self.resolved.updates = reached.updates.clone();
            self.resolved.updated.clear();
        }
    }

    fn by_platform(&self) -> BTreeMap<String, Vec<&'b Node>> {
        // Most nodes of a pool are alike.
        let (mut known, mut groups) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
        for node in &self.nodes {
            let platform = known
                .entry(node.get(keys::NODE_INFO))
                .or_insert_with(|| node.info().platform());
            groups.entry(platform.clone()).or_default().push(*node);
        }
        groups
    }

    fn packages(&mut self, rendered: &Config, declared: &str) -> Option<State> {
        let is_current = |lock: &&Lock| lock.declared == declared && lock.token == self.token;
        let known = self
            .resolved
            .packages
            .iter()
            .find(is_current)
            .map(|lock| lock.versions.clone());
        let (mut versions, mut wait) = (known.unwrap_or_else(PlatformVersions::new), None);
        let mut lacking = self.by_platform();
        lacking.retain(|platform, _| !versions.contains_key(platform));
        if lacking.is_empty() {
            return None;
        }
        // A node can read only the rendered configs of its pool.
        match target::ensure(self.pool, rendered, self.builder) {
            Some(State::Moving) => {
                return Some(Pending::Unanswered("a node".into()).state("the packages' versions"));
            }
            Some(state) => return Some(state),
            None => {}
        }
        for (platform, nodes) in lacking {
            match self.ask_any(&QuerySubject::Packages(rendered.key()), nodes) {
                Ok(found) => drop(versions.insert(platform, found)),
                Err(pending) => drop(wait.get_or_insert(pending.state("the packages' versions"))),
            }
        }
        if wait.is_none() {
            // The node that was asked has had every update, so its answer is no older.
            if self.pool.reached() == self.pool.target() {
                for (platform, updates) in &mut self.resolved.updates {
                    updates.retain(|name, _| {
                        versions
                            .get(platform)
                            .is_none_or(|locked| !locked.contains_key(name))
                    });
                }
            }
            let locks = &mut self.resolved.packages;
            locks.retain(|lock| lock.declared != declared);
            locks.push(Lock {
                declared: declared.into(),
                token: self.token.clone(),
                versions,
            });
            locks.drain(..locks.len().saturating_sub(MOST_LOCKS));
        }
        wait
    }

    fn image(&mut self, rendered: &Config, is_idle: bool) -> Option<State> {
        let image = rendered
            .fixed()?
            .os
            .image
            .as_ref()
            .filter(|_| !self.nodes.is_empty())?;
        let known = self
            .resolved
            .image
            .as_ref()
            .filter(|(tag, digest)| with_digest(tag, digest).as_ref() == Some(image));
        let (tag, is_known) = (
            known.map_or(image, |known| &known.0).clone(),
            known.is_some(),
        );
        self.resolved.problems.remove(IMAGE);
        if !is_tag(&tag) {
            return None;
        }
        let digest = self
            .ask_any(&QuerySubject::Image(tag.clone()), self.nodes.clone())
            .and_then(|mut found| {
                let digest = found
                    .remove(Answer::DIGEST)
                    .filter(|digest| with_digest(&tag, digest).is_some());
                digest.ok_or(Pending::Failed("a node's answer is no digest".into()))
            });
        match digest {
            Ok(digest) if is_idle || !is_known => self.resolved.image = Some((tag, digest)),
            Err(pending) if !is_known => return Some(pending.state("the OS image's digest")),
            Err(Pending::Failed(why) | Pending::Overdue(why)) => {
                drop(self.resolved.problems.insert(IMAGE.into(), why))
            }
            _ => {}
        }
        None
    }

    /// Every node is asked, as each may have packages of its own.
    fn updates(&mut self, policy: &Policy, is_idle: bool) {
        let opened = policy
            .schedule
            .as_ref()
            .and_then(|schedule| schedule.opened(self.builder));
        let token = opened
            .filter(|_| is_idle)
            .map(|time| format!("{time} {}", self.token));
        let Some(token) =
            token.filter(|token| *token != self.resolved.updated && !self.nodes.is_empty())
        else {
            return;
        };
        let (mut updates, mut failures, mut is_complete) =
            (self.resolved.updates.clone(), Vec::new(), true);
        for (platform, nodes) in self.by_platform() {
            for node in nodes {
                match self.ask(&QuerySubject::SecurityUpdates, &token, node) {
                    Ok(found) => updates.entry(platform.clone()).or_default().extend(found),
                    Err(Pending::Overdue(why)) => failures.push(why),
                    Err(_) => is_complete = false,
                }
            }
        }
        if is_complete {
            updates.retain(|_, versions| !versions.is_empty());
            (self.resolved.updates, self.resolved.updated) = (updates, token);
            self.resolved.problems.remove(UPDATES);
            self.resolved.problems.extend(
                (!failures.is_empty()).then(|| (UPDATES.into(), first_few(failures, 3, ", "))),
            );
        }
    }

    /// Asks one node after another, until one has not failed.
    fn ask_any(
        &mut self,
        subject: &QuerySubject,
        mut nodes: Vec<&Node>,
    ) -> Result<Versions, Pending> {
        nodes.sort_by_cached_key(|node| {
            let is_asked = node
                .version_queries()
                .iter()
                .any(|query| query.subject == *subject);
            (!is_asked, node.is_excluded() || !node.in_service())
        });
        let (token, mut failure) = (self.token.clone(), None);
        for node in nodes.into_iter().take(MOST_ASKED) {
            match self.ask(subject, &token, node) {
                Ok(versions) => return Ok(versions),
                Err(pending @ Pending::Unanswered(_)) => return Err(failure.unwrap_or(pending)),
                Err(pending) => drop(failure.get_or_insert(pending)),
            }
        }
        Err(failure.unwrap_or(Pending::Unanswered("a node".into())))
    }

    fn ask(
        &mut self,
        subject: &QuerySubject,
        token: &str,
        node: &Node,
    ) -> Result<Versions, Pending> {
        let (now, name) = (self.builder.second(), node.name());
        let mut asked = node.version_queries().into_iter();
        let query = asked
            .find(|query| query.subject == *subject && query.token == token && query.since <= now);
        let query = query.unwrap_or(Query {
            subject: subject.clone(),
            token: token.into(),
            since: now,
        });
        let answer = node
            .version_answers()
            .into_iter()
            .find(|answer| answer.query == query);
        let deadline = later(query.since, DEADLINE);
        self.builder
            .queries
            .entry(name.into())
            .or_default()
            .push(query);
        let why = match answer.map(|answer| answer.result) {
            Some(Ok(versions)) if check_versions(&versions).is_ok() => return Ok(versions),
            Some(Ok(_)) => "its answer is not valid".into(),
            Some(Err(why)) => printable(&shortened(&why, 1000)),
            None if self.builder.reached(deadline) => {
                format!("its agent has not answered by {deadline}")
            }
            None => {
                return Err(Pending::Unanswered(format!(
                    "node {name}, until {deadline},"
                )));
            }
        };
        let why = format!("node {name}: {why}");
        Err(if self.builder.reached(deadline) {
            Pending::Overdue(why)
        } else {
            Pending::Failed(why)
        })
    }
}

/// Gives the node the queries that this plan has for it, and takes the others back.
pub(super) fn pass_on(node: &Node, builder: &mut Builder) {
    match builder.queries.remove(node.name()) {
        Some(queries) => {
            _ = builder
                .edit(node)
                .set(keys::VERSION_QUERIES, stored::encode(&queries))
        }
        None if !node.get(keys::VERSION_QUERIES).is_empty() => {
            _ = builder.edit(node).unset(keys::VERSION_QUERIES)
        }
        None => {}
    }
}
