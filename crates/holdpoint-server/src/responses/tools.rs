//! The `tools` of a request.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use axum::http::header::{AUTHORIZATION, HOST};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use futures_util::future::try_join_all;
use holdpoint_core::{CLIENT_LABEL, Host, Schema, Tool, ToolSpec, is_redacted};
use holdpoint_runtime::engine::{RequestedServer, Scope, add_requested};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::custom::Format;
use super::hosted::HostedTool;
use super::ogx::ProviderData;
use super::{ids, weight};
use crate::error::ApiError;
use crate::extract::{read, read_list, read_object, read_type};
use crate::upload::BodyCharge;

/// Each is connected to at once, so their number is bounded.
const MAX_SERVERS: usize = 32;
/// Each of a server's tools has a copy of its label and its public URL.
const MAX_NAME_BYTES: usize = 2 << 10;

#[derive(Default)]
pub(super) struct Tools {
    /// Those that the client runs.
    functions: Vec<Tool>,
    servers: Vec<Server>,
    pub(super) hosted: Vec<HostedTool>,
    names: HashSet<(&'static str, String)>,
    /// The definitions less their secrets, for the response to show.
    pub(super) echo: Vec<Value>,
}

struct Server {
    address: RequestedServer,
    allowed: Option<Filter>,
    approval: Approval,
}

#[derive(Deserialize)]
struct FunctionFields {
    name: String,
    description: Option<String>,
    parameters: Option<serde_json::Map<String, Value>>,
    strict: Option<bool>,
}

#[derive(Deserialize)]
struct Namespace<'a> {
    name: &'a str,
    description: Option<&'a str>,
}

#[derive(Deserialize)]
struct ServerFields<'a> {
    server_label: &'a str,
    server_url: &'a str,
    server_description: Option<&'a str>,
}

/// Picks tools. Where both fields are given, a tool must meet both.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Filter {
    tool_names: Option<Vec<String>>,
    read_only: Option<bool>,
}

enum Approval {
    Never,
    /// Every tool but those that `never` picks and `always` does not.
    Unless {
        never: Option<Filter>,
        always: Option<Filter>,
    },
}

impl Tools {
    pub(super) fn read(tools: &Value, secrets: &ProviderData) -> Result<Self, ApiError> {
        let mut all = Self::default();
        for (index, tool) in read_list(tools, "tools")?.iter().enumerate() {
            let at = format_args!("tools[{index}]");
            match read_type(tool, at)? {
                Some("function" | "custom") => all.add_function(tool, None, &at)?,
                Some("namespace") => all.add_namespace(tool, &at)?,
                Some("mcp") => all.add_server(tool, secrets, &at)?,
                Some(kind) => all.hosted.push(HostedTool::read(kind, tool, &at)?),
                None => return Err(ApiError::missing(format_args!("{at}.type"))),
            }
        }
        Ok(all)
    }

    pub(super) fn servers(&self) -> impl Iterator<Item = &RequestedServer> {
        self.servers.iter().map(|server| &server.address)
    }

    /// Lists the servers, and adds the request's tools to an agent's.
    pub(super) async fn add_to(
        &self,
        own: &mut Vec<Tool>,
        scope: &Scope,
        memory: &BodyCharge,
    ) -> Result<(), ApiError> {
        // All are checked before any is contacted.
        for server in self.servers() {
            scope.catalog().admit(server).map_err(|problem| {
                ApiError::new(StatusCode::FORBIDDEN, problem).param("tools").code("mcp_server_not_allowed")
            })?;
        }
        let listings = self.servers.iter().map(|server| async move {
            let mut tools = scope.catalog().tools_of(scope.tenant(), &server.address).await?;
            tools.retain(|tool| server.allowed.as_ref().is_none_or(|filter| filter.picks(&tool.spec)));
            memory.add_weight(weight::of_listed(&tools)).map(|()| tools)
        });
        for (server, mut tools) in self.servers.iter().zip(try_join_all(listings).await?) {
            for tool in &mut tools {
                tool.require_approval = server.approval.applies_to(&tool.spec);
            }
            add_requested(own, tools, &scope.config().policy);
        }
        own.extend(self.functions.iter().cloned());
        Ok(())
    }

