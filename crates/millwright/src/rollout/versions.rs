//! `millwright rollout versions`: a config's versions as manifests that pin them.

use anyhow::{Context, ensure};
use kube::{Api, ResourceExt};
use millwright_api::packages::{Package, PackageState};
use millwright_api::text::printable;
use millwright_api::{MachineConfig, keys};
use millwright_render::Effect;
use millwright_render::packages::Packages;
use millwright_runtime::client::request;
use serde_json::json;

use super::Pool;

impl Pool {
    pub(super) async fn versions(
        &self,
        config: Option<String>,
        platform: Option<String>,
    ) -> anyhow::Result<String> {
        let pool = &self.name;
        let name = config
            .as_deref()
            .or(self.stored.reached())
            .context("the pool has yet to complete a rollout")?;
        let config = request(Api::<MachineConfig>::all(self.client.clone()).get(name)).await?;
        let effect = Effect::of(&config)?;
        let packages = Packages::of(&effect).map_err(|refusal| refusal.reason)?;
        let mut manifests = Vec::new();
        if packages.ask_for_anything() {
            let mut spec = json!({"pools": [pool], "packages": pinned(&packages, platform)?, "repositories": packages.repositories, "kubernetes": packages.kubernetes});
            spec.as_object_mut().into_iter().for_each(|fields| {
                fields.retain(|_, value| !value.is_null() && *value != json!([]))
            });
            let metadata = json!({"name": format!("versions-{pool}")});
            manifests.push(json!({"apiVersion": "millwright.dev/v1alpha1", "kind": "NodeConfig", "metadata": metadata, "spec": spec}));
        }
        if let Some(image) = effect.os.image {
            let metadata =
                json!({"name": format!("99-versions-{pool}"), "labels": {keys::ROLE: pool}});
            let api = "machineconfiguration.openshift.io/v1";
            manifests.push(json!({"apiVersion": api, "kind": "MachineConfig", "metadata": metadata, "spec": {"osImageURL": image}}));
        }
        let name = printable(&config.name_any());
        ensure!(
            !manifests.is_empty(),
            "{name} has no package, version of Kubernetes or OS image"
        );
        let documents = Vec::from_iter(manifests.iter().map(millwright_yaml::to_readable_yaml));
        Ok(format!(
            "# The versions of {name}\n{}",
            documents.join("---\n").trim_end()
        ))
    }
}

/// What only came along with another package, or as a security update, is not installed for its own sake.
fn pinned(packages: &Packages, platform: Option<String>) -> anyhow::Result<Vec<Package>> {
    let known = std::collections::BTreeSet::from_iter(
        packages.versions.keys().chain(packages.updates.keys()),
    );
    let names = || printable(&Vec::from_iter(known.iter().map(|name| name.as_str())).join(", "));
    ensure!(
        platform.iter().all(|name| known.contains(name)),
        "the config has versions only for: {}",
        names()
    );
    ensure!(
        platform.is_some() || known.len() < 2,
        "choose a --platform: {}",
        names()
    );
    let platform = platform.as_ref().or(known.first().copied());
    let mut all = packages.declared.clone();
    for (by_platform, is_update) in [(&packages.versions, false), (&packages.updates, true)] {
        for (name, version) in platform
            .and_then(|platform| by_platform.get(platform))
            .into_iter()
            .flatten()
        {
            let other = || Package {
                name: name.clone(),
                version: None,
                state: PackageState::IfInstalled,
            };
            let is_pinned = is_update
                && packages
                    .declared
                    .get(name)
                    .is_some_and(|package| package.version.is_some());
            let package = all.entry(name.clone()).or_insert_with(other);
            if package.state != PackageState::Absent && !is_pinned {
                package.version = Some(version.clone());
            }
        }
    }
    all.retain(|name, _| {
        packages.kubernetes.is_none()
            || !millwright_api::packages::Kubernetes::PROGRAMS.contains(&&**name)
    });
    Ok(all.into_values().collect())
}
