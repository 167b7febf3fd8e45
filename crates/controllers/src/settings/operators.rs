//! The ClusterOperators `machine-config` and `machine-api`, where the cluster has that kind.
//!
//! Their messages name what is affected and give no counts, so a rollout costs them two writes.

use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::{
    ClusterOperator, Condition, MachineConfigPool, OperandVersion, RelatedObject, keys,
};
use millwright_reconcile::Request;

use super::builder::{AS_EXPECTED, Builder, logged, summary};
use super::conditions::update_status;

const REQUIRED: &str = "operator.machineconfiguration.openshift.io/required-for-upgrade";

/// The reason for a state, and the things that it is true of. With none, the state does not hold.
type Cause = (&'static str, Vec<String>);

struct Health {
    unavailable: Cause,
    progressing: Cause,
    degraded: Cause,
    /// The entries of `versions` that the cluster version operator waits for, once they are true.
    versions: Vec<(&'static str, String)>,
}

pub(super) fn plan(builder: &mut Builder) {
    let controller = builder.controller;
    if !controller.operators.is_served() || !controller.operators.is_complete() {
        return;
    }
    let kinds = [
        Kind::MachineConfigPool,
        Kind::MachineConfig,
        Kind::ControllerConfig,
        Kind::KubeletConfig,
        Kind::ContainerRuntimeConfig,
    ];
    report("machine-config", machine_config(builder), &kinds, builder);
    if controller.machines.is_complete() && !controller.openshift_runs_machines {
        let kinds = [Kind::Machine, Kind::MachineSet, Kind::MachineHealthCheck];
        report("machine-api", machine_api(builder), &kinds, builder);
    }
}

fn machine_config(builder: &Builder) -> Health {
    let pools = &builder.controller.pools;
    let unrendered = MachineConfigPool::BUILT_IN
        .into_iter()
        .filter(|name| pools.get(name).is_none_or(|pool| pool.target().is_none()))
        .map(|name| format!("the pool {name} has no rendered config"));
    let with = |type_: &'static str| {
        pools.iter().filter_map(move |pool| {
            Some((
                pool,
                pool.condition(type_)
                    .filter(|condition| condition.holds())?,
            ))
        })
    };
    let updating = with("Updating")
        .filter(|(pool, _)| {
            pool.status
                .as_ref()
                .is_some_and(|status| status.updated_machine_count < status.machine_count)
        })
        .map(|(pool, _)| format!("the pool {} is updating", pool.name_any()));
    let problems = builder
        .desired
        .problems
        .iter()
        .filter(|problem| !problem.is_of_a_namespace())
        .map(ToString::to_string);
    let mut degraded = Vec::from_iter(problems.chain(builder.failures.clone()));
    let reason = if degraded.is_empty() {
        "DegradedPool"
    } else {
        "SettingsNotApplied"
    };
    degraded.extend(with("Degraded").map(|(pool, condition)| {
        format!(
            "the pool {} is degraded ({})",
            pool.name_any(),
            condition.reason
        )
    }));
    let mut health = Health {
        unavailable: ("NoRenderedConfig", unrendered.collect()),
        progressing: ("PoolUpdating", updating.collect()),
        degraded: (reason, degraded),
        versions: Vec::new(),
    };
    add_release(&mut health, builder);
    health
}

/// A release is reported once every pool runs it. One that is paused may follow later, unless it is
/// labelled as required.
fn add_release(health: &mut Health, builder: &Builder) -> Option<()> {
    let (controller, generated) = (builder.controller, &builder.desired.generated);
    let version = generated
        .release
        .version
        .as_ref()
        .filter(|_| controller.templates.is_some())?;
    let image = generated
        .controller_config
        .as_ref()?
        .spec
        .images
        .get("machineConfigOperator")?;
    let versions = vec![
        ("operator", version.clone()),
        ("operator-image", image.clone()),
    ];
    let stored = controller
        .operators
        .get("machine-config")
        .and_then(|operator| operator.status.as_ref());
    let is_stored = |(name, version): &(&str, String)| {
        stored.is_some_and(|status| {
            status
                .versions
                .iter()
                .any(|entry| (&*entry.name, &entry.version) == (*name, version))
        })
    };
    if versions.iter().all(is_stored) {
        return None;
    }
    let counts = |pool: &&MachineConfigPool| {
        pool.spec.paused != Some(true) || pool.labels().contains_key(REQUIRED)
    };
    let runs_it = |pool: &MachineConfigPool| {
        pool.annotations().get(keys::RELEASE) == Some(version)
            && !pool.is_pinned()
            && pool.reached() == pool.target()
            && pool
                .status
                .as_ref()
                .map(|status| status.observed_generation)
                == pool.metadata.generation
            && pool.condition("Updated").is_some_and(Condition::holds)
    };
    let behind = controller
        .pools
        .iter()
        .filter(counts)
        .filter(|pool| !runs_it(pool));
    let behind = Vec::from_iter(behind.map(|pool| {
        let pause = if pool.spec.paused == Some(true) {
            ", and is paused"
        } else {
            ""
        };
        format!(
            "the pool {} has yet to reach the release {version}{pause}",
            pool.name_any()
        )
    }));
    if behind.is_empty() && health.unavailable.1.is_empty() && !generated.is_upgrade {
        health.versions = versions;
    } else if !behind.is_empty() {
        health.progressing = ("ReleaseUpdating", behind);
    }
    Some(())
}

/// A Machine that has failed degrades nothing: the autoscaler's operator would follow, and upgrades stop.
fn machine_api(builder: &Builder) -> Health {
    let controller = builder.controller;
    let is_in = |phases: &[&str]| {
        Vec::from_iter(
            controller
                .machines
                .iter()
                .filter(|machine| phases.contains(&&*machine.phase)),
        )
    };
    let missing =
        (!controller.machines.is_served()).then(|| "the cluster has no CRD for Machines".into());
    let is_changing = !is_in(&["", "Provisioning", "Provisioned", "Deleting"]).is_empty();
    // Nothing here comes with a release, so any is reached at once.
    let release = builder
        .desired
        .inputs
        .desired_release
        .iter()
        .filter(|release| !release.version.is_empty());
    Health {
        unavailable: ("NoCRD", Vec::from_iter(missing)),
        progressing: (
            "MachinesChanging",
            Vec::from_iter(is_changing.then(|| "Machines are being made or deleted".into())),
        ),
        degraded: (AS_EXPECTED, Vec::new()),
        versions: release
            .map(|release| ("operator", release.version.clone()))
            .collect(),
    }
}

fn related(kind: &Kind) -> RelatedObject {
    RelatedObject {
        group: kind.group().into(),
        resource: kind.plural().into(),
        namespace: None,
        name: String::new(),
    }
}

fn report(name: &str, health: Health, kinds: &[Kind], builder: &mut Builder) {
    let operators = &builder.controller.operators;
    let Some(operator) = operators.get(name) else {
        if !operators.contains(name) {
            let operator = ClusterOperator::new(name, Default::default());
            builder
                .requests
                .send(logged(Request::create_or_update(&operator)));
        }
        return;
    };
    let before = operator.status.clone().unwrap_or_default();
    let mut status = before.clone();
    for (type_, (reason, things), is_good) in [
        ("Available", &health.unavailable, true),
        ("Progressing", &health.progressing, false),
        ("Degraded", &health.degraded, false),
        ("Upgradeable", &health.degraded, true),
    ] {
        let reason = if things.is_empty() {
            AS_EXPECTED
        } else {
            reason
        };
        Condition::new(type_, things.is_empty() == is_good, reason, summary(things))
            .set_in(&mut status.conditions, builder.requests.now);
    }
    for (name, version) in health.versions {
        match status.versions.iter_mut().find(|entry| entry.name == name) {
            Some(entry) => entry.version = version,
            None => status.versions.push(OperandVersion {
                name: name.into(),
                version,
            }),
        }
    }
    // On OpenShift the entry `operator` is the release's version, which its own operator checks:
    // <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/operator/status.go#L107>
    let has_release = status
        .versions
        .iter()
        .any(|version| version.name == "operator" && !version.version.starts_with("millwright-"));
    let entry = if has_release {
        "millwright"
    } else {
        "operator"
    };
    status.versions.retain(|version| version.name != entry);
    status.versions.push(OperandVersion {
        name: entry.into(),
        version: concat!("millwright-", env!("CARGO_PKG_VERSION")).into(),
    });
    // A must-gather collects what these name, such as OpenShift's namespaces.
    for object in kinds.iter().map(related) {
        if status
            .related_objects
            .iter()
            .all(|other| other.resource != object.resource)
        {
            status.related_objects.push(object);
        }
    }
    status.extension = None;
    if status != before {
        update_status(operator, status, None, builder);
    }
}
