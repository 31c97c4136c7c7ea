//! What a gateway's caller can do: list its tools, call one, and wait for the result.
//!
//! A request only watches its call. The thread's actor sends it, so a client that goes away aborts nothing.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use holdpoint_core::{
    Arguments, CallId, CallState, CallerCommand, CallerState, CallerWords, Digest, Likeness, OutsideCall,
    Refusal, Thread, ThreadId, Waiter,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::Sleep;

use super::calls::{CallScope, Placement, random_id};
use super::sending::retrying;
use super::waiting::{CallWatch, Change};
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::limits::{CallerSlot, Charge, Slot};
use crate::engine::gateway_tools::GatewayTool;
use crate::tools::Progress;

/// A cancellation can overtake its request, so it looks for that again after each of these.
const CANCELLATION_DELAYS: [Duration; 3] =
    [Duration::ZERO, Duration::from_millis(200), Duration::from_secs(2)];

/// How long a request goes without an update. Some clients wait only for as long as they hear of progress.
const HEARTBEAT: Duration = Duration::from_secs(5);

/// How long a handshake waits for a server's instructions. Some clients give up on it after ten seconds.
const INSTRUCTIONS_TIMEOUT: Duration = Duration::from_secs(5);

/// One request to a gateway.
#[derive(Debug)]
pub struct GatewayRequest<'a> {
    pub gateway: &'a str,
    /// What its client would name it by in a cancellation, if that can come apart from the request.
    pub cancellation_id: Option<Digest>,
    pub wants_progress: bool,
}

/// A request that waits for a call.
#[derive(Debug)]
pub struct GatewayWait {
    open: OpenRequest,
    watch: CallWatch,
    /// Whether an earlier request made the call.
    pub has_joined: bool,
    /// Whether it asked to wait, and so is not answered merely because the outcome has become unknown.
    is_collecting: bool,
    /// Whether the call has ever waited for a person.
    has_asked: bool,
    is_held: bool,
    time_is_up: Pin<Box<Sleep>>,
    _slot: CallerSlot,
}

/// What a waiting request learns.
#[derive(Debug)]
pub enum GatewayUpdate {
    /// The call has moved on, or some time has passed.
    Pending,
    Progress(Progress),
    /// The request is to be answered with the call as it stands in this thread.
    Answer(Box<Thread>),
}

/// Puts it on record if a request ends without its answer.
#[derive(Debug)]
struct OpenRequest {
    scope: CallScope,
    waiter: Waiter,
    /// The thread that the request has been sent to, until it is answered.
    thread: Mutex<Option<ThreadId>>,
}

impl CallScope {
    /// What a gateway offers, less the tools that are always denied.
    pub async fn gateway_tools(&self, gateway: &str) -> Result<Vec<Arc<GatewayTool>>, Fault> {
        let engine = &self.0.engine;
        let offer = engine.gateway_tools.offer(&self.0.current, self.0.tenant(), gateway, None);
        Ok(offer.await?.tools.iter().filter(|tool| !tool.is_denied).cloned().collect())
    }

    /// The instructions of a gateway's trusted servers, for its own handshake.
    pub async fn gateway_instructions(&self, gateway: &str) -> Option<String> {
        let patterns = &self.config().gateways.get(gateway)?.tools;
        let is_used = |label: &str| patterns.iter().any(|pattern| pattern.matches_server(label));
        let instructions = self.0.catalog().instructions(self.0.tenant(), is_used);
        tokio::time::timeout(INSTRUCTIONS_TIMEOUT, instructions).await.ok()?
    }

    pub async fn gateway_tool(&self, gateway: &str, name: &str) -> Result<Option<Arc<GatewayTool>>, Fault> {
        let (engine, tenant) = (&self.0.engine, self.0.tenant());
        let offer = engine.gateway_tools.offer(&self.0.current, tenant, gateway, Some(name));
        Ok(offer.await?.get(name))
    }

