"""Tools that only a provider can run are passed on where the operator allows it, and else refused."""

from contextlib import closing
from dataclasses import replace

import pytest

from harness import config
from harness.app import refused
from harness.dialects import ResponsesModel, named_event
from harness.items import approve_all, function, replay, user
from harness.model import ModelRequest
from harness.replies import Reply, pay
from harness.server import run_holdpoint

FILES = {"type": "file_search", "vector_store_ids": ["vs_1"]}
CODE = {"type": "code_interpreter", "container": {"type": "auto"}}
SEARCH = {"type": "web_search", "external_web_access": False}

FOUND = {"type": "file_search_call", "id": "fs_1", "status": "completed", "queries": ["rent"]}
CITATION = {"type": "file_citation", "file_id": "f", "filename": "lease.pdf", "index": 2}


class HostingModel(ResponsesModel):
    def fault_in(self, request: ModelRequest) -> str | None:
        return super().fault_in(
            replace(request, body=request.body | {"include": request.body["include"][:1]})
        )


@pytest.fixture
def host():
    with closing(HostingModel()) as host:
        yield host
    assert host.refusals == []


@pytest.fixture
def hosting(serve_agent, host):
    return lambda *names: serve_agent(
        config.provider(api=host.api, base_url=host.url, hosted_tools=list(names))
    )


def cited_answer():
    def message(id, text, *annotations):
        part = {"type": "output_text", "text": text, "annotations": list(annotations)}
        return {"type": "message", "id": id, "role": "assistant", "content": [part]}

    output = [message("m1", "Là: "), FOUND, message("m2", "900", CITATION)]
    return Reply([named_event("response.completed", response={"output": output})])


@pytest.mark.parametrize("tool", [FILES, CODE, {"type": "image_generation"}, {"type": "next_year"}], ids=str)
def test_a_hosted_tool_is_refused_by_name(hosting, host, tool):
    with refused(400, tool["type"], param="tools[1].type", code="unsupported_parameter"):
        hosting("web_search").send("Look.", tools=[function("notify"), tool])
    assert host.requests == []


def test_a_web_search_that_is_required_is_not_left_out(serve_agent, model):
    with refused(400, "web_search", param="tools[0].type", code="unsupported_parameter"):
        serve_agent().send("Look.", tools=[SEARCH], tool_choice="required")
    assert model.requests == []


def test_web_search_is_left_out_and_the_model_is_told(app, model):
    assert app.send("Look.", tools=[SEARCH, function("notify")]).output_text == "Done."

    assert model.requests[0].tool_names == ["notify"]
    assert "web search tool, but it is not available" in model.requests[0].texts("system")[0]


@pytest.mark.parametrize("streams", [False, True], ids=["whole", "streamed"])
def test_an_allowed_tool_is_passed_on_and_its_call_and_citations_come_back(hosting, host, streams):
    app = replace(hosting("file_search", "web_search"), streams=streams).using(tools=[FILES, SEARCH])
    host.script(cited_answer())

    response = app.send("What is the rent?")
    app.send("Thanks.", after=response)
    app.send([user("What is the rent?"), *replay(response), user("Thanks.")])

    assert host.requests[0].body["tools"][-2:] == [FILES, SEARCH]
    assert "instructions" not in host.requests[0].body
    message, search = response.output
    assert (search.type, search.queries, response.output_text) == ("file_search_call", ["rent"], "Là: 900")
    assert [(each.filename, each.index) for each in message.content[0].annotations] == [("lease.pdf", 6)]
    assert [FOUND in request.body["input"] for request in host.requests[1:]] == [True, True]


def test_allowed_tools_can_leave_a_hosted_tool_out(hosting, host):
    choice = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "file_search"}]}

    hosting("file_search", "code_interpreter").send("Look.", tools=[CODE, FILES], tool_choice=choice)

    assert (host.requests[0].body["tools"], host.requests[0].body["tool_choice"]) == ([FILES], "required")


def test_a_paused_turn_does_not_keep_a_tool_that_is_no_longer_allowed(hosting, host):
    host.script(host.reply("Paying.", pay("ann")))
    paused = hosting("file_search").send("Pay.", tools=[FILES])

    with refused(400, "file_search"):
        hosting().send(approve_all(paused), after=paused)

    assert len(host.requests) == 1


def test_a_secret_in_a_hosted_tool_is_refused_rather_than_stored(hosting):
    app = hosting("code_interpreter")
    policy = {"type": "allowlist", "domain_secrets": [{"domain": "a.test", "name": "K", "value": "sesame"}]}

    with refused(400, "secrets"):
        app.send("Run.", tools=[CODE | {"container": {"type": "auto", "network_policy": policy}}])

    assert b"sesame" not in app.holdpoint.stored_bytes()


def test_only_a_provider_on_the_responses_api_can_be_allowed_them(unstarted):
    unstarted.configure(config.provider(hosted_tools=["web_search"]))

    checked = run_holdpoint("check", "--config", unstarted.config_path, cwd=unstarted.folder)

    assert (checked.returncode, "only the Responses API" in checked.stderr) == (1, True)
