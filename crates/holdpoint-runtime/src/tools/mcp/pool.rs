//! The servers in use, one for each tenant, target and set of credentials.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::Digest;
use lru::LruCache;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use tokio::time::Instant;

use super::clients::Clients;
use super::connection::Connector;
use super::http::client_builder;
use super::oauth::{Authorization, Authorizer, TokenSource};
use super::server::{Server, Timeouts};
use crate::config::{SignInSettings, Target};
use crate::tools::host::ToolHost;

/// Requests can name any number of URLs and tokens.
const MAX_HTTP_SERVERS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
/// For their large lists together.
const MAX_LIST_WEIGHT: usize = 48 << 20;
/// How long an unused HTTP server is kept, and its token with it.
const IDLE_LIMIT: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

/// Shares connections and tool lists among callers that have the same tenant and credentials.
#[derive(Clone)]
pub(crate) struct Pool {
    clients: Clients,
    servers: Arc<Mutex<Servers>>,
}

struct Servers {
    http: LruCache<Digest, HttpEntry>,
    /// These come only from the operator, and may hold state, so only a reload drops them.
    children: HashMap<Digest, Arc<Server>>,
    /// The keys, without a tenant, of the targets that reloads have removed.
    removed: HashSet<Digest>,
    /// Servers of those targets, which live for as long as a call holds them.
    leaving: Vec<Weak<Server>>,
    is_sweeping: bool,
    is_closed: bool,
}

struct HttpEntry {
    server: Arc<Server>,
    used_at: Instant,
}

impl Pool {
    /// Fails only if TLS cannot be set up.
    pub(crate) fn new() -> Result<Self, reqwest::Error> {
        let servers = Servers {
            http: LruCache::new(MAX_HTTP_SERVERS),
            children: HashMap::new(),
            removed: HashSet::new(),
            leaving: Vec::new(),
            is_sweeping: false,
            is_closed: false,
        };
        let clients =
            Clients { direct: client_builder().no_proxy().build()?, proxied: client_builder().build()? };
        Ok(Self { clients, servers: Arc::new(Mutex::new(servers)) })
    }

    /// The host for a target, which connects on first use. Must be called within a Tokio runtime.
    pub(crate) fn host(&self, tenant: &str, target: &Target) -> Arc<dyn ToolHost> {
        self.host_under(key(target, tenant), target, None)
    }

    /// The same for a configured server that may have a sign-in. No request that names its URL shares it.
    pub(crate) fn host_with_sign_in(
        &self,
        tenant: &str,
        target: &Target,
        settings: &SignInSettings,
        sign_in: Arc<dyn TokenSource>,
    ) -> Arc<dyn ToolHost> {
        // These are all that a refresh takes from the configuration.
        let secret = settings.client_secret.as_ref().map(ExposeSecret::expose_secret);
        let parts = serde_json::json!([
            key(target, tenant),
            settings.server,
            settings.issuer,
            settings.client_id,
            secret
        ]);
        self.host_under(Digest::of_json(parts), target, Some(sign_in))
    }

    pub(crate) fn authorizer(&self, settings: Arc<SignInSettings>) -> Authorizer {
        Authorizer::new(self.clients.clone(), settings)
    }

    /// Asks a sign-in's issuer to end it, and says whether it did. A server that was removed has no `settings`.
    pub(crate) async fn revoke(
        &self,
        authorization: &Authorization,
        settings: Option<&Arc<SignInSettings>>,
    ) -> bool {
        authorization.revoke(self.clients.clone(), settings.map(|settings| &**settings)).await
    }

    fn host_under(
        &self,
        key: Digest,
        target: &Target,
        sign_in: Option<Arc<dyn TokenSource>>,
    ) -> Arc<dyn ToolHost> {
        let new_server = || {
            let servers = Arc::downgrade(&self.servers);
            let evict = move || servers.upgrade().iter().for_each(|servers| servers.lock().drop_large());
            let mut connector = Connector::new(target.clone(), self.clients.clone());
            connector.sign_in = sign_in;
            Server::new(connector, Timeouts::default(), evict)
        };
        let mut servers = self.servers.lock();
        if servers.is_closed {
            let server = new_server();
            drop(server.close());
            return server;
        }
        if let Target::Stdio { .. } = target {
            // A request that began before a reload must not bring a removed child back for good.
            if !servers.children.contains_key(&key) && servers.removed.contains(&target_key(target)) {
                let server = new_server();
                servers.leaving.push(Arc::downgrade(&server));
                return server;
            }
            return servers.children.entry(key).or_insert_with(new_server).clone();
        }
        if !std::mem::replace(&mut servers.is_sweeping, true) {
            tokio::spawn(sweep(Arc::downgrade(&self.servers)));
        }
        let used_at = Instant::now();
        let entry = servers.http.get_or_insert_mut(key, || HttpEntry { server: new_server(), used_at });
        entry.used_at = used_at;
        entry.server.clone()
    }

