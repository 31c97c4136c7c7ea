//! Typed Rust tools.

use std::future::pending;
use std::time::Duration;

use holdpoint::testing::{Message, Reply, ScriptedModel};
use holdpoint::{CallContext, Decision, HoldKind, OnUnknown, Outcome, Rule, Tool, ToolError};
use serde_json::json;

use crate::fixture::{Payment, World, only_hold, pay_ann};

/// What the model is told of its one call, which a rule allows, and whether that is an error.
async fn result_of(tool: Tool, arguments: serde_json::Value) -> (String, bool) {
    let (world, model) =
        (World::new(), ScriptedModel::new([Reply::call("it", arguments), Reply::text("Done.")]));
    let holdpoint = world.clerk(&model, tool).rule(Rule::allow("bank/*")).open().await.unwrap();
    holdpoint.run("clerk", "Go.").await.unwrap();
    match model.requests()[1].messages().last() {
        Some(Message::Result { output, is_error, .. }) => (output.clone(), *is_error),
        other => panic!("expected a result, found {other:?}"),
    }
}

async fn approved(world: &World, tool: Tool) -> Outcome {
    let holdpoint = world.clerk(&ScriptedModel::from_fn(pay_ann), tool).open().await.unwrap();
    let hold = only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap());
    holdpoint.decide(hold.id(), Decision::approve()).await.unwrap()
}

#[tokio::test]
async fn the_schema_comes_from_the_type_and_a_misfit_is_never_offered_for_approval() {
    let replies = [Reply::call("pay", json!({ "to": "ann", "amount": -5 })), Reply::text("Sorry.")];
    let (world, model) = (World::new(), ScriptedModel::new(replies));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();

    assert_eq!(holdpoint.run("clerk", "Pay Ann.").await.unwrap().answer(), Some("Sorry."));

    let request = model.requests().remove(0);
    let (name, schema) = request.tools().next().unwrap();
    assert_eq!((name, &schema["required"]), ("pay", &json!(["to", "amount"])));
    assert_eq!(schema["properties"]["to"], json!({ "type": "string", "description": "Who gets the money." }));
    assert!(world.payments().is_empty());
}

