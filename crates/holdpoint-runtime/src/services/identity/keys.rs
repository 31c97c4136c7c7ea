//! API keys. Only a digest of each secret is stored.

use std::sync::atomic::{AtomicU64, Ordering};

use holdpoint_core::{Digest, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::caller::{Purpose, Role};
use crate::base::clock::now;
use crate::base::error::Fault;
use crate::base::names;
use crate::engine::Scope;
use crate::store::{AuditRow, KeyRow, Store, StoreError};
use crate::views::Time;

/// For each tenant, expired ones included.
const MAX_KEYS: u32 = 1000;
const MAX_GROUPS: usize = 100;
/// Each vote records them all.
const MAX_EARLIER_MAKERS: usize = 16;

/// What a new key is to be.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRequest {
    /// The person or program that it signs in.
    pub principal: String,
    /// What it may do.
    pub roles: Vec<Role>,
    /// The groups that rules can name.
    #[serde(default)]
    pub groups: Vec<String>,
    /// A note of what it is for.
    pub name: Option<String>,
    /// How long it works. By default it never expires.
    pub expires_in_seconds: Option<u32>,
}

/// A key, less its secret.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ApiKey {
    /// The id by which it is revoked.
    pub id: String,
    /// A note of what it is for.
    pub name: Option<String>,
    /// The person or program that it signs in.
    pub principal: String,
    /// What it may do.
    pub roles: Vec<Role>,
    /// The groups that rules can name.
    pub groups: Vec<String>,
    /// Who made it.
    pub created_by: String,
    /// Who else could have made it: those whom its maker's own key counted as.
    #[serde(default)]
    pub earlier_makers: Vec<String>,
    /// When, as RFC 3339.
    pub created_at: String,
    /// When it stops working, as RFC 3339.
    pub expires_at: Option<String>,
}

/// Makes a key in the caller's tenant, and gives it with its secret, which cannot be had again.
pub async fn create(scope: &Scope, request: KeyRequest) -> Result<(ApiKey, String), Fault> {
    scope.require(Purpose::Administer)?;
    let KeyRequest { principal, roles, groups, name, expires_in_seconds } = request.checked()?;
    let (time, secret) = (now(), format!("hpk_{}", random_text::<25>()));
    let expires_at = expires_in_seconds.map(|seconds| Timestamp(time.0 + i64::from(seconds) * 1000));
    let spell = |time| Time::of(time).to_string();
    let key = ApiKey {
        // The store lists keys by id, so this puts them in order of age.
        id: format!("key_{:012x}{}", time.0, random_text::<5>()),
        name,
        principal,
        roles,
        groups,
        created_by: scope.author().principal.clone(),
        earlier_makers: scope.author().people().skip(1).map(String::from).collect(),
        created_at: spell(time),
        expires_at: expires_at.map(spell),
    };
    if key.earlier_makers.len() > MAX_EARLIER_MAKERS {
        return Err(Fault::Invalid(format!(
            "your key descends from those of more than {MAX_EARLIER_MAKERS} people; use an earlier one"
        )));
    }
    if !key.is_lasting_admin()
        && !scope.config().auth.is_required
        && !has_had_keys(&*scope.engine.store).await?
    {
        return Err(Fault::Invalid(
            "the first key makes everyone sign in, so it must have the role admin and no expiry".into(),
        ));
    }
    if scope.engine.store.keys(Some(scope.tenant()), MAX_KEYS).await?.len() >= MAX_KEYS as usize {
        return Err(Fault::Invalid(format!("a tenant may have at most {MAX_KEYS} keys; revoke some")));
    }
    let row = KeyRow {
        id: key.id.clone(),
        digest: Digest::of_bytes(secret.as_bytes()),
        tenant: scope.tenant().into(),
        is_session: false,
        parent: None,
        expires_at,
        body: serde_json::json!(key).to_string(),
    };
    let added =
        scope.engine.store.add_key(row, time, Some(audit_entry(scope, time, "create_key", &key))).await;
    note_change();
    added?;
    tracing::info!(key = key.id, principal = key.principal, by = key.created_by, "a key was made");
    Ok((key, secret))
}

