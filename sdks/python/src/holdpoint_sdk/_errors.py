"""The ways in which a gated call ends without a value."""

from holdpoint_sdk._calls import Call


class HoldpointError(Exception):
    """The base of this package's errors."""


class Unavailable(HoldpointError):
    """Holdpoint could not be reached, or could not serve the request, for `retry_for` seconds."""


class ApiError(HoldpointError):
    """Holdpoint rejected the request, or the reply was not one that Holdpoint gives."""

    def __init__(self, message: str, status: int = 0, code: str | None = None, param: str | None = None):
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param


class CallError(HoldpointError):
    """The call has no value to give. The message is written for a model to act on."""

    def __init__(self, message: str, call: Call | None = None) -> None:
        super().__init__(message)
        self.call = call


class Refused(CallError):
    """The function did not run: a rule or a person said no, nobody answered, or its arguments do not fit."""


class StillWaiting(Refused):
    """`wait` ran out, and the call was not withdrawn. Its hold is still open."""

    @property
    def hold_id(self) -> str | None:
        return self.call.hold_id if self.call else None


class UnfitArguments(Exception):
    """Raised in place of running a function that cannot take the approved arguments."""


class OutcomeUnknown(CallError):
    """An earlier attempt with this key had leave to run the function, and never reported."""


class Failed(CallError):
    """The call's result is an error: from an earlier attempt, a reviewer, or a gated call within it."""


class ResultUnavailable(CallError):
    """The call is done, but its recorded result cannot be given back."""
