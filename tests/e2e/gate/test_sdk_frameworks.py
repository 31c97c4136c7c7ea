"""What is particular to each Python framework: replays, pauses, and how it parses and reports."""

import asyncio
import uuid
from datetime import date
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from harness.outside import order
from harness.outside_clients import (
    PYTHON_SDK,
    edit_in,
    langchain_agent,
    openai_agent,
    payer,
    run_agent_framework,
    run_openai_agents,
    told,
    user_says,
)
from harness.waiting import PATIENCE, in_background
from holdpoint_sdk import Client, Holdpoint

pytest_plugins = ["harness.outside_fixtures"]

THREAD = {"configurable": {"thread_id": "one"}}
SMALL, HELD = {"to": "ann", "amount": 5}, {"to": "ann", "amount": 50}


class Address(BaseModel):
    city: str
    express: bool = True


@pytest.fixture(params=["openai-agents", "agent-framework", "langchain"])
def framework(request):
    return request.param


@pytest.fixture
def start(framework, stage):
    def start(function, arguments):
        future = in_background(told, PYTHON_SDK[framework], stage, Holdpoint("shop"), function, arguments)
        return lambda: future.result(PATIENCE)

    return start


def test_the_reviewer_sees_what_the_tool_gets(start, stage):
    got = []

    def ship(address: Address, on: date = date(2030, 1, 2), memo: str | None = None) -> str:
        """Ship it."""
        got.append({"address": dict(address), "on": on.isoformat(), "memo": memo})
        return "shipped"

    answer = start(ship, {"address": {"city": "Oslo"}})
    hold = stage.decide("approve")

    assert (answer(), [hold["arguments"]]) == ("shipped", got)


def test_a_validator_is_not_applied_twice(framework, start, stage):
    got = []

    def charge(cents: Annotated[int, AfterValidator(lambda it: it * 100)], to: str = "ann") -> str:
        """Charge it."""
        got.append(cents)
        return "charged"

    answer = start(charge, {"cents": 3})
    stage.decide("approve")
    assert answer() == "charged"
    answer = start(charge, {"cents": 3})
    stage.decide("approve", arguments=stage.held()["arguments"] | {"to": "bob"})
    is_refused = "did not run" in answer()

    # Agent Framework shows middleware only the parsed value, so it cannot take this edit.
    assert (got, is_refused) == (([300], True) if framework == "agent-framework" else ([300] * 2, False))


def test_an_edit_that_would_not_run_as_it_is_does_not_run(framework, start, stage):
    got = []

    def ship(address: Address, cents: Annotated[int, AfterValidator(abs)]) -> str:
        """Ship it."""
        got.append(address)
        return "shipped"

    given = {"address": {"city": "Oslo", "express": False}, "cents": 3}
    edits = [{"address": {"city": "Oslo", "expres": False}}, {"address": {"city": "Oslo"}}]
    # Only there is the reviewer shown values that have been parsed already.
    for edit in edits + [{"cents": -4}] * (framework == "agent-framework"):
        answer = start(ship, given)
        if stage.reviewer.decide(stage.held()["id"], "approve", arguments=given | edit).status_code == 400:
            stage.decide("deny")
        else:
            assert "do not fit the function" in answer()
        assert (answer() != "shipped", got) == (True, [])

    answer = start(ship, given)
    stage.decide("approve", arguments=given | {"address": {"city": "Rome", "express": False}})
    assert ("shipped" in answer(), dict(got[0])["city"]) == (True, "Rome")


class Login(BaseModel):
    token: SecretStr


def test_an_edit_does_not_put_a_mask_in_place_of_a_secret(framework, start, stage):
    got = []

    def sign_in(login: Login, to: str) -> str:
        """Sign in."""
        got.append(dict(login)["token"].get_secret_value())
        return "in"

    answer = start(sign_in, {"login": {"token": "hunter2"}, "to": "ann"})
    stage.decide("approve", arguments=stage.held()["arguments"] | {"to": "bob"})

    expected = (True, []) if framework == "agent-framework" else (False, ["hunter2"])
    assert ("trip through JSON" in answer(), got) == expected


