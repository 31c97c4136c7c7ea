"""Both SDKs, when the network, the server or the function misbehaves."""

import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness.link import Link
from harness.outside import CALLER, REVIEWER, SLOW
from harness.outside_clients import in_node, payer, told
from harness.waiting import PATIENCE, in_background
from holdpoint_sdk import Holdpoint

pytest_plugins = ["harness.outside_fixtures"]

SMALL, HELD = {"to": "ann", "amount": 5}, {"to": "ann", "amount": 50}
LEAVE = {"id": "call_1", "status": "running", "tool": "shop/pay", "arguments": SMALL, "edited": False}
LEAVE |= {"claimed": True, "hold_id": None, "reason": None, "result": None}
TOO_FAST = {"message": "slow down", "code": "rate_limit_exceeded"}


def lose_receipt(*_):
    raise ValueError("the receipt is lost")


ENDINGS = {
    None: lambda paid, _: paid,
    "map": lambda *_: object(),
    "huge": lambda *_: "x" * 100_000,
    "throws": lose_receipt,
    "nests": lambda _, holdpoint: holdpoint.run(holdpoint.proposal("pay", HELD | {"amount": 1000}), str),
}


@pytest.fixture(params=["python", "typescript"])
def language(request):
    return request.param


@pytest.fixture
def stage(unstarted_stage):
    return unstarted_stage.start({"server": {"max_body": "64KiB"}})


@pytest.fixture
def start(language, stage, request):
    """Starts a gated function, and gives a function that waits for its result. `ending` follows its work."""

    def start(arguments, *, key=None, ending=None, url=None, secret=CALLER.secret, retry_for=60, **options):
        url = url or stage.url

        def python():
            holdpoint = Holdpoint("shop", url=url, api_key=secret, retry_for=retry_for, **options)

            @holdpoint.gate(key=key and (lambda **_: key))
            def pay(to, amount):
                return ENDINGS[ending](payer(stage)(to, amount), holdpoint)

            return str(pay(**arguments))

        if language == "python":
            future = in_background(told, python)
        else:
            wait = {"waitMs": options.pop("wait") * 1000} if "wait" in options else {}
            order = {"args": arguments, "url": url, "apiKey": secret, "ending": ending}
            order |= {"options": {"retryForMs": retry_for * 1000, **wait, **options}}
            order |= {"key": key} if key else {}
            future = in_background(in_node, request.getfixturevalue("gate_js"), "plain", stage, **order)
        return lambda: future.result(PATIENCE)

    return start


@pytest.fixture
def link(stage):
    with closing(Link(int(stage.url.rpartition(":")[2]))) as link:
        link.url = f"http://127.0.0.1:{link.port}"
        yield link


