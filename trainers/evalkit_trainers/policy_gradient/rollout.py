"""Whole games from the arena's loop, cut into the learner's decisions and their rewards."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit import Game, Policy, Rewarding, TreeGame, play_games
from evalkit_trainers.draws import Keys
from evalkit_trainers.policy_gradient.player import has_choice
from evalkit_trainers.policy_gradient.settings import StepReward

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Rollout:
    """A batch of training games, move by move. An episode is one seat's decisions in one game."""

    game: Game
    #: For each game: the payoffs of a (the learner) and b, a's outcome, a's seat, and whether b's
    #: decisions are learned from too, as in self-play.
    payoffs: Floats
    outcome: NDArray[np.int8]
    seat_a: NDArray[np.int8]
    both: NDArray[np.bool_]
    #: For each move, ordered by game: the game's index, the state before the move, and the action.
    slots: NDArray[np.intp]
    states: np.ndarray
    actions: NDArray[np.int64]

    @cached_property
    def legal(self) -> NDArray[np.bool_]:
        return self.game.legal(self.states)

    @cached_property
    def by_seat(self) -> list[NDArray[np.intp]]:
        """For each seat, the moves that were a learner's decisions."""
        mover = self.game.to_move(self.states)
        learns = self.both[self.slots] | (mover == self.seat_a[self.slots])
        chosen = learns & has_choice(self.legal)
        return [np.flatnonzero(chosen & (mover == seat)) for seat in (0, 1)]

    @cached_property
    def decisions(self) -> NDArray[np.intp]:
        """The indices of the moves that were a learner's decisions, ordered by episode."""
        return np.concatenate(self.by_seat)

    @cached_property
    def first(self) -> NDArray[np.bool_]:
        """Whether each decision begins an episode."""
        return np.concatenate([np.diff(self.slots[own], prepend=-1) != 0 for own in self.by_seat])

    def rewards(self, reward: StepReward, discount: float, progress: float) -> Floats:
        """Return the reward from each decision until its seat's next one, or the end of the
        game."""
        immediate, shared, phases = self._terms(reward, progress)
        last = np.diff(self.slots, append=-1) != 0
        ended, rewards = self.slots[last], []
        for seat, own in enumerate(self.by_seat):
            player = (self.seat_a[ended] != seat).astype(np.intp)
            outcome = self.outcome[ended] * (1 - 2 * player)
            earned = immediate[:, seat].copy()
            earned[last] += reward.payoff * self.payoffs[ended, player]
            earned[last] += reward.win * (outcome > 0) + reward.loss * (outcome < 0)
            earned[own] += reward.decision

            sharers = np.bincount(phases[own], minlength=phases.max() + 1)
            earned[own] += np.bincount(phases, shared[:, seat])[phases[own]] / sharers[phases[own]]
            # The shared reward of a phase in which the seat had no choice goes to its last
            # decision.
            earned += shared[:, seat] * (sharers[phases] == 0)

            latest = np.searchsorted(own, np.arange(len(earned)), side="right") - 1
            caused = np.append(self.slots[own], -1)[latest] == self.slots
            rewards.append(np.bincount(latest[caused], earned[caused], minlength=len(own)))
        return (np.concatenate(rewards) + self._shaping(reward, discount)) / reward.divide

    def _terms(self, reward: StepReward, progress: float) -> tuple[Floats, Floats, NDArray[Any]]:
        """Return the immediate and the shared rewards as moves × seats, and each move's phase.

        The phase is a number that is unique across the games.
        """
        game = self.game
        if not isinstance(game, Rewarding) or not (reward.terms or reward.shared or reward.fading):
            nothing = np.zeros((len(self.slots), 2))
            return nothing, nothing, self.slots

        weights = game.term_weights
        terms = game.terms(self.states, game.step(self.states, self.actions))
        left = max(1 - progress / reward.fade_until, 0)
        phase = game.phase(self.states).astype(np.int64)
        return (
            (terms * (weights(reward.terms) + left * weights(reward.fading))).sum(axis=2),
            (terms * weights(reward.shared)).sum(axis=2),
            np.unique(phase * len(self.seat_a) + self.slots, return_inverse=True)[1],
        )

    def _shaping(self, reward: StepReward, discount: float) -> Floats | float:
        if reward.shaping == "none" or not isinstance(self.game, TreeGame):
            return 0.0
        infosets = self.game.conceal(self.states[self.decisions])
        now = reward.shaping_weight * self.game.potential(reward.shaping)[infosets]
        return discount * np.append(now[1:] * ~self.first[1:], 0) - now


def roll_out(
    game: Game,
    players: Sequence[Policy],
    deals: Keys,
    seat_a: NDArray[np.int8],
    both: NDArray[np.bool_],
) -> Rollout:
    moves: list[tuple[Any, ...]] = []
    ends = play_games(game, players, deals, seat_a, watch=lambda *move: moves.append(move))
    slots, states, actions = (np.concatenate(column) for column in zip(*moves, strict=True))
    order = np.argsort(slots, kind="stable")
    return Rollout(game, *ends, seat_a, both, slots[order], states[order], actions[order])
