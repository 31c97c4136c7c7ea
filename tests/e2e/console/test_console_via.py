"""What the record says of how a decision arrived."""

from dataclasses import replace

from harness.audit import without_starts
from harness.cli import Cli
from harness.identity import key, make_key, secrets
from harness.replies import pay

ROOT = key("root", ["admin"])


def raise_hold(app):
    app.provoke(pay("ann"))
    return app.holdpoint.holds()[0]["id"]


def approve(app, **headers):
    path = f"/api/v1/holds/{raise_hold(app)}/decision"
    return app.holdpoint.http.post(path, json={"action": "approve"}, headers=headers).json()["votes"][0][
        "via"
    ]


def test_without_sign_in_the_console_and_the_cli_are_told_from_the_api(console, app):
    tab = console().open_hold(raise_hold(app))
    tab.press("Approve")
    tab.expect_text("Approved by local", "through the console")
    Cli(app.holdpoint)("holds", "approve", raise_hold(app))
    approve(app, **{"User-Agent": "holdpoint-cli/0.1.0"})

    trail = without_starts(app.holdpoint.http.get("/api/v1/audit").json()["data"])
    assert [(entry["via"], entry["key_id"]) for entry in trail] == [
        ("api", None),
        ("cli", None),
        ("console", None),
    ]


def test_with_sign_in_only_the_cookie_shows_the_console_and_the_cli_names_the_key(serve, app):
    root = ROOT.on(serve(ROOT, env=secrets(ROOT)))
    app = replace(app, holdpoint=root)
    made = make_key(root, "fay", "review")
    cli, hold = Cli(root).using(HOLDPOINT_API_KEY=made["secret"]), raise_hold(app)

    cli("holds", "approve", hold)

    for printed in (cli("holds", "show", hold), cli("audit")):
        assert f"{made['id']}, made by root" in printed.out
    assert f"create_key {made['id']} for fay" in cli("audit").out
    assert approve(app, **{"Holdpoint-Via": "console"}) == "api"