/// The stored keys of the caller's tenant, newest first.
pub async fn list(scope: &Scope) -> Result<Vec<ApiKey>, Fault> {
    scope.require(Purpose::Administer)?;
    // Requests that race can take a tenant a little past its limit.
    let rows = scope.engine.store.keys(Some(scope.tenant()), 2 * MAX_KEYS).await?;
    Ok(rows.iter().rev().filter_map(ApiKey::of).collect())
}

/// Ends a key and the sessions that were opened with it. Gives `false` if there is no such key.
pub async fn revoke(scope: &Scope, id: &str) -> Result<bool, Fault> {
    let keys = list(scope).await?;
    let Some(key) = keys.iter().find(|key| key.id == id) else { return Ok(false) };
    if key.is_lasting_admin()
        && !keys.iter().any(|other| other.id != id && other.is_lasting_admin())
        && !scope.config().auth.provides_admin(scope.tenant())
    {
        return Err(Fault::Invalid(
            "this is the last key with the role admin and no expiry; make another first".into(),
        ));
    }
    match scope.engine.store.add_key(seal(), now(), None).await {
        Ok(()) | Err(StoreError::Conflict) => {}
        Err(error) => return Err(error.into()),
    }
    let removed = scope
        .engine
        .store
        .remove_key(scope.tenant(), id, Some(audit_entry(scope, now(), "revoke_key", key)))
        .await;
    note_change();
    match removed {
        Ok(()) => tracing::info!(key = id, by = scope.author().principal, "a key was revoked"),
        Err(StoreError::Conflict) => return Ok(false),
        Err(error) => return Err(error.into()),
    }
    Ok(true)
}

fn audit_entry(scope: &Scope, time: Timestamp, action: &str, key: &ApiKey) -> AuditRow {
    AuditRow::without_thread(time, action, Some(scope.author()), Some(serde_json::json!(key)))
}

impl KeyRequest {
    fn checked(mut self) -> Result<Self, Fault> {
        let invalid = |field: &str, problem: &str| Fault::Invalid(format!("{field}: this {problem}"));
        self.principal = names::read(&self.principal).map_err(|problem| invalid("principal", problem))?;
        self.name.as_deref().map_or(Ok(()), names::check).map_err(|problem| invalid("name", problem))?;
        if self.roles.is_empty() {
            return Err(invalid("roles", "needs at least one of run, review and admin"));
        }
        if self.groups.len() > MAX_GROUPS {
            return Err(invalid("groups", &format!("may list at most {MAX_GROUPS}")));
        }
        for (index, group) in self.groups.iter_mut().enumerate() {
            *group = names::read(group).map_err(|problem| invalid(&format!("groups[{index}]"), problem))?;
        }
        if self.expires_in_seconds == Some(0) {
            return Err(invalid("expires_in_seconds", "must be above zero"));
        }
        self.roles.sort();
        self.roles.dedup();
        Ok(self)
    }
}

impl ApiKey {
    pub(super) fn of(row: &KeyRow) -> Option<Self> {
        serde_json::from_str(&row.body).ok().filter(|_| !row.is_session)
    }

    fn is_lasting_admin(&self) -> bool {
        self.roles.contains(&Role::Admin) && self.expires_at.is_none()
    }
}

/// Whether a key was ever stored. An expired key stays, and a revoked one leaves the seal behind.
pub(crate) async fn has_had_keys(store: &dyn Store) -> Result<bool, Fault> {
    // In this order, because the seal is written before a key is removed.
    Ok(!store.keys(None, 1).await?.is_empty() || store.key(seal().digest).await?.is_some())
}

/// A row that no secret matches, no list shows and no tenant can remove.
fn seal() -> KeyRow {
    KeyRow {
        id: "seal".into(),
        digest: "0".repeat(40).parse().expect("a digest has 40 digits"),
        tenant: String::new(),
        is_session: true,
        parent: None,
        expires_at: None,
        body: "null".into(),
    }
}

pub(super) fn random_text<const BYTES: usize>() -> String {
    data_encoding::BASE32_DNSSEC.encode(&rand::random::<[u8; BYTES]>())
}

/// Counts this process's own changes to keys and sessions, which must show at once.
pub(super) static CHANGES: AtomicU64 = AtomicU64::new(0);

/// Makes every keyring of this process read the store again.
pub(super) fn note_change() {
    CHANGES.fetch_add(1, Ordering::SeqCst);
}
