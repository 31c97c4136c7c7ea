"""Where Holdpoint is, and how to sign in to it."""

import functools
import ipaddress
import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2

DEFAULT_URL = "http://127.0.0.1:8321"


class Server:
    def __init__(self, url: str | None, api_key: str | None) -> None:
        self.url = (url or os.environ.get("HOLDPOINT_URL") or DEFAULT_URL).rstrip("/")
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or re.search("[@?#]", self.url):
            raise ValueError(f"Holdpoint's URL must be like {DEFAULT_URL}, with no user name and no query")
        try:
            _ = parts.port
        except ValueError:
            raise ValueError("the port in Holdpoint's URL must be a number up to 65535") from None
        self._is_local = _is_local(parts.hostname)
        self._has_tls = parts.scheme == "https"
        self._key = (api_key or _key_from_environment()).strip()
        if not self._key:
            raise ValueError("set HOLDPOINT_API_KEY or HOLDPOINT_API_KEY_FILE to a key whose role is `call`")
        # The HTTP library's own complaint would quote the key.
        if not re.fullmatch("[!-~]+", self._key):
            raise ValueError("Holdpoint's key must be one line of ASCII, without spaces")

    def http_options(self) -> dict[str, Any]:
        return {
            "headers": {"authorization": f"Bearer {self._key}", "content-type": "application/json"},
            "follow_redirects": False,
            # A proxy would see the key, and its loopback is not ours.
            "trust_env": not self._is_local,
            "verify": _tls_context(self._has_tls),
        }


def _key_from_environment() -> str:
    if file := os.environ.get("HOLDPOINT_API_KEY_FILE"):
        return Path(file).read_text(encoding="utf-8-sig", errors="replace")
    return os.environ.get("HOLDPOINT_API_KEY", "")


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host.rstrip('.')}".endswith(".localhost")
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


@functools.cache
def _tls_context(has_tls: bool) -> ssl.SSLContext:
    """Loading the system's roots takes longer than a call does."""
    return httpx2.create_ssl_context() if has_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
