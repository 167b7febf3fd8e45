//! The running systemd. A folder has none, so there nothing is restarted and no unit fails.

use std::path::Path;
use std::time::Duration;

use millwright_api::text::printable;
use millwright_render::Job;
use millwright_render::deferred;

use crate::Host;
use crate::error::{Result, refuse};
use crate::refusal::Reason;
use crate::tools::{SHORT_TIMEOUT, Tools, output_tail};

const LEFT_OUT: &str = "its output is left out, as it could quote a Secret";
const HEALTH_COMMANDS: &str = "/etc/millwright/health.d";
pub(crate) const CRIO: &str = "crio.service";
pub(crate) const CONTAINERD: &str = "containerd.service";
/// What adds CAs to the trust store, in the order of preference. CoreOS's own unit is never used,
/// since it runs only in a first boot:
/// <https://github.com/coreos/fedora-coreos-config/blob/f5ab1839bdaa/overlay.d/05core/usr/lib/systemd/system/coreos-update-ca-trust.service>.
const TRUST_UNIT: &str = "millwright-trust.service";
/// Without its flag, Debian's leaves a broken link for each CA that has gone.
const TRUST_UPDATERS: [&[&str]; 2] = [
    &["/usr/bin/update-ca-trust"],
    &["/usr/sbin/update-ca-certificates", "--fresh"],
];
const SYSCTL: &str = "/usr/lib/systemd/systemd-sysctl";

/// How one unit is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnitStatus {
    /// Its name.
    pub name: String,
    /// Its state.
    pub state: UnitState,
}

/// A unit's state, as far as it matters to an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnitState {
    /// The machine has no such unit.
    Missing,
    /// It is not running, and nothing is wrong.
    Inactive,
    /// It is on its way up, or waits for its turn.
    Starting,
    /// It is running.
    Active,
    /// It has failed, waits to be restarted after a failure, or cannot be loaded.
    Failed,
}

impl Host {
    pub(crate) fn systemd(&self) -> Option<&dyn Tools> {
        let is_up = || self.disk.exists(Path::new("/run/systemd/system"));
        self.tools.as_deref().filter(|_| is_up().unwrap_or(false))
    }

    /// Does one job, each of whose commands may take as long as `limit`.
    pub fn run_job(&self, job: &Job, limit: Duration) -> Result<()> {
        let Some(tools) = self.systemd() else {
            return Ok(());
        };
        let run = |argv: &[&str]| tools.run(argv, limit).map(drop);
        let systemctl = |verb: &str, unit: &str| run(&["systemctl", verb, "--", unit]);
        let is = |unit: &str, state| self.unit_state(unit).map(|found| found == state);
        let activate = |verb: &str, unit: &str| {
            if !is(unit, UnitState::Failed)? {
                return systemctl(verb, unit);
            }
            // Without it, a unit that has failed too often is not started.
            systemctl("reset-failed", unit)?;
            systemctl("restart", unit)
        };
        match job {
            Job::DaemonReload => run(&["systemctl", "daemon-reload"]),
            Job::Reload(unit) => activate("reload", unit),
            Job::Restart(unit) => activate("restart", unit),
            Job::Stop(unit) if is(unit, UnitState::Missing)? => Ok(()),
            Job::Stop(unit) => systemctl("stop", unit),
            Job::ReloadRuntime if is(CRIO, UnitState::Active)? => systemctl("reload", CRIO),
            Job::ReloadRuntime => Ok(()),
            // containerd reads the trust store once, and none of the files that CRI-O reloads.
            Job::RestartRuntime => {
                for state in [UnitState::Active, UnitState::Failed] {
                    for unit in [CRIO, CONTAINERD] {
                        if is(unit, state)? {
                            return activate("restart", unit);
                        }
                    }
                }
                let with_runtime = self
                    .kubelet_unit()
                    .filter(|unit| *unit != "kubelet.service");
                with_runtime.map_or(Ok(()), |unit| activate("restart", unit))
            }
            Job::RestartKubelet => {
                run(&["systemctl", "daemon-reload"])?;
                self.kubelet_unit()
                    .map_or(Ok(()), |unit| activate("restart", unit))
            }
            // To set all of them again would undo what kube-proxy and network plugins have set since.
            Job::SetSysctls(keys) => {
                let prefixes = Vec::from_iter(keys.iter().map(|key| format!("--prefix={key}")));
                run(&Vec::from_iter(
                    [SYSCTL]
                        .into_iter()
                        .chain(prefixes.iter().map(String::as_str)),
                ))
            }
            Job::UpdateTrust if is(TRUST_UNIT, UnitState::Missing)? => {
                let updater = TRUST_UPDATERS.iter().find(|argv| self.has(argv[0]));
                updater.map_or(Ok(()), |argv| run(argv))
            }
            Job::UpdateTrust => activate("restart", TRUST_UNIT),
            // The caller knows the direction: see `install_packages`.
            Job::InstallPackages | Job::UpgradeKubernetes => Ok(()),
        }
    }

