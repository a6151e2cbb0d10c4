"""The records that standings are made of."""

from dataclasses import dataclass, replace
from typing import Any, Literal

Interval = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Record:
    """One player's results against another. Intervals are not adjusted for the other pairings."""

    games: int
    #: The mean payoff per game.
    payoff: float
    interval: Interval
    #: The other player's mean payoff, which is minus `payoff` in a zero-sum game.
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
class Stop:
    """How a pairing ended under ``until``."""

    #: "close": neither player leads by as much as `lead`. "undecided": the games ran out.
    decision: Literal["better", "close", "undecided"]
    #: The player who was shown better.
    better: str | None
    lead: float


@dataclass(frozen=True, kw_only=True)
class Pairing(Record):
    """All games between two players, from `a`'s side."""

    a: str
    b: str
    #: How many deals or seeds the intervals rest on: see `Standings.unit`.
    n: int
    #: The p-value for equal mean payoffs, and that p-value after Holm's correction over all
    #: pairings.
    p: float
    p_adjusted: float
    #: The games with `a` in seat 0, and those with `a` in seat 1.
    seats: tuple[Record, Record]
    #: The expected payoff, where the game's tree and both policies are known.
    exact: float | None = None
    aivat: Aivat | None = None
    #: The faults of `a` and of `b`.
    faults: tuple[Faults, Faults] = (Faults(), Faults())
    #: The mean number of moves in a game, both players' together; None if the log has no actions.
    moves: float | None = None
    #: The mean seconds per move of `a` and of `b`, averaged over games. None unless the player is
    #: slow.
    seconds: tuple[float | None, float | None] = (None, None)
    stop: Stop | None = None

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
    """One player's rating, estimated from all its pairings."""

    player: str
    #: Bradley-Terry strength from wins (a draw is half of one), in Elo points. The mean is 0,
    #: unless a player is the anchor.
    rating: float
    interval: Interval
    #: 1 for the highest rating; and the best and the worst rank that the games leave possible.
    rank: int | None = None
    rank_interval: tuple[int, int] | None = None
    games: int | None = None
    #: The share of its games that the player won, with a draw as half.
    score: float | None = None
    #: Nash averaging (Balduzzi et al. 2018) of the payoffs: the player's share of the
    #: maximum-entropy equilibrium, and its mean lead over that mixture (0 for the best).
    #: None unless everybody played everybody.
    nash_weight: float | None = None
    nash_average: float | None = None


@dataclass(frozen=True, kw_only=True)
class Advantage:
    """What moving first is worth, in Elo points."""

    rating: float
    interval: Interval


@dataclass(frozen=True, kw_only=True)
class Team:
    """The score of two players together in a cooperative game."""

    a: str
    b: str
    #: "self-play": a player with a copy of itself. "cross-play": two different players, which are
    #: two seeds of one method if `a` is `b`.
    kind: Literal["self-play", "cross-play"]
    games: int
    #: How many deals or seeds the interval rests on.
    n: int
    score: float
    interval: Interval
