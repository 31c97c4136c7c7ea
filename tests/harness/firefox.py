"""The system's Firefox over WebDriver BiDi. Playwright needs a build of its own."""

import itertools
import json
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from websockets.sync.client import ClientConnection, connect

from harness import Json
from harness.node import need
from harness.ports import ChildPort
from harness.waiting import PATIENCE, eventually

# No name resolves, so no part of the browser can call home.
_PREFERENCES = {
    "network.dns.disabled": True,
    "toolkit.telemetry.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
}


class Firefox:
    """One tab, used with a pointer and keys. `complaints` has the errors that its pages logged."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket, self._numbers = socket, itertools.count()
        self.complaints: list[str] = []
        self.send("session.new", capabilities={})
        self.send("session.subscribe", events=["log.entryAdded"])
        self.tab = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method: str, **params) -> Json:
        number = next(self._numbers)
        self._socket.send(json.dumps({"id": number, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(PATIENCE))).get("id") != number:
            if message["params"]["level"] == "error":
                self.complaints.append(message["params"]["text"])
        # A page that is being replaced answers with an error, and is asked again.
        return message.get("result", {})

    def go(self, url: str) -> None:
        assert self.send("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def wait_for(self, expression: str) -> Json:
        """The first value of it that is truthy."""

        def value():
            asked = {"expression": f"({expression}) || undefined", "target": {"context": self.tab}}
            result = self.send("script.evaluate", awaitPromise=False, **asked).get("result", {})
            return result if result.get("type", "undefined") != "undefined" else None

        return eventually(value, expression)

    def expect_text(self, text: str) -> None:
        self.wait_for(f"document.body.innerText.includes({json.dumps(text)})")

    def click(self, selector: str) -> None:
        found = f"document.querySelector({json.dumps(f':is({selector}):not(:disabled)')})"
        element = self.wait_for(f"({found}?.scrollIntoView({{ block: 'center' }}), {found})")
        move = {"type": "pointerMove", "x": 0, "y": 0, "origin": {"type": "element", "element": element}}
        self._act("pointer", [move, {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}])

    def type(self, text: str) -> None:
        self._act("key", [{"type": step, "value": key} for key in text for step in ("keyDown", "keyUp")])

    def _act(self, device: str, actions: list[Json]) -> None:
        source = {"type": device, "id": device, "actions": actions}
        self.send("input.performActions", context=self.tab, actions=[source])


@contextmanager
def firefox(home: Path) -> Iterator[Firefox]:
    program = need(shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox (Debian: firefox-esr)")
    (profile := home / "profile").mkdir(parents=True)
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    with closing(ChildPort()) as port:
        command = [program, "--headless", "--profile", profile, f"--remote-debugging-port={port.number}"]
        env = {"HOME": str(home), "PATH": os.environ["PATH"]}
        with subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL) as process:
            try:
                eventually((profile / "WebDriverBiDiServer.json").exists, "Firefox to listen")
                with connect(f"ws://127.0.0.1:{port.number}/session", proxy=None, max_size=None) as socket:
                    yield Firefox(socket)
            finally:
                process.terminate()
