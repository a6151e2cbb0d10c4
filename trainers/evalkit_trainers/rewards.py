"""The rewards that an agent learns from. Measures always use the game's true payoffs."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit import Game, InputError, Settings, TreeGame


class Reward(Settings):
    """The payoff at the end of a game, with optional shaping, all divided by `divide`."""

    divide: float = Field(default=1.0, gt=0)
    #: The name of one of the game's potentials, such as Leduc's "showdown".
    shaping: str = "none"
    shaping_weight: float = 1.0


def validate_tree_game(game: Game, reward: Reward | None = None) -> str | None:
    """Why a trainer that works on tables cannot train on this game, or with this reward."""
    try:
        tree_game = game.as_tree()
    except InputError as error:
        return f"This algorithm needs a game with a tree. {error}"
    try:
        tree_game.potential(reward.shaping if reward else "none")
    except InputError as error:
        return str(error)
    return None


def reward_tables(
    game: TreeGame, reward: Reward, discount: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the rewards as two tables: `arrival` (nodes × seats) and `departure` (by infoset).

    From one decision to the seat's next, or to the end, the reward is ``arrival[node, seat] -
    departure[infoset]``.

    Shaping adds ``discount * potential(next) - potential(now)``, with a potential of zero at the
    end. That telescopes, so it leaves the best policies as they were (Ng, Harada and Russell 1999).
    """
    tree = game.tree
    potential = reward.shaping_weight * game.potential(reward.shaping)
    ahead = np.where(tree.infoset >= 0, discount * potential[tree.infoset], 0)
    return (tree.payoffs + ahead[:, None]) / reward.divide, potential / reward.divide
