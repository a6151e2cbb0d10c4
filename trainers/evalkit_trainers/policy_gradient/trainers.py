"""PPO, MMD, TRPO and DAgger as a plan sees them. Torch is imported only to train."""

import math
from collections.abc import Iterator, Sequence
from pkgutil import resolve_name
from typing import ClassVar

from evalkit import Checkpoint, Diverged, Game, Gridded, InputError, Run, Trainer, TreeGame
from evalkit_trainers.policy_gradient.settings import (
    CELLWISE,
    ActorCriticSettings,
    DAggerSettings,
    MMDSettings,
    PolicyNetworkSettings,
    PPOSettings,
    StepReward,
    TRPOSettings,
)
from evalkit_trainers.rewards import validate_tree_game

#: In a game with no grid, every number of an observation is a cell.
MOST_CELLS = 512
#: The time that a step takes with each kind of network, roughly, as measured in Gin Rummy.
_COST = {"mlp": 1, "conv": 4, "set": 4, "attention": 7, "recurrent": 7}


class PolicyNetworkTrainer(Trainer):
    step_unit = "steps"
    requires = ("torch",)
    #: The `Learner` that makes the updates.
    learner: ClassVar[str]

    def objection(self, game: Game, settings: PolicyNetworkSettings) -> str | None:
        kind, cells = settings.network.kind, math.prod(game.observation_shape)
        if kind in CELLWISE and not isinstance(game, Gridded) and cells > MOST_CELLS:
            return (
                f'A "{kind}" network takes at most {MOST_CELLS} inputs, and "{game.name}" has '
                f'{cells}. Use "mlp".'
            )
        if settings.network.input == "information_state" and not isinstance(game, TreeGame):
            return (
                f'"{game.name}" has no information states apart from its observations. '
                'Use input = "raw".'
            )
        if objection := super().objection(game, settings):
            return objection
        if isinstance(settings, ActorCriticSettings):
            return _validate_reward(game, settings.reward)
        return None

    def resolved(self, game: Game, settings: PolicyNetworkSettings) -> PolicyNetworkSettings:
        is_open = "backend" not in settings.model_fields_set
        if isinstance(settings, PPOSettings) and is_open and settings.fits_kernel:
            return settings.model_copy(update={"backend": "kernel"})
        return settings

    def fixed_players(self, settings: PolicyNetworkSettings) -> list[str]:
        return settings.players

    def pinned(self, settings: PolicyNetworkSettings) -> list[str]:
        return super().pinned(settings) + ([settings.warm_start] if settings.warm_start else [])

    def seconds(self, game: Game, settings: PolicyNetworkSettings) -> float:
        return _COST[settings.network.kind] * settings.steps * (1 + settings.epochs) / 80_000

    def require_device(self, settings: PolicyNetworkSettings, device: str) -> None:
        if isinstance(settings, PPOSettings) and settings.backend == "kernel":
            raise InputError(
                f'The kernel runs on the CPU, not on "{device}". Leave --device out, or give the '
                'plan backend = "torch" under [train].'
            )
        from evalkit_trainers.devices import check_device

        check_device(device)

    def train(
        self, game: Game, runs: Sequence[Run], device: str
    ) -> Iterator[Checkpoint | Diverged]:
        from evalkit_trainers.policy_gradient.training import Training, one_thread

        for index, run in enumerate(runs):
            with one_thread():
                training = Training(game, run, resolve_name(self.learner), device)
            for _, step in self.stretches(run):
                with one_thread():
                    is_finite = training.advance(step)
                if not is_finite:
                    yield Diverged(index, step, "a loss or a weight is no longer finite")
                    break
                yield training.checkpoint(index, step)


def _validate_reward(game: Game, reward: StepReward) -> str | None:
    try:
        game.term_weights(reward.terms | reward.shared | reward.fading)
    except InputError as error:
        return str(error)
    if reward.shaping != "none" and (objection := validate_tree_game(game, reward)):
        return f"Shaping by a potential: {objection}"
    return None


class PPO(PolicyNetworkTrainer):
    """Proximal policy optimisation (Schulman et al. 2017), with illegal actions masked."""

    version = 1
    settings = PPOSettings
    learner = "evalkit_trainers.policy_gradient.ppo:PPOLearner"


class MMD(PolicyNetworkTrainer):
    """Magnetic mirror descent (Sokota et al. 2023), with the uniform policy as its magnet."""

    version = 1
    settings = MMDSettings
    learner = "evalkit_trainers.policy_gradient.mmd:MMDLearner"


class TRPO(PolicyNetworkTrainer):
    """Trust region policy optimisation (Schulman et al. 2015), with illegal actions masked."""

    version = 1
    settings = TRPOSettings
    learner = "evalkit_trainers.policy_gradient.trpo:TRPOLearner"


class DAgger(PolicyNetworkTrainer):
    """Imitation of a teacher in the positions that the learner reaches (Ross et al. 2011)."""

    version = 1
    settings = DAggerSettings
    learner = "evalkit_trainers.policy_gradient.dagger:DAggerLearner"
