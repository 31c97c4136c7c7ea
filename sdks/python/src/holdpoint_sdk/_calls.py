"""What is sent to the calls API, and what comes back."""

import hashlib
import json
import uuid
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NotRequired, TypeVar

from pydantic import BaseModel, ConfigDict
from typing_extensions import TypedDict

Json = dict[str, Any]
T = TypeVar("T")


class Result(TypedDict):
    """Has either a `value` or an `error`."""

    value: NotRequired[Any]
    error: NotRequired[str]


class Call(BaseModel):
    """A call as Holdpoint has stored it. The function may run only if `claimed` is true."""

    model_config = ConfigDict(strict=True, frozen=True)

    id: str
    status: Literal["waiting", "ready", "running", "done", "refused", "unknown"]
    tool: str
    arguments: Json
    edited: bool
    claimed: bool
    hold_id: str | None
    reason: str | None
    result: Result | None

    @property
    def awaits_person(self) -> bool:
        return self.status == "waiting" or (self.status == "unknown" and self.hold_id is not None)

    @property
    def edit_note(self) -> str | None:
        """Tells a model that its arguments were replaced, if they were."""
        return edit_note(self.arguments) if self.edited else None


def edit_note(arguments: Json) -> str:
    return f"A reviewer changed this call's arguments to {json.dumps(arguments, ensure_ascii=False)}"


class MadeKey(str):
    """A key that the user did not choose. Only its call is withdrawn, since that spends a key for good."""


def new_key() -> str:
    return MadeKey(uuid.uuid4().hex)


def key_of(*parts: object) -> str:
    """A key of fixed length, however long the ids are that a model chose."""
    return MadeKey(hashlib.sha256(json.dumps(parts).encode()).hexdigest())


@dataclass(frozen=True)
class Proposal:
    """The body of `POST /api/v1/calls`. Proposals with the same `key` are one call."""

    tool: str
    arguments: Json
    key: str = field(default_factory=new_key)
    description: str | None = None
    schema: Json | None = None
    agent: str | None = None
    session: str | None = None
    context: Json | None = None
    timeout: str | None = None
    preview: Any = None


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A call that has a value."""

    value: T
    call: Call
    ran: bool
    """False if the value is an earlier attempt's, or a reviewer's substitute."""
    recorded: bool = True
    """False if the function ran, and Holdpoint could not be told."""
