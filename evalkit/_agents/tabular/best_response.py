"""The best response to an agent, as a player, and where the agent gives most away."""

from typing import TYPE_CHECKING, Any

import numpy as np

from evalkit._agents.tabular.exact import constant_sum, read_agent
from evalkit._agents.tabular.table import TablePolicy
from evalkit._games.game import Game
from evalkit._games.sequence_form import sequence_form

if TYPE_CHECKING:
    import pandas as pd


class BestResponse(TablePolicy):
    """A `TablePolicy` that wins most from one agent. `best_response` makes it."""

    def __init__(self, target: TablePolicy) -> None:
        tree, self._target = target.game.tree, target.table
        values = sequence_form(tree).best_values(self._target)
        self._best = np.where(tree.legal, values, -np.inf).argmax(axis=1)
        rows = np.arange(tree.n_infosets)
        table = np.zeros(tree.legal.shape)
        table[rows, self._best] = 1
        super().__init__(target.game, table)
        self._regrets = ((values[rows, self._best, None] - values) * self._target).sum(axis=1)

    def losses(self, most: int | None = 10) -> "pd.DataFrame":
        """The agent's information sets where most is lost, `most` of them or all.

        In self-play, ``loss`` is what the agent's choice there costs a game against the
        ``best_action``, with best play afterwards. All the losses add up to the exploitability.
        """
        import pandas as pd

        tree, actions = self.game.tree, self.game.action_names
        loss = sequence_form(tree).reach(self._target)[tree.parent] * self._regrets / 2
        rows = np.argsort(-loss, kind="stable")[:most]
        columns = {
            "seat": tree.owner[rows],
            "loss": loss[rows],
            "best_action": [actions[action] for action in self._best[rows]],
            "its_probability": self._target[rows, self._best[rows]],
        }
        return pd.DataFrame(columns, pd.Index([tree.names[r] for r in rows], name="information_set"))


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
        A player for the arena. Its method ``losses(most=10)`` gives a DataFrame of the agent's
        information sets where most is lost: the ``seat``, the ``loss``, the ``best_action`` and
        ``its_probability`` in the agent's play. All the losses add up to the exploitability.

    Examples
    --------
    >>> response = evalkit.best_response("leduc", "uniform")
    >>> round(evalkit.head_to_head("leduc", response, "uniform"), 6)
    1.471605
    >>> round(float(response.losses(None)["loss"].sum()), 6)
    1.471605
    """
    policy = read_agent(game, agent)
    constant_sum(policy.game)
    return BestResponse(policy)
