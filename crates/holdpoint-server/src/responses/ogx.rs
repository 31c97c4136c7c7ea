//! What the clients of OGX, formerly Llama Stack, do differently.

use std::collections::BTreeMap;
use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::header::USER_AGENT;
use axum::http::request::Parts;
use holdpoint_core::weight;
use holdpoint_runtime::node::Runtime;
use serde::Deserialize;
use url::Url;

use crate::error::ApiError;

const VERSION_HEADERS: [&str; 2] = ["x-ogx-client-version", "x-llamastack-client-version"];
const USER_AGENTS: [&str; 2] = ["OgxClient/", "LlamaStackClient/"];
pub(super) const DATA_HEADERS: [&str; 2] = ["X-OGX-Provider-Data", "X-LlamaStack-Provider-Data"];

/// A head is not charged to the memory for bodies.
const MAX_DATA_WEIGHT: usize = 512 << 10;

/// Whose spelling a client reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    OpenAi,
    /// The `error` of an `mcp_call` is a string.
    Ogx,
}

impl FromRequestParts<Runtime> for Dialect {
    type Rejection = Infallible;

    async fn from_request_parts(Parts { headers, .. }: &mut Parts, _: &Runtime) -> Result<Self, Infallible> {
        let agent = headers.get(USER_AGENT).map_or(&[][..], |agent| agent.as_bytes());
        let is_ogx = VERSION_HEADERS.iter().any(|&name| headers.contains_key(name))
            || USER_AGENTS.iter().any(|name| agent.starts_with(name.as_bytes()));
        Ok(if is_ogx { Self::Ogx } else { Self::OpenAi })
    }
}

/// Secrets that come in a header. Those for model providers are ignored.
#[derive(Default, Deserialize)]
pub(super) struct ProviderData {
    /// Headers by the URL of the MCP server that they are for.
    mcp_headers: Option<BTreeMap<String, BTreeMap<String, String>>>,
}

impl ProviderData {
    /// Its error quotes nothing, since anything may be a secret.
    pub(super) fn read(headers: &HeaderMap) -> Result<Self, ApiError> {
        let Some((name, value)) = DATA_HEADERS.iter().find_map(|&name| Some((name, headers.get(name)?)))
        else {
            return Ok(Self::default());
        };
        if weight(value.as_bytes()) > MAX_DATA_WEIGHT {
            return Err(ApiError::invalid(name, "it has too many values"));
        }
        serde_json::from_slice(value.as_bytes()).map_err(|_| {
            ApiError::invalid(name, r#"expected JSON such as {"mcp_headers": {"URL": {"NAME": "VALUE"}}}"#)
        })
    }

    /// As in OGX, the query plays no part in the match.
    pub(super) fn headers_for(&self, server: &Url) -> impl Iterator<Item = (&str, &str)> {
        let is_for_server = |url: &str| {
            Url::parse(url).is_ok_and(|url| url.origin() == server.origin() && url.path() == server.path())
        };
        let matching = self.mcp_headers.iter().flatten().filter(move |(url, _)| is_for_server(url));
        matching.flat_map(|(_, headers)| headers).map(|(name, value)| (name.as_str(), value.as_str()))
    }
}
