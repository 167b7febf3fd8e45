//! The CRDs of the kubelet's and the runtime's settings, and of the ClusterOperator.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::{column, condition, define};
use crate::{
    ClusterOperator, ContainerRuntimeConfig, ImageContentSourcePolicy, ImageDigestMirrorSet,
    ImageTagMirrorSet, KubeletConfig,
};

pub(super) fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        define::<KubeletConfig>(Vec::new()),
        define::<ContainerRuntimeConfig>(Vec::new()),
        define::<ImageDigestMirrorSet>(Vec::new()),
        define::<ImageTagMirrorSet>(Vec::new()),
        source_policies(),
        operators(),
    ]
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

fn operators() -> CustomResourceDefinition {
    let since = r#".status.conditions[?(@.type=="Available")].lastTransitionTime"#;
    define::<ClusterOperator>(vec![
        column(
            "Version",
            "string",
            r#".status.versions[?(@.name=="operator")].version"#,
        ),
        condition("Available", "Available"),
        condition("Progressing", "Progressing"),
        condition("Degraded", "Degraded"),
        column("Since", "date", since),
    ])
}
