"""An MCP server on the official SDK that counts its calls, out of Holdpoint's reach."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from anyio import sleep, to_thread
from mcp.server.lowlevel import Server
from mcp.server.sse import SseServerTransport
from mcp_types import (
    CallToolRequestParams,
    CallToolResult,
    InputRequiredResult,
    ListToolsResult,
    TextContent,
    Tool,
)
from pydantic import BaseModel
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Mount, Route

from harness import Json
from harness.asgi import AsgiServer
from harness.ports import reserve_port
from harness.waiting import Gate

ACCOUNT_SCHEMA = {
    "type": "object",
    "properties": {"to": {"type": "string"}, "amount": {"type": "integer"}},
    "required": ["to"],
}

Behaviour = Callable[[Json], str | CallToolResult | InputRequiredResult]


@dataclass(frozen=True)
class BankCall:
    name: str
    arguments: Json
    headers: dict[str, str]
    # What goes with a call that is sent again because the tool asked for input.
    state: str | None = None
    answers: Json | None = None
    meta: Json = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, params: CallToolRequestParams, headers: dict[str, str]) -> "BankCall":
        answers, meta = as_json(params).get("inputResponses"), as_json(params).get("_meta", {})
        return cls(params.name, params.arguments or {}, headers, params.request_state, answers, meta)


def as_json(message: BaseModel) -> Json:
    return message.model_dump(mode="json", by_alias=True, exclude_none=True)


def text_result(text: str, *, is_error: bool = False) -> CallToolResult:
    return CallToolResult(content=[TextContent(type="text", text=text)], is_error=is_error)


def teller(ledger: Path) -> Json:
    """The `[mcp.NAME]` table for `teller_stdio.py`, which writes each payment to `ledger`."""
    ledger.touch()
    return {
        "command": sys.executable,
        "args": [str(Path(__file__).with_name("teller_stdio.py")), str(ledger)],
    }


class Bank:
    """Offers these tools, each taking `to` and an optional `amount`:

    pay         answers `paid TO`
    lookup      answers `found TO`, and is marked read-only
    slow_pay    takes effect, waits until `gate` is opened, then answers `paid TO`
    bounce_pay  answers `TO is closed`, flagged as an error
    """

    def __init__(self, *, legacy: bool = False, sse: bool = False) -> None:
        """A `legacy` bank knows only the revisions that open with a handshake and keep a session.

        An `sse` bank is older still: it has only the HTTP+SSE transport, at `/sse`.
        """
        self.calls: list[BankCall] = []
        self.request_headers: list[dict[str, str]] = []
        self.gate = Gate()
        self.tools: dict[str, tuple[Tool, Behaviour]] = {}
        # How often each of these tools reports progress before it runs.
        self.progress_steps: dict[str, int] = {}
        self.progress_message: str | None = None
        self._legacy = legacy
        self._sse = sse
        self._socket = reserve_port()
        self._server: AsgiServer | None = None
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/{'sse' if sse else 'mcp'}"

        self.offer("pay", lambda args: f"paid {args['to']}", description="Send money.")
        self.offer("lookup", lambda args: f"found {args['to']}", annotations={"readOnlyHint": True})
        self.offer("slow_pay", self._pay_slowly)
        self.offer("bounce_pay", lambda args: text_result(f"{args['to']} is closed", is_error=True))
        self.start()

    @property
    def ledger(self) -> list[str]:
        """The calls so far, in order of arrival, such as `pay ann`."""
        return [f"{call.name} {call.arguments.get('to')}" for call in self.calls]

    def offer(self, name: str, behaviour: Behaviour, schema: Json = ACCOUNT_SCHEMA, **fields) -> None:
        """Adds or replaces a tool. `behaviour` runs on a thread of its own, so it may block."""
        self.tools[name] = Tool(name=name, input_schema=schema, **fields), behaviour

    def as_tool(self, require_approval: str | Json = "always", **fields) -> Json:
        """The entry in `tools` by which a Responses request names this server."""
        address = {"type": "mcp", "server_label": "bank", "server_url": self.url}
        return {**address, "require_approval": require_approval, **fields}

    def over_http(self) -> Json:
        """The `[mcp.NAME]` table for this server."""
        return {"url": self.url}

    def over_stdio(self) -> Json:
        """The `[mcp.NAME]` table for a child process that has the same tools and ledger."""
        program = Path(__file__).with_name("bank_stdio.py")
        return {"command": sys.executable, "args": [str(program), f"http://127.0.0.1:{self.port}"]}

    def start(self) -> None:
        """Serves on the same port as before, with no memory of sessions."""
        self._server = AsgiServer(self._application(), self._socket)

    def stop(self) -> None:
        """Drops every connection and refuses new ones."""
        if self._server:
            self._server.stop()
            self._server = None
            self._socket = reserve_port(self.port)

    def close(self) -> None:
        self.gate.open()
        self.stop()
        self._socket.close()

    def _pay_slowly(self, arguments: Json) -> str:
        self.gate.pass_through()
        return f"paid {arguments['to']}"

    def _list_tools(self) -> ListToolsResult:
        return ListToolsResult(tools=[tool for tool, _ in self.tools.values()])

    async def _call_tool(self, call: BankCall) -> CallToolResult | InputRequiredResult:
        self.calls.append(call)
        _, behaviour = self.tools[call.name]
        result = await to_thread.run_sync(behaviour, call.arguments, abandon_on_cancel=True)
        return text_result(result) if isinstance(result, str) else result

    def _application(self):
        async def list_tools(_context, _params):
            return self._list_tools()

        async def call_tool(context, params):
            for step in range(self.progress_steps.get(params.name, 0)):
                total = self.progress_steps[params.name]
                await context.session.report_progress(step, total, self.progress_message)
                await sleep(0.02)
            return await self._call_tool(BankCall.of(params, dict(context.request.headers)))

        async def relay(request):
            if request.method == "GET":
                result = self._list_tools()
            else:
                result = await self._call_tool(
                    BankCall.of(CallToolRequestParams.model_validate(await request.json()), {})
                )
            return JSONResponse(as_json(result))

        server = Server("bank", on_list_tools=list_tools, on_call_tool=call_tool)
        routes = [Route("/relay", relay, methods=["GET", "POST"])]
        if self._sse:
            mcp_application = Starlette(routes=[*routes, *_sse_routes(server)])
        else:
            mcp_application = server.streamable_http_app(custom_starlette_routes=routes)

        async def application(scope, receive, send):
            handler = mcp_application
            if scope["type"] == "http":
                headers = dict(Headers(scope=scope))
                self.request_headers.append(headers)
                if self._legacy and headers.get("mcp-method") == "server/discover":
                    error = {"code": -32600, "message": "Bad Request: Missing session ID"}
                    handler = JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)
            await handler(scope, receive, send)

        return application


def _sse_routes(server: Server) -> list[BaseRoute]:
    transport = SseServerTransport("/messages/")

    async def listen(request):
        async with transport.connect_sse(request.scope, request.receive, request._send) as streams:
            await server.run(*streams, server.create_initialization_options())
        return Response()

    return [Route("/sse", listen), Mount("/messages/", app=transport.handle_post_message)]
