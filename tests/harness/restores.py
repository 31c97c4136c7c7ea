"""How to restore a SQLite store, and what to expect of one that has gone back in time, or may have."""

import shutil
from pathlib import Path

from harness import Json
from harness.server import Holdpoint, run_holdpoint
from harness.threads import ok


def store_command(server: Holdpoint, *arguments, status: int = 0) -> str:
    """Runs `holdpoint store` on the server's store, and gives what it printed."""
    done = run_holdpoint("store", *arguments, "--store", server.store, cwd=server.folder)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def back_up(server: Holdpoint) -> Path:
    store_command(server, "backup", backup := server.folder / "backup.db")
    return backup


def copy_file(server: Holdpoint) -> Path:
    server.stop()
    copy = shutil.copy(server.store_path, server.folder / "copy.db")
    server.start()
    return copy


def restore(server: Holdpoint, backup: Path) -> None:
    server.kill()
    for suffix in ("-wal", "-shm"):
        Path(f"{server.store_path}{suffix}").unlink(missing_ok=True)
    shutil.copy(backup, server.store_path)
    server.start()


def lose_mark(server: Holdpoint) -> None:
    server.kill()
    Path(f"{server.store_path}.mark").unlink()
    server.start()


def store_entries(server: Holdpoint) -> list[Json]:
    """What the audit trail says of the store as a whole, oldest first."""
    entries = ok(server.http.get("/api/v1/audit", params={"limit": 100}))["data"]
    return [entry for entry in reversed(entries) if entry["action"].startswith("store_")]


def store_actions(server: Holdpoint) -> list[str]:
    return [entry["action"] for entry in store_entries(server)]


def is_in_doubt(server: Holdpoint) -> bool:
    return "\nholdpoint_store_in_doubt 1\n" in server.http.get("/metrics").text
