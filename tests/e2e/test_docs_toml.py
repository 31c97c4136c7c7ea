"""Every TOML block of the manual, put through `holdpoint check` with whatever it takes for granted."""

import json
import tomllib
from contextlib import closing

import pytest
import tomli_w

from harness import config
from harness.identity import key, secrets
from harness.issuer import Issuer
from harness.manual import BLOCKS, block
from harness.ports import reserve_port
from harness.server import ROOT, run_holdpoint
from harness.slack import SECRETS as SLACK_SECRETS
from harness.team import magentic, workflows
from harness.webhooks import new_secret

SECRETS = ["ANTHROPIC_API_KEY", "BANK_SECRET", "GITHUB_TOKEN", "METRICS_TOKEN", "OIDC_CLIENT_SECRET"]
SECRETS += ["BOT_KEY", "KEY_DESK_KEY", "OPS_KEY", "SOME_KEY", "TICKETS_SECRET"]
AGENTS = ["archivist", "cashier", "clerk", "critic", "reader", "researcher", "writer"]
FINANCE = [key(name, ["review"], ["finance"]) for name in ["ann", "bob", "cy"]]

# What a block needs beyond the providers, the bank and the agents.
CONTEXT = {
    block("rules.md", 'name = "small"'): config.merge(*FINANCE),
    block("rules.md", "remind_after ="): config.merge(*FINANCE),
    block("trying-rules.md", "[[rules]]"): config.merge(*FINANCE),
    block("grants.md", "quorum = 2"): config.merge(*FINANCE),
    block("notifications.md", "[webhooks."): config.rule("bank/pay", "ask", name="large"),
    block("slack.md", "[slack]"): config.merge(*FINANCE),
    block("slack.md", "[[slack.people]]"): {
        "slack": tomllib.loads(block("slack.md", "[slack]").text)["slack"]
    },
    block("workflows.md", ".prompts]"): workflows(support=magentic("clerk")),
}
# Its server is a program, so test_docs_snippets.py checks it on the way to running it.
QUICK_START = block("README.md", "[mcp.files]")
# It is no configuration.
CASES = block("trying-rules.md", "[[cases]]")


@pytest.fixture
def nowhere():
    with reserve_port() as refusing:
        yield f"127.0.0.1:{refusing.getsockname()[1]}"


@pytest.fixture
def issuer():
    with closing(Issuer()) as issuer:
        issuer.tokens = {"access_token": "issued", "token_type": "Bearer"}
        yield issuer


@pytest.mark.parametrize(
    "toml", [each for each in BLOCKS if each.language == "toml" and each not in (QUICK_START, CASES)], ids=str
)
def test_a_block_passes_the_check(toml, bank, issuer, nowhere, tmp_path):
    bank.offer("refund", str, {"type": "object", "properties": {"customer": {}, "idempotency_key": {}}})
    bank.offer("merge_pull_request", str)
    bank.offer("quote", str)
    (tmp_path / "secrets").mkdir()
    (tmp_path / "secrets/ops-key").write_text(new_secret())
    (tmp_path / ".vscode").mkdir()
    github = {"url": bank.url, "headers": {"Authorization": "Bearer ${input:github-key}"}}
    (tmp_path / ".vscode/mcp.json").write_text(json.dumps({"servers": {"github": github}}))

    addresses = {each: f"{each.partition('://')[0]}://{nowhere}" for each in toml.addresses}
    addresses |= dict.fromkeys(
        ["http://127.0.0.1:9000", "https://bank.example"], bank.url.removesuffix("/mcp")
    )
    addresses["https://login.example"] = issuer.url
    base = {
        "providers": {name: {"base_url": f"http://{nowhere}"} for name in ["local", "anthropic"]},
        "mcp": {"bank": bank.over_http()},
        "agents": {name: {"model": config.MODEL} for name in AGENTS},
    }
    own = tomllib.loads(toml.aimed_at(addresses))
    if "slack" in own:
        own["slack"]["api_url"] = f"http://{nowhere}"
    # A block that has providers is a whole file.
    base = {} if "providers" in own else base
    (tmp_path / "holdpoint.toml").write_text(tomli_w.dumps(config.merge(base, CONTEXT.get(toml, {}), own)))

    env = {name: new_secret() for name in SECRETS} | {"FINANCE_SLACK_URL": f"http://{nowhere}"}
    checked = run_holdpoint("check", cwd=tmp_path, env=env | SLACK_SECRETS | secrets(*FINANCE))
    assert checked.stdout.endswith(" 0 errors, 0 warnings\n"), checked.stdout + checked.stderr


def test_the_compose_file_s_configuration_may_listen_beyond_loopback():
    env = {"HOLDPOINT_LISTEN": "0.0.0.0:8321", "ADMIN_KEY": new_secret(), "OPENAI_API_KEY": ""}
    checked = run_holdpoint("check", cwd=ROOT / "examples/compose", env=env)
    assert checked.stdout.endswith(" 0 errors, 0 warnings\n"), checked.stdout + checked.stderr
