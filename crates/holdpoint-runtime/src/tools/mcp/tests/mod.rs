//! The client against scripted servers on loopback.

mod calls;
#[cfg(unix)]
mod children;
mod input;
mod legacy_sse;
mod lists;
mod mock;
mod oauth;
mod results;
mod secrets;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use holdpoint_core::{CallId, CallReport, Entropy, ThreadId, Timestamp, ToolOutput, ToolSpec};
use serde_json::json;

use super::clients::Clients;
use super::connection::Connector;
use super::http;
use super::server::{Server, Timeouts};
use crate::config::Target;
use crate::tools::host::{Invocation, Listing, ToolHost};

const FRESH: Duration = Duration::ZERO;
const CACHED: Duration = Duration::MAX;

fn host(target: Target) -> Arc<Server> {
    host_with(target, Timeouts::default())
}

fn host_with(target: Target, timeouts: Timeouts) -> Arc<Server> {
    // Loading the system's certificates is slow. Tests have a runtime each, so they keep no connections.
    static CLIENT: LazyLock<reqwest::Client> =
        LazyLock::new(|| http::client_builder().no_proxy().pool_max_idle_per_host(0).build().unwrap());
    Server::new(
        Connector::new(target, Clients { direct: CLIENT.clone(), proxied: CLIENT.clone() }),
        timeouts,
        || {},
    )
}

/// Calls the host's first tool.
async fn call(host: &dyn ToolHost) -> CallReport {
    call_tool(host, &host.list(CACHED).await.unwrap().tools[0]).await
}

async fn call_tool(host: &dyn ToolHost, tool: &Arc<ToolSpec>) -> CallReport {
    host.call(invocation(tool)).await
}

fn invocation(tool: &Arc<ToolSpec>) -> Invocation {
    struct Zeros;
    impl Entropy for Zeros {
        fn fill(&mut self, _bytes: &mut [u8]) {}
    }
    let id = CallId::mint(ThreadId::mint(Timestamp(0), &mut Zeros), &mut Zeros);
    let arguments = serde_json::from_value(json!({"to": "ann"})).unwrap();
    let budget = crate::tools::budget::ResultBudget::left_by([]).into();
    Invocation {
        trace: None,
        is_relayed: false,
        id,
        tool: tool.clone(),
        arguments,
        input: None,
        progress: Arc::new(drop),
        deadline: None,
        budget,
    }
}

fn returned(text: &str) -> CallReport {
    CallReport::Returned(ToolOutput::text(text))
}

fn names(listing: &Listing) -> Vec<&str> {
    listing.tools.iter().map(|tool| tool.name.as_str()).collect()
}

async fn list_error(host: &dyn ToolHost) -> String {
    host.list(FRESH).await.unwrap_err().to_string()
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), wait).await.expect("the condition never held");
}
