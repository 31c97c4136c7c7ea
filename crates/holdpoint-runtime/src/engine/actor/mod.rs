//! The one task that moves a thread on: handle, commit, publish, act.
//!
//! It lives only while the thread has work under way. Starting, resuming and recovering are the
//! same to it: load the log, fold it, do what is due.
//!
//! Where nodes share a store, a thread may have an actor on each. Any of them commits its clients' commands, but
//! only the one with the lease performs effects. The others stay only while somebody follows them.

mod commit;
mod loading;
mod requests;
mod state;
mod step;
mod waiting;

use std::sync::Arc;

use holdpoint_core::{CallerCommand, Command, Record, ThreadId};
use tokio::sync::oneshot;

use self::state::Actor;
use super::mailbox::{Mail, Plan, Request, fixed};
use super::shared::Engine;
use crate::base::error::Fault;
use crate::store::Extent;

/// Starts the thread's actor if need be. `beginning` is the start of the log of a thread that is not stored yet.
pub(super) fn post(engine: &Arc<Engine>, thread: ThreadId, beginning: Option<Vec<Arc<Record>>>, mail: Mail) {
    engine.mailboxes.post(thread, mail, |mailbox, first| {
        tokio::spawn(Actor::new(engine.clone(), thread, mailbox, beginning).run(first));
    });
}

/// Has the thread's actor stand still for `work`. Once it is posted, it is done even if the caller goes away.
pub(super) async fn run_store_task<T: Send + 'static>(
    engine: &Arc<Engine>,
    thread: ThreadId,
    work: impl Future<Output = Result<T, Fault>> + Send + 'static,
) -> Result<T, Fault> {
    let (reply, answer) = oneshot::channel();
    post(engine, thread, None, Mail::StoreTask(Box::pin(async { drop(reply.send(work.await)) })));
    answer.await.map_err(|_| Fault::Closed)?
}

/// Sets a thread going. The future may be dropped.
pub(crate) fn wake(
    engine: &Arc<Engine>,
    thread: ThreadId,
) -> impl Future<Output = Result<(), Fault>> + use<> {
    send_own(engine, thread, fixed(Command::Wake))
}

/// Like [`wake`], for a thread whose process has died and so has cut its clients off.
pub(crate) fn wake_cut_off(
    engine: &Arc<Engine>,
    thread: ThreadId,
) -> impl Future<Output = Result<(), Fault>> + use<> {
    let plan: Plan = Arc::new(|thread| match thread.outside_call() {
        Some(_) => Command::Caller(vec![CallerCommand::LeaveAll]),
        None => thread.open_unmarked_run().map_or(Command::Wake, Command::LoseReply),
    });
    send_own(engine, thread, plan)
}

/// Tries the thread's calls again that wait for the credentials of these configured servers.
pub(crate) fn retry_parked(
    engine: &Arc<Engine>,
    thread: ThreadId,
    servers: Vec<String>,
) -> impl Future<Output = Result<(), Fault>> + use<> {
    send_own(engine, thread, fixed(Command::RetryParked { servers }))
}

fn send_own(
    engine: &Arc<Engine>,
    thread: ThreadId,
    plan: Plan,
) -> impl Future<Output = Result<(), Fault>> + use<> {
    let (reply, answer) = oneshot::channel();
    let request = Request {
        plan,
        extent: Extent::Context,
        reach: None,
        servers: Vec::new(),
        precondition: None,
        slot: None,
        reply,
    };
    post(engine, thread, None, Mail::Request(request));
    async { answer.await.map_err(|_| Fault::Closed)?.map(drop) }
}
