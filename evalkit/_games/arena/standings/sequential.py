"""Stopping a pairing at the first deal that decides it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evalkit._errors import InputError
from evalkit._games.arena.standings.records import Pairing, Stop
from evalkit._stats import betting
from evalkit._stats.checks import Floats

#: A pairing's payoffs are kept in memory, at 12 bytes a game.
MOST_GAMES = 10_000_000


class SequentialTest:
    """A sequential test, by betting, of player a's mean lead over player b.

    It runs four bets: that the lead is above 0, below 0, below `until`, and above −`until`. A
    deal's lead is half the difference of the players' mean payoffs over its two games.
    """

    def __init__(self, design: Mapping[str, Any]) -> None:
        rule, players = design["until"], len(design["players"])
        self._until, self._bound = rule["lead"], rule["bound"]
        self._bets = [(0.0, 1), (0.0, -1), (self._until, -1), (-self._until, 1)]
        # Each pairing has its share of alpha, so that it still passes after Holm's correction.
        self._better = math.log(players * (players - 1) / rule["alpha"])
        self._smaller = -math.log(min(2 * rule["alpha"], 0.5))
        self._capital, self._squares = np.zeros(4), 0.0
        self._shown = np.zeros(2, bool)
        #: By batch: a's payoffs, b's, and the stakes.
        self._kept: list[Floats] = []
        self.deals = 0
        self.decision: str | None = None

    def update(self, ours: Floats, theirs: Floats) -> int:
        """Update the bets with each player's mean payoff on the next deals, in order.

        Return how many deals were used, which is fewer than all if the test is decided among them.
        The result does not depend on how the deals are batched.
        """
        if self.decision or not len(ours):
            return 0
        if (largest := np.abs([ours, theirs]).max()) > self._bound * (1 + 1e-6):
            raise InputError(
                f"until needs the game's range of payoffs, but a deal paid {largest:g} and the "
                f"game states at most {self._bound:g}. Correct its payoff_range, or drop until."
            )
        leads = (ours - theirs) / 2
        squares = np.append(self._squares, leads**2).cumsum()
        seen = self.deals + np.arange(len(leads), dtype=np.float64)
        stakes = betting.stakes(squares[:-1], seen, self._bound, self._until)
        gains = [betting.gains(leads, stakes, null, side) for null, side in self._bets]
        capital = np.column_stack([self._capital, gains]).cumsum(axis=1)[:, 1:]
        shown = (
            np.logical_or.accumulate(capital[2:] >= self._smaller, axis=1) | self._shown[:, None]
        )
        ends = np.vstack([capital[:2] >= self._better, shown.all(axis=0)])
        last = int(ends.any(axis=0).argmax()) if ends.any() else len(leads) - 1
        if ends.any():
            self.decision = ("a", "b", "close")[ends[:, last].argmax()]
        self._capital, self._shown = capital[:, last], shown[:, last]
        self._squares, self.deals = squares[last + 1], self.deals + last + 1
        self._kept.append(np.array([ours, theirs, stakes])[:, : last + 1])
        return last + 1

    def apply_to(self, pairing: Pairing, alpha: float) -> Pairing:
        """Return the pairing with a p-value and payoff intervals that are valid at any stopping
        time."""
        ours, theirs, stakes = np.hstack(self._kept)
        own, other = (
            betting.interval(payoffs, stakes, self._bound, alpha) for payoffs in (ours, theirs)
        )
        p = max(min(1.0, 2 * math.exp(-max(self._capital[:2].max(), 0))), math.ulp(0))
        better = {"a": pairing.a, "b": pairing.b}.get(self.decision or "")
        decision: Any = "better" if better else self.decision or "undecided"
        return replace(
            pairing,
            interval=(own.low, own.high),
            opponent_interval=(other.low, other.high),
            p=p,
            p_adjusted=p,
            stop=Stop(decision=decision, better=better, lead=self._until),
        )


def rerun_sequential_tests(
    path: Path, design: Mapping[str, Any]
) -> dict[tuple[str, str], SequentialTest]:
    """Rerun each pairing's sequential test from the log of a round robin that used `until`."""
    names = ["a", "b", "deal", "payoff_a", "payoff_b"]
    games, sequential = pq.read_table(path, columns=names).unify_dictionaries(), {}
    for pair in games.group_by(["a", "b"]).aggregate([]).to_pylist():
        own = games.filter((pc.field("a") == pair["a"]) & (pc.field("b") == pair["b"]))
        deals = own.select(names[2:]).to_pandas().groupby("deal").mean()
        test = sequential[pair["a"], pair["b"]] = SequentialTest(design)
        test.update(*deals.to_numpy(np.float64).T)
    return sequential
