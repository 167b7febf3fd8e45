//! What the long-running parts share. None has anything to tidy up: each is made to be killed at
//! any step.

use std::io::{self, IsTerminal};

use jiff::SignedDuration;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// Libraries that log every failed attempt, and bodies or keys that may be secret.
const SILENCED: [&str; 5] = [
    "kube_client=off",
    "aws_config=off",
    "aws_sdk=off",
    "aws_sigv4=off",
    "aws_smithy=off",
];

/// Runs a part with its log on standard error, until it ends or SIGTERM or SIGINT arrives.
pub async fn until_stopped<E: From<io::Error>>(
    part: impl Future<Output = Result<(), E>>,
) -> Result<(), E> {
    let chosen = EnvFilter::try_from_default_env().unwrap_or_else(|_| "millwright=info".into());
    let silenced = SILENCED.iter().filter_map(|it| it.parse().ok());
    tracing_subscriber::fmt()
        .with_env_filter(silenced.fold(chosen, EnvFilter::add_directive))
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .init();
    let mut terminate = signal(SignalKind::terminate())?;
    tokio::select! {
        result = part => result,
        _ = terminate.recv() => Ok(()),
        result = tokio::signal::ctrl_c() => Ok(result?),
    }
}

/// Reads the value of a flag that takes a duration.
pub fn duration(text: &str) -> Result<SignedDuration, &'static str> {
    text.parse()
        .ok()
        .filter(|it: &SignedDuration| !it.is_negative())
        .ok_or("give a duration with its unit, such as 500ms, 2s or 1m")
}
