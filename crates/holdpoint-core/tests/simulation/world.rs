//! A driver for one thread, with everything around it decided by a seed.

use std::rc::Rc;
use std::sync::Arc;

use holdpoint_core::{
    Availability, CallId, CallReport, CallState, Command, Context, Continuity, Controls, Decision,
    Definitions, Effect, Entropy, Event, FORMAT, FramePath, Freeze, Header, HoldId, InputRound, Policy,
    Position, Record, Refusal, ReplyId, ServerState, Setup, Status, Supersede, Thread, ThreadId, ThreadKind,
    Timestamp, ToolOutput, decode, encode,
};
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, RngExt, SeedableRng};

use crate::checker::{Checker, Tally, Violation, require};
use crate::setups::{FREE, FREE_CALLS, RESTRICTED};
use crate::{model, people, setups};

pub(crate) type Random = rand::rngs::Xoshiro256PlusPlus;

/// How many steps people misbehave for, and how many a thread may then take to finish.
const UNRULY_STEPS: u32 = 40;
const MAX_STEPS: u32 = 2000;

/// A fault planted in the driver, to show that the checker sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sabotage {
    SendsHeldCalls,
    IgnoresEdits,
    ResendsAfterCrash,
    SendsBeforeCommit,
    AnnouncesBeforeCommit,
    ForgetsBudgets,
    ForgetsFreezes,
    SkipsRechecks,
    ForgetsCompactedCalls,
}

/// What does not change in a run.
struct Fixed {
    setup: Setup,
    policy: Policy,
    definitions: Definitions,
    sabotage: Option<Sabotage>,
    has_small_window: bool,
}

#[derive(Clone)]
pub(crate) struct World {
    fixed: Rc<Fixed>,
    random: Random,
    log: Vec<Arc<Record>>,
    thread: Thread,
    /// The calls that this process has sent, and has no result for.
    in_flight: Vec<(CallId, u32)>,
    checker: Checker,
    steps: u32,
    /// Whether every record is followed by a crash in a copy of the world.
    is_exploring: bool,
    explored: Tally,
}

fn policy(sabotage: Option<Sabotage>) -> Policy {
    let mut policy = setups::policy();
    let tools = policy.servers.values_mut().flat_map(|server| server.tools.values_mut());
    tools
        .flat_map(|tool| &mut tool.preview)
        .for_each(|preview| preview.recheck = sabotage != Some(Sabotage::SkipsRechecks));
    policy
}

pub(crate) struct Ids<'a>(pub(crate) &'a mut Random);

impl Entropy for Ids<'_> {
    fn fill(&mut self, bytes: &mut [u8]) {
        self.0.fill_bytes(bytes);
    }
}

type Checked<T = ()> = Result<T, Violation>;

impl World {
    pub(crate) fn new(lead: &str, seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Random::seed_from_u64(seed);
        let setup = setups::setup(lead);
        let definitions = Definitions::from([(setup.digest(), setup.clone())]);
        let id = ThreadId::mint(Timestamp(0), &mut Ids(&mut random));
        let (tenant, owner, generation) = Default::default();
        let header = Header {
            id,
            tenant,
            owner,
            kind: ThreadKind::Conversation,
            alias: None,
            parent: None,
            generation,
        };
        let log = vec![Arc::new(Record { at: Timestamp(0), event: Event::ThreadCreated(header) })];
        Self {
            fixed: Rc::new(Fixed {
                setup,
                policy: policy(sabotage),
                definitions,
                sabotage,
                has_small_window: seed % 2 == 1,
            }),
            random,
            thread: Thread::replay(&log).expect("it is a whole log"),
            log,
            in_flight: Vec::new(),
            checker: Checker::default(),
            steps: 0,
            is_exploring: true,
            explored: Tally::default(),
        }
    }

    pub(crate) fn explore(mut self) -> Checked<Tally> {
        self.run()?;
        self.explored += self.checker.tally;
        Ok(self.explored)
    }

    /// The log of one run to the end.
    pub(crate) fn into_log(mut self) -> Vec<Arc<Record>> {
        self.is_exploring = false;
        self.run().unwrap_or_else(|violation| panic!("{violation}"));
        self.log
    }

