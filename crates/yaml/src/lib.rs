//! Reads YAML and JSON to the same objects as kubectl does, and writes YAML.
//!
//! Reading stops as soon as the input passes a limit. An error gives file, line and field, never
//! quotes a value, and is safe to print.

mod builder;
mod document;
mod invisible;
mod lines;
mod scalar;
mod source;
#[cfg(test)]
mod tests;
mod write;

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::io::{self, Read};
use std::ops::ControlFlow;

use millwright_api::text::{self, printable};

use self::builder::{Builder, Limits};
pub use self::document::{Decoded, Document};
pub use self::invisible::name_character;

/// The most bytes in one file, or in one object of a [stream].
pub const MAX_BYTES: usize = 64 << 20;
/// The code of a file that cannot be opened or parsed.
pub const UNREADABLE: &str = "unreadable";

/// Something wrong at a place in a file. It serves for warnings too.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Error {
    /// The file's name, as it was given. It is empty if the error is in no one file.
    pub file: String,
    /// The line, from 1; `None` for the file as a whole.
    pub line: Option<usize>,
    /// A stable name for its kind, such as `wrong-type`.
    pub code: &'static str,
    /// The field, such as `spec.fips`; empty if there is none.
    pub field: String,
    /// What is wrong.
    pub message: String,
}

impl Error {
    /// An error of a file as a whole.
    pub fn in_file(code: &'static str, file: &str, message: impl ToString) -> Self {
        Self {
            file: file.into(),
            line: None,
            code,
            field: String::new(),
            message: message.to_string(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = format!("{}{line}", self.file);
        let mut parts = vec![&*place, &self.field, &self.message];
        parts.retain(|part| !part.is_empty());
        f.write_str(&printable(&parts.join(": ")))
    }
}

/// Why a file cannot be parsed.
#[derive(Debug, thiserror::Error)]
enum ParseError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("is not {0} text")]
    Encoding(&'static str),
    #[error("invalid YAML: {0}")]
    Syntax(String),
    #[error(
        "has the character {}, which YAML does not take for a space; type a plain space or delete it",
        name_character(*.0)
    )]
    InvisibleCharacter(char),
    #[error("a key must be text; is this a template that was not filled in?")]
    KeyIsNotText,
    #[error("`<<` takes an object or a list of objects")]
    InvalidMerge,
    #[error("!!binary must be text in base64")]
    InvalidBinary,
    #[error("an alias refers to what contains it")]
    RecursiveAlias,
    #[error("{subject} passes the limit of {limit} {unit}")]
    OverLimit {
        subject: &'static str,
        limit: usize,
        unit: &'static str,
    },
    #[error(
        "aliases expand past the limit of {} keys and values or {} MiB",
        builder::MAX_ALIASED.nodes,
        builder::MAX_ALIASED.bytes >> 20
    )]
    AliasesOverLimit,
}

impl ParseError {
    fn at(&self, file: &str, line: usize) -> Error {
        Error {
            line: Some(line).filter(|_| !matches!(self, Self::Io(_))),
            ..Error::in_file(UNREADABLE, file, self)
        }
    }
}

/// The objects in a file. Lists are unpacked, and empty documents are left out.
pub fn read(file: &str, bytes: &[u8]) -> Result<Vec<Document>, Error> {
    parse(file, &text(file, bytes)?)
}

/// Like [`read`], for the [`text`] of a file.
pub fn parse(file: &str, text: &str) -> Result<Vec<Document>, Error> {
    let mut documents = Vec::new();
    let mut keep = |document| {
        documents.push(document);
        ControlFlow::Continue(())
    };
    let built = Builder::new(file, Limits::PerFile, &mut keep).read(&mut text.chars().map(Ok));
    built.map_err(|(line, error)| {
        let is_syntax = matches!(error, ParseError::Syntax(_));
        match invisible::cause(text, line).filter(|_| is_syntax) {
            Some((line, cause)) => {
                let mut located = cause.at(file, line);
                located.message += &format!(" ({error})");
                located
            }
            None => error.at(file, line),
        }
    })?;
    Ok(documents)
}

/// Hands over each object of a dump as soon as it has been read, until `each` says to stop.
///
/// Only one object is in memory at a time, so the limits on size hold for each object and not for
/// the file. Those before an error have been handed over already.
pub fn stream(
    file: &str,
    reader: &mut dyn Read,
    each: &mut dyn FnMut(Document) -> ControlFlow<()>,
) -> Result<(), Error> {
    let bytes = Cell::new(0);
    let mut characters = source::Decoder::new(reader, &bytes);
    let built = Builder::new(file, Limits::PerObject(&bytes), each).read(&mut characters);
    built.map_err(|(line, error)| error.at(file, line))
}

/// The text of a file: UTF-8, or what its byte order mark says. The mark is left out.
pub fn text<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    if bytes.len() > MAX_BYTES {
        let message = format!("is larger than the limit of {} MiB", MAX_BYTES >> 20);
        return Err(Error::in_file(UNREADABLE, file, message));
    }
    text::decode(bytes).map_err(|error| Error {
        line: Some(error.line),
        ..Error::in_file(UNREADABLE, file, error)
    })
}

/// Reads just enough to tell that a file is too large, since a pipe may never end.
pub fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    bytes.shrink_to_fit();
    Ok(bytes)
}

/// The lines of a text without their ends. As in YAML, a line ends in LF, CR LF or CR alone.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split('\r'))
}

/// Why an object cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("cannot be written as YAML")]
pub struct WriteError(#[from] serde_json::Error);

/// An object as one YAML document, which kubectl and [`read`] read back the same.
pub fn to_yaml(object: &impl serde::Serialize) -> Result<String, WriteError> {
    Ok(write::document(&serde_json::to_value(object)?, false))
}

/// The same for a file that people will edit: names and paths come first, and modes are octal.
pub fn to_readable_yaml(value: &serde_json::Value) -> String {
    write::document(value, true)
}
