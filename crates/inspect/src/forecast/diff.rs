//! The difference between two configs, decoded, and with its secrets hidden.

use millwright_render::Effect;
use millwright_render::disruption::{Cause, causes};
use millwright_render::effect::{Contents, Entry, Kind, Os, Owner, Unit, User};
use serde::Serialize;
use similar::{ChangeTag, TextDiff};

use crate::redact;

/// A comparison takes time by the square of this.
const MOST_LINES: usize = 5000;

/// Whether what looks secret is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    /// It is replaced by a note.
    Hidden,
    /// It is shown as it is.
    Shown,
}

/// One part of a config that differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// A path, `unit NAME`, `user NAME`, or a field such as `kernelArguments`.
    pub subject: String,
    /// `added`, `changed` or `removed`.
    pub change: &'static str,
    /// Lines that begin with `+`, `-` or a space as in a unified diff, or with `#` for a remark.
    pub diff: Vec<String>,
}

pub(crate) fn changes(from: &Effect, to: &Effect, secrets: Secrets) -> Vec<Change> {
    let change = |cause: Cause| {
        let mut diff = Diff {
            lines: Vec::new(),
            secrets,
        };
        let presence = match &cause {
            Cause::Os(field) => diff.os(field, &from.os, &to.os),
            Cause::Path(path) => diff.path(path, from.paths.get(path), to.paths.get(path)),
            Cause::Unit(name) => diff.unit(from.units.get(name), to.units.get(name)),
            Cause::User(name) => diff.user(from.users.get(name), to.users.get(name)),
        };
        let change = match presence {
            (false, _) => "added",
            (_, false) => "removed",
            _ => "changed",
        };
        Change {
            subject: cause.to_string(),
            change,
            diff: diff.lines,
        }
    };
    let first_boot = millwright_render::irreconcilable(from, to)
        .into_iter()
        .map(|subject| Change {
            subject,
            change: "changed",
            diff: vec!["# only a new machine can get this".into()],
        });
    causes(from, to)
        .into_iter()
        .map(change)
        .chain(first_boot)
        .collect()
}

/// Each method adds lines, and returns whether the part is there before and after.
struct Diff {
    lines: Vec<String>,
    secrets: Secrets,
}

impl Diff {
    fn os(&mut self, field: &str, from: &Os, to: &Os) -> (bool, bool) {
        let values = |os: &Os| {
            let values = match field {
                "osImageURL" => os.image.as_slice(),
                "kernelArguments" => &os.kernel_arguments,
                "extensions" => &os.extensions,
                "kernelType" => os.kernel_type.as_slice(),
                _ => os.extensions_image.as_slice(),
            };
            String::from_iter(values.iter().map(|it| format!("{it}\n")))
        };
        let (old, new) = (values(from), values(to));
        self.text(old.as_bytes(), new.as_bytes());
        (!old.is_empty(), !new.is_empty())
    }

    fn path(&mut self, path: &str, from: Option<&Entry>, to: Option<&Entry>) -> (bool, bool) {
        self.setting("", from.map(describe), to.map(describe));
        let [old, new] = [from, to].map(|entry| match entry.map(|it| &it.kind) {
            Some(Kind::File { contents, mode }) => {
                (&contents.0[..], redact::is_secret(path, *mode, &contents.0))
            }
            _ => (&[][..], false),
        });
        self.contents(old.0, new.0, old.1 || new.1);
        (from.is_some(), to.is_some())
    }

    fn unit(&mut self, from: Option<&Unit>, to: Option<&Unit>) -> (bool, bool) {
        let none = Unit::default();
        let (old, new) = (from.unwrap_or(&none), to.unwrap_or(&none));
        self.setting("enabled: ", old.enabled, new.enabled);
        self.setting("mask: ", old.mask, new.mask);
        self.unit_file(old.contents.as_ref(), new.contents.as_ref());
        for name in
            std::collections::BTreeSet::from_iter(old.dropins.keys().chain(new.dropins.keys()))
        {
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
        let only_in = |a: &User, b: &User| {
            a.ssh_keys
                .iter()
                .filter(|it| !b.ssh_keys.contains(it))
                .count()
        };
        if old.ssh_keys != new.ssh_keys {
            self.lines.push(format!(
                "# SSH keys: {} added, {} removed",
                only_in(new, old),
                only_in(old, new)
            ));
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
        if old != new && is_secret && self.secrets == Secrets::Hidden {
            self.lines
                .push("# contents redacted, as they may be secret".into());
        } else if old != new {
            self.text(old, new);
        }
    }

    fn text(&mut self, old: &[u8], new: &[u8]) {
        let readable = |bytes| {
            str::from_utf8(bytes)
                .ok()
                .filter(|it| !it.contains('\0') && it.lines().count() <= MOST_LINES)
        };
        let (Some(before), Some(after)) = (readable(old), readable(new)) else {
            return self.lines.push(format!(
                "# binary or very long: {} bytes (was {})",
                new.len(),
                old.len()
            ));
        };
        let diff = TextDiff::from_lines(before, after);
        for hunk in diff.grouped_ops(2) {
            let start = hunk.first().map_or(0, |it| it.new_range().start);
            self.lines
                .extend((start > 0).then(|| format!("# line {}", start + 1)));
            for change in hunk.iter().flat_map(|it| diff.iter_changes(it)) {
                let line = change.value().trim_end_matches('\n');
                let shown = if self.secrets == Secrets::Shown {
                    line.into()
                } else {
                    redact::line(line)
                };
                self.lines.push(format!("{}{shown}", change.tag()));
                let differs_in_ending = !old.is_empty()
                    && !new.is_empty()
                    && old.ends_with(b"\n") != new.ends_with(b"\n");
                if differs_in_ending && change.missing_newline() && change.tag() != ChangeTag::Equal
                {
                    self.lines.push("# no line break at the end".into());
                }
            }
        }
    }
}

fn describe(entry: &Entry) -> String {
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
        Kind::Link { target, hard: true } => format!("hard link to {target}{owner}"),
        Kind::Link { target, .. } => format!("link to {target}{owner}"),
    }
}
