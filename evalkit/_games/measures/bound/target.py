"""The frozen policy, and what a response scores against it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.agents.own.numbers import NotFinite
from evalkit._games.agents.policy import Policy
from evalkit._games.agents.tabular.table import TablePolicy, tree_or_none
from evalkit._games.agents.tabular.tabulate import tabulate
from evalkit._games.arena.log.format import Match
from evalkit._games.arena.log.match import play_match
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.rules.game import Game
from evalkit._games.rules.tree import TreeGame
from evalkit._stats.bounded import Gaffke

Floats = NDArray[np.float64]
#: Half the lead in payoff, or wins less losses. Either is 0 for an agent against itself, over
#: both seats, so whatever a response scores is at most the exploitability.
Score = Literal["payoff", "win"]

#: With more deals than this, the scores are averaged in blocks before the confidence bound is
#: computed, which saves time.
_MOST_BLOCKS = 20_000
_TABLE_DEALS = 1 << 16


def default_score(game: Game) -> Score:
    """Return "payoff" for a constant-sum game, and "win" for any other."""
    if game.zero_sum:
        return "payoff"
    small = tree_or_none(game)
    return "payoff" if small and small.tree.constant_sum is not None else "win"


def score_units(game: Game, score: Score) -> str:
    return f"{game.units if score == 'payoff' else 'net wins'} a game"


def score_limit(game: Game, score: Score) -> float:
    return (game.payoff_range[1] - game.payoff_range[0]) / 2 if score == "payoff" else 1.0


def scores_by_deal(rows: pa.Table, score: Score) -> Floats:
    """Return the mean score over each deal's two games for player b, which is the response."""
    lead = (rows["payoff_b"].to_numpy() - rows["payoff_a"].to_numpy()) / 2
    by_game = lead if score == "payoff" else -rows["outcome"].to_numpy().astype(np.float64)
    return by_game.reshape(-1, 2).mean(axis=1)


def lower_confidence_bound(scores: Floats, limit: float, alpha: float) -> float:
    """Return the low end of a 1 − alpha interval for the mean of scores within ±`limit`.

    A negative bound is raised to 0.
    """
    size = -(-len(scores) // _MOST_BLOCKS)
    blocks = scores[: len(scores) // size * size].reshape(-1, size).mean(axis=1)
    return max(Gaffke(blocks, (-limit, limit)).interval(alpha).low, 0.0)


@dataclass(frozen=True)
class Target:
    """The frozen policy that responses play against, and the terms on which they are scored."""

    #: The game, in its tree form if the policy is a table.
    game: Game
    policy: Policy
    #: The policy before it was made a table.
    original: Policy
    #: The reason why the policy could not be tabulated, or None if it was.
    untabulated: str | None
    score: Score
    rule: FaultRule
    seed: int
    #: The prefix of the name of every random stream of deals.
    purpose: str

    @classmethod
    def of(
        cls, game: Game, policy: Policy, score: Score, rule: FaultRule, seed: int, purpose: str
    ) -> "Target":
        require_fair(policy, "The agent")
        if np.isinf(score_limit(game, score)):
            raise InputError(
                f"A bound on the payoff needs its range, which {game.name} does not state. Set the "
                'environment\'s metadata["payoff_range"], or give the score "win".'
            )
        try:
            table = _table(game, policy)
        except NotFinite:
            raise
        except InputError as error:
            return cls(game, policy, policy, str(error), score, rule, seed, purpose)
        return cls(table.game, table, policy, None, score, rule, seed, purpose)

    @property
    def is_table(self) -> bool:
        """Whether the policy was tabulated, in which case a game costs about a microsecond."""
        return self.untabulated is None

    def games(
        self,
        response: Policy,
        purpose: str,
        deals: int,
        names: tuple[str, str, str] = ("", "a", "b"),
    ) -> Iterator[pa.Table]:
        """Play `response` against the target, and yield game-log rows with the target as a.

        `names` are the labels of the study, player a and player b.
        """
        game: Any = self.game
        step, walks = max(game.batch_size // 2, 1), False
        if self.is_table and not (
            response.slow or response.one_at_a_time or response.has_unknown_memory
        ):
            with suppress(InputError):  # It samples without saying how.
                response = tabulate(game, response)
        if self.is_table and isinstance(response, TablePolicy):
            from evalkit._games.arena.log.walk import can_walk, walk_match

            step, walks = _TABLE_DEALS, can_walk(game)
        for first in range(0, deals, step):
            stream, size = f"{self.purpose} {purpose}", min(step, deals - first)
            match = Match(names[0], game.name, self.seed, stream, *names[1:], first, size)
            players: Any = self.policy, response
            if walks:
                yield walk_match(match, game, players[0], players[1], None)
            else:
                yield play_match(match, game, players, self.rule)[0]


def require_fair(policy: Policy, who: str) -> None:
    """Refuse a policy that sees the hidden cards or learns between games."""
    if policy.sees_hidden:
        raise InputError(f"{who} sees the hidden cards, so no score would bound exploitability.")
    if policy.learns:
        raise InputError(f"{who} learns from game to game. Exploitability needs it frozen.")


def _table(game: Game, policy: Policy) -> TablePolicy:
    small: TreeGame = game.as_tree()
    if policy.slow or policy.has_unknown_memory:
        raise InputError("The agent searches, or has a memory, so it has no table.")
    return tabulate(small, policy)
