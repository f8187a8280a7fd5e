"""Who may ask: decided from the headers, before any body is read."""

import asyncio
import ipaddress
import secrets
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whosevoice.server.refusals import refuse

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_PUBLIC_PATHS = ("/", "/docs", "/openapi.json")


class Guard:
    """The token travels only in a header, never in a cookie, so a browser never sends it for another site."""

    def __init__(self, app: ASGIApp, token: str, hosts: Iterable[str]) -> None:
        self._app, self._token = app, token.encode()
        self._hosts = {"localhost", *map(_name_in, hosts)} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_answered = False

        async def send_guarded(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            await (self._refusal(scope) or self._app)(scope, receive, send_guarded)
        except asyncio.CancelledError:  # how Uvicorn ends unfinished requests when it stops
            if not has_answered:
                await refuse(503, "the server is stopping")(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return refuse(403, "the server does not answer to this host name; `serve --allow-host` adds one")
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            return refuse(403, "requests from other sites are refused")
        if scope.get("method") in ("GET", "HEAD") and (
            scope["path"] in _PUBLIC_PATHS or scope["path"].startswith("/static/")
        ):
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(token.strip().encode("latin-1"), self._token):
            cause = "the token is missing or wrong; send `Authorization: Bearer TOKEN`"
            return refuse(401, cause, {"WWW-Authenticate": "Bearer"})
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this machine (DNS rebinding), but cannot own an address."""
        name = _name_in(host)
        with suppress(ValueError):
            return name in self._hosts or bool(ipaddress.ip_address(name))
        return False


def _name_in(host: str) -> str:
    """Without its port, and without the rest of a URL, which people copy from the address bar."""
    with suppress(ValueError):
        return urlsplit(host if "//" in host else f"//{host}").hostname or ""
    return ""
