"""An application on the official SDK's WebSocket client."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from openai.resources.responses.responses import ResponsesConnection
from openai.types.responses import Response
from websockets.exceptions import ConnectionClosed

from harness import Json, events
from harness.app import App, Input
from harness.waiting import PATIENCE, in_background

ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")


@dataclass(frozen=True)
class Socket:
    """Sends its `options` with every request, as `App` does."""

    connection: ResponsesConnection
    options: Json

    def send(self, input: Input, after: Response | None = None, **options) -> Response:
        self.begin(input, after, **options)
        return self.response()

    def begin(self, input: Input, after: Response | None = None, **options) -> None:
        chain = {"previous_response_id": after.id} if after else {}
        self.connection.response.create(**self.options | {"input": input} | chain | options)

    def next(self) -> Json:
        return json.loads(in_background(self.connection.recv_bytes).result(PATIENCE))

    def events(self) -> list[Json]:
        """Up to the end of the next answer."""
        found = [self.next()]
        while found[-1]["type"] not in ENDINGS:
            found.append(self.next())
        return found

    def response(self) -> Response:
        found = self.events()
        assert found[-1]["type"] != "error", found[-1]
        return self.connection.parse_event(json.dumps(events.check(found)[-1])).response

    def refusal(self, input: Input, after: Response | None = None, **options) -> tuple[int, str]:
        self.begin(input, after, **options)
        return self.error()

    def error(self) -> tuple[int, str]:
        """The status and the code of the next event, which must be an error."""
        event = self.next()
        assert event["type"] == "error", event
        return event["status"], event["error"]["code"]

    def close_code(self) -> int:
        """Expects the server to close the connection, with nothing more to say."""
        with pytest.raises(ConnectionClosed) as closed:
            self.next()
        return closed.value.rcvd.code


@contextmanager
def connect(app: App, **arguments) -> Iterator[Socket]:
    with app.holdpoint.client.responses.connect(**arguments) as connection:
        yield Socket(connection, app.options)
