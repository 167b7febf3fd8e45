//! `millwright render`.

use std::io::Write;
use std::path::PathBuf;

use millwright_api::text::printable_json;
use millwright_manifest::offline::Destination;
use millwright_yaml as yaml;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The pool to render. Unless the input defines it, it takes the role worker and its own name
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pool: String,
    /// The format to print
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// Files or folders of manifests, or - for standard input
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    templates: crate::input::Templates,
    #[command(flatten)]
    butane: crate::input::Butane,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    let rendered = crate::input::render_pool(
        Some(&args.pool),
        &args.paths,
        &args.butane,
        &args.templates,
        Destination::Cluster,
    )?;
    // A machine with no cluster can still take it.
    if let Err(error) = rendered.check_size() {
        let _ = writeln!(std::io::stderr(), "warning: {error}");
    }
    let text = match args.output {
        Format::Yaml => yaml::to_yaml(&rendered.config)?,
        Format::Json => printable_json(&serde_json::to_string_pretty(&rendered.config)?) + "\n",
    };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
