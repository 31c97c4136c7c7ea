//! Threads that are moved, forked or cancelled under a run.

use std::future::pending;

use futures_util::TryStreamExt;
use holdpoint::testing::{Reply, Request, ScriptedModel};
use holdpoint::workflow::Magentic;
use holdpoint::{Agent, Decision, ErrorKind, Event, HoldKind, Holdpoint, Outcome, Rule};

use crate::fixture::{World, last_words, manage, only_hold, pay_ann};
use crate::process::{self, Process};

/// Each model request becomes a line of the file `requests`.
async fn open(world: &World, store: &str) -> Holdpoint {
    let counted = |script: fn(&Request) -> Reply| {
        let world = world.clone();
        ScriptedModel::from_fn(move |request| {
            world.note("requests", &format!("{}: {}", request.agent(), last_words(request)));
            script(request)
        })
    };
    let prompts = ["facts", "plan", "progress", "final_answer"];
    let team = Magentic::new("boss/any", ["clerk"]).plan_review(true);
    let builder = Holdpoint::builder()
        .store(world.folder.join(store))
        .provider("boss", counted(manage))
        .provider("local", counted(pay_ann))
        .tool("bank", world.pay())
        .agent("clerk", Agent::new("local/any").tools(["bank/*"]))
        .workflow("team", prompts.iter().fold(team, |team, name| team.prompt(name, *name)));
    builder.open().await.unwrap()
}

async fn plan_and_move(world: &World) {
    let holdpoint = open(world, "first.db").await;
    let review = only_hold(&holdpoint.run("team", "Settle Ann's invoice.").await.unwrap());
    assert_eq!(review.kind(), HoldKind::PlanReview);
    let export = holdpoint.move_thread(review.thread(), None).await.unwrap();
    std::fs::write(world.folder.join("export.json"), export).unwrap();
    world.note("review", &review.id().to_string());
}

async fn import_and_resume(world: &World, review: &str) {
    let holdpoint = open(world, "second.db").await;
    holdpoint.import(std::fs::read(world.folder.join("export.json")).unwrap()).await.unwrap();
    let answer = serde_json::from_str(r#"{"action": "approve"}"#).unwrap();
    let approval = only_hold(&holdpoint.decide(review.parse().unwrap(), answer).await.unwrap());
    world.note("approval", &approval.id().to_string());
}

/// Three processes and two stores.
#[tokio::test]
async fn a_moved_team_survives_a_kill_and_repeats_no_step() {
    if let Some((part, world)) = process::part() {
        match &*part {
            "plan" => plan_and_move(&world).await,
            review => import_and_resume(&world, review).await,
        }
        return pending().await;
    }
    let world = World::new();
    let review = Process::start("plan", &world).kill_after("review", &world).await;
    let approval = Process::start(&review, &world).kill_after("approval", &world).await;
    assert!(world.payments().is_empty());

    let (source, target) = (open(&world, "first.db").await, open(&world, "second.db").await);
    let approve = async |holdpoint: &Holdpoint, id: &str| {
        holdpoint.decide(id.parse().unwrap(), Decision::approve()).await
    };
    let outcome = approve(&target, &approval).await.unwrap();
    assert_eq!(outcome.answer(), Some("final_answer"));

    // Neither an old answer nor the old export sets anything going, in either store.
    target.import(std::fs::read(world.folder.join("export.json")).unwrap()).await.unwrap();
    assert_eq!(approve(&target, &approval).await.unwrap(), outcome);
    assert_eq!(only_hold(&approve(&target, &review).await.unwrap()).id().to_string(), approval);
    assert_eq!(approve(&source, &review).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(source.resume(outcome.thread()).await.unwrap_err().kind(), ErrorKind::Conflict);

    assert_eq!(world.payments(), ["ann 5"]);
    let planning = ["team: facts", "team: plan", "team: progress", "clerk: Pay Ann."];
    let finishing = ["clerk: Paid ann.", "team: progress", "team: final_answer"];
    assert_eq!(world.lines("requests"), [&planning[..], &finishing].concat());
}

#[tokio::test]
async fn a_cancel_ends_a_run_whose_tool_is_still_at_work() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let builder = world.clerk(&model, world.pay_then(pending)).rule(Rule::allow("bank/pay"));
    let holdpoint = builder.open().await.unwrap();
    let events = holdpoint.run("clerk", "Pay Ann.").stream().await.unwrap();
    world.wait_for("payments").await;

    holdpoint.cancel(events.thread()).await.unwrap();

    let last = events.try_collect::<Vec<_>>().await.unwrap().pop();
    assert!(matches!(last, Some(Event::Finished(Outcome::Cancelled { .. }))), "{last:?}");
}

#[tokio::test]
async fn cancelling_an_earlier_turn_leaves_the_current_one_alone() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let first = only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap());
    let thread = first.thread();
    let seen = holdpoint.thread(thread).await.unwrap().summary().turn();
    holdpoint.decide(first.id(), Decision::approve()).await.unwrap();
    holdpoint.run_on(thread, "clerk", "Pay Ann.").await.unwrap();

    assert_eq!(holdpoint.cancel_turn(thread, seen).await.unwrap_err().kind(), ErrorKind::Conflict);

    assert_eq!(holdpoint.thread(thread).await.unwrap().holds().len(), 1);
    assert!(holdpoint.cancel_turn(thread, seen + 1).await.unwrap().holds().is_empty());
    assert_eq!(world.payments(), ["ann 5"]);
}

#[tokio::test]
async fn a_fork_has_its_parents_answer_and_goes_its_own_way() {
    let (world, model) = (World::new(), ScriptedModel::new([Reply::text("One."), Reply::text("Two.")]));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let parent = holdpoint.run("clerk", "First.").await.unwrap().thread();

    let fork = holdpoint.fork(parent, None).await.unwrap().id();

    assert_eq!(holdpoint.resume(fork).await.unwrap().answer(), Some("One."));
    assert_eq!(holdpoint.run_on(fork, "clerk", "Second.").await.unwrap().answer(), Some("Two."));
    assert_eq!(holdpoint.resume(parent).await.unwrap().answer(), Some("One."));
}
