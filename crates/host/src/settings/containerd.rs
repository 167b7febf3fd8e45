//! containerd's own config, in whichever of its three formats and files the administrator has it.
//!
//! containerd 1.7 lets an imported file replace a plugin's whole table, so no drop-in can add one
//! key. Each is set in the last file that has the table.

use std::path::{Path, PathBuf};

use millwright_api::node_info::{Runtime, RuntimeName, minor_version};
use millwright_api::paths::{CONTAINERD_HOSTS, REGISTRY_CAS};
use millwright_render::node_settings::registries::Registries;
use millwright_render::node_settings::{REGISTRIES, RUNTIME, value};
use toml::{Table, Value};

use super::{Part, hosts};
use crate::error::{Result, refuse};
use crate::overlay::Overlay;
use crate::refusal::Reason;

const PROGRAMS: [&str; 4] = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin"];

struct Config {
    main: (PathBuf, Table),
    imports: Vec<(PathBuf, Table)>,
}

/// One table of the config, and the file that has it.
struct Section<'a> {
    file: &'a Path,
    root: &'a Table,
    key: Vec<&'a str>,
}

impl Config {
    fn read(overlay: &Overlay, runtime: &Runtime) -> Result<Self> {
        let read = |path: &Path| -> Result<(PathBuf, Table)> {
            let text = overlay.text(path)?.unwrap_or_default();
            let table = text.parse().map_err(|_| Reason::NotEditable(path.into()))?;
            Ok((path.into(), table))
        };
        let main = Path::new(&runtime.config);
        let mut config = Self {
            main: read(main)?,
            imports: Vec::new(),
        };
        let imports = config
            .main
            .1
            .get("imports")
            .and_then(Value::as_array)
            .cloned();
        for import in imports.iter().flatten().filter_map(Value::as_str) {
            let import = main.with_file_name("").join(import);
            let (Some(folder), Some(name)) = (import.parent(), import.file_name()) else {
                continue;
            };
            let pattern = glob::Pattern::new(&name.to_string_lossy()).unwrap_or_default();
            for path in overlay.children(&overlay.follow(folder)?)? {
                if pattern.matches_path(path.file_name().unwrap_or_default().as_ref())
                    && path != main
                {
                    config.imports.push(read(&path)?);
                }
            }
        }
        Ok(config)
    }

    /// The table at a key, which depends on the format of the file.
    fn section<'a>(&'a self, key: impl Fn(i64) -> Vec<&'static str>) -> Section<'a> {
        let stated = |root: &Table| root.get("version").and_then(Value::as_integer);
        let of = |(file, root): &'a (PathBuf, Table), version| Section {
            file,
            root,
            key: key(version),
        };
        // An empty file is about to be given a version.
        let main = stated(&self.main.1).unwrap_or(if self.main.1.is_empty() { 2 } else { 1 });
        // An import that states no format is in whichever its tables show.
        let mut sections = self.imports.iter().flat_map(|import| {
            let versions = stated(&import.1).map_or(vec![3, 2, main], |version| vec![version]);
            versions.into_iter().map(|version| of(import, version))
        });
        let last = sections.rfind(|section| section.get(&[]).is_some());
        last.unwrap_or_else(|| of(&self.main, main))
    }

    /// The CRI plugin's table, or in the third format that of its `part`.
    fn cri(&self, part: &'static str) -> Section<'_> {
        self.section(|version| match version {
            1 => vec!["plugins", "cri"],
            2 => vec!["plugins", "io.containerd.grpc.v1.cri"],
            _ => vec!["plugins", part],
        })
    }

    fn images(&self) -> Section<'_> {
        self.cri("io.containerd.cri.v1.images")
    }
}

impl<'a> Section<'a> {
    fn get(&self, key: &[&str]) -> Option<&'a Value> {
        let mut names = self.key.iter().chain(key);
        let first = self.root.get(*names.next()?)?;
        names.try_fold(first, |value, name| value.get(*name))
    }

    fn text(&self, key: &[&str]) -> Option<&'a str> {
        self.get(key)?.as_str().filter(|text| !text.is_empty())
    }

    fn set(&self, part: &mut Part, key: &[&str], value: &str) -> Result<()> {
        if self.root.is_empty() {
            part.set(self.file, &["version"], 2)?;
        }
        part.set(self.file, &[&self.key, key].concat(), value)
    }
}

/// Whether the config has what containerd refuses beside `config_path`.
pub(crate) fn has_inline_registries(overlay: &Overlay, runtime: &Runtime) -> bool {
    let Ok(config) = Config::read(overlay, runtime) else {
        return false;
    };
    let images = config.images();
    let entries = |name| {
        images
            .get(&["registry", name])
            .and_then(Value::as_table)
            .into_iter()
            .flatten()
    };
    entries("mirrors").next().is_some()
        || entries("configs").any(|entry| entry.1.get("tls").is_some())
}

pub(super) fn add_runtime_settings(part: &mut Part) -> Result<()> {
    let setting = |field| value::<String>(part.effect, &format!("{RUNTIME}{field}"));
    let (level, program) = (setting("logLevel"), setting("defaultRuntime"));
    if part.node.runtime.name != RuntimeName::Containerd {
        return Ok(());
    }
    let config = Config::read(&part.builder.overlay, &part.node.runtime)?;
    if let Some(level) = level {
        config
            .section(|_| vec!["debug"])
            .set(part, &["level"], &level)?;
    }
    let Some(program) = program else {
        return Ok(());
    };
    // The node would stay Ready, and start no pod.
    let overlay = &part.builder.overlay;
    let is_there = |folder: &&str| {
        overlay
            .follow(Path::new(folder).join(&program))
            .and_then(|path| overlay.disk.exists(&path))
            .unwrap_or(false)
    };
    if !PROGRAMS.iter().any(is_there) {
        return refuse(Reason::NoProgram(program));
    }
    let cri = config.cri("io.containerd.cri.v1.runtime");
    let name = cri
        .text(&["containerd", "default_runtime_name"])
        .unwrap_or("runc");
    let key = |rest: &[&'static str]| [&["containerd", "runtimes", name], rest].concat();
    // A runtime's table replaces the default one whole.
    if cri.text(&key(&["runtime_type"])).is_none() {
        cri.set(part, &key(&["runtime_type"]), "io.containerd.runc.v2")?;
    }
    cri.set(part, &key(&["options", "BinaryName"]), &program)
}

pub(super) fn add_registries(part: &mut Part) -> Result<()> {
    let runtime = &part.node.runtime;
    let registries: Registries = value(part.effect, REGISTRIES).unwrap_or_default();
    if runtime.name != RuntimeName::Containerd || runtime.has_inline_registries {
        return Ok(());
    }
    let config = Config::read(&part.builder.overlay, runtime)?;
    let (images, key) = (config.images(), ["registry", "config_path"]);
    let version = minor_version(&runtime.version).unwrap_or_default();
    let default = (version == (2, 0)).then(|| format!("{CONTAINERD_HOSTS}:{REGISTRY_CAS}"));
    let list = images.text(&key).or(default.as_deref());
    let mut folders = Vec::from_iter(list.unwrap_or(CONTAINERD_HOSTS).split(':'));
    // containerd 2.1 takes a list of folders for the name of one:
    // <https://github.com/containerd/containerd/issues/12808>
    if list.is_none() || (version >= (2, 1) && folders.len() > 1) {
        folders.truncate(1);
        images.set(part, &key, &folders.concat())?;
    }
    registries
        .hosts
        .into_iter()
        .try_for_each(|(name, host)| hosts::add(part, &folders, &name, host))
}
