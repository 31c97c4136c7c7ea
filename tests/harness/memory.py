"""The server's peak memory, JSON that is made to raise it, and uploads that never end."""

import re
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from harness import Json
from harness.server import Holdpoint

MIB = 1 << 20
needs_proc = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads memory from /proc")


def peak_mib(holdpoint: Holdpoint) -> int:
    """The most that the running process has had resident."""
    assert holdpoint.process
    status = Path(f"/proc/{holdpoint.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) >> 10


def chains(mib: float) -> list[Json]:
    """About this weight of the shape that takes the most for it: objects of one field each."""
    chain: Json = {}
    for _ in range(30):
        chain = {"a": chain}
    return [chain] * int(mib * MIB / (31 * 391 + 128))


@contextmanager
def stalled_uploads(
    holdpoint: Holdpoint, sizes: list[int], path: str = "/v1/responses", **headers: str
) -> Iterator[list[socket.socket]]:
    """Sends all but the last byte of a body of each size, or as much of it as the server takes."""
    host, port = holdpoint.address.split(":")
    with ExitStack() as stack:
        connections = [stack.enter_context(socket.create_connection((host, int(port)))) for _ in sizes]
        for connection, size in zip(connections, sizes, strict=True):
            fields = {"host": holdpoint.address, "content-length": size, **headers}
            lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
            head = f"POST {path} HTTP/1.1\r\n{lines}\r\n"
            with suppress(ConnectionError):
                connection.sendall(head.encode() + b" " * (size - 1))
        yield connections
