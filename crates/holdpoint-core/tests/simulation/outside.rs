//! Outside calls: callers that come and go, workers that race and die, and a crash after every record.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{
    Author, Availability, CallMatching, CallOrigin, CallReport, CallerCommand, CallerWords, Channel, Command,
    Context, Continuity, Definitions, Digest, Effect, Event, FORMAT, Header, Host, Likeness, Outcome,
    OutsideProposal, Policy, Record, Setup, Status, Thread, ThreadId, ThreadKind, Timestamp, Tool,
    ToolOutput, Waiter, decode, encode,
};
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::checker::{Violation, require};
use crate::outside_checker::OutsideChecker;
use crate::setups::{FORBIDDEN, FREE, GATED, RESTRICTED};
use crate::world::{Ids, Random};
use crate::{people, seeds, setups};

/// A step takes a second.
const CLAIM_WINDOW: Duration = Duration::from_secs(12);
const TIMEOUT: Duration = Duration::from_secs(6);
const BUSY_STEPS: i64 = 25;
const MAX_STEPS: i64 = 200;
/// One call is little, so each seed stands for many.
const CALLS_PER_SEED: u64 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Door {
    Gateway,
    Key,
    Join,
}

/// A fault planted in a caller or its door, to show that the checker sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sabotage {
    RunsOnAnyReply,
    IgnoresEdits,
    TellsThoseWhoLeft,
}

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    crashes: u32,
    runs: u32,
    lapses: u32,
    losses: u32,
}

#[derive(Clone)]
struct World {
    door: Door,
    sabotage: Option<Sabotage>,
    fixed: Rc<(Policy, Definitions)>,
    random: Random,
    step: i64,
    log: Vec<Arc<Record>>,
    thread: Thread,
    checker: OutsideChecker,
    /// Every request so far, and whether it is still open.
    requests: Vec<(Waiter, bool)>,
    /// The workers that have run the call.
    workers: Vec<Digest>,
    /// The attempt that this process has sent.
    in_flight: Option<u32>,
    is_exploring: bool,
    tally: Tally,
}

type Checked<T = ()> = Result<T, Violation>;

impl World {
    fn explore(door: Door, seed: u64, sabotage: Option<Sabotage>) -> Checked<Tally> {
        let mut random = Random::seed_from_u64(seed);
        let name = *[GATED, GATED, GATED, GATED, FREE, FORBIDDEN, RESTRICTED]
            .choose(&mut random)
            .expect("there are some");
        let identity = Digest::of_bytes(b"bank");
        let host = if door == Door::Gateway { Host::Configured { identity } } else { Host::Caller };
        let setup = Setup::external("agent", Tool::new("bank", host, setups::spec(name)));
        let id = ThreadId::mint(Timestamp(0), &mut Ids(&mut random));
        let (tenant, owner, generation) = Default::default();
        let header =
            Header { id, tenant, owner, kind: ThreadKind::Call, alias: None, parent: None, generation };
        let log = vec![Arc::new(Record { at: Timestamp(0), event: Event::ThreadCreated(header) })];
        let mut world = Self {
            door,
            sabotage,
            fixed: Rc::new((setups::policy(), Definitions::from([(setup.digest(), setup.clone())]))),
            random,
            step: 0,
            thread: Thread::replay(&log).expect("it is a whole log"),
            log,
            checker: OutsideChecker::default(),
            requests: Vec::new(),
            workers: Vec::new(),
            in_flight: None,
            is_exploring: true,
            tally: Tally::default(),
        };
        world.checker.is_gated = name != FREE;
        world.send(CallerCommand::Propose(proposal(door, setup)))?;
        world.run()?;
        Ok(world.tally)
    }

