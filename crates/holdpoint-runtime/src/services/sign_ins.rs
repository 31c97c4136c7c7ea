//! Signs in to MCP servers and out of them. The servers are every tenant's, so this is for the operator.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use holdpoint_core::{Author, Channel, Digest, public_url};
use serde_json::{Value, json};

use crate::base::caller::{Caller, DEFAULT_TENANT};
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::config::{SignInSettings, suggest};
use crate::engine::sign_ins::{About, OTHER_KEY, SignIn};
use crate::engine::{Current, Engine, Scope};
use crate::store::audit::SignedRow;
use crate::store::sign_ins::{self, AttemptRow, SignInRow};
use crate::store::{AuditRow, StoreError};
use crate::tools::mcp::{Callback, Request};
use crate::views::{AttemptView, SignInView, Time};

/// How long someone may take at the authorization server.
const ATTEMPT_LIFETIME: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub struct SignIns(pub(crate) Arc<Engine>);

/// Where browsers and authorization servers reach this deployment about one MCP server.
#[derive(Debug)]
pub struct OwnUrls {
    pub callback: String,
    /// That of its client metadata, if it has an https address.
    pub metadata: Option<String>,
}

/// What a browser brings back from an authorization server.
#[expect(missing_debug_implementations, reason = "it holds secrets")]
pub struct Redirect {
    /// The MCP server whose redirect URI it came to.
    pub server: String,
    pub state: String,
    pub code: Option<String>,
    pub issuer: Option<String>,
    pub error: Option<String>,
}

impl SignIns {
    /// Every server that could take a sign-in, and then the sign-ins that are no longer used.
    pub async fn list(&self, scope: &Scope) -> Result<Vec<SignInView>, Fault> {
        scope.require_operator()?;
        let (vault, configured) = (&scope.catalog().vault, &scope.config().sign_ins);
        let is_used =
            |row: &SignInRow| configured.get(&row.server).is_some_and(|it| it.identity == row.identity);
        let stored = vault.read_all().await?;
        let unused = stored.iter().filter(|it| it.exists() && !is_used(&it.row)).map(|it| it.view(None));
        Ok(configured.values().map(|it| vault.known(it).view(Some(&it.url))).chain(unused).collect())
    }

    /// Those that hold calls up, as this node last read them. It reads nothing, and is for any caller.
    pub fn needing_attention(&self) -> Vec<SignInView> {
        let Current { config, catalog, .. } = self.0.current();
        let known = config.sign_ins.values().map(|settings| (settings, catalog.vault.known(settings)));
        known
            .filter(|(_, it)| it.status().needs_attention())
            .map(|(settings, it)| it.view(Some(&settings.url)))
            .collect()
    }

    /// Whether a server of this name is configured, and could take a sign-in.
    pub fn is_configured(&self, server: &str) -> bool {
        self.0.current().config.sign_ins.contains_key(server)
    }

    /// Gives the address at which a person consents. A sign-in that exists stays until the new one is complete.
    pub async fn begin(&self, scope: &Scope, server: &str, urls: OwnUrls) -> Result<AttemptView, Fault> {
        scope.require_operator()?;
        let (catalog, settings) = (scope.catalog(), settings_of(scope, server)?);
        let known = catalog.vault.read(settings).await;
        let request = Request {
            redirect_uri: urls.callback,
            own_metadata_url: urls.metadata,
            challenge: known.problem.as_ref().and_then(|problem| problem.challenge.clone()),
            wanted_scopes: known.problem.as_ref().map(|problem| problem.scopes.clone()).unwrap_or_default(),
            earlier: known.about.as_ref().map(|about| (about.issuer.clone(), about.scopes.clone())),
        };
        let begun = catalog.pool.authorizer(settings.clone()).begin(request).await;
        let (url, consent) = begun.map_err(|cause| Fault::SignIn { server: server.into(), cause })?;
        let (store, cipher) = catalog.vault.writer().ok_or(Fault::Closed)?;
        let mut row = AttemptRow {
            id: attempt_id(consent.state()),
            server: server.into(),
            author: json!(scope.author()).to_string(),
            consent: String::new(),
            status: "waiting".into(),
            error: None,
            expires_at: now().after(ATTEMPT_LIFETIME),
        };
        row.consent = cipher.encrypt(&context(&row), &(settings.identity, consent));
        sign_ins::add_attempt(&*store, &row, now()).await?;
        Ok(AttemptView { url: Some(url.into()), ..view(row) })
    }

