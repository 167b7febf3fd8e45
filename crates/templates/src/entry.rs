//! From the YAML that a template renders to, to an Ignition config with that one file or unit.

use millwright_ignition::{Config, Version, data_url};
use millwright_yaml::{Document, Error};
use serde_json::{Value, json};

use crate::engine::Output;

pub(crate) fn file(output: &Output) -> Result<Config, Error> {
    read(output, ["storage", "files"], |file| {
        file["overwrite"] = json!(true);
        file.get_mut("contents").into_iter().for_each(encode);
        let appended = file.get_mut("append").and_then(Value::as_array_mut);
        appended.into_iter().flatten().for_each(encode);
    })
}

pub(crate) fn unit(output: &Output) -> Result<Config, Error> {
    read(output, ["systemd", "units"], |_| {})
}

fn encode(resource: &mut Value) {
    if let Some(inline) = resource
        .as_object_mut()
        .and_then(|fields| fields.remove("inline"))
    {
        resource["source"] = match inline {
            Value::String(text) => json!(data_url::encode(text.as_bytes())),
            other => other,
        };
    }
}

/// Go's parser gives a block no final line break that the file lacks, and ours does. A mark at the
/// end shows which block that is. `None` if the text ends otherwise.
fn ending_in_a_block(text: &str) -> Option<Value> {
    const MARK: char = '\u{e000}';
    text.rsplit('\n')
        .next()
        .filter(|line| !line.trim().is_empty())?;
    let marked = millwright_yaml::parse("", &format!("{text}{MARK}")).ok()?;
    let json = marked.first()?.value().to_string();
    let (before, after) = json.rsplit_once(&format!("{MARK}\\n\""))?;
    serde_json::from_str(&format!("{before}\"{after}")).ok()
}

fn read(
    output: &Output,
    [section, list]: [&str; 2],
    edit: fn(&mut Value),
) -> Result<Config, Error> {
    let documents = millwright_yaml::parse(&output.file, &output.text);
    let documents = documents.map_err(|error| {
        output.error(
            error.line.unwrap_or(1),
            format!("does not render to YAML: {}", error.message),
        )
    })?;
    let [document]: [Document; 1] = documents
        .try_into()
        .map_err(|_| output.error(1, "must render to one YAML document"))?;
    let mut entry = ending_in_a_block(&output.text).unwrap_or(document.value().clone());
    if !entry.is_object() {
        return Err(output.error(1, "must render to the fields of a file or a unit"));
    }
    edit(&mut entry);
    let config =
        json!({"ignition": {"version": Version::V3_4.to_string()}, section: {list: [entry]}});
    let parsed = millwright_ignition::parse(&config).map_err(|issues| {
        let Some(issue) = issues.iter().next() else {
            return output.error(1, issues);
        };
        let field = issue
            .field
            .as_str()
            .split_once("].")
            .map_or("", |parts| parts.1);
        output.error(
            document.line_of(field),
            format!("{field} {}", issue.message),
        )
    })?;
    Ok(parsed.config)
}
