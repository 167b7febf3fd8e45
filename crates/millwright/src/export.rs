//! `millwright export`. It writes over no file.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use kube::Api;
use kube::api::ListParams;
use millwright_api::text::printable;
use millwright_api::{MachineConfig, keys};
use millwright_butane::{ExportError, LocalFile, export};
use millwright_render::redact;
use millwright_runtime::client::{Connection, request};
use millwright_yaml::{Document, to_yaml};
use serde_json::json;

use crate::requests::all_pages;
use crate::{connection, input};

/// A rendered config can have a megabyte.
const PAGE: u32 = 100;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Files or folders of manifests, or - for standard input [default: the cluster's MachineConfigs that people wrote]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write each config to NAME.bu here, and its files to the folder NAME [default: print all, with the contents inline]
    #[arg(long, value_name = "DIR")]
    dest_dir: Option<PathBuf>,
    #[command(flatten)]
    connection: connection::Args,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let documents = match &args.paths[..] {
        [] => written_configs(args.connection.into()).await?,
        paths => {
            let mut manifests = input::load_all(paths, &Default::default());
            crate::build::check(&manifests)?;
            manifests.documents.append(&mut manifests.others);
            manifests.documents
        }
    };
    let (mut sources, mut files) = (Vec::new(), BTreeMap::new());
    for document in &documents {
        let (source, contents) = convert(document, args.dest_dir.is_some())?;
        sources.push(source.contents.clone());
        for file in contents.into_iter().chain([source]) {
            let (path, contents) = (file.path.clone(), file.contents.clone());
            let earlier = files.insert(path.clone(), file);
            ensure!(
                args.dest_dir.is_none() || earlier.is_none_or(|other| other.contents == contents),
                "two objects would be written to {}",
                printable(&path)
            );
        }
    }
    let Some(folder) = &args.dest_dir else {
        return Ok(std::io::stdout().write_all(&sources.join(&b"---\n"[..]))?);
    };
    let mut paths = files.keys().map(|path| folder.join(path));
    if let Some(path) = paths.find(|path| path.symlink_metadata().is_ok()) {
        anyhow::bail!(
            "{} exists, so nothing was written",
            printable(&path.to_string_lossy())
        );
    }
    for file in files.values() {
        let path = folder.join(&file.path);
        let name = printable(&path.to_string_lossy());
        write(&path, file).with_context(|| format!("cannot write {name}"))?;
        writeln!(std::io::stdout(), "{name}")?;
    }
    Ok(())
}

async fn written_configs(connection: Connection) -> anyhow::Result<Vec<Document>> {
    let api = Api::<MachineConfig>::all(connection.connect().await?);
    let list = async |params: &ListParams| request(api.list(params)).await;
    let mut configs = all_pages(ListParams::default().limit(PAGE), list).await?;
    configs.retain(|config| {
        let mut annotations = config.metadata.annotations.iter().flatten();
        !config.is_rendered() && annotations.all(|(key, _)| key != keys::GENERATED_BY)
    });
    ensure!(
        !configs.is_empty(),
        "the cluster has only generated MachineConfigs"
    );
    let manifest = |stored: MachineConfig| {
        let mut config = MachineConfig::new(
            stored.metadata.name.as_deref().unwrap_or_default(),
            stored.spec.clone(),
        );
        config.metadata.annotations = stored
            .is_urgent()
            .then(|| [(keys::URGENT.into(), "true".into())].into());
        config.metadata.labels = stored.metadata.labels;
        Document::new("the cluster", json!(config))
    };
    Ok(configs.into_iter().map(manifest).collect())
}

/// The object's own file, and those that it names. What Butane cannot say stays a manifest.
fn convert(document: &Document, has_folder: bool) -> anyhow::Result<(LocalFile, Vec<LocalFile>)> {
    let (kind, name) = (document.kind().unwrap_or_default(), document.name());
    let note = |text: &str| eprintln!("note: {}", printable(&format!("{kind} {name} {text}")));
    let file = |path: String, text: String| LocalFile {
        path: path.replace('/', "-"),
        is_private: kind == "Secret" || redact::text(&text) != text,
        contents: text.into(),
    };
    if document.is::<MachineConfig>() {
        match export(&document.decode::<MachineConfig>()?.object, has_folder) {
            Ok(export) => {
                if export.exceeds_openshift {
                    note(
                        "has what OpenShift cannot apply, so millwright reads its source, and butane does not",
                    );
                }
                return Ok((file(format!("{name}.bu"), export.source), export.files));
            }
            Err(why @ (ExportError::Inexpressible(_) | ExportError::NoRole)) => {
                note(&format!("stays a manifest: {why}"));
            }
            Err(error) => return Err(error).context(printable(name)),
        }
    }
    let parts = [kind, document.namespace(), name].into_iter();
    let stem = Vec::from_iter(parts.filter(|part| !part.is_empty())).join("-");
    let path = format!("{}.yaml", stem.to_lowercase());
    Ok((file(path, to_yaml(document.value())?), Vec::new()))
}

fn write(path: &Path, file: &LocalFile) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut options = fs::OpenOptions::new();
    options.write(true).create_new(true);
    options.mode(if file.is_private { 0o600 } else { 0o644 });
    options.open(path)?.write_all(&file.contents)
}
