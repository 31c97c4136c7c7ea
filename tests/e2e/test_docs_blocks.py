"""Every block of the manual is TOML, a doctest, run by a test, or listed here with the reason why not."""

import tomllib

from e2e.test_docs_snippets import RUN
from harness.manual import BLOCKS, block
from harness.server import ROOT

NOT_RUN = {
    block("README.md", "cargo run --release"): "builds for minutes, and then runs these tests",
    block("deployment.md", "scripts/with-postgres"): "runs these tests",
    block("gateway.md", "scripts/test --e2e"): "runs these tests",
    block("guarantees.md", "--store sqlite"): "scripts/test runs these campaigns",
    block("guarantees.md", "cargo build --profile dist"): "builds and runs for minutes",
    block("guarantees.md", "campaign-mutants"): "builds for minutes",
    block("models.md", "--real-model"): "downloads a model",
    block("performance.md", "--against"): "builds and runs for minutes",
    block("performance.md", "bench/run --docs"): "installs a peer, and needs the machine to itself",
    block("operations.md", "scrape_configs"): "is Prometheus's own configuration",
    block("operations.md", "invoke_agent"): "is a drawing",
    block("mcp.md", "its redacted URL"): "is a drawing",
    block("library.md", "`locl`"): "is an error of the Rust builder",
}
# The tests in gate/, and test_reload.py, run these pages.
RUN_ELSEWHERE = {"calls-api.md", "coding-agents.md", "gateway.md", "reload.md", "sdks.md"}
# test_rule_cases.py and test_rule_replay.py run this one.
RUN_ELSEWHERE |= {"trying-rules.md"}
# control/test_control_docs.py runs these.
RUN_ELSEWHERE |= {"budgets.md", "freezes.md", "grants.md"}
# test_mcp_input.py runs this one.
RUN_ELSEWHERE |= {"mcp.md"}
# test_mcp_sign_in.py runs this one.
RUN_ELSEWHERE |= {"mcp-sign-in.md"}
# test_slack.py runs this one.
RUN_ELSEWHERE |= {"slack.md"}


def test_every_block_is_accounted_for():
    library = ROOT / "crates/holdpoint"
    assert tomllib.loads((library / "Cargo.toml").read_text())["package"]["readme"].endswith(
        "docs/library.md"
    )
    assert "CARGO_PKG_README" in (library / "src/lib.rs").read_text()
    doctests = {
        each for each in BLOCKS if each.page == "library.md" and each.language in ("rust", "rust,no_run")
    }
    others = {each for each in BLOCKS if each.language != "toml"} - doctests
    elsewhere = {each for each in BLOCKS if each.page in RUN_ELSEWHERE} - set(NOT_RUN)
    assert others - RUN - elsewhere == set(NOT_RUN)
