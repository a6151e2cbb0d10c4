"""The best response to an agent, as a player, and where the agent gives most away."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from evalkit._agents.tabular.exact import constant_sum, read_agent
from evalkit._agents.tabular.table import TablePolicy
from evalkit._games.game import Game
from evalkit._games.sequence_form import Floats, sequence_form
from evalkit._games.tree import Tree

if TYPE_CHECKING:
    import pandas as pd


class BestResponse(TablePolicy):
    """A `TablePolicy` that wins most from one agent. `best_response` makes it."""

    def __init__(self, target: TablePolicy) -> None:
        self._target, table = target.table, np.zeros(target.table.shape)
        _, best = _best_actions(target.game.tree, target.table)
        table[np.arange(len(table)), best] = 1
        super().__init__(target.game, table)

    def losses(self, most: int | None = 10) -> "pd.DataFrame":
        """The agent's information sets where it loses most to this response."""
        return self._regrets(self.table, "loss", most)

    def gains(self, most: int | None = 10) -> "pd.DataFrame":
        """The response's information sets where it gains most over playing as the agent does."""
        return self._regrets(self._target, "gain", most)

    def _regrets(self, opponent: Floats, name: str, most: int | None) -> "pd.DataFrame":
        """What the agent's choices cost it a game against `opponent`, with best play afterwards."""
        import pandas as pd

        tree, target = self.game.tree, self._target
        values, best = _best_actions(tree, opponent)
        regret = ((values[np.arange(len(best)), best, None] - values) * target).sum(axis=1)
        regret *= sequence_form(tree).reach(target)[tree.parent] / 2
        rows = np.argsort(-regret, kind="stable")[:most]
        columns = {
            "seat": tree.owner[rows],
            name: regret[rows],
            "best_action": [self.game.action_names[action] for action in best[rows]],
            "agent_plays_it": target[rows, best[rows]],
        }
        return pd.DataFrame(
            columns, pd.Index([tree.names[r] for r in rows], name="information_set")
        )


def _best_actions(tree: Tree, opponent: Floats) -> tuple[Floats, NDArray[np.intp]]:
    values = sequence_form(tree).best_values(opponent)
    return values, np.where(tree.legal, values, -np.inf).argmax(axis=1)


def best_response(game: str | Game, agent: Any) -> BestResponse:
    """The policy that wins most from an agent, in either seat.

    Parameters
    ----------
    game, agent
        As for `exploitability`. Where a coin gives a pair its seats, as in ``"leduc"``, the
        response does not know which of the two it faces.

    Returns
    -------
    TablePolicy
        A player for the arena, with two further methods. Each gives a DataFrame of the ``most=10``
        information sets that matter most. ``losses`` has those where the agent loses most to this
        response. ``gains`` has those where the response gains most over playing as the agent does,
        and all the gains add up to the exploitability.

    Examples
    --------
    >>> response = evalkit.best_response("leduc", "uniform")
    >>> round(evalkit.head_to_head("leduc", response, "uniform"), 6)
    1.471605
    >>> round(float(response.gains(None)["gain"].sum()), 6)
    1.471605
    """
    policy = read_agent(game, agent)
    constant_sum(policy.game)
    return BestResponse(policy)
