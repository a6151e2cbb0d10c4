"""What every measure provides, and the measures by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._games.agents.policy import Policy
from evalkit._games.rules.game import Game
from evalkit._registry import Registry
from evalkit._settings import Settings
from evalkit._store.files import digest


@dataclass(frozen=True)
class Occasion:
    """One checkpoint of one run, about to be measured.

    Parameters
    ----------
    game
        The game.
    policy
        The checkpoint's player.
    seed
        The run's. Deals follow from it and the purpose, so they differ by seed and are shared by
        arms.
    purpose
        "score", or "choose" for the separate games on which a best checkpoint is chosen.
    step
        The checkpoint's.
    arm, study
        For raw rows: the arm's name and the study's digest.
    player
        Builds a player from its name: one that the plan defines, or one that is built in.

    Examples
    --------
    >>> from functools import partial
    >>> game, policy = evalkit.get_game("leduc"), evalkit.tabulate("leduc", "uniform")
    >>> player = partial(evalkit.load_player, game)
    >>> evalkit.Occasion(game, policy, 7, "score", 100, "arm", "study", player).step
    100
    """

    game: Game
    policy: Policy
    seed: int
    purpose: str
    step: int
    arm: str
    study: str
    player: Callable[[str], Policy]


class Measure(ABC):
    """Collects raw rows from a checkpoint, then reduces them in a pure function.

    Attributes
    ----------
    version : int
        Changes when the same checkpoint would give another number.
    settings : type
        A subclass of `Settings`, with further keys of a ``[metrics.NAME]`` table. One called
        ``opponent`` names a player.
    better : str or None
        "higher" or "lower", if the measure has a good direction.
    limits : tuple of float or None
        The lowest and the highest value, if they are the same in every game. See `bounds`.
    is_share : bool
        Whether its values are shares, which reports write as percentages.
    exact : bool
        An exact measure has no sampling noise. Its value is its raw data, and no rows are kept.
    source : str
        Measures with the same source and settings share one call of `collect`.
    reducing : tuple of str
        Settings that only `reduce` reads. Metrics that differ only in these share their rows.
    may_be_missing : bool
        If true, NaN from `reduce` means that there was nothing to measure. Otherwise it means that
        the run diverged.

    Examples
    --------
    >>> import pyarrow as pa
    >>> class FoldRate(evalkit.Measure):
    ...     version, source = 1, "fold_rate"
    ...     def units(self, game):
    ...         return "probability"
    ...     def collect(self, occasion, settings):
    ...         return pa.table(evalkit.tabulate(occasion.game, occasion.policy).to_frame())
    ...     def reduce(self, rows, game, settings):
    ...         return float(rows["fold"].to_numpy().mean())
    >>> game, policy = evalkit.get_game("leduc"), evalkit.tabulate("leduc", "uniform")
    >>> measure = FoldRate()
    >>> rows = measure.collect(evalkit.Occasion(game, policy, 7, "score", 0, "", "", None), None)
    >>> round(measure.reduce(rows, game, None), 2)
    0.39
    """

    version: ClassVar[int]
    settings: ClassVar[type[Settings]] = Settings
    better: ClassVar[Literal["higher", "lower"] | None] = None
    limits: ClassVar[tuple[float, float] | None] = None
    is_share: ClassVar[bool] = False
    exact: ClassVar[bool] = False
    source: ClassVar[str]
    reducing: ClassVar[tuple[str, ...]] = ()
    may_be_missing: ClassVar[bool] = False

    @abstractmethod
    def units(self, game: Game) -> str:
        """What the value is counted in.

        Parameters
        ----------
        game
            The game.

        Returns
        -------
        str
            Such as "big blinds a game".
        """

    def bounds(self, game: Game, settings: Any) -> tuple[float, float] | None:
        """The lowest and the highest value that a checkpoint can have, for the bounded test.

        Parameters
        ----------
        game
            The game.
        settings
            An instance of the class's `settings`.

        Returns
        -------
        tuple of float or None
            By default `limits`. None if they are not known.
        """
        return self.limits

    def objection(self, game: Game, settings: Any) -> str | None:
        """Why this cannot be measured in this game.

        Parameters
        ----------
        game
            The game.
        settings
            An instance of the class's `settings`.

        Returns
        -------
        str or None
            A message that says what could be, or None, the default, if all is well.
        """
        return None

    @abstractmethod
    def collect(self, occasion: Occasion, settings: Any) -> pa.Table:
        """Gather the raw data of one checkpoint.

        Parameters
        ----------
        occasion
            The checkpoint.
        settings
            An instance of the class's `settings`.

        Returns
        -------
        pyarrow.Table
            The raw rows, such as one for each game played.
        """

    @abstractmethod
    def reduce(self, rows: pa.Table, game: Game, settings: Any) -> float:
        """Compute the value from these arguments alone. ``evalkit recompute`` calls it again.

        Parameters
        ----------
        rows
            What `collect` gave.
        game
            The game.
        settings
            An instance of the class's `settings`.

        Returns
        -------
        float
            NaN if the rows do not define it.
        """

    def faults(self, rows: pa.Table) -> int:
        """How many games had an illegal move, a crash or a time-out. Findings report them.

        Parameters
        ----------
        rows
            What `collect` gave.

        Returns
        -------
        int
            By default 0.
        """
        return 0

    def by_deal(self, rows: pa.Table, game: Game) -> NDArray[np.float64] | None:
        """One value for each deal, played from both seats. It lets a plan test one frozen agent.

        Parameters
        ----------
        rows
            What `collect` gave.
        game
            The game.

        Returns
        -------
        ndarray of float64 or None
            In the order dealt, with `reduce` as their mean. None, the default, if there are no such
            values.
        """
        return None


def raw_file(measure: Measure, step: int, settings: dict[str, Any], purpose: str) -> str:
    """Return the file name of a checkpoint's raw rows. Measures that collect the same rows share
    it.
    """
    deciding = {key: value for key, value in settings.items() if key not in measure.reducing}
    return f"raw/{step}-{digest([measure.source, [deciding, purpose]])[:8]}.parquet"


def faults_series(series: str) -> str:
    """Return the name under which a series' count of faults is stored, where it is not zero."""
    return f"games with a fault in {series}"