    /// Goes on until the thread is idle, as it must be once its holds are answered.
    fn run(&mut self) -> Checked {
        while self.steps < UNRULY_STEPS || self.thread.status() != Status::Idle {
            self.steps += 1;
            require(
                0,
                self.steps < MAX_STEPS,
                format_args!("the thread is still {:?}", self.thread.status()),
            )?;
            if self.steps < UNRULY_STEPS && self.random.random_ratio(1, 4) {
                self.misbehave()?
            } else {
                self.move_on()?
            }
        }
        let is_finished = !self.checker.has_unsettled_calls() && !self.thread.root().is_in_turn();
        require(0, is_finished, format_args!("the thread is idle, but has not finished"))
    }

    /// Does one of the things that the thread is waiting for.
    fn move_on(&mut self) -> Checked {
        let effect = self.thread.effects().choose(&mut self.random);
        let hold = self
            .checker
            .announced
            .iter()
            .filter(|(id, _)| self.checker.is_open(**id))
            .choose(&mut self.random);
        let function = self.thread.unsettled_calls().find(|call| call.state == CallState::WithClient);
        match (effect, hold.map(|(id, kind)| (*id, *kind)), function.map(|call| call.id())) {
            (Some(effect), None, _) => self.perform(effect),
            (Some(effect), ..) if self.random.random() => self.perform(effect),
            (_, Some((hold, kind)), _) => {
                let decision = people::decision(kind, &mut self.random);
                let outcome = self.decide(hold, decision)?;
                let is_restricted = matches!(
                    outcome,
                    Err(Refusal::NotEntitled { .. }
                        | Refusal::EditPending { .. }
                        | Refusal::CannotRemember
                        | Refusal::HoldExpired(_))
                );
                let is_past_budget =
                    outcome == Err(Refusal::CannotRemember) && self.checker.is_about(hold, FREE);
                let is_right = outcome.is_ok()
                    || is_past_budget
                    || (is_restricted && self.checker.is_about(hold, RESTRICTED));
                require(4, is_right, format_args!("the open {hold} could not be decided: {outcome:?}"))?;
                // As the runtime's timer would.
                self.tell(Command::Wake)
            }
            (_, _, Some(call)) => self.tell(people::run_function(call, &self.fixed.setup)),
            _ if self.thread.status() == Status::Frozen => self.set_frozen(false),
            _ if self.thread.status() == Status::Idle => {
                self.tell(people::speak(&self.fixed.setup, Supersede::Nothing))
            }
            _ if self.thread.status() == Status::NeedsCredentials && self.random.random() => {
                self.tell(people::sign_in())
            }
            _ => self.tell(people::nudge()),
        }
    }

    fn misbehave(&mut self) -> Checked {
        let hold = self.checker.announced.iter().choose(&mut self.random).map(|(id, kind)| (*id, *kind));
        match (self.random.random_range(0..20), hold) {
            (0, _) => self.tell(people::cancel()),
            (1, _) => self.tell(people::speak(&self.fixed.setup, Supersede::Everything)),
            (2, _) => self.tell(people::speak(&self.fixed.setup, Supersede::Nothing)),
            (3, _) => {
                if let Some(run) = self.thread.open_unmarked_run() {
                    self.tell(Command::LoseReply(run))?;
                    self.tell(people::retry(run))?;
                }
                self.tell(people::nudge())
            }
            (4..=5, _) => self.crash(),
            (19, _) => self.set_frozen(true),
            (6..=9, Some((hold, _))) => {
                let decision = people::bad_decision(&mut self.random);
                let outcome = self.decide(hold, decision)?;
                require(7, outcome.is_err(), format_args!("{hold} took a bad decision"))
            }
            (_, Some((hold, kind))) => self.decide_again(hold, kind),
            (_, None) => Ok(()),
        }
    }

    /// What a store would say of its freezes and its budget.
    fn shared_state(&self) -> (Option<Freeze>, Controls) {
        let knows = |fault| self.fixed.sabotage != Some(fault);
        let (id, tenant, reason, tool, agent, caller, by, at) = Default::default();
        let freeze = Freeze { id, tenant, reason, tool, agent, caller, by, at };
        let taken = self
            .thread
            .reservations_since(0)
            .filter(|(.., now)| now.is_some() && knows(Sabotage::ForgetsBudgets));
        let left = [((FREE.into(), String::new()), FREE_CALLS.saturating_sub(taken.count()).into())].into();
        (
            (self.checker.is_frozen && knows(Sabotage::ForgetsFreezes)).then_some(freeze),
            Controls { left, ..Controls::default() },
        )
    }

    fn set_frozen(&mut self, is_frozen: bool) -> Checked {
        self.checker.is_frozen = is_frozen;
        self.tell(Command::Wake)
    }

