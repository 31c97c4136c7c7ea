//! The `[webhooks]` tables.

use std::time::Duration;

use holdpoint_core::{Rule, RuleEffect, Subject};
use secrecy::SecretSlice;
use url::Url;

use super::auth;
use crate::base::caller::DEFAULT_TENANT;
use crate::config::settings::auth::AuthSettings;
use crate::config::settings::webhooks::{CLOSED, Format, OPENED, Selection, Webhook};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Environment, Table, values};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const HOUR: u64 = 3600;
/// About three days in all, so that an endpoint may be down over a weekend.
const DEFAULT_RETRY_SECONDS: [u64; 10] =
    [5, 60, 300, 1800, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR];

const FORMATS: &[(&str, Format)] = &[("standard", Format::Standard), ("slack", Format::Slack)];

const NAME_TENANTS: &str = r#"write `tenants = ["NAME"]`, or `tenants = ["*"]` to send it every tenant's"#;

pub(super) fn read(
    root: &Table<'_>,
    rules: &[Rule],
    auth: &AuthSettings,
    environment: Environment<'_>,
) -> Result<Vec<Webhook>, ConfigError> {
    let read = |entry| webhook(entry, rules, auth, environment);
    root.table("webhooks")?.entries().iter().map(read).collect()
}

fn webhook(
    entry: &Entry<'_>,
    rules: &[Rule],
    auth: &AuthSettings,
    environment: Environment<'_>,
) -> Result<Webhook, ConfigError> {
    let table = entry.table()?;
    let routing = ["events", "rules", "kinds", "tenants"];
    table.allow_only(
        &[&["url", "url_env", "secret_env", "format", "timeout", "retry_after"], &routing[..]].concat(),
    )?;
    let format = table.choice("format", FORMATS)?.unwrap_or(Format::Standard);
    if format == Format::Slack && auth.public_url.is_none() {
        let fix = r#"under `[server]`, add a line such as `public_url = "https://holdpoint.example.com"`"#;
        return Err(table.error("a Slack message links to its hold, but `server.public_url` is not set", fix));
    }
    let retry_after = table.optional("retry_after", |list| {
        let waits = list.elements(r#"retry_after = ["5s", "5m", "2h"]"#)?;
        waits.iter().map(|wait| wait.parse(values::duration)).collect()
    })?;
    Ok(Webhook {
        name: entry.name()?,
        url: url(&table, format, environment)?,
        format,
        keys: keys(&table, format, environment)?,
        events: selection(&table, "events", |entry| one_of(entry, &[OPENED, CLOSED]))?,
        rules: selection(&table, "rules", |entry| rule(entry, rules))?,
        kinds: selection(&table, "kinds", |entry| one_of(entry, &Subject::KINDS))?,
        tenants: tenants(&table, auth)?,
        timeout: table.parse("timeout", values::duration)?.unwrap_or(DEFAULT_TIMEOUT),
        retry_after: retry_after.unwrap_or_else(|| DEFAULT_RETRY_SECONDS.map(Duration::from_secs).into()),
    })
}

fn url(table: &Table<'_>, format: Format, environment: Environment<'_>) -> Result<Url, ConfigError> {
    match (table.get("url"), table.get("url_env"), format) {
        (Some(url), Some(_), _) => Err(url.key_error("both `url` and `url_env` are set", "remove one")),
        (Some(url), None, Format::Slack) => Err(url.key_error(
            "a Slack URL is a secret, since anyone who has it can post",
            "put it in an environment variable, and name that with `url_env`",
        )),
        (_, None, Format::Standard) => {
            table.required("url", r#""https://example.com/hooks/holdpoint""#)?.parse(values::http_url)
        }
        _ => table
            .required("url_env", r#""SLACK_WEBHOOK_URL""#)?
            .parse(|name| values::http_url(&values::variable(name, environment)?)),
    }
}

fn keys(
    table: &Table<'_>,
    format: Format,
    environment: Environment<'_>,
) -> Result<Vec<SecretSlice<u8>>, ConfigError> {
    if format == Format::Slack && table.get("secret_env").is_none() {
        return Ok(Vec::new());
    }
    let names = some_of(table.required("secret_env", r#""WEBHOOK_SECRET""#)?, "name a variable")?;
    names.iter().map(|entry| entry.parse(|name| key(&values::variable(name, environment)?))).collect()
}

fn key(secret: &str) -> Result<SecretSlice<u8>, Diagnostic> {
    let key =
        secret.strip_prefix("whsec_").and_then(|text| data_encoding::BASE64.decode(text.as_bytes()).ok());
    key.filter(|key| (24..=64).contains(&key.len())).map(SecretSlice::from).ok_or_else(|| {
        Diagnostic::new(
            "the variable must hold `whsec_` and then 24 to 64 bytes in base64",
            "make a secret with `echo whsec_$(openssl rand -base64 32)`",
        )
    })
}

/// A message has the call's arguments, so no tenant's go anywhere unless the file says so.
fn tenants(table: &Table<'_>, auth: &AuthSettings) -> Result<Selection, ConfigError> {
    let names = match table.get("tenants") {
        Some(list) => some_of(list, NAME_TENANTS)?.iter().map(auth::name).collect::<Result<_, _>>()?,
        None if auth.has_other_tenants() => {
            let problem = "`[auth]` has tenants other than `default`, and this webhook does not say whose holds it may read";
            return Err(table.error(problem, NAME_TENANTS));
        }
        None => vec![DEFAULT_TENANT.into()],
    };
    Ok(Selection(Some(names).filter(|names| !names.iter().any(|name| name == "*"))))
}

fn selection(
    table: &Table<'_>,
    key: &str,
    read: impl Fn(&Entry<'_>) -> Result<String, ConfigError>,
) -> Result<Selection, ConfigError> {
    let fix = "name one, or remove the key to take them all";
    table.optional(key, |list| some_of(list, fix)?.iter().map(read).collect()).map(Selection)
}

fn some_of<'a>(list: &Entry<'a>, fix: &str) -> Result<Vec<Entry<'a>>, ConfigError> {
    let entries = list.one_or_many();
    if entries.is_empty() {
        Err(list.key_error(format!("`{}` is empty", list.key), fix))
    } else {
        Ok(entries)
    }
}

fn one_of(entry: &Entry<'_>, names: &[&str]) -> Result<String, ConfigError> {
    entry.choice(&names.iter().map(|&name| (name, name)).collect::<Vec<_>>()).map(String::from)
}

/// A misspelt name would silently tell nobody.
fn rule(entry: &Entry<'_>, rules: &[Rule]) -> Result<String, ConfigError> {
    // An `allow` rule whose condition fails to evaluate asks too.
    let can_ask = |rule: &&Rule| rule.effect == RuleEffect::Ask || rule.when.is_some();
    let labels: Vec<_> = rules.iter().filter(can_ask).map(Rule::label).collect();
    if labels.is_empty() {
        return Err(entry.public_error("no rule asks for approval", "add one that has this `name`"));
    }
    one_of(entry, &labels.iter().map(String::as_str).collect::<Vec<_>>())
}
