//! Runs the binary in a temporary folder, where it finds no cluster.

use std::ffi::OsStr;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

/// A folder to run the commands in.
pub(crate) struct Folder(tempfile::TempDir);

pub(crate) struct Run {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Folder {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub(crate) fn objects(&self, name: &str, objects: &[Value]) -> &Self {
        let yaml = objects
            .iter()
            .map(|it| millwright_yaml::to_yaml(it).unwrap());
        self.write(name, Vec::from_iter(yaml).join("---\n"))
    }

    /// Runs with the file `stdin`, if there is one, on standard input.
    pub(crate) fn run(&self, words: &str) -> Run {
        self.run_with_path(words, std::env::var_os("PATH").unwrap())
    }

    pub(crate) fn run_with_path(&self, words: &str, path: impl AsRef<OsStr>) -> Run {
        let input = fs::File::open(self.path("stdin"));
        let output = Command::new(env!("CARGO_BIN_EXE_millwright"))
            .current_dir(&self.0)
            .args(words.split(' '))
            .env("PATH", path)
            .env("KUBECONFIG", "no-kubeconfig")
            .stdin(input.map_or(Stdio::null(), Stdio::from))
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            code: output.status.code().unwrap(),
            out: text(output.stdout),
            err: text(output.stderr),
        }
    }

    /// The commands as a user sees them.
    pub(crate) fn transcript(&self, commands: &[&str]) -> String {
        let show = |words: &&str| {
            let Run { code, out, err } = self.run(words);
            format!("$ millwright {words}\n{err}{out}[exit {code}]\n")
        };
        Vec::from_iter(commands.iter().map(show)).join("\n")
    }
}

impl Run {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).expect(&self.err)
    }

    /// One field of each item of a list in the JSON output.
    pub(crate) fn column(&self, list: &str, field: &str) -> Vec<String> {
        let text = |item: &Value| item[field].as_str().unwrap().to_owned();
        self.json()[list]
            .as_array()
            .unwrap()
            .iter()
            .map(text)
            .collect()
    }
}
