"""The CopilotKit example, built for production, in headless Chromium."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import BrowserContext, Locator, Page, expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles

from harness.asgi import AsgiServer
from harness.node import need, start_node
from harness.ports import reserve_port
from harness.server import ROOT
from harness.waiting import PATIENCE

EXAMPLE = ROOT / "examples/copilotkit"
PENDING = "No result yet"

# Chromium would render these pop-ups of its address bar in each new window, at a second of CPU a test.
_POP_UPS = ["WebUIOmniboxPopup", "WebUIOmniboxAimPopup"]
# Only the last --disable-features counts, so ours has to repeat Playwright's.
_OFF_IN_PLAYWRIGHT = [
    "AimEnabled",
    "AvoidCorsURLLoaderRestartOnRedirect",
    "AvoidUnnecessaryBeforeUnloadCheckSync",
    "DestroyProfileOnBrowserClose",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsUpgrades",
    "LensOverlay",
    "MediaRouter",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "PaintHolding",
    "PreconnectToSearch",
    "SuppressFullscreenFromUnfocusedView",
    "ThirdPartyStoragePartitioning",
]

expect.set_options(timeout=PATIENCE * 1000)


@contextmanager
def chromium() -> Iterator[BrowserContext]:
    """One profile for all tests, so that the example is compiled once. The example stores nothing in it."""
    names = [os.environ.get("CHROMIUM") or "chromium", "chromium-browser", "google-chrome"]
    path = need(next(filter(None, map(shutil.which, names)), None), "Chromium, on PATH or in $CHROMIUM")
    with sync_playwright() as playwright:
        # Nothing but loopback resolves, so no page and no part of the browser can call home.
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        flags.append(f"--disable-features={','.join(_POP_UPS + _OFF_IN_PLAYWRIGHT)}")
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        yield browser.new_context(viewport={"width": 860, "height": 1200}, reduced_motion="reduce")


class Site:
    """Serves the example. The addresses of Holdpoint and the Node runtime are built into it."""

    def __init__(self, folder: Path) -> None:
        self._sockets = [reserve_port() for _ in range(3)]
        own_port, holdpoint_port, self._runtime_port = (each.getsockname()[1] for each in self._sockets)
        self.origin = f"http://127.0.0.1:{own_port}"
        self.holdpoint_address = f"127.0.0.1:{holdpoint_port}"
        self._holdpoint_url = f"http://{self.holdpoint_address}/agui"
        self.runtime_url = f"http://127.0.0.1:{self._runtime_port}"

        env = {"VITE_HOLDPOINT_URL": self._holdpoint_url, "VITE_RUNTIME_URL": self.runtime_url}
        vite = ["node_modules/vite/bin/vite.js", "build", "--logLevel", "warn", "--outDir", folder]
        with (EXAMPLE / "package.json").open() as turn:
            # Vite refuses to build a project that another of pytest's workers is building.
            fcntl.flock(turn, fcntl.LOCK_EX)
            with start_node(EXAMPLE, *vite, "--emptyOutDir", env=env) as build:
                print(build.stdout.read())
        assert build.returncode == 0, "the example does not build"
        files = Starlette(routes=[Mount("/", StaticFiles(directory=folder, html=True))])
        self._server = AsgiServer(files, self._sockets[0])

    @contextmanager
    def node_runtime(self) -> Iterator[None]:
        """Runs the example's Node runtime, and ends it with `kill -9`."""
        env = {"HOLDPOINT_URL": self._holdpoint_url, "ORIGIN": self.origin, "PORT": str(self._runtime_port)}
        with start_node(EXAMPLE, "--import", "tsx", "runtime/server.ts", env=env) as runtime:
            try:
                assert any("listening" in line for line in runtime.stdout), "the runtime did not start"
                yield
            finally:
                runtime.kill()

    def close(self) -> None:
        self._server.stop()
        for each in self._sockets:
            each.close()


class ChatPage:
    """`complaints` has whatever the page threw, or logged as a warning or an error."""

    def __init__(self, page: Page) -> None:
        self.page = page
        self.complaints: list[str] = []
        self.cards = page.locator(".card")
        self.box = page.get_by_test_id("copilot-chat-textarea")
        self.problem = page.locator(".problem")
        self.answers = page.get_by_test_id("copilot-assistant-message")
        self.questions = page.get_by_test_id("copilot-user-message")
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: self.complaints.append(str(error)))
        page.on("console", self._note)

    def say(self, text: str) -> None:
        self.box.fill(text)
        self.press("Send message")

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name: str) -> None:
        self.button(name).click()

    def fill(self, label: str, text: str) -> None:
        self.cards.get_by_label(label).fill(text)

    def expect_card(self, *texts: str) -> None:
        expect(self.cards).to_have_count(1)
        for text in texts:
            expect(self.cards).to_contain_text(text)

    def expect_calls(self, *states: str) -> None:
        """Each state is `PENDING`, or else the result."""
        shown = self.page.locator(f".call[data-state='{PENDING}'] .call-state, .call samp")
        expect(shown).to_have_text(list(states))

    def expect_answer(self, text: str) -> None:
        expect(self.answers.last).to_contain_text(text)
        expect(self.button("Stop")).to_have_count(0)
        expect(self.cards).to_have_count(0)

    def forgive(self, *texts: str) -> None:
        self.complaints = [each for each in self.complaints if not any(text in each for text in texts)]

    def _note(self, line) -> None:
        if line.type in ("warning", "error"):
            self.complaints.append(line.text)
