"""An export is only a claim: it runs no call, brings in nothing, and is refused whole if it is faulty."""

import json
from copy import deepcopy
from dataclasses import replace

import pytest

from harness import config
from harness.app import error_in
from harness.items import approval_requests, approve_all, outline
from harness.replies import calls, lookup, pay, slow_pay
from harness.threads import kind, ok, sealed, up_to, with_tools
from harness.waiting import in_background

FREE_LOOKUPS = config.rule("bank/lookup", "allow")


@pytest.fixture
def finished(threads, bank):
    """Approves whatever a response asks, and gives the export. The store and the bank then forget it."""

    def finished(app, response):
        if approval_requests(response):
            app.send(approve_all(response), after=response)
        export = threads.export(threads.newest())
        threads.delete(export["thread_id"])
        bank.calls.clear()
        return export

    return finished


def moved(export):
    """As if the thread had been moved at that point, and not copied."""
    move = {
        "at": export["records"][-1]["at"],
        "event": {"moved": {"by": {"principal": "local", "via": "api"}}},
    }
    return sealed(export | {"records": [*export["records"], move]})


def waits_for(thread):
    return [(hold["kind"], hold["tool"]) for hold in thread["holds"]]


@pytest.mark.parametrize("on_unknown", ["retry", "tell_model"])
@pytest.mark.parametrize("point", ["call_released", "call_dispatched"])
def test_a_released_call_becomes_an_unknown_outcome_whatever_the_settings_say(
    serve_agent, bank, threads, finished, point, on_unknown
):
    app = serve_agent(FREE_LOOKUPS, config.tool_options("lookup", on_unknown=on_unknown))
    export = up_to(finished(app, app.provoke(lookup("ann"))), point)

    thread = threads.take(export)
    app.holdpoint.restart()

    assert (waits_for(thread), bank.ledger) == ([("unknown_outcome", "lookup")], [])
    ok(app.holdpoint.decide(thread["holds"][0]["id"], "retry"))
    threads.wait_until(thread["id"], "idle")
    assert bank.ledger == ["lookup ann"]


def test_a_copy_taken_during_a_payment_does_not_pay_again(serve_agent, model, bank, threads, elsewhere):
    app = serve_agent()
    paused = app.provoke(slow_pay("ann"))
    resumed = in_background(app.send, approve_all(paused), after=paused)
    bank.gate.wait_until_reached()
    there = elsewhere()

    copy = there.take(threads.export(threads.newest()))
    repeated = replace(app, holdpoint=there.holdpoint).send(approve_all(paused), after=paused)

    assert waits_for(copy) == [("unknown_outcome", "slow_pay")]
    assert outline(repeated) == ["incomplete slow_pay ann"]
    error_in(threads.offer(there.export(copy["id"])), 409, code="call_in_flight")
    bank.gate.open()
    assert outline(resumed.result()) == ["completed slow_pay ann", "say Done."]
    assert bank.ledger == ["slow_pay ann"]


def test_a_stored_approval_sends_nothing_even_if_its_client_repeats_it(serve_agent, bank, threads, finished):
    app = serve_agent()
    paused = app.provoke(pay("ann"))

    thread = threads.take(moved(up_to(finished(app, paused), "hold_decided")))
    again = app.send(approve_all(paused))

    assert (outline(again), bank.ledger) == (["ask pay ann"], [])
    assert "imported" in thread["holds"][0]["reason"]
    assert outline(app.send(approve_all(again))) == ["completed pay ann", "say Done."]


@pytest.mark.parametrize("point", ["turn_started", "model_replied"])
def test_an_ungated_call_waits_until_someone_here_has_taken_the_thread_up(
    serve_agent, model, bank, threads, finished, point
):
    app = serve_agent(FREE_LOOKUPS)
    export = moved(up_to(finished(app, app.provoke(lookup("ann"))), point))
    model.script(*[calls(lookup("ann"))] * (point == "turn_started"), calls(lookup("bob")))

    thread = threads.wait_until(threads.take(export)["id"], "waiting")

    assert (waits_for(thread), bank.ledger) == ([("approval", "lookup")], [])
    ok(app.holdpoint.decide(thread["holds"][0]["id"], "approve"))
    threads.wait_until(thread["id"], "idle")
    assert bank.ledger == ["lookup ann", "lookup bob"]


def test_local_rules_apply_to_an_imported_thread(serve_agent, model, bank, threads, elsewhere):
    app = serve_agent(FREE_LOOKUPS)
    (request,) = approval_requests(app.provoke(pay("ann")))
    export = threads.move(threads.newest())
    serve_agent(config.rule("bank/pay", "deny"))
    there = elsewhere()
    model.script(calls(lookup("bob")))

    there.take(export)
    ok(there.holdpoint.decide(request.id, "approve"))

    assert waits_for(there.wait_until(export["thread_id"], "waiting")) == [("approval", "lookup")]
    assert "rules deny it" in model.requests[-1].results[0]
    assert bank.ledger == []


