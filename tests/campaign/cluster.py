"""The nodes: real `holdpoint serve` processes, each of which tells the model and the bank its name."""

import asyncio
import re
import signal
from pathlib import Path

from campaign.history import History, Surprised
from campaign.proxy import Proxy
from campaign.wire import LOOPBACK, Client
from harness.server import BINARY, environment

_START_SECONDS = 60
# The server's grace period, and some more.
_DRAIN_SECONDS = 30


def write_config(folder: Path, model_url: str, bank_url: str, lease: float) -> None:
    addresses = f"""
[node]
lease = "{round(lease * 1000)}ms"
query_timeout = "2s"
notice_period = "0s"

[providers.stage]
base_url = "{model_url}/v1"
api_key_env = "CAMPAIGN_NODE"
max_retries = 1

[mcp.bank]
url = "{bank_url}/mcp"
headers_env = {{ X-Node = "CAMPAIGN_NODE" }}
"""
    agents = Path(__file__).with_name("holdpoint.toml").read_text()
    (folder / "holdpoint.toml").write_text(f"{addresses}\n{agents}")


class Node:
    client: Client

    def __init__(self, name: str, folder: Path, store: str, proxy: Proxy | None, history: History) -> None:
        self.name = name
        self.proxy = proxy
        self._folder = folder
        self._store = store
        self._history = history
        self._log = folder / f"{name}.log"
        self._process: asyncio.subprocess.Process | None = None

    async def start(self) -> None:
        """Tries again as a supervisor would, since a node does not start while its database is away."""
        try:
            async with asyncio.timeout(_START_SECONDS):
                while not (port := await self._launch()):
                    await asyncio.sleep(0.3)
        except TimeoutError:
            last_words = self._log.read_text()[-1000:]
            raise RuntimeError(f"{self.name} did not start. Its log ends:\n{last_words}") from None
        self.client = Client(port)

    async def _launch(self) -> int | None:
        with self._log.open("a") as log:
            process = self._process = await asyncio.create_subprocess_exec(
                *(BINARY, "serve", "--listen", f"{LOOPBACK}:0", "--store", self._store),
                cwd=self._folder,
                env=environment(CAMPAIGN_NODE=self.name, XDG_STATE_HOME=str(self._folder.resolve())),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
        assert process.stdout
        if address := re.search(rb"http://[\d.]+:(\d+)", await process.stdout.readline()):
            return int(address[1])
        await process.wait()
        self._process = None
        return None

    def send(self, number: signal.Signals) -> None:
        if self._process and self._process.returncode is None:
            self._process.send_signal(number)

    async def kill(self) -> None:
        await self._end(signal.SIGKILL, expected_status=-signal.SIGKILL)

    async def drain(self) -> None:
        try:
            async with asyncio.timeout(_DRAIN_SECONDS):
                await self._end(signal.SIGTERM, expected_status=0)
        except TimeoutError:
            self._report(f"was still running {_DRAIN_SECONDS} s after SIGTERM")
            await self.kill()

    async def _end(self, number: signal.Signals, expected_status: int) -> None:
        if self._process:
            self.send(number)
            status, self._process = await self._process.wait(), None
            if status != expected_status:
                self._report(f"ended with status {status} when it was to get {number.name}")

    def report_panics(self) -> None:
        for panic in re.findall(r"panicked at .*\n.*", self._log.read_text()):
            self._report(panic)

    def _report(self, what: str) -> None:
        self._history.surprises.append(Surprised(f"{self.name} {what}"))