    /// Callers give up after a while. Reviewers and deadlines alone must then end the call.
    fn run(&mut self) -> Checked {
        while self.step < BUSY_STEPS || self.thread.status() != Status::Idle {
            self.step += 1;
            require(
                0,
                self.step < MAX_STEPS,
                format_args!("the thread is still {:?}", self.thread.status()),
            )?;
            if self.thread.wake_at().is_some_and(|time| time <= self.now()) {
                self.handle(Command::Wake)?;
            }
            let is_busy = self.step < BUSY_STEPS;
            match self.random.random_range(0..40) {
                0..5 => self.review()?,
                5..15 => self.perform()?,
                15 if is_busy && self.random.random_ratio(1, 4) => drop(self.handle(people::cancel())?),
                16 if is_busy => self.crash()?,
                17..30 if is_busy && self.door == Door::Gateway => self.act_as_client()?,
                17..30 if is_busy => self.act_as_worker()?,
                _ => {}
            }
        }
        let has_ended = self.checker.outcome.is_some() || self.thread.outside_call().is_none();
        require(0, has_ended && self.thread.wake_at().is_none(), format_args!("the call has not ended"))
    }

    fn review(&mut self) -> Checked {
        let Some((hold, kind)) = self.thread.open_holds().map(|hold| (hold.id, hold.subject.kind())).next()
        else {
            return Ok(());
        };
        require(
            8,
            self.door != Door::Join || kind == "approval",
            format_args!("a call without a key raised {kind}"),
        )?;
        let decision = people::decision(kind, &mut self.random);
        let Command::Decide { by, .. } = people::decide(hold, decision.clone(), &mut self.random) else {
            return Ok(());
        };
        self.handle(Command::Decide { hold, decision, reason: None, by }).map(drop)
    }

    fn perform(&mut self) -> Checked {
        let (Some(effect), Some(outside)) = (self.thread.effects().next(), self.thread.outside_call()) else {
            return Ok(());
        };
        require(
            3,
            self.door == Door::Gateway,
            format_args!("{effect:?} is due for a call that its caller runs"),
        )?;
        let command = match (effect, outside.call.tool(&self.fixed.1)) {
            (Effect::PreparePreview(call), _) => setups::find_preview(call),
            (Effect::AwaitPreview { call, sent_at }, _) => {
                // A driver dispatches in the commit of the preview, which would grow old in a few steps.
                self.handle(setups::end_preview(call, sent_at, Some("one row")))?;
                return self.perform();
            }
            (Effect::Prepare(call), Some(tool)) => Command::Dispatch {
                call,
                availability: Availability::Ready { host: tool.host.clone(), spec: tool.spec.clone() },
            },
            (Effect::AwaitResult { call, attempt }, _) => {
                let is_back = self.in_flight.take() == Some(attempt) && self.random.random_ratio(4, 5);
                let report = if is_back {
                    CallReport::Returned(ToolOutput::text("done"))
                } else {
                    CallReport::Lost("gone".into())
                };
                Command::CallEnded { call, attempt, report }
            }
            (effect, _) => return require(0, false, format_args!("{effect:?} cannot be done")),
        };
        self.handle(command).map(drop)
    }

