"""A PostgreSQL server of our own, from the installed binaries, on loopback.

    python -m harness.postgres COMMAND...

runs a command with HOLDPOINT_TEST_POSTGRES naming such a server, as the store's contract tests need.
"""

import hashlib
import hmac
import itertools
import os
import pwd
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.ports import ChildPort
from harness.waiting import PATIENCE, eventually

# A killed node's threads are taken over soon, and a node that is told to stop does so at once.
QUICK_NODE = {"node": {"lease": "2s", "notice_period": "0s"}}
# No test outlasts this lease, so neither a busy machine nor a wait for it can move a thread.
STEADY_NODE = {"node": {"lease": "10m", "notice_period": "0s"}}

USER = "holdpoint"
_INSTALLATIONS = [
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/local/pgsql/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
]


@cache
def find_binaries() -> Path | None:
    """The folder that POSTGRES_BIN names, or else the one on the PATH, or else the newest installed."""
    if named := os.environ.get("POSTGRES_BIN"):
        return Path(named)
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    found = [path.parent for place in _INSTALLATIONS for path in Path("/").glob(f"{place}/initdb")]
    return max(found, key=lambda path: [int(part) for part in re.findall(r"\d+", str(path))], default=None)


class Postgres:
    """It keeps its port and its data across restarts. `settings` go into postgresql.conf.

    It does not sync, which no crash short of the machine's own can show.
    """

    def __init__(self, **settings: str | int) -> None:
        binaries = find_binaries()
        assert binaries, "PostgreSQL is not installed; set POSTGRES_BIN to the folder that has initdb"
        self._binaries = binaries
        self._account = _unprivileged_account()
        self._names = (f"store_{number}" for number in itertools.count())
        self._spare: list[Database] = []
        self.process: subprocess.Popen[bytes] | None = None
        self.password = secrets.token_hex(12)
        # Not under pytest's folders, which only their owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix="holdpoint-postgres-"))
        self._give_away(self.folder)
        self._data = self.folder / "data"
        self._port = ChildPort()
        self.port = self._port.number

        self._create(settings)

    def _create(self, settings: dict[str, str | int]) -> None:
        binaries = self._binaries
        password_file = self.write("password", _cheap_verifier(self.password))
        initdb = [binaries / "initdb", self._data, "--username", USER, "--pwfile", password_file]
        initdb += ["--auth", "password", "--encoding", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd=self.folder, **self._account)
        self.configure(
            listen_addresses="127.0.0.1",
            port=self.port,
            unix_socket_directories="",
            fsync="off",
            shared_buffers="32MB",
        )
        self.configure(**settings)
        self.start()

    @property
    def log(self) -> str:
        return (self.folder / "log").read_text()

    def write(self, name: str, content: bytes) -> Path:
        """Puts a file where only the server can read it."""
        path = self.folder / name
        path.write_bytes(content)
        path.chmod(0o600)
        self._give_away(path)
        return path

    def configure(self, **settings: str | int | Path) -> None:
        """For the next start."""
        with (self._data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def start(self) -> None:
        """Returns once it takes connections."""
        with (self.folder / "log").open("ab") as log:
            command = [self._binaries / "postgres", "-D", self._data]
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder, **self._account)
        self.process = process
        probe = [self._binaries / "pg_isready", "--quiet", "--dbname", self.url("postgres")]

        def is_ready() -> bool:
            assert process.poll() is None, self.log
            return subprocess.run(probe).returncode == 0

        eventually(is_ready, "PostgreSQL to start")

    def stop(self, *, crash: bool = False) -> None:
        """Drops every connection. After a `crash`, the next start has to replay the write-ahead log."""
        if self.process:
            self.process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self.process.wait(PATIENCE)
            self.process = None

    def restart(self, *, crash: bool = False) -> None:
        self.stop(crash=crash)
        self.start()

    def close(self) -> None:
        self.stop(crash=True)
        self._port.close()
        shutil.rmtree(self.folder)

    def url(self, database: str, port: int | None = None) -> str:
        return f"postgres://{USER}:{self.password}@127.0.0.1:{port or self.port}/{database}"

    def create_database(self, options: str = "") -> "Database":
        name = next(self._names)
        self.sql(f"CREATE DATABASE {name} {options}")
        return Database(self, name)

    @contextmanager
    def borrow_database(self) -> Iterator["Database"]:
        """For a test that changes nothing in it but the store. To empty one costs less than to make one."""
        database = self._spare.pop() if self._spare else self.create_database()
        yield database
        database.sql(
            "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity"
            " WHERE datname = current_database() AND pid != pg_backend_pid();"
            "DROP SCHEMA IF EXISTS holdpoint CASCADE"
        )
        self._spare.append(database)

    def sql(self, statements: str, database: str = "postgres") -> str:
        """What psql prints: a line for each row, with `|` between the columns."""
        psql = [self._binaries / "psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only"]
        psql += ["--set", "ON_ERROR_STOP=1", "--dbname", self.url(database)]
        environment = os.environ | {"PGOPTIONS": "-c search_path=holdpoint", "PGCLIENTENCODING": "UTF8"}
        done = subprocess.run(psql, input=statements, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def _give_away(self, path: Path) -> None:
        if self._account:
            os.chown(path, self._account["user"], self._account["group"])


@dataclass(frozen=True)
class Database:
    server: Postgres
    name: str

    @property
    def url(self) -> str:
        return self.server.url(self.name)

    def url_through(self, port: int) -> str:
        """For a proxy on this port."""
        return self.server.url(self.name, port)

    def sql(self, statements: str) -> str:
        return self.server.sql(statements, self.name)

    def dump(self) -> bytes:
        """Every row of the store, less the leases."""
        tables = [
            "records",
            "definitions",
            "holds",
            "audit",
            "names",
            "pins",
            "keys",
            "outbox",
            "thread_texts",
        ]
        threads = "SELECT id, tenant, owner, base, position, status FROM threads ORDER BY 1;"
        return self.sql(threads + "".join(f"TABLE {table} ORDER BY 1, 2;" for table in tables)).encode()

    def close(self) -> None:
        if self.server.process:
            self.server.sql(f"DROP DATABASE {self.name} WITH (FORCE)")


def _cheap_verifier(password: str) -> bytes:
    """The password as PostgreSQL stores it, but hashed once. The usual 4,096 rounds slow every connection."""
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    client_key, server_key = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    parts = salt, hashlib.sha256(client_key).digest(), server_key
    return b"SCRAM-SHA-256$1:%s$%s:%s" % tuple(map(b64encode, parts))


def _unprivileged_account() -> dict:
    """PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    accounts = {account.pw_name: account for account in pwd.getpwall()}
    account = accounts.get("postgres") or accounts["nobody"]
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


if __name__ == "__main__":
    with closing(Postgres(max_connections=300)) as postgres:
        variables = os.environ | {"HOLDPOINT_TEST_POSTGRES": postgres.url("postgres")}
        status = subprocess.run(sys.argv[1:], env=variables).returncode
    sys.exit(status)
