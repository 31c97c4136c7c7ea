//! Finds the items that a client once brought, and now only refers to.
//!
//! Each is then read as if it had been sent again. References to a model's output are left to `lookup`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use holdpoint_core::{Content, EntryKey, Message, Thread, ThreadId, weight_of};
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::Scope;
use serde_json::{Value, json};

use super::ids::{self, LogId};
use super::input::{Item, read_item};
use super::listing;
use super::lookup::MAX_MISSES;
use super::ogx::Dialect;
use crate::error::ApiError;
use crate::upload::BodyCharge;

/// The items as a list shows them, each with the index of its reference.
pub(super) struct References(Vec<(usize, Value)>);

impl References {
    /// An id that the client chose leads to no thread, so it is looked for in the `named` one and in those of the other items.
    pub(super) async fn find(
        scope: &Scope,
        items: &[Item<'_>],
        named: Option<ThreadId>,
        memory: &BodyCharge,
    ) -> Result<Self, ApiError> {
        let mut wanted = HashMap::<&str, Vec<usize>>::new();
        for (index, item) in items.iter().enumerate() {
            if let (Item::Reference { id }, None) = (item, item.log_id()) {
                wanted.entry(id).or_default().push(index);
            }
        }
        let mut threads = BTreeSet::from_iter(wanted.keys().filter_map(|id| ids::thread_of_clients_item(id)));
        if wanted.keys().any(|id| ids::thread_of_clients_item(id).is_none()) {
            threads.extend(items.iter().filter_map(Item::log_id).map(LogId::thread).chain(named));
        }
        // People reuse ids, so the thread that they name comes first, and then the newest.
        let named = named.filter(|named| threads.remove(named));
        let (mut found, mut misses) = (Vec::new(), 0);
        for id in named.into_iter().chain(threads.into_iter().rev()) {
            if wanted.is_empty() || misses == MAX_MISSES {
                break;
            }
            let thread = match scope.read(id).await {
                Err(Fault::UnknownThread(_)) => {
                    misses += 1;
                    continue;
                }
                read => read?,
            };
            let mut chosen = chosen_ids(&thread);
            for listed in listing::items(&thread, Dialect::OpenAi).into_iter().rev() {
                let is_message = listed.item.id().starts_with(ids::MESSAGE);
                let own = listed.entry.filter(|_| is_message).and_then(|key| chosen.remove(&key));
                for index in
                    own.into_iter().chain([listed.item.id()]).filter_map(|id| wanted.remove(id)).flatten()
                {
                    let mut item = json!(listed.item);
                    item["id"] = json!(own);
                    // A short request could otherwise copy a large item any number of times.
                    memory.add_weight(weight_of(&item))?;
                    found.push((index, item));
                }
            }
        }
        Ok(Self(found))
    }

    /// Puts them in place of their references. `field` is where the request has the items.
    pub(super) fn fill_in<'a>(
        &'a self,
        mut items: Vec<Item<'a>>,
        field: &str,
    ) -> Result<Vec<Item<'a>>, ApiError> {
        for (index, item) in &self.0 {
            items[*index] = read_item(item, &format_args!("{field}[{index}]"))?;
        }
        Ok(items)
    }
}

/// The ids that the client gave its messages.
fn chosen_ids(thread: &Thread) -> BTreeMap<EntryKey, &str> {
    let with_ids = thread.keyed_entries().filter_map(|(key, entry)| match &entry.content {
        Content::Given(Message::System(prompt) | Message::User(prompt)) => Some((key, prompt.id.as_deref()?)),
        Content::Given(Message::Assistant { reply, .. }) if !reply.id.is_empty() => Some((key, &*reply.id)),
        _ => None,
    });
    with_ids.collect()
}
