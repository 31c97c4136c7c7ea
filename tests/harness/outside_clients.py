"""Real clients and frameworks, each asked to make one call through an SDK or through the gateway.

Each gives what its model was told, or what its program got. A framework is imported only when it is used,
since that takes seconds.
"""

import asyncio
import json
import ssl
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import partial

import httpx2
import openai

import holdpoint_sdk
from harness import Json
from harness.outside import CALLER, Stage, order
from harness.waiting import PATIENCE, in_background

_NO_ROOTS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def told(client: Callable, *arguments, **options) -> str:
    """What the client gives, or `raised NAME: MESSAGE`."""
    try:
        result = client(*arguments, **options)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result
    except Exception as error:
        return _raised(error)


def _raised(error: Exception) -> str:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return f"raised {type(error).__name__}: {error}"


def payer(stage: Stage) -> Callable[..., str]:
    """A function of the agent's own process, whose effect the bank counts."""

    def pay(to: str, amount: int = 50) -> str:
        """Send money."""
        call = {"name": "pay", "arguments": {"to": to, "amount": amount}}
        relay = stage.bank.url.replace("/mcp", "/relay")
        reply = httpx2.post(relay, json=call, timeout=PATIENCE, verify=_NO_ROOTS)
        return reply.json()["content"][0]["text"]

    return pay


# The frameworks, on the scripted model


def _openai(stage: Stage) -> openai.AsyncOpenAI:
    http = httpx2.AsyncClient(verify=_NO_ROOTS)
    return openai.AsyncOpenAI(base_url=stage.model.url, api_key="unused", max_retries=0, http_client=http)


@asynccontextmanager
async def openai_agent(stage: Stage, **options):
    import agents

    async with _openai(stage) as client:
        yield agents.Agent("clerk", model=agents.OpenAIChatCompletionsModel("scripted", client), **options)


async def run_openai_agents(stage: Stage, prompt: str, **options) -> str:
    import agents

    async with openai_agent(stage, **options) as agent:
        return (await agents.Runner.run(agent, prompt)).final_output


@asynccontextmanager
async def agent_framework_client(stage: Stage, **options):
    from agent_framework.openai import OpenAIChatCompletionClient

    async with _openai(stage) as client:
        yield OpenAIChatCompletionClient("scripted", async_client=client, **options)


async def run_agent_framework(stage: Stage, prompt: str, client_options=None, **options) -> str:
    from agent_framework import Agent

    async with agent_framework_client(stage, **client_options or {}) as client:
        return (await Agent(client, **options).run(prompt)).text


def langchain_model(stage: Stage):
    from langchain_openai import ChatOpenAI

    # Without clients of its own, it would share a pool between event loops.
    options = {"verify": _NO_ROOTS, "limits": httpx2.Limits(max_keepalive_connections=0)}
    clients = {"http_client": httpx2.Client(**options), "http_async_client": httpx2.AsyncClient(**options)}
    return ChatOpenAI(model="scripted", base_url=stage.model.url, api_key="unused", max_retries=0, **clients)


def langchain_agent(stage: Stage, tools: list, **options):
    from langchain.agents import create_agent

    return create_agent(langchain_model(stage), tools, **options)


def user_says(prompt: str) -> Json:
    return {"messages": [{"role": "user", "content": prompt}]}


# Through the Python SDK. Each takes the stage, the SDK's gate, a function and the model's arguments.


def decorator(_stage, holdpoint, function, arguments):
    return holdpoint.gate(function)(**arguments)


async def async_decorator(_stage, holdpoint, function, arguments):
    @holdpoint.gate
    async def pay(to: str, amount: int = 50) -> str:
        """Send money."""
        return await asyncio.to_thread(function, to, amount)

    return await pay(**arguments)


async def openai_agents_sdk(stage, holdpoint, function, arguments):
    from agents import function_tool

    from holdpoint_sdk.openai_agents import gate

    tools = [gate(holdpoint, function_tool(function))]
    return await run_openai_agents(stage, order(function.__name__, arguments), tools=tools)


async def agent_framework_sdk(stage, holdpoint, function, arguments):
    from holdpoint_sdk.agent_framework import HoldpointMiddleware

    prompt, middleware = order(function.__name__, arguments), [HoldpointMiddleware(holdpoint)]
    return await run_agent_framework(stage, prompt, tools=[function], middleware=middleware)


def langchain_sdk(stage, holdpoint, function, arguments):
    from holdpoint_sdk.langchain import HoldpointMiddleware

    agent = langchain_agent(stage, [function], middleware=[HoldpointMiddleware(holdpoint)])
    return agent.invoke(user_says(order(function.__name__, arguments)))["messages"][-1].text