    /// Keeps a name from being used twice for the same `key`.
    fn claim(&mut self, key: &'static str, name: &str, at: &dyn Display) -> Result<(), ApiError> {
        let invalid = |problem: &dyn Display| Err(ApiError::invalid(format_args!("{at}.{key}"), problem));
        match name {
            "" => invalid(&"this may not be empty"),
            _ if !self.names.insert((key, name.into())) => invalid(&format_args!("{name:?} is used twice")),
            _ => Ok(()),
        }
    }

    fn add_namespace(&mut self, tool: &Value, at: &dyn Display) -> Result<(), ApiError> {
        let namespace: Namespace<'_> = read(tool, at)?;
        check_name(namespace.name, at)?;
        for (index, tool) in read_list(&tool["tools"], format_args!("{at}.tools"))?.iter().enumerate() {
            let at = format_args!("{at}.tools[{index}]");
            if !matches!(read_type(tool, at)?, Some("function" | "custom")) {
                return Err(ApiError::unsupported(
                    format_args!("{at}.type"),
                    "anything but functions and custom tools in a namespace",
                ));
            }
            self.add_function(tool, Some(&namespace), &at)?;
        }
        Ok(())
    }

    fn add_function(
        &mut self,
        tool: &Value,
        namespace: Option<&Namespace<'_>>,
        at: &dyn Display,
    ) -> Result<(), ApiError> {
        let FunctionFields { name, mut description, parameters, strict } = read(tool, at)?;
        check_name(&name, at)?;
        let is_custom = tool["type"] == "custom";
        let (mut echo, schema) = if is_custom {
            let format = Format::read(&tool["format"], format_args!("{at}.format"))?;
            (json!({ "type": "custom", "format": format }), format.schema())
        } else {
            let echo = json!({ "type": "function", "parameters": parameters, "strict": strict });
            (echo, parameters.map_or_else(|| json!({ "type": "object", "properties": {} }), Value::Object))
        };
        (echo["name"], echo["description"]) = (json!(name), json!(description));
        let name = ids::qualify(namespace.map(|namespace| namespace.name), &name);
        self.claim("name", &name, at)?;
        // Neither providers nor Open Responses know namespaces, so each function carries its own.
        if let Some(namespace) = namespace {
            echo["namespace"] = namespace.name.into();
            let parts = namespace.description.map(String::from).into_iter().chain(description);
            description = parts.reduce(|shared, own| format!("{shared}\n\n{own}"));
        }
        self.echo.push(echo);
        let spec = ToolSpec { name, description, schema: Schema::new(schema), annotations: None, strict };
        self.functions.push(Tool { is_custom, ..Tool::new(CLIENT_LABEL, Host::Client, Arc::new(spec)) });
        Ok(())
    }

    fn add_server(&mut self, tool: &Value, secrets: &ProviderData, at: &dyn Display) -> Result<(), ApiError> {
        if self.servers.len() == MAX_SERVERS {
            return Err(ApiError::invalid(
                at,
                format_args!("a request may name at most {MAX_SERVERS} MCP servers"),
            ));
        }
        if let Some(key) = ["connector_id", "tunnel_id"].into_iter().find(|key| !tool[key].is_null()) {
            return Err(ApiError::unsupported(
                format_args!("{at}.{key}"),
                "OpenAI's connectors; give a `server_url`",
            ));
        }
        let ServerFields { server_label, server_url, server_description } = read(tool, at)?;
        let url = Url::parse(server_url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| {
            ApiError::invalid(format_args!("{at}.server_url"), "expected an http or https URL")
        })?;
        if is_redacted(&url) {
            let problem = "this is a redacted URL, as a response shows it; send the whole URL";
            return Err(ApiError::invalid(format_args!("{at}.server_url"), problem));
        }
        self.claim("server_label", server_label, at)?;
        let headers = read_headers(tool, secrets.headers_for(&url), at)?;
        let address = RequestedServer::new(server_label, url, headers);
        if server_label.len() + address.public_url().len() > MAX_NAME_BYTES {
            let problem =
                format!("its label and its URL, less the query, may have {MAX_NAME_BYTES} bytes together");
            return Err(ApiError::invalid(at, problem));
        }
        let allowed = Filter::read(&tool["allowed_tools"], &format_args!("{at}.allowed_tools"))?;
        let approval = Approval::read(&tool["require_approval"], &format_args!("{at}.require_approval"))?;
        self.echo.push(json!({
            "type": "mcp",
            "server_label": server_label,
            "server_url": address.public_url(),
            "server_description": server_description,
            "allowed_tools": tool["allowed_tools"],
            "require_approval": match &tool["require_approval"] {
                Value::Null => "always".into(),
                given => given.clone(),
            },
        }));
        self.servers.push(Server { address, allowed, approval });
        Ok(())
    }
}

