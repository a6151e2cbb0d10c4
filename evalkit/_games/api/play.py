"""`play`: people against a built-in opponent, outside any plan."""

import logging
import threading
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from evalkit._errors import EvalkitError, InputError, quoted
from evalkit._games.agents.own.copies import copy_of
from evalkit._games.agents.policy import Policy
from evalkit._games.api.players import named_player
from evalkit._games.arena.play import loop
from evalkit._games.arena.play.entrant import Entrant, make_entrants
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.moves.measure import SEATS, Seating, validate_seat
from evalkit._games.moves.person.journal import Journal, OtherSeries, first_row
from evalkit._games.moves.person.participant import Opponent, Participant
from evalkit._games.moves.person.pseudonyms import ParticipantError
from evalkit._games.moves.person.server import PageServer
from evalkit._games.moves.phases import WINDOW, fewest_games
from evalkit._games.rules.boards.board import Board
from evalkit._games.rules.registry import get_game
from evalkit._random import deal_keys
from evalkit._stats.checks import one_of, whole
from evalkit._store.files import digest
from evalkit._text import message
from evalkit._text.printing import Printed

MOST_GAMES = 1_000

_log = logging.getLogger("evalkit")
_RESTART = "To let that participant go on, restart with the earlier --opponent and --seed."


class Playing(Printed):
    """A page that is being served. Close it, or use it in a ``with`` block."""

    def __init__(
        self,
        board: Board,
        opponent: Entrant,
        *,
        games: int,
        seating: Seating,
        seed: int,
        move_seconds: float | None,
        folder: Path,
        port: int,
    ) -> None:
        self._board, self._opponent, self._seed = board, opponent, seed
        self._games, self._seating, self._move_seconds = games, seating, move_seconds
        self._logs: dict[Path, None] = {}
        self.folder = folder
        self._series = digest([board.version, opponent.identity, seed])[:16]
        # Compiles the rules and the search now, so that no participant waits for that.
        board.scores(start := board.start(np.zeros(1, np.uint64)), 1)
        board.step(start, board.legal(start).argmax(axis=1))
        self._server = PageServer(board, folder, port, self._series, self._admit)
        self._warn_of_other_games()
        self.url = self._server.url

    def close(self) -> None:
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def to_dict(self) -> dict[str, Any]:
        return {"url": self.url, "logs": [str(path) for path in self._logs if path.exists()]}

    def _text(self) -> str:
        logs = len(self.to_dict()["logs"])
        return f"{self._board.name} at {self.url}. Participants logged in {self.folder}: {logs}."

    def _warn_of_other_games(self) -> None:
        firsts = [first_row(log) for log in self.folder.glob(f"{self._board.name}-*.csv")]
        others = {row["opponent"] for row in firsts if row.get("opponent")} - {self._opponent.name}
        if others:
            _log.warning(
                "%s has games against %s. Against %s, their participants start at game 1, in a new "
                "log. To let them go on instead, stop and give the earlier --opponent.",
                *(self.folder, quoted(sorted(others)), quoted([self._opponent.name])),
            )

    def _admit(self, name: str) -> Participant:
        opponent = self._opponent
        try:
            journal = Journal(self.folder, name, self._board.name, opponent.name, self._series)
        except OtherSeries as error:
            _log.warning("%s. %s", error, _RESTART)
            raise ParticipantError(message("play.set_up_otherwise")) from None
        if (seating := journal.keep_seating(self._seating, SEATS)) != self._seating:
            _log.warning("%s began with --seat %s, and goes on so.", journal.path.name, seating)
        try:
            # Each participant's opponent has a memory and a random stream of its own.
            policy = opponent.build(self._board)
            if opponent.keeps_state:
                policy = copy_of(policy, self._board) or policy
        except EvalkitError as error:
            _log.error("%s cannot play: %s", name, error)
            raise ParticipantError(message("play.opponent_failed")) from None
        participant = Participant(self._board, journal)
        self._logs[journal.path] = None
        games = name, participant, Opponent(policy, participant, self._move_seconds), SEATS[seating]
        threading.Thread(target=self._play, args=games, daemon=True).start()
        return participant

    def _play(
        self, name: str, participant: Participant, opponent: Policy, seats: tuple[int, ...]
    ) -> None:
        deals = deal_keys(self._seed, "play", name, count=self._games)
        seating = np.resize(np.array(seats, np.int8), self._games)
        try:
            rule = FaultRule(on_fault="random")
            loop.play(self._board, (participant, opponent), deals, seating, rule)
        except EvalkitError as error:
            if not self._server.is_stopping:
                _log.error("The games of %s have stopped: %s", name, error)
            participant.fail(InputError(str(error)))
        finally:
            participant.fail(InputError("The games have ended."))


def play(
    game: str,
    *,
    opponent: Any = "search",
    games: int = fewest_games(WINDOW),
    seat: Seating = "first",
    seed: int = 0,
    move_seconds: float | None = None,
    out: str | PathLike[str] = "moves",
    port: int = 0,
    workspace: str | PathLike[str] = ".",
) -> Playing:
    """Serve a page on this machine where participants play a board game, each under a pseudonym.

    Parameters
    ----------
    game : {"four-in-a-row", "othello6", "circle-cat"}
        The board game.
    opponent : str or object
        Any player that `arena` takes.
    games : int
        For each participant; at most 1,000.
    seat : {"first", "second", "alternate"}
        When the participant moves.
    seed : int
        Decides, with the pseudonym, the games' chance and the opponent's random draws.
    move_seconds : float, optional
        The longest that the opponent may take. After a time-out, a crash or an illegal move, a
        random move is made in its place, and the log marks it.
    out : path
        The folder for the move logs, one for each participant. `moves` reads it.
    port : int
        0 takes the port that this game last had in `out`, or else any free one.
    workspace : path
        Where the opponent is found, and what `out` is relative to.

    Returns
    -------
    Playing
        At once, while the page is served at its `url`. Call its `close`, or use a ``with`` block.

    Examples
    --------
    >>> with evalkit.play("othello6", opponent="random") as page:
    ...     page.url.startswith("http://127.0.0.1:"), page.folder.name
    (True, 'moves')
    """
    if not isinstance(board := get_game(game), Board):
        raise InputError(
            f'"{game}" has no board. Play "four-in-a-row", "othello6" or "circle-cat".'
        )
    one_of(seat, Seating, "seat")
    if problem := validate_seat(board, seat):
        raise InputError(problem)
    if whole(games, "games") > MOST_GAMES:
        raise InputError(f"The limit is {MOST_GAMES:,} games for each participant.")
    if move_seconds is not None and not 0 < move_seconds <= 1e6:
        raise InputError(f"move_seconds must be above 0, not {move_seconds}.")
    root = Path(workspace)
    (entrant,) = make_entrants([named_player(opponent, root)], board, root, FaultRule())
    (root / out).mkdir(parents=True, exist_ok=True)
    return Playing(
        board,
        entrant,
        games=games,
        seating=seat,
        seed=whole(seed, "seed", 0),
        move_seconds=move_seconds,
        folder=root / out,
        port=port,
    )