    fn decide_again(&mut self, hold: HoldId, kind: &str) -> Checked {
        let Some(recorded) = self.checker.hold(hold).and_then(|hold| hold.decision.clone()) else {
            return Ok(());
        };
        let decision =
            if self.random.random() { recorded.clone() } else { people::decision(kind, &mut self.random) };
        // A hold that follows an edit shows the edited arguments, and a second edit may only spell those out.
        let shown = self.thread.hold(hold).map(|(hold, call)| hold.arguments(call));
        let changes_nothing = decision.edit().is_some() && decision.edit() == shown;
        let is_plain = decision == Decision::APPROVE || (changes_nothing && recorded.edit().is_none());
        let agrees = decision == recorded || (is_plain && recorded.action() == "approve");
        let outcome = self.decide(hold, decision)?;
        let is_right =
            if agrees { outcome.is_ok() } else { matches!(outcome, Err(Refusal::AlreadyDecided { .. })) };
        require(5, is_right, format_args!("deciding {hold} again gave {outcome:?}"))
    }

    fn decide(&mut self, hold: HoldId, decision: Decision) -> Checked<Result<(), Refusal>> {
        let command = people::decide(hold, decision, &mut self.random);
        self.handle(command)
    }

    fn perform(&mut self, effect: Effect) -> Checked {
        let fixed = self.fixed.clone();
        let command = match effect {
            Effect::AskModel { frame, revision } => self.ask_model(frame, revision)?,
            Effect::PreparePreview(call) => setups::find_preview(call),
            Effect::AwaitPreview { call, sent_at } => {
                let answers = [None, Some("two rows"), Some("one row"), Some("one row"), Some("one row")];
                setups::end_preview(call, sent_at, *answers.choose(&mut self.random).expect("there are some"))
            }
            Effect::Prepare(call) => {
                let tool = self
                    .thread
                    .call(call)
                    .and_then(|call| call.tool(&fixed.definitions))
                    .expect("it has a tool");
                let availability = match self.random.random_range(0..20) {
                    0 => Availability::Missing("it is down".into()),
                    1 => Availability::NeedsCredentials,
                    _ => Availability::Ready { host: tool.host.clone(), spec: tool.spec.clone() },
                };
                Command::Dispatch { call, availability }
            }
            Effect::AwaitResult { call, attempt } => {
                Command::CallEnded { call, attempt, report: self.await_result(call, attempt)? }
            }
        };
        self.tell(command)?;
        // Now and then a result comes after its call was given up on.
        let late =
            self.in_flight.choose(&mut self.random).copied().filter(|_| self.random.random_ratio(1, 10));
        let Some((call, attempt)) = late else { return Ok(()) };
        self.in_flight.retain(|sent| *sent != (call, attempt));
        self.tell(Command::CallEnded {
            call,
            attempt,
            report: CallReport::Returned(ToolOutput::text("done")),
        })
    }

    /// As in the runtime, a summary is stored at once, and a failed one only with the reply that follows.
    fn ask_model(&mut self, frame: FramePath, revision: Position) -> Checked<Command> {
        let mut conversation = self.thread.conversation(&frame, &self.fixed.definitions).expect("it is due");
        let mut compactions = Vec::new();
        while self.fixed.has_small_window
            && let Some(mut compacted) = model::compact(&conversation, &mut self.random)
        {
            if self.fixed.sabotage == Some(Sabotage::ForgetsCompactedCalls) {
                Arc::make_mut(&mut compacted.compaction).recap.calls = Default::default();
            }
            conversation.apply(&compacted);
            let has_summary = compacted.failure.is_none();
            compactions.push(compacted);
            if has_summary {
                return Ok(Command::Compact { frame, revision, compactions, reply: None });
            }
        }
        let request = conversation.request(None);
        self.checker.asked(&frame, &request, !compactions.is_empty())?;
        let id = ReplyId::mint(self.thread.id(), &mut Ids(&mut self.random));
        Ok(match model::reply(&request, &mut self.random) {
            Ok(output) if !compactions.is_empty() => {
                Command::Compact { frame, revision, compactions, reply: Some((id, output)) }
            }
            result => Command::ModelEnded { frame, revision, id, result },
        })
    }

