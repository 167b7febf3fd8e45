//! What happens, in words. Nothing is put into words unless a trace has been asked for.

use std::fmt::Display;

use millwright_controllers::agent;
use millwright_controllers::machine::{Answer, Call, CloudReply};
use serde_json::Value;

use crate::api::{Kind, Request, Transition, items, text};
use crate::{Actor, World, cloud};

/// What changes with every write, or says again what the line says.
const NOISE: [&str; 10] = [
    "resourceVersion",
    "generation",
    "observedGeneration",
    "lastUpdated",
    "step-started",
    "config-taken",
    "history",
    "source",
    "providerStatus",
    "addresses",
];
const LONGEST_VALUE: usize = 200;

impl World {
    /// Adds a line, marked `*` for a fault or an edit and `!` for a broken invariant.
    pub(crate) fn trace(&mut self, mark: char, line: impl FnOnce() -> String) {
        if let Some(log) = &mut self.log {
            let time = self.now.strftime("%H:%M:%S");
            log.push(format!("{time} {mark} {}", abridged(&line())));
        }
    }

    pub(crate) fn name_of(&self, actor: Actor) -> String {
        match actor {
            Actor::Agent(index) => format!("agent {}", self.hosts[index].name),
            Actor::Host(index) => format!("host {}", self.hosts[index].name),
            other => format!("{other:?}").to_lowercase(),
        }
    }

    pub(crate) fn trace_action(&mut self, actor: Actor, act: impl FnOnce() -> String) {
        if self.log.is_some() {
            let (name, mark) = (
                self.name_of(actor),
                if actor == Actor::User { '*' } else { ' ' },
            );
            self.trace(mark, || format!("{name} {}", act()));
        }
    }

    pub(crate) fn trace_watch(&mut self, actor: Actor, kind: Kind, what: &str) {
        if self.log.is_some() {
            let name = self.name_of(actor);
            self.trace('*', || format!("the {kind:?} watch of {name} {what}"));
        }
    }

    /// A request that changed nothing.
    pub(crate) fn trace_request(&mut self, actor: Actor, request: &Request, why: impl Display) {
        self.trace_action(actor, || {
            let (verb, kind, name) = match request {
                Request::Create(kind, it) => ("create", *kind, text(&it["metadata"]["name"])),
                Request::Replace(kind, _, it) => ("write", *kind, text(&it["metadata"]["name"])),
                Request::Patch(kind, name, ..) => ("write", *kind, &**name),
                Request::Delete(kind, name, _) => ("delete", *kind, &**name),
                Request::Evict(name, _) => ("evict", Kind::Pod, &**name),
            };
            format!("tries to {verb} {kind:?} {name}: {why}")
        });
    }

    pub(crate) fn trace_transition(&mut self, actor: Actor, transition: &Transition) {
        let after = &transition.after;
        self.trace_action(actor, || {
            let object = format!("{:?} {}", after.kind, after.name());
            let mut changes = Vec::new();
            match &transition.before {
                _ if transition.is_gone => return format!("removes {object}"),
                Some(before) => differences("", &before.json, &after.json, &mut changes),
                None if actor == Actor::User => {
                    differences("spec", &Value::Null, &after.json["spec"], &mut changes)
                }
                None => return format!("creates {object}"),
            }
            let verb = if transition.before.is_some() {
                "writes"
            } else {
                "creates"
            };
            format!("{verb} {object}: {}", changes.join(", "))
        });
    }

    pub(crate) fn trace_call(&mut self, call: &Call, outcome: &CloudReply) {
        self.trace_action(Actor::Cloud, || {
            let answer = match outcome {
                Ok(Answer::Instances(found)) => {
                    let each = found
                        .iter()
                        .map(|instance| format!("{} {}", instance.id, instance.state.as_str()));
                    format!("[{}]", Vec::from_iter(each).join(", "))
                }
                Err(error) => error.to_string(),
                _ => "done".into(),
            };
            let about = match call {
                Call::Launch(_, it) => it.machine.metadata.name.as_deref().unwrap_or_default(),
                Call::Attach(_, it) | Call::Detach(_, it) => &it.id,
                Call::Terminate(id) | Call::Release(id) => id,
                Call::List(..) | Call::Capacity(..) | Call::Retirements(_) => "all",
            };
            format!("answers {} {about}: {answer}", cloud::name(call))
        });
    }

