"""The official conformance suite, with the real binary as the client under test."""

import json
import os
import re
from contextlib import contextmanager

import httpx2
import pytest

from harness.app import App
from harness.config import agent, rule
from harness.hosted_bank import return_to
from harness.items import function_calls, function_output
from harness.official import newer_node, package, start_official
from harness.replies import Call, call, calls
from harness.threads import Threads
from harness.waiting import PATIENCE, eventually

OLD, NEW = "2025-11-25", "2026-07-28"

SCENARIOS = [
    ("initialize", OLD),
    ("tools_call", OLD),
    ("sse-retry", OLD),
    ("elicitation-sep1034-client-defaults", OLD),
    ("json-schema-2020-12-preservation", OLD),
    ("auth/client-credentials-basic", OLD),
    ("tools_call", NEW),
    ("request-metadata", NEW),
    ("sep-2322-client-request-state", NEW),
    ("http-standard-headers", NEW),
    ("http-custom-headers", NEW),
    ("http-invalid-tool-headers", NEW),
    ("json-schema-ref-no-deref", NEW),
    ("json-schema-2020-12-preservation", NEW),
    ("auth/client-credentials-basic", NEW),
]

# Each of these must fail, and no other check may.
EXPECTED_FAILURES = {
    # Before 2026-07-28 a server asks on a live connection, which could not outlast a restart. So
    # Holdpoint does not declare elicitation to it.
    "elicitation-sep1034-client-defaults": {
        "client-elicitation-sep1034-general",
        *(
            f"client-elicitation-sep1034-{kind}-default"
            for kind in ("string", "integer", "number", "enum", "boolean")
        ),
    },
    # The suite wants `null` sent for a boolean. Holdpoint sends no call that breaks its tool's schema.
    "http-custom-headers": {"sep-2243-client-omit-null"},
}

SIGN_IN_OF_BOTH = [
    *(f"metadata-{variant}" for variant in ("default", "var1", "var2", "var3")),
    *(
        f"scope-{case}"
        for case in ("from-www-authenticate", "from-scopes-supported", "omitted-when-undefined")
    ),
    *(f"token-endpoint-auth-{method}" for method in ("basic", "post", "none")),
    *("scope-step-up", "scope-retry-limit", "basic-cimd", "pre-registration"),
]
# In these, the sign-in must fail.
TRAPS = ["resource-mismatch", "metadata-issuer-mismatch"]
TRAPS += [f"iss-{case}" for case in ("supported-missing", "wrong-issuer", "unexpected", "normalized")]
SIGN_IN_OF_NEW = ["offline-access-scope", "offline-access-not-supported", "authorization-server-migration"]
SIGN_IN_OF_NEW += ["iss-supported", "iss-not-advertised", *TRAPS]
SIGN_IN = [
    *(
        (f"auth/2025-03-26-oauth-{case}", "2025-03-26")
        for case in ("metadata-backcompat", "endpoint-fallback")
    ),
    *((f"auth/{name}", OLD) for name in SIGN_IN_OF_BOTH),
    *((f"auth/{name}", NEW) for name in SIGN_IN_OF_BOTH + SIGN_IN_OF_NEW),
]
SIGN_IN_ALWAYS = [("auth/pre-registration", NEW)]
# The suite expects this address as a client id, and nothing fetches it.
CLIENT_DOCUMENT = "https://conformance-test.local/client-metadata.json"

# The suite runs this as its client. It passes on what it is told, and lives until the test is done.
STAND_IN = """
printf '%s\\n%s' "$1" "$MCP_CONFORMANCE_CONTEXT" > "$0.part" && mv "$0.part" "$0.told"
read -r _ < "$0.done"
"""


@contextmanager
def running(scenario, revision, folder, checks):
    """Gives the scenario's URL and context, and afterwards puts the suite's verdicts in `checks`."""
    stand_in, told, done = (folder / name for name in ("client", "client.told", "client.done"))
    stand_in.write_text(STAND_IN)
    os.mkfifo(done)
    options = ["--scenario", scenario, "--spec-version", revision, "--force", "--output-dir", "results"]
    options += ["--command", "sh client", "--timeout", str(4 * PATIENCE * 1000)]
    with (
        done.open("r+b", buffering=0) as release,
        start_official("conformance", "client", *options, node=newer_node(), cwd=folder) as suite,
    ):
        try:
            eventually(lambda: told.exists() or suite.poll() is not None, "the suite to start its client")
            url, context = told.read_text().split("\n")
            yield url, json.loads(context or "{}")
        finally:
            release.write(b"\n")
        suite.wait(PATIENCE)
    [results] = folder.glob("results/**/checks.json")
    checks += json.loads(results.read_text())


def oauth_table(url, client_id):
    """Looks up the token endpoint, as an operator would."""
    with httpx2.Client(trust_env=False) as http:
        resource = http.get(url.replace("/mcp", "/.well-known/oauth-protected-resource/mcp")).json()
        issuer = http.get(
            f"{resource['authorization_servers'][0]}/.well-known/oauth-authorization-server"
        ).json()
    return {"token_url": issuer["token_endpoint"], "client_id": client_id, "client_secret_env": "SECRET"}


def example(schema):
    """A value that fits one of the suite's simple schemas."""
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        return {name: example(properties[name]) for name in schema.get("required", properties)}
    return {"string": "a", "number": 2, "integer": 2, "boolean": True, "array": []}.get(schema.get("type"))


