//! A process that is being measured. It ends when it is dropped, or when the benchmark dies.

use std::fs::{File, read_to_string};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

/// The binary, and how to run it.
#[derive(Clone)]
pub(crate) struct Program {
    pub(crate) binary: PathBuf,
    pub(crate) callgrind: Option<PathBuf>,
}

impl Program {
    pub(crate) fn command(&self, part: &str) -> Command {
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", "--"]);
        if let Some(folder) = &self.callgrind {
            let file = format!("--callgrind-out-file={}/{part}.%p", folder.display());
            command.args(["valgrind", "--tool=callgrind", &file]);
            command.args(["--demangle=no", "--compress-strings=no"]);
        }
        command.arg(&self.binary).arg(part);
        command
    }
}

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
        // A profile is written only by a process that ends in good order.
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        for _ in 0..300 {
            if !matches!(self.0.try_wait(), Ok(None)) {
                return;
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
