//! Machines that do not come or do not go, and health checks that cannot act.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::{Event, Secret};
use millwright_api::machine::{Machine as MachineKind, MachineHealthCheck, MachineSet, keys};
use millwright_controllers::REPLACEMENT_STALLED;
use millwright_provider::other_user_data;
use millwright_yaml::Document;

use super::{Finding, word};
use crate::Severity::{Error, Warning};
use crate::machine::Machine;
use crate::{State, redact};

/// Bare metal takes most of this to boot.
const JOIN_MINUTES: i64 = 60;
const DELETE_MINUTES: i64 = 15;

pub(super) fn findings(state: &State) -> Vec<Finding> {
    let machines = state
        .documents_of::<MachineKind>()
        .map(Machine)
        .filter_map(|machine| match machine.phase() {
            "Running" => None,
            "Deleting" => deleting(machine, state),
            // The oldest releases have no phases.
            "Pending" if !machine.0.text("/status/nodeRef/name").is_empty() => None,
            _ => missing_secret(machine, state).or_else(|| not_running(machine, state)),
        });
    let sets = state
        .documents_of::<MachineSet>()
        .filter_map(|document| stalled(document).or_else(|| set(document)));
    machines
        .chain(sets)
        .chain(strays(state))
        .chain(
            state
                .documents_of::<MachineHealthCheck>()
                .filter_map(health_check),
        )
        .collect()
}

pub(super) fn kubectl(verb: &str, object: &Document) -> String {
    let kind = object.kind().unwrap_or_default().to_lowercase();
    format!(
        "kubectl -n {} {verb} {kind}s.machine.openshift.io {}",
        word(object.namespace()),
        word(object.name())
    )
}

/// What the Machine's status, its Events and its controller's log say of it.
fn reports<'a>(machine: Machine<'a>, state: &'a State) -> impl Iterator<Item = &'a str> {
    let name = machine.0.name();
    let conditions = machine
        .0
        .list("/status/conditions")
        .iter()
        .chain(machine.0.list("/status/providerStatus/conditions"));
    let events = state.documents_of::<Event>().filter(move |event| {
        event.text("/involvedObject/name") == name && event.namespace() == machine.0.namespace()
    });
    let names_it = move |line: &&str| {
        line.contains(name)
            && line
                .split([' ', '"', ':', '/', '='])
                .any(|word| word == name)
    };
    let lines = state
        .logs
        .values()
        .flat_map(|log| log.lines().rev())
        .filter(names_it);
    conditions
        .filter_map(|condition| condition["message"].as_str())
        .chain(events.map(|event| event.text("/message")))
        .chain(lines)
}

fn missing_secret(machine: Machine, state: &State) -> Option<Finding> {
    let namespace = machine.0.namespace();
    let exists = |name: &str| {
        state
            .documents_of::<Secret>()
            .any(|secret| (secret.namespace(), secret.name()) == (namespace, name))
    };
    let is_listed = state.secrets_listed.contains(namespace);
    ["userDataSecret", "credentialsSecret"].into_iter().filter(|_| !machine.has_instance()).find_map(|field| {
        let reference = format!("/spec/providerSpec/value/{field}");
        let name = machine.0.text(&format!("{reference}/name"));
        // OpenShift's own provider takes no other Secret.
        let other = other_user_data(name).filter(|_| machine.0.value()["metadata"]["annotations"][keys::PROVIDER].is_string());
        if name.is_empty() || exists(name) || other.is_some_and(exists) || !["", namespace].contains(&machine.0.text(&format!("{reference}/namespace"))) {
            return None;
        }
        let report = reports(machine, state).find(|line| line.contains(name) && (line.contains("not found") || line.contains("does not exist")));
        let age = state.age_if_over(2, machine.0.time("/metadata/creationTimestamp"));
        let finding = Finding::new(Error, "machine-secret-missing", format!("the Machine {} waits for the Secret {name}, which does not exist", machine.name()))
            .evidence([format!("it is {}{}, with no instance", machine.phase(), age.map(|age| format!(" after {age}")).unwrap_or_default())])
            .evidence(is_listed.then(|| format!("its {field} is {name}, and {namespace} has no Secret of that name")))
            .evidence(report.map(redact::message))
            .because("No instance can be launched without the Secret. OpenShift retries for ever, and does not fail the Machine.")
            .fix(format!("kubectl -n {} get secrets", word(namespace)))
            .fix(format!("# create {} there; or correct {field} in the MachineSet, and then:", word(name)))
            .fix(kubectl("delete", machine.0));
        (is_listed || report.is_some()).then_some(finding)
    })
}

