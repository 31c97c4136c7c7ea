//! Running an agent, and deciding its holds.

use holdpoint::testing::{Message, Reply, ScriptedModel};
use holdpoint::{Agent, Decision, ErrorKind, HoldFilter, HoldId, HoldKind, HoldStatus, Outcome, Rule};
use serde_json::json;

use crate::fixture::{World, only_hold, pay_ann, payment};

#[tokio::test]
async fn a_call_runs_only_once_it_is_approved_after_a_reopening() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let first = world.clerk(&model, world.pay()).open().await.unwrap();
    let hold = only_hold(&first.run("clerk", "Pay Ann.").await.unwrap());
    first.close().await;

    assert_eq!((hold.kind(), hold.server(), hold.tool()), (HoldKind::Approval, Some("bank"), Some("pay")));
    assert_eq!(hold.arguments(), Some(&payment("ann")));
    assert!(world.payments().is_empty());

    let second = world.clerk(&model, world.pay()).open().await.unwrap();
    let id: HoldId = hold.id().to_string().parse().unwrap();
    assert_eq!(second.hold(id).await.unwrap(), hold);
    let outcome = second.decide(id, Decision::approve()).await.unwrap();

    assert_eq!((outcome.answer(), outcome.thread()), (Some("Paid ann."), hold.thread()));
    assert_eq!(world.payments(), ["ann 5"]);
    assert_eq!(second.hold(id).await.unwrap().decision(), Some(&Decision::approve()));
}

#[tokio::test]
async fn a_repeated_decision_gives_the_same_outcome_even_after_later_turns() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let hold = only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap());

    let approve = || holdpoint.decide(hold.id(), Decision::approve()).into_future();
    let (first, racing) = tokio::try_join!(approve(), approve()).unwrap();
    only_hold(&holdpoint.run_on(hold.thread(), "clerk", "Again.").await.unwrap());

    assert_eq!([&racing, &approve().await.unwrap()], [&first, &first]);
    assert_eq!(holdpoint.decide(hold.id(), Decision::deny()).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!((world.payments().len(), model.requests().len()), (1, 3));
}

#[tokio::test]
async fn each_hold_of_a_batch_is_decided_on_its_own() {
    let batch =
        Reply::call("pay", payment("ann")).and_call("pay", payment("bob")).and_call("pay", payment("cy"));
    let (world, model) = (World::new(), ScriptedModel::new([batch, Reply::text("Done.")]));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let mut outcome = holdpoint.run("clerk", "Pay all.").await.unwrap();

    let edit = Decision::approve_with(json!({ "to": "ann", "amount": 1 }));
    for (left, decision) in
        [(3, edit), (2, Decision::deny_because("Not Bob.")), (1, Decision::substitute("In cash."))]
    {
        assert_eq!(outcome.holds().len(), left);
        outcome = holdpoint.decide(outcome.holds()[0].id(), decision).await.unwrap();
    }

    assert_eq!((outcome.answer(), world.payments()), (Some("Done."), vec!["ann 1".into()]));
    let request = model.requests().pop().unwrap();
    for (message, ending) in request.messages()[1..].iter().zip(["Paid ann.", "Not Bob.", "In cash."]) {
        assert!(matches!(message, Message::Result { output, .. } if output.ends_with(ending)), "{message:?}");
    }
    assert_eq!(request.messages().len(), 4);
}

#[tokio::test]
async fn bad_input_is_refused_and_the_hold_stays_open() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let hold = only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap());
    let decide = |decision| holdpoint.decide(hold.id(), decision);
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    let stranger: HoldId = format!("hold_{}", "0".repeat(40)).parse().unwrap();

    for (run, kind, words) in [
        (decide(Decision::retry()), ErrorKind::InvalidInput, "approve, deny, substitute"),
        (decide(Decision::approve_with(json!({ "to": 1 }))), ErrorKind::InvalidInput, "schema"),
        (decide(Decision::approve_with(json!([]))), ErrorKind::InvalidInput, "arguments: invalid type"),
        (decide(Decision::approve_with(json!(null))), ErrorKind::InvalidInput, "arguments: invalid type"),
        (decide(Decision::substitute(deep)), ErrorKind::InvalidInput, "value: nests more than 64"),
        (holdpoint.decide(stranger, Decision::approve()), ErrorKind::NotFound, "there is no"),
        (
            holdpoint.resume(format!("thread_{}", "0".repeat(24)).parse().unwrap()),
            ErrorKind::NotFound,
            "no thread",
        ),
        (holdpoint.run("clrek", "Hello."), ErrorKind::NotFound, "are: clerk"),
        (holdpoint.run_on(hold.thread(), "clerk", "Yes, do it."), ErrorKind::Conflict, "waiting"),
    ] {
        let error = run.await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(words), "{words}: {error:?}");
    }

    assert_eq!("hold_7".parse::<HoldId>().unwrap_err().kind(), ErrorKind::InvalidInput);
    assert!(world.payments().is_empty());
    assert_eq!(decide(Decision::approve()).await.unwrap().answer(), Some("Paid ann."));
}