#[tokio::test]
async fn the_model_gets_text_as_it_is_and_anything_else_as_json() {
    let text = Tool::new("it", "", async |(), _| Ok("say \"hi\""));
    let data = Tool::new("it", "", async |(), _| Ok(json!({ "cents": 5 })));

    assert_eq!(result_of(text, json!({})).await, ("say \"hi\"".into(), false));
    assert_eq!(result_of(data, json!({})).await, (r#"{"cents":5}"#.into(), false));
}

#[tokio::test]
async fn the_model_is_told_of_an_error() {
    let tool = Tool::new("it", "", async |payment: Payment, _| Ok(payment.to.parse::<u8>()?));

    let result = result_of(tool, json!({ "to": "ann", "amount": 1 })).await;

    assert_eq!(result, ("invalid digit found in string".into(), true));
}

#[tokio::test]
async fn arguments_that_fit_the_schema_but_not_the_type_do_not_run() {
    let tool = Tool::new("it", "", async |_: Payment, _| Ok("It ran."));

    let (output, is_error) = result_of(tool, json!({ "to": "ann", "amount": 1_u64 << 40 })).await;

    assert!(is_error && output.starts_with("This call did not run: its arguments"), "{output}");
}

#[tokio::test]
async fn rules_govern_rust_tools() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let open = async |rule| world.clerk(&model, world.pay()).rule(rule).open().await.unwrap();

    let asking = open(Rule::ask("bank/*").name("money")).await;
    let hold = only_hold(&asking.run("clerk", "Pay Ann.").await.unwrap());
    asking.close().await;
    let outcome = open(Rule::deny("*/pay")).await.decide(hold.id(), Decision::approve()).await.unwrap();

    assert_eq!(hold.rule(), Some("money"));
    assert!(outcome.answer().unwrap().contains("rules deny it"), "{outcome:?}");
    assert!(world.payments().is_empty());
}

#[tokio::test]
async fn a_panic_a_timeout_and_a_doubt_each_leave_the_outcome_unknown() {
    async fn doubt(_: Payment, _: CallContext) -> Result<(), ToolError> {
        Err(ToolError::unknown_outcome("the bank hung up"))
    }
    let worlds = [World::new(), World::new(), World::new()];
    let cases = [
        (worlds[0].pay_then(|| async { panic!("on purpose") }), "the tool panicked"),
        (worlds[1].pay_then(pending).timeout(Duration::from_millis(20)), "no result came within 20ms"),
        (Tool::new("pay", "", doubt), "the bank hung up"),
    ];
    for (world, (tool, reason)) in worlds.iter().zip(cases) {
        let hold = only_hold(&approved(world, tool).await);
        assert_eq!((hold.kind(), hold.reason()), (HoldKind::UnknownOutcome, Some(reason)));
    }
    assert_eq!([worlds[0].payments(), worlds[1].payments()], [["ann 5"], ["ann 5"]]);
}

#[tokio::test]
async fn on_unknown_can_retry_under_one_key_or_tell_the_model() {
    let stuck = |world: &World| world.pay_then(pending).timeout(Duration::from_millis(5));
    let (retrying, telling) = (World::new(), World::new());

    only_hold(&approved(&retrying, stuck(&retrying).on_unknown(OnUnknown::Retry)).await);
    let told = approved(&telling, stuck(&telling).on_unknown(OnUnknown::TellModel)).await;

    let keys = retrying.lines("keys");
    assert_eq!(keys, [keys[0].as_str(); 3]);
    assert_ne!(telling.lines("keys"), keys[..1]);
    assert!(told.answer().unwrap().starts_with("The outcome of this call is unknown"), "{told:?}");
    assert_eq!(telling.payments().len(), 1);
}

#[tokio::test]
async fn a_tool_whose_type_has_changed_needs_a_new_approval() {
    #[derive(serde::Deserialize, schemars::JsonSchema)]
    struct Payee {
        to: String,
    }
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let before = world.clerk(&model, world.pay()).open().await.unwrap();
    let hold = only_hold(&before.run("clerk", "Pay Ann.").await.unwrap());
    before.close().await;

    let pay_all = Tool::new("pay", "", async |payee: Payee, _| Ok(format!("All to {}.", payee.to)));
    let after = world.clerk(&model, pay_all).open().await.unwrap();
    let again = only_hold(&after.decide(hold.id(), Decision::approve()).await.unwrap());

    assert!(again.reason().unwrap().contains("has changed"));
    assert_eq!(after.decide(again.id(), Decision::approve()).await.unwrap().answer(), Some("All to ann."));
}

#[tokio::test]
async fn a_preview_is_shown_and_a_changed_one_needs_a_new_approval() {
    let (world, balance) = (World::new(), std::sync::Arc::new(std::sync::Mutex::new(100)));
    let seen = balance.clone();
    let pay = world.pay().preview(move |arguments: serde_json::Value| {
        let text = format!("{} has {}", arguments["to"], seen.lock().unwrap());
        async { Ok(text) }
    });
    let holdpoint = world.clerk(&ScriptedModel::from_fn(pay_ann), pay).open().await.unwrap();
    let first = only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap());
    assert_eq!(first.preview().unwrap().text.as_deref(), Some(r#""ann" has 100"#));

    *balance.lock().unwrap() = 7;
    let second =
        only_hold(&holdpoint.decide(first.id(), Decision::approve().because("Looks right.")).await.unwrap());

    assert_eq!(second.preview().unwrap().text.as_deref(), Some(r#""ann" has 7"#));
    assert!(world.payments().is_empty());
    holdpoint.decide(second.id(), Decision::approve()).await.unwrap();
    assert_eq!(world.payments().len(), 1);
}
