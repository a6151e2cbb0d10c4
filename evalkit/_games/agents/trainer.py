"""What every trainer provides, and the trainers by name."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.agents.players import is_code, parse_player, resolve_player
from evalkit._games.agents.policy import Policy, StoredPolicy
from evalkit._games.rules.game import Game
from evalkit._random import Keys, deal_keys, generator
from evalkit._registry import Registry
from evalkit._settings import Settings

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Run:
    """One seed of one arm, as a `Trainer` is given it.

    Parameters
    ----------
    seed
        The source of all the run's chance.
    settings
        An instance of the trainer's `settings`.
    step, state
        Those of the checkpoint to go on from. They are 0 and None at the start.
    root
        The workspace, which paths in the settings are relative to.
    players
        Players that are already built, by the names that the settings give them.

    Examples
    --------
    >>> evalkit.Run(seed=7, settings=None).step
    0
    """

    seed: int
    settings: Any
    step: int = 0
    state: Arrays | None = None
    root: Path = Path()
    players: Mapping[str, Policy] = field(default_factory=dict)

    def generator(self, *purpose: str | int) -> np.random.Generator:
        """A random generator that depends on the seed and a purpose, and on nothing else.

        Arms that share a seed share these streams, which is what pairs them.

        Parameters
        ----------
        *purpose
            Words and whole numbers, such as ``"update", 12``.

        Returns
        -------
        numpy.random.Generator
            A new one, at the start of its stream.

        Examples
        --------
        >>> run = evalkit.Run(7, None)
        >>> run.generator("weights").random() == run.generator("weights").random()
        True
        """
        return generator(self.seed, *purpose)

    def deals(self, *purpose: str | int, count: int, first: int = 0) -> Keys:
        """Deal keys that depend on the seed and a purpose, and on nothing else.

        Parameters
        ----------
        *purpose
            Words and whole numbers, such as ``"train"``.
        count, first
            How many deals, and the number of the first. A deal has the same key however the range
            is split up.

        Returns
        -------
        ndarray of uint64
            Keys for `Game.start`.

        Examples
        --------
        >>> run = evalkit.Run(7, None)
        >>> run.deals("train", count=3)[1:] == run.deals("train", count=2, first=1)
        array([ True,  True])
        """
        return deal_keys(self.seed, *purpose, count=count, first=first)


@dataclass(frozen=True)
class Checkpoint:
    """A run at one of its planned steps. The arrays need last only until the trainer goes on.

    Parameters
    ----------
    run
        The run's position among those given to `Trainer.train`.
    step
        One of `Trainer.steps`.
    policy
        What is measured.
    state
        All that the run needs to go on as if never stopped: weights, buffers, random state.
    diagnostics
        Signs of training going wrong, such as losses. They are stored beside the measures.

    Examples
    --------
    >>> policy = evalkit.tabulate("leduc", "uniform").stored()
    >>> evalkit.Checkpoint(run=0, step=100, policy=policy, state={}).diagnostics
    {}
    """

    run: int
    step: int
    policy: StoredPolicy
    state: Arrays
    diagnostics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Diverged:
    """The end of a run whose numbers are no longer finite. The rest of its group goes on.

    Parameters
    ----------
    run
        The run's position among those given to `Trainer.train`.
    step
        The planned step at which it was noticed.
    reason
        A few words for the report.

    Examples
    --------
    >>> evalkit.Diverged(run=0, step=100, reason="the loss is NaN").step
    100
    """

    run: int
    step: int
    reason: str


class Trainer(ABC):
    """Turns runs into checkpoints, and writes no file.

    A run's checkpoints depend on its seed and settings alone: not on its group, and not on
    whether it was resumed. Only `train` and `require_device` may import torch.

    Attributes
    ----------
    version : int
        Changes when the same seed and settings would give other results.
    settings : type
        A subclass of `Settings`, with every key of ``[train]`` but ``algorithm``. The lock records
        them all, defaults included.
    step_unit : str
        What a step counts, such as "episodes". It also names the setting that holds a run's length.
    requires : tuple of str
        Modules that `train` needs and that a plain install lacks.

    Examples
    --------
    >>> class Length(evalkit.Settings):
    ...     episodes: int = 250
    ...     checkpoint_every: int = 100
    >>> class Idle(evalkit.Trainer):
    ...     version, settings, step_unit = 1, Length, "episodes"
    ...     def train(self, game, runs, device):
    ...         policy = evalkit.tabulate(game, "uniform").stored()
    ...         for index, run in enumerate(runs):
    ...             for _, step in self.stretches(run):
    ...                 yield evalkit.Checkpoint(index, step, policy, state={})
    >>> [each.step for each in Idle().train("leduc", [evalkit.Run(0, Length())], "cpu")]
    [100, 200, 250]
    """

    version: ClassVar[int]
    settings: ClassVar[type[Settings]]
    step_unit: ClassVar[str]
    requires: ClassVar[tuple[str, ...]] = ()

    def resolved(self, game: Game, settings: Any) -> Any:
        """The settings that a lock records, with any choice made that the plan left open.

        Parameters
        ----------
        game
            The game.
        settings
            An instance of the class's `settings`, as the plan wrote them.

        Returns
        -------
        Settings
            By default, `settings` as they are.

        Examples
        --------
        >>> from evalkit_trainers.policy_gradient.trainers import PPO
        >>> PPO().resolved(evalkit.get_game("leduc"), PPO.settings(steps=1_000)).backend
        'kernel'
        """
        return settings

    def objection(self, game: Game, settings: Any) -> str | None:
        """Why these settings cannot train on this game. By default, it checks `fixed_players`.

        Parameters
        ----------
        game
            The game.
        settings
            An instance of the class's `settings`.

        Returns
        -------
        str or None
            A message that says what would work, or None if all is well.

        Examples
        --------
        >>> from evalkit_trainers.tabular.cfr import CFR
        >>> CFR().objection(evalkit.get_game("leduc"), CFR.settings()) is None
        True
        """
        for name in self.fixed_players(settings):
            try:
                spec, _ = resolve_player(parse_player(name), game)
            except InputError as error:
                return str(error)
            if is_code(spec.source) and ".py:" not in spec.source:
                return f'Name "{name}" as path/to/file.py:function, so that it can be pinned.'
        return None

    def fixed_players(self, settings: Any) -> list[str]:
        """The players that `train` loads, such as opponents, for `objection` and `pinned`.

        Parameters
        ----------
        settings
            An instance of the class's `settings`.

        Returns
        -------
        list of str
            Names as `load_player` takes them. By default there are none.

        Examples
        --------
        >>> from evalkit_trainers.policy_gradient.trainers import DAgger
        >>> DAgger().fixed_players(DAgger.settings())
        ['random', 'expert']
        """
        return []

    def steps(self, settings: Any) -> list[int]:
        """The steps at which `train` yields a checkpoint.

        Parameters
        ----------
        settings
            An instance of the class's `settings`.

        Returns
        -------
        list of int
            By default, each multiple of the setting ``checkpoint_every``, and the run's end.

        Examples
        --------
        >>> from evalkit_trainers.tabular.cfr import CFR
        >>> CFR().steps(CFR.settings(iterations=250))
        [100, 200, 250]
        """
        length, every = getattr(settings, self.step_unit), settings.checkpoint_every
        return [*range(every, length, every), length]

    def stretches(self, run: Run) -> list[tuple[int, int]]:
        """What is left of a run.

        Parameters
        ----------
        run
            A run, new or resumed.

        Returns
        -------
        list of tuple of int
            For each checkpoint still to come, the step before it and its own.

        Examples
        --------
        >>> from evalkit_trainers.tabular.cfr import CFR
        >>> CFR().stretches(evalkit.Run(0, CFR.settings(iterations=250), step=100))
        [(100, 200), (200, 250)]
        """
        return list(pairwise([run.step, *(s for s in self.steps(run.settings) if s > run.step)]))

    def pinned(self, settings: Any) -> list[str]:
        """The workspace files that `train` reads, which the lock then hashes.

        Parameters
        ----------
        settings
            An instance of the class's `settings`.

        Returns
        -------
        list of str
            Paths in the workspace. By default, the files of `fixed_players`.

        Examples
        --------
        >>> from evalkit_trainers.policy_gradient.trainers import PPO
        >>> PPO().pinned(PPO.settings(opponents="bots.py:careful"))
        ['bots.py']
        """
        sources = [parse_player(name).source for name in self.fixed_players(settings)]
        return [s.rpartition(":")[0] if is_code(s) else s for s in sources if set(s) & set("./")]

    def require_device(self, settings: Any, device: str) -> None:  # noqa: B027
        """Raise `InputError` if a device other than the CPU is asked for and cannot be used.

        Parameters
        ----------
        settings
            An instance of the class's `settings`.
        device
            As torch names it, such as ``"cuda"``.

        Examples
        --------
        >>> from evalkit_trainers.tabular.cfr import CFR
        >>> CFR().require_device(CFR.settings(), "cuda")
        """

    def group_size(self, settings: Any, device: str) -> int:
        """How many runs of one arm are best trained together.

        Parameters
        ----------
        settings
            An instance of the class's `settings`.
        device
            As torch names it.

        Returns
        -------
        int
            The most runs that `train` is given at once. By default 1.

        Examples
        --------
        >>> from evalkit_trainers.tabular.cfr import CFR
        >>> CFR().group_size(CFR.settings(), "cpu")
        1
        """
        return 1

    def seconds(self, game: Game, settings: Any) -> float | None:
        """Roughly how long a run takes on one core, for ``evalkit check``.

        Parameters
        ----------
        game
            The game.
        settings
            An instance of the class's `settings`.

        Returns
        -------
        float or None
            None, the default, if that is not known.

        Examples
        --------
        >>> from evalkit_trainers.tabular.cfr import CFR
        >>> CFR().seconds(evalkit.get_game("leduc"), CFR.settings())
        0.2
        """
        return None

    @abstractmethod
    def train(
        self, game: Game, runs: Sequence[Run], device: str
    ) -> Iterator[Checkpoint | Diverged]:
        """Train runs that share their settings.

        Parameters
        ----------
        game
            The game.
        runs
            Each goes on from its own `step` and `state`.
        device
            As torch names it.

        Yields
        ------
        Checkpoint or Diverged
            Each run's checkpoints in order, one for each of its `stretches`. A `Diverged` ends that
            run.

        Examples
        --------
        >>> from evalkit_trainers.tabular.cfr import CFR
        >>> run = evalkit.Run(0, CFR.settings(iterations=200))
        >>> [each.step for each in CFR().train(evalkit.get_game("leduc"), [run], "cpu")]
        [100, 200]
        """


TRAINERS: Registry[type[Trainer]] = Registry(
    "trainer",
    "trainers",
    {
        "nfsp": "evalkit_trainers.nfsp.nfsp:NFSP",
        "dqn": "evalkit_trainers.nfsp.dqn:DQN",
        "cfr": "evalkit_trainers.tabular.cfr:CFR",
        "cfr+": "evalkit_trainers.tabular.cfr:CFRPlus",
        "q-learning": "evalkit_trainers.tabular.q_learning:QLearning",
        "ppo": "evalkit_trainers.policy_gradient.trainers:PPO",
        "mmd": "evalkit_trainers.policy_gradient.trainers:MMD",
        "trpo": "evalkit_trainers.policy_gradient.trainers:TRPO",
        "dagger": "evalkit_trainers.policy_gradient.trainers:DAgger",
    },
)
