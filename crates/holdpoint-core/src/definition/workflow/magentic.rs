//! The definition of a Magentic team, its prompts, and its progress ledger.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::lenient;
use crate::definition::agent::Agent;
use crate::definition::approvers::ReviewTerms;

/// See [`Workflow::Magentic`](crate::Workflow::Magentic).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Magentic {
    /// The team.
    pub participants: Vec<String>,
    /// The model that plans and directs.
    pub manager: Agent,
    /// Whether a person sees each plan before the team works on it.
    pub plan_review: bool,
    /// Who that must be, and how soon.
    #[serde(default, skip_serializing_if = "ReviewTerms::is_empty")]
    pub review_terms: ReviewTerms,
    /// The most instructions and resets in one turn.
    pub max_rounds: u32,
    /// A stall count above this resets the team.
    pub max_stalls: u32,
    /// The most resets in one turn.
    pub max_resets: u32,
    /// What the manager is asked.
    pub prompts: Prompts,
}

impl Magentic {
    /// A team with the default limits and prompts, and no plan review.
    pub fn new(manager: Agent, participants: Vec<String>) -> Self {
        let prompts = Prompts::default();
        Self {
            participants,
            manager,
            plan_review: false,
            review_terms: ReviewTerms::default(),
            max_rounds: 20,
            max_stalls: 3,
            max_resets: 2,
            prompts,
        }
    }
}

/// Templates in which `{task}`, `{team}`, `{names}`, `{facts}`, `{plan}` and `{reason}` are filled in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prompts {
    /// Asks what is known.
    pub facts: String,
    /// Asks for a plan.
    pub plan: String,
    /// Asks what is known now, after a stall or a reviewer's feedback.
    pub update_facts: String,
    /// Asks for another plan.
    pub update_plan: String,
    /// Briefs the team.
    pub task_ledger: String,
    /// Asks for a progress ledger.
    pub progress: String,
    /// Asks for the answer.
    pub final_answer: String,
}

impl Prompts {
    /// What a template may have in braces.
    pub const PLACEHOLDERS: &[&str] = &["task", "team", "names", "facts", "plan", "reason"];

    /// Each template, under its name in the configuration.
    pub fn by_name(&mut self) -> [(&'static str, &mut String); 7] {
        [
            ("facts", &mut self.facts),
            ("plan", &mut self.plan),
            ("update_facts", &mut self.update_facts),
            ("update_plan", &mut self.update_plan),
            ("task_ledger", &mut self.task_ledger),
            ("progress", &mut self.progress),
            ("final_answer", &mut self.final_answer),
        ]
    }

    /// The first word in braces that would not be filled in. Other braces, such as JSON's, are text.
    pub fn unknown_placeholder(template: &str) -> Option<&str> {
        let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphabetic() || c == '_');
        let in_braces = template.split('{').skip(1).filter_map(|piece| Some(piece.split_once('}')?.0));
        in_braces.filter(|text| is_word(text)).find(|word| !Self::PLACEHOLDERS.contains(word))
    }
}

impl Default for Prompts {
    fn default() -> Self {
        Self {
            facts: "You manage a team that has this task:\n\n{task}\n\n\
                    Do not solve it yet. Write a fact sheet, as short lists under these four headings:\n\
                    Given: what the task itself states.\n\
                    To look up: what must be found, and where.\n\
                    To derive: what must be worked out.\n\
                    Guesses: what you believe but have not checked."
                .into(),
            plan: "Your team has this task:\n\n{task}\n\nThe fact sheet:\n\n{facts}\n\nThe team:\n\n{team}\n\n\
                   Write a short numbered plan. Give each step to one member, and leave out any member who is not needed."
                .into(),
            update_facts: "Your team has this task:\n\n{task}\n\nThe plan has to change. {reason}\n\n\
                           The fact sheet so far:\n\n{facts}\n\n\
                           Write it again under the same headings, with what has been learned. \
                           List under Given every action that has already been carried out."
                .into(),
            update_plan: "Your team has this task:\n\n{task}\n\nThe fact sheet:\n\n{facts}\n\nThe team:\n\n{team}\n\n\
                          The last plan:\n\n{plan}\n\nIt has to change. {reason}\n\n\
                          Write a new short numbered plan that meets this. Repeat no action that has been carried out."
                .into(),
            task_ledger: "Our task:\n\n{task}\n\nOur team:\n\n{team}\n\nWhat we know:\n\n{facts}\n\nOur plan:\n\n{plan}".into(),
            progress: "Judge how the team is doing on this task:\n\n{task}\n\nThe team:\n\n{team}\n\n\
                       Reply with one JSON object and nothing else. It has five fields, each of the form \
                       {\"reason\": \"…\", \"answer\": …}:\n\
                       is_request_satisfied: true only if the whole task is done.\n\
                       is_in_loop: true if the team keeps repeating itself.\n\
                       is_progress_being_made: true if the work has just begun, or the last reply moved it on.\n\
                       next_speaker: who should act next, one of: {names}.\n\
                       instruction_or_question: what you say to that member."
                .into(),
            final_answer: "The team has finished this task:\n\n{task}\n\n\
                           Write the answer for the person who set it. Rely only on what is reported above."
                .into(),
        }
    }
}