    /// Nobody can guess an id, so whoever has one may see what came of its attempt.
    pub async fn attempt(&self, id: &str) -> Result<Option<AttemptView>, Fault> {
        let Ok(id) = id.parse() else { return Ok(None) };
        Ok(sign_ins::attempt(&*self.0.store, id).await?.map(view))
    }

    /// Completes the attempt that a redirect belongs to, on any node, and gives its id. A repeat changes nothing.
    ///
    /// `viewer` is whoever the browser is signed in to the console as. One that the CLI has sent may be nobody.
    pub async fn finish(&self, redirect: Redirect, viewer: Option<Caller>) -> Result<String, Fault> {
        let (this, id) = (self.clone(), attempt_id(&redirect.state));
        // A task, so that a browser which goes away does not leave the tokens unstored.
        let task = tokio::spawn(async move {
            let store = &*this.0.store;
            if let Some(attempt) = sign_ins::attempt(store, id).await?
                && sign_ins::take_attempt(store, id, now()).await?
                && let Err(cause) = this.complete(&attempt, redirect, viewer).await
            {
                tracing::warn!(server = attempt.server, cause, "a sign-in to an MCP server failed");
                sign_ins::fail_attempt(store, id, &cause).await?;
            }
            Ok(id.to_string())
        });
        task.await.map_err(|_| Fault::Closed)?
    }

    async fn complete(
        &self,
        attempt: &AttemptRow,
        redirect: Redirect,
        viewer: Option<Caller>,
    ) -> Result<(), String> {
        // Without `iss`, only this shows that the code is another issuer's (RFC 9700, section 4.4.2).
        if redirect.server != attempt.server {
            return Err(format!(
                "it was begun for `{server}`, but the browser came back to the redirect URI of `{:.100}`. The \
                 code was not used, since `{server}` may be trying to get access to your account at another server",
                redirect.server,
                server = attempt.server
            ));
        }
        let Current { config, catalog, .. } = self.0.current();
        let (store, cipher) = catalog.vault.writer().ok_or_else(|| Fault::Closed.to_string())?;
        let opened = cipher.decrypt(&context(attempt), &attempt.consent);
        let (identity, consent): (Digest, _) =
            opened.ok_or_else(|| format!("another node began it, and {OTHER_KEY}"))?;
        let author: Author = serde_json::from_str(&attempt.author).map_err(|error| error.to_string())?;
        let is_author = |viewer: Caller| viewer.is_operator() && viewer.principal == author.principal;
        if author.via == Channel::Console && !viewer.is_some_and(is_author) {
            return Err(format!(
                "{} began it in the console, and this browser is not signed in as them at this address. Their \
                 console session may have ended",
                author.principal
            ));
        }
        let settings = config.sign_ins.get(&attempt.server).filter(|settings| settings.identity == identity);
        let settings = settings.ok_or("the server's settings have changed since it was begun")?;
        let Redirect { code, issuer, error, .. } = redirect;
        let authorizer = catalog.pool.authorizer(settings.clone());
        let authorization = authorizer.finish(consent, Callback { code, issuer, error }).await?;

        let (server, issuer, scopes, time) =
            (&attempt.server, authorization.issuer(), &authorization.scopes, now());
        let stored = catalog.vault.read_all().await.map_err(|fault| fault.to_string())?;
        let replaced =
            stored.iter().filter(|it| it.row.server == *server).flat_map(|it| it.all_tokens()).collect();
        let about = About {
            by: author.principal.clone(),
            at: time,
            issuer: issuer.into(),
            scopes: scopes.clone(),
            replaced,
        };
        let mut row = SignInRow::empty(server, identity);
        (row.revision, row.changed_at) = (rand::random_range(1..i64::MAX), time);
        row.tokens = Some(cipher.encrypt(&SignIn::context(&row), &authorization));
        row.about = Some(json!(about).to_string());
        let detail =
            json!({ "server": server, "url": public_url(&settings.url), "issuer": issuer, "scopes": scopes });
        match sign_ins::sign_in(&*store, attempt.id, &row, self.entry("mcp_login", &author, detail)).await {
            Err(StoreError::Conflict) => return Err("someone has signed out of the server meanwhile".into()),
            stored => stored.map_err(|error| Fault::from(error).to_string())?,
        }
        tracing::info!(server, by = author.principal, "an MCP server was signed in to");
        catalog.vault.read(settings).await;
        catalog.vault.changed.notify_one();
        Ok(())
    }

