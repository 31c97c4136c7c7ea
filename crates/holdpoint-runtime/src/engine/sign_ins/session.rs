//! Gives a server's requests their token, and refreshes it once however many requests and nodes want that.
//!
//! A refresh token may work only once, and a second use may void the sign-in. So a refresh is claimed in the
//! store before it is asked for, and its tokens are stored before they are used.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{ConstantBuilder, Retryable};
use holdpoint_core::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::state::{Problem, SignIn};
use super::vault::Vault;
use crate::base::clock::now;
use crate::config::{SignInSettings, Target};
use crate::store::sign_ins::{self, SignInRow};
use crate::store::{Cipher, Store};
use crate::tools::ToolHost;
use crate::tools::mcp::{
    AccessToken, Authorization, Authorizer, Challenge, Operation, Pool, RefreshError, Revision, TokenSource,
};
use crate::views::SignInStatus;

/// How long a claim lasts. It leaves room for a token request that times out, and for a slow store.
const CLAIM: Duration = Duration::from_secs(30);
/// How long a request waits for another node's refresh.
const PATIENCE: Duration = Duration::from_secs(12);
const POLL: Duration = Duration::from_millis(50);
/// After a failed refresh, the next waits for as long as they have been failing, within these bounds.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(60);
/// A younger token is not refreshed unasked, nor for a server that has refused a new one already.
const MIN_AGE: Duration = Duration::from_secs(30);
const SAVING: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_millis(500)).with_max_times(120);
const MAX_SCOPES: usize = 100;

/// One configured server's use of its sign-in.
#[derive(Clone)]
pub(crate) struct Session {
    vault: Arc<Vault>,
    settings: Arc<SignInSettings>,
    authorizer: Arc<Authorizer>,
}

impl Session {
    pub(crate) fn new(vault: &Arc<Vault>, pool: &Pool, settings: &Arc<SignInSettings>) -> Self {
        Self {
            vault: vault.clone(),
            settings: settings.clone(),
            authorizer: pool.authorizer(settings.clone()).into(),
        }
    }

    /// The host of a server in the configuration, which has `settings` if it could take a sign-in.
    pub(crate) fn host(
        (vault, pool): (&Arc<Vault>, &Pool),
        tenant: &str,
        target: &Target,
        settings: Option<&Arc<SignInSettings>>,
    ) -> Arc<dyn ToolHost> {
        match settings {
            Some(settings) => {
                pool.host_with_sign_in(tenant, target, settings, Arc::new(Self::new(vault, pool, settings)))
            }
            None => pool.host(tenant, target),
        }
    }

    /// Starts a refresh that is due with no request waiting, so that a lapse shows early and an outage ends unaided.
    pub(crate) fn keep_fresh(&self, sign_in: &SignIn) {
        let Some(authorization) = &sign_in.authorization else { return };
        let is_due = authorization.is_due() && !is_young(authorization);
        let is_free =
            sign_in.row.busy_until <= now() && self.vault.turn(&self.settings.server).try_lock().is_ok();
        if (is_due || sign_in.is_unsettled()) && is_free {
            drop(self.renew(sign_in.revision()));
        }
    }

    /// Gives the sign-in once these tokens have been replaced, or cannot be for now.
    ///
    /// It is a task, since a caller that gave up half way would lose the new tokens.
    fn renew(&self, stale: Revision) -> impl Future<Output = Arc<SignIn>> + use<> {
        let (this, deadline, under_way) =
            (self.clone(), Instant::now() + PATIENCE, self.vault.refreshes.subscribe());
        let task = tokio::spawn(async move {
            let (turn, _under_way) = (this.vault.turn(&this.settings.server), under_way);
            let _turn = turn.lock().await;
            this.renew_in_turn(stale, deadline).await
        });
        let this = self.clone();
        async move { task.await.unwrap_or_else(|_| this.vault.known(&this.settings)) }
    }

