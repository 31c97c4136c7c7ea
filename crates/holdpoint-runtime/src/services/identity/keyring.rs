//! Recognises keys and console sessions, and opens and ends sessions.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use holdpoint_core::{Digest, SignInKey, Timestamp};
use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::keys::{ApiKey, CHANGES, has_had_keys, note_change, random_text};
use crate::base::caller::Caller;
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::names;
use crate::config::Person;
use crate::engine::Engine;
use crate::store::{KeyRow, StoreError};

/// How long another process's change to the keys can go unnoticed.
const CACHE_LIFETIME: Duration = Duration::from_secs(1);
const CACHED_ROWS: NonZeroUsize = NonZeroUsize::new(4096).expect("it is not zero");

/// The keys and sessions of a deployment, as of at most a second ago.
#[derive(Debug)]
pub struct Keyring {
    engine: Arc<Engine>,
    /// It never goes back to `false`.
    is_required: AtomicBool,
    found_open: Mutex<Option<Reading>>,
    rows: Mutex<LruCache<Digest, (Reading, Arc<KeyRow>)>>,
}

/// What a session was opened with. Its roles are looked up anew, so it never outlasts or outranks that.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SessionCredential {
    StoredKey(Digest),
    /// Salted with the session's secret, since an operator's own secret may be guessable.
    DeclaredKey(Digest),
    Oidc(Person),
}

/// When something was read from the store.
#[derive(Clone, Copy, Debug)]
struct Reading {
    time: Instant,
    changes: u64,
}

impl Keyring {
    pub(crate) fn new(engine: Arc<Engine>) -> Self {
        let is_required = engine.config().auth.is_required.into();
        Self { engine, is_required, found_open: Mutex::new(None), rows: LruCache::new(CACHED_ROWS).into() }
    }

    pub async fn is_required(&self) -> Result<bool, Fault> {
        if self.is_required.load(Ordering::Relaxed) {
            return Ok(true);
        }
        // A reload may have declared the first key.
        if self.engine.config().auth.is_required {
            self.is_required.store(true, Ordering::Relaxed);
            return Ok(true);
        }
        if self.found_open.lock().is_some_and(Reading::is_fresh) {
            return Ok(false);
        }
        let reading = Reading::begin();
        if has_had_keys(&*self.engine.store).await? {
            self.is_required.store(true, Ordering::Relaxed);
            return Ok(true);
        }
        *self.found_open.lock() = Some(reading);
        Ok(false)
    }

    /// Whose key this is, if it is one that works now.
    pub async fn key_holder(&self, secret: &str) -> Result<Option<Caller>, Fault> {
        // Digests are compared, so the time that this takes tells nothing of a secret.
        let digest = Digest::of_bytes(secret.as_bytes());
        match self.declared(|declared| declared == digest) {
            Some(caller) => Ok(Some(caller)),
            None => self.stored(digest).await,
        }
    }

    /// Whether the configuration has this key, which can be told without the store.
    pub fn declares(&self, secret: &str) -> bool {
        let digest = Digest::of_bytes(secret.as_bytes());
        self.declared(|declared| declared == digest).is_some()
    }

    /// Whose session this is, if it is one that works now.
    pub async fn session_holder(&self, secret: &str) -> Result<Option<Caller>, Fault> {
        let row = self.session(secret).await?;
        Ok(match row.and_then(|row| serde_json::from_str(&row.body).ok()) {
            Some(SessionCredential::StoredKey(digest)) => self.stored(digest).await?,
            Some(SessionCredential::DeclaredKey(salted)) => {
                self.declared(|declared| salt(declared, secret) == salted)
            }
            Some(SessionCredential::Oidc(person)) => {
                let config = self.engine.config();
                let oidc = config.auth.oidc.as_ref();
                oidc.filter(|oidc| oidc.issuer == person.issuer).map(|oidc| oidc.caller(person))
            }
            None => None,
        })
    }

    /// Gives the secret of a new session, unless the key does not work.
    pub async fn open_key_session(&self, key: &str) -> Result<Option<String>, Fault> {
        let (digest, secret) = (Digest::of_bytes(key.as_bytes()), session_secret());
        if let Some(caller) = self.declared(|declared| declared == digest) {
            self.add_session(
                &secret,
                caller.tenant,
                None,
                SessionCredential::DeclaredKey(salt(digest, &secret)),
            )
            .await?;
        } else if let Some(row) = self.row(digest).await?.filter(|row| !row.is_session) {
            self.add_session(
                &secret,
                row.tenant.clone(),
                Some(row.id.clone()),
                SessionCredential::StoredKey(digest),
            )
            .await?;
        } else {
            return Ok(None);
        }
        Ok(Some(secret))
    }

