"""The Python SDK's client and decorator: values that are not JSON, and cancellation."""

import asyncio
import functools
import signal
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from harness.link import Link
from harness.server import ROOT
from harness.waiting import PATIENCE, in_background
from holdpoint_sdk import AsyncClient, Client, Failed, Holdpoint, Proposal, Refused, ResultUnavailable

pytest_plugins = ["harness.outside_fixtures"]


@dataclass
class Line:
    price: Decimal
    due: date = date(2030, 1, 2)


@pytest.fixture
def shop(stage):
    return Holdpoint("shop")


def test_the_client_takes_a_call_step_by_step(stage):
    client = Client()
    call = client.propose(Proposal("shop/pay", {"amount": 50}, context={"ticket": 7}))
    assert stage.decide("approve")["origin"]["caller_says"]["context"] == {"ticket": 7}

    assert client.get(call.id, wait=PATIENCE).status == "ready"
    assert client.claim(call.id, "me").claimed
    assert client.report(call.id, "me", {"value": None}).result == {"value": None}
    assert client.cancel(client.propose(Proposal("shop/pay", {"amount": 50})).id).status == "refused"


def test_an_edit_and_a_recorded_result_get_their_types(shop, stage):
    got, lock, token = [], threading.Lock(), SecretStr("hunter2")

    class Till:
        @shop.gate(key=lambda *_, **__: "one", hide=["guard"])
        def bill(
            self,
            line: Line,
            /,
            *tags: str,
            guard,
            token: SecretStr,
            memo: str = None,  # noqa: RUF013
            **extra: int,
        ) -> Line:
            got.append((line, tags, guard, token, memo, extra))
            return line

    def bill():
        return Till().bill(Line(Decimal("9.50")), "a", guard=lock, token=token, copies=2)

    answer = in_background(bill)
    shown = {"line": {"price": "9.50", "due": "2030-01-02"}, "tags": ["a"], "token": "**********"}
    shown |= {"memo": None, "extra": {"copies": 2}}
    assert stage.held()["arguments"] == shown
    stage.decide("approve", arguments=shown | {"line": {"price": "7.25", "due": "2031-01-01"}, "tags": ["b"]})

    edited = Line(Decimal("7.25"), date(2031, 1, 1))
    assert [answer.result(PATIENCE), bill()] == [edited] * 2
    assert got == [(edited, ("b",), lock, token, None, {"copies": 2})]


class Refund(BaseModel):
    amount: float = 500
    note: str = ""


class Cents(Refund):
    amount: Annotated[int, AfterValidator(lambda it: it * 100)]


class Signed(Refund):
    token: SecretStr


class Routed(Refund):
    account: str = Field("main", exclude=True)


def test_an_edited_argument_runs_as_it_was_approved_or_not_at_all(shop, stage):
    kept, note = Signed(token="hunter2"), {"note": "ok"}
    for annotation, original, edit, expected in [
        (Refund, Refund(), {"amount": 30, "note": ""}, Refund(amount=30)),
        (None, Line(Decimal(1)), {"price": "2", "due": "2030-01-02"}, Line(Decimal(2))),
        (None, [Line(Decimal(1))], [{"price": "2", "due": "2030-01-02"}], None),
        (Refund, Refund(amount=80), {"amout": 30, "note": ""}, None),
        (Cents, Cents(amount=80), {"amount": 8000} | note, None),
        (Signed, kept, {"amount": 500, "token": "**********"} | note, None),
        (Routed, Routed(account="other"), {"amount": 500} | note, None),
    ]:
        got = []

        def refund(it, other, got=got):
            got.append((it, other is kept))

        refund.__annotations__ = {"it": annotation} if annotation else {}
        answer = in_background(shop.gate(hide=["got"])(refund), original, kept)
        stage.decide("approve", arguments=stage.held()["arguments"] | {"it": edit})

        error = answer.exception(PATIENCE)
        assert (got, type(error)) == (([(expected, True)], type(None)) if expected else ([], Refused)), error


def test_work_that_would_follow_the_report_does_not_run(shop):
    ran = []

    async def later(amount):
        ran.append(amount)

    def lazy(amount):
        yield ran.append(amount)

    for inner in [later, lazy]:

        def wrapper(amount, inner=inner):
            return inner(amount)

        pay = shop.gate(name="pay", hide=["inner"], key=lambda _, key=inner.__name__: key)(wrapper)
        for error in [TypeError, Failed]:
            with pytest.raises(error, match="unfinished"):
                pay(5)
        with pytest.raises(TypeError, match=r"not async|generator"):
            shop.gate(functools.wraps(inner)(wrapper))
    assert ran == []

    asyncio.run(shop.gate(name="pay")(functools.partial(later))(5))
    assert ran == [5]


def test_what_is_recorded_has_no_hidden_string_and_no_rounded_number(shop):
    @shop.gate(key=lambda amount, _: str(amount), hide=["dsn"])
    def pay(amount, dsn):
        if amount == 1:
            raise ConnectionError(f"cannot reach {dsn}, or {dsn!r}")
        return [2**70 + 1] if amount == 2 else next(iter([]))

    for error, text in [(ConnectionError, "hunter2"), (Failed, r"cannot reach \[hidden], or '\[hidden]'$")]:
        with pytest.raises(error, match=text):
            pay(1, "db://ann:hunter2\\@db")
    assert pay(2, "") == [2**70 + 1]
    with pytest.raises(ResultUnavailable, match="rounded"):
        pay(2, "")
    with pytest.raises(StopIteration):
        pay(3, "")


