"""A policy given by its probabilities in every information set."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalkit._errors import InputError
from evalkit._games.agents.own.numbers import TOLERANCE, NotFinite
from evalkit._games.agents.policy import Policy, StoredPolicy, View
from evalkit._games.rules.adapters.openspiel import OpenSpielGame
from evalkit._games.rules.game import Game
from evalkit._games.rules.registry import as_game
from evalkit._games.rules.sequence_form import Floats, sequence_form
from evalkit._games.rules.tree import TreeGame
from evalkit._games.rules.tree_builder import MOST_NODES

if TYPE_CHECKING:
    import pandas as pd


def tree_game(game: str | Game) -> TreeGame:
    """The game with its tree, if it is small enough for tables and exact values."""
    return as_game(game).as_tree()


def tree_or_none(game: Game, most: int = MOST_NODES) -> TreeGame | None:
    """Return the game with its tree, or None if it has none.

    The tree of an OpenSpiel game is not built if it seems to have more than `most` nodes.
    """
    if isinstance(game, OpenSpielGame) and not game.tree_game.fits(most):
        return None
    try:
        return game.as_tree()
    except InputError:
        return None


class TablePolicy(Policy):
    """A policy given by its probabilities in every information set of a `TreeGame`.

    A pair is one agent a seat. Where a coin gives out the seats, as in RLCard's Leduc, each agent
    sits in both, and the pair plays as one of them drawn afresh for each game.

    Parameters
    ----------
    game
        The game, or its name.
    table
        Information sets × actions, or two such tables for a pair of agents.

    Attributes
    ----------
    tables : ndarray
        Agents × information sets × actions. There are two agents only where each sits in both
        seats.

    Examples
    --------
    >>> legal = evalkit.get_game("leduc").tree.legal
    >>> evalkit.TablePolicy("leduc", legal / legal.sum(axis=1, keepdims=True))
    <TablePolicy: one agent in "leduc", 288 information sets>
    """

    def __init__(self, game: str | Game, table: ArrayLike) -> None:
        self.game = tree_game(game)
        tables = _checked(self.game, table)
        if len(tables) == 2 and not self.game.seats_drawn:
            tables = np.where(self.game.tree.owner[:, None] == 0, tables[:1], tables[1:])
        if len(tables) == 2 and np.array_equal(*tables):
            tables = tables[:1]
        tables.flags.writeable = False
        self.tables: Floats = tables

    @cached_property
    def table(self) -> Floats:
        """The probabilities that `act` draws from, as information sets × actions.

        For a pair of agents, it is the one behavioural strategy that is equivalent to drawing
        either agent by a coin (Kuhn's theorem).
        """
        if len(self.tables) == 1:
            return self.tables[0]
        form = sequence_form(self.game.tree)
        return form.proportional(form.by_action(np.sum([*map(form.reach, self.tables)], axis=0)))

    def act(self, view: View) -> NDArray[np.integer]:
        draws, infosets = view.draws, view.infosets
        actions = np.zeros(len(draws), dtype=np.min_scalar_type(-self.game.n_actions))
        if self.game.n_actions > 16:
            return (draws >= self.thresholds.take(infosets, axis=1)).sum(axis=0)
        for threshold in self.thresholds:
            actions += draws >= threshold.take(infosets)
        return actions

    def probabilities(self, view: View) -> Floats:
        return self.table.take(view.infosets, axis=0)

    def stored(self) -> StoredPolicy:
        """The policy as plain data, for a `Checkpoint`.

        Returns
        -------
        StoredPolicy
            Of the kind ``"table"``.

        Examples
        --------
        >>> list(evalkit.tabulate("leduc", "uniform").stored().arrays)
        ['tables']
        """
        return StoredPolicy("table", {}, {"tables": self.tables})

    def to_frame(self) -> "pd.DataFrame":
        """`table`, with names.

        Returns
        -------
        pandas.DataFrame
            A row for each information set, and a column for each action.

        Examples
        --------
        >>> evalkit.tabulate("leduc", "uniform").to_frame().shape
        (288, 4)
        """
        import pandas as pd

        index = pd.Index(self.game.tree.names, name="information_set")
        return pd.DataFrame(self.table, index, list(self.game.action_names), copy=True)

    def __repr__(self) -> str:
        who = "a pair of agents" if len(self.tables) == 2 else "one agent"
        return f'<TablePolicy: {who} in "{self.game.name}", {len(self.table)} information sets>'

    @cached_property
    def thresholds(self) -> Floats:
        """(Actions − 1) × information sets: the draw from which a later action is played."""
        cumulative = self.table.cumsum(axis=1)
        # Dividing makes the last possible action end at exactly 1, which no draw reaches.
        return (cumulative[:, :-1] / cumulative[:, -1:]).T.copy()


def load_table(game: Game, stored: StoredPolicy) -> TablePolicy:
    return TablePolicy(game, stored.arrays["tables"])


def _checked(game: TreeGame, table: ArrayLike) -> Floats:
    legal = game.tree.legal
    wanted = f'"{game.name}" needs {len(legal)} information sets × {legal.shape[1]} actions'
    try:
        tables = np.asarray(table, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The table is not an array of numbers; {wanted}.") from error
    if tables.shape not in (legal.shape, (1, *legal.shape), (2, *legal.shape)):
        raise InputError(
            f"The table has the shape {tables.shape}; {wanted}, or two such tables for a pair. "
            f'evalkit.tabulate("{game.name}", "uniform").to_frame() shows the rows and columns.'
        )
    tables = tables.reshape(-1, *legal.shape)
    totals = tables @ np.ones(legal.shape[1])
    # Written so that a NaN fails.
    is_distribution = tables.min() >= 0 and abs(totals - 1).max() <= TOLERANCE
    if not is_distribution or ((tables > 0) > legal).any():
        _refuse(game, tables)
    return tables / totals[..., None]


def _refuse(game: TreeGame, tables: Floats) -> None:
    problems = {
        "is not a finite number": ~np.isfinite(tables),
        "is negative": tables < 0,
        "is above zero, but that action is illegal there": (tables > 0) & ~game.tree.legal,
    }
    for problem, where in problems.items():
        for agent, infoset, action in np.argwhere(where)[:1]:
            raise (InputError if np.isfinite(tables).all() else NotFinite)(
                f'In the information set "{game.tree.names[infoset]}", the probability of '
                f'"{game.action_names[action]}" ({tables[agent, infoset, action]:g}) {problem}.'
            )
    totals = tables.sum(axis=2)
    agent, infoset = np.argwhere(abs(totals - 1) > TOLERANCE)[0]
    raise InputError(
        f'In the information set "{game.tree.names[infoset]}", the probabilities sum to '
        f"{totals[agent, infoset]:g}. They must sum to 1."
    )
