//! A machine: its disk, its boots, and what each of the agent's steps does to them.
//!
//! Each step is whole or not at all, as the real journal makes it. The contents of a file say what
//! a config does to the machine: `refused` fails the check, `crash` fails a unit, `slow` keeps one
//! starting, `kubelet` keeps the kubelet from starting, and `offline` cuts the network.
//! `late-kubelet`, `late-offline`, `late-check` and `late-halt` strike half a minute after a boot.
//! An OS whose image is named `panic` does not boot.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use millwright_api::DisruptionPolicies;
use millwright_api::packages::KubernetesVersion;
use millwright_controllers::Node;
use millwright_controllers::agent::{self, Action, Cost, Drift, Failure, Health, Outcome};
use millwright_render::effect::{Entry, Kind};
use millwright_render::packages::Packages;
use millwright_render::{Effect, Job, credentials};

/// The contents that harm a machine only after its update has counted.
pub(crate) const LATE: [&str; 4] = ["late-kubelet", "late-offline", "late-check", "late-halt"];
const FIRST_VERSION: KubernetesVersion = KubernetesVersion {
    minor: 33,
    patch: 4,
};
const LATENESS: SignedDuration = SignedDuration::from_secs(30);

/// Whether a machine runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Power {
    /// It will at this time.
    Booting(Timestamp),
    On,
    /// It never will again.
    Off,
}

/// What the cluster has been told of a kubelet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum KubeletState {
    /// It has yet to speak in this boot.
    New,
    Ready,
    /// It has said nothing since then.
    Silent(Timestamp),
    /// Its Node says that it is silent.
    Lost,
}

/// A machine.
#[derive(Clone, Debug)]
pub struct Host {
    /// The name of its Node.
    pub name: String,
    /// What the agent finds on it.
    pub disk: agent::HostState,
    /// Whether it has the API server's static pod.
    pub has_control_plane_pods: bool,
    /// How often it has booted, after the first time.
    pub reboots: usize,
    /// What fails here: `stage`, `apply`, `reboot`, `finalize` and `job`; `lock` for a package manager that is busy; `kubelet` for one that does
    /// not come back, `restore` for a lost previous config, `offline` for an API server out of reach, `repair` for one that is undone,
    /// `trial` for a boot loader that has no trial boot, and `reboot-required` for an OS that asks for a reboot after each.
    pub faults: BTreeSet<&'static str>,
    /// What changes cost, if not what they do by default.
    pub policies: Option<DisruptionPolicies>,
    /// What systemd has been told.
    pub jobs: Vec<Job>,
    /// How often drift has been repaired.
    pub repairs: usize,
    /// The running OS deployment, and the one that boots next.
    pub deployments: [String; 2],
    /// The version of its kubelet.
    pub kubelet_version: KubernetesVersion,
    /// The same before the last update.
    earlier_version: KubernetesVersion,
    /// Its position among the cloud's servers, if it is one.
    pub(crate) server: Option<usize>,
    pub(crate) power: Power,
    pub(crate) kubelet: KubeletState,
    /// Whether the kubelet has yet to register, as it does once in each boot.
    pub(crate) is_unregistered: bool,
    pub(crate) has_kubelet: bool,
    /// Whether it first booted with a config that others fail on. Then it never fails on one.
    pub(crate) tolerates_bad_configs: bool,
    /// What its config does to it in this boot, and when.
    pub(crate) doom: Option<(&'static str, Timestamp)>,
    /// The same, once it has happened.
    pub(crate) harm: Option<&'static str>,
    /// Whether it is going back, or has gone, from an update that had counted.
    pub(crate) has_failed_late: bool,
    /// What is on the disk.
    pub(crate) effect: Rc<Effect>,
    checked: Rc<Effect>,
    previous: (Option<String>, Rc<Effect>),
}

/// Whether one of the files has these contents.
pub(crate) fn holds(effect: &Effect, text: &str) -> bool {
    let is_it = |entry: &Entry| matches!(&entry.kind, Kind::File { contents, .. } if contents.0 == text.as_bytes());
    effect.paths.values().any(is_it)
}

/// Whether a machine refuses it or fails on it.
pub(crate) fn is_harmful(effect: &Effect) -> bool {
    let harms = ["refused", "crash", "kubelet", "offline"];
    harms.iter().chain(&LATE).any(|harm| holds(effect, harm)) || panics(effect)
}

fn panics(effect: &Effect) -> bool {
    (effect.os.image.as_ref()).is_some_and(|image| image.ends_with("panic"))
}

impl Host {
    pub(crate) fn new(name: &str, server: Option<usize>, boots: Timestamp) -> Self {
        Self {
            name: name.into(),
            disk: agent::HostState::default(),
            has_control_plane_pods: false,
            reboots: 0,
            faults: BTreeSet::new(),
            policies: None,
            jobs: Vec::new(),
            repairs: 0,
            deployments: ["first".into(), "first".into()],
            kubelet_version: FIRST_VERSION,
            earlier_version: FIRST_VERSION,
            server,
            power: Power::Booting(boots),
            kubelet: KubeletState::Lost,
            is_unregistered: true,
            has_kubelet: false,
            tolerates_bad_configs: false,
            doom: None,
            harm: None,
            has_failed_late: false,
            effect: Rc::default(),
            checked: Rc::default(),
            previous: Default::default(),
        }
    }

