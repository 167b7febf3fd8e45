//! `millwright install`. A run that finds everything as it is to be writes nothing.

mod credentials;
mod flags;
mod objects;
mod preflight;
pub(crate) mod uninstall;
mod wait;

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, ensure};
use jiff::SignedDuration;
use kube::ResourceExt;
use millwright_api::kinds::Kind;
use millwright_api::text::printable;
use millwright_api::{MachineConfigPool, keys};
use millwright_install::object::{self, identify};
use millwright_install::{Facts, Options, foundations, interim_grant, parts, readiness};
use millwright_reconcile::ObjectRef;
use millwright_runtime::daemon::duration;
use millwright_yaml::to_yaml;
use serde_json::Value;

use self::objects::{Applied, Objects};
use self::wait::Deadline;
use crate::connection;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    connection: connection::Args,
    /// Print the manifests, and ask no cluster. They hold no key: the controller makes those
    #[arg(long)]
    dry_run: bool,
    /// With --dry-run: the cluster's control plane has no Nodes, as where a cloud runs it
    #[arg(long, requires = "dry_run")]
    hidden_control_plane: bool,
    /// With --dry-run: the pods' first addresses are IPv6
    #[arg(long, requires = "dry_run")]
    ipv6: bool,
    /// With --dry-run: the image that has the templates of the cluster's OpenShift release
    #[arg(long, value_name = "NAME", requires = "dry_run", value_parser = flags::image)]
    templates_image: Option<String>,
    /// How long to wait for the parts to be ready
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    timeout: SignedDuration,
    /// Do not wait for the parts to be ready
    #[arg(long)]
    no_wait: bool,
    /// Forget the choices of earlier runs, but for the image
    #[arg(long)]
    reset: bool,
    #[command(flatten, next_help_heading = "Choices, which later runs keep")]
    choices: flags::Choices,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    if args.dry_run {
        let options = args.choices.over(Options::default());
        let facts = Facts {
            api_server: options.api_server.clone(),
            hidden_control_plane: args.hidden_control_plane,
            ipv6: args.ipv6,
            templates_image: args.templates_image,
            ..Facts::default()
        };
        return print(&options, &facts);
    }
    let cluster = Objects::open(args.connection).await?;
    let options = args.choices.over(earlier(&cluster, args.reset).await?);
    let preflight = preflight::run(&cluster, &options).await?;
    let deadline = Deadline::after(args.timeout);

    let foundations = foundations(&options);
    let mut changes = apply(&cluster, &foundations).await?;
    established(&cluster, &foundations).await?;
    let credentials = credentials::keep(&cluster, &options, &preflight).await?;
    changes += usize::from(credentials::create_tokens(&cluster).await?);
    let wanted = in_order(credentials.objects, parts(&options, &preflight.facts));
    let agents = ObjectRef::named(Kind::ClusterRole, None, "millwright-agent");
    let agents = cluster.get(&agents).await?.unwrap_or_default();
    changes += apply(&cluster, &interim_grant(&agents)).await?;
    changes += apply(&cluster, &wanted).await?;
    changes += prune(&cluster, &wanted).await?;
    if changes == 0 {
        say("nothing to change");
    }
    for note in preflight.notes.iter().chain(&credentials.notes) {
        say(&format!("note: {note}"));
    }
    if args.no_wait {
        return Ok(());
    }
    let outcome = deadline.wait(async || unready(&cluster, &wanted).await);
    outcome
        .await
        .context("millwright is installed, but not ready; run this again to go on waiting")?;
    say("millwright is ready; `millwright status` shows the pools");
    Ok(())
}

/// Progress is worth no failure, so a reader that has left does not end the run halfway.
fn say(line: &str) {
    let _ = writeln!(std::io::stdout(), "{}", printable(line));
}

/// Pods need their Secrets, and the API server is to call the webhook only once that has pods.
fn in_order(credentials: Vec<Value>, parts: Vec<Value>) -> Vec<Value> {
    let is_webhook = |object: &Value| object["webhooks"].is_array();
    let (webhooks, secrets) = credentials.into_iter().partition(is_webhook);
    [secrets, parts, webhooks].concat()
}

