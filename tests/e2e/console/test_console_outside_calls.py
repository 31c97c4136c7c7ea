"""The calls of agents that run elsewhere, as a reviewer sees them."""

from contextlib import closing

from harness.cli import Cli
from harness.gate import ANN, KEY_SECRETS, KEYS, Gate, gateway
from harness.threads import ok

MARKUP = "<img src=x onerror=alert(1)>"


def test_a_callers_own_words_are_marked_as_such_and_stay_text(console, serve, bank):
    gate = Gate(serve(gateway(bank.over_http()), *KEYS, env=KEY_SECRETS))
    call = ok(
        gate.caller().propose(description=MARKUP, session="s-1", context={"cwd": MARKUP}, preview=MARKUP)
    )

    tab = console(ANN).open_hold(call["hold_id"])
    tab.expect_text("app/pay", "for bot", "The caller runs this itself", "nothing vouches for", "s-1", MARKUP)
    tab.expect_text("Preview: the caller's own claim.")
    assert tab.page.locator("main img").count() == 0
    shown = Cli(gate.server).using(HOLDPOINT_API_KEY=ANN.secret)("holds", "show", call["hold_id"]).out
    assert all(words in shown for words in ("the caller itself", "nothing vouches for", "s-1", "own claim"))

    tab.press("Approve")
    tab.expect_text("waits for its caller to claim it")
    ok(gate.caller().claim(call))
    ok(gate.caller().report(call, value="receipt-7"))
    tab.go(f"/threads/{gate.threads()[0]['id']}").expect_text("pay", "receipt-7")


def test_a_hold_says_so_once_its_caller_has_gone(console, serve, bank):
    gate = Gate(serve(gateway(bank.over_http()), *KEYS, env=KEY_SECRETS))
    with closing(gate.client().open_call()):
        tab = console(ANN).open_hold(gate.hold_whose_caller_is("waiting")["id"])
        tab.expect_text("Through the gateway ops", "If the caller leaves")
        tab.wait_until_live()

    tab.expect_text("The caller has gone")
    tab.press("Approve")
    tab.expect_text("Approved by ann", "sent only if the caller asks again")
    assert bank.ledger == []
