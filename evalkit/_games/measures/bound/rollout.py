"""A response that improves on the target by rollouts of the target's own policy.

The method is that of Tesauro and Galperin (1996). It searches only near the end of a game, where
rollouts are short and their outcomes clear. Elsewhere it plays as the target does, so on most deals
the two games cancel and add no noise.
"""

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.policy import Policy, View
from evalkit._games.agents.search.playouts import lead
from evalkit._games.agents.simple import random_actions
from evalkit._games.arena.play.faults import request_actions
from evalkit._games.measures.bound.target import Floats, Target
from evalkit._games.rules.game import NOBODY, Redealable
from evalkit._random import Keys, derive

#: A decision is searched if most of `_TRIALS` trial rollouts end within `_HORIZON` moves.
_HORIZON, _TRIALS = 12, 3
#: Standard errors by which an action must beat the target's own.
_MARGIN = 1.5
_ROLLOUTS_AT_ONCE = 1 << 15


class TargetRollouts(Policy):
    """Plays as the target does, except where rollouts show that another action is better."""

    slow = True

    def __init__(self, target: Target, rollouts: int) -> None:
        assert isinstance(target.game, Redealable)
        self._target, self._game, self._rollouts = target, target.game, rollouts

    def act(self, view: View) -> NDArray[np.integer]:
        actions = self._own(view)
        rows = np.flatnonzero(view.legal.sum(axis=1) > 1)
        trials = self._scores(view[rows], actions[rows], _TRIALS, derive(view.keys[rows], 0))
        rows = rows[np.isfinite(trials).mean(axis=1) > 0.5]
        size = max(_ROLLOUTS_AT_ONCE // (self._rollouts * self._game.n_actions), 1)
        for some in np.split(rows, range(size, len(rows), size)) if len(rows) else ():
            actions[some] = self._improved(view[some], actions[some])
        return actions

    def _improved(self, view: View, own: NDArray[np.integer]) -> NDArray[np.integer]:
        """Return the best action by rollouts where it clearly beats `own`, and `own` elsewhere.

        Every action of a decision is tried on the same sampled cards.
        """
        rows, actions = np.nonzero(view.legal)
        scores = np.zeros((*view.legal.shape, self._rollouts))
        found = self._scores(view[rows], actions, self._rollouts, derive(view.keys[rows], 1))
        scores[rows, actions] = found
        # Where either rollout is unfinished, the two count as equal.
        gains = np.nan_to_num(scores - scores[np.arange(len(view)), own][:, None])
        sure = gains.mean(axis=2) - _MARGIN * gains.std(axis=2) / np.sqrt(self._rollouts)
        sure[~view.legal] = 0
        return np.where(sure.max(axis=1) > 0, sure.argmax(axis=1), own)

    def _scores(self, view: View, actions: NDArray[np.integer], count: int, keys: Keys) -> Floats:
        """Score `count` rollouts after each action, as decisions × rollouts.

        A rollout that does not end within the horizon scores NaN.
        """
        game, draws = self._game, derive(keys[:, None], np.arange(count)).ravel()
        scores, going = np.full(len(draws), np.nan), np.arange(len(draws))
        if not len(view):
            return scores.reshape(0, count)
        seats = view.seat.repeat(count)
        state = game.redeal(view.known.repeat(count, axis=0), derive(draws, 0))
        state = game.step(state, actions.repeat(count))
        for move in range(1, _HORIZON + 1):
            over = game.to_move(state) == NOBODY
            leads = lead(game, state[over], self._target.score)
            scores[going[over]] = leads * (1 - 2 * seats[going[over]])
            state, going = state[~over], going[~over]
            if not len(going) or move == _HORIZON:
                break
            seen = View(game, state, derive(draws[going], move), going, sees_hidden=False)
            state = game.step(state, self._own(seen))
        return scores.reshape(-1, count)

    def _own(self, view: View) -> NDArray[np.int64]:
        """Return the target's actions, with a random legal action in place of each fault."""
        actions = request_actions(self._target.policy, view, None)
        if len(bad := np.flatnonzero(actions < 0)):
            actions[bad] = random_actions(view.legal[bad], view.keys[bad])
        return actions
