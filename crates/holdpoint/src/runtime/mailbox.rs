//! Gets each command to the one actor that has its thread, and starts that actor if need be.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use holdpoint_core::{Command, Receipt, Record, Thread, ThreadId};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::Runtime;
use super::actor::Actor;
use super::feed::Subscription;
use crate::Fault;
use crate::catalog::RequestedServer;
use crate::limits::Place;
use crate::store::{Head, Precondition, Reach};

/// Makes a command for a thread as it stands. Nothing can come between the two.
pub type Plan = Arc<dyn Fn(&Thread) -> Command + Send + Sync>;

/// A client's command.
pub(super) struct Letter {
    pub(super) plan: Plan,
    /// Whose threads its sender may touch. `None` for the runtime's own.
    pub(super) reach: Option<Arc<Reach>>,
    /// The servers that the request named, with their secrets.
    pub(super) servers: Vec<RequestedServer>,
    /// What must still be so when its records are committed.
    pub(super) precondition: Option<Precondition>,
    /// Among the runs, for any work that it starts.
    pub(super) place: Option<Place>,
    pub(super) reply: oneshot::Sender<Result<(Receipt, Subscription), Fault>>,
}

/// Work on a thread's rows in the store. Its actor stands still meanwhile, and reads them afresh afterwards.
pub(super) type Chore = BoxFuture<'static, ()>;

/// What a node has learnt of a thread from a store that it shares.
pub(super) enum News {
    /// Another node has written to it.
    Changed,
    /// Where it stood a moment ago, if it existed.
    Polled(Option<Head>),
    /// The store could not be asked.
    OutOfReach,
}

pub(super) enum Mail {
    Letter(Letter),
    Chore(Chore),
    News(News),
}

impl From<Letter> for Mail {
    fn from(letter: Letter) -> Self {
        Self::Letter(letter)
    }
}

pub(super) type Mailbox = mpsc::UnboundedReceiver<Mail>;

/// The threads that are in memory. `None` once the runtime has closed.
pub(super) struct Mailboxes(Mutex<Option<HashMap<ThreadId, mpsc::UnboundedSender<Mail>>>>);

impl Mailboxes {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Some(HashMap::new())))
    }

    /// Lets an actor go, unless a letter has just come for it.
    pub(super) fn retire(&self, thread: ThreadId, mailbox: &Mailbox) -> bool {
        let mut open = self.0.lock();
        let is_empty = mailbox.is_empty();
        if is_empty && let Some(senders) = open.as_mut() {
            senders.remove(&thread);
        }
        is_empty
    }

    /// The threads that have an actor, or `None` once the runtime has closed.
    pub(super) fn threads(&self) -> Option<Vec<ThreadId>> {
        Some(self.0.lock().as_ref()?.keys().copied().collect())
    }

    /// Starts no actor, since a new one reads the log anyway.
    pub(super) fn tell(&self, thread: ThreadId, news: News) {
        if let Some(sender) = self.0.lock().as_ref().and_then(|senders| senders.get(&thread)) {
            let _ = sender.send(Mail::News(news));
        }
    }

    /// Tells every actor to stop, and starts no more.
    pub(super) fn close(&self) {
        self.0.lock().take();
    }
}

impl Runtime {
    /// Does `work` as a [`Chore`]. Once it is posted, it is done even if the caller goes away.
    pub(super) async fn chore<T: Send + 'static>(
        self: &Arc<Self>,
        thread: ThreadId,
        work: impl Future<Output = Result<T, Fault>> + Send + 'static,
    ) -> Result<T, Fault> {
        let (reply, answer) = oneshot::channel();
        self.post(thread, None, Mail::Chore(Box::pin(async { drop(reply.send(work.await)) })));
        answer.await.map_err(|_| Fault::Closed)?
    }

    /// `beginning` is the start of the log of a thread that is not stored yet.
    pub(super) fn post(
        self: &Arc<Self>,
        thread: ThreadId,
        beginning: Option<Vec<Arc<Record>>>,
        mail: impl Into<Mail>,
    ) {
        let mut open = self.mailboxes.0.lock();
        let Some(senders) = open.as_mut() else { return };
        // Only an actor that panicked leaves a dead mailbox behind.
        let undelivered = match senders.get(&thread) {
            Some(sender) => sender.send(mail.into()).err().map(|error| error.0),
            None => Some(mail.into()),
        };
        if let Some(mail) = undelivered {
            let (sender, mailbox) = mpsc::unbounded_channel();
            senders.insert(thread, sender);
            tokio::spawn(Actor::new(self.clone(), thread, mailbox, beginning).run(mail));
        }
    }
}
