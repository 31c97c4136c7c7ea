"""The commands on the pages about budgets, grants and freezes, and what those pages quote."""

import tomllib
from contextlib import closing

import pytest

from harness.controls import freeze, grants
from harness.manual import block
from harness.replies import pay
from harness.server import ROOT
from harness.shell import Shell


def quotation(page):
    [line] = [line for line in (ROOT / "docs" / page).read_text().splitlines() if line.startswith("> ")]
    return line.removeprefix("> ")


@pytest.fixture
def run(unstarted, tmp_path):
    with closing(Shell(tmp_path)) as shell:
        yield lambda page, words, **env: shell.run(
            block(page, words).text, HOLDPOINT_URL=unstarted.url, **env
        )


def test_budgets(serve_agent, run, bank):
    app = serve_agent(tomllib.loads(block("budgets.md", 'name = "small"').text))

    app.provoke(*(pay(f"c{n}", amount=49) for n in range(11)))

    assert (len(bank.calls), [hold["reason"] for hold in app.holdpoint.holds()]) == (
        10,
        [quotation("budgets.md")],
    )
    assert run("budgets.md", "holdpoint budgets").splitlines()[1].split() == [
        "small",
        "-",
        "490",
        "10",
        "500",
        "1d",
    ]


def test_grants(serve_agent, run):
    app = serve_agent()
    app.provoke(pay("ann", amount=40))

    printed = run("grants.md", "holdpoint grants list", HOLD=app.holdpoint.holds()[0]["id"])

    assert printed.count(quotation("grants.md")) == 2
    assert grants(app.holdpoint) == []


def test_freezes(serve_agent, run):
    app = serve_agent()
    assert run("freezes.md", "Duplicate refunds").count("Duplicate refunds") == 1
    app.provoke(pay("ann"))

    assert "Cancelled 1 turn." in run("freezes.md", "freezes cancel", FREEZE=freeze(app.holdpoint)["id"])