fn not_running(machine: Machine, state: &State) -> Option<Finding> {
    let name = machine.name();
    if machine.phase() == "Failed" {
        let finding = Finding::new(
            Error,
            "machine-failed",
            format!("the Machine {name} has failed"),
        )
        .evidence([machine
            .reported_error()
            .unwrap_or("its phase is Failed".into())])
        .because("A failed Machine is not tried again, and its MachineSet still counts it.")
        .fix("# correct the cause, in the MachineSet if it lies there, and then:");
        return Some(finding.fix(kubectl("delete", machine.0)));
    }
    let age = state.age_if_over(JOIN_MINUTES, machine.0.time("/metadata/creationTimestamp"))?;
    // Where there is no provider, there is no phase.
    if !machine.0.text("/status/nodeRef/name").is_empty()
        || machine.0.text("/status/phase").is_empty()
    {
        return None;
    }
    let seen = [format!("it is {} after {age}", machine.phase())]
        .into_iter()
        .chain(machine.reported_error());
    Some(if machine.has_instance() {
        Finding::new(Error, "machine-not-joined", format!("the Machine {name} has an instance, but no node"))
            .evidence(seen)
            .because("The objects do not show why. The instance may not reach the config server, its boot image may be too old for the config, or its certificate request may be waiting.")
            .fix("kubectl get certificatesigningrequests")
            .fix("# read the instance's console log for Ignition's errors")
    } else {
        Finding::new(
            Error,
            "machine-not-launched",
            format!("the Machine {name} has no instance"),
        )
        .evidence(seen)
        .because("The cloud has not accepted the launch.")
        .fix(kubectl("describe", machine.0))
    })
}

