//! The Jobs before a node's drain and after its return.
//!
//! The node has a record before any Job is made, and keeps its slot for as long as it has one. A
//! Job's name follows from that record, so no crash makes a second.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::EnvVar;
use millwright_api::gate::{Gate, JobGate};
use millwright_api::kinds::Kind;
use millwright_api::{keys, stored};
use millwright_reconcile::{Request, Scope};
use serde::{Deserialize, Serialize};

use super::{Builder, Closed, Policy, listed};
use crate::Node;

/// Kubernetes deletes a Job so long after its end. One that has failed is then made again.
const KEPT_SECONDS: i32 = 600;

/// The value of [`keys::GATE_JOBS`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    /// When the node asked for its drain.
    began: Timestamp,
    has_returned: bool,
    /// The names of the gates whose Jobs have completed.
    passed: Vec<String>,
}

pub(super) fn before_drain(
    node: &Node,
    policy: &Policy,
    builder: &mut Builder,
) -> Result<(), Closed> {
    if policy
        .gates()
        .all(|gate| gate.before_drain.is_none() && gate.after_return.is_none())
    {
        return Ok(());
    }
    match stored::decode::<Record>(node.get(keys::GATE_JOBS)) {
        Ok(record) if !record.has_returned => run(node, record, policy, builder),
        _ => store(
            node,
            &Record {
                began: builder.second(),
                ..Record::default()
            },
            builder,
        ),
    }
}

pub(super) fn after_return(
    node: &Node,
    policy: &Policy,
    builder: &mut Builder,
) -> Result<(), Closed> {
    let record: Record = stored::decode(node.get(keys::GATE_JOBS)).unwrap_or_default();
    if !record.has_returned && policy.gates().any(|gate| gate.after_return.is_some()) {
        return store(
            node,
            &Record {
                has_returned: true,
                ..record
            },
            builder,
        );
    }
    run(
        node,
        Record {
            has_returned: true,
            ..record
        },
        policy,
        builder,
    )?;
    builder.edit(node).unset(keys::GATE_JOBS);
    Ok(())
}

fn store(node: &Node, record: &Record, builder: &mut Builder) -> Result<(), Closed> {
    builder
        .edit(node)
        .set(keys::GATE_JOBS, stored::encode(record));
    Err(Closed::Unknown)
}

/// Runs the next Job, in the order of the policy.
fn run(
    node: &Node,
    mut record: Record,
    policy: &Policy,
    builder: &mut Builder,
) -> Result<(), Closed> {
    let next = policy.gates().enumerate().find_map(|(index, gate)| {
        let source = if record.has_returned {
            &gate.after_return
        } else {
            &gate.before_drain
        };
        Some((
            index,
            gate,
            source
                .as_ref()
                .filter(|_| !record.passed.contains(&gate.name))?,
        ))
    });
    let Some((index, gate, source)) = next else {
        return Ok(());
    };
    let parts = [
        format!("{:.30}", source.cron_job),
        format!("{:.8}", node.version.uid).to_lowercase(),
    ];
    let name = format!(
        "{}-{}-{index}",
        parts.join("-").replace('.', "-"),
        record.began.as_second()
    );
    complete(node, gate, source, &name, builder)?;
    record.passed.push(gate.name.clone());
    store(node, &record, builder)
}

fn complete(
    node: &Node,
    gate: &Gate,
    source: &JobGate,
    name: &str,
    builder: &mut Builder,
) -> Result<(), Closed> {
    let (known, namespace) = (&builder.snapshot.gates, &source.namespace);
    let with_remedy = |closed| match closed {
        Closed::Because(why) => Closed::Because(format!(
            "{why}. To allow it: kubectl -n {namespace} create rolebinding {0} --clusterrole={0} --serviceaccount={1}:millwright-controller",
            JobGate::ROLE,
            keys::NAMESPACE
        )),
        other => other,
    };
    let jobs = listed(
        gate,
        Kind::Job,
        Scope::named(namespace, name),
        &known.jobs,
        builder,
    )
    .map_err(with_remedy)?;
    let why = match jobs.iter().next() {
        Some(job) if has_condition(job, "Complete") => return Ok(()),
        Some(job) if has_condition(job, "Failed") => format!(
            "is closed, as the Job {namespace}/{name} has failed. It runs again {} minutes after that, or once you delete it",
            KEPT_SECONDS / 60
        ),
        Some(_) => format!("is closed until the Job {namespace}/{name} completes"),
        None => {
            let scope = Scope::named(namespace, &source.cron_job);
            let templates = listed(gate, Kind::CronJob, scope, &known.cron_jobs, builder)
                .map_err(with_remedy)?;
            let absent = || {
                Closed::at(
                    gate,
                    &format!(
                        "cannot be asked: there is no CronJob {namespace}/{}",
                        source.cron_job
                    ),
                )
            };
            let request = Request::create_or_update(&job(
                templates.iter().next().ok_or_else(absent)?,
                name,
                node,
            ));
            let error = builder.error(&request.subject());
            builder.send(request.with_log(format!(
                "node {}: started the Job {namespace}/{name}",
                node.name()
            )));
            format!("cannot be asked: {}", error.ok_or(Closed::Unknown)?)
        }
    };
    Err(Closed::at(gate, &why))
}

fn has_condition(job: &Job, type_: &str) -> bool {
    let mut conditions = job
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == type_ && condition.status == "True")
}

fn job(source: &CronJob, name: &str, node: &Node) -> Job {
    let template = source.spec.clone().unwrap_or_default().job_template;
    let (mut metadata, mut spec) = (
        template.metadata.unwrap_or_default(),
        template.spec.unwrap_or_default(),
    );
    (metadata.name, metadata.namespace) = (Some(name.into()), source.metadata.namespace.clone());
    spec.ttl_seconds_after_finished = Some(KEPT_SECONDS);
    if let Some(pod) = &mut spec.template.spec {
        for container in pod
            .containers
            .iter_mut()
            .chain(pod.init_containers.iter_mut().flatten())
        {
            let variables = container.env.get_or_insert_default();
            variables.retain(|variable| variable.name != "NODE_NAME");
            variables.insert(
                0,
                EnvVar {
                    name: "NODE_NAME".into(),
                    value: Some(node.name().into()),
                    value_from: None,
                },
            );
        }
    }
    Job {
        metadata,
        spec: Some(spec),
        status: None,
    }
}
