//! Holds a response's finished calls against what was streamed of them, since servers repeat a
//! call or leave the arguments out of its last event.

use holdpoint_core::RawCall;
use serde_json::{Map, Value};

use crate::model::buffer::{NO_ARGUMENTS, has_arguments, into_text};
use crate::model::fault::Fault;

pub(super) type Item = Map<String, Value>;

/// The calls that a stream has begun.
#[derive(Default)]
pub(super) struct Streamed(Vec<Begun>);

#[derive(Default)]
struct Begun {
    /// Its `id` and its `call_id`. Servers name it by either.
    ids: [String; 2],
    arguments: String,
}

impl Streamed {
    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// Says how many bytes that added.
    pub(super) fn begin(&mut self, call: &Item) -> usize {
        let ids = ids(call).map(String::from);
        let size = ids.iter().map(String::len).sum();
        self.0.push(Begun { ids, ..Begun::default() });
        size
    }

    /// The arguments so far of the call that an event names, or else of the latest.
    pub(super) fn arguments(&mut self, item_id: &str) -> &mut String {
        if self.0.is_empty() {
            self.0.push(Begun::default());
        }
        let named =
            self.0.iter().rposition(|begun| !item_id.is_empty() && begun.ids.iter().any(|id| id == item_id));
        let position = named.unwrap_or(self.0.len() - 1);
        &mut self.0[position].arguments
    }

    /// Gives a call the arguments that its item lacks, and fails if the two disagree.
    pub(super) fn reconcile(self, calls: &mut [RawCall]) -> Result<(), Fault> {
        let is_one_to_one = self.0.len() == calls.len();
        let read = |text: &str| serde_json::from_str::<Value>(text).ok();
        for (position, Begun { ids: [_, call_id], arguments }) in self.0.into_iter().enumerate() {
            let arguments = arguments.strip_prefix(NO_ARGUMENTS).unwrap_or(&arguments);
            let by_id = calls.iter().position(|call| !call_id.is_empty() && call.provider_id == call_id);
            let is_in_order = is_one_to_one && by_id.is_none_or(|_| calls[position].provider_id == call_id);
            let owner = if is_in_order { Some(position) } else { by_id };
            let Some(call) = owner.filter(|_| has_arguments(arguments)).map(|owner| &mut calls[owner]) else {
                continue;
            };
            if !has_arguments(&call.arguments) {
                call.arguments = arguments.into();
            } else if call.arguments != arguments
                && read(arguments).is_some_and(|streamed| Some(streamed) != read(&call.arguments))
            {
                return Err(Fault::unreadable("a call ends with other arguments than were streamed"));
            }
        }
        Ok(())
    }
}

/// Whether both items are one call, reported twice.
pub(super) fn is_same_call(a: &Item, b: &Item) -> bool {
    let [id, call_id] = ids(a);
    let may_differ =
        || has_arguments(&arguments(a)) && has_arguments(&arguments(b)) && arguments(a) != arguments(b);
    // Some servers give all calls one `call_id`, so that alone does not make two of them the same.
    ids(a) == ids(b)
        && (!id.is_empty() || (!call_id.is_empty() && a.get("name") == b.get("name") && !may_differ()))
}

/// Takes a second report of a call, which may bring the arguments that the first lacked.
pub(super) fn merge(first: &mut Item, second: Item) -> Result<(), Fault> {
    let (kept, new) = (arguments(first), arguments(&second));
    if first.get("name") != second.get("name") || (has_arguments(&kept) && has_arguments(&new) && kept != new)
    {
        return Err(Fault::unreadable("a call comes twice, and not the same"));
    }
    if has_arguments(&new) {
        *first = second;
    }
    Ok(())
}

pub(super) fn take_call(item: &mut Item) -> RawCall {
    let mut take = |field| into_text(item.remove(field).unwrap_or_default());
    RawCall { provider_id: take("call_id"), name: take("name"), arguments: take("arguments"), native: None }
}

pub(super) fn arguments(call: &Item) -> String {
    into_text(call.get("arguments").cloned().unwrap_or_default())
}

pub(super) fn text<'a>(item: &'a Item, field: &str) -> &'a str {
    item.get(field).and_then(Value::as_str).unwrap_or_default()
}

fn ids(call: &Item) -> [&str; 2] {
    ["id", "call_id"].map(|field| text(call, field))
}
