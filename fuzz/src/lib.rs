//! The fuzz targets. Each takes any bytes, and panics only if Holdpoint has a fault.

mod seeds;
mod threads;

use std::convert::Infallible;
use std::sync::LazyLock;

use bytes::Bytes;
use holdpoint_core::{Command, Digest, Export, FORMAT, decode, is_too_deep};
use holdpoint_runtime::model::fuzzing::read_model_reply;
use holdpoint_runtime::tools::mcp::fuzzing::read_mcp_events;
use holdpoint_server::fuzzing::{read_agui_input, read_responses_request};
use serde_json::{Map, Value, json};
use tokio::runtime::{Builder, Runtime};

use self::threads::{Driver, PAUSED, someone};

/// One parser.
#[derive(Debug)]
pub struct Target {
    /// What `scripts/fuzz` calls it.
    pub name: &'static str,
    /// Says whether the input got past the first check, and so reached the parser proper.
    pub run: fn(&[u8]) -> bool,
    /// Valid inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Every target.
pub const TARGETS: &[Target] = &[
    Target { name: "model_stream", run: model_stream, seeds: seeds::model_streams },
    Target { name: "mcp_events", run: mcp_events, seeds: seeds::mcp_events },
    Target { name: "responses_input", run: responses_input, seeds: seeds::responses_inputs },
    Target { name: "agui_input", run: agui_input, seeds: seeds::agui_inputs },
    Target { name: "import", run: import, seeds: seeds::exports },
    Target { name: "log_records", run: log_records, seeds: seeds::logs },
];

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().expect("it needs no resources"));

fn model_stream(input: &[u8]) -> bool {
    RUNTIME.block_on(read_model_reply(|| in_pieces(input)));
    true
}

fn mcp_events(input: &[u8]) -> bool {
    RUNTIME.block_on(read_mcp_events(in_pieces(input)));
    true
}

fn responses_input(input: &[u8]) -> bool {
    body(input).map(|body| read_responses_request(&body)).is_some()
}

fn agui_input(input: &[u8]) -> bool {
    let setup = PAUSED.definitions.values().next().expect("the thread has had a turn");
    let read = body(input).and_then(|body| read_agui_input(&body, &PAUSED.thread, setup, &someone()).ok());
    let command = read.map(|submission| submission.map_or(Command::Wake, |new| Command::Submit(new.into())));
    command.map(|command| Driver::new(&PAUSED).carry_on(command)).is_some()
}

/// Puts the checksum right, or no change would get past it.
fn import(input: &[u8]) -> bool {
    let Ok(mut document) = serde_json::from_slice::<Map<String, Value>>(input) else {
        return Export::read(input).is_ok();
    };
    document.retain(|key, _| key != "checksum" && key != "open_holds");
    document.insert("checksum".into(), json!(Digest::of_json(document.clone().into())));
    Export::read(json!(document).to_string().as_bytes()).map(threads::import).is_ok()
}

fn log_records(input: &[u8]) -> bool {
    let records = str::from_utf8(input).ok().and_then(|text| decode(FORMAT, text).ok());
    records
        .and_then(|records| Export::new(records, PAUSED.definitions.clone()).ok())
        .map(threads::import)
        .is_some()
}

/// What the server's own reader of bodies lets through.
fn body(input: &[u8]) -> Option<Value> {
    serde_json::from_slice(input).ok().filter(|body: &Value| body.is_object() && !is_too_deep(body))
}

/// A response that arrives in pieces, of a size that varies with the input.
fn in_pieces(input: &[u8]) -> reqwest::Response {
    let size = [7, 61, 509, usize::MAX][input.len() % 4];
    let pieces: Vec<_> =
        input.chunks(size).map(|piece| Ok::<_, Infallible>(Bytes::copy_from_slice(piece))).collect();
    http::Response::new(reqwest::Body::wrap_stream(futures_util::stream::iter(pieces))).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_seed_reaches_its_parser() {
        for target in super::TARGETS {
            let seeds = (target.seeds)();
            assert!(!seeds.is_empty() && seeds.iter().all(|seed| (target.run)(seed)), "{}", target.name);
        }
    }
}
