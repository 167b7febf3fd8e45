//! An OpenShift release: its templates, and the ConfigMaps by which the cluster version operator names it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use millwright_api::{ControllerConfig, lease};
use millwright_generate::Templates;
use millwright_render::Release;
use serde_json::json;

use crate::World;
use crate::api::{Kind, text};

const IMAGES: &str = "machine-config-operator-images";
const OS: &str = "machine-config-osimageurl";

pub(crate) static TEMPLATES: LazyLock<Option<Arc<Templates>>> = LazyLock::new(|| {
    let sample = millwright_yaml::parse("", include_str!("../../templates/sample.yaml")).ok()?;
    let files: BTreeMap<String, String> =
        serde_json::from_value(sample.first()?.value().clone()).ok()?;
    let files = files
        .into_iter()
        .map(|(path, text)| (path, text.into()))
        .collect();
    Some(Arc::new(Templates {
        folder: String::new(),
        files,
    }))
});

impl World {
    /// Each release has another OS and another sandbox, and the same templates.
    pub(crate) fn name_release(&mut self, number: u8) -> Option<()> {
        let version = self.behaviour.templates.then(|| number.to_string())?;
        let images = json!({"releaseVersion": version, "machineConfigOperator": "example.com/operator", "infraImage": format!("example.com/pod:{number}")});
        let os = json!({"releaseVersion": version, "baseOSContainerImage": format!("example.com/os:{number}")});
        for (name, data) in [
            (IMAGES, json!({"images.json": images.to_string()})),
            (OS, os),
        ] {
            let metadata = json!({"namespace": lease::CONFIGS.namespace, "name": name});
            self.upsert(Kind::ConfigMap, json!({"metadata": metadata, "data": data}))?;
        }
        Some(())
    }

    /// The release that is named, with its OS.
    pub(crate) fn release(&self) -> Release {
        let config = self.api.get(Kind::ConfigMap, OS).map(|map| {
            let mut config = ControllerConfig::new("", Default::default());
            config.spec.base_os_container_image =
                text(&map.json["data"]["baseOSContainerImage"]).into();
            config
        });
        Release::of(config.as_ref(), None, &[], &[])
    }
}
