"""Whoever makes a key has seen its secret. So the trail names them, and the key counts as them too."""

import pytest

from harness import config
from harness.app import App, error_in
from harness.audit import without_starts
from harness.config import rule
from harness.identity import csrf_header, key, make_key, secrets, signed_in, whoami, with_cookies
from harness.items import approval_requests
from harness.replies import pay
from harness.threads import ok

ROOT, BOT, BOB = key("root", ["admin"]), key("bot", ["run"]), key("bob", ["review"], ["finance"])
HR = key("hr", ["admin"])
HR["auth"]["keys"][0]["trusted_key_maker"] = True
PEOPLE = (ROOT, BOT, BOB, HR)
FINANCE = {"approvers": ["group:finance"]}


@pytest.fixture
def office(serve, bank):
    def office(*others, **terms):
        agent, everyone = config.agent(bank.over_http()), (*PEOPLE, *others)
        return serve(agent, rule("bank/pay", "ask", **terms), *everyone, env=secrets(*everyone))

    return office


@pytest.fixture
def ask(model):
    """Gives the id of a hold on a payment that this caller asks for."""

    def ask(caller):
        App(caller, model, {"model": "default"}).provoke(pay("ann"))
        return caller.holds()[0]["id"]

    return ask


def holder(maker, principal, role="review"):
    return signed_in(maker, make_key(maker, principal, role, groups=["finance"])["secret"])


def trail(caller, **query):
    return ok(caller.http.get("/api/v1/audit", params=query))["data"][::-1]


def test_an_administrator_cannot_meet_a_quorum_alone(office, ask, model, bank):
    server = office(quorum=2)
    root = ROOT.on(server)
    hold = ask(BOT.on(server))
    deputy = holder(root, "deputy", "admin")
    assert holder(root, "fay").decide(hold, "approve").status_code == 202

    for voter in (holder(root, "fred"), root, deputy, holder(deputy, "gus")):
        error_in(
            voter.decide(hold, "approve"),
            403,
            "fay and your answer both count as root's",
            code="not_an_approver",
        )
    server.restart()

    assert (BOB.on(server).hold(hold)["votes_needed"], bank.ledger) == (1, [])
    ok(BOB.on(server).decide(hold, "approve"))
    model.wait_for_requests(2)
    assert bank.ledger == ["pay ann"]


@pytest.mark.parametrize(("requester", "voter"), [("root", "fay"), ("app", "root"), ("app", "fay")])
def test_an_administrator_cannot_approve_their_own_request_under_another_name(
    office, ask, bank, requester, voter
):
    root = ROOT.on(office(approvers=["group:finance", "user:root"]))
    callers = {"root": root, "fay": holder(root, "fay"), "app": holder(root, "app", "run")}

    hold = ask(callers[requester])

    error_in(callers[voter].decide(hold, "approve"), 403, "the request and your answer both count as root's")
    assert (callers[voter].hold(hold)["can_decide"], bank.ledger) == (False, [])


def test_the_keys_of_a_trusted_maker_count_as_their_holders(office, ask, model, bank):
    hr = HR.on(office(quorum=2, **FINANCE))
    hold = ask(holder(hr, "app", "run"))

    votes = [holder(hr, name).decide(hold, "approve") for name in ("fay", "fred")]

    model.wait_for_requests(2)
    assert ([vote.status_code for vote in votes], bank.ledger) == ([202, 200], ["pay ann"])
    assert [vote["key_made_by"] for vote in votes[1].json()["votes"]] == ["hr", "hr"]


def test_trust_covers_keys_that_descend_from_a_first_key_made_without_sign_in(serve, ask, model, bank):
    agent = config.agent(bank.over_http()), rule("bank/pay", "ask", **FINANCE)
    server = serve(*agent)
    hr = signed_in(server, make_key(server, "hr", "admin")["secret"])
    bot, fay = (
        make_key(hr, *each, groups=["finance"])["secret"] for each in [("bot", "run"), ("fay", "review")]
    )
    hold = ask(signed_in(server, bot))
    error_in(signed_in(server, fay).decide(hold, "approve"), 403, "both count as hr")

    server = serve(*agent, HR, env=secrets(HR))

    assert "counts_as" not in ok(whoami(server, fay))
    ok(signed_in(server, fay).decide(hold, "approve"))
    model.wait_for_requests(2)
    assert bank.ledger == ["pay ann"]


def test_an_approver_who_counts_as_the_requester_can_deny(office, ask, model, bank):
    root = ROOT.on(office(**FINANCE))
    hold, fay = ask(holder(root, "app", "run")), holder(root, "fay")

    error_in(fay.decide(hold, "approve"), 403, "both count as root")
    error_in(root.decide(hold, "deny"), 403, code="not_an_approver")
    assert ok(fay.decide(hold, "deny"))["decided_by"] == "fay"

    model.wait_for_requests(2)
    assert bank.ledger == []


