"""The player ``person``, by which people take part in a registered study: one for each run."""

import queue
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit._games.agents.boards import NEEDS_A_BOARD
from evalkit._games.agents.policy import BuiltInPlayer, Experience, Policy, View
from evalkit._games.moves.person.journal import Journal, OtherSeries
from evalkit._games.moves.person.participant import Opponent, Participant
from evalkit._games.moves.person.pseudonyms import ParticipantError
from evalkit._games.moves.person.server import PageServer
from evalkit._games.rules.boards.board import Board
from evalkit._games.rules.game import Game
from evalkit._settings import Settings
from evalkit._store.files import digest
from evalkit._text import message


class PersonSettings(Settings):
    #: With 0, the page uses the port that it used last, or else any free one.
    port: int = Field(default=0, ge=0, le=65535)
    #: The folder for the move logs, from which an interrupted run resumes.
    folder: str = "moves"
    #: Tells apart arms whose participants are treated differently away from the page.
    condition: str = ""


class Person(BuiltInPlayer):
    """Serves the page at its first move, and belongs to the first participant who joins."""

    version = 1
    settings = PersonSettings
    learns = True
    one_at_a_time = True

    def __init__(self, game: Any, settings: PersonSettings) -> None:
        self._board, self._settings = game, settings
        self._participant: Participant | None = None

    @classmethod
    def validate(cls, game: Game, settings: Any) -> str | None:
        return None if isinstance(game, Board) else NEEDS_A_BOARD

    @contextmanager
    def against(self, opponent: Policy, key: int, seconds: float | None) -> Iterator[Policy]:
        """Wait for a participant, and yield `opponent` such that it repeats its logged moves.

        `key` is that of the participant's first decision, and identifies the series of games.
        """
        participant = self._wait(key)
        try:
            yield Opponent(opponent, participant, seconds)
        finally:
            self._server.close()

    def begin(self, games: int) -> None:
        if self._participant:
            self._participant.begin(games)

    def act(self, view: View) -> NDArray[np.int64]:
        if (participant := self._participant) is None:
            participant = self._wait(int(view.keys[0]))
            participant.begin(1)
        try:
            return participant.act(view)
        except BaseException:
            self._server.close()
            raise

    def learn(self, experience: Experience) -> None:
        assert self._participant is not None
        goes_on = False
        try:
            self._participant.learn(experience)
            goes_on = experience.games_left > 0
        finally:
            if not goes_on:
                self._server.close()

    def _wait(self, key: int) -> Participant:
        series = digest([key, self._settings.condition])[:16]
        joined: queue.Queue[Participant] = queue.Queue()
        taken: list[str] = []

        folder = Path(self._settings.folder).expanduser()

        def admit(name: str) -> Participant:
            if taken:
                raise ParticipantError(message("play.other_participant"))
            try:
                journal = Journal(folder, name, self._board.name, "", series)
            except OtherSeries:
                raise ParticipantError(message("play.other_run")) from None
            participant = Participant(self._board, journal)
            taken.append(name)
            joined.put(participant)
            return participant

        self._server = PageServer(self._board, folder, self._settings.port, series, admit)
        whose = f' ("{self._settings.condition}")' if self._settings.condition else ""
        print(
            f"A participant{whose} can now play at {self._server.url}", file=sys.stderr, flush=True
        )
        self._participant = joined.get()
        return self._participant
