"""OpenTelemetry traces, as a collector gets them."""

from contextlib import closing

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness import config
from harness.agui import message
from harness.app import App
from harness.gate import KEY_SECRETS, KEYS, gateway
from harness.gate import Gate as OutsideGate
from harness.items import approval_requests, approve_all, hold_id
from harness.ports import reserve_port
from harness.replies import call, calls, fails, pay
from harness.telemetry import Collector
from harness.threads import ok
from harness.waiting import Gate, eventually

CYCLE = [
    "invoke_agent default",
    "  await_person approval",
    "  chat scripted",
    "  chat scripted",
    "  execute_tool pay",
]


@pytest.fixture
def collector():
    with closing(Collector()) as collector:
        yield collector


@pytest.fixture
def traced(serve, model, bank, collector):
    def traced(*pieces, **env):
        holdpoint = serve(config.agent(bank.over_http()), *pieces, env=collector.env | env)
        return App(holdpoint, model, {"model": "default"})

    return traced


def test_one_trace_spans_a_pause_and_a_crash(traced, collector, threads):
    app = traced(config.rule("bank/pay", "ask", name="payments"), OTEL_EXPORTER_OTLP_HEADERS="x-key=abc")
    paused = app.provoke(pay("private-payee"), input="private-prompt", instructions="private-orders")
    chat = collector.wait_for("chat scripted")
    app.holdpoint.restart()

    app.send(approve_all(paused), after=paused)

    root = collector.wait_for("invoke_agent default")
    assert (collector.tree(root), len(collector.spans), root.wire.parent_span_id) == (CYCLE, 5, b"")
    assert chat.wire.kind == Span.SPAN_KIND_CLIENT
    assert chat.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.conversation.id": threads.newest(),
        "gen_ai.provider.name": "local",
        "gen_ai.request.model": "scripted",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 5,
        "holdpoint.outcome": "ok",
    }
    wait, tool = collector.wait_for("await_person approval"), collector.wait_for("execute_tool pay")
    about_hold = [wait.attributes[f"holdpoint.hold.{name}"] for name in ("id", "action", "rule")]
    assert about_hold == [hold_id(approval_requests(paused)[0]), "approve", "payments"]
    assert wait.attributes["gen_ai.tool.call.id"] == tool.attributes["gen_ai.tool.call.id"]
    assert root.wire.start_time_unix_nano <= chat.wire.start_time_unix_nano < wait.wire.end_time_unix_nano
    assert wait.wire.start_time_unix_nano < wait.wire.end_time_unix_nano <= tool.wire.start_time_unix_nano
    assert (root.resource["service.name"], collector.headers[0]["x-key"]) == ("holdpoint", "abc")
    assert b"private" not in collector.bodies


def parent(digit, flags="01"):
    return f"00-{digit * 32}-{digit * 16}-{flags}"


def parent_of(span):
    return f"00-{span.wire.trace_id.hex()}-{span.wire.parent_span_id.hex()}-01"


def sent(bank_call):
    """The trace that a server was sent, which must be the same in both places."""
    in_meta = bank_call.meta.get("traceparent"), bank_call.meta.get("tracestate")
    assert (bank_call.headers.get("traceparent"), bank_call.headers.get("tracestate")) == in_meta
    return in_meta


def test_a_client_s_trace_is_followed_across_a_restart_and_passed_on(traced, collector, bank):
    app = traced()
    paused = app.provoke(pay("ann"), extra_headers={"traceparent": parent("a"), "tracestate": "k=v"})
    collector.wait_for("chat scripted")
    app.holdpoint.restart()

    app.send(approve_all(paused), after=paused, extra_headers={"traceparent": parent("b")})

    root, decision = collector.wait_for("invoke_agent default"), collector.wait_for("decide approval")
    tool, wait = collector.wait_for("execute_tool pay"), collector.wait_for("await_person approval")
    assert (collector.tree(root), parent_of(root), parent_of(decision)) == (CYCLE, parent("a"), parent("b"))
    assert sent(bank.calls[0]) == (f"00-{'a' * 32}-{tool.wire.span_id.hex()}-01", "k=v")
    for span, other in (decision.wire, wait.wire), (wait.wire, decision.wire):
        assert [(link.trace_id, link.span_id) for link in span.links] == [(other.trace_id, other.span_id)]


def test_every_door_follows_a_valid_trace_and_its_sampling(serve, model, bank, collector):
    pieces = config.agent(bank.over_http()), gateway(bank.over_http()), config.rule("*/pay", "allow"), *KEYS
    gate = OutsideGate(serve(*pieces, env=collector.env | KEY_SECRETS))
    app, http = App(gate.reviewer, model, {"model": "default"}), gate.reviewer.http

    app.provoke(pay("unsampled"), extra_headers={"traceparent": parent("1", "00")})
    app.provoke(pay("invalid"), extra_headers={"traceparent": "00-abc-def-01"})
    model.script(calls(pay("chat")))
    run = {"threadId": "t", "runId": "r", "messages": [message("user", "Pay.")]}
    http.post("/agui/agent/default/run", json=run, headers={"traceparent": parent("2")})
    client = gate.client()
    client.headers["traceparent"] = parent("3")
    client.call()
    client.meta["traceparent"] = parent("4")
    client.call()
    caller = gate.caller()
    caller.headers = caller.headers | {"traceparent": parent("5")}
    ok(caller.report(ok(caller.propose(worker="w1")), value=1))

    roots = [collector.wait_for("invoke_agent default", 2)]
    roots += [collector.wait_for("outside_call ops", count) for count in (1, 2)]
    assert [parent_of(root) for root in [*roots, collector.wait_for("outside_call bot")]] == [
        *map(parent, "2345")
    ]
    own = collector.wait_for("invoke_agent default").wire
    traces = [sent(each)[0].split("-")[1::2] for each in bank.calls]
    assert traces == [["1" * 32, "00"], [own.trace_id.hex(), "01"], *([digit * 32, "01"] for digit in "234")]
    assert own.parent_span_id == b""
    assert bytes.fromhex("1" * 32) not in collector.bodies


