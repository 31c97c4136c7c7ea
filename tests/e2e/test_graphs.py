"""Graph workflows: each kind of node and edge, and what becomes of a branch that waits or fails."""

import json

import pytest

from harness.app import refused
from harness.config import rule
from harness.items import approval_requests, approve_all, deny, ending, outline, reply_to, requested_info
from harness.replies import after, calls, fails, pay, says
from harness.server import run_holdpoint
from harness.team import graph, paying, workflows
from harness.waiting import Gate, eventually, in_background

ALLOW = rule("bank/*", "allow")
REFUND = {
    "type": "object",
    "properties": {"to": {"type": "string"}, "amount": {"type": "integer"}},
    "required": ["to", "amount"],
}


def result(response):
    assert ending(response) == "completed"
    return json.loads(response.output_text)


def test_each_kind_of_node_feeds_the_next_across_kills(serve_workflow, team, bank):
    reader = team.agent("reader", says('Here it is:\n```json\n{"to": "ann", "amount": 30}\n```'))
    writer = team.agent("writer")
    nodes = {
        "read": {"agent": "reader", "schema": REFUND, "set": {"asked": "output.amount"}, "next": "review"},
        "review": {"ask": "How much?", "schema": {"type": "integer"}, "next": "fee"},
        "fee": {"input": "input - state.fee", "next": "pay"},
        "pay": {"tool": "bank/pay", "input": {"to": "nodes.read.to", "amount": "input"}, "next": "tell"},
        "tell": {"workflow": "letter", "input": {"receipt": "input", "asked": "state.asked", "task": "task"}},
    }
    app = serve_workflow(
        graph(nodes, state={"fee": 2}), workflows(letter=graph({"write": {"agent": "writer"}}))
    )

    asked = app.send("Refund Ann.")
    assert requested_info(asked)["payload"] == {"to": "ann", "amount": 30}
    app.holdpoint.restart()
    paused = app.send(reply_to(asked, "answer", value=20))
    assert (outline(paused), bank.calls) == (["ask pay ann"], [])
    app.holdpoint.restart()

    assert outline(app.send(approve_all(paused))) == ["completed pay ann", "say writer 1"]
    assert [call.arguments for call in bank.calls] == [{"to": "ann", "amount": 18}]
    assert team.order == ["reader", "writer"]
    assert reader.requests[0].body["response_format"]["json_schema"]["schema"]["required"] == ["to", "amount"]
    (letter,) = writer.requests[0].texts("user")
    assert json.loads(letter) == {"receipt": "paid ann", "asked": 30, "task": "Refund Ann."}


def test_next_takes_every_edge_that_applies_and_switch_the_first(serve_workflow):
    edges = [{"to": "big", "when": "output.n > 10"}, {"to": "odd", "when": "output.n % 2 == 1"}, "any"]
    ends = {name: {"input": "input.n"} for name in ["big", "odd", "any"]}
    app = serve_workflow(
        graph({"sort": {"next": edges}} | ends),
        workflows(first=graph({"sort": {"switch": edges}} | ends, output="nodes")),
    )

    assert result(app.send('{"n": 11}')) == {"big": 11, "odd": 11, "any": 11}
    assert result(app.send('{"n": 3}')) == {"odd": 3, "any": 3}
    assert result(app.send('{"n": 2}')) == 2
    for n, taken in [(11, "big"), (3, "odd"), (2, "any")]:
        assert result(app.send(json.dumps({"n": n}), model="first")).keys() == {"sort", taken}


def test_branches_run_at_once_and_a_join_gets_all_their_outputs(serve_workflow, team, bank):
    gate = Gate()
    team.agent("credit", after(gate, says("good")))
    team.agent("fraud", after(gate, says("clean")))
    nodes = {
        "split": {"next": ["credit", "fraud", "fee"]},
        "credit": {"agent": "credit", "next": "merge"},
        "fraud": {"agent": "fraud", "next": "merge"},
        "fee": paying("us", "slow_pay", next="merge"),
        "merge": {"join": ["credit", "fraud", "fee"]},
    }
    pending = in_background(serve_workflow(graph(nodes), ALLOW).send, "Check Ann.")

    gate.wait_until_reached(2)
    bank.gate.wait_until_reached()
    gate.open()
    bank.gate.open()

    assert result(pending.result()) == {"credit": "good", "fraud": "clean", "fee": "paid us"}


