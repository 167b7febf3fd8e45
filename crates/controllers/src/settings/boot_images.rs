//! Points AWS MachineSets at the release's boot image, if the MachineConfiguration asks for that.
//!
//! Nothing in a set tells a custom AMI from an old release's. So only one that has been seen to be
//! a release's is replaced, which also ends any fight with a tool that puts the old one back.

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::machine::MachineSet;
use millwright_api::selector::Selector;
use millwright_api::{Condition, MachineConfiguration, keys, machine};
use millwright_generate::BOOT_IMAGES;
use millwright_reconcile::{ObjectRef, Request};
use serde::Deserialize;
use serde_json::{Value, json};

use super::SettingsController;
use super::builder::{AS_EXPECTED, Builder, summary};
use super::reader::scope;

const STREAM: &str = "machineconfiguration.openshift.io/osstream";

fn configuration(controller: &SettingsController) -> Option<&Value> {
    Some(
        &controller
            .settings
            .get(&Kind::MachineConfiguration)?
            .get(MachineConfiguration::NAME)?
            .0,
    )
}

/// The choice of MachineSets. OpenShift has its default in the status.
pub(super) fn selection(controller: &SettingsController) -> Option<&Value> {
    let object = configuration(controller)?;
    let lists = [
        &object["spec"]["managedBootImages"],
        &object["status"]["managedBootImagesStatus"],
    ];
    let managers = lists
        .into_iter()
        .find_map(|list| list["machineManagers"].as_array())?;
    let selection = &managers
        .iter()
        .find(|manager| manager["resource"] == "machinesets")?["selection"];
    (selection["mode"] != "None").then_some(selection)
}

pub(super) fn plan(builder: &mut Builder) -> Option<()> {
    let controller = builder.controller;
    let selection = selection(controller)?;
    builder.requests.watch(Kind::ConfigMap, scope(BOOT_IMAGES));
    let map = controller
        .config_maps
        .complete(&scope(BOOT_IMAGES))?
        .iter()
        .next();
    let sets = controller
        .settings
        .get(&Kind::MachineSet)
        .filter(|sets| sets.is_complete())?;
    let stream =
        map.and_then(|map| serde_json::from_str::<Value>(map.data.as_ref()?.get("stream")?).ok());
    let selector = Deserialize::deserialize(&selection["partial"]["machineResourceSelector"]).ok();
    let is_selected = |set: &MachineSet| {
        selection["mode"] == "All"
            || Selector::new(selector.as_ref()).is_ok_and(|selector| selector.matches(set.labels()))
    };
    // A machine must not boot an image that is newer than the config that it is served.
    let release = builder.desired.inputs.desired_release.as_ref();
    let is_upgrading = release.is_some_and(|release| release.state == "Partial");
    let (mut errors, mut notes, mut is_progressing) = (Vec::new(), Vec::new(), is_upgrading);
    errors.extend(
        stream
            .is_none()
            .then(|| format!("the ConfigMap {} has no stream in JSON", BOOT_IMAGES.name)),
    );
    notes.extend(is_upgrading.then(|| "waits for the cluster's upgrade to end".to_owned()));
    let sets = sets
        .iter()
        .filter_map(|set| MachineSet::deserialize(&set.0).ok());
    for set in sets.filter(|set| is_selected(set) && !is_upgrading) {
        match stream.as_ref().map(|stream| change(&set, stream)) {
            Some(Ok(Some(patch))) => {
                is_progressing = true;
                errors.extend(builder.write(Request::patch(ObjectRef::of(&set), patch)));
            }
            Some(Err(why)) => notes.push(format!(
                "MachineSet {} keeps its image, as {why}",
                set.name_any()
            )),
            _ => {}
        }
    }
    let stored = MachineConfiguration::deserialize(configuration(controller)?).ok()?;
    let before = stored.status.clone().unwrap_or_default().conditions;
    let mut conditions = before.clone();
    for (type_, holds, reason, lines) in [
        (
            "BootImageUpdateProgressing",
            is_progressing,
            "Updating",
            notes,
        ),
        (
            "BootImageUpdateDegraded",
            !errors.is_empty(),
            "Failed",
            errors,
        ),
    ] {
        Condition::new(
            type_,
            holds,
            if holds { reason } else { AS_EXPECTED },
            summary(lines),
        )
        .set_in(&mut conditions, builder.requests.now);
    }
    if conditions != before {
        builder.requests.send(Request::patch_status(
            ObjectRef::of(&stored),
            json!({"conditions": conditions}),
        ));
    }
    Some(())
}

/// The patch that the set needs, or why it gets none.
fn change(set: &MachineSet, stream: &Value) -> Result<Option<Value>, String> {
    let (template, spec) = (
        json!(set.spec.template.metadata),
        &set.spec.template.spec.provider_spec.value,
    );
    let is_other_os = template["labels"]["machine.openshift.io/os-id"] == "Windows"
        || set
            .labels()
            .get(STREAM)
            .is_some_and(|name| name != "rhel-9");
    if is_other_os || !set.owner_references().is_empty() {
        return Err("it has an owner or another OS".into());
    }
    let present = spec["ami"]["id"]
        .as_str()
        .ok_or("it names no AMI by its ID")?;
    let images = |architecture: &str| {
        &stream["architectures"][architecture]["images"]["aws"]["regions"]
            [spec["placement"]["region"].as_str().unwrap_or_default()]["image"]
    };
    let mut labels = set
        .annotations()
        .get(machine::keys::NODE_LABELS)
        .into_iter()
        .flat_map(|labels| labels.split(','));
    let wanted = match labels.find_map(|label| label.trim().strip_prefix("kubernetes.io/arch=")) {
        Some("amd64") => images("x86_64"),
        Some("arm64") => images("aarch64"),
        _ => {
            return Err(format!(
                "its annotation {} has no architecture",
                machine::keys::NODE_LABELS
            ));
        }
    };
    let wanted = wanted
        .as_str()
        .ok_or("the release has none for its region")?;
    let known = set.annotations().get(keys::BOOT_IMAGE).map(String::as_str);
    if present != wanted && known != Some(present) {
        return Err(format!(
            "that may be a custom one; if not, annotate the set with {}={present}",
            keys::BOOT_IMAGE
        ));
    }
    let patch = json!({
        "metadata": {"annotations": {keys::BOOT_IMAGE: wanted}},
        "spec": {"template": {"spec": {"providerSpec": {"value": {"ami": {"id": wanted}}}}}},
    });
    Ok(((present, known) != (wanted, Some(wanted))).then_some(patch))
}
