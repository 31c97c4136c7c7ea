"""What a long thread and the console's pages may cost: 400 MiB, by the peak of the real process."""

import json

import pytest

from harness import config
from harness.app import error_in
from harness.items import approve_all, outline
from harness.memory import MIB, chains, needs_proc, peak_mib
from harness.replies import Call, call, calls, pay
from harness.threads import conversation, ok
from harness.waiting import eventually

pytestmark = needs_proc

RESPONSES, AGUI = "/v1/responses", "/agui/agent/default/run"
TOO_LARGE = "too large to show"


def post(holdpoint, path, body):
    content = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
    return holdpoint.http.post(path, content=content, timeout=120)


def ask(holdpoint, after=None, **fields):
    body = {"model": config.MODEL, "input": "Hello.", "previous_response_id": after and after["id"]}
    return post(holdpoint, RESPONSES, body | fields)


def run(holdpoint, thread, number, **fields):
    message = {"id": f"m{number}", "role": "user", "content": "Hello."}
    return post(holdpoint, AGUI, {"threadId": thread, "runId": f"r{number}", "messages": [message], **fields})


def says_full(reply):
    error_in(reply, 413, "start a new thread", code="thread_too_large")


def read(holdpoint, *paths):
    """Gets each from a new process, so that the peak is that request's own."""
    texts = []
    for path in paths:
        holdpoint.restart()
        texts.append(holdpoint.http.get(path, timeout=120).raise_for_status().text)
        assert peak_mib(holdpoint) < 400, path
    return texts


def user(content):
    return {"role": "user", "content": content}


def past_call(arguments, id):
    made = {"type": "function_call", "call_id": id, "name": "f", "arguments": json.dumps(arguments)}
    return [made, {"type": "function_call_output", "call_id": id, "output": "ok"}]


def ballast(mib):
    """Input of this weight that has few bytes, and so is quick."""
    lists = {"a": [[]] * int(mib * MIB / 2 / 384)}
    return [*past_call(lists, "a"), *past_call(lists, "b"), user("Hello.")]


# Each gives a request's fields that weigh about this many MiB.
FILLINGS = {
    "text": lambda mib: {"input": "<" * int(mib * MIB)},
    "escapes": lambda mib: {"input": "\1" * int(mib * MIB / 6)},
    "values": lambda mib: {
        "input": [
            *past_call({"a": chains(mib / 2)}, "a"),
            *past_call({"a": chains(mib / 2)}, "b"),
            user("Hello."),
        ]
    },
    "items": lambda mib: {"input": [user("x")] * int(mib * MIB / 641)},
    "instructions": lambda mib: {"instructions": "x" * int(mib * MIB / 2)},
}


@pytest.mark.parametrize("shape", FILLINGS)
def test_a_full_thread_is_served_read_and_exported_in_400_mib(holdpoint, model, threads, shape):
    first = ok(ask(holdpoint, **FILLINGS[shape](16)))
    holdpoint.restart()
    last = ok(ask(holdpoint, first, **FILLINGS[shape](31.7)))
    served, thread = peak_mib(holdpoint), threads.newest()

    says_full(ask(holdpoint, last, **FILLINGS[shape](2)))

    assert (served < 400, len(model.requests)) == (True, 2), served
    api = f"/api/v1/threads/{thread}"
    read(holdpoint, api, f"{api}/export", f"/threads/{thread}")


def test_the_definitions_of_each_turn_count_once(serve_agent):
    holdpoint = serve_agent().holdpoint

    def with_tool(number, letter):
        tool = {"name": "f", "description": "", "parameters": {"title": letter, "default": chains(17)}}
        return run(holdpoint, "t", number, tools=[tool])

    for number, letter in enumerate("aab"):
        assert "RUN_FINISHED" in with_tool(number, letter).text

    says_full(with_tool(3, "c"))


