//! Gets each command to the one actor that has its thread.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use holdpoint_core::{Command, Receipt, Thread, ThreadId};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::catalog::RequestedServer;
use super::feed::Subscription;
use crate::base::error::Fault;
use crate::base::limits::Slot;
use crate::store::{Extent, Head, Precondition, Reach};

/// Makes a command for a thread as it stands. Nothing can come between the two.
pub(crate) type Plan = Arc<dyn Fn(&Thread) -> Command + Send + Sync>;

/// A client's command.
pub(super) struct Request {
    pub(super) plan: Plan,
    /// How much of the thread the plan and its sender look at.
    pub(super) extent: Extent,
    /// Whose threads its sender may touch. `None` for the engine's own.
    pub(super) reach: Option<Arc<Reach>>,
    /// The servers that the request named, with their secrets.
    pub(super) servers: Vec<RequestedServer>,
    /// What must still be so when its records are committed.
    pub(super) precondition: Option<Precondition>,
    /// Among the runs, for any work that it starts.
    pub(super) slot: Option<Slot>,
    pub(super) reply: oneshot::Sender<Result<(Receipt, Subscription), Fault>>,
}

/// Work on a thread's rows in the store. Its actor stands still meanwhile, and reads them afresh afterwards.
pub(super) type StoreTask = BoxFuture<'static, ()>;

/// What a node has learnt of a thread from a store that it shares.
pub(crate) enum StoreUpdate {
    /// Another node has written to it.
    Changed,
    /// Where it stood a moment ago, if it existed.
    Polled(Option<Head>),
    /// The store could not be asked.
    OutOfReach,
}

pub(super) enum Mail {
    Request(Request),
    StoreTask(StoreTask),
    StoreUpdate(StoreUpdate),
}

pub(super) type Mailbox = mpsc::UnboundedReceiver<Mail>;

/// The threads that are in memory. `None` once the engine has closed.
pub(crate) struct Mailboxes(Mutex<Option<HashMap<ThreadId, mpsc::UnboundedSender<Mail>>>>);

impl Mailboxes {
    pub(super) fn new() -> Self {
        Self(Mutex::new(Some(HashMap::new())))
    }

    /// If the thread has no actor, `start` must start one. A closed engine drops the mail.
    pub(super) fn post(&self, thread: ThreadId, mail: Mail, start: impl FnOnce(Mailbox, Mail)) {
        let mut open = self.0.lock();
        let Some(senders) = open.as_mut() else { return };
        // Only an actor that panicked leaves a dead mailbox behind.
        let undelivered = match senders.get(&thread) {
            Some(sender) => sender.send(mail).err().map(|error| error.0),
            None => Some(mail),
        };
        if let Some(mail) = undelivered {
            let (sender, mailbox) = mpsc::unbounded_channel();
            senders.insert(thread, sender);
            start(mailbox, mail);
        }
    }

    /// Lets an actor go, unless a request has just come for it.
    pub(super) fn retire(&self, thread: ThreadId, mailbox: &Mailbox) -> bool {
        let mut open = self.0.lock();
        let is_empty = mailbox.is_empty();
        if is_empty && let Some(senders) = open.as_mut() {
            senders.remove(&thread);
        }
        is_empty
    }

    /// The threads that have an actor, or `None` once the engine has closed.
    pub(crate) fn threads(&self) -> Option<Vec<ThreadId>> {
        Some(self.0.lock().as_ref()?.keys().copied().collect())
    }

    /// Starts no actor, since a new one reads the log anyway.
    pub(crate) fn tell(&self, thread: ThreadId, update: StoreUpdate) {
        if let Some(sender) = self.0.lock().as_ref().and_then(|senders| senders.get(&thread)) {
            let _ = sender.send(Mail::StoreUpdate(update));
        }
    }

    /// Tells every actor to stop, and starts no more.
    pub(crate) fn close(&self) {
        self.0.lock().take();
    }
}

/// The same command, whatever the thread's state.
pub(super) fn fixed(command: Command) -> Plan {
    Arc::new(move |_| command.clone())
}
