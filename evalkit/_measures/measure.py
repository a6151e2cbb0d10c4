"""What every measure provides, and the measures by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._agents.policy import Policy
from evalkit._games.game import Game
from evalkit._registry import Registry
from evalkit._settings import Settings
from evalkit._store.files import digest


@dataclass(frozen=True)
class Occasion:
    """One checkpoint of one run, about to be measured."""

    game: Game
    policy: Policy
    #: Deals follow from the seed and the purpose, so they differ by seed and are shared by arms.
    seed: int
    #: "score", or "choose" for the separate games on which a best checkpoint is chosen.
    purpose: str
    step: int
    #: For raw rows: the arm's name and the study's digest.
    arm: str
    study: str
    #: Builds a player that the plan defines or that is built in, from its name.
    player: Callable[[str], Policy]


class Measure(ABC):
    """Collects raw rows from a checkpoint, then reduces them in a pure function."""

    #: Changes when the same checkpoint would give another number.
    version: ClassVar[int]
    #: Further keys of a ``[metrics.NAME]`` table. One called ``opponent`` names a player.
    settings: ClassVar[type[Settings]] = Settings
    better: ClassVar[Literal["higher", "lower"] | None] = None
    #: An exact measure has no sampling noise: its value is its raw data, and no rows are kept.
    exact: ClassVar[bool] = False
    #: Measures with the same source and settings share one call of `collect`.
    source: ClassVar[str]
    #: Settings that only `reduce` reads, so that metrics which differ in them share their rows.
    reducing: ClassVar[tuple[str, ...]] = ()
    #: NaN from `reduce` means that the occasion for it never arose. Otherwise the run diverged.
    may_be_missing: ClassVar[bool] = False

    @abstractmethod
    def units(self, game: Game) -> str:
        """Such as "big blinds a game"."""

    def objection(self, game: Game, settings: Any) -> str | None:
        """Why this cannot be measured in this game, and what could."""
        return None

    @abstractmethod
    def collect(self, occasion: Occasion, settings: Any) -> pa.Table:
        """The raw rows, such as one for each game played."""

    @abstractmethod
    def reduce(self, rows: pa.Table, game: Game, settings: Any) -> float:
        """The value, from these arguments alone; NaN if they do not define it."""

    def faults(self, rows: pa.Table) -> int:
        """How many of the games had an illegal move, a crash or a time-out. Findings say so."""
        return 0

    def by_deal(self, rows: pa.Table, game: Game) -> NDArray[np.float64] | None:
        """One value for each seat-swapped pair of games, in the order dealt, whose mean is
        `reduce`. A measure that has these can test a claim about one frozen agent."""
        return None


def raw_file(measure: Measure, step: int, settings: dict[str, Any], purpose: str) -> str:
    """The name of the raw rows, which all measures that would collect the same ones share."""
    deciding = {key: value for key, value in settings.items() if key not in measure.reducing}
    return f"raw/{step}-{digest([measure.source, [deciding, purpose]])[:8]}.parquet"


def faults_series(series: str) -> str:
    """The results' name for `Measure.faults`, which is stored only where it is not zero."""
    return f"games with a fault in {series}"


MEASURES: Registry[type[Measure]] = Registry(
    "measure",
    "measures",
    {
        "exploitability": "evalkit._measures.exploitability:Exploitability",
        "nash_conv": "evalkit._measures.exploitability:NashConv",
        "win_rate": "evalkit._measures.matches:WinRate",
        "payoff": "evalkit._measures.matches:Payoff",
        "game_length": "evalkit._measures.matches:GameLength",
        "gin_rate": "evalkit._measures.gin_rummy:GinRate",
        "knock_rate": "evalkit._measures.gin_rummy:KnockRate",
        "deadwood": "evalkit._measures.gin_rummy:Deadwood",
        "pegging_points": "evalkit._measures.cribbage:PeggingPoints",
        "hand_points": "evalkit._measures.cribbage:HandPoints",
        "crib_points": "evalkit._measures.cribbage:CribPoints",
        "throw_loss": "evalkit._measures.cribbage:ThrowLoss",
        "gvd": "evalkit._moves.shared_measures:GreedyValueDifference",
        "gta": "evalkit._moves.shared_measures:GreedyTrapAvoidance",
        "cpq": "evalkit._moves.board_measures:CriticalPositionQuality",
        "ear": "evalkit._moves.board_measures:ErrorAvoidanceRate",
        "oci": "evalkit._moves.board_measures:OpenConnectionIndex",
        "mci": "evalkit._moves.board_measures:MobilityControlIndex",
        "epd": "evalkit._moves.board_measures:EscapePathDelay",
        "epc": "evalkit._moves.board_measures:EscapePathCut",
        "car": "evalkit._moves.board_measures:ContainmentAreaReduction",
        "trajectory_win_rate": "evalkit._moves.shared_measures:TrajectoryWinRate",
    },
)
