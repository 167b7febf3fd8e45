//! What `kubectl apply` and `kubectl delete` would make of a state.

use kube::ResourceExt;
use millwright_api::{MachineConfig, MachineConfigPool, config, keys};
use millwright_manifest::offline::Regenerated;
use millwright_yaml::Document;
use serde_json::{Value, json};

use crate::State;
use crate::state::{key, key_of};
use millwright_api::kinds::Kind;

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

impl State {
    /// Applies a manifest. What it leaves out goes only if an earlier manifest had set it.
    pub fn apply(&mut self, manifest: Document) {
        let Some(old) = self.stored(&manifest) else {
            self.add(manifest);
            return;
        };
        let mut merged = applied(&old, &manifest);
        // What a budget has to spare is not known until its controller has counted again.
        if old.kind() == Some("PodDisruptionBudget") && merged["spec"] != old.value()["spec"] {
            merged["status"] = Value::Null;
        }
        self.add(manifest.with_value(merged));
    }

    /// The object that a manifest names.
    pub(crate) fn stored(&self, manifest: &Document) -> Option<Document> {
        Some(self.objects.get(&key(manifest)?)?.copy())
    }

    /// Whether the config of this name is one that the controller generates, and puts back.
    pub fn is_generated(&self, name: &str) -> bool {
        let config = self.get(Kind::MachineConfig, name);
        config.is_some_and(|config| is_generated(&config))
    }

    /// Whether the controller would undo a manifest, as it is that of a generated config.
    pub fn would_undo(&self, manifest: &Document) -> bool {
        manifest.is::<MachineConfig>()
            && (self.is_generated(manifest.name()) || is_generated(manifest))
    }

    /// Whether applying a manifest would change nothing that matters.
    pub fn has_already(&self, manifest: &Document) -> bool {
        let old = self.stored(manifest);
        let mut labels = manifest.value()["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten();
        let body = |object: &Value| ["spec", "data"].map(|key| object[key].clone());
        old.is_some_and(|old| {
            // Tools add labels and annotations of their own.
            labels.all(|(key, value)| old.value()["metadata"]["labels"][key] == *value)
                && body(&applied(&old, manifest)) == body(old.value())
        })
    }

    /// Deletes an object. Returns whether there was one.
    pub fn delete(&mut self, kind: Kind, name: &str) -> bool {
        let before = self.objects.len();
        // OpenShift names the configs that it has generated from an object in its finalizers.
        let finalizers = self
            .get(kind, name)
            .map(|object| object.value()["metadata"]["finalizers"].clone());
        for config in finalizers
            .iter()
            .filter_map(Value::as_array)
            .flatten()
            .filter_map(Value::as_str)
        {
            if matches!(kind, Kind::KubeletConfig | Kind::ContainerRuntimeConfig)
                && config.contains("-generated-")
            {
                self.delete(Kind::MachineConfig, config);
            }
        }
        self.objects
            .retain(|key, _| *key != key_of(kind, &key[2], name));
        self.objects.len() < before
    }

    /// Goes from the configs that were generated `before` to those that are generated `after`.
    /// A stored one stays as it is unless its inputs have changed.
    pub fn regenerate(&mut self, before: &[MachineConfig], after: &[MachineConfig]) {
        let document = |config| Document::new("", json!(config));
        for gone in before.iter().filter(|config| !after.contains(config)) {
            key(&document(gone)).and_then(|key| self.objects.remove(&key));
        }
        for made in after.iter().map(document) {
            if key(&made).is_some_and(|key| !self.objects.contains_key(&key)) {
                self.add(made);
            }
        }
    }

    /// Generates with templates, and puts the result in the place of all that was generated before.
    pub fn generate_release(&mut self, earlier: &Regenerated) -> Regenerated {
        let generated = self.generate(earlier);
        let is_replaced = |config: &MachineConfig| {
            (millwright_generate::is_generated(config) || config.is_from_templates())
                && !generated.kept.contains(&config.name_any())
        };
        for config in Vec::from_iter(self.all::<MachineConfig>().filter(is_replaced)) {
            self.delete(Kind::MachineConfig, &config.name_any());
        }
        let configs = generated.configs.iter().map(|config| json!(config));
        for object in configs.chain(
            generated
                .controller_config
                .iter()
                .map(|config| json!(config)),
        ) {
            self.add(Document::new("", object));
        }
        generated
    }

    /// Whether it has base configs of a release, as a cluster does and a folder of manifests does not.
    pub fn has_release_configs(&self) -> bool {
        self.all::<MachineConfig>()
            .any(|config| config.is_foreign() && !config.is_rendered())
    }

    /// Adds a pool for each role, for a folder of configs that says nothing of pools.
    pub fn imply_pools(&mut self) {
        let roles = Vec::from_iter(
            self.all::<MachineConfig>()
                .filter_map(|config| config.labels().get(keys::ROLE).cloned()),
        );
        roles.iter().for_each(|role| self.add_pool(role));
    }
}

fn is_generated(config: &Document) -> bool {
    let config = config.decode::<MachineConfig>();
    config.is_ok_and(|config| {
        millwright_generate::is_generated(&config.object) || config.object.is_from_templates()
    })
}

fn applied(old: &Document, manifest: &Document) -> Value {
    let mut merged = old.value().clone();
    merge(&mut merged, &last_applied(old), manifest.value());
    merged
}

/// The manifest that an object came from, as far as that can be told.
fn last_applied(old: &Document) -> Value {
    let recorded = old.value()["metadata"]["annotations"][LAST_APPLIED].as_str();
    if let Some(manifest) = recorded.and_then(|text| serde_json::from_str(text).ok()) {
        return manifest;
    }
    // Controllers make these and people patch them. Anything else is written whole.
    let is_shared =
        old.is::<MachineConfigPool>() || old.name() == config::NAME || old.group().is_empty();
    let is_stored =
        !old.text("/metadata/uid").is_empty() || !old.value()["spec"]["configuration"].is_null();
    if is_shared && is_stored {
        return Value::Null;
    }
    json!({"metadata": {"labels": old.value()["metadata"]["labels"]}, "spec": old.value()["spec"]})
}

fn merge(object: &mut Value, last: &Value, new: &Value) {
    let (Value::Object(members), Value::Object(wanted)) = (&mut *object, new) else {
        return object.clone_from(new);
    };
    members.retain(|key, _| wanted.contains_key(key) || last.get(key).is_none());
    for (key, value) in wanted {
        merge(members.entry(key).or_insert(Value::Null), &last[key], value);
    }
}
