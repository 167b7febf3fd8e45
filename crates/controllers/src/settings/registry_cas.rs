//! Unites the CAs of the cluster's own registry and those that the Image names, for OpenShift's API server.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use millwright_api::kinds::Kind;
use millwright_generate::MERGED_REGISTRY_CAS;
use millwright_reconcile::Request;

use super::builder::Builder;
use super::reader::scope;

pub(super) fn plan(builder: &mut Builder) {
    let desired = builder.desired;
    let config = desired.generated.controller_config.as_ref();
    let Some(config) = config.filter(|_| !desired.inputs.release_configs.is_empty()) else {
        return;
    };
    builder
        .requests
        .watch(Kind::ConfigMap, scope(MERGED_REGISTRY_CAS));
    let Some(store) = builder
        .controller
        .config_maps
        .complete(&scope(MERGED_REGISTRY_CAS))
    else {
        return;
    };
    let bundles = [
        &config.spec.image_registry_bundle_data,
        &config.spec.image_registry_bundle_user_data,
    ];
    let bundles = bundles.into_iter().flatten().flatten();
    let data = BTreeMap::from_iter(bundles.map(|bundle| {
        (
            bundle.file.clone(),
            String::from_utf8_lossy(&bundle.data.0).into_owned(),
        )
    }));
    let mut map: ConfigMap = store.iter().next().cloned().unwrap_or_default();
    if map.data.clone().unwrap_or_default() != data {
        map.metadata.namespace = Some(MERGED_REGISTRY_CAS.namespace.into());
        map.metadata.name = Some(MERGED_REGISTRY_CAS.name.into());
        map.data = Some(data);
        builder.write(Request::create_or_update(&map));
    }
}
