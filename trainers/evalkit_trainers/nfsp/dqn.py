"""Double DQN against a random opponent: NFSP's best response alone. See `definition`."""

from typing import Self

from pydantic import model_validator

from evalkit import Game, TreeGame
from evalkit_trainers.nfsp.state import TrainingProblem, network_spec
from evalkit_trainers.nfsp.trainer import NeuralSettings, NeuralTrainer, make_task
from evalkit_trainers.settings import (
    BatchSize,
    Capacity,
    Count,
    Layers,
    Rate,
    Share,
    require_at_least,
)


class DQNSettings(NeuralSettings):
    """The names and defaults of RLCard's ``DQNAgent``, with the layers of its example."""

    mlp_layers: Layers = [64, 64]  # noqa: RUF012
    replay_memory_size: Capacity = 20_000
    replay_memory_init_size: Count = 100
    batch_size: BatchSize = 32
    train_every: Count = 1
    learning_rate: Rate = 0.00005
    update_target_estimator_every: Count = 1_000
    discount_factor: Share = 0.99
    epsilon_start: Share = 1.0
    epsilon_end: Share = 0.1
    epsilon_decay_steps: Count = 20_000

    @model_validator(mode="after")
    def _buffer_holds_a_batch(self) -> Self:
        require_at_least(
            self, ("replay_memory_size", "batch_size"), ("replay_memory_init_size", "batch_size")
        )
        return self


class DQN(NeuralTrainer):
    """Double DQN against a random opponent, with seats drawn by a coin.

    A checkpoint's policy plays the action of highest value.
    """

    version = 1
    settings = DQNSettings
    agents, averages = 1, 0

    def task(self, game: TreeGame, settings: DQNSettings) -> TrainingProblem:
        s, inputs = settings, self.inputs(game, settings)
        shape = inputs.shape[1], game.n_actions
        network = network_spec(shape, s.mlp_layers, s.learning_rate, s.batch_size, tanh=True)
        return make_task(
            game,
            inputs,
            s.reward,
            coin=True,
            q=network,
            double=True,
            anticipatory=1.0,
            discount=s.discount_factor,
            epsilon_start=s.epsilon_start,
            epsilon_end=s.epsilon_end,
            epsilon_steps=s.epsilon_decay_steps,
            replay_size=s.replay_memory_size,
            reservoir_size=0,
            q_from=s.replay_memory_init_size,
            q_every=s.train_every,
            target_every=s.update_target_estimator_every,
            # With no reservoir, these are never used.
            average=network,
            average_from=1,
            average_every=1,
        )

    def seconds(self, game: Game, settings: DQNSettings) -> float:
        return settings.episodes / (50_000 if settings.backend == "kernel" else 700)
