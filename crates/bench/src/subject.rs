//! A process that is being measured. It ends when this is dropped.

use std::fs::{File, read_to_string};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

pub(crate) struct Subject(Child);

impl Subject {
    pub(crate) fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log)?;
        let child = command.stdin(Stdio::null()).stderr(log).spawn()?;
        Ok(Self(child))
    }

    /// The most that has been resident at once, the program's own code included.
    pub(crate) fn peak_mib(&self) -> Result<f64> {
        let status = read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let peak = status.lines().find_map(|it| it.strip_prefix("VmHWM:"));
        let peak = peak.context("the process has ended")?;
        Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
    }

    /// The processor time of all its threads so far.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        /// Linux shows these times in hundredths of a second, whatever its own tick.
        const TICK: Duration = Duration::from_millis(10);
        let stat = read_to_string(format!("/proc/{}/stat", self.0.id()))?;
        let fields = stat.rsplit(')').next().unwrap_or_default();
        let user_and_system = fields.split_whitespace().skip(11).take(2);
        let ticks: Result<u32, _> = user_and_system.map(str::parse::<u32>).sum();
        Ok(TICK * ticks?)
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
