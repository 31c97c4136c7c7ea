"""Reads the audit trail."""

from harness import Json
from harness.server import Holdpoint
from harness.threads import ok


def without_starts(entries: list[Json]) -> list[Json]:
    """A start records its configuration, which is test_reload.py's concern."""
    return [entry for entry in entries if entry["action"] != "load_config"]


def trail(holdpoint: Holdpoint, **query) -> list[Json]:
    """Oldest first."""
    reply = holdpoint.http.get("/api/v1/audit", params={"limit": 100, "order": "oldest", **query})
    return without_starts(ok(reply)["data"])


def story(holdpoint: Holdpoint, **query) -> list[tuple]:
    return [
        (entry["action"], entry.get("arguments"), entry.get("outcome")) for entry in trail(holdpoint, **query)
    ]


def erase(holdpoint: Holdpoint, thread: str):
    return holdpoint.http.post(f"/api/v1/threads/{thread}/erase")
