//! Makes the chart's template from what `install --dry-run` prints. It prints that with every choice
//! made, and then without each in turn. A line that differs gets that choice as its condition.

use millwright_install::Options;
use millwright_install::object::identify;
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use crate::folder::Folder;

/// A condition on the values, the flag for when it holds, and that for when it does not.
const CHOICES: [[&str; 3]; 8] = [
    [r#"(eq .Values.provider "aws")"#, "--provider=aws", ""],
    [".Values.configServer", "", "--no-config-server"],
    [".Values.ambientCredentials", "--ambient-credentials", ""],
    [".Values.apiServer", "--api-server=https://api.invalid", ""],
    [
        ".Values.imagePullSecret",
        "--image-pull-secret=pull.invalid",
        "",
    ],
    [".Values.jsonLogs", "--log-format=json", ""],
    [".Values.hiddenControlPlane", "--hidden-control-plane", ""],
    [".Values.ipv6", "--ipv6", ""],
];

/// What stands for a value in the manifests, and in the template.
const VALUES: [[&str; 2]; 5] = [
    ["image.invalid", ".Values.image"],
    ["pull.invalid", ".Values.imagePullSecret"],
    [
        r#""--api-server=https://api.invalid""#,
        r#"print "--api-server=" .Values.apiServer"#,
    ],
    ["api.invalid,name.invalid", NAMES],
    ["name.invalid", NAMES],
];
const NAMES: &str = r#"append .Values.serverNames (urlParse .Values.apiServer).hostname | compact | uniq | sortAlpha | join ",""#;

/// A line of the template, and the conditions under which it is there.
type Line = (String, Vec<String>);

/// What `install` applies with these flags, but for the record of its own options.
pub(crate) fn installed(flags: &str) -> Vec<Value> {
    let words = Vec::from_iter(
        ["install", "--dry-run"]
            .into_iter()
            .chain(flags.split_whitespace()),
    );
    let mut objects = parse(&Folder::new().run(&words.join(" ")).out);
    objects.retain(|object| identify(object) != Options::record_id());
    objects
}

pub(crate) fn parse(text: &str) -> Vec<Value> {
    let documents = millwright_yaml::parse("", text).unwrap();
    Vec::from_iter(documents.iter().map(|document| document.value().clone()))
}

pub(crate) fn document(object: &Value) -> String {
    format!("---\n{}", millwright_yaml::to_yaml(object).unwrap())
}

fn text(object: &Value) -> String {
    let mut object = object.clone();
    // Helm needs to know a kind before it installs anything, and this one's CRD is in the chart.
    if object["kind"] == "MachineHealthCheck" {
        object["metadata"]["annotations"]["helm.sh/hook"] = json!("post-install,post-upgrade");
    }
    let escaped = document(&object).replace("{{", r#"{{ "{{" }}"#);
    VALUES.iter().fold(escaped, |text, [mark, value]| {
        text.replace(mark, &format!("{{{{ {value} | quote }}}}"))
    })
}

fn with_all_but(left_out: Option<usize>) -> Vec<Value> {
    let flags = (CHOICES.iter().enumerate())
        .map(|(index, [_, on, off])| if Some(index) == left_out { *off } else { *on });
    installed(&format!(
        "--image=image.invalid --server-name=name.invalid {}",
        Vec::from_iter(flags).join(" ")
    ))
}

pub(super) fn template() -> String {
    let variants = Vec::from_iter((0..CHOICES.len()).map(|index| with_all_but(Some(index))));
    let mut template = String::new();
    for object in with_all_but(None) {
        let full = text(&object);
        let mut lines = Vec::from_iter(full.lines().map(|line| (line.to_owned(), Vec::new())));
        let (mut needs, mut before) = (Vec::new(), vec![Vec::<Line>::new(); lines.len() + 1]);
        for ([condition, ..], variant) in CHOICES.iter().zip(&variants) {
            let Some(other) = variant
                .iter()
                .find(|other| identify(other) == identify(&object))
            else {
                needs.push(condition.to_string());
                continue;
            };
            let (other, mut next) = (text(other), 0);
            for change in TextDiff::from_lines(&full, &other).iter_all_changes() {
                match change.tag() {
                    ChangeTag::Equal => {}
                    ChangeTag::Delete => lines[next].1.push(condition.to_string()),
                    ChangeTag::Insert => before[next].push((
                        change.value().trim_end().into(),
                        vec![format!("(not {condition})")],
                    )),
                }
                next += usize::from(change.tag() != ChangeTag::Insert);
            }
        }
        let own = lines.into_iter().map(Some).chain([None]);
        let lines = Vec::from_iter(
            before
                .into_iter()
                .zip(own)
                .flat_map(|(before, own)| before.into_iter().chain(own)),
        );
        let blocks = lines.chunk_by(|one, next| one.1 == next.1).map(|block| {
            only_if(
                &block[0].1,
                block.iter().map(|(line, _)| format!("{line}\n")).collect(),
            )
        });
        template += &only_if(&needs, blocks.collect());
    }
    template
}

fn only_if(conditions: &[String], text: String) -> String {
    match conditions {
        [] => text,
        [one] => format!("{{{{- if {one} }}}}\n{text}{{{{- end }}}}\n"),
        all => format!(
            "{{{{- if and {} }}}}\n{text}{{{{- end }}}}\n",
            all.join(" ")
        ),
    }
}
