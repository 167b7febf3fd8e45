//! What lets an update be rolled back: the config before it, the agent's record, and a guard.
//!
//! The first two are under `/var`, which every OS deployment shares. The guard is a timer that
//! starts a second agent at the deadline, in case the update has stopped the first.

use std::path::Path;
use std::time::Duration;

use millwright_api::MachineConfig;
use millwright_render::unit;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::change::Change;
use crate::error::{During, Result, refuse};
use crate::inode::{Access, Ids, Inode};
use crate::overlay::Overlay;
use crate::refusal::Reason;
use crate::state::SavedConfig;
use crate::tools::SHORT_TIMEOUT;
use crate::update::Options;
use crate::{Host, state};

const RECORD: &str = "update.json";
const PREVIOUS: &str = "previous.json";
const TIMER: &str = "millwright-guard.timer";
const SERVICE: &str = "millwright-guard.service";
/// A bad mount unit ends a boot in emergency mode, before `timers.target`.
const WANTED_BY: [&str; 2] = ["sysinit.target.wants", "emergency.target.wants"];

impl Host {
    /// The record that was last saved or committed.
    pub fn record<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        let _lock = self.recovered()?;
        state::load(&self.disk, &self.state.shared.join(RECORD))
    }

    /// Replaces the record in one step.
    pub fn save(&self, record: &impl Serialize) -> Result<()> {
        self.put_shared(RECORD, record)
    }

    /// Like [`check`](Self::check), for a caller that sees to the operating system itself.
    pub fn check_files(&self, config: &MachineConfig) -> Result<()> {
        self.plan(config, &Options::without_os())?;
        self.check_next_machine_boots(config)
    }

    /// Like [`apply`](Self::apply), for a caller that sees to the operating system itself. The
    /// record is replaced in the same commit.
    pub fn commit(
        &self,
        config: &MachineConfig,
        reboot: bool,
        record: &impl Serialize,
    ) -> Result<Vec<Change>> {
        self.commit_with(config, reboot, record, Options::without_os())
    }

    /// Like [`commit`](Self::commit), instead of a config that has failed. That one never
    /// counted, so a key or password that the machine had before it stays valid.
    pub fn roll_back(
        &self,
        config: &MachineConfig,
        reboot: bool,
        record: &impl Serialize,
    ) -> Result<Vec<Change>> {
        let options = Options {
            revokes_nothing: true,
            ..Options::without_os()
        };
        self.commit_with(config, reboot, record, options)
    }

    fn commit_with(
        &self,
        config: &MachineConfig,
        reboot: bool,
        record: &impl Serialize,
        options: Options,
    ) -> Result<Vec<Change>> {
        self.make_directory(&self.state.shared)?;
        let path = self.state.shared.join(RECORD);
        let options = Options {
            record: Some((path.clone(), state::versioned(&path, record)?)),
            ..options
        };
        self.converge(config, reboot, options)
    }

    /// Keeps the config to go back to.
    pub fn keep_previous(&self, config: MachineConfig) -> Result<()> {
        self.put_shared(PREVIOUS, &SavedConfig { config })
    }

    /// The config to go back to.
    pub fn previous(&self) -> Result<MachineConfig> {
        let path = self.state.shared.join(PREVIOUS);
        let previous = state::load::<SavedConfig>(&self.disk, &path)?;
        let previous = previous.ok_or(std::io::ErrorKind::NotFound);
        Ok(previous.during("read", &path)?.config)
    }

    /// Has systemd run `PROGRAM agent --guard` this long after each boot and, with `now`, from now.
    pub fn arm_guard(&self, program: &Path, after: Duration, now: bool) -> Result<()> {
        let Some(tools) = self.systemd() else {
            return Ok(());
        };
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-+ ".contains(c);
        let Some(program) = program.to_str().filter(|text| text.chars().all(is_plain)) else {
            return refuse(Reason::UnitArgument(program.display().to_string()));
        };
        let head = "[Unit]\nDescription=Roll back an update that has stopped millwright's agent\n\
                    DefaultDependencies=no\nIgnoreOnIsolate=yes\n";
        let seconds = after.as_secs();
        let timer =
            format!("[Timer]\nOnActiveSec={seconds}\nOnUnitInactiveSec=30\nAccuracySec=1\n");
        let service = format!("[Service]\nType=oneshot\nExecStart=\"{program}\" agent --guard\n");
        let units = Overlay::new(&self.disk).follow(unit::DIRECTORY)?;
        for (name, body) in [(TIMER, timer), (SERVICE, service)] {
            let text = format!("{head}\n{body}");
            self.put(
                &units.join(name),
                &Inode::file(text.as_bytes(), Access::PUBLIC_FILE),
            )?;
        }
        let link = Inode::Symlink(Path::new("..").join(TIMER), Ids::ROOT);
        for target in WANTED_BY {
            self.put(&units.join(target).join(TIMER), &link)?;
        }
        if now {
            tools.run(&["systemctl", "daemon-reload"], SHORT_TIMEOUT)?;
            tools.run(&["systemctl", "restart", TIMER], SHORT_TIMEOUT)?;
        }
        Ok(())
    }

    /// Removes the config to go back to, if it is there.
    pub fn forget_previous(&self) -> Result<()> {
        self.disk.remove(&self.state.shared.join(PREVIOUS))
    }

    /// Removes the guard, if it is there.
    pub fn remove_guard(&self) -> Result<()> {
        let Some(tools) = self.systemd() else {
            return Ok(());
        };
        let units = Overlay::new(&self.disk).follow(unit::DIRECTORY)?;
        if !self.disk.exists(&units.join(TIMER))? {
            return Ok(());
        }
        tools.run(&["systemctl", "stop", TIMER], SHORT_TIMEOUT)?;
        for target in WANTED_BY {
            let folder = units.join(target);
            self.disk.remove(&folder.join(TIMER))?;
            // As after `systemctl disable`, the folder stays only if it has other links.
            if self.disk.exists(&folder)? && self.disk.children(&folder)?.is_empty() {
                self.disk.remove(&folder)?;
            }
        }
        self.disk.remove(&units.join(SERVICE))?;
        self.disk.remove(&units.join(TIMER))
    }
}
