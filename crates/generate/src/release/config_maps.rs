//! The ConfigMaps by which the cluster version operator names a release.

use std::collections::BTreeMap;

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::{ControllerConfig, keys};

use super::{OPERATOR_IMAGE, problem};
use crate::builder::Builder;
use crate::inputs::{MANAGED, OPERATOR, entry};
use crate::{Inputs, Location, ObjectName, Problem};

pub(crate) const IMAGES: Location = Location::new(OPERATOR, "machine-config-operator-images");
pub(crate) const OS_IMAGES: Location = Location::new(OPERATOR, "machine-config-osimageurl");
/// The ConfigMap with the images that a release's new machines boot from.
pub const BOOT_IMAGES: Location = Location::new(OPERATOR, "coreos-bootimages");
/// The ConfigMap from which OpenShift's API server takes the CAs of registries.
pub const MERGED_REGISTRY_CAS: Location =
    Location::new(MANAGED, "merged-trusted-image-registry-ca");

const VERSION: &str = "releaseVersion";
const EXTENSIONS: &str = "baseOSExtensionsContainerImage";

fn images(inputs: &Inputs) -> Option<Result<BTreeMap<String, String>, Problem>> {
    let text = entry(inputs.config_map(IMAGES)?, "images.json").unwrap_or_default();
    let images = serde_json::from_slice::<BTreeMap<String, String>>(text).ok();
    let images = images.filter(|all| {
        [VERSION, OPERATOR_IMAGE]
            .iter()
            .all(|key| all.get(*key).is_some_and(|value| !value.is_empty()))
    });
    let message = format!("must be a JSON object of strings, with {VERSION} and {OPERATOR_IMAGE}");
    Some(images.ok_or_else(|| {
        ObjectName::at(Kind::ConfigMap, IMAGES).problem(
            "data.images.json",
            "invalid-value",
            message,
        )
    }))
}

/// The image that has the templates of the newest release that the cluster names.
pub fn templates_image(inputs: &Inputs) -> Option<String> {
    let named = images(inputs).and_then(|images| images.ok()?.remove(OPERATOR_IMAGE));
    named.or_else(|| {
        inputs
            .controller_config
            .as_ref()?
            .spec
            .images
            .get(OPERATOR_IMAGE)
            .cloned()
    })
}

/// Gives the ControllerConfig the release that is named, once all of that is there. Returns what an
/// administrator must do first, if anything.
pub(super) fn advance(
    inputs: &Inputs,
    config: &mut ControllerConfig,
    builder: &mut Builder,
) -> Option<Problem> {
    let mut images = builder.check(images(inputs)?)?;
    let version = images.remove(VERSION)?;
    let os = |key| {
        String::from_utf8_lossy(
            inputs
                .config_map(OS_IMAGES)
                .and_then(|map| entry(map, key))
                .unwrap_or_default(),
        )
    };
    let stays = |why: String| {
        Some(problem(format!(
            "does not move to the release {version}: {why}"
        )))
    };
    let operator = images.get(OPERATOR_IMAGE)?.clone();
    if os(VERSION) != version {
        let why = format!(
            "the {} is not of it yet",
            ObjectName::at(Kind::ConfigMap, OS_IMAGES)
        );
        // The cluster version operator applies that one a moment later.
        if inputs.is_partial || inputs.templates_image.as_ref() == Some(&operator) {
            return stays(why);
        }
        builder.warnings.extend(stays(why));
        return None;
    }
    if inputs
        .templates_image
        .as_ref()
        .is_some_and(|own| *own != operator)
    {
        return stays(format!(
            "the controller lacks its templates, which are in {operator}; run `millwright install`"
        ));
    }
    let (spec, os_image) = (&mut config.spec, os("baseOSContainerImage"));
    let streams = inputs
        .os_streams
        .as_ref()
        .and_then(|streams| streams.status.as_ref());
    match streams.filter(|_| spec.base_os_container_image.is_empty()) {
        None => {
            spec.base_os_container_image = os_image.into();
            spec.other.insert(EXTENSIONS.into(), os(EXTENSIONS).into());
        }
        Some(status) => {
            let has_it = os_image.is_empty()
                || status
                    .available_streams
                    .iter()
                    .any(|stream| stream.os_image == os_image);
            if !has_it && spec.images.get(OPERATOR_IMAGE) != Some(&operator) {
                return stays(format!(
                    "the OSImageStream cluster lacks its OS; put {os_image} in its status.availableStreams"
                ));
            }
        }
    }
    images.remove("oauthProxy");
    for (from, to) in [
        ("infraImage", "infraImageKey"),
        ("kubeRbacProxy", "kubeRbacProxyImage"),
    ] {
        let image = images.remove(from);
        images.extend(image.map(|image| (to.into(), image)));
    }
    images.insert("apiServerWatcherKey".into(), operator);
    spec.images = images;
    if let Some(release) = inputs
        .desired_release
        .as_ref()
        .filter(|release| release.version == version)
    {
        spec.release_image.clone_from(&release.image);
    }
    config
        .annotations_mut()
        .insert(keys::RELEASE.into(), version);
    None
}
