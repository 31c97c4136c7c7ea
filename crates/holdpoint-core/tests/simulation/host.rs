//! A store that takes over a simulated log, and carries its thread on.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use holdpoint_core::{
    Availability, CallId, CallReport, CallState, Checkpoint, Command, Context, Continuity, Decision,
    Definitions, Effect, Event, Export, Policy, Receipt, Record, Refusal, ReplyId, Setup, Status, Supersede,
    Thread, ThreadId, Timestamp, ToolOutput, encode,
};
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};

use crate::snapshots::Folds;
use crate::world::{Ids, Random, World};
use crate::{model, people, seeds, setups};

const LEADS: [&str; 7] = ["clerk", "careful", "boss", "graph", "desk", "team", "pipeline"];

/// Enough for any sound thread to finish. A mutant need not.
pub(crate) const MAX_STEPS: usize = 2000;
pub(crate) const MUTANT_STEPS: usize = 30;

pub(crate) type Log = Vec<Arc<Record>>;

pub(crate) fn each_log(mut visit: impl FnMut(&Log, &Setup, &mut Random)) {
    for lead in LEADS {
        let setup = setups::setup(lead);
        for seed in seeds() {
            let log = World::new(lead, seed, None).into_log();
            // Not the log's own seed, which would mint its ids again.
            let visited =
                catch_unwind(AssertUnwindSafe(|| visit(&log, &setup, &mut Random::seed_from_u64(!seed))));
            assert!(visited.is_ok(), "{lead}, seed {seed}");
        }
    }
}

pub(crate) fn definitions(setup: &Setup) -> Definitions {
    Definitions::from([(setup.digest(), setup.clone())])
}

/// The store that imports or restores a thread.
pub(crate) struct Host<'a> {
    pub(crate) thread: Thread,
    pub(crate) log: Log,
    definitions: Definitions,
    setup: &'a Setup,
    policy: Policy,
    pub(crate) continuity: Continuity,
    pub(crate) random: &'a mut Random,
    /// The calls that a person here has yet to say yes to.
    foreign: HashSet<CallId>,
    /// Whether a person here has decided or said anything.
    is_attended: bool,
    pub(crate) folds: Option<Folds>,
}

impl<'a> Host<'a> {
    pub(crate) fn import(export: Export, setup: &'a Setup, random: &'a mut Random) -> Self {
        let Export { records, thread, mut definitions } = export;
        definitions.insert(setup.digest(), setup.clone());
        let foreign = thread.calls().map(|call| call.id()).collect();
        let (policy, continuity) = (setups::policy(), Continuity::default());
        let mut host = Self {
            thread,
            log: records,
            definitions,
            setup,
            policy,
            continuity,
            random,
            foreign,
            is_attended: false,
            folds: None,
        };
        host.handle(Command::Import { by: people::someone(), is_repeat: false })
            .expect("any thread can be imported");
        host
    }

    /// It takes the log on trust. The test says what is known of the store.
    pub(crate) fn restore(log: &[Arc<Record>], setup: &'a Setup, random: &'a mut Random) -> Self {
        let (thread, definitions) = (Thread::replay(log).expect("every prefix is a log"), definitions(setup));
        let (policy, (continuity, foreign)) = (setups::policy(), Default::default());
        Self {
            thread,
            log: log.to_vec(),
            definitions,
            setup,
            policy,
            continuity,
            random,
            foreign,
            is_attended: true,
            folds: None,
        }
    }

    /// Does what is due, with no person's help.
    pub(crate) fn work(&mut self, steps: usize) {
        for _ in 0..steps {
            let Some(effect) = self.thread.effects().choose(self.random) else { return };
            let command = self.perform(effect);
            let _ = self.handle(command);
        }
    }

    pub(crate) fn carry_on(&mut self, steps: usize) {
        for _ in 0..steps {
            self.thread.transcript();
            let effect = self.thread.effects().choose(self.random);
            let hold =
                self.thread.open_holds().choose(self.random).map(|hold| (hold.id, hold.subject.kind()));
            let function = self.thread.unsettled_calls().find(|call| call.state == CallState::WithClient);
            let command = match (effect, hold, function.map(|call| call.id())) {
                _ if steps == MUTANT_STEPS && self.random.random_ratio(1, 12) => self.interfere(),
                (Some(effect), ..) => self.perform(effect),
                (_, Some((hold, kind)), _) => {
                    people::decide(hold, people::decision(kind, self.random), self.random)
                }
                (_, _, Some(call)) => people::run_function(call, self.setup),
                _ if self.thread.status() == Status::Idle => return,
                _ => people::nudge(),
            };
            let _ = self.handle(command);
        }
    }

