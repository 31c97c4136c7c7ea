"""Middleware for Microsoft Agent Framework."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from agent_framework import (
    Content,
    FunctionInvocationContext,
    FunctionMiddleware,
    FunctionTool,
    MiddlewareFailure,
)
from agent_framework.exceptions import MiddlewareException, UserInputRequiredException
from pydantic import BaseModel, SecretStr

from holdpoint_sdk._attempt import Codec, UnfitArguments, log, record_value
from holdpoint_sdk._calls import Json, Proposal, Result, edit_note, key_of
from holdpoint_sdk._errors import CallError, HoldpointError
from holdpoint_sdk._holdpoint import Holdpoint
from holdpoint_sdk._values import as_text, canonical, closed, model_arguments, to_json

__all__ = ["HoldpointMiddleware"]


class HoldpointMiddleware(FunctionMiddleware):
    """Gates every function. Put it last, so that no other middleware changes a call after its approval."""

    def __init__(self, holdpoint: Holdpoint) -> None:
        self._holdpoint = holdpoint

    async def process(
        self, context: FunctionInvocationContext, call_next: Callable[[], Awaitable[None]]
    ) -> None:
        edit: Json | None = None

        async def run(approved: Json) -> Any:
            nonlocal edit
            # The framework has parsed the arguments, and would parse any replacement again.
            if canonical(approved) != canonical(proposal.arguments):
                _check_edit(context.function, proposal.arguments, approved)
                context.arguments = edit = approved
            await call_next()
            return context.result

        try:
            proposal = self._proposal(context)
            outcome = await self._holdpoint._arun(proposal, run, Codec(_record, _restore))
        except CallError as error:
            context.result = f"Error: {error}"
        except HoldpointError as error:
            # Any other exception would reach the model as a bare "Function failed", and the run would go on.
            raise MiddlewareFailure(str(error)) from error
        except (MiddlewareException, UserInputRequiredException):
            raise
        except Exception as error:
            if edit is None:
                raise
            # The framework's own report would not say which arguments failed.
            log.warning("%s failed with %s", context.function.name, type(error).__name__)
            context.result = f"Error: Function failed.\n\n{edit_note(edit)}"
        else:
            context.result = outcome.value
            if note := outcome.call.edit_note:
                context.result = [*_as_contents(outcome.value), Content.from_text(note)]

    def _proposal(self, context: FunctionInvocationContext) -> Proposal:
        tool, given = context.function, context.arguments
        given = given.model_dump(exclude_unset=True) if isinstance(given, BaseModel) else given
        arguments = _defaults(tool) | model_arguments(given)
        session = context.session.session_id if context.session else None
        # The framework makes such an id for each call. Any other comes from the model, and may repeat.
        occurrence = str(context.metadata.get("function_call_occurrence_id"))
        return self._holdpoint.proposal(
            tool.name,
            arguments,
            key=key_of(session, occurrence) if occurrence.startswith("af-call-") else None,
            description=tool.description,
            schema=closed(tool.parameters(), arguments) if tool.input_model else tool.parameters(),
            session=session,
        )


def _defaults(tool: FunctionTool) -> Json:
    """The framework passes only what the model set, so the function's own defaults apply."""
    defaults, properties = {}, tool.parameters().get("properties", {})
    for name, parameter in inspect.signature(tool.func).parameters.items() if tool.func else ():
        if name not in properties or parameter.default is parameter.empty:
            continue
        # The default of `memo: str = None` is off the function's own schema.
        if parameter.default is not None or "type" not in properties[name]:
            with suppress(TypeError):
                defaults[name] = to_json(parameter.default)
    return defaults


def _check_edit(tool: FunctionTool, proposed: Json, edit: Json) -> None:
    """A validator that converts a value, or a masked secret, would spoil what the edit left alone."""
    if tool.input_model is None:
        return
    try:
        parsed = tool.input_model.model_validate(edit).model_dump(exclude_unset=True)
    except ValueError as error:
        raise UnfitArguments(str(error)) from error
    for name, value in parsed.items():
        is_kept = name in proposed and edit.get(name) == proposed[name]
        if is_kept and (isinstance(value, SecretStr) or to_json(value) != proposed[name]):
            raise UnfitArguments(f"parsing `{name}` again would change it")


def _as_contents(result: object) -> list[Content]:
    if isinstance(result, list) and all(isinstance(item, Content) for item in result):
        return result
    return [Content.from_text(str(result))]


def _record(result: object) -> Result:
    match _as_contents(result):
        case [Content(type="text", text=text)]:
            return {"value": text}
        case contents:
            return record_value({"agent_framework_contents": [item.to_dict() for item in contents]})


def _restore(value: object) -> list[Content]:
    match value:
        case {"agent_framework_contents": list(contents)}:
            return [Content.from_dict(item) for item in contents]
    return [Content.from_text(as_text(value))]
