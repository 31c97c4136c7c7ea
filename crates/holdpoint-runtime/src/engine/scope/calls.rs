//! What an agent that runs elsewhere can do: propose a call, follow it, claim it and report on it.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{
    Arguments, Author, CallId, CallMatching, CallOrigin, CallerCommand, CallerWords, Channel, Command,
    DEFAULT_TOOL_TIMEOUT, Digest, Host, Likeness, OutsideProposal, Refusal, Schema, Setup, Thread, ThreadId,
    ThreadKind, Tool, ToolOutput, ToolSpec, comparable,
};
use serde_json::{Value, json};

use super::Scope;
use super::sending::{Destination, retrying};
use super::waiting::CallWatch;
use crate::base::caller::{Caller, Role};
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::limits::{CallerSlot, Charge, RequestClass, Slot};
use crate::config::{Config, duration};
use crate::engine::mailbox::{Plan, fixed};
use crate::engine::shared::Engine;
use crate::store::Precondition;
use crate::views::{CallStatus, CallView};

/// The runtime as an agent that runs elsewhere may use it. It reaches that caller's outside calls and nothing else.
#[derive(Clone, Debug)]
pub struct CallScope(pub(super) Scope);

/// A call that its caller runs itself.
#[derive(Debug)]
pub struct CallRequest {
    /// Without one, it joins a like call that nobody has claimed.
    pub key: Option<String>,
    pub label: String,
    pub name: String,
    pub description: Option<String>,
    pub schema: Option<Value>,
    pub arguments: Arguments,
    pub words: CallerWords,
    /// As the configuration writes a duration.
    pub timeout: Option<String>,
    pub worker: Option<String>,
}

/// Where a proposal goes.
pub(super) enum Placement {
    /// It is the call of this thread.
    Existing(ThreadId),
    /// It is a new one, as long as the precondition holds.
    New(CallMatching, Option<Precondition>),
}

impl Placement {
    pub(super) fn new_like(likeness: Likeness) -> Self {
        let precondition = Precondition::no_like_call_from(likeness.content, likeness.number);
        Self::New(CallMatching::Like(likeness), Some(precondition))
    }
}

impl CallScope {
    /// A gate whose caller could approve its own calls would be none.
    pub(crate) fn new(engine: &Arc<Engine>, caller: &Caller, via: Channel) -> Result<Self, Fault> {
        let Caller { tenant, principal, groups, roles, key } = caller.clone();
        if roles.iter().any(|role| *role != Role::Call) {
            return Err(Fault::Forbidden(format!(
                "this credential of {principal} could also decide holds, so no agent may have it; \
                 use a key whose only role is call"
            )));
        }
        if roles.is_empty() {
            return Err(Fault::Forbidden(format!("this needs the role call, which {principal} lacks")));
        }
        Ok(Self(Scope::unchecked(engine, tenant, Author { principal, via, groups, key, trace: None }, false)))
    }

    /// See [`Scope::in_trace`].
    pub fn in_trace(self, traceparent: Option<&str>, tracestate: Option<&str>) -> Self {
        Self(self.0.in_trace(traceparent, tracestate))
    }

    pub fn config(&self) -> &Config {
        self.0.config()
    }

    /// Makes a call, or gives the one that this request repeats.
    pub async fn propose(&self, request: CallRequest, charge: &Charge) -> Result<CallView, Fault> {
        let CallRequest { key, label, name, description, schema, arguments, words, timeout, worker } =
            request;
        self.check_names(&label, words.agent.as_deref())?;
        let timeout = timeout.as_deref().map_or(Ok(DEFAULT_TOOL_TIMEOUT), duration);
        let timeout =
            timeout.map_err(|error| invalid("timeout", format!("{}; {}", error.problem, error.fix)))?;
        let schema = Schema::new(schema.unwrap_or_else(|| json!({ "type": "object" })));
        let spec = Arc::new(ToolSpec { name, description, schema, annotations: None, strict: None });
        let agent = words.agent.as_ref().unwrap_or(&self.0.author().principal);
        let setup =
            self.0.engine.definitions.share(Setup::external(agent, Tool::new(&label, Host::Caller, spec)));
        // A shared setup has its schema compiled already.
        if let Some(defect) = setup.external_tool().spec.schema.defect() {
            return Err(invalid("schema", format!("it is unusable: {defect}")));
        }
        let (worker, scope) = (worker.as_deref().map(worker_id), self.admit(charge)?);
        let watch = retrying(|| async {
            let placement = match &key {
                Some(key) => scope.place_by_key(key).await?,
                // Claimed at once, an allowed call is one that no other may join.
                None => {
                    scope
                        .place_by_content(scope.content(&setup, &arguments, &words), worker.is_none())
                        .await?
                }
            };
            let (to, first, precondition) = match placement {
                Placement::New(matching, precondition) => {
                    let proposal = scope.proposal(&setup, &arguments, matching, &words, Some(timeout));
                    (scope.new_thread(), proposal, precondition)
                }
                Placement::Existing(id) => {
                    let (setup, arguments) = (setup.clone(), Arc::new(arguments.clone()));
                    (id.into(), CallerCommand::Repeat { setup, arguments }, None)
                }
            };
            let claim = worker.map(|worker| CallerCommand::ClaimIfReady { worker });
            scope.send(to, [first].into_iter().chain(claim).collect(), precondition).await
        });
        self.answer(watch.await?.after_command()?, worker).await
    }

