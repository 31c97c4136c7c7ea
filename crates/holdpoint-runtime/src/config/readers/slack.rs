//! The `[slack]` table.

use secrecy::SecretString;
use url::Url;

use super::auth::{group_list, name, normalised_name};
use crate::base::caller::{Caller, DEFAULT_TENANT, Role};
use crate::base::outbound::is_loopback;
use crate::config::settings::auth::AuthSettings;
use crate::config::settings::slack::{SlackApp, SlackPerson};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Environment, Secret, Table, values};

const DEFAULT_API_URL: &str = "https://slack.com/api";

pub(super) fn read(
    entry: &Entry<'_>,
    auth: &AuthSettings,
    environment: Environment<'_>,
) -> Result<SlackApp, ConfigError> {
    let table = entry.table()?;
    let tokens = ["bot_token_env", "bot_token_file", "app_token_env", "app_token_file"];
    let others = ["signing_secret_env", "signing_secret_file", "team", "api_url", "people"];
    table.allow_only(&[&tokens[..], &others].concat())?;
    let people = people(&table, auth)?;
    let team = table.required("team", r#""T0123ABCD""#)?.parse(|text| {
        id(text, &['T'], "in a browser, Slack's address has it after `/client/`, as in T0123ABCD")
    })?;
    let bot_token = Secret::required(&table, "bot_token", "SLACK_BOT_TOKEN")?
        .parse(environment, |text| token(text, "xoxb-", "the Bot User OAuth Token"))?;
    let app_token = Secret::optional(&table, "app_token", environment, |text| {
        token(text, "xapp-", "an app-level token")
    })?;
    let signing_secret = Secret::optional(&table, "signing_secret", environment, signing_secret)?;
    if app_token.is_none() && signing_secret.is_none() {
        let fix = "add `app_token_env` for Socket Mode, or `signing_secret_env` for HTTP";
        return Err(table.error("no click on a button could reach Holdpoint", fix));
    }
    let api_url = table.parse("api_url", api_url)?;
    let api_url = api_url.unwrap_or_else(|| DEFAULT_API_URL.parse().expect("it is a URL"));
    Ok(SlackApp { team, api_url, bot_token, signing_secret, app_token, people })
}

/// One of Slack's ids, which begins with a letter that says what it is of.
pub(super) fn id(text: &str, initials: &[char], fix: &str) -> Result<String, Diagnostic> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    if is_plain && text.len() > 1 && text.starts_with(initials) {
        Ok(text.into())
    } else {
        Err(Diagnostic::new("this must be Slack's id, and not a name", fix))
    }
}

fn token(text: String, prefix: &str, what: &str) -> Result<SecretString, Diagnostic> {
    if text.starts_with(prefix) && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(text.into());
    }
    let problem = format!("the token must begin with `{prefix}`, and have no spaces");
    Err(Diagnostic::new(problem, format!("copy {what} from the app's settings in Slack")))
}

fn signing_secret(text: String) -> Result<SecretString, Diagnostic> {
    if text.len() >= 32 && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(text.into());
    }
    let fix = "copy the Signing Secret from the app's Basic Information in Slack";
    Err(Diagnostic::new("a signing secret has at least 32 letters and digits, and nothing else", fix))
}

fn api_url(text: &str) -> Result<Url, Diagnostic> {
    let url = values::http_url(text)?;
    if url.scheme() != "https" && !is_loopback(&url) {
        return Err(Diagnostic::new("the tokens could be read on the way", "use https"));
    }
    Ok(url)
}

fn people(slack: &Table<'_>, auth: &AuthSettings) -> Result<Vec<SlackPerson>, ConfigError> {
    let mut people = Vec::<SlackPerson>::new();
    for element in slack.elements("people", "[[slack.people]]")? {
        let table = element.table()?;
        table.allow_only(&["email", "principal", "groups", "tenant"])?;
        let entry = table.required("email", r#""ann@example.com""#)?;
        let email = normalised_name(entry)?;
        if !email.contains('@') {
            return Err(entry.error("this is no e-mail address", "write the one in their Slack profile"));
        }
        let principal = table.optional("principal", normalised_name)?;
        if principal.is_none() && auth.oidc.as_ref().is_some_and(|oidc| oidc.principal_claim != "email") {
            let problem = "`[auth.oidc]` does not name people by e-mail, so this person would have two votes";
            return Err(table.error(problem, "add `principal`, with the name that the provider gives them"));
        }
        let tenant = table.optional("tenant", name)?.unwrap_or(DEFAULT_TENANT.into());
        if people.iter().any(|person| person.email == email && person.caller.tenant == tenant) {
            return Err(entry.error("an earlier entry has the same address and tenant", "remove one"));
        }
        let groups = table.optional("groups", group_list)?.unwrap_or_default();
        let principal = principal.unwrap_or_else(|| email.clone());
        let caller = Caller { tenant, principal, groups, roles: vec![Role::Review], key: None };
        people.push(SlackPerson { email, caller });
    }
    Ok(people)
}
