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
from pydantic import BaseModel

from holdpoint_sdk._attempt import Codec, log, record_value
from holdpoint_sdk._calls import Json, Proposal, Result, edit_note, key_of
from holdpoint_sdk._errors import CallError, HoldpointError, UnfitArguments
from holdpoint_sdk._holdpoint import Holdpoint
from holdpoint_sdk._values import as_text, check_names, closed, is_plain, model_arguments, same, to_json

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
            if not same(approved, proposal.arguments):
                _check_edit(context, proposal.arguments, approved)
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
        tool = context.function
        arguments = model_arguments(_arguments(context))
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


def _arguments(context: FunctionInvocationContext) -> Json:
    given = context.arguments
    given = given.model_dump(exclude_unset=True) if isinstance(given, BaseModel) else given
    return _defaults(context.function) | dict(given)


def _defaults(tool: FunctionTool) -> Json:
    """The framework passes only what the model set, so the function's own defaults apply."""
    defaults, properties = {}, tool.parameters().get("properties", {})
    for name, parameter in inspect.signature(tool.func).parameters.items() if tool.func else ():
        if name not in properties or parameter.default is parameter.empty:
            continue
        # The default of `memo: str = None` is off the function's own schema.
        if parameter.default is not None or "type" not in properties[name]:
            with suppress(TypeError):
                to_json(parameter.default)
                defaults[name] = parameter.default
    return defaults


def _check_edit(context: FunctionInvocationContext, proposed: Json, edit: Json) -> None:
    """The whole edit is parsed, so a validator or a masked secret could spoil even what it left alone."""
    if (model := context.function.input_model) is None:
        return
    check_names(model, proposed, edit)
    parsed = model.model_validate(edit).model_dump(exclude_unset=True)
    for name, value in parsed.items():
        if name in edit and not same(to_json(value), edit[name]):
            raise UnfitArguments(f"parsing `{name}` again would change it")
    again = model.model_validate(proposed)
    for name, original in _arguments(context).items():
        forms = (getattr(again, name, None), again.model_dump(exclude_unset=True).get(name))
        if not is_plain(original) and original not in forms:
            raise UnfitArguments(f"`{name}` is not the same after a trip through JSON")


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
