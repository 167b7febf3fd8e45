//! Gathers errors and warnings, so that one run shows them all, each as one harmless line.

use std::fmt::Display;

use millwright_api::manifest::printable;

#[derive(Default)]
pub(super) struct Report {
    errors: Lines,
    warnings: Lines,
}

impl Report {
    pub(super) fn error(&mut self, error: impl Display) {
        self.errors.push(error);
    }

    pub(super) fn warn(&mut self, warning: impl Display) {
        self.warnings.push(warning);
    }

    pub(super) fn has_errors(&self) -> bool {
        self.errors.count > 0
    }

    /// Prints the warnings, and gives the result unless there were errors.
    pub(super) fn finish<T>(self, result: Option<T>) -> anyhow::Result<T> {
        let result = result.filter(|_| !self.has_errors());
        for warning in self.warnings.finish() {
            eprintln!("warning: {warning}");
        }
        // `main` supplies the first line's prefix.
        result.ok_or_else(|| anyhow::anyhow!(self.errors.finish().join("\nerror: ")))
    }
}

#[derive(Default)]
struct Lines {
    shown: Vec<String>,
    count: usize,
}

impl Lines {
    const MOST_SHOWN: usize = 100;

    fn push(&mut self, line: impl Display) {
        let line = printable(&line.to_string());
        // Several pools may select the same config.
        if self.shown.contains(&line) {
            return;
        }
        self.count += 1;
        if self.shown.len() < Self::MOST_SHOWN {
            self.shown.push(line);
        }
    }

    fn finish(mut self) -> Vec<String> {
        if self.count > self.shown.len() {
            self.shown
                .push(format!("and {} more", self.count - self.shown.len()));
        }
        self.shown
    }
}
