from collections.abc import Iterator, Sequence

import numpy as np

import evalkit


class AveragesSettings(evalkit.Settings):
    episodes: int = 500
    checkpoint_every: int = 250
    exploration: float = 0.2


class Averages(evalkit.Trainer):
    """Self-play on each move's average payoff, for games whose observation is one-hot."""

    version, settings, step_unit = 1, AveragesSettings, "episodes"

    def train(
        self, game: evalkit.Game, runs: Sequence[evalkit.Run], device: str
    ) -> Iterator[evalkit.Checkpoint]:
        for index, run in enumerate(runs):
            shape = (*game.observation_shape, game.n_actions)
            means = run.state["means"].copy() if run.state else np.zeros(shape)
            for done, step in self.stretches(run):
                # From the seed and the step, so that a resumed run goes on as if never stopped.
                rng = np.random.default_rng([run.seed, done])
                for _ in range(done, step):
                    play_and_learn(game, means, rng, run.settings.exploration)
                policy = evalkit.StoredPolicy("averages", {}, {"means": means})
                yield evalkit.Checkpoint(index, step, policy, state={"means": means})


def play_and_learn(
    game: evalkit.Game, means: np.ndarray, rng: np.random.Generator, exploration: float
) -> None:
    state, moves = game.start(rng.integers(2**63, size=1, dtype=np.uint64)), []
    while (seat := game.to_move(state)[0]) >= 0:
        place = game.observe(state)[0].argmax()
        wishes = rng.random(game.n_actions) if rng.random() < exploration else means[place]
        action = np.where(game.legal(state), wishes, -np.inf).argmax(axis=1)
        moves.append((seat, place, action[0]))
        state = game.step(state, action)
    for seat, place, action in moves:
        means[place, action] += 0.05 * (game.payoffs(state)[0, seat] - means[place, action])


class BestAverage(evalkit.Policy):
    """Builds a checkpoint's player from its arrays."""

    def __init__(self, game: evalkit.Game, stored: evalkit.StoredPolicy) -> None:
        self.means = stored.arrays["means"]

    def act(self, view: evalkit.View) -> np.ndarray:
        return np.where(view.legal, view.observation @ self.means, -np.inf).argmax(axis=1)
