"""Agents whose answer to one observation does not depend on any other, and so get batches."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.own.numbers import as_probabilities, sample
from evalkit._games.agents.own.options import Agent
from evalkit._games.agents.own.sequential import FunctionAgent
from evalkit._games.agents.policy import Policy, View
from evalkit._games.agents.simple import random_actions
from evalkit._games.rules.game import NOBODY, Game, State
from evalkit._games.rules.sequence_form import Floats
from evalkit._games.rules.single import Tensor, observe
from evalkit._random import deal_keys, derive

#: From a batch of observations and of masks to an action, or a row of numbers, for each.
BatchFunction = Callable[[NDArray[np.float32], NDArray[np.bool_]], Any]

_TRIAL_GAMES, _TRIAL_MOVES = 6, 8


class BatchedAgent(Policy):
    """A stateless function of batches as a policy."""

    stateless, recurrent = True, False

    def __init__(self, function: BatchFunction, options: Agent) -> None:
        self._function, self.options = function, options

    def act(self, view: View) -> NDArray[Any]:
        answers = self._ask(view)
        return answers if answers.ndim < 2 else sample(answers, view.draws)

    def probabilities(self, view: View) -> Floats | None:
        answers = self._ask(view)
        return None if answers.ndim < 2 else answers

    def singly(self, game: Game) -> FunctionAgent:
        """Return the same player as one that is asked for one decision at a time."""

        def function(observation: NDArray[np.float32], legal: NDArray[np.bool_]) -> Any:
            return self._function(observation[None], legal[None])[0]

        return FunctionAgent(game, replace(self.options, agent=function))

    def _ask(self, view: View) -> NDArray[Any]:
        observations = observe(view.game, view._state, self.options.tensor)
        answers = np.asarray(self._function(observations, view.legal.copy()))
        if answers.ndim < 2:
            return answers
        return as_probabilities(answers.astype(np.float64), view.legal, self.options.outputs)


def trial_batch(game: Game, tensor: Tensor) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
    """Return the observations and masks of a few dozen decisions from random play."""
    state = _trial_states(game)
    return observe(game, state, tensor), game.legal(state)


@cache
def _trial_states(game: Game) -> State:
    keys = deal_keys(0, "trial", count=_TRIAL_GAMES)
    state, met = game.start(keys), []
    for move in range(_TRIAL_MOVES):
        going = game.to_move(state) != NOBODY
        if not going.any():
            break
        met.append(state := state[going])
        keys = keys[going]
        state = game.step(state, random_actions(game.legal(state), derive(keys, 1_000 + move)))
    return np.concatenate(met)


def ignores_the_batch(
    function: BatchFunction, observations: NDArray[np.float32], legal: NDArray[np.bool_]
) -> bool:
    """Whether each answer is the same alone, in a batch, and in that batch reversed."""
    alone = [function(observations[[row]], legal[[row]]) for row in range(len(legal))]
    # One that remembers is never given a batch, which might change the shape of its memory.
    if not is_close(function(observations[:1], legal[:1]), alone[0]):
        return False
    try:
        together = function(observations.copy(), legal.copy())
        backwards = function(observations[::-1].copy(), legal[::-1].copy())
    except Exception:  # It takes one observation at a time.
        return False
    expected = np.concatenate(alone)
    return is_close(together, expected) and is_close(backwards, expected[::-1])


def is_close(first: Any, second: Any) -> bool:
    """Whether two arrays are equal but for rounding in single precision."""
    if np.shape(first) != np.shape(second):
        return False
    return np.allclose(first, second, rtol=1e-4, atol=1e-5, equal_nan=True)
