//! The CRDs of the cluster's settings, for clusters that have none of OpenShift's.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{define, schemas};
use crate::config::{APIServer, DNS, FeatureGate, Image, Network, Node, Proxy};
use crate::{
    ContainerRuntimeConfig, ControllerConfig, ImageContentSourcePolicy, ImageDigestMirrorSet,
    ImageTagMirrorSet, Infrastructure, KubeletConfig,
};

pub(super) fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        controller_configs(),
        define::<APIServer>(Vec::new()),
        define::<DNS>(Vec::new()),
        define::<FeatureGate>(Vec::new()),
        define::<Image>(Vec::new()),
        define::<Infrastructure>(Vec::new()),
        networks(),
        define::<Node>(Vec::new()),
        define::<Proxy>(Vec::new()),
        define::<KubeletConfig>(Vec::new()),
        define::<ContainerRuntimeConfig>(Vec::new()),
        define::<ImageDigestMirrorSet>(Vec::new()),
        define::<ImageTagMirrorSet>(Vec::new()),
        source_policies(),
    ]
}

/// OpenShift writes a Network's status along with its spec.
fn networks() -> CustomResourceDefinition {
    let mut crd = define::<Network>(Vec::new());
    for version in &mut crd.spec.versions {
        version.subresources = None;
    }
    crd
}

/// OpenShift's has the subresource, though it has no status.
fn source_policies() -> CustomResourceDefinition {
    let mut crd = define::<ImageContentSourcePolicy>(Vec::new());
    for version in &mut crd.spec.versions {
        let status = &mut version.subresources.get_or_insert_default().status;
        *status = Some(Default::default());
    }
    crd
}

fn controller_configs() -> CustomResourceDefinition {
    const REQUIRED: [&str; 8] = [
        "baseOSContainerImage",
        "cloudProviderConfig",
        "clusterDNSIP",
        "images",
        "ipFamilies",
        "kubeAPIServerServingCAData",
        "releaseImage",
        "rootCAData",
    ];
    const REQUIRED_OR_NULL: [&str; 6] = [
        "additionalTrustBundle",
        "cloudProviderCAData",
        "dns",
        "infra",
        "network",
        "proxy",
    ];
    let mut crd = define::<ControllerConfig>(Vec::new());
    for spec in schemas(&mut crd).filter_map(|it| it.properties.as_mut()?.get_mut("spec")) {
        let required = REQUIRED.into_iter().chain(REQUIRED_OR_NULL);
        spec.required = Some(required.map(String::from).collect());
        for (name, field) in spec.properties.iter_mut().flatten() {
            field.nullable = REQUIRED_OR_NULL.contains(&name.as_str()).then_some(true);
        }
    }
    crd
}
