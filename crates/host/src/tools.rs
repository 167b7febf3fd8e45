//! The machine's own programs. They are run only where the root is `/`, and every run ends.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::change::one_line;
use crate::error::{Error, Result};

/// For a program that only answers a question.
pub(crate) const BRIEF: Duration = Duration::from_secs(30);
/// How `timeout` ends when the time is up.
const TIMED_OUT: i32 = 124;
const LONGEST_COMPLAINT: usize = 600;

/// Runs programs. Tests put a stand-in here.
pub(crate) trait Tools: Send + Sync {
    /// The program's standard output or, if it fails, its own words.
    fn run(&self, argv: &[&str], limit: Duration) -> Result<String>;
}

pub(crate) struct System;

impl Tools for System {
    fn run(&self, argv: &[&str], limit: Duration) -> Result<String> {
        let words = argv.iter().copied().filter(|it| !it.starts_with("--"));
        let command = one_line(&words.take(3).collect::<Vec<_>>().join(" "));
        let failure = |message| Error::Tool {
            command: command.clone(),
            message,
        };
        let proxy = crate::proxy::environment(argv.first().unwrap_or(&"")).map_err(failure)?;
        // Unlike a kill of the child, `timeout` also ends what the child has started.
        let output = Command::new("timeout")
            .args(["--kill-after=5", &limit.as_secs().max(1).to_string()])
            .args(argv)
            .env("LC_ALL", "C.UTF-8")
            .envs(proxy)
            .stdin(Stdio::null())
            .output()
            .map_err(|error| failure(format!("timeout: {error}")))?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            return Ok(text(&output.stdout));
        }
        if output.status.code() == Some(TIMED_OUT) {
            return Err(failure(format!("no answer in {limit:?}")));
        }
        let said = [text(&output.stderr), text(&output.stdout)];
        Err(failure(match said.iter().find(|it| !it.is_empty()) {
            Some(said) => last_words(said),
            None => output.status.to_string(),
        }))
    }
}

/// The end of a program's output, where its error is, on one line.
pub(crate) fn last_words(text: &str) -> String {
    let start = text.ceil_char_boundary(text.len().saturating_sub(LONGEST_COMPLAINT));
    let (cut, mut end) = text.split_at(start);
    if !cut.is_empty() && !cut.ends_with(char::is_whitespace) {
        end = end
            .split_once(char::is_whitespace)
            .map_or(end, |(_, whole)| whole);
    }
    let lines = end.lines().map(str::trim);
    let lines: Vec<_> = lines.filter(|it| !it.is_empty()).map(one_line).collect();
    let mark = if cut.is_empty() || lines.is_empty() {
        ""
    } else {
        "… "
    };
    format!("{mark}{}", lines.join(" | "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_begins_with_a_whole_word_and_shows_that_it_is_one() {
        assert_eq!(last_words("one\n two \n"), "one | two");
        for padding in 0..8 {
            let excerpt = last_words(&format!("{}{}", "wörter ".repeat(200), "!".repeat(padding)));
            assert!(excerpt.starts_with("… wörter wörter"), "{excerpt}");
        }
        assert!(last_words(&"x".repeat(900)).ends_with(&"x".repeat(LONGEST_COMPLAINT)));
    }
}
