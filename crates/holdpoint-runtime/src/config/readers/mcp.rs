//! The `[mcp]` tables.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use holdpoint_core::{
    Address, CLIENT_LABEL, OWN_LABELS, OnUnknown, PreviewOptions, Rule, ServerPolicy, SummaryTemplate,
    ToolOptions,
};
use http::HeaderMap;
use url::Url;

use super::mcp_file::{self, Imported};
use super::mcp_sign_in;
use crate::config::settings::References;
use crate::config::settings::mcp::{AuthMethod, ClientCredentials, SignInSettings, Target};
use crate::config::syntax::{ConfigError, Diagnostic, Entry, Environment, Location, Secret, Table, values};

const HTTP_KEYS: &[&str] = &["url", "headers", "headers_env", "headers_file", "oauth", "sign_in"];
const STDIO_KEYS: &[&str] = &["command", "args", "env", "cwd"];

/// How to reach each server, and what the policy needs to know of it.
#[derive(Default)]
pub(super) struct Servers {
    pub(super) targets: BTreeMap<String, Target>,
    pub(super) policies: BTreeMap<String, ServerPolicy>,
    pub(super) sign_ins: BTreeMap<String, Arc<SignInSettings>>,
}

pub(super) fn read(
    root: &Table<'_>,
    folder: &Path,
    environment: Environment<'_>,
    references: &mut References,
) -> Result<Servers, ConfigError> {
    let mut servers = Servers::default();
    for Imported { name, target, location } in mcp_file::read(root, folder, environment)? {
        claim(&name, location, references)?;
        servers.add(name, target, ServerPolicy::default(), None, environment)?;
    }
    for entry in root.table("mcp")?.entries() {
        let (name, table) = (entry.name()?, entry.table()?);
        let policy = policy(&name, &table)?;
        let only_adds =
            table.entries().iter().all(|entry| ["oauth", "sign_in", "tools", "trusted"].contains(&entry.key));
        let mut target = match servers.targets.remove(&name).filter(|_| only_adds) {
            Some(imported) => imported,
            None => {
                claim(&name, entry.key_location(), references)?;
                target(&table, folder, environment)?
            }
        };
        match (&mut target, table.get("oauth")) {
            (Target::Http { url, headers, oauth: place }, Some(entry)) => {
                *place = Some(oauth(entry, url, headers, environment)?);
            }
            (Target::Stdio { .. }, _) => refuse(&table, HTTP_KEYS, "command")?,
            (Target::Http { .. }, None) => {}
        }
        for tool in table.table("tools")?.entries() {
            references.tool_tables.push((name.clone(), tool.key.into(), tool.key_location()));
        }
        servers.add(name, target, policy, table.get("sign_in"), environment)?;
    }
    Ok(servers)
}

/// Reads no secret and no other file, so the servers of `[[mcp_files]]` have no address.
pub(super) fn read_policies(root: &Table<'_>) -> Result<BTreeMap<String, ServerPolicy>, ConfigError> {
    let read = |entry: &Entry<'_>| {
        let table = entry.table()?;
        let address = table.parse("url", values::http_url)?.as_ref().map(Address::of);
        Ok((entry.name()?, ServerPolicy { address, ..policy(entry.key, &table)? }))
    };
    root.table("mcp")?.entries().iter().map(read).collect()
}

/// All but the address.
fn policy(server: &str, table: &Table<'_>) -> Result<ServerPolicy, ConfigError> {
    table.allow_only(&[HTTP_KEYS, STDIO_KEYS, &["tools", "trusted"]].concat())?;
    let options = |tool: &Entry<'_>| Ok((tool.key.into(), tool_options(server, &tool.table()?)?));
    let tools = table.table("tools")?.entries().iter().map(options).collect::<Result<_, ConfigError>>()?;
    Ok(ServerPolicy {
        address: None,
        is_trusted: table.optional("trusted", Entry::flag)? == Some(true),
        tools,
    })
}

impl Servers {
    fn add(
        &mut self,
        name: String,
        target: Target,
        policy: ServerPolicy,
        sign_in: Option<&Entry<'_>>,
        environment: Environment<'_>,
    ) -> Result<(), ConfigError> {
        match mcp_sign_in::read(&name, &target, sign_in, environment)? {
            Some(settings) => self.sign_ins.insert(name.clone(), settings.into()),
            None => self.sign_ins.remove(&name),
        };
        let address = match &target {
            Target::Http { url, .. } => Some(Address::of(url)),
            Target::Stdio { .. } => None,
        };
        self.policies.insert(name.clone(), ServerPolicy { address, ..policy });
        self.targets.insert(name, target);
        Ok(())
    }
}

/// Takes a name for a server or a set of Rust tools.
pub(super) fn claim(name: &str, location: Location, references: &mut References) -> Result<(), ConfigError> {
    let problem = match references.servers.insert(name.into(), location.clone()) {
        Some(Location { file, line, .. }) => {
            format!("the server `{name}` is already defined, at {file}:{line}")
        }
        None if name.is_empty() => "a server needs a name".into(),
        None if name == CLIENT_LABEL => {
            "the name `client` is reserved for the functions that clients run themselves".into()
        }
        None if OWN_LABELS.contains(&name) => {
            format!("the name `{name}` is reserved for Holdpoint's own tools")
        }
        None => return Ok(()),
    };
    Err(Diagnostic::new(problem, "give this server another name").at(location).into())
}

