//! Passes a server's progress notifications to the calls that they are about.

use std::collections::HashMap;

use parking_lot::Mutex;
use rmcp::model::{ProgressNotificationParam, ProgressToken};
use tokio::sync::{RwLock, RwLockReadGuard};

use super::secrets::Secrets;
use crate::tools::host::{Progress, ProgressSink};

const MAX_MESSAGE_BYTES: usize = 500;

#[derive(Default)]
pub(super) struct Listeners {
    /// Each with the progress that it was last given.
    by_token: Mutex<HashMap<ProgressToken, (ProgressSink, f64)>>,
    /// rmcp tells us a request's token only once it is on its way, so a notification could be first.
    sending: RwLock<()>,
}

impl Listeners {
    /// To be held from before a request is sent until its listener is added.
    pub(super) async fn expect(&self) -> RwLockReadGuard<'_, ()> {
        self.sending.read().await
    }

    pub(super) fn add(&self, token: ProgressToken, sink: ProgressSink) {
        self.by_token.lock().insert(token, (sink, f64::NEG_INFINITY));
    }

    pub(super) fn remove(&self, token: &ProgressToken) {
        self.by_token.lock().remove(token);
    }

    pub(super) async fn notify(&self, notice: ProgressNotificationParam, secrets: &Secrets) {
        if !self.by_token.lock().contains_key(&notice.progress_token) {
            drop(self.sending.write().await);
        }
        let message = notice.message.map(|mut message| {
            secrets.credentials.redact(&mut message);
            secrets.paths.redact(&mut message);
            message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned()
        });
        // Progress only grows, but each notification has a task of its own and may be overtaken.
        if let Some((sink, latest)) = self.by_token.lock().get_mut(&notice.progress_token)
            && notice.progress >= *latest
        {
            *latest = notice.progress;
            sink(Progress { progress: notice.progress, total: notice.total, message });
        }
    }
}
