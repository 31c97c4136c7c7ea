//! Reads a server's tools, and sets aside those that cannot be offered to a model.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use holdpoint_core::{MAX_WEIGHT, Schema, ToolSpec, is_too_deep, json_size, weight_of};
use serde_json::{Map, Value};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::connection::Connection;
use super::fault::Fault;
use crate::tools::host::Listing;

const MAX_PAGES: usize = 100;
const MAX_TOOLS: usize = 10_000;
/// For all pages together.
const MAX_LIST_BYTES: usize = 8 << 20;

const EXTRA_FIELDS: [&str; 4] = ["title", "outputSchema", "icons", "_meta"];

/// The weight of the lists that this process is reading. A list can be read again, so one more fails.
static BEING_READ: Semaphore = Semaphore::const_new(2 * MAX_WEIGHT);
/// A list up to this weight is read whatever else is.
pub(super) const SMALL_LIST: usize = 256 << 10;

/// Reads the list. What is unchanged is shared with `previous`, so that no schema is compiled twice.
pub(super) async fn read(connection: &Connection, previous: &Arc<Listing>) -> Result<Arc<Listing>, Fault> {
    let mut permits = Vec::new();
    let (mut tools, weight) = fetch(connection, &mut permits).await?;
    let extras: HashMap<_, _> = tools.iter_mut().filter_map(take_extras).collect();
    let specs: Vec<_> = tools.into_iter().map(parse).collect();
    let known = previous.tools.iter().map(|tool| Some(&**tool));
    let instructions = connection.instructions();
    let is_rest_same = previous.extras == extras && previous.instructions == instructions;
    if previous.left_out.is_empty() && is_rest_same && specs.iter().map(Option::as_ref).eq(known) {
        return Ok(previous.clone());
    }
    // Compiling a server's schemas can take long enough to hold up other work.
    let previous = previous.clone();
    tokio::task::spawn_blocking(move || {
        let output_schemas = extras.iter().filter_map(output_schema).collect();
        let listing = Listing { extras, output_schemas, instructions, weight, ..Listing::default() };
        (build(specs, listing, &previous), permits)
    })
    .await
    .map(|(listing, _permits)| listing)
    .map_err(|_| Fault::Refused("the tools' schemas could not be compiled".into()))
}

/// Every page of the list, and their weight. A cursor that comes round again ends it, as nothing new can follow.
async fn fetch(
    connection: &Connection,
    permits: &mut Vec<SemaphorePermit<'static>>,
) -> Result<(Vec<Value>, usize), Fault> {
    let over = |limit: String| Err(Fault::Refused(format!("the list of tools has more than {limit}")));
    let (mut tools, mut size, mut weight) = (Vec::new(), 0, 0);
    let mut followed = HashSet::new();
    let mut cursor = None;
    while followed.len() < MAX_PAGES {
        let mut page = connection.list_page(cursor).await?;
        size += json_size(&page);
        if size > MAX_LIST_BYTES {
            return over(format!("{} MiB", MAX_LIST_BYTES >> 20));
        }
        let added = weight_of(&page);
        weight += added;
        if weight > MAX_WEIGHT {
            return over(format!("{} MiB when it is parsed", MAX_WEIGHT >> 20));
        }
        if weight > SMALL_LIST {
            let crowded = |_| Fault::Refused("too many large lists of tools are being read at once".into());
            permits.push(BEING_READ.try_acquire_many(added as u32).map_err(crowded)?);
        }
        tools.append(page.get_mut("tools").and_then(Value::as_array_mut).ok_or_else(Fault::malformed)?);
        if tools.len() > MAX_TOOLS {
            return over(format!("{MAX_TOOLS} entries"));
        }
        cursor = match &page["nextCursor"] {
            Value::String(next) if followed.insert(next.clone()) => Some(next.clone()),
            Value::String(_) | Value::Null => return Ok((tools, weight)),
            _ => return Err(Fault::malformed()),
        };
    }
    over(format!("{MAX_PAGES} pages"))
}

fn take_extras(definition: &mut Value) -> Option<(String, Map<String, Value>)> {
    let fields = definition.as_object_mut()?;
    let extras: Map<_, _> = EXTRA_FIELDS.iter().filter_map(|key| fields.remove_entry(*key)).collect();
    Some((fields.get("name")?.as_str()?.into(), extras)).filter(|(_, extras)| !extras.is_empty())
}

