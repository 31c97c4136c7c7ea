"""The configuration reference, held against the keys, flags and variables that the binary takes."""

import re

import pytest

from harness.manual import PAGES, table_rows
from harness.server import ROOT, run_holdpoint

REFERENCE = PAGES["configuration.md"]
# So far from any key that the diagnostic lists them all.
STRANGE = "zzzzzzzzzzzz = 0"

BANK = '[mcp.bank]\nurl = "http://127.0.0.1:1"\n'
TEAM = '[providers.ollama]\n[agents.a]\nmodel = "m"\n[workflows.w]\n'
GRAPH = TEAM + 'kind = "graph"\n'
MAGENTIC = TEAM + 'kind = "magentic"\nmodel = "m"\nparticipants = ["a"]\n'

# The start of a file that ends inside a table, and the sections that have that table's keys.
TABLES = {
    "[server]": "configuration.md server",
    "[providers.local]": "configuration.md providersname",
    "[mcp.bank]": "configuration.md mcpname",
    BANK + "[mcp.bank.oauth]": "configuration.md mcpnameoauth",
    BANK + "[mcp.bank.sign_in]": "mcp-sign-in.md settings",
    BANK + "[mcp.bank.tools.pay]": "configuration.md mcpnametoolstool",
    BANK + "[mcp.bank.tools.pay.preview]": "previews.md keys",
    "[[mcp_files]]": "configuration.md mcp_files",
    "[agents.clerk]": "configuration.md agentsname",
    "[gateways.ops]": "gateway.md settings",
    "[[rules]]": "rules.md keys",
    "[node]": "deployment.md settings",
    "[limits]": "operations.md overload",
    "[auth]": "security.md security",
    "[[auth.keys]]": "security.md declared-keys",
    "[auth.oidc]": "security.md oidc",
    "[webhooks.tickets]": "notifications.md keys",
    "[slack]": "slack.md keys",
    "[[slack.people]]": "slack.md who-may-answer",
    GRAPH: "workflows.md workflows graphs",
    GRAPH + "[workflows.w.nodes.n]": "workflows.md nodes",
    GRAPH + "[workflows.w.nodes.n.next]": "workflows.md edges",
    TEAM + 'kind = "sequential"': "workflows.md workflows orchestrations",
    TEAM + 'kind = "concurrent"': "workflows.md workflows orchestrations concurrent",
    TEAM + 'kind = "handoff"': "workflows.md workflows orchestrations handoff",
    TEAM + 'kind = "group_chat"': "workflows.md workflows orchestrations managers group-chat",
    MAGENTIC: "workflows.md workflows orchestrations managers magentic",
}


@pytest.fixture
def choices_after(tmp_path):
    """What the binary says that it would have taken in place of the last line."""

    def choices_after(start, line=STRANGE):
        (tmp_path / "holdpoint.toml").write_text(f"{start}\n{line}\n")
        refusal = run_holdpoint("check", cwd=tmp_path).stderr
        assert "use one of" in refusal, refusal
        return quoted(refusal.partition("use one of")[2])

    return choices_after


def quoted(text):
    return set(re.findall(r"`([^`]+)`", text))


@pytest.mark.parametrize("start", TABLES, ids=lambda start: TABLES[start].split()[-1])
def test_each_key_of_a_table_has_a_row_and_each_row_a_key(start, choices_after):
    name, *anchors = TABLES[start].split()
    rows = [row for anchor in anchors for row in table_rows(PAGES[name].sections[anchor]) if "Type" in row]
    rows = [(keys, row) for row in rows if (keys := quoted(next(iter(row.values()))))]

    assert sorted(key for keys, _ in rows for key in keys) == sorted(choices_after(start))
    assert [keys for keys, row in rows if not all(row.values())] == []
    assert name == "configuration.md" or PAGES[name].path in {file for file, _ in REFERENCE.links}


def test_no_table_and_no_kind_of_workflow_is_left_out(choices_after):
    starts = "\n".join(TABLES)
    assert choices_after("") == set(re.findall(r"(?m)^\[+(\w+)", starts))
    assert choices_after(TEAM, 'kind = "zzzzzzzzzzzz"') == set(re.findall(r'kind = "(\w+)"', starts))


def test_every_prompt_and_preset_is_named(choices_after):
    prompts = choices_after(MAGENTIC + "[workflows.w.prompts]")
    (row,) = (row for row in table_rows(PAGES["workflows.md"].prose) if row.get("Key") == "`prompts`")
    assert quoted(row["Meaning"]) == prompts

    presets = {row["Preset"].strip("`") for row in table_rows(PAGES["models.md"].sections["presets"])}
    assert presets == choices_after("[providers.local]", 'preset = "zzzzzzzzzzzz"')


def help_of(*command):
    return run_holdpoint(*command, "--help", cwd=ROOT).stdout


def test_the_flags_of_serve_are_those_of_the_reference():
    rows = table_rows(REFERENCE.sections["flags"])
    documented = {(row["Flag"].strip("`").split()[0], row["Variable"].strip("`")) for row in rows}
    flags = re.findall(r"(?m)^ +(--[\w-]+)(?:.*\[env: (\w+))?", help_of("serve"))
    assert documented == set(flags)


def commands(*above):
    """Each command with its help."""
    text = help_of(*above)
    yield above, text
    for name in re.findall(r"(?m)^  (\w+)  ", text.partition("Commands:")[2]):
        if name != "help":
            yield from commands(*above, name)


def test_every_command_and_flag_is_mentioned():
    pages = {"check": "rules.md", "store": "deployment.md"}
    found = list(commands())
    assert ("holds", "approve") in dict(found)
    for command, text in found[1:]:
        manual = REFERENCE.text + PAGES[pages.get(command[0], "cli.md")].text
        words = {command[-1], *re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", text)} - {"--help"}
        assert words - set(re.findall(r"[\w-]+", manual)) == set(), command


def test_every_variable_that_the_code_names_is_in_the_reference_or_one_link_away():
    sources = [
        path
        for path in ROOT.glob("crates/*/src/**/*.rs")
        if not re.search("tests|contract", str(path.relative_to(ROOT)))
    ]
    pattern = r'"((?:HOLDPOINT_|OTEL_|PG)[A-Z_]+|[A-Z_]+_(?:API_KEY|BASE_URL|ENDPOINT|HOST))"'
    variables = {name for path in sources for name in re.findall(pattern, path.read_text())}
    assert {"HOLDPOINT_API_KEY", "OLLAMA_HOST", "PGPASSWORD"} <= variables

    manual = "".join(file.read_text() for file in {REFERENCE.path, *(file for file, _ in REFERENCE.links)})
    assert variables - set(re.findall(r"\w+", manual)) == set()
