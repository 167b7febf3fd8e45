//! What a fallback may change: the type of an instance, its subnet and zone, and how it is bought.

use millwright_api::text::printable;
use millwright_provider::FieldError;
use serde_json::{Map, Value};

use crate::decode::{field, is_unset};

const ZONE: &str = "availabilityZone";
const RESERVATION: &str = "capacityReservationId";
const SPOT: &str = "spotMarketOptions";
const MARKET: &str = "marketType";

/// Each field replaces the spec's as a whole, and takes away what would contradict it.
pub(crate) fn apply(spec: &Value, fields: &Map<String, Value>) -> Result<Value, FieldError> {
    let mut spec = spec.as_object().cloned().unwrap_or_default();
    let mut placement = spec.get("placement").and_then(Value::as_object).cloned();
    // A reservation is for one type in one zone.
    spec.remove(RESERVATION);
    if let Some(placement) = placement.as_mut().filter(|_| fields.contains_key("subnet")) {
        placement.remove(ZONE);
    }
    if fields.get(MARKET).is_some_and(|market| market != "Spot") {
        spec.remove(SPOT);
    }
    if fields.contains_key(SPOT) {
        spec.remove(MARKET);
    }
    for (name, value) in fields {
        match (name.as_str(), value) {
            _ if is_unset(value) => {
                return Err(FieldError::invalid(printable(name), "needs a value"));
            }
            ("instanceType" | "subnet" | MARKET | SPOT | RESERVATION, _) => {
                spec.insert(name.clone(), value.clone());
            }
            ("placement", Value::Object(given)) if given.keys().eq([ZONE]) => {
                placement.get_or_insert_default().extend(given.clone());
            }
            _ => {
                let message = format!(
                    "a fallback can set only instanceType, subnet, placement.{ZONE}, {MARKET}, {SPOT} and {RESERVATION}"
                );
                return Err(FieldError::invalid(printable(name), message));
            }
        }
    }
    spec.extend(placement.map(|placement| ("placement".into(), placement.into())));
    let spec = Value::Object(spec);
    let subnet: Option<String> = field(&spec, "subnet.id")?;
    if subnet.is_some() && fields.contains_key("placement") && !fields.contains_key("subnet") {
        let message = "has no effect, since the spec names its subnet by ID; give a subnet";
        return Err(FieldError::invalid(format!("placement.{ZONE}"), message));
    }
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use millwright_api::machine::{Machine, keys};
    use millwright_provider::{Choice, choices};
    use serde_json::json;

    use super::*;
    use crate::{Aws, Market, Spec};

    fn read(list: &str) -> Result<Vec<Choice>, FieldError> {
        let mut machine = Machine::default();
        machine.metadata.annotations = Some([(keys::FALLBACKS.into(), list.into())].into());
        machine.spec.provider_spec.value = json!({
            "ami": {"id": "ami-1"}, "instanceType": "m5.large", "subnet": {"id": "subnet-a"},
            "placement": {"region": "r", ZONE: "a"}, MARKET: "Spot", SPOT: {"maxPrice": "0.1"},
        });
        choices(&Aws, &machine)
    }

    #[test]
    fn each_fallback_changes_the_spec_itself_and_drops_what_contradicts_it() {
        let named = json!({"filters": [{"name": "tag:Name", "values": ["b"]}]});
        let list = json!([
            {"instanceType": "m5a.large"},
            {"subnet": named},
            {"subnet": named, "placement": {ZONE: "c"}},
            {MARKET: "OnDemand"},
        ]);
        let found = Vec::from_iter(read(&list.to_string()).unwrap().iter().map(|choice| {
            assert_eq!(choice.value["placement"]["region"], "r");
            let spec = Spec::read(&choice.value).unwrap();
            let (is_spot, zone) = (
                spec.market() == Market::Spot,
                spec.placement.availability_zone,
            );
            json!([spec.instance_type, spec.subnet.id, zone, is_spot])
        }));
        let expected = [
            json!(["m5.large", "subnet-a", "a", true]),
            json!(["m5a.large", "subnet-a", "a", true]),
            json!(["m5.large", null, null, true]),
            json!(["m5.large", null, "c", true]),
            json!(["m5.large", "subnet-a", "a", false]),
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn a_bad_list_is_refused_with_its_entry_and_field() {
        let long = json!(vec![json!({}); 21]).to_string();
        for (list, said) in [
            ("m5.large", "must be a JSON list of objects"),
            (r#"["m5.large"]"#, "must be a JSON list of objects"),
            (&long, "at most 20"),
            ("[{}]", "fallback 1: sets nothing"),
            (r#"[{"instanceType": ""}]"#, "instanceType: needs a value"),
            (r#"[{"instanceType": 7}]"#, "instanceType: invalid type"),
            (
                r#"[{"instanceType": "a"}, {"ami": {}}]"#,
                "fallback 2: ami:",
            ),
            (r#"[{"placement": {"region": "s"}}]"#, "can set only"),
            (r#"[{"placement": {"availabilityZone": "b"}}]"#, "no effect"),
            (r#"[{"subnet": {"name": "b"}}]"#, "subnet.name"),
            (r#"[{"subnet": "b"}]"#, "subnet: must be an object"),
            (r#"[{"marketType": "CapacityBlock"}]"#, RESERVATION),
        ] {
            let error = read(list).unwrap_err();
            assert!(error.message.contains(said), "{list}: {error}");
        }
    }
}
