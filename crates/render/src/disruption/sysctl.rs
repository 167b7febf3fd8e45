//! A file of `/etc/sysctl.d` needs no reboot, unless a key leaves: only a boot brings its default back.

use std::collections::BTreeSet;

use super::{Action, Job};
use crate::Effect;
use crate::node_settings::{file, files};

const FOLDER: &str = "/etc/sysctl.d/";

/// `None` for any other path, and for a change that only a reboot is sure to make.
pub(super) fn actions(path: &str, from: &Effect, to: &Effect) -> Option<Vec<Action>> {
    let name = path.strip_prefix(FOLDER)?;
    let keys_in = |effect: &Effect| match effect.paths.contains_key(path) {
        true => keys(file(effect, path)?),
        false => Some(BTreeSet::new()),
    };
    let (old, new) = (keys_in(from)?, keys_in(to)?);
    let others = files(to, FOLDER).into_iter().filter(|file| is_read(file.0));
    let staying = BTreeSet::from_iter(others.filter_map(|file| keys(file.1)).flatten());
    // An empty file may be there to hide one of the system's.
    (is_read(name) && old.is_subset(&staying) && old.len() + new.len() > 0)
        .then(|| vec![Action::Run(Job::SetSysctls(Vec::from_iter(&old | &new)))])
}

fn is_read(name: &str) -> bool {
    name.ends_with(".conf") && !name.contains('/')
}

/// `None` if a line is not a plain assignment, as one with a pattern is not.
fn keys(contents: &[u8]) -> Option<BTreeSet<String>> {
    let lines = str::from_utf8(contents).ok()?.lines().map(str::trim);
    let key = |line: &str| {
        let key = line.split_once('=')?.0.trim().trim_start_matches('-');
        let is_plain = |char: char| char.is_ascii_alphanumeric() || "._-/".contains(char);
        (key.contains(['.', '/']) && key.chars().all(is_plain)).then(|| key.into())
    };
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    lines.map(key).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const PATH: &str = "/etc/sysctl.d/a.conf";

    fn effect(text: &str) -> Effect {
        let file = json!({"path": PATH, "contents": {"source": format!("data:,{}", text.replace('|', "%0D%0A"))}});
        let config = json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}});
        Effect::of(
            &serde_json::from_value(json!({"metadata": {}, "spec": {"config": config}})).unwrap(),
        )
        .unwrap()
    }

    #[test]
    fn only_keys_that_stay_are_set_without_a_reboot() {
        let from = effect("a.b=1|");
        let set = Action::Run(Job::SetSysctls(vec!["a.b".into(), "c/d".into()]));
        assert_eq!(
            actions(PATH, &from, &effect(";note|a.b=2||-c/d=1")),
            Some(vec![set])
        );
        for text in ["c.d=1", "a.b=1|c.*=1", "a.b=1|-c.d", ""] {
            assert_eq!(actions(PATH, &from, &effect(text)), None, "{text}");
        }
    }
}
