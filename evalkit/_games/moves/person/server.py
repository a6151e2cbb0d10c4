"""The page on which participants play. It is served to this machine alone."""

import json
import threading
from collections.abc import Callable
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._games.moves.person.participant import Participant
from evalkit._games.moves.person.pseudonyms import (
    STATE,
    ParticipantError,
    PseudonymTaken,
    check_code,
    checked_pseudonym,
    new_code,
)
from evalkit._games.rules.boards.board import Board
from evalkit._store.files import digest, write_atomically
from evalkit._text import LANGUAGES, catalogue

_LARGEST_REQUEST = 2_000
_FILES = {"/": "page.html", "/page.css": "page.css", "/page.js": "page.js"}


class PageServer(ThreadingHTTPServer):
    """A local HTTP server for the page, which passes each participant's moves to their games."""

    # Closing waits for replies that are on their way, such as the one to a last move.
    daemon_threads = False

    def __init__(
        self,
        board: Board,
        folder: Path,
        port: int,
        series: str,
        admit: Callable[[str], Participant],
    ) -> None:
        """`admit` starts the games of a pseudonym, or refuses it with an `InputError`.

        `series` identifies the games on offer, so that a page left open for others is turned away.
        Port 0 is the one that this game last had in `folder`, if that is free, so that open pages
        find the server again after a restart.
        """
        self.board, self._folder, self._admit = board, folder, admit
        self.sitting = digest([board.name, series, str(folder.resolve())])[:16]
        self._participants: dict[str, Participant] = {}
        self._lock = threading.Lock()
        self.is_stopping = False
        last = folder / STATE / f"port-{board.name}"
        try:
            super().__init__(("127.0.0.1", port or int(last.read_bytes())), _Handler)
        except (OSError, OverflowError, ValueError) as error:
            if port:
                raise InputError(
                    f"Cannot serve on port {port} ({error}). Choose another, or 0 for a free one."
                ) from None
            super().__init__(("127.0.0.1", 0), _Handler)
        write_atomically(last, str(self.server_port))
        self.url = f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.is_stopping = True
        self.shutdown()
        with self._lock:
            for participant in self._participants.values():
                participant.fail(InputError("The games have been stopped."))
        self.server_close()

    def reply(self, request: dict[str, Any]) -> dict[str, Any]:
        if request.get("sitting", self.sitting) != self.sitting:
            return {"sitting": self.sitting}
        name, tab = (
            checked_pseudonym(str(request.get("pseudonym", ""))),
            str(request.get("tab", "")),
        )
        with self._lock:
            code = check_code(self._folder, name, str(request.get("code", "")), tab)
            known = self._participants.get(name)
            if known is None or (known.error and "join" in request):
                known = self._participants[name] = self._admit(name)
            code = code or new_code(self._folder, name, tab)
        known.answer(request.get("stamp"), request.get("action"), request.get("seconds"))
        return {"sitting": self.sitting, "pseudonym": name, "code": code, **known.shown()}

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Ignore errors in a request, such as a browser that closed the connection."""


def _about(board: Board) -> dict[str, Any]:
    """What the page needs to draw the board, with its words in every language."""
    texts, game = catalogue("play"), board.name.replace("-", "_")
    texts = texts | {part: texts[f"{part}_{game}"] for part in ("name", "rules")}
    for seat, piece in enumerate(board.piece_names):
        texts[f"piece_{seat}"] = texts[f"piece_{piece.replace(' ', '_')}"]
    return {
        "words": {code: {key: text[code] for key, text in texts.items()} for code in LANGUAGES},
        "cells": [asdict(cell) for cell in board.cells],
        "pieces": board.piece_names,
        "drops": board.drops,
        "counts_pieces": board.counts_pieces,
    }


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    # Browsers open connections that they never use.
    timeout = 2

    def do_GET(self) -> None:
        if not self._is_local():
            self._send(403, {"error": "Open the page at 127.0.0.1."})
        elif self.path == "/board":
            self._send(200, _about(self.server.board) | {"sitting": self.server.sitting})
        elif self.path == "/sitting":
            self._send(200, {"sitting": self.server.sitting})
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
        except ParticipantError as error:
            errors = {language: error.words.text(language) for language in LANGUAGES}
            needs_code = isinstance(error, PseudonymTaken)
            self._send(400, {"error": str(error), "errors": errors, "needs_code": needs_code})
        except InputError as error:
            self._send(503 if self.server.is_stopping else 400, {"error": str(error)})

    def log_message(self, format: str, *arguments: Any) -> None:
        """Log no requests, so that the move log is the only record of a participant."""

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