def use_tools(app, url, context):
    """Calls what the scenario names, or else every tool that is offered, and answers any question."""
    response = app.send("What can you do?")
    tools = app.model.requests[-1].body.get("tools", [])
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    if "toolCalls" in context:
        wanted = [Call(each["name"], each["arguments"]) for each in context["toolCalls"]]
    elif "json_schema_echo" in schemas:
        wanted = [call("json_schema_echo", schema=listed_schema(app, url, "json_schema_2020_12_tool"))]
    else:
        wanted = [Call(name, example(schema)) for name, schema in schemas.items()]
    if wanted:
        app.model.script(calls(*wanted))
        response = app.send("Do it.")
    while questions := function_calls(response):
        schemas = [app.holdpoint.hold(question.call_id)["schema"] for question in questions]
        decisions = [json.dumps({"action": "answer", "value": example(schema)}) for schema in schemas]
        response = app.send(list(map(function_output, questions, decisions)), after=response)


def listed_schema(app, url, name):
    """A tool's schema as a client is shown it. A model's copy is adapted to its provider."""
    server = {"type": "mcp", "server_label": "bank", "server_url": url}
    listing = app.send("List them.", tools=[server]).output[0]
    return next(tool.input_schema for tool in listing.tools if tool.name == name)


@pytest.mark.parametrize(("scenario", "revision"), SCENARIOS)
def test_a_scenario_passes_but_for_its_expected_failures(serve, model, tmp_path, scenario, revision):
    checks = []
    with running(scenario, revision, tmp_path, checks) as (url, context):
        table = {"url": url}
        if "client_id" in context:
            table["oauth"] = oauth_table(url, context["client_id"])
        holdpoint = serve(
            agent(table), rule("bank/*", "allow"), env={"SECRET": context.get("client_secret", "")}
        )
        use_tools(App(holdpoint, model, {"model": "default"}), url, context)
        # The suite waits for every stream to close.
        holdpoint.kill()

    failed = {check["id"]: check for check in checks if check["status"] in ("FAILURE", "WARNING")}
    assert failed.keys() == EXPECTED_FAILURES.get(scenario, set()), failed
    assert failed or any(check["status"] == "SUCCESS" for check in checks)


def administer(holdpoint):
    """Signs in as an administrator would, and says whether that worked. The suite consents by itself."""
    begun = holdpoint.http.post("/api/v1/sign-ins/bank/attempts")
    if begun.status_code == 424:
        return False
    callback = holdpoint.http.get(begun.json()["url"]).next_request.url
    return "<h1>Signed in" in return_to(holdpoint, callback)


def call_a_tool(app):
    """Signs in whenever Holdpoint asks for it, up to three times, and says whether an approved call ran."""
    threads, is_approved = Threads(app.holdpoint), False
    app.model.script(calls(call("test-tool")))
    for _ in range(3):
        if not administer(app.holdpoint):
            return False
        if not is_approved:
            if app.post("Do it.").status_code == 424:
                continue
            is_approved = app.holdpoint.decide(app.holdpoint.holds()[0]["id"], "approve").is_success

        def has_run_or_waits():
            [sign_in] = app.holdpoint.http.get("/api/v1/sign-ins").json()["data"]
            return threads.ids(status="idle") or sign_in["status"] != "signed_in"

        eventually(has_run_or_waits, "the call to run or to be refused")
        if threads.ids(status="idle"):
            return app.model.requests[-1].results == ["test"]
    return False


@pytest.fixture
def run_sign_in(serve, model, tmp_path):
    def run_sign_in(scenario, revision):
        checks, name = [], scenario.removeprefix("auth/")
        with running(scenario, revision, tmp_path, checks) as (url, context):
            table = {"client_metadata_url": CLIENT_DOCUMENT} if name == "basic-cimd" else {}
            if "client_id" in context:
                table = {key: context[key] for key in ("client_id", "issuer")} | {
                    "client_secret_env": "SECRET"
                }
            env = {"SECRET": context.get("client_secret", "")}
            holdpoint = serve(agent({"url": url, "sign_in": table}), env=env)
            has_run = call_a_tool(App(holdpoint, model, {"model": "default"}))
            holdpoint.kill()

        assert [check for check in checks if check["status"] in ("FAILURE", "WARNING")] == []
        assert any(check["status"] == "SUCCESS" for check in checks)
        assert has_run == (name not in [*TRAPS, "scope-retry-limit"])

    return run_sign_in


@pytest.mark.parametrize(("scenario", "revision"), SIGN_IN_ALWAYS)
def test_a_sign_in_scenario_passes(run_sign_in, scenario, revision):
    run_sign_in(scenario, revision)


@pytest.mark.parametrize(("scenario", "revision"), [each for each in SIGN_IN if each not in SIGN_IN_ALWAYS])
def test_another_sign_in_scenario_passes(run_sign_in, scenario, revision):
    run_sign_in(scenario, revision)


@pytest.mark.parametrize("revision", [OLD, NEW])
def test_every_scenario_that_a_revision_requires_is_run_or_explained(revision):
    requirements = (package("conformance") / f"requirements/{revision}.yaml").read_text()
    required = re.search(r"^client:\n((?:  - .+\n)+)", requirements, re.MULTILINE)[1].split()[1::2]

    assert "tools_call" in required
    assert [name for name in required if (name, revision) not in SCENARIOS + SIGN_IN] == []
