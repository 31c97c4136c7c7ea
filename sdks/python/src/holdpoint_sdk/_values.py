"""Python values as the JSON that a reviewer is shown."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from typing import Any

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import to_jsonable_python

from holdpoint_sdk._calls import Json
from holdpoint_sdk._errors import Refused, UnfitArguments


def to_json(value: object) -> Any:
    """A copy made of JSON's types. Raises `TypeError` if there is none."""
    match value:
        case float() if not math.isfinite(value):
            raise TypeError(f"{value} is not a JSON number")
        case _ if value is None or type(value) in (bool, int, float, str):
            return value
        case Mapping():
            names = to_jsonable_python(dict.fromkeys(value))
            if len(names) != len(value):
                raise TypeError("two keys of a mapping are the same in JSON")
            return dict(zip(names, map(to_json, value.values()), strict=True))
        case list() | tuple():
            return [to_json(item) for item in value]
        case Set():
            # A set's own order differs from one process to the next.
            return sorted(map(to_json, value), key=canonical)
        case Iterator():
            raise TypeError(f"reading a {type(value).__name__} would use it up")
    try:
        return json.loads(json.dumps(to_jsonable_python(value), allow_nan=False))
    except ValueError as error:
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON") from error


def canonical(value: object) -> str:
    """For comparisons, in which Python would take `True` for `1`."""
    return json.dumps(value, sort_keys=True)


def same(one: Any, other: Any) -> bool:
    """Whether two JSON values are equal. 30 is 30.0, but `True` is not 1."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def parts(value: object, path: str = "") -> Iterator[tuple[str, object]]:
    """A value and all that its lists and dicts hold, each with its path."""
    yield path, value
    if isinstance(value, dict | list):
        for name, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts(part, f"{path}.{name}" if path else str(name))


def is_plain(value: object) -> bool:
    """Whether it is made of JSON's types alone, so that its JSON leaves nothing out."""
    types = (type(None), bool, int, float, str, list, dict)
    return all(type(part) in types for _, part in parts(value)) and to_json(value) == value


def scrub(text: str, hidden: object) -> str:
    """Takes the strings in `hidden` out of the text, also where `repr` or JSON has escaped them."""
    forms = {form for it in _strings(hidden) if it for form in (it, repr(it)[1:-1], json.dumps(it)[1:-1])}
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return re.sub(pattern, "[hidden]", text) if forms else text


def _strings(value: object, depth: int = 5) -> Iterator[str]:
    """The depth is limited, since a hidden value may contain itself."""
    if isinstance(value, str | SecretStr):
        yield value if isinstance(value, str) else value.get_secret_value()
    elif depth and isinstance(value, dict | list | tuple | set | frozenset):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part, depth - 1)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def model_arguments(arguments: object) -> Json:
    """What a model sent as a tool's arguments, as JSON."""
    try:
        if isinstance(shown := to_json(arguments), dict):
            return shown
        raise TypeError("they are not an object")
    except (TypeError, RecursionError) as error:
        raise invalid_arguments(error) from error


def invalid_arguments(cause: object) -> Refused:
    return Refused(f"The call did not run, because its arguments are invalid: {cause}")


def with_defaults(given: Json, model: type[BaseModel]) -> Json:
    """Adds the defaults that `model` would add.

    What was given stays as it is, since the tool parses it again and a validator must not apply twice.
    """
    try:
        parsed = model.model_validate(given)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise invalid_arguments("; ".join(faults)) from error
    complete = given
    for name, field in model.model_fields.items():
        value, key = getattr(parsed, name), field.alias or name
        # A default that JSON cannot carry, such as a secret, is left for the tool to add.
        with suppress(TypeError, ValueError):
            dumped = to_json(value)
            filled = complete | {key: _fill(given[key], dumped) if key in given else dumped}
            if filled != complete and getattr(model.model_validate(filled), name) == value:
                complete = filled
    return complete


def _fill(given: Any, dumped: Any) -> Any:
    if isinstance(given, dict) and isinstance(dumped, dict):
        return dumped | {key: _fill(value, dumped.get(key)) for key, value in given.items()}
    if isinstance(given, list) and isinstance(dumped, list) and len(given) == len(dumped):
        return list(map(_fill, given, dumped))
    return given


def check_names(model: type[BaseModel], proposed: Json, approved: Json) -> None:
    """Refuses an edit that, at any depth, adds a name that `model` ignores or brings back a default."""

    def unmatched(given: Json) -> set[str]:
        parsed = to_jsonable_python(model.model_validate(given), serialize_unknown=True)
        return dict(parts(given)).keys() ^ dict(parts(parsed)).keys()

    if same(proposed, approved):
        return
    try:
        names = unmatched(approved) - unmatched(proposed)
    except ValueError as error:
        raise UnfitArguments(str(error)) from error
    if names:
        raise UnfitArguments(f"parsing would drop or add {sorted(names)}")


def closed(schema: Json, arguments: Json) -> Json:
    """A schema under which an edit can neither add a name that is ignored, nor bring back a default."""
    if "properties" not in schema:
        return schema
    shown = [name for name in arguments if name in schema["properties"]]
    required = list(dict.fromkeys([*schema.get("required", []), *shown]))
    return {"additionalProperties": False, **schema, "required": required}
