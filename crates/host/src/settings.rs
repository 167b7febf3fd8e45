//! Turns a config's [settings](millwright_render::node_settings) into the files that this machine's
//! kubelet, runtime and trust store read. They add to what the administrator has.

pub(crate) mod containerd;
mod hosts;
mod logins;
mod toml_lines;

use std::path::{Path, PathBuf};

use millwright_api::node_info::{NodeInfo, RuntimeName};
use millwright_api::paths::{self, REGISTRY_CAS};
use millwright_render::node_settings::kubelet::{self, DROP_INS};
use millwright_render::node_settings::{self as settings, file, files};
use millwright_render::{Effect, Subject, unit};
use serde_json::Value;

use crate::builder::Builder;
use crate::error::Result;
use crate::inode::{Access, FileKind, Inode};
use crate::ledger::Ledger;
use crate::proxy;
use crate::refusal::Reason;

/// It sorts after the drop-ins of packages, and the kubelet reads only names that end so.
const DROP_IN: &str = "90-millwright.conf";

/// One setting's part of an update.
struct Part<'a, 'b> {
    builder: &'a mut Builder<'b>,
    subject: &'a Subject,
    effect: &'a Effect,
    node: &'a NodeInfo,
}

type Add = fn(&mut Part) -> Result<()>;

pub(crate) fn add(
    builder: &mut Builder<'_>,
    old: &Effect,
    effect: &Effect,
    node: &NodeInfo,
) -> Result<()> {
    let parts: [(&str, Add); 7] = [
        (settings::KUBELET, add_kubelet),
        (settings::RUNTIME, containerd::add_runtime_settings),
        (settings::REGISTRIES, add_registries),
        (settings::REGISTRY_CAS, add_registry_cas),
        (settings::TRUST_BUNDLE, add_trust),
        (settings::PULL_SECRET, logins::add),
        (settings::PROXY, add_proxy),
    ];
    for (path, add) in parts
        .into_iter()
        .filter(|part| !files(effect, part.0).is_empty())
    {
        let subject = &Subject::Path(path.trim_end_matches('/').into());
        builder.attempt(subject, |builder| {
            add(&mut Part {
                builder,
                subject,
                effect,
                node,
            })
        })?;
    }
    for found in settings::ineffective(effect, node) {
        builder.warn(&format!(
            "{} has no effect here: {}",
            found.setting, found.why
        ));
    }
    if kubelet::outdates_checkpoints(old, effect) {
        for name in ["cpu_manager_state", "memory_manager_state"] {
            let path = builder
                .overlay
                .locate(Path::new(&node.kubelet.root_dir).join(name))?;
            builder.overlay.put(&path, Inode::Absent)?;
        }
    }
    Ok(())
}

/// Takes our lines out of the administrator's files.
pub(crate) fn withdraw(builder: &mut Builder<'_>, ledger: &Ledger) -> Result<()> {
    for (path, subject) in &ledger.edited {
        builder.attribute(path, subject);
        builder.attempt(subject, |builder| {
            match *subject == Subject::Path(settings::PULL_SECRET.into()) {
                true => logins::withdraw(builder, path),
                false => rewrite(builder, path, |text| Ok(toml_lines::withdraw(text))),
            }
        })?;
    }
    Ok(())
}

fn rewrite(
    builder: &mut Builder<'_>,
    path: &Path,
    change: impl FnOnce(&str) -> Result<String>,
) -> Result<()> {
    let Some(file) = builder.overlay.read(path)? else {
        return Ok(());
    };
    let text = str::from_utf8(&file.contents).map_err(|_| Reason::NotEditable(path.into()))?;
    let text = change(text)?;
    builder.edit(path, |lines| *lines = vec![text.into()])
}

impl Part<'_, '_> {
    /// Puts a file in the place of any other, which comes back when the setting goes.
    fn write(
        &mut self,
        name: impl AsRef<Path>,
        contents: impl AsRef<[u8]>,
        access: Access,
    ) -> Result<()> {
        let inode = Inode::file(contents.as_ref(), access);
        let path = self.builder.overlay.locate(&name)?;
        match self.builder.managed_by(&path)? {
            // The contents were made from those that the config itself has for this path.
            Some(_) => self.builder.overlay.put(&path, inode),
            None => self.builder.claim(self.subject, name.as_ref(), inode),
        }
    }

    /// Makes sure that there is a file for us and the administrator both to edit, and gives its path.
    fn share(&mut self, name: &Path, access: Access) -> Result<PathBuf> {
        let path = self.builder.overlay.follow(name)?;
        self.builder.share(&path, access)?;
        self.builder.attribute(&path, self.subject);
        self.builder
            .ledger
            .edited
            .insert(path.clone(), self.subject.clone());
        Ok(path)
    }

