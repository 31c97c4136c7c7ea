"""`/openapi.json`, held against what the routes really take and give."""

import json
import re

import pytest
from jsonschema import Draft202012Validator

from harness import config
from harness.feed import feed, parse
from harness.hosted_bank import consent, return_to
from harness.identity import key, secrets
from harness.replies import call, calls, pay, slow_pay
from harness.team import magentic

SCHEMAS = "#/components/schemas/"


class Client:
    """Knows the routes only from the document, and checks all that passes against it."""

    def __init__(self, holdpoint):
        self.holdpoint = holdpoint
        self.document = holdpoint.http.get("/openapi.json").json()
        self.operations = {
            operation["operationId"]: (method, path, operation)
            for path, methods in self.document["paths"].items()
            for method, operation in methods.items()
        }
        self.unseen = {
            (name, status)
            for name, (*_, operation) in self.operations.items()
            for status in operation["responses"]
            if status.startswith("2")
        }

    def __call__(self, name, status=200, body=None, /, by=None, **values):
        method, path, operation = self.operations[name]
        parameters = {parameter["name"]: parameter for parameter in operation["parameters"]}
        if status < 300:
            for parameter, value in values.items():
                self.check(parameters[parameter]["schema"], value)
            if "requestBody" in operation:
                self.check(operation["requestBody"]["content"]["application/json"]["schema"], body)
        query = {each: value for each, value in values.items() if parameters[each]["in"] == "query"}
        reply = (by or self.holdpoint).http.request(method, path.format(**values), params=query, json=body)
        assert reply.status_code == status, reply.text
        self.unseen.discard((name, str(status)))
        return self.read(operation["responses"].get(str(status)) or operation["responses"]["4XX"], reply)

    def read(self, response, reply):
        media_type = reply.headers["content-type"]
        content = response["content"][media_type]
        if media_type == "application/json":
            return self.check(content["schema"], reply.json())
        lines = iter(reply.text.splitlines())
        events = ({"event": name, "data": data} for name, data in parse(lines))
        items = events if media_type == "text/event-stream" else map(json.loads, lines)
        return [self.check(content["x-itemSchema"], item) for item in items]

    def check(self, schema, value):
        Draft202012Validator(self.closed(schema)).validate(value)
        return value

    def closed(self, schema):
        """Also refuses a field that a named schema does not describe."""
        schemas = self.document["components"]["schemas"].items()
        return schema | {
            "components": {
                "schemas": {name: each | {"unevaluatedProperties": False} for name, each in schemas}
            }
        }


@pytest.fixture
def api(serve, bank, hosted_bank, team):
    people = key("ann", ["admin"]), key("bob", ["review"]), key("bot", ["call"])
    team.agent("clerk", tools=["bank/*", "builtin/ask_user"])
    team.agent("idler")
    holdpoint = serve(
        team.config(),
        {"mcp": {"bank": bank.over_http()}, "workflows": {"flow": magentic("idler", plan_review=True)}},
        config.rule("bank/pay", "ask", name="payments", quorum=2, self_approval=True, expires_after="1h"),
        config.rule("bank/lookup", "allow", name="few", budget={"max": 5, "per": "1h", "by": "args.to"}),
        {"mcp": {"hosted": hosted_bank.over_http()}},
        {"gateways": {"ops": {"tools": ["bank/*"]}}},
        config.tool_options("slow_pay", timeout="1s"),
        *people,
        env=secrets(*people),
    )
    client = Client(people[0].on(holdpoint))
    client.bob, client.bot = people[1].on(holdpoint), people[2].on(holdpoint)
    return client


