//! The kubelet's `config.json`, in which the administrator's own logins stay theirs to change.
//!
//! JSON has no comments to mark lines with, so the file says what we added in a field that its readers skip.

use std::path::Path;

use millwright_api::node_info::{NodeInfo, RuntimeName};
use millwright_render::Effect;
use millwright_render::node_settings::registries::Registries;
use millwright_render::node_settings::{self as settings, file};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Part, hosts};
use crate::builder::Builder;
use crate::error::Result;
use crate::inode::{Access, File, Inode};
use crate::refusal::Reason;

const FIELD: &str = "millwright";

/// The value of [`FIELD`].
#[derive(Serialize, Deserialize)]
struct Additions {
    registries: Vec<String>,
    /// The file without them.
    text: String,
    mode: u32,
}

pub(super) fn path(node: &NodeInfo) -> String {
    format!("{}/config.json", node.kubelet.root_dir)
}

/// The entries of the pull secret, by registry.
pub(super) fn of(effect: &Effect) -> Map<String, Value> {
    let secret = parse(file(effect, settings::PULL_SECRET).unwrap_or_default()).unwrap_or_default();
    secret["auths"].as_object().cloned().unwrap_or_default()
}

/// An object that has an object of `auths`.
fn parse(bytes: &[u8]) -> Option<Value> {
    let text = millwright_api::text::without_bom(str::from_utf8(bytes).ok()?);
    let mut fields: Map<_, _> = match text.trim() {
        "" => Map::new(),
        text => serde_json::from_str(text).ok()?,
    };
    fields
        .entry("auths")
        .or_insert(json!({}))
        .is_object()
        .then(|| fields.into())
}

/// A kubelet reads only the first file that it finds, so a new one takes in the logins of the next:
/// <https://github.com/kubernetes/kubernetes/blob/v1.34.0/pkg/credentialprovider/config.go>
pub(super) fn add(part: &mut Part) -> Result<()> {
    let own = part.share(path(part.node).as_ref(), Access::PRIVATE_FILE)?;
    let overlay = &mut part.builder.overlay;
    let unreadable = |path: &Path| Reason::NotEditable(path.into());
    let file = overlay.read(&own)?.ok_or(unreadable(&own))?;
    let mut all = parse(&file.contents).ok_or(unreadable(&own))?;
    let mut added = Map::new();
    for name in ["/root/.docker/config.json", "/.docker/config.json"] {
        if let Some(next) = overlay.read(name)?.filter(|_| file.contents.is_empty()) {
            let next = parse(&next.contents).ok_or(unreadable(name.as_ref()))?;
            added = next["auths"].as_object().cloned().unwrap_or_default();
            break;
        }
    }
    let (ours, runtime) = (of(part.effect), &part.node.runtime);
    // A kubelet looks for the login of an image's own registry, and containerd shows that to its mirrors.
    let registries: Registries =
        settings::value(part.effect, settings::REGISTRIES).unwrap_or_default();
    for (name, host) in &registries.hosts {
        if let [(only, _)] = &host.endpoints[..]
            && host.is_never_contacted
            && runtime.name == RuntimeName::Containerd
            && !runtime.has_inline_registries
            && let Some(login) = ours.get(hosts::host_of(only))
        {
            added.insert(name.clone(), login.clone());
        }
    }
    added.extend(ours);
    all[FIELD] = json!(Additions {
        registries: added.keys().cloned().collect(),
        text: String::from_utf8_lossy(&file.contents).into(),
        mode: file.access.mode,
    });
    added
        .into_iter()
        .for_each(|(registry, login)| all["auths"][registry] = login);
    // Whatever has edited the file since, it is no drift for as long as it has our logins.
    let stored = overlay.disk.inode(&own)?;
    let text = match &stored {
        Inode::File(stored)
            if parse(&stored.contents).is_some_and(|found| {
                found["auths"] == all["auths"]
                    && found[FIELD]["registries"] == all[FIELD]["registries"]
            }) =>
        {
            stored.contents.clone()
        }
        _ => format!("{all}\n").as_bytes().into(),
    };
    let access = file.access.ids.with_mode(Access::PRIVATE_FILE.mode);
    overlay.put(
        &own,
        Inode::File(File {
            contents: text,
            access,
            ..file
        }),
    )
}

pub(super) fn withdraw(builder: &mut Builder, path: &Path) -> Result<()> {
    let Some(file) = builder.overlay.read(path)? else {
        return Ok(());
    };
    let without = || {
        let mut all = parse(&file.contents)?;
        let ours = Additions::deserialize(all.as_object_mut()?.remove(FIELD)?).ok()?;
        let before = parse(ours.text.as_bytes())?;
        let logins = all["auths"].as_object_mut()?;
        for registry in ours.registries {
            match before["auths"].get(&registry) {
                Some(theirs) => logins.insert(registry, theirs.clone()),
                None => logins.remove(&registry),
            };
        }
        Some((
            if all == before {
                ours.text
            } else {
                format!("{all}\n")
            },
            ours.mode,
        ))
    };
    let Some((text, mode)) = without() else {
        return Ok(());
    };
    let (contents, access) = (text.as_bytes().into(), file.access.ids.with_mode(mode));
    builder.overlay.put(
        path,
        Inode::File(File {
            contents,
            access,
            ..file
        }),
    )
}
