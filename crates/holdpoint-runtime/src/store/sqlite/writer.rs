//! The one thread that writes. Whatever has queued up during a sync shares the next one.

use std::sync::mpsc;

use holdpoint_core::FORMAT;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use tokio::sync::oneshot;

use super::continuity::count_commit;
use super::database::Database;
use super::sql::add_to_audit;
use super::{controls, erase, file, sql, usage};
use crate::store::audit::SignedRow;
use crate::store::commit::{Commit, Erasure};
use crate::store::error::StoreError;

/// Bounds how long the first of a group waits for the last.
const MAX_GROUP: usize = 512;

type Change = Box<dyn Fn(&Connection) -> rusqlite::Result<bool> + Send>;

pub(super) enum Write {
    Append(Box<Commit>, Vec<SignedRow>),
    Erase(Erasure, Vec<SignedRow>),
    Scrub,
    Other(Change),
    /// Writes only if the last write failed.
    Check,
    Close,
}

impl Write {
    /// A change to a table that is no part of any log. It gives `false` for a conflict.
    pub(super) fn other(change: impl Fn(&Connection) -> rusqlite::Result<bool> + Send + 'static) -> Self {
        Self::Other(Box::new(change))
    }
}

pub(super) type Job = (Write, oneshot::Sender<Result<(), StoreError>>);

pub(super) fn run(mut database: Database, jobs: &mpsc::Receiver<Job>) {
    let mut is_failing = false;
    while let Ok(first) = jobs.recv() {
        let group: Vec<_> = [first].into_iter().chain(jobs.try_iter().take(MAX_GROUP)).collect();
        let results = write_group(&mut database, &group, is_failing).unwrap_or_else(|error| {
            if !is_failing {
                tracing::error!(%error, "the store cannot be written to");
            }
            vec![Err(error); group.len()]
        });
        is_failing = matches!(results[0], Err(StoreError::Failed(_)));
        if group
            .iter()
            .zip(&results)
            .any(|((write, _), result)| matches!(write, Write::Erase(..) | Write::Scrub) && result.is_ok())
        {
            erase::scrub(&database.connection);
        }
        if group.iter().any(|(write, _)| matches!(write, Write::Close)) {
            // Before the reply, so that whoever closed the store can open it again at once.
            drop(database);
            return reply(group, results);
        }
        reply(group, results);
    }
}

fn reply(group: Vec<Job>, results: Vec<Result<(), StoreError>>) {
    for ((_, sender), result) in group.into_iter().zip(results) {
        let _ = sender.send(result);
    }
}

fn write_group(
    database: &mut Database,
    group: &[Job],
    is_failing: bool,
) -> Result<Vec<Result<(), StoreError>>, StoreError> {
    let transaction = database.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let writes = group.iter().any(|(write, _)| !matches!(write, Write::Scrub | Write::Check | Write::Close));
    let (commits, revision) = writes.then(|| count_commit(&transaction)).transpose()?.unzip();
    let results = group.iter().map(|(write, _)| {
        let is_accepted = match write {
            Write::Append(commit, _) if revision != Some(commit.revision) => false,
            Write::Append(commit, entries) => return append(&transaction, commit, entries),
            Write::Erase(erasure, entries) => erase::erase(&transaction, erasure, entries)?,
            Write::Other(change) => change(&transaction)?,
            Write::Check if is_failing => file::touch(&transaction).map(|()| true)?,
            Write::Scrub | Write::Check | Write::Close => true,
        };
        Ok(if is_accepted { Ok(()) } else { Err(StoreError::Conflict) })
    });
    let results = results.collect::<rusqlite::Result<_>>()?;
    transaction.commit()?;
    if let Some((mark, commits)) = database.mark.as_mut().zip(commits) {
        mark.advance(commits).map_err(|error| StoreError::Failed(format!("its `.mark` file: {error}")))?;
    }
    Ok(results)
}

