//! Live progress: rows that change in place on a terminal, and a line for each change elsewhere.

use std::io::{IsTerminal, Write, stdout};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// A thing, and what it is doing.
pub(super) type Row = (String, String);

pub(super) struct Board {
    shown: Vec<Row>,
    /// Empty unless the output is a terminal.
    bars: Vec<ProgressBar>,
}

impl Board {
    pub(super) fn new(rows: Vec<Row>) -> Self {
        let all = MultiProgress::with_draw_target(ProgressDrawTarget::stdout());
        let bar = |(name, state): &Row| {
            let style = ProgressStyle::with_template("{spinner} {prefix:9.bold} {wide_msg}");
            let bar = all.add(ProgressBar::new_spinner().with_finish(ProgressFinish::AndLeave));
            bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
            bar.set_prefix(name.clone());
            bar.set_message(state.clone());
            bar.enable_steady_tick(Duration::from_millis(100));
            bar
        };
        let is_live = stdout().is_terminal() && !all.is_hidden();
        let bars = rows.iter().filter(|_| is_live).map(bar).collect();
        Self { shown: rows, bars }
    }

    pub(super) fn show(&mut self, rows: Vec<Row>, elapsed: Duration) -> std::io::Result<()> {
        for (index, (name, state)) in rows
            .iter()
            .enumerate()
            .filter(|(_, row)| !self.shown.contains(row))
        {
            match self.bars.get(index) {
                Some(bar) => bar.set_message(state.clone()),
                None => writeln!(
                    stdout(),
                    "{:5.1} s  {name:9} {state}",
                    elapsed.as_secs_f32()
                )?,
            }
        }
        self.shown = rows;
        Ok(())
    }
}
