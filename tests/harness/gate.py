"""Agents that run elsewhere: a client of the calls API, and one of a gateway that speaks the wire itself."""

import itertools
import json
import socket
from collections.abc import Iterator
from dataclasses import dataclass, field

import httpx2

from harness import Json
from harness.audit import without_starts
from harness.identity import Key, key, secrets
from harness.server import Holdpoint
from harness.threads import ok
from harness.waiting import PATIENCE, eventually

BOT, OTHER_BOT, ANN = key("bot", ["call"]), key("other-bot", ["call"]), key("ann", ["admin"], ["finance"])
KEYS, KEY_SECRETS = (BOT, OTHER_BOT, ANN), secrets(BOT, OTHER_BOT, ANN)
REVISIONS = OLDEST, OLD, NEW = "2025-06-18", "2025-11-25", "2026-07-28"
TO_ANN = {"to": "ann", "amount": 5}

_ids = itertools.count(1)


def gateway(bank: Json, **options) -> Json:
    """The gateway `ops`, with every tool of `bank.over_http()` or `bank.over_stdio()`."""
    return {"mcp": {"bank": bank}, "gateways": {"ops": {"tools": ["bank/*"], **options}}}


def text_of(result: Json) -> str:
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


@dataclass
class Gate:
    """A running server as its reviewer and its callers see it. It stays usable across restarts."""

    server: Holdpoint
    _reviewer: Holdpoint | None = None

    @property
    def reviewer(self) -> Holdpoint:
        if not self._reviewer or self._reviewer.process is not self.server.process:
            self._reviewer = ANN.on(self.server)
        return self._reviewer

    def caller(self, who: Key = BOT) -> "Caller":
        return Caller(self.server, who.headers)

    def client(self, revision: str = NEW, who: Key = BOT, **options) -> "McpClient":
        return McpClient(self.server, dict(who.headers), revision, **options)

    def decide(self, action: str, kind: str = "approval", **fields) -> Json:
        """Decides the newest open hold of this kind, once there is one."""
        return ok(self.reviewer.decide(self.reviewer.wait_for_hold(kind)["id"], action, **fields))

    def hold_whose_caller_is(self, state: str) -> Json:
        def find():
            return next((h for h in self.reviewer.holds() if h["origin"]["caller_state"] == state), None)

        return eventually(find, f"a hold whose caller is {state}")

    def threads(self) -> list[Json]:
        return ok(self.reviewer.http.get("/api/v1/threads", params={"limit": 100}))["data"]

    def wait_until_idle(self) -> None:
        eventually(lambda: all(each["status"] == "idle" for each in self.threads()), "every call to end")

    def audit(self) -> list[Json]:
        return without_starts(ok(self.reviewer.http.get("/api/v1/audit"))["data"])


@dataclass
class Caller:
    server: Holdpoint
    headers: Json

    def propose(self, **fields) -> httpx2.Response:
        """`None` leaves a field out."""
        body = {"key": None if fields.get("join") else "k1", "tool": "app/pay", "arguments": TO_ANN} | fields
        return self.post("", **{name: value for name, value in body.items() if value is not None})

    def get(self, call: Json, **query) -> httpx2.Response:
        return self.server.http.get(f"/api/v1/calls/{call['id']}", params=query, headers=self.headers)

    def claim(self, call: Json, worker: str = "w1") -> httpx2.Response:
        return self.post(f"/{call['id']}/claim", worker=worker)

    def report(self, call: Json, worker: str = "w1", **result) -> httpx2.Response:
        return self.post(f"/{call['id']}/result", worker=worker, **result)

    def cancel(self, call: Json) -> httpx2.Response:
        return self.post(f"/{call['id']}/cancel")

    def wait_for(self, call: Json, status: str) -> Json:
        return eventually(lambda: (now := ok(self.get(call)))["status"] == status and now, f"{status} call")

    def post(self, path: str, **body) -> httpx2.Response:
        return self.server.http.post(f"/api/v1/calls{path}", json=body, headers=self.headers)


@dataclass
class McpClient:
    server: Holdpoint
    headers: Json
    revision: str = NEW
    path: str = "/mcp/ops"
    meta: Json = field(default_factory=dict)

    def connect(self) -> "McpClient":
        """The handshake of the revisions that have one."""
        client = {"name": "test", "version": "1"}
        reply = self.post("initialize", protocolVersion=self.revision, capabilities={}, clientInfo=client)
        assert ok(reply)["result"]["protocolVersion"] == self.revision
        self.headers["mcp-session-id"] = reply.headers["mcp-session-id"]
        return self

    def tools(self) -> dict[str, Json]:
        return {tool["name"]: tool for tool in ok(self.post("tools/list"))["result"]["tools"]}

    def call(self, name: str = "pay", arguments: Json = TO_ANN) -> Json:
        """The result, however it comes."""
        return self.messages(name, arguments)[-1]["result"]

    def messages(self, name: str = "pay", arguments: Json = TO_ANN, **options) -> list[Json]:
        reply = self.post("tools/call", name=name, arguments=arguments, **options)
        assert reply.status_code == 200, reply.text
        if reply.headers["content-type"] == "application/json":
            return [reply.json()]
        return list(_events(reply.text))

    def collect(self, pending: Json) -> Json:
        return self.call("holdpoint_wait", {"id": pending["_meta"]["holdpoint/call_id"]})

    def open_call(
        self, name: str = "pay", arguments: Json = TO_ANN, request_id: str | None = None
    ) -> socket.socket:
        """Sends a call and reads nothing. To close the socket is to go away."""
        headers, body = self._request("tools/call", {"name": name, "arguments": arguments}, request_id)
        text = json.dumps(body)
        headers |= {"host": self.server.address, "content-length": len(text)}
        head = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        host, port = self.server.address.split(":")
        connection = socket.create_connection((host, int(port)), PATIENCE)
        connection.sendall(f"POST {self.path} HTTP/1.1\r\n{head}\r\n{text}".encode())
        return connection

    def cancel(self, request_id: str) -> None:
        headers, body = self._request("notifications/cancelled", {"requestId": request_id}, None)
        del body["id"]
        assert self.server.http.post(self.path, json=body, headers=headers).status_code == 202

    def post(self, method: str, request_id: str | None = None, **params) -> httpx2.Response:
        headers, body = self._request(method, params, request_id)
        return self.server.http.post(self.path, json=body, headers=headers)

    def _request(self, method: str, params: Json, request_id: str | None) -> tuple[Json, Json]:
        headers = {"accept": "application/json, text/event-stream", "content-type": "application/json"}
        headers |= {"mcp-protocol-version": self.revision, **self.headers}
        meta = dict(self.meta)
        if self.revision == NEW:
            headers |= {"mcp-method": method} | ({"mcp-name": params["name"]} if "name" in params else {})
            meta["io.modelcontextprotocol/protocolVersion"] = NEW
            meta["io.modelcontextprotocol/clientInfo"] = {"name": "test", "version": "1"}
            meta["io.modelcontextprotocol/clientCapabilities"] = {}
        params = params | ({"_meta": meta} if meta else {})
        return headers, {"jsonrpc": "2.0", "id": request_id or next(_ids), "method": method, "params": params}


def _events(stream: str) -> Iterator[Json]:
    return (json.loads(line[5:]) for line in stream.split("\n") if line.startswith("data:"))
