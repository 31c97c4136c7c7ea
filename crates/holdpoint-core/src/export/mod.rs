//! A thread as one JSON document that stands alone.

mod text;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

pub use self::text::weight_in_strings;
use self::text::{Fields, MAX_EXACT_INTEGER, canonical, checksum, field};
use crate::base::{Digest, MAX_DEPTH, Position, exceeds};
use crate::definition::{
    CLIENT_LABEL, Definitions, FUNCTIONS_LABEL, Host, Manifest, Pinned, Setup, Tool, Toolbox,
};
use crate::record::{Event, FORMAT, Record, redact_texts, redact_tools};
use crate::refusal::Refusal;
use crate::state::{Inconsistent, Thread};

const FORMAT_NAME: &str = "holdpoint.thread";

/// Leaves room for a record around outside JSON, and for a later record around a part of this one.
const MAX_STORED_DEPTH: usize = MAX_DEPTH + 32;

/// A whole log, a fork's prefix included, with every definition that it names.
#[derive(Debug)]
pub struct Export {
    /// The log.
    pub records: Vec<Arc<Record>>,
    /// What it folds into.
    pub thread: Thread,
    /// All of [`Self::setup_ids`].
    pub definitions: Definitions,
}

/// A document cannot be imported.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum BadExport {
    #[error("the export is cut short: {0}")]
    Truncated(serde_json::Error),
    #[error("the export is not a JSON object: {0}")]
    NotJson(serde_json::Error),
    #[error("this is not an export: its `format` is not {FORMAT_NAME:?}, or it has no `version`")]
    OtherFormat,
    #[error("the export has version {0}, and this Holdpoint reads up to {FORMAT}; upgrade Holdpoint")]
    Newer(u64),
    #[error("the export does not match its checksum, so it has been changed since it was made")]
    Changed,
    #[error("the export is faulty: {0}")]
    Faulty(String),
}

impl From<Inconsistent> for BadExport {
    fn from(error: Inconsistent) -> Self {
        Self::Faulty(error.to_string())
    }
}

impl Export {
    /// Accepts only what the machine can carry on.
    pub fn new(mut records: Vec<Arc<Record>>, mut definitions: Definitions) -> Result<Self, BadExport> {
        redact_tools(&mut records, &mut definitions);
        let export = Self { thread: Thread::replay(&records)?, records, definitions };
        export.check().map_err(BadExport::Faulty)?;
        Ok(export)
    }

    /// The setups that a log names.
    pub fn setup_ids(records: &[Arc<Record>]) -> impl Iterator<Item = Digest> {
        records.iter().filter_map(|record| record.event.setup_id())
    }

    /// The document, which is the same for the same log. `open_holds` is only for people to read.
    pub fn write(&self, open_holds: &impl Serialize) -> String {
        // As text, because a digest is of exact bytes, and tools respell JSON.
        let definitions: BTreeMap<_, _> = self.definitions.values().flat_map(Setup::stored).collect();
        let fields = [
            ("format", raw(&FORMAT_NAME)),
            ("version", raw(&FORMAT)),
            ("thread_id", raw(&self.thread.id())),
            ("records", raw(&self.records.iter().map(|record| portable(record)).collect::<Vec<_>>())),
            ("definitions", raw(&definitions)),
        ];
        let checksum = checksum(&fields.iter().map(|(name, text)| (name.to_string(), &**text)).collect());
        let rest = [("checksum", raw(&checksum.ok())), ("open_holds", raw(open_holds))];
        let document: IndexMap<_, _> = fields.into_iter().chain(rest).collect();
        Box::<str>::from(raw(&document)).into()
    }

    /// Reads what [`Self::write`] wrote, however it has been respelled since.
    pub fn read(bytes: &[u8]) -> Result<Self, BadExport> {
        let document: Fields<'_> = serde_json::from_slice(bytes).map_err(|error| {
            if error.is_eof() { BadExport::Truncated(error) } else { BadExport::NotJson(error) }
        })?;
        let is_ours = field::<String>(&document, "format").is_some_and(|format| format == FORMAT_NAME);
        let version = field::<u64>(&document, "version").filter(|_| is_ours);
        match version {
            None => return Err(BadExport::OtherFormat),
            Some(version) if version > FORMAT.into() => return Err(BadExport::Newer(version)),
            Some(_) => {}
        }
        if field(&document, "checksum") != Some(checksum(&document).map_err(BadExport::NotJson)?) {
            return Err(BadExport::Changed);
        }
        let mut records = read_records(&document).map_err(BadExport::Faulty)?;
        if version == Some(1) {
            records.iter_mut().for_each(redact_texts);
        }
        let setup_ids: BTreeSet<_> = Self::setup_ids(&records).collect();
        let mut texts =
            Texts { texts: field(&document, "definitions").unwrap_or_default(), toolboxes: HashMap::new() };
        let definitions = setup_ids.into_iter().map(|setup_id| Ok((setup_id, texts.setup(setup_id)?)));
        let definitions = definitions.collect::<Result<_, _>>().map_err(BadExport::Faulty)?;
        let export = Self::new(records, definitions)?;
        if field(&document, "thread_id") != Some(export.thread.id()) {
            return Err(BadExport::Faulty("its `thread_id` is not that of its records".into()));
        }
        Ok(export)
    }

    /// Whether it goes beyond the log that a store has of the same thread, and so may take its place.
    pub fn extends(&self, log: &[Arc<Record>], thread: &Thread) -> Result<bool, Refusal> {
        let differs = |(ours, theirs)| canonical(json!(ours)) != canonical(json!(theirs));
        if let Some(position) = log.iter().zip(&self.records).position(differs) {
            return Err(Refusal::Diverged(position as Position));
        }
        if self.records.len() <= log.len() {
            return Ok(false);
        }
        thread.check_nothing_is_in_flight().map(|()| true)
    }

    /// Finds what the fold cannot, since it sees neither definitions nor earlier headers.
    fn check(&self) -> Result<(), String> {
        let mut ids = HashSet::new();
        for record in &self.records {
            if let Event::ThreadCreated(header) = &record.event
                && !ids.insert(header.id)
            {
                return Err(format!("{} is created twice", header.id));
            }
        }
        for id in Self::setup_ids(&self.records).collect::<BTreeSet<_>>() {
            let setup = self.definitions.get(&id).ok_or_else(|| format!("the definition {id} is missing"))?;
            let toolboxes = setup.manifest().members.keys().filter_map(|member| setup.toolbox(member));
            toolboxes.flat_map(|toolbox| toolbox.tools()).try_for_each(check_tool)?;
        }
        for call in self.thread.unsettled_calls().filter(|call| call.name.is_some()) {
            let tool = call.tool(&self.definitions);
            check_tool(tool.ok_or_else(|| format!("the definitions lack the tool of {}", call.id()))?)?;
        }
        Ok(())
    }
}

