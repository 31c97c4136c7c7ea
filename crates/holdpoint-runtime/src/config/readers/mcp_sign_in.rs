//! The `[mcp.NAME.sign_in]` tables, which most servers do without.

use crate::config::settings::mcp::{SignInSettings, Target};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Environment, Secret, values};

const KEYS: &[&str] =
    &["client_id", "client_secret_env", "client_secret_file", "issuer", "client_metadata_url", "scope"];

/// Gives `None` for a child process, and for a server that has other credentials.
pub(super) fn read(
    server: &str,
    target: &Target,
    entry: Option<&Entry<'_>>,
    environment: Environment<'_>,
) -> Result<Option<SignInSettings>, ConfigError> {
    let (url, headers) = match target {
        Target::Http { url, headers, oauth: None } if !Target::sets_authorization(url, headers) => {
            (url.clone(), headers.clone())
        }
        _ => {
            let problem =
                "`sign_in` does not go with `oauth`, an `Authorization` header or a user in the URL";
            return entry
                .map_or(Ok(None), |entry| Err(entry.key_error(problem, "keep only one way to sign in")));
        }
    };
    let (client_id, client_secret, issuer, client_metadata_url, scopes) = Default::default();
    let mut settings = SignInSettings {
        server: server.into(),
        identity: target.identity(),
        url,
        headers,
        client_id,
        client_secret,
        issuer,
        client_metadata_url,
        scopes,
    };
    let Some(entry) = entry else { return Ok(Some(settings)) };
    let table = entry.table()?;
    table.allow_only(KEYS)?;
    if let Some(secret) = Secret::find(&table, "client_secret")? {
        table.required("client_id", r#""holdpoint""#)?;
        // Otherwise the MCP server could choose who is sent the secret.
        table.required("issuer", r#""https://login.example""#)?;
        settings.client_secret = Some(secret.parse(environment, Ok)?.into());
    }
    if let Some(document) = table.get("client_metadata_url").filter(|_| table.get("client_id").is_some()) {
        return Err(document.key_error("`client_metadata_url` does not go with `client_id`", "remove one"));
    }
    settings.client_id = table.optional("client_id", Entry::string)?;
    // Both are compared as they are written.
    settings.issuer = table.parse("issuer", |text| values::http_url(text).map(|_| text.trim().into()))?;
    settings.client_metadata_url = table.parse("client_metadata_url", document_url)?;
    let scope = table.optional("scope", Entry::string)?.unwrap_or_default();
    settings.scopes = scope.split_whitespace().map(String::from).collect();
    Ok(Some(settings))
}

fn document_url(text: &str) -> Result<String, Diagnostic> {
    let url = values::http_url(text)?;
    if url.scheme() == "https" && url.path() != "/" && url.username().is_empty() {
        return Ok(text.trim().into());
    }
    let fix = r#"write it like "https://holdpoint.example/auth/mcp/bank/client.json""#;
    Err(Diagnostic::new("a client's metadata needs an https URL with a path, and without a user", fix))
}
