//! Closing while a call is in flight.

use std::future::pending;
use std::sync::Arc;

use futures_util::FutureExt;
use holdpoint::testing::ScriptedModel;
use holdpoint::{Decision, HoldKind, Holdpoint, Tool};
use tokio::sync::Notify;

use crate::fixture::{World, only_hold, pay_ann};

async fn clerk(world: &World, pay: Tool) -> Holdpoint {
    world.clerk(&ScriptedModel::from_fn(pay_ann), pay).open().await.unwrap()
}

/// Gives the approval of a call that is then in flight.
async fn start_call(world: &World, holdpoint: &Holdpoint) -> holdpoint::HoldId {
    let hold = only_hold(&holdpoint.run("clerk", "Pay Ann.").await.unwrap()).id();
    let holdpoint = holdpoint.clone();
    tokio::spawn(async move { holdpoint.decide(hold, Decision::approve()).await });
    world.wait_for("payments").await;
    hold
}

#[tokio::test]
async fn close_waits_for_a_call_in_flight() {
    let (world, gate) = (World::new(), Arc::new(Notify::new()));
    let opener = gate.clone();
    let first = clerk(&world, world.pay_then(move || gate.clone().notified_owned())).await;
    let hold = start_call(&world, &first).await;

    let mut closing = Box::pin(first.close());
    assert!(closing.as_mut().now_or_never().is_none());
    assert_eq!(first.hold(hold).await.unwrap().id(), hold);
    opener.notify_one();
    closing.await;

    let outcome = clerk(&world, world.pay()).await.decide(hold, Decision::approve()).await.unwrap();
    assert_eq!((outcome.answer(), world.payments().len()), (Some("Paid ann."), 1));
}

#[tokio::test]
async fn close_now_leaves_its_outcome_unknown() {
    let world = World::new();
    let first = clerk(&world, world.pay_then(pending)).await;
    let hold = start_call(&world, &first).await;

    first.close_now().await;

    let outcome = clerk(&world, world.pay()).await.decide(hold, Decision::approve()).await.unwrap();
    assert_eq!((only_hold(&outcome).kind(), world.payments().len()), (HoldKind::UnknownOutcome, 1));
}
