//! `millwright doctor`.

use std::path::PathBuf;

use millwright_api::kinds::{Kind, Topic};
use millwright_api::text::truncated;
use millwright_inspect::{Finding, doctor};
use millwright_manifest::Severity;
use millwright_runtime::connection;
use serde_json::json;

use super::Format;
use super::page::{BOLD, PLAIN, Page, counted};

pub(super) const EXAMPLES: &str = "Examples:
  millwright doctor --fail-on warning
  millwright doctor must-gather.tar.gz";

const TOPICS: &[Topic] = &[
    Topic::Rollout,
    Topic::Config,
    Topic::Setting,
    Topic::Machine,
    Topic::Join,
];
const MAX_EVIDENCE: usize = 7;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    connection: connection::Args,
    /// Fail if a finding is this bad or worse
    #[arg(long, value_name = "SEVERITY", default_value = "error")]
    fail_on: Threshold,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// A must-gather or exported objects [default: the cluster]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Threshold {
    Error,
    Warning,
}

pub(super) async fn run(args: Args) -> anyhow::Result<()> {
    let mut state = crate::input::read_state(&args.paths, &args.connection.into(), TOPICS).await?;
    state.check_settings();
    let read = [
        (Kind::MachineConfigPool, "pool"),
        (Kind::Node, "node"),
        (Kind::Machine, "machine"),
    ]
    .map(|(kind, noun)| match state.has_read(kind) {
        true => counted(state.count(kind), noun),
        false => format!("an unknown number of {noun}s"),
    });
    let findings = doctor(&state);
    let of = |severity| {
        findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    };
    let is_blind = state.is_empty() && state.logs.is_empty();
    anyhow::ensure!(
        !is_blind || args.paths.is_empty(),
        "the input holds no object of a cluster"
    );
    let failed = of(Severity::Error) > 0
        || (args.fail_on == Threshold::Warning && of(Severity::Warning) > 0)
        || !state.not_checked.is_empty();
    if let Format::Json = args.output {
        let all = json!({"time": format!("{:.0}", state.now), "findings": findings, "notChecked": state.not_checked});
        return Page::json(&all).finish(failed);
    }
    let mut page = Page::new();
    findings
        .iter()
        .for_each(|finding| describe(finding, &mut page));
    page.not_checked(&state);
    let (errors, warnings) = (
        counted(of(Severity::Error), "error"),
        counted(of(Severity::Warning), "warning"),
    );
    let result = match (state.not_checked.is_empty(), of(Severity::Error)) {
        (true, _) => format!("{errors}, {warnings}"),
        (false, 0) => "the result is unknown, as not everything could be read".into(),
        (false, _) => format!("{errors}, {warnings} in what could be read"),
    };
    page.line(
        BOLD,
        format!(
            "Examined {} as of {:.0}: {result}.",
            read.join(", "),
            state.now
        ),
    );
    page.finish(failed)
}

fn describe(finding: &Finding, page: &mut Page) {
    page.label(finding.severity, finding.code)
        .line(BOLD, &finding.summary);
    let evidence = truncated(&finding.evidence, MAX_EVIDENCE);
    for (label, lines) in [
        ("Evidence", &evidence),
        ("Cause", &vec![finding.cause.clone()]),
        ("Fix", &finding.fix),
    ] {
        for (index, line) in lines.iter().enumerate() {
            page.put(
                BOLD,
                format!("  {:<10}", if index == 0 { label } else { "" }),
            )
            .line(PLAIN, line);
        }
    }
    page.line(PLAIN, "");
}
