//! Finds and opens what `PATH` arguments stand for, and hands it to the crate `manifest`.

mod archive;
mod cluster;
mod files;
mod kustomize;
mod sources;
mod state;

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use millwright_api::text::truncated;
use millwright_manifest::load::must_gather::Contents;
use millwright_manifest::load::{Loader, Manifests, STALE_OUTPUT};
use millwright_manifest::offline::{self, Destination, Install};
use millwright_manifest::{Diagnostic, Severity};
use millwright_render::Rendered;
use millwright_yaml::{self as yaml, Document, Error, UNREADABLE};

pub(crate) use millwright_daemons::templates::Args as Templates;

use self::files::File;
pub(crate) use self::sources::Butane;
pub(crate) use self::state::{read_state, read_state_with, require_pools};

/// The manifests at these paths.
pub(crate) fn load(paths: &[PathBuf], butane: &Butane) -> Manifests {
    load_except(paths, butane, false, |_| false)
}

/// The same, with the objects of other people's kinds.
pub(crate) fn load_all(paths: &[PathBuf], butane: &Butane) -> Manifests {
    load_except(paths, butane, true, |_| false)
}

fn load_except(
    paths: &[PathBuf],
    butane: &Butane,
    keeps_others: bool,
    is_left_out: impl Fn(&Path) -> bool,
) -> Manifests {
    let sources = butane.sources();
    let mut loader = Loader::new(Box::new(sources.clone()), keeps_others);
    let files = files::find(paths, loader.diagnostics());
    for file in &files {
        if file.contents == Contents::Manifests && !is_left_out(file.name.as_ref()) {
            loader.load(&file.name, file.origin, file.open());
        }
    }
    for pair in kustomize::butane_pairs(paths, &files) {
        let found = load(&pair, butane).diagnostics;
        let stale = found.iter().filter(|found| found.code == STALE_OUTPUT);
        stale.for_each(|found| loader.diagnostics().push(found.clone()));
    }
    let embedded = files.into_iter().filter(|file| sources.has_embedded(file));
    loader.forget(&embedded.map(|file| file.name).collect());
    loader.finish()
}

/// Renders a pool from manifests, and prints the warnings. With no name, the input decides the pool.
pub(crate) fn render_pool(
    pool: Option<&str>,
    paths: &[PathBuf],
    butane: &Butane,
    templates: &Templates,
    destination: Destination,
) -> anyhow::Result<Rendered> {
    let manifests = load(paths, &butane.for_pool(pool));
    let mut found = manifests.diagnostics;
    let rendered = offline::render_pool(
        &manifests.documents,
        pool,
        destination,
        templates.read()?,
        &mut found,
    );
    finish(&found, rendered)
}

/// Renders the manifests in a folder, and prints the warnings. What is under the canonical path
/// `output` is left out, if that lies within the folder.
pub(crate) fn render_install(
    folder: &Path,
    butane: &Butane,
    templates: &Templates,
    pull_secret: Option<&Path>,
    output: Option<&Path>,
) -> anyhow::Result<Install> {
    let output = output.filter(|output| {
        folder
            .canonicalize()
            .is_ok_and(|folder| output.starts_with(folder))
    });
    let manifests = load_except(&[folder.into()], butane, false, |file| {
        output.is_some_and(|output| {
            file.canonicalize()
                .is_ok_and(|file| file.starts_with(output))
        })
    });
    let mut found = manifests.diagnostics;
    let pull_secret = pull_secret.and_then(|path| {
        read_pull_secret(path)
            .map_err(|error| found.error(error))
            .ok()
    });
    let name = folder.to_string_lossy();
    let install = offline::render_install(
        &name,
        &manifests.documents,
        pull_secret.as_ref(),
        templates.read()?,
        &mut found,
    );
    finish(&found, Some(install))
}

fn read_pull_secret(path: &Path) -> Result<Document, Error> {
    let file = File::named(path);
    let documents = <[Document; 1]>::try_from(yaml::read(&file.name, &file.bytes()?)?);
    let message = "must hold one pull secret, as JSON or as a Secret";
    let [document] = documents.map_err(|_| Error::in_file(UNREADABLE, &file.name, message))?;
    Ok(document)
}

/// Prints the warnings, and gives the result unless there were errors.
pub(crate) fn finish<T>(found: &[Diagnostic], result: Option<T>) -> anyhow::Result<T> {
    const MAX_LINES: usize = 100;
    let lines = |severity| {
        // Several pools may select the same config.
        let mut seen = BTreeSet::new();
        let found = found.iter().filter(|one| one.severity == severity);
        truncated(found.filter(|one| seen.insert(one.to_string())), MAX_LINES)
    };
    for warning in lines(Severity::Warning) {
        let _ = writeln!(std::io::stderr(), "warning: {warning}");
    }
    // `main` supplies the first line's prefix.
    let result = result.filter(|_| !found.iter().any(Diagnostic::is_error));
    result.ok_or_else(|| anyhow::anyhow!(lines(Severity::Error).join("\nerror: ")))
}
