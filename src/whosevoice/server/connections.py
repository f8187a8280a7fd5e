"""Ends connections whose client has stalled. Uvicorn itself times out only the pause between two requests."""

import asyncio
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol


class TimedProtocol(H11Protocol):
    """Gives a client so long to send a request's head or the rest of a refused body, or to read on in an answer.

    A trickle of bytes gains it no time. A body that is being read, and a WebSocket, are timed by their readers.
    """

    def __init__(self, *arguments: Any, idle_seconds: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._idle_seconds = idle_seconds
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._wait_for_client()

    def on_response_complete(self) -> None:
        self._wait_for_client()
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._wait_for_client()
        super().pause_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def handle_websocket_upgrade(self, event: Any) -> None:
        self._stop_waiting()
        super().handle_websocket_upgrade(event)

    def _wait_for_client(self) -> None:
        self._stop_waiting()
        self._timer = self.loop.call_later(self._idle_seconds, self._end_if_stalled)

    def _stop_waiting(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _end_if_stalled(self) -> None:
        if not self.cycle or self.cycle.response_complete or self.flow.write_paused:
            self.transport.abort()