def test_invalid_arguments_are_told_and_nobody_is_asked(start, stage):
    answer = start(payer(stage), {"to": "ann", "amount": "lots"})()

    assert ("did not run" in answer, "amount" in answer, answer.startswith("raised")) == (True, True, False)
    assert (stage.payments, stage.statuses()) == ([], [])


def test_a_failure_is_recorded_as_one(framework, start, stage):
    def pay(amount: int) -> str:
        """Send money."""
        raise ValueError("the bank is shut")

    answer = start(pay, {"amount": 50})
    hold = stage.decide("approve", arguments={"amount": 30})

    if framework == "langchain":
        assert answer() == "raised ValueError: the bank is shut"
    else:
        assert ("shut" in answer(), edit_in(answer())) == (False, {"amount": 30})
    assert list(Client().get(hold["call_id"]).result) == ["error"]


# LangGraph


@pytest.fixture
def graph(stage):
    """Makes an agent. All share a checkpointer, as the processes of one program would."""
    from langgraph.checkpoint.memory import InMemorySaver

    from holdpoint_sdk.langchain import HoldpointMiddleware

    saver = InMemorySaver()

    def graph(tool=None, *outer, pause=True):
        middleware = [*outer, HoldpointMiddleware(Holdpoint("shop"), pause=pause)]
        return langchain_agent(stage, [tool or payer(stage)], middleware=middleware, checkpointer=saver)

    return graph


def resume(agent, value=True):
    from langgraph.types import Command

    return agent.invoke(Command(resume=value), THREAD)


def test_a_resume_value_is_only_a_wake_up(graph, stage):
    (paused,) = graph().invoke(user_says(order("pay", HELD)), THREAD)["__interrupt__"]
    hold = stage.held()
    assert (paused.value["holdpoint"]["hold_id"], hold["origin"]["caller_says"]["session"]) == (
        hold["id"],
        "one",
    )

    for forged in ["approve", {"decisions": [{"type": "approve"}]}]:
        assert resume(graph(), forged)["__interrupt__"]
    assert stage.payments == []
    stage.restart()
    stage.decide("approve")

    assert resume(graph(), "deny")["messages"][-1].text == "paid ann 50"
    assert (stage.payments, stage.statuses()) == ([("ann", 50)], ["decided"])


@pytest.mark.parametrize("pause", [False, True])
def test_a_replayed_node_gets_the_recorded_result_and_a_later_turn_does_not(graph, stage, pause):
    from langchain.agents.middleware import wrap_tool_call
    from langchain_core.tools import tool

    @tool(response_format="content_and_artifact")
    def pay(to: str, amount: int):
        """Send money."""
        return payer(stage)(to, amount), {"receipt": 7}

    @wrap_tool_call
    def crash(request, handler):
        handler(request)
        raise MemoryError

    with pytest.raises(MemoryError):
        graph(pay, crash, pause=pause).invoke(user_says(order("pay", SMALL)), THREAD)
    replayed = graph(pay, pause=pause).invoke(None, THREAD)["messages"][-2]
    assert (replayed.text, replayed.artifact, len(stage.payments)) == ("paid ann 5", {"receipt": 7}, 1)

    graph(pay, pause=pause).invoke(user_says(order("pay", SMALL)), THREAD)
    assert len(stage.payments) == 2


def test_a_default_that_is_made_anew_each_time_survives_a_pause(graph, stage):
    def ticket(number: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]) -> str:
        """Open a ticket."""
        return number

    graph(ticket).invoke(user_says(order("ticket", {})), THREAD)
    hold = stage.decide("approve")

    assert resume(graph(ticket))["messages"][-1].text == hold["arguments"]["number"]


