//! Variables such as `{{ node.name }}`. Other double braces are text, and so is what is filled in.

use std::collections::BTreeMap;

use millwright_api::text::{printable, shortened};

use crate::MAX_CONTENTS;

const PREFIX: &str = "node.";
const LONGEST_NAME: usize = 400;

/// A value of a Node.
#[derive(Clone, Copy)]
pub enum Variable<'a> {
    /// Its name.
    Name,
    /// Its first address of this type.
    Address(&'a str),
    /// This label.
    Label(&'a str),
    /// This annotation.
    Annotation(&'a str),
}

/// Why a template cannot be filled in.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum TemplateError {
    /// It is binary.
    #[error("is not UTF-8 text, as a template must be")]
    NotText,
    /// No node has such a value. The name is left out, as the template may be a Secret's.
    #[error(
        "has a variable on line {0} that is none of node.name, node.addresses.TYPE, node.labels.KEY and node.annotations.KEY"
    )]
    Unknown(usize),
    /// This node has not.
    #[error("needs {0}, which the node lacks")]
    Missing(String),
    /// It could add lines of its own to the file.
    #[error("needs {0}, whose value has a line break or another control character")]
    NotOneLine(String),
    /// The result is too large.
    #[error("passes the limit of {} MiB once it is filled in", MAX_CONTENTS >> 20)]
    TooLarge,
}

impl<'a> Variable<'a> {
    /// By its name, such as `node.labels.example.com/rack`.
    pub fn named(name: &'a str) -> Option<Self> {
        const ADDRESSES: [&str; 5] = [
            "InternalIP",
            "ExternalIP",
            "Hostname",
            "InternalDNS",
            "ExternalDNS",
        ];
        let is_key = |key: &str| {
            let is_plain = |char: char| char.is_ascii_alphanumeric() || "-_./".contains(char);
            !key.is_empty() && key.chars().all(is_plain)
        };
        match name.strip_prefix(PREFIX)?.split_once('.') {
            Some(("addresses", type_)) if ADDRESSES.contains(&type_) => Some(Self::Address(type_)),
            Some(("labels", key)) if is_key(key) => Some(Self::Label(key)),
            Some(("annotations", key)) if is_key(key) => Some(Self::Annotation(key)),
            _ => (name == "node.name").then_some(Self::Name),
        }
    }
}

/// The text with its variables filled in, and their values by name.
pub fn expand(
    template: &[u8],
    value_of: impl Fn(Variable) -> Option<String>,
) -> Result<(String, BTreeMap<String, String>), TemplateError> {
    let text = str::from_utf8(template).map_err(|_| TemplateError::NotText)?;
    let (mut filled, mut values, mut rest) = (String::new(), BTreeMap::new(), text);
    while let Some(start) = rest.find("{{") {
        let inner = rest[start + 2..].trim_start_matches(' ');
        if !inner.starts_with(PREFIX) {
            filled += &rest[..=start];
            rest = &rest[start + 1..];
            continue;
        }
        let line = || text[..text.len() - inner.len()].split('\n').count();
        let (name, after) = inner.split_once("}}").unwrap_or_default();
        let name = name.trim_end_matches(' ');
        let variable = Variable::named(name).ok_or_else(|| TemplateError::Unknown(line()))?;
        let shown = || printable(&shortened(name, LONGEST_NAME));
        let value = value_of(variable).ok_or_else(|| TemplateError::Missing(shown()))?;
        if value.contains(char::is_control) {
            return Err(TemplateError::NotOneLine(shown()));
        }
        filled.extend([&rest[..start], &value]);
        if filled.len() > MAX_CONTENTS {
            return Err(TemplateError::TooLarge);
        }
        values.insert(name.into(), value);
        rest = after;
    }
    Ok((filled + rest, values))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_nodes_variables_are_filled_in_and_each_stays_text() {
        let value_of = |variable: Variable| match variable {
            Variable::Name => Some("n".into()),
            Variable::Label("a.b/c") => Some("{{ node.name }}".into()),
            Variable::Annotation("lines") => Some("a\nb".into()),
            _ => None,
        };
        let missing = TemplateError::Missing("node.addresses.ExternalIP".into());
        let lines = TemplateError::NotOneLine("node.annotations.lines".into());
        for (template, expected) in [
            ("é{{node.name}} {{{ node.name }}}", Ok("én {n}")),
            ("{{ .Values }} {{", Ok("{{ .Values }} {{")),
            ("{{ node.labels.a.b/c }}", Ok("{{ node.name }}")),
            ("{{ node.addresses.ExternalIP }}", Err(missing)),
            ("{{ node.annotations.lines }}", Err(lines)),
            ("\n{{ node.nam }}", Err(TemplateError::Unknown(2))),
            ("{{ node.name", Err(TemplateError::Unknown(1))),
        ] {
            let filled = expand(template.as_bytes(), value_of).map(|filled| filled.0);
            assert_eq!(filled, expected.map(String::from), "{template}");
        }
    }
}