def test_a_full_thread_takes_no_content_but_is_still_decided_stopped_and_erased(
    serve_agent, model, bank, threads
):
    app = serve_agent()
    holdpoint, more = app.holdpoint, "x" * MIB
    first = app.send(ballast(24))
    app.send("Go on.", after=first)
    thread = threads.newest()
    fork = threads.fork(thread)
    # Its reply takes it past the limit, where a thread from an older store may be too.
    model.script(calls(pay("ann"), pay("bob"), pay("cy"), text=more), calls(pay("di")))
    paused = app.send(ballast(23.5), conversation=conversation(fork))
    ann, bob, _ = approve_all(paused)
    ids, checkpoints = threads.ids(), threads.checkpoints(fork["id"])

    says_full(app.post([*approve_all(paused), user("And then?")], conversation=conversation(fork)))
    says_full(app.post(ballast(24), after=first))
    says_full(post(holdpoint, f"/v1/conversations/{conversation(fork)}", {"metadata": {"a": "b"}}))

    assert (threads.ids(), threads.checkpoints(fork["id"]), bank.ledger) == (ids, checkpoints, [])
    assert "completed pay ann" in outline(app.send([ann], conversation=conversation(fork)))
    ok(holdpoint.decide(bob["approval_request_id"], "approve"))
    resume = {
        "interruptId": holdpoint.holds(status="open")[0]["id"],
        "status": "resolved",
        "payload": {"approved": True},
    }
    assert "thread_too_large" in run(holdpoint, fork["id"], 2, resume=[resume]).text
    eventually(lambda: sorted(bank.ledger) == ["pay ann", "pay bob", "pay cy"], "the calls")
    threads.wait_until(fork["id"], "waiting")
    ok(holdpoint.cancel(fork["id"]))
    threads.wait_until(fork["id"], "idle")
    says_full(run(holdpoint, fork["id"], 3))
    says_full(post(holdpoint, f"/v1/conversations/{conversation(fork)}/items", {"items": [user("More.")]}))
    assert "paid bob" in json.dumps(threads.export(fork["id"])["records"][-30:])
    threads.delete(fork["id"])
    assert threads.ids() == [thread]


def test_the_limit_grows_with_max_body_and_covers_function_results(serve, model):
    holdpoint = serve({"server": {"max_body": "34 MiB"}})
    tools = [{"type": "function", "name": "f"}]
    model.script(calls(call("f")), calls(call("f")))

    def answer(response, mib, *more):
        result = {"type": "function_call_output", "call_id": response["output"][0]["call_id"]}
        return ask(holdpoint, response, tools=tools, input=[result | {"output": "x" * mib * MIB}, *more])

    second = ok(answer(ok(ask(holdpoint, tools=tools, input=ballast(24))), 0, *ballast(25)))

    says_full(answer(second, 3))
    ok(answer(second, 1))


def test_five_thousand_ordinary_turns_would_fit(holdpoint):
    # Ten turns must fit in a five-hundredth of the limit.
    half = ballast(48 * 499 / 500 / 2 - 0.008)
    last = ok(ask(holdpoint, ok(ask(holdpoint, input=half)), input=half))

    for _ in range(10):
        last = ok(ask(holdpoint, last, input="word " * 400, instructions="Be brief. " * 200))

    says_full(ask(holdpoint, last, input="x" * 100_000))


# Each is about as much as a decision may have.
EDITS = {
    "markup": lambda: "<" * int(19.5 * MIB),
    "invisible characters": lambda: "\x7f" * 3 * MIB,
    "values": lambda: chains(19.5),
}


@pytest.mark.parametrize("shape", EDITS)
def test_the_pages_of_a_huge_edit_say_so_and_take_less_than_400_mib(app, threads, shape):
    app.provoke(pay("ann"))
    holdpoint, hold = app.holdpoint, app.holdpoint.holds()[0]["id"]
    arguments = {"to": "ann", "memo": EDITS[shape]()}

    error = post(holdpoint, f"/holds/{hold}/changes", arguments)
    ok(post(holdpoint, f"/api/v1/holds/{hold}/decision", {"action": "approve", "arguments": arguments}))
    threads.wait_until(threads.newest(), "idle")

    assert (error.status_code, TOO_LARGE in error.text) == (413, True)
    *pages, inbox = read(
        holdpoint, f"/holds/{hold}", f"/threads/{threads.newest()}", "/audit", "/?status=all"
    )
    assert all(TOO_LARGE in page for page in pages)
    assert "Approved with an edit" in inbox


@pytest.mark.parametrize(
    ("memo", "is_shown"), [("\x7f" * 200_000, True), ("\x7f" + "<" * 15 * MIB, False)], ids=["most", "more"]
)
def test_only_arguments_that_are_shown_whole_can_be_approved(app, threads, memo, is_shown):
    app.provoke(Call("pay", json.dumps({"to": "ann", "memo": memo}, ensure_ascii=False)))
    hold = app.holdpoint.holds()[0]["id"]

    batch = f"/holds/batch?action=approve&holds={hold}"
    page, batch, *_ = read(app.holdpoint, f"/holds/{hold}", batch, f"/threads/{threads.newest()}", "/")

    assert page.count("⟦U+007F⟧") == batch.count("⟦U+007F⟧") == (len(memo) if is_shown else 0)
    assert ('data-action="approve"' in page, "data-hold" in batch) == (is_shown, is_shown)
    assert (f"holdpoint holds show {hold}" in page, 'data-action="deny"' in page) == (not is_shown, True)
