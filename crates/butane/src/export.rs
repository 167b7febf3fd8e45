//! From a MachineConfig to a Butane config with the same effect, whose files can be read.

use millwright_api::keys::{ROLE, URGENT};
use millwright_api::{MachineConfig, MachineConfigSpec};
use millwright_ignition::{Budget, Config, Resource, Version};
use millwright_render::MAX_CONTENTS;
use serde_json::{Value, json};

use crate::keys::snake_case;
use crate::translate::each;

/// A Butane config.
pub struct Export {
    /// Its text.
    pub source: String,
    /// The files that it names as `local`.
    pub files: Vec<LocalFile>,
    /// Whether only millwright reads it, as it has what OpenShift cannot apply.
    pub exceeds_openshift: bool,
}

/// A file beside a Butane config.
pub struct LocalFile {
    /// Its path from the config's folder.
    pub path: String,
    /// Its bytes.
    pub contents: Vec<u8>,
    /// Whether not every user of a node may read it.
    pub is_private: bool,
}

/// Why a config stays a MachineConfig.
#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    /// It sets this, which Butane has no key for.
    #[error("Butane cannot say {0}")]
    Inexpressible(&'static str),
    /// It is of no pool by its role.
    #[error("Butane needs the label {ROLE}")]
    NoRole,
    /// Its Ignition config has errors.
    #[error(transparent)]
    Invalid(#[from] millwright_ignition::Issues),
    /// Its contents do not decode.
    #[error(transparent)]
    Contents(#[from] millwright_ignition::ContentError),
}

/// With `has_folder`, each file's contents go to a file of their own. Without, text is inline.
pub fn export(object: &MachineConfig, has_folder: bool) -> Result<Export, ExportError> {
    let name = object.metadata.name.as_deref().unwrap_or_default();
    let mut labels = object.metadata.labels.clone().unwrap_or_default();
    labels.get(ROLE).ok_or(ExportError::NoRole)?;
    labels.extend(object.is_urgent().then(|| (URGENT.into(), "true".into())));
    let os = os(&object.spec)?;
    let document = object
        .spec
        .config
        .as_ref()
        .filter(|config| !config.is_null());
    let parsed = document.map(millwright_ignition::parse).transpose()?;
    let config = parsed.map(|parsed| parsed.config).unwrap_or_default();
    let mut source = config.to_usual_spec()?;
    let version = match source["ignition"]["version"].take() {
        spec if spec == Version::V3_4.to_string() => "4.14.0",
        spec if spec == Version::V3_5.to_string() => "4.19.0",
        _ => {
            return Err(ExportError::Inexpressible(
                "Ignition spec 3.6 for OpenShift",
            ));
        }
    };
    if source["ignition"]
        .as_object()
        .is_some_and(|members| members.len() == 1)
    {
        source["ignition"].take();
    }

    let (mut files, mut budget) = (Vec::new(), Budget::new(MAX_CONTENTS));
    for (file, (_, entry)) in
        (config.storage.files.iter()).zip(each(&mut source, "storage.files[]"))
    {
        let Some(contents) = file.contents.bytes(&mut budget)? else {
            continue;
        };
        if has_folder {
            let path = format!("{name}{}", file.path);
            entry["contents"] = json!({"local": path});
            let is_private = file.mode.is_some_and(|mode| mode & 0o004 == 0);
            files.push(LocalFile {
                path,
                contents,
                is_private,
            });
        } else if let Ok(text) = String::from_utf8(contents) {
            entry["contents"] = json!({"inline": text});
        }
    }
    source["openshift"] = os;
    let mut source = with_butanes_keys(source);
    source["variant"] = json!("openshift");
    source["version"] = json!(version);
    source["metadata"] = json!({"name": name, "labels": labels});
    Ok(Export {
        source: millwright_yaml::to_readable_yaml(&source),
        files,
        exceeds_openshift: exceeds_openshift(&config),
    })
}

fn os(spec: &MachineConfigSpec) -> Result<Value, ExportError> {
    let is_set = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    if is_set(&spec.os_image_url) {
        return Err(ExportError::Inexpressible("osImageURL"));
    }
    if is_set(&spec.base_os_extensions_container_image) {
        return Err(ExportError::Inexpressible("baseOSExtensionsContainerImage"));
    }
    let fields = [
        ("extensions", json!(spec.extensions)),
        ("fips", json!(spec.fips)),
        ("kernelArguments", json!(spec.kernel_arguments)),
        ("kernelType", json!(spec.kernel_type)),
    ];
    let unset = [Value::Null, json!([]), json!(""), json!(false)];
    let set = Vec::from_iter(
        fields
            .into_iter()
            .filter(|(_, value)| !unset.contains(value)),
    );
    Ok(if set.is_empty() {
        Value::Null
    } else {
        Value::from_iter(set)
    })
}

fn with_butanes_keys(value: Value) -> Value {
    match value {
        Value::Object(members) => (members.into_iter())
            .filter(|(_, member)| !member.is_null())
            .map(|(key, member)| (snake_case(&key), with_butanes_keys(member)))
            .collect(),
        Value::Array(items) => items.into_iter().map(with_butanes_keys).collect(),
        other => other,
    }
}

fn exceeds_openshift(config: &Config) -> bool {
    let (storage, passwd) = (&config.storage, &config.passwd);
    let is_fetched = |contents: &Resource| contents.is_remote();
    !(storage.directories.is_empty() && storage.links.is_empty() && passwd.groups.is_empty())
        || config.kernel_arguments != Default::default()
        || passwd.users.iter().any(|user| user.name != "core")
        || (storage.files.iter()).any(|file| !file.append.is_empty() || is_fetched(&file.contents))
}