    fn await_result(&mut self, call: CallId, attempt: u32) -> Checked<CallReport> {
        if !self.in_flight.contains(&(call, attempt)) {
            if self.fixed.sabotage != Some(Sabotage::ResendsAfterCrash) || self.checker.is_cancelled(call) {
                return Ok(CallReport::Lost("the process stopped".into()));
            }
            self.send(call)?;
        }
        if self.random.random_ratio(1, 6) {
            return Ok(CallReport::Lost("it timed out".into()));
        }
        self.in_flight.retain(|sent| *sent != (call, attempt));
        let has_state = self.thread.call(call).is_some_and(|call| call.input.is_some());
        Ok(match has_state {
            true if self.random.random() => CallReport::Forgotten("it has expired".into()),
            false if self.random.random_ratio(1, 8) => {
                let state = Some(ServerState("halfway".into()));
                CallReport::InputRequired(Arc::new(InputRound { requests: Vec::new(), state }))
            }
            _ => CallReport::Returned(ToolOutput::text("done")),
        })
    }

    fn tell(&mut self, command: Command) -> Checked {
        self.handle(command).map(drop)
    }

    /// Handles a command, commits its records, and only then shows and sends anything.
    fn handle(&mut self, command: Command) -> Checked<Result<(), Refusal>> {
        let Fixed { policy, definitions, sabotage, .. } = &*self.fixed.clone();
        let (freezes, controls) = &mut self.shared_state();
        let context = &mut Context {
            now: Timestamp(self.steps.into()),
            entropy: &mut Ids(&mut self.random),
            policy,
            definitions,
            continuity: &Continuity::default(),
            freezes: freezes.as_slice(),
            controls,
            max_thread_weight: usize::MAX,
        };
        let records = match self.thread.handle(command, context) {
            Ok(handled) => handled.records,
            Err(refusal) => {
                require(
                    7,
                    self.thread.position() == self.log.len() as u64,
                    format_args!("{refusal} left a trace"),
                )?;
                return Ok(Err(refusal));
            }
        };
        if *sabotage == Some(Sabotage::AnnouncesBeforeCommit) {
            records.iter().for_each(|record| self.checker.announce(record));
        }
        if *sabotage == Some(Sabotage::SendsBeforeCommit) {
            self.act_on(&records)?;
            self.branch_off()?;
        }
        for record in decode(FORMAT, &encode(&records)).expect("what was written can be read") {
            self.checker.stored(&record)?;
            self.log.push(record);
            self.branch_off()?;
        }
        records.iter().for_each(|record| self.checker.announce(record));
        if *sabotage != Some(Sabotage::SendsBeforeCommit) {
            self.act_on(&records)?;
        }
        Ok(Ok(()))
    }

    fn act_on(&mut self, records: &[Arc<Record>]) -> Checked {
        for record in records {
            match record.event {
                Event::CallDispatched { call, .. } => self.send(call)?,
                Event::HoldOpened { call, .. } if self.fixed.sabotage == Some(Sabotage::SendsHeldCalls) => {
                    self.send(call)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn send(&mut self, id: CallId) -> Checked {
        let call = self.thread.call(id).expect("only a known call is sent");
        let ignores_edits = self.fixed.sabotage == Some(Sabotage::IgnoresEdits);
        self.in_flight.push((id, call.attempts));
        self.checker.sent(id, if ignores_edits { &call.made.arguments } else { call.arguments() })
    }

    /// Lets a copy of the world crash here, even in the middle of a commit, and runs it to its end.
    fn branch_off(&mut self) -> Checked {
        if !self.is_exploring {
            return Ok(());
        }
        let mut copy = Self { is_exploring: false, steps: self.steps.max(UNRULY_STEPS - 5), ..self.clone() };
        copy.checker.tally = Tally::default();
        let outcome = copy.crash().and_then(|()| copy.run());
        self.explored += copy.checker.tally;
        outcome.map_err(|violation| violation.during(&format!("a crash after record {}", self.log.len())))
    }

    fn crash(&mut self) -> Checked {
        self.checker.tally.crashes += 1;
        self.in_flight.clear();
        self.thread = Thread::replay(&self.log).expect("every prefix of a log is a log");
        // An inbox shows what is stored, whether or not anyone was told.
        self.log.clone().iter().for_each(|record| self.checker.announce(record));
        let is_lost =
            |id: &&HoldId| self.checker.is_open(**id) && self.thread.open_holds().all(|hold| hold.id != **id);
        let lost = self.checker.announced.keys().find(is_lost);
        require(4, lost.is_none(), format_args!("{lost:?} did not survive a crash"))?;
        self.tell(Command::Wake)
    }
}
