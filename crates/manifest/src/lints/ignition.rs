//! Lints of the Ignition config inside a MachineConfig, and of the same things in a NodeConfig.

use millwright_api::node_config::NodeConfig;
use millwright_yaml::Document;
use serde_json::Value;

use millwright_render::ssh_key::Key;

use super::{Findings, Objects};

/// A value in a MachineConfig, with its field as it was written.
pub(super) struct At<'a> {
    pub(super) field: String,
    pub(super) value: &'a Value,
}

/// The values at a dotted path in the Ignition config. Each item of a list on the way counts.
///
/// Ignition reads a key whatever its case, as [Go does](https://pkg.go.dev/encoding/json#Unmarshal).
pub(super) fn values<'a>(config: &'a Document, path: &str) -> Vec<At<'a>> {
    let root = At {
        field: "spec.config".into(),
        value: &config.value()["spec"]["config"],
    };
    root.values(path)
}

/// The values at a path of each Ignition config, and at the matching path of each NodeConfig.
fn everywhere<'a>(
    objects: &Objects<'a>,
    [ignition, spec]: [&str; 2],
) -> Vec<(&'a Document, At<'a>)> {
    let mut found = Vec::new();
    for document in objects.configs.iter().map(|config| &config.document) {
        found.extend(
            values(document, ignition)
                .into_iter()
                .map(|at| (document, at)),
        );
    }
    for document in objects
        .documents
        .iter()
        .filter(|document| document.is::<NodeConfig>())
    {
        let root = At {
            field: "spec".into(),
            value: &document.value()["spec"],
        };
        found.extend(root.values(spec).into_iter().map(|at| (document, at)));
    }
    found
}

impl<'a> At<'a> {
    pub(super) fn values(&self, path: &str) -> Vec<Self> {
        let (key, rest) = path.split_once('.').unwrap_or((path, ""));
        let members = self.value.as_object().into_iter().flatten();
        let mut found = Vec::new();
        for (written, value) in members.filter(|(written, _)| written.eq_ignore_ascii_case(key)) {
            let field = format!("{}.{written}", self.field);
            match value.as_array() {
                Some(items) => found.extend(items.iter().enumerate().map(|(index, value)| At {
                    field: format!("{field}[{index}]"),
                    value,
                })),
                None => found.push(At { field, value }),
            }
        }
        if rest.is_empty() {
            return found;
        }
        found.iter().flat_map(|at| at.values(rest)).collect()
    }
}

/// A mode whose digits are a usual mode in octal, and whose value is none.
pub(super) fn decimal_modes(objects: &Objects, findings: &mut Findings) {
    const USUAL: [u64; 17] = [
        400, 440, 444, 500, 550, 555, 600, 640, 644, 660, 700, 750, 755, 770, 775, 777, 1777,
    ];
    // The renderer refuses what is above these.
    for (path, highest) in [("files.mode", 0o777), ("directories.mode", 0o7777)] {
        for (document, At { field, value }) in
            everywhere(objects, [&format!("storage.{path}"), path])
        {
            if let Some(mode) = value
                .as_u64()
                .filter(|mode| USUAL.contains(mode) && *mode <= highest)
            {
                let message = format!("{mode} is decimal, and gives the mode 0{mode:o}");
                let remedy = format!("did you mean 0{mode}?");
                findings.add_with_remedy(document, &field, message, &remedy);
            }
        }
    }
}

/// See <https://www.freedesktop.org/software/systemd/man/latest/systemd.unit.html>.
pub(super) fn unit_sections(objects: &Objects, findings: &mut Findings) {
    for path in ["units.contents", "units.dropins.contents"] {
        for (document, At { field, value }) in
            everywhere(objects, [&format!("systemd.{path}"), path])
        {
            if let Some(message) = skipped_line(value.as_str().unwrap_or_default()) {
                findings.add(document, &field, message);
            }
        }
    }
}

fn skipped_line(unit: &str) -> Option<String> {
    const SECTIONS: &str =
        "Unit Install Service Socket Mount Automount Swap Path Timer Slice Scope Target Device";
    let (mut is_in_section, mut is_continued) = (false, false);
    for (line, number) in unit.lines().map(str::trim).zip(1..) {
        if line.starts_with(['#', ';'])
            || std::mem::replace(&mut is_continued, line.ends_with('\\'))
        {
            continue;
        }
        match line
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(name)
                if !name.starts_with("X-") && !SECTIONS.split(' ').any(|known| known == name) =>
            {
                return Some(format!(
                    "its line {number} begins a section that systemd does not know, and skips"
                ));
            }
            None if !is_in_section && !line.is_empty() && !line.starts_with('[') => {
                return Some(format!(
                    "its line {number} is in no [Section], so systemd skips it"
                ));
            }
            _ => is_in_section |= !line.is_empty(),
        }
    }
    None
}

/// sshd skips a line that it cannot read, so a bad key shows only when it is needed.
pub(super) fn ssh_keys(objects: &Objects, findings: &mut Findings) {
    // These have a warning of their own.
    let is_placeholder =
        |line: &str| (line.contains("${") || line.contains("{{")) && line.contains('}');
    let is_key = |line: &&str| !line.is_empty() && !line.starts_with('#') && !is_placeholder(line);
    let paths = ["passwd.users.sshAuthorizedKeys", "users.sshAuthorizedKeys"];
    for (document, At { field, value }) in everywhere(objects, paths) {
        let lines = value.as_str().unwrap_or_default().lines().map(str::trim);
        if let Some(error) = lines.filter(is_key).find_map(|line| Key::parse(line).err()) {
            findings.add(document, &field, error.to_string());
        }
    }
}
