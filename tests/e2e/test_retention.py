"""`server.retention` erases what has finished, and nothing else."""

from harness import config
from harness.app import refused
from harness.audit import trail
from harness.items import approval_requests, approve_all, function, outline
from harness.replies import after, call, fails, pay, says
from harness.telemetry import Metrics, wait_for_metric
from harness.threads import said
from harness.waiting import Gate, eventually

BRIEF = {"server": {"retention": "200ms"}}


def restart_with_retention(serve, bank):
    return serve(config.agent(bank.over_http()), BRIEF)


def test_finished_threads_go_and_those_that_wait_or_work_stay(serve_agent, serve, model, bank, threads):
    app, gate = serve_agent(), Gate()
    paused = app.provoke(pay("ann"))
    app.provoke(call("notify", to="ann"), tools=[function("notify")])
    app.provoke(pay("bob"))
    threads.move(threads.newest())
    model.script(after(gate, says("Late.")))
    app.send("Wait.", background=True)
    gate.wait_until_reached()
    kept = threads.ids()
    finished = app.send("A-rare-remark.")
    model.script(fails(400))
    assert not app.post("Fail.").is_success
    model.otherwise = after(gate, says("Late."))

    holdpoint = restart_with_retention(serve, bank)

    wait_for_metric(holdpoint, "threads_erased_total", 2)
    assert threads.ids() == kept
    assert b"A-rare-remark" not in holdpoint.stored_bytes()
    with refused(404):
        app.retrieve(finished.id)
    gate.open()
    assert outline(app.send(approve_all(paused), after=paused)) == ["completed pay ann", "say Late."]


def test_nothing_is_erased_by_default_or_before_its_time(serve_agent, threads):
    for retention in {}, {"retention": "1h"}:
        app = serve_agent({"server": {"unstored_retention": "50ms"} | retention})
        app.send("Keep this.")
        app.provoke(pay("ann"), store=False)
        wait_for_metric(app.holdpoint, "threads_erased_total", 1)
    assert len(threads.ids()) == 2


def test_the_audit_trail_outlives_the_thread(serve_agent, threads):
    app = serve_agent(BRIEF)
    (asked,) = approval_requests(app.provoke(pay("ann")))
    hold = app.holdpoint.decide(asked.id, "approve").json()

    eventually(lambda: not threads.ids(), "the thread to be erased")

    eventually(lambda: trail(app.holdpoint, action="erase"), "its entries to be erased")
    entry, deletion, _ = trail(app.holdpoint)
    assert (deletion["action"], deletion["detail"]) == ("delete", {"cause": "retention"})
    assert (entry["hold_id"], entry["action"], entry["erased"]) == (hold["id"], "approve", True)


def test_a_paused_fork_keeps_the_history_of_its_erased_parent(serve_agent, serve, bank, threads):
    app = serve_agent()
    first = app.send("One.")
    app.send("Two.", after=first)
    paused = app.provoke(pay("ann"), after=first)
    fork = threads.newest()
    history = said(threads.show(fork))

    wait_for_metric(restart_with_retention(serve, bank), "threads_erased_total", 1)

    assert (threads.ids(), said(threads.show(fork))) == ([fork], history)
    app.send(approve_all(paused), after=paused)
    assert app.model.requests[-1].texts("user") == ["One.", "Pay."]


def test_nodes_that_all_sweep_erase_each_thread_once(open_cluster, bank):
    nodes = open_cluster(BRIEF).start(2)
    paused = nodes[0].app.provoke(pay("ann"))
    for node in nodes * 5:
        node.app.send("Hello.")

    eventually(lambda: sum(Metrics(node).sum("threads_erased_total") for node in nodes) == 10, "ten erasures")

    assert len(nodes[1].threads.ids()) == 1
    nodes[1].app.send(approve_all(paused), after=paused)
    assert bank.ledger == ["pay ann"]
    assert not [node for node in nodes if "could not be erased" in node.stderr]
