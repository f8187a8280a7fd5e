"""Refuses text that is not UTF-8. Starlette would guess at it, and a person would be saved under a garbled name."""

from collections.abc import Callable, Coroutine
from contextlib import aclosing, suppress
from email.message import Message
from typing import Any
from urllib.parse import unquote_to_bytes

from fastapi.routing import APIRoute
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

from whosevoice.server.forms import MULTIPART


class StrictRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_strictly(request: Request) -> Response:
            _decode(unquote_to_bytes(request.scope["query_string"]), "the query")
            return await handle(_StrictRequest(request.scope, request.receive))

        return handle_strictly


class _StrictRequest(Request):
    async def _get_form(self, **limits: Any) -> FormData:
        if self._form is None and self.headers.get("content-type", "").lower().startswith(MULTIPART):
            try:
                async with aclosing(self.stream()) as stream:
                    self._form = await _StrictParser(self.headers, stream, **limits).parse()
            except MultiPartException as error:
                raise HTTPException(400, error.message) from None
        return await super()._get_form(**limits)


class _StrictParser(MultiPartParser):
    def on_part_end(self) -> None:
        """A field may declare another charset, as those of Java's clients do."""
        if (part := self._current_part).file is None:
            header = Message()
            header["content-type"] = dict(part.item_headers).get(b"content-type", b"").decode("latin-1")
            text = _decode(bytes(part.data), part.field_name, header.get_content_charset("UTF-8"))
            self.items.append((part.field_name, text))
        else:
            super().on_part_end()


def _decode(content: bytes, field: str, charset: str = "UTF-8") -> str:
    for encoding in ("UTF-8", charset):  # some declare Latin-1 whatever they send
        with suppress(LookupError, ValueError):
            return content.decode(encoding)
    raise HTTPException(422, f"{field}: it is not valid text; send it in UTF-8")
