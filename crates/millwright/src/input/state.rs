//! Reads a cluster's state from wherever it is: files, a must-gather or the cluster itself.

use std::path::PathBuf;

use jiff::Timestamp;
use millwright_api::manifest::printable;
use millwright_control::client::Connection;
use millwright_inspect::kinds::Topic;
use millwright_inspect::{Diagnostic, State};

use super::files::{self, File};
use super::gather::Role;
use super::{Report, cluster};

/// Reads `paths` or, if there are none, the kinds in the cluster that bear on `topics`.
pub(crate) async fn read_state(
    paths: &[PathBuf],
    connection: &Connection,
    topics: &[Topic],
) -> anyhow::Result<State> {
    let mut state = match paths {
        [] => cluster::read(&connection.connect().await?, topics).await?,
        _ => from_files(paths, topics)?,
    };
    state.note_undecodable();
    Ok(state)
}

fn from_files(paths: &[PathBuf], topics: &[Topic]) -> anyhow::Result<State> {
    let (mut state, mut report) = (State::default(), Report::default());
    let files = files::find(paths, &mut report);
    for file in files.iter().filter(|it| it.role == Role::Manifest) {
        load(file, &mut state, &mut report);
    }
    let guarded = state.guarded_namespaces();
    let mut gathered = None;
    for file in &files {
        let mut text = || {
            file.bytes(&mut report)
                .map(|it| String::from_utf8_lossy(&it).into_owned())
        };
        match &file.role {
            Role::Pods(namespace) if guarded.contains(namespace) => {
                load(file, &mut state, &mut report)
            }
            Role::Log if topics.contains(&Topic::Join) => {
                state.logs.extend(text().map(|it| (file.name.clone(), it)))
            }
            Role::Timestamp => {
                gathered = gathered.max(text().and_then(|it| it.lines().filter_map(go_time).max()))
            }
            _ => {}
        }
    }
    state.now = gathered
        .or_else(|| state.last_sign_of_life())
        .unwrap_or_else(Timestamp::now);
    if state.documents().next().is_none() && report.has_errors() {
        return report.finish(None);
    }
    let fault = |it: Diagnostic| {
        (
            it.file,
            it.line
                .map(|line| format!("line {line}: "))
                .unwrap_or_default()
                + &it.message,
        )
    };
    state
        .not_checked
        .extend(report.diagnostics.into_iter().map(fault));
    Ok(state)
}

fn load(file: &File, state: &mut State, report: &mut Report) {
    let Some(bytes) = file.bytes(report) else {
        return;
    };
    let mut folders = file.name.rsplit('/');
    // Only a gather's list holds all the Secrets of a namespace.
    let listed = (folders.next() == Some("secrets.yaml") && folders.next() == Some("core"))
        .then(|| folders.next());
    let errors = report.diagnostics.len();
    file.objects(&bytes, report)
        .into_iter()
        .for_each(|it| state.add(it));
    state.secrets_listed.extend(
        listed
            .flatten()
            .filter(|_| report.diagnostics.len() == errors)
            .map(String::from),
    );
}

/// Reads a time as Go prints it: `2026-03-05 12:00:00.123 +0100 CET m=+0.1`.
fn go_time(line: &str) -> Option<Timestamp> {
    let [date, time, offset, ..] = Vec::from_iter(line.split(' '))[..] else {
        return line.trim().parse().ok();
    };
    format!("{date}T{time}{offset}").parse().ok()
}

/// Fails if one of these resources could not be read, since nothing true can be said without it.
pub(crate) fn require(state: &State, resources: &[&str]) -> anyhow::Result<()> {
    let is_needed = |it: &(&String, _)| {
        resources
            .iter()
            .any(|plural| it.0.strip_prefix(plural) == Some(".machineconfiguration.openshift.io"))
    };
    match state.not_checked.iter().find(is_needed) {
        Some((resource, why)) => anyhow::bail!("cannot read {resource}: {}", printable(why)),
        None => Ok(()),
    }
}
