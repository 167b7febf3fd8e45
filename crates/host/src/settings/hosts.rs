//! A registry's `hosts.toml`, with our mirrors before whatever containerd would have used without it:
//! <https://github.com/containerd/containerd/blob/v2.1.0/docs/hosts.md>

use std::path::{Path, PathBuf};

use millwright_render::node_settings::registries::{Endpoint, Host, hosts_file};
use toml::de::{DeTable, DeValue};
use toml::{Table, Value, toml};

use super::{Part, logins};
use crate::error::Result;
use crate::inode::Access;
use crate::overlay::Overlay;
use crate::refusal::Reason;

const FILE: &str = "hosts.toml";

pub(super) fn add(part: &mut Part, folders: &[&str], name: &str, host: Host) -> Result<()> {
    // containerd 2 also knows a port as `_5000_`, and takes the first folder that exists.
    let other = name
        .rsplit_once(':')
        .map(|(host, port)| format!("{host}_{port}_"));
    let names = Vec::from_iter(other.as_deref().into_iter().chain([name, "_default"]));
    let mut present = folders
        .iter()
        .flat_map(|folder| names.iter().map(move |name| Path::new(folder).join(name)));
    let theirs = present.find(|folder| part.is_folder(folder).unwrap_or(false));
    let folder = match &theirs {
        Some(folder) if !folder.ends_with("_default") => folder.clone(),
        _ => Path::new(folders.first().unwrap_or(&"")).join(name),
    };
    let theirs = theirs.map(|folder| endpoints(&part.builder.overlay, &folder, name));
    let mut endpoints = merge(host, theirs.transpose()?.unwrap_or_default(), name);
    // The kubelet hands over no login for a mirror, and none at all for the sandbox image.
    let logins = logins::of(part.effect);
    for (url, settings) in endpoints
        .iter_mut()
        .filter(|endpoint| !is_source(&endpoint.0, name))
    {
        if let Some(login) = logins
            .get(host_of(url))
            .and_then(|login| login["auth"].as_str())
        {
            let header =
                toml! { authorization = (format!("Basic {}", login.replace(['\r', '\n'], ""))) };
            settings.entry("header").or_insert(header.into());
        }
    }
    part.write(
        folder.join(FILE),
        hosts_file(endpoints),
        Access::PRIVATE_FILE,
    )
}

fn url_of(name: &str) -> String {
    format!(
        "https://{}",
        if name == "docker.io" {
            "registry-1.docker.io"
        } else {
            name
        }
    )
}

pub(super) fn host_of(url: &str) -> &str {
    let rest = url.split_once("://").map_or(url, |parts| parts.1);
    rest.split('/').next().unwrap_or_default()
}

fn is_source(url: &str, name: &str) -> bool {
    [name, host_of(&url_of(name))].contains(&host_of(url))
}

/// Ours, then the administrator's mirrors, then the registry itself.
fn merge(host: Host, mut theirs: Vec<Endpoint>, name: &str) -> Vec<Endpoint> {
    let is_source = |endpoint: &Endpoint| is_source(&endpoint.0, name);
    // An administrator who has named another server does not want the registry asked either.
    let is_barred =
        host.is_never_contacted || theirs.last().is_some_and(|server| !is_source(server));
    let mut all = host.endpoints;
    for (url, settings) in &mut all {
        let same = |other: &mut Endpoint| other.0.trim_end_matches('/') == url;
        for (_, mut merged) in theirs.extract_if(.., same) {
            merged.extend(std::mem::take(settings));
            *settings = merged;
        }
    }
    // A registry that the administrator reaches over HTTP is not to be tried over HTTPS first.
    let at = all.iter().position(is_source).unwrap_or(all.len());
    all.splice(at..at, theirs);
    all.retain(|endpoint| !(is_barred && is_source(endpoint)));
    all
}

/// What containerd makes of a registry's folder, best first. The last is the server.
fn endpoints(overlay: &Overlay, folder: &Path, name: &str) -> Result<Vec<Endpoint>> {
    let Some(text) = overlay.text(folder.join(FILE))? else {
        return Ok(vec![(url_of(name), certificates(overlay, folder)?)]);
    };
    let unreadable = || Reason::NotEditable(folder.join(FILE));
    let mut server: Table = text.parse().map_err(|_| unreadable())?;
    let spans = DeTable::parse(&text).map_err(|_| unreadable())?;
    let position = |url: &str| match spans.get_ref().get("host")?.get_ref() {
        DeValue::Table(hosts) => Some(hosts.get_key_value(url)?.0.span().start),
        _ => None,
    };
    let hosts = server
        .remove("host")
        .and_then(|hosts| hosts.try_into::<Table>().ok());
    let hosts = hosts
        .into_iter()
        .flatten()
        .filter_map(|(url, settings)| Some((url, settings.try_into().ok()?)));
    let mut all: Vec<Endpoint> = hosts.collect();
    all.sort_by_key(|endpoint| position(&endpoint.0));
    let url = server.remove("server").and_then(|url| url.try_into().ok());
    all.push((url.unwrap_or_else(|| url_of(name)), server));
    // A path is relative to its own folder, which ours need not be.
    let settings = all.iter_mut().flat_map(|endpoint| &mut endpoint.1);
    for (_, paths) in settings.filter(|(key, _)| ["ca", "client"].contains(&key.as_str())) {
        resolve(paths, folder);
    }
    Ok(all)
}

fn resolve(paths: &mut Value, folder: &Path) {
    match paths {
        Value::String(path) if !path.is_empty() => {
            *path = folder.join(&*path).display().to_string()
        }
        Value::Array(items) => items.iter_mut().for_each(|item| resolve(item, folder)),
        _ => {}
    }
}

/// With no `hosts.toml`, containerd reads the folder as Docker does.
fn certificates(overlay: &Overlay, folder: &Path) -> Result<Table> {
    let files = overlay.children(&overlay.follow(folder)?)?;
    let with = |ending| {
        files
            .iter()
            .filter(move |path| path.extension().is_some_and(|own| own == ending))
    };
    let text = |path: &PathBuf| Value::from(path.display().to_string());
    let pair = |path: &PathBuf| Value::from(vec![text(path), text(&path.with_extension("key"))]);
    let lists = [
        ("ca", Vec::from_iter(with("crt").map(text))),
        ("client", with("cert").map(pair).collect()),
    ];
    let lists = lists.into_iter().filter(|list| !list.1.is_empty());
    Ok(lists.map(|(key, list)| (key.into(), list.into())).collect())
}
