"""PPO, TRPO and DAgger as a plan sees them. Torch is imported only to train."""

import math
from collections.abc import Iterator, Sequence
from typing import ClassVar

from evalkit._agents.players import is_code, parse_player, resolve_player
from evalkit._agents.trainer import Checkpoint, Diverged, Run, Trainer
from evalkit._errors import InputError, choices
from evalkit._games.game import Game, Gridded, Rewarding
from evalkit._registry import import_object
from evalkit_trainers.deep.settings import (
    CELLWISE,
    ActorCriticSettings,
    DAggerSettings,
    DeepSettings,
    PPOSettings,
    StepReward,
    TRPOSettings,
)
from evalkit_trainers.rewards import tree_objection

#: In a game with no grid, every number of an observation is a cell.
MOST_CELLS = 512


class DeepTrainer(Trainer):
    step_unit = "steps"
    requires = ("torch",)
    #: The `Learner` that makes the updates.
    learner: ClassVar[str]

    def objection(self, game: Game, settings: DeepSettings) -> str | None:
        kind, cells = settings.network.kind, math.prod(game.observation_shape)
        if kind in CELLWISE and not isinstance(game, Gridded) and cells > MOST_CELLS:
            return (
                f'A "{kind}" network takes at most {MOST_CELLS} inputs, and "{game.name}" has '
                f'{cells}. Use "mlp".'
            )
        for name in settings.players:
            try:
                spec, _ = resolve_player(parse_player(name), game)
            except InputError as error:
                return str(error)
            if is_code(spec.source) and ".py:" not in spec.source:
                return f'Name "{name}" as path/to/file.py:function, so that it can be pinned.'
        if isinstance(settings, ActorCriticSettings):
            return _reward_objection(game, settings.reward)
        return None

    def pinned(self, settings: DeepSettings) -> list[str]:
        sources = [parse_player(name).source for name in settings.players]
        files = [s.rpartition(":")[0] if is_code(s) else s for s in sources if set(s) & set("./")]
        return files + ([settings.warm_start] if settings.warm_start else [])

    def seconds(self, game: Game, settings: DeepSettings) -> float:
        return settings.steps * (1 + settings.epochs) / 80_000

    def require_device(self, settings: DeepSettings, device: str) -> None:
        from evalkit_trainers.devices import check_device

        check_device(device)

    def train(
        self, game: Game, runs: Sequence[Run], device: str
    ) -> Iterator[Checkpoint | Diverged]:
        from evalkit_trainers.deep.training import Training, one_thread

        for index, run in enumerate(runs):
            with one_thread():
                training = Training(game, run, import_object(self.learner), device)
            for _, step in self.stretches(run):
                with one_thread():
                    is_finite = training.advance(step)
                if not is_finite:
                    yield Diverged(index, step, "a loss or a weight is no longer finite")
                    break
                yield training.checkpoint(index, step)


def _reward_objection(game: Game, reward: StepReward) -> str | None:
    terms = game.reward_terms if isinstance(game, Rewarding) else ()
    for name in (*reward.terms, *reward.shared, *reward.fading):
        if name not in terms:
            return f'"{game.name}" has no reward term "{name}". {choices(name, terms, "terms")}'
    if reward.shaping != "none" and (objection := tree_objection(game, reward)):
        return f"Shaping by a potential: {objection}"
    return None


class PPO(DeepTrainer):
    """Proximal policy optimisation (Schulman et al. 2017), with illegal actions masked."""

    version = 1
    settings = PPOSettings
    learner = "evalkit_trainers.deep.ppo:Clipped"


class TRPO(DeepTrainer):
    """Trust region policy optimisation (Schulman et al. 2015), with illegal actions masked."""

    version = 1
    settings = TRPOSettings
    learner = "evalkit_trainers.deep.trpo:TrustRegion"


class DAgger(DeepTrainer):
    """Imitation of a teacher in the positions that the learner reaches (Ross et al. 2011)."""

    version = 1
    settings = DAggerSettings
    learner = "evalkit_trainers.deep.dagger:Imitation"
