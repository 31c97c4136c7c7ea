"""Makes functions wait for Holdpoint's rules and reviewers. Start with `Holdpoint`.

The modules `langchain`, `agent_framework` and `openai_agents` do the same for those frameworks' tools.
"""

from holdpoint_sdk._calls import Call, Json, Outcome, Proposal, Result
from holdpoint_sdk._client import AsyncClient, Client
from holdpoint_sdk._errors import (
    ApiError,
    CallError,
    Failed,
    HoldpointError,
    OutcomeUnknown,
    Refused,
    ResultUnavailable,
    StillWaiting,
    Unavailable,
)
from holdpoint_sdk._holdpoint import Holdpoint

__all__ = [
    "ApiError",
    "AsyncClient",
    "Call",
    "CallError",
    "Client",
    "Failed",
    "Holdpoint",
    "HoldpointError",
    "Json",
    "Outcome",
    "OutcomeUnknown",
    "Proposal",
    "Refused",
    "Result",
    "ResultUnavailable",
    "StillWaiting",
    "Unavailable",
]