    /// The call, once it no longer waits for a person or the time is up.
    pub async fn wait(&self, id: CallId, limit: Duration) -> Result<CallView, Fault> {
        let _slots = (!limit.is_zero()).then(|| self.admit_wait()).transpose()?;
        let mut watch = self.command(id, Vec::new()).await?;
        let mut time_is_up = std::pin::pin!(tokio::time::sleep(limit));
        while CallView::of(&watch.latest()?, None)?.status == CallStatus::Waiting {
            tokio::select! {
                biased;
                () = self.0.stopping() => break,
                change = watch.changed() => drop(change?),
                () = &mut time_is_up => break,
            }
        }
        self.answer(watch.latest()?, None).await
    }

    /// Gives one worker leave to run a call.
    pub async fn claim(&self, id: CallId, worker: &str) -> Result<CallView, Fault> {
        let worker = worker_id(worker);
        let thread = self.command(id, vec![CallerCommand::Claim { worker }]).await?.after_command()?;
        match thread.outside_call().filter(|outside| !outside.is_claimed_by(worker)) {
            Some(outside) => Err(outside.why_not_claimable().into()),
            None => CallView::of(&thread, Some(worker)),
        }
    }

    pub async fn report(&self, id: CallId, worker: &str, output: ToolOutput) -> Result<CallView, Fault> {
        let report = CallerCommand::Report { worker: worker_id(worker), output };
        CallView::of(&self.command(id, vec![report]).await?.after_command()?, None)
    }

    pub async fn withdraw(&self, id: CallId) -> Result<CallView, Fault> {
        let withdraw = CallerCommand::Withdraw { by: self.0.author().clone() };
        CallView::of(&self.command(id, vec![withdraw]).await?.after_command()?, None)
    }

    /// Notes that a call without a key has had its end handed over, so that a like one is new.
    async fn answer(&self, thread: Thread, worker: Option<Digest>) -> Result<CallView, Fault> {
        let (view, waiter) = (CallView::of(&thread, worker)?, random_id());
        if thread
            .outside_call()
            .is_some_and(|it| it.call.outcome().is_some() && it.must_record_answer(waiter))
        {
            self.command(view.id, vec![CallerCommand::Tell { waiter }]).await?;
        }
        Ok(view)
    }

    /// Rules and reviewers go by these names, so a caller may not take one of the operator's.
    fn check_names(&self, label: &str, agent: Option<&str>) -> Result<(), Fault> {
        let config = self.config();
        if let Some(taken) = config.taken_label(label) {
            return Err(invalid(
                "tool",
                format!(
                    "the label `{taken}` stands for tools that are configured here; choose a label of your own"
                ),
            ));
        }
        let mut agents = config.agents.keys().chain(config.gateways.keys());
        match agents.find(|taken| agent.is_some_and(|agent| taken.eq_ignore_ascii_case(agent))) {
            Some(taken) => Err(invalid(
                "agent",
                format!(
                    "`{taken}` is an agent, a workflow or a gateway that is configured here; choose another name"
                ),
            )),
            None => Ok(()),
        }
    }

    /// The same scope, with a slot for the work that a new call may bring.
    pub(super) fn admit(&self, charge: &Charge) -> Result<Self, Fault> {
        let run = self.0.engine.limits.take_run(RequestClass::Work);
        let run = run.map_err(|overload| self.0.engine.refuse(overload))?;
        Ok(Self(self.0.admitted(run, Some(charge.clone())).0))
    }