def test_a_misuse_names_its_cause(shop):
    for misuse, cause in [
        (lambda: shop.gate("refund"), "takes a function"),
        (lambda: shop.gate(functools.partial(lambda amount: 0)), "pass `name=`"),
        (lambda: Holdpoint("shop", wait="5m"), "`wait` must be a number of seconds"),
        (lambda: Holdpoint("shop", retry_for=float("nan")), "`retry_for`"),
        (lambda: Holdpoint("shop", url="http://127.0.0.1:83z1"), "port"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            misuse()


def test_an_argument_that_changes_during_the_wait_runs_as_it_was_approved(shop, stage):
    names = ["ann"]
    answer = in_background(shop.gate(name="mail")(lambda to: list(to)), names)
    stage.held()

    names.append("everyone")
    stage.decide("approve")

    assert answer.result(PATIENCE) == ["ann"]


def test_an_edit_or_a_substitute_that_does_not_fit_is_an_error(shop, stage):
    got = []

    @shop.gate
    def book(day: date) -> int:
        got.append(day)

    answer = in_background(book, date(2030, 1, 2))
    hold = stage.decide("approve", arguments={"day": "2030-02-31"})
    with pytest.raises(Refused, match="do not fit the function: `day`"):
        answer.result(PATIENCE)
    assert "did not run" in Client().get(hold["call_id"]).result["error"]

    answer = in_background(book, date(2030, 1, 2))
    stage.decide("substitute", value="several")
    with pytest.raises(ResultUnavailable, match="does not fit"):
        answer.result(PATIENCE)
    assert got == []


def test_what_a_reviewer_cannot_be_shown_is_not_proposed(shop, stage):
    rows, got = iter([1, 2]), []
    load = shop.gate(name="load")(lambda source: got.append(source))

    for source in [object(), [rows], float("nan"), b"\xff", {1: "a", "1": "b"}]:
        with pytest.raises(TypeError, match=r"`source` cannot be shown.*hide=\['source'\]"):
            load(source)
    with pytest.raises(TypeError, match="generator"):
        shop.gate(lambda: (yield))
    with pytest.raises(TypeError, match="`key` must return"):
        shop.gate(key=lambda: None)(lambda: got.append(1))()

    assert (got, list(rows), stage.statuses()) == ([], [1, 2], [])


def test_a_result_that_is_an_iterator_is_not_used_up(shop):
    assert list(shop.gate(name="pay")(lambda amount: iter([amount]))(5)) == [5]


def test_ctrl_c_withdraws_a_waiting_call(stage):
    # A process that was started in the background inherits an ignored SIGINT.
    program = "import signal, holdpoint_sdk; signal.signal(signal.SIGINT, signal.default_int_handler);"
    program += "holdpoint_sdk.Holdpoint('shop').gate(name='pay')(lambda amount: 0)(50)"
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=ROOT / "sdks/python/src", stderr=subprocess.PIPE
    ) as process:
        stage.held()
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=PATIENCE)[1]

    assert stage.statuses() == ["cancelled"]


def cancelled_when(condition, call):
    async def run():
        task = asyncio.ensure_future(call)
        await asyncio.to_thread(condition)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(run())


def test_cancelling_a_waiting_call_withdraws_it(shop, stage):
    @shop.gate
    async def pay(amount):
        pytest.fail("it ran")

    cancelled_when(stage.held, pay(50))

    assert stage.statuses() == ["cancelled"]


def test_cancelling_leaves_a_call_with_a_key_waiting(shop, stage):
    @shop.gate(key=lambda _: "order-1")
    async def pay(amount):
        return amount

    cancelled_when(stage.held, pay(50))
    stage.decide("approve")

    assert asyncio.run(pay(50)) == 50


@pytest.mark.parametrize(("amount", "status"), [(50, "refused"), (5, "done")])
def test_cancelling_before_the_first_reply_leaves_nothing_open(stage, amount, status):
    proposal = Proposal("shop/pay", {"amount": amount})
    with closing(Link(int(stage.url.rpartition(":")[2]))) as link:
        link.lose("reply", b"/calls ")
        shop = Holdpoint("shop", url=f"http://127.0.0.1:{link.port}")

        async def stall(_seconds):
            stalled.set()
            await asyncio.Event().wait()

        stalled, shop._async._sleep = threading.Event(), stall
        cancelled_when(lambda: stalled.wait(PATIENCE), shop.arun(proposal, pytest.fail))

    call = Client().propose(proposal)
    assert call.status == status
    assert status == "refused" or "did not run" in call.result["error"]


def test_cancelling_a_running_call_leaves_its_outcome_unknown(stage):
    started = threading.Event()

    @Holdpoint("shop", timeout="200ms").gate
    async def pay(amount):
        started.set()
        await asyncio.Event().wait()

    cancelled_when(lambda: (stage.decide("approve"), started.wait(PATIENCE)), pay(50))

    call_id = stage.held("unknown_outcome")["call_id"]
    assert asyncio.run(AsyncClient().get(call_id)).status == "unknown"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_preview_reaches_the_reviewer_and_one_that_fails_stops_nothing(shop, stage, is_async):
    def look(to, amount):
        return {"left": {"ann": 70}[to] - amount}

    def pay(to: str, amount: int):
        return "paid"

    async def look_later(to, amount):
        return look(to, amount)

    async def pay_later(to: str, amount: int):
        return "paid"

    gated = shop.gate(name="pay", preview=look_later if is_async else look)(pay_later if is_async else pay)
    for to, text in [("ann", '{"left":20}'), ("bob", "There is no preview: it failed with KeyError.")]:
        answer = in_background(lambda to=to: asyncio.run(gated(to, 50)) if is_async else gated(to, 50))
        assert (stage.decide("approve")["preview"]["text"], answer.result(PATIENCE)) == (text, "paid")
