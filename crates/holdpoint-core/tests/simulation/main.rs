//! A seeded simulation of the core: random models, tools and people, and a crash after every record.
//!
//! `SIMULATION_SEEDS=0..1000 cargo test --release --test simulation` runs more of it.

mod checker;
mod host;
mod imports;
mod model;
mod outside;
mod outside_checker;
mod people;
mod restores;
mod setups;
mod snapshots;
mod world;

use std::ops::Range;

use self::checker::Violation;
use self::world::{Sabotage, World};

const DEFAULT_SEEDS: Range<u64> = 0..6;

fn seeds() -> Range<u64> {
    let given = std::env::var("SIMULATION_SEEDS").ok();
    let parse =
        |text: &str| text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    given.map_or(DEFAULT_SEEDS, |text| parse(&text).expect("SIMULATION_SEEDS is like 0..100"))
}

/// Runs each seed to its end, and also every way in which one crash could have cut it short.
fn explore(lead: &str, seeds: Range<u64>, sabotage: Option<Sabotage>) -> Result<checker::Tally, Violation> {
    let mut tally = checker::Tally::default();
    for seed in seeds {
        let explored = World::new(lead, seed, sabotage).explore();
        tally += explored.map_err(|violation| violation.during(&format!("{lead}, seed {seed}")))?;
    }
    Ok(tally)
}

fn check(lead: &str) -> checker::Tally {
    let tally = explore(lead, seeds(), None).unwrap_or_else(|violation| panic!("{violation}"));
    // Guards against a simulation that passes because nothing happens in it.
    assert!(tally.crashes > 50 && tally.gated_calls > 0 && tally.unknown_outcomes > 0, "{tally:?}");
    // The nodes of a graph have short histories of their own.
    assert!(tally.compactions > 0 || lead == "graph", "{tally:?}");
    eprintln!("{lead}: {tally:?}");
    tally
}

#[test]
fn an_agent_keeps_the_promises() {
    check("clerk");
}

#[test]
fn an_agent_that_runs_its_calls_in_order_keeps_the_promises() {
    check("careful");
}

#[test]
fn agents_that_are_each_others_tools_keep_the_promises() {
    check("boss");
}

#[test]
fn a_graph_with_parallel_branches_keeps_the_promises() {
    let tally = check("graph");
    assert!(tally.quorums > 0 && tally.expiries > 0 && tally.escalations > 0, "{tally:?}");
}

#[test]
fn handoffs_keep_the_promises() {
    check("desk");
}

#[test]
fn a_magentic_team_keeps_the_promises() {
    check("team");
}

#[test]
fn orchestrations_inside_each_other_keep_the_promises() {
    check("pipeline");
}

#[test]
fn a_driver_that_breaks_a_promise_is_caught() {
    for (sabotage, promise) in [
        (Sabotage::SendsHeldCalls, 1),
        (Sabotage::ForgetsBudgets, 1),
        (Sabotage::ForgetsFreezes, 1),
        (Sabotage::IgnoresEdits, 2),
        (Sabotage::SkipsRechecks, 2),
        (Sabotage::ResendsAfterCrash, 3),
        (Sabotage::SendsBeforeCommit, 3),
        (Sabotage::AnnouncesBeforeCommit, 4),
        (Sabotage::ForgetsCompactedCalls, 6),
    ] {
        let violation = explore("clerk", 0..50, Some(sabotage)).expect_err("the sabotage went unnoticed");
        assert_eq!(violation.promise, promise, "{sabotage:?}: {violation}");
    }
}
