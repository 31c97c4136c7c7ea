//! Imports every prefix of simulated logs, and seeded mutations of them, and carries each on.

use std::collections::HashMap;

use holdpoint_core::{CallState, Export, Pinned, Setup, Status, Thread};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::{Value, json};

use crate::host::{Host, Log, MAX_STEPS, MUTANT_STEPS, definitions, each_log};
use crate::setups;
use crate::world::{Random, World};

const MUTANTS_PER_LOG: usize = 60;

#[test]
fn an_export_from_any_point_sends_nothing_unasked_and_can_be_finished() {
    let mut unknown = 0;
    each_log(|log, setup, random| {
        for end in (1..=log.len()).sample(random, 25) {
            let export = Export::new(log[..end].to_vec(), definitions(setup)).expect("it is sound");
            let before = export.thread.clone();
            let mut host = Host::import(export, setup, random);
            for call in before.unsettled_calls().filter(|_| before.root().is_in_turn()) {
                if matches!(call.state, CallState::Released | CallState::Parked | CallState::Dispatched) {
                    let call = host.thread.call(call.id()).expect("it keeps its id");
                    let is_asked_about =
                        host.thread.open_hold(call).is_some_and(|hold| hold.is_unknown_outcome());
                    assert!(
                        is_asked_about
                            || call.result().is_some_and(|result| result.to_text().contains("unknown"))
                    );
                    unknown += usize::from(is_asked_about);
                }
            }
            host.carry_on(MAX_STEPS);
            assert_eq!(host.thread.status(), Status::Idle);
        }
    });
    assert!(unknown > 20, "{unknown}");
}

#[test]
fn no_mutant_that_is_accepted_makes_the_machine_panic_or_send_unasked() {
    let mut accepted = 0;
    each_log(|log, setup, random| {
        let records: Vec<_> = log.iter().map(|record| json!(record)).collect();
        let donors = Donors::of(&records);
        for _ in 0..MUTANTS_PER_LOG {
            if let Some(export) = mutant(&records, &donors, setup, random) {
                accepted += 1;
                let mut host = Host::import(export, setup, random);
                host.carry_on(MUTANT_STEPS);
                host.fork();
                host.carry_on(MUTANT_STEPS);
            }
        }
    });
    assert!(accepted > 500, "{accepted}");
}

#[test]
fn a_document_reads_back_as_it_was_written_and_no_shorter_one_does() {
    let setup = setups::setup("team");
    let export =
        Export::new(World::new("team", 0, None).into_log(), definitions(&setup)).expect("it is sound");
    let document = export.write(&json!([]));

    assert_eq!(Export::read(document.as_bytes()).expect("it is whole").write(&json!([])), document);
    for end in (0..document.len()).step_by(document.len() / 50) {
        let error = Export::read(&document.as_bytes()[..end]).expect_err("it is cut short");
        assert!(error.to_string().contains("cut short"), "{error}");
    }
}

/// The values that each key has somewhere, which make likelier replacements than random ones would.
#[derive(Default)]
struct Donors(HashMap<String, Vec<Value>>);

impl Donors {
    fn of(values: &[Value]) -> Self {
        let mut donors = Self::default();
        for value in values {
            for pointer in pointers(value) {
                donors.0.entry(key(&pointer).into()).or_default().extend(value.pointer(&pointer).cloned());
            }
        }
        donors
    }

    fn mutate(&self, value: &mut Value, random: &mut Random) {
        let pointer = pointers(value).into_iter().choose(random).expect("it has fields");
        let donor = self.0.get(key(&pointer)).and_then(|donors| donors.choose(random)).cloned();
        match (value.pointer_mut(&pointer).expect("it is there"), random.random_range(0..3)) {
            (Value::Bool(flag), _) => *flag = !*flag,
            (number @ Value::Number(_), 0) => *number = json!([0, 1, 2, 99].choose(random)),
            (Value::Array(items), 0) => items.clear(),
            (Value::Array(items), 1) => items.extend(items.first().cloned()),
            (Value::Object(fields), 0) => {
                let doomed = fields.keys().choose(random).cloned().unwrap_or_default();
                fields.remove(&doomed);
            }
            (part, _) => *part = donor.unwrap_or_default(),
        }
    }
}

fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.replace('/', "~1"), field)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    let within = |(step, child): (String, &Value)| {
        [String::new()].into_iter().chain(pointers(child)).map(move |rest| format!("/{step}{rest}"))
    };
    children.into_iter().flat_map(within).collect()
}

fn key(pointer: &str) -> &str {
    pointer.rsplit('/').find(|step| step.parse::<usize>().is_err()).unwrap_or_default()
}

/// Changes the end of a prefix, or its setup, and keeps as many of the records as still fold.
fn mutant(records: &[Value], donors: &Donors, setup: &Setup, random: &mut Random) -> Option<Export> {
    let mut changed = records[..random.random_range(2..=records.len())].to_vec();
    let first = changed.len().saturating_sub(12).max(1);
    for _ in 0..random.random_range(1..=4) {
        let (at, other) =
            (random.random_range(first..changed.len()), random.random_range(first..changed.len()));
        match random.random_range(0..8) {
            0 if changed.len() > first + 1 => drop(changed.remove(at)),
            1 => changed.swap(at, other),
            2 => changed.insert(at, records.choose(random)?.clone()),
            3 => changed.push(records.choose(random)?.clone()),
            _ => donors.mutate(&mut changed[at], random),
        }
    }
    let forged = random.random_ratio(1, 8).then(|| mutant_setup(setup, random)).flatten();
    let used = forged.as_ref().unwrap_or(setup);
    let (old, new) = (setup.digest().to_string(), used.digest().to_string());
    let mut readable = changed
        .iter()
        .filter_map(|record| serde_json::from_str(&record.to_string().replace(&old, &new)).ok());
    let mut log: Log = readable.by_ref().take(first).collect();
    let mut thread = Thread::replay(&log).ok()?;
    for record in readable {
        let mut next = thread.clone();
        if next.apply(&record).is_ok() {
            thread = next;
            log.push(record);
        }
    }
    Export::new(log, definitions(used)).ok()
}

fn mutant_setup(setup: &Setup, random: &mut Random) -> Option<Setup> {
    let mut manifest = json!(setup.manifest());
    let donors = Donors::of(std::slice::from_ref(&manifest));
    donors.mutate(&mut manifest["members"][&setup.manifest().lead], random);
    let toolboxes = setup.manifest().members.keys().filter_map(|member| setup.toolbox(member).cloned());
    Setup::new(Pinned::from_json(&manifest.to_string()).ok()?, toolboxes.collect()).ok()
}
