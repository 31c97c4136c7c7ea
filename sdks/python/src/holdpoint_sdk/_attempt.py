"""One attempt at a call: propose it, wait, claim it, run the function and report."""

import asyncio
import inspect
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from holdpoint_sdk._calls import Call, Json, MadeKey, Outcome, Proposal, Result, new_key
from holdpoint_sdk._client import AsyncClient, backoff
from holdpoint_sdk._errors import (
    ApiError,
    Failed,
    HoldpointError,
    OutcomeUnknown,
    Refused,
    ResultUnavailable,
    StillWaiting,
    Unavailable,
    UnfitArguments,
)
from holdpoint_sdk._values import parts, scrub, to_json

T = TypeVar("T")
log = logging.getLogger("holdpoint_sdk")

# Seconds. Less than the 60 after which proxies commonly drop an idle connection.
LONG_POLL = 30
# The only key of a value that stands for a result which could not be stored.
UNRECORDED = "holdpoint_unrecorded"


def record_value(value: object) -> Result:
    return {"value": to_json(value)}


@dataclass(frozen=True)
class Codec(Generic[T]):
    """Turns what a function returns into a stored result, and a stored value back."""

    record: Callable[[T], Result] = record_value
    restore: Callable[[Any], T] = lambda value: value
    hidden: object = None
    """Its strings are kept out of the errors that are reported."""


class Attempt:
    def __init__(self, client: AsyncClient, proposal: Proposal, wait: float | None) -> None:
        self._client = client
        self._proposal = proposal
        self._deadline = math.inf if wait is None else time.monotonic() + wait
        self._worker = new_key()
        self._may_withdraw = isinstance(proposal.key, MadeKey)
        self._call: Call | None = None

    async def run(self, function: Callable[[Json], Awaitable[T]], codec: Codec[T]) -> Outcome[T]:
        try:
            call = await self._wait_for_leave()
        except (Exception, GeneratorExit):
            raise
        except BaseException:
            if self._may_withdraw:
                with suppress(HoldpointError):
                    await self._withdraw()
            raise
        if not call.claimed:
            return Outcome(_recorded_value(call, codec), call, ran=False)

        # If the function is cancelled or interrupted, nobody knows what it did, so nothing is reported.
        try:
            value = await function(call.arguments if call.edited else self._proposal.arguments)
            _refuse_deferred(value)
        except UnfitArguments as error:
            message = f"The call did not run, because the approved arguments do not fit the function: {error}"
            await self._report(call, {"error": scrub(message, codec.hidden)})
            raise Refused(message, call) from error
        except Exception as error:
            message = f"{type(error).__name__}: {scrub(str(error), codec.hidden)}"
            await self._report(call, {"error": message})
            if isinstance(error, HoldpointError):
                # An inner call's refusal must not say that this one did not run.
                raise Failed(_with_note(f"The call ran and failed: {message}", call), call) from error
            if call.edit_note:
                error.add_note(call.edit_note)
            raise
        try:
            result = codec.record(value)
            if any(type(part) is int and not -(2**63) <= part < 2**64 for _, part in parts(result)):
                raise ValueError("an integer of more than 64 bits would be rounded")
        except Exception as error:
            result = {"value": {UNRECORDED: scrub(str(error), codec.hidden)}}
        return Outcome(value, call, ran=True, recorded=await self._report(call, result))

    async def _wait_for_leave(self) -> Call:
        """Gives the call once it is ours to run, or has ended."""
        call = self._see(await propose(self._client, self._proposal, self._worker))
        delays = backoff()
        while not call.claimed and (call.awaits_person or call.status in ("ready", "running")):
            if call.status == "ready" and (claimed := await self._claim(call)):
                return claimed
            started = time.monotonic()
            if started >= self._deadline:
                raise await self._give_up(call)
            call = await self._look_again(call)
            # Holdpoint answers at once when it is stopping, or when another worker has the call.
            if call.status not in ("done", "refused") and time.monotonic() - started < 1:
                await self._client._sleep(next(delays))
        return call

    async def _claim(self, call: Call) -> Call | None:
        try:
            claimed = self._see(await self._client.claim(call.id, self._worker))
        except ApiError as error:
            if error.code not in ("not_ready", "already_claimed"):
                raise
            return None
        return claimed if claimed.claimed else None

    async def _look_again(self, call: Call) -> Call:
        """The call is stored, so an outage of any length only makes the wait longer."""
        left = max(self._deadline - time.monotonic(), 0)
        try:
            seen = await self._client._within(left).get(call.id, wait=math.ceil(min(left, LONG_POLL)))
        except (Unavailable, ApiError) as error:
            if isinstance(error, ApiError) and error.code != "too_many_waiting":
                raise
            log.warning("Still waiting for %s: %s", call.id, error)
            return call
        if seen.claimed:
            raise ApiError(f"the reply gave leave to run {call.id}, which was not asked for")
        return self._see(seen)

    def _see(self, call: Call) -> Call:
        is_ours = call.tool == self._proposal.tool and call.id == (self._call or call).id
        if not is_ours or (call.claimed and call.status != "running"):
            raise ApiError(f"the reply about {call.id} does not fit the request")
        self._call = call
        return call

    async def _give_up(self, call: Call) -> HoldpointError:
        if call.status not in ("waiting", "ready"):
            return _unknown(call)
        still = f"The call has not run, and its hold {call.hold_id} is still open"
        if not self._may_withdraw:
            return StillWaiting(f"{still}. Call again with the same key to go on waiting.", call)
        try:
            if not await self._withdraw():
                return _unknown(call)
        except HoldpointError as error:
            return StillWaiting(f"{still}, because it could not be withdrawn: {error}", call)
        return Refused("The call did not run, because nobody approved it in time.", call)

    async def _withdraw(self) -> bool:
        """Says whether no other attempt is known to have had the call. Raises if Holdpoint was not told."""
        if self._call and self._call.status not in ("waiting", "ready"):
            return False
        with self._client._last_try() as client:
            # The proposal may have arrived although its reply did not.
            call = self._call or await client.propose(self._proposal)
            try:
                await client.cancel(call.id)
            except ApiError as error:
                if error.code != "already_claimed":
                    raise
                # So may a claim. If it is another worker's, this report is rejected.
                with suppress(HoldpointError):
                    unrun: Result = {"error": "The call did not run, because its caller was cancelled."}
                    await client.report(call.id, self._worker, unrun)
                return False
        return True

    async def _report(self, call: Call, result: Result) -> bool:
        """Raises no error, since that would hide what the function did."""
        try:
            try:
                await self._client.report(call.id, self._worker, result)
            except ApiError as error:
                if error.status not in (400, 413):
                    raise
                brief: Result = {"value": {UNRECORDED: str(error)}}
                if "error" in result:
                    brief = {"error": ascii(result["error"][:200])}
                await self._client.report(call.id, self._worker, brief)
        except Exception as error:
            log.warning("%s ran as %s, but its result was not recorded: %s", call.tool, call.id, error)
            return False
        except GeneratorExit:
            raise
        except BaseException:
            with self._client._last_try() as client, suppress(HoldpointError):
                await client.report(call.id, self._worker, result)
            raise
        return True


