//! The agent's steps on its own machine. Each is whole or not at all, by the host's journal.

use std::path::PathBuf;
use std::process::Command;

use kube::ResourceExt;
use millwright_api::MachineConfig;
use millwright_host::{Error, Host};
use millwright_plan::agent::{self, Outcome};
use millwright_render::Effect;

use crate::Options;

pub(crate) struct Machine {
    host: Host,
    reboot_command: Option<PathBuf>,
    /// The config that passed the check, kept in case the cluster loses it during the drain.
    checked: Option<MachineConfig>,
}

impl Machine {
    /// Opens the machine, and brings it back to the copy of its config that it keeps.
    pub(crate) fn open(options: &Options) -> Result<Self, Error> {
        let host = Host::open(&options.root)?;
        let machine = Self {
            host,
            reboot_command: options.reboot_command.clone(),
            checked: None,
        };
        if let Some(current) = machine.host.current()?
            && let Err(error) = machine.write(&current, false)
        {
            tracing::warn!(
                "cannot bring the machine back to {}: {error}",
                current.name_any()
            );
        }
        Ok(machine)
    }

    pub(crate) fn observe(&self) -> Result<agent::Machine, Error> {
        Ok(agent::Machine {
            config: self.host.current()?.map(|it| it.name_any()),
            boot_id: self.host.boot_id()?,
            reboot_owed: self.host.reboot_owed()?,
        })
    }

    pub(crate) fn check(&mut self, config: MachineConfig) -> Outcome {
        let verdict = self.host.check(&config).and_then(|_| self.host.current());
        let outcome = match verdict {
            // A new name for the same effect costs neither a drain nor a reboot.
            Ok(current) => Outcome::Checked {
                disruptive: Effect::of(&current.unwrap_or_default()).ok()
                    != Effect::of(&config).ok(),
            },
            Err(error) => return unsuccessful(&config.name_any(), &error),
        };
        self.checked = Some(config);
        outcome
    }

    pub(crate) fn apply(&mut self, name: &str, reboot: bool) -> Outcome {
        let Some(config) = self.checked.clone().filter(|it| it.name_any() == name) else {
            return Outcome::Failed(format!("{name} has not been checked"));
        };
        match self.write(&config, reboot).and_then(|()| self.observe()) {
            Ok(machine) => {
                self.checked = None;
                Outcome::Applied(machine)
            }
            Err(error) => unsuccessful(name, &error),
        }
    }

    fn write(&self, config: &MachineConfig, reboot: bool) -> Result<(), Error> {
        for change in self.host.apply(config, reboot)? {
            tracing::info!("{}: {change}", config.name_any());
        }
        Ok(())
    }

    pub(crate) fn reboot(&self) -> Outcome {
        let result = match &self.reboot_command {
            None => self.host.reboot().map_err(|error| error.to_string()),
            Some(program) => match Command::new(program).status() {
                Ok(status) if status.success() => Ok(()),
                Ok(status) => Err(format!("{} ended with {status}", program.display())),
                Err(error) => Err(format!("{}: {error}", program.display())),
            },
        };
        result.map_or_else(
            |error| Outcome::Failed(format!("cannot reboot: {error}")),
            |()| Outcome::ShuttingDown,
        )
    }
}

fn unsuccessful(config: &str, error: &Error) -> Outcome {
    let message = format!("{config}: {error}");
    if error.is_refusal() {
        Outcome::Refused(message)
    } else {
        Outcome::Failed(message)
    }
}
