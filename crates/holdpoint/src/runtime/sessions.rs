//! What can be done to a thread as a whole.

use std::sync::Arc;

use holdpoint_core::{
    Checkpoint, Command, Definitions, Export, Position, Record, Refusal, Thread, ThreadId, redact_tools,
};
use serde::Serialize;

use super::actor::handle;
use super::commands::retrying;
use super::{Scope, SystemEntropy, now, replay};
use crate::Fault;
use crate::api::hold::show_hold;
use crate::store::{self, AuditQuery, Commit, Erasure, Reach, ThreadQuery};

/// It is quoted in every refusal.
const MAX_DESTINATION_BYTES: usize = 1024;

/// What an import did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Imported {
    /// The store did not have the thread.
    Created,
    /// It had only the beginning.
    Extended,
    /// It had all of the export, and perhaps more.
    Unchanged,
}

impl Scope {
    /// The ids of the threads that match, newest first.
    pub async fn threads(&self, query: ThreadQuery) -> Result<Vec<ThreadId>, Fault> {
        Ok(self.store.threads(&self.reach, query).await?)
    }

    /// A thread that an index listed, unless it is gone or unreadable, which must not hide the others.
    pub(crate) async fn read_listed(&self, id: ThreadId) -> Result<Option<Thread>, Fault> {
        match self.read(id).await {
            Ok(thread) => Ok(Some(thread)),
            Err(Fault::UnknownThread(_)) => Ok(None),
            Err(fault) if fault.is_unreadable() => {
                tracing::error!("{fault}");
                Ok(None)
            }
            Err(fault) => Err(fault),
        }
    }

    /// Erases a thread, even a damaged one. Its work stops and its followers fail. Its forks keep their history.
    pub async fn erase(&self, thread: ThreadId) -> Result<(), Fault> {
        let runtime = self.clone();
        let erase = async move { retrying(|| runtime.erase_thread(runtime.erasure(thread, None))).await };
        self.chore(thread, erase).await
    }

    pub(super) fn erasure(&self, thread: ThreadId, expected: Option<Position>) -> Erasure {
        Erasure {
            thread,
            expected,
            by: Some((self.author().clone(), Reach::clone(&self.reach))),
            time: now(),
        }
    }

    /// A thread as one JSON document.
    pub async fn export(&self, id: ThreadId) -> Result<String, Fault> {
        let (mut records, thread) = self.read_with_log(id).await?;
        let mut definitions = Definitions::new();
        self.complete(&mut definitions, id, Export::casts(&records).collect()).await?;
        let continuity = self.continuity();
        let holds = thread.unsettled_calls().filter_map(|call| Some((thread.open_hold(call)?, call)));
        let holds: Vec<_> = holds
            .map(|(hold, call)| show_hold(&thread, hold, call, &definitions, &continuity, None))
            .collect();
        redact_tools(&mut records, &mut definitions);
        Ok(Export { records, thread, definitions }.write(&holds))
    }

    /// Freezes a thread and exports it. `to` tells later callers where it went.
    pub async fn move_away(&self, id: ThreadId, to: Option<String>) -> Result<String, Fault> {
        if to.as_ref().is_some_and(|to| to.len() > MAX_DESTINATION_BYTES) {
            return Err(Fault::Invalid(format!("`to` is longer than {MAX_DESTINATION_BYTES} bytes")));
        }
        self.execute(id, Command::Move { by: self.author().clone(), to }).await?;
        self.export(id).await
    }

    /// Takes in an export, and gives the thread as it then stands.
    pub async fn import(&self, document: &[u8]) -> Result<(Thread, Imported), Fault> {
        let export = Arc::new(Export::read(document).map_err(|error| Fault::BadExport(error.to_string()))?);
        let tenant = &export.thread.header().tenant;
        if tenant != self.tenant() {
            return Err(Fault::BadExport(format!("the export belongs to another tenant, {tenant:?}")));
        }
        let runtime = self.clone();
        self.chore(export.thread.id(), async move { retrying(|| runtime.take_in(&export)).await }).await
    }