fn target(table: &Table<'_>, folder: &Path, environment: Environment<'_>) -> Result<Target, ConfigError> {
    if let Some(url) = table.get("url") {
        refuse(table, STDIO_KEYS, "url")?;
        Ok(Target::Http {
            url: url.parse(values::http_url)?,
            headers: headers(table, environment)?,
            oauth: None,
        })
    } else if let Some(command) = table.get("command") {
        child_process(command, table, folder)
    } else {
        let fix = r#"add a line such as `url = "http://127.0.0.1:9000/mcp"` or `command = "npx"`"#;
        Err(table.error(values::NO_ADDRESS, fix))
    }
}

fn refuse(table: &Table<'_>, keys: &[&str], chosen: &str) -> Result<(), ConfigError> {
    let Some(stray) = keys.iter().find_map(|key| table.get(key)) else { return Ok(()) };
    Err(stray.key_error(
        format!("`{}` does not go with `{chosen}`", stray.key),
        "use either `url` with `headers`, `headers_env` and `oauth`, or `command` with `args`, `env` and `cwd`",
    ))
}

fn headers(table: &Table<'_>, environment: Environment<'_>) -> Result<HeaderMap, ConfigError> {
    let mut headers = HeaderMap::new();
    for entry in table.table("headers")?.entries() {
        entry.parse(|value| values::add_header(&mut headers, entry.key, value))?;
    }
    for secret in Secret::tables(table, "headers")? {
        secret.parse(environment, |value| values::add_header(&mut headers, secret.entry.key, &value))?;
    }
    Ok(headers)
}

fn oauth(
    entry: &Entry<'_>,
    url: &Url,
    headers: &HeaderMap,
    environment: Environment<'_>,
) -> Result<Arc<ClientCredentials>, ConfigError> {
    if Target::sets_authorization(url, headers) {
        let problem = "`oauth` does not go with an `Authorization` header, or with a user in the URL";
        return Err(entry.key_error(problem, "keep only one way to sign in"));
    }
    let table = entry.table()?;
    table.allow_only(&[
        "token_url",
        "client_id",
        "client_secret_env",
        "client_secret_file",
        "auth_method",
        "scope",
        "resource",
    ])?;
    let methods = [("client_secret_basic", AuthMethod::Basic), ("client_secret_post", AuthMethod::Post)];
    Ok(Arc::new(ClientCredentials {
        token_url: table
            .required("token_url", r#""https://login.example/token""#)?
            .parse(values::http_url)?,
        client_id: table.required("client_id", r#""holdpoint""#)?.string()?,
        client_secret: Secret::required(&table, "client_secret", "BANK_SECRET")?
            .parse(environment, Ok)?
            .into(),
        auth_method: table.choice("auth_method", &methods)?.unwrap_or(AuthMethod::Basic),
        scope: table.optional("scope", Entry::string)?.unwrap_or_default(),
        resource: table.optional("resource", Entry::string)?.unwrap_or_else(|| Target::resource(url)),
    }))
}

fn child_process(command: &Entry<'_>, table: &Table<'_>, folder: &Path) -> Result<Target, ConfigError> {
    let command = command.parse(values::program)?;
    let args = table.elements("args", r#"args = ["--root", "data"]"#)?;
    let mut env = BTreeMap::new();
    for entry in table.table("env")?.entries() {
        env.insert(entry.parse(|_| values::variable_name(entry.key))?, entry.string()?.into());
    }
    Ok(Target::Stdio {
        command,
        args: args.iter().map(Entry::string).collect::<Result<_, _>>()?,
        env,
        cwd: table.optional("cwd", Entry::text)?.map(|cwd| folder.join(cwd)),
    })
}

pub(super) fn tool_options(server: &str, table: &Table<'_>) -> Result<ToolOptions, ConfigError> {
    table.allow_only(&["timeout", "on_unknown", "bind", "preview", "summary"])?;
    let binding =
        |entry: &Entry<'_>| Ok((entry.key.into(), values::condition(entry, ToolOptions::VARIABLES)?));
    let choices =
        [("ask", OnUnknown::Ask), ("retry", OnUnknown::Retry), ("tell_model", OnUnknown::TellModel)];
    Ok(ToolOptions {
        timeout: table.parse("timeout", values::duration)?,
        on_unknown: table.choice("on_unknown", &choices)?,
        preview: table.optional("preview", |entry| preview(server, &entry.table()?))?,
        summary: table.parse("summary", summary)?,
        bind: table.table("bind")?.entries().iter().map(binding).collect::<Result<_, ConfigError>>()?,
    })
}

fn summary(text: &str) -> Result<SummaryTemplate, Diagnostic> {
    let fix =
        r#"put each argument's name in braces, as in "Pay {amount} to {to}", and double any other brace"#;
    SummaryTemplate::parse(text).map_err(|problem| Diagnostic::new(problem, fix))
}

fn preview(own_server: &str, table: &Table<'_>) -> Result<PreviewOptions, ConfigError> {
    table.allow_only(&["tool", "arguments", "recheck", "timeout"])?;
    let entry = table.required("tool", r#""quote""#)?;
    let name = entry.text()?.trim();
    let (server, tool) = name.split_once('/').unwrap_or((own_server, name));
    if server.is_empty() || tool.is_empty() {
        return Err(entry
            .public_error("this names no tool", r#"write "TOOL", or "SERVER/TOOL" for another server's"#));
    }
    let argument = |entry: &Entry<'_>| Ok((entry.key.into(), values::condition(entry, Rule::VARIABLES)?));
    Ok(PreviewOptions {
        server: server.into(),
        tool: tool.into(),
        arguments: table
            .optional("arguments", |entry| entry.table()?.entries().iter().map(argument).collect())?,
        recheck: table.optional("recheck", Entry::flag)? != Some(false),
        timeout: table.parse("timeout", values::duration)?.unwrap_or(PreviewOptions::DEFAULT_TIMEOUT),
    })
}
