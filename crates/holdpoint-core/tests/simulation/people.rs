//! What users and reviewers do.

use std::sync::Arc;

use holdpoint_core::{
    Answer, Author, CallId, Channel, Command, Decision, Digest, HoldId, Message, RequestAttempt, RunId,
    Setup, SignInKey, Submission, Supersede, Timestamp, ToolOutput,
};
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

use crate::setups::{FINANCE, LEAD};
use crate::world::Random;

/// A decision that fits a hold of this kind.
pub(crate) fn decision(kind: &str, random: &mut Random) -> Decision {
    let approve = Decision::APPROVE;
    let substitute = match random.random_ratio(2, 3) {
        true => Decision::Substitute { value: json!("by hand") },
        false => Decision::SubstituteError { error: "it bounced".into() },
    };
    let deny = Decision::Deny { reason: None };
    let choices = match kind {
        "approval" => vec![
            approve.clone(),
            approve.clone(),
            approve,
            Decision::Approve { arguments: None, remember: random.random_ratio(1, 3), grant: None },
            edit(json!(random.random_range(10..20))),
            deny,
            substitute,
        ],
        "plan_review" => vec![
            approve.clone(),
            approve.clone(),
            approve,
            Decision::Revise { feedback: "Less.".into() },
            deny,
        ],
        "question" => [json!("yes"), json!("no")]
            .map(|value| Decision::Answer { value })
            .into_iter()
            .chain([deny])
            .collect(),
        _ => vec![Decision::Retry, substitute, Decision::Abandon],
    };
    choices.choose(random).cloned().expect("there are choices")
}

/// A decision that no hold of any kind can take.
pub(crate) fn bad_decision(random: &mut Random) -> Decision {
    match random.random_range(0..3) {
        0 => edit(json!("ten")),
        1 => Decision::Answer { value: json!(10) },
        _ => Decision::Revise { feedback: String::new() },
    }
}

/// A reviewer's command, or a client's request that carries the decision.
pub(crate) fn decide(hold: HoldId, decision: Decision, random: &mut Random) -> Command {
    let by = match FINANCE.choose(random).filter(|_| random.random_ratio(4, 5)) {
        Some(&name) => Author {
            groups: vec!["finance".into()],
            key: random.random_ratio(1, 4).then(|| key_made_by(FINANCE[0])),
            ..Author::new(name, Channel::Api)
        },
        None if random.random() => Author::new(LEAD, Channel::Api),
        None => someone(),
    };
    if random.random() {
        return Command::Decide { hold, decision, reason: None, by };
    }
    submit(Submission {
        answers: vec![Answer::Decision { hold, decision, reason: None, message_follows: false }],
        waits_for_others: random.random(),
        ..Submission::new(by)
    })
}

fn key_made_by(maker: &str) -> Arc<SignInKey> {
    Arc::new(SignInKey { id: "key".into(), made_by: Some(maker.into()), counts_as: vec![maker.into()] })
}

pub(crate) fn speak(setup: &Setup, supersede: Supersede) -> Command {
    submit(Submission {
        messages: vec![Message::user("Do it.")],
        setup: Some(setup.clone()),
        supersede,
        attempt: Some(attempt()),
        ..nothing()
    })
}

/// Sends the request of a run again.
pub(crate) fn retry(run: RunId) -> Command {
    submit(Submission { attempt: Some(attempt()), retry_of: Some(run), ..nothing() })
}

fn attempt() -> RequestAttempt {
    RequestAttempt { request: Digest::of_bytes(b"Do it."), number: None, arrived: Timestamp(0) }
}

pub(crate) fn run_function(call: CallId, setup: &Setup) -> Command {
    let answers =
        vec![Answer::Result { call, output: Arc::new(ToolOutput::text("beeped")), message_follows: false }];
    submit(Submission { answers, setup: Some(setup.clone()), ..nothing() })
}

pub(crate) fn nudge() -> Command {
    submit(nothing())
}

pub(crate) fn sign_in() -> Command {
    Command::RetryParked { servers: vec!["bank".into()] }
}

pub(crate) fn cancel() -> Command {
    Command::Cancel { turn: None, by: someone() }
}

fn edit(n: Value) -> Decision {
    Decision::Approve {
        arguments: Some(Arc::new([("n".into(), n)].into_iter().collect())),
        remember: false,
        grant: None,
    }
}

fn submit(submission: Submission) -> Command {
    Command::Submit(Arc::new(submission))
}

fn nothing() -> Submission {
    Submission::new(someone())
}

pub(crate) fn someone() -> Author {
    Author::new("someone", Channel::Api)
}