    /// An agent's step on its machine.
    pub(crate) fn trace_step(
        &mut self,
        actor: Actor,
        action: &agent::Action,
        outcome: &agent::Outcome,
    ) {
        use agent::{Action, Outcome};
        if matches!(action, Action::EditNode(..) | Action::Probe) {
            return;
        }
        self.trace_action(actor, || {
            let step = match action {
                Action::Check(config) => format!("checks {config}"),
                Action::Stage(config) => format!("stages {config}"),
                Action::Apply { config, .. } => format!("applies {config}"),
                Action::Confirm(_) => "confirms the update".into(),
                Action::Restore { .. } => "puts the previous config back".into(),
                Action::RevertOs { .. } => "puts the previous OS back".into(),
                Action::Repair { .. } => "repairs drift".into(),
                Action::Save(record) => {
                    match record
                        .verification
                        .as_ref()
                        .and_then(|verification| verification.rollback.as_ref())
                    {
                        Some(verdict) => format!("gives up the update: {verdict:?}"),
                        None => "saves its record".into(),
                    }
                }
                other => format!("does {other:?}"),
            };
            match outcome {
                Outcome::Failed(why) | Outcome::Refused(why) => format!("{step}: {why}"),
                _ => step,
            }
        });
    }
}

/// Each leaf that differs, by the last part of its key.
fn differences(key: &str, before: &Value, after: &Value, found: &mut Vec<String>) {
    let key = key.rsplit('/').next().unwrap_or(key);
    if before == after || NOISE.contains(&key) {
        return;
    }
    if key == "conditions" {
        let is_in = |condition: &Value, all: &Value, field: &str| {
            items(all)
                .iter()
                .any(|other| other[field] == condition[field] && other["type"] == condition["type"])
        };
        for it in items(after) {
            if !["status", "reason", "message"]
                .iter()
                .all(|field| is_in(it, before, field))
            {
                let reason = it["reason"]
                    .as_str()
                    .map(|reason| format!(" ({reason})"))
                    .unwrap_or_default();
                found.push(format!(
                    "{}={}{reason}",
                    text(&it["type"]),
                    text(&it["status"])
                ));
            }
        }
        let gone = items(before)
            .iter()
            .filter(|condition| !is_in(condition, after, "type"));
        found.extend(gone.map(|condition| format!("no {}", text(&condition["type"]))));
    } else if before.is_object() || after.is_object() {
        let keys = [before, after]
            .into_iter()
            .filter_map(Value::as_object)
            .flat_map(|fields| fields.keys());
        for key in std::collections::BTreeSet::from_iter(keys) {
            differences(key, &before[key], &after[key], found);
        }
    } else if after.is_null() {
        found.push(format!("no {key}"));
    } else {
        let value = abridged(
            &after
                .as_str()
                .map_or_else(|| after.to_string(), String::from),
        );
        let end = value.floor_char_boundary(LONGEST_VALUE);
        found.push(format!(
            "{key}={}{}",
            &value[..end],
            if end < value.len() { "…" } else { "" }
        ));
    }
}

/// Shortens each digest to four digits.
fn abridged(line: &str) -> String {
    let words = line.split_inclusive(|it: char| !it.is_ascii_hexdigit());
    let short = |word: &str| {
        let digits = word.bytes().take_while(u8::is_ascii_hexdigit).count();
        if digits < 32 {
            word.into()
        } else {
            format!("{}{}", &word[..4], &word[digits..])
        }
    };
    words.map(short).collect()
}

/// The lines, with each run that differs only in its time told once.
pub(crate) fn condensed(lines: &[String]) -> String {
    let words = |line: &'_ String| line.split_once(' ').map(|parts| parts.1.to_owned());
    let runs = lines
        .chunk_by(|a, b| words(a) == words(b))
        .map(|run| match run.len() {
            1 => format!("{}\n", run[0]),
            count => format!("{} ({count} times)\n", run[0]),
        });
    runs.collect()
}
