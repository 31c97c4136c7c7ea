//! One occurrence of a tool call.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use serde_json::Value;

use super::preview::PreviewStage;

use crate::base::{CallId, Digest, HoldId, Position, Timestamp};
use crate::definition::{Definitions, Host, Requirement, Tool};
use crate::model::{Arguments, Part, ToolCall, ToolOutput};
use crate::record::{
    Author, CancelReason, Charge, FramePath, Generation, Input, Outcome, Proposal, Runner, ToolName,
};

/// A call, from its proposal to its one result.
#[derive(Clone, Debug)]
pub struct Call {
    /// The call as the model made it.
    pub made: Arc<ToolCall>,
    /// The tool that it names, if there is one.
    pub name: Option<ToolName>,
    /// The frame that made it.
    pub frame: FramePath,
    /// The agent or workflow that made it, in the setup of that time.
    pub member: MemberRef,
    /// Who began the turn that made it.
    pub caller: Arc<Author>,
    /// How far it has come.
    pub state: CallState,
    /// The latest approval that it has asked for.
    pub approval: Option<HoldId>,
    /// The hold whose grant covers it, which may be another thread's.
    pub grant: Option<HoldId>,
    /// What it has taken from budgets.
    pub reservation: Option<Arc<Reservation>>,
    /// How often it has been dispatched.
    pub attempts: u32,
    /// How far it rests on data that cannot be trusted.
    pub provenance: Provenance,
    /// That of the store when its turn began.
    pub(crate) generation: Generation,
    /// Whether it may have run in commits that its store may have lost.
    pub(crate) is_in_doubt: bool,
    /// What its server last asked for, which goes with every later dispatch.
    pub input: Option<Input>,
    /// How often its server has asked for input.
    pub(crate) rounds: u32,
    /// Whether it has waited for a person: in a hold of any kind or for that hold's preview, or under a freeze.
    pub has_asked: bool,
    pub(crate) malformed: Option<String>,
    /// Its arguments, where a person or a binding has changed the model's.
    pub(crate) revised: Option<Arc<Arguments>>,
    /// Whether a person has changed its arguments.
    pub is_edited: bool,
    /// The values that the operator binds.
    pub bound: Option<Arc<Arguments>>,
    /// The tool that the latest approval is about, where that is not the pinned one.
    pub(crate) changed: Option<Arc<Tool>>,
    /// Those whose stored yes covers the call as it now stands.
    pub(crate) approvers: Vec<Author>,
    /// The requirements that have escalated since it last asked for approval: each as its rule has it, and as it is now.
    pub(super) escalations: Vec<(Requirement, Requirement)>,
    /// The preview that it has asked for since its last hold.
    pub(crate) preview: Option<PreviewStage>,
    /// How often it has asked for one since then.
    pub(crate) previews: u32,
    /// How often its result has been lost.
    pub(crate) losses: u32,
    pub(crate) cancelled: Option<CancelReason>,
    /// When a later turn goes on without its result.
    pub(crate) awaited_until: Option<Timestamp>,
    /// Whether it has been found fit to run, even if it never did.
    pub was_released: bool,
    /// When it was made.
    pub made_at: Timestamp,
    /// Its place among its thread's calls, from 1.
    pub number: usize,
    pub(crate) proposed_at: Position,
    /// The position just after the record that settled it.
    pub settled_at: Option<Position>,
}

/// What a call has taken from budgets.
#[derive(Debug)]
pub struct Reservation {
    /// When.
    pub at: Timestamp,
    /// One for each budget.
    pub charges: Vec<Charge>,
}

/// How far a call has come.
#[derive(Clone, Debug, PartialEq)]
pub enum CallState {
    /// Not yet released or held. It stays here only to wait for the calls before it.
    Proposed,
    /// Waiting for this hold, or, once that is decided, for the calls before it.
    Held(HoldId),
    /// Due to be sent, or ready for its caller to claim.
    Released,
    /// Waiting for the client to run it.
    WithClient,
    /// Due to be run by the core.
    InCore,
    /// Waiting for this frame to end.
    Delegated(FramePath),
    /// Waiting for a request that brings its credentials, or for a sign-in.
    Parked,
    /// Due, but a freeze stops it.
    Frozen,
    /// Sent, or about to be.
    Dispatched,
    /// Its server wants input: the next question is due, or else the call's release.
    Asking,
    /// Sent, and its result was lost for this reason.
    Lost(String),
    /// Finished.
    Settled(Outcome),
}

