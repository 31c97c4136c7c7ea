"""Slack, as its manual has it: the Web API, an incoming webhook, signed clicks and Socket Mode."""

import asyncio
import hmac
import html
import json
import time
import uuid
from collections import defaultdict, deque
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode

import httpx2
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from harness import Json
from harness.asgi import AsgiServer
from harness.ports import reserve_port
from harness.server import Holdpoint
from harness.stores import select
from harness.waiting import PATIENCE, eventually

TEAM, CHANNEL = "T0123ABCD", "C0123ABCD"
BOT_TOKEN, APP_TOKEN, SIGNING_SECRET = "xoxb-hush-hush", "xapp-hush-hush", "5ec2e7" * 6
SECRETS = {"SLACK_BOT_TOKEN": BOT_TOKEN, "SLACK_APP_TOKEN": APP_TOKEN, "SLACK_SIGNING_SECRET": SIGNING_SECRET}
# The scopes that each method needs of the bot's token.
SCOPES = {
    "chat.postMessage": {"chat:write"},
    "chat.postEphemeral": {"chat:write"},
    "chat.update": {"chat:write"},
    "users.info": {"users:read", "users:read.email"},
    "views.open": set(),
}
# It is not documented. People report refusals from about here on.
MAX_BLOCKS_LENGTH = 12_000
TRIGGER_SECONDS = 3


@dataclass
class Message:
    channel: str
    ts: str
    content: Json
    arrived: float

    @property
    def buttons(self) -> dict[str, Json]:
        rows = [block["elements"] for block in self.content["blocks"] if block["type"] == "actions"]
        return {button["action_id"]: button for row in rows for button in row}

    @property
    def text(self) -> str:
        return text_of(self.content["blocks"])


def text_of(blocks: list[Json]) -> str:
    sections = [block for block in blocks if block["type"] == "section"]
    objects = [each for block in sections for each in block.get("fields") or [block["text"]]]
    return "\n".join(html.unescape(each["text"]) for each in objects)


def fits(blocks: list[Json]) -> bool:
    def fits_block(block: Json) -> bool:
        match block:
            case {"type": "section", "fields": fields}:
                return 0 < len(fields) <= 10 and all(0 < len(each["text"]) <= 2000 for each in fields)
            case {"type": "section", "text": {"text": text}}:
                return 0 < len(text) <= 3000
            case {"type": "actions", "elements": buttons}:
                return all(len(each["text"]["text"]) <= 75 and len(each["value"]) <= 2000 for each in buttons)
        return block["type"] == "input"

    return len(blocks) <= 50 and all(map(fits_block, blocks))


def signed(body: bytes, secret: str = SIGNING_SECRET, age: int = 0) -> dict[str, str]:
    timestamp = str(int(time.time()) - age)
    tag = hmac.new(secret.encode(), f"v0:{timestamp}:".encode() + body, "sha256").hexdigest()
    return {"x-slack-request-timestamp": timestamp, "x-slack-signature": f"v0={tag}"}


def form(payload: Json) -> bytes:
    return urlencode({"payload": json.dumps(payload)}).encode()


def send(holdpoint: Holdpoint, payload: Json, **signing) -> httpx2.Response:
    body = form(payload)
    return holdpoint.http.post("/slack/interactions", content=body, headers=signed(body, **signing))