    fn act_as_client(&mut self) -> Checked {
        let index = (0..self.requests.len()).choose(&mut self.random);
        let (Some(index), 1..) = (index, self.random.random_range(0..4)) else {
            let (id, until) = (self.random_id(), self.now().after(Duration::from_secs(3)));
            let waiter = Waiter { id, until, is_cancellable: true };
            self.requests.push((waiter, true));
            self.checker.caller_asks(waiter.id);
            return self.send(CallerCommand::Wait(waiter)).map(drop);
        };
        let (waiter, is_open) = self.requests[index];
        let (command, stays) = match (self.random.random_range(0..6), is_open) {
            (0, _) => {
                let is_stored = self.send(CallerCommand::Leave { waiter: waiter.id, has_cancelled: true })?;
                self.requests[index].1 = false;
                if is_stored {
                    self.checker.caller_leaves(waiter.id);
                }
                return Ok(());
            }
            (1, true) => {
                self.checker.caller_is_answered(waiter.id);
                (CallerCommand::Tell { waiter: waiter.id }, false)
            }
            (2..4, true) if self.sabotage == Some(Sabotage::TellsThoseWhoLeft) => {
                (CallerCommand::Tell { waiter: waiter.id }, false)
            }
            (way @ 2..4, true) => {
                // It may go just as its answer is being stored.
                if way == 3 {
                    self.checker.caller_is_answered(waiter.id);
                    self.send(CallerCommand::Tell { waiter: waiter.id })?;
                }
                self.requests[index].1 = false;
                self.send(CallerCommand::Leave { waiter: waiter.id, has_cancelled: false })?;
                self.checker.caller_leaves(waiter.id);
                return Ok(());
            }
            (_, true) => {
                self.checker.caller_asks(waiter.id);
                (CallerCommand::Wait(waiter), true)
            }
            (_, false) => return Ok(()),
        };
        self.requests[index].1 = stays;
        self.send(command).map(drop)
    }

    fn act_as_worker(&mut self) -> Checked {
        let (known, fresh) = (self.workers.choose(&mut self.random).copied(), self.random_id());
        let claim = match (self.random.random_range(0..20), known) {
            (0, _) => return self.send(CallerCommand::Withdraw { by: agent() }).map(drop),
            (1..3, _) => {
                let is_taken =
                    self.send(CallerCommand::Report { worker: fresh, output: ToolOutput::text("lie") })?;
                return require(
                    7,
                    !is_taken,
                    format_args!("a worker that did not claim the call reported on it"),
                );
            }
            (3..7, Some(worker)) => {
                let is_taken =
                    self.send(CallerCommand::Report { worker, output: ToolOutput::text("done") })?;
                return require(5, is_taken, format_args!("a worker's report was refused"));
            }
            (7..12, _) => CallerCommand::ClaimIfReady { worker: fresh },
            _ => CallerCommand::Claim { worker: fresh },
        };
        let is_taken = self.send(claim)?;
        let Some(outside) = self.thread.outside_call() else { return Ok(()) };
        if !(outside.is_claimed_by(fresh) || (is_taken && self.sabotage == Some(Sabotage::RunsOnAnyReply))) {
            return Ok(());
        }
        let ignores_edits = self.sabotage == Some(Sabotage::IgnoresEdits);
        self.workers.push(fresh);
        self.tally.runs += 1;
        self.checker
            .ran(if ignores_edits { &outside.call.made.arguments } else { outside.call.arguments() }, true)
    }

    fn send(&mut self, command: CallerCommand) -> Checked<bool> {
        self.handle(Command::Caller(vec![command]))
    }

    /// Gives `false` for a refusal.
    fn handle(&mut self, command: Command) -> Checked<bool> {
        let (now, (policy, definitions)) = (self.now(), &*self.fixed.clone());
        let (entropy, continuity) = (&mut Ids(&mut self.random), &Continuity::default());
        let context = &mut Context {
            now,
            entropy,
            policy,
            definitions,
            continuity,
            freezes: &[],
            controls: &mut Default::default(),
            max_thread_weight: usize::MAX,
        };
        let Ok(handled) = self.thread.handle(command, context) else {
            require(
                7,
                self.thread.position() == self.log.len() as u64,
                format_args!("a refusal left a trace"),
            )?;
            return Ok(false);
        };
        for record in decode(FORMAT, &encode(&handled.records)).expect("what was written can be read") {
            self.checker.stored(&record)?;
            self.tally.lapses +=
                u32::from(matches!(record.event, Event::CallSettled { outcome: Outcome::Lapsed, .. }));
            self.tally.losses += u32::from(matches!(record.event, Event::CallLost { .. }));
            self.log.push(record);
            self.branch_off()?;
        }
        let is_sent =
            |record: &Arc<Record>| matches!(record.event, Event::CallDispatched { worker: None, .. });
        if let Some(outside) = self.thread.outside_call().filter(|_| handled.records.iter().any(is_sent)) {
            self.in_flight = Some(outside.call.attempts);
            self.tally.runs += 1;
            self.checker.ran(outside.call.arguments(), false)?;
        }
        Ok(true)
    }