fn check_name(name: &str, at: &dyn Display) -> Result<(), ApiError> {
    // A colon at either end would blur where a namespace stops.
    let problem = match name {
        "" => "this may not be empty",
        _ if name.contains(':') => "this may not contain a colon",
        _ => return Ok(()),
    };
    Err(ApiError::invalid(format_args!("{at}.name"), problem))
}

/// The tool's own headers replace those `inherited`. Its errors quote no value, since any may be a secret.
fn read_headers<'a>(
    tool: &Value,
    inherited: impl Iterator<Item = (&'a str, &'a str)>,
    at: &dyn Display,
) -> Result<HeaderMap, ApiError> {
    let invalid = |key: &str, problem| ApiError::invalid(format_args!("{at}.{key}"), problem);
    let given = Option::<BTreeMap<&str, &str>>::deserialize(&tool["headers"]);
    let given = given.map_err(|_| invalid("headers", "expected an object of strings"))?;
    let token = Option::<&str>::deserialize(&tool["authorization"]);
    let token =
        token.map_err(|_| invalid("authorization", "expected a string"))?.filter(|token| !token.is_empty());
    let bearer = token.map(|token| format!("Bearer {}", token.strip_prefix("Bearer ").unwrap_or(token)));
    let given = inherited
        .collect::<Vec<_>>()
        .into_iter()
        .chain(given.into_iter().flatten())
        .map(|(name, value)| ("headers", name, value));
    let mut headers = HeaderMap::new();
    for (key, name, value) in
        given.chain(bearer.as_deref().map(|value| ("authorization", AUTHORIZATION.as_str(), value)))
    {
        let name = HeaderName::try_from(name).map_err(|_| invalid(key, "a header's name is not valid"))?;
        // It would lead past the allow-list and the rules, to another server at the same address.
        if name == HOST {
            return Err(invalid(key, "`Host` follows from `server_url`, and cannot be set"));
        }
        let mut value =
            HeaderValue::try_from(value).map_err(|_| invalid(key, "a value has a control character"))?;
        value.set_sensitive(true);
        headers.try_insert(name, value).map_err(|_| invalid(key, "there are too many"))?;
    }
    Ok(headers)
}

impl Filter {
    /// Also takes a bare list of names.
    fn read(value: &Value, at: &dyn Display) -> Result<Option<Self>, ApiError> {
        match value {
            Value::Null => Ok(None),
            Value::Array(_) => Ok(Some(Self { tool_names: read(value, at)?, read_only: None })),
            _ => read_object(value, at),
        }
    }

    fn picks(&self, tool: &ToolSpec) -> bool {
        let is_read_only = tool.annotations.as_ref().is_some_and(|hints| hints["readOnlyHint"] == true);
        self.tool_names.as_ref().is_none_or(|names| names.contains(&tool.name))
            && self.read_only.is_none_or(|wanted| wanted == is_read_only)
    }
}

impl Approval {
    fn read(value: &Value, at: &dyn Display) -> Result<Self, ApiError> {
        // An empty filter names no tool. Read as "all", `{"never": {}}` would open every gate.
        let filter = |key| {
            let filter = Filter::read(&value[key], &format_args!("{at}.{key}"))?;
            Ok::<_, ApiError>(
                filter.filter(|filter| filter.tool_names.is_some() || filter.read_only.is_some()),
            )
        };
        match value {
            Value::String(word) if word == "never" => Ok(Self::Never),
            Value::String(word) if word == "always" => Ok(Self::Unless { never: None, always: None }),
            Value::Null => Ok(Self::Unless { never: None, always: None }),
            Value::Object(fields) if fields.keys().all(|key| key == "always" || key == "never") => {
                Ok(Self::Unless { never: filter("never")?, always: filter("always")? })
            }
            _ => Err(ApiError::invalid(
                at,
                r#"expected "always", "never", or an object with `always` and `never` filters"#,
            )),
        }
    }

    fn applies_to(&self, tool: &ToolSpec) -> bool {
        let picks = |filter: &Option<Filter>| filter.as_ref().is_some_and(|filter| filter.picks(tool));
        match self {
            Self::Never => false,
            Self::Unless { never, always } => picks(always) || !picks(never),
        }
    }
}
