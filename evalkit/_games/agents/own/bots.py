"""OpenSpiel's bots and its reinforcement-learning agents, called as OpenSpiel calls them."""

import inspect
import sys
from typing import Any

import numpy as np

from evalkit._errors import InputError
from evalkit._games.agents.own.options import Agent
from evalkit._games.agents.own.sequential import Choice, SequentialAgent, as_action
from evalkit._games.rules.adapters.openspiel import OpenSpielGame
from evalkit._games.rules.adapters.openspiel_tree import OpenSpielTree
from evalkit._games.rules.game import NOBODY, Game
from evalkit._games.rules.single import SingleGame


def is_rl_agent(given: Any) -> bool:
    """Whether it has the ``step(time_step, is_evaluation)`` of OpenSpiel's ``rl_agent``."""
    step = getattr(given, "step", None)
    return inspect.ismethod(step) and "is_evaluation" in inspect.signature(step).parameters


def is_bot(given: Any) -> bool:
    pyspiel = sys.modules.get("pyspiel")
    return pyspiel is not None and isinstance(given, pyspiel.Bot)


def own_seat(given: Any) -> int | None:
    """Return the seat that a bot or an ``rl_agent`` was made for, if it says."""
    seats = (getattr(given, name, None) for name in ("player_id", "_player_id"))
    return next((int(seat) for seat in seats if isinstance(seat, int | np.integer)), None)


def check_game(game: Game, agent: Any) -> None:
    """Refuse an agent made for another game, which might share this one's information strings."""
    if not isinstance(game, OpenSpielGame | OpenSpielTree):
        raise InputError(
            f"OpenSpiel's agents cannot play \"{game.name}\". They play OpenSpiel's own games, "
            'such as "openspiel:kuhn_poker". Its Leduc policies also play "leduc-textbook".'
        )
    import pyspiel

    if isinstance(own := getattr(agent, "game", getattr(agent, "_game", None)), pyspiel.Game):
        if own.get_type().dynamics == pyspiel.GameType.Dynamics.SIMULTANEOUS:
            raise InputError(
                f"The policy is for {own}, where both players move at once, and here they move "
                f'in turn. Make it for pyspiel.load_game_as_turn_based("{own}").'
            )
        if _rules(own) != _rules(game.spiel):
            raise InputError(f'The policy is for OpenSpiel\'s {own}, and not for "{game.name}".')


def _rules(game: Any) -> tuple[Any, ...]:
    """Return a tuple that identifies an OpenSpiel game's rules.

    Parameters are left out, because a default value may or may not be listed among them.
    """
    sizes = game.num_distinct_actions(), game.max_chance_outcomes(), game.max_game_length()
    return game.get_type().short_name, game.num_players(), *sizes


class BotAgent(SequentialAgent):
    """A ``pyspiel.Bot``. Before each of its moves it is informed of all others since its last."""

    is_shown_everything = True

    def __init__(self, game: Any, options: Agent) -> None:
        check_game(game, options.agent)
        super().__init__(game, options)
        self._spiel = game.spiel
        self.whole_games = True

    def new_game(self) -> None:
        self._state, self._informed = self._spiel.new_initial_state(), 0
        #: The bot's own move, of which it is not informed.
        self._chosen: int | None = None
        # The base class's restart_at is an error, and its restart does nothing.
        if inspect.isfunction(type(self.agent).restart_at):
            self.agent.restart_at(self._state.clone())
        else:
            self.agent.restart()
        super().new_game()

    def answer(self, turn: SingleGame) -> int:
        self._catch_up(turn)
        self._chosen = chosen = as_action(self.agent.step(self._state.clone()))
        return chosen

    def strategy(self, turn: SingleGame) -> Choice:
        bot = self.agent
        if not (inspect.isfunction(type(bot).step_with_policy) or bot.provides_policy()):
            return self.answer(turn)
        self._catch_up(turn)
        pairs, self._chosen = bot.step_with_policy(self._state.clone())
        return np.array([dict(pairs).get(action, 0.0) for action in range(self.game.n_actions)])

    def end_game(self, turn: SingleGame, seat: int) -> None:
        self._catch_up(turn)

    def _catch_up(self, turn: SingleGame) -> None:
        state = self._state
        for action in turn.spiel_state().history()[self._informed :]:
            if action != self._chosen:
                self.agent.inform_action(state, state.current_player(), action)
            state.apply_action(action)
            self._informed, self._chosen = self._informed + 1, None


class RLAgent(SequentialAgent):
    """An ``rl_agent``, in evaluation mode. The other seat's part of a time step is left empty."""

    def __init__(self, game: Game, options: Agent) -> None:
        check_game(game, options.agent)
        super().__init__(game, options)
        from open_spiel.python.rl_environment import StepType, TimeStep

        self._kinds, self._time_step = StepType, TimeStep
        self._seen: list[float] | None = None

    def new_game(self) -> None:
        self._seen = None
        super().new_game()

    def answer(self, turn: SingleGame) -> int:
        return as_action(self._step(turn).action)

    def strategy(self, turn: SingleGame) -> Choice:
        output = self._step(turn)
        if np.shape(output.probs) != (self.game.n_actions,):
            return as_action(output.action)
        return np.array(output.probs, np.float64)

    def end_game(self, turn: SingleGame, seat: int) -> None:
        if self._seen is not None:
            rewards = list(turn.ending()[:2]) if turn.seat == NOBODY else [0.0, 0.0]
            player = turn.spiel_state().current_player()
            self._send(seat, [], player, rewards, [0.0, 0.0], self._kinds.LAST)

    def _step(self, turn: SingleGame) -> Any:
        is_first, seat, legal = self._seen is None, turn.seat, list(turn.legal)
        self._seen = turn.observation(self.options.tensor).ravel().tolist()
        if is_first:
            return self._send(seat, legal, seat, None, None, self._kinds.FIRST)
        rewards = turn.spiel_state().rewards()
        return self._send(seat, legal, seat, rewards, [1.0, 1.0], self._kinds.MID)

    def _send(self, seat: int, legal: list[int], player: int, *rest: Any) -> Any:
        observations = {
            "info_state": [self._seen if each == seat else [] for each in (0, 1)],
            "legal_actions": [legal if each == seat else [] for each in (0, 1)],
            "current_player": player,
            "serialized_state": [],
        }
        return self.agent.step(self._time_step(observations, *rest), is_evaluation=True)