    /// Lets go of the servers of the targets that a reload has removed or changed. Each ends with its last call.
    pub(crate) fn retire<'a>(
        &self,
        before: impl Iterator<Item = &'a Target>,
        after: impl Iterator<Item = &'a Target>,
    ) {
        let Servers { http, children, removed, leaving, .. } = &mut *self.servers.lock();
        removed.extend(before.map(target_key));
        after.for_each(|target| _ = removed.remove(&target_key(target)));
        let is_removed = |server: &Server| removed.contains(&target_key(server.target()));
        let keys: Vec<_> =
            http.iter().filter(|(_, entry)| is_removed(&entry.server)).map(|(key, _)| *key).collect();
        let http = keys.iter().filter_map(|key| Some(http.pop(key)?.server));
        let children = children.extract_if(|_, server| is_removed(server)).map(|(_, server)| server);
        leaving.extend(http.chain(children).map(|server| Arc::downgrade(&server)));
        leaving.retain(|server| server.strong_count() > 0);
    }

    /// Ends every child and session for good. Calls that are still running are reported as lost.
    pub(crate) async fn close(&self) {
        let closings = {
            let mut servers = self.servers.lock();
            servers.is_closed = true;
            let http = servers.http.iter().map(|(_, entry)| &entry.server);
            let leaving: Vec<_> = servers.leaving.iter().filter_map(Weak::upgrade).collect();
            join_all(http.chain(servers.children.values()).chain(&leaving).map(|server| server.close()))
        };
        closings.await;
    }
}

impl Servers {
    /// Keeps the large lists that were used last. Whoever holds a dropped server can still use it.
    fn drop_large(&mut self) {
        let large = self.http.iter().filter_map(|(key, entry)| Some((*key, entry.server.large_list()?)));
        let mut kept = 0;
        for (key, weight) in large.collect::<Vec<_>>() {
            kept += weight;
            if kept > MAX_LIST_WEIGHT {
                self.http.pop(&key);
            }
        }
    }

    /// A server that somebody holds is in use.
    fn drop_idle(&mut self, now: Instant) {
        let mut idle = Vec::new();
        for (key, entry) in &mut self.http {
            if Arc::strong_count(&entry.server) > 1 {
                entry.used_at = now;
            } else if now - entry.used_at >= IDLE_LIMIT {
                idle.push(*key);
            }
        }
        for key in idle {
            self.http.pop(&key);
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}

/// Drops idle HTTP servers, for as long as there are any.
async fn sweep(servers: Weak<Mutex<Servers>>) {
    loop {
        tokio::time::sleep(SWEEP_INTERVAL).await;
        let Some(servers) = servers.upgrade() else { return };
        let mut servers = servers.lock();
        servers.drop_idle(Instant::now());
        if servers.http.is_empty() {
            servers.is_sweeping = false;
            return;
        }
    }
}

fn target_key(target: &Target) -> Digest {
    key(target, "")
}

/// Covers the credentials too. Only targets with the same key may share anything.
pub(super) fn key(target: &Target, tenant: &str) -> Digest {
    let mut bytes = Vec::with_capacity(256);
    let mut add = |kind: u8, field: &[u8]| {
        bytes.push(kind);
        bytes.extend(field.len().to_le_bytes());
        bytes.extend(field);
    };
    add(b't', tenant.as_bytes());
    match target {
        Target::Http { url, headers, oauth } => {
            add(b'u', url.as_str().as_bytes());
            if let Some(oauth) = oauth {
                add(b'm', &[oauth.auth_method as u8]);
                let secret = oauth.client_secret.expose_secret();
                for field in
                    [oauth.token_url.as_str(), &oauth.client_id, secret, &oauth.scope, &oauth.resource]
                {
                    add(b'o', field.as_bytes());
                }
            }
            let mut headers: Vec<_> = headers.iter().collect();
            headers.sort_by_key(|(name, _)| name.as_str());
            for (name, value) in headers {
                add(b'n', name.as_ref());
                add(b'v', value.as_bytes());
            }
        }
        Target::Stdio { command, args, env, cwd } => {
            cwd.iter().for_each(|cwd| add(b'd', cwd.as_os_str().as_encoded_bytes()));
            add(b'c', command.as_bytes());
            args.iter().for_each(|arg| add(b'a', arg.as_bytes()));
            for (name, value) in env {
                add(b'n', name.as_bytes());
                add(b'v', value.expose_secret().as_bytes());
            }
        }
    }
    Digest::of_bytes(&bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing connects, since no host is used.
    fn target(number: usize) -> Target {
        let url = format!("http://127.0.0.1/{number}").parse().unwrap();
        Target::Http { url, headers: Default::default(), oauth: None }
    }

    #[tokio::test]
    async fn a_full_pool_drops_the_server_that_was_used_longest_ago() {
        let pool = Pool::new().unwrap();
        let hosts: Vec<_> = (0..=MAX_HTTP_SERVERS.get())
            .map(|number| Arc::downgrade(&pool.host("tenant", &target(number))))
            .collect();

        assert!(hosts[0].upgrade().is_none());
        assert!(hosts[1..].iter().all(|host| host.upgrade().is_some()));
    }

    #[tokio::test]
    async fn an_idle_server_is_dropped_unless_it_is_held() {
        let pool = Pool::new().unwrap();
        let start = Instant::now();
        let (idle, held) =
            (Arc::downgrade(&pool.host("tenant", &target(0))), pool.host("tenant", &target(1)));

        pool.servers.lock().drop_idle(start + IDLE_LIMIT / 2);
        assert!(idle.upgrade().is_some());
        pool.servers.lock().drop_idle(Instant::now() + IDLE_LIMIT * 2);
        assert!(idle.upgrade().is_none());
        assert!(Arc::ptr_eq(&held, &pool.host("tenant", &target(1))));
    }
}
