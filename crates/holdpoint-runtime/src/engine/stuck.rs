//! Keeps the threads that a periodic task cannot move on, such as damaged ones, from crowding out the others.

use std::collections::HashMap;
use std::time::Duration;

use holdpoint_core::{Position, ThreadId, Timestamp};
use tokio::time::Instant;

use crate::store::{Due, Store};

const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Each is left alone for as long as it has been stuck, within those bounds, and is then tried again.
#[derive(Default)]
pub(crate) struct Stuck(HashMap<ThreadId, Pause>);

struct Pause {
    since: Instant,
    until: Instant,
}

impl Stuck {
    pub(super) fn add(&mut self, thread: ThreadId) {
        let now = Instant::now();
        let since = self.0.get(&thread).map_or(now, |pause| pause.since);
        self.0
            .insert(thread, Pause { since, until: now + (now - since).clamp(SHORTEST_PAUSE, LONGEST_PAUSE) });
    }

    /// Those that are to be left alone now.
    pub(super) fn paused(&mut self) -> Vec<ThreadId> {
        let now = Instant::now();
        self.0.retain(|_, pause| now < pause.until + LONGEST_PAUSE);
        self.0.iter().filter(|(_, pause)| now < pause.until).map(|(thread, _)| *thread).collect()
    }

    /// Goes once through the threads that are due by `time`. A fixed time lets it end on a busy server too.
    pub(crate) fn begin_pass(&mut self, due: Due, time: Timestamp) -> Pass<'_> {
        Pass { due, time, except: self.paused(), last_batch: Vec::new(), stuck: self }
    }
}

pub(crate) struct Pass<'a> {
    due: Due,
    time: Timestamp,
    except: Vec<ThreadId>,
    last_batch: Vec<(ThreadId, Position)>,
    stuck: &'a mut Stuck,
}

impl Pass<'_> {
    /// The next threads to work on. One of the last batch that is still due is stuck, whatever the cause.
    pub(crate) async fn next_batch(&mut self, store: &dyn Store) -> Option<Vec<(ThreadId, Position)>> {
        let listed = store.due(self.due, self.time, &self.except).await.ok().filter(|due| !due.is_empty())?;
        let was_tried = |thread: &ThreadId| self.last_batch.iter().any(|(tried, _)| tried == thread);
        let (stuck, batch): (Vec<_>, Vec<_>) = listed.into_iter().partition(|(thread, _)| was_tried(thread));
        for (thread, _) in stuck {
            self.stuck.add(thread);
            self.except.push(thread);
        }
        self.last_batch.clone_from(&batch);
        Some(batch)
    }
}