/// Finds any conflict before its first change, so that a refused commit leaves its group untouched.
fn append(
    db: &Connection,
    commit: &Commit,
    entries: &[SignedRow],
) -> rusqlite::Result<Result<(), StoreError>> {
    let (thread, tenant) = (commit.thread.to_string(), &commit.tenant);
    for name in &commit.names {
        let mut select = db.prepare_cached("SELECT thread FROM names WHERE tenant = ? AND name = ?")?;
        let claimant: Option<String> =
            select.query_row(params![tenant, name.to_string()], |row| row.get(0)).optional()?;
        if claimant.is_some_and(|claimant| claimant != thread) {
            return Ok(Err(StoreError::Conflict));
        }
    }
    for expected in &commit.preconditions {
        if sql::run(db, &expected.attempts.select(tenant, expected.count + 1))?.rows.len() != expected.count {
            return Ok(Err(StoreError::Conflict));
        }
    }
    if let Some(refusal) = controls::check(db, commit)? {
        return Ok(Err(refusal));
    }
    if let Some(limit) = commit.hold_limit {
        let sql = "SELECT count(*) FROM holds INDEXED BY open_holds_by_caller
                   WHERE tenant = ? AND caller = ? AND status = 'open'";
        let open: i64 = db.prepare_cached(sql)?.query_row([tenant, &commit.owner], |row| row.get(0))?;
        if open >= limit.ceiling() {
            return Ok(Err(StoreError::TooManyHolds(limit.setting)));
        }
    }
    if !advance(db, &thread, commit)? {
        return Ok(Err(StoreError::Conflict));
    }
    db.prepare_cached("INSERT INTO records VALUES (?, ?, ?, ?)")?.execute(params![
        thread,
        commit.expected as i64,
        FORMAT,
        commit.body
    ])?;
    controls::write(db, commit)?;
    for hold in &commit.holds {
        let (id, topic, deadline) = (hold.id.to_string(), &hold.topic, hold.deadline.map(|time| time.0));
        let (audience, barred) = hold.awaited_columns();
        db.prepare_cached(
            "INSERT INTO holds VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id)
             DO UPDATE SET status = excluded.status, audience = excluded.audience, barred = excluded.barred",
        )?
        .execute(params![
            id,
            tenant,
            thread,
            hold.status.name(),
            hold.agent,
            topic.kind,
            topic.tool,
            topic.rule,
            deadline,
            hold.caller,
            audience,
            barred
        ])?;
    }
    entries.iter().try_for_each(|entry| add_to_audit(db, entry))?;
    for notice in &commit.notices {
        let (hold, position) = (notice.hold.to_string(), notice.position as i64);
        db.prepare_cached("INSERT INTO outbox VALUES (NULL, ?, ?, ?, 0, ?, ?)")?.execute(params![
            notice.webhook,
            hold,
            position,
            commit.time.0,
            notice.event
        ])?;
    }
    for (digest, body, position) in &commit.definitions {
        let digest = digest.to_string();
        db.prepare_cached("INSERT OR IGNORE INTO definitions VALUES (?, ?)")?.execute([&digest, &**body])?;
        let mut insert = db.prepare_cached("INSERT OR IGNORE INTO pins VALUES (?, ?, ?)")?;
        insert.execute(params![thread, digest, *position as i64])?;
    }
    usage::add(db, &commit.usage)?;
    if commit.texts.replaces_all {
        db.prepare_cached("DELETE FROM thread_texts WHERE thread = ?")?.execute([&thread])?;
    }
    for (position, text) in &commit.texts.added {
        let mut insert = db.prepare_cached("INSERT INTO thread_texts VALUES (?, ?, ?, ?, ?, ?)")?;
        insert.execute(params![thread, *position as i64, tenant, commit.owner, commit.texts.agent, text])?;
    }
    for run in &commit.runs.added {
        let (id, model) = (run.id.to_string(), run.model.to_string());
        let mut insert = db.prepare_cached("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?, ?, ?)")?;
        insert.execute(params![thread, id, tenant, commit.owner, model, run.started.0])?;
    }
    for run in &commit.runs.removed {
        db.prepare_cached("DELETE FROM runs WHERE thread = ? AND id = ?")?
            .execute([&thread, &run.to_string()])?;
    }
    for name in commit.all_names() {
        let mut insert = db.prepare_cached("INSERT OR IGNORE INTO names VALUES (?, ?, ?)")?;
        insert.execute([tenant, &name, &thread])?;
    }
    Ok(Ok(()))
}

/// Moves the thread's row on, if it is where the commit expects it.
fn advance(db: &Connection, thread: &str, commit: &Commit) -> rusqlite::Result<bool> {
    let (position, status) = (commit.position as i64, commit.status.name());
    let wake_at = commit.wake_at.map(|time| time.0);
    let changed = match &commit.new_thread {
        Some(new_thread) => {
            let (base, start) = (new_thread.base.map(|base| base.to_string()), commit.expected as i64);
            // Apart, since an insert that reads its own table builds a temporary one.
            let has_prefix = "SELECT 1 FROM threads WHERE id = ? AND position >= ?";
            if base.is_some() && !db.prepare_cached(has_prefix)?.exists(params![base, start])? {
                return Ok(false);
            }
            db.prepare_cached("INSERT OR IGNORE INTO threads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?
                .execute(params![
                    thread,
                    commit.tenant,
                    commit.owner,
                    base,
                    start,
                    position,
                    status,
                    commit.unstored,
                    commit.time.0,
                    wake_at
                ])?
        }
        None => {
            let (time, expected) = (commit.time.0, commit.expected as i64);
            let values = params![thread, expected, position, status, commit.unstored, time, wake_at];
            // To set a column rewrites the pages of its indexes, even if its value stays the same.
            let mut update = db.prepare_cached(
                "UPDATE threads SET position = ?3, updated_at = ?6
                 WHERE id = ?1 AND position = ?2 AND status = ?4 AND unstored = ?5 AND wake_at IS ?7",
            )?;
            match update.execute(values)? {
                0 => db
                    .prepare_cached(
                        "UPDATE threads SET position = ?3, status = ?4, unstored = ?5, updated_at = ?6, wake_at = ?7
                         WHERE id = ?1 AND position = ?2",
                    )?
                    .execute(values)?,
                changed => changed,
            }
        }
    };
    Ok(changed == 1)
}
