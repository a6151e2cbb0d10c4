"""Exact values of agents in a game with a tree, in the game's units a game.

Each function takes whatever `tabulate` does. The best responder knows its own cards, the public
ones, the whole history and the opponent's policy, and nothing else.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit._errors import InputError
from evalkit._games.agents.openspiel import LEDUC, PlaysBySuit, with_suits
from evalkit._games.agents.tabular.table import TablePolicy
from evalkit._games.agents.tabular.tabulate import tabulate
from evalkit._games.rules.game import Game
from evalkit._games.rules.sequence_form import Floats, sequence_form
from evalkit._games.rules.tree import TreeGame
from evalkit._text import numerals
from evalkit._text.printing import Printed
from evalkit._text.table import Table


@dataclass(frozen=True, repr=False)
class BestResponseValues(Printed):
    """What a best responder wins. In a zero-sum game, either pair's mean is the exploitability."""

    #: In seat 0, which acts first (the small blind in ``leduc``), and in seat 1.
    by_seat: tuple[float, float]
    #: Against the first agent of a pair, and against the second. A single agent is both.
    by_opponent: tuple[float, float]
    exploitability: float
    nash_conv: float
    units: str

    def _records(self) -> list[dict[str, Any]]:
        return [{"quantity": k, "value": x, "units": self.units} for k, x in self._rows().items()]

    def _text(self) -> list[Table]:
        rows = [(k, numerals.fixed(x, 6), self.units) for k, x in self._rows().items()]
        return [Table(("Quantity", "Value", "Units"), rows, "lrl")]

    def _rows(self) -> dict[str, float]:
        return {
            **{f"best response in seat {i}": x for i, x in enumerate(self.by_seat)},
            **{f"best response against agent {i}": x for i, x in enumerate(self.by_opponent)},
            "exploitability": self.exploitability,
            "NashConv": self.nash_conv,
        }


def exploitability(game: str | Game, agent: Any) -> float:
    """What a best responder wins from an agent on average, over both seats: NashConv ÷ 2.

    Parameters
    ----------
    game
        A constant-sum game with a tree, or its name, such as ``"openspiel:kuhn_poker"``.
    agent
        An RLCard agent, an OpenSpiel policy, a torch module, a table, or a pair of these, one a
        seat: see `tabulate`.

    Returns
    -------
    float
        Zero at a Nash equilibrium. It is in the game's units a game: big blinds in ``"leduc"``, and
        chips in ``"leduc-textbook"``.

    Examples
    --------
    >>> round(evalkit.exploitability("leduc", "uniform"), 6)
    1.471605
    """
    policy = read_agent(game, agent)
    return exploitability_of(policy.game, policy.tables)


def nash_conv(game: str | Game, agent: Any) -> float:
    """What the two seats together would gain by best responding.

    Parameters
    ----------
    game, agent
        As for `exploitability`.

    Returns
    -------
    float
        Twice the exploitability.

    Examples
    --------
    >>> round(evalkit.nash_conv("leduc-textbook", "uniform"), 6)
    4.747222
    """
    return 2 * exploitability(game, agent)


def best_response_values(game: str | Game, agent: Any) -> BestResponseValues:
    """What a best responder wins from an agent in each seat, and from each agent of a pair.

    Parameters
    ----------
    game, agent
        As for `exploitability`.

    Returns
    -------
    BestResponseValues
        Has the pairs ``by_seat`` and ``by_opponent``. In a zero-sum game, the mean of either is
        ``exploitability``. It also has ``nash_conv`` and ``units``.

    Examples
    --------
    >>> evalkit.best_response_values("leduc-textbook", "uniform").by_seat[0]
    2.0875
    """
    policy = read_agent(game, agent)
    values = _best_responses(policy.game, policy.tables)
    by_opponent = values.mean(axis=1) if policy.game.seats_drawn else values[0, ::-1]
    mean = _mean_gain(policy.game, values)
    return BestResponseValues(
        by_seat=tuple(values.mean(axis=0).tolist()),
        by_opponent=(float(by_opponent[0]), float(by_opponent[-1])),
        exploitability=mean,
        nash_conv=2 * mean,
        units=f"{policy.game.units} a game",
    )


def head_to_head(game: str | Game, a: Any, b: Any, *, seat: int | None = None) -> float:
    """The exact expected payoff of one agent against another.

    Parameters
    ----------
    game
        A `TreeGame`, or its name.
    a, b
        Whatever `tabulate` takes.
    seat
        The seat of `a`, where seat 0 acts first. By default, the mean of both.

    Returns
    -------
    float
        What `a` wins, in the game's units a game.

    Examples
    --------
    >>> evalkit.head_to_head("leduc", evalkit.solve("leduc"), "uniform") > 0.5
    True
    """
    if seat not in (None, 0, 1):
        raise InputError(f"seat must be 0, 1, or None for the mean of both; it is {seat!r}.")
    first, second = tabulate(game, a), tabulate(game, b)
    values = sequence_form(first.game.tree).values(first.table, second.table)[-2:]
    return float(values.mean() if seat is None else values[seat])


def read_agent(game: str | Game, agent: Any) -> TablePolicy:
    """Tabulate an agent.

    An OpenSpiel policy that depends on suits is tabulated in OpenSpiel's Leduc, which has them.
    """
    try:
        return tabulate(game, agent)
    except PlaysBySuit:
        return tabulate(LEDUC, with_suits(agent))


def constant_sum(game: TreeGame) -> float:
    if (total := game.tree.constant_sum) is None:
        raise InputError(
            f'"{game.name}" is not zero-sum, nor do its payoffs have any constant sum, so it has '
            "no exploitability."
        )
    return total


def exploitability_of(game: TreeGame, tables: Floats) -> float:
    """Return the exploitability of one agent or a pair, given as `TablePolicy.tables`."""
    return _mean_gain(game, _best_responses(game, tables))


def _mean_gain(game: TreeGame, values: Floats) -> float:
    return float(values.sum()) / values.size - constant_sum(game) / 2


def _best_responses(game: TreeGame, tables: Floats) -> Floats:
    """Return the best response's payoff against each table in each seat, as agents × seats."""
    return np.array([sequence_form(game.tree).best_response(table) for table in tables])
