//! `storage.trees`: local folders, copied whole. An entry that is written out keeps what it sets.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::Entry;
use crate::translate::{Translator, each};

const MOST_ENTRIES: usize = 10_000;
const LISTS: [&str; 3] = ["files", "directories", "links"];

/// By path, the list and the place in it of each entry.
type Places = BTreeMap<String, (&'static str, usize)>;

impl Translator<'_> {
    pub(crate) fn trees(&mut self, config: &mut Value) {
        let Some((_, storage)) = each(config, "storage").pop() else {
            return;
        };
        let trees = self.take(storage, "storage", "trees", 1);
        let mut places = Places::new();
        for list in LISTS {
            let at = format!("storage.{list}");
            for (index, entry) in self.list(&storage[list], &at).iter().enumerate() {
                places.extend(
                    entry["path"]
                        .as_str()
                        .map(|path| (path.into(), (list, index))),
                );
            }
        }
        let mut keys = vec!["local", "path"];
        if self.spec.fcos >= 7 {
            keys.extend(["dirMode", "fileMode", "group", "user"]);
        }
        let mut left = MOST_ENTRIES;
        for (index, tree) in self.list(&trees, "storage.trees").iter().enumerate() {
            let at = format!("storage.trees[{index}]");
            let tree = self.object(tree.clone(), &at, &keys);
            let top = self.text(&tree["path"], &format!("{at}.path"));
            let at = format!("{at}.local");
            let Some(local) = self.text(&tree["local"], &at) else {
                self.refuse("missing", &at, "is required");
                continue;
            };
            let entries = self.files.tree(local, left + 1).unwrap_or_else(|error| {
                self.refuse("local-file", &at, format!("cannot read {local}: {error}"));
                Vec::new()
            });
            let Some(fewer) = left.checked_sub(entries.len()) else {
                let message = format!("takes the trees past their limit of {MOST_ENTRIES} entries");
                return self.refuse("too-large", &at, message);
            };
            left = fewer;
            for (name, entry) in entries {
                let path =
                    PathBuf::from_iter(Path::new(top.unwrap_or("/")).join(&name).components());
                let file = format!("{}/{name}", local.trim_end_matches('/'));
                if let Some((list, made)) = self.entry(&tree, entry, &file, &at) {
                    let path = path.to_string_lossy();
                    if !place(storage, &mut places, (list, &path), made, &tree) {
                        let message = format!("has {path}, which another entry already fills");
                        self.refuse("conflict", &at, message);
                    }
                }
            }
        }
    }

    fn entry(
        &mut self,
        tree: &Value,
        entry: Entry,
        file: &str,
        at: &str,
    ) -> Option<(&'static str, Value)> {
        let mode = |key: &str, default: u32| tree.get(key).cloned().unwrap_or(json!(default));
        let mut keys = ["dirMode", "user", "group"].into_iter();
        match entry {
            Entry::Directory => keys
                .any(|key| tree.get(key).is_some())
                .then(|| ("directories", json!({"mode": mode("dirMode", 0o755)}))),
            Entry::Link(target) => Some(("links", json!({"target": target}))),
            Entry::File { is_executable } => {
                let default = if is_executable { 0o755 } else { 0o644 };
                let mut made = json!({"mode": mode("fileMode", default)});
                let bytes = self.read(file, at)?;
                self.embed(&bytes, &mut made["contents"]);
                Some(("files", made))
            }
        }
    }
}

/// Adds an entry of a tree, or completes the one that is written. Returns whether it could.
fn place(
    storage: &mut Value,
    places: &mut Places,
    (list, path): (&'static str, &str),
    mut made: Value,
    tree: &Value,
) -> bool {
    if storage[list].is_null() {
        storage[list] = json!([]);
    }
    let Some(entries) = storage[list].as_array_mut() else {
        return true;
    };
    let Some((other, index)) = places.get(path) else {
        made["path"] = json!(path);
        for key in ["user", "group"]
            .into_iter()
            .filter(|key| tree.get(key).is_some())
        {
            made[key] = tree[key].clone();
        }
        places.insert(path.into(), (list, entries.len()));
        entries.push(made);
        return true;
    };
    let Some(written) = entries.get_mut(*index).filter(|_| *other == list) else {
        return false;
    };
    let is_open = written["contents"]["source"].is_null() && written["target"].is_null();
    crate::translate::complete(written, made);
    is_open
}
