//! Writes YAML in a subset on which versions 1.1 and 1.2 agree. Lines are never folded, so a data
//! URL can be copied out whole.

use serde_json::Value;

use crate::scalar;

/// The keys that people write first.
const LEADING: [&str; 9] = [
    "apiVersion",
    "kind",
    "variant",
    "name",
    "version",
    "metadata",
    "path",
    "device",
    "mode",
];

/// For people, it has the leading keys first and modes in octal.
pub(crate) fn document(value: &Value, is_for_people: bool) -> String {
    let mut out = String::new();
    node(value, 0, is_for_people, &mut out);
    out
}

/// Writes a value from where the cursor is, which is at the column `indent`, to the end of a line.
fn node(value: &Value, indent: usize, is_for_people: bool, out: &mut String) {
    let margin = |index: usize| " ".repeat(if index == 0 { 0 } else { indent });
    match value {
        Value::Object(members) if !members.is_empty() => {
            let mut members = Vec::from_iter(members);
            let rank = |key: &str| LEADING.iter().position(|leading| *leading == key);
            members
                .sort_by_key(|(key, _)| rank(key).filter(|_| is_for_people).unwrap_or(usize::MAX));
            for (index, (key, value)) in members.into_iter().enumerate() {
                *out += &format!("{}{}:", margin(index), string(key));
                *out += &match value {
                    Value::Object(inner) if !inner.is_empty() => format!("\n{:1$}", "", indent + 2),
                    Value::Array(inner) if !inner.is_empty() => format!("\n{:1$}", "", indent + 2),
                    _ => " ".into(),
                };
                match value.as_u64().filter(|_| is_for_people && key == "mode") {
                    Some(mode) => *out += &format!("0{mode:03o}\n"),
                    None => node(value, indent + 2, is_for_people, out),
                }
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                *out += &format!("{}- ", margin(index));
                node(item, indent + 2, is_for_people, out);
            }
        }
        Value::String(text) if indent > 0 && fits_a_block(text) => block(text, indent, out),
        Value::String(text) => *out += &(string(text) + "\n"),
        _ => *out += &format!("{value}\n"),
    }
}

fn fits_a_block(text: &str) -> bool {
    let ordinary = text
        .bytes()
        .all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t'));
    let ends_simply = !text
        .strip_suffix('\n')
        .unwrap_or(text)
        .ends_with(char::is_whitespace);
    text.contains('\n') && ordinary && ends_simply && !text.starts_with(char::is_whitespace)
}

fn block(text: &str, indent: usize, out: &mut String) {
    *out += if text.ends_with('\n') { "|\n" } else { "|-\n" };
    for line in text.lines() {
        *out += &format!(
            "{:1$}{line}\n",
            "",
            if line.is_empty() { 0 } else { indent }
        );
    }
}

fn string(text: &str) -> String {
    let ordinary = text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_./:;,=+%@".contains(&byte));
    let is_version = text.split('.').count() == 3
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.'))
        && !text.contains("..");
    let starts_a_word = text.starts_with(|char: char| char.is_ascii_alphabetic() || char == '/');
    if ordinary
        && (starts_a_word || is_version)
        && !text.ends_with(':')
        && scalar::resolve(text).is_string()
    {
        return text.into();
    }
    let mut quoted = String::from('"');
    for char in text.chars() {
        match char {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(char.escape_default()),
            ' '..='~' => quoted.push(char),
            _ if char.is_alphanumeric() => quoted.push(char),
            '\0'..='\u{ffff}' => quoted += &format!("\\u{:04x}", u32::from(char)),
            _ => quoted += &format!("\\U{:08x}", u32::from(char)),
        }
    }
    quoted + "\""
}
