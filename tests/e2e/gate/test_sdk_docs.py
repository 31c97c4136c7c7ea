"""The blocks of docs/sdks.md and of the SDKs' READMEs, run as they are written."""

import ast
import asyncio
import json
import shutil
import sys
from contextlib import closing

import pytest

from harness.manual import Page, block
from harness.node import CLIENTS, NO_TELEMETRY, need
from harness.outside import CALLER, REVIEWER, TYPESCRIPT, order
from harness.outside_clients import agent_framework_client, langchain_model, openai_agent
from harness.server import ROOT
from harness.shell import Shell
from harness.waiting import PATIENCE, eventually, in_background
from holdpoint_sdk import Holdpoint

pytest_plugins = ["harness.outside_fixtures"]

WORDS = {
    "toml": "[[auth.keys]]",
    "serve": "holdpoint serve",
    "export": "HOLDPOINT_URL=",
    "pip": "pip install",
    "decorator": "except Refused",
    "approve": "holds approve",
    "key": "refund_once",
    "pause": "create_agent",
    "resume": "Command(",
    "openai-agents": "Runner",
    "agent-framework": "agent.run(",
    "npm": "npm ci",
    "ai-sdk": "inputSchema",
}
GUIDE = {name: block("sdks.md", words) for name, words in WORDS.items()}
PROMPT = order("refund", {"order": "A-17", "amount": 30})


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order}."


def run(program, **variables):
    """Gives the variables that the program leaves. It may use `await`."""
    running = eval(compile(program.text, str(program), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), variables)
    return variables if running is None else finished(running, variables)


async def finished(running, variables):
    await running
    return variables


def readme(language):
    (example,) = Page(ROOT / "sdks" / language / "README.md").blocks
    return example


@pytest.fixture
def shell(tmp_path):
    """It has a checkout of the SDKs, and the guide's server is running."""
    (tmp_path / "app").mkdir()
    with closing(Shell(tmp_path / "app")) as shell:
        ignored = shutil.ignore_patterns("node_modules", "dist", "__pycache__")
        shutil.copytree(ROOT / "sdks", tmp_path / "holdpoint/sdks", ignore=ignored)
        (shell.folder / "holdpoint.toml").write_text(GUIDE["toml"].text)
        shell.env |= {"BOT_KEY": CALLER.secret, "OPS_KEY": REVIEWER.secret, "HOME": str(tmp_path)}
        url = shell.serve(GUIDE["serve"].text)
        shell.export = GUIDE["export"].aimed_at({"http://127.0.0.1:8321": url})
        yield shell


def test_every_block_is_run():
    assert set(GUIDE.values()) == set(Page(ROOT / "docs/sdks.md").blocks)


def test_the_python_sdk_is_installed_and_a_refund_is_edited(shell):
    # Its dependencies are installed already, and no test reaches a registry.
    offline = (
        "--no-index --no-deps --no-build-isolation --no-compile --disable-pip-version-check --target site"
    )
    shell.install("pip", f'exec "{sys.executable}" -m pip "$@" {offline}')
    shell.run(GUIDE["pip"].text)
    assert (shell.folder / "site/holdpoint_sdk/py.typed").exists()
    (shell.folder / "shop.py").write_text(GUIDE["decorator"].text)

    printed = in_background(shell.run, f'{shell.export}PYTHONPATH=site "{sys.executable}" shop.py')
    listed = "HOLDPOINT_API_KEY=$OPS_KEY holdpoint holds list --json"
    (hold,) = eventually(lambda: json.loads(shell.run(listed))["data"], "the hold")
    assert hold["id"] in shell.run(GUIDE["approve"].text, ID=hold["id"])

    assert printed.result(PATIENCE) == "Refunded 30 EUR on A-17.\n"


def test_the_typescript_sdk_is_installed_and_its_types_fit(shell):
    npm, tools = need(shutil.which("npm"), "npm"), TYPESCRIPT / "node_modules"
    need(tools.exists(), "npm packages: run `scripts/test --install`")
    # No test reaches a registry, so `npm ci` only links the compiler. `npm install` builds the package too.
    offline = f'[[ $1 == ci ]] && exec ln -s "{tools}" "$3/node_modules"; exec "{npm}" --offline "$@"'
    shell.install("npm", offline)
    shell.env |= NO_TELEMETRY | {"npm_config_update_notifier": "false", "npm_config_audit": "false"}
    (shell.folder / "package.json").write_text('{"type": "module"}')
    shell.run(GUIDE["npm"].text)
    for name in ["ai", "zod"]:
        (shell.folder / "node_modules" / name).symlink_to(CLIENTS / "node_modules" / name)
    (shell.folder / "tool.ts").write_text(GUIDE["ai-sdk"].text)
    (shell.folder / "plain.ts").write_text(readme("typescript").text)
    (shell.folder / "main.js").write_text(
        'const input = { order: "A-17", amount: 5 };'
        'console.log(await (await import("./tool.js")).refund.execute(input, { toolCallId: "call_0" }));'
        'console.log(await (await import("./plain.js")).refund(input));'
    )

    shell.run(f'"{tools}/.bin/tsc" --strict --skipLibCheck --module nodenext tool.ts plain.ts')

    assert shell.run(f"{shell.export}node main.js") == "Refunded 5 on A-17.\n" * 2


def test_the_python_readme(stage):
    answer = in_background(run(readme("python"))["refund"], "A-17", 30)
    stage.decide("approve")
    assert answer.result(PATIENCE) == "Refunded 30 on A-17."


def test_a_key_makes_one_refund(stage):
    sent = []
    left = in_background(
        run, GUIDE["key"], holdpoint=Holdpoint("shop"), send_refund=lambda *it: str(sent.append(it))
    )
    stage.decide("approve")
    left.result(PATIENCE)
    assert sent == [("B-2", 10)]


def test_langgraph(stage):
    from langgraph.checkpoint.memory import InMemorySaver

    given = {"holdpoint": Holdpoint("shop"), "refund": refund, "prompt": PROMPT}
    left = run(GUIDE["pause"], model=langchain_model(stage), checkpointer=InMemorySaver(), **given)
    stage.reviewer.decide(left["hold_id"], "approve")

    assert run(GUIDE["resume"], **left)["done"]["messages"][-1].text == "Refunded 30 on A-17."


def test_openai_agents_and_agent_framework(stage):
    given = {"holdpoint": Holdpoint("shop"), "refund": refund, "prompt": PROMPT}

    async def both():
        async with openai_agent(stage) as agent, agent_framework_client(stage) as client:
            first = await run(GUIDE["openai-agents"], model=agent.model, **given)
            second = await run(GUIDE["agent-framework"], client=client, **given)
            return [first["result"].final_output, second["result"].text]

    answers = in_background(asyncio.run, both())
    for _ in range(2):
        stage.decide("approve")

    assert answers.result(PATIENCE) == ["Refunded 30 on A-17."] * 2