def test_every_route_takes_and_gives_what_the_document_says(api, model):
    holdpoint = api.holdpoint
    model.script(calls(pay("ann"), slow_pay("bob"), call("ask_user", question="Who?")))
    holdpoint.client.responses.create(model="clerk", input="Pay.")
    holdpoint.client.responses.create(model="flow", input="Plan.")
    payment, slow, _, plan = api("listHolds", status="open", order="oldest", limit=10)["data"]
    thread = payment["thread_id"]

    with feed(holdpoint) as events:
        api("decideHold", 202, {"action": "approve", "arguments": {"to": "cy"}}, id=payment["id"])
        name, data = next(events)
    api.check({"$ref": f"{SCHEMAS}HoldEvent"}, {"event": name, "data": data})
    assert api("watchHolds", seconds=1, thread_id=plan["thread_id"]) == [{"event": "ready", "data": {}}]
    api("decideHold", 409, {"action": "approve"}, by=api.bob, id=payment["id"])
    api("decideHold", 400, {"action": "retry"}, id=payment["id"])
    api("decideHold", 200, {"action": "deny", "reason": "No."}, by=api.bob, id=payment["id"])
    api("decideHold", 200, {"action": "approve", "remember": True}, id=slow["id"])
    holdpoint.wait_for_hold("unknown_outcome")
    assert len({hold["kind"] for hold in api("listHolds")["data"]}) == 4
    api("countHolds")
    api("getHold", id=plan["id"])
    api("getHold", 404, id="hold_nope")

    assert api("getThread", id=thread)["remembered"]
    api("revokeApproval", id=slow["id"])
    api("forkThread", 409, {}, id=thread)
    first = api("listCheckpoints", id=plan["thread_id"], limit=1)["data"][0]["position"]
    api("getCheckpoint", id=plan["thread_id"], position=str(first))
    api("forkThread", 201, {"checkpoint": first}, id=plan["thread_id"])
    assert any(each["forked_from"] for each in api("listThreads", status="waiting")["data"])
    api("cancelThread", 200, {"turn": 1}, id=thread)
    api("importThread", 200, api("exportThread", id=thread))
    export = api("moveThread", 200, {"to": "elsewhere"}, id=plan["thread_id"])
    api("eraseThread", id=plan["thread_id"])
    api("importThread", 201, export)
    api("eraseThreadAndAudit", id=thread)

    assert {entry["erased"] for entry in api("listAudit", since="2020-01-01T00:00:00Z")["data"]} == {
        True,
        False,
    }
    assert api("exportAudit", action="deny")
    rules = '[[rules]]\ntool = "bank/*"\neffect = "allow"'
    assert api("testRules", 200, {"rules": rules, "cases": '[[cases]]\ntool = "a/b"\neffect = "deny"'})[
        "failed"
    ]
    api("replayRules", 200, {"rules": rules, "since": "2020-01-01T00:00:00Z"})
    assert api("listAuditCheckpoints")["data"]
    assert api("listAuditKeys")["keys"]
    assert api("getUsage", since="2020-01-01T00:00:00Z")["data"]
    made = api("createKey", 201, {"principal": "cy", "roles": ["run"], "expires_in_seconds": 60})
    assert api("listKeys")["data"] == [{name: value for name, value in made.items() if name != "secret"}]
    assert api("listKeys", after=made["id"])["data"] == []
    api("listKeys", 403, by=api.bob)
    api("revokeKey", id=made["id"])
    api("revokeKey", 404, id=made["id"])
    assert api("getCaller", by=api.bob) == {
        "principal": "bob",
        "tenant": "default",
        "groups": [],
        "roles": ["review"],
    }

    assert api("listGateways")["data"] == [{"name": "ops", "path": "/mcp/ops"}]
    proposal = {"tool": "app/pay", "arguments": {"to": "ann"}, "context": {"ticket": 7}}
    first, second = (api("proposeCall", 200, proposal | {"key": each}, by=api.bot) for each in "ab")
    api("cancelCall", by=api.bot, id=second["id"])
    api("claimCall", 409, {"worker": "w"}, by=api.bot, id=first["id"])
    granting = {"action": "approve", "grant": {"vary": {"to": "any"}, "for": "5m", "uses": 2}}
    api("describeGrant", 200, granting, id=first["hold_id"])
    api("decideHold", 200, granting, id=first["hold_id"])
    assert [each["id"] for each in api("listGrants")["data"]] == [first["hold_id"]]
    api("getCall", by=api.bot, id=first["id"], wait=1)
    api("claimCall", 200, {"worker": "w"}, by=api.bot, id=first["id"])
    api("reportCall", 200, {"worker": "w", "value": {"paid": True}}, by=api.bot, id=first["id"])
    assert api("listAudit", limit=1)["data"][0]["origin"]["caller_says"]["context"] == {"ticket": 7}
    api("revokeGrant", id=first["hold_id"])
    assert api("listBudgets", key="ann")["data"][0]["accounts"]
    frozen = api("createFreeze", 201, {"reason": "An incident.", "agent": "nobody"})
    assert api("listFreezes")["data"] == [frozen]
    api("cancelFrozenTurns", id=frozen["id"])
    api("liftFreeze", id=frozen["id"])

    assert api("reload")["digest"] == api("listNodes")["data"][0]["digest"]

    attempt = api("beginSignIn", 201, server="hosted")
    return_to(holdpoint, consent(attempt["url"]))
    assert api("getSignInAttempt", server="hosted", id=attempt["id"])["status"] == "signed_in"
    assert [each["status"] for each in api("listSignIns")["data"]] == ["signed_out", "signed_in"]
    assert api("signOut", server="hosted")["revoked"]

    assert api.unseen == set()


def test_the_document_is_whole_and_its_schemas_can_refuse(holdpoint):
    client = Client(holdpoint)
    document, schemas = client.document, client.document["components"]["schemas"]

    assert document["openapi"] == "3.1.0"
    assert set(re.findall(f'"{SCHEMAS}([^"]+)"', json.dumps(document))) == set(schemas)
    assert len(client.operations) == sum(map(len, document["paths"].values()))
    for schema in schemas.values():
        Draft202012Validator.check_schema(schema)
    for _, path, operation in client.operations.values():
        assert operation["summary"]
        assert [each["name"] for each in operation["parameters"] if each["in"] == "path"] == re.findall(
            "{(.*?)}", path
        )
        assert all(each["description"] for each in operation["parameters"] if each["in"] == "query")
    for name, value in [
        ("Hold", {}),
        ("Decision", {"action": "answer"}),
        ("Decision", {"action": "deny", "value": 1}),
    ]:
        assert not Draft202012Validator(client.closed({"$ref": SCHEMAS + name})).is_valid(value)
