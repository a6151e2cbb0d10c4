"""Asking a player for its moves, and what an illegal move, a crash or a time-out counts as."""

import ctypes
import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit._errors import EvalkitError
from evalkit._games.agents.policy import CRASHED, ILLEGAL, TIMED_OUT, BuiltInPlayer, Policy, View
from evalkit._settings import Settings

Kind = Literal["illegal", "crash", "timeout"]
KINDS: dict[int, Kind] = {ILLEGAL: "illegal", CRASHED: "crash", TIMED_OUT: "timeout"}

_log = logging.getLogger("evalkit")
_warned: set[tuple[str, str]] = set()


class FaultRule(Settings):
    """What an illegal move, a crash or a time-out counts as.

    The rule is fixed before any game is played. Under either choice the fault is logged and the
    game counts.
    """

    #: "forfeit": the game ends, at the lowest payoff for the offender and the highest for the
    #: other, or the lowest for both in a cooperative game. "random": a random legal move is made in
    #: the offender's place.
    on_fault: Literal["forfeit", "random"] = "forfeit"
    #: The longest that a move may take.
    move_seconds: float | None = Field(default=None, gt=0, le=1e6)


@dataclass(frozen=True)
class Fault:
    """One move that went wrong."""

    #: The number of moves made in the game before this one.
    move: int
    player: Literal["a", "b"]
    kind: Kind
    #: Whether it ended the game.
    forfeit: bool


def request_actions(policy: Policy, view: View, seconds: float | None) -> NDArray[np.int64]:
    """Ask a policy to move. Return a legal action, or a negative fault code, for each decision."""
    legal = view.legal.copy()
    actions = None
    if not policy.one_at_a_time and len(view) > 1:
        actions = _ask(policy, view, seconds)
    if not isinstance(actions, np.ndarray):
        # Asked singly, so that a fault is charged only to the games in which it happens.
        answers = [_ask(policy, view[row : row + 1], seconds) for row in range(len(view))]
        actions = np.hstack(answers).astype(np.int64)
    named = (actions >= 0) & (actions < legal.shape[1])
    allowed = named & legal[np.arange(len(actions)), actions * named]
    return np.where(allowed | (actions == CRASHED) | (actions == TIMED_OUT), actions, ILLEGAL)


def _ask(policy: Policy, view: View, seconds: float | None) -> NDArray[np.int64] | int:
    """The policy's answer, or the code of what went wrong with the call as a whole."""
    times_itself = isinstance(policy, BuiltInPlayer) and policy.reply_seconds is not None
    try:
        limit = None if times_itself else seconds
        answer = np.asarray(call_with_timeout(limit, lambda: policy.act(view)))
    except (Exception, SystemExit) as error:
        return fault_code(policy, error)
    if times_itself and seconds is not None and vars(policy)["reply_seconds"] > seconds:
        return TIMED_OUT
    if answer.shape != (len(view),) or answer.dtype.kind not in "iu":
        return ILLEGAL
    return answer.astype(np.int64)


def fault_code(policy: Policy, error: BaseException) -> int:
    """Return the fault that an exception in a move counts as, or raise it if it is none."""
    if isinstance(error, EvalkitError):
        raise error  # The set-up is wrong, not the move.
    if isinstance(error, TimeoutError):
        return TIMED_OUT
    warn_once(policy, error, "in a move, which counts as a fault")
    return CRASHED


def warn_once(policy: Policy, error: BaseException, when: str) -> None:
    """Log a warning about a crash, once for each kind of policy and exception."""
    # The words stay out of the game log, as they may hold a key or a path.
    sort = (type(policy).__name__, type(error).__name__)
    if sort not in _warned:
        _warned.add(sort)
        _log.warning("A player crashed %s: %s: %s", when, sort[1], error)


def call_with_timeout(seconds: float | None, call: Callable[[], Any]) -> Any:
    """Return `call()`, or raise TimeoutError if it takes longer than `seconds`.

    It uses a thread, because signals work neither on Windows nor in a Dask worker.
    """
    if seconds is None:
        return call()
    outcome: dict[str, Any] = {}

    def run() -> None:
        try:
            outcome["value"] = call()
        except BaseException as error:
            outcome["error"] = error

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        # Ends the thread at its next line of Python, so that an endless loop does not run on.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
        )
        raise TimeoutError
    if "error" in outcome:
        raise outcome["error"]
    return outcome["value"]