/// How far a call rests on data that cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// Not at all.
    Local,
    /// It was made on imported definitions, but a person here has taken it or its thread up.
    Adopted,
    /// It rests wholly on imported data.
    Imported,
    /// Its turn may have made it before, in commits that the store has lost.
    Rewound,
}

impl Provenance {
    pub(super) fn after_rewind(self) -> Self {
        match self {
            Self::Local | Self::Rewound => Self::Rewound,
            Self::Adopted | Self::Imported => Self::Imported,
        }
    }
}

/// A member of a setup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberRef {
    /// The setup's digest.
    pub setup_id: Digest,
    /// The member's name there. For a step, its workflow's.
    pub name: Arc<str>,
}

impl Call {
    pub(super) fn new(
        proposal: &Proposal,
        frame: FramePath,
        member: MemberRef,
        caller: Arc<Author>,
        proposed_at: Position,
    ) -> Self {
        Self {
            made: proposal.call.clone(),
            name: proposal.tool.clone(),
            frame,
            member,
            caller,
            provenance: Provenance::Local,
            generation: Generation::default(),
            is_in_doubt: false,
            has_asked: false,
            state: CallState::Proposed,
            approval: None,
            grant: None,
            reservation: None,
            attempts: 0,
            input: None,
            rounds: 0,
            malformed: proposal.malformed.clone(),
            revised: None,
            is_edited: false,
            bound: None,
            changed: None,
            approvers: Vec::new(),
            escalations: Vec::new(),
            preview: None,
            previews: 0,
            losses: 0,
            cancelled: None,
            awaited_until: None,
            was_released: false,
            made_at: Timestamp::default(),
            number: 0,
            proposed_at,
            settled_at: None,
        }
    }

    /// The call's id.
    pub fn id(&self) -> CallId {
        self.made.id
    }

    /// The arguments that run: a person's or else the model's, with the bound ones.
    pub fn arguments(&self) -> &Arguments {
        self.revised.as_deref().unwrap_or(&self.made.arguments)
    }

    /// The same less the bound ones, which no model may see.
    pub fn unbound_arguments(&self) -> Value {
        self.without_bound(self.arguments()).into()
    }

    pub(crate) fn without_bound(&self, arguments: &Arguments) -> Arguments {
        let mut arguments = arguments.clone();
        arguments.retain(|name, _| !self.is_bound(name));
        arguments
    }

    /// Whether the operator fills this argument in.
    pub fn is_bound(&self, name: &str) -> bool {
        self.bound.as_ref().is_some_and(|bound| bound.contains_key(name))
    }

    /// A rule's requirement as it stands for this call. One that no hold of its has waited under is as it was.
    pub(crate) fn escalated<'a>(&'a self, requirement: &'a Requirement) -> &'a Requirement {
        self.escalations
            .iter()
            .find(|(first, _)| first == requirement)
            .map_or(requirement, |(_, wider)| wider)
    }

    /// The preview that it waits for, if it does.
    pub fn awaited_preview(&self) -> Option<&PreviewStage> {
        self.preview
            .as_ref()
            .filter(|stage| !matches!(stage, PreviewStage::Made(..)) && self.can_be_previewed())
    }

    /// Whether it has a preview that no hold has shown.
    pub fn has_new_preview(&self) -> bool {
        matches!(self.preview, Some(PreviewStage::Made(..)))
    }

    pub(super) fn can_be_previewed(&self) -> bool {
        matches!(self.state, CallState::Proposed | CallState::Released | CallState::Frozen)
    }

    /// Whether it has needed a person's yes.
    pub fn is_gated(&self) -> bool {
        self.approval.is_some() || self.grant.is_some()
    }

    /// Whether an earlier dispatch may have had effects, so that nobody can say that it did not run.
    pub fn may_have_acted(&self) -> bool {
        self.losses > 0 || self.rounds > 0
    }

    /// Whether it needs an approval even where the rules allow it.
    pub(crate) fn is_distrusted(&self, tool: &Tool) -> bool {
        match self.provenance {
            Provenance::Local => false,
            // The request that waived approval for this server was not made here.
            Provenance::Adopted => matches!(tool.host, Host::Requested { .. }),
            Provenance::Imported | Provenance::Rewound => self.is_outbound(),
        }
    }