fn deleting(machine: Machine, state: &State) -> Option<Finding> {
    let (name, document) = (machine.name(), machine.0);
    let age = state.age_if_over(DELETE_MINUTES, machine.deleted())?;
    let stuck = Finding::new(
        Warning,
        "machine-deletion-held",
        format!("the Machine {name} is still being deleted"),
    )
    .evidence([format!("it was deleted {age} ago")]);
    if !machine.hooks().is_empty() {
        let finding = stuck.evidence([format!("it has the hooks {}", machine.hooks().join(", "))]);
        return Some(
            finding
                .because("Each hook holds the deletion until its owner removes it.")
                .fix(kubectl("describe", document)),
        );
    }
    let gone = signs_of_no_instance(machine, state);
    let finalizers = document.list("/metadata/finalizers");
    let ours = finalizers
        .iter()
        .position(|finalizer| finalizer == keys::FINALIZER);
    let Some(index) =
        ours.filter(|_| !gone.is_empty() && document.condition("Drained", "False").is_none())
    else {
        let finding = stuck.evidence(machine.reported_error()).because(
            "Its node has not drained, its instance has not ended, or a finalizer holds it.",
        );
        return Some(finding.fix(kubectl("describe", document)));
    };
    let finding = Finding::new(Error, "machine-instance-gone", format!("the Machine {name} cannot be deleted, and its instance seems to be gone"))
        .evidence(stuck.evidence)
        .evidence(gone)
        .because("OpenShift's provider takes an instance that it cannot find for one that has yet to appear, and keeps its finalizer for ever. If millwright's is to run instead, start that, and remove nothing.")
        .fix(format!("# first make sure in the cloud that {} is gone, or it will leak", word(document.text("/spec/providerID"))))
        .fix(format!(r#"{} --type json -p '[{{"op":"remove","path":"/metadata/finalizers/{index}"}}]'"#, kubectl("patch", document)));
    Some(finding)
}

fn signs_of_no_instance(machine: Machine, state: &State) -> Vec<String> {
    let document = machine.0;
    let recorded = document.value()["metadata"]["annotations"][keys::INSTANCE_STATE]
        .as_str()
        .unwrap_or_default();
    let says_so = |line: &&str| {
        [
            "eventual-consistency",
            "nstance not found",
            "an't find created instance",
        ]
        .iter()
        .any(|words| line.contains(words))
    };
    [
        (machine.has_instance() && document.list("/status/addresses").is_empty())
            .then(|| "it has a provider ID, but no address".into()),
        ["terminated", "unknown"]
            .contains(&&*recorded.to_lowercase())
            .then(|| format!("its instance's state is {recorded}")),
        document
            .condition("InstanceExists", "False")
            .filter(|_| machine.has_instance())
            .map(|_| "InstanceExists is False".into()),
        reports(machine, state).find(says_so).map(redact::message),
    ]
    .into_iter()
    .flatten()
    .collect()
}

fn stalled(set: &Document) -> Option<Finding> {
    let mut conditions = set.list("/status/conditions").iter();
    let condition = conditions.find(|condition| condition["reason"] == REPLACEMENT_STALLED)?;
    let summary = format!(
        "the MachineSet {}/{} cannot replace its Machines",
        set.namespace(),
        set.name()
    );
    let finding = Finding::new(Warning, "replacement-stalled", summary)
        .evidence(condition["message"].as_str().map(redact::message))
        .because("An old Machine goes only when its successor serves, so no node has been lost.")
        .fix("# correct the template or the config, or put it back; the set then deletes the new Machine")
        .fix(kubectl("edit", set));
    Some(finding)
}

fn set(set: &Document) -> Option<Finding> {
    if set.text("/status/errorReason") == "DeletionBlocked" {
        let summary = format!(
            "the MachineSet {}/{} has a Machine that does not go",
            set.namespace(),
            set.name()
        );
        let finding = Finding::new(Warning, "machine-set-deletion-held", summary)
            .evidence([redact::message(set.text("/status/errorMessage"))])
            .because("The set no longer counts the Machine, but its instance runs until the deletion ends.");
        return Some(finding.fix(kubectl("describe", set)));
    }
    let message = Some(set.text("/status/errorMessage"))
        .filter(|message| !message.is_empty())
        .or(set.condition("BackOff", "True"))?;
    let finding = Finding::new(
        Warning,
        "machine-set-failing",
        format!(
            "the MachineSet {}/{} cannot keep its Machines",
            set.namespace(),
            set.name()
        ),
    )
    .evidence([redact::message(message)])
    .because("Its template is refused, or its Machines keep failing before they have a node.");
    Some(finding.fix(kubectl("describe", set)))
}

/// Every set of an account names the same instances, so each message is given once.
fn strays(state: &State) -> Vec<Finding> {
    let mut seen = BTreeSet::new();
    let sets = state.documents_of::<MachineSet>();
    let finding = |object: &Document| {
        let message = object
            .condition("StrayInstances", "True")
            .filter(|message| seen.insert(message.to_string()))?;
        let finding = Finding::new(Warning, "stray-instances", "instances of this cluster have no Machine".into())
            .evidence([redact::message(message)])
            .because("Their Machines were lost in a restore of etcd, or had their finalizers removed. The instances may be in use, so they are left running.")
            .fix("# to manage one again, create a Machine with its spec.providerID; or terminate it in the cloud; or, to keep it without a Machine:")
            .fix(format!("{} --overwrite {}=ID,ID", kubectl("annotate", object), keys::RELEASE_STRAYS));
        Some(finding)
    };
    sets.chain(state.documents_of::<MachineKind>())
        .filter_map(finding)
        .collect()
}

fn health_check(check: &Document) -> Option<Finding> {
    let evidence = crate::no_effect::why_idle(check)?;
    let finding = Finding::new(
        Warning,
        "health-check-cannot-act",
        format!(
            "the MachineHealthCheck {}/{} replaces no Machine",
            check.namespace(),
            check.name()
        ),
    )
    .evidence([evidence])
    .because("A check halts while its spec is wrong, or while so many of its Machines are unhealthy that they may share one cause.");
    Some(finding.fix(kubectl("edit", check)))
}
