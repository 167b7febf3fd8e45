//! Which kind a document is. One that was plainly meant to be ours is never skipped in silence.

use millwright_api::config;
use millwright_api::kinds::{Kind, Topic};
use millwright_yaml::{Document, Error, UNREADABLE, name_character};

use super::Origin;
use crate::Diagnostics;

/// The groups of which we know every kind, each with those that are not in the registry:
/// <https://github.com/openshift/api/tree/release-4.18>.
#[rustfmt::skip]
const OTHER_KINDS: &[(&str, &str)] = &[
    ("config.openshift.io", "Authentication Backup Build ClusterMonitoring \
        Console ImageContentPolicy Ingress InsightsDataGather OAuth OperatorHub \
        Project Scheduler"),
    ("machine.openshift.io", "ControlPlaneMachineSet"),
    ("machineconfiguration.openshift.io", "InternalReleaseImage MachineOSBuild"),
    ("millwright.dev", ""),
];
/// The longest name that the API server takes.
const MAX_NAME_BYTES: usize = 253;

/// Whether the object is of one of our kinds that people write, which have validators.
pub fn is_validated(document: &Document) -> bool {
    let kind = document
        .registered_kind()
        .filter(|kind| kind.is_custom() && !kind.is_openshifts());
    kind.and_then(Kind::topic)
        .is_some_and(|topic| topic != Topic::Join)
}

/// Whether the object is of a kind that is read. Reports one that only looks so, or cannot be.
pub(super) fn is_read(document: &Document, found: &mut Diagnostics) -> bool {
    let kind = document.registered_kind();
    let error = match kind {
        Some(Kind::Node) if is_node_setting(document) => Some(invalid(
            document,
            "apiVersion",
            "must be config.openshift.io/v1",
        )),
        Some(_) if !is_validated(document) => None,
        // OpenShift 4.18 has these as previews, in a version that nothing here reads.
        Some(Kind::ClusterImagePolicy | Kind::ImagePolicy | Kind::PinnedImageSet)
            if document.text("/apiVersion").ends_with("/v1alpha1") =>
        {
            found.warn(document.error(
                "ignored",
                "apiVersion",
                "is a preview, so the object is skipped; v1 is read",
            ));
            return false;
        }
        Some(kind) => mismatch(document, kind).or_else(|| long_name(document)),
        None if is_other_kind(document) => return false,
        None => near_miss(document),
    };
    if let Some(error) = error {
        found.error(error);
        return false;
    }
    // A later release may have added it.
    if kind.is_none()
        && OTHER_KINDS
            .iter()
            .any(|(group, _)| *group == document.group())
    {
        let message = "is not a known kind of this API group, so the object is skipped";
        found.warn(document.error("ignored", "kind", message));
    }
    kind.and_then(Kind::topic).is_some()
}

/// Reports a document with no `kind`, unless it may be no manifest at all.
pub(super) fn report_missing(document: &Document, origin: Origin, found: &mut Diagnostics) {
    let version = document.api_version().unwrap_or_default();
    let is_ours = version.contains("openshift") || version.contains("millwright");
    if origin == Origin::Named || is_ours {
        let message = "is required in a Kubernetes manifest";
        found.error(document.error(UNREADABLE, "kind", message));
    }
}

fn invalid(document: &Document, field: &str, message: &str) -> Error {
    document.error("invalid-value", field, message)
}

/// Whether a Node has the fields of the setting of that name.
fn is_node_setting(document: &Document) -> bool {
    let has = |key: &&str| !document.value()["spec"][key].is_null();
    ["cgroupMode", "workerLatencyProfile"].iter().any(has)
}

fn is_other_kind(document: &Document) -> bool {
    let kind = document.kind().unwrap_or_default();
    let is_listed = |(group, kinds): &(&str, &str)| {
        *group == document.group() && kinds.split_whitespace().any(|other| other == kind)
    };
    let is_empty_list = kind.ends_with("List") && document.value()["items"].is_null();
    is_empty_list || OTHER_KINDS.iter().any(is_listed)
}

