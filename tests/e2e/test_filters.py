"""A filter that is not understood is refused, since the list would otherwise hold too much."""

import re

import pytest

from harness.app import error_in
from harness.items import approval_requests
from harness.replies import pay


def operations(holdpoint):
    """Each route of /api/v1, with the names of its query parameters."""
    for path, methods in holdpoint.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            names = [each["name"] for each in operation["parameters"] if each["in"] == "query"]
            yield method, re.sub(r"\{\w+\}", "x", path), names


def test_every_route_refuses_an_unknown_a_repeated_and_an_empty_parameter(holdpoint):
    routes = list(operations(holdpoint))
    assert "principal" in next(names for _, path, names in routes if path == "/api/v1/audit")

    for method, path, names in routes:
        unknown = holdpoint.http.request(method, f"{path}?principle=x")
        error_in(unknown, 400, ", ".join(names), param="principle", code="unknown_parameter")
        for name in names:
            repeated = holdpoint.http.request(method, f"{path}?{name}=1&{name}=2")
            error_in(repeated, 400, "twice", param=name, code="duplicate_parameter")
            if name != "after":
                error_in(holdpoint.http.request(method, f"{path}?{name}="), 400, "empty", param=name)


def test_a_decision_with_an_unknown_parameter_is_not_taken(app, bank):
    (request,) = approval_requests(app.provoke(pay("ann")))

    reply = app.holdpoint.http.post(
        f"/api/v1/holds/{request.id}/decision?dry_run=true", json={"action": "approve"}
    )

    error_in(reply, 400, param="dry_run")
    assert (app.holdpoint.hold(request.id)["status"], bank.ledger) == ("open", [])


@pytest.mark.parametrize(("page", "known"), [("/", "tool"), ("/audit", "principal"), ("/threads", "status")])
def test_the_consoles_lists_refuse_them_too(holdpoint, page, known):
    for query, words in [("principle=x", "no such parameter"), (f"{known}=idle&{known}=failed", "twice")]:
        reply = holdpoint.http.get(f"{page}?{query}")
        assert (reply.status_code, reply.headers["content-type"][:9]) == (400, "text/html")
        assert words in reply.text
    # A form sends the fields that were left blank.
    assert holdpoint.http.get(f"{page}?{known}=").status_code == 200
