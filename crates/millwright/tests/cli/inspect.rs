//! The commands that only read, on files.

mod cluster;
mod doctor;
mod gather;
mod plan;
mod sources;
mod status;
mod validate;

use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

/// A folder to run the commands in.
struct Folder(tempfile::TempDir);

struct Run {
    code: i32,
    out: String,
    err: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    fn objects(&self, name: &str, objects: &[Value]) -> &Self {
        let yaml = objects
            .iter()
            .map(|it| millwright_api::manifest::to_yaml(it).unwrap());
        self.write(name, Vec::from_iter(yaml).join("---\n"))
    }

    /// Runs with the file `stdin`, if there is one, on standard input.
    fn run(&self, words: &str) -> Run {
        let input = fs::File::open(self.0.path().join("stdin"));
        let output = Command::new(env!("CARGO_BIN_EXE_millwright"))
            .current_dir(&self.0)
            .args(words.split(' '))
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
    fn transcript(&self, commands: &[&str]) -> String {
        let show = |words: &&str| {
            let Run { code, out, err } = self.run(words);
            format!("$ millwright {words}\n{err}{out}[exit {code}]\n")
        };
        Vec::from_iter(commands.iter().map(show)).join("\n")
    }
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).expect(&self.err)
    }

    /// One field of each item of a list in the JSON output.
    fn column(&self, list: &str, field: &str) -> Vec<String> {
        let text = |item: &Value| item[field].as_str().unwrap().to_owned();
        self.json()[list]
            .as_array()
            .unwrap()
            .iter()
            .map(text)
            .collect()
    }
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    let (namespace, name) = name
        .split_once('/')
        .map_or((None, name), |(a, b)| (Some(a), b));
    (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
    rest["metadata"]["name"] = name.into();
    if let Some(namespace) = namespace {
        rest["metadata"]["namespace"] = namespace.into();
    }
    rest
}

fn mco(kind: &str, name: &str, rest: Value) -> Value {
    object("machineconfiguration.openshift.io/v1", kind, name, rest)
}

fn config(name: &str, role: &str, mut spec: Value) -> Value {
    spec["config"]["ignition"] = json!({"version": "3.4.0"});
    let labels = json!({millwright_api::keys::ROLE: role});
    mco(
        "MachineConfig",
        name,
        json!({"metadata": {"labels": labels}, "spec": spec}),
    )
}

/// The spec of a config that writes these files.
fn files(files: &[(&str, &str)]) -> Value {
    let file = |(path, text): &(&str, &str)| {
        let source = String::from_iter(text.bytes().map(|it| format!("%{it:02X}")));
        json!({"path": path, "contents": {"source": format!("data:,{source}")}})
    };
    json!({"config": {"storage": {"files": Vec::from_iter(files.iter().map(file))}}})
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let folder = Folder::new();
    let completions = folder.run("completions bash").out;
    for command in [
        "validate",
        "plan",
        "status",
        "doctor",
        "explain",
        "completions",
    ] {
        let help = folder.run(&format!("{command} --help")).out;
        let (_, examples) = help.split_once("\nExample").unwrap();
        assert!(
            examples.contains(&format!("millwright {command}")),
            "{help}"
        );
        assert!(completions.contains(&format!("millwright,{command})")));
    }
}
