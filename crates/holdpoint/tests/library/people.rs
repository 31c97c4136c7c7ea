//! Acting for the people whom an application has signed in.

use holdpoint::testing::ScriptedModel;
use holdpoint::{Decision, ErrorKind, HoldFilter, Rule};

use crate::fixture::{World, only_hold, pay_ann};

#[tokio::test]
async fn a_quorum_takes_the_votes_of_those_whom_the_rule_names() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let rule = Rule::ask("bank/pay").approvers(["group:finance"]).quorum(2);
    let holdpoint = world.clerk(&model, world.pay().bind("to", "caller.id")).rule(rule).open().await.unwrap();
    let [ann, bob] = ["ann", "bob"].map(|name| holdpoint.as_user(name, ["finance"]));
    let hold = only_hold(&holdpoint.as_user("cy", ["sales"]).run("clerk", "Pay.").await.unwrap());

    assert_eq!((hold.requested_by(), hold.can_decide()), ("cy", false));
    let refusal = holdpoint.decide(hold.id(), Decision::approve()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Forbidden);
    assert_eq!(only_hold(&ann.decide(hold.id(), Decision::approve()).await.unwrap()).votes_needed(), 1);
    assert!(world.payments().is_empty());

    assert_eq!(bob.decide(hold.id(), Decision::approve()).await.unwrap().answer(), Some("Paid cy."));
}

#[tokio::test]
async fn the_requester_has_no_vote_and_nobody_has_two_by_another_spelling() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let rule = Rule::ask("bank/pay").approvers(["group:Finance@x.com"]).quorum(2);
    let holdpoint = world.clerk(&model, world.pay()).rule(rule).open().await.unwrap();
    let person = |name| holdpoint.as_user(name, ["FINANCE@x.com"]);
    let hold = only_hold(&person("Cy@x.com").run("clerk", "Pay.").await.unwrap());
    let approve = async |name| person(name).decide(hold.id(), Decision::approve()).await;

    for name in ["Ann@x.com", "ann@x.com"] {
        assert_eq!(only_hold(&approve(name).await.unwrap()).votes_needed(), 1);
    }
    assert_eq!(approve("cy@X.com").await.unwrap_err().kind(), ErrorKind::Forbidden);
    for name in ["ann@x.com ", "a\u{200b}nn@x.com", ""] {
        assert_eq!(approve(name).await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    assert!(world.payments().is_empty());

    approve("bob@x.com").await.unwrap();
    assert_eq!(world.payments(), ["ann 5"]);
}

#[tokio::test]
async fn a_remembered_approval_lasts_until_it_is_revoked() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let hold = only_hold(&holdpoint.run("clerk", "Pay.").await.unwrap());
    holdpoint.decide(hold.id(), Decision::approve_and_remember()).await.unwrap();

    assert_eq!(holdpoint.run_on(hold.thread(), "clerk", "Again.").await.unwrap().answer(), Some("Paid ann."));
    assert!(holdpoint.revoke(hold.id()).await.unwrap().remembered().is_empty());
    only_hold(&holdpoint.run_on(hold.thread(), "clerk", "Again.").await.unwrap());
    assert_eq!(world.payments().len(), 2);
}

#[tokio::test]
async fn another_tenant_finds_nothing() {
    let (world, model) = (World::new(), ScriptedModel::from_fn(pay_ann));
    let holdpoint = world.clerk(&model, world.pay()).open().await.unwrap();
    let hold = only_hold(&holdpoint.in_tenant("acme").run("clerk", "Pay.").await.unwrap());

    assert!(holdpoint.holds(HoldFilter::all()).await.unwrap().is_empty());
    assert_eq!(
        holdpoint.decide(hold.id(), Decision::approve()).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(holdpoint.delete(hold.thread()).await.unwrap_err().kind(), ErrorKind::NotFound);
    holdpoint.in_tenant("acme").delete(hold.thread()).await.unwrap();
    assert_eq!(holdpoint.erase(hold.thread()).await.unwrap_err().kind(), ErrorKind::NotFound);
    holdpoint.in_tenant("acme").erase(hold.thread()).await.unwrap();
}