/// The manager's view of one round.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "the fields are described by their names")]
pub struct ProgressLedger {
    pub is_request_satisfied: Finding<bool>,
    pub is_in_loop: Finding<bool>,
    pub is_progress_being_made: Finding<bool>,
    pub next_speaker: Finding<String>,
    pub instruction_or_question: Finding<String>,
}

/// One field of a [`ProgressLedger`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Finding<T> {
    /// Why.
    pub reason: String,
    /// What.
    pub answer: T,
}

impl ProgressLedger {
    pub(super) fn schema(participants: &[String]) -> Value {
        let finding = |answer| closed_object(json!({ "reason": { "type": "string" }, "answer": answer }));
        let flag = finding(json!({ "type": "boolean" }));
        closed_object(json!({
            "is_request_satisfied": flag,
            "is_in_loop": flag,
            "is_progress_being_made": flag,
            "next_speaker": finding(json!({ "type": "string", "enum": participants })),
            "instruction_or_question": finding(json!({ "type": "string" })),
        }))
    }

    /// Reads a ledger as models write them, or says what is wrong with it.
    pub(crate) fn parse(text: &str, participants: &[String]) -> Result<Self, String> {
        let ledger = lenient::object_with("is_request_satisfied", text)?;
        let is_request_satisfied = finding(&ledger, "is_request_satisfied", lenient::flag)?;
        let is_done = is_request_satisfied.answer;
        let speaker = |answer: &Value| lenient::choice(answer, participants).cloned();
        let flag = |key| unless(is_done, finding(&ledger, key, lenient::flag));
        let text = |answer: &Value| answer.as_str().filter(|text| !text.trim().is_empty()).map(String::from);
        Ok(Self {
            is_request_satisfied,
            is_in_loop: flag("is_in_loop")?,
            is_progress_being_made: flag("is_progress_being_made")?,
            next_speaker: unless(is_done, finding(&ledger, "next_speaker", speaker))
                .map_err(|problem| format!("{problem}; it must be one of: {}", participants.join(", ")))?,
            instruction_or_question: unless(is_done, finding(&ledger, "instruction_or_question", text))?,
        })
    }

    pub(crate) fn is_stalling(&self) -> bool {
        self.is_in_loop.answer || !self.is_progress_being_made.answer
    }
}

/// Also takes a bare answer.
fn finding<T>(ledger: &Value, key: &str, read: impl Fn(&Value) -> Option<T>) -> Result<Finding<T>, String> {
    let field = &ledger[key];
    let answer =
        read(field.get("answer").unwrap_or(field)).ok_or_else(|| format!("`{key}` has no usable answer"))?;
    Ok(Finding { reason: field["reason"].as_str().unwrap_or_default().into(), answer })
}

/// Once the task is done, the other fields do not matter.
fn unless<T: Default>(is_done: bool, read: Result<T, String>) -> Result<T, String> {
    if is_done { Ok(read.unwrap_or_default()) } else { read }
}

/// An object with exactly these properties, as strict structured output demands.
pub(super) fn closed_object(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flatten().map(|(name, _)| name).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
