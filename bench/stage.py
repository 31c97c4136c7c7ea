"""A scripted chat model and an MCP server. They run in the clients' process, which can see their ledger.

The model that a request names picks the script:

payer    asks for two payments, and then answers with their receipts
batch    asks for as many payments as the message begins with
talker   repeats the last message, or makes a payment if that begins with "Pay "
slow     keeps its reply open, for the measure to continue
"""

import asyncio
import itertools
import json
from collections import defaultdict
from typing import NamedTuple

from campaign.wire import Request, Server, encode

from . import Json

PAYEES = ("alice", "bob")

_PROPERTIES = {"reference": {"type": "string"}, "to": {"type": "string"}, "amount": {"type": "integer"}}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": ["reference", "to"]}
_TOOLS = {"pay": "Send money.", "refund": "Take money back.", "lookup": "Look an account up."}
_GREETING = {
    "protocolVersion": "2025-06-18",
    "capabilities": {"tools": {}},
    "serverInfo": {"name": "stage", "version": "1"},
}
_HEAD = {"id": "chatcmpl-stage", "created": 1, "model": "scripted"}
_USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


class Payment(NamedTuple):
    to: str
    receipt: str


class OpenReply:
    """A streamed reply that has begun."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        transport.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n")
        transport.write(b"transfer-encoding: chunked\r\n\r\n")

    def say(self, text: str) -> None:
        self._send(_chunk({"content": text}))

    def finish(self) -> None:
        self._send(_ending("stop"))
        self._send("")

    def _send(self, text: str) -> None:
        if not self._transport.is_closing():
            self._transport.write(f"{len(text):x}\r\n{text}\r\n".encode())


class Stage:
    def __init__(self) -> None:
        # Both are keyed by the user's message.
        self.ledger: dict[str, list[Payment]] = defaultdict(list)
        self.open_replies: dict[str, OpenReply] = {}
        self._serials = itertools.count()

    async def listen(self) -> None:
        self.model_url = await Server(self._chat).listen() + "/v1"
        self.bank_url = await Server(self._mcp).listen() + "/mcp"

    def _chat(self, request: Request) -> None:
        if request.method == "GET":
            request.answer("", status=404)
            return
        body = json.loads(request.body)
        asked = [_text(message) for message in body["messages"] if message["role"] == "user"]
        results = [_text(message) for message in body["messages"] if message["role"] == "tool"]
        if body["model"] == "slow":
            self.open_replies[asked[-1]] = OpenReply(request.transport)
            return
        message: Json
        if body["model"] == "talker":
            message = self._talk(_text(body["messages"][-1]))
        elif body["model"] == "batch" and not results:
            payees = map(str, range(int(asked[-1].split()[0])))
            message = {"content": None, "tool_calls": [self._call(asked[-1], to) for to in payees]}
        elif results:
            message = {"content": " ".join(["Paid:", *results])}
        else:
            message = {"content": None, "tool_calls": [self._call(asked[-1], to) for to in PAYEES]}
        finish = "tool_calls" if "tool_calls" in message else "stop"
        if body.get("stream"):
            request.answer("".join(map(_chunk, _deltas(message))) + _ending(finish), "text/event-stream")
        else:
            choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": finish}
            request.answer(
                encode({**_HEAD, "object": "chat.completion", "choices": [choice], "usage": _USAGE})
            )

    def _talk(self, said: str) -> Json:
        if said.startswith("Pay "):
            return {"content": None, "tool_calls": [self._call(said, PAYEES[0])]}
        return {"content": f"You said: {said[:100]}"}

    def _call(self, reference: str, to: str) -> Json:
        function = {"name": "pay", "arguments": encode({"reference": reference, "to": to})}
        return {"id": f"call_{next(self._serials):020}", "type": "function", "function": function}

    def _mcp(self, request: Request) -> None:
        message = json.loads(request.body) if request.method == "POST" else None
        if message is None or "id" not in message:
            request.answer("", status=405 if message is None else 202)
            return
        answer: Json
        match message["method"]:
            case "initialize":
                answer = {"result": _GREETING}
            case "tools/list":
                tools = [{"name": n, "description": d, "inputSchema": _SCHEMA} for n, d in _TOOLS.items()]
                answer = {"result": {"tools": tools}}
            case "tools/call":
                arguments = message["params"]["arguments"]
                payment = Payment(arguments["to"], f"receipt-{next(self._serials)}")
                self.ledger[arguments["reference"]].append(payment)
                answer = {
                    "result": {"content": [{"type": "text", "text": payment.receipt}], "isError": False}
                }
            case _:
                answer = {"error": {"code": -32601, "message": "Method not found"}}
        request.answer(encode({"jsonrpc": "2.0", "id": message["id"], **answer}))


def _text(message: Json) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _deltas(message: Json) -> list[Json]:
    """As hosted providers do, it sends a call's name first and its arguments in pieces."""
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    for index, call in enumerate(message.get("tool_calls", [])):
        arguments = call["function"]["arguments"]
        pieces = [{"function": {"arguments": piece}} for piece in (arguments[:7], arguments[7:])]
        opening = {**call, "function": {**call["function"], "arguments": ""}}
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in (opening, *pieces)]
    return [*deltas, message] if message["content"] else deltas


def _event(**fields: object) -> str:
    return f"data: {encode({**_HEAD, 'object': 'chat.completion.chunk', **fields})}\n\n"


def _chunk(delta: Json, finish: str | None = None) -> str:
    return _event(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])


def _ending(finish: str) -> str:
    return _chunk({}, finish) + _event(choices=[], usage=_USAGE) + "data: [DONE]\n\n"
