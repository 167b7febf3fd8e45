//! Prints each figure as soon as it is taken, and remembers which targets were missed.

use std::fmt::Display;
use std::fs::read_to_string;
use std::process::ExitCode;

use anyhow::Result;

pub(crate) struct Report {
    missed: usize,
}

impl Report {
    pub(crate) fn begin() -> Result<Self> {
        let processors = read_to_string("/proc/cpuinfo")?;
        let model = processors
            .lines()
            .find_map(|it| it.strip_prefix("model name")?.split_once(": "))
            .map_or("an unnamed processor", |it| it.1);
        println!("{} cores of {model}", std::thread::available_parallelism()?);
        Ok(Self { missed: 0 })
    }

    /// Times mean little on a busy machine, so each heading gives the load.
    pub(crate) fn heading(&self, title: &str) {
        let load = read_to_string("/proc/loadavg").unwrap_or_default();
        let load = load.split(' ').next().unwrap_or_default();
        println!("\n{title} (load {load})");
    }

    /// A figure that has no target.
    pub(crate) fn note(&self, name: &str, value: impl Display) {
        println!("  {name:<36}{value:>10}");
    }

    pub(crate) fn figure(&self, name: &str, value: f64) {
        self.note(name, rounded(value));
    }

    pub(crate) fn at_most(&mut self, name: &str, value: f64, target: f64) {
        let is_met = value <= target;
        self.missed += usize::from(!is_met);
        let verdict = if is_met { "met" } else { "MISSED" };
        println!("  {name:<36}{:>10}  {verdict}: {target}", rounded(value));
    }

    pub(crate) fn end(self) -> ExitCode {
        println!("\nTargets missed: {}", self.missed);
        ExitCode::from(u8::from(self.missed > 0))
    }
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
