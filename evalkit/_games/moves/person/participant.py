"""A participant as a policy. The game's thread waits in it for moves from the server's threads."""

import logging
import threading
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import EvalkitError, InputError
from evalkit._games.agents.policy import CRASHED, BuiltInPlayer, Experience, Policy, View
from evalkit._games.arena.play.faults import KINDS, request_actions
from evalkit._games.moves.person.journal import Journal
from evalkit._games.moves.person.pseudonyms import ParticipantError
from evalkit._games.rules.boards.board import LAST, SEAT, Board
from evalkit._games.rules.game import State
from evalkit._text import message

_log = logging.getLogger("evalkit")
#: Users' agents draw from the global generators, which all participants' threads share.
_one_agent_at_a_time = threading.Lock()


class Participant(Policy):
    """A person as a policy: `act` blocks until the page sends a move."""

    learns = True
    one_at_a_time = True

    def __init__(self, board: Board, journal: Journal) -> None:
        self._board, self._journal = board, journal
        self._changed = threading.Condition()
        #: What the page should show, or None while a move is being processed.
        self._shown: dict[str, Any] | None = None
        self._answer: int | None = None
        self._number = 0
        #: The duration of the last move, as the page measured it.
        self._seconds = ""
        #: The kind of fault in the opponent's latest move, if it had one.
        self._fault = ""
        #: Why the games ended, once they have.
        self.error: InputError | None = None

    def begin(self, games: int) -> None:
        self._number += 1
        self._turn, self._start = 0, ""
        #: The state after the participant's last move.
        self._state: State | None = None

    def act(self, view: View) -> NDArray[np.int64]:
        board, state = self._board, view.known
        seat, last = state[0, [SEAT, LAST]].tolist()
        if seat not in board.measured_seats:
            raise InputError(f"In {board.name} a person takes the first seat only.")
        self._start = self._start if self._turn else board.layout(state)
        if last >= 0:
            self._note("opponent", last)
        legal = {board.action_names[at]: at for at in np.flatnonzero(view.legal[0]).tolist()}
        if (logged := self._journal.next_row) is None:
            moves = [
                {"name": name, "action": at, "cell": board.cell_of(state, at)}
                for name, at in legal.items()
            ]
            action = self._ask(state, seat, status="turn", moves=moves)
        else:
            # `Journal.note` refuses the stand-in for a logged move that is illegal.
            action = legal.get(logged["move"], next(iter(legal.values())))
        self._note("player", action, seconds=self._seconds)
        self._state = board.step(state, np.array([action]))
        return np.array([action])

    def learn(self, experience: Experience) -> None:
        if self._state is None:  # The opponent forfeited before the participant had moved.
            return
        final = self._state
        for action in experience.actions[self._turn :]:
            self._note("opponent", action)
            final = self._board.step(final, np.array([action]))
        if self._journal.next_row is None or not experience.games_left:
            self._ask(
                final,
                experience.seat,
                status="over" if experience.games_left else "done",
                outcome=experience.outcome,
                left=experience.games_left,
            )

    def fail(self, error: InputError) -> None:
        """End the games with an error that the page shows. Any thread may call this."""
        with self._changed:
            self.error = self.error or error
            self._changed.notify_all()

    def answer(self, stamp: object, action: object, seconds: object) -> None:
        """Accept the page's move, or its request for the next game.

        An answer whose `stamp` is of an earlier position is ignored.
        """
        shown = self.shown()
        if shown["status"] == "over" and str(stamp).startswith(self._stamp(shown["game"] + 1, "")):
            # The log does not show that the page had gone on to the next game before a restart.
            self.answer(shown["stamp"], None, None)
            shown = self.shown()
        with self._changed:
            if shown is not self._shown or shown["stamp"] != stamp:
                return
            legal = [move["action"] for move in shown["moves"]]
            if shown["status"] == "turn" and not (type(action) is int and action in legal):
                raise InputError("That move is not legal here.")
            if shown["status"] != "done":
                self._answer = action if type(action) is int else 0
                is_timed = isinstance(seconds, int | float) and 0 <= seconds < 1e9
                self._seconds = f"{seconds:.3f}" if is_timed else ""
                self._shown = None
                self._changed.notify_all()

    def shown(self) -> dict[str, Any]:
        """Wait for the participant's turn or the end of a game, and return what the page shows."""
        with self._changed:
            self._changed.wait_for(lambda: self._shown or self.error)
            if self._shown and (not self.error or self._shown["status"] == "done"):
                return self._shown
            raise self.error or AssertionError

    def _ask(self, state: State, seat: int, **parts: Any) -> int:
        board, before, last = self._board, self._state, int(state[0, LAST])
        is_reply = before is not None and before is not state
        shown = {
            # The same after a restart, so that the page's next click still counts.
            "stamp": self._stamp(self._number, self._turn),
            "game": self._number,
            "seat": seat,
            "moves": [],
            "pieces": board.pieces(state)[0].tolist(),
            # Before the opponent's reply, so that the page can show one move at a time.
            "before": board.pieces(before)[0].tolist() if before is not None else None,
            "reply": board.action_names[last] if last >= 0 and state[0, SEAT] == seat else None,
            "reply_cell": board.cell_of(before, last) if before is not None and is_reply else None,
            **parts,
        }
        with self._changed:
            self._shown, self._answer = shown, None
            self._changed.notify_all()
            if parts["status"] == "done":
                return 0
            self._changed.wait_for(lambda: self._answer is not None or self.error)
            if self._answer is None:
                raise self.error or AssertionError
            return self._answer

    def _stamp(self, game: int, turn: object) -> str:
        """Return what names a position in this log and in no other."""
        return f"{self._journal.path.stem}/{game}.{turn}"

    def opponent_move(self, opponent: Policy, view: View, seconds: float | None) -> int:
        """Return the opponent's action or fault: the logged one, if this move was made before."""
        logged = self._journal.next_row
        is_ours = isinstance(opponent, BuiltInPlayer)
        # An opponent with a memory must see the earlier games again. Its answers are not used.
        if logged is None or opponent.learns or not is_ours:
            try:
                with nullcontext() if is_ours else _one_agent_at_a_time:
                    action = int(request_actions(opponent, view, seconds)[0])
            except EvalkitError:
                self.fail(ParticipantError(message("play.opponent_failed")))
                raise
        if logged is not None:
            action = self._logged_action(logged, view)
        elif action < 0:
            _log.warning(
                '%s, game %d: the opponent made a fault ("%s") at move %d, which the log marks.',
                *(self._journal.path.name, self._number, KINDS[action], self._turn + 1),
            )
        self._fault = KINDS.get(action, "")
        return action

    def _logged_action(self, row: Mapping[str, str], view: View) -> int:
        if row["game"] != str(self._number):  # The game ended here, by a forfeit.
            return CRASHED
        # After a fault, the random move in the opponent's place follows from the keys alone.
        codes: dict[str, int] = {kind: code for code, kind in KINDS.items()}
        legal = {self._board.action_names[at]: at for at in np.flatnonzero(view.legal[0]).tolist()}
        # `Journal.note` refuses the stand-in for a logged move that is illegal.
        return codes.get(row["fault"], legal.get(row["move"], next(iter(legal.values()))))

    def _note(self, mover: str, action: int, seconds: str = "") -> None:
        self._turn += 1
        self._journal.note(
            game=self._number,
            turn=self._turn,
            mover=mover,
            move=self._board.action_names[action],
            seconds=seconds,
            fault=self._fault if mover == "opponent" else "",
            start=self._start,
        )


class Opponent(Policy):
    """A participant's opponent, whose moves from an earlier visit are taken from the log."""

    one_at_a_time = True

    def __init__(self, policy: Policy, participant: Participant, seconds: float | None) -> None:
        self._policy, self._participant, self._seconds = policy, participant, seconds
        self.sees_hidden, self.slow, self.learns = policy.sees_hidden, policy.slow, policy.learns

    def begin(self, games: int) -> None:
        self._policy.begin(games)

    def act(self, view: View) -> NDArray[np.int64]:
        return np.array([self._participant.opponent_move(self._policy, view, self._seconds)])

    def learn(self, experience: Experience) -> None:
        try:
            self._policy.learn(experience)
        except EvalkitError:
            self._participant.fail(ParticipantError(message("play.opponent_failed")))
            raise
