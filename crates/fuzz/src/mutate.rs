//! Changes one value of a JSON document. Changing bytes would seldom get past the JSON parser.

use fastrand::Rng;
use serde_json::{Value, json};

pub(crate) fn json(bytes: &[u8], seed: u32) -> Option<Vec<u8>> {
    let mut rng = Rng::with_seed(seed.into());
    let mut document: Value = serde_json::from_slice(bytes).ok()?;
    let other = somewhere(&mut document, &mut rng).clone();
    let chance = rng.u8(..8);
    match (somewhere(&mut document, &mut rng), chance) {
        (place, 0) => *place = other,
        (place, 1) => {
            *place = rng.choice([json!(null), json!(""), json!([]), json!({}), json!(-1)])?
        }
        (Value::String(text), _) => *text = garbled(text),
        (Value::Bool(flag), _) => *flag = !*flag,
        (Value::Number(number), _) => *number = (rng.u64(..) >> rng.u8(..64)).into(),
        (Value::Array(items), 2..5) => items.push(rng.choice(items.iter())?.clone()),
        (Value::Array(items), _) => items.retain(|_| rng.bool()),
        (Value::Object(members), 2..5) => members.extend(other.as_object()?.clone()),
        (Value::Object(members), _) => members.retain(|_, _| rng.u8(..4) > 0),
        (place, _) => *place = other,
    }
    serde_json::to_vec(&document).ok()
}

fn somewhere<'a>(value: &'a mut Value, rng: &mut Rng) -> &'a mut Value {
    let size = value
        .as_array()
        .map(Vec::len)
        .or(value.as_object().map(|it| it.len()));
    let Some(index) = size
        .filter(|it| *it > 0 && rng.u8(..8) > 0)
        .map(|it| rng.usize(..it))
    else {
        return value;
    };
    let child = match value {
        Value::Object(members) => members
            .values_mut()
            .nth(index)
            .expect("the index is in range"),
        items => &mut items[index],
    };
    somewhere(child, rng)
}

/// libFuzzer knows the strings that the code has compared with.
fn garbled(text: &str) -> String {
    let mut bytes = text.as_bytes().to_vec();
    bytes.resize(text.len() + 32, 0);
    let size = libfuzzer_sys::fuzzer_mutate(&mut bytes, text.len(), text.len() + 32);
    String::from_utf8_lossy(&bytes[..size]).into()
}
