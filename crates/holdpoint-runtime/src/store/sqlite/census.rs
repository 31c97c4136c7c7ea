//! Counts come from the table that triggers keep, and the rest from the ends of indexes.

use async_trait::async_trait;
use holdpoint_core::{Position, ThreadId, Timestamp};
use rusqlite::{OptionalExtension, Row, params};
use serde_json::json;

use super::{Sqlite, ids, parse_id};
use crate::store::StoreError;
use crate::store::census::{Census, Due, Footprint, OpenHolds};

const BY_KIND: &str = "SELECT kind, sum(count) FROM open_holds WHERE count > 0 GROUP BY kind";

const OLDEST: &str = "SELECT id FROM holds WHERE seq = (
    SELECT min((SELECT min(seq) FROM holds WHERE tenant = counted.tenant AND status = 'open'))
    FROM open_holds counted WHERE count > 0
)";

const DEADLINE: &str = "SELECT id, position FROM threads INDEXED BY threads_by_wake
    WHERE wake_at <= ? AND id NOT IN (SELECT value FROM json_each(?)) ORDER BY wake_at LIMIT 256";

const UNSTORED: &str = "SELECT id, position FROM threads INDEXED BY threads_unstored
    WHERE unstored AND updated_at < ? AND status != 'running' AND id NOT IN (SELECT value FROM json_each(?))
    ORDER BY updated_at LIMIT 1000";

/// Few enough that erasing them holds up no commit for long.
const FINISHED: &str = "SELECT id, position FROM threads INDEXED BY threads_finished
    WHERE status IN ('idle', 'failed') AND updated_at < ? AND id NOT IN (SELECT value FROM json_each(?))
    ORDER BY updated_at LIMIT 128";

const FOOTPRINT: &str = "SELECT tenant, owner, position,
        (SELECT coalesce(max(format), 0) FROM records WHERE thread = ?1),
        (SELECT coalesce(group_concat(id, ' '), '') FROM holds WHERE thread = ?1 AND status = 'open')
    FROM threads WHERE id = ?1";

#[async_trait]
impl Census for Sqlite {
    async fn open_holds(&self) -> Result<OpenHolds, StoreError> {
        self.read(|db| {
            let by_kind: rusqlite::Result<_> =
                db.prepare_cached(BY_KIND)?.query_map([], |row| row.try_into())?.collect();
            Ok(OpenHolds { by_kind: by_kind?, oldest: ids(db, OLDEST, [])?.pop() })
        })
        .await
    }

    async fn due(
        &self,
        due: Due,
        time: Timestamp,
        except: &[ThreadId],
    ) -> Result<Vec<(ThreadId, Position)>, StoreError> {
        let sql = match due {
            Due::Deadline => DEADLINE,
            Due::Unstored => UNSTORED,
            Due::Finished => FINISHED,
        };
        let except = json!(except).to_string();
        let read = |row: &Row<'_>| Ok((parse_id(row.get(0)?)?, row.get::<_, i64>(1)? as Position));
        self.read(move |db| db.prepare_cached(sql)?.query_map(params![time.0, except], read)?.collect()).await
    }

    async fn footprint(&self, thread: ThreadId) -> Result<Option<Footprint>, StoreError> {
        let read = |row: &Row<'_>| {
            let (tenant, owner, length, format, holds): (_, _, i64, _, String) = row.try_into()?;
            let open_holds =
                holds.split_whitespace().map(|id| parse_id(id.into())).collect::<Result<_, _>>()?;
            Ok(Footprint { tenant, owner, length: length as Position, format, open_holds })
        };
        self.read(move |db| db.prepare_cached(FOOTPRINT)?.query_row([thread.to_string()], read).optional())
            .await
    }
}