    async fn renew_in_turn(&self, stale: Revision, deadline: Instant) -> Arc<SignIn> {
        loop {
            let sign_in = self.vault.read(&self.settings).await;
            let old = sign_in.authorization.as_ref().filter(|old| old.can_refresh() || old.has_expired());
            let Some((old, (store, cipher))) =
                old.filter(|_| sign_in.revision() == stale).zip(self.vault.writer())
            else {
                return sign_in;
            };
            let time = now();
            if sign_in.row.busy_until <= time
                && sign_ins::claim(&*store, &sign_in.row, time, time.after(CLAIM)).await == Ok(true)
            {
                self.refresh(&*store, cipher, &sign_in, old).await;
                return self.vault.read(&self.settings).await;
            }
            if sign_in.status() == SignInStatus::RefreshFailed || Instant::now() >= deadline {
                return sign_in;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn refresh(&self, store: &dyn Store, cipher: &Cipher, sign_in: &SignIn, old: &Authorization) {
        let outcome = match old.can_refresh() {
            true => self.authorizer.refresh(old).await,
            false => {
                Err(RefreshError::Lapsed("its token has expired, and came with no refresh token".into()))
            }
        };
        let time = now();
        let mut row = SignInRow { busy_until: Timestamp(0), changed_at: time, ..sign_in.row.clone() };
        let problem = match outcome {
            Ok(new) => {
                tracing::debug!(server = row.server, "a sign-in was refreshed");
                row.revision = rand::random_range(1..i64::MAX);
                row.tokens = Some(cipher.encrypt(&SignIn::context(&row), &new));
                sign_in.problem.clone().filter(|problem| problem.status != SignInStatus::RefreshFailed)
            }
            Err(RefreshError::Lapsed(words)) => {
                row.tokens = None;
                Some(sign_in.problem(SignInStatus::Lapsed, words, time))
            }
            Err(RefreshError::Failed(words)) => {
                let problem = sign_in.problem(SignInStatus::RefreshFailed, words, time);
                let so_far =
                    Duration::from_millis(u64::try_from(time.0 - problem.since.0).unwrap_or_default());
                row.busy_until = time.after(so_far.clamp(MIN_PAUSE, MAX_PAUSE));
                Some(problem)
            }
        };
        row.problem = problem.map(|problem| json!(problem).to_string());
        let save = || sign_ins::replace(store, &sign_in.row, &row);
        if let Err(error) = save.retry(SAVING).sleep(tokio::time::sleep).await {
            tracing::error!(server = row.server, %error, "a refreshed sign-in could not be stored, and may lapse");
        }
        warn_of_change(sign_in, &SignIn::read(row, Some(cipher)));
    }

    async fn set_problem(&self, sign_in: &SignIn, problem: Option<Problem>) -> SignIn {
        let problem = problem.map(|problem| json!(problem).to_string());
        let row = SignInRow { problem: problem.clone(), ..sign_in.row.clone() };
        let changed = SignIn { authorization: sign_in.authorization.clone(), ..SignIn::read(row, None) };
        if let Some((store, _)) = self.vault.writer().filter(|_| problem != sign_in.row.problem) {
            // Whatever else uses the store reports that it is away.
            let _ = sign_ins::set_problem(&*store, &sign_in.row, problem, now()).await;
            self.vault.read(&self.settings).await;
            warn_of_change(sign_in, &changed);
        }
        changed
    }

    fn no_token(&self, sign_in: &SignIn) -> String {
        match self.vault.writer() {
            None if sign_in.status() == SignInStatus::SignedIn => {
                "its sign-in is due for a refresh, which only a running server makes".into()
            }
            _ => sign_in.advice(),
        }
    }
}

#[async_trait]
impl TokenSource for Session {
    async fn token(&self) -> Result<Option<AccessToken>, String> {
        let mut sign_in = self.vault.known(&self.settings);
        // It is read for each request, so that a sign-out holds on every node at once.
        if sign_in.exists() {
            sign_in = self.vault.read(&self.settings).await;
        }
        let first = sign_in.revision();
        if sign_in.authorization.as_ref().is_some_and(Authorization::is_due) {
            sign_in = self.renew(first).await;
        }
        match &sign_in.authorization {
            Some(authorization) if sign_in.revision() != first || !authorization.has_expired() => {
                Ok(Some(authorization.access_token(sign_in.revision())))
            }
            // Without its token, a call that was meant for an account might run for nobody's.
            _ if sign_in.exists() => Err(self.no_token(&sign_in)),
            _ => Ok(None),
        }
    }

    async fn replace(&self, challenge: &Challenge) -> Result<bool, String> {
        let sign_in = self.vault.read(&self.settings).await;
        if sign_in.revision() != challenge.token.unwrap_or(Revision(0)) {
            return Ok(true);
        }
        let is_in_vain = |it: &Authorization| {
            !it.can_refresh() || (sign_in.status() == SignInStatus::Refused && is_young(it))
        };
        if challenge.lacks_scope || sign_in.authorization.as_ref().is_none_or(is_in_vain) {
            return Ok(false);
        }
        let renewed = self.renew(sign_in.revision()).await;
        if renewed.revision() == sign_in.revision() { Err(self.no_token(&renewed)) } else { Ok(true) }
    }

    async fn give_up(&self, operation: Operation<'_>, challenge: Challenge, words: String) -> String {
        let sign_in = self.vault.read(&self.settings).await;
        // A server that is given a key in some other way more likely objects to that.
        let has_key = !self.settings.headers.is_empty() || self.settings.url.query().is_some();
        let is_about_key = has_key && !challenge.names_metadata && !sign_in.exists();
        if is_about_key || sign_in.revision() != challenge.token.unwrap_or(Revision(0)) {
            return words;
        }
        if sign_in.status() == SignInStatus::Lapsed {
            return sign_in.advice();
        }
        let (status, words) = match challenge.lacks_scope {
            true => (SignInStatus::NeedsScope, format!("it wants `{}`", challenge.scopes.join(" "))),
            false => (SignInStatus::Refused, words),
        };
        let mut problem = sign_in.problem(status, words, now());
        (problem.tool, problem.challenge) = (operation.map(String::from), Some(challenge.header));
        problem.scopes.extend(challenge.scopes);
        problem.scopes.sort();
        problem.scopes.dedup();
        problem.scopes.truncate(MAX_SCOPES);
        self.set_problem(&sign_in, Some(problem)).await.advice()
    }

    async fn note_success(&self, operation: Operation<'_>) {
        let sign_in = self.vault.known(&self.settings);
        let is_refusal = matches!(
            sign_in.status(),
            SignInStatus::Needed | SignInStatus::Refused | SignInStatus::NeedsScope
        );
        if is_refusal && sign_in.problem.as_ref().is_some_and(|problem| problem.tool.as_deref() == operation)
        {
            self.set_problem(&sign_in, None).await;
        }
    }
}

fn is_young(authorization: &Authorization) -> bool {
    now() < authorization.issued_at.after(MIN_AGE)
}

fn warn_of_change(before: &SignIn, after: &SignIn) {
    if after.status() != before.status() && after.status().needs_attention() {
        tracing::warn!(server = after.row.server, "an MCP server cannot be used: {}", after.advice());
    }
}