    fn interfere(&mut self) -> Command {
        match self.random.random_range(0..5) {
            0 => people::cancel(),
            1 => people::nudge(),
            2 => people::speak(self.setup, Supersede::Everything),
            3 => people::speak(self.setup, Supersede::Functions),
            _ => {
                if self.handle(Command::Move { by: people::someone(), to: None }).is_ok() {
                    assert_eq!(self.thread.effects().count(), 0);
                    assert_eq!(self.handle(people::nudge()), Err(Refusal::Moved { to: None }));
                }
                Command::Import { by: people::someone(), is_repeat: false }
            }
        }
    }

    /// Goes over to a fork from one of the checkpoints.
    pub(crate) fn fork(&mut self) {
        let checkpoints = Checkpoint::all(&self.log).expect("the log folds");
        let checkpoint = checkpoints.choose(self.random).expect("its creation is one");
        let point = match self.thread.fork_point(&checkpoints, Some(checkpoint.position)) {
            Err(Refusal::Unforkable { nearest, .. }) => self.thread.fork_point(&checkpoints, Some(nearest)),
            point => point,
        };
        let point = point.expect("the nearest checkpoint works");
        let id = ThreadId::mint(Timestamp(1), &mut Ids(self.random));
        self.log.truncate(point.position as usize);
        let own =
            self.thread.fork_records(point, id, people::someone(), Timestamp(1), self.continuity.generation);
        self.is_attended &= !own.iter().any(|record| matches!(record.event, Event::Imported { .. }));
        self.log.extend(own);
        self.thread = Thread::replay(&self.log).expect("a fork folds");
        self.handle(Command::Wake).expect("it is here");
    }

    fn perform(&mut self, effect: Effect) -> Command {
        match effect {
            Effect::AskModel { frame, revision } => {
                let conversation = self.thread.conversation(&frame, &self.definitions).expect("it is due");
                if let Some(compacted) = model::compact(&conversation, self.random) {
                    return Command::Compact { frame, revision, compactions: vec![compacted], reply: None };
                }
                let request = conversation.request(model::LIMIT);
                let id = ReplyId::mint(self.thread.id(), &mut Ids(self.random));
                Command::ModelEnded { frame, revision, id, result: model::reply(&request, self.random) }
            }
            Effect::PreparePreview(call) => setups::find_preview(call),
            Effect::AwaitPreview { call, sent_at } => setups::end_preview(call, sent_at, Some("one row")),
            Effect::Prepare(call) => {
                let tool =
                    self.thread.call(call).and_then(|call| call.tool(&self.definitions)).expect("it has one");
                let ready = Availability::Ready { host: tool.host.clone(), spec: tool.spec.clone() };
                let is_down = self.random.random_ratio(1, 8);
                Command::Dispatch {
                    call,
                    availability: if is_down { Availability::Missing("down".into()) } else { ready },
                }
            }
            Effect::AwaitResult { call, attempt } => {
                Command::CallEnded { call, attempt, report: CallReport::Returned(ToolOutput::text("done")) }
            }
        }
    }

    pub(crate) fn handle(&mut self, command: Command) -> Result<(), Refusal> {
        let Self { policy, definitions, continuity, .. } = self;
        let handle = |thread: &mut Thread, random: &mut Random| {
            let context = &mut Context {
                now: Timestamp(1),
                entropy: &mut Ids(random),
                policy,
                definitions,
                continuity,
                freezes: &[],
                controls: &mut Default::default(),
                max_thread_weight: usize::MAX,
            };
            thread.handle(command.clone(), context).map(|handled| (handled.records, handled.receipt))
        };
        let able =
            self.folds.iter().flat_map(|folds| &folds.threads).filter(|fold| fold.can_handle(&command));
        let others: Vec<_> = able.map(|fold| handle(&mut fold.clone(), &mut self.random.clone())).collect();
        let handled = handle(&mut self.thread, self.random);
        if let Some(folds) = &mut self.folds {
            let spell = |result: &Result<(Log, Receipt), Refusal>| {
                result.clone().map(|(records, receipt)| (encode(&records), receipt))
            };
            others.iter().for_each(|other| assert_eq!(spell(other), spell(&handled)));
            folds.commands += others.len();
            folds.follow(&self.thread, handled.as_ref().map_or(&[][..], |(records, _)| records), definitions);
        }
        for record in handled?.0 {
            match &record.event {
                Event::TurnStarted { .. } => self.is_attended = true,
                Event::HoldDecided { hold, decision, .. } => {
                    self.is_attended = true;
                    if let Decision::Approve { .. } | Decision::Retry = decision {
                        self.foreign.remove(&self.thread.hold(*hold).expect("it was decided").0.call);
                    }
                }
                Event::CallDispatched { call, .. } => {
                    assert!(self.is_attended && !self.foreign.contains(call), "{call} was sent unasked");
                }
                _ => {}
            }
            self.log.push(record);
        }
        Ok(())
    }
}
