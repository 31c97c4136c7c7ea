"""The real `holdpoint` binary."""

import os
import re
import sqlite3
import ssl
import subprocess
import threading
from contextlib import closing
from pathlib import Path
from typing import IO

import httpx2
import openai
import tomli_w

from harness import Json
from harness.config import merge
from harness.ports import ChildPort
from harness.postgres import Database
from harness.waiting import PATIENCE, eventually

ROOT = Path(__file__).resolve().parents[2]
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BINARY = Path(os.environ.get("HOLDPOINT_BIN") or TARGET / "debug/holdpoint").resolve()
# Nothing here speaks TLS, and loading the system's certificates would slow every start.
NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def environment(**extra: str) -> dict[str, str]:
    """Our environment, less whatever could lead the binary to a real provider or change its settings."""
    unwanted = re.compile(r"(OPENAI|ANTHROPIC|OLLAMA|OTEL|HOLDPOINT)_.*|.*_PROXY|RUST_LOG", re.IGNORECASE)
    return {name: value for name, value in os.environ.items() if not unwanted.fullmatch(name)} | extra


def run_holdpoint(*arguments: str | Path, cwd: Path, env: dict[str, str] | None = None):
    """Runs a command that is expected to end by itself."""
    finished = subprocess.run(
        [BINARY, *arguments],
        cwd=cwd,
        env=environment(**env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert "panicked at" not in finished.stderr, finished.stderr
    return finished


class Holdpoint:
    """`holdpoint serve` on a store of its own. Its address stays the same across restarts.

    `client` is the official SDK, with its retries off so that they hide nothing. `http` is for
    requests that the SDK cannot make.

    Given a `database`, it is one of the nodes that share that. `store` is what it gets as `--store`.
    """

    def __init__(self, folder: Path, base_config: Json | None = None, database: Database | None = None):
        self.folder = folder
        self.config_path = folder / "config.toml"
        self.store_path = folder / "store.db"
        self.database = database
        self.store: str | Path = database.url if database else self.store_path
        self.env: dict[str, str] = {}
        self._port = ChildPort()
        self.address = f"127.0.0.1:{self._port.number}"
        self.process: subprocess.Popen[str] | None = None
        self._base_config = base_config or {}
        self._stdout: list[str] = []
        self._stderr: list[str] = []
        self._readers: list[threading.Thread] = []
        self._clients: list[httpx2.Client] = []

    @property
    def url(self) -> str:
        return f"http://{self.address}"

    @property
    def stdout(self) -> str:
        """What it has printed so far, over all its restarts."""
        return "".join(self._stdout)

    @property
    def stderr(self) -> str:
        return "".join(self._stderr)

    def configure(self, *pieces: Json) -> None:
        """Replaces the configuration that the next start will read."""
        self.config_path.write_text(tomli_w.dumps(merge(self._base_config, *pieces)))

    def serve_arguments(self, address: str = "127.0.0.1:0") -> list[str | Path]:
        return ["serve", "--config", self.config_path, "--listen", address, "--store", self.store]

    def start(self, arguments: list[str | Path] | None = None) -> None:
        """Returns once it is listening. `arguments` replace the whole usual command line."""
        first_line = len(self._stdout)
        process = self.process = subprocess.Popen(
            [BINARY, *(arguments or self.serve_arguments(self.address))],
            cwd=self.folder,
            env=environment(**self.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            # It inherits Python's ignored SIGXFSZ, so a file size limit fails a write as a full disk does.
            restore_signals=False,
        )
        self._readers = [_collect(process.stdout, self._stdout), _collect(process.stderr, self._stderr)]
        eventually(lambda: self._stdout[first_line:] or process.poll() is not None, "holdpoint to start")
        announced = re.search(r"http://([\w.]+:\d+)", "".join(self._stdout[first_line:][:1]))
        if not announced:
            self.kill()
            raise AssertionError(f"holdpoint did not print its address:\n{self.stdout}{self.stderr}")
        self.address = announced[1]
        self._connect()

    def kill(self) -> None:
        """`kill -9`."""
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None
            for reader in self._readers:
                # A child that outlives it may keep the pipe open.
                reader.join(timeout=2)

    def stop(self) -> None:
        """SIGTERM. Unlike `kill`, it leaves the log whole, which a test of what is not in it needs."""
        assert self.process
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.stderr
        self.kill()

    def restart(self) -> None:
        self.kill()
        self.start()

    def close(self) -> None:
        self.kill()
        self._port.close()
        for client in self._clients:
            client.close()
        assert "panicked at" not in self.stderr, self.stderr

    def holds(self, **query) -> list[Json]:
        return self._get("/api/v1/holds", **query)["data"]

    def hold(self, hold_id: str) -> Json:
        return self._get(f"/api/v1/holds/{hold_id}")

    def wait_for_hold(self, kind: str) -> Json:
        """The newest open hold of this kind, once there is one."""
        return eventually(
            lambda: next((hold for hold in self.holds(status="open") if hold["kind"] == kind), None),
            f"an open {kind} hold",
        )

    def decide(self, hold_id: str, action: str, **fields) -> httpx2.Response:
        return self.http.post(f"/api/v1/holds/{hold_id}/decision", json={"action": action, **fields})

    def cancel(self, thread_id: str, **body) -> httpx2.Response:
        return self.http.post(f"/api/v1/threads/{thread_id}/cancel", json=body or None)

    def stored_bytes(self) -> bytes:
        """The store as it is on the disk, write-ahead log included. Of a database, its rows."""
        if self.database:
            return self.database.dump()
        files = [self.store_path, Path(f"{self.store_path}-wal")]
        return b"".join(file.read_bytes() for file in files if file.exists())

    def stored_rows(self) -> list[str]:
        """What requests have stored, less the audit trail and the tokens, which timers write too."""
        tables = ["records", "definitions", "holds", "names", "pins", "keys", "outbox"]
        queries = ["SELECT id, tenant, owner, base, position, status FROM threads ORDER BY 1"]
        queries += [f"SELECT * FROM {table} ORDER BY 1, 2" for table in tables]
        if self.database:
            return self.database.sql(";".join(queries)).splitlines()
        with closing(sqlite3.connect(f"file:{self.store_path}?mode=ro", uri=True, timeout=30)) as store:
            return [repr(row) for query in queries for row in store.execute(query)]

    def _get(self, path: str, **query) -> Json:
        reply = self.http.get(path, params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def _connect(self) -> None:
        # A new pool, because the old one's connections died with the process.
        self.http = httpx2.Client(base_url=self.url, timeout=PATIENCE, trust_env=False, verify=NO_ROOTS)
        self._clients.append(self.http)
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key="unused",
            max_retries=0,
            timeout=PATIENCE,
            http_client=self.http,
        )


def _collect(pipe: IO[str], lines: list[str]) -> threading.Thread:
    def read() -> None:
        with pipe:
            for line in pipe:
                lines.append(line)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    return reader
