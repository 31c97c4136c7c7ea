//! Magentic: plan, review, then assess and instruct until the task is done or the team stalls.

use serde::Serialize;
use serde_json::json;

use super::active::{ActiveFrame, value_of};
use super::team::{MAX_ATTEMPTS, correction, out_of_rounds, unusable};
use crate::definition::{
    ASSESSOR, BuiltIn, Definitions, Host, MANAGER, Magentic, ProgressLedger, Workflow, own_member,
};
use crate::model::Arguments;
use crate::record::{Briefing, Ending, Event, FrameKind, FramePath, FrameRole, Limit};
use crate::state::{Frame, Thread};

const FACTS: &str = "facts";
const PLAN: &str = "plan";
const REVIEW: &str = "plan_review";
const PROGRESS: &str = "progress";
const FINAL_ANSWER: &str = "final_answer";

/// Where a Magentic team stands, as a page may show it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TeamProgress {
    /// The latest fact sheet.
    pub facts: String,
    /// The latest plan.
    pub plan: String,
    /// The latest progress ledger.
    pub progress: Option<ProgressLedger>,
    /// How many ledgers there have been.
    pub round: u32,
    /// The stall count.
    pub stalls: u32,
    /// How often the team has been reset.
    pub resets: u32,
    /// Whether the plan in hand follows a stall, and the team has not been briefed on it yet.
    #[serde(skip)]
    is_stalled: bool,
    /// Why the plan in hand replaces another.
    #[serde(skip)]
    reason: Option<String>,
    /// All that reviewers have said, which binds every later plan.
    #[serde(skip)]
    feedback: Vec<String>,
    #[serde(skip)]
    bad_ledgers: usize,
    #[serde(skip)]
    next: Next,
}

/// What follows from the frames that have ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Next {
    #[default]
    Facts,
    Plan,
    Review,
    Brief,
    Assess(Option<String>),
    Instruct,
    FinalAnswer,
    Finish,
}

impl Thread {
    /// The progress of a frame's latest turn, if it runs a Magentic team.
    pub fn team_progress(&self, path: &FramePath, definitions: &Definitions) -> Option<TeamProgress> {
        let member = self.frame(path).filter(|frame| frame.kind == FrameKind::Workflow)?.member.as_ref()?;
        let Workflow::Magentic(team) = definitions.get(&member.setup_id)?.workflow(&member.name)? else {
            return None;
        };
        Some(TeamProgress::of(team, self.children(path).map(|(_, child)| child)))
    }
}

impl TeamProgress {
    fn of<'a>(team: &Magentic, children: impl Iterator<Item = &'a Frame>) -> Self {
        let mut progress = Self::default();
        for child in children.filter(|child| child.output.is_some()) {
            progress.next = progress.after(child, team);
        }
        progress
    }

    fn after(&mut self, child: &Frame, team: &Magentic) -> Next {
        match child.name() {
            _ if child.role() == Some(&FrameRole::Participant) => Next::Assess(None),
            // Nobody should work from half a plan.
            FACTS | PLAN | REVIEW if child.ending() != Some(Ending::Answered) => Next::Finish,
            FACTS => {
                self.facts = child.text();
                Next::Plan
            }
            PLAN => {
                self.plan = child.text();
                if team.plan_review { Next::Review } else { Next::Brief }
            }
            REVIEW => match value_of(child)["feedback"].as_str() {
                Some(feedback) => {
                    let next = self.replan(format!("A person reviewed the plan and said: {feedback}"));
                    self.feedback.push(feedback.into());
                    next
                }
                None => Next::Brief,
            },
            PROGRESS => self.assess(&child.text(), team),
            _ => Next::Finish,
        }
    }

    fn assess(&mut self, text: &str, team: &Magentic) -> Next {
        self.is_stalled = false;
        let ledger = match ProgressLedger::parse(text, &team.participants) {
            Ok(ledger) => self.progress.insert(ledger),
            Err(problem) => {
                self.bad_ledgers += 1;
                return Next::Assess(Some(problem));
            }
        };
        (self.bad_ledgers, self.round) = (0, self.round + 1);
        if ledger.is_request_satisfied.answer {
            return Next::FinalAnswer;
        }
        self.stalls = if ledger.is_stalling() { self.stalls + 1 } else { self.stalls.saturating_sub(1) };
        if self.stalls <= team.max_stalls {
            return Next::Instruct;
        }
        let finding =
            if ledger.is_in_loop.answer { &ledger.is_in_loop } else { &ledger.is_progress_being_made };
        let reason = format!("The team has stalled. {}", finding.reason);
        (self.stalls, self.resets, self.is_stalled) = (0, self.resets + 1, true);
        self.replan(reason)
    }

    fn replan(&mut self, mut reason: String) -> Next {
        if !self.feedback.is_empty() {
            reason += "\n\nWhat people said of earlier plans still holds:\n- ";
            reason += &self.feedback.join("\n- ");
        }
        self.reason = Some(reason);
        Next::Facts
    }
}

