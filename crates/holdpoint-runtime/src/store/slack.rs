//! Which Slack message shows a hold, and whose turn it is to send to Slack.

use holdpoint_core::{Digest, HoldId, Timestamp};
use serde::Deserialize;

use super::error::StoreError;
use super::interface::Store;
use super::sql::Statement;

/// A message that shows an open hold.
#[derive(Clone, Deserialize)]
pub(crate) struct MessageRow {
    pub(crate) hold: HoldId,
    pub(crate) webhook: String,
    pub(crate) channel: String,
    /// Slack's id of it, within the channel.
    pub(crate) ts: String,
    /// Of what it shows.
    pub(crate) digest: Digest,
}

impl MessageRow {
    fn bind_key(&self, sql: &'static str) -> Statement {
        Statement::new(sql).bind(self.hold.thread()).bind(self.hold).bind(&self.webhook)
    }
}

/// At most one for each webhook.
pub(crate) async fn messages(store: &dyn Store, hold: HoldId) -> Result<Vec<MessageRow>, StoreError> {
    let sql = "SELECT hold, webhook, channel, ts, digest FROM slack_messages WHERE thread = $1 AND hold = $2";
    store.select(Statement::new(sql).bind(hold.thread()).bind(hold)).await?.structs()
}

pub(crate) async fn all_messages(store: &dyn Store) -> Result<Vec<MessageRow>, StoreError> {
    let sql = "SELECT hold, webhook, channel, ts, digest FROM slack_messages";
    store.select(Statement::new(sql)).await?.structs()
}

/// Those whose holds have closed or been deleted since.
pub(crate) async fn messages_of_closed_holds(store: &dyn Store) -> Result<Vec<MessageRow>, StoreError> {
    let sql = "SELECT hold, webhook, channel, ts, digest FROM slack_messages
               WHERE NOT EXISTS (
                   SELECT 1 FROM holds
                   WHERE thread = slack_messages.thread AND id = slack_messages.hold AND status = 'open')";
    store.select(Statement::new(sql)).await?.structs()
}

pub(crate) async fn save_message(store: &dyn Store, row: &MessageRow) -> Result<(), StoreError> {
    let sql = "INSERT INTO slack_messages VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (thread, hold, webhook)
               DO UPDATE SET channel = excluded.channel, ts = excluded.ts, digest = excluded.digest";
    let key = row.bind_key(sql);
    store.execute(key.bind(&row.channel).bind(&row.ts).bind(row.digest)).await.map(drop)
}

pub(crate) async fn forget_message(store: &dyn Store, row: &MessageRow) -> Result<(), StoreError> {
    let sql = "DELETE FROM slack_messages WHERE thread = $1 AND hold = $2 AND webhook = $3";
    store.execute(row.bind_key(sql)).await.map(drop)
}

/// Has its webhook look at the message again, unless a notice that nobody has tried yet will.
pub(crate) async fn queue_update(store: &dyn Store, row: &MessageRow) -> Result<(), StoreError> {
    let sql = "INSERT INTO outbox (webhook, hold, event, position, attempts, due_at)
               SELECT webhook, hold, 'hold.changed', 0, 0, 0 FROM slack_messages message
               WHERE thread = $1 AND hold = $2 AND webhook = $3 AND NOT EXISTS (
                   SELECT 1 FROM outbox WHERE webhook = message.webhook AND hold = message.hold AND attempts = 0)";
    store.execute(row.bind_key(sql)).await.map(drop)
}

/// Whether the message is on record, and no notice about it is in its webhook's queue.
pub(crate) async fn is_unattended(store: &dyn Store, row: &MessageRow) -> Result<bool, StoreError> {
    let sql = "SELECT ts FROM slack_messages message WHERE thread = $1 AND hold = $2 AND webhook = $3
               AND NOT EXISTS (SELECT 1 FROM outbox WHERE webhook = message.webhook AND hold = message.hold)";
    Ok(!store.select(row.bind_key(sql)).await?.rows.is_empty())
}

/// Drops the updates that wait for a message.
pub(crate) async fn drop_updates(store: &dyn Store, row: &MessageRow) -> Result<(), StoreError> {
    let sql = "DELETE FROM outbox WHERE webhook = $1 AND hold = $2 AND event = 'hold.changed'";
    store.execute(Statement::new(sql).bind(&row.webhook).bind(row.hold)).await.map(drop)
}

/// When the next turn at this destination may begin.
pub(crate) async fn next_turn(store: &dyn Store, destination: &str) -> Result<Option<Timestamp>, StoreError> {
    let sql = "SELECT free_at FROM slack_turns WHERE destination = $1";
    Ok(store.select(Statement::new(sql).bind(destination)).await?.column()?.pop())
}

/// Whether the destination was free at `now`. If so, nobody else gets a turn there before `until`.
pub(crate) async fn take_turn(
    store: &dyn Store,
    destination: &str,
    now: Timestamp,
    until: Timestamp,
) -> Result<bool, StoreError> {
    let sql = "INSERT INTO slack_turns VALUES ($1, $2) ON CONFLICT (destination)
               DO UPDATE SET free_at = excluded.free_at WHERE slack_turns.free_at <= $3 RETURNING free_at";
    Ok(!store.execute(Statement::new(sql).bind(destination).bind(until).bind(now)).await?.rows.is_empty())
}

/// Ends the turn that was taken `until` then, unless it has run out and another has begun.
pub(crate) async fn end_turn(
    store: &dyn Store,
    destination: &str,
    until: Timestamp,
    next: Timestamp,
) -> Result<(), StoreError> {
    let sql = "UPDATE slack_turns SET free_at = $1 WHERE destination = $2 AND free_at = $3";
    store.execute(Statement::new(sql).bind(next).bind(destination).bind(until)).await.map(drop)
}
