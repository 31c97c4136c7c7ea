"""The gate for a program's own functions."""

import functools
import inspect
import re
from collections.abc import Awaitable, Callable, Collection
from typing import Any, ParamSpec, TypeVar, overload

from holdpoint_sdk._attempt import Attempt, Codec
from holdpoint_sdk._calls import Json, Outcome, Proposal, key_of, new_key
from holdpoint_sdk._client import AsyncClient, BlockingClient, finish
from holdpoint_sdk._signature import Signature
from holdpoint_sdk._values import to_json

P = ParamSpec("P")
T = TypeVar("T")


class Holdpoint:
    """Runs a function only when Holdpoint gives leave. Rules know the function as `LABEL/NAME`.

    url, api_key: by default HOLDPOINT_URL, and HOLDPOINT_API_KEY_FILE or HOLDPOINT_API_KEY.
    agent: what rules see as `agent`. By default it is the key's principal.
    wait: the seconds to wait for a person before withdrawing a call. By default there is no limit.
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
        self._label, self._agent, self._wait, self._timeout = label, agent, wait, timeout
        self._async = AsyncClient(url, api_key, retry_for=retry_for)
        self._blocking = BlockingClient(url, api_key, retry_for=retry_for)

    @overload
    def gate(self, function: Callable[P, T], /) -> Callable[P, T]: ...

    @overload
    def gate(
        self, /, *, name: str | None = None, key: Callable[..., str] | None = None, hide: Collection[str] = ()
    ) -> Callable[[Callable[P, T]], Callable[P, T]]: ...

    def gate(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        key: Callable[..., str] | None = None,
        hide: Collection[str] = (),
    ) -> Callable[..., Any]:
        """Decorates a function, async or not. A call that gives no value raises a `CallError`.

        name: replaces the function's own name.
        key: gets the function's arguments. Calls with the same key run once, and share the result.
        hide: parameters that are not sent to Holdpoint, such as a connection. `self` never is.
        """
        if function is None:
            return functools.partial(self.gate, name=name, key=key, hide=hide)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator cannot be gated, since it runs after its call has returned")
        signature, tool = Signature(function, hide), name or function.__name__
        codec: Codec[Any] = Codec(restore=signature.restore)

        def prepare(*args: object, **kwargs: object) -> tuple[Proposal, Callable[[Json], Any]]:
            bound = signature.bind(*args, **kwargs)
            shown = signature.show(bound)

            def call(approved: Json) -> Any:
                signature.apply(bound, approved)
                return function(*bound.args, **bound.kwargs)

            own_key = None if key is None else key_of(self._label, tool, _checked(key(*args, **kwargs)))
            about: Json = {"description": inspect.getdoc(function), "schema": signature.schema(shown)}
            return self.proposal(tool, shown, key=own_key, **about), call

        def gated(*args: object, **kwargs: object) -> Any:
            return self._run(*prepare(*args, **kwargs), codec).value

        async def gated_async(*args: object, **kwargs: object) -> Any:
            return (await self._arun(*prepare(*args, **kwargs), codec)).value

        return functools.wraps(function)(gated_async if inspect.iscoroutinefunction(function) else gated)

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
            timeout=self._timeout,
        )

    def run(self, proposal: Proposal, function: Callable[[Json], T]) -> Outcome[T]:
        """Waits for leave, passes the approved arguments to `function`, and reports its result."""
        return self._run(proposal, function, Codec())

    async def arun(self, proposal: Proposal, function: Callable[[Json], Awaitable[T]]) -> Outcome[T]:
        """Like `run`. Cancelling it while it waits withdraws the call."""
        return await self._arun(proposal, function, Codec())

    def _run(self, proposal: Proposal, function: Callable[[Json], T], codec: Codec[T]) -> Outcome[T]:
        async def call(arguments: Json) -> T:
            return function(arguments)

        return finish(Attempt(self._blocking, proposal, self._wait).run(call, codec))

    async def _arun(
        self, proposal: Proposal, function: Callable[[Json], Awaitable[T]], codec: Codec[T]
    ) -> Outcome[T]:
        return await Attempt(self._async, proposal, self._wait).run(function, codec)


def _checked(key: object) -> str:
    """A `key` function that forgot to return would make all calls one."""
    if not isinstance(key, str) or not key:
        raise TypeError(f"`key` must return a string that is not empty, not {key!r}")
    return key
