//! What a booting machine gets: its pool's Ignition config, and what it needs to join the cluster.
//!
//! The added files have OpenShift's paths and forms, so that either agent can start from them:
//! <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/server/server.go#L49>.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Bytes;
use kube::ResourceExt;
use millwright_api::paths::{FIRST_CONFIG, FIRST_OS_CONFIG};
use millwright_api::{MachineConfig, keys};
use millwright_controllers::Config;
use millwright_ignition::{File, Issues, Unit, Version};
use millwright_reconcile::Cached;
use millwright_render::deferred;
use serde_json::{Value, json};

const KUBECONFIG: &str = "/etc/kubernetes/kubeconfig";
const OPENSHIFTS_FIRST_BOOT: &str = "machine-config-daemon-firstboot.service";
const ANNOTATIONS: &str = "/etc/machine-config-daemon/node-annotations.json";

/// The CAs that are no part of any config, by their paths.
pub(crate) type Certificates = BTreeMap<String, Vec<u8>>;

/// All that a payload is made from, but for the spec.
pub(crate) struct Inputs {
    pub(crate) config: Config,
    pub(crate) certificates: Certificates,
    pub(crate) kubeconfig: Option<Arc<[u8]>>,
    /// It is the same for every payload.
    pub(crate) agent_image: Option<Arc<str>>,
}

impl PartialEq for Inputs {
    fn eq(&self, other: &Self) -> bool {
        self.config.same(&other.config)
            && self.config.object().metadata == other.config.object().metadata
            && (&self.certificates, &self.kubeconfig) == (&other.certificates, &other.kubeconfig)
    }
}

/// The payloads that were last asked for. Machines that boot together share one copy.
#[derive(Default)]
pub(crate) struct PayloadCache(Mutex<Vec<Entry>>);

struct Entry {
    version: Version,
    inputs: Inputs,
    payload: Result<Bytes, Issues>,
}

impl PayloadCache {
    const CAPACITY: usize = 8;

    /// The Ignition config for a client that reads this spec, or why there can be none.
    pub(crate) fn get(&self, version: Version, inputs: Inputs) -> Result<Bytes, Issues> {
        let mut cache = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_match = |entry: &&Entry| entry.version == version && entry.inputs == inputs;
        if let Some(entry) = cache.iter().find(is_match) {
            return entry.payload.clone();
        }
        let Inputs {
            config,
            certificates,
            kubeconfig,
            agent_image,
        } = &inputs;
        let payload = build(
            &config.whole(),
            certificates,
            kubeconfig.as_deref(),
            agent_image.as_deref(),
            version,
        );
        let payload = payload.map(|json| Bytes::from(json.to_string()));
        cache.truncate(Self::CAPACITY - 1);
        cache.insert(
            0,
            Entry {
                version,
                inputs,
                payload: payload.clone(),
            },
        );
        payload
    }
}

fn build(
    rendered: &MachineConfig,
    certificates: &Certificates,
    kubeconfig: Option<&[u8]>,
    agent_image: Option<&str>,
    version: Version,
) -> Result<Value, Issues> {
    let name = rendered.name_any();
    let empty = json!({"ignition": {"version": Version::V3_4.to_string()}});
    let parsed = millwright_ignition::parse(rendered.spec.config.as_ref().unwrap_or(&empty));
    let mut config = parsed?.config;
    overwrite_as_the_agent_does(&mut config);
    // Only a new machine gets this unit, so that no config of a running one changes.
    let units = &mut config.systemd.units;
    if let Some(image) =
        agent_image.filter(|_| units.iter().any(|unit| unit.name == OPENSHIFTS_FIRST_BOOT))
    {
        units.push(Unit {
            name: "millwright-os-update.service".into(),
            enabled: Some(true),
            contents: Some(include_str!("first_boot.service").replace("@IMAGE@", image)),
            ..Unit::default()
        });
    }
    // The agent writes these once the machine has joined.
    let deferred = deferred::left_to_agent(rendered);
    config
        .storage
        .files
        .retain(|file| !deferred.contains(&file.path));

    let mut os_only = rendered.clone();
    os_only.spec.config = Some(empty);
    // RHEL CoreOS stops its boot unless this is `true` or `false`:
    // <https://github.com/coreos/rhel-coreos-config/blob/19bc2e6ecfef2b001c147ed102d583af71ed42ec/overlay.d/05rhcos/usr/lib/dracut/modules.d/40rhcos-fips/rhcos-fips.sh>
    os_only.spec.fips.get_or_insert(false);
    // Ignition sets kernel arguments from 3.3 on. Before that they are the first boot's job:
    // <https://github.com/openshift/machine-config-operator/blob/f313997e0ba83edd79b1d0091e85d6e25c793274/pkg/server/server.go#L215>.
    if version < Version::V3_3 && !config.kernel_arguments.should_exist.is_empty() {
        os_only
            .spec
            .kernel_arguments
            .get_or_insert_default()
            .append(&mut config.kernel_arguments.should_exist);
    }
    let mut annotations =
        json!({keys::CURRENT_CONFIG: name, keys::DESIRED_CONFIG: name, keys::STATE: "Done"});
    if let Some(digests) = rendered.annotations().get(keys::INPUTS) {
        annotations[keys::INPUTS] = json!(digests);
    }
    let json_file =
        |path, value: Value, mode| File::inline(path, value.to_string().as_bytes(), mode);
    let added = [
        Some(json_file(ANNOTATIONS, annotations, 0o644)),
        kubeconfig.map(|text| File::inline(KUBECONFIG, text, 0o600)),
        Some(json_file(FIRST_CONFIG, json!(rendered), 0o600)),
        Some(json_file(FIRST_OS_CONFIG, json!(os_only), 0o600)),
    ];
    let certificates = certificates
        .iter()
        .map(|(path, text)| File::inline(path, text, 0o644));
    for file in added.into_iter().flatten().chain(certificates) {
        config.storage.files.retain(|other| other.path != file.path);
        config.storage.files.push(file);
    }
    config.to_spec(version)
}

