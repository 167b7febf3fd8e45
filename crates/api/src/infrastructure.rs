//! Infrastructure: OpenShift's description of the platform. We read it and never write it.

use kube::CustomResource;
use serde::{Deserialize, Serialize};

/// What the administrator says of the platform.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "config.openshift.io",
    version = "v1",
    kind = "Infrastructure",
    status = "InfrastructureStatus",
    schema = "disabled",
    doc = "The platform that the cluster runs on. The one that counts is named `cluster`.",
    derive = "PartialEq"
)]
#[non_exhaustive]
pub struct InfrastructureSpec {}

/// What the installer found of the platform.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InfrastructureStatus {
    /// `HighlyAvailable`, `SingleReplica` or `External`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_topology: Option<String>,
}
