//! When a MachineSet's Machines are outdated, and whether it replaces them.

use jiff::SignedDuration;
use kube::ResourceExt;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Machine, MachineSet, MachineSpec, keys};
use crate::validation::{FieldError, IntOrPercent, duration};

/// A Machine must have time to join before it is too old.
const LEAST_AGE: SignedDuration = SignedDuration::from_hours(1);

/// What a set's annotations say of replacement.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Replacement {
    /// How many Machines are replaced at once. It is at least 1.
    pub surge: usize,
    /// The age at which a Machine is outdated.
    pub max_age: Option<SignedDuration>,
}

impl MachineSet {
    /// How it replaces its Machines, or the first annotation that is wrong.
    pub fn replacement(&self) -> Result<Replacement, FieldError> {
        let rolling = |text: &str| (text == "Rolling").then_some(());
        let surge = |text: &str| {
            let surge = match text.strip_suffix('%') {
                Some(share) => IntOrPercent::Percent(share.parse().ok().filter(|n| *n <= 100)?),
                None => IntOrPercent::Int(text.parse().ok()?),
            };
            (surge.of(100) > 0).then_some(surge)
        };
        let age = |text: &str| duration(text).filter(|age| *age >= LEAST_AGE);
        let replicas = usize::try_from(self.spec.replicas.unwrap_or(1)).unwrap_or_default();
        let counts = "a whole number from 1, or a percentage from 1% to 100%";
        self.read(keys::REPLACE, rolling, "Rolling")?;
        Ok(Replacement {
            surge: (self.read(keys::SURGE, surge, counts)?).map_or(1, |n| n.of(replicas).max(1)),
            max_age: self.read(keys::MAX_AGE, age, "a duration from 1h, such as 720h")?,
        })
    }

    /// Whether it asks for replacement, whatever its other annotations are.
    pub fn is_rolling(&self) -> bool {
        self.annotations()
            .get(keys::REPLACE)
            .is_some_and(|value| value == "Rolling")
    }

    /// The annotations of ours that nothing reads where they are.
    pub(super) fn misplaced(&self) -> impl Iterator<Item = FieldError> {
        let (own, template) = ("metadata", "spec.template.metadata");
        let for_nodes = &self.spec.template.spec.metadata.annotations;
        let of_machines = &self.spec.template.metadata.annotations;
        let places = [
            (self.annotations(), own, keys::FALLBACKS, template),
            (
                for_nodes,
                "spec.template.spec.metadata",
                keys::FALLBACKS,
                template,
            ),
            (of_machines, template, keys::REPLACE, own),
            (of_machines, template, keys::SURGE, own),
            (of_machines, template, keys::MAX_AGE, own),
        ];
        let found = places
            .into_iter()
            .filter(|(annotations, _, key, _)| annotations.contains_key(*key));
        found.map(|(_, at, key, right)| {
            FieldError::invalid(
                format!("{at}.annotations[{key}]"),
                format!("has an effect only in {right}.annotations"),
            )
        })
    }

    fn read<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Option<T>,
        rule: &str,
    ) -> Result<Option<T>, FieldError> {
        let parse = |text: &String| {
            let field = format!("metadata.annotations[{key}]");
            parse(text).ok_or_else(|| FieldError::invalid(field, format!("must be {rule}")))
        };
        self.annotations().get(key).map(parse).transpose()
    }

    /// What its Machines carry as [`keys::TEMPLATE_HASH`].
    pub fn template_hash(&self) -> String {
        let mut parts = compared(&self.spec.template.spec).map(|part| part.1);
        parts
            .iter_mut()
            .for_each(serde_json::Value::sort_all_objects);
        hex::encode(&Sha256::digest(json!(parts).to_string())[..8])
    }

    /// The fields in which the Machine differs from the template.
    ///
    /// One that was made from this template differs in none. Otherwise a webhook that changes every
    /// new Machine would have each replaced without end.
    pub fn differences(&self, machine: &Machine) -> Vec<String> {
        let (wanted, actual) = (&self.spec.template.spec, &machine.spec);
        let is_same = (&wanted.provider_spec, &wanted.metadata, &wanted.taints)
            == (&actual.provider_spec, &actual.metadata, &actual.taints);
        if is_same || machine.annotations().get(keys::TEMPLATE_HASH) == Some(&self.template_hash())
        {
            return Vec::new();
        }
        let parts = compared(wanted).into_iter().zip(compared(actual));
        let parts = parts.filter(|(wanted, actual)| wanted != actual);
        Vec::from_iter(parts.map(|(part, _)| part.0.into()))
    }
}

/// Lifecycle hooks are left out, since other controllers put theirs on Machines.
fn compared(spec: &MachineSpec) -> [(&'static str, serde_json::Value); 4] {
    let mut labels = spec.metadata.labels.clone();
    // The provider adds it to a spot Machine.
    labels.remove(keys::INTERRUPTIBLE);
    [
        ("providerSpec", spec.provider_spec.value.clone()),
        ("labels", json!(labels)),
        ("annotations", json!(spec.metadata.annotations)),
        ("taints", json!(spec.taints)),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_annotation_is_read_or_refused_by_its_name() {
        for (key, value, surge) in [
            (keys::REPLACE, "Rolling", Some(1)),
            (keys::REPLACE, "rolling", None),
            (keys::SURGE, "3", Some(3)),
            (keys::SURGE, "25%", Some(2)),
            (keys::SURGE, "1%", Some(1)),
            (keys::SURGE, "0", None),
            (keys::SURGE, "101%", None),
            (keys::SURGE, "-1", None),
            (keys::MAX_AGE, "720h", Some(1)),
            (keys::MAX_AGE, "59m", None),
            (keys::MAX_AGE, "30d", None),
        ] {
            let mut set = MachineSet::default();
            set.spec.replicas = Some(10);
            set.annotations_mut().insert(key.into(), value.into());
            match set.replacement() {
                Ok(replacement) => assert_eq!(Some(replacement.surge), surge, "{value}"),
                Err(error) => assert!(surge.is_none() && error.field.contains(key), "{value}"),
            }
        }
    }

    #[test]
    fn an_annotation_in_the_wrong_place_is_named_with_the_right_one() {
        let mut set = MachineSet::default();
        set.annotations_mut()
            .insert(keys::FALLBACKS.into(), "[]".into());
        let said = Vec::from_iter(set.misplaced().map(|error| error.message));
        assert_eq!(
            said,
            ["has an effect only in spec.template.metadata.annotations"]
        );
    }

    #[test]
    fn the_label_that_a_provider_gives_a_spot_machine_is_no_difference() {
        let mut machine = Machine::default();
        let labels = &mut machine.spec.metadata.labels;
        labels.insert(keys::INTERRUPTIBLE.into(), String::new());
        assert!(MachineSet::default().differences(&machine).is_empty());
    }

    #[test]
    fn a_machine_that_a_webhook_has_changed_is_as_good_as_its_template() {
        let mut set = MachineSet::default();
        set.spec.template.spec.provider_spec.value = json!({"size": 1});
        let mut machine = set.machine();
        machine.spec.provider_spec.value["added"] = json!(true);
        assert!(set.differences(&machine).is_empty());
        set.spec.template.spec.provider_spec.value = json!({"size": 2});
        assert_eq!(set.differences(&machine), ["providerSpec"]);
    }
}
