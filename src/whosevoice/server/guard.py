"""Who may ask, and how much: decided from the headers, before any body is read."""

import asyncio
import ipaddress
import secrets
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whosevoice.server.limits import JSON_BYTES, Limits
from whosevoice.server.refusals import busy, refuse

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
        self._hosts = {"localhost", *(host.lower() for host in hosts)}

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
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._hosts or bool(ipaddress.ip_address(name))
        return False


class Admission:
    """Bounds each body, and the number and total size of those in hand. A stated length is refused unread."""

    def __init__(self, app: ASGIApp, limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._n_requests = self._n_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            return await self._app(scope, receive, send)
        headers, limits = Headers(scope=scope), self._limits
        is_upload = headers.get("content-type", "").lower().startswith("multipart/form-data")
        # Only the routes that take files write a body to disk. The others would hold it in memory.
        is_spooled = is_upload and not scope["path"].startswith("/api/turns/")
        most_bytes = limits.upload_bytes if is_spooled else min(limits.upload_bytes, JSON_BYTES)
        n_received = n_reserved = 0
        has_more = True

        def reserve(n_bytes: int) -> None:
            nonlocal n_reserved
            if n_bytes > most_bytes:
                raise HTTPException(413, f"the request is larger than the limit of {most_bytes / 1e6:g} MB")
            if (n_more := n_bytes - n_reserved) > 0:
                if self._n_bytes + n_more > 2 * limits.upload_bytes:
                    raise busy("other large uploads")
                self._n_bytes += n_more
                n_reserved = n_bytes

        async def receive_counted() -> Message:
            nonlocal n_received, has_more
            try:
                async with asyncio.timeout(limits.idle_seconds if has_more else None):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"the upload sent nothing for {limits.idle_seconds:g} s") from None
            has_more = message.get("more_body", False)
            n_received += len(message.get("body", b""))
            reserve(n_received)
            return message

        try:
            if scope["query_string"]:
                raise HTTPException(422, "options go in the request's body, not in its URL")
            if self._n_requests >= limits.requests:
                raise busy(f"{limits.requests} other requests")
            reserve(int(headers.get("content-length", 0)))
        except HTTPException as error:
            return await refuse(error.status_code, error.detail, error.headers)(scope, receive, send)
        self._n_requests += 1
        try:
            await self._app(scope, receive_counted, send)
        finally:
            self._n_requests -= 1
            self._n_bytes -= n_reserved