    /// Makes a call, or joins a like one. Keep the slot for as long as the client waits.
    pub async fn call_tool(
        &self,
        request: GatewayRequest<'_>,
        tool: &GatewayTool,
        (arguments, words): (Arguments, CallerWords),
        charge: &Charge,
    ) -> Result<(GatewayWait, Slot), Fault> {
        let (slots, scope, open) = (self.admit_wait()?, self.admit(charge)?, self.open_request(&request));
        let (setup, wait) = (tool.setup(request.gateway), CallerCommand::Wait(open.waiter));
        self.0.engine.definitions.remember(setup);
        let content = self.content(setup, &arguments, &words);
        let send = async |placement| {
            let has_joined = matches!(placement, Placement::Existing(_));
            let (to, steps, precondition) = match placement {
                Placement::Existing(id) => (id.into(), vec![wait.clone()], None),
                Placement::New(matching, precondition) => {
                    let proposal = scope.proposal(setup, &arguments, matching, &words, None);
                    (scope.new_thread(), vec![proposal, wait.clone()], precondition)
                }
            };
            *open.thread.lock() = Some(to.id());
            Ok((scope.send(to, steps, precondition).await?, has_joined))
        };
        // The commit checks that there is no like call, so nothing need look for one until that has failed once.
        let (watch, has_joined) = retrying(|| async {
            if tool.has_repeats.load(Relaxed) {
                return send(scope.place_by_content(content, false).await?).await;
            }
            let first = Likeness { content, number: 0, is_listed: false, earlier: None };
            send(Placement::new_like(first)).await.map_err(|fault| match fault {
                Fault::Contended | Fault::Refused(_) => {
                    tool.has_repeats.store(true, Relaxed);
                    Fault::Contended
                }
                fault => fault,
            })
        })
        .await?;
        Ok((GatewayWait { has_joined, ..GatewayWait::new(open, watch, &request, slots.0) }, slots.1))
    }

    /// Waits for a call that this caller has made through this gateway.
    pub async fn collect(
        &self,
        request: GatewayRequest<'_>,
        id: CallId,
    ) -> Result<(GatewayWait, Slot), Fault> {
        let (slots, thread) = (self.admit_wait()?, self.0.read(id.thread()).await?);
        let is_ours =
            |it: OutsideCall<'_>| !it.call.runs_in_caller() && *it.call.member.name == *request.gateway;
        thread.outside_call().filter(|it| is_ours(*it)).ok_or(Refusal::NoOutsideCall)?;
        let open = self.open_request(&request);
        *open.thread.lock() = Some(id.thread());
        let watch = self.command(id, vec![CallerCommand::Wait(open.waiter)]).await?;
        Ok((GatewayWait { is_collecting: true, ..GatewayWait::new(open, watch, &request, slots.0) }, slots.1))
    }

    /// Records that a client no longer listens to a request, which may be waiting on any node.
    pub async fn cancel_request(&self, gateway: &str, cancellation_id: Digest) -> Result<(), Fault> {
        let waiter = self.waiter_id(gateway, cancellation_id);
        for delay in CANCELLATION_DELAYS {
            tokio::time::sleep(delay).await;
            if let Some(&(call, _)) = self.0.engine.store.named_calls(self.0.tenant(), waiter).await?.first()
            {
                return self
                    .command(call, vec![CallerCommand::Leave { waiter, has_cancelled: true }])
                    .await
                    .map(drop);
            }
        }
        Ok(())
    }

    fn waiter_id(&self, gateway: &str, cancellation_id: Digest) -> Digest {
        Digest::of_json(json!(["request", self.0.author().principal, gateway, cancellation_id]))
    }

    fn open_request(&self, request: &GatewayRequest<'_>) -> OpenRequest {
        let id = request.cancellation_id.map(|id| self.waiter_id(request.gateway, id));
        let until = now().after(self.config().gateways[request.gateway].wait);
        let waiter = Waiter { id: id.unwrap_or_else(random_id), until, is_cancellable: id.is_some() };
        OpenRequest { scope: self.clone(), waiter, thread: Mutex::new(None) }
    }
}