    pub(super) fn admit_wait(&self) -> Result<(CallerSlot, Slot), Fault> {
        let own = self.0.engine.limits.take_waiting(self.0.tenant(), &self.0.author().principal);
        Ok((own.map_err(|overload| self.0.engine.refuse(overload))?, self.0.admit_stream()?))
    }

    /// A key is its principal's, so that a replayed step is still recognised after an API key has been replaced.
    async fn place_by_key(&self, key: &str) -> Result<Placement, Fault> {
        let name = Digest::of_json(json!(["call", self.0.author().principal, key]));
        let found = self.0.engine.store.named(self.0.tenant(), name).await?;
        Ok(found.map_or(Placement::New(CallMatching::Key(name), None), Placement::Existing))
    }

    /// A digest of all that like calls share.
    pub(super) fn content(&self, setup: &Setup, arguments: &Arguments, words: &CallerWords) -> Digest {
        let (Author { principal, key, .. }, tool) = (self.0.author(), setup.external_tool());
        let caller =
            json!([principal, key.as_ref().map(|key| &key.id), setup.manifest().lead, words.session]);
        let call = json!([tool.label, tool.spec.name, comparable(arguments), words.context.get("cwd")]);
        Digest::of_json(json!(["like", caller, call]))
    }

    pub(super) async fn place_by_content(
        &self,
        content: Digest,
        is_listed: bool,
    ) -> Result<Placement, Fault> {
        let listed = self.0.engine.store.named_calls(self.0.tenant(), content).await?;
        let mut earlier = None;
        for (call, _) in &listed {
            let thread = match self.0.read(call.thread()).await {
                Err(Fault::UnknownThread(_)) => continue,
                thread => thread?,
            };
            let Some(outside) = thread.outside_call() else { continue };
            if outside.is_joinable(now()) {
                return Ok(Placement::Existing(thread.id()));
            }
            earlier = earlier.or(outside.as_earlier());
        }
        let number = listed.first().map_or(0, |(_, last)| last.saturating_add(1));
        Ok(Placement::new_like(Likeness { content, number, is_listed, earlier }))
    }

    pub(super) fn proposal(
        &self,
        setup: &Setup,
        arguments: &Arguments,
        matching: CallMatching,
        words: &CallerWords,
        timeout: Option<Duration>,
    ) -> CallerCommand {
        let claim_window = self.0.engine.limits.settings.claim_window;
        let origin = Arc::new(CallOrigin { matching, words: words.clone(), claim_window, timeout });
        let (setup, arguments, by) = (setup.clone(), arguments.clone(), self.0.author().clone());
        CallerCommand::Propose(Arc::new(OutsideProposal { setup, arguments, origin, by }))
    }

    pub(super) fn new_thread(&self) -> Destination {
        self.0.new_thread(ThreadKind::Call, None, None)
    }

    /// Sends steps to the thread of one of this caller's calls.
    pub(super) async fn command(&self, id: CallId, steps: Vec<CallerCommand>) -> Result<CallWatch, Fault> {
        let is_it = move |thread: &Thread| thread.outside_call().is_some_and(|it| it.call.id() == id);
        let plan: Plan = Arc::new(
            move |thread| if is_it(thread) { Command::Caller(steps.clone()) } else { Command::Wake },
        );
        let (_, subscription) = retrying(|| self.0.send(id.thread().into(), plan.clone(), None, &[])).await?;
        let watch = CallWatch::new(id.thread(), subscription);
        if is_it(&watch.after_command()?) { Ok(watch) } else { Err(Refusal::NoOutsideCall.into()) }
    }

    pub(super) async fn send(
        &self,
        to: Destination,
        steps: Vec<CallerCommand>,
        precondition: Option<Precondition>,
    ) -> Result<CallWatch, Fault> {
        let id = to.id();
        match self.0.send(to, fixed(Command::Caller(steps)), precondition, &[]).await {
            Ok((_, subscription)) => Ok(CallWatch::new(id, subscription)),
            Err(Fault::Overloaded(overload)) => Err(self.0.engine.refuse(overload)),
            Err(fault) => Err(fault),
        }
    }
}

fn invalid(field: &'static str, problem: String) -> Fault {
    Fault::InvalidField { field, problem }
}

/// Only a digest is stored, since whoever knows a worker's name can report in its place.
fn worker_id(worker: &str) -> Digest {
    Digest::of_bytes(worker.as_bytes())
}

pub(super) fn random_id() -> Digest {
    Digest::of_bytes(&rand::random::<[u8; 16]>())
}