    /// Whether its server has asked something that has no answer yet.
    pub(super) fn has_question(&self) -> bool {
        self.input.as_ref().and_then(Input::unanswered).is_some()
    }

    /// Whether it is one of the client's own functions.
    pub fn runs_in_client(&self) -> bool {
        self.runner() == Some(Runner::Client)
    }

    /// The tool's own name, or else the name that the model used.
    pub fn tool_name(&self) -> &str {
        self.name.as_ref().map_or(&self.made.name, |name| &name.name)
    }

    /// Who runs it, if it names a tool.
    pub fn runner(&self) -> Option<Runner> {
        self.name.as_ref().map(|name| name.runner)
    }

    /// Whether it is an outside call that its caller runs, once it has claimed it.
    pub fn runs_in_caller(&self) -> bool {
        self.runner() == Some(Runner::Caller)
    }

    /// Whether it must pass the gate, since it may have effects.
    pub fn is_outbound(&self) -> bool {
        matches!(self.runner(), Some(Runner::Driver | Runner::Caller))
    }

    /// Whether a second log that shared it could have it run twice, or use its yes again.
    pub(crate) fn blocks_fork(&self) -> bool {
        self.is_outbound() || !self.approvers.is_empty() || self.grant.is_some()
    }

    /// The label of its tool's server.
    pub fn server(&self) -> Option<&str> {
        self.name.as_ref().map(|name| name.server.as_str())
    }

    /// The tool, as the call was last approved or proposed for it.
    pub fn tool<'a>(&'a self, definitions: &'a Definitions) -> Option<&'a Tool> {
        let pinned =
            || definitions.get(&self.member.setup_id)?.toolbox(&self.member.name)?.get(&self.made.name);
        // The record says who runs the call, and a definition may not say otherwise.
        self.changed
            .as_deref()
            .or_else(pinned)
            .filter(|tool| self.name.as_ref().is_some_and(|name| name.is(tool)))
    }

    /// The configured name of the agent that made it, or of the workflow whose node it is.
    pub fn agent<'a>(&'a self, definitions: &'a Definitions) -> &'a str {
        let agent = definitions.get(&self.member.setup_id).and_then(|setup| setup.agent(&self.member.name));
        agent.map_or(&self.member.name, |agent| &agent.name)
    }

    /// What became of it, once it has settled.
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.state {
            CallState::Settled(outcome) => Some(outcome),
            _ => None,
        }
    }

    /// What the model is told, once the call has settled.
    pub fn result(&self) -> Option<Arc<ToolOutput>> {
        let output = self.outcome()?.output();
        let notes: Vec<_> = self.notes_on(&output).into_iter().map(Part::Text).collect();
        if notes.is_empty() {
            return Some(output);
        }
        let parts = match &output.structured {
            Some(structured) if output.parts.is_empty() => vec![Part::Text(structured.to_string())],
            _ => output.parts.clone(),
        };
        Some(Arc::new(ToolOutput { parts: [notes, parts].concat(), ..ToolOutput::clone(&output) }))
    }

    /// What a model must know beside the output of the call's outcome.
    pub fn notes_on(&self, output: &ToolOutput) -> Vec<String> {
        let edit = self.is_edited.then(|| {
            let arguments = self.unbound_arguments();
            format!("A person changed the arguments of this call to {arguments}. Keep to their change.")
        });
        let was_repeated = self.losses > 0 && self.attempts > self.rounds + 1;
        let has_failed = output.is_error
            && !matches!(self.outcome(), Some(Outcome::Unknown { .. } | Outcome::SubstitutedError { .. }));
        let doubt = (was_repeated && has_failed)
            .then(|| "This error is from a repeat. An earlier attempt may have taken effect.".to_owned());
        let may_be_repeat =
            self.provenance == Provenance::Rewound && self.outcome().is_some_and(Outcome::denies_running);
        let lost = may_be_repeat.then(|| {
            "Some records of this turn were lost, so an earlier call like this one may have run.".to_owned()
        });
        edit.into_iter().chain(doubt).chain(lost).collect()
    }

    /// The participant that it handed the conversation to.
    pub(crate) fn handoff(&self) -> Option<&str> {
        if let Some(Outcome::HandedOff { to }) = self.outcome() { Some(to) } else { None }
    }

    /// Whether a person refused to let the call run as the model made it.
    pub(crate) fn was_turned_down(&self) -> bool {
        self.is_edited || matches!(self.outcome(), Some(Outcome::Denied { .. }))
    }
}
