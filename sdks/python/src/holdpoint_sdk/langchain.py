"""Middleware for LangChain's agents and LangGraph's `ToolNode`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.func import task
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from holdpoint_sdk._attempt import Attempt, Codec, propose
from holdpoint_sdk._calls import Json, Proposal, Result, key_of
from holdpoint_sdk._client import AsyncClient, as_async, finish
from holdpoint_sdk._errors import CallError, Failed, Refused
from holdpoint_sdk._holdpoint import Holdpoint
from holdpoint_sdk._values import as_text, check_names, closed, model_arguments, to_json, with_defaults

__all__ = ["HoldpointMiddleware"]

Reply = ToolMessage | Command[Any]


class HoldpointMiddleware(AgentMiddleware[Any, Any]):
    """Gates every tool. Put it last, so that no other middleware changes a call after its approval.

    A held call waits in place. With `pause=True` it interrupts the graph instead, which needs a
    checkpointer. Resume with any value: that only makes the middleware ask Holdpoint again.
    """

    def __init__(self, holdpoint: Holdpoint, *, pause: bool = False) -> None:
        super().__init__()
        self._holdpoint = holdpoint
        self._pause = pause

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Reply]) -> Reply:
        client = self._holdpoint._blocking

        async def look(proposal: Proposal) -> Json:
            def holdpoint() -> Json:
                return finish(_look(client, proposal))

            return task(holdpoint)().result()

        return finish(self._gate(request, client, look, as_async(handler)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Reply]]
    ) -> Reply:
        client = self._holdpoint._async

        async def look(proposal: Proposal) -> Json:
            async def holdpoint() -> Json:
                return await _look(client, proposal)

            return await task(holdpoint)()

        return await self._gate(request, client, look, handler)

    async def _gate(
        self,
        request: ToolCallRequest,
        client: AsyncClient,
        look: Callable[[Proposal], Awaitable[Json]],
        handler: Callable[[ToolCallRequest], Awaitable[Reply]],
    ) -> Reply:
        if request.tool is None:
            return _message(request, f"There is no tool named {request.tool_call['name']}.", "error")

        model = request.tool.tool_call_schema

        async def run(approved: Json) -> Reply:
            if isinstance(model, type) and issubclass(model, BaseModel):
                check_names(model, proposal.arguments, approved)
            return await handler(request.override(tool_call={**request.tool_call, "args": approved}))

        try:
            proposal = self._proposal(request, request.tool)
            # Each look is a task, so it is checkpointed. A replay thus takes its resume values again,
            # and leaves none for an interrupt within the tool to mistake for its answer.
            while self._pause:
                seen = await look(proposal)
                proposal = replace(proposal, arguments=seen["arguments"])
                if not seen["hold_id"]:
                    break
                interrupt({"holdpoint": seen})
            while True:
                try:
                    attempt = Attempt(client, proposal, self._holdpoint._wait)
                    outcome = await attempt.run(run, Codec(_record, partial(_restore, request)))
                    reply: Reply = _with_note(outcome.value, outcome.call.edit_note)
                    return reply
                except Failed as error:
                    if not str(error).startswith(f"{GraphInterrupt.__name__}:"):
                        raise
                    # The tool paused itself, and now starts again from the top. That needs leave again.
                    proposal = replace(proposal, key=key_of(proposal.key))
        except CallError as error:
            return _message(request, str(error), "error")

    def _proposal(self, request: ToolCallRequest, tool: BaseTool) -> Proposal:
        arguments, schema = model_arguments(request.tool_call["args"]), tool.tool_call_schema
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            arguments = with_defaults(arguments, schema)
            schema = closed(schema.model_json_schema(), arguments)
        # A task's id stays the same in a replay, and in nothing else. The model's call id may repeat.
        step = request.runtime.execution_info
        return self._holdpoint.proposal(
            tool.name,
            arguments,
            key=key_of(step.thread_id, step.task_id, request.tool_call["id"]) if step else None,
            description=tool.description,
            schema=schema if isinstance(schema, dict) else None,
            session=str(step.thread_id) if step and step.thread_id else None,
        )


async def _look(client: AsyncClient, proposal: Proposal) -> Json:
    seen = {"tool": proposal.tool, "arguments": proposal.arguments, "hold_id": None}
    # The attempt that follows is refused too, and tells the model.
    with suppress(Refused):
        call = await propose(client, proposal)
        return seen | {"call_id": call.id, "hold_id": call.hold_id if call.awaits_person else None}
    return seen


def _message(
    request: ToolCallRequest, content: Any, status: Literal["success", "error"], artifact: object = None
) -> ToolMessage:
    call = request.tool_call
    return ToolMessage(content, tool_call_id=call["id"], name=call["name"], status=status, artifact=artifact)


def _record(reply: Reply) -> Result:
    if not isinstance(reply, ToolMessage):
        raise TypeError("the tool returned a command")
    if reply.status == "error":
        return {"error": as_text(reply.content)}
    if isinstance(reply.content, str) and reply.artifact is None:
        return {"value": reply.content}
    message = {"content": to_json(reply.content)}
    with suppress(TypeError):
        message["artifact"] = to_json(reply.artifact)
    return {"value": {"langchain_message": message}}


def _restore(request: ToolCallRequest, value: object) -> Reply:
    match value:
        case {"langchain_message": {"content": content, **rest}}:
            return _message(request, content, "success", rest.get("artifact"))
    return _message(request, as_text(value), "success")


def _with_note(reply: Any, note: str | None) -> Any:
    """Adds it to the tool's message, which a command may hold."""
    match reply:
        case _ if note is None:
            return reply
        case ToolMessage(content=str(text)):
            return reply.model_copy(update={"content": f"{text}\n\n{note}"})
        case ToolMessage(content=blocks):
            return reply.model_copy(update={"content": [*blocks, {"type": "text", "text": note}]})
        case Command(update=dict(update)) if isinstance(update.get("messages"), list):
            messages = [*update["messages"][:-1], *_with_note(update["messages"][-1:], note)]
            return replace(reply, update=update | {"messages": messages})
        case list():
            return [_with_note(each, note) for each in reply]
    return reply
