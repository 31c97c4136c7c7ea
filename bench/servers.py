"""The processes under test, and what they use by the kernel's account."""

import asyncio
import os
import re
import secrets
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from campaign.wire import LOOPBACK, Client, Response

from . import Failure, Json, require
from .stage import Stage

# Seconds. Only a failing run waits this long.
PATIENCE = 120
ROOT = Path(__file__).resolve().parents[1]
# For the measures whose configuration declares keys.
KEYS = {"AGENT_KEY": secrets.token_hex(24), "REVIEWER_KEY": secrets.token_hex(24)}
DECLARED_KEYS = """
[[auth.keys]]
principal = "agent"
secret_env = "AGENT_KEY"
roles = ["call"]

[[auth.keys]]
principal = "reviewer"
secret_env = "REVIEWER_KEY"
roles = ["review"]
"""
AS_AGENT, AS_REVIEWER = (f"authorization: Bearer {key}\r\n" for key in KEYS.values())


class Server:
    def __init__(self, pid: int, port: int, store: Path) -> None:
        self.pid = pid
        self.port = port
        self.store = store
        self.client = Client(port)
        self.seconds_to_ready = 0.0

    async def send(self, path: str, body: Json | None = None, headers: str = "") -> Response:
        """A GET if there is no body."""
        response = await self.client.send(path, body, PATIENCE, headers)
        if response.status != 200 or not response.is_whole:
            raise Failure(f"{path} gave status {response.status} and {response.body[-400:]!r}")
        return response

    def resident_mib(self) -> float:
        return memory_mib(self.pid, "VmRSS")

    def peak_mib(self) -> float:
        return memory_mib(self.pid, "VmHWM")

    def stored_bytes(self) -> int:
        """The SQLite database's size, indexes included, once its write-ahead log is folded in."""
        with closing(sqlite3.connect(f"{self.store.as_uri()}?mode=ro", uri=True)) as database:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return int(database.execute(query).fetchone()[0])


@dataclass(frozen=True)
class Lab:
    """What a measure works with. A server that is started again under its name finds its store."""

    binary: Path
    folder: Path
    stage: Stage
    is_quick: bool

    def store(self, name: str) -> Path:
        return self.folder / name / "store.db"

    def holdpoint(self, name: str, config: str = "", url: str = "") -> AbstractAsyncContextManager[Server]:
        """Every setting is the default, but for the provider and `config`. `url` names a database."""
        port, store = _free_port(), self.store(name)
        store.parent.mkdir(exist_ok=True)
        provider = f'[providers.stage]\nbase_url = "{self.stage.model_url}"\nmax_retries = 0\n'
        store.with_name("holdpoint.toml").write_text(provider + config)
        command = [str(self.binary), "serve", "--listen", f"{LOOPBACK}:{port}", "--store", url or str(store)]
        return _serve(command, port, store)

    def peer(self) -> AbstractAsyncContextManager[Server]:
        port, store = _free_port(), self.store("peer")
        store.parent.mkdir()
        # Isolated, so that its neighbours in this folder cannot stand in for the modules that it imports.
        program = [sys.executable, "-I", str(Path(__file__).with_name("peer.py"))]
        return _serve(
            [*program, str(port), self.stage.model_url, self.stage.bank_url, str(store)], port, store
        )

    def agentbarrier(self) -> AbstractAsyncContextManager[Server]:
        """It allows every call. Each must have a `reference` of its own, which it takes for a key."""
        port, store = _free_port(), self.store("agentbarrier")
        store.parent.mkdir()
        store.with_name("policy.json").write_text('{"version": "v1", "default": "allow", "rules": []}')
        command = [str(ROOT / "target/bench/agentbarrier/bin/agentbarrier"), "mcp", "http"]
        command += ["--policy", "policy.json", "--db", str(store), "--upstream-url", self.stage.bank_url]
        command += ["--idempotency-argument", "reference", "--host", LOOPBACK, "--port", str(port)]
        # It has no probe, so it is ready once it says so.
        return _serve(command, port, store, ready_status=404)


def memory_mib(pid: int, field: str) -> float:
    """It is 0 for a process that has ended, and has yet to be waited for."""
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def cpu_seconds(pid: int) -> float:
    """User and system time of all a process's threads, to the nanosecond."""
    # What clock_getcpuclockid(3) returns, which Python does not offer.
    return time.clock_gettime(~pid << 3 | 2)


def family_cpu_seconds(pid: int) -> float:
    """That of a process and its children, living or ended."""
    total = cpu_seconds(pid) + sum(map(int, _stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")
    for other in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if int(_stat(other)[1]) == pid:
                total += cpu_seconds(other)
    return total


def _stat(pid: int) -> list[str]:
    """The fields that follow the program's name, which may have spaces in it."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as placeholder:
        return int(placeholder.getsockname()[1])


@asynccontextmanager
async def _serve(
    command: list[str], port: int, store: Path, ready_status: int = 200
) -> AsyncIterator[Server]:
    log = store.with_name("log")
    # Nothing else is inherited, so no key, proxy or tracing setting can lead it beyond loopback.
    environment = {"PATH": os.environ["PATH"], "LANGSMITH_TRACING": "false", **KEYS}
    # A node on PostgreSQL keeps its audit key there.
    environment["XDG_STATE_HOME"] = str(store.parent)
    began = time.perf_counter()
    with log.open("wb") as output:
        process = subprocess.Popen(command, cwd=store.parent, env=environment, stdout=output, stderr=output)
    try:
        server = Server(process.pid, port, store)
        while (await server.client.send("/readyz", None, PATIENCE)).status != ready_status:
            require(process.poll() is None and time.perf_counter() < began + PATIENCE, "it did not start")
            await asyncio.sleep(0.001)
        server.seconds_to_ready = time.perf_counter() - began
        yield server
    except Failure as failure:
        raise Failure(f"{failure}\nThe log of {store.parent.name} ends: {log.read_text()[-1000:]}") from None
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            # The stage must keep answering while it shuts down.
            await asyncio.to_thread(process.wait, 5)
        process.kill()
        process.wait()
