//! A program of the control plane. If it ends unasked it is started again, but never in silence.

use std::sync::Arc;
use std::time::Duration;

use super::{Context, Stop};
use crate::error::At;
use crate::process::logged_failure;
use crate::{Error, Result};

pub(super) async fn run(
    context: Arc<Context>,
    name: String,
    argv: Vec<String>,
    mut stop: Stop,
) -> Result<()> {
    let (program, args) = argv
        .split_first()
        .ok_or_else(|| Error::Refused(format!("{name} has no command")))?;
    loop {
        let mut child = context
            .command(&name, program)?
            .args(args)
            .spawn()
            .at("run", program)?;
        let status = tokio::select! {
            status = child.wait() => status.at("wait for", program)?,
            _ = &mut stop => return child.kill().await.at("kill", program),
        };
        context.report(
            &name,
            &logged_failure(&name, status, &context.folder.log(&name)),
        );
        if tokio::time::timeout(Duration::from_secs(2), &mut stop)
            .await
            .is_ok()
        {
            return Ok(());
        }
    }
}
