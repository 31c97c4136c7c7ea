//! The `[auth]` table.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Digest, SignInKey};

use crate::base::caller::{Caller, DEFAULT_TENANT, Role};
use crate::base::names;
use crate::base::outbound::is_loopback;
use crate::config::settings::allow_list::{AllowList, AllowedUrl};
use crate::config::settings::auth::{
    AuthSettings, DeclaredKey, OidcClient, OidcSettings, SHORT_SECRET_BYTES,
};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Environment, Secret, Table, values};

const ROLES: &[(&str, Role)] =
    &[("run", Role::Run), ("review", Role::Review), ("admin", Role::Admin), ("call", Role::Call)];
const DEFAULT_SESSION_LIFETIME: Duration = Duration::from_hours(12);
const DEFAULT_SCOPES: [&str; 3] = ["openid", "email", "profile"];
const MIN_SECRET_BYTES: usize = SHORT_SECRET_BYTES.start;
const TRUSTED: &str = "trusted_key_maker";
const ANONYMOUS: &str = "insecure_allow_anonymous";

const NO_SIGN_IN: &str = "and no API keys are configured: anyone who could reach it could approve calls";
const ADD_SIGN_IN: &str =
    "add `[[auth.keys]]` or `[auth.oidc]`, or set `auth.required = true` if the store has keys";
const ALLOW_ANONYMOUS: &str = "To let everyone in, set `auth.insecure_allow_anonymous = true`";

