//! Keeps an upgrade of millwright from rebooting a node.
//!
//! The first release wrote some of the runtime's files differently. A stored config that has just
//! those files keeps them until it is deleted, or until a setting changes that needs the new ones.

use std::collections::BTreeSet;

use millwright_api::paths::{CONTAINERD_HOSTS, IMAGE_POLICY, REGISTRY_CAS, SEARCH_DROP_IN};
use millwright_render::node_settings::registries::NO_HOSTS;

use super::{Files, crio};
use crate::builder::{Base, Builder};
use crate::pools::{config_name, role_of};
use crate::settings::Cluster;
use crate::{Inputs, ObjectName, Problem};

pub(super) struct Upgrade<'a> {
    inputs: &'a Inputs,
    has_base: bool,
    /// The roles whose nodes get new files from a config that all their pools take.
    renewed: BTreeSet<&'static str>,
    /// The roles whose base config stays as it is.
    held: BTreeSet<&'static str>,
}

impl<'a> Upgrade<'a> {
    pub(super) fn new(inputs: &'a Inputs, cluster: Option<&Cluster>) -> Self {
        Self {
            inputs,
            has_base: cluster.is_some(),
            renewed: BTreeSet::new(),
            held: BTreeSet::new(),
        }
    }

    /// The files of a role's base config and of its config for registries.
    pub(super) fn of_role(
        &mut self,
        role: &'static str,
        (base, own): (&Files, &Files),
        sources: &[&ObjectName],
        builder: &mut Builder,
    ) -> (Files, Files) {
        let (base_name, name) = (Base::Runtime.name(role), config_name(role, "registries"));
        let stored = self.inputs.stored_files(&name);
        let mut needs_base = own
            .iter()
            .filter(|(path, _)| *path == IMAGE_POLICY || is_hosts_file(path))
            .peekable();
        let is_needed = needs_base.peek().is_some();
        let is_stored = |(path, text): (&String, &String)| {
            let stored = stored.get(path);
            stored.is_some_and(|stored| {
                stored.trim_end_matches(NO_HOSTS) == text.trim_end_matches(NO_HOSTS)
            })
        };
        let is_settled = needs_base.all(is_stored)
            || builder.keeps(&name)
            || self.inputs.foreign_configs.contains(&name);

        let mut old_base = legacy_form(base);
        old_base.retain(|path, _| !is_hosts_file(path));
        let stays = self.has_base && is_settled && self.inputs.stored_files(&base_name) == old_base;
        if stays && is_needed {
            warn(&base_name, sources, builder);
        }
        if stays {
            self.held.insert(role);
        } else if self.has_base && !self.inputs.foreign_configs.contains(&base_name) {
            self.renewed.insert(role);
        }
        let own = self.unless_stored(&name, role, own.clone(), sources, builder);
        (if stays { old_base } else { base.clone() }, own)
    }

    /// The files for a pool's ContainerRuntimeConfigs. Those of `worker` must be asked for first.
    pub(super) fn of_runtime_configs(
        &mut self,
        pool: &str,
        files: Files,
        sources: &[&ObjectName],
        builder: &mut Builder,
    ) -> Files {
        let (name, role) = (
            config_name(pool, "containerruntime"),
            role_of(pool, self.inputs),
        );
        let is_crios = |files: &Files| {
            files
                .keys()
                .any(|path| path.starts_with(crio::SETTING_PREFIX))
        };
        if self.held.contains(role) && !is_crios(&files) {
            // containerd's file replaces the base's, and must look for CAs where that does.
            return legacy_form(&files);
        }
        let files = self.unless_stored(&name, role, files, sources, builder);
        if pool == role && is_crios(&files) {
            self.renewed.insert(role);
        }
        files
    }

    fn unless_stored(
        &self,
        name: &str,
        role: &str,
        files: Files,
        sources: &[&ObjectName],
        builder: &mut Builder,
    ) -> Files {
        let old = legacy_form(&files);
        if old == files || self.renewed.contains(role) || self.inputs.stored_files(name) != old {
            return files;
        }
        warn(name, sources, builder);
        old
    }
}

fn is_hosts_file(path: &str) -> bool {
    path.starts_with(CONTAINERD_HOSTS)
}

/// The files as the first release wrote them. A `hosts.toml` changes at no cost, and so at once.
fn legacy_form(files: &Files) -> Files {
    let folders = (
        format!("config_path = \"{CONTAINERD_HOSTS}\""),
        format!("config_path = \"{CONTAINERD_HOSTS}:{REGISTRY_CAS}\""),
    );
    files
        .iter()
        .filter(|(path, _)| ![crio::POLICY, SEARCH_DROP_IN].contains(&path.as_str()))
        .map(|(path, text)| {
            let path = path.replace(crio::SETTING_PREFIX, "/etc/crio/crio.conf.d/01-ctrcfg-");
            (path, text.replace(&folders.0, &folders.1))
        })
        .collect()
}

fn warn(config: &str, sources: &[&ObjectName], builder: &mut Builder) {
    let message = format!(
        "may have no effect with containerd 2 or CRI-O's own packages while MachineConfig {config} \
         is as an earlier millwright generated it; delete that to have it generated and rolled out anew"
    );
    let warnings = sources
        .iter()
        .map(|source| source.problem("spec", Problem::OUTDATED, &message));
    builder.warnings.extend(warnings);
}