@pytest.fixture
def impostor():
    """A server that gives each request the next of its `replies`, and notes its path in `paths`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            server.paths.append(self.path)
            status, body = server.replies.pop(0) if server.replies else (404, "")
            self.send_response(status)
            self.send_header("location", "/moved")
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.replies, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


# The server


def test_only_a_proper_claim_gives_leave(start, stage, impostor):
    waiting, ready = (LEAVE | {"status": status, "claimed": False} for status in ["waiting", "ready"])
    unexpected = [
        [(200, "<html>Sign in</html>")],
        [(200, {})],
        [(202, LEAVE)],
        [(307, "")],
        [(200, LEAVE | {"claimed": "true"})],
        [(200, LEAVE | {"status": "approved"})],
        [(200, LEAVE | {"status": "refused"})],
        [(200, LEAVE | {"tool": "shop/other"})],
        [(200, LEAVE | {"arguments": None})],
        [(200, LEAVE | {"status": "done", "claimed": False})],
        [(200, waiting), (200, LEAVE)],
        [(200, ready), (200, LEAVE | {"id": "call_2"})],
        [(200, ready), (403, "")],
    ]
    for replies in unexpected:
        impostor.replies[:], impostor.paths[:] = replies, []
        answer = start(SMALL, url=impostor.url)()
        assert answer.startswith("raised ApiError"), (replies, answer)
        assert (len(impostor.paths), stage.payments) == (len(replies), [])

    impostor.replies[:] = [(503, ""), (429, {"error": TOO_FAST}), (200, LEAVE), (200, LEAVE)]
    assert start(SMALL, url=impostor.url)() == "paid ann 5"


def test_a_wrong_key_is_an_error_that_does_not_quote_it(start, stage):
    for secret, error in [("wrong-key", "ApiError"), (REVIEWER.secret, "ApiError"), ("two\nlines", "Error")]:
        answer = start(SMALL, secret=secret)()
        assert (answer.split(":")[0].endswith(error), secret[-5:] in answer) == (True, False), answer
    assert stage.payments == []


def test_the_key_comes_from_a_file_and_passes_no_proxy(
    language, stage, impostor, tmp_path, request, monkeypatch
):
    (tmp_path / "key").write_text(f"\ufeff{CALLER.secret}\r\n")
    env = {"HOLDPOINT_URL": f"{stage.url}/", "HOLDPOINT_API_KEY": "other"}
    env |= {"HOLDPOINT_API_KEY_FILE": str(tmp_path / "key")}
    if language == "python":
        for name, value in (env | {"http_proxy": impostor.url, "no_proxy": ""}).items():
            monkeypatch.setenv(name, value)
        answer = Holdpoint("shop").gate(name="pay")(lambda to, amount: f"paid {to} {amount}")(**SMALL)
    else:
        node = request.getfixturevalue("gate_js")
        answer = in_node(
            node, "fromEnvironmentBehindProxy", stage, args=SMALL, env=env, port=impostor.server_port
        )

    assert (answer, impostor.paths) == ("paid ann 5", [])


def test_what_the_caller_can_mend_is_a_refusal(start, stage):
    stage.start({"server": {"max_body": "64KiB"}, "limits": {"holds_per_caller": 1}})
    first = start(HELD)
    stage.held()

    for arguments in [HELD | {"to": "bob"}, HELD | {"to": "x" * 100_000}, SMALL | {"amount": 2**64}]:
        assert start(arguments)().startswith("raised Refused: The call did not run")

    stage.decide("approve")
    assert (first(), stage.payments) == ("paid ann 50", [("ann", 50)])


def test_a_bad_option_does_not_pass_for_a_refusal(start):
    assert start(SMALL, timeout="soon")().startswith("raised ApiError")


# The network


def test_a_withdrawal_that_fails_is_told(start, stage, link):
    link.drop(b"/cancel ")

    answer = start(HELD, url=link.url, wait=0)()

    assert answer.startswith("raised StillWaiting"), answer
    assert f"{stage.held()['id']} is still open, because it could not be withdrawn" in answer


@pytest.mark.parametrize("marker", [b"/calls ", b"/claim ", b"/result "])
def test_a_lost_reply_changes_nothing(start, stage, link, marker):
    link.lose("reply", marker)
    answer = start(HELD, url=link.url, key="order-1")
    stage.decide("approve")

    assert (answer(), link.sprung.is_set()) == ("paid ann 50", True)
    assert start(HELD, key="order-1")() == "paid ann 50"
    assert (stage.payments, stage.statuses()) == ([("ann", 50)], ["decided"])


def test_a_wait_outlasts_an_outage_longer_than_the_retries(start, stage, link):
    link.lose("request", b"?wait=")
    answer = start(HELD, url=link.url, retry_for=0)
    assert link.sprung.wait(PATIENCE)

    stage.decide("approve")

    assert answer() == "paid ann 50"


@pytest.mark.parametrize(
    ("action", "fields", "expected", "times"),
    [
        ("retry", {}, "paid ann 50", 2),
        ("substitute", {"value": "found it"}, "found it", 1),
        ("abandon", {}, "raised OutcomeUnknown", 1),
    ],
)
def test_a_lost_report_leaves_the_value_and_asks_a_person(
    start, stage, link, action, fields, expected, times
):
    link.drop(b"/result ")
    first = start(HELD, url=link.url, key="order-1", retry_for=0, timeout="200ms")
    stage.decide("approve")
    assert first() == "paid ann 50"
    assert start(HELD, key="order-1", wait=0)().startswith("raised OutcomeUnknown")

    replay = start(HELD, key="order-1")
    stage.decide(action, "unknown_outcome", **fields)

    assert replay().startswith(expected), replay()
    assert stage.payments == [("ann", 50)] * times


# Keys


def test_a_call_with_a_key_outlasts_its_wait(start, stage):
    answer = start(HELD, key="order-1", wait=0)()
    hold = stage.decide("approve")

    assert (answer.startswith("raised StillWaiting"), hold["id"] in answer) == (True, True)
    assert (start(HELD, key="order-1", wait=0)(), stage.payments) == ("paid ann 50", [("ann", 50)])


def test_two_attempts_with_one_key_run_once(start, stage):
    answers = [start(HELD | {"to": SLOW}, key="order-1") for _ in range(2)]
    stage.decide("approve")
    stage.bank.gate.wait_until_reached()
    stage.bank.gate.open()

    assert [answer() for answer in answers] == [f"paid {SLOW} 50"] * 2
    assert (stage.payments, stage.statuses()) == ([(SLOW, 50)], ["decided"])


def test_a_key_cannot_be_used_for_other_arguments(start, stage):
    start(SMALL, key="order-1")()

    assert start(SMALL | {"to": "bob"}, key="order-1")().startswith("raised ApiError")
    assert stage.payments == [("ann", 5)]


# The function


def test_a_result_that_cannot_be_stored_is_given_once(start, stage):
    for ending in ["map", "huge"]:
        assert not start(SMALL, key=ending, ending=ending)().startswith("raised")
        assert start(SMALL, key=ending)().startswith("raised ResultUnavailable: The call has already run")
    assert stage.payments == [("ann", 5)] * 2


def test_an_error_is_passed_on_and_recorded(start, stage):
    first, replay = (start(SMALL, key="order-1", ending="throws")() for _ in range(2))

    assert first in ("raised ValueError: the receipt is lost", "raised RangeError: the receipt is lost")
    assert (replay.startswith("raised Failed"), "the receipt is lost" in replay) == (True, True)
    assert stage.payments == [("ann", 5)]


def test_an_inner_refusal_does_not_pass_for_the_outer_call_s(start, stage):
    assert start(SMALL, ending="nests")().startswith("raised Failed: The call ran and failed")
    assert stage.payments == [("ann", 5)]