def test_a_branch_that_waits_for_a_person_does_not_stop_another(serve_workflow, bank):
    nodes = {
        "split": {"next": ["who", "first"]},
        "who": {"ask": "Who else?", "next": "third"},
        "first": paying("ann", "slow_pay", next="second"),
        "second": paying("bob"),
        "third": {"tool": "bank/pay", "input": {"to": "input"}},
    }
    app = serve_workflow(graph(nodes), ALLOW)
    bank.gate.open()

    asked = app.send("Pay.")
    assert outline(asked) == ["completed slow_pay ann", "completed pay bob", "function request_info"]

    done = app.send(reply_to(asked, "answer", value="cy"))
    assert result(done) == {"second": "paid bob", "third": "paid cy"}
    assert bank.ledger == ["slow_pay ann", "pay bob", "pay cy"]


def test_an_answer_moves_its_branch_on_while_another_is_busy(serve_workflow, bank):
    nodes = {
        "split": {"next": ["who", "slow"]},
        "who": {"ask": "Who?", "next": "pay"},
        "pay": {"tool": "bank/pay", "input": {"to": "input"}},
        "slow": paying("ann", "slow_pay"),
    }
    app = serve_workflow(graph(nodes), ALLOW)
    pending = in_background(app.send, "Pay.")
    bank.gate.wait_until_reached()

    app.holdpoint.decide(app.holdpoint.wait_for_hold("question")["id"], "answer", value="bob")
    eventually(lambda: "pay bob" in bank.ledger, "the answered branch")
    bank.gate.open()

    assert result(pending.result()) == {"slow": "paid ann", "pay": "paid bob"}


def test_a_loop_runs_until_its_condition_or_its_cap(serve_workflow, team):
    writer = team.agent("writer")
    again = {"to": "write", "when": "!output", "max": 2}
    nodes = {
        "write": {"agent": "writer", "set": {"drafts": "state.drafts + 1"}, "next": "review"},
        "review": {"ask": "Good?", "schema": {"type": "boolean"}, "switch": [again, "end"]},
        "end": {"input": {"drafts": "state.drafts", "text": "nodes.write", "liked": "input"}},
    }
    app = serve_workflow(graph(nodes, state={"drafts": 0}))

    response = app.send("Write.")
    for _ in range(3):
        response = app.send(reply_to(response, "answer", value=False))
    assert result(response) == {"drafts": 3, "text": "writer 3", "liked": False}

    next_turn = app.send("Another.", after=response)
    done = app.send(reply_to(next_turn, "answer", value=True))
    assert result(done) == {"drafts": 1, "text": "writer 4", "liked": True}
    assert writer.requests[3].roles == ["user", "assistant", "user"]


def test_a_join_fires_once_for_each_round_of_a_loop(serve_workflow):
    nodes = {
        "split": {"input": "state.n", "next": ["a", "b"]},
        "a": {"input": "input + 1", "next": "sum"},
        "b": {"input": "input * 2", "next": "sum"},
        "sum": {"join": ["a", "b"], "set": {"n": "output.a + output.b"}, "next": {"to": "split", "max": 2}},
    }
    assert result(serve_workflow(graph(nodes, state={"n": 1}, output="state.n")).send("Go.")) == 40


def test_a_loop_without_a_cap_stops_at_the_step_limit(serve_workflow, bank):
    nodes = {"look": paying("ann", "lookup", next="look")}
    app = serve_workflow(graph(nodes, max_steps=3), ALLOW, workflows(spin=graph({"a": {"next": "a"}})))

    stopped = app.send("Go.")

    assert ending(stopped) == ending(app.send("Go.", model="spin")) == "incomplete max_steps"
    assert "limit of 3 steps" in stopped.output_text
    assert len(bank.calls) == 3


BRANCHES = {"a": {"next": "merge"}, "b": {"next": "merge"}, "merge": {"join": ["a", "b"]}}


def test_a_join_that_starves_is_an_error_and_not_a_hang(serve_workflow):
    app = serve_workflow(graph({"split": {"next": ["a", {"to": "b", "when": "task == 'both'"}]}} | BRANCHES))

    with refused(500, "`merge` can never fire: nothing came from `b`") as refusal:
        app.send("one")

    assert refusal.headers["x-should-retry"] == "false"
    assert result(app.send("both")) == {"a": "both", "b": "both"}


@pytest.mark.parametrize("command", ["serve", "check"])
@pytest.mark.parametrize(
    ("nodes", "saying"),
    [
        ({"split": {"switch": [{"to": "a", "when": "true"}, "b"]}} | BRANCHES, "`merge` can never fire"),
        ({"score": {"function": "risk"}}, "this program has no Rust function `risk`"),
    ],
)
def test_a_graph_that_cannot_run_stops_the_binary(unstarted, command, nodes, saying):
    unstarted.configure(workflows(flow=graph(nodes)))

    finished = run_holdpoint(command, *unstarted.serve_arguments()[1:], cwd=unstarted.folder)

    assert finished.returncode == 1
    assert saying in finished.stdout + finished.stderr
    assert "config.toml:" in finished.stdout + finished.stderr
    assert not unstarted.store_path.exists()


