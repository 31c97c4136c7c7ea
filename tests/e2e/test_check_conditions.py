"""What `holdpoint check` finds by comparing the rules' conditions with the tools' schemas."""

import re
import tomllib

import pytest

from harness import config
from harness.config import rule
from harness.items import outline
from harness.replies import pay
from harness.server import ROOT, run_holdpoint

NO_FLOOR = (
    "warning: this rule allows `bank/pay` with a negative `args.amount`, "
    "which has no lower bound of zero or more"
)
SMALL = rule("bank/pay", "allow", when="args.amount < 100")


@pytest.fixture
def check(unstarted, bank):
    def check(*pieces, strict=False):
        unstarted.configure(config.agent(bank.over_http()), *pieces)
        flags = ["--strict"] if strict else []
        return run_holdpoint("check", "--config", unstarted.config_path, *flags, cwd=unstarted.folder)

    return check


def findings(checked):
    return re.findall(r"^(?:error|warning): .*", checked.stdout, re.MULTILINE)


def test_the_rules_in_the_manual_do_not_pay_a_negative_amount(serve_agent, bank):
    page = (ROOT / "docs/rules.md").read_text()
    rules = tomllib.loads(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])

    paused = serve_agent(rules).provoke(pay("ann", amount=5), pay("eve", amount=-5000))

    assert (outline(paused)[0], bank.ledger) == ("completed pay ann", ["pay ann"])


def test_an_allowance_without_a_floor_is_a_warning_that_fails_only_a_strict_check(check, bank):
    lenient, strict = check(SMALL), check(SMALL, strict=True)

    assert (lenient.returncode, strict.returncode) == (0, 1)
    assert findings(lenient) == findings(strict) == [NO_FLOOR]
    assert "add `args.amount > 0`" in strict.stdout
    assert bank.calls == []


def test_earlier_rules_can_set_the_ceiling_or_the_floor(check):
    large = rule("bank/pay", "ask", when="args.amount >= 100")
    negative = rule("bank/pay", "deny", when="args.amount <= 0")

    assert findings(check(large)) == []
    assert findings(check(large, rule("bank/*", "allow"))) == [NO_FLOOR]
    assert findings(check(negative, large, rule("bank/*", "allow"))) == []
    assert findings(check(negative, SMALL)) == []


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("args.amount > 0 ? args.amount < 100 : false", []),
        ("args.amount <= 0 ? false : args.amount < 100", []),
        ("args.amount > 0 ? false : args.amount < 100", [NO_FLOOR]),
        ("args.amount < 100 ? true : false", [NO_FLOOR]),
        ("args.amount > -1000000 && args.amount < 100", [NO_FLOOR]),
        ("args.amount >= -0.5 && args.amount < 100", [NO_FLOOR]),
    ],
)
def test_a_floor_may_be_in_a_choice_and_may_not_be_negative(check, when, expected):
    assert findings(check(rule("bank/pay", "allow", when=when))) == expected


def test_a_floor_in_the_schema_is_enough_unless_it_is_negative(check, bank):
    money = {"type": "number", "exclusiveMinimum": 0}
    for amount, expected in [
        ({"type": "integer", "minimum": 1}, []),
        ({"anyOf": [{"$ref": "#/$defs/money"}, {"type": "null"}]}, []),
        ({"type": "integer", "minimum": -(2**53) + 1}, [NO_FLOOR]),
        ({"type": "number", "minimum": -1000000}, [NO_FLOOR]),
        ({"anyOf": [money, {"type": "integer"}]}, [NO_FLOOR]),
    ]:
        bank.offer(
            "pay", str, {"type": "object", "properties": {"amount": amount}, "$defs": {"money": money}}
        )
        assert findings(check(SMALL)) == expected, amount


@pytest.mark.parametrize("when", ["args.amout > 9", "has(args.amout) && args['amout'].cents > 9"])
def test_a_misspelt_argument_is_an_error(check, when):
    checked = check(rule("bank/*", "deny", when=when))

    assert findings(checked) == ["error: the rule names `args.amout`, which `bank/pay` does not take"]
    assert (checked.returncode, "did you mean `amount`?" in checked.stdout) == (1, True)


@pytest.mark.parametrize(
    ("effect", "more", "severity"),
    [
        ("deny", {}, "warning"),
        ("ask", {}, "warning"),
        ("allow", {}, "error"),
        ("deny", {"additionalProperties": False}, "error"),
    ],
)
def test_a_guard_against_an_argument_that_could_be_sent_is_no_error(check, bank, effect, more, severity):
    bank.offer("pay", str, {"type": "object", "properties": {"to": {}}, **more})

    assert findings(check(rule("bank/pay", effect, when="has(args.override)"))) == [
        f"{severity}: the rule names `args.override`, which `bank/pay` does not take"
    ]


def test_an_argument_that_only_some_tools_take_must_be_tested_for(check, bank):
    bank.offer("balance", str, {"type": "object", "properties": {}})
    bank.offer("anything", str, {"type": "object", "properties": {}, "additionalProperties": True})

    assert findings(check(rule("bank/*", "deny", when="args.amount > 9"))) == [
        "warning: the rule names `args.amount`, which `bank/balance` does not take"
    ]
    assert findings(check(rule("bank/*", "deny", when="has(args.amount) && args.amount > 9"))) == []
