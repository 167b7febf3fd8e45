//! `millwright rollout`. A command writes to the pool, and the controller then acts on that.

mod versions;

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::core::v1 as core;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use millwright_api::history::{self, Pin};
use millwright_api::targets::Targets;
use millwright_api::text::printable;
use millwright_api::{MachineConfig, MachineConfigPool, keys, stored};
use millwright_controllers::pool::{PoolRecords, REMOVAL_NOT_CONFIRMED, confirmations};
use millwright_render::Effect;
use millwright_runtime::client::{Connection, request};
use serde_json::{Value, json};

use crate::inspect::{self, rollout_status};
use crate::{connection, node};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show how far a rollout has come, or wait for its end
    Status(rollout_status::Args),
    /// Start no further node's update; those under way finish
    Pause(PoolArgs),
    /// Go on with a paused rollout
    Resume(PoolArgs),
    /// Drain and reboot each node once, within the pool's budget and windows
    Restart {
        #[command(flatten)]
        args: PoolArgs,
        /// Call off the restarts that have not begun
        #[arg(long)]
        cancel: bool,
    },
    /// Go back to the previous rendered config, until the pool's MachineConfigs next change
    Undo {
        #[command(flatten)]
        args: PoolArgs,
        /// End the undo, and follow the pool's MachineConfigs again
        #[arg(long)]
        cancel: bool,
    },
    /// Go on with a target that has failed, if the cause lay elsewhere
    Retry(PoolArgs),
    /// Say that the removal is meant for which the pool keeps its target, or a deleted pool's nodes
    Confirm(PoolArgs),
    /// List the pool's latest rendered configs, what each changed, who changed it and how that ended
    History(inspect::history::PoolArgs),
    /// Print the versions of a rollout as manifests that pin them, as for the next cluster
    Versions {
        #[command(flatten)]
        args: PoolArgs,
        /// The rendered config [default: the last that every node has run]
        #[arg(long, value_name = "NAME")]
        config: Option<String>,
        /// Whose packages, in a pool of several distributions or architectures, such as debian-13-amd64
        #[arg(long, value_name = "NAME")]
        platform: Option<String>,
    },
    /// Look up the pool's package versions, security updates and image tag again
    Refresh(PoolArgs),
}

#[derive(clap::Args)]
pub(crate) struct PoolArgs {
    /// The MachineConfigPool
    pool: String,
    #[command(flatten)]
    connection: connection::Args,
}

pub(crate) async fn run(command: Command) -> anyhow::Result<()> {
    let outcome = match command {
        Command::Status(args) => return rollout_status::run(args).await,
        Command::Retry(args) => Pool::open(args).await?.retry().await,
        Command::Pause(args) => Pool::open(args).await?.pause(true).await,
        Command::Resume(args) => Pool::open(args).await?.pause(false).await,
        Command::Undo {
            args,
            cancel: false,
        } => Pool::open(args).await?.undo().await,
        Command::Undo { args, cancel: true } => Pool::open(args).await?.cancel_undo().await,
        Command::Restart { args, cancel } => Pool::open(args).await?.restart(!cancel).await,
        Command::Versions {
            args,
            config,
            platform,
        } => Pool::open(args).await?.versions(config, platform).await,
        Command::Refresh(args) => Pool::open(args).await?.refresh().await,
        Command::Confirm(args) => Pool::open(args).await?.confirm().await,
        Command::History(args) => return inspect::history::of_pool(args).await,
    };
    Ok(writeln!(std::io::stdout(), "{}", outcome?)?)
}

struct Pool {
    client: Client,
    name: String,
    stored: MachineConfigPool,
}

impl Pool {
    async fn open(
        PoolArgs {
            pool: name,
            connection,
        }: PoolArgs,
    ) -> anyhow::Result<Self> {
        let client = Connection::from(connection).connect().await?;
        let stored = request(Api::all(client.clone()).get(&name)).await?;
        Ok(Self {
            client,
            name,
            stored,
        })
    }

    async fn patch(&self, patch: Value) -> anyhow::Result<()> {
        let pools = Api::<MachineConfigPool>::all(self.client.clone());
        request(pools.patch(&self.name, &PatchParams::default(), &Patch::Merge(patch))).await?;
        Ok(())
    }

    fn is_paused(&self) -> bool {
        self.stored.spec.paused == Some(true)
    }

    async fn pause(&self, paused: bool) -> anyhow::Result<String> {
        if paused != self.is_paused() {
            self.patch(json!({"spec": {"paused": paused}})).await?;
        }
        let state = if paused {
            "paused. Nodes whose update is under way will finish it"
        } else {
            "not paused"
        };
        Ok(format!("Pool {} is {state}.", self.name))
    }

    async fn restart(&self, is_wanted: bool) -> anyhow::Result<String> {
        let (name, value) = (&self.name, is_wanted.then(jiff::Timestamp::now));
        self.patch(json!({"metadata": {"annotations": {keys::RESTART: value}}}))
            .await?;
        Ok(match (is_wanted, self.is_paused()) {
            (false, _) => format!("Pool {name} starts no further restart of its own."),
            (_, true) => format!(
                "Pool {name} restarts its nodes once it is resumed: millwright rollout resume {name}"
            ),
            _ => format!(
                "Pool {name} restarts its nodes. To follow that: millwright rollout status {name} --wait"
            ),
        })
    }