async def langgraph_pausing_sdk(stage, holdpoint, function, arguments):
    """Resumes the graph whenever its call has been decided."""
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command

    from holdpoint_sdk.langchain import HoldpointMiddleware

    middleware = [HoldpointMiddleware(holdpoint, pause=True)]
    agent = langchain_agent(stage, [function], middleware=middleware, checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": str(uuid.uuid4())}}
    state = await agent.ainvoke(user_says(order(function.__name__, arguments)), thread)
    while paused := state.get("__interrupt__"):
        await holdpoint_sdk.AsyncClient().get(paused[0].value["holdpoint"]["call_id"], wait=PATIENCE)
        state = await agent.ainvoke(Command(resume=True), thread)
    return state["messages"][-1].text


PYTHON_SDK = {
    "decorator": decorator,
    "async-decorator": async_decorator,
    "openai-agents": openai_agents_sdk,
    "agent-framework": agent_framework_sdk,
    "langchain": langchain_sdk,
    "langgraph-pausing": langgraph_pausing_sdk,
}


# Through the gateway. Each takes the stage, its URL and a timeout in seconds or None, and connects.
# It yields a function of a tool's name and arguments.


@asynccontextmanager
async def python_mcp(_stage, url, timeout):
    from mcp.client.streamable_http import streamable_http_client

    from mcp import Client

    async def call(name, arguments):
        return "\n".join(part.text for part in (await client.call_tool(name, arguments)).content)

    async with (
        httpx2.AsyncClient(headers=CALLER.headers, timeout=300, verify=_NO_ROOTS) as http,
        Client(streamable_http_client(url, http_client=http), read_timeout_seconds=timeout) as client,
    ):
        yield call


@asynccontextmanager
async def openai_agents_mcp(stage, url, _timeout):
    """It keeps its own timeout, of 5 seconds."""
    from agents.mcp import MCPServerStreamableHttp

    async with MCPServerStreamableHttp({"url": url, "headers": CALLER.headers}) as server:
        yield lambda *call: run_openai_agents(stage, order(*call), mcp_servers=[server])


@asynccontextmanager
async def agent_framework_mcp(stage, url, timeout, **client_options):
    from agent_framework import MCPStreamableHTTPTool

    options = {"request_timeout": timeout} if timeout else {}
    async with MCPStreamableHTTPTool("ops", url, static_headers=CALLER.headers, **options) as server:
        yield lambda *call: run_agent_framework(stage, order(*call), client_options, tools=[server])


@asynccontextmanager
async def langgraph_mcp(stage, url, timeout):
    from fastmcp import Client
    from langchain.mcp import MCPAdapter

    async def call(name, arguments):
        return (await agent.ainvoke(user_says(order(name, arguments))))["messages"][-1].text

    async with MCPAdapter(Client(url, auth=CALLER.secret, timeout=timeout)) as adapter:
        agent = langchain_agent(stage, await adapter.list_tools())
        yield call


def call_and_stay(connection, name: str, arguments: Json, leave: threading.Event) -> tuple[Future, Future]:
    """Gives the answer, and the end. Like a real agent, the client stays connected after a timeout."""
    answer: Future[str] = Future()

    async def session() -> str:
        async with connection as call:
            try:
                answer.set_result(await call(name, arguments))
            except Exception as error:
                answer.set_result(_raised(error))
            await asyncio.to_thread(leave.wait)
        return "closed"

    end = in_background(told, session)
    end.add_done_callback(lambda _: answer.done() or answer.set_result(end.result()))
    return answer, end


PYTHON_MCP = {
    "python-mcp": python_mcp,
    "openai-agents": openai_agents_mcp,
    "agent-framework": agent_framework_mcp,
    "agent-framework-detailed": partial(
        agent_framework_mcp, function_invocation_configuration={"include_detailed_errors": True}
    ),
    "langgraph": langgraph_mcp,
}


def in_node(driver, method: str, stage: Stage, **parameters) -> str:
    """Runs a method of `tests/node/gate.js`."""
    places = {
        "url": stage.url,
        "modelUrl": stage.model.url,
        "relay": stage.bank.url.replace("/mcp", "/relay"),
    }
    return driver.call(method, **{"apiKey": CALLER.secret} | places | parameters)


def edit_in(text: str) -> Json:
    """The arguments of which the SDK's note tells, however the framework has quoted it."""
    _, _, rest = text.replace('\\"', '"').partition("A reviewer changed this call's arguments to ")
    return json.JSONDecoder().raw_decode(rest)[0]