/// A record with a number that JavaScript would round or respell travels as text.
fn portable(record: &Record) -> Box<RawValue> {
    fn has_wide_number(value: &Value) -> bool {
        match value {
            Value::Number(number) => number.as_f64().is_none_or(|number| number.abs() >= MAX_EXACT_INTEGER),
            Value::Array(items) => items.iter().any(has_wide_number),
            Value::Object(fields) => fields.values().any(has_wide_number),
            _ => false,
        }
    }
    let is_wide = has_wide_number(&json!(record));
    if is_wide { raw(&raw(record).get()) } else { raw(record) }
}

fn raw(part: &impl Serialize) -> Box<RawValue> {
    to_raw_value(part).expect("an export has only string keys")
}

fn read_records(document: &Fields<'_>) -> Result<Vec<Arc<Record>>, String> {
    let records: Vec<&RawValue> = field(document, "records").ok_or("its `records` are not a list")?;
    let read = |record: &RawValue| {
        // Through text, as from a store. Reading a `Value` would compile every record's reader a second time.
        let mut compact = String::with_capacity(record.get().len());
        let _ = match parse(record.get())? {
            Value::String(text) => write!(compact, "{}", parse(&text)?),
            record => write!(compact, "{record}"),
        };
        serde_json::from_str(&compact).map_err(unreadable)
    };
    let records = records.into_iter().enumerate();
    records
        .map(|(index, record)| read(record).map_err(|problem| format!("record {index} {problem}")))
        .collect()
}

fn parse(text: &str) -> Result<Value, String> {
    let part = serde_json::from_str(text).map_err(unreadable)?;
    if exceeds(&part, MAX_STORED_DEPTH) {
        return Err(format!("nests more than {MAX_STORED_DEPTH} levels deep"));
    }
    Ok(part)
}

fn unreadable(error: serde_json::Error) -> String {
    format!("cannot be read: {error}")
}

/// A document's definitions, by digest.
struct Texts<'a> {
    texts: Fields<'a>,
    /// Those read so far. Any number of setups can share one.
    toolboxes: HashMap<Digest, Pinned<Toolbox>>,
}

impl Texts<'_> {
    fn setup(&mut self, digest: Digest) -> Result<Setup, String> {
        let manifest: Pinned<Manifest> = self.read(digest)?;
        let mut toolboxes = Vec::new();
        for digest in manifest.members.values().map(|member| member.toolbox).collect::<BTreeSet<_>>() {
            if !self.toolboxes.contains_key(&digest) {
                self.toolboxes.insert(digest, self.read(digest)?);
            }
            toolboxes.push(self.toolboxes[&digest].clone());
        }
        Setup::new(manifest, toolboxes)
    }

    fn read<T: Serialize + DeserializeOwned>(&self, digest: Digest) -> Result<Pinned<T>, String> {
        let read = || {
            let text: String = field(&self.texts, &digest.to_string()).ok_or("is missing")?;
            if Digest::of_bytes(text.as_bytes()) != digest {
                return Err("does not match its digest".into());
            }
            parse(&text)?;
            Pinned::from_json(&text).map_err(unreadable)
        };
        read().map_err(|problem: String| format!("the definition {digest} {problem}"))
    }
}

/// Rules go by a tool's label and by where it runs, so neither may pose as another.
fn check_tool(tool: &Tool) -> Result<(), String> {
    let is_genuine = match &tool.host {
        Host::Client => tool.label == CLIENT_LABEL,
        Host::Function => tool.label == FUNCTIONS_LABEL,
        Host::BuiltIn(built_in) => {
            let genuine = built_in.clone().tool(None);
            (&tool.label, &tool.spec.name) == (&genuine.label, &genuine.spec.name)
        }
        Host::Caller | Host::Configured { .. } | Host::Requested { .. } => true,
    };
    let name = format!("{}/{}", tool.label, tool.spec.name);
    is_genuine.then_some(()).ok_or_else(|| format!("the tool {name:?} does not run where it says"))
}
