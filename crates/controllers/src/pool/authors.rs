//! Who has changed a MachineConfig, and in which commit.
//!
//! Argo CD and Flux leave no commit on what they apply. They name their own object, which is read
//! while it still tells of that sync.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use millwright_api::change::{Change, Source};
use millwright_api::text::shortened;
use millwright_api::{MachineConfig, keys};
use millwright_reconcile::time::later;
use millwright_reconcile::{ObjectRef, Outcome, Request, ResourceKind};
use millwright_render::redact;

use super::builder::Builder;

/// Any later, the object may tell of another sync.
const RECENT: SignedDuration = SignedDuration::from_mins(5);
const LONGEST: usize = 200;
/// Where the commit is. Flux sets its field before it applies:
/// <https://fluxcd.io/flux/components/kustomize/kustomizations/#last-attempted-revision>.
const COMMIT: [&str; 3] = [
    "/status/lastAttemptedRevision",
    "/status/operationState/syncResult/revision",
    "/status/operationState/syncResult/revisions/0",
];
/// Where an Application is whose name says no namespace.
const ARGO_NAMESPACES: [&str; 2] = ["argocd", "openshift-gitops"];

/// By Application or Kustomization: when it was last read, and its commit then.
#[derive(Clone, Debug, Default)]
pub(super) struct Commits(BTreeMap<ObjectRef, (Timestamp, String)>);

impl Commits {
    pub(super) fn record(&mut self, request: &Request, outcome: &Outcome, now: Timestamp) {
        if let ResourceKind::Discovered { .. } = request.object.kind {
            let commit = match outcome {
                Outcome::Object(object) => {
                    COMMIT.iter().find_map(|at| object.pointer(at)?.as_str())
                }
                _ => None,
            };
            let commit = text(commit.unwrap_or_default());
            self.0.retain(|_, (at, _)| later(*at, RECENT) > now);
            self.0.insert(request.object.clone(), (now, commit));
        }
    }
}

fn text(text: &str) -> String {
    redact::message(&shortened(text.trim(), LONGEST))
}

/// What the object itself says.
pub(super) fn of(config: &MachineConfig) -> Source {
    let annotations = config.annotations();
    let annotation = |key: &str| text(annotations.get(key).map_or("", String::as_str));
    let names_a_commit = |key: &&String| {
        let key = key.to_ascii_lowercase();
        ["commit", "revision", "vcs-ref"]
            .iter()
            .any(|end| key.ends_with(end))
    };
    let commit = annotations.keys().find(names_a_commit);
    let writer = config.managed_fields().first();
    Source {
        name: config.name_any(),
        manager: text(
            writer
                .and_then(|entry| entry.manager.as_deref())
                .unwrap_or_default(),
        ),
        written: writer.and_then(|entry| Some(entry.time.as_ref()?.0)),
        commit: commit.map(|key| annotation(key)).unwrap_or_default(),
        change_cause: annotation("kubernetes.io/change-cause"),
        generated_from: annotation(keys::SOURCES),
        ..Source::default()
    }
}

/// Fills in the commits that the GitOps tools know, as their answers come in.
pub(super) fn find_commits(change: &mut Change, builder: &mut Builder) {
    let (snapshot, now) = (builder.snapshot, builder.now);
    for source in &mut change.configs {
        let is_recent = source.written.is_some_and(|time| later(time, RECENT) > now);
        let config = snapshot.configs.get(&source.name);
        let Some(config) = config.filter(|_| is_recent && source.commit.is_empty()) else {
            continue;
        };
        for owner in owners(config.object(), &source.manager) {
            match snapshot.commits.0.get(&owner) {
                Some((at, commit)) if *at >= change.time => source.commit.clone_from(commit),
                _ => drop(builder.send(Request::get(owner))),
            }
            if !source.commit.is_empty() {
                break;
            }
        }
    }
}

/// The objects that may have applied the config, if a GitOps tool was the last to write it.
fn owners(config: &MachineConfig, manager: &str) -> Vec<ObjectRef> {
    let label = |key: &str| config.labels().get(key).map(String::as_str);
    let named = |api_version: &str, kind: &str, namespace: &str, name: &str| {
        let (api_version, kind) = (api_version.into(), kind.into());
        let kind = ResourceKind::Discovered { api_version, kind };
        // They become part of a URL.
        let is_plain = |word: &str| {
            word.starts_with(|char: char| char.is_ascii_alphanumeric())
                && (word.chars()).all(|char| char.is_ascii_alphanumeric() || "-.".contains(char))
        };
        (is_plain(namespace) && is_plain(name))
            .then(|| ObjectRef::named(kind, Some(namespace), name))
    };
    if manager == "kustomize-controller" {
        let group = "kustomize.toolkit.fluxcd.io";
        let owner = label(&format!("{group}/namespace")).zip(label(&format!("{group}/name")));
        let owner = owner.and_then(|(namespace, name)| {
            named(&format!("{group}/v1"), "Kustomization", namespace, name)
        });
        return Vec::from_iter(owner);
    }
    // https://argo-cd.readthedocs.io/en/stable/user-guide/resource_tracking/
    let tracked = config.annotations().get("argocd.argoproj.io/tracking-id");
    let application = (tracked.and_then(|id| id.split(':').next()))
        .or(label("argocd.argoproj.io/instance"))
        .or(label("app.kubernetes.io/instance"))
        .filter(|_| manager.starts_with("argocd"));
    let (namespaces, name) = match application.map(|name| (name.split_once('_'), name)) {
        Some((Some((namespace, name)), _)) => (vec![namespace], name),
        Some((None, name)) => (ARGO_NAMESPACES.to_vec(), name),
        None => return Vec::new(),
    };
    let application = |namespace| named("argoproj.io/v1alpha1", "Application", namespace, name);
    namespaces.into_iter().filter_map(application).collect()
}
