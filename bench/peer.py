"""The approval cycle on LangGraph: `peer.py PORT MODEL_URL MCP_URL STORE`.

It is the stock agent with the stock approval middleware, set up to be as fast as it can while durable: one
model client, one MCP session, one SQLite connection, and no streaming. The saver keeps its own settings,
which are WAL and synchronous=FULL. Like Holdpoint, it reads a pause from the store to resume it.
"""

# Only bench/run installs these packages.
# mypy: disable-error-code="import-not-found, untyped-decorator"

import gc
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from pydantic import SecretStr

PORT, MODEL_URL, MCP_URL, STORE = sys.argv[1:]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    servers = MultiServerMCPClient({"bank": {"transport": "streamable_http", "url": MCP_URL}})
    async with servers.session("bank") as session, AsyncSqliteSaver.from_conn_string(STORE) as saver:
        await saver.setup()
        tools = await load_mcp_tools(session)
        model = ChatOpenAI(
            model="payer",
            base_url=MODEL_URL,
            api_key=SecretStr("unused"),
            use_responses_api=False,
            max_retries=0,
        )
        gate = HumanInTheLoopMiddleware({tool.name: True for tool in tools})
        app.state.agent = create_agent(model, tools, middleware=[gate], checkpointer=saver)
        # Spares later collections the objects of start-up.
        gc.freeze()
        yield


app = FastAPI(lifespan=lifespan)


def thread(body: dict[str, str]) -> dict[str, Any]:
    return {"configurable": {"thread_id": body["thread_id"]}}


@app.get("/readyz")
async def ready() -> None:
    """Nothing is served until the tools are loaded."""


@app.post("/start")
async def start(body: dict[str, str]) -> dict[str, int]:
    question = {"messages": [("user", body["text"])]}
    state = await app.state.agent.ainvoke(question, thread(body), durability="sync")
    return {"pending": sum(len(pause.value["action_requests"]) for pause in state["__interrupt__"])}


@app.post("/approve")
async def approve(body: dict[str, str]) -> dict[str, str]:
    pauses = (await app.state.agent.aget_state(thread(body))).interrupts
    answers = {
        pause.id: {"decisions": [{"type": "approve"} for _ in pause.value["action_requests"]]}
        for pause in pauses
    }
    state = await app.state.agent.ainvoke(Command(resume=answers), thread(body), durability="sync")
    return {"text": str(state["messages"][-1].text)}


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(PORT), log_level="warning", access_log=False)
