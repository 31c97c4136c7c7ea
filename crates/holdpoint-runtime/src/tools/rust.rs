//! Tools that run in this process.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use holdpoint_core::{Arguments, CallId, CallReport, ToolSpec};

use super::host::{Invocation, Listing, ToolHost, Unreachable};

pub type Handler = Arc<dyn Fn(CallId, Arguments) -> BoxFuture<'static, CallReport> + Send + Sync>;

/// A tool with its types erased.
#[derive(Clone)]
pub struct RustTool {
    /// What a model is shown.
    pub spec: Arc<ToolSpec>,
    pub handler: Handler,
}

/// The Rust tools under one label.
pub(crate) struct ToolSet {
    tools: Vec<RustTool>,
    listing: Arc<Listing>,
}

impl ToolSet {
    pub(crate) fn new(tools: Vec<RustTool>) -> Self {
        let specs = tools.iter().map(|tool| tool.spec.clone()).collect();
        Self { tools, listing: Arc::new(Listing { tools: specs, ..Listing::default() }) }
    }
}

#[async_trait]
impl ToolHost for ToolSet {
    async fn list(&self, _: Duration) -> Result<Arc<Listing>, Unreachable> {
        Ok(self.listing.clone())
    }

    async fn call(&self, Invocation { id, tool, arguments, .. }: Invocation) -> CallReport {
        match self.tools.iter().find(|own| own.spec.name == tool.name) {
            Some(own) => (own.handler)(id, arguments).await,
            None => CallReport::NotRun("this program has no such tool".into()),
        }
    }
}

impl fmt::Debug for RustTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spec.name.fmt(f)
    }
}