def test_trust_is_not_had_by_taking_a_trusted_makers_name(office):
    foreign = key("hr", ["admin"], tenant="other")
    server = office(foreign)
    impostor = holder(ROOT.on(server), "hr", "admin")

    for maker, counts_as in [(HR.on(server), None), (impostor, ["root"]), (foreign.on(server), ["hr"])]:
        assert whoami(server, make_key(maker, "fay", "review")["secret"]).json().get("counts_as") == counts_as


def test_a_person_replaces_a_vote_that_was_cast_in_their_name(office, ask, model, bank):
    server = office(quorum=2)
    root, hold = ROOT.on(server), ask(BOT.on(server))
    holder(root, "bob").decide(hold, "approve")

    (vote,) = BOB.on(server).decide(hold, "approve").json()["votes"]

    assert (vote["by"], vote["key_made_by"], bank.ledger) == ("bob", None, [])
    ok(root.decide(hold, "approve"))
    model.wait_for_requests(2)
    assert bank.ledger == ["pay ann"]


def test_a_key_that_adds_no_vote_is_offered_none_but_can_deny(office, ask, model, bank):
    server = office(quorum=2, self_approval=True)
    root = ROOT.on(server)
    app = App(holder(root, "app", "run"), model, {"model": "default"})
    paused = app.provoke(pay("ann"))
    hold = root.holds()[0]["id"]
    root.decide(hold, "approve")

    assert approval_requests(app.send([], after=paused)) == []
    assert (ok(app.holdpoint.decide(hold, "deny"))["status"], bank.ledger) == ("decided", [])


def test_a_chain_of_makers_has_an_end(office):
    maker = ROOT.on(office())
    for number in range(17):
        maker = holder(maker, f"deputy{number}", "admin")

    error_in(maker.http.post("/api/v1/keys", json={"principal": "fay", "roles": ["run"]}), 400, "descends")


def test_the_making_and_revoking_of_a_key_are_audited(office):
    foreign = key("eve", ["admin"], tenant="other")
    server = office(foreign)
    first = make_key(ROOT.on(server), "deputy", "admin")
    deputy = signed_in(server, first.pop("secret"))
    second = make_key(deputy, "fay", "review", groups=["finance"], name="back\\slash")
    secret = second.pop("secret")
    error_in(deputy.http.post("/api/v1/keys", json={"principal": "", "roles": ["run"]}), 400)
    assert [deputy.http.delete(f"/api/v1/keys/{second['id']}").status_code for _ in range(2)] == [200, 404]
    server.restart()

    entries = without_starts(trail(BOB.on(server)))

    fields = "action", "principal", "key_id", "key_made_by", "detail", "thread_id", "erased"
    assert [tuple(entry[field] for field in fields) for entry in entries] == [
        ("create_key", "root", f"declared:{next(iter(ROOT.env))}", None, first, None, False),
        ("create_key", "deputy", first["id"], "root", second, None, False),
        ("revoke_key", "deputy", first["id"], "root", second, None, False),
    ]
    assert trail(BOB.on(server), action="revoke_key") == entries[2:]
    assert secret not in str(entries)
    assert trail(foreign.on(server)) == []
    assert "The key of fay" in BOB.on(server).http.get("/audit").text


@pytest.mark.parametrize("via", ["api", "console"])
def test_a_vote_names_its_key_and_the_trail_keeps_that_after_an_erasure(office, ask, via):
    server = office(quorum=2)
    root, hold = ROOT.on(server), ask(BOT.on(server))
    made = make_key(root, "fay", "admin")
    fay = signed_in(server, made["secret"])
    if via == "console":
        fay = with_cookies(server)
        fay.http.post("/auth/key", data={"key": made["secret"]})
        fay.http.headers.update(csrf_header(fay))
    named = {"via": via, "key_id": made["id"], "key_made_by": "root"}

    voted = fay.decide(hold, "approve").json()

    assert voted["votes"][0].items() >= named.items()
    for page in (f"/holds/{hold}", f"/threads/{voted['thread_id']}", "/audit"):
        assert f"{made['id']}, made by root" in root.http.get(page).text, page
    assert "both count as root" in root.http.get(f"/holds/{hold}").text
    ok(fay.http.delete(f"/api/v1/threads/{voted['thread_id']}"))
    entries = trail(root, principal="fay")
    assert [entry["action"] for entry in entries] == ["approve", "delete"]
    assert all(entry.items() >= named.items() for entry in entries)
