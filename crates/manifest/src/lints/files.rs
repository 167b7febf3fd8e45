//! Lints of the files that a MachineConfig writes.

use millwright_render::effect::Kind;

use super::ignition::{At, values};
use super::{Findings, Objects};

pub(super) fn invalid_toml(objects: &Objects, findings: &mut Findings) {
    for config in objects.configs {
        let effect = objects.effects.get(config.document.name());
        for At { field, value } in values(&config.document, "storage.files.path") {
            let path = value.as_str().filter(|path| is_runtime_toml(path));
            let file = effect
                .zip(path)
                .and_then(|(effect, path)| effect.paths.get(path));
            let Some(Kind::File { contents, .. }) = file.map(|file| &file.kind) else {
                continue;
            };
            // The parser's own message quotes the line, which may hold a secret.
            let text = String::from_utf8_lossy(&contents.0);
            let has_placeholder = text.contains("${") || text.contains("{{");
            if let Some(error) = text
                .parse::<toml::Table>()
                .err()
                .filter(|_| !has_placeholder)
            {
                let before = text.bytes().take(error.span().map_or(0, |span| span.start));
                let line = 1 + before.filter(|byte| *byte == b'\n').count();
                let message = format!("is that of a TOML file, and its line {line} is not TOML");
                findings.add(&config.document, &field, message);
            }
        }
    }
}

fn is_runtime_toml(path: &str) -> bool {
    let is = |folder, suffix| path.starts_with(folder) && path.ends_with(suffix);
    is("/etc/containerd/", ".toml")
        || is("/etc/containers/registries.conf", ".conf")
        || path.starts_with("/etc/crio/crio.conf.d/")
        || path == "/etc/crio/crio.conf"
}

pub(super) fn read_only_paths(objects: &Objects, findings: &mut Findings) {
    for config in objects.configs {
        for kind in ["files", "directories", "links"] {
            for At { field, value } in values(&config.document, &format!("storage.{kind}.path")) {
                let path = std::path::Path::new(value.as_str().unwrap_or_default());
                if path.starts_with("/usr") && !path.starts_with("/usr/local") {
                    let message =
                        "is under /usr, so a node with an image-based OS refuses the config";
                    findings.add(&config.document, &field, message);
                }
            }
        }
    }
}