    async fn take_in(&self, export: &Export) -> Result<(Thread, Imported), Fault> {
        let id = export.thread.id();
        let mut log = store::load(&*self.store, id).await?;
        if !log.is_empty() {
            let ours = replay(id, &log)?;
            if !self.reach.covers_thread(ours.header()) {
                return Err(Fault::BadExport(format!("the id {id} is taken")));
            }
            // It is compared as it would be exported.
            let mut definitions = Definitions::new();
            self.complete(&mut definitions, id, Export::casts(&log).collect()).await?;
            redact_tools(&mut log, &mut definitions);
            if !export.extends(&log, &ours)? {
                return Ok((ours, Imported::Unchanged));
            }
        }
        let mut thread = export.thread.clone();
        let (revision, by) = (self.store.standing().revision, self.author().clone());
        let import = Command::Import { by, is_repeat: self.has_imported(&export.thread).await? };
        let own = handle(self, &export.definitions, &mut thread, import)?.records;
        let mut commit =
            Commit::new(&thread, &[&export.records[log.len()..], &own].concat(), &export.definitions);
        (commit.follows, commit.revision) = (log.last().map(|record| record.at), revision);
        for &name in &commit.names {
            if let Some(other) = self.store.named(self.tenant(), name).await?.filter(|&other| other != id) {
                return Err(Refusal::NameTaken(other).into());
            }
        }
        self.append(&thread, commit).await?;
        Ok((thread, if log.is_empty() { Imported::Created } else { Imported::Extended }))
    }

    /// Whether the store took this thread in before, as it is or later on. The audit trail outlives its erasure.
    async fn has_imported(&self, thread: &Thread) -> Result<bool, Fault> {
        let action = Some("import".into());
        let query = AuditQuery { thread: Some(thread.id()), action, limit: 1, ..AuditQuery::default() };
        let last = self.store.audit(self.tenant(), query).await?.pop();
        Ok(last.is_some_and(|(_, entry)| entry.position >= thread.position()))
    }

    /// A thread's checkpoints, oldest first.
    pub(crate) async fn checkpoints(&self, id: ThreadId) -> Result<Vec<Checkpoint>, Fault> {
        checkpoints(id, &self.read_with_log(id).await?.0)
    }

    /// A thread as it stood at one of its checkpoints.
    pub async fn read_at(&self, id: ThreadId, checkpoint: Position) -> Result<Thread, Fault> {
        let (log, _) = self.read_with_log(id).await?;
        Checkpoint::find(&checkpoints(id, &log)?, checkpoint)?;
        replay(id, &log[..checkpoint as usize])
    }

    /// Starts a thread that carries on from a checkpoint of another, or else from its end.
    pub async fn fork(&self, parent: ThreadId, at: Option<Position>) -> Result<Thread, Fault> {
        let (runtime, id) = (self.clone(), ThreadId::mint(now(), &mut SystemEntropy));
        self.chore(id, async move { retrying(|| runtime.branch_off(parent, at, id)).await }).await
    }

    async fn branch_off(
        &self,
        parent: ThreadId,
        at: Option<Position>,
        id: ThreadId,
    ) -> Result<Thread, Fault> {
        let (log, source) = self.read_with_log(parent).await?;
        let standing = self.store.standing();
        // A fork would carry the turn on as new work.
        source.check_is_not_in_doubt(&standing.continuity)?;
        let point = source.fork_point(&checkpoints(parent, &log)?, at)?;
        let mut own =
            source.fork_records(point, id, self.author().clone(), now(), standing.continuity.generation);
        let mut fork = replay(id, &[&log[..point.position as usize], &own].concat())?;
        let mut definitions = Definitions::new();
        self.complete(&mut definitions, parent, fork.casts().collect()).await?;
        own.extend(handle(self, &definitions, &mut fork, Command::Wake)?.records);
        let mut commit = Commit::new(&fork, &own, &definitions);
        commit.revision = standing.revision;
        self.append(&fork, commit).await?;
        Ok(fork)
    }
}

fn checkpoints(thread: ThreadId, log: &[Arc<Record>]) -> Result<Vec<Checkpoint>, Fault> {
    Checkpoint::all(log).map_err(|error| Fault::Damaged { thread, problem: error.to_string() })
}