def test_a_tool_that_its_server_lacks_is_found_before_any_node_runs(serve_workflow, bank):
    app = serve_workflow(graph({"pay": paying("ann", next="mail"), "mail": paying("ann", "send")}), ALLOW)

    with refused(500, "the node `mail` calls `bank/send`"):
        app.send("Go.")

    assert bank.calls == []


def test_an_agent_is_told_when_its_answer_misses_the_schema(serve_workflow, team):
    hidden = '{"to": "ann", "amount": "lots", "fee": {"to": "us", "amount": 1}}'
    reader = team.agent("reader", says(f"Sure: {hidden}"), says("Hm."), says('{"to": "ann", "amount": 3}'))
    app = serve_workflow(graph({"read": {"agent": "reader", "schema": REFUND}}))

    assert result(app.send("Read.")) == {"to": "ann", "amount": 3}
    assert "at /amount" in reader.requests[1].texts("user")[-1]

    with refused(500, "`read` failed: The model's answer does not fit its schema"):
        app.send("Read.")
    assert len(reader.requests) == 6


def test_a_bare_word_fits_a_schema_of_choices(serve_workflow, team):
    team.agent("judge", says("refund\n"))
    app = serve_workflow(graph({"judge": {"agent": "judge", "schema": {"enum": ["refund", "reject"]}}}))

    assert app.send("Judge.").output_text == "refund"


def test_a_denial_ends_the_graph_and_closes_the_other_branches(serve_workflow, bank):
    app = serve_workflow(graph({"split": {"next": ["a", "b"]}, "a": paying("ann"), "b": paying("bob")}))
    ann, _ = approval_requests(app.send("Pay."))

    stopped = app.send([deny(ann, "Too much.")])

    assert ending(stopped) == "incomplete denied"
    assert stopped.output_text == "The workflow stopped at `a`. A person denied it: Too much."
    assert (app.holdpoint.holds(status="open"), bank.calls) == ([], [])


@pytest.mark.parametrize(
    ("node", "outcome", "error"),
    [
        (paying("ann", "bounce_pay"), "failed", "ann is closed"),
        (paying("ann", "lookup"), "denied", "rules deny it"),
        ({"tool": "bank/pay", "input": {"amount": 1}}, "failed", "do not fit the tool's schema"),
        ({"workflow": "spin"}, "max_steps", "limit of 2 steps"),
    ],
)
def test_on_error_gets_what_went_wrong(serve_workflow, node, outcome, error):
    nodes = {"try": node | {"next": "fine", "on_error": "rescue"}, "fine": {}, "rescue": {}}
    spin = workflows(spin=graph({"a": {"next": "a"}}, max_steps=2))
    app = serve_workflow(graph(nodes), rule("bank/lookup", "deny"), ALLOW, spin)

    rescued = result(app.send("Go."))

    assert (rescued["node"], rescued["outcome"]) == ("try", outcome)
    assert error in rescued["error"]


def test_an_expression_that_fails_names_its_node(serve_workflow):
    app = serve_workflow(graph({"total": {"input": "input.amount + 1"}}))

    with refused(500, "The node `total` failed: `input.amount + 1` could not be evaluated"):
        app.send('{"sum": 1}')


@pytest.mark.parametrize(
    ("decision", "ends", "text"),
    [
        ({"action": "substitute", "value": "it went through"}, "completed", "it went through"),
        ({"action": "abandon"}, "incomplete outcome_unknown", "It may have taken effect."),
    ],
)
def test_a_kill_inside_a_tool_node_asks_a_person_even_if_it_is_ungated(
    serve_workflow, bank, decision, ends, text
):
    app = serve_workflow(graph({"pay": paying("ann", "slow_pay")}), ALLOW)
    with app.open_stream("Pay.") as stream:
        started = next(stream).response
        bank.gate.wait_until_reached()
        app.holdpoint.restart()

    app.holdpoint.decide(app.holdpoint.wait_for_hold("unknown_outcome")["id"], **decision)
    done = app.send([], after=started)

    assert ending(done) == ends
    assert done.output_text.endswith(text)
    assert bank.ledger == ["slow_pay ann"]


