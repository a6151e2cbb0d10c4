"""A player's decisions, with the value of every move that it could have made."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import choices
from evalkit._games.arena.play.played import NO_MOVE
from evalkit._games.moves.histories import Games
from evalkit._games.rules.game import State, Valued

Floats = NDArray[np.float64]

#: Values that differ by less are equal.
TIE = 1e-9
# Valued decisions are cached up to this size, because many metrics read the same games and the
# search is nearly all of their cost.
_KEPT_BYTES = 200 << 20
_kept: dict[bytes, "Decisions"] = {}


@dataclass(frozen=True)
class MoveCriteria:
    """The baseline, search depth and margin against which moves are evaluated."""

    baseline: str
    depth: int
    #: A move that is worth this much less than another is substantially worse.
    margin: float

    @classmethod
    def of(
        cls, game: Valued, baseline: str, depth: int | None, margin: float | None
    ) -> "MoveCriteria":
        """Build the criteria, with the game's default for a depth or margin that is None."""
        return cls(
            baseline,
            game.usual_depth if depth is None else depth,
            game.trap_margin if margin is None else margin,
        )

    def validate(self, game: Valued) -> str | None:
        if self.baseline not in game.baselines:
            known = choices(self.baseline, game.baselines, "baselines")
            return f'"{game.name}" has no baseline "{self.baseline}". {known}'
        if self.depth != game.usual_depth and self.depth not in game.depths:
            if not game.depths:
                return f'The move values of "{game.name}" are exact. Leave the depth out.'
            return f'In "{game.name}" the depth is from {game.depths[0]} to {game.depths[-1]}.'
        return None if 0 < self.margin < np.inf else "The margin must be a number above zero."


@dataclass(frozen=True, eq=False)
class Decisions:
    """A player's turns that had a choice of valued moves, as `MoveMeasure.by_move` is given them.

    Every array has one decision along each index of its first axis.

    Attributes
    ----------
    game : Valued
        The game.
    row, turn : ndarray of int
        Which of the player's games, from 0, and which move in it, counting both seats' from 1.
    state : ndarray
        The position before the move.
    played : ndarray of int
        The action taken.
    values, depth : ndarray
        As in `MoveValues`.
    baseline : ndarray of float64
        What the baseline's move is worth, on average if the baseline draws it at random.
    margin : float
        A move that is worth this much less than another is substantially worse.

    Examples
    --------
    >>> from functools import partial
    >>> class Blunders(evalkit.MoveMeasure):
    ...     def units(self, game):
    ...         return "share of moves"
    ...     def by_move(self, decisions: evalkit.Decisions):
    ...         return 1.0 * (decisions.best - decisions.value >= decisions.margin)
    >>> game, measure = evalkit.get_game("leduc"), Blunders()
    >>> player = partial(evalkit.load_player, game)
    >>> occasion = evalkit.Occasion(game, player("random"), 7, "score", 0, "a", "", player)
    >>> settings = Blunders.settings(opponent="random", games=20)
    >>> 0 < measure.reduce(measure.collect(occasion, settings), game, settings) < 1
    True
    """

    game: Valued
    games: Games
    row: NDArray[np.intp]
    turn: NDArray[np.intp]
    state: State
    played: NDArray[np.int32]
    values: Floats
    depth: NDArray[np.integer]
    baseline: Floats
    margin: float
    _by_baseline: dict[str, Floats] = field(default_factory=dict, repr=False)

    @property
    def value(self) -> Floats:
        """The value of the move played."""
        return self.values[np.arange(len(self.played)), self.played]

    @property
    def best(self) -> Floats:
        """The value of the best move."""
        return np.nanmax(self.values, axis=1)

    @property
    def is_trap(self) -> NDArray[np.bool_]:
        """Whether the baseline's move is substantially worse than the best."""
        return self.best - self.baseline >= self.margin - TIE

    @property
    def avoiding(self) -> NDArray[np.bool_]:
        """Decisions × actions: the moves that are at least as near the best as the baseline."""
        return self.values >= ((self.baseline + self.best) / 2 - TIE)[:, None]

    @property
    def avoided(self) -> NDArray[np.bool_]:
        """Whether the move played is one of `avoiding`."""
        return self.avoiding[np.arange(len(self.played)), self.played]

    def against(self, baseline: str, margin: float) -> "Decisions":
        """The same decisions, judged against another baseline.

        Parameters
        ----------
        baseline
            One of the game's `baselines`.
        margin
            The new `margin`.

        Returns
        -------
        Decisions
            A copy, which shares the values.
        """
        game, state = self.game, self.state
        if len(state) and baseline not in self._by_baseline:
            probs = game.baseline(baseline, game.conceal(state), game.legal(state))
            self._by_baseline[baseline] = (probs * np.nan_to_num(self.values)).sum(axis=1)
        return replace(self, baseline=self._by_baseline.get(baseline, np.empty(0)), margin=margin)


def evaluate_moves(game: Valued, games: Games, criteria: MoveCriteria) -> Decisions:
    """Return the player's decisions in `games`, with every legal move valued. Values are cached."""
    key = hashlib.sha256(repr((game.name, criteria.depth, games.actions.shape)).encode())
    for array in (games.start, games.actions, games.seat):
        key.update(array.tobytes())
    found = _kept.pop(key.digest(), None) or _valued(game, games, criteria.depth)
    # An array of objects has addresses for bytes, which say nothing of the games.
    if not games.start.dtype.hasobject:
        _kept[key.digest()] = found
    while sum(kept.values.nbytes + kept.state.nbytes for kept in _kept.values()) > _KEPT_BYTES:
        del _kept[next(iter(_kept))]
    return replace(found, games=games).against(criteria.baseline, criteria.margin)


def _valued(game: Valued, games: Games, depth: int) -> Decisions:
    """Replay the games, and value the moves at each of the player's turns that had a choice."""
    state, rows = games.start, np.arange(len(games))
    parts = [(rows[:0], rows[:0], state[:0], games.actions[:0].ravel())]
    for turn, column in enumerate(games.actions.T, start=1):
        going = column[rows] != NO_MOVE
        if not going.any():
            break
        state, rows = state[going], rows[going]
        own = (game.to_move(state) == games.seat[rows]) & (game.legal(state).sum(axis=1) > 1)
        parts.append((rows[own], np.full(own.sum(), turn), state[own], column[rows[own]]))
        state = game.step(state, column[rows].astype(np.int64))
    row, turns, state, played = map(np.concatenate, zip(*parts, strict=True))
    values, reach = np.empty((0, game.n_actions)), np.empty(0, np.int64)
    if len(state):
        found = game.move_values(game.conceal(state), depth)
        values, reach = found.values, np.asarray(found.depth)
    order = np.argsort(row, kind="stable")
    order = order[~np.isnan(values[order]).all(axis=1)]
    parted = {"row": row, "turn": turns, "state": state, "played": played, "depth": reach}
    chosen: dict[str, Any] = {name: array[order] for name, array in parted.items()}
    unset = np.full(len(order), np.nan)
    return Decisions(game, games, values=values[order], baseline=unset, margin=np.nan, **chosen)
