//! How a process stops: in stages, so that no call in flight loses its result.

use tokio::sync::watch;

use super::Runtime;
use crate::Fault;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Serving,
    /// It says that it is not ready, and otherwise works as before.
    Leaving,
    /// It starts no turn and sends no call. Reviewers are served as before.
    Draining,
    /// No call is in flight, or none is waited for any more.
    Ending,
}

#[derive(Default)]
pub(super) struct Stop {
    stage: watch::Sender<Stage>,
    /// Each actor holds a receiver.
    pub(super) actors: watch::Sender<()>,
    /// Each actor holds a receiver from before it may dispatch a call until that has its outcome recorded.
    pub(super) calls: watch::Sender<()>,
}

impl Stop {
    fn reach(&self, next: Stage) {
        self.stage.send_modify(|stage| *stage = next.max(*stage));
    }
}

impl Runtime {
    /// Fails while the store does not take writes, and once the process has begun to stop.
    pub async fn check_ready(&self) -> Result<(), Fault> {
        if *self.stop.stage.borrow() > Stage::Serving {
            return Err(Fault::Closed);
        }
        Ok(self.store.check().await?)
    }

    /// Says from now on that it is not ready, and otherwise works as before.
    pub fn give_notice(&self) {
        self.stop.reach(Stage::Leaving);
    }

    pub(super) fn is_draining(&self) -> bool {
        *self.stop.stage.borrow() >= Stage::Draining
    }

    /// Returns once a stop has heard its calls out, when a stream that has no end of its own should end.
    pub async fn stopping(&self) {
        let _ = self.stop.stage.subscribe().wait_for(|stage| *stage == Stage::Ending).await;
    }

    /// Sends no more calls, and returns once each that is in flight has its result or its timeout recorded.
    pub(crate) async fn finish_calls(&self) {
        self.stop.reach(Stage::Draining);
        self.stop.calls.closed().await;
        self.stop.reach(Stage::Ending);
    }

    /// Like [`Self::finish_calls`], but it also waits for models' replies and for late results.
    pub(crate) async fn drain(&self) {
        self.finish_calls().await;
        self.stop.actors.closed().await;
    }

    pub(crate) async fn close(&self) {
        // Actors first, or they would take the closing of their servers for an outage.
        self.stop.reach(Stage::Ending);
        self.mailboxes.close();
        self.stop.actors.closed().await;
        self.catalog.close().await;
        self.store.close().await;
        self.telemetry.close().await;
    }
}
