"""However a provider streams a call, that call runs or none does."""

import json
from contextlib import closing

import pytest

from harness import config
from harness.dialects import MessagesModel, ResponsesModel, named_event
from harness.replies import DONE, Reply, chunk, event

JOB = '{"job":"j1"}'
STATUS = [("sync_status", {"job": "j1"})]


@pytest.fixture
def run(serve_agent, model, bank):
    """Gives what ran for each of these replies, and checks the status that the client got."""
    for name in ["sync", "sync_status", "look", "syncsync"]:
        bank.offer(name, lambda _: "ok", {"type": "object"})

    def run(cases, provider=model):
        app = serve_agent(
            config.rule("bank/*", "allow"), config.provider(api=provider.api, base_url=provider.url)
        )
        for case, (parts, expected) in cases.items():
            bank.calls.clear()
            provider.script(Reply(parts))
            reply = app.post("Go.")
            ran = sorted(((each.name, each.arguments) for each in bank.calls), key=str)
            assert (ran, reply.status_code) == (expected or [], 502 if expected is None else 200), case

    return run


def piece(index=0, id=None, name=None, arguments=None):
    return chunk(
        {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}
    )


def chat(*pieces):
    return [*pieces, chunk({}, "tool_calls"), DONE]


def test_a_name_in_pieces_is_joined(run):
    rest = piece(name="_status"), piece(arguments=JOB)
    letters = [piece(name=letter) for letter in "ook"]
    run(
        {
            "in two": (chat(piece(0, "a", "sync"), *rest), STATUS),
            "without an id": (chat(piece(name="sync"), *rest), STATUS),
            "after an empty object": (chat(piece(0, "a", "sync", "{}"), *rest), STATUS),
            "around the arguments": (chat(piece(0, "a", "sync", JOB), rest[0]), STATUS),
            "under fresh ids": (
                chat(piece(0, "a", "sync"), piece(0, "b", "_status"), piece(0, "c", None, JOB)),
                STATUS,
            ),
            "under fresh indexes": (
                chat(piece(0, "a", "sync"), piece(1, None, "_status"), piece(2, None, None, JOB)),
                STATUS,
            ),
            "growing": (chat(piece(0, "a", "sync"), piece(0, "a", "sync_status", JOB)), STATUS),
            "by letters": (chat(piece(0, "a", "l"), *letters), [("look", {})]),
            "made up": (chat(piece(0, "a", "sync"), piece(name="_all"), rest[1]), []),
            "repeated or doubled": (chat(piece(0, "a", "sync"), piece(name="sync", arguments=JOB)), None),
            "two calls": (
                chat(piece(0, "a", "sync"), piece(0, "b", "sync_status", JOB)),
                [("sync", {}), *STATUS],
            ),
        }
    )


def test_arguments_reach_their_own_call_or_nothing_runs(run):
    opening = piece(0, "a", "sync_status")
    whole = {"tool_calls": [{"id": "a", "function": {"name": "sync_status", "arguments": JOB}}]}
    both = piece(None, "a", "sync_status"), piece(None, "b", "look")
    run(
        {
            "at another index": (chat(piece(0, "a", "sync_status", "{}"), piece(1, arguments=JOB)), STATUS),
            "named again under another id": (chat(opening, piece(0, "b", "sync_status", JOB)), STATUS),
            "after an empty fragment": (chat(opening, piece(0, "b"), piece(0, "c", None, JOB)), STATUS),
            "only in the summary": (chat(opening, event({"choices": [{"message": whole}]})), STATUS),
            "before their name": (chat(opening, piece(1, arguments=JOB), piece(1, name="look")), None),
            "for either call": (chat(*both, piece(None, arguments=JOB), piece(None, arguments=JOB)), None),
            "for no call": (chat(opening, piece(1, "b", None, JOB)), None),
            "growing": (chat(piece(0, "a", "look", '{"n":1}'), piece(0, "a", "look", '{"n":100}')), None),
        }
    )


def test_blocks_of_the_messages_api_are_not_mixed_up(run):
    def start(index, id, name):
        block = {"type": "tool_use", "id": id, "name": name, "input": {}}
        return named_event("content_block_start", index=index, content_block=block)

    def delta(index, **fields):
        return named_event("content_block_delta", index=index, delta=fields or {"partial_json": JOB})

    def message(*events):
        return [*events, named_event("message_delta", delta={"stop_reason": "tool_use"})]

    closed = start(0, "a", "sync"), named_event("content_block_stop", index=0)
    with closing(MessagesModel()) as provider:
        cases = {
            "in order": (message(start(0, "a", "sync_status"), delta(0)), STATUS),
            "begun twice": (message(start(0, "a", "sync"), start(0, "", "_status"), delta(0)), None),
            "renamed": (message(start(0, "a", "sync"), delta(0, name="_status"), delta(0)), None),
            "in a nameless block": (message(*closed, start(1, "", ""), delta(1)), None),
            "in a closed block": (message(*closed, start(1, "b", "sync_status"), delta(0)), None),
        }
        run(cases, provider)


def test_items_of_the_responses_api_are_held_against_their_deltas(run):
    def call(arguments, **fields):
        return {
            "type": "function_call",
            "id": "fc",
            "call_id": "a",
            "name": "sync_status",
            "arguments": arguments,
        } | fields

    def done(arguments, **fields):
        return named_event("response.output_item.done", item=call(arguments, **fields))

    def response(*events, output=()):
        added = named_event("response.output_item.added", item=call(""))
        return [added, *events, named_event("response.completed", response={"output": list(output)})]

    delta = named_event("response.function_call_arguments.delta", item_id="fc", delta=JOB)
    with closing(ResponsesModel()) as provider:
        cases = {
            "only in deltas": (response(delta, done("")), STATUS),
            "only at the end": (response(done("{}"), output=[call(JOB)]), STATUS),
            "reported twice": (response(done(""), done(JOB), done(JOB, status="completed")), STATUS),
            "changed": (response(delta, done(json.dumps({"job": "j2"}))), None),
            "changed when repeated": (response(done(JOB), done(json.dumps({"job": "j2"}))), None),
            "unfinished": (response(done("{}", status="incomplete")), None),
        }
        run(cases, provider)
