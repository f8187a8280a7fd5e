"""How much may be asked at once."""

import asyncio

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whosevoice.server.limits import JSON_BYTES, Limits
from whosevoice.server.refusals import busy, refuse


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
                cause = f"the upload sent nothing for {limits.idle_seconds:g} s"
                raise HTTPException(408, cause, {"Connection": "close"}) from None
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
