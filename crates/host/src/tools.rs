//! The machine's own programs. They are run only where the root is `/`, and every run ends.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use millwright_api::text::printable;

use crate::disk::Disk;
use crate::error::{During, Error, Exit, Result};

/// For a program that only answers a question.
pub(crate) const SHORT_TIMEOUT: Duration = Duration::from_secs(30);
/// How `timeout` ends when the time is up.
const TIMED_OUT: i32 = 124;
const MAX_OUTPUT_BYTES: usize = 600;
const POLL_PERIOD: Duration = Duration::from_millis(10);

/// Runs programs. Tests put a stand-in here.
pub(crate) trait Tools: Send + Sync {
    /// The program's standard output or, if it fails, its own words.
    fn run(&self, argv: &[&str], limit: Duration) -> Result<String>;
}

/// A folder has none.
pub(crate) fn of(disk: &Disk) -> Option<Box<dyn Tools>> {
    (disk.path() == Path::new("/")).then(|| Box::new(System) as _)
}

pub(crate) struct System;

impl Tools for System {
    fn run(&self, argv: &[&str], limit: Duration) -> Result<String> {
        let own = match argv {
            ["env", option, rest @ ..] if option.starts_with("--chdir") => rest,
            _ => argv,
        };
        let words = own.iter().copied().filter(|word| !word.starts_with("--"));
        let command = printable(&words.take(3).collect::<Vec<_>>().join(" "));

        let proxy = crate::proxy::environment(own.first().unwrap_or(&""))?;
        // Unlike a kill of the child, `timeout` also ends what the child has started.
        let mut timeout = Command::new("timeout");
        timeout
            .args(["--kill-after=5", &limit.as_secs().max(1).to_string()])
            .args(argv)
            .env("LC_ALL", "C.UTF-8")
            // Nobody is there to answer, and needrestart would restart the kubelet and the agent.
            .envs([
                ("DEBIAN_FRONTEND", "noninteractive"),
                ("NEEDRESTART_SUSPEND", "1"),
            ])
            .envs(proxy);
        let output = output_of(&mut timeout).during("run", Path::new("timeout"))?;
        let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
        if output.status.success() {
            return Ok(text(&output.stdout));
        }
        let printed = [text(&output.stderr), text(&output.stdout)];
        let printed = printed.iter().find(|text| !text.is_empty());
        Err(Error::Tool {
            command,
            exit: match output.status.code() {
                Some(TIMED_OUT) => Exit::TimedOut(limit),
                _ => output.status.into(),
            },
            output: printed.map(|text| output_tail(text)).unwrap_or_default(),
        })
    }
}

/// `Command::output` would also wait for whatever the program has left running with its pipes.
fn output_of(command: &mut Command) -> io::Result<Output> {
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.stdin(Stdio::null()).spawn()?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    loop {
        let status = child.try_wait()?;
        read_available(&mut child.stdout, &mut stdout)?;
        read_available(&mut child.stderr, &mut stderr)?;
        if let Some(status) = status {
            return Ok(Output {
                status,
                stdout,
                stderr,
            });
        }
        std::thread::sleep(POLL_PERIOD);
    }
}

fn read_available(pipe: &mut Option<impl Read + AsFd>, into: &mut Vec<u8>) -> io::Result<()> {
    let Some(pipe) = pipe else { return Ok(()) };
    rustix::io::ioctl_fionbio(&*pipe, true)?;
    match pipe.read_to_end(into) {
        Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(()),
    }
}

/// The end of a program's output, where its error is, redacted and on one line.
pub(crate) fn output_tail(text: &str) -> String {
    // Before the cut, which could part a secret from the word that gives it away.
    let text = millwright_render::redact::text(text);
    let start = text.ceil_char_boundary(text.len().saturating_sub(MAX_OUTPUT_BYTES));
    let (cut, mut end) = text.split_at(start);
    if !cut.is_empty() && !cut.ends_with(char::is_whitespace) {
        end = end
            .split_once(char::is_whitespace)
            .map_or(end, |(_, whole)| whole);
    }
    let lines = end.lines().map(str::trim);
    let lines: Vec<_> = lines
        .filter(|line| !line.is_empty())
        .map(printable)
        .collect();
    let mark = if cut.is_empty() || lines.is_empty() {
        ""
    } else {
        "… "
    };
    format!("{mark}{}", lines.join(" | "))
}

#[cfg(test)]
mod tests {
    use rustix::fs::{CWD, Mode, OFlags};

    use super::*;

    #[test]
    fn a_run_gives_all_the_output_and_does_not_wait_for_what_is_left_running() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("fifo");
        rustix::fs::mkfifoat(CWD, &fifo, Mode::RWXU).unwrap();
        // `cat` runs until this is closed.
        let _writer =
            rustix::fs::open(&fifo, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()).unwrap();
        let run = |script: &str| {
            let script = format!(r#"exec 3<"$0"; cat <&3 & {script}"#);
            System.run(
                &["sh", "-c", &script, fifo.to_str().unwrap()],
                4 * SHORT_TIMEOUT,
            )
        };
        assert_eq!(run("seq 50000").unwrap().lines().count(), 50000);
        let error = run("seq 50000 >&2; exit 1").unwrap_err();
        assert!(error.output().ends_with("49999 | 50000"), "{error:?}");
    }

    #[test]
    fn an_error_has_the_exit_status_and_keeps_the_redacted_output_apart() {
        let script = "echo no database; echo DB_PASSWORD=hunter2; exit 3";
        let error = System
            .run(&["env", "sh", "-c", script], SHORT_TIMEOUT)
            .unwrap_err();
        assert_eq!(error.to_string(), "`env sh -c` failed: exit status 3");
        assert_eq!(error.output(), "no database | DB_PASSWORD=[redacted]");
    }

    #[test]
    fn an_excerpt_begins_with_a_whole_word_and_shows_that_it_is_one() {
        assert_eq!(output_tail("one\n two \n"), "one | two");
        for padding in 0..8 {
            let excerpt = output_tail(&format!("{}{}", "wörter ".repeat(200), "!".repeat(padding)));
            assert!(excerpt.starts_with("… wörter wörter"), "{excerpt}");
        }
        assert!(output_tail(&"x".repeat(900)).ends_with(&"x".repeat(MAX_OUTPUT_BYTES)));
    }
}
