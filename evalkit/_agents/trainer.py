"""What every trainer provides, and the trainers by name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

from numpy.typing import NDArray

from evalkit._agents.policy import StoredPolicy
from evalkit._games.game import Game
from evalkit._registry import Registry
from evalkit._settings import Settings

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Run:
    """One seed of one arm."""

    seed: int
    #: An instance of the trainer's `settings`.
    settings: Any
    #: The `step` and `state` of the checkpoint to go on from; 0 and None at the start.
    step: int = 0
    state: Arrays | None = None
    #: The workspace, which paths in the settings are relative to.
    root: Path = Path()


@dataclass(frozen=True)
class Checkpoint:
    """A run at one of its planned steps. The arrays need last only until the trainer goes on."""

    #: The run's position in its group.
    run: int
    step: int
    policy: StoredPolicy
    #: All that the run needs to go on as if never stopped: weights, buffers, random state.
    state: Arrays
    #: Signs of training going wrong, such as losses. They are stored beside the measures.
    diagnostics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Diverged:
    """The end of a run whose numbers are no longer finite. The rest of its group goes on."""

    run: int
    step: int
    reason: str


class Trainer(ABC):
    """Turns runs into checkpoints, and writes no file.

    A run's checkpoints depend on its seed and settings alone: not on its group, and not on
    whether it was resumed. Only `train` and `require_device` may import torch.
    """

    #: Changes when the same seed and settings would give other results.
    version: ClassVar[int]
    #: Every key of ``[train]`` but ``algorithm``. The lock records them all, defaults included.
    settings: ClassVar[type[Settings]]
    #: What a step counts, such as "episodes"; also the setting that holds a run's length.
    step_unit: ClassVar[str]
    #: Modules that `train` needs and that a plain install lacks.
    requires: ClassVar[tuple[str, ...]] = ()

    def objection(self, game: Game, settings: Any) -> str | None:
        """Why these settings cannot train on this game, and what would."""
        return None

    def steps(self, settings: Any) -> list[int]:
        """The steps at which `train` yields a checkpoint."""
        length, every = getattr(settings, self.step_unit), settings.checkpoint_every
        return [*range(every, length, every), length]

    def stretches(self, run: Run) -> list[tuple[int, int]]:
        """What is left of a run, as pairs of the step before a checkpoint and its own."""
        return list(pairwise([run.step, *(s for s in self.steps(run.settings) if s > run.step)]))

    def pinned(self, settings: Any) -> list[str]:
        """Workspace files that `train` reads, which the lock then hashes."""
        return []

    def require_device(self, settings: Any, device: str) -> None:  # noqa: B027
        """Raise `InputError` if a device other than the CPU is asked for and cannot be used."""

    def group_size(self, settings: Any, device: str) -> int:
        """How many runs of one arm are best trained together."""
        return 1

    def seconds(self, game: Game, settings: Any) -> float | None:
        """Roughly how long a run takes on one core, for `evalkit check`."""
        return None

    @abstractmethod
    def train(
        self, game: Game, runs: Sequence[Run], device: str
    ) -> Iterator[Checkpoint | Diverged]:
        """Train runs that share their settings, yielding each one's checkpoints in order."""


TRAINERS: Registry[type[Trainer]] = Registry(
    "trainer",
    "trainers",
    {
        "nfsp": "evalkit_trainers.nfsp:NFSP",
        "dqn": "evalkit_trainers.dqn:DQN",
        "cfr": "evalkit_trainers.cfr:CFR",
        "cfr+": "evalkit_trainers.cfr:CFRPlus",
        "q-learning": "evalkit_trainers.q_learning:QLearning",
        "ppo": "evalkit_trainers.deep.trainers:PPO",
        "trpo": "evalkit_trainers.deep.trainers:TRPO",
        "dagger": "evalkit_trainers.deep.trainers:DAgger",
    },
)
