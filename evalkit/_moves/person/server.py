"""The page on which participants play. It is served to this machine alone."""

import json
import threading
from collections.abc import Callable
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any

from evalkit._errors import InputError
from evalkit._games.boards.board import Board
from evalkit._moves.person.journal import checked_pseudonym
from evalkit._moves.person.participant import Participant

_LARGEST_REQUEST = 1_000
_FILES = {"/": "page.html", "/page.css": "page.css", "/page.js": "page.js"}


class PageServer(ThreadingHTTPServer):
    # Closing waits for replies that are on their way, such as the one to a last move.
    daemon_threads = False

    def __init__(self, board: Board, port: int, admit: Callable[[str], Participant]) -> None:
        """`admit` starts the games of a pseudonym, or refuses it with an `InputError`."""
        self.board, self._admit = board, admit
        self._participants: dict[str, Participant] = {}
        self._door = threading.Lock()
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except (OSError, OverflowError) as error:
            raise InputError(
                f"Cannot serve on port {port} ({error}). Choose another, or 0 for any free one."
            ) from None
        self.url = f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        with self._door:
            for participant in self._participants.values():
                participant.fail("The games have been stopped. Every move so far is saved.")
        self.server_close()

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        name = checked_pseudonym(str(request.get("pseudonym", "")))
        with self._door:
            if name not in self._participants or (
                self._participants[name].error and "join" in request
            ):
                self._participants[name] = self._admit(name)
            participant = self._participants[name]
        participant.answer(request.get("stamp"), request.get("action"))
        return {"pseudonym": name, **participant.shown()}

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that went away is no news."""


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    # Browsers open connections that they never use.
    timeout = 2

    def do_GET(self) -> None:
        board = self.server.board
        if not self._is_local():
            self._send(403, {"error": "Open the page at 127.0.0.1."})
        elif self.path == "/board":
            about = {"name": board.name, "rules": board.rules_in_words, "pieces": board.piece_names}
            self._send(200, {**about, "cells": [asdict(cell) for cell in board.cells]})
        elif name := _FILES.get(self.path):
            kind = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
            self._send(200, (files(__package__) / name).read_bytes(), kind[name.split(".")[1]])
        else:
            self._send(404, {"error": "There is no such page."})

    def do_POST(self) -> None:
        # Another site's page cannot send this type without asking first, which is never granted.
        if not self._is_local() or self.headers.get_content_type() != "application/json":
            return self._send(403, {"error": "Moves come from the page at 127.0.0.1 only."})
        try:
            size = int(self.headers.get("Content-Length", 0))
            request = json.loads(self.rfile.read(size)) if 0 < size <= _LARGEST_REQUEST else None
        except ValueError:
            request = None
        if not isinstance(request, dict):
            return self._send(400, {"error": "The request is not one that the page makes."})
        try:
            self._send(200, self.server.reply(request))
        except InputError as error:
            self._send(400, {"error": str(error)})

    def log_message(self, format: str, *arguments: Any) -> None:
        """The move log is the only record."""

    def _is_local(self) -> bool:
        return self.headers.get("Host", "").partition(":")[0] in ("127.0.0.1", "localhost")

    def _send(self, status: int, body: Any, kind: str = "application/json") -> None:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        policy = "default-src 'self'; img-src data:; frame-ancestors 'none'"
        self.send_header("Content-Security-Policy", policy)
        self.end_headers()
        self.wfile.write(content)