def test_a_failed_model_request_is_tried_again_without_the_nodes_before_it(serve_workflow, team, bank):
    team.agent("writer", fails(503))
    app = serve_workflow(graph({"pay": paying("ann", next="tell"), "tell": {"agent": "writer"}}))
    paused = app.send("Pay.")

    with refused(424):
        app.send(approve_all(paused))

    assert app.send(approve_all(paused)).output_text == "writer 2"
    assert bank.ledger == ["pay ann"]


def test_a_paused_graph_finishes_as_it_began_and_the_next_turn_takes_the_new_one(serve_workflow, team, bank):
    team.agent("writer", instructions="Old.")
    nodes = {
        "sure": {"ask": "Sure?", "next": "pay"},
        "pay": paying("ann", next="tell"),
        "tell": {"agent": "writer"},
    }
    asked = serve_workflow(graph(nodes), ALLOW).send("Go.")
    writer = team.agent("writer", instructions="New.")
    app = serve_workflow(graph({"sure": paying("bob", next="tell"), "tell": {"agent": "writer"}}), ALLOW)

    app.send("Again.", after=app.send(reply_to(asked, "answer", value="yes")))

    assert bank.ledger == ["pay ann", "pay bob"]
    assert [request.texts("system") for request in writer.requests] == [["Old."], ["New."]]


def test_a_paused_graph_outlives_its_definition_but_not_a_newer_deny_rule(serve_workflow, serve, team, bank):
    nodes = {
        "sure": {"ask": "Sure?", "next": "look"},
        "look": paying("ann", "lookup", next="pay"),
        "pay": paying("ann"),
    }
    app = serve_workflow(graph(nodes), ALLOW)
    asked = app.send("Go.")
    serve({"mcp": {"bank": bank.over_http()}}, rule("bank/pay", "deny"), ALLOW)

    stopped = app.send(reply_to(asked, "answer", value="yes"))

    assert ending(stopped) == "incomplete denied"
    assert bank.ledger == ["lookup ann"]


def test_a_nodes_server_that_was_repointed_needs_a_new_approval(serve_workflow, team, bank, open_bank):
    team.agent("clerk", calls(pay("bob")), tools=["bank/*"])
    flow = graph({"split": {"next": ["a", "b"]}, "a": paying("ann"), "b": {"agent": "clerk"}})
    paused = serve_workflow(flow).send("Pay.")
    other = open_bank()
    app = serve_workflow(flow, {"mcp": {"bank": other.over_http()}})

    again = app.send(approve_all(paused))
    assert outline(again) == ["ask pay ann", "ask pay bob"]
    assert bank.calls == other.calls == []

    app.send(approve_all(again))
    assert (bank.ledger, sorted(other.ledger)) == ([], ["pay ann", "pay bob"])


def test_a_graph_does_not_end_while_the_fate_of_a_sent_call_is_in_doubt(serve_workflow, bank):
    nodes = {"start": {"next": ["ask", "pay"]}, "ask": {"ask": "Well?"}, "pay": paying("ann", "slow_pay")}
    app = serve_workflow(graph(nodes))
    paused = app.send("Go.")
    app.holdpoint.decide(approval_requests(paused)[0].id, "approve")
    bank.gate.wait_until_reached()
    app.holdpoint.decide(app.holdpoint.wait_for_hold("question")["id"], "deny")

    app.holdpoint.restart()
    app.holdpoint.decide(app.holdpoint.wait_for_hold("unknown_outcome")["id"], "abandon")

    assert (ending(app.send([], after=paused)), bank.ledger) == (
        "incomplete outcome_unknown",
        ["slow_pay ann"],
    )


def test_a_model_failure_in_one_branch_hides_no_hold_in_another(serve_workflow, team, bank):
    team.agent("writer", fails(500))
    nodes = {"start": {"next": ["pay", "write"]}, "pay": paying("ann"), "write": {"agent": "writer"}}
    app = serve_workflow(graph(nodes))

    paused = app.send("Go.")

    assert result(app.send(approve_all(paused), after=paused)) == {"pay": "paid ann", "write": "writer 2"}


def test_a_request_that_the_provider_refuses_goes_to_the_nodes_handler(serve_workflow, team):
    team.agent("writer", fails(400, "too long"))
    nodes = {"write": {"agent": "writer", "on_error": "mend"}, "mend": {"input": "input.error"}}

    assert "too long" in serve_workflow(graph(nodes)).send("Go.").output_text


def test_a_misspelt_node_in_an_expression_is_refused_at_load(unstarted):
    unstarted.configure(
        workflows(flow=graph({"pay": {"next": "end"}, "end": {"input": {"a": "nodes.pya.id"}}}))
    )

    assert (
        "`nodes.pya`, which is not"
        in run_holdpoint(*unstarted.serve_arguments(), cwd=unstarted.folder).stderr
    )
