//! Has rmcp speak MCP: the handshake, discovery, the list of tools, and each revision's checks on a request.
//!
//! A call that passes those checks is handed back, and waits outside rmcp, which keeps a service and its channels
//! for each open request.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, Request, Uri};
use axum::response::Response;
use holdpoint_core::Arguments;
use holdpoint_runtime::base::error::Fault;
use holdpoint_runtime::engine::{CallScope, GatewayTool, WAIT_TOOL};
use http_body_util::Full;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, RequestId, RequestMetaObject, ServerCapabilities, ServerConfig,
    Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;

const REVISIONS: [ProtocolVersion; 3] =
    [ProtocolVersion::V_2025_06_18, ProtocolVersion::V_2025_11_25, ProtocolVersion::V_2026_07_28];

/// The server for one request.
pub(super) struct Protocol {
    scope: CallScope,
    gateway: String,
    /// The tool that the request calls, if the gateway has it.
    tool: Result<Option<Arc<GatewayTool>>, Fault>,
    /// For the handshake.
    instructions: Option<String>,
    accepted: Mutex<Option<AcceptedCall>>,
}

/// A `tools/call` that is in order.
pub(super) struct AcceptedCall {
    pub(super) id: RequestId,
    /// `None` for the gateway's own tool.
    pub(super) tool: Option<Arc<GatewayTool>>,
    pub(super) arguments: Arguments,
    pub(super) meta: RequestMetaObject,
    /// Whether it is of a revision before 2026-07-28.
    pub(super) is_legacy: bool,
}

impl Protocol {
    pub(super) fn new(
        scope: CallScope,
        gateway: String,
        tool: Result<Option<Arc<GatewayTool>>, Fault>,
        instructions: Option<String>,
    ) -> Arc<Self> {
        Arc::new(Self { scope, gateway, tool, instructions, accepted: Mutex::new(None) })
    }

    /// The response counts only if no call comes with it.
    pub(super) async fn handle(
        self: Arc<Self>,
        uri: Uri,
        headers: HeaderMap,
        body: Bytes,
    ) -> (Response, Option<AcceptedCall>) {
        // The route's guard has checked the caller and the origin, and the body is within our own limit.
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(usize::MAX)
            .disable_allowed_hosts();
        let handler = self.clone();
        let service = StreamableHttpService::new(
            move || Ok(handler.clone()),
            Arc::new(NeverSessionManager::default()),
            config,
        );
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (Method::POST, uri, headers);
        let response = service.handle(request).await.map(Body::new);
        (response, self.accepted.lock().take())
    }
}

impl ServerHandler for Protocol {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("holdpoint", env!("CARGO_PKG_VERSION")));
        info.instructions.clone_from(&self.instructions);
        info
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        Cow::Borrowed(&REVISIONS)
    }

    /// rmcp checks a call's `Mcp-Param-*` headers against this.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        let schema = self.tool.as_ref().ok()?.as_ref()?.input_schema().as_object()?;
        Some(Tool::new(name.to_owned(), "", schema.clone()))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let offered = self.scope.gateway_tools(&self.gateway).await.map_err(|fault| unavailable(&fault))?;
        let definitions = offered.iter().map(|tool| tool.definition()).chain([wait_tool()]);
        let tools = definitions.filter_map(|definition| {
            let name = definition["name"].to_string();
            let tool = serde_json::from_value(definition);
            tool.inspect_err(|error| tracing::warn!(name, %error, "a gateway leaves out a malformed tool"))
                .ok()
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = self.tool.clone().map_err(|fault| unavailable(&fault))?;
        if tool.is_none() && request.name != WAIT_TOOL {
            let problem = format!("the gateway {} has no tool {:.200?}", self.gateway, request.name);
            return Err(ErrorData::invalid_params(problem, None));
        }
        let is_legacy = context.protocol_version().is_none_or(|revision| revision.has_initialize());
        let (arguments, RequestContext { id, meta, .. }) = (request.arguments.unwrap_or_default(), context);
        *self.accepted.lock() = Some(AcceptedCall { id, tool, arguments, meta, is_legacy });
        Ok(CallToolResult::success(Vec::new()).into())
    }
}

fn unavailable(fault: &Fault) -> ErrorData {
    ErrorData::internal_error(fault.to_string(), None)
}

fn wait_tool() -> serde_json::Value {
    json!({
        "name": WAIT_TOOL,
        "description": "Waits for a call that was held for a person's approval, and gives its result. \
                        It never runs a call twice.",
        "inputSchema": {
            "type": "object",
            "properties": { "id": { "type": "string", "description": "The call's id, which begins with call_." } },
            "required": ["id"],
        },
        "annotations": { "destructiveHint": false, "idempotentHint": true, "openWorldHint": false },
    })
}
