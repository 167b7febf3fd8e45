//! A program started here dies with its caller, and its failure carries the end of its output.

use std::ffi::OsStr;
use std::fs::File;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use indicatif::ProgressBar;
use tokio::process::Command;

use crate::error::At;
use crate::{Error, Result};

/// The search path of everything that a cluster runs. A user's own often lacks the `sbin` folders.
pub(crate) const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Arguments for `unshare`, after which no mount or process outlives the program that follows.
pub(crate) const CONFINED: [&str; 5] =
    ["--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];

/// A command that is killed when it is dropped, or when this process dies in any way.
pub(crate) fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "--"]).arg(program);
    command
        .env("PATH", PATH)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// Runs a command to its end, and returns its standard output.
pub(crate) async fn output(what: &str, command: &mut Command) -> Result<String> {
    let output = command.output().await.at("run", what)?;
    if !output.status.success() {
        let printed = [output.stdout, output.stderr].concat();
        return Err(failure(what, output.status, &printed));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Sends all that a command prints to the end of a file.
pub(crate) fn log_to<'a>(command: &'a mut Command, log: &Path) -> Result<&'a mut Command> {
    let open = || {
        File::options()
            .create(true)
            .append(true)
            .open(log)
            .at("open", log)
    };
    Ok(command.stdout(open()?).stderr(open()?))
}

/// Runs a command to its end with its output in `log`, and shows the latest line on `bar`.
pub(crate) async fn run(
    what: &str,
    command: &mut Command,
    log: &Path,
    bar: &ProgressBar,
) -> Result<()> {
    let mut child = log_to(command, log)?.spawn().at("run", what)?;
    loop {
        match tokio::time::timeout(Duration::from_millis(500), child.wait()).await {
            Ok(status) => {
                let status = status.at("wait for", what)?;
                return if status.success() {
                    Ok(())
                } else {
                    Err(logged_failure(what, status, log))
                };
            }
            Err(_) => bar.set_message(tail(&std::fs::read(log).unwrap_or_default(), 1)),
        }
    }
}

/// The error for a program that ended with `status` after writing `log`.
pub(crate) fn logged_failure(what: &str, status: ExitStatus, log: &Path) -> Error {
    failure(what, status, &std::fs::read(log).unwrap_or_default())
}

fn failure(what: &str, status: ExitStatus, printed: &[u8]) -> Error {
    let detail = format!("{status}\n{}", tail(printed, 15));
    Error::Failed {
        what: what.into(),
        detail: detail.trim_end().into(),
    }
}

/// The last `count` lines, without the characters that would steer a terminal.
pub(crate) fn tail(printed: &[u8], count: usize) -> String {
    let text = String::from_utf8_lossy(printed);
    let mut lines: Vec<_> = text
        .lines()
        .rev()
        .take(count)
        .map(|l| l.replace(char::is_control, ""))
        .collect();
    lines.reverse();
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_failure_gives_the_status_and_the_last_lines_as_plain_text() {
        let script = r"seq 100; printf 'no\033[2J room\n' >&2; exit 3";
        let error = output("counting", command("sh").args(["-c", script]))
            .await
            .unwrap_err();
        let message = error.to_string();
        assert!(
            message.starts_with("counting failed: exit status: 3\n87\n"),
            "{message}"
        );
        assert!(message.ends_with("100\nno[2J room"), "{message}");
    }
}
