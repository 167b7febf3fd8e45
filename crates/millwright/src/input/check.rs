//! Reads manifests to say all that is wrong with them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use millwright_api::manifest::Document;
use millwright_generate::Problem;
use millwright_inspect::{Diagnostic, Severity};

use super::gather::Role;
use super::{Input, Report, files};

/// The objects in some files, and their problems in the order of the files.
pub(crate) struct Checked {
    pub(crate) documents: Vec<Document>,
    pub(crate) diagnostics: Vec<Diagnostic>,
}

pub(crate) fn check(paths: &[PathBuf]) -> Checked {
    let mut report = Report::default();
    let files = files::find(paths, &mut report);
    let (mut documents, mut sources) = (Vec::new(), BTreeMap::new());
    for file in files.iter().filter(|it| it.role == Role::Manifest) {
        let Some(bytes) = file.bytes(&mut report) else {
            continue;
        };
        documents.extend(file.objects(&bytes, &mut report));
        sources.insert(&file.name, bytes);
    }
    let mut diagnostics = diagnose(&documents, report);
    for of_file in diagnostics.chunk_by_mut(|a, b| a.file == b.file) {
        let text = sources
            .get(&of_file[0].file)
            .map(|it| String::from_utf8_lossy(it));
        let lines = Vec::from_iter(text.iter().flat_map(|it| it.lines()));
        of_file.iter_mut().for_each(|it| it.quote(&lines));
    }
    Checked {
        documents,
        diagnostics,
    }
}

/// The problems of objects that were read from no file.
pub(crate) fn check_objects(documents: &[Document]) -> Vec<Diagnostic> {
    diagnose(documents, Report::default())
}

fn diagnose(documents: &[Document], mut report: Report) -> Vec<Diagnostic> {
    let mut input = Input::default();
    documents
        .iter()
        .for_each(|it| input.take(it.clone(), &mut report));
    let (_, generated) = input.generate(None, &mut report);
    let generated = Vec::from_iter(generated.configs.into_iter().map(|it| it.config));
    let mut diagnostics = millwright_inspect::validate(documents, &generated);
    // The reader meets some of the same problems, and knows less of them.
    let place = |it: &Diagnostic, severity| (it.file.clone(), it.line, it.field.clone(), severity);
    let known = diagnostics
        .iter()
        .flat_map(|it| [place(it, it.severity), place(it, Severity::Warning)]);
    let known = BTreeSet::from_iter(known);
    report
        .diagnostics
        .retain(|it| !known.contains(&place(it, it.severity)) && !only_lacks_a_cluster(it));
    diagnostics.append(&mut report.diagnostics);
    diagnostics.sort();
    diagnostics.dedup();
    diagnostics
}

/// A few manifests are not a whole cluster, and that is no fault of theirs.
fn only_lacks_a_cluster(it: &Diagnostic) -> bool {
    it.code == Problem::NO_BASE
        || (it.severity == Severity::Warning && it.message.contains("no Infrastructure"))
}