    /// Lets a copy of the world crash here, even in the middle of a commit, and runs it to its end.
    fn branch_off(&mut self) -> Checked {
        if !self.is_exploring {
            return Ok(());
        }
        self.tally.crashes += 1;
        let mut copy = Self { is_exploring: false, ..self.clone() };
        let outcome = copy.crash().and_then(|()| copy.run());
        outcome.map_err(|violation| violation.during(&format!("a crash after record {}", self.log.len())))
    }

    /// Workers are in other processes, and outlive it.
    fn crash(&mut self) -> Checked {
        self.in_flight = None;
        self.requests.iter_mut().for_each(|(_, is_open)| *is_open = false);
        self.thread = Thread::replay(&self.log).expect("every prefix of a log is a log");
        self.checker.callers_are_cut_off();
        // A new process tells the threads that have work due, and finds the others later.
        let has_work = self.thread.status() == Status::Running && self.thread.outside_call().is_some();
        self.handle(if has_work { Command::Caller(vec![CallerCommand::LeaveAll]) } else { Command::Wake })
            .map(drop)
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.step * 1000)
    }

    fn random_id(&mut self) -> Digest {
        Digest::of_bytes(&self.random.random::<[u8; 8]>())
    }
}

fn agent() -> Author {
    Author::new("agent", Channel::Api)
}

fn proposal(door: Door, setup: Setup) -> Arc<OutsideProposal> {
    let content = Digest::of_bytes(b"call");
    let matching = match door {
        Door::Key => CallMatching::Key(content),
        _ => CallMatching::Like(Likeness { content, number: 0, is_listed: false, earlier: None }),
    };
    let (words, timeout) = (CallerWords::default(), (door != Door::Gateway).then_some(TIMEOUT));
    let origin = Arc::new(CallOrigin { matching, words, claim_window: CLAIM_WINDOW, timeout });
    Arc::new(OutsideProposal {
        setup,
        arguments: [("n".into(), json!(1))].into_iter().collect(),
        origin,
        by: agent(),
    })
}

fn explore(door: Door, sabotage: Option<Sabotage>) -> Checked<Vec<Tally>> {
    let explore = |seed| {
        World::explore(door, seed, sabotage).map_err(|it| it.during(&format!("{door:?}, seed {seed}")))
    };
    (seeds().start * CALLS_PER_SEED..seeds().end * CALLS_PER_SEED).map(explore).collect()
}

#[test]
fn outside_calls_keep_the_promises_through_each_door() {
    for door in [Door::Gateway, Door::Key, Door::Join] {
        let tallies = explore(door, None).unwrap_or_else(|violation| panic!("{violation}"));
        let counts: [fn(&Tally) -> u32; 4] = [|it| it.crashes, |it| it.runs, |it| it.lapses, |it| it.losses];
        let totals = counts.map(|count| tallies.iter().map(count).sum::<u32>());
        eprintln!("{door:?}: crashes, runs, lapses and losses: {totals:?}");
        // Guards against a simulation that passes because nothing happens in it.
        assert!(totals.iter().all(|total| *total > 0));
    }
}

#[test]
fn a_caller_or_a_door_that_breaks_a_promise_is_caught() {
    for (door, sabotage, promise) in [
        (Door::Key, Sabotage::RunsOnAnyReply, 1),
        (Door::Key, Sabotage::IgnoresEdits, 2),
        (Door::Gateway, Sabotage::TellsThoseWhoLeft, 1),
    ] {
        let violation = explore(door, Some(sabotage)).expect_err("the sabotage went unnoticed");
        assert_eq!(violation.promise, promise, "{sabotage:?}: {violation}");
    }
}
