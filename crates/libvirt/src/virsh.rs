//! Runs virsh. No shell reads its arguments, and nothing that it is given touches a disk.
//!
//! Its errors are for people, so none is taken to mean that something is absent. Only a list says so.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use millwright_api::text::{printable, shortened};
use millwright_provider::{Error, Reason};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::OwnedMutexGuard;

/// The option by which a command reads what [`Virsh::feed`] gives it.
pub(crate) const INPUT: (&str, &str) = ("file", "/dev/stdin");

/// One call's turn at a host.
pub(crate) struct Virsh {
    program: PathBuf,
    uri: String,
    _turn: OwnedMutexGuard<()>,
}

pub(crate) fn no_answer(message: impl Into<String>) -> Error {
    Error::Transient(Reason::NoAnswer, message.into())
}

impl Virsh {
    pub(crate) fn new(program: &Path, uri: &str, turn: OwnedMutexGuard<()>) -> Self {
        Self {
            program: program.into(),
            uri: uri.into(),
            _turn: turn,
        }
    }

    /// What a command prints. `command` is its name and switches, and `options` have the values.
    pub(crate) async fn run(
        &self,
        command: &str,
        options: &[(&str, &str)],
    ) -> Result<String, Error> {
        self.feed(command, options, &[]).await
    }

    /// The lines that a command prints.
    pub(crate) async fn list(&self, command: &str) -> Result<Vec<String>, Error> {
        let text = self.run(command, &[]).await?;
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
        Ok(lines.map(String::from).collect())
    }

    /// Whether a command prints this line.
    pub(crate) async fn lists(&self, command: &str, name: &str) -> Result<bool, Error> {
        Ok(self.list(command).await?.iter().any(|line| line == name))
    }

    pub(crate) async fn feed(
        &self,
        command: &str,
        options: &[(&str, &str)],
        input: &[u8],
    ) -> Result<String, Error> {
        let cannot_run =
            |error| no_answer(format!("cannot run {}: {error}", self.program.display()));
        // A lone argument would be split into commands, but there are always more.
        let mut child = Command::new(&self.program)
            .args(["--quiet", "--connect", &self.uri])
            .args(command.split(' '))
            .args(
                options
                    .iter()
                    .map(|(name, value)| format!("--{name}={value}")),
            )
            .env("LC_ALL", "C.UTF-8")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .map_err(cannot_run)?;
        let stdin = child.stdin.take();
        let write = async {
            if let Some(mut stdin) = stdin {
                // If it stops reading, it says why.
                let _ = stdin.write_all(input).await;
            }
        };
        let ((), output) = tokio::join!(write, child.wait_with_output());
        let output = output.map_err(cannot_run)?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let name = command.split(' ').next().unwrap_or_default();
        Err(no_answer(format!(
            "virsh {name}: {}",
            summary(&said).unwrap_or(output.status.to_string())
        )))
    }
}

/// Without the times in QEMU's messages, which would make each failure a new one.
fn summary(said: &str) -> Option<String> {
    let is_time = |word: &str| word.parse::<jiff::Timestamp>().is_ok();
    let lines = said.lines().filter_map(|line| {
        let words = line.trim_start_matches("error:").split_whitespace();
        let text = Vec::from_iter(words.filter(|word| !is_time(word))).join(" ");
        (!text.is_empty()).then_some(text)
    });
    let text = lines.reduce(|all, line| format!("{all}: {line}"))?;
    Some(shortened(&printable(&text), 500))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_alike_failures_read_the_same() {
        let said = "error: Failed to start domain 'a'\nerror: QEMU has exited: 2025-01-01T00:00:00.123456Z no memory\n\n";
        let expected = "Failed to start domain 'a': QEMU has exited: no memory";
        assert_eq!(summary(said).as_deref(), Some(expected));
        assert_eq!(summary("\n"), None);
    }
}