fn print(options: &Options, facts: &Facts) -> anyhow::Result<()> {
    let mut names = options.server_names.clone();
    names.extend(options.api_server.as_deref().and_then(preflight::host_of));
    let credentials = credentials::without_keys(options, &names);
    let objects = [
        foundations(options),
        in_order(credentials, parts(options, facts)),
    ];
    let mut out = std::io::stdout().lock();
    for object in objects.concat() {
        write!(out, "---\n{}", to_yaml(&object)?)?;
    }
    Ok(())
}

async fn earlier(cluster: &Objects, reset: bool) -> anyhow::Result<Options> {
    let id = Options::record_id();
    let Some(record) = cluster.get(&id).await? else {
        return Ok(Options::default());
    };
    let stored = Options::from_record(&record);
    if !reset {
        return stored.with_context(|| format!("cannot read {id}; --reset would replace it"));
    }
    let mut options = Options::default();
    options.image = stored.ok().and_then(|options| options.image);
    Ok(options)
}

/// Returns how many objects changed.
async fn apply(cluster: &Objects, objects: &[Value]) -> anyhow::Result<usize> {
    let mut changes = 0;
    for object in objects {
        let id = identify(object);
        match cluster.apply(object).await? {
            Applied::Changed(verb) => {
                changes += 1;
                say(&format!("{verb} {id}"));
            }
            Applied::Foreign if id.kind != Kind::Namespace => {
                say(&format!("kept {id}, which is not millwright's"));
            }
            Applied::Foreign | Applied::Same => {}
        }
    }
    Ok(changes)
}

async fn established(cluster: &Objects, objects: &[Value]) -> anyhow::Result<()> {
    let crds = objects.iter().map(identify);
    for id in crds.filter(|id| id.kind == Kind::CustomResourceDefinition) {
        let unserved = async || {
            let crd = cluster.get(&id).await?.unwrap_or_default();
            let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
            let is_served = conditions.any(|condition| {
                condition["type"] == "Established" && condition["status"] == "True"
            });
            Ok(Vec::from_iter(
                (!is_served).then(|| format!("{id} to be served")),
            ))
        };
        let deadline = Deadline::after(SignedDuration::from_mins(1));
        deadline.wait(unserved).await?;
    }
    Ok(())
}

/// Removes what an earlier run made and this one does not want. Keys are kept, as machines trust
/// them, and so are the nodes' grants, which are the controller's.
async fn prune(cluster: &Objects, wanted: &[Value]) -> anyhow::Result<usize> {
    let wanted: BTreeSet<_> = wanted.iter().map(identify).collect();
    let kinds = object::REMOVABLE.into_iter();
    let mut changes = 0;
    for kind in kinds.filter(|kind| ![Kind::Secret, Kind::ConfigMap].contains(kind)) {
        for id in cluster.ours(kind).await? {
            if !wanted.contains(&id) && !id.name.starts_with(MachineConfigPool::GRANTS) {
                changes += usize::from(cluster.delete(&id).await?);
            }
        }
    }
    Ok(changes)
}

async fn unready(cluster: &Objects, wanted: &[Value]) -> anyhow::Result<Vec<String>> {
    let pods = cluster.pods().await?;
    let mut waits = Vec::new();
    for id in wanted.iter().map(identify) {
        if id.kind == Kind::Deployment || id.kind == Kind::DaemonSet {
            let stored = cluster.get(&id).await?;
            ensure!(stored.is_some(), "{id} has been deleted");
            waits.extend(stored.and_then(|workload| readiness::wait_of(&workload, &pods)));
        }
    }
    if !waits.is_empty() {
        return Ok(waits);
    }
    let agents = pods
        .iter()
        .filter(|pod| readiness::component_of(pod) == Some("agent"));
    let hosts: BTreeSet<_> = agents.filter_map(readiness::node_of).collect();
    for node in cluster.nodes().await? {
        let name = node.name_any();
        if hosts.contains(&*name) && !node.annotations().contains_key(keys::CURRENT_CONFIG) {
            waits.push(format!(
                "node {name}: its agent has yet to report; see `journalctl -u millwright-agent` there"
            ));
        }
    }
    Ok(waits)
}