/// Makes a first boot give the disk that an update gives. Whatever `overwrite` says, the agent
/// replaces files and links, and keeps what is in a directory.
///
/// Ignition fails the boot on a path that exists without `overwrite`, and with it deletes the path
/// and all beneath:
/// <https://github.com/coreos/ignition/blob/313c86e149fd7321db2c98a1189dd3f51e61594d/internal/exec/stages/files/filesystemEntries.go>.
fn overwrite_as_the_agent_does(config: &mut millwright_ignition::Config) {
    let storage = &mut config.storage;
    for file in &mut storage.files {
        if file.contents.source.is_some() {
            file.overwrite = Some(true);
        }
    }
    for link in &mut storage.links {
        link.overwrite = Some(true);
    }
    for directory in &mut storage.directories {
        directory.overwrite = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn served(spec: Value, version: Version) -> Value {
        let config = MachineConfig::new("a", serde_json::from_value(spec).unwrap());
        build(&config, &Certificates::new(), None, None, version).unwrap()["storage"].take()
    }

    #[test]
    fn our_agent_goes_ahead_of_openshifts_daemon_on_a_machine_that_has_that() {
        for (name, count) in [(OPENSHIFTS_FIRST_BOOT, 2), ("other.service", 1)] {
            let units = json!({"units": [{"name": name, "enabled": true}]});
            let spec = json!({"config": {"ignition": {"version": "3.4.0"}, "systemd": units}});
            let config = MachineConfig::new("a", serde_json::from_value(spec).unwrap());
            let served = build(
                &config,
                &Certificates::new(),
                None,
                Some("r.test/m:1"),
                Version::V3_4,
            )
            .unwrap();
            let units = served["systemd"]["units"].as_array().unwrap();
            assert_eq!(units.len(), count);
            assert_eq!(json!(units).to_string().contains("r.test/m:1"), count == 2);
        }
    }

    #[test]
    fn the_first_boot_is_always_told_whether_to_use_fips() {
        for (spec, expected) in [(json!({}), false), (json!({"fips": true}), true)] {
            let storage = served(spec, Version::V3_4);
            let mut files = storage["files"].as_array().unwrap().iter();
            let file = files.find(|file| file["path"] == FIRST_OS_CONFIG).unwrap();
            let source = file["contents"]["source"].as_str().unwrap();
            let bytes = millwright_ignition::data_url::decode(source).unwrap();
            let config: Value = serde_json::from_slice(&bytes).unwrap();
            assert_eq!(config["spec"]["fips"], expected);
        }
    }

    #[test]
    fn ignition_is_told_to_replace_what_the_agent_replaces_and_no_more() {
        let storage = json!({
            "files": [
                {"path": "/a", "overwrite": false, "contents": {"source": "data:,a"}},
                {"path": "/b", "overwrite": false, "mode": 384},
            ],
            "links": [{"path": "/c", "target": "a"}, {"path": "/d", "target": "a", "overwrite": false}],
            "directories": [{"path": "/e", "overwrite": true}],
        });
        let spec = json!({"config": {"ignition": {"version": "3.4.0"}, "storage": storage}});
        let storage = served(spec, Version::V3_4);
        let overwrites = |list: &str, index: usize| storage[list][index]["overwrite"] == true;
        assert!(overwrites("files", 0) && overwrites("links", 0) && overwrites("links", 1));
        assert!(!overwrites("files", 1) && !overwrites("directories", 0));
    }

    #[test]
    fn a_payload_is_built_again_only_if_an_input_differs() {
        let cache = PayloadCache::default();
        let get = |name: &str, authority: &str, kubeconfig: &str, version| {
            let inputs = Inputs {
                config: MachineConfig::new(name, Default::default()).into(),
                certificates: [("/ca".into(), authority.into())].into(),
                kubeconfig: Some(kubeconfig.as_bytes().into()),
                agent_image: None,
            };
            cache.get(version, inputs).unwrap()
        };
        let first = get("a", "a", "a", Version::V3_4);
        assert_ne!(first, get("b", "a", "a", Version::V3_4));
        assert_ne!(first, get("a", "b", "a", Version::V3_4));
        assert_ne!(first, get("a", "a", "b", Version::V3_4));
        assert_ne!(first, get("a", "a", "a", Version::V3_5));
        assert_eq!(first.as_ptr(), get("a", "a", "a", Version::V3_4).as_ptr());
    }
}
