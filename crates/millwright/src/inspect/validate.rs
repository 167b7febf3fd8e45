//! `millwright validate`.

use std::path::PathBuf;

use millwright_api::text::printable;
use millwright_manifest::Diagnostic;
use millwright_manifest::lints;
use millwright_manifest::load::is_validated;
use millwright_manifest::validate::validate;
use serde_json::json;

use super::page::{BLUE, BOLD, PLAIN, Page, counted};

pub(super) const EXAMPLES: &str = "Examples:
  millwright validate manifests/
  millwright validate --strict overlays/production chrony.bu";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// List the lints, and check nothing
    #[arg(long, exclusive = true)]
    list_lints: bool,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Files, folders or archives of manifests, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "list_lints")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    butane: crate::input::Butane,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    if args.list_lints {
        return list_lints();
    }
    let manifests = crate::input::load(&args.paths, &args.butane);
    let found = &validate(&manifests).diagnostics;
    let errors = found.iter().filter(|problem| problem.is_error()).count();
    let warnings = found.len() - errors;
    let documents = manifests.documents.iter();
    let objects = documents.filter(|document| is_validated(document)).count();
    let skipped = manifests.skipped + manifests.documents.len() - objects;
    let mut page = Page::new();
    match args.output {
        Format::Text => found
            .iter()
            .for_each(|problem| describe(problem, &mut page)),
        Format::Github => found
            .iter()
            .for_each(|problem| page.line(PLAIN, annotation(problem))),
        Format::Json => {
            let all = json!({"objects": objects, "skipped": skipped, "errors": errors, "warnings": warnings, "problems": found});
            page = Page::json(&all);
        }
    }
    if !matches!(args.output, Format::Json) {
        let rest = if skipped > 0 {
            format!(", and skipped {skipped} of other kinds")
        } else {
            String::new()
        };
        let [objects, errors, warnings] = [
            (objects, "object"),
            (errors, "error"),
            (warnings, "warning"),
        ]
        .map(|(count, noun)| counted(count, noun));
        page.line(
            BOLD,
            format!("Checked {objects}{rest}: {errors}, {warnings}."),
        );
    }
    page.finish(errors > 0 || (args.strict && warnings > 0))
}

fn list_lints() -> anyhow::Result<()> {
    let mut page = Page::new();
    for lint in lints::ALL {
        page.label(lint.severity, lint.code)
            .line(PLAIN, lint.explanation);
    }
    page.finish(false)
}

fn describe(problem: &Diagnostic, page: &mut Page) {
    page.label(problem.severity, problem.code)
        .line(BOLD, problem.headline());
    let number = problem
        .line
        .map(|line| line.to_string())
        .unwrap_or_default();
    let margin = " ".repeat(number.len().max(2));
    if !problem.file.is_empty() {
        let colon = if number.is_empty() { "" } else { ":" };
        page.put(BLUE, format!("{margin}--> "))
            .line(PLAIN, format!("{}{colon}{number}", problem.file));
    }
    if let Some(excerpt) = &problem.excerpt {
        page.put(BLUE, format!("{number:>2} | "))
            .line(PLAIN, excerpt);
    }
    page.put(BLUE, format!("{margin} = "))
        .line(PLAIN, &problem.remedy);
    page.line(PLAIN, "");
}

fn annotation(problem: &Diagnostic) -> String {
    let data = |text: &str| printable(text).replace('%', "%25");
    let file = data(problem.file.trim_start_matches("./"))
        .replace(':', "%3A")
        .replace(',', "%2C");
    let place = match (&*problem.file, problem.line) {
        ("" | "<stdin>", _) => String::new(),
        (_, Some(line)) => format!("file={file},line={line},"),
        (_, None) => format!("file={file},"),
    };
    format!(
        "::{} {place}title={}::{}%0A{}",
        problem.severity,
        problem.code,
        data(&problem.headline()),
        data(&problem.remedy)
    )
}