    /// The state of one unit.
    pub fn unit_state(&self, unit: &str) -> Result<UnitState> {
        let found = self.units(&[unit.into()])?;
        Ok(found.first().map_or(UnitState::Missing, |unit| unit.state))
    }

    /// How these units are doing. A template stands for its instances.
    pub fn units(&self, names: &[String]) -> Result<Vec<UnitStatus>> {
        let Some(tools) = self.systemd().filter(|_| !names.is_empty()) else {
            return Ok(Vec::new());
        };
        let patterns: Vec<_> = names.iter().map(|name| name.replace("@.", "@*.")).collect();
        let properties = "--property=Id,LoadState,ActiveState,SubState,Result,Job";
        let mut argv = vec!["systemctl", "show", properties, "--"];
        argv.extend(patterns.iter().map(String::as_str));
        let shown = tools.run(&argv, SHORT_TIMEOUT)?;
        Ok(shown.split("\n\n").filter_map(status).collect())
    }

    /// A unit's last log lines of this boot, on one line. Empty if there are none.
    pub fn last_log(&self, unit: &str) -> String {
        if self.has_secrets() {
            return format!("{LEFT_OUT}; see `journalctl -u {unit}` on the node");
        }
        // Apart, or systemd's lines about a few restarts would push out the unit's own error.
        let logs = [("_SYSTEMD_UNIT", "--lines=4"), ("UNIT", "--lines=2")].map(|(field, lines)| {
            let filter = format!("{field}={unit}");
            let argv = [
                "journalctl",
                "--boot",
                lines,
                "--output=cat",
                "--quiet",
                &filter,
            ];
            let log = self
                .systemd()
                .and_then(|tools| tools.run(&argv, SHORT_TIMEOUT).ok());
            output_tail(&log.unwrap_or_default())
        });
        let logs = logs.into_iter().filter(|log| !log.is_empty());
        logs.collect::<Vec<_>>().join(" | ")
    }

    /// Runs the program of this name in `/etc/millwright/health.d`.
    pub fn run_health_command(&self, name: &str) -> Result<()> {
        if name.contains('/') || name.starts_with('.') {
            return refuse(Reason::NotAFileName(name.into()));
        }
        let Some(tools) = &self.tools else {
            return refuse(Reason::NoPrograms);
        };
        let program = format!("{HEALTH_COMMANDS}/{name}");
        let mut result = tools.run(&[&program], SHORT_TIMEOUT).map(drop);
        if let Err(crate::Error::Tool { output, .. }) = &mut result
            && self.has_secrets()
        {
            *output = LEFT_OUT.into();
        }
        result
    }

    /// A program may print any part of a file that came from a Secret, in any encoding.
    fn has_secrets(&self) -> bool {
        let configs = [self.current().ok().flatten(), self.previous().ok()];
        configs.iter().flatten().any(deferred::has_secrets)
    }
}

fn status(shown: &str) -> Option<UnitStatus> {
    let field = |name: &str| {
        let mut pairs = shown.lines().filter_map(|line| line.split_once('='));
        pairs.find(|pair| pair.0 == name).map_or("", |pair| pair.1)
    };
    let is_between_runs = field("SubState").starts_with("auto-restart");
    let state = match (field("LoadState"), field("ActiveState")) {
        (_, "active" | "reloading" | "refreshing") => UnitState::Active,
        ("not-found", _) => UnitState::Missing,
        ("masked", _) => UnitState::Inactive,
        ("bad-setting" | "error", _) | (_, "failed") => UnitState::Failed,
        _ if is_between_runs && field("Result") == "success" => UnitState::Inactive,
        _ if is_between_runs => UnitState::Failed,
        (_, "activating") => UnitState::Starting,
        _ if !field("Job").is_empty() => UnitState::Starting,
        _ => UnitState::Inactive,
    };
    let name = printable(field("Id"));
    (!name.is_empty()).then_some(UnitStatus { name, state })
}
