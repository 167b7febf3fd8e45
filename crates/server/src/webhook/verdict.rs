//! Whether to let a write pass. The errors are `validate`'s, and do not depend on the cluster's settings.

use kube::ResourceExt;
use kube::api::DynamicObject;
use millwright_api::kinds::Kind;
use millwright_api::machine::MachineSet;
use millwright_api::text::printable;
use millwright_api::{MachineConfigPool, keys};
use millwright_generate::Problem;
use millwright_manifest::lints::NEEDS_SERVER_SIDE_APPLY;
use millwright_manifest::validate::validate;
use millwright_manifest::{Diagnostic, Severity};
use millwright_yaml::Document;
use serde_json::{Value, json};

/// What stands for the file of the object that is written.
const SUBJECT: &str = "request";
/// The same, for the objects that are stored already.
pub(super) const STORED: &str = "cluster";
const MAX_LINES: usize = 20;
const MAX_LINE_BYTES: usize = 1000;

/// Each line is safe to print.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Verdict {
    pub(super) errors: Vec<String>,
    pub(super) warnings: Vec<String>,
}

/// A change of one of these is judged like a change of the spec.
pub(super) const JUDGED_ANNOTATIONS: [&str; 4] = {
    use millwright_api::machine::keys::{FALLBACKS, MAX_AGE, REPLACE, SURGE};
    [FALLBACKS, MAX_AGE, REPLACE, SURGE]
};

pub(super) fn kind(object: &DynamicObject) -> Option<Kind> {
    let types = object.types.as_ref()?;
    Kind::find(types.api_version.split_once('/')?.0, &types.kind)
}

pub(super) fn is_of_a_set(object: &DynamicObject) -> bool {
    let mut owners = object.owner_references().iter();
    kind(object) == Some(Kind::Machine) && owners.any(|owner| owner.kind == Kind::MachineSet.name())
}

/// What tells whether a config reaches this pool.
pub(super) fn outline(pool: &MachineConfigPool) -> Document {
    let mut outline = MachineConfigPool::new(&pool.name_any(), Default::default());
    outline.metadata.labels = pool.metadata.labels.clone();
    outline.spec.machine_config_selector = pool.spec.machine_config_selector.clone();
    Document::new(STORED, json!(outline))
}

pub(super) fn of(
    object: &DynamicObject,
    stored: Option<&DynamicObject>,
    neighbours: &[Document],
) -> Verdict {
    let is_generated = kind(object) == Some(Kind::MachineConfig)
        && object.annotations().contains_key(keys::GENERATED_BY);
    // Its template has been judged, or was stored before anything could judge it.
    let is_copied = stored.is_none() && is_of_a_set(object);
    let is_unchanged = |stored: &DynamicObject| {
        let is_same = |key: &&str| stored.annotations().get(*key) == object.annotations().get(*key);
        stored.data["spec"] == object.data["spec"] && JUDGED_ANNOTATIONS.iter().all(is_same)
    };
    if is_generated || is_copied || stored.is_some_and(is_unchanged) {
        return Verdict::default();
    }
    let find = |object| {
        let mut found = validate(&[neighbours, &[as_written(object)]].concat().into()).diagnostics;
        // It has come this far, however it was applied. The webhook reads no Secret or ConfigMap.
        let unknown = [
            NEEDS_SERVER_SIDE_APPLY,
            Problem::NO_SECRET,
            Problem::NO_CONFIG_MAP,
        ];
        found.retain(|problem| problem.file == SUBJECT && !unknown.contains(&problem.code));
        found
    };
    let mut found = find(object);
    let mut forbidden = None;
    if let Some(stored) = stored.filter(|_| {
        matches!(
            kind(object),
            Some(Kind::Machine | Kind::MachineSet | Kind::MachineConfigPool)
        )
    }) {
        // One that was stored with a fault must still be able to get its ID, lose a hook, shrink
        // or pause.
        let earlier = find(stored);
        for old in found.iter_mut().filter(|problem| earlier.contains(problem)) {
            old.severity = Severity::Warning;
        }
        forbidden = forbidden_change(object, stored);
    }
    let lines = |severity| {
        found
            .iter()
            .filter(move |problem| problem.severity == severity)
            .map(line)
    };
    Verdict {
        errors: bounded(lines(Severity::Error).chain(forbidden.map(String::from))),
        warnings: bounded(lines(Severity::Warning)),
    }
}

/// Without what the API server adds, which would make it pass for an exported object.
fn as_written(object: &DynamicObject) -> Document {
    let mut written = object.clone();
    written.metadata.uid = None;
    written.metadata.managed_fields = None;
    if let Some(fields) = written.data.as_object_mut() {
        fields.remove("status");
    }
    Document::new(SUBJECT, json!(written))
}

/// The two rules that need the stored object, as in OpenShift's
/// [webhooks](https://github.com/openshift/machine-api-operator/tree/951196122fe4/pkg/webhooks).
fn forbidden_change(object: &DynamicObject, stored: &DynamicObject) -> Option<&'static str> {
    let (new, old) = (&object.data["spec"], &stored.data["spec"]);
    // A selector that selects nothing has no Machines to lose, and must be mendable.
    let selects = || {
        let set = json!({"metadata": {}, "spec": {"selector": old["selector"]}});
        serde_json::from_value::<MachineSet>(set).is_ok_and(|set| set.selector().is_ok())
    };
    if new["selector"] != old["selector"] && selects() {
        return Some("spec.selector: cannot be changed; make another MachineSet");
    }
    let hooks = |spec: &Value, step| spec["lifecycleHooks"][step].as_array().cloned();
    let gains_a_hook = ["preDrain", "preTerminate"].into_iter().any(|step| {
        let earlier = hooks(old, step).unwrap_or_default();
        hooks(new, step)
            .iter()
            .flatten()
            .any(|hook| !earlier.contains(hook))
    });
    (gains_a_hook && stored.metadata.deletion_timestamp.is_some())
        .then_some("spec.lifecycleHooks: a Machine that is being deleted can only lose hooks")
}

fn line(problem: &Diagnostic) -> String {
    let mut headline = printable(&problem.headline());
    headline.truncate(headline.floor_char_boundary(MAX_LINE_BYTES));
    format!(
        "{headline} [{}]; {}",
        problem.code,
        printable(&problem.remedy)
    )
}

fn bounded(mut lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut first = Vec::from_iter(lines.by_ref().take(MAX_LINES));
    let more = lines.count();
    first.extend((more > 0).then(|| format!("and {more} more, which `millwright validate` shows")));
    first
}