    async fn refresh(&self) -> anyhow::Result<String> {
        self.patch(json!({"metadata": {"annotations": {keys::REFRESH: jiff::Timestamp::now()}}}))
            .await?;
        Ok(format!(
            "Pool {0} looks up its versions again. To follow that: millwright rollout status {0} --wait",
            self.name
        ))
    }

    async fn undo(&self) -> anyhow::Result<String> {
        let name = &self.name;
        let (Some(config), Some(target)) = (history::previous(&self.stored), self.stored.target())
        else {
            bail!("pool {name} has no earlier config to go back to");
        };
        let configs = Api::<MachineConfig>::all(self.client.clone());
        let effect = async |name: &str| {
            let config = request(configs.get(name)).await.context("cannot undo")?;
            anyhow::Ok(Effect::of(&config)?)
        };
        let (from, to) = (effect(target).await?, effect(&config).await?);
        let fixed = millwright_render::irreconcilable(&from, &to);
        ensure!(
            fixed.is_empty(),
            "cannot undo: {} cannot change on a running machine",
            fixed.join(", ")
        );
        let pin = Pin {
            config,
            instead_of: None,
        };
        let annotations = json!({keys::PIN: pin.annotation()});
        let metadata = json!({"uid": self.stored.uid(), "annotations": annotations});
        self.patch(json!({"metadata": metadata})).await?;
        let mut output = format!(
            "Pool {name} goes back to {}, and stays there until its MachineConfigs next change.",
            pin.config
        );
        if !millwright_render::credentials::revoked(&to, &from).is_empty() {
            output += "\nCredentials that were revoked since stay revoked, so the config gets a new name. If they are all that has changed, they are valid again.";
        }
        let release = |effect| {
            millwright_render::packages::Packages::of(effect)
                .ok()?
                .release()
        };
        if release(&from) != release(&to) {
            output += "\nWorkers go back to their earlier Kubernetes. A control plane node that kubeadm has upgraded cannot.";
        }
        if self.is_paused() {
            output +=
                &format!("\nIt is paused. To let its nodes move: millwright rollout resume {name}");
        }
        Ok(output)
    }

    async fn cancel_undo(&self) -> anyhow::Result<String> {
        self.patch(json!({"metadata": {"annotations": {keys::PIN: null}}}))
            .await?;
        Ok(format!("Pool {} follows its MachineConfigs.", self.name))
    }

    /// Excuses the failures on the target, and on what overtakes it.
    async fn retry(&self) -> anyhow::Result<String> {
        let (name, mut targets) = (&self.name, Targets::of(&self.stored));
        let configs = targets.retry(&self.stored);
        ensure!(
            !configs.is_empty(),
            "no node has failed on the target of the pool {name}, so there is nothing to retry"
        );
        // The controller writes the same annotation.
        let annotations = json!({keys::TARGETS: stored::encode(&targets)});
        let version = self.stored.resource_version();
        self.patch(json!({"metadata": {"resourceVersion": version, "annotations": annotations}}))
            .await?;
        let nodes = Api::<core::Node>::all(self.client.clone());
        for failed in request(nodes.list_metadata(&Default::default())).await? {
            let from = failed.annotations().get(keys::ROLLED_BACK_FROM);
            if from.is_some_and(|config| configs.contains(config)) {
                node::retry(&nodes, &failed.name_any()).await?;
            }
        }
        Ok(printable(&format!(
            "Pool {name} tries {} again.",
            configs.join(" and ")
        )))
    }

    /// Confirms only what the pool says that it waits for, so nothing is confirmed unseen.
    async fn confirm(&self) -> anyhow::Result<String> {
        let name = &self.name;
        let mentions = |type_, value: &str| {
            let condition = self.stored.condition(type_);
            condition.is_some_and(|it| it.message.contains(value))
        };
        let (mut values, mut output) = (BTreeSet::new(), Vec::new());
        let degraded = self.stored.condition("RenderDegraded");
        let held = degraded.filter(|it| it.reason == REMOVAL_NOT_CONFIRMED);
        if let Some(target) = self
            .stored
            .target()
            .filter(|it| held.is_some() && mentions("RenderDegraded", it))
        {
            values.insert(target);
            output.push(format!("Pool {name} may leave {target}."));
        }
        let maps = Api::<core::ConfigMap>::namespaced(self.client.clone(), PoolRecords::NAMESPACE);
        // Whoever may edit a pool need not be able to read that namespace.
        let records = match mentions("Updating", keys::CONFIRM_REMOVAL) {
            true => Some(PoolRecords::from(
                request(maps.get(PoolRecords::NAME)).await?,
            )),
            false => None,
        };
        let deleted = records.iter().flat_map(PoolRecords::deleted);
        for (pool, uid) in deleted.filter(|it| mentions("Updating", it.1)) {
            values.insert(uid);
            output.push(format!(
                "The nodes of the deleted pool {pool} may move to {name}."
            ));
        }
        if values.is_empty() {
            let why = held.map(|it| format!(": {}", printable(&it.message)));
            bail!(
                "pool {name} has no removal of its own to confirm{}",
                why.unwrap_or_default()
            );
        }
        values.extend(confirmations(&self.stored));
        let annotations = json!({keys::CONFIRM_REMOVAL: Vec::from_iter(values).join(",")});
        let metadata = json!({"uid": self.stored.uid(), "annotations": annotations});
        self.patch(json!({"metadata": metadata})).await?;
        Ok(Vec::from_iter(output.iter().map(|it| printable(it))).join("\n"))
    }
}
