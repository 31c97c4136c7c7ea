"""A LangGraph agent whose every step runs in a new process, with its checkpoints in a file."""

import signal
import subprocess
import sys

from harness.outside import order
from harness.server import ROOT
from harness.waiting import PATIENCE

pytest_plugins = ["harness.outside_fixtures"]

AGENT = '''
import os, sys
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from holdpoint_sdk import Holdpoint
from holdpoint_sdk.langchain import HoldpointMiddleware

model_url, prompt, step = sys.argv[1:]

def pay(to: str, amount: int) -> str:
    """Send money."""
    with open("ledger", "a") as ledger:
        print(to, amount, file=ledger)
    return f"paid {to} {amount}"

@wrap_tool_call
def crash(request, handler):
    result = handler(request)
    if step == "crash":
        os.kill(os.getpid(), 9)
    return result

with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    model = ChatOpenAI(model="scripted", base_url=model_url, api_key="unused")
    middleware = [crash, HoldpointMiddleware(Holdpoint("shop"), pause=True)]
    agent = create_agent(model, [pay], middleware=middleware, checkpointer=saver)
    given = {"messages": [prompt]} if step == "start" else Command(resume=True)
    state = agent.invoke(given, {"configurable": {"thread_id": "one"}})
    print("paused" if "__interrupt__" in state else state["messages"][-1].text, end="")
'''


def test_a_pause_outlives_its_process_and_a_replayed_node_does_not_pay_again(stage, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "sdks/python/src"))
    ledger = tmp_path / "ledger"

    def run(step):
        command = [
            sys.executable,
            "-c",
            AGENT,
            stage.model.url,
            order("pay", {"to": "ann", "amount": 50}),
            step,
        ]
        ended = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True, timeout=3 * PATIENCE)
        return ended.returncode, ended.stdout

    assert (run("start"), ledger.exists()) == ((0, "paused"), False)
    stage.decide("approve")
    assert (run("crash"), ledger.read_text()) == ((-signal.SIGKILL, ""), "ann 50\n")

    assert (run("resume"), ledger.read_text()) == ((0, "paid ann 50"), "ann 50\n")
    assert stage.statuses() == ["decided"]
