"""Tabular Q-learning (Watkins 1989) over information sets."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit import (
    Checkpoint,
    Diverged,
    Game,
    Run,
    Settings,
    TablePolicy,
    Trainer,
    compiled,
)
from evalkit_trainers.draws import Keys, choose, episodes, sample_chance, uniform
from evalkit_trainers.rewards import Reward, reward_tables, validate_tree_game
from evalkit_trainers.settings import Count, Share

#: Episodes dealt at a time, which bounds memory.
STRIDE = 100_000


class QLearningSettings(Settings):
    episodes: Count = 500_000
    checkpoint_every: Count = 50_000
    #: In self-play one table learns both seats at once; against "random", the seats alternate.
    opponent: Literal["self", "random"] = "self"
    learning_rate: float = Field(default=0.01, gt=0, le=1)
    discount: Share = 1.0
    #: The share of moves made at random, which moves linearly from the start value to the end
    #: value.
    epsilon_start: Share = 1.0
    epsilon_end: Share = 0.1
    epsilon_decay_episodes: Count = 100_000
    reward: Reward = Reward()


class QLearning(Trainer):
    """Tabular Q-learning. A checkpoint's policy is greedy, and breaks ties at random."""

    version = 1
    settings = QLearningSettings
    step_unit = "episodes"

    def objection(self, game: Game, settings: QLearningSettings) -> str | None:
        return validate_tree_game(game, settings.reward)

    def seconds(self, game: Game, settings: QLearningSettings) -> float:
        return settings.episodes / 2_000_000

    def train(
        self, game: Game, runs: Sequence[Run], device: str
    ) -> Iterator[Checkpoint | Diverged]:
        game = game.as_tree()
        tree, s = game.tree, runs[0].settings
        rules = (tree.children, tree.seat, tree.infoset, tree.legal, tree.chance)
        rewards = reward_tables(game, s.reward, s.discount)
        for index, run in enumerate(runs):
            values = np.array(run.state["values"]) if run.state else np.zeros(tree.legal.shape)
            for done, step in self.stretches(run):
                for first in range(done, step, STRIDE):
                    numbers = np.arange(first, min(first + STRIDE, step))
                    ends = [0, s.epsilon_decay_episodes], [s.epsilon_start, s.epsilon_end]
                    learns = (numbers[:, None] % 2 == [0, 1]) | (s.opponent == "self")
                    starts = episodes(game, run, first, len(numbers))
                    plan = (*starts, np.interp(numbers, *ends), learns)
                    _learn(values, rules, rewards, *plan, s.learning_rate, s.discount)
                if not np.isfinite(values).all():
                    yield Diverged(index, step, "an action value is no longer finite")
                    break
                masked = np.where(tree.legal, values, -np.inf)
                best = masked == masked.max(axis=1, keepdims=True)
                policy = TablePolicy(game, best / best.sum(axis=1, keepdims=True))
                yield Checkpoint(index, step, policy.stored(), {"values": values})


@compiled
def _learn(
    values: NDArray[np.float64],
    rules: Any,
    rewards: Any,
    keys: Keys,
    roots: NDArray[np.intp],
    epsilons: NDArray[np.float64],
    learns: NDArray[np.bool_],
    rate: float,
    discount: float,
) -> None:
    (children, seats, infosets, legal, chance), (arrival, departure) = rules, rewards
    weights = np.zeros(legal.shape[1])
    # Each seat's last information set and action, which wait for what follows them.
    waiting = np.zeros((2, 2), dtype=np.int64)
    for episode in range(len(keys)):
        node, draw = roots[episode], 1  # the deal took draw 0
        waiting[0, 0] = waiting[1, 0] = -1
        while True:
            infoset, mover = infosets[node], seats[node]
            best = 0.0 if infoset < 0 else -np.inf
            for action in range(len(weights)):
                if infoset >= 0 and legal[infoset, action]:
                    best = max(best, values[infoset, action])
            for seat in range(2):
                before, action = waiting[seat, 0], waiting[seat, 1]
                if before >= 0 and learns[episode, seat] and (infoset < 0 or seat == mover):
                    target = arrival[node, seat] - departure[before] + discount * best
                    values[before, action] += rate * (target - values[before, action])
            if infoset < 0:
                break
            greedy = learns[episode, mover] and uniform(keys[episode], draw) >= epsilons[episode]
            for action in range(len(weights)):
                weights[action] = not greedy or values[infoset, action] == best
            action = choose(weights, legal[infoset], uniform(keys[episode], draw + 1))
            waiting[mover, 0], waiting[mover, 1] = infoset, action
            node, draw = sample_chance(chance, children[node, action], keys[episode]), draw + 2
