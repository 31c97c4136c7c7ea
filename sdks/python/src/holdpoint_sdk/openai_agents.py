"""A wrapper for the function tools of the OpenAI Agents SDK."""

import copy
import json
from collections.abc import Callable
from typing import Any

from agents import FunctionTool, ItemHelpers, RunContextWrapper, ToolOutputText
from agents.function_schema import function_schema
from agents.tool import maybe_invoke_function_tool_failure_error_function as format_failure
from agents.tool import set_function_tool_failure_error_function as set_failure_formatter
from agents.tool_context import ToolContext
from pydantic import BaseModel

from holdpoint_sdk._attempt import Codec, record_value
from holdpoint_sdk._calls import Json, Proposal, Result, key_of
from holdpoint_sdk._errors import CallError
from holdpoint_sdk._holdpoint import Holdpoint
from holdpoint_sdk._values import (
    as_text,
    check_names,
    closed,
    invalid_arguments,
    model_arguments,
    to_json,
    with_defaults,
)

__all__ = ["gate"]


def gate(
    holdpoint: Holdpoint, tool: FunctionTool, *, run_id: Callable[[ToolContext[Any]], str] | None = None
) -> FunctionTool:
    """A copy of `tool` that runs only when Holdpoint gives leave.

    The framework has no id for a run, and a model's call ids may repeat, so each call counts as new.
    If you resume stored runs, give a `run_id` that no other run has. A call that is resumed twice then
    runs once.
    """
    model = _parameters(tool)

    def proposal(context: ToolContext[Any], text: str) -> Proposal:
        try:
            arguments = model_arguments(json.loads(text or "{}"))
        except (ValueError, RecursionError) as error:
            raise invalid_arguments(error) from error
        schema = tool.params_json_schema
        if model:
            arguments = with_defaults(arguments, model)
            schema = closed(schema, arguments)
        # An agent that is used as a tool has call ids of its own, so the count of requests is needed too.
        key = run_id and key_of(run_id(context), context.usage.requests, tool.name, context.tool_call_id)
        return holdpoint.proposal(
            tool.qualified_name,
            arguments,
            key=key,
            description=tool.description,
            schema=schema,
            session=context.run_config.group_id if context.run_config else None,
        )

    async def invoke(context: ToolContext[Any], text: str) -> Any:
        failures: list[Exception] = []

        # The framework turns an exception into text, which would be recorded as a success.
        async def note_failure(context: RunContextWrapper[Any], error: Exception) -> str:
            failures.append(error)
            if (told := await format_failure(function_tool=tool, context=context, error=error)) is None:
                raise error
            return told

        async def run(approved: Json) -> Any:
            if model:
                check_names(model, proposed.arguments, approved)
            context.tool_arguments = json.dumps(approved)
            watched = set_failure_formatter(copy.copy(tool), note_failure)
            output = await watched.on_invoke_tool(context, context.tool_arguments)
            return output if tool.output_json_schema is None else as_text(to_json(output))

        def record(output: object) -> Result:
            return {"error": str(output)} if failures else record_value(output)

        try:
            proposed = proposal(context, text)
            outcome = await holdpoint._arun(proposed, run, Codec(record))
        except CallError as error:
            return str(error)
        note = outcome.call.edit_note
        return _with_note(context, outcome.value, note) if note else outcome.value

    gated = copy.copy(tool)
    gated.on_invoke_tool = invoke
    # A refusal or a note of an edit would not fit the tool's output schema.
    gated.output_json_schema = gated._output_type_adapter = None
    return gated


def _parameters(tool: FunctionTool) -> type[BaseModel] | None:
    """Only a tool that was made from a function has defaults."""
    if (function := getattr(tool, "__wrapped__", None)) is None:
        return None
    described = function_schema(
        function, name_override=tool.name, use_docstring_info=False, strict_json_schema=False
    )
    return described.params_pydantic_model


def _with_note(context: ToolContext[Any], output: Any, note: str) -> Any:
    sent = ItemHelpers.tool_call_output_item(context.tool_call, output) if context.tool_call else None
    if sent is None or isinstance(sent["output"], str):
        return f"{sent['output'] if sent else output}\n\n{note}"
    return [*(output if isinstance(output, list | tuple) else [output]), ToolOutputText(text=note)]