    /// Changes a managed file behind the agent's back.
    pub fn edit_by_hand(&mut self, path: &str) {
        self.disk.drift = Drift::At([PathBuf::from(path)].into());
    }

    /// What Ignition does at the first boot.
    pub(crate) fn install(&mut self, config: &str, effect: Rc<Effect>) {
        self.tolerates_bad_configs = is_harmful(&effect);
        (self.disk.config, self.effect) = (Some(config.into()), effect);
    }

    pub(crate) fn has_booted(&self) -> bool {
        !self.disk.boot_id.is_empty()
    }

    fn suffers(&self, contents: &str) -> bool {
        !self.tolerates_bad_configs && holds(&self.effect, contents)
    }

    pub(crate) fn is_offline(&self) -> bool {
        self.faults.contains("offline")
            || self.harm == Some("late-offline")
            || (!self.disk.reboot_owed && self.suffers("offline"))
    }

    /// Whether its kubelet runs, and has a way to the API server.
    pub(crate) fn can_report(&self) -> bool {
        self.power == Power::On && self.runs_kubelet() && !self.is_offline()
    }

    fn runs_kubelet(&self) -> bool {
        self.has_kubelet && self.harm != Some("late-kubelet")
    }

    /// A staged deployment starts only if the agent has asked for the reboot. On trial it starts
    /// once, and becomes the default when its update counts.
    pub(crate) fn shut_down(&mut self, until: Timestamp) {
        let verification = self.disk.record.verification.as_ref();
        let finalizes = self.disk.reboot_owed
            && !self.faults.contains("finalize")
            && verification.is_none_or(|update| update.rollback.is_none());
        let staged = self.disk.staged.take().filter(|_| finalizes);
        let fails = staged.is_some() && !self.tolerates_bad_configs && panics(&self.effect);
        self.deployments[0] = self.deployments[1].clone();
        (self.doom, self.harm) = (None, None);
        (self.disk.reboot_owed, self.power) = (false, Power::Booting(until));
        match (staged, self.faults.contains("trial")) {
            (None, _) => {}
            (Some(_), true) if fails => self.power = Power::Off,
            (Some(staged), true) => self.deployments = [staged.clone(), staged],
            (Some(_), false) if fails => self.reboots += 1,
            (Some(staged), false) => self.deployments[0] = staged,
        }
        self.reboots += 1;
    }

    pub(crate) fn boot(&mut self, now: Timestamp) {
        let harm = LATE.into_iter().find(|harm| self.suffers(harm));
        self.doom = harm.map(|harm| (harm, now + LATENESS));
        self.disk.boot_id = format!("boot-{}", self.reboots);
        if !self.faults.contains("reboot-required") {
            self.disk.reboot_required.iter_mut().for_each(String::clear);
        }
        self.has_kubelet = !self.faults.contains("kubelet") && !self.suffers("kubelet");
        (self.power, self.is_unregistered) = (Power::On, true);
        if self.kubelet == KubeletState::Ready {
            self.kubelet = KubeletState::New;
        }
    }

    pub(crate) fn check(&mut self, effect: Rc<Effect>) -> Outcome {
        if !self.tolerates_bad_configs && holds(&effect, "refused") {
            return Outcome::Refused("a directory is in the way".into());
        }
        let policies = self.policies.clone();
        let policies = policies.unwrap_or_else(DisruptionPolicies::built_in);
        self.checked = effect;
        let (from, to) = (&self.effect, &self.checked);
        Outcome::Checked(Cost::of(from, to, &policies, self.disk.forced))
    }

    /// `node` is what a request for its Node gives.
    pub(crate) fn probe(&self, node: Option<&Node>) -> Outcome {
        let verification = self.disk.record.verification.as_ref();
        let deployments = verification.and_then(|verification| verification.deployments.as_ref());
        let unready = match node {
            None => Some("no cluster"),
            Some(node) => (!node.serves(&self.disk.boot_id)).then_some("no kubelet"),
        };
        Outcome::Probed(Health {
            unready: unready.map(Failure::from),
            failures: Vec::from_iter(self.suffers("crash").then(|| "a unit failed".into())),
            starting: self.suffers("slow"),
            fatal: deployments
                .is_some_and(|(_, new)| *new != self.deployments[0])
                .then(|| "the old OS booted".into()),
            ..Health::default()
        })
    }