class Slack:
    """It takes one post a second in each channel. `faults` has the next answers of each method.

    A method in `stalled` does its work, but answers only once it is taken out.
    One in `lost` loses its next answer.
    """

    def __init__(self) -> None:
        self.bot_token, self.app_token = BOT_TOKEN, APP_TOKEN
        self.messages: list[Message] = []
        self.users: dict[str, Json] = {}
        self.notes: list[tuple[str, str]] = []
        self.views: list[Json] = []
        self.sockets: list[WebSocket] = []
        self.faults: dict[str, deque[Response]] = defaultdict(deque)
        self.stalled: set[str] = set()
        self.lost: set[str] = set()
        self.too_fast = 0
        self._answers: dict[str, Json] = {}
        self._triggers: dict[str, float] = {}
        self._port = reserve_port()
        self.url = f"http://127.0.0.1:{self._port.getsockname()[1]}"
        routes = [Route("/api/{method}", self._call, methods=["POST"]), WebSocketRoute("/link", self._link)]
        self._server = AsgiServer(Starlette(routes=routes), self._port)

    def close(self) -> None:
        self.stalled.clear()
        self._server.stop()
        self._port.close()

    def member(self, email: str, **fields) -> str:
        user = f"U{len(self.users):04}"
        flags = dict.fromkeys(["deleted", "is_bot", "is_restricted", "is_ultra_restricted"], False)
        known = {"id": user, "team_id": TEAM, "is_email_confirmed": True, "profile": {"email": email}}
        self.users[user] = flags | known | fields
        return user

    def wait_for(self, count: int) -> list[Message]:
        for number in range(1, count + 1):
            eventually(lambda number=number: len(self.messages) >= number, f"message {number}")
        return self.messages[:count]

    def message_of(self, holdpoint: Holdpoint, hold: str) -> Message:
        """An open hold's message, once Holdpoint has put it on record. No person clicks sooner than that."""
        query = f"SELECT count(*) FROM slack_messages WHERE hold = '{hold}'"
        eventually(lambda: select(holdpoint, query), "the hold's message")
        return next(message for message in self.messages if hold in json.dumps(message.content))

    def click(self, user: str, message: Message, action: str, value: str | None = None) -> Json:
        """The payload of a click. With a `value`, it is on a button that the message does not have."""
        trigger = uuid.uuid4().hex
        self._triggers[trigger] = time.monotonic()
        container = {"type": "message", "channel_id": message.channel, "message_ts": message.ts}
        button = {"type": "button", "action_id": action, "value": value or message.buttons[action]["value"]}
        fields = {
            "container": container,
            "trigger_id": trigger,
            "message": message.content,
            "actions": [button],
        }
        return self._payload("block_actions", user) | fields

    def submission(self, user: str, text: str | None) -> Json:
        """The payload of the latest form, with this in its field."""
        view = self.views[-1]
        (field,) = (block for block in view["blocks"] if block["type"] == "input")
        values = {
            field["block_id"]: {field["element"]["action_id"]: {"type": "plain_text_input", "value": text}}
        }
        return self._payload("view_submission", user) | {"view": view | {"state": {"values": values}}}

    def told(self, holdpoint: Holdpoint, payload: Json, **signing) -> str:
        """Sends a payload over HTTP, and gives what its user is then told in private."""
        before = len(self.notes)
        reply = send(holdpoint, payload, **signing)
        assert (reply.status_code, reply.text) == (200, "")
        ((user, words),) = eventually(lambda: self.notes[before:], "a private message")
        assert user == payload["user"]["id"]
        return words

    def over_socket(self, payload: Json) -> Json | None:
        """Sends a payload over the latest socket, and gives the payload of its acknowledgement."""
        envelope = uuid.uuid4().hex
        self.push({"type": "interactive", "envelope_id": envelope, "payload": payload})
        return eventually(lambda: self._answers.get(envelope), "an acknowledgement").get("payload")

    def push(self, message: Json) -> None:
        asyncio.run_coroutine_threadsafe(self.sockets[-1].send_json(message), self._loop).result(PATIENCE)

    def hang_up(self) -> None:
        asyncio.run_coroutine_threadsafe(self.sockets[-1].close(), self._loop).result(PATIENCE)

    def _payload(self, kind: str, user: str) -> Json:
        return {"type": kind, "team": {"id": TEAM}, "user": {"id": user, "team_id": TEAM}}

    async def _link(self, socket: WebSocket) -> None:
        self._loop = asyncio.get_running_loop()
        await socket.accept()
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        while (event := await socket.receive())["type"] == "websocket.receive":
            answer = json.loads(event["text"])
            self._answers[answer["envelope_id"]] = answer

    async def _call(self, request: Request) -> Response:
        method = request.path_params["method"]
        answer = self._work(method, request, await request.body())
        while method in self.stalled:
            await asyncio.sleep(0.01)
        if method in self.lost and answer.body.startswith(b'{"ok":true'):
            self.lost.remove(method)
            return Response(status_code=504)
        return answer

    def _work(self, method: str, request: Request, body: bytes) -> Response:
        if self.faults[method]:
            return self.faults[method].popleft()
        if method == "incoming-webhook":
            return self._post(json.loads(body) | {"channel": method})
        token = self.app_token if method == "apps.connections.open" else self.bot_token
        if request.headers.get("authorization") != f"Bearer {token}":
            return refusal("invalid_auth")
        is_json = request.headers["content-type"].startswith("application/json") and method != "users.info"
        arguments = json.loads(body) if is_json else dict(parse_qsl(body.decode()))
        blocks = arguments.get("view", arguments).get("blocks", [])
        if not fits(blocks):
            return refusal("invalid_blocks")
        if len(json.dumps(blocks, ensure_ascii=False)) > MAX_BLOCKS_LENGTH:
            return refusal("msg_blocks_too_long")
        return self._answer(method, arguments)

    def _answer(self, method: str, arguments: Json) -> Response:
        match method, arguments:
            case "apps.connections.open", _:
                return JSONResponse(
                    {"ok": True, "url": f"ws{self.url.removeprefix('http')}/link?ticket=hush-hush"}
                )
            case "users.info", {"user": user}:
                found = self.users.get(user)
                return JSONResponse({"ok": True, "user": found}) if found else refusal("user_not_found")
            case "chat.postMessage", {"channel": _, "text": _}:
                return self._post(arguments)
            case "chat.update", {"channel": channel, "ts": ts, "text": _}:
                found = [each for each in self.messages if (each.channel, each.ts) == (channel, ts)]
                if not found:
                    return refusal("message_not_found")
                found[0].content = arguments
            case "chat.postEphemeral", {"channel": _, "user": user, "blocks": blocks}:
                self.notes.append((user, text_of(blocks)))
            case "views.open", {"trigger_id": trigger, "view": view}:
                if trigger not in self._triggers:
                    return refusal("exchanged_trigger_id")
                if time.monotonic() - self._triggers.pop(trigger) > TRIGGER_SECONDS:
                    return refusal("expired_trigger_id")
                self.views.append(view)
            case _:
                return refusal("invalid_arguments")
        return JSONResponse({"ok": True})

    def _post(self, content: Json) -> Response:
        channel, now = content["channel"], time.monotonic()
        if any(each.channel == channel and now - each.arrived < 0.99 for each in self.messages):
            self.too_fast += 1
            return rate_limited(1)
        message = Message(channel, f"{time.time():.6f}", content, now)
        self.messages.append(message)
        return JSONResponse({"ok": True, "channel": channel, "ts": message.ts})


def refusal(code: str) -> Response:
    return JSONResponse({"ok": False, "error": code})


def rate_limited(seconds: int) -> Response:
    return JSONResponse({"ok": False, "error": "ratelimited"}, 429, {"retry-after": str(seconds)})