fn output_schema((tool, extras): (&String, &Map<String, Value>)) -> Option<(String, Arc<Schema>)> {
    let schema = extras.get("outputSchema").filter(|schema| schema.is_object())?;
    Some((tool.clone(), Schema::new(schema.clone()).into()))
}

/// Sorts tools into usable and not.
fn build(specs: Vec<Option<ToolSpec>>, mut listing: Listing, previous: &Arc<Listing>) -> Arc<Listing> {
    let known: HashMap<_, _> = previous.tools.iter().map(|tool| (tool.name.as_str(), tool)).collect();
    let nameless = specs.iter().zip(1..).filter(|(spec, _)| spec.is_none());
    listing.left_out.extend(nameless.map(|(_, number)| (format!("#{number}"), "it has no name".into())));
    for (spec, is_ambiguous) in merge_duplicates(specs.into_iter().flatten()) {
        let unchanged = known.get(spec.name.as_str()).filter(|known| ****known == spec);
        let tool = unchanged.map_or_else(|| Arc::new(spec), |known| Arc::clone(known));
        let problem = match is_ambiguous {
            true => Some("the server lists different tools under this name".into()),
            false if unchanged.is_some() => None,
            false => schema_problem(&tool.schema),
        };
        match problem {
            Some(reason) => listing.left_out.push((tool.name.clone(), reason)),
            None => listing.tools.push(tool),
        }
    }
    if (&listing.tools, &listing.extras, &listing.instructions, &listing.left_out)
        == (&previous.tools, &previous.extras, &previous.instructions, &previous.left_out)
    {
        return previous.clone();
    }
    Arc::new(listing)
}

pub(super) fn parse(definition: Value) -> Option<ToolSpec> {
    let Value::Object(mut fields) = definition else { return None };
    let mut text = |key| fields.remove(key).and_then(|value| serde_json::from_value::<String>(value).ok());
    Some(ToolSpec {
        name: text("name").filter(|name| !name.is_empty())?,
        description: text("description"),
        schema: Schema::new(fields.remove("inputSchema").unwrap_or_default()),
        annotations: fields.remove("annotations").filter(|hints| hints.is_object() && !is_too_deep(hints)),
        strict: None,
    })
}

/// Keeps the first tool of each name, and says whether a later one differed. If so, there is no
/// telling which of them an approved call would run.
fn merge_duplicates(specs: impl Iterator<Item = ToolSpec>) -> Vec<(ToolSpec, bool)> {
    let mut merged = Vec::new();
    let mut positions = HashMap::new();
    for spec in specs {
        match positions.entry(spec.name.clone()) {
            Entry::Vacant(entry) => {
                entry.insert(merged.len());
                merged.push((spec, false));
            }
            Entry::Occupied(entry) => {
                let (first, is_ambiguous) = &mut merged[*entry.get()];
                *is_ambiguous |= *first != spec;
            }
        }
    }
    merged
}

/// Why a tool with this schema cannot be offered to a model, if that is so.
pub fn schema_problem(schema: &Schema) -> Option<String> {
    if !schema.json().is_object() {
        Some("it has no input schema".into())
    } else if !admits_objects(schema.json()) && !admits_objects(schema.understood()) {
        Some("its input schema does not describe an object".into())
    } else {
        schema.find_defect().map(|defect| format!("its input schema is unusable: {defect}"))
    }
}

/// False only where the schema plainly rules out every object.
fn admits_objects(schema: &Value) -> bool {
    let Value::Object(keywords) = schema else { return *schema != false };
    keywords.iter().all(|(keyword, value)| match (keyword.as_str(), value) {
        ("type", Value::String(name)) => name == "object",
        ("type", Value::Array(names)) => names.iter().any(|name| name == "object"),
        ("const", value) => value.is_object(),
        ("enum", Value::Array(values)) => values.iter().any(Value::is_object),
        ("anyOf" | "oneOf", Value::Array(branches)) => branches.iter().any(admits_objects),
        ("allOf", Value::Array(branches)) => branches.iter().all(admits_objects),
        _ => true,
    })
}
