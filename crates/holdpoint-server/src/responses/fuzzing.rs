//! A way in for the fuzzer.

use serde_json::Value;

use super::history;
use super::input::read_items;
use super::lookup::LoggedItems;
use super::ogx::ProviderData;
use super::request::Request;

/// Reads the body of a request as far as that needs no store. No server that it names is contacted.
pub fn read_responses_request(body: &Value) {
    drop(Request::read(body, &ProviderData::default()).map(|request| request.echo()));
    if let Ok(items) = read_items(&body["input"], "input") {
        drop(history::build(&items.iter().enumerate().collect::<Vec<_>>(), &LoggedItems::default(), "input"));
    }
}
