"""The records of a move-level analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from evalkit._analysis.records import Finding
from evalkit._text import Message
from evalkit._text.printing import plain


@dataclass(frozen=True, kw_only=True)
class Change:
    """One move-level measure of the players of one group against one opponent."""

    group: str
    opponent: str
    measure: str
    baseline: str
    better: Literal["higher", "lower"]
    #: The players who have both an Early and a Final value, and their means.
    n: int
    early: float
    mid: float
    final: float
    #: How many of them were better in Final than in Early.
    improved: int
    #: Final minus Early, tested; None with fewer than two players.
    gain: Finding | None
    #: "holds", "drifts back", "mid only", "declines" or "not shown".
    course: str


@dataclass(frozen=True, kw_only=True)
class Trap:
    """A decision at which the greedy move was substantially worse, and was not avoided."""

    group: str
    opponent: str
    player: str
    game: int
    turn: int
    position: str
    #: The greedy, the played and the best.
    moves: tuple[str, ...]
    values: tuple[float, ...]
    #: The depth of the search, or None where the values are exact.
    depth: int | None
    #: For drawing the board.
    state: Any = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Trajectories:
    """Move-level measures over each player's games in order. Always exploratory."""

    game: str
    window: int
    baseline: str
    depth: int
    margin: float
    alpha: float
    #: The units of each measure.
    units: Mapping[str, str]
    #: The measures whose values are shares, which are written as percentages.
    shares: frozenset[str] = field(repr=False)
    changes: tuple[Change, ...]
    #: The measures that depend on the baseline, with each baseline and each opponent.
    sensitivity: tuple[Change, ...]
    traps: tuple[Trap, ...]
    #: These three begin with the columns group, opponent and player. One row for each measure,
    #: with the columns games, measure, all, early, mid and final.
    players: pd.DataFrame = field(repr=False)
    #: One row for each measure and five-game bin: measure, games (played by its end) and value.
    bins: pd.DataFrame = field(repr=False)
    #: One row for each decision: its values, the depth, and a column for each measure.
    moves: pd.DataFrame = field(repr=False)
    notes: tuple[Message, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return everything but `bins` and `moves`, as JSON holds it."""
        return plain(self) | {"players": plain(self.players.to_dict("records"))}