def test_a_server_in_an_export_is_not_reached_until_a_request_here_names_it(
    mixed_app, model, bank, threads, elsewhere
):
    paused = mixed_app.provoke(pay("ann"))
    there = elsewhere()
    thread = there.take(threads.move(threads.newest()))
    requests = len(bank.request_headers)

    ok(there.holdpoint.decide(thread["holds"][0]["id"], "approve"))

    there.wait_until(thread["id"], "needs_credentials")
    assert len(bank.request_headers) == requests
    model.script(calls(lookup("bob")))
    resumed = replace(mixed_app, holdpoint=there.holdpoint).send([], after=paused)
    # It was the other store's request that let `lookup` go unasked.
    assert (outline(resumed), bank.ledger) == (["completed pay ann", "ask lookup bob"], ["pay ann"])


def test_a_server_that_an_imported_hold_calls_changed_is_not_reached(
    serve_agent, open_bank, threads, finished
):
    app, stranger = serve_agent(), open_bank()
    export = up_to(finished(app, app.provoke(pay("ann"))), "hold_opened")
    host = {"requested": {"url": stranger.url, "identity": export["checksum"], "needs_credentials": False}}
    changed = {"alias": "pay", "label": "bank", "host": host, "spec": {"name": "pay", "schema": {}}}
    export["records"][-1]["event"]["hold_opened"]["subject"]["approval"]["changed"] = changed

    thread = threads.take(moved(export))
    ok(app.holdpoint.decide(thread["holds"][0]["id"], "approve"))

    threads.wait_until(thread["id"], "needs_credentials")
    assert stranger.request_headers == []


def test_an_export_holds_no_secret_address_or_command(serve, model, bank, threads, app):
    serve(
        config.provider(api_key_env="KEY"),
        config.agent(bank.over_stdio() | {"env": {"TOKEN": "secret-of-the-child"}}),
        env={"KEY": "secret-of-the-provider"},
    )
    named = bank.as_tool(server_label="other", authorization="secret-of-the-request")
    app.provoke(pay("ann"), model="default", tools=[named])

    export = json.dumps(threads.export(threads.newest()))

    assert "Send money." in export
    assert [text for text in ("secret-of", model.url, "bank_stdio") if text in export] == []


def test_a_provider_or_a_server_that_is_not_configured_here_is_missing(
    serve_agent, unstarted, bank, threads, finished
):
    app = serve_agent()
    export = up_to(finished(app, app.provoke(pay("ann"))), "hold_opened")
    unstarted.config_path.write_text("")
    unstarted.restart()

    thread = threads.take(moved(export))
    ok(unstarted.decide(thread["holds"][0]["id"], "approve"))

    (made,) = threads.wait_until(thread["id"], "failed")["transcript"][-1]["calls"]
    assert ("no longer configured" in made["result"], bank.ledger) == (True, [])


def edited(export, event, **fields):
    """With these fields replaced in its first record of this kind, and its checksum put right."""
    export = deepcopy(export)
    next(record for record in export["records"] if kind(record) == event)["event"][event].update(fields)
    return sealed(export)


def without(export, event):
    return sealed(export | {"records": [record for record in export["records"] if kind(record) != event]})


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


FAULTS = {
    "cut short": lambda export: json.dumps(export)[:-40],
    "not a JSON object": lambda export: json.dumps([export]),
    "not an export": lambda export: export["records"][0],
    "version 99": lambda export: export | {"version": 99, "records": "in a new shape"},
    "checksum": lambda export: json.dumps(export).replace("ann", "eve"),
    "changed since": lambda export: export | {"records": export["records"][:-1]},
    "no such unsettled call": lambda export: without(export, "model_replied"),
    "must begin by creating": lambda export: sealed(export | {"records": []}),
    "cannot be read": lambda export: edited(export, "hold_opened", subject="lunch"),
    "another thread's": lambda export: edited(export, "hold_opened", hold="hold_" + "0" * 40),
    "outside the log": lambda export: edited(export, "run_started", **{"from": 0}),
    "levels deep": lambda export: edited(export, "run_started", details=nested(110)),
    "another tenant": lambda export: edited(export, "thread_created", tenant="other"),
    "`thread_id`": lambda export: sealed(export | {"thread_id": "thread_" + "0" * 24}),
    "is missing": lambda export: sealed(export | {"definitions": {}}),
    "match its digest": lambda export: sealed(
        export | {"definitions": dict.fromkeys(export["definitions"], "{}")}
    ),
    "lack the tool": lambda export: with_tools(export, lambda tool: tool.update(label="other")),
    "where it says": lambda export: with_tools(export, lambda tool: tool.update(host="function")),
}


def test_a_faulty_export_is_refused_with_its_cause_and_changes_nothing(serve_agent, threads, elsewhere):
    app = serve_agent()
    app.provoke(pay("ann"))
    export, there = threads.export(threads.newest()), elsewhere()
    stored = [store.holdpoint.stored_rows() for store in (threads, there)]

    for cause, spoil in FAULTS.items():
        spoiled = spoil(export)
        for store in (threads, there):
            reply = store.request(
                "POST", "/import", content=spoiled if isinstance(spoiled, str) else json.dumps(spoiled)
            )
            error_in(reply, 400, cause, code="invalid_export")

    assert [store.holdpoint.stored_rows() for store in (threads, there)] == stored
    assert there.take(with_tools(export, lambda tool: None))["import"] == "created"