    /// Gives the secret of a new session.
    pub async fn open_oidc_session(&self, person: Person) -> Result<String, Fault> {
        let secret = session_secret();
        self.add_session(&secret, person.tenant.clone(), None, SessionCredential::Oidc(person)).await?;
        Ok(secret)
    }

    /// Does nothing if there is no such session.
    pub async fn end_session(&self, secret: &str) -> Result<(), Fault> {
        let Some(row) = self.session(secret).await? else { return Ok(()) };
        let removed = self.engine.store.remove_key(&row.tenant, &row.id, None).await;
        note_change();
        match removed {
            Err(StoreError::Conflict) => Ok(()),
            removed => Ok(removed?),
        }
    }

    async fn add_session(
        &self,
        secret: &str,
        tenant: String,
        parent: Option<String>,
        credential: SessionCredential,
    ) -> Result<(), Fault> {
        let time = now();
        let lifetime =
            i64::try_from(self.engine.config().auth.session_lifetime.as_millis()).unwrap_or(i64::MAX);
        let row = KeyRow {
            id: format!("session_{}", random_text::<10>()),
            digest: Digest::of_bytes(secret.as_bytes()),
            tenant,
            is_session: true,
            parent,
            expires_at: Some(Timestamp(time.0.saturating_add(lifetime))),
            body: serde_json::json!(credential).to_string(),
        };
        Ok(self.engine.store.add_key(row, time, None).await?)
    }

    fn declared(&self, is_wanted: impl Fn(Digest) -> bool) -> Option<Caller> {
        self.engine.config().auth.keys.iter().find(|key| is_wanted(key.digest)).map(|key| key.caller.clone())
    }

    async fn stored(&self, digest: Digest) -> Result<Option<Caller>, Fault> {
        let Some(row) = self.row(digest).await? else { return Ok(None) };
        let Some(key) = ApiKey::of(&row) else { return Ok(None) };
        let ApiKey { id, principal, groups, roles, created_by, earlier_makers, .. } = key;
        let (tenant, groups) = (row.tenant.clone(), names::normalise_all(&groups));
        // Whoever makes a key is shown its secret, and may have kept it.
        let mut counts_as: Vec<_> = [created_by.clone()].into_iter().chain(earlier_makers).collect();
        let auth = &self.engine.config().auth;
        // Someone had to make the first key without signing in. Any other maker of a trusted name is an impostor.
        if let [.., first_holder, maker] = &counts_as[..]
            && auth.is_anonymous(&tenant, maker)
            && auth.trusts_key_maker(&tenant, first_holder)
        {
            counts_as.pop();
        }
        counts_as.retain(|maker| *maker != principal && !auth.trusts_key_maker(&tenant, maker));
        let key = Some(Arc::new(SignInKey { id, made_by: Some(created_by), counts_as }));
        Ok(Some(Caller { tenant, principal, groups, roles, key }))
    }

    async fn session(&self, secret: &str) -> Result<Option<Arc<KeyRow>>, Fault> {
        Ok(self.row(Digest::of_bytes(secret.as_bytes())).await?.filter(|row| row.is_session))
    }

    /// The row, unless it has expired. Misses are not cached, so a new key works everywhere at once.
    async fn row(&self, digest: Digest) -> Result<Option<Arc<KeyRow>>, Fault> {
        let cached = self.rows.lock().get(&digest).filter(|(reading, _)| reading.is_fresh()).cloned();
        let row = match cached {
            Some((_, row)) => row,
            None => {
                let reading = Reading::begin();
                let Some(row) = self.engine.store.key(digest).await?.map(Arc::new) else { return Ok(None) };
                self.rows.lock().put(digest, (reading, row.clone()));
                row
            }
        };
        Ok(Some(row).filter(|row| row.expires_at.is_none_or(|end| now().0 < end.0)))
    }
}

impl Reading {
    /// Taken before the read, so that a change during it is not missed.
    fn begin() -> Self {
        Self { time: Instant::now(), changes: CHANGES.load(Ordering::SeqCst) }
    }

    fn is_fresh(self) -> bool {
        self.changes == CHANGES.load(Ordering::SeqCst) && self.time.elapsed() < CACHE_LIFETIME
    }
}

fn session_secret() -> String {
    format!("hps_{}", random_text::<25>())
}

fn salt(key: Digest, session_secret: &str) -> Digest {
    Digest::of_bytes(format!("{key}{session_secret}").as_bytes())
}
