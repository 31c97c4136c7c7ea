//! How a process stops: in stages, so that no call in flight loses its result.

use tokio::sync::watch;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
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
pub(crate) struct Stop {
    stage: watch::Sender<Stage>,
    /// Each actor holds a receiver.
    pub(crate) actors: watch::Sender<()>,
    /// Each actor holds a receiver from before it may dispatch a call until that has its outcome recorded.
    pub(crate) calls: watch::Sender<()>,
}

impl Stop {
    /// It never goes back.
    pub(crate) fn advance(&self, next: Stage) {
        self.stage.send_modify(|stage| *stage = next.max(*stage));
    }

    pub(crate) fn has_reached(&self, stage: Stage) -> bool {
        *self.stage.borrow() >= stage
    }

    pub(super) fn is_draining(&self) -> bool {
        self.has_reached(Stage::Draining)
    }

    /// Returns once no call is waited for any more.
    pub(crate) async fn ending(&self) {
        let _ = self.stage.subscribe().wait_for(|stage| *stage == Stage::Ending).await;
    }
}
