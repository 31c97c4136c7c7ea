//! Carries on with a thread that a target has accepted, since that is where a bad one would do harm.

use std::sync::{Arc, LazyLock};

use holdpoint_core::{
    Author, Availability, CallReport, Channel, Checkpoint, Command, Context, Decision, Effect, Entropy,
    Export, FORMAT, Hold, ModelOutput, Policy, Record, ReplyId, Subject, Thread, Timestamp, ToolOutput,
    decode, encode,
};

const STEPS: usize = 12;

/// A thread with an open hold of every kind.
pub(crate) static PAUSED: LazyLock<Export> =
    LazyLock::new(|| Export::read(crate::seeds::EXPORT.as_bytes()).expect("the fixture is an export"));

pub(crate) fn someone() -> Author {
    Author::new("someone", Channel::Api)
}

pub(crate) fn import(export: Export) {
    Checkpoint::all(&export.records).expect("a log that folds has checkpoints");
    Driver::new(&export).carry_on(Command::Import { by: someone(), is_repeat: false });
}

struct Counter(u128);

impl Entropy for Counter {
    fn fill(&mut self, bytes: &mut [u8]) {
        self.0 += 1;
        bytes.iter_mut().zip(self.0.to_le_bytes()).for_each(|(byte, digit)| *byte = digit);
    }
}

pub(crate) struct Driver<'a> {
    export: &'a Export,
    thread: Thread,
    written: Vec<Arc<Record>>,
    ids: Counter,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(export: &'a Export) -> Self {
        Self { export, thread: export.thread.clone(), written: Vec::new(), ids: Counter(0) }
    }

    pub(crate) fn carry_on(mut self, first: Command) {
        let (policy, mut command) = (&Policy::default(), Some(first));
        for _ in 0..STEPS {
            let Some(next) = command.take() else { break };
            let definitions = &self.export.definitions;
            let context = &mut Context {
                now: Timestamp(1),
                entropy: &mut self.ids,
                policy,
                definitions,
                continuity: &Default::default(),
                freezes: &[],
                controls: &mut Default::default(),
                max_thread_weight: usize::MAX,
            };
            self.written
                .extend(self.thread.handle(next, context).map(|handled| handled.records).unwrap_or_default());
            self.thread.transcript();
            command = self.next_command();
        }
        decode(FORMAT, &encode(&self.written)).expect("what is stored can be read back");
    }

    fn next_command(&mut self) -> Option<Command> {
        let (thread, definitions) = (&self.thread, &self.export.definitions);
        let Some(effect) = thread.effects().next() else {
            let hold = thread.open_holds().next()?;
            return Some(Command::Decide {
                hold: hold.id,
                decision: answer(hold),
                reason: None,
                by: someone(),
            });
        };
        Some(match effect {
            Effect::AskModel { frame, revision } => {
                thread.model_request(&frame, definitions).expect("the request is due");
                let (id, result) = (ReplyId::mint(thread.id(), &mut self.ids), Ok(ModelOutput::default()));
                Command::ModelEnded { frame, revision, id, result }
            }
            Effect::PreparePreview(call) => Command::SendPreview {
                call,
                tool: String::new(),
                availability: Availability::Missing("down".into()),
            },
            Effect::AwaitPreview { call, sent_at } => Command::PreviewEnded { call, sent_at, report: None },
            Effect::Prepare(call) => {
                let tool = thread.call(call).and_then(|call| call.tool(definitions)).expect("it has a tool");
                let availability = Availability::Ready { host: tool.host.clone(), spec: tool.spec.clone() };
                Command::Dispatch { call, availability }
            }
            Effect::AwaitResult { call, attempt } => {
                Command::CallEnded { call, attempt, report: CallReport::Returned(ToolOutput::text("done")) }
            }
        })
    }
}

fn answer(hold: &Hold) -> Decision {
    match hold.subject {
        Subject::Approval { .. } | Subject::PlanReview => Decision::APPROVE,
        Subject::Question { .. } => Decision::Answer { value: "yes".into() },
        Subject::UnknownOutcome { .. } => Decision::Retry,
    }
}
