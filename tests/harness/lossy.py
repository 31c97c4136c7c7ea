"""A load balancer that loses requests and replies as it is told to."""

import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle

import httpx2
import openai

from harness.replies import calls, says
from harness.server import Holdpoint
from harness.waiting import PATIENCE, Gate, eventually

Step = Callable[["Exchange"], None]


class LossyProxy:
    """Gives each request to the next of its nodes, and to the next step of its script or else to `relay`."""

    def __init__(self, *nodes: Holdpoint) -> None:
        self.requests: list[dict[str, str]] = []
        self._script: deque[Step] = deque()
        self._nodes = cycle(nodes)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Exchange)
        self._server.proxy = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self._http = httpx2.Client(trust_env=False, verify=False)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def script(self, *steps: Step) -> None:
        self._script.extend(steps)

    def creator(self, api_key: str = "unused"):
        """The official SDK's `responses.create`, with its retries as they come."""
        client = openai.OpenAI(base_url=self.url, api_key=api_key, http_client=self._http)
        return partial(client.responses.create, model="default", input="Pay.")

    def close(self) -> None:
        self._http.close()
        self._server.shutdown()
        self._server.server_close()

    def take(self, exchange: "Exchange") -> tuple[Holdpoint, Step]:
        step = self._script.popleft() if self._script else relay
        self.requests.append({name.lower(): value for name, value in exchange.headers.items()})
        return next(self._nodes), step


class Exchange(BaseHTTPRequestHandler):
    """One request. Its connection ends with it."""

    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.close_connection = True
        self.body = self.rfile.read(int(self.headers["content-length"]))
        self.node, step = self.server.proxy.take(self)
        self.upstream = HTTPConnection(self.node.address, timeout=PATIENCE)
        with suppress(OSError, HTTPException):
            step(self)
        self.upstream.close()

    def forward(self, length: int | None = None) -> None:
        eventually(self._connect, "the node to listen")
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        self.upstream.request("POST", self.path, self.body[:length], headers)

    def fail(self, status: int) -> None:
        self.send_response(status)
        self.send_header("retry-after-ms", "1")
        self.send_header("content-length", "0")
        self.send_header("connection", "close")
        self.end_headers()

    def log_message(self, *_) -> None:
        pass

    def _connect(self) -> bool:
        with suppress(ConnectionError):
            self.upstream.connect()
            return True
        return False


def relay(exchange: Exchange, cut_after: bytes | None = None) -> None:
    """If the node dies, the client's connection breaks."""
    exchange.forward()
    reply = exchange.upstream.getresponse()
    exchange.send_response(reply.status)
    for name in filter(reply.getheader, ["content-type", "x-should-retry"]):
        exchange.send_header(name, reply.getheader(name))
    exchange.send_header("transfer-encoding", "chunked")
    exchange.send_header("connection", "close")
    exchange.end_headers()
    while piece := reply.read1():
        exchange.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if cut_after and cut_after in piece:
            return
    exchange.wfile.write(b"0\r\n\r\n")


def lose_request(exchange: Exchange) -> None:
    exchange.fail(502)


def lose_reply(exchange: Exchange) -> None:
    """The node sees its whole reply taken."""
    exchange.forward()
    exchange.upstream.getresponse().read()
    exchange.fail(504)


def time_out(gate: Gate) -> Step:
    """Gives up on the client once the run is at the gate, and goes on listening to the node."""

    def step(exchange: Exchange) -> None:
        exchange.forward()
        gate.wait_until_reached()
        exchange.fail(504)
        exchange.upstream.getresponse().read()

    return step


def hang_up(gate: Gate) -> Step:
    """Once the run is at the gate, it breaks off both connections."""

    def step(exchange: Exchange) -> None:
        exchange.forward()
        gate.wait_until_reached()
        exchange.upstream.sock.shutdown(socket.SHUT_RDWR)

    return step


def stall_request(gate: Gate, replies: list[bytes]) -> Step:
    """Gives up on the client while the request's last byte waits at the gate. The reply goes to `replies`."""

    def step(exchange: Exchange) -> None:
        exchange.forward(-1)
        # Connections are accepted in order, so by its answer the node has begun on the first.
        exchange.node.http.get("/readyz", headers={"connection": "close"})
        exchange.fail(504)
        gate.pass_through()
        exchange.upstream.send(exchange.body[-1:])
        replies.append(exchange.upstream.getresponse().read())

    return step


def pays(call):
    """A model that makes the call in every turn, so that a second run shows in the ledger."""
    return lambda request: says("Done.") if request.roles[-1] == "tool" else calls(call)