impl GatewayWait {
    fn new(open: OpenRequest, watch: CallWatch, request: &GatewayRequest<'_>, slot: CallerSlot) -> Self {
        if request.wants_progress {
            watch.go_live();
        }
        let time_is_up = Box::pin(tokio::time::sleep(open.scope.config().gateways[request.gateway].wait));
        Self {
            open,
            watch,
            has_joined: false,
            is_collecting: false,
            has_asked: false,
            is_held: false,
            time_is_up,
            _slot: slot,
        }
    }

    /// Whether the call waited for a person at the last update.
    pub fn is_held(&self) -> bool {
        self.is_held
    }

    /// The next update, or `None` if the client has cancelled the request.
    pub async fn next(&mut self) -> Result<Option<GatewayUpdate>, Fault> {
        // An allowed call takes as long as it would without a gateway.
        let has_limit = self.has_asked || self.is_collecting;
        let is_due = tokio::select! {
            biased;
            change = self.watch.changed() => match change {
                Ok(Change::Progress(progress)) => return Ok(Some(GatewayUpdate::Progress(progress))),
                Ok(Change::Records) => false,
                Err(Fault::Closed) => true,
                Err(fault) => return Err(fault),
            },
            () = self.open.scope.0.stopping() => true,
            () = &mut self.time_is_up, if has_limit => true,
            () = tokio::time::sleep(HEARTBEAT) => return Ok(Some(GatewayUpdate::Pending)),
        };
        // What follows is seldom long, and boxing it keeps the many requests that wait small.
        Box::pin(self.act(is_due)).await
    }

    async fn act(&mut self, is_due: bool) -> Result<Option<GatewayUpdate>, Fault> {
        let (thread, waiter) = (self.watch.latest()?, self.open.waiter);
        let outside = thread.outside_call().ok_or(Refusal::NoOutsideCall)?;
        let hold = thread.open_hold(outside.call);
        (self.has_asked, self.is_held) =
            (outside.call.has_asked, hold.is_some() || outside.call.state == CallState::Frozen);
        if outside.is_cancelled_by(waiter.id) {
            self.open.thread.lock().take();
            return Ok(None);
        }
        // No cancellation could reach a request that is not on record, so it must not wait and be taken for told.
        let is_untracked = match outside.approved_untold() {
            Some(_) => !outside.is_awaited_by(waiter.id),
            None => {
                self.is_held
                    && outside.caller_state() != CallerState::Told
                    && !outside.knows_request(waiter.id)
            }
        };
        let is_news = hold.is_some_and(|hold| hold.is_unknown_outcome()) && !self.is_collecting;
        if !(is_due || is_untracked || is_news || outside.call.outcome().is_some()) {
            if outside.approved_untold().is_some() {
                self.send(CallerCommand::Wait(waiter)).await?;
            }
            return Ok(Some(GatewayUpdate::Pending));
        }
        let thread = match outside.must_record_answer(waiter.id) {
            true => self.send(CallerCommand::Tell { waiter: waiter.id }).await?.after_command()?,
            false => thread,
        };
        self.open.thread.lock().take();
        Ok(Some(GatewayUpdate::Answer(thread.into())))
    }

    async fn send(&self, step: CallerCommand) -> Result<CallWatch, Fault> {
        retrying(|| self.open.scope.send(self.watch.id().into(), vec![step.clone()], None)).await
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        let (Some(thread), Ok(tasks)) = (self.thread.lock().take(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let leave = CallerCommand::Leave { waiter: self.waiter.id, has_cancelled: false };
        let scope = self.scope.clone();
        // If this is lost, a held call is not sent unasked all the same: only a stored answer allows that.
        tasks.spawn(
            async move { drop(retrying(|| scope.send(thread.into(), vec![leave.clone()], None)).await) },
        );
    }
}
