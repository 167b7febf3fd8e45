//! Connects a node's changes with those of its pool, which say who made them.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use millwright_api::change::{Change, ChangeType, FEW_PATHS};

/// How far a node's clock may be behind the controller's.
const SKEW: SignedDuration = SignedDuration::from_mins(5);

/// Gives a node's update the MachineConfigs that it came from. A node may take several changes of
/// its pool at once, or only a part of them, so each path goes to the last change that had it.
pub fn attribute(update: &mut Change, pool: &[Change]) {
    let is_before = |change: &Change, skew| change.time.duration_since(update.time) <= skew;
    let is_same = |change: &Change| change.to == update.to && is_before(change, SKEW);
    let last = (pool.iter().rposition(is_same)).or_else(|| {
        pool.iter()
            .rposition(|change| is_before(change, SignedDuration::ZERO))
    });
    let Some(last) = last.filter(|_| update.type_ == ChangeType::Update) else {
        return;
    };
    if pool[last].to == update.to && pool[last].type_ == ChangeType::Undo {
        update.type_ = ChangeType::Undo;
        return;
    }
    if (&pool[last].from, &pool[last].to) == (&update.from, &update.to) {
        return update.configs.clone_from(&pool[last].configs);
    }
    let mut left = BTreeSet::from_iter(&update.paths);
    for change in pool[..=last].iter().rev() {
        let own = Vec::from_iter(change.paths.iter().filter(|path| left.contains(path)));
        let sources = change.configs.iter().filter(|source| {
            let has_one = source.paths.iter().any(|path| own.contains(&path));
            has_one || (source.paths.is_empty() && !own.is_empty())
        });
        // An undo, or its end, has paths that an earlier change brought.
        let is_unexplained = |path: &&String| {
            let mut all = change.configs.iter();
            !all.any(|source| {
                source.paths.is_empty()
                    || source.paths.len() > FEW_PATHS
                    || source.paths.contains(path)
            })
        };
        left.retain(|path| !own.contains(path) || is_unexplained(path));
        update.configs.splice(..0, sources.cloned());
    }
}

#[cfg(test)]
mod tests {
    use millwright_api::change::Source;

    use super::*;

    #[test]
    fn an_update_names_the_configs_of_the_changes_that_it_took_and_no_others() {
        let change = |from: &str, to: &str, paths: &str| {
            let source = |path: &str| Source {
                name: format!("{to}:{path}"),
                paths: vec![path.into()],
                ..Source::default()
            };
            Change {
                from: from.into(),
                to: to.into(),
                paths: paths.split(' ').map(String::from).collect(),
                configs: paths.split(' ').map(source).collect(),
                ..Change::default()
            }
        };
        let pool = [
            change("a", "b", "x"),
            change("b", "c", "y z"),
            change("c", "d", "x"),
            Change {
                configs: Vec::new(),
                ..change("d", "e", "y")
            },
        ];
        for (from, to, paths, expected) in [
            ("a", "b", "x", "b:x"),
            ("a", "c", "x y z", "b:x c:y c:z"),
            ("a", "e", "y", "c:y"),
            ("b", "urgent", "z", "c:z"),
        ] {
            let mut update = change(from, to, paths);
            update.configs.clear();
            attribute(&mut update, &pool);
            let names = Vec::from_iter(update.configs.into_iter().map(|source| source.name));
            assert_eq!(names.join(" "), expected);
        }
    }
}
