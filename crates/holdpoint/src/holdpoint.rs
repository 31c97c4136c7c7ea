//! The library's entry point. The files beside it have its other methods, by topic.

use holdpoint_core::{Author, Channel};
use holdpoint_runtime::base::error::Error;
use holdpoint_runtime::base::names;
use holdpoint_runtime::engine::AdmittedScope;
use holdpoint_runtime::node::Runtime;
use holdpoint_runtime::services::check::CheckReport;

/// An open store, with the agents and workflows that run on it. Clones share it.
///
/// One process at a time has a SQLite store. Any that opens it later carries on where the last stopped.
/// Any number share a PostgreSQL store, and take over each other's work.
#[derive(Clone, Debug)]
pub struct Holdpoint {
    runtime: Runtime,
    pub(crate) scope: AdmittedScope,
}

impl Holdpoint {
    pub(crate) fn new(runtime: Runtime, tenant: String, author: Author) -> Self {
        Self { scope: runtime.embedder_scope(tenant, author), runtime }
    }

    /// The same Holdpoint, acting for a person whom the application has signed in.
    ///
    /// Threads, decisions and votes are then theirs, and rules see them as `caller`. It still reaches every
    /// thread of its tenant. Without this, the principal is `local`.
    ///
    /// A name with an `@` is put in lower case, as it is for a key or a token. With a name that a key could not
    /// have, such as one with a space at its end, running and deciding fail as [`InvalidInput`].
    ///
    /// [`InvalidInput`]: crate::ErrorKind::InvalidInput
    #[must_use]
    pub fn as_user(
        &self,
        principal: impl Into<String>,
        groups: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let groups: Vec<_> = groups.into_iter().map(Into::into).collect();
        let author = names::author(&principal.into(), &groups, Channel::Library);
        Self::new(self.runtime.clone(), self.scope.tenant().into(), author)
    }

    /// The same Holdpoint, confined to another tenant's threads and MCP connections. The first is `default`.
    #[must_use]
    pub fn in_tenant(&self, tenant: impl Into<String>) -> Self {
        Self::new(self.runtime.clone(), tenant.into(), self.scope.author().clone())
    }

    /// Like [`Config::check`](crate::Config::check), but on the connections that the agents use, which stay open.
    pub async fn check(&self) -> CheckReport {
        self.runtime.check().await
    }

    /// Reads the configuration's file again and puts it in force in this process, with all that the builder added.
    ///
    /// It gives the names of the changed settings that only a restart applies. A faulty file is an error of the
    /// kind [`Config`](crate::ErrorKind::Config), and changes nothing.
    pub async fn reload(&self) -> Result<Vec<String>, Error> {
        Ok(self.runtime.reload(Some(self.scope.author().clone())).await?)
    }

    /// Starts no more turns and sends no more calls, and returns once nothing is under way.
    ///
    /// Await it before [`close`](Self::close) to let models finish their replies too. Holds can still be decided.
    pub async fn drain(&self) {
        self.runtime.drain().await;
    }

    /// Waits for the calls in flight, each until its own timeout, and then does as [`close_now`](Self::close_now).
    pub async fn close(&self) {
        self.runtime.finish_calls().await;
        self.close_now().await;
    }

    /// Stops all work, ends the MCP servers that it started, and lets go of the store.
    ///
    /// Threads carry on at another node, or when the store is next opened. A call in flight gets an unknown outcome.
    pub async fn close_now(&self) {
        self.runtime.close().await;
    }
}

/// This is how `holdpoint_server::router` takes it.
impl From<Holdpoint> for Runtime {
    fn from(holdpoint: Holdpoint) -> Self {
        holdpoint.runtime
    }
}
