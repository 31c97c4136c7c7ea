//! The writes that a store takes: a commit, derived from a thread's records, and an erasure.

use std::sync::Arc;

use holdpoint_core::{
    Author, CallMatching, Definitions, Digest, Event, Header, Position, Record, Status, Thread, ThreadId,
    Timestamp,
};

use super::attempts::{self, Precondition};
use super::audit::{SignedRow, Signer, entries_of};
use super::budgets::{self, AccountChange};
use super::cluster::Epoch;
use super::grants::GrantChanges;
use super::outside_calls::{self, HoldLimit};
use super::query::Reach;
use super::rows::{AuditRow, HoldRow, Notice};
use super::runs::RunChanges;
use super::thread_texts::TextChanges;
use super::usage::UsageRow;

/// Records to append, with all that the indexes need to know of them.
#[derive(Debug)]
pub(crate) struct Commit {
    pub(super) thread: ThreadId,
    pub(super) tenant: String,
    pub(super) owner: String,
    /// Present in a thread's first commit.
    pub(super) new_thread: Option<NewThread>,
    /// The length that the log must have.
    pub(crate) expected: Position,
    /// The time that its last record must have. Another node may have erased it and imported another as long.
    pub(crate) follows: Option<Timestamp>,
    /// The lease that its writer acts under, which must not have passed to anyone else.
    pub(crate) epoch: Option<Epoch>,
    /// That of the store's row of `continuity` when the records were worked out.
    pub(crate) revision: i64,
    /// The length that the log then has.
    pub(super) position: Position,
    pub(super) body: String,
    /// What it does to the text that a search finds the thread by.
    pub(super) texts: TextChanges,
    pub(super) runs: RunChanges,
    pub(super) time: Timestamp,
    pub(super) status: Status,
    pub(super) unstored: bool,
    /// The thread's earliest deadline.
    pub(super) wake_at: Option<Timestamp>,
    /// The holds that it opens, closes or otherwise changes.
    pub(crate) holds: Vec<HoldRow>,
    pub(super) audit: Vec<AuditRow>,
    /// The tokens of the replies that it is the first to count.
    pub(crate) usage: Vec<UsageRow>,
    /// They are due at once.
    pub(crate) notices: Vec<Notice>,
    /// Each with the position of a record that names it.
    pub(super) definitions: Vec<(Digest, Arc<str>, Position)>,
    /// Names by which a later request finds this thread.
    pub(crate) names: Vec<Digest>,
    /// The names of its requests' attempts and of its outside call, which no other thread can have.
    pub(super) attempts: Vec<String>,
    pub(crate) preconditions: Vec<Precondition>,
    /// Present if it brings a new outside call, which is refused if its thread's owner is at this limit.
    pub(crate) hold_limit: Option<HoldLimit>,
    pub(crate) accounts: Vec<AccountChange>,
    pub(crate) grants: GrantChanges,
}

#[derive(Debug)]
pub(super) struct NewThread {
    /// The thread whose log has the records before these, which must still exist.
    pub(super) base: Option<ThreadId>,
}

impl Commit {
    pub(super) fn all_names(&self) -> impl Iterator<Item = String> {
        self.names.iter().map(Digest::to_string).chain(self.attempts.iter().cloned())
    }

    pub(super) fn take_entries(&mut self, signer: &Signer) -> Vec<SignedRow> {
        self.audit.drain(..).map(|row| signer.sign(Some(&self.tenant), row)).collect()
    }

