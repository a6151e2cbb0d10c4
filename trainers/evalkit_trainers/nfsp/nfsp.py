"""Neural fictitious self-play between two agents. The algorithm is in `definition`."""

from typing import Any, Literal, Self

from pydantic import model_serializer, model_validator

from evalkit import Game, TreeGame
from evalkit_trainers.nfsp.presets import PRESETS
from evalkit_trainers.nfsp.state import Singles, TrainingProblem, network_spec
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

_EXTRA_KEYS = ("preset", "input", "batch_norm", "optimizer", "q_activation", "q_double")


class NFSPSettings(NeuralSettings):
    """The names and defaults of RLCard's ``NFSPAgent``, with the layers of its example."""

    #: A named set of defaults for the settings below. See `presets`.
    preset: Literal["rlcard", "openspiel", "equilibrium"] = "rlcard"
    input: Literal["observation", "information_state"] = "observation"
    batch_norm: bool = True
    optimizer: Literal["adam", "sgd"] = "adam"
    anticipatory_param: Share = 0.1

    hidden_layers_sizes: Layers = [64, 64]  # noqa: RUF012
    reservoir_buffer_capacity: Capacity = 20_000
    min_buffer_size_to_learn: Count = 100
    batch_size: BatchSize = 256
    train_every: Count = 1
    sl_learning_rate: Rate = 0.005

    q_mlp_layers: Layers = [64, 64]  # noqa: RUF012
    q_activation: Literal["tanh", "relu"] = "tanh"
    q_double: bool = True
    q_replay_memory_size: Capacity = 20_000
    q_replay_memory_init_size: Count = 100
    q_batch_size: BatchSize = 32
    q_train_every: Count = 1
    rl_learning_rate: Rate = 0.1
    q_update_target_estimator_every: Count = 1_000
    q_discount_factor: Share = 0.99
    q_epsilon_start: Share = 0.06
    q_epsilon_end: Share = 0.0
    q_epsilon_decay_steps: Count = 1_000_000

    @model_validator(mode="before")
    @classmethod
    def _with_preset(cls, given: Any) -> Any:
        return (
            PRESETS.get(str(given.get("preset")), {}) | given if isinstance(given, dict) else given
        )

    @model_serializer(mode="wrap")
    def _without_default_extras(self, dump: Any) -> dict[str, Any]:
        """Omit the keys that RLCard lacks, if they are all at their defaults.

        A run is named by its settings, so this keeps the names of runs in plans that were
        registered without these keys.
        """
        fields, values = type(self).model_fields, dump(self)
        is_rlcards = all(getattr(self, key) == fields[key].default for key in _EXTRA_KEYS)
        return {k: v for k, v in values.items() if not (is_rlcards and k in _EXTRA_KEYS)}

    @model_validator(mode="after")
    def _buffers_hold_a_batch(self) -> Self:
        require_at_least(
            self,
            ("reservoir_buffer_capacity", "batch_size"),
            ("reservoir_buffer_capacity", "min_buffer_size_to_learn"),
            ("q_replay_memory_size", "q_batch_size"),
            ("q_replay_memory_init_size", "q_batch_size"),
        )
        return self


class NFSP(NeuralTrainer):
    """Neural fictitious self-play. A checkpoint's policy is the pair of average policies."""

    version = 1
    settings = NFSPSettings
    agents = averages = 2

    def inputs(self, game: TreeGame, settings: NFSPSettings) -> Singles:
        if settings.input == "information_state":
            return game.information_states()
        return super().inputs(game, settings)

    def task(self, game: TreeGame, settings: NFSPSettings) -> TrainingProblem:
        s, inputs = settings, self.inputs(game, settings)
        shape, tanh = (inputs.shape[1], game.n_actions), s.q_activation == "tanh"
        both = {"norm": s.batch_norm, "sgd": s.optimizer == "sgd"}
        return make_task(
            game,
            inputs,
            s.reward,
            coin=game.seats_drawn,
            q=network_spec(
                shape, s.q_mlp_layers, s.rl_learning_rate, s.q_batch_size, tanh=tanh, **both
            ),
            average=network_spec(
                shape, s.hidden_layers_sizes, s.sl_learning_rate, s.batch_size, tanh=False, **both
            ),
            double=s.q_double,
            anticipatory=s.anticipatory_param,
            discount=s.q_discount_factor,
            epsilon_start=s.q_epsilon_start,
            epsilon_end=s.q_epsilon_end,
            epsilon_steps=s.q_epsilon_decay_steps,
            replay_size=s.q_replay_memory_size,
            reservoir_size=s.reservoir_buffer_capacity,
            q_from=s.q_replay_memory_init_size,
            q_every=s.q_train_every,
            target_every=s.q_update_target_estimator_every,
            average_from=max(s.min_buffer_size_to_learn, s.batch_size),
            average_every=s.train_every,
        )

    def seconds(self, game: Game, settings: NFSPSettings) -> float:
        fewer = min(settings.train_every, settings.q_train_every, 10)
        return settings.episodes / fewer / (10_000 if settings.backend == "kernel" else 150)
