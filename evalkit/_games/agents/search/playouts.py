"""What a search asks of a game: the actions worth trying, and games played to their end."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit._games.agents.simple import random_actions
from evalkit._games.rules.game import NOBODY, Game, Redealable, State
from evalkit._random import Keys, derive
from evalkit._registry import Registry
from evalkit._settings import Settings


class SearchSettings(Settings):
    #: The number of rollouts for each action that is searched.
    rollouts: int = Field(default=120, ge=1, le=100_000)
    #: Grow a tree of information sets. Otherwise the search is flat.
    tree: bool = False
    #: UCB1's constant in the tree, for values scaled to [0, 1].
    exploration: float = Field(default=0.7, ge=0)
    #: Whether a flat search tries every action on the same deals and the same random draws.
    paired: bool = True
    #: What is maximised: the lead in payoff, or wins less losses.
    value: Literal["payoff", "win"] = "payoff"
    #: The rollout policy. In a game without `Playouts` of its own, "skilled" also plays at random.
    playout: Literal["skilled", "random"] = "skilled"


class IsmctsSettings(SearchSettings):
    #: Whether the opponent keeps the cards that it was seen to take. The paper's search forgets.
    known_cards: bool = True


class Playouts:
    """Uniformly random rollouts, for any game. `PLAYOUTS` lists stronger subclasses by game."""

    def __init__(self, game: Redealable, settings: SearchSettings) -> None:
        self.game, self.settings = game, settings

    def forget(self, known: State) -> State:
        """Return `known` without the cards that the opponent was seen to take, if there are any."""
        return known

    def priors(self, state: State) -> NDArray[np.float64]:
        """Return the prior bonus added to each action's total over rollouts, as games × actions.

        An action with −inf is not searched. The bonus must depend only on what the seat to move
        knows.
        """
        return np.where(self.game.legal(state), 0.0, -np.inf)

    def finish(self, state: State, keys: Keys) -> State:
        """Play the games to their end. Some may be over already, and `state` may be overwritten."""
        going = np.arange(len(state))
        move = 0
        while len(going := going[self.game.to_move(state[going]) != NOBODY]):
            now = state[going]
            actions = random_actions(self.game.legal(now), derive(keys[going], move))
            state[going] = self.game.step(now, actions)
            move += 1
        return state

    def leads(self, state: State, keys: Keys) -> NDArray[np.float64]:
        """The value to seat 0 of one rollout from each game. To seat 1 it is the negative."""
        return lead(self.game, self.finish(state, keys), self.settings.value)


def lead(game: Game, final: State, value: Literal["payoff", "win"]) -> NDArray[np.float64]:
    """Seat 0's lead in each finished game: in payoff, or in wins."""
    if value == "win":
        winner = game.winner(final)
        return np.where(winner == NOBODY, 0.0, 1.0 - 2 * winner)
    payoffs = game.payoffs(final)
    return payoffs[:, 0] - payoffs[:, 1]


#: The games that have a rollout policy of their own, by name.
PLAYOUTS: Registry[type[Playouts]] = Registry(
    "game with playouts",
    "playouts",
    {"gin-rummy": "evalkit._games.agents.search.gin_rummy:GinPlayouts"},
)
