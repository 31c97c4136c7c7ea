//! An export's text. It is parsed a record at a time, since a whole thread would take many times its size.

use std::collections::BTreeMap;

use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::base::{Digest, weight};

/// The largest integer that every JSON reader keeps exactly.
pub(crate) const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

/// A document's fields, each as its text.
pub(crate) type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// The [`weight`] of the JSON that an export has inside strings: its definitions, and some records.
///
/// It parses the outer levels, so weigh the document itself first.
pub fn weight_in_strings(document: &[u8]) -> usize {
    let fields: Fields<'_> = serde_json::from_slice(document).unwrap_or_default();
    let definitions = field::<Fields<'_>>(&fields, "definitions").unwrap_or_default().into_values();
    let parts =
        field::<Vec<&RawValue>>(&fields, "records").unwrap_or_default().into_iter().chain(definitions);
    let texts = parts.filter_map(|part| serde_json::from_str::<String>(part.get()).ok());
    texts.map(|text| weight(text.as_bytes()) - text.len()).sum()
}

pub(crate) fn field<'a, T: serde::Deserialize<'a>>(fields: &Fields<'a>, name: &str) -> Option<T> {
    serde_json::from_str(fields.get(name)?.get()).ok()
}

/// Shows damage and careless edits. It is no signature: anyone can work it out.
pub(crate) fn checksum(fields: &Fields<'_>) -> Result<Digest, serde_json::Error> {
    let covered = fields.iter().filter(|(name, _)| !matches!(name.as_str(), "checksum" | "open_holds"));
    let parts = covered.map(|(name, &text)| match serde_json::from_str(text.get()) {
        Ok(records) if name == "records" => (name, Part::Each(records)),
        _ => (name, Part::Whole(Canonical(text))),
    });
    Digest::of_serialized(&parts.collect::<BTreeMap<_, _>>())
}

#[derive(Serialize)]
#[serde(untagged)]
enum Part<'a> {
    Each(Vec<Canonical<'a>>),
    Whole(Canonical<'a>),
}

/// JSON that is written with its keys sorted and its numbers respelled.
#[derive(serde::Deserialize)]
#[serde(transparent)]
struct Canonical<'a>(#[serde(borrow)] &'a RawValue);

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut value = canonical(serde_json::from_str(self.0.get()).map_err(S::Error::custom)?);
        value.sort_all_objects();
        value.serialize(serializer)
    }
}

/// Spells `1.0` as `1`, as JavaScript does with whatever passes through it.
pub(crate) fn canonical(mut value: Value) -> Value {
    match &mut value {
        Value::Number(number) if number.is_f64() => {
            let whole =
                number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= MAX_EXACT_INTEGER);
            return whole.map_or(value, |whole| (whole as i64).into());
        }
        Value::Array(items) => items.iter_mut().for_each(|item| *item = canonical(item.take())),
        Value::Object(fields) => fields.values_mut().for_each(|field| *field = canonical(field.take())),
        _ => {}
    }
    value
}