def test_without_an_exporter_a_trace_goes_on_as_it_came(serve, model, open_bank):
    bank = open_bank(sse=True)
    holdpoint = serve(config.agent(bank.over_http()), config.rule("bank/pay", "allow"))
    app = App(holdpoint, model, {"model": "default"})

    app.provoke(pay("ann"), extra_headers={"traceparent": parent("a"), "tracestate": "k=v"})
    app.provoke(pay("bob"))

    assert [sent(each) for each in bank.calls] == [(parent("a"), "k=v"), (None, None)]


def test_one_trace_spans_two_nodes(open_cluster, collector):
    cluster = open_cluster()
    first, second = cluster.add(), cluster.add()
    for node, name in (first, "first"), (second, "second"):
        node.env = collector.env | {"OTEL_SERVICE_NAME": name}
        node.start()
    paused = first.app.provoke(pay("ann"))

    second.app.send(approve_all(paused), after=paused)

    collector.wait_for("chat scripted", 2)
    assert collector.tree(collector.wait_for("invoke_agent default")) == CYCLE
    assert {span.resource["service.name"] for span in collector.named("chat scripted")} == {"first", "second"}


def test_each_turn_is_a_trace_and_a_cancel_ends_all_that_is_open(traced, collector, threads):
    app = traced({"workflows": {"flow": {"kind": "sequential", "participants": ["default"]}}})
    app.provoke(pay("ann"), after=app.send("One.", model="flow"), model="flow")

    app.holdpoint.cancel(threads.newest())

    eventually(lambda: len(collector.spans) == 7, "seven spans")
    answered, cancelled = collector.named("invoke_workflow flow")
    assert collector.tree(answered) == ["invoke_workflow flow", "  invoke_agent default", "    chat scripted"]
    assert collector.tree(cancelled)[1:] == [
        "  invoke_agent default",
        "    await_person approval",
        "    chat scripted",
    ]
    assert [span.attributes["holdpoint.ending"] for span in (answered, cancelled)] == [
        "answered",
        "cancelled",
    ]


def test_errors_are_marked_without_their_words(traced, model, collector):
    app = traced(config.rule("bank/*", "allow"))
    app.provoke(call("bounce_pay", to="private-payee"))
    model.script(fails(400, "private-complaint"))
    app.post("Hello.")

    failed = collector.wait_for("execute_tool bounce_pay"), collector.wait_for("chat scripted", 3)

    assert [span.attributes["error.type"] for span in failed] == ["tool_error", "rejected"]
    assert {span.wire.status.code for span in failed} == {Status.STATUS_CODE_ERROR}
    assert b"private" not in collector.bodies


@pytest.mark.parametrize(
    ("env", "count"),
    [
        ({"OTEL_BSP_SCHEDULE_DELAY": "600000"}, 2),
        ({"OTEL_SDK_DISABLED": "true"}, 0),
        ({"OTEL_TRACES_EXPORTER": "none"}, 0),
        ({"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, 0),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, 0),
    ],
)
def test_a_stop_sends_what_is_queued_unless_the_variables_say_no(traced, collector, env, count):
    app = traced(**env)
    app.send("Hello.")

    app.holdpoint.stop()

    assert len(collector.spans) == count
    assert ("traces are off" in app.holdpoint.stderr) == ("grpc" in env.values())


def test_a_collector_that_hangs_holds_up_neither_runs_nor_a_stop(traced, collector):
    collector.gate = Gate()
    app = traced(OTEL_BSP_MAX_QUEUE_SIZE="2", OTEL_EXPORTER_OTLP_TIMEOUT="600000")
    app.send("Hello.")
    collector.gate.wait_until_reached()

    assert {app.send("Hello.").output_text for _ in range(10)} == {"Done."}
    app.holdpoint.stop()


def test_a_collector_that_is_gone_is_logged_once(traced, collector):
    with closing(reserve_port()) as unused:
        url = f"http://user:private@127.0.0.1:{unused.getsockname()[1]}"
        app = traced(OTEL_EXPORTER_OTLP_ENDPOINT=url)
        app.send("Hello.")
        eventually(lambda: "takes no spans" in app.holdpoint.stderr, "the warning")
        assert app.send("Hello.").output_text == "Done."
        app.holdpoint.stop()

    assert app.holdpoint.stderr.count("takes no spans") == 1
    assert "private" not in app.holdpoint.stderr
