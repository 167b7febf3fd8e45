//! The difference between two configs, decoded, and with its secrets hidden.

use std::collections::BTreeSet;

use millwright_render::Effect;
use millwright_render::Subject;
use millwright_render::deferred::Deferred;
use millwright_render::disruption::causes_to_show;
use millwright_render::effect::{Contents, Entry, Kind, Os, OsField, Owner, Unit, User};
use millwright_render::packages;
use millwright_render::ssh_key::Key;
use serde::Serialize;
use similar::{ChangeTag, DiffableStr, TextDiff};

use super::PublicLines;
use crate::redact;

/// A comparison takes time by the square of this.
pub(super) const MAX_LINES: usize = 5000;
/// The most of that time for all the files of a config.
const MAX_WORK: usize = 4 * MAX_LINES * MAX_LINES;
/// What it costs of that to look for secrets in one byte.
const WORK_PER_BYTE: usize = 50;

/// Whether what looks secret is shown.
#[derive(Clone, Copy)]
pub enum Secrets<'a> {
    /// It is replaced by a note.
    Hidden,
    /// So is every line but these, for readers who may not see the cluster.
    HiddenWithAllBut(&'a PublicLines),
    /// It is shown as it is.
    Shown,
}

impl Secrets<'_> {
    /// Whether the line may be shown, once its secrets are hidden.
    fn allows(self, line: &str) -> bool {
        match self {
            Self::HiddenWithAllBut(public) => public.holds(line),
            _ => true,
        }
    }

    fn hide(self, text: &str, redact: fn(&str) -> String) -> String {
        match self {
            Self::Shown => text.into(),
            _ => redact(text),
        }
    }
}

/// One part of a config that differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// A path, `unit NAME`, `user NAME`, or a field such as `kernelArguments`.
    pub subject: String,
    /// `added`, `changed` or `removed`.
    pub change: &'static str,
    /// Lines that begin with `+`, `-` or a space as in a unified diff, or with `#` for a remark.
    pub diff: Vec<String>,
}

/// Every part in which two configs differ.
pub fn changes(from: &Effect, to: &Effect, secrets: Secrets) -> Vec<Change> {
    let mut diff = Diff {
        lines: Vec::new(),
        secrets,
        work: 0,
    };
    let change = |cause: Subject| {
        let presence = match &cause {
            Subject::Os(field) => diff.os(*field, &from.os, &to.os),
            Subject::Path(path) => diff.path(path, from.paths.get(path), to.paths.get(path)),
            Subject::Unit(name) => diff.unit(from.units.get(name), to.units.get(name)),
            Subject::User(name) => diff.user(from.users.get(name), to.users.get(name)),
        };
        let change = match presence {
            (false, _) => "added",
            (_, false) => "removed",
            _ => "changed",
        };
        Change {
            subject: cause.to_string(),
            change,
            diff: std::mem::take(&mut diff.lines),
        }
    };
    let first_boot = millwright_render::irreconcilable(from, to)
        .into_iter()
        .map(|subject| Change {
            subject,
            change: "changed",
            diff: vec!["# only a new machine can get this".into()],
        });
    let causes = causes_to_show(from, to);
    causes.into_iter().map(change).chain(first_boot).collect()
}

/// Each method adds lines, and returns whether the part is there before and after.
struct Diff<'a> {
    lines: Vec<String>,
    secrets: Secrets<'a>,
    /// What the comparisons so far have cost.
    work: usize,
}

