"""JavaScript rounds large integers. No call runs with digits that nobody chose."""

import json

from harness.replies import call, calls, pay

LARGE = 1234567890123456789


def test_an_edit_that_javascript_rounded_is_refused_and_one_sent_as_text_is_exact(tab, model, bank):
    model.script(calls(pay("ann", amount=LARGE)))
    tab.say("Pay.")
    shown = tab.card["metadata"]["arguments"]
    assert shown["amount"] != LARGE

    refused = tab.answer({"approved": True, "editedArgs": shown | {"to": "bob"}}, fails=True)
    assert (f"may have rounded {shown['amount']}" in refused.error, bank.calls) == (True, [])
    too_wide = json.dumps({"approved": True, "editedArgs": {"to": "bob", "amount": 2**64}})
    assert "64 bits" in tab.answer(too_wide, fails=True).error
    exact = json.loads(tab.card["metadata"]["exact"])["arguments"]
    tab.answer(json.dumps({"approved": True, "editedArgs": exact | {"to": "bob"}}))

    assert [each.arguments for each in bank.calls] == [{"to": "bob", "amount": LARGE}]


def test_a_large_integer_that_comes_back_unchanged_is_taken(tab, model, bank):
    model.script(calls(pay("ann", amount=10**18)))
    tab.say("Pay.")

    tab.answer({"approved": True, "editedArgs": {"to": "bob", "amount": 10**18}})

    assert [each.arguments for each in bank.calls] == [{"to": "bob", "amount": 10**18}]


def test_shared_state_keeps_the_digits_that_a_page_sends_back_rounded(open_chat, model, threads):
    tab = open_chat(tools=["builtin/update_state"])
    model.script(calls(call("update_state", changes={"account": LARGE})))
    tab.say("Note the account.")
    assert tab.state["account"] != LARGE

    tab.state["colour"] = "red"
    tab.say("Again.")

    assert threads.show(tab.thread_id)["state"] == {"account": LARGE, "colour": "red"}
