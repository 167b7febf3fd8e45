//! Renders the templates of an OpenShift release to its base MachineConfigs.
//!
//! The templates are input, so whatever they hold, rendering ends soon, and an error names its file
//! and line. The layout is that of
//! <https://github.com/openshift/machine-config-operator/blob/7ff337a4f/pkg/controller/template/render.go>.

mod engine;
mod entry;
mod functions;
mod platform;
#[cfg(test)]
mod tests;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use millwright_yaml::Error;

use self::engine::{Engine, Output};
use self::platform::{OWN_DNS, Platform};
pub use self::values::Values;

/// The code of every error.
pub const INVALID: &str = "invalid-template";
/// The platforms whose kubelets leave the cloud to an external provider.
/// <https://github.com/openshift/library-go/blob/release-4.18/pkg/cloudprovider/external.go>
pub const EXTERNAL_CLOUDS: [&str; 10] = [
    "AlibabaCloud",
    "AWS",
    "Azure",
    "GCP",
    "IBMCloud",
    "KubeVirt",
    "Nutanix",
    "OpenStack",
    "PowerVS",
    "VSphere",
];
const COMMON: &str = "common";

/// The files of a release's folder `templates`.
#[derive(Clone, PartialEq, Eq)]
pub struct Templates {
    /// The folder, as errors are to name it.
    pub folder: String,
    /// By their paths within it.
    pub files: BTreeMap<String, Vec<u8>>,
}

/// One base MachineConfig.
#[derive(Clone)]
pub struct Config {
    /// Such as `00-worker`.
    pub name: String,
    /// Such as `worker`.
    pub role: String,
    /// Its files and units.
    pub ignition: millwright_ignition::Config,
    /// Its OS extensions.
    pub extensions: Vec<String>,
}

impl Templates {
    /// The configs of each role that the cluster has, by role and name.
    pub fn render(&self, values: &Values) -> Result<Vec<Config>, Error> {
        let refuse = |message| Error::in_file(INVALID, &self.folder, message);
        let platform = Platform::of(values.spec).ok_or_else(|| {
            refuse("need the Infrastructure's status.platformStatus.type".to_owned())
        })?;
        let mut engine = Engine::new(values.data().map_err(refuse)?, functions::all(&platform));
        let names =
            BTreeSet::from_iter(self.files.keys().filter_map(|path| {
                match Vec::from_iter(path.splitn(3, '/'))[..] {
                    [role, name, _] if role != COMMON && platform.has_role(role) => {
                        Some((role, name))
                    }
                    _ => None,
                }
            }));
        let has_common = self.files.keys().any(|path| path.starts_with("common/"));
        let lacks = |role: &&str| names.iter().all(|name| name.0 != *role);
        if let Some(role) = ["master", "worker"]
            .into_iter()
            .find(lacks)
            .or((!has_common).then_some(COMMON))
        {
            return Err(refuse(format!(
                "has no templates in a folder {role}; give a release's /etc/mcc/templates"
            )));
        }
        let mut layers = platform.layers();
        layers.retain(|layer| !self.is_draft(layer));
        let mut configs = Vec::<Config>::new();
        for (role, name) in names {
            let is_first = configs.last().is_none_or(|last| last.role != role);
            let own = format!("{role}/{name}");
            let roots = is_first.then_some(COMMON).into_iter().chain([&*own]);
            let layers = Vec::from_iter(
                roots.flat_map(|root| layers.iter().map(move |layer| format!("{root}/{layer}"))),
            );
            let mut parts = Vec::new();
            for output in self.survivors(&layers, "files", &mut engine)?.values() {
                parts.push(entry::file(output)?);
            }
            for output in self.survivors(&layers, "units", &mut engine)?.values() {
                parts.push(entry::unit(output)?);
            }
            let extensions = self.survivors(&layers, "extensions", &mut engine)?;
            configs.push(Config {
                name: name.into(),
                role: role.into(),
                ignition: millwright_ignition::Config::default().merge_all(parts),
                extensions: extensions.into_keys().map(String::from).collect(),
            });
        }
        Ok(configs)
    }

    /// Releases before 4.19 have the layer for a cluster's own DNS, and never read it. All that shows
    /// of this in their templates is that these could not run, as some calls lack their argument.
    fn is_draft(&self, layer: &str) -> bool {
        let prefix = format!("{COMMON}/{OWN_DNS}/");
        let mut files = self
            .files
            .iter()
            .filter(|file| layer == OWN_DNS && file.0.starts_with(&prefix));
        files.any(|file| String::from_utf8_lossy(file.1).contains("LoadBalancerIPs)"))
    }

    /// A later layer replaces a template of the same file name. An empty one removes it, and one that
    /// renders to nothing leaves it.
    fn survivors(
        &self,
        layers: &[String],
        kind: &str,
        engine: &mut Engine,
    ) -> Result<BTreeMap<&str, Output>, Error> {
        let mut found = BTreeMap::new();
        for layer in layers {
            let prefix = format!("{layer}/{kind}/");
            let files = self.files.range(prefix.clone()..);
            for (path, bytes) in files.take_while(|file| file.0.starts_with(&prefix)) {
                let name = path.rsplit('/').next().unwrap_or(path);
                let output = engine.render(&format!("{}/{path}", self.folder), bytes)?;
                if bytes.is_empty() {
                    found.remove(name);
                } else if !output.text.trim().is_empty() {
                    found.insert(name, output);
                }
            }
        }
        Ok(found)
    }
}
