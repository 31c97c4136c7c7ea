//! Sorts the calls that meet a budget by their time, and keeps the budgets' totals.
//!
//! The trail has a held call where it was decided, which may be days after it was made. There may be a million
//! such calls and as many totals, so both go in a temporary database that SQLite spills to disk and deletes.

use holdpoint_core::{Amount, Charge, Timestamp};
use rusqlite::{Connection, OptionalExtension, Result, params};

use super::past_call::PastCall;

pub(super) struct Budgets(Connection);

impl Budgets {
    pub(super) fn new() -> Result<Self> {
        let database = Connection::open("")?;
        database.execute_batch(
            "PRAGMA cache_size = -16384;
             PRAGMA journal_mode = OFF;
             BEGIN;
             CREATE TABLE calls (time INTEGER, number INTEGER, call TEXT);
             CREATE INDEX calls_by_time ON calls (time, number);
             -- All that a budget has given out for a key up to a time.
             CREATE TABLE totals (budget TEXT, key TEXT, time INTEGER, total BLOB, PRIMARY KEY (budget, key, time))
             WITHOUT ROWID;",
        )?;
        Ok(Self(database))
    }

    pub(super) fn defer(&self, call: &PastCall) -> Result<()> {
        let json = serde_json::to_string(call).expect("it has only string keys");
        self.0
            .prepare_cached("INSERT INTO calls VALUES (?, ?, ?)")?
            .execute(params![call.time.0, call.number, json])
            .map(drop)
    }

    /// Gives the calls that were deferred, oldest first, for as long as `play` says to go on.
    pub(super) fn play(&self, mut play: impl FnMut(PastCall) -> Result<bool>) -> Result<()> {
        let mut select = self.0.prepare("SELECT call FROM calls ORDER BY time, number, rowid")?;
        for json in select.query_map([], |row| row.get::<_, String>(0))? {
            let unreadable = |error| rusqlite::Error::ToSqlConversionFailure(Box::new(error));
            if !play(serde_json::from_str(&json?).map_err(unreadable)?)? {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn has_room(&self, charge: &Charge, time: Timestamp) -> Result<bool> {
        let start = time.0.saturating_sub(charge.per.as_millis().try_into().unwrap_or(i64::MAX));
        let taken = self.total(charge, time.0)? - self.total(charge, start)?;
        Ok(taken + charge.amount <= charge.max)
    }

    pub(super) fn take(&self, charge: &Charge, time: Timestamp) -> Result<()> {
        let total = self.total(charge, time.0)?.saturating_add(charge.amount).serialize();
        let mut insert = self.0.prepare_cached("INSERT OR REPLACE INTO totals VALUES (?, ?, ?, ?)")?;
        insert.execute(params![charge.budget, charge.key, time.0, total]).map(drop)
    }

    fn total(&self, charge: &Charge, time: i64) -> Result<Amount> {
        let sql =
            "SELECT total FROM totals WHERE budget = ? AND key = ? AND time <= ? ORDER BY time DESC LIMIT 1";
        let mut select = self.0.prepare_cached(sql)?;
        let total =
            select.query_row(params![charge.budget, charge.key, time], |row| row.get(0)).optional()?;
        Ok(total.map(Amount::deserialize).unwrap_or_default())
    }
}
