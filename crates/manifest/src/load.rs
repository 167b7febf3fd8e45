//! Turns the files of one command into documents, within limits on all of them together.
//!
//! A limit on each file is not enough: an archive or a folder of links can hold any number of them.
//! The caller finds and opens the files. Every format ends as [`Document`]s, which is all that the
//! rest of this crate knows of it.

mod butane;
mod kind;
pub mod kustomization;
pub mod must_gather;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::ops::ControlFlow;

use millwright_butane::is_butane;
use millwright_yaml::{self as yaml, Document, Error, UNREADABLE};

pub use self::butane::Sources;
pub use self::kind::is_validated;
use crate::{Diagnostic, Diagnostics};

/// The code of an input with no object at all, as a build that failed leaves.
pub const EMPTY: &str = "empty";
/// The code of an input that is too large as a whole, and so has not been checked.
pub const OVER_LIMIT: &str = "over-limit";
/// The code of a MachineConfig that differs from the Butane config that it was made from.
pub const STALE_OUTPUT: &str = "stale-output";
/// The code of a kustomization that cannot be built.
pub const KUSTOMIZATION: &str = "kustomization";

/// The limits count bytes of memory, as [`Document::weight`] estimates them.
const MAX_PARSED: usize = 3 << 30;
/// Checking manifests takes about twice as much again.
const MAX_MANIFESTS: usize = 256 << 20;
const MAX_STATE: usize = 512 << 20;

/// How a file came to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// It was asked for by name, so it must be a manifest.
    Named,
    /// It was found in a folder or an archive, which also hold Helm values, CI settings and the like.
    Found,
}

/// What some files hold.
#[derive(Default)]
pub struct Manifests {
    /// The objects of the kinds that are read.
    pub documents: Vec<Document>,
    /// How many others there are.
    pub skipped: usize,
    /// Those others, if they were asked for.
    pub others: Vec<Document>,
    /// What is wrong with the files.
    pub diagnostics: Diagnostics,
    /// By file, for excerpts.
    texts: BTreeMap<String, String>,
}

impl From<Vec<Document>> for Manifests {
    fn from(documents: Vec<Document>) -> Self {
        Self {
            documents,
            ..Self::default()
        }
    }
}

impl Manifests {
    /// Gives each its excerpt. They must be sorted.
    pub(crate) fn quote(&self, diagnostics: &mut [Diagnostic]) {
        for of_file in diagnostics.chunk_by_mut(|a, b| a.file == b.file) {
            let text = self.texts.get(&of_file[0].file).map_or("", String::as_str);
            let mut lines = (1..).map(Some).zip(yaml::lines(text)).peekable();
            for diagnostic in of_file {
                let wanted = diagnostic.line;
                while lines.next_if(|(number, _)| *number < wanted).is_some() {}
                if let Some((_, line)) = lines.peek().filter(|(number, _)| *number == wanted) {
                    diagnostic.quote(line);
                }
            }
        }
    }
}

/// Reads files one after the other.
#[derive(Default)]
pub struct Loader {
    manifests: Manifests,
    sources: Option<Box<dyn Sources>>,
    keeps_others: bool,
    held: usize,
    parsed: usize,
    is_over_limit: bool,
}

impl Loader {
    /// One that reads Butane configs too. It may keep the objects of other people's kinds.
    pub fn new(sources: Box<dyn Sources>, keeps_others: bool) -> Self {
        Self {
            sources: Some(sources),
            keeps_others,
            ..Self::default()
        }
    }

    /// Forgets the files that have turned out to be contents of a config, and no manifests.
    pub fn forget(&mut self, files: &BTreeSet<String>) {
        let manifests = &mut self.manifests;
        for documents in [&mut manifests.documents, &mut manifests.others] {
            documents.retain(|document| !files.contains(document.file()));
        }
        let found = std::mem::take(&mut manifests.diagnostics).into_iter();
        found
            .filter(|problem| problem.code == OVER_LIMIT || !files.contains(&problem.file))
            .for_each(|problem| manifests.diagnostics.push(problem));
    }

    /// The problems so far, to which the caller may add those of finding the files.
    pub fn diagnostics(&mut self) -> &mut Diagnostics {
        &mut self.manifests.diagnostics
    }

    /// Whether a limit has been passed and reported, so that nothing more is read.
    pub fn is_over_limit(&self) -> bool {
        self.is_over_limit
    }

    /// Reads a file of manifests whole, and keeps its objects.
    pub fn load(&mut self, file: &str, origin: Origin, reader: io::Result<impl Read>) {
        if self.is_over_limit {
            return;
        }
        let before = (self.manifests.documents.len(), self.diagnostics().len());
        let text = self.text(file, reader).unwrap_or_default();
        let documents = yaml::parse(file, &text).unwrap_or_else(|error| {
            // It may have failed at its very end.
            self.parsed += (32 * text.len()).min(yaml::MAX_BYTES);
            self.diagnostics().error(error);
            Vec::new()
        });
        for document in documents {
            if let Some(document) = self.wanted(document, origin) {
                self.held += document.weight();
                self.manifests.documents.push(document);
            }
            if self.check_limits(file, MAX_MANIFESTS).is_break() {
                break;
            }
        }
        if before != (self.manifests.documents.len(), self.diagnostics().len()) {
            self.held += text.len();
            self.manifests.texts.insert(file.into(), text);
        }
        let _ = self.check_limits(file, MAX_MANIFESTS);
    }