    /// A probe of a watch, which asks no cluster.
    pub(crate) fn probe_itself(&self) -> Health {
        let is_offline = self.harm == Some("late-offline");
        let has_failed = is_offline || self.harm == Some("late-check");
        Health {
            unready: (!self.runs_kubelet()).then(|| "the kubelet has stopped".into()),
            failures: Vec::from_iter(has_failed.then(|| "a route or a check has failed".into())),
            is_offline,
            ..Health::default()
        }
    }

    /// Puts the previous config back. After a failure, that keeps the credentials of this one.
    fn restore(&mut self, keeps_credentials: bool) {
        let (mut name, mut effect) = self.previous.clone();
        let pool = self
            .disk
            .config
            .as_deref()
            .and_then(millwright_api::rendered_for);
        let revoked = credentials::revoked(&effect, &self.effect);
        if let Some(pool) = pool.filter(|_| keeps_credentials && !revoked.is_empty()) {
            let mut kept = Effect::clone(&effect);
            for part in revoked {
                match part {
                    millwright_render::Subject::Path(path) => {
                        kept.paths.remove(&path);
                        kept.paths.extend(
                            self.effect
                                .paths
                                .get(&path)
                                .map(|entry| (path, entry.clone())),
                        );
                    }
                    _ => kept.users.clone_from(&self.effect.users),
                }
            }
            if kept != *self.effect {
                (name, effect) = (
                    Some(format!("rendered-{pool}-{}", kept.digest())),
                    kept.into(),
                );
            }
        }
        (self.disk.config, self.effect) = (name, effect);
    }

    fn replace_kubelet(&mut self) {
        let declared = Packages::of(&self.effect)
            .ok()
            .and_then(|packages| packages.release());
        self.kubelet_version = declared
            .filter(|_| self.disk.record.verification.is_some())
            .unwrap_or(self.earlier_version);
        if self.kubelet == KubeletState::Ready {
            self.kubelet = KubeletState::New;
        }
    }

    /// Takes a step that needs nothing but the machine, and leaves it running.
    pub(crate) fn take(&mut self, action: &Action, forgets_revocations: bool) -> Outcome {
        let fails = |step| self.faults.contains(step);
        match action.clone() {
            Action::Stage(config) => {
                self.disk.staged = Some(config.clone());
                if fails("stage") {
                    return Outcome::Failed("no such image".into());
                }
                return Outcome::Staged(Some((self.deployments[0].clone(), config)));
            }
            Action::Unstage => self.disk.staged = None,
            Action::Apply { .. } if fails("apply") => {
                return Outcome::Failed("the disk is full".into());
            }
            Action::Apply {
                config,
                reboot,
                record,
            } => {
                let previous = (self.disk.config.replace(config), self.effect.clone());
                if record.verification.is_some() {
                    (self.previous, self.earlier_version) = (previous, self.kubelet_version);
                }
                (self.effect, self.has_failed_late) = (self.checked.clone(), false);
                (self.disk.reboot_owed, self.disk.record) = (reboot, *record);
                (self.disk.forced, self.disk.drift) = Default::default();
            }
            Action::Run(job) if job.installs() && fails("lock") => {
                self.disk.record.attempts = 0;
                return Outcome::Failed("another program has the lock".into());
            }
            Action::Run(job) => {
                self.disk.record.attempts += 1;
                self.jobs.push(job.clone());
                if fails("job") {
                    return Outcome::Failed("the unit failed".into());
                }
                if job == Job::UpgradeKubernetes {
                    self.replace_kubelet();
                }
                self.disk.record = self.disk.record.after_job();
            }
            Action::Save(record) | Action::Confirm(record) => {
                if matches!(action, Action::Confirm(_)) {
                    self.deployments[1] = self.deployments[0].clone();
                }
                self.has_failed_late |=
                    self.disk.record.watch.is_some() && record.verification.is_some();
                self.disk.record = *record;
            }
            Action::RevertOs { deployment, record } => {
                self.disk.reboot_owed = deployment != self.deployments[0];
                (self.disk.record, self.deployments[1]) = (*record, deployment);
            }
            Action::Restore { .. } if fails("restore") => {
                return Outcome::Failed("previous.json is damaged".into());
            }
            Action::Restore { reboot, record } => {
                self.restore(record.failure.is_some() && !forgets_revocations);
                (self.disk.reboot_owed, self.disk.record) = (reboot, *record);
            }
            Action::Repair { .. } => {
                if !fails("repair") {
                    self.disk.drift = Drift::default();
                }
                self.repairs += 1;
            }
            Action::EditNode(..)
            | Action::Check(_)
            | Action::Probe
            | Action::Reboot
            | Action::Resolve(_) => {
                return Outcome::Failed("the step needs more than the machine".into());
            }
        }
        Outcome::Done
    }
}
