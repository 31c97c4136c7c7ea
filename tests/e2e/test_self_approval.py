"""A rule that names approvers or a quorum is not met by the requester, however their name is spelled."""

import pytest

from harness import config
from harness.app import App, error_in, refused
from harness.config import rule
from harness.identity import key, make_key, secrets, signed_in
from harness.items import approval_requests, approve_all, ending
from harness.replies import pay
from harness.server import run_holdpoint
from harness.threads import ok

ANN, BOB, CY = (key(f"{name}@x.com", ["run", "review"], ["finance"]) for name in ("ann", "bob", "cy"))
ROOT = key("root", ["admin"])
FINANCE = {"approvers": ["group:finance"]}


@pytest.fixture
def anns_app(serve, model, bank):
    def anns_app(*others, **terms):
        people = ANN, BOB, CY, *others
        agent = config.agent(bank.over_http())
        server = serve(agent, rule("bank/pay", "ask", **terms), *people, env=secrets(*people))
        return App(ANN.on(server), model, {"model": "default"})

    return anns_app


@pytest.mark.parametrize(("terms", "others"), [(FINANCE, [BOB]), ({"quorum": 2}, [BOB, CY])])
def test_by_default_the_requester_has_no_vote(anns_app, bank, terms, others):
    app = anns_app(**terms)
    paused = app.provoke(pay("ann"))
    hold = app.holdpoint.holds()[0]["id"]

    assert approval_requests(paused) == []
    error_in(app.holdpoint.decide(hold, "approve"), 403, "other than the requester")
    with refused(403, code="not_an_approver"):
        app.send([{"type": "mcp_approval_response", "approval_request_id": hold, "approve": True}])
    for person in others:
        assert bank.ledger == []
        person.on(app.holdpoint).decide(hold, "approve")

    app.send([], after=paused)
    assert bank.ledger == ["pay ann"]


@pytest.mark.parametrize("terms", [FINANCE, {"quorum": 2}, {"self_approval": False}])
def test_the_requester_can_deny_but_give_no_other_answer(anns_app, model, bank, terms):
    app = anns_app(**terms)
    paused = app.provoke(pay("ann"))
    hold = app.holdpoint.holds()[0]["id"]

    error_in(app.holdpoint.decide(hold, "substitute", value="paid"), 403, code="not_an_approver")
    assert ok(app.holdpoint.decide(hold, "deny"))["status"] == "decided"

    app.send([], after=paused)
    assert ("a person denied it" in model.requests[-1].results[0], bank.ledger) == (True, [])


@pytest.mark.parametrize("terms", [{}, {"quorum": 1}, FINANCE | {"self_approval": True}])
def test_a_rule_for_anyone_or_one_that_says_so_takes_the_requesters_answer(anns_app, bank, terms):
    app = anns_app(**terms)
    paused = app.provoke(pay("ann"))

    app.send(approve_all(paused), after=paused)

    assert bank.ledger == ["pay ann"]


def test_a_hold_keeps_its_terms_but_its_call_must_meet_todays_rule(anns_app, bank):
    paused = anns_app(self_approval=True, **FINANCE).provoke(pay("ann"))
    app = anns_app(**FINANCE)

    again = app.send(approve_all(paused), after=paused)

    holds = [(hold["status"], hold["requirements"][0]["self_approval"]) for hold in app.holdpoint.holds()]
    assert holds == [("open", False), ("decided", True)]
    assert (ending(again), bank.ledger) == ("incomplete awaiting_approval", [])


def test_an_address_is_one_name_in_keys_groups_rules_and_filters(anns_app, bank):
    loud = key("BOB@X.com", ["review"], ["finance"])
    app = anns_app(loud, ROOT, approvers=["user:Bob@x.com", "group:Leads@X.com"], quorum=2)
    server, paused = app.holdpoint, app.provoke(pay("ann"))
    hold = server.holds()[0]["id"]
    lead = make_key(ROOT.on(server), "Di@x.com", "review", groups=["LEADS@x.com"])

    assert [person.on(server).decide(hold, "approve").json()["votes_needed"] for person in (BOB, loud)] == [
        1,
        1,
    ]
    assert bank.ledger == []
    ok(signed_in(server, lead["secret"]).decide(hold, "approve"))
    app.send([], after=paused)

    assert bank.ledger == ["pay ann"]
    found = ok(server.http.get("/api/v1/audit", params={"principal": "Bob@X.COM "}))["data"]
    assert [entry["principal"] for entry in found] == ["bob@x.com"]


TRUSTED = key("hr", ["admin"])
TRUSTED["auth"]["keys"][0]["trusted_key_maker"] = True
OIDC = {"auth": {"oidc": {"issuer": "https://id.example", "audience": "api", "roles": {"review": ["*"]}}}}
TOO_FEW = "too few such people"


@pytest.mark.parametrize(
    ("auth", "terms", "warning"),
    [
        ([], FINANCE, "nobody has to sign in"),
        ([], FINANCE, "`auth.required = true`"),
        ([], {"quorum": 2}, "nobody has to sign in"),
        ([], {"self_approval": False}, "nobody has to sign in"),
        ([], {"approvers": ["user:local"], "self_approval": True}, None),
        ([{"auth": {"required": True}}], FINANCE, "all stored keys count as one person"),
        ([ROOT], FINANCE, TOO_FEW),
        ([ANN, BOB], {"quorum": 2}, TOO_FEW),
        ([ANN, BOB], {"approvers": ["group:finanse"]}, TOO_FEW),
        ([ANN, key("bob", ["run"], ["finance"])], {"approvers": ["user:bob"]}, TOO_FEW),
        ([ANN, key("bob", ["run", "review"], ["finance"], "other")], FINANCE, TOO_FEW),
        ([ANN, BOB], FINANCE, None),
        ([key("bob", ["review"], ["finance"])], FINANCE, None),
        ([ANN, BOB, ROOT], FINANCE | {"quorum": 2}, None),
        ([TRUSTED], {"quorum": 3}, None),
        ([OIDC], {"quorum": 3}, None),
        ([], {"when": "'Leads@x.com' in caller.groups"}, "write `leads@x.com`"),
        ([], {"when": "args.to == 'Ann@x.com' && caller.id == 'bob'"}, None),
    ],
)
def test_check_names_a_rule_that_nobody_could_meet(unstarted, bank, auth, terms, warning):
    unstarted.configure(config.agent(bank.over_http()), rule("bank/pay", "ask", **terms), *auth)
    env = secrets(*(piece for piece in auth if hasattr(piece, "env")))

    report = run_holdpoint("check", "--config", unstarted.config_path, cwd=unstarted.folder, env=env)

    assert report.returncode == 0, report.stdout + report.stderr
    assert ("1 warning" if warning else "0 warnings") in report.stdout
    assert (warning or "") in report.stdout
