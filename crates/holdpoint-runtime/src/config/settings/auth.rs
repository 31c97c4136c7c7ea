//! What the operator has said about signing in.

use std::ops::Range;
use std::time::Duration;

use holdpoint_core::Digest;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use url::Url;

use super::allow_list::AllowList;
use crate::base::caller::{Caller, DEFAULT_TENANT, Role};
use crate::base::names;

/// In a role's list of groups, stands for everyone whom the provider vouches for.
const EVERYONE: &str = "*";

/// The lengths of a declared secret that someone could find by trying, if a person chose it.
pub(crate) const SHORT_SECRET_BYTES: Range<usize> = 16..32;

/// The `[auth]` table.
#[derive(Clone, Debug)]
pub struct AuthSettings {
    /// Whether callers must sign in even if no key was ever stored.
    pub is_required: bool,
    /// Whether callers from other machines are served while nobody has to sign in.
    pub allows_anonymous: bool,
    /// How long a sign-in to the console lasts.
    pub session_lifetime: Duration,
    pub oidc: Option<OidcSettings>,
    /// Where browsers reach the server, if the operator has said.
    pub public_url: Option<Url>,
    pub(crate) keys: Vec<DeclaredKey>,
    pub(crate) mcp_urls: AllowList,
}

/// A key from the configuration.
#[derive(Clone, Debug)]
pub(crate) struct DeclaredKey {
    /// Of the secret.
    pub(crate) digest: Digest,
    pub(crate) is_short: bool,
    pub(crate) caller: Caller,
    /// Whether the keys that its principal makes for others count as theirs alone.
    pub(crate) is_trusted_key_maker: bool,
}

/// The `[auth.oidc]` table.
#[derive(Clone, Debug)]
pub struct OidcSettings {
    /// Exactly as tokens spell it.
    pub issuer: String,
    /// A bearer token must be meant for one of these. With none, no bearer token is accepted.
    pub audiences: Vec<String>,
    /// Without one, the console takes only keys.
    pub client: Option<OidcClient>,
    pub principal_claim: String,
    /// Whether an `email` counts only along with `email_verified`.
    pub requires_verified_email: bool,
    pub groups_claim: String,
    /// The claim that names their tenant. Without one, all are in the default tenant.
    pub tenant_claim: Option<String>,
    /// Each role, with the groups that have it.
    pub(crate) roles: Vec<(Role, Vec<String>)>,
}

/// The console, as the provider knows it.
#[derive(Clone, Debug)]
pub struct OidcClient {
    pub id: String,
    /// A public client has none.
    pub secret: Option<SecretString>,
    /// What it asks for, with spaces between.
    pub scope: String,
}

impl AuthSettings {
    /// Whether the operator believes that this principal hands the keys that it makes to other people.
    pub(crate) fn trusts_key_maker(&self, tenant: &str, principal: &str) -> bool {
        let mut trusted = self.keys.iter().filter(|key| key.is_trusted_key_maker).map(|key| &key.caller);
        trusted.any(|maker| maker.tenant == tenant && maker.principal == principal)
    }

    /// Whether this is the name of callers who did not sign in, and of no declared key.
    pub(crate) fn is_anonymous(&self, tenant: &str, principal: &str) -> bool {
        let is_named = |caller: &Caller| caller.tenant == tenant && caller.principal == principal;
        is_named(&Caller::local()) && !self.keys.iter().any(|key| is_named(&key.caller))
    }

    /// Whether requests may name any MCP server, because the file shows no way in from another machine.
    pub fn allows_any_mcp_url(&self) -> bool {
        self.mcp_urls.0.is_none()
    }

    /// Whether a caller could be in a tenant other than the default one.
    pub(crate) fn has_other_tenants(&self) -> bool {
        self.keys.iter().any(|key| key.caller.tenant != DEFAULT_TENANT)
            || self.oidc.as_ref().is_some_and(|oidc| oidc.tenant_claim.is_some())
    }

    /// Whether a caller could sign in to this tenant.
    pub(crate) fn may_have_tenant(&self, tenant: &str) -> bool {
        tenant == DEFAULT_TENANT
            || self.keys.iter().any(|key| key.caller.tenant == tenant)
            || self.oidc.as_ref().is_some_and(|oidc| oidc.tenant_claim.is_some())
    }

    /// Whether this could be a guess at a declared key that is short enough to be found by guessing.
    pub fn could_be_short_key(&self, secret: &str) -> bool {
        SHORT_SECRET_BYTES.contains(&secret.len()) && self.keys.iter().any(|key| key.is_short)
    }

    /// Whether a tenant can have an administrator without any stored key.
    pub(crate) fn provides_admin(&self, tenant: &str) -> bool {
        self.keys.iter().any(|key| key.caller.tenant == tenant && key.caller.has(Role::Admin))
            || self.oidc.as_ref().is_some_and(|oidc| {
                (oidc.tenant_claim.is_some() || tenant == DEFAULT_TENANT)
                    && oidc.roles.iter().any(|(role, groups)| *role == Role::Admin && !groups.is_empty())
            })
    }
}

impl OidcSettings {
    /// Puts what a token's claims say in the spelling that keys and rules use, or says what is wrong with it.
    pub fn person(
        &self,
        name: &str,
        tenant: Option<&str>,
        mut groups: Vec<String>,
    ) -> Result<Person, String> {
        let principal = names::read(name).map_err(|problem| format!("its principal {problem}"))?;
        if principal == Caller::local().principal {
            return Err(format!("the principal {principal:?} is reserved"));
        }
        let tenant = tenant.unwrap_or(DEFAULT_TENANT);
        names::check(tenant).map_err(|problem| format!("its tenant {problem}"))?;
        groups.retain(|group| names::check(group).is_ok());
        Ok(Person { issuer: self.issuer.clone(), tenant: tenant.into(), principal, groups })
    }

    /// Whoever has a token for a gateway may call it and do nothing else, whatever their roles elsewhere.
    ///
    /// They need the role `call` if the operator hands that out, and otherwise any role.
    pub fn gateway_caller(&self, person: Person) -> Caller {
        let caller = self.caller(person);
        let is_restricted = self.roles.iter().any(|(role, _)| *role == Role::Call);
        let may_call = if is_restricted { caller.has(Role::Call) } else { !caller.roles.is_empty() };
        Caller { roles: may_call.then_some(Role::Call).into_iter().collect(), ..caller }
    }

    /// Gives a person the roles of their groups, which may be none.
    pub fn caller(&self, Person { tenant, principal, groups, .. }: Person) -> Caller {
        let groups = names::normalise_all(&groups);
        let is_member = |group: &String| group == EVERYONE || groups.contains(group);
        let roles = self.roles.iter().filter(|(_, holders)| holders.iter().any(is_member));
        let roles = roles.map(|&(role, _)| role).collect();
        Caller { tenant, principal, groups, roles, key: None }
    }
}

/// Someone whom an OIDC provider has vouched for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Person {
    pub(crate) issuer: String,
    pub(crate) tenant: String,
    pub(crate) principal: String,
    pub(crate) groups: Vec<String>,
}