pub(super) fn step(active: &mut ActiveFrame<'_>, team: &Magentic) -> Option<Event> {
    let children = active.children();
    if children.last().is_some_and(|last| last.is_in_turn()) {
        return None;
    }
    let state = TeamProgress::of(team, children.iter().copied());
    let task = active.thread.task(active.path);
    let (roster, names) = (active.roster(&team.participants), team.participants.join(", "));
    let reason = state.reason.as_deref().unwrap_or_default();
    let values = [
        ("task", &*task),
        ("team", &roster),
        ("names", &names),
        ("facts", &state.facts),
        ("plan", &state.plan),
        ("reason", reason),
    ];
    let prompts = &team.prompts;
    let first_or = |first, again| fill(if state.reason.is_none() { first } else { again }, &values);
    // The ledger of the round after the last may still find that the task is done.
    let is_out_of_rounds = state.round > team.max_rounds;
    Some(match &state.next {
        Next::Facts | Next::Instruct if is_out_of_rounds => out_of_rounds(active, team.max_rounds),
        Next::Facts if state.resets > team.max_resets => {
            let notice = format!(
                "The team stalled, and stopped before it had finished, at its limit of {} resets.",
                team.max_resets
            );
            active.end(Ending::Limit(Limit::Resets), notice)
        }
        Next::Facts => ask(active, FACTS, first_or(&prompts.facts, &prompts.update_facts), None),
        Next::Plan => ask(active, PLAN, first_or(&prompts.plan, &prompts.update_plan), None),
        Next::Review => {
            let arguments = Arguments::from_iter([
                ("task".into(), json!(task)),
                ("facts".into(), json!(state.facts)),
                ("plan".into(), json!(state.plan)),
                ("is_stalled".into(), json!(state.is_stalled)),
                ("progress".into(), json!(state.progress)),
            ]);
            let review =
                active.call(REVIEW, |tool| tool.host == Host::BuiltIn(BuiltIn::ReviewPlan), arguments);
            active.start(REVIEW, FrameRole::Node(Vec::new()), review, None)
        }
        Next::Brief => {
            let briefing = Briefing { text: fill(&prompts.task_ledger, &values), resets: state.is_stalled };
            ask(active, PROGRESS, fill(&prompts.progress, &values), Some(briefing))
        }
        Next::Assess(Some(problem)) if state.bad_ledgers >= MAX_ATTEMPTS => unusable(active, problem),
        Next::Assess(problem) => {
            let correction = problem.as_deref().map(correction).unwrap_or_default();
            ask(active, PROGRESS, fill(&prompts.progress, &values) + &correction, None)
        }
        Next::Instruct => {
            let ledger = state.progress.as_ref()?;
            let briefing = Briefing { text: ledger.instruction_or_question.answer.clone(), resets: false };
            let task = active.in_conversation(&ledger.next_speaker.answer, None);
            active.start(&ledger.next_speaker.answer, FrameRole::Participant, task, Some(briefing))
        }
        Next::FinalAnswer => ask(active, FINAL_ANSWER, fill(&prompts.final_answer, &values), None),
        Next::Finish => match children.last()? {
            review if review.ending() == Some(Ending::Denied) => {
                let notice = format!("The team has not carried out its plan. {}", review.text());
                active.end(Ending::Denied, notice)
            }
            last => active.end_as(last),
        },
    })
}

fn ask(active: &mut ActiveFrame<'_>, step: &str, prompt: String, briefing: Option<Briefing>) -> Event {
    let manager = own_member(active.member, if step == PROGRESS { ASSESSOR } else { MANAGER });
    let task = active.in_conversation(&manager, Some(prompt));
    active.start(step, FrameRole::Manager, task, briefing)
}

/// Fills a template in one pass, so that braces in the values stay text.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let mut pieces = template.split('{');
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let known = piece
            .split_once('}')
            .and_then(|(name, rest)| Some((values.iter().find(|(key, _)| *key == name)?.1, rest)));
        let (value, rest) = known.unwrap_or(("{", piece));
        text.extend([value, rest]);
    }
    text
}
