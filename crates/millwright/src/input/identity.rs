//! Which object a document is. One that was plainly meant to be ours is never skipped in silence.

use kube::Resource;
use millwright_api::manifest::{Document, Error};
use millwright_api::{MachineConfig, config};

use super::Report;

/// The group counts, since several groups have a Network, a Node or an Image.
pub(super) fn is_a<K: Resource<DynamicType = ()>>(document: &Document) -> bool {
    document.kind() == Some(&K::kind(&())) && document.group() == K::group(&())
}

/// Whether the document is a `K`. One that was plainly meant to be, but is not, is an error.
pub(super) fn is_strictly<K: Resource<DynamicType = ()>>(
    document: &Document,
    report: &mut Report,
) -> bool {
    let (kind, version) = (
        document.kind().unwrap_or_default(),
        document.api_version().unwrap_or_default(),
    );
    let is_someone_elses = version.contains('.')
        && !version.contains("openshift")
        && !version.contains("machineconfig");
    if is_someone_elses || !kind.eq_ignore_ascii_case(&K::kind(&())) {
        return false;
    }
    for (field, found, expected) in [
        ("kind", kind, K::kind(&())),
        ("apiVersion", version, K::api_version(&())),
    ] {
        if found != expected {
            report.error(document.error(field, format!("must be {expected}")));
            return false;
        }
    }
    true
}

pub(super) fn has_mistyped_kind(document: &Document) -> bool {
    const KINDS: [&str; 10] = [
        "ContainerRuntimeConfig",
        "ControllerConfig",
        "KubeletConfig",
        "MachineConfig",
        "MachineConfigNode",
        "MachineConfigPool",
        "MachineOSBuild",
        "MachineOSConfig",
        "OSImageStream",
        "PinnedImageSet",
    ];
    let kind = document.kind().unwrap_or_default();
    let is_known = KINDS
        .iter()
        .any(|it| it.eq_ignore_ascii_case(kind.strip_suffix("List").unwrap_or(kind)));
    document.api_version() == Some(&MachineConfig::api_version(&())) && !is_known
}

/// A setting with a slip in its kind or group, which would else be skipped without a word.
pub(super) fn near_miss(document: &Document) -> Option<Error> {
    const GROUP: &str = "config.openshift.io";
    const READ: &str = "APIServer DNS FeatureGate Image ImageDigestMirrorSet ImageTagMirrorSet \
        Infrastructure Network Node Proxy";
    const UNREAD: &str = "Authentication Backup Build ClusterImagePolicy ClusterMonitoring ClusterOperator \
        ClusterVersion Console ImageContentPolicy ImagePolicy Ingress InsightsDataGather OAuth OperatorHub \
        Project Scheduler";
    let is_in = |kinds: &str| kinds.split(' ').any(|it| Some(it) == document.kind());
    let (field, message) = match document.group() {
        GROUP if is_in(READ) || is_in(UNREAD) => return None,
        GROUP => ("kind", "is not a known kind of this API group"),
        other
            if other.ends_with(".openshift.io") && !other.to_lowercase().starts_with("config") =>
        {
            return None;
        }
        _ if is_in(READ) && name(document) == Some(config::NAME) => {
            ("apiVersion", "is not config.openshift.io/v1")
        }
        _ => return None,
    };
    Some(document.error(field, format!("{message}, so the object is skipped")))
}

pub(super) fn name(document: &Document) -> Option<&str> {
    document.value()["metadata"]["name"].as_str()
}

pub(super) fn namespace(document: &Document) -> Option<&str> {
    document.value()["metadata"]["namespace"].as_str()
}
