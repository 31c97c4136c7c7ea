"""`holdpoint rules test`, and its route."""

import json
import re

import pytest

from harness.app import error_in
from harness.identity import key, secrets
from harness.manual import block
from harness.server import run_holdpoint
from harness.threads import ok

# None of its variables or files exists, and nothing listens at its addresses.
RULES = """
[server]
store = "postgres://127.0.0.1:1/none"

[providers.anthropic]
api_key_env = "ABSENT_KEY"

[[mcp_files]]
path = "absent.json"

[mcp.bank]
url = "http://127.0.0.1:1/mcp"
headers_env = { Authorization = "ABSENT_TOKEN" }
trusted = true
tools.refund.bind = { customer = "caller.id" }

[[rules]]
name = "reads"
tool = "*/*"
when = "tool.read_only"
effect = "allow"

[[rules]]
name = "own"
tool = "bank/refund"
when = "args.customer == 'ann' && 'sales' in caller.groups && agent == 'clerk' && caller.tenant == 'acme'"
effect = "allow"

[[rules]]
name = "small"
tool = "bank/pay"
when = "args.amount > 0 && now.getHours('Europe/Berlin') < 18"
effect = "allow"
budget = { sum = "args.amount", max = 0.3, per = "1d" }

[[rules]]
name = "large"
tool = "bank/pay"
effect = "ask"
approvers = ["group:finance", "user:cy"]
quorum = 2
"""
NOW = "now = 2030-07-01T15:59:00Z\n"
PAY = 'tool = "bank/pay", arguments = { amount = 0.2 }'
REFUND = 'tool = "bank/refund", groups = ["sales"], agent = "clerk", tenant = "acme"'
READ = "annotations = { readOnlyHint = true }"


def cases(*rows):
    return NOW + "cases = [\n" + "".join(f"  {{ {row} }},\n" for row in rows) + "]\n"


@pytest.fixture
def run(tmp_path):
    def run(text, *flags, rules=RULES):
        (tmp_path / "holdpoint.toml").write_text(rules)
        (tmp_path / "cases.toml").write_bytes(text.encode())
        finished = run_holdpoint("rules", "test", "cases.toml", *flags, cwd=tmp_path)
        assert len(list(tmp_path.iterdir())) == 2
        return finished

    return run


def test_a_case_gives_all_that_rules_read(run):
    text = cases(
        f'{PAY}, effect = "allow", rule = "small", spent = {{ small = 0.1 }}',
        f'{PAY}, effect = "ask", rule = "large", spent = {{ small = 0.11 }}',
        f'{PAY}, effect = "ask", spent = ["small"], approvers = ["user:cy", "group:finance"], quorum = 2',
        f'{PAY}, effect = "ask", now = "2030-07-01T18:00:00+02:00"',
        """tool = "bank/pay", arguments = '{"amount": null}', effect = "ask\"""",
        f'{REFUND}, caller = "ann", effect = "allow"',
        f'{REFUND}, caller = "bob", arguments = {{ customer = "ann" }}, effect = "ask", rule = false',
        f'tool = "bank/lookup", {READ}, effect = "allow", rule = "reads"',
        f'tool = "untrusted/lookup", {READ}, effect = "ask", approvers = []',
        'tool = "client/notify", effect = "allow", rule = false',
        'tool = "agents/critic", effect = "allow", rule = false',
    )

    finished = run("\ufeff" + text.replace("\n", "\r\n"))

    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "11 passed, 0 failed\n", "")


def test_each_expectation_can_be_missed(run):
    held = f'{PAY}, spent = ["small"], effect = "ask"'
    misses = ['rule = "small"', "rule = false", 'approvers = ["user:cy"]', "approvers = []", "quorum = 1"]

    finished = run(cases(held, f'{PAY}, effect = "deny"', *(f"{held}, {miss}" for miss in misses)), "--json")

    report = json.loads(finished.stdout)
    assert (finished.returncode, report["passed"], report["failed"]) == (1, 1, 6)
    assert [case["line"] for case in report["cases"] if not case["passed"]] == list(range(4, 10))
    assert "`small` matches, but the budget `small` is spent" in report["cases"][2]["explanation"][1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# Nothing yet.\n", "cases.toml has no cases"),
        ("[[case]]\n", "cases.toml:1: unknown key `case`"),
        (RULES, "this file has rules"),
        (cases(f'{PAY}, effect = "ask", aprovers = []'), "cases.toml:3: unknown key `aprovers`"),
        (cases(PAY), "`effect` is missing"),
        (cases(f'{PAY}, effect = "allow", quorum = 2'), "asks nobody"),
        (cases(f'{PAY}, effect = "ask", spent = ["smal"]'), "did you mean `small`?"),
        (cases(f'{PAY}, effect = "ask", annotations = {{ read_only = true }}'), "unknown key `read_only`"),
        (cases(f'{PAY}, effect = "ask", now = 2030-07-01T10:00:00'), "offset from UTC"),
        (cases(f'{PAY}, effect = "allow"').removeprefix(NOW), "the rule `small` reads `now`"),
        (cases('tool = "bank/*", effect = "ask"'), "a case calls one tool"),
    ],
    ids=lambda value: value[-24:].strip(),
)
def test_a_faulty_file_is_an_error_and_no_miss(run, text, words):
    finished = run(text)

    assert (finished.returncode, finished.stdout) == (2, "")
    assert words in finished.stderr


def test_a_misspelt_table_of_the_configuration_is_not_taken_for_no_rules(run):
    for right, wrong in ("[[rules]]", "[[rule]]"), ("trusted", "trustd"):
        finished = run(cases('tool = "a/b", effect = "ask"'), rules=RULES.replace(right, wrong))
        assert (finished.returncode, "unknown key" in finished.stderr) == (2, True)


def test_the_manuals_example_misses_as_it_says(run):
    page = "trying-rules.md"
    finished = run(block(page, "[[cases]]").text, rules=block(page, "[[rules]]").text)

    assert "$ holdpoint rules test cases.toml\n" + finished.stdout == block(page, "rules test").text
    assert finished.returncode == 1


def test_the_route_takes_text_from_an_administrator_and_bounds_its_work(serve):
    people = key("ann", ["admin"]), key("bob", ["review"])
    holdpoint = serve(*people, env=secrets(*people))
    ann, bob = (each.on(holdpoint) for each in people)

    table = cases(f'{PAY}, effect = "allow"', f'{PAY}, effect = "deny"')

    def post(rules, text=table, by=ann):
        return by.http.post("/api/v1/rules/test", json={"rules": rules, "cases": text})

    def condition(source):
        return post(f'[[rules]]\ntool = "*/*"\neffect = "allow"\nwhen = "{source}"')

    assert [case["passed"] for case in ok(post(RULES))["cases"]] == [True, False]
    error_in(post(RULES, by=bob), 403)
    error_in(post("\n[[rules]]\ntool = 1"), 400, "line 3: ", param="rules")
    error_in(post(RULES, ""), 400, "no cases", param="cases")
    error_in(post("#" * 65537), 400, "65536 bytes", param="rules")
    error_in(condition("size(['ab']" + ".map(s, s + s)" * 40 + ") > 0"), 400, "too much work")
    error_in(condition("lists.range(999).all(a, " * 5 + "true" + ")" * 5), 400, "too much work")
    for deep in "1" + "+1" * 2000 + ">0", "(" * 2000 + "true" + ")" * 2000, "args" + ".a" * 2000:
        assert re.search("levels deep|not valid CEL", error_in(condition(deep), 400)["message"])
