"""OpenSpiel's two-player games, as ``openspiel:NAME`` or ``openspiel:NAME(key=value)``."""

import copy
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

from numpy.typing import ArrayLike

from evalkit._errors import InputError, choices
from evalkit._games.rules.adapters.batched import (
    BatchedGame,
    Environment,
    import_library,
    require_two_players,
)
from evalkit._games.rules.adapters.openspiel_tree import OpenSpielTree, observer, state_in_words
from evalkit._games.rules.game import NOBODY, Game, State
from evalkit._games.rules.scalar_random import derive_one, uniform_one

#: OpenSpiel's numbers for who acts where chance does, and once the game is over.
_CHANCE, _TERMINAL = -1, -4


def pass_chance(state: Any, key: int, draws: int) -> tuple[int, int]:
    """Sample outcomes from the deal's `key` until a player is to move or the game ends.

    `draws` counts the outcomes sampled before. Return the seat to move, and the new count.
    """
    while (player := state.current_player()) == _CHANCE:
        outcomes, chances = zip(*state.chance_outcomes(), strict=True)
        cumulative = list(accumulate(chances))
        draw = uniform_one(derive_one(key, draws)) * cumulative[-1]
        state.apply_action(outcomes[bisect_right(cumulative, draw, hi=len(outcomes) - 1)])
        draws += 1
    return NOBODY if player == _TERMINAL else player, draws


class _OpenSpielEnvironment(Environment):
    def __init__(self, game: Any) -> None:
        self._game = game
        self._observe = observer(game)

    def deal(self, key: int) -> None:
        self._key = key
        self.state = self._game.new_initial_state()
        self.seat, self._draws = pass_chance(self.state, key, 0)

    def take(self, action: int) -> None:
        self.state.apply_action(action)
        self.seat, self._draws = pass_chance(self.state, self._key, self._draws)

    def legal(self) -> Sequence[int]:
        return self.state.legal_actions()

    def observation(self) -> ArrayLike:
        return self._observe(self.state)

    def payoffs(self) -> Sequence[float]:
        return self.state.returns()

    def describe(self) -> str:
        return str(self.state).rstrip()

    def in_words(self) -> str | None:
        return state_in_words(self.state)


class OpenSpielGame(BatchedGame):
    """An OpenSpiel game behind the batched interface.

    The observation is the information state where the game has one. Simultaneous moves are made in
    turn, and neither player sees the other's.
    """

    def __init__(self, member: str) -> None:
        super().__init__()
        self.name = f"openspiel:{member}"
        pyspiel = import_library("pyspiel", "open_spiel", self.name)
        if (short := member.partition("(")[0]) not in (known := pyspiel.registered_names()):
            raise InputError(f'OpenSpiel has no game "{short}". {choices(short, known, "games")}')
        try:
            self.spiel = game = pyspiel.load_game_as_turn_based(member)
        except pyspiel.SpielError as error:
            raise InputError(f'OpenSpiel cannot load "{member}": {error}') from None
        require_two_players(self.name, game.num_players())
        kind = game.get_type()
        if kind.chance_mode == pyspiel.GameType.ChanceMode.SAMPLED_STOCHASTIC:
            raise InputError(
                f'"{self.name}" draws its chance inside OpenSpiel, so no seed can repeat a deal.'
            )
        # OpenSpiel's names for actions depend on the position.
        self.action_names = [str(action) for action in range(game.num_distinct_actions())]
        self.observation_shape = (0,)
        if kind.provides_information_state_tensor:
            self.observation_shape = tuple(game.information_state_tensor_shape())
        elif kind.provides_observation_tensor:
            self.observation_shape = tuple(game.observation_tensor_shape())
        self.payoff_range = (game.min_utility(), game.max_utility())
        self.zero_sum = kind.utility == pyspiel.GameType.Utility.ZERO_SUM
        self.most_moves = min(game.max_game_length(), 20_000) + 1
        if kind.utility == pyspiel.GameType.Utility.IDENTICAL:
            self.cooperative, self.version = True, 2

    def as_of(self, version: int) -> Game | None:
        if (version, self.version) != (1, 2):
            return super().as_of(version)
        # In version 1, a forfeit paid the offender's partner the highest payoff.
        earlier = copy.copy(self)
        earlier.version, earlier.cooperative = 1, False
        return earlier

    def environment(self) -> Environment:
        return _OpenSpielEnvironment(self.spiel)

    def in_words(self, state: State) -> str:
        return self.at(state[0]).in_words() or super().in_words(state)

    def spiel_state(self, state: State) -> Any:
        """OpenSpiel's own state of a batch of one game, as a copy."""
        return self.at(state[0]).state.clone()

    def as_tree(self) -> OpenSpielTree:
        self.tree_game.as_tree()
        return self.tree_game

    @cached_property
    def tree_game(self) -> OpenSpielTree:
        """The same game as a `TreeGame`, whose tree is built only when it is first used."""
        return OpenSpielTree(self, self.spiel)
