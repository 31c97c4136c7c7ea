//! What can be done to a thread as a whole: deleting, exporting, importing and forking.

use std::sync::Arc;

use holdpoint_core::{
    Call, Command, Controls, Definitions, Export, Position, Refusal, Requirement, ReviewTerms, Role, RunId,
    Thread, ThreadId, Workflow, redact_tools,
};
use serde::Serialize;

use super::Scope;
use super::admission::AdmittedScope;
use super::reads::checkpoints;
use super::sending::retrying;
use crate::base::clock::{SystemEntropy, now};
use crate::base::error::Fault;
use crate::engine::actor;
use crate::store::{self, Commit, Erasure, Reach, audit_trail, replay};
use crate::views::show_hold;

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
    /// Deletes a thread, even a damaged one. Its work stops and its followers fail.
    ///
    /// Its forks keep their history, and the audit trail keeps its calls.
    pub async fn delete(&self, thread: ThreadId) -> Result<(), Fault> {
        self.give_back_charges(thread).await?;
        let scope = self.clone();
        let erase = async move { retrying(|| scope.engine.erase_thread(scope.erasure(thread, None))).await };
        actor::run_store_task(&self.engine, thread, erase).await
    }

    /// Only a commit gives back what a waiting call has taken from a budget, so its turn is cancelled.
    async fn give_back_charges(&self, id: ThreadId) -> Result<(), Fault> {
        if self.config().policy.rules.iter().all(|rule| rule.budget.is_none()) {
            return Ok(());
        }
        let is_charged = |call: &Call| call.reservation.is_some() && !call.may_have_acted();
        match self.engine.read_if_whole(id).await? {
            Some((_, thread)) if !thread.is_moved() && thread.unsettled_calls().any(is_charged) => {
                self.cancel(id, None).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Deletes a run that has ended. A thread that clients know only by its runs goes with the last.
    pub async fn delete_run(&self, run: RunId) -> Result<(), Fault> {
        let thread = self.execute(run.thread(), Command::DeleteRun(run)).await?;
        if !thread.is_unstored() {
            return Ok(());
        }
        let (scope, erasure) = (self.clone(), self.erasure(thread.id(), Some(thread.position())));
        actor::run_store_task(&self.engine, thread.id(), async move {
            match scope.engine.erase_thread(erasure).await {
                // A decision has moved it on meanwhile, so it is left to the sweep of unstored threads.
                Err(Fault::Contended | Fault::UnknownThread(_)) => Ok(()),
                erased => erased,
            }
        })
        .await
    }

    fn erasure(&self, thread: ThreadId, expected: Option<Position>) -> Erasure {
        let by = Some((self.author().clone(), Reach::clone(&self.reach)));
        Erasure { by, ..Erasure::new(thread, expected, now()) }
    }

    pub async fn export(&self, id: ThreadId) -> Result<String, Fault> {
        let (mut records, thread) = self.read_with_log(id).await?;
        let mut definitions = self.engine.load_definitions(id, Export::setup_ids(&records).collect()).await?;
        let continuity = self.continuity();
        let holds = thread.unsettled_calls().filter_map(|call| Some((thread.open_hold(call)?, call)));
        let holds: Vec<_> = holds
            .map(|(hold, call)| {
                show_hold(&thread, hold, call, &definitions, &self.config().policy, &continuity, None)
            })
            .collect();
        redact_tools(&mut records, &mut definitions);
        Ok(Export { records, thread, definitions }.write(&holds))
    }

    /// Closes a thread here, and exports it. `to` tells later callers where it went.
    pub async fn move_away(&self, id: ThreadId, to: Option<String>) -> Result<String, Fault> {
        if to.as_ref().is_some_and(|to| to.len() > MAX_DESTINATION_BYTES) {
            return Err(Fault::Invalid(format!("`to` is longer than {MAX_DESTINATION_BYTES} bytes")));
        }
        self.execute(id, Command::Move { by: self.author().clone(), to }).await?;
        self.export(id).await
    }

    /// Takes in an export, and gives the thread as it then stands.
    pub async fn import(&self, document: impl AsRef<[u8]>) -> Result<(Thread, Imported), Fault> {
        let export = Export::read(document.as_ref()).map_err(|error| Fault::BadExport(error.to_string()))?;
        // PostgreSQL's driver needs the room, to copy the commit.
        drop(document);
        let export = Arc::new(export);
        let tenant = &export.thread.header().tenant;
        if tenant != self.tenant() {
            return Err(Fault::BadExport(format!("the export belongs to another tenant, {tenant:?}")));
        }
        let scope = self.clone();
        actor::run_store_task(&self.engine, export.thread.id(), async move {
            retrying(|| scope.commit_import(&export)).await
        })
        .await
    }

    async fn commit_import(&self, export: &Export) -> Result<(Thread, Imported), Fault> {
        let id = export.thread.id();
        let mut log = store::load(&*self.engine.store, id).await?;
        if !log.is_empty() {
            let ours = replay(id, &log)?;
            if !self.reach.covers_thread(ours.header()) {
                return Err(Fault::BadExport(format!("the id {id} is taken")));
            }
            // It is compared as it would be exported.
            let mut definitions = self.engine.load_definitions(id, Export::setup_ids(&log).collect()).await?;
            redact_tools(&mut log, &mut definitions);
            if !export.extends(&log, &ours)? {
                return Ok((ours, Imported::Unchanged));
            }
        }
        let mut thread = export.thread.clone();
        let (revision, by) = (self.engine.store.continuity_row().revision, self.author().clone());
        let import = Command::Import { by, is_repeat: self.has_imported(&export.thread).await? };
        let own =
            self.engine.handle(&export.definitions, &mut Controls::default(), &mut thread, import)?.records;
        let mut commit =
            Commit::new(&thread, &[&export.records[log.len()..], &own].concat(), &export.definitions);
        (commit.follows, commit.revision) = (log.last().map(|record| record.at), revision);
        for &name in &commit.names {
            if let Some(other) =
                self.engine.store.named(self.tenant(), name).await?.filter(|&other| other != id)
            {
                return Err(Refusal::NameTaken(other).into());
            }
        }
        self.engine.append(&thread, commit).await?;
        Ok((thread, if log.is_empty() { Imported::Created } else { Imported::Extended }))
    }

    /// Whether the store took this thread in before, as it is or later on. The audit trail outlives its erasure.
    async fn has_imported(&self, thread: &Thread) -> Result<bool, Fault> {
        let last = audit_trail::last_import(&*self.engine.store, self.tenant(), thread.id()).await?;
        Ok(last.is_some_and(|position| position >= thread.position()))
    }
}

impl AdmittedScope {
    /// Starts a thread that carries on from a checkpoint of another, or else from its end.
    pub async fn fork(&self, parent: ThreadId, at: Option<Position>) -> Result<Thread, Fault> {
        let (scope, id) = (self.clone(), ThreadId::mint(now(), &mut SystemEntropy));
        actor::run_store_task(&self.engine, id, async move {
            retrying(|| scope.commit_fork(parent, at, id)).await
        })
        .await
    }

    async fn commit_fork(
        &self,
        parent: ThreadId,
        at: Option<Position>,
        id: ThreadId,
    ) -> Result<Thread, Fault> {
        let (log, source) = self.read_with_log(parent).await?;
        let row = self.engine.store.continuity_row();
        // A fork would carry the turn on as new work.
        source.check_is_not_in_doubt(&row.continuity)?;
        let point = source.fork_point(&checkpoints(parent, &log)?, at)?;
        let mut own = source.fork_records(point, id, self.author().clone(), now(), row.continuity.generation);
        let mut fork = replay(id, &[&log[..point.position as usize], &own].concat())?;
        let definitions = self.engine.load_definitions(parent, fork.setup_ids().collect()).await?;
        self.check_reviews_are_current(&definitions)?;
        own.extend(
            self.engine.handle(&definitions, &mut Controls::default(), &mut fork, Command::Wake)?.records,
        );
        let mut commit = Commit::new(&fork, &own, &definitions);
        commit.revision = row.revision;
        self.engine.append(&fork, commit).await?;
        Ok(fork)
    }

    /// A fork goes on under its turn's own definitions, and there may be any number. So none may lack today's approvers.
    fn check_reviews_are_current(&self, definitions: &Definitions) -> Result<(), Refusal> {
        let config = self.config();
        for (setup, name) in definitions
            .values()
            .flat_map(|setup| setup.manifest().members.keys().map(move |name| (setup, name)))
        {
            let Some(Role::Workflow(current)) = config.agents.get(name).map(|entry| &entry.role) else {
                continue;
            };
            let pinned = setup.workflow(name).map(Workflow::reviews).unwrap_or_default();
            let is_kept = |review: &(_, &ReviewTerms)| {
                review.1.requirement == Requirement::default() || pinned.contains(review)
            };
            if !current.reviews().iter().all(is_kept) {
                return Err(Refusal::ReviewChanged(name.clone()));
            }
        }
        Ok(())
    }
}