impl Diff<'_> {
    fn os(&mut self, field: OsField, from: &Os, to: &Os) -> (bool, bool) {
        let values =
            |os: &Os| String::from_iter(os.values(field).iter().map(|value| format!("{value}\n")));
        let (old, new) = (values(from), values(to));
        self.text(old.as_bytes(), new.as_bytes());
        (!old.is_empty(), !new.is_empty())
    }

    fn path(&mut self, path: &str, from: Option<&Entry>, to: Option<&Entry>) -> (bool, bool) {
        let [old, new] = [from, to].map(|it| it.map(|it| describe(it, self.secrets)));
        self.setting("", old, new);
        let [old, new] = [from, to].map(|entry| match entry.map(|it| &it.kind) {
            Some(Kind::File { contents, mode }) => {
                (&contents.0[..], redact::is_secret(path, *mode, &contents.0))
            }
            _ => (&[][..], false),
        });
        let [before, after] = [old.0, new.0].map(Deferred::decode);
        self.deferred(before.as_ref(), after.as_ref());
        let text = |file: Option<Deferred>, bytes| {
            file.map(|file| file.text)
                .or_else(|| Some(packages::describe(path, bytes)?.into()))
        };
        let (before, after) = (text(before, old.0), text(after, new.0));
        let (before, after) = (before.as_deref(), after.as_deref());
        self.contents(
            before.unwrap_or(old.0),
            after.unwrap_or(new.0),
            old.1 || new.1,
        );
        (from.is_some(), to.is_some())
    }

    fn deferred(&mut self, from: Option<&Deferred>, to: Option<&Deferred>) {
        let [old, new] = [from, to].map(|file| file.and_then(|file| file.secret.as_ref()));
        let [before, after] = [old, new].map(|secret| {
            secret.map(|secret| format!("the key {} of the Secret {}", secret.key, secret.name))
        });
        let is_rotated = before == after && old != new;
        self.lines.extend(
            after
                .iter()
                .filter(|_| is_rotated)
                .map(|source| format!("# {source} has changed")),
        );
        self.setting("source: ", before, after);
        let [old, new] = [from, to].map(|file| file.is_some_and(|file| file.is_template));
        if new && !old {
            self.lines
                .push("# each node fills in its own values".into());
        }
    }

    fn unit(&mut self, from: Option<&Unit>, to: Option<&Unit>) -> (bool, bool) {
        let none = Unit::default();
        let (old, new) = (from.unwrap_or(&none), to.unwrap_or(&none));
        self.setting("enabled: ", old.enabled, new.enabled);
        self.setting("mask: ", old.mask, new.mask);
        self.unit_file(old.contents.as_ref(), new.contents.as_ref());
        for name in BTreeSet::from_iter(old.dropins.keys().chain(new.dropins.keys())) {
            if old.dropins.get(name) != new.dropins.get(name) {
                self.lines.push(format!("# drop-in {name}"));
                self.unit_file(old.dropins.get(name), new.dropins.get(name));
            }
        }
        (from.is_some(), to.is_some())
    }

    fn unit_file(&mut self, from: Option<&Contents>, to: Option<&Contents>) {
        let [old, new] = [from, to].map(|it| it.map_or(&[][..], |it| &it.0));
        self.contents(
            old,
            new,
            [old, new].iter().any(|it| redact::is_secret("", 0o644, it)),
        );
    }

    fn user(&mut self, from: Option<&User>, to: Option<&User>) -> (bool, bool) {
        let none = User::default();
        let (old, new) = (from.unwrap_or(&none), to.unwrap_or(&none));
        let [before, after] = [old, new].map(|it| BTreeSet::from_iter(&it.ssh_keys));
        let (removed, added) = (&before - &after, &after - &before);
        if before != after {
            self.lines.push(format!(
                "# SSH keys: {} added, {} removed",
                added.len(),
                removed.len()
            ));
        }
        for (sign, keys) in [('-', removed), ('+', added)] {
            let line = |key: &String| format!("{sign}{}", describe_key(key, self.secrets));
            self.lines.extend(keys.into_iter().map(line));
        }
        if old.password_hash != new.password_hash {
            self.lines.push("# the password changes".into());
        }
        (from.is_some(), to.is_some())
    }

    fn setting<T: PartialEq + std::fmt::Display>(
        &mut self,
        label: &str,
        old: Option<T>,
        new: Option<T>,
    ) {
        self.lines.extend(match (old, new) {
            (Some(old), Some(new)) if old != new => Some(format!("# {label}{new} (was {old})")),
            (None, Some(new)) => Some(format!("# {label}{new}")),
            (Some(old), None) if !label.is_empty() => Some(format!("# {label}unset (was {old})")),
            _ => None,
        });
    }

    fn contents(&mut self, old: &[u8], new: &[u8], is_secret: bool) {
        if old != new && is_secret && !matches!(self.secrets, Secrets::Shown) {
            self.lines
                .push("# contents redacted, as they may be secret".into());
        } else if old != new {
            self.text(old, new);
        }
    }

    fn text(&mut self, old: &[u8], new: &[u8]) {
        let texts = readable(old).zip(readable(new));
        let search = WORK_PER_BYTE * (old.len() + new.len());
        let cost = |(old, new): &(Vec<&str>, Vec<&str>)| search + old.len() * new.len();
        let Some(texts) = texts.filter(|it| self.work + cost(it) <= MAX_WORK) else {
            return self.lines.push(format!(
                "# binary or very long: {} bytes (was {})",
                new.len(),
                old.len()
            ));
        };
        self.work += cost(&texts);
        let (before, after) = texts;
        let [shown_before, shown_after] = [&before, &after].map(|it| self.shown(it));
        let differs_in_ending =
            !old.is_empty() && !new.is_empty() && old.ends_with(b"\n") != new.ends_with(b"\n");
        let diff = TextDiff::from_slices(&before, &after);
        for hunk in diff.grouped_ops(2) {
            let start = hunk.first().map_or(0, |it| it.new_range().start);
            self.lines
                .extend((start > 0).then(|| format!("# line {}", start + 1)));
            for change in hunk.iter().flat_map(|it| diff.iter_changes(it)) {
                let was = change.old_index().map(|it| &shown_before[it]);
                let is = change.new_index().map(|it| &shown_after[it]);
                // An unchanged line may be a secret in only one of the two files.
                let line = change.value().trim_end_matches('\n');
                let shown = was.into_iter().chain(is).find(|it| *it != line);
                self.lines
                    .push(format!("{}{}", change.tag(), shown.map_or(line, |it| it)));
                if differs_in_ending && change.missing_newline() && change.tag() != ChangeTag::Equal
                {
                    self.lines.push("# no line break at the end".into());
                }
            }
        }
    }

    /// What stands for each line of a file.
    fn shown(&self, lines: &[&str]) -> Vec<String> {
        let lines = Vec::from_iter(lines.iter().map(|it| it.trim_end_matches('\n')));
        if matches!(self.secrets, Secrets::Shown) {
            return lines.into_iter().map(String::from).collect();
        }
        let shown = lines.iter().zip(redact::lines(&lines));
        let unless_private = |(line, shown): (&&str, String)| match self.secrets.allows(line) {
            true => shown,
            false => "[only in the cluster]".into(),
        };
        shown.map(unless_private).collect()
    }
}

