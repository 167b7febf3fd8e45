//! Picks pieces out of moto's replies, whose inner elements have no attributes.

/// The text of each element with this name that is not inside another of the same name.
pub(crate) fn all<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    let (open, close) = (format!("<{name}>"), format!("</{name}>"));
    let (mut found, mut starts) = (Vec::new(), Vec::new());
    for (at, _) in text.match_indices('<') {
        if text[at..].starts_with(&open) {
            starts.push(at + open.len());
        } else if text[at..].starts_with(&close) {
            let start = starts.pop().unwrap();
            found.extend(starts.is_empty().then(|| &text[start..at]));
        }
    }
    found
}

/// The text of the first element with this name, or nothing.
pub(crate) fn first<'a>(text: &'a str, name: &str) -> &'a str {
    all(text, name).first().copied().unwrap_or_default()
}
