//! The files that are made from the code. `make generate` writes them anew.

pub(crate) mod chart;

use std::fmt::Write;
use std::path::PathBuf;

use millwright_controllers::pool::REASONS;
use millwright_manifest::lints;
use serde_json::{Value, json};

use crate::folder::Folder;

const NOTICE: &str = "Made from the code by `make generate`.";

/// A path from the top of the repository.
pub(crate) fn top(path: &str) -> PathBuf {
    PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).join(path)
}

fn is_current(path: &str, text: &str) {
    if std::env::var_os("MILLWRIGHT_GENERATE").is_some() {
        std::fs::write(top(path), text).unwrap();
    }
    let stored = std::fs::read_to_string(top(path)).unwrap();
    assert!(stored == text, "{path} is out of date; run `make generate`");
}

fn page(name: &str, title: &str, body: &str) {
    let text = format!("<!-- {NOTICE} -->\n\n# {title}\n\n{body}");
    is_current(&format!("docs/reference/{name}.md"), &text);
}

fn table(head: &[&str], rows: impl IntoIterator<Item = [String; 3]>) -> String {
    let cell = |text: String| text.replace('\n', " ").replace('|', "\\|");
    let rows = rows
        .into_iter()
        .map(|row| format!("| {} |\n", row.map(cell).join(" | ")));
    format!(
        "| {} |\n|---|---|---|\n{}",
        head.join(" | "),
        String::from_iter(rows)
    )
}

#[test]
fn the_page_of_lints_is_current() {
    assert!(lints::ALL.is_sorted_by(|one, next| one.code < next.code));
    let row = |lint: &lints::Lint| {
        [
            format!("`{}`", lint.code),
            lint.severity.to_string(),
            lint.explanation.into(),
        ]
    };
    let rows = table(&["Code", "Severity", "Meaning"], lints::ALL.iter().map(row));
    let lead = "A lint finds what a cluster takes, and what is nearly always a mistake. `validate`, `plan` and the webhook run them.";
    page("lints", "Lints", &format!("{lead}\n\n{rows}"));
}

#[test]
fn the_page_of_reasons_is_current() {
    let row = |[name, meaning, deadline]: &[&str; 3]| {
        [
            format!("`{name}`"),
            meaning.to_string(),
            deadline.to_string(),
        ]
    };
    let rows = table(&["Reason", "Meaning", "Deadline"], REASONS.iter().map(row));
    let lead = "These are the reasons in a pool's conditions, and in `millwright status`. Past a deadline the pool is `Degraded`, and the controller goes on trying.";
    page("reasons", "Reasons", &format!("{lead}\n\n{rows}"));
}

fn fields(schema: &Value, at: &str, rows: &mut Vec<[String; 3]>) {
    for (key, field) in schema["properties"].as_object().into_iter().flatten() {
        let (inner, path) = match field.get("items") {
            Some(item) => (item, format!("{at}.{key}[]")),
            None => (field, format!("{at}.{key}")),
        };
        let mut type_ = inner["type"].as_str().unwrap_or("any").to_owned();
        if schema["required"]
            .as_array()
            .is_some_and(|keys| keys.contains(&json!(key)))
        {
            type_ += ", required";
        }
        let text = field["description"]
            .as_str()
            .unwrap_or_default()
            .replace('<', "&lt;");
        rows.push([format!("`{path}`"), type_, text]);
        // Kubernetes describes its own label selectors.
        if inner["properties"]["matchExpressions"].is_null() {
            fields(inner, &path, rows);
        }
    }
}

#[test]
fn the_page_of_resources_is_current() {
    let mut body = "These are the fields that people write. `kubectl explain` has the same, and each `status`.\n".to_owned();
    for crd in millwright_api::crds().iter().map(|crd| json!(crd.spec)) {
        let version = &crd["versions"][0];
        let (schema, mut rows) = (&version["schema"]["openAPIV3Schema"], Vec::new());
        fields(&schema["properties"]["spec"], "spec", &mut rows);
        let words = [
            &crd["names"]["kind"],
            &crd["group"],
            &version["name"],
            &schema["description"],
        ];
        let [kind, group, version, text] = words.map(|word| word.as_str().unwrap());
        write!(body, "\n## {kind}\n\n`{group}/{version}`. {text}\n").unwrap();
        if !rows.is_empty() {
            write!(body, "\n{}", table(&["Field", "Type", "Meaning"], rows)).unwrap();
        }
    }
    page("resources", "Resources", &body);
}

fn help(folder: &Folder, words: &str, body: &mut String) {
    let text = folder.run(format!("{words} -h").trim()).out;
    let lines = Vec::from_iter(text.lines().map(str::trim_end));
    write!(
        body,
        "\n## {}\n\n```text\n{}\n```\n",
        format!("millwright {words}").trim(),
        lines.join("\n")
    )
    .unwrap();
    let listed = lines
        .iter()
        .skip_while(|line| **line != "Commands:")
        .skip(1);
    for line in listed
        .take_while(|line| !line.is_empty())
        .filter(|line| !line.starts_with("   "))
    {
        match line.split_whitespace().next().unwrap() {
            "help" => {}
            command => help(folder, format!("{words} {command}").trim(), body),
        }
    }
}

#[test]
fn the_page_of_commands_is_current() {
    let mut body = "A command exits with 0 if all is well, with 1 if its input or the cluster has an error, and with 2 for wrong usage.\n".to_owned();
    help(&Folder::new(), "", &mut body);
    // Help shows what the environment has.
    let value = regex::Regex::new(r"(\[env:\s+\w+)=[^\]]*").unwrap();
    page("commands", "Commands", &value.replace_all(&body, "$1"));
}

#[test]
fn the_kustomize_base_is_current() {
    let objects = chart::installed("")
        .iter()
        .map(chart::document)
        .collect::<String>();
    is_current(
        "deploy/kustomize/millwright.yaml",
        &format!("# {NOTICE}\n{objects}"),
    );
}

#[test]
fn the_chart_is_current() {
    let text = format!("{{{{- /* {NOTICE} */}}}}\n{}", chart::template());
    is_current("deploy/chart/templates/millwright.yaml", &text);
}
