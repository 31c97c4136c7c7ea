"""The gate for a program's own functions."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar, overload

from holdpoint_sdk._attempt import Attempt, Codec
from holdpoint_sdk._calls import Json, Outcome, Proposal, key_of, new_key
from holdpoint_sdk._client import AsyncClient, BlockingClient, as_async, finish, seconds
from holdpoint_sdk._signature import Signature, innermost
from holdpoint_sdk._values import to_json

P = ParamSpec("P")
T = TypeVar("T")


class Holdpoint:
    """Runs a function only when Holdpoint gives leave. Rules know the function as `LABEL/NAME`.

    url, api_key: by default HOLDPOINT_URL, and HOLDPOINT_API_KEY_FILE or HOLDPOINT_API_KEY.
    agent: what rules see as `agent`. By default it is the key's principal.
    wait: the seconds to wait for a person before giving up. By default there is no limit.
    timeout: how long a function may run before its outcome counts as unknown, such as "30m".
    retry_for: the seconds for which a request is repeated while Holdpoint is unavailable.
    """

    def __init__(
        self,
        label: str,
        *,
        url: str | None = None,
        api_key: str | None = None,
        agent: str | None = None,
        wait: float | None = None,
        timeout: str | None = None,
        retry_for: float = 60,
    ) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", label):
            raise ValueError("a label has 1 to 64 letters, digits, dots, hyphens and underscores")
        self._label, self._agent, self._timeout = label, agent, timeout
        self._wait = None if wait is None else seconds("wait", wait)
        self._async = AsyncClient(url, api_key, retry_for=retry_for)
        self._blocking = BlockingClient(url, api_key, retry_for=retry_for)

    @overload
    def gate(self, function: Callable[P, T], /) -> Callable[P, T]: ...

    @overload
    def gate(
        self,
        /,
        *,
        name: str | None = None,
        key: Callable[..., str] | None = None,
        hide: Collection[str] = (),
        preview: Callable[..., object] | None = None,
    ) -> Callable[[Callable[P, T]], Callable[P, T]]: ...

    def gate(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        key: Callable[..., str] | None = None,
        hide: Collection[str] = (),
        preview: Callable[..., object] | None = None,
    ) -> Callable[..., Any]:
        """Decorates a function, async or not. A call that gives no value raises a `CallError`.

        name: replaces the function's own name.
        key: gets the function's arguments. Calls with the same key run once, and share the result.
            It must name whatever is hidden, `self` included, that makes one call differ from another.
        hide: parameters that are not sent to Holdpoint, such as a connection. `self` never is.
            Results and error text are stored. Hidden strings are taken out of error text only.
        preview: gets the function's arguments before every call, and says what it would do. It must
            change nothing. It may be async if the function is.
        """
        if function is None:
            return functools.partial(self.gate, name=name, key=key, hide=hide, preview=preview)
        is_async = _is_async(function)
        if not (tool := name or getattr(function, "__name__", None)):
            raise TypeError(f"a {type(function).__name__} has no name of its own, so pass `name=`")
        if preview and _is_async(preview) and not is_async:
            raise TypeError("only an async function can have an async `preview`")
        signature = Signature(function, hide)

        def prepare(*args: object, **kwargs: object) -> tuple[Proposal, Callable[[Json], Any], Codec[Any]]:
            bound = signature.bind(*args, **kwargs)
            shown = signature.show(bound)

            def call(approved: Json) -> Any:
                signature.apply(bound, approved)
                return function(*bound.args, **bound.kwargs)

            own_key = None if key is None else _user_key(self._label, tool, key(*args, **kwargs))
            described = function.func if isinstance(function, functools.partial) else function
            about: Json = {"description": inspect.getdoc(described), "schema": signature.schema(shown)}
            codec: Codec[Any] = Codec(restore=signature.restore, hidden=signature.hidden(bound))
            return self.proposal(tool, shown, key=own_key, **about), call, codec

        def gated(*args: object, **kwargs: object) -> Any:
            proposal, call, codec = prepare(*args, **kwargs)
            if preview:
                try:
                    seen = to_json(preview(*args, **kwargs))
                except Exception as error:
                    seen = _failed_preview(error)
                proposal = replace(proposal, preview=seen)
            return self._run(proposal, call, codec).value

        async def gated_async(*args: object, **kwargs: object) -> Any:
            proposal, call, codec = prepare(*args, **kwargs)
            if preview:
                try:
                    seen = preview(*args, **kwargs)
                    seen = to_json(await seen if inspect.isawaitable(seen) else seen)
                except Exception as error:
                    seen = _failed_preview(error)
                proposal = replace(proposal, preview=seen)
            return (await self._arun(proposal, call, codec)).value

        return functools.wraps(function)(gated_async if is_async else gated)

    def proposal(
        self,
        name: str,
        arguments: Json,
        *,
        key: str | None = None,
        description: str | None = None,
        schema: Json | None = None,
        session: str | None = None,
        context: Json | None = None,
        preview: object = None,
    ) -> Proposal:
        """A call of the tool `LABEL/name`, to pass to `run`. With no `key` it is a new call."""
        return Proposal(
            tool=f"{self._label}/{name}",
            arguments=to_json(arguments),
            key=new_key() if key is None else key,
            description=description or None,
            schema=schema,
            agent=self._agent,
            session=session,
            context=to_json(context),
            preview=to_json(preview),
            timeout=self._timeout,
        )

    def run(self, proposal: Proposal, function: Callable[[Json], T]) -> Outcome[T]:
        """Waits for leave, passes the approved arguments to `function`, and reports its result."""
        return self._run(proposal, function, Codec())

    async def arun(self, proposal: Proposal, function: Callable[[Json], Awaitable[T]]) -> Outcome[T]:
        """Like `run`. Cancelling it while it waits withdraws the call, unless you gave it a key."""
        return await self._arun(proposal, function, Codec())

    def _run(self, proposal: Proposal, function: Callable[[Json], T], codec: Codec[T]) -> Outcome[T]:
        return finish(Attempt(self._blocking, proposal, self._wait).run(as_async(function), codec))

    async def _arun(
        self, proposal: Proposal, function: Callable[[Json], Awaitable[T]], codec: Codec[T]
    ) -> Outcome[T]:
        return await Attempt(self._async, proposal, self._wait).run(function, codec)


def _is_async(function: object) -> bool:
    """Raises for a function that would do its work after it has returned."""
    if not callable(function):
        raise TypeError(f"`gate` takes a function, not {function!r}. To name the tool, pass `name=`")
    outer, inner = ((each, type(each).__call__) for each in (function, innermost(function)))
    if any(inspect.isgeneratorfunction(it) or inspect.isasyncgenfunction(it) for it in outer + inner):
        raise TypeError("a generator cannot be gated, since it runs after its call has returned")
    is_async = any(map(inspect.iscoroutinefunction, outer))
    if not is_async and any(map(inspect.iscoroutinefunction, inner)):
        raise TypeError("an async function is under a wrapper that is not async. Put `gate` below that one")
    return is_async


def _user_key(label: str, tool: str, key: object) -> str:
    # A `key` function that forgot to return would make all calls one.
    if not isinstance(key, str) or not key:
        raise TypeError(f"`key` must return a string that is not empty, not {key!r}")
    # A plain `str` and no `MadeKey`, so that its call is not withdrawn.
    return str(key_of(label, tool, key))


def _failed_preview(error: Exception) -> str:
    """A reviewer may decide without one. The error's text stays here, since it may have a secret."""
    return f"There is no preview: it failed with {type(error).__name__}."