pub(super) fn read(
    root: &Table<'_>,
    listen: SocketAddr,
    has_gateways: bool,
    environment: Environment<'_>,
) -> Result<AuthSettings, ConfigError> {
    let (table, server) = (root.table("auth")?, root.table("server")?);
    let public_url = server.parse("public_url", values::http_url)?;
    table.allow_only(&["keys", "oidc", "required", "session_lifetime", "allowed_mcp_urls", ANONYMOUS])?;

    let keys = keys(&table, environment)?;
    let oidc = table.optional("oidc", |entry| oidc(&entry.table()?, has_gateways, environment))?;
    let is_required =
        table.optional("required", Entry::flag)?.unwrap_or(false) || !keys.is_empty() || oidc.is_some();
    let allows_anonymous = table.optional(ANONYMOUS, Entry::flag)?.unwrap_or(false);
    if let Some(entry) = table.get(ANONYMOUS).filter(|_| allows_anonymous && is_required) {
        return Err(entry.key_error("the rest of `[auth]` makes every caller sign in", "remove this line"));
    }
    let is_exposed = !listen.ip().is_loopback();
    if is_exposed && !is_required && !allows_anonymous {
        return Err(exposure(listen, &server));
    }
    let is_proxied = public_url.as_ref().is_some_and(|url| !is_loopback(url));
    if let Some(entry) = server.get("public_url").filter(|_| is_proxied && !is_required && !allows_anonymous)
    {
        let problem = format!("this address is beyond loopback, {NO_SIGN_IN}");
        return Err(entry.error(problem, format!("{ADD_SIGN_IN}. {ALLOW_ANONYMOUS}")));
    }
    if is_exposed && public_url.is_none() && oidc.as_ref().is_some_and(|oidc| oidc.client.is_some()) {
        let fix = "set `server.public_url` to the address at which browsers reach Holdpoint";
        return Err(table.table("oidc")?.error("the provider needs an address to send people back to", fix));
    }

    if is_exposed && public_url.is_none() && has_gateways && oidc.is_some() {
        let fix = "set `server.public_url` to the address at which agents reach Holdpoint";
        return Err(table.table("oidc")?.error("a token for a gateway must name the gateway's address", fix));
    }

    let mcp_urls = table.optional("allowed_mcp_urls", |list| {
        let entries = list.elements(r#"allowed_mcp_urls = ["https://tools.example.com/mcp"]"#)?;
        entries.iter().map(|entry| entry.parse(allowed_url)).collect()
    })?;
    let session_lifetime = table.parse("session_lifetime", values::duration)?;
    Ok(AuthSettings {
        is_required,
        allows_anonymous,
        session_lifetime: session_lifetime.unwrap_or(DEFAULT_SESSION_LIFETIME),
        oidc,
        public_url,
        keys,
        mcp_urls: AllowList(mcp_urls.or_else(|| (is_exposed || is_proxied).then(Vec::new))),
    })
}

fn exposure(listen: SocketAddr, server: &Table<'_>) -> ConfigError {
    let problem = format!("{listen} is not a loopback address, {NO_SIGN_IN}");
    let fix = format!(
        "{ADD_SIGN_IN}. Or give 127.0.0.1:{} to `server.listen`, --listen or HOLDPOINT_LISTEN. {ALLOW_ANONYMOUS}",
        listen.port()
    );
    let is_in_force = |entry: &&Entry<'_>| entry.text().is_ok_and(|text| text.trim().parse() == Ok(listen));
    match server.get("listen").filter(is_in_force) {
        Some(entry) => entry.public_error(problem, fix),
        None => Diagnostic::new(problem, fix).into(),
    }
}

fn keys(auth: &Table<'_>, environment: Environment<'_>) -> Result<Vec<DeclaredKey>, ConfigError> {
    let mut keys = Vec::<DeclaredKey>::new();
    for element in auth.elements("keys", "[[auth.keys]]")? {
        let table = element.table()?;
        table.allow_only(&[
            "principal",
            "secret_env",
            "secret_file",
            "tenant",
            "roles",
            "groups",
            TRUSTED,
        ])?;
        let principal = normalised_name(table.required("principal", r#""ann@example.com""#)?)?;
        let place = Secret::required(&table, "secret", "ANN_KEY")?;
        let secret = place.parse(environment, checked_secret)?;
        let (digest, is_short) =
            (Digest::of_bytes(secret.as_bytes()), SHORT_SECRET_BYTES.contains(&secret.len()));
        if keys.iter().any(|key| key.digest == digest) {
            return Err(place.entry.error("an earlier key has the same secret", "give each key its own"));
        }
        let list = table.required("roles", r#"["admin"]"#)?;
        let roles = list.elements(r#"roles = ["run"]"#)?;
        let roles = roles.iter().map(|role| role.choice(ROLES)).collect::<Result<Vec<_>, _>>()?;
        if roles.is_empty() {
            return Err(list.key_error("the key has no role", "give it `run`, `review`, `admin` or `call`"));
        }
        let tenant = table.optional("tenant", name)?.unwrap_or(DEFAULT_TENANT.into());
        let groups = table.optional("groups", group_list)?.unwrap_or_default();
        let id = format!("declared:{}", place.entry.text()?);
        let key = Some(Arc::new(SignInKey { id, made_by: None, counts_as: Vec::new() }));
        let caller = Caller { tenant, principal, groups, roles, key };
        let is_trusted_key_maker = table.optional(TRUSTED, Entry::flag)?.unwrap_or(false);
        if let Some(entry) = table.get(TRUSTED).filter(|_| is_trusted_key_maker && !caller.has(Role::Admin)) {
            return Err(entry.key_error("only an administrator makes keys", "give it the role `admin`"));
        }
        keys.push(DeclaredKey { digest, is_short, caller, is_trusted_key_maker });
    }
    Ok(keys)
}

fn checked_secret(secret: String) -> Result<String, Diagnostic> {
    if secret.len() < MIN_SECRET_BYTES || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
        let problem = format!("a secret needs at least {MIN_SECRET_BYTES} ASCII characters, and no spaces");
        return Err(Diagnostic::new(problem, "make one with `openssl rand -hex 24`"));
    }
    Ok(secret)
}

fn oidc(
    table: &Table<'_>,
    has_gateways: bool,
    environment: Environment<'_>,
) -> Result<OidcSettings, ConfigError> {
    table.allow_only(&[
        "issuer",
        "audience",
        "client_id",
        "client_secret_env",
        "client_secret_file",
        "scopes",
        "principal_claim",
        "require_verified_email",
        "groups_claim",
        "tenant_claim",
        "roles",
    ])?;
    let issuer = table.required("issuer", r#""https://id.example.com""#)?.parse(issuer)?;
    let audiences = table.optional("audience", name_list)?.unwrap_or_default();
    let client = client(table, environment)?;
    if audiences.is_empty() && client.is_none() && !has_gateways {
        let fix = "add `audience` for bearer tokens, `client_id` for the console, or both";
        return Err(table.error("nobody could sign in through this provider", fix));
    }
    let mapping = table.required("roles", r#"{ run = ["*"], admin = ["operators"] }"#)?.table()?;
    mapping.allow_only(&ROLES.iter().map(|&(key, _)| key).collect::<Vec<_>>())?;
    let roles = ROLES.iter().filter_map(|&(key, role)| Some((role, mapping.get(key)?)));
    let roles = roles.map(|(role, groups)| Ok((role, group_list(groups)?)));
    let requires_verified_email = table.optional("require_verified_email", Entry::flag)?;
    // Entra ID verifies no address, and warns against taking one for an identity.
    let usual_claim = if is_entra_id(&issuer) && requires_verified_email.is_none() { "oid" } else { "email" };
    Ok(OidcSettings {
        issuer,
        audiences,
        client,
        principal_claim: table.optional("principal_claim", name)?.unwrap_or(usual_claim.into()),
        requires_verified_email: requires_verified_email.unwrap_or(true),
        groups_claim: table.optional("groups_claim", name)?.unwrap_or("groups".into()),
        tenant_claim: table.optional("tenant_claim", name)?,
        roles: roles.collect::<Result<_, ConfigError>>()?,
    })
}

fn is_entra_id(issuer: &str) -> bool {
    let hosts = ["login.microsoftonline.com", "login.microsoftonline.us", "sts.windows.net"];
    hosts.iter().any(|host| issuer.starts_with(&format!("https://{host}/")))
}

fn client(table: &Table<'_>, environment: Environment<'_>) -> Result<Option<OidcClient>, ConfigError> {
    let Some(id) = table.optional("client_id", name)? else {
        return match ["client_secret_env", "client_secret_file", "scopes"]
            .iter()
            .find_map(|key| table.get(key))
        {
            Some(stray) => Err(stray.key_error("this is for the console's sign-in", "add `client_id`")),
            None => Ok(None),
        };
    };
    let secret = Secret::optional(table, "client_secret", environment, Ok)?;
    let mut scopes = table.optional("scopes", name_list)?.unwrap_or(DEFAULT_SCOPES.map(String::from).into());
    if !scopes.iter().any(|scope| scope == "openid") {
        scopes.insert(0, "openid".into());
    }
    Ok(Some(OidcClient { id, secret: secret.map(Into::into), scope: scopes.join(" ") }))
}

fn issuer(text: &str) -> Result<String, Diagnostic> {
    let url = values::http_url(text)?;
    if url.scheme() != "https" && !is_loopback(&url) {
        return Err(Diagnostic::new("the provider's keys could be swapped on the way", "use https"));
    }
    if url.query().is_some() || url.fragment().is_some() || url.authority().contains('@') {
        let fix = "write it as the `iss` claim of a token has it";
        return Err(Diagnostic::new("an issuer has no query, fragment or user name", fix));
    }
    Ok(text.into())
}

fn allowed_url(text: &str) -> Result<AllowedUrl, Diagnostic> {
    let fix = r#"write it like "https://tools.example.com/mcp" or "https://tools.example.com/*""#;
    AllowedUrl::new(values::http_url(text)?).map_err(|problem| Diagnostic::new(problem, fix))
}

pub(super) fn name(entry: &Entry<'_>) -> Result<String, ConfigError> {
    entry.parse(|text| names::check(text).map(|()| text.into()).map_err(misnamed))
}

fn name_list(entry: &Entry<'_>) -> Result<Vec<String>, ConfigError> {
    entry.one_or_many().iter().map(name).collect()
}

pub(super) fn normalised_name(entry: &Entry<'_>) -> Result<String, ConfigError> {
    entry.parse(|text| names::read(text).map_err(misnamed))
}

pub(super) fn group_list(entry: &Entry<'_>) -> Result<Vec<String>, ConfigError> {
    entry.one_or_many().iter().map(normalised_name).collect()
}

pub(super) fn misnamed(problem: &str) -> Diagnostic {
    Diagnostic::new(format!("this name {problem}"), "use 1 to 256 bytes of visible text")
}
