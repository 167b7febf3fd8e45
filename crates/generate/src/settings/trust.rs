//! The CA bundles, from their ConfigMaps. Only what holds nothing but certificates is taken.

use k8s_openapi::ByteString;
use millwright_api::kinds::Kind;
use millwright_api::{ControllerConfigSpec, RegistryBundle};

use super::Fields;
use crate::builder::Base;
use crate::certificates::Bundle;
use crate::inputs::{
    CLOUD, FIRST_KUBELET_CA, KUBELET_CA, REGISTRY_CAS, ROOT_CA, SERVER_CA, USER_CA, entries, entry,
};
use crate::{Inputs, Location, ObjectName, Problem};

const BUNDLE: &str = "ca-bundle.crt";

pub(super) fn derive(inputs: &Inputs, spec: &mut ControllerConfigSpec, fields: &mut Fields) {
    let pem = |at, key| {
        bundle(inputs, at, key).map(|found| found.map(|bundle| bundle.to_pem().unwrap_or_default()))
    };
    fields.set(
        "additionalTrustBundle",
        &mut spec.additional_trust_bundle,
        additional(inputs),
        &[Base::Machine],
    );
    let kubelet_ca = inputs
        .config_map(KUBELET_CA)
        .map_or(FIRST_KUBELET_CA, |_| KUBELET_CA);
    // From 4.19 on, OpenShift gives its config server a CA of its own, on upgraded clusters too.
    let server_ca = match inputs.config_map(SERVER_CA) {
        Some(_) => pem(SERVER_CA, BUNDLE),
        None => pem(ROOT_CA, "ca.crt"),
    };
    // No machine joins without these two, so they outlast their ConfigMaps.
    for (field, input) in [
        (&mut spec.root_ca_data, server_ca),
        (
            &mut spec.kube_api_server_serving_ca_data,
            pem(kubelet_ca, BUNDLE),
        ),
    ] {
        if let Some(found) = fields.check(input, &[]).flatten() {
            *field = found;
        }
    }
    fields.set(
        "cloudProviderCAData",
        &mut spec.cloud_provider_ca_data,
        cloud_ca(inputs),
        &[],
    );
    let cloud = inputs
        .config_map(CLOUD)
        .map(|map| String::from_utf8_lossy(entry(map, "cloud.conf").unwrap_or_default()).into());
    fields.set(
        "cloudProviderConfig",
        &mut spec.cloud_provider_config,
        Ok(cloud),
        &[],
    );
    fields.set(
        "imageRegistryBundleData",
        &mut spec.image_registry_bundle_data,
        registries(inputs, REGISTRY_CAS),
        &[],
    );
    fields.set(
        "imageRegistryBundleUserData",
        &mut spec.image_registry_bundle_user_data,
        of_image(inputs),
        &[],
    );
    // The CRD requires these two, and the API server takes an empty string for bad base64.
    for required in [
        &mut spec.root_ca_data,
        &mut spec.kube_api_server_serving_ca_data,
    ] {
        if required.0.is_empty() {
            required.0.push(b'\n');
        }
    }
}

/// `None` if there is no such ConfigMap.
pub(crate) fn bundle(inputs: &Inputs, at: Location, key: &str) -> Result<Option<Bundle>, Problem> {
    let (object, field) = (ObjectName::at(Kind::ConfigMap, at), format!("data.{key}"));
    let Some(map) = inputs.config_map(at) else {
        return Ok(None);
    };
    let text =
        entry(map, key).ok_or_else(|| object.problem(&field, Problem::MISSING, "is missing"))?;
    Bundle::read(text, &object, &field).map(Some)
}

fn missing(kind: Kind, key: &str, at: Location) -> Problem {
    let message = format!(
        "names the {}, which does not exist",
        ObjectName::at(Kind::ConfigMap, at)
    );
    ObjectName::setting(kind).problem(key, Problem::MISSING, message)
}

pub(crate) fn additional(inputs: &Inputs) -> Result<Option<Option<ByteString>>, Problem> {
    let mut all = bundle(inputs, USER_CA, BUNDLE)?;
    if let Some(at) = inputs.proxy_ca() {
        let named = bundle(inputs, at, BUNDLE)?
            .ok_or_else(|| missing(Kind::Proxy, "spec.trustedCA.name", at))?;
        all.get_or_insert_default().extend(named);
    }
    Ok(all.map(|bundle| bundle.to_pem()))
}

fn cloud_ca(inputs: &Inputs) -> Result<Option<Option<ByteString>>, Problem> {
    const KEY: &str = "ca-bundle.pem";
    if inputs
        .config_map(CLOUD)
        .is_some_and(|map| entry(map, KEY).is_none())
    {
        return Ok(Some(None));
    }
    Ok(bundle(inputs, CLOUD, KEY)?.map(|bundle| bundle.to_pem()))
}

type Registries = Option<Vec<RegistryBundle>>;

pub(crate) fn of_image(inputs: &Inputs) -> Result<Option<Registries>, Problem> {
    let Some(at) = inputs.image_cas() else {
        return Ok(None);
    };
    registries(inputs, at)?
        .map(Some)
        .ok_or_else(|| missing(Kind::Image, "spec.additionalTrustedCA.name", at))
}

fn registries(inputs: &Inputs, at: Location) -> Result<Option<Registries>, Problem> {
    let Some(map) = inputs.config_map(at) else {
        return Ok(None);
    };
    let mut all = Vec::new();
    for (key, text) in entries(map) {
        let bundle = Bundle::read(
            text,
            &ObjectName::at(Kind::ConfigMap, at),
            &format!("data.{key}"),
        )?;
        all.extend(bundle.to_pem().map(|data| RegistryBundle {
            file: key.into(),
            data,
        }));
    }
    Ok(Some((!all.is_empty()).then_some(all)))
}
