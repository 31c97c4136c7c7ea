"""A real nginx in front of a server, on loopback."""

import os
import re
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest

from harness.ports import ChildPort
from harness.waiting import PATIENCE, eventually

CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    {temporary_paths}
    server {{
        listen 127.0.0.1:{port};
        location {location} {{ proxy_pass {upstream}; {directives} }}
    }}
}}
"""


@contextmanager
def behind_nginx(
    upstream: str, folder: Path, directives: str = "", location: str = "/"
) -> Iterator[httpx2.Client]:
    """Gives a client of a proxy whose only directive, besides these, is `proxy_pass`."""
    with closing(ChildPort()) as port:
        modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = " ".join(f"{module}_temp_path {module};" for module in modules)
        text = CONFIG.format(
            temporary_paths=paths,
            port=port.number,
            upstream=upstream,
            directives=directives,
            location=location,
        )
        (folder / "nginx.conf").write_text(text)
        command = [_program(), "-p", str(folder), "-c", "nginx.conf", "-e", "stderr"]
        with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: _is_listening(port.number), "nginx to listen")
                url = f"http://127.0.0.1:{port.number}"
                with httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
                    yield client
            finally:
                process.kill()


def nginx_version() -> tuple[int, ...]:
    printed = subprocess.run([_program(), "-v"], capture_output=True, text=True, check=True).stderr
    return tuple(int(number) for number in re.findall(r"\d+", printed)[:3])


def _program() -> str:
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("needs nginx (Debian: apt-get install nginx-light)")
    return program


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
