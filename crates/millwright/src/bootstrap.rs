//! `millwright bootstrap`. It writes nothing unless every pool renders, and each file whole.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use kube::ResourceExt;
use millwright_api::{
    MachineConfigPool, MachineConfigPoolStatus, PoolConfiguration, keys, rendered_for,
};
use millwright_generate::{Tokens, UserData};
use millwright_manifest::offline::Install;
use millwright_render::Rendered;
use millwright_server::ignition::{Layout, tokens};
use millwright_yaml as yaml;

use crate::input;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of manifests that the cluster will be created with
    #[arg(long, value_name = "DIR")]
    manifest_dir: PathBuf,
    /// The folder to write to, for `millwright server --bootstrap-dir`
    #[arg(long, value_name = "DIR")]
    dest_dir: PathBuf,
    /// The pull secret, as JSON or as a Secret [default: the one among the manifests]
    #[arg(long, value_name = "FILE")]
    pull_secret: Option<PathBuf>,
    #[command(flatten)]
    templates: crate::input::Templates,
    #[command(flatten)]
    butane: crate::input::Butane,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let earlier_output = args
        .dest_dir
        .canonicalize()
        .ok()
        .filter(|folder| folder.is_dir());
    anyhow::ensure!(
        earlier_output.is_none() || earlier_output != args.manifest_dir.canonicalize().ok(),
        "--dest-dir must not be the folder of manifests, or the next run would read this one's results"
    );
    let install = input::render_install(
        &args.manifest_dir,
        &args.butane,
        &args.templates,
        args.pull_secret.as_deref(),
        earlier_output.as_deref(),
    )?;
    let layout = Layout::new(&args.dest_dir);
    store_user_data(&install, &layout)?;
    store(&install, &layout)?;
    sweep(&install, &layout).with_context(|| {
        format!(
            "cannot remove an earlier run's files from {}",
            args.dest_dir.display()
        )
    })?;
    let mut out = io::stdout().lock();
    for (pool, rendered) in &install.pools {
        writeln!(out, "{}: {}", pool.name_any(), rendered.config.name_any())?;
    }
    Ok(())
}

/// An earlier run's tokens stay, since machines may be booting with them.
fn store_user_data(install: &Install, layout: &Layout) -> anyhow::Result<()> {
    let tokens = match layout.read_tokens()? {
        Some(earlier) if earlier.is_exposed() => {
            tokens::fresh()?.succeeding(earlier, Tokens::UPGRADE_GRACE, jiff::Timestamp::now())
        }
        earlier => earlier.map_or_else(tokens::fresh, Ok)?,
    };
    write(&layout.tokens(), &tokens.to_secret())?;
    let mut stale = user_data_files(layout)?;
    for (pool, user_data) in &install.user_data {
        let path = layout.user_data(pool);
        write_text(&path, &user_data.data_with(&tokens)[UserData::KEY])?;
        stale.retain(|file| *file != path);
    }
    stale
        .iter()
        .try_for_each(|file| write_or_remove(file, None::<&()>))
}

pub(crate) fn user_data_files(layout: &Layout) -> anyhow::Result<Vec<PathBuf>> {
    let folder = layout.all_user_data();
    let paths =
        fs::read_dir(&folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = match paths {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        paths => paths.with_context(|| format!("cannot read {}", folder.display()))?,
    };
    paths.retain(|path: &PathBuf| path.extension().is_some_and(|extension| extension == "ign"));
    Ok(paths)
}

/// A pool comes after what it refers to, since a server may be reading the folder.
fn store(install: &Install, layout: &Layout) -> anyhow::Result<()> {
    let mut controller_config = install.controller_config.clone();
    if let Some(config) = &mut controller_config {
        // A cluster that gets this before the other settings must not take them for deleted.
        config.annotations_mut().remove(keys::DERIVED_FROM);
    }
    write_or_remove(&layout.controller_config(), controller_config.as_ref())?;
    write_or_remove(&layout.api_server(), install.api_server.as_ref())?;
    for (pool, rendered) in &install.pools {
        write(
            &layout.config(&rendered.config.name_any()),
            &rendered.config,
        )?;
        write(&layout.pool(&pool.name_any()), &pointing_at(pool, rendered))?;
    }
    Ok(())
}

fn pointing_at(pool: &MachineConfigPool, rendered: &Rendered) -> MachineConfigPool {
    let configuration = Some(PoolConfiguration::new(
        &rendered.config.name_any(),
        &rendered.sources,
    ));
    let mut pool = pool.clone();
    pool.spec.configuration = configuration.clone();
    pool.status = Some(MachineConfigPoolStatus {
        configuration,
        ..Default::default()
    });
    pool
}

/// Removes the rendered configs of earlier runs, which hold old secrets, and pools that are gone.
fn sweep(install: &Install, layout: &Layout) -> io::Result<()> {
    for entry in fs::read_dir(layout.configs())? {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let Some(pool) = rendered_for(&name).filter(|_| path == layout.config(&name)) else {
            continue;
        };
        match install
            .pools
            .iter()
            .find(|(known, _)| known.name_any() == pool)
        {
            Some((_, rendered)) if rendered.config.name_any() == name => continue,
            Some(_) => {}
            None => remove(&layout.pool(pool))?,
        }
        remove(&path)?;
    }
    Ok(())
}

fn write_or_remove(path: &Path, object: Option<&impl serde::Serialize>) -> anyhow::Result<()> {
    match object {
        Some(object) => write(path, object),
        None => remove(path).with_context(|| format!("cannot remove {}", path.display())),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

pub(crate) fn write(path: &Path, object: &impl serde::Serialize) -> anyhow::Result<()> {
    write_text(path, &yaml::to_yaml(object)?)
}

/// Only the owner may read the files: they hold tokens, the pull secret and the proxy's password.
pub(crate) fn write_text(path: &Path, text: &str) -> anyhow::Result<()> {
    let partial = path.with_extension("partial");
    let steps = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        remove(&partial)?;
        let mut file = fs::OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&partial)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    steps().with_context(|| format!("cannot write {}", path.display()))
}
