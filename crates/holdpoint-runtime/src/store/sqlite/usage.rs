//! Adds to the sums of tokens.

use rusqlite::{Connection, params};

use crate::store::usage::UsageRow;

pub(super) const ADD: &str = "INSERT INTO token_usage VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
    ON CONFLICT DO UPDATE SET
        replies = replies + $7, input_tokens = input_tokens + $8, cached_tokens = cached_tokens + $9,
        output_tokens = output_tokens + $10, reasoning_tokens = reasoning_tokens + $11";

pub(super) fn add(db: &Connection, rows: &[UsageRow]) -> rusqlite::Result<()> {
    for (key, counts) in rows {
        db.prepare_cached(ADD)?.execute(params![
            key.tenant,
            key.day.0,
            key.agent,
            key.provider,
            key.model,
            key.caller,
            counts.replies,
            counts.input_tokens,
            counts.cached_tokens,
            counts.output_tokens,
            counts.reasoning_tokens
        ])?;
    }
    Ok(())
}
