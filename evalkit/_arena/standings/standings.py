"""What a round robin found."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import pandas as pd

from evalkit._text import Message

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Record:
    """One player's results against another. Intervals are not adjusted for the other pairings."""

    games: int
    #: The mean of a game.
    payoff: float
    interval: Interval
    #: The other player's: minus `payoff` in a zero-sum game.
    opponent_payoff: float
    opponent_interval: Interval
    win_rate: float
    win_interval: Interval
    draw_rate: float
    draw_interval: Interval
    loss_rate: float
    loss_interval: Interval

    def reversed(self) -> Any:
        """The same games from the other player's side."""
        return replace(
            self,
            payoff=self.opponent_payoff,
            interval=self.opponent_interval,
            opponent_payoff=self.payoff,
            opponent_interval=self.interval,
            win_rate=self.loss_rate,
            win_interval=self.loss_interval,
            loss_rate=self.win_rate,
            loss_interval=self.win_interval,
        )


@dataclass(frozen=True, kw_only=True)
class Aivat:
    """The mean payoff again, with the luck of the cards and of known policies taken out."""

    payoff: float
    interval: Interval
    #: How many times as many games the plain mean needs for an interval as narrow. Infinite
    #: where no luck is left.
    saving: float


@dataclass(frozen=True, kw_only=True)
class Faults:
    """How many of one player's moves went wrong, by kind."""

    illegal: int = 0
    crash: int = 0
    timeout: int = 0

    @property
    def total(self) -> int:
        return self.illegal + self.crash + self.timeout


@dataclass(frozen=True, kw_only=True)
class Pairing(Record):
    """All games between two players, from `a`'s side."""

    a: str
    b: str
    #: How many deals or seeds the intervals rest on: see `Standings.unit`.
    n: int
    #: Of the hypothesis that both have the same mean payoff; then by Holm, over all pairings.
    p: float
    p_adjusted: float
    #: The games with `a` in seat 0, and those with `a` in seat 1.
    seats: tuple[Record, Record]
    #: The expected payoff, where the game's tree and both policies are known.
    exact: float | None = None
    aivat: Aivat | None = None
    #: Of `a` and of `b`.
    faults: tuple[Faults, Faults] = (Faults(), Faults())
    #: The mean number of moves in a game, both players' together; None if the log has no actions.
    moves: float | None = None
    #: Of `a` and of `b`, if it is a slow player: the mean over games of its seconds a move.
    seconds: tuple[float | None, float | None] = (None, None)

    def reversed(self) -> "Pairing":
        # Exact values and AIVAT exist for zero-sum games only.
        aivat = self.aivat
        if aivat is not None:
            low, high = aivat.interval
            aivat = replace(aivat, payoff=-aivat.payoff, interval=(-high, -low))
        return replace(
            super().reversed(),
            a=self.b,
            b=self.a,
            seats=(self.seats[1].reversed(), self.seats[0].reversed()),
            exact=None if self.exact is None else -self.exact,
            aivat=aivat,
            faults=self.faults[::-1],
            seconds=self.seconds[::-1],
        )


@dataclass(frozen=True, kw_only=True)
class Rating:
    """One player against the field."""

    player: str
    #: Bradley-Terry strength from wins (a draw is half of one), in Elo points around a mean of 0.
    rating: float
    interval: Interval
    #: Nash averaging (Balduzzi et al. 2018) of the payoffs: the player's share of the
    #: maximum-entropy equilibrium, and its mean lead over that mixture (0 for the best).
    #: None unless everybody played everybody.
    nash_weight: float | None = None
    nash_average: float | None = None


@dataclass(frozen=True, kw_only=True)
class Standings:
    """The results of a round robin. ``standings["a", "b"]`` is a pairing from `a`'s side."""

    #: None for someone else's log that names no game.
    game: str | None
    #: Of a payoff, such as "big blinds".
    units: str
    #: In the order named.
    players: tuple[str, ...]
    #: Each pair of players once, `a` being the one named first.
    pairings: tuple[Pairing, ...]
    #: In the order of `players`.
    ratings: tuple[Rating, ...] = ()
    #: What is resampled: a deal with its two games (the claim is about these very players), or a
    #: training seed (it is about the algorithms).
    unit: Literal["deal", "seed"] = "deal"
    #: Intervals are at level 1 − alpha.
    alpha: float = 0.05
    #: By player, where known; the mean over the seeds if there are several.
    exploitability: Mapping[str, float] = field(default_factory=dict)
    #: Players of whom each beats the next and the last the first, with `p_adjusted` ≤ alpha.
    cycles: tuple[tuple[str, ...], ...] = ()
    notes: tuple[Message, ...] = ()

    def __getitem__(self, players: tuple[str, str]) -> Pairing:
        for pairing in self.pairings:
            if (pairing.a, pairing.b) == players:
                return pairing
            if (pairing.b, pairing.a) == players:
                return pairing.reversed()
        raise KeyError(players)

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """The players of each pairing, as a dict gives its keys."""
        return ((pairing.a, pairing.b) for pairing in self.pairings)

    def __contains__(self, players: object) -> bool:
        return any(players in (pair, pair[::-1]) for pair in self)

    def to_frame(self) -> pd.DataFrame:
        """One row for each pairing."""
        return pd.DataFrame([_flat(pairing) for pairing in self.pairings])

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints. An unbounded end is None."""
        document: dict[str, Any] = {"format": 1} | asdict(replace(self, notes=()))
        document["pairings"] = [{"a": p["a"], "b": p["b"]} | p for p in document["pairings"]]
        return _finite(document | {"notes": [str(note) for note in self.notes]})

    def __repr__(self) -> str:
        from evalkit._arena.standings.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from evalkit._arena.standings.display import as_html

        return as_html(self)


def _flat(pairing: Pairing) -> dict[str, Any]:
    row: dict[str, Any] = {"a": pairing.a, "b": pairing.b, "games": pairing.games, "n": pairing.n}
    for name, value, (low, high) in [
        ("payoff", pairing.payoff, pairing.interval),
        ("win_rate", pairing.win_rate, pairing.win_interval),
        ("draw_rate", pairing.draw_rate, pairing.draw_interval),
        ("loss_rate", pairing.loss_rate, pairing.loss_interval),
    ]:
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row | {
        "opponent_payoff": pairing.opponent_payoff,
        "payoff_seat_0": pairing.seats[0].payoff,
        "payoff_seat_1": pairing.seats[1].payoff,
        "p": pairing.p,
        "p_adjusted": pairing.p_adjusted,
        "exact": math.nan if pairing.exact is None else pairing.exact,
        "aivat": math.nan if pairing.aivat is None else pairing.aivat.payoff,
        "faults_a": pairing.faults[0].total,
        "faults_b": pairing.faults[1].total,
    }


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
