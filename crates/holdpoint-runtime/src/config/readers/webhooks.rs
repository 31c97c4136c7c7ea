//! The `[webhooks]` tables.

use std::sync::Arc;
use std::time::Duration;

use holdpoint_core::{Rule, RuleEffect, Subject};
use secrecy::SecretSlice;
use url::Url;

use super::{auth, slack};
use crate::base::caller::DEFAULT_TENANT;
use crate::config::settings::auth::AuthSettings;
use crate::config::settings::slack::SlackApp;
use crate::config::settings::webhooks::{
    CHECKPOINT, CLOSED, ESCALATED, Format, OPENED, REMINDED, Selection, SlackChannel, Webhook,
};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Environment, Secret, Table, values};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
const HOUR: u64 = 3600;
/// About three days in all, so that an endpoint may be down over a weekend.
const DEFAULT_RETRY_SECONDS: [u64; 10] =
    [5, 60, 300, 1800, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR];

const FORMATS: &[(&str, Format)] =
    &[("standard", Format::Standard), ("slack", Format::Slack), ("slack_app", Format::SlackApp)];

const SECRET_KEYS: [&str; 4] = ["url_env", "url_file", "secret_env", "secret_file"];

const NAME_TENANTS: &str = r#"write `tenants = ["NAME"]`, or `tenants = ["*"]` to send it every tenant's"#;

pub(super) fn read(
    root: &Table<'_>,
    rules: &[Rule],
    auth: &AuthSettings,
    app: Option<&Arc<SlackApp>>,
    environment: Environment<'_>,
) -> Result<Vec<Webhook>, ConfigError> {
    let read = |entry| webhook(entry, rules, auth, app, environment);
    root.table("webhooks")?.entries().iter().map(read).collect()
}

fn webhook(
    entry: &Entry<'_>,
    rules: &[Rule],
    auth: &AuthSettings,
    app: Option<&Arc<SlackApp>>,
    environment: Environment<'_>,
) -> Result<Webhook, ConfigError> {
    let table = entry.table()?;
    let routing = ["events", "rules", "kinds", "tenants"];
    table.allow_only(
        &[&["url", "format", "channel", "timeout", "retry_after"][..], &SECRET_KEYS, &routing].concat(),
    )?;
    let format = table.choice("format", FORMATS)?.unwrap_or(Format::Standard);
    if format == Format::Slack && auth.public_url.is_none() {
        let fix = r#"under `[server]`, add a line such as `public_url = "https://holdpoint.example.com"`"#;
        return Err(table.error("a Slack message links to its hold, but `server.public_url` is not set", fix));
    }
    let channel = channel(&table, format, app)?;
    let events: &[_] = match format {
        Format::Standard => &[OPENED, REMINDED, ESCALATED, CLOSED, CHECKPOINT],
        Format::Slack => &[OPENED, REMINDED, ESCALATED, CLOSED],
        // It always updates a message when its hold closes.
        Format::SlackApp => &[OPENED, REMINDED, ESCALATED],
    };
    let retry_after = table.optional("retry_after", |list| {
        let waits = list.elements(r#"retry_after = ["5s", "5m", "2h"]"#)?;
        waits.iter().map(|wait| wait.parse(values::duration)).collect()
    })?;
    Ok(Webhook {
        name: entry.name()?,
        url: channel
            .as_ref()
            .map_or_else(|| url(&table, format, environment), |to| Ok(to.app.api_url.clone()))?,
        channel,
        format,
        keys: keys(&table, format, environment)?,
        events: selection(&table, "events", |entry| one_of(entry, events))?,
        rules: selection(&table, "rules", |entry| rule(entry, rules))?,
        kinds: selection(&table, "kinds", |entry| one_of(entry, &Subject::KINDS))?,
        tenants: tenants(&table, auth)?,
        timeout: table.parse("timeout", values::duration)?.unwrap_or(DEFAULT_TIMEOUT),
        retry_after: retry_after.unwrap_or_else(|| DEFAULT_RETRY_SECONDS.map(Duration::from_secs).into()),
    })
}

fn channel(
    table: &Table<'_>,
    format: Format,
    app: Option<&Arc<SlackApp>>,
) -> Result<Option<SlackChannel>, ConfigError> {
    if format != Format::SlackApp {
        let stray = |entry: &Entry<'_>| {
            entry.key_error("only the Slack app has a channel", r#"set `format = "slack_app"`"#)
        };
        return table.get("channel").map(stray).map_or(Ok(None), Err);
    }
    if let Some(stray) = SECRET_KEYS.iter().chain(&["url"]).find_map(|key| table.get(key)) {
        return Err(
            stray.key_error("the Slack app has its address and secrets in `[slack]`", "remove this line")
        );
    }
    let app =
        app.ok_or_else(|| table.error("there is no Slack app to post with", "add a `[slack]` table"))?;
    let fix = "in Slack, the channel's details end with it, as in C0123ABCD";
    let id = table.required("channel", r#""C0123ABCD""#)?.parse(|text| slack::id(text, &['C', 'G'], fix))?;
    Ok(Some(SlackChannel { id, app: app.clone() }))
}

fn url(table: &Table<'_>, format: Format, environment: Environment<'_>) -> Result<Url, ConfigError> {
    match (table.get("url"), Secret::find(table, "url")?, format) {
        (Some(url), Some(secret), _) => {
            Err(url.key_error(format!("both `url` and `{}` are set", secret.entry.key), "remove one"))
        }
        (Some(url), None, Format::Slack) => Err(url.key_error(
            "a Slack URL is a secret, since anyone who has it can post",
            "put it in an environment variable, and name that with `url_env`",
        )),
        (_, None, Format::Standard) => {
            table.required("url", r#""https://example.com/hooks/holdpoint""#)?.parse(values::http_url)
        }
        _ => Secret::required(table, "url", "SLACK_WEBHOOK_URL")?
            .parse(environment, |url| values::http_url(&url)),
    }
}

fn keys(
    table: &Table<'_>,
    format: Format,
    environment: Environment<'_>,
) -> Result<Vec<SecretSlice<u8>>, ConfigError> {
    if format != Format::Standard && Secret::find(table, "secret")?.is_none() {
        return Ok(Vec::new());
    }
    let list = Secret::required(table, "secret", "WEBHOOK_SECRET")?;
    let names = some_of(&list.entry, "name a variable or a file")?;
    names.into_iter().map(|name| list.element(name).parse(environment, |secret| key(&secret))).collect()
}

fn key(secret: &str) -> Result<SecretSlice<u8>, Diagnostic> {
    let key =
        secret.strip_prefix("whsec_").and_then(|text| data_encoding::BASE64.decode(text.as_bytes()).ok());
    key.filter(|key| (24..=64).contains(&key.len())).map(SecretSlice::from).ok_or_else(|| {
        Diagnostic::new(
            "the secret must be `whsec_` and then 24 to 64 bytes in base64",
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
    let can_ask = |rule: &&Rule| rule.effect == RuleEffect::Ask || !rule.is_last();
    let labels: Vec<_> = rules.iter().filter(can_ask).map(Rule::label).collect();
    if labels.is_empty() {
        return Err(entry.public_error("no rule asks for approval", "add one that has this `name`"));
    }
    one_of(entry, &labels.iter().map(String::as_str).collect::<Vec<_>>())
}
