"""Budgets, grants and freezes, as an operator sees them."""

import itertools

from harness import Json
from harness.config import rule
from harness.gate import Caller
from harness.server import Holdpoint
from harness.threads import ok

_keys = itertools.count()


def budget(tool: str = "*/pay", name: str = "small", **settings) -> Json:
    return rule(tool, "allow", name=name, budget={"sum": "args.amount", "max": 500, "per": "1d"} | settings)


def accounts(server: Holdpoint, **query) -> dict[str | None, tuple[str, str]]:
    """What is used and left of the first budget, by key."""
    first = ok(server.http.get("/api/v1/budgets", params=query))["data"][0]
    return {each["key"]: (each["used"], each["left"]) for each in first["accounts"]}


def grants(server: Holdpoint) -> list[Json]:
    return ok(server.http.get("/api/v1/grants"))["data"]


def freeze(server: Holdpoint, **filters) -> Json:
    return ok(server.http.post("/api/v1/freezes", json={"reason": "An incident."} | filters))


def lift(server: Holdpoint, frozen: Json) -> None:
    ok(server.http.delete(f"/api/v1/freezes/{frozen['id']}"))


def entries(server: Holdpoint, action: str) -> list[Json]:
    return ok(server.http.get("/api/v1/audit", params={"action": action, "limit": 100}))["data"]


def propose(caller: Caller, arguments: Json, **fields) -> Json:
    """A new call to `app/pay`."""
    return ok(caller.propose(key=f"call-{next(_keys)}", arguments=arguments, **fields))


def runs(caller: Caller, arguments: Json, **fields) -> bool:
    """Whether a new call is given leave to run at once."""
    return propose(caller, arguments, worker="w1", **fields)["claimed"]