/// The lines of a text that is short enough to compare. A line may end in CR alone.
fn readable(bytes: &[u8]) -> Option<Vec<&str>> {
    let text = str::from_utf8(bytes).ok().filter(|it| !it.contains('\0'))?;
    let is_short = millwright_yaml::lines(text).nth(MAX_LINES).is_none();
    is_short.then(|| text.tokenize_lines())
}

/// A key as `ssh-keygen -l` knows it, so that a reviewer can tell whose it is.
fn describe_key(line: &str, secrets: Secrets) -> String {
    let key = match Key::parse(line) {
        Ok(key) => key,
        Err(_) if line.starts_with('#') => return "(a comment)".into(),
        Err(_) => return "(a line that is no SSH key)".into(),
    };
    let mut shown = format!("{} {}", key.algorithm, key.fingerprint);
    if secrets.allows(line) {
        if !key.comment.is_empty() {
            shown += &format!(" {}", secrets.hide(key.comment, redact::message));
        }
        if !key.options.is_empty() {
            shown += &format!(" ({})", secrets.hide(key.options, redact::line));
        }
    }
    shown
}

fn describe(entry: &Entry, secrets: Secrets) -> String {
    let shown = |target: &str| match secrets.allows(target) {
        true => secrets.hide(target, redact::message),
        false => "a path in the cluster's config".into(),
    };
    let name = |owner: &Owner| match owner {
        Owner::Id(id) => id.to_string(),
        Owner::Name(name) => name.clone(),
    };
    let owner = match (&entry.user, &entry.group) {
        (Owner::Id(0), Owner::Id(0)) => String::new(),
        (user, group) => format!(", owner {}:{}", name(user), name(group)),
    };
    match &entry.kind {
        Kind::File { mode, .. } => format!("mode {mode:04o}{owner}"),
        Kind::Directory { mode } => format!("directory, mode {mode:04o}{owner}"),
        Kind::Link { target, hard: true } => format!("hard link to {}{owner}", shown(target)),
        Kind::Link { target, .. } => format!("link to {}{owner}", shown(target)),
    }
}
