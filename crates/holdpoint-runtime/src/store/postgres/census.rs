//! Counts come from the table that a trigger keeps, and the rest from the ends of indexes.

use async_trait::async_trait;
use holdpoint_core::{Position, ThreadId, Timestamp};
use tokio_postgres::Row;

use super::Postgres;
use super::columns::{id, ids, number, optional_id, text};
use crate::store::StoreError;
use crate::store::census::{Census, Due, Footprint, OpenHolds};

const BY_KIND: &str =
    "SELECT kind, sum(count)::bigint FROM open_holds GROUP BY kind HAVING sum(count) > 0 ORDER BY kind";

/// The range on `status` keeps the planner to `holds_by_status`. With `=` it may walk every closed hold by `seq`.
const OLDEST: &str = "SELECT first.id
    FROM (SELECT tenant FROM open_holds GROUP BY tenant HAVING sum(count) > 0) counted, LATERAL (
        SELECT id, seq FROM holds WHERE tenant = counted.tenant AND status BETWEEN 'open' AND 'open'
        ORDER BY status, seq LIMIT 1
    ) first ORDER BY first.seq LIMIT 1";

const DEADLINE: &str =
    "SELECT id, position FROM threads WHERE wake_at <= $1 AND id != ALL ($2) ORDER BY wake_at LIMIT 64";

const UNSTORED: &str = "SELECT id, position FROM threads WHERE unwanted_since < $1 AND id != ALL ($2)
    ORDER BY unwanted_since LIMIT 64";

const FINISHED: &str = "SELECT id, position FROM threads WHERE finished_at < $1 AND id != ALL ($2) ORDER BY finished_at LIMIT 64";

/// A row for each open hold, or one without a hold.
const FOOTPRINT: &str = "SELECT t.tenant, t.owner, t.position, h.id AS hold,
        (SELECT coalesce(max(format), 0) FROM records WHERE thread = $1) AS format
    FROM threads t LEFT JOIN holds h ON h.thread = t.id AND h.status = 'open' WHERE t.id = $1 ORDER BY h.seq";

#[async_trait]
impl Census for Postgres {
    async fn open_holds(&self) -> Result<OpenHolds, StoreError> {
        let read = |row: &Row| Ok((row.try_get(0)?, row.try_get(1)?));
        let by_kind =
            self.pool.query(BY_KIND, &[]).await?.iter().map(read).collect::<Result<_, StoreError>>()?;
        Ok(OpenHolds { by_kind, oldest: ids(self.pool.query(OLDEST, &[]).await?)?.pop() })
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
        let except: Vec<_> = except.iter().map(ThreadId::to_string).collect();
        let rows = self.pool.query(sql, &[&time.0, &except]).await?;
        rows.iter().map(|row| Ok((id(row, "id")?, number(row, "position")?))).collect()
    }

    async fn footprint(&self, thread: ThreadId) -> Result<Option<Footprint>, StoreError> {
        let rows = self.pool.query(FOOTPRINT, &[&thread.to_string()]).await?;
        let Some(first) = rows.first() else { return Ok(None) };
        let open_holds = rows.iter().filter_map(|row| optional_id(row, "hold").transpose());
        Ok(Some(Footprint {
            tenant: text(first, "tenant")?,
            owner: text(first, "owner")?,
            length: number(first, "position")?,
            format: number(first, "format")? as u32,
            open_holds: open_holds.collect::<Result<_, _>>()?,
        }))
    }
}