    /// `records` are the last that were folded into `thread`. A fork's first may bring its prefix along.
    pub(crate) fn new(thread: &Thread, records: &[Arc<Record>], definitions: &Definitions) -> Self {
        let header = thread.header();
        let expected = thread.position() - records.len() as Position;
        let new_thread = (expected <= thread.start())
            .then(|| NewThread { base: header.parent.filter(|_| expected > 0).map(|parent| parent.thread) });
        // The holds and names in a prefix are its parent's.
        let own = &records[thread.start().saturating_sub(expected) as usize..];
        let holds = thread.holds_changed_since(expected).filter(|hold| hold.id.thread() == header.id);
        // A fork is found by the messages that it shares too, even once its parent is gone.
        let texts = TextChanges::of(thread, own, if new_thread.is_some() { 0 } else { expected });
        Self {
            thread: header.id,
            tenant: header.tenant.clone(),
            owner: header.owner.clone(),
            new_thread,
            expected,
            follows: None,
            epoch: None,
            revision: 0,
            position: thread.position(),
            body: holdpoint_core::encode(records),
            texts,
            runs: RunChanges::of(thread, own),
            time: records.last().map_or(thread.created(), |record| record.at),
            status: thread.status(),
            unstored: thread.is_unstored(),
            wake_at: thread.wake_at(),
            holds: holds
                .filter_map(|hold| Some(HoldRow::of(thread, hold, thread.call(hold.call)?)))
                .collect(),
            audit: entries_of(thread, own, definitions),
            usage: Vec::new(),
            notices: Vec::new(),
            definitions: pins(records, expected, definitions),
            names: names(own).collect(),
            attempts: own_names(thread, own).collect(),
            preconditions: Vec::new(),
            hold_limit: None,
            accounts: budgets::changes(thread, expected),
            grants: GrantChanges::of(thread, records),
        }
    }
}

/// The definitions that records name, each with the position of its record. `start` is the first one's.
fn pins(
    records: &[Arc<Record>],
    start: Position,
    definitions: &Definitions,
) -> Vec<(Digest, Arc<str>, Position)> {
    let setup_ids = records
        .iter()
        .zip(start..)
        .filter_map(|(record, position)| Some((record.event.setup_id()?, position)));
    let pins = setup_ids.flat_map(|(setup_id, position)| {
        definitions[&setup_id].stored().map(move |(digest, body)| (digest, body, position))
    });
    pins.collect()
}

pub(super) fn names(records: &[Arc<Record>]) -> impl Iterator<Item = Digest> {
    records.iter().filter_map(|record| match &record.event {
        Event::ThreadCreated(header) => header.alias.as_deref().map(Header::name_of),
        Event::RunStarted(run) => run.key.map(|key| key.name),
        Event::CallProposed { origin, .. } => match origin.matching {
            CallMatching::Key(key) => Some(key),
            CallMatching::Like(_) => None,
        },
        _ => None,
    })
}

/// The names that end in an id of the thread's.
pub(super) fn own_names(thread: &Thread, records: &[Arc<Record>]) -> impl Iterator<Item = String> {
    attempts::names(thread, records).chain(outside_calls::names(thread, records))
}

/// Which thread to delete. Its entries in the audit trail keep their content, until that is erased too.
#[derive(Clone, Debug)]
pub(crate) struct Erasure {
    pub(crate) thread: ThreadId,
    /// The length that its log must have, if that matters.
    pub(crate) expected: Option<Position>,
    /// Who asks, and whose threads they may erase. `None` for the store's own tidying.
    pub(crate) by: Option<(Author, Reach)>,
    pub(crate) time: Timestamp,
    /// Whether `unstored_retention` covers its entries.
    pub(crate) is_unstored: bool,
    /// What the audit trail gets besides a person's `delete` entry, each with its tenant.
    pub(crate) entries: Vec<(String, AuditRow)>,
}

impl Erasure {
    pub(crate) fn new(thread: ThreadId, expected: Option<Position>, time: Timestamp) -> Self {
        Self { thread, expected, by: None, time, is_unstored: false, entries: Vec::new() }
    }

    /// Whether it applies to a thread of this tenant, owner and length.
    pub(super) fn applies_to(&self, tenant: &str, owner: &str, position: Position) -> bool {
        self.expected.is_none_or(|expected| expected == position)
            && self.by.as_ref().is_none_or(|(_, reach)| reach.covers(tenant, owner))
    }

    /// What the audit trail says of it.
    pub(super) fn signed_entries(&self, signer: &Signer) -> Vec<SignedRow> {
        let position = self.expected.unwrap_or_default();
        let own = self.by.iter().map(|(by, reach)| {
            (reach.tenant.clone(), AuditRow::new(self.thread, position, self.time, "delete", Some(by)))
        });
        self.entries.iter().cloned().chain(own).map(|(tenant, row)| signer.sign(Some(&tenant), row)).collect()
    }
}
