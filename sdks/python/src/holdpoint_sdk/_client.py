"""The calls API, one method for each route. Every request is safe to repeat, so outages are ridden out."""

import copy
import json
import random
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, Self, TypeVar
from urllib.parse import quote

import anyio
import httpx2
from pydantic import ValidationError

from holdpoint_sdk._calls import Call, Json, Proposal, Result
from holdpoint_sdk._errors import ApiError, Unavailable
from holdpoint_sdk._server import Server

T = TypeVar("T")


class AsyncClient:
    """Each request has its own connection, so there is nothing to close and any event loop may use it.

    `url` and `api_key` default to HOLDPOINT_URL, and HOLDPOINT_API_KEY_FILE or HOLDPOINT_API_KEY.
    A request is repeated for `retry_for` seconds while Holdpoint is unavailable.
    """

    def __init__(self, url: str | None = None, api_key: str | None = None, *, retry_for: float = 60) -> None:
        self._server = Server(url, api_key)
        self._retry_for = seconds("retry_for", retry_for)
        self._reply_timeout = 30.0

    async def propose(self, proposal: Proposal, *, worker: str | None = None) -> Call:
        """With a `worker`, the call is also claimed if it is ready and was not edited."""
        fields = vars(proposal) | {"worker": worker}
        return await self._request("", {name: value for name, value in fields.items() if value is not None})

    async def get(self, call_id: str, *, wait: int = 0) -> Call:
        """Waits up to `wait` seconds for the call to leave `waiting`."""
        return await self._request(_path(call_id, f"?wait={wait}"), None, wait)

    async def claim(self, call_id: str, worker: str) -> Call:
        """Asks for leave to run the call. `worker` must be random for each attempt."""
        return await self._request(_path(call_id, "/claim"), {"worker": worker})

    async def report(self, call_id: str, worker: str, result: Result) -> Call:
        return await self._request(_path(call_id, "/result"), {"worker": worker, **result})

    async def cancel(self, call_id: str) -> Call:
        """Withdraws a call that nobody has claimed."""
        return await self._request(_path(call_id, "/cancel"), {})

    async def _request(self, path: str, body: Json | None, wait: int = 0) -> Call:
        request = {
            "method": "GET" if body is None else "POST",
            "url": f"{self._server.url}/api/v1/calls{path}",
            "content": None if body is None else json.dumps(body, allow_nan=False),
            "timeout": wait + self._reply_timeout,
        }
        deadline, delays = time.monotonic() + self._retry_for, backoff()
        while True:
            try:
                reply = await self._send(request)
            except httpx2.RequestError as error:
                cause = repr(error)
            else:
                is_too_fast = reply.status_code == 429 and _error_in(reply).code == "rate_limit_exceeded"
                if not (reply.is_server_error or is_too_fast):
                    return _read(reply)
                cause = str(_error_in(reply))
            if (left := deadline - time.monotonic()) <= 0:
                raise Unavailable(f"Holdpoint at {self._server.url} is unavailable: {cause}")
            await self._sleep(min(next(delays), left))

    def _within(self, seconds: float) -> Self:
        """A client that stops retrying after that long at the latest."""
        hurried = copy.copy(self)
        hurried._retry_for = min(self._retry_for, seconds)
        return hurried

    @contextmanager
    def _last_try(self) -> Iterator[Self]:
        """A client for a caller that is leaving: it outlasts the cancellation, but only briefly."""
        hurried = self._within(0)
        hurried._reply_timeout = 3
        with self._shield():
            yield hurried

    async def _send(self, request: dict[str, Any]) -> httpx2.Response:
        async with httpx2.AsyncClient(**self._server.http_options()) as http:
            return await http.request(**request)

    async def _sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)

    def _shield(self) -> AbstractContextManager[object]:
        return anyio.CancelScope(shield=True)


class BlockingClient(AsyncClient):
    """Its coroutines block and never suspend, so that `finish` can run the same code with no event loop."""

    async def _send(self, request: dict[str, Any]) -> httpx2.Response:
        with httpx2.Client(**self._server.http_options()) as http:
            return http.request(**request)

    async def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def _shield(self) -> AbstractContextManager[object]:
        return nullcontext()


class Client:
    """`AsyncClient` for code that is not async."""

    def __init__(self, url: str | None = None, api_key: str | None = None, *, retry_for: float = 60) -> None:
        self._client = BlockingClient(url, api_key, retry_for=retry_for)

    def propose(self, proposal: Proposal, *, worker: str | None = None) -> Call:
        return finish(self._client.propose(proposal, worker=worker))

    def get(self, call_id: str, *, wait: int = 0) -> Call:
        return finish(self._client.get(call_id, wait=wait))

    def claim(self, call_id: str, worker: str) -> Call:
        return finish(self._client.claim(call_id, worker))

    def report(self, call_id: str, worker: str, result: Result) -> Call:
        return finish(self._client.report(call_id, worker, result))

    def cancel(self, call_id: str) -> Call:
        return finish(self._client.cancel(call_id))


class StoppedIteration(Exception):
    """Carries a `StopIteration` through coroutines, which would turn it into a `RuntimeError`."""


def as_async(function: Callable[[Any], T]) -> Callable[[Any], Awaitable[T]]:
    """Lets a coroutine that `finish` runs call a blocking function."""

    async def call(argument: object) -> T:
        try:
            return function(argument)
        except StopIteration as stop:
            raise StoppedIteration(*stop.args) from stop

    return call


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        value: T = stop.value
        return value
    except StoppedIteration as carrier:
        raise carrier.__cause__ or carrier from None
    raise RuntimeError("a blocking call tried to suspend")


def seconds(option: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
        raise ValueError(f"`{option}` must be a number of seconds, 0 or more, not {value!r}")
    return value


def backoff() -> Iterator[float]:
    """Seconds to sleep. They vary, so that those who waited for a restart do not all return at once."""
    delay = 0.05
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 2, 2)


def _path(call_id: str, rest: str) -> str:
    return f"/{quote(call_id, safe='')}{rest}"


def _read(reply: httpx2.Response) -> Call:
    if reply.status_code != 200:
        raise _error_in(reply)
    try:
        return Call.model_validate_json(reply.content)
    except ValidationError as error:
        raise ApiError(f"the reply from {reply.url} is not a call", reply.status_code) from error


def _error_in(reply: httpx2.Response) -> ApiError:
    with suppress(ValueError, LookupError, TypeError):
        error = reply.json()["error"]
        return ApiError(error["message"], reply.status_code, error.get("code"), error.get("param"))
    return ApiError(f"{reply.url} answered with status {reply.status_code}", reply.status_code)
