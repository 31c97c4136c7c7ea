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
    /// The store is about to close, so a request to a webhook or to Slack is broken off.
    Closing,
}

#[derive(Default)]
pub(crate) struct Stop {
    stage: watch::Sender<Stage>,
    /// Each actor holds a receiver.
    pub(crate) actors: watch::Sender<()>,
    /// Each actor holds a receiver from before it may dispatch a call until that has its outcome recorded.
    pub(crate) calls: watch::Sender<()>,
    /// Each attempt at a notice holds a receiver until its result is stored, and so does each click in Slack.
    pub(crate) notifications: watch::Sender<()>,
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

    /// Makes a stop wait for as long as the result is kept. Gives `None` if it no longer would.
    pub(crate) fn begin_notification(&self) -> Option<watch::Receiver<()>> {
        Some(self.notifications.subscribe()).filter(|_| !self.has_reached(Stage::Ending))
    }

    /// Returns once no call is waited for any more.
    pub(crate) async fn ending(&self) {
        self.reaching(Stage::Ending).await;
    }

    /// It does not keep the engine alive.
    pub(crate) fn reaching(&self, stage: Stage) -> impl Future<Output = ()> + use<> {
        let mut stages = self.stage.subscribe();
        async move {
            let _ = stages.wait_for(|reached| *reached >= stage).await;
        }
    }
}
