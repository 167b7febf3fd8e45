//! What a command prints. All text passes through here, so none of it can drive a terminal.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::io::{IsTerminal, Write as _};

use millwright_api::text::{printable, printable_json};
use millwright_inspect::State;
use millwright_manifest::Severity;

use super::{Failed, Format};

/// The parameters of an SGR escape.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Style(&'static str);

pub(super) const PLAIN: Style = Style("");
pub(super) const BOLD: Style = Style("1");
pub(super) const RED: Style = Style("31");
pub(super) const GREEN: Style = Style("32");
pub(super) const YELLOW: Style = Style("33");
pub(super) const BLUE: Style = Style("36");

#[derive(Default, PartialEq)]
pub(super) struct Page {
    pub(super) text: String,
    coloured: bool,
}

/// Whether the output goes to a terminal that takes escapes.
pub(super) fn is_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

impl Page {
    /// A page for people, in colour where that is welcome.
    pub(super) fn new() -> Self {
        let coloured =
            is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self {
            text: String::new(),
            coloured,
        }
    }

    pub(super) fn json(value: &serde_json::Value) -> Self {
        Self {
            text: printable_json(&format!("{value:#}\n")),
            coloured: false,
        }
    }

    /// Adds to the present line.
    pub(super) fn put(&mut self, style: Style, text: impl AsRef<str>) -> &mut Self {
        let safe = Vec::from_iter(text.as_ref().split('\t').map(printable)).join("\t");
        if self.coloured && style != PLAIN {
            let _ = write!(self.text, "\x1b[{}m{safe}\x1b[0m", style.0);
        } else {
            self.text.push_str(&safe);
        }
        self
    }

    /// Adds to the present line, and ends it.
    pub(super) fn line(&mut self, style: Style, text: impl AsRef<str>) {
        self.put(style, text).text.push('\n');
    }

    /// Begins a line such as `error[code]: `.
    pub(super) fn label(&mut self, severity: Severity, code: &str) -> &mut Self {
        let style = match severity {
            Severity::Error => RED,
            Severity::Warning => YELLOW,
            Severity::Note => BLUE,
        };
        self.put(style, format!("{severity}[{code}]"))
            .put(PLAIN, ": ")
    }

    /// Adds a line for each kind or file that could not be read.
    pub(super) fn not_checked(&mut self, state: &State) {
        for (what, why) in &state.not_checked {
            self.put(YELLOW, "Not checked: ")
                .line(PLAIN, format!("{what}: {why}"));
        }
    }

    /// Prints it. A failure keeps its exit code even if nobody is reading any more.
    pub(super) fn finish(self, failed: bool) -> anyhow::Result<()> {
        let printed = std::io::stdout().write_all(self.text.as_bytes());
        if failed {
            return Err(Failed.into());
        }
        Ok(printed?)
    }
}

/// Shows one page after another: on a terminal in place, and in a pipe as the lines that are new.
pub(super) struct Screen {
    format: Format,
    shown: String,
}

impl Screen {
    pub(super) fn new(format: Format) -> Self {
        let shown = String::new();
        Self { format, shown }
    }

    pub(super) fn show(&mut self, mut page: Page) -> anyhow::Result<()> {
        if page.text == self.shown {
            return Ok(());
        }
        let before = std::mem::replace(&mut self.shown, page.text.clone());
        match self.format {
            Format::Json => {}
            Format::Text if is_terminal() => page.text.insert_str(0, "\x1b[H\x1b[J"),
            Format::Text => {
                let before = BTreeSet::from_iter(before.split_inclusive('\n'));
                let lines = self.shown.split_inclusive('\n');
                page.text = lines.filter(|line| !before.contains(line)).collect();
            }
        }
        page.finish(false)
    }
}

/// Such as `1 node` or `2 nodes`.
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