async def propose(client: AsyncClient, proposal: Proposal, worker: str | None = None) -> Call:
    """Raises `Refused` for a fault that a model can mend, and `ApiError` for one that it cannot."""
    try:
        return await client.propose(proposal, worker=worker)
    except ApiError as error:
        is_the_models = error.status == 400 and error.param == "arguments"
        if is_the_models or error.status == 413 or error.code == "too_many_holds":
            raise Refused(f"The call did not run: {error}") from error
        raise


def _refuse_deferred(value: object) -> None:
    """Such a value does its work later, when the call has been reported as done."""
    if inspect.iscoroutine(value) or inspect.isgenerator(value):
        value.close()
    elif asyncio.isfuture(value):
        value.cancel()
    elif not (inspect.isawaitable(value) or inspect.isasyncgen(value)):
        return
    raise TypeError(
        f"the function returned an unfinished {type(value).__name__}, which was dropped. "
        "Gate a function that awaits it or reads it to its end"
    )


def _recorded_value(call: Call, codec: Codec[T]) -> T:
    if call.status == "refused":
        raise Refused(call.reason or "The call was refused, and did not run.", call)
    if call.status == "unknown":
        raise _unknown(call)
    match call.result:
        case {"error": str(message)}:
            raise Failed(_with_note(message, call), call)
        case {"value": dict(value)} if list(value) == [UNRECORDED]:
            message = f"The call has already run, but its result was not recorded: {value[UNRECORDED]}"
        case {"value": value}:
            try:
                return codec.restore(value)
            except Exception as error:
                message = f"The call is done, but its recorded result does not fit the function: {error}"
        case _:
            raise ApiError(f"the reply says that {call.id} is done, but has no result")
    raise ResultUnavailable(_with_note(message, call), call)


def _unknown(call: Call) -> OutcomeUnknown:
    message = "The call may or may not have taken effect. Check before you repeat it."
    return OutcomeUnknown(_with_note(call.reason or message, call), call)


def _with_note(message: str, call: Call) -> str:
    return f"{message}\n\n{call.edit_note}" if call.edit_note else message