    /// Sets one key of a TOML file whose other lines stay the administrator's, to edit at any time.
    fn set(&mut self, name: &Path, key: &[&str], value: impl Into<toml::Value>) -> Result<()> {
        let path = self.share(name, Access::PUBLIC_FILE)?;
        let failure = || Reason::NotEditable(path.clone()).into();
        rewrite(self.builder, &path, |text| {
            toml_lines::set(text, key, value.into()).ok_or_else(failure)
        })
    }

    fn is_folder(&self, name: impl AsRef<Path>) -> Result<bool> {
        let overlay = &self.builder.overlay;
        Ok(overlay.kind_at(&overlay.follow(name)?)? == FileKind::Directory)
    }
}

fn add_kubelet(part: &mut Part) -> Result<()> {
    let own = &part.node.kubelet;
    let (mut fields, _) = kubelet::split(part.effect, own);
    if fields.is_empty() {
        return Ok(());
    }
    fields.insert("apiVersion".into(), "kubelet.config.k8s.io/v1beta1".into());
    fields.insert("kind".into(), "KubeletConfiguration".into());
    let mut folder = &*own.config_dir;
    if folder.is_empty() {
        // `KUBELET_EXTRA_ARGS` would be lost to a file of the administrator's that sets it to nothing.
        let arguments = own.config_args.replace('%', "%%");
        let text = format!(
            "[Service]\nEnvironment=\"KUBELET_CONFIG_ARGS={arguments} --config-dir={DROP_INS}\"\n"
        );
        part.write(
            unit::dropin_path(&own.unit, DROP_IN),
            text,
            Access::PUBLIC_FILE,
        )?;
        folder = DROP_INS;
    }
    let text = format!("{:#}\n", Value::from(fields));
    part.write(Path::new(folder).join(DROP_IN), text, Access::PRIVATE_FILE)
}

/// CRI-O reads the first of two folders that the machine has for a registry.
fn add_registry_cas(part: &mut Part) -> Result<()> {
    let cas = files(part.effect, settings::REGISTRY_CAS).into_iter();
    for (name, pem) in cas.filter(|_| part.node.runtime.name == RuntimeName::CriO) {
        let host = name.trim_end_matches(".crt");
        let mut folder = Path::new("/etc/containers/certs.d").join(host);
        if !part.is_folder(&folder)? {
            folder = Path::new(REGISTRY_CAS).join(host);
        }
        part.write(folder.join("millwright.crt"), pem, Access::PUBLIC_FILE)?;
    }
    Ok(())
}

/// Debian makes the links by which OpenSSL finds a CA only for a file that has just one.
fn add_trust(part: &mut Part) -> Result<()> {
    let (folder, bundle) = (
        &part.node.trust_anchors,
        file(part.effect, settings::TRUST_BUNDLE),
    );
    let bundle = String::from_utf8_lossy(bundle.unwrap_or_default());
    let certificates = bundle.split_inclusive("-----END CERTIFICATE-----\n");
    for (index, pem) in certificates.enumerate().filter(|_| !folder.is_empty()) {
        part.write(
            format!("{folder}/millwright-{index}.crt"),
            pem,
            Access::PUBLIC_FILE,
        )?;
    }
    Ok(())
}

/// CRI-O has the mirrors from the config itself, and takes their logins from no kubelet.
fn add_registries(part: &mut Part) -> Result<()> {
    if part.node.runtime.name != RuntimeName::CriO {
        return containerd::add_registries(part);
    }
    let text = toml::toml! { crio.image.global_auth_file = (logins::path(part.node)) };
    // Any other drop-in sorts later, and wins.
    part.write(
        "/etc/crio/crio.conf.d/00-millwright-logins",
        text.to_string(),
        Access::PUBLIC_FILE,
    )
}

/// Only the runtime pulls images. The kubelet keeps the environment that it has.
fn add_proxy(part: &mut Part) -> Result<()> {
    let runtime = &part.node.runtime;
    let text = String::from_utf8_lossy(file(part.effect, settings::PROXY).unwrap_or_default());
    let is_plain = |entry: &&str| {
        entry
            .chars()
            .all(|char| char.is_ascii_alphanumeric() || "*.-_:/[]".contains(char))
    };
    let theirs = runtime
        .no_proxy
        .split(',')
        .map(str::trim)
        .filter(|entry| !entry.is_empty());
    let theirs = String::from_iter(theirs.filter(is_plain).map(|entry| format!("{entry},")));
    // `*` counts only while it stands alone.
    let text = match proxy::variables(&text, &["NO_PROXY"])
        .iter()
        .any(|list| list.1 == "*")
    {
        true => text.into_owned(),
        false => text.replace("\nNO_PROXY=\"", &format!("\nNO_PROXY=\"{theirs}")),
    };
    part.write(paths::PROXY, text, Access::PRIVATE_FILE)?;
    if runtime.unit.is_empty() {
        return Ok(());
    }
    let text = format!("[Service]\nEnvironmentFile=-{}\n", paths::PROXY);
    part.write(
        unit::dropin_path(&runtime.unit, "90-millwright-proxy.conf"),
        text,
        Access::PUBLIC_FILE,
    )
}