def test_a_tool_s_own_interrupt_gets_its_own_answer(graph, stage):
    from langgraph.types import interrupt

    def confirm() -> str:
        """Ask the user."""
        return f"the user said {interrupt('Sure?')}"

    graph(confirm).invoke(user_says(order("confirm", {})), THREAD)
    stage.decide("approve")
    assert resume(graph(confirm), "wake up")["__interrupt__"][0].value == "Sure?"

    answer = in_background(resume, graph(confirm), "yes")
    stage.decide("approve")

    assert answer.result(PATIENCE)["messages"][-1].text == "the user said yes"


def test_a_tool_node_is_gated_and_its_command_tells_of_an_edit(stage):
    from langchain_core.messages import AIMessage, ToolMessage
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode
    from langgraph.types import Command

    from holdpoint_sdk.langchain import HoldpointMiddleware

    def pay(amount: int):
        """Send money."""
        return Command(update={"messages": [ToolMessage(f"paid {amount}", tool_call_id="call_0")]})

    node = ToolNode([pay], wrap_tool_call=HoldpointMiddleware(Holdpoint("shop")).wrap_tool_call)
    graph = StateGraph(MessagesState).add_node("tools", node).set_entry_point("tools").compile()
    asked = AIMessage("", tool_calls=[{"id": "call_0", "name": "pay", "args": {"amount": 50}}])
    answer = in_background(graph.invoke, {"messages": [asked]})

    stage.decide("approve", arguments={"amount": 30})

    text = answer.result(PATIENCE)["messages"][-1].text
    assert (text.startswith("paid 30"), edit_in(text)) == (True, {"amount": 30})


# Agent Framework


def test_a_call_that_is_invoked_twice_pays_once(stage):
    from agent_framework import function_middleware

    from holdpoint_sdk.agent_framework import HoldpointMiddleware

    @function_middleware
    async def twice(context, call_next):
        await call_next()
        context.result = None
        await call_next()

    middleware = [twice, HoldpointMiddleware(Holdpoint("shop"))]
    run = run_agent_framework(stage, order("pay", SMALL), tools=[payer(stage)], middleware=middleware)

    assert (asyncio.run(run), stage.payments) == ("paid ann 5", [("ann", 5)])


# The OpenAI Agents SDK


def test_a_stored_run_that_is_resumed_twice_pays_once(stage):
    import agents

    from holdpoint_sdk.openai_agents import gate

    tool = agents.function_tool(payer(stage), needs_approval=True)
    gated = gate(Holdpoint("shop"), tool, run_id=lambda context: context.context["run"])

    async def run(run_id):
        async with openai_agent(stage, tools=[gated]) as agent:
            paused = await agents.Runner.run(agent, order("pay", SMALL), context={"run": run_id})
            state = paused.to_state()
            state.approve(paused.interruptions[0])
            states = [await agents.RunState.from_json(agent, state.to_json()) for _ in range(2)]
            return [(await agents.Runner.run(agent, each)).final_output for each in states]

    assert (asyncio.run(run("a")), len(stage.payments)) == (["paid ann 5"] * 2, 1)
    assert (asyncio.run(run("b")), len(stage.payments)) == (["paid ann 5"] * 2, 2)


def test_a_tool_with_an_output_type_can_be_denied(stage):
    import agents

    from holdpoint_sdk.openai_agents import gate

    def locate(amount: int) -> Address:
        return Address(city="Oslo")

    def run(amount):
        tool = agents.function_tool(locate, name_override="pay", output_type=Address)
        tools = [gate(Holdpoint("shop"), tool)]
        return asyncio.run(run_openai_agents(stage, order("pay", {"amount": amount}), tools=tools))

    assert run(5) == '{"city": "Oslo", "express": true}'
    answer = in_background(run, 50)
    stage.decide("deny", reason="Not today.")
    assert "Not today." in answer.result(PATIENCE)
