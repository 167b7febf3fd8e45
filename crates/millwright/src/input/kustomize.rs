//! Has the user's `kustomize` or `kubectl` build the kustomizations among some files.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use millwright_api::text::shortened;
use millwright_manifest::Diagnostics;
use millwright_manifest::load::must_gather::Contents;
use millwright_manifest::load::{KUSTOMIZATION, kustomization};
use millwright_render::redact;
use millwright_yaml::{self as yaml, Error};

use super::files::{File, Source, files_in};

const PROGRAMS: [[&str; 2]; 2] = [["kustomize", "build"], ["kubectl", "kustomize"]];
/// What stands for the name of a file, for the output of a build.
const BUILT: &str = "(kustomize)";
const LONGEST_ERROR: usize = 1000;

/// Takes out all the paths that lie in a kustomization, and builds each that no other takes in.
pub(super) fn take_and_build(paths: &mut Vec<PathBuf>, found: &mut Diagnostics) -> Vec<File> {
    let is_one = |path: &&PathBuf| kustomization::has_name(&path.to_string_lossy());
    let all = Vec::from_iter(paths.iter().filter(is_one).cloned());
    let folders = BTreeSet::from_iter(all.iter().filter_map(|path| path.parent()));
    let mut taken_in = BTreeSet::new();
    for path in &all {
        // kustomize says what is wrong with one that cannot be read.
        let bytes = File::named(path).bytes().unwrap_or_default();
        for document in yaml::read("", &bytes).unwrap_or_default() {
            let own = (document.kind() == Some("Component")).then_some(".");
            let parts = kustomization::parts(&document).chain(own);
            let parts = parts.filter_map(|part| path.with_file_name(part).canonicalize().ok());
            taken_in.extend(parts);
        }
    }
    paths.retain(|path| !path.ancestors().any(|folder| folders.contains(folder)));
    let is_part = |folder: &&Path| {
        let folder = Path::new(".").join(folder).canonicalize();
        folder.is_ok_and(|folder| taken_in.contains(&folder))
    };
    let mut roots = Vec::from_iter(folders.iter().copied().filter(|folder| !is_part(folder)));
    // In a cycle each is a part, and kustomize names that.
    if roots.is_empty() {
        roots.extend(folders.first());
    }
    let built = |folder: &Path| {
        let name = folder.join(BUILT).to_string_lossy().into_owned();
        match build(folder) {
            Ok(bytes) => return Some(File::found(name, Contents::Manifests, Source::Built(bytes))),
            Err(error) => found.error(Error::in_file(KUSTOMIZATION, &name, error)),
        }
        None
    };
    roots.into_iter().filter_map(built).collect()
}

/// The Butane configs under these paths that were not `found`, as they lie in a kustomization, each
/// with the manifest of the same name beside it.
pub(super) fn butane_pairs(paths: &[PathBuf], found: &[File]) -> Vec<[PathBuf; 2]> {
    if !found.iter().any(|file| file.name.ends_with(BUILT)) {
        return Vec::new();
    }
    let found = BTreeSet::from_iter(found.iter().map(|file| Path::new(&file.name)));
    let folders = paths.iter().filter(|path| path.is_dir());
    let all = folders.flat_map(|folder| files_in(folder, &mut Diagnostics::default()));
    let sources = all.filter(|path| {
        path.extension()
            .is_some_and(|end| end == "bu" || end == "butane")
    });
    let with_output = |source: PathBuf| {
        let outputs = ["yaml", "yml"].map(|end| source.with_extension(end));
        Some([source, outputs.into_iter().find(|path| path.is_file())?])
    };
    sources
        .filter(|source| !found.contains(source.as_path()))
        .filter_map(with_output)
        .collect()
}

fn build(folder: &Path) -> io::Result<Vec<u8>> {
    let start = |[program, verb]: [&str; 2]| {
        let mut command = Command::new(program);
        // With its dot, no name passes for a flag or a URL.
        command.arg(verb).arg(Path::new(".").join(folder));
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.spawn().ok()
    };
    let child = PROGRAMS.into_iter().find_map(start);
    let mut child =
        child.ok_or_else(|| io::Error::other("needs kustomize or kubectl on the PATH"))?;
    let (output, errors) = (child.stdout.take(), child.stderr.take());
    let (output, errors) = std::thread::scope(|scope| {
        let errors = scope.spawn(|| errors.map(yaml::read_bounded));
        (output.map(yaml::read_bounded), errors.join())
    });
    // Output past the limit is refused when it is read.
    let output = output.transpose()?.unwrap_or_default();
    if child.wait()?.success() || output.len() > yaml::MAX_BYTES {
        return Ok(output);
    }
    let errors = errors.ok().flatten().transpose()?.unwrap_or_default();
    let errors = String::from_utf8_lossy(&errors);
    let cause = errors.lines().filter(|line| !line.starts_with("# Warning"));
    let cause = redact::message(&shortened(&Vec::from_iter(cause).join(" "), LONGEST_ERROR));
    Err(io::Error::other(format!("cannot be built: {cause}")))
}
