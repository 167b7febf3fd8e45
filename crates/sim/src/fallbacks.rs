//! Machines whose own size the cloud lacks, and what must hold of those that get a fallback.

use millwright_api::machine::keys;
use serde_json::json;

use crate::World;
use crate::api::{Kind, Object, text};
use crate::manifests::provider_spec;

/// Each ends with a size that the cloud has. The zones differ, since a token guards only one.
pub(crate) const LISTS: [&str; 4] = [
    r#"[{"size": "small", "zone": "b"}]"#,
    r#"[{"size": "scarce", "zone": "b"}, {"size": "small", "zone": "c"}]"#,
    r#"[{"size": "huge"}, {"size": "unknown"}, {"size": "large", "zone": "d"}]"#,
    r#"[{"size": "scarce", "zone": "c"}, {"size": "scarce", "zone": "b"}, {"size": "small"}]"#,
];

impl World {
    /// Gives the list to the set's template, with a size that is short, and to every Machine.
    pub(crate) fn offer_fallbacks(&mut self, list: &str) -> Option<()> {
        let annotated = json!({"annotations": {keys::FALLBACKS: list}});
        let machines = self.api.list(Kind::Machine);
        for name in Vec::from_iter(machines.map(|machine| machine.name().to_owned())) {
            let _ = self.patch(Kind::Machine, &name, json!({"metadata": annotated}));
        }
        let mut template = provider_spec(json!({"size": "rare"}));
        template["metadata"] = annotated;
        let patch = json!({"spec": {"template": template}});
        self.patch(Kind::MachineSet, "s", patch).ok().map(drop)
    }

    /// What a running Machine says of its instance that is not so.
    pub(crate) fn misdescribed(&self, machine: &Object) -> Option<String> {
        let is_own = |id: &String| machine.json["spec"]["providerID"] == *id;
        let mut instances = self.cloud.servers.iter().map(|server| &server.instance);
        let instance = instances.find(|instance| is_own(&instance.provider_id))?;
        let label = |key| text(&machine.json["metadata"]["labels"][key]);
        let is_fallback = ["small", "scarce", "large"].contains(&&*instance.instance_type);
        let says = text(&machine.condition(keys::FALLBACK)["message"]);
        let is_true = label(keys::INSTANCE_TYPE) == instance.instance_type
            && label(keys::ZONE) == instance.zone
            && (says.is_empty() || says.contains(&instance.instance_type))
            && (!is_fallback || !says.is_empty());
        (!is_true).then(|| format!("Machine {} does not describe {instance:?}", machine.name()))
    }
}
