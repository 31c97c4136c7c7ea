"""A function's parameters as one JSON object, and back."""

import functools
import inspect
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from inspect import BoundArguments, Parameter
from types import SimpleNamespace
from typing import Any, get_type_hints

from pydantic import InstanceOf, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from holdpoint_sdk._calls import Json
from holdpoint_sdk._errors import UnfitArguments
from holdpoint_sdk._values import is_plain, same, to_json


def innermost(function: Callable[..., object]) -> Callable[..., object]:
    """The function under all decorators and partials."""
    function = inspect.unwrap(function)
    return innermost(function.func) if isinstance(function, functools.partial) else function


class Signature:
    def __init__(self, function: Callable[..., object], hide: Collection[str]) -> None:
        self._function = function
        self._signature = inspect.signature(function)
        names = list(self._signature.parameters)
        if unknown := set(hide) - set(names):
            raise TypeError(f"`hide` names {sorted(unknown)}, which {function!r} does not take")
        hidden = {*hide, *{"self", "cls"}.intersection(names[:1])}
        self._shown = [name for name in names if name not in hidden]

    def bind(self, *args: object, **kwargs: object) -> BoundArguments:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def show(self, bound: BoundArguments) -> Json:
        shown = {}
        for name in self._shown:
            try:
                shown[name] = to_json(bound.arguments[name])
            except (TypeError, ValueError, RecursionError) as error:
                remedy = f"If it need not be reviewed, pass hide=[{name!r}]"
                raise TypeError(f"`{name}` cannot be shown to a reviewer: {error}. {remedy}") from error
        return shown

    def hidden(self, bound: BoundArguments) -> list[object]:
        return [value for name, value in bound.arguments.items() if name not in self._shown]

    def schema(self, shown: Json) -> Json:
        """Lets Holdpoint reject an edit of the wrong shape while the reviewer can still correct it."""
        schemas, definitions = self._schemas
        # Python does not enforce annotations, so what the caller passed always fits.
        properties = {
            name: {"anyOf": [schemas[name], {"const": value}]}
            if self._is_off_type(name, value)
            else schemas[name]
            for name, value in shown.items()
        }
        closed = {"required": self._shown, "additionalProperties": False}
        return {"type": "object", "properties": properties, **closed, **definitions}

    def apply(self, bound: BoundArguments, approved: Json) -> BoundArguments:
        """Replaces each argument that differs from the approved one, by an edit or by changing meanwhile."""
        if set(approved) != set(self._shown):
            raise UnfitArguments(f"it takes {self._shown}, not {list(approved)}")
        for name, value in approved.items():
            try:
                if not same(to_json(bound.arguments[name]), value):
                    parsed = self._parser(name, bound.arguments[name]).validate_json(json.dumps(value))
                    if not same(to_json(parsed), value):
                        raise ValueError(f"parsing would change it to {json.dumps(to_json(parsed))}")
                    bound.arguments[name] = parsed
            except (TypeError, ValueError) as error:
                raise UnfitArguments(f"`{name}`: {error}") from error
        return bound

    def restore(self, value: object) -> Any:
        annotation = self._signature.return_annotation
        # A reviewer who confirms that the call worked has to give some value.
        if annotation in (None, "None"):
            return None
        return self._adapter(annotation).validate_json(json.dumps(value))

    def _parser(self, name: str, original: object) -> TypeAdapter[Any]:
        """One that can make the original from its JSON. Any other would lose what the reviewer never saw."""
        if is_plain(original):
            return self._adapters[name]
        for adapter in (self._adapters[name], self._adapter(type(original))):
            with suppress(TypeError, ValueError):
                again = adapter.validate_json(json.dumps(to_json(original)))
                if type(again) is type(original) and again == original:
                    return adapter
        raise ValueError("it cannot be changed, since it is not the same after a trip through JSON")

    def _is_off_type(self, name: str, value: object) -> bool:
        try:
            self._adapters[name].validate_json(json.dumps(value), strict=True)
        except ValueError:
            return True
        return False

    # Worked out at the first call, when the names in the annotations have been defined.
    @functools.cached_property
    def _adapters(self) -> dict[str, TypeAdapter[Any]]:
        parameters = self._signature.parameters
        return {
            name: self._adapter(parameters[name].annotation, parameters[name].kind) for name in self._shown
        }

    @functools.cached_property
    def _schemas(self) -> tuple[Json, Json]:
        inputs = [(name, "validation", adapter) for name, adapter in self._adapters.items()]
        schemas, definitions = TypeAdapter.json_schemas(inputs, schema_generator=_AnyIfUnknown)  # type: ignore[arg-type]
        return {name: schema for (name, _), schema in schemas.items()}, definitions

    def _adapter(self, annotation: Any, kind: object = None) -> TypeAdapter[Any]:
        try:
            hint: Any = Any if annotation is Parameter.empty else self._resolve(annotation)
            if kind is Parameter.VAR_POSITIONAL:
                hint = tuple[hint, ...]
            elif kind is Parameter.VAR_KEYWORD:
                hint = dict[str, hint]
            return TypeAdapter(hint)
        except (NameError, PydanticUserError):
            # JSON cannot make such a value, so no edit or recorded result fits.
            return TypeAdapter(InstanceOf[_Unreadable])

    def _resolve(self, annotation: Any) -> Any:
        holder = SimpleNamespace(__annotations__={"it": annotation})
        names = getattr(innermost(self._function), "__globals__", {})
        return get_type_hints(holder, names, include_extras=True)["it"]


class _Unreadable:
    pass


class _AnyIfUnknown(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> Json:
        return {}
