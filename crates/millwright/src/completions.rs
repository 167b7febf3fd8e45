//! `millwright completions`.

use std::io::Write;

use clap::CommandFactory;

pub(crate) fn run(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Cli::command(), "millwright", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
