//! Reads a cluster's state from wherever it is: files, a must-gather or the cluster itself.

use std::path::PathBuf;

use jiff::Timestamp;
use millwright_api::kinds::{Kind, Topic};
use millwright_api::text::printable;
use millwright_inspect::State;
use millwright_manifest::load::Loader;
use millwright_manifest::load::must_gather::Contents;
use millwright_runtime::client::Connection;

use super::files::{self, File};
use super::{Butane, cluster};

/// Reads `paths` or, if there are none, the kinds in the cluster that bear on `topics`.
pub(crate) async fn read_state(
    paths: &[PathBuf],
    connection: &Connection,
    topics: &[Topic],
) -> anyhow::Result<State> {
    read_state_with(paths, &Butane::default(), connection, topics).await
}

/// The same, for paths that may hold Butane configs.
pub(crate) async fn read_state_with(
    paths: &[PathBuf],
    butane: &Butane,
    connection: &Connection,
    topics: &[Topic],
) -> anyhow::Result<State> {
    let mut state = match paths {
        [] => cluster::read(&connection.connect().await?, topics).await?,
        _ => from_files(paths, butane, topics)?,
    };
    state.note_undecodable();
    Ok(state)
}

fn from_files(paths: &[PathBuf], butane: &Butane, topics: &[Topic]) -> anyhow::Result<State> {
    let (mut state, sources) = (State::default(), butane.sources());
    let mut loader = Loader::new(Box::new(sources.clone()), false);
    let mut files = files::find(paths, loader.diagnostics());
    let is_must_gather = files
        .iter()
        .any(|file| file.name.contains("cluster-scoped-resources/"));
    // A Butane config wins over its own output, and says which files are only its contents.
    let manifests = files.extract_if(.., |file| file.contents == Contents::Manifests);
    let is_source = |file: &File| file.name.ends_with(".bu") || file.name.ends_with(".butane");
    let (written, plain): (Vec<_>, Vec<_>) = manifests.partition(is_source);
    let mut translated = State::default();
    for file in written {
        load(&file, &mut loader, &mut translated);
    }
    for file in plain.iter().filter(|file| !sources.has_embedded(file)) {
        load(file, &mut loader, &mut state);
    }
    state.add_all(translated);
    let guarded = state.guarded_namespaces();
    let mut gathered_at = None;
    for file in files {
        // A log may be cut anywhere, even inside a character.
        let mut text = || {
            let bytes = file
                .bytes()
                .map_err(|error| loader.diagnostics().error(error));
            bytes
                .ok()
                .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        match &file.contents {
            Contents::Pods(namespace)
                if topics.contains(&Topic::Drain) || guarded.contains(namespace) =>
            {
                load(&file, &mut loader, &mut state)
            }
            Contents::Log if topics.contains(&Topic::Join) => state
                .logs
                .extend(text().map(|log| (file.name.clone(), log))),
            Contents::Timestamp => {
                let text = text().unwrap_or_default();
                gathered_at = gathered_at.max(text.lines().filter_map(go_time).max())
            }
            _ => {}
        }
    }
    state.now = gathered_at
        .or_else(|| state.last_heartbeat())
        .unwrap_or_else(Timestamp::now);
    if let Some(excess) = state.excess() {
        anyhow::bail!(excess);
    }
    // Every cluster has nodes, so whoever made such a must-gather or export could not read them.
    let is_of_a_cluster =
        (is_must_gather && state.has(Kind::MachineConfigPool)) || state.pools_count_nodes();
    if is_of_a_cluster && topics.contains(&Topic::Machine) && !state.has(Kind::Node) {
        let why = if is_must_gather {
            "the must-gather holds none"
        } else {
            "the files hold none"
        };
        state.not_checked.insert("nodes".into(), why.into());
    }
    let is_over_limit = loader.is_over_limit();
    let found = loader.finish().diagnostics;
    if is_over_limit || (state.is_empty() && found.has_errors()) {
        return super::finish(&found, None);
    }
    for problem in found {
        // A kind that is newer than we are has been read, and bears on nothing.
        if problem.is_error() || problem.field.is_empty() {
            let line = problem.line.map(|line| format!("line {line}: "));
            let why = line.unwrap_or_default() + &problem.headline();
            state.not_checked.insert(problem.file, why);
        }
    }
    Ok(state)
}

fn load(file: &File, loader: &mut Loader, state: &mut State) {
    let (problems, mut objects) = (loader.diagnostics().len(), 0);
    loader.stream(&file.name, file.origin, file.open(), |document| {
        objects += 1;
        state.add(document)
    });
    if objects == 0 && file.name.contains("/core/nodes/") {
        let why = "it holds no Node".into();
        state.not_checked.insert(file.name.clone(), why);
    }
    // Only a must-gather's list holds all the Secrets of a namespace.
    if let [.., namespace, "core", "secrets.yaml"] = Vec::from_iter(file.name.split('/'))[..]
        && loader.diagnostics().len() == problems
    {
        state.secrets_listed.insert(namespace.into());
    }
}

/// Reads a time as [Go prints it](https://pkg.go.dev/time#Time.String):
/// `2026-03-05 12:00:00.123 +0100 CET m=+0.1`.
fn go_time(line: &str) -> Option<Timestamp> {
    let [date, time, offset, ..] = Vec::from_iter(line.split(' '))[..] else {
        return line.trim().parse().ok();
    };
    format!("{date}T{time}{offset}").parse().ok()
}

/// Fails if the configs or the pools could not be read, since nothing true can be said without them.
pub(crate) fn require_pools(state: &State) -> anyhow::Result<()> {
    for resource in [Kind::MachineConfigPool, Kind::MachineConfig].map(Kind::qualified_plural) {
        if let Some(why) = state.not_checked.get(&resource) {
            anyhow::bail!("cannot read {resource}: {}", printable(why));
        }
    }
    Ok(())
}
