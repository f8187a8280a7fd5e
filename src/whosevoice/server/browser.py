"""Opens the page without putting the token on the browser's command line, which other users can read."""

import os
import secrets
import socket
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

_SOCKET_TABLE = Path("/proc/net/tcp")
_TICK_SECONDS = 0.1


@contextmanager
def opened_in_browser(link: str, private_page: Path) -> Iterator[None]:
    """Linux's Snap and Flatpak browsers cannot read our temporary files, so there the way is through a socket."""
    if os.access(_SOCKET_TABLE, os.R_OK):
        with _redirecting(link) as url:
            _open(url)
            yield
    else:
        private_page.write_text(f'<meta http-equiv="refresh" content="0;url={escape(link)}">', "utf-8")
        _open(private_page.as_uri())
        yield


def _open(url: str) -> None:
    threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


@contextmanager
def _redirecting(link: str) -> Iterator[str]:
    """Yields an address that leads to `link` once, and only for a process of this user."""
    path, unused = f"/{secrets.token_urlsafe(16)}", threading.Semaphore()

    class Redirect(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path == path and _owner_of_peer(self.connection) == os.geteuid() and unused.acquire(blocking=False):
                self.send_response(HTTPStatus.SEE_OTHER)
                self.send_header("Location", link)
                self.send_header("Cache-Control", "no-store")
                self.end_headers()
            else:
                self.send_error(HTTPStatus.FORBIDDEN, explain="Open the link that whosevoice printed")

        def log_message(self, *_: object) -> None:
            pass

    with _Server(("127.0.0.1", 0), Redirect) as server:
        threading.Thread(target=server.serve_forever, args=[_TICK_SECONDS], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}{path}"
        finally:
            server.shutdown()


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_: object) -> None:
        """Browsers open spare connections and drop them."""


def _owner_of_peer(connection: socket.socket) -> int | None:
    """The user id of the other end of a loopback connection, from the kernel's table of sockets."""
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (connection.getpeername(), connection.getsockname())
    ]
    rows = map(str.split, _SOCKET_TABLE.read_text().splitlines())
    return next((int(row[7]) for row in rows if row[1:3] == ends), None)