fn near_miss(document: &Document) -> Option<Error> {
    // kubectl also takes `KIND.GROUP` on its command line.
    let kind = document.kind()?;
    let written = letters(kind.strip_suffix(document.group()).unwrap_or(kind));
    if written.ends_with("list") && document.value()["items"].is_array() {
        let message = "must end in List, or its items are not read";
        return Some(invalid(document, "kind", message));
    }
    let near = Kind::inspected().filter_map(|kind| {
        let rank = (document.group() != kind.group(), typos(&written, kind)?);
        could_mean(document, kind).then_some((rank, kind))
    });
    mismatch(document, near.min()?.1)
}

/// A name without its case and its punctuation, and in ASCII if it was typed in full-width letters.
fn letters(name: &str) -> String {
    let narrow = |char| match char {
        '！'..='～' => char::from_u32(u32::from(char) - 0xfee0).unwrap_or(char),
        _ => char,
    };
    let letters = name.chars().map(narrow);
    String::from_iter(letters.filter(|char| char.is_alphanumeric()).take(100)).to_lowercase()
}

/// How far these letters are from a name of the kind, if they are near.
fn typos(written: &str, kind: Kind) -> Option<usize> {
    let name = kind.name().to_lowercase();
    let typos = strsim::osa_distance(written, &name);
    let is_other_name = kind.plural() == written || kind.short() == Some(written);
    let is_spelt_out =
        written.replace("configuration", "config") == name.replace("configuration", "config");
    let allowed = match name.len() {
        ..4 => 0,
        4..8 => 1,
        _ => 2,
    };
    (typos <= allowed || is_other_name || is_spelt_out).then_some(typos)
}

/// Whether the `apiVersion` leaves no doubt that this kind was meant, and not another project's.
fn could_mean(document: &Document, kind: Kind) -> bool {
    let (version, group) = (document.api_version().unwrap_or_default(), document.group());
    if !kind.is_custom() {
        return version == kind.api_version();
    }
    let written = letters(if group.is_empty() { version } else { group });
    if strsim::osa_distance(&written, &letters(kind.group())) <= 2 {
        return true;
    }
    let sounds_ours = ["openshift", "machineconfig", "millwright"]
        .iter()
        .any(|word| written.contains(word));
    let is_nobodys = !version.contains('.');
    // Other groups of OpenShift also have an Image, a Network or a Machine.
    let is_cluster_setting = kind.group() == Kind::Image.group() && kind.singleton().is_some();
    if is_cluster_setting || kind == Kind::Machine {
        let is_meant = document.name() == config::NAME || kind == Kind::Machine;
        return is_meant && (is_nobodys || (sounds_ours && !group.ends_with(".openshift.io")));
    }
    is_nobodys || sounds_ours
}

/// What keeps the document from being of this kind.
fn mismatch(document: &Document, kind: Kind) -> Option<Error> {
    let fields = [
        ("kind", document.kind(), kind.name()),
        ("apiVersion", document.api_version(), kind.api_version()),
    ];
    let mut fields = fields.into_iter();
    let (field, written, expected) = fields.find(|(_, written, right)| *written != Some(right))?;
    let odd = written.and_then(|text| text.chars().find(|char| !char.is_ascii_graphic()));
    let odd = odd.map(|char| format!(", but has the character {}", name_character(char)));
    let message = format!("must be {expected}{}", odd.unwrap_or_default());
    Some(invalid(document, field, &message))
}

/// Names and roles are repeated in messages, so one that no cluster would take goes no further.
fn long_name(document: &Document) -> Option<Error> {
    let labels = document.value()["metadata"]["labels"].as_object();
    let labels = labels.into_iter().flat_map(|labels| labels.values());
    let labels = labels.filter_map(|value| Some(("metadata.labels", value.as_str()?)));
    let mut texts = [("metadata.name", document.name())]
        .into_iter()
        .chain(labels);
    let (field, _) = texts.find(|(_, text)| text.len() > MAX_NAME_BYTES)?;
    let message = format!("passes the limit of {MAX_NAME_BYTES} bytes");
    Some(invalid(document, field, &message))
}