    /// Reads a file of a cluster's state, an object at a time. `keep` takes each, and returns how
    /// many bytes it holds of it.
    pub fn stream(
        &mut self,
        file: &str,
        origin: Origin,
        reader: io::Result<impl Read>,
        mut keep: impl FnMut(Document) -> usize,
    ) {
        if self.is_over_limit {
            return;
        }
        let mut each = |document| {
            if let Some(document) = self.wanted(document, origin) {
                self.held += keep(document);
            }
            self.check_limits(file, MAX_STATE)
        };
        let reader = reader.map_err(|error| Error::in_file(UNREADABLE, file, error));
        let mut bytes = 0;
        let read = reader.and_then(|reader| {
            let mut counted = reader.take(u64::MAX);
            let read = yaml::stream(file, &mut counted, &mut each);
            bytes = (u64::MAX - counted.limit()) as usize;
            read
        });
        if let Err(error) = read {
            self.parsed += (32 * bytes).min(yaml::MAX_BYTES);
            self.diagnostics().error(error);
        }
        self.parsed += bytes;
        let _ = self.check_limits(file, MAX_STATE);
    }

    /// What has been loaded. Past a limit that is no object, since what a part of the input lacks
    /// is no fault of the whole.
    pub fn finish(mut self) -> Manifests {
        if self.is_over_limit {
            self.manifests.documents.clear();
        } else {
            butane::drop_outputs(&mut self.manifests);
        }
        self.manifests
    }

    fn text(&mut self, file: &str, reader: io::Result<impl Read>) -> Option<String> {
        let bytes = reader.and_then(yaml::read_bounded);
        self.parsed += bytes.as_ref().map_or(0, Vec::len);
        bytes
            .map_err(|error| Error::in_file(UNREADABLE, file, error))
            .and_then(|bytes| yaml::text(file, &bytes).map(String::from))
            .map_err(|error| self.diagnostics().error(error))
            .ok()
    }

    fn wanted(&mut self, document: Document, origin: Origin) -> Option<Document> {
        self.parsed += document.weight();
        let found = &mut self.manifests.diagnostics;
        if let Some(sources) = self.sources.as_deref().filter(|_| is_butane(&document)) {
            // Each may have read local files up to its own limit, even one that is refused.
            self.parsed += sources.take_bytes_read();
            return butane::translate(&document, sources, found);
        }
        if kustomization::is_one(&document) {
            let message = "is a kustomization, which is built only as a folder on disk";
            found.error(document.error(KUSTOMIZATION, "", message));
        } else if document.kind().is_none() {
            kind::report_missing(&document, origin, found);
        } else if kind::is_read(&document, found) {
            return Some(document);
        } else {
            self.manifests.skipped += 1;
            if self.keeps_others {
                self.held += document.weight();
                self.manifests.others.push(document);
            }
        }
        None
    }

    fn check_limits(&mut self, file: &str, max_held: usize) -> ControlFlow<()> {
        let limits = [(self.held, max_held), (self.parsed, MAX_PARSED)];
        let Some((_, limit)) = limits.into_iter().find(|(used, limit)| used > limit) else {
            return ControlFlow::Continue(());
        };
        if !std::mem::replace(&mut self.is_over_limit, true) {
            let message = format!(
                "takes the input past its limit of {} MiB once parsed; give fewer files at a time",
                limit >> 20
            );
            let error = Error::in_file(OVER_LIMIT, file, message);
            self.diagnostics().error(error);
        }
        ControlFlow::Break(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_that_are_each_small_are_refused_together_and_the_rest_is_not_read() {
        let mut loader = Loader {
            held: MAX_MANIFESTS - (1 << 20),
            ..Loader::default()
        };
        let mut load = |kind: &str| {
            let items = "{},".repeat(4000);
            let text = format!("{{apiVersion: v1, kind: {kind}, a: [{items}]}}");
            loader.load("f", Origin::Found, Ok(text.as_bytes()));
            loader.is_over_limit()
        };
        let kinds = ["Service", "Service", "Service", "Secret", "Secret"];
        assert_eq!(kinds.map(&mut load), [false; 5]);
        assert_eq!(["Secret", "["].map(&mut load), [true; 2]);
        let manifests = loader.finish();
        let codes = Vec::from_iter(manifests.diagnostics.iter().map(|error| error.code));
        assert_eq!((manifests.documents.len(), codes), (0, vec![OVER_LIMIT]));
    }

    #[test]
    fn a_dump_that_never_ends_is_read_only_up_to_the_limit() {
        let (mut loader, mut kept) = (Loader::default(), 0);
        let start = format!("items:\n{}", "- {apiVersion: v1, kind: Node}\n".repeat(9));
        let endless = start.as_bytes().chain(io::repeat(b'\n'));
        loader.stream("f", Origin::Named, Ok(endless), |_| {
            kept += 1;
            MAX_STATE / 2
        });
        let codes = Vec::from_iter(loader.diagnostics().iter().map(|error| error.code));
        assert_eq!((kept, codes), (3, vec![OVER_LIMIT]));
    }
}
