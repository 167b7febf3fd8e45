//! The controller's scenarios: rollouts, noise and rest.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube::api::Patch;
use serde_json::json;

use crate::audit::{Audit, Requests};
use crate::fleet;
use crate::lab::{CONTROLLER, Lab};
use crate::report::Report;
use crate::subject::{Program, Subject};

const LONGEST_ROLLOUT: Duration = Duration::from_secs(1800);

pub(crate) async fn small(program: &Program, report: &mut Report) -> Result<()> {
    report.heading("6 nodes, one at a time");
    let mut stage = Stage::set(program, 6, 10).await?;
    report.at_most("requests caused by noise", stage.noise().await?, 0.0);
    let rollout = stage.roll_out(1).await?;
    report.at_most("rollout, s", rollout.time.as_secs_f64(), 4.0);
    report.at_most("requests", rollout.requests.len() as f64, 80.0);
    report.at_most("peak memory, MiB", stage.peak_mib()?, 25.0);
    rollout.details(report);
    Ok(())
}

pub(crate) async fn medium(program: &Program, report: &mut Report) -> Result<()> {
    report.heading("120 nodes, 12 at a time");
    let mut stage = Stage::set(program, 120, 10).await?;
    let rollout = stage.roll_out(12).await?;
    report.at_most("rollout, s", rollout.time.as_secs_f64(), 10.0);
    report.at_most("requests", rollout.requests.len() as f64, 1000.0);
    report.at_most(
        "writes a node",
        rollout.requests.writes() as f64 / 120.0,
        5.0,
    );
    report.figure("peak memory, MiB", stage.peak_mib()?);
    rollout.details(report);
    Ok(())
}

pub(crate) async fn memory(program: &Program, report: &mut Report) -> Result<()> {
    report.heading("1,000 nodes and 10,000 pods, at rest");
    let mut stage = Stage::set(program, 1000, 10).await?;
    report.at_most("requests caused by noise", stage.noise().await?, 0.0);
    report.at_most("peak memory, MiB", stage.peak_mib()?, 45.0);
    Ok(())
}

pub(crate) async fn scale(program: &Program, most: usize, report: &mut Report) -> Result<()> {
    let mut costs = [0.0; 2];
    for (nodes, cost) in [most / 10, most].into_iter().zip(&mut costs) {
        report.heading(&format!("{nodes} nodes, a tenth at a time"));
        let mut stage = Stage::set(program, nodes, 1).await?;
        let rollout = stage.roll_out(nodes / 10).await?;
        *cost = rollout.cpu.as_secs_f64() * 1000.0 / nodes as f64;
        report.figure("rollout, s", rollout.time.as_secs_f64());
        report.figure(
            "writes a node",
            rollout.requests.writes() as f64 / nodes as f64,
        );
        report.at_most("peak memory, MiB", stage.peak_mib()?, 120.0);
        report.figure("CPU a node, ms", *cost);
        rollout.details(report);
    }
    report.at_most("CPU a node, against the smaller", costs[1] / costs[0], 1.5);
    Ok(())
}

/// A converged cluster, and its controller at rest.
struct Stage {
    controller: Subject,
    lab: Lab,
    audit: Audit,
    nodes: usize,
    config: String,
    /// That of the controller before this one.
    earlier_peak: f64,
}

struct Rollout {
    /// From the new MachineConfig to the pool's word that every node has it.
    time: Duration,
    cpu: Duration,
    requests: Requests,
}

impl Stage {
    /// One controller sees the nodes join, and a second lists them all. Either may need more memory.
    async fn set(program: &Program, nodes: usize, pods: usize) -> Result<Self> {
        let lab = Lab::start(program).await?;
        let mut audit = lab.audit(CONTROLLER)?;
        let first = lab.controller(&mut audit).await?;
        let config = lab.target_other_than("").await?;
        fleet::join(&lab.client(), 0..nodes, pods, &config).await?;
        let is_counted = || async { Ok(lab.runs(&config, nodes).await?) };
        lab.wait("the pool to count its nodes", is_counted).await?;
        audit.until_quiet().await?;
        let earlier_peak = first.peak_mib()?;
        drop(first);
        Ok(Self {
            controller: lab.controller(&mut audit).await?,
            lab,
            audit,
            nodes,
            config,
            earlier_peak,
        })
    }

    fn peak_mib(&self) -> Result<f64> {
        Ok(self.controller.peak_mib()?.max(self.earlier_peak))
    }

    /// How many requests follow from 30 changes that mean nothing.
    async fn noise(&mut self) -> Result<f64> {
        for round in 0..10 {
            self.lab.touch_settings(round).await?;
            fleet::heartbeat(&self.lab.client(), round % self.nodes, round).await?;
        }
        Ok(self.audit.until_quiet().await?.len() as f64)
    }

    /// Rolls out one new file.
    async fn roll_out(&mut self, budget: usize) -> Result<Rollout> {
        let Self { lab, audit, .. } = self;
        let spec = Patch::Merge(json!({"spec": {"maxUnavailable": budget}}));
        lab.pools()
            .patch("worker", &Default::default(), &spec)
            .await?;
        let work = async {
            audit.until_quiet().await?;
            let (start, cpu) = (Instant::now(), self.controller.cpu()?);
            let file = json!({"path": "/etc/measured", "contents": {"source": "data:,1"}});
            lab.configure("storage", json!({"files": [file]})).await?;
            let target = lab.target_other_than(&self.config).await?;
            while !lab.runs(&target, self.nodes).await? {
                let so_far = audit.read()?;
                ensure!(
                    start.elapsed() < LONGEST_ROLLOUT,
                    "the rollout does not end: {so_far}"
                );
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Ok(Rollout {
                time: start.elapsed(),
                requests: audit.until_quiet().await?,
                cpu: self.controller.cpu()? - cpu,
            })
        };
        let client = lab.client();
        tokio::select! {
            rollout = work => rollout,
            Err(error) = fleet::answer(&client, budget) => Err(error),
        }
    }
}

impl Rollout {
    fn details(&self, report: &Report) {
        report.figure("CPU, s", self.cpu.as_secs_f64());
        report.note("most requests in flight", self.requests.most_in_flight());
        report.note("all requests", &self.requests);
    }
}