    /// Deletes a server's tokens, and says of each sign-in's whether their issuer has revoked them too.
    ///
    /// `None` if nothing is stored under that name.
    pub async fn sign_out(&self, scope: &Scope, server: &str) -> Result<Option<Vec<bool>>, Fault> {
        scope.require_operator()?;
        let catalog = scope.catalog();
        let (store, cipher) = catalog.vault.writer().ok_or(Fault::Closed)?;
        let mut stored = catalog.vault.read_all().await?;
        stored.retain(|sign_in| sign_in.row.server == server && sign_in.exists());
        let detail = json!({ "server": server });
        let entry = (!stored.is_empty()).then(|| self.entry("mcp_logout", scope.author(), detail));
        match sign_ins::sign_out(&*store, server, entry).await {
            Err(StoreError::Conflict) => return Ok(None),
            removed => removed?,
        }
        tracing::info!(server, by = scope.author().principal, "an MCP server was signed out of");
        catalog.vault.read_all().await?;
        let mut revocations = Vec::new();
        for tokens in stored.iter().flat_map(|sign_in| sign_in.all_tokens()) {
            revocations.push(async move {
                let Some(authorization) = tokens.decrypt(server, cipher) else { return false };
                catalog.pool.revoke(&authorization, scope.config().sign_ins.get(server)).await
            });
        }
        Ok(Some(join_all(revocations).await))
    }

    fn entry(&self, action: &str, by: &Author, detail: Value) -> SignedRow {
        self.0
            .store
            .signer()
            .sign(Some(DEFAULT_TENANT), AuditRow::without_thread(now(), action, Some(by), Some(detail)))
    }
}

fn settings_of<'a>(scope: &'a Scope, server: &str) -> Result<&'a Arc<SignInSettings>, Fault> {
    let config = scope.config();
    config.sign_ins.get(server).ok_or_else(|| {
        let names: Vec<_> = config.sign_ins.keys().map(String::as_str).collect();
        Fault::Invalid(match config.servers.get(server) {
            Some(_) => format!(
                "the MCP server `{server}` takes no sign-in: it is a command, or has other credentials"
            ),
            None if names.is_empty() => {
                format!("there is no MCP server `{server}`; add `[mcp.{server}]` with its `url`")
            }
            None => format!("there is no MCP server `{server}`; {}", suggest(server, &names)),
        })
    })
}

/// The store never has the `state` itself.
fn attempt_id(state: &str) -> Digest {
    Digest::of_json(json!(["sign-in", state]))
}

/// Whoever can write to the store cannot have an attempt count for another server or person.
fn context(attempt: &AttemptRow) -> String {
    json!(["consent", attempt.id, attempt.server, attempt.author]).to_string()
}

fn view(row: AttemptRow) -> AttemptView {
    let (status, error) = match &*row.status {
        "signed_in" => ("signed_in", None),
        "failed" => ("failed", row.error),
        _ if row.expires_at <= now() => ("failed", Some("it was not completed in time".into())),
        _ => ("waiting", None),
    };
    AttemptView {
        id: row.id.to_string(),
        server: row.server,
        status,
        url: None,
        error,
        expires_at: Time::of(row.expires_at),
    }
}
