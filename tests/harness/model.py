"""A scripted chat-completions provider."""

import json
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import Json
from harness.replies import HangUp, Reply, fails, says
from harness.waiting import Gate, eventually


@dataclass(frozen=True)
class ModelRequest:
    body: Json
    headers: dict[str, str]

    @property
    def messages(self) -> list[Json]:
        return self.body["messages"]

    @property
    def roles(self) -> list[str]:
        return [message["role"] for message in self.messages]

    @property
    def tool_names(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.body.get("tools") or []]

    @property
    def results(self) -> list[str]:
        return self.texts("tool")

    def texts(self, role: str) -> list[str]:
        return [_text(message) for message in self.messages if message["role"] == role]

    @property
    def transcript(self) -> list[str]:
        """The history in lines such as `user: Hi`, `assistant: pay(to=ann)` and `tool: paid ann`."""
        return [f"{message['role']}: {_summary(message)}" for message in self.messages]


Step = Reply | Callable[[ModelRequest], Reply]


class Model:
    """Answers each request with the next step of its script, and with `otherwise` once that runs out.

    Like the hosted providers, it refuses a history in which calls and results do not pair up.
    """

    api = "chat"
    endpoint = "/v1/chat/completions"

    def __init__(self) -> None:
        self.requests: list[ModelRequest] = []
        self.refusals: list[str] = []
        self.otherwise: Step = says("Done.")
        # Answers in place of the script, where it gives a step.
        self.intercept: Callable[[ModelRequest], Step | None] = lambda _: None
        self._script: deque[Step] = deque()
        self._gates: list[Gate] = []
        self._lock = threading.Lock()
        self._server = _Server(self.endpoint, self._reply_to)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def script(self, *steps: Step) -> None:
        """Adds steps to the end of the script."""
        self._script.extend(steps)

    def wait_for_requests(self, count: int) -> None:
        eventually(lambda: len(self.requests) >= count, f"model request {count}")

    def close(self) -> None:
        for gate in self._gates:
            gate.open()
        self._server.shutdown()
        self._server.server_close()

    def fault_in(self, request: ModelRequest) -> str | None:
        return history_fault(request.messages)

    def _reply_to(self, request: ModelRequest) -> Reply:
        with self._lock:
            if fault := self.fault_in(request):
                self.refusals.append(fault)
                step = fails(400, fault)
            elif not (step := self.intercept(request)):
                step = self._script.popleft() if self._script else self.otherwise
            # Recorded last, so that a test which has seen the request can safely extend the script.
            self.requests.append(request)
        reply = step(request) if callable(step) else step
        self._gates += [part for part in reply.parts if isinstance(part, Gate)]
        return reply


def history_fault(messages: list[Json]) -> str | None:
    """Says what is wrong, unless each call is followed by exactly one result, in call order."""
    waiting: list[str] = []
    for message in messages:
        if message["role"] == "tool":
            if not waiting or message.get("tool_call_id") != waiting.pop(0):
                return f"the result for {message.get('tool_call_id')!r} does not follow its call"
            continue
        if waiting:
            break
        waiting = [call["id"] for call in message.get("tool_calls") or []]
        if "" in waiting or len(set(waiting)) != len(waiting):
            return f"the calls of one message need distinct ids, not {waiting}"
    return f"the call {waiting[0]!r} has no result" if waiting else None


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _summary(message: Json) -> str:
    pieces = [_text(message)]
    for call in message.get("tool_calls") or []:
        arguments = sorted(json.loads(call["function"]["arguments"]).items())
        pieces.append(f"{call['function']['name']}({', '.join(f'{k}={v}' for k, v in arguments)})")
    return " ".join(filter(None, pieces))


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, endpoint: str, reply_to: Callable[[ModelRequest], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.endpoint = endpoint
        self.reply_to = reply_to


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # Tests kill the other end on purpose.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        if self.path.partition("?")[0] != "/v1/models":
            self.send_error(404)
            return
        model = {"id": "scripted", "object": "model", "created": 1, "owned_by": "tests"}
        body = json.dumps({"object": "list", "data": [model]}).encode()
        self._send(Reply([body], headers={"content-type": "application/json"}))

    def do_POST(self) -> None:
        if self.path != self.server.endpoint:
            self.send_error(404)
            return
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self._send(self.server.reply_to(ModelRequest(body, headers)))

    def _send(self, reply: Reply) -> None:
        head_is_sent = False
        # An empty chunk ends the body.
        for part in [*filter(None, reply.parts), b""]:
            if isinstance(part, HangUp):
                self.close_connection = True
                return
            if isinstance(part, Gate):
                part.pass_through()
                continue
            if not head_is_sent:
                self.send_response(reply.status)
                for name, value in {**reply.headers, "transfer-encoding": "chunked"}.items():
                    self.send_header(name, value)
                self.end_headers()
                head_is_sent = True
            self.wfile.write(b"%x\r\n%s\r\n" % (len(part), part))

    def log_message(self, *_) -> None:
        pass
