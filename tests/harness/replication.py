"""Copies of a PostgreSQL server, made with its own tools, and PgBouncer in front of one."""

import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness.ports import ChildPort
from harness.postgres import USER, Database, Postgres, find_binaries
from harness.waiting import PATIENCE, eventually


class BaseBackup(Postgres):
    """A copy of `primary` as it is now, on a port of its own. It is not running yet."""

    def __init__(self, primary: Postgres) -> None:
        self._primary = primary
        super().__init__()

    def follow(self) -> None:
        """Starts it as a standby."""
        self.configure(primary_conninfo=self._primary.url("postgres"))
        self.write("data/standby.signal", b"")
        self.start()

    def catch_up(self) -> None:
        written = self._primary.sql("SELECT pg_current_wal_lsn()")
        replayed = f"SELECT pg_last_wal_replay_lsn() >= '{written}'"
        eventually(lambda: self.sql(replayed) == "t", "the standby to catch up")

    def fall_behind(self) -> None:
        """It hears nothing more from the primary."""
        self.catch_up()
        self.configure(primary_conninfo="")
        self.restart()

    def promote(self) -> None:
        assert self.sql("SELECT pg_promote()") == "t"

    def recover_to(self, restore_point: str) -> None:
        """Replays the primary's write-ahead log up to a point that `pg_create_restore_point` has named."""
        self.configure(
            restore_command=f"cp {self._primary._data}/pg_wal/%f %p",
            recovery_target_name=restore_point,
            recovery_target_action="promote",
        )
        self.write("data/recovery.signal", b"")
        self.start()
        eventually(lambda: self.sql("SELECT pg_is_in_recovery()") == "f", "the recovery to end")

    def _create(self, settings) -> None:
        self.password = self._primary.password
        command = [self._binaries / "pg_basebackup", "--dbname", self._primary.url("postgres")]
        command += ["--pgdata", self._data, "--checkpoint", "fast", "--no-sync"]
        subprocess.run(command, check=True, cwd=self.folder, **self._account)
        self.configure(port=self.port)


def dump(database: Database, *options: str) -> str:
    command = [find_binaries() / "pg_dump", *options, database.url]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def find_pgbouncer() -> str | None:
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(server: Postgres, **settings: str | int) -> Iterator[int]:
    """Gives its port."""
    with closing(ChildPort()) as port:
        users = server.write(f"users-{port.number}", f'"{USER}" "{server.password}"\n'.encode())
        own = {"listen_addr": "127.0.0.1", "listen_port": port.number, "unix_socket_dir": ""}
        own |= {"auth_type": "plain", "auth_file": users, **settings}
        lines = ["[databases]", f"* = host=127.0.0.1 port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in own.items()]
        ini: Path = server.write(f"pgbouncer-{port.number}.ini", "\n".join(lines).encode())
        process = subprocess.Popen([find_pgbouncer(), "--quiet", ini], cwd=server.folder, **server._account)

        def is_listening() -> bool:
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port.number)) == 0

        try:
            eventually(is_listening, "PgBouncer to start")
            yield port.number
        finally:
            process.kill()
            process.wait(PATIENCE)
