//! Traces an issue of the merged config to the last config that has the entry.

use std::collections::BTreeMap;

use millwright_ignition::{Config, Field, Issue};
use serde_json::Value;

use crate::problem::Problem;
use crate::source::Source;

/// The name of a config, and the index of an entry in one of its lists.
type Origin<'a> = (&'a str, usize);

pub(crate) struct Blame<'a> {
    merged: &'a Config,
    sources: &'a [Source<'a>],
    /// For each list that has had an issue, where its entries come from. Working that out reads
    /// every config whole, and one misplaced link can give a thousand issues.
    origins: BTreeMap<String, Vec<Option<Origin<'a>>>>,
}

impl<'a> Blame<'a> {
    pub(crate) fn new(merged: &'a Config, sources: &'a [Source<'a>]) -> Self {
        Self {
            merged,
            sources,
            origins: BTreeMap::new(),
        }
    }

    /// An issue that is about no one entry goes to the last config.
    pub(crate) fn problem(&mut self, issue: &Issue) -> Problem {
        let message = format!("{}, once the pool's configs are merged", issue.message);
        let last = self.sources.last().map_or("", |it| it.name);
        let (name, field) = self
            .trace(&issue.field)
            .unwrap_or((last, Field::new("spec.config")));
        Problem::new(name, field, issue.code, message)
    }

    fn trace(&mut self, field: &Field) -> Option<(&'a str, Field)> {
        let (list, rest) = field.as_str().split_once('[')?;
        let index: usize = rest.split_once(']')?.0.parse().ok()?;
        let origins = self
            .origins
            .entry(list.into())
            .or_insert_with(|| origins(self.merged, self.sources, list));
        let (name, index) = (*origins.get(index)?)?;
        Some((name, Field::new("spec.config").key(list).index(index)))
    }
}

fn origins<'a>(merged: &Config, sources: &[Source<'a>], list: &str) -> Vec<Option<Origin<'a>>> {
    let mut by_key = BTreeMap::new();
    for source in sources.iter().rev() {
        for (index, key) in keys(&source.ignition, list).into_iter().enumerate() {
            by_key.entry(key).or_insert((source.name, index));
        }
    }
    let origin = |key: &String| by_key.get(key).copied();
    keys(merged, list).iter().map(origin).collect()
}

/// What identifies each entry of the list at the dotted path `list`.
fn keys(config: &Config, list: &str) -> Vec<String> {
    let fields = config.fields();
    let entries = list.split('.').fold(&fields, |value, key| &value[key]);
    let key = |entry: &Value| {
        let mut names = ["name", "device", "path", "source"].into_iter();
        let key = names.find_map(|name| entry[name].as_str());
        key.unwrap_or_default().to_owned()
    };
    entries.as_array().into_iter().flatten().map(key).collect()
}