#[test]
fn a_decision_reads_and_writes_the_json_of_the_wire() {
    for (decision, wire) in [
        (Decision::approve(), json!({ "action": "approve" })),
        (Decision::approve_with(json!({})), json!({ "action": "approve", "arguments": {} })),
        (Decision::deny(), json!({ "action": "deny" })),
        (Decision::substitute(1), json!({ "action": "substitute", "value": 1 })),
        (Decision::substitute_error("No."), json!({ "action": "substitute", "error": "No." })),
        (Decision::revise("Less."), json!({ "action": "revise", "feedback": "Less." })),
        (Decision::answer(json!(null)), json!({ "action": "answer", "value": null })),
        (Decision::retry(), json!({ "action": "retry" })),
        (Decision::abandon(), json!({ "action": "abandon" })),
    ] {
        assert_eq!((&json!(decision), decision.action()), (&wire, wire["action"].as_str().unwrap()));
        assert_eq!(serde_json::from_value::<Decision>(wire).unwrap(), decision);
    }
    let slip = serde_json::from_value::<Decision>(json!({ "action": "approve", "args": {} }));
    assert_eq!(slip.unwrap_err().to_string(), "args: `approve` takes no such field");
}

#[tokio::test]
async fn a_new_message_goes_on_with_the_history() {
    let (world, model) = (World::new(), ScriptedModel::new([Reply::text("One."), Reply::text("Two.")]));
    let terse = Agent::new("local/any").instructions("Be brief.");
    let holdpoint = world.clerk(&model, world.pay()).agent("terse", terse).open().await.unwrap();

    let thread = holdpoint.run("clerk", "First.").await.unwrap().thread();
    let outcome = holdpoint.run_on(thread, "terse", "Second.").await.unwrap();

    assert_eq!((outcome.thread(), outcome.answer()), (thread, Some("Two.")));
    assert_eq!(holdpoint.resume(thread).await.unwrap(), outcome);
    let [_, request] = &model.requests()[..] else { panic!() };
    assert_eq!((request.agent(), request.instructions()), ("terse", Some("Be brief.")));
    let user = |text: &str| Message::User(text.into());
    assert_eq!(request.messages(), [user("First."), Message::Assistant("One.".into()), user("Second.")]);
}

#[tokio::test]
async fn a_failed_model_request_is_resumed_without_repeating_the_call() {
    let replies = [
        Reply::failure("Down."),
        Reply::call("pay", payment("ann")),
        Reply::failure("Down."),
        Reply::text("Done."),
    ];
    let (world, model) = (World::new(), ScriptedModel::new(replies));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let has_failed =
        |outcome: &Outcome| matches!(outcome, Outcome::ModelFailed { reason, .. } if reason == "Down.");

    let outcome = holdpoint.run("clerk", "Pay Ann.").await.unwrap();
    assert!(has_failed(&outcome));
    let hold = only_hold(&holdpoint.resume(outcome.thread()).await.unwrap());
    assert!(has_failed(&holdpoint.decide(hold.id(), Decision::approve()).await.unwrap()));

    assert_eq!(holdpoint.resume(hold.thread()).await.unwrap().answer(), Some("Done."));
    assert_eq!(world.payments(), ["ann 5"]);
}

#[tokio::test]
async fn a_keyed_message_starts_one_run() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let send = |text| holdpoint.run("clerk", text).idempotency_key("invoice 7").into_future();

    let (first, racing) = tokio::try_join!(send("Pay Ann."), send("Pay Ann.")).unwrap();

    assert_eq!([&racing, &send("Pay Ann.").await.unwrap()], [&first, &first]);
    assert_eq!(send("Pay Bob.").await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn an_agent_that_never_answers_reaches_its_limit() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(|_| Reply::call("pay", payment("ann"))));
    let eager = Agent::new("local/any").tools(["bank/pay"]).max_turns(2);
    let builder = world.clerk(&model, world.pay()).agent("eager", eager).rule(Rule::allow("bank/pay"));

    let outcome = builder.open().await.unwrap().run("eager", "Go.").await.unwrap();

    assert!(matches!(outcome, Outcome::LimitReached { limit: "max_turns", .. }), "{outcome:?}");
    assert_eq!(world.payments().len(), 2);
}

#[tokio::test]
async fn holds_are_listed_newest_first_by_status_thread_and_page() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let raise = async || only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap());
    let (a, b, c) = (raise().await, raise().await, raise().await);
    holdpoint.decide(b.id(), Decision::deny()).await.unwrap();

    for (filter, expected) in [
        (HoldFilter::open(), vec![c.id(), a.id()]),
        (HoldFilter::all().status(HoldStatus::Decided), vec![b.id()]),
        (HoldFilter::all().thread(a.thread()), vec![a.id()]),
        (HoldFilter::all().after(c.id()).limit(1), vec![b.id()]),
    ] {
        let holds = holdpoint.holds(filter).await.unwrap();
        assert_eq!(holds.iter().map(|hold| hold.id()).collect::<Vec<_>>(), expected);
    }
}

#[tokio::test]
async fn a_closed_holdpoint_is_unavailable() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    holdpoint.close().await;

    assert_eq!(holdpoint.run("clerk", "Pay Ann.").await.unwrap_err().kind(), ErrorKind::Unavailable);
}
