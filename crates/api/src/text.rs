//! Text on its way in from a file, and on its way out to a terminal, a log or a status.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

/// Bytes that are not text in the encoding that they claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not {encoding} text")]
pub struct DecodeError {
    encoding: &'static str,
    /// The first line that is not UTF-8, from 1.
    pub line: usize,
}

/// Reads UTF-8, or what a byte order mark says. The mark is left out.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, DecodeError> {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes[mark..]);
    text.ok_or_else(|| {
        let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
        DecodeError {
            encoding: encoding.name(),
            line: valid.split(|byte| *byte == b'\n').count(),
        }
    })
}

/// Drops the byte order mark from text that somebody else has decoded, such as a ConfigMap's.
pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// The text on one line, with whatever could steer a terminal written as an escape.
pub fn printable(text: &str) -> String {
    let mut safe = String::new();
    for char in text.chars() {
        match char {
            ' '..='~' => safe.push(char),
            _ => safe.extend(char.escape_debug()),
        }
    }
    safe
}

/// JSON text in ASCII, as some control characters lie beyond those that JSON must escape.
pub fn printable_json(json: &str) -> String {
    let mut safe = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => safe.push(byte.into()),
            _ => safe += &format!("\\u{unit:04x}"),
        }
    }
    safe
}

/// At most so many bytes of the text.
pub fn shortened(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].into()
}

/// At most `most` of the items, followed by `and N more` if there are others.
pub fn truncated(items: impl IntoIterator<Item: ToString>, most: usize) -> Vec<String> {
    let mut items = items.into_iter();
    let mut shown = Vec::from_iter(items.by_ref().take(most).map(|item| item.to_string()));
    let more = items.count();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown
}

/// The [`truncated`] list as one string.
pub fn first_few(items: impl IntoIterator<Item: ToString>, most: usize, separator: &str) -> String {
    truncated(items, most).join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_says_how_many_it_leaves_out() {
        assert_eq!(first_few(1..=2, 2, ", "), "1, 2");
        assert_eq!(first_few(1..=5, 2, ", "), "1, 2, and 3 more");
    }

    #[test]
    fn the_byte_order_mark_gives_the_encoding() {
        for bytes in [&b"a"[..], b"\xef\xbb\xbfa", b"\xff\xfea\0", b"\xfe\xff\0a"] {
            assert_eq!(decode(bytes).unwrap(), "a");
        }
        assert_eq!(decode(b"a\n\xff").unwrap_err().line, 2);
    }
}
