"""`GET /v1/responses`."""

from ogx_client import OgxClient

from harness import config
from harness.app import App, error_in
from harness.identity import key, secrets
from harness.items import approve_all, function, function_calls, function_output
from harness.replies import after, call, pay, says
from harness.stores import count_rows
from harness.threads import ok
from harness.waiting import Gate

ANN, BOB, OTHER_ANN = key("ann", ["run"]), key("bob", ["admin"]), key("ann", ["run"], tenant="other")


def page(app, **query):
    return ok(app.holdpoint.http.get("/v1/responses", params=query))


def walk(app, **query):
    """The ids on each page."""
    pages = [page(app, **query)]
    while pages[-1]["has_more"]:
        pages.append(page(app, **query, after=pages[-1]["last_id"]))
    return [[response["id"] for response in each["data"]] for each in pages]


def test_a_caller_pages_through_its_own_stored_responses(serve, model, bank):
    keys = (ANN, BOB, OTHER_ANN)
    server = serve(config.agent(bank.over_http()), *keys, env=secrets(*keys))
    ann, bob, other = (App(each.on(server), model, {"model": "default"}) for each in keys)
    assert page(ann) == {"object": "list", "data": [], "first_id": "", "last_id": "", "has_more": False}

    paused = ann.provoke(pay("ann"))
    asked = ann.provoke(call("find", to="bob"), model=config.MODEL, tools=[function("find")])
    paid = ann.send(approve_all(paused), after=paused)
    found = ann.send([function_output(function_calls(asked)[0], "Here.")], after=asked, model=config.MODEL)
    deleted = ann.send("Forget this.", after=paid)
    later = ann.send("Thanks.", after=deleted)
    branch = ann.send("Or else.", after=paid)
    ann.provoke(pay("eve"), store=False)
    for gone in (deleted, ann.send("Alone.")):
        ann.holdpoint.client.responses.delete(gone.id)
    model.script(after(gate := Gate(), says("Late.")))
    running = ann.send("Think.", background=True)
    gate.wait_until_reached()
    theirs = bob.send("Hello.")

    ids = [each.id for each in (paused, asked, paid, found, later, branch, running)]
    assert walk(ann, limit=3, order="asc") == [ids[:3], ids[3:6], ids[6:]]
    assert walk(ann, limit=4) == [ids[:2:-1], ids[2::-1]]
    assert walk(ann, limit=1, model=config.MODEL) == [[found.id], [asked.id]]
    assert (walk(bob), walk(other)) == ([[theirs.id]], [[]])

    listed = page(ann, order="asc")["data"]
    inputs = [[item["type"] for item in response.pop("input")] for response in listed]
    assert (
        inputs
        == [["message"]] * 2 + [["mcp_approval_response"], ["function_call_output"]] + [["message"]] * 3
    )
    assert listed == [ok(ann.holdpoint.http.get(f"/v1/responses/{each}")) for each in ids]
    ogx = OgxClient(base_url=server.url, api_key=ANN.secret)
    assert [response.id for response in ogx.responses.list().data] == ids[::-1]

    for query in [
        {"after": theirs.id},
        {"after": deleted.id},
        {"after": "x"},
        {"before": ids[-1]},
        {"limit": 101},
        {"order": "up"},
    ]:
        error_in(ann.holdpoint.http.get("/v1/responses", params=query), 400, param=next(iter(query)))
    assert count_rows(server, "runs") == len(ids) + 1


def test_a_page_of_large_responses_ends_early_and_none_is_lost(app):
    ids = [app.send(letter * (3 << 20), tools=[]).id for letter in "abc"]

    assert walk(app, order="asc") == [ids[:2], ids[2:]]


def test_a_long_thread_is_listed_whole_and_takes_its_responses_along_when_it_moves(app, threads, elsewhere):
    chain = [app.send("Turn 0.")]
    for number in range(1, 20):
        chain.append(app.send(f"Turn {number}.", after=chain[-1]))
    ids = [response.id for response in reversed(chain)]
    (thread,), there = threads.ids(), elsewhere()
    assert walk(app, limit=7) == [ids[:7], ids[7:14], ids[14:]]
    said = [item["content"][0]["text"] for each in page(app, order="asc")["data"] for item in each["input"]]
    assert said == [f"Turn {number}." for number in range(20)]

    there.take(threads.move(thread))

    assert (walk(app), walk(App(there.holdpoint, app.model))) == ([[]], [ids])