MEASURES: Registry[type[Measure]] = Registry(
    "measure",
    "measures",
    {
        "exploitability": "evalkit._games.measures.exact:Exploitability",
        "nash_conv": "evalkit._games.measures.exact:NashConv",
        "policy_entropy": "evalkit._games.measures.exact:PolicyEntropy",
        "exploitability_bound": "evalkit._games.measures.bound.measure:ExploitabilityBound",
        "win_rate": "evalkit._games.measures.matches:WinRate",
        "payoff": "evalkit._games.measures.matches:Payoff",
        "game_length": "evalkit._games.measures.matches:GameLength",
        "gin_rate": "evalkit._games.measures.gin_rummy:GinRate",
        "knock_rate": "evalkit._games.measures.gin_rummy:KnockRate",
        "deadwood": "evalkit._games.measures.gin_rummy:Deadwood",
        "pegging_points": "evalkit._games.measures.cribbage:PeggingPoints",
        "hand_points": "evalkit._games.measures.cribbage:HandPoints",
        "crib_points": "evalkit._games.measures.cribbage:CribPoints",
        "throw_loss": "evalkit._games.measures.cribbage:ThrowLoss",
        "gvd": "evalkit._games.moves.shared_measures:GreedyValueDifference",
        "gta": "evalkit._games.moves.shared_measures:GreedyTrapAvoidance",
        "cpq": "evalkit._games.moves.board_measures:CriticalPositionQuality",
        "ear": "evalkit._games.moves.board_measures:ErrorAvoidanceRate",
        "oci": "evalkit._games.moves.board_measures:OpenConnectionIndex",
        "mci": "evalkit._games.moves.board_measures:MobilityControlIndex",
        "epd": "evalkit._games.moves.board_measures:EscapePathDelay",
        "epc": "evalkit._games.moves.board_measures:EscapePathCut",
        "car": "evalkit._games.moves.board_measures:ContainmentAreaReduction",
        "trajectory_win_rate": "evalkit._games.moves.shared_measures:TrajectoryWinRate",
    },
)
