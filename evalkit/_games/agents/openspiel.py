"""Adapters for OpenSpiel's policies, which are either tabulated or queried move by move."""

import re
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.agents.own.bots import check_game
from evalkit._games.agents.own.numbers import TOLERANCE
from evalkit._games.agents.own.options import Agent
from evalkit._games.agents.own.sequential import Choice, SequentialAgent
from evalkit._games.agents.policy import ILLEGAL
from evalkit._games.rules.adapters.openspiel_tree import OpenSpielTree
from evalkit._games.rules.game import Game
from evalkit._games.rules.leduc import CALL, CHECK, FOLD, RAISE, RANKS
from evalkit._games.rules.registry import get_game
from evalkit._games.rules.sequence_form import Floats
from evalkit._games.rules.single import SingleGame
from evalkit._games.rules.tree import TreeGame

#: The textbook's Leduc, with suits.
LEDUC = "openspiel:leduc_poker"
_LEDUC_SHAPE = (936, 3)
_PLACES: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class PlaysBySuit(InputError):
    """An OpenSpiel policy that has no table in the textbook's Leduc, which holds ranks alone."""


def is_openspiel_policy(agent: Any) -> bool:
    """Whether it is a policy of OpenSpiel's, in Python or C++, or is made like one."""
    return hasattr(agent, "action_probabilities") and not isinstance(agent, type)


def is_openspiel_form(game: TreeGame, agent: Any) -> bool:
    """Whether `openspiel_table` reads it: a policy, or a `TabularPolicy`'s dict or array."""
    if isinstance(agent, Mapping):
        name, row = next(iter(agent.items()), ("", ()))
        if game.name == "leduc-textbook":
            return str(name).startswith("[Observer:")
        is_pairs = isinstance(row, list | tuple) and all(isinstance(x, list | tuple) for x in row)
        names = game.tree.known if isinstance(game, OpenSpielTree) else None
        return names is not None and (is_pairs or len(agent) == len(set(names)) < len(names))
    if isinstance(agent, np.ndarray):
        return game.name == "leduc-textbook" and agent.shape == _LEDUC_SHAPE
    return is_openspiel_policy(agent)


def openspiel_table(game: TreeGame, agent: Any, seat: int | None = None) -> Floats:
    """Return an OpenSpiel policy's probabilities as information sets × actions, unvalidated.

    If `seat` is given, only that seat's rows are queried, and the others are uniform.
    """
    if game.name == "leduc-textbook":
        return _without_suits(game, openspiel_table(get_game(LEDUC).as_tree(), with_suits(agent)))
    check_game(game, agent)
    assert isinstance(game, OpenSpielTree)
    tree = game.tree
    rows: Any = slice(None) if seat is None else np.flatnonzero(tree.owner == seat)
    known = tree.known if seat is None else [tree.known[row] for row in rows]
    tabular = getattr(sys.modules.get("open_spiel.python.policy"), "TabularPolicy", None)
    if isinstance(agent, Mapping):
        found = _rows(game, _looked_up(game, agent, known))
    elif type(agent) is tabular and game.has_strings:  # A subclass may answer otherwise.
        found = np.take(agent.action_probability_array, _places(game, agent, known), axis=0)
    else:
        states = (tree.positions[node].state for node in tree.example[rows].tolist())
        found = _rows(game, [_ask(agent, state) for state in states])
    if seat is None:
        return found
    table = tree.uniform.copy()
    table[rows] = found
    return table


def _places(game: OpenSpielTree, policy: Any, known: list[str]) -> NDArray[np.intp]:
    """Return the row of a `TabularPolicy` for each information string in `known`.

    The lookup takes longer than a best response, so it is cached for a policy that is measured
    repeatedly as it learns.
    """
    lookup, strings, places = _PLACES.get(policy, (None, None, None))
    if lookup is not policy.state_lookup or strings is not known:
        places = np.array(_looked_up(game, policy.state_lookup, known))
        _PLACES[policy] = policy.state_lookup, known, places
    return np.asarray(places)


def with_suits(agent: Any) -> Any:
    """Wrap a bare array for `LEDUC` in a `TabularPolicy`. Any other agent is returned unchanged."""
    if not isinstance(agent, np.ndarray):
        return agent
    game: Any = get_game(LEDUC)
    from open_spiel.python.policy import TabularPolicy

    policy = TabularPolicy(game.spiel)
    policy.action_probability_array = agent
    return policy


class OpenSpielPolicy(SequentialAgent):
    """An OpenSpiel policy, queried move by move, so that the game may be of any size.

    As in OpenSpiel, the policy is handed the whole state.
    """

    def __init__(self, game: Game, options: Agent) -> None:
        check_game(game, options.agent)
        super().__init__(game, options)

    def answer(self, turn: SingleGame) -> Choice:
        (row,) = _rows(self.game, [_ask(self.agent, turn.spiel_state().clone())])
        return row if abs(row.sum() - 1) < TOLERANCE and row.min() >= 0 else ILLEGAL


def _ask(agent: Any, state: Any) -> Any:
    try:
        return agent.action_probabilities(state)
    except (LookupError, RuntimeError, TypeError, AttributeError) as error:
        raise InputError(
            f"The policy has no answer after the actions {state.history()} of {state.get_game()} "
            f"({type(error).__name__}: {error}). Is it for this game, and for both players?"
        ) from error


def _looked_up(game: OpenSpielTree, by_string: Mapping[str, Any], known: list[str]) -> list[Any]:
    try:
        return list(map(by_string.__getitem__, known))
    except KeyError as error:
        raise InputError(
            f'The policy lacks the information state {error} of "{game.name}". Is it for this '
            "game, and for both players?"
        ) from None


def _rows(game: Game, answers: list[Any]) -> Floats:
    """Build a table from each information set's probabilities, given as a dict or as pairs."""
    table = np.zeros((len(answers), game.n_actions))
    for row, answer in zip(table, answers, strict=True):
        try:
            for action, probability in dict(answer).items():
                row[range(len(row)).index(action)] = probability
        except (TypeError, ValueError):
            raise InputError(
                f'{answer!r} is not a probability by action of "{game.name}", whose actions are '
                f"0 to {len(row) - 1}."
            ) from None
    return table


def _without_suits(game: TreeGame, table: Floats) -> Floats:
    """Convert a table for OpenSpiel's Leduc into one for the textbook game, which has no suits."""
    rows, first = _textbook_rows(game)
    if abs(table - table[first[rows]]).max() > 1e-12:
        raise PlaysBySuit(
            'The policy plays the same ranks differently by suit, and "leduc-textbook" holds ranks '
            f'alone. Use "{LEDUC}", which is the same game with suits.'
        )
    ours = np.zeros(game.tree.legal.shape)
    ours[:, [FOLD, CALL, RAISE]] = table[first]
    checks = game.tree.legal[:, CHECK]
    ours[checks, CHECK], ours[checks, CALL] = ours[checks, CALL], 0
    return ours


@cache
def _textbook_rows(game: TreeGame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Map the information sets of OpenSpiel's Leduc to those of the textbook game, and back.

    The second array gives the first OpenSpiel information set for each textbook one.
    """
    places, rows = {name: at for at, name in enumerate(game.tree.names)}, []
    for known in get_game(LEDUC).as_tree().tree.known:
        fields, rounds = dict(re.findall(r"\[(\w+): ([^\]]*)\]", known)), []
        for card, bets in (("Private", "Round1"), ("Public", "Round2")):
            if card in fields:
                moves = fields[bets].replace(" ", "").replace("21", "rc").replace("2", "r")
                rounds.append(f"{RANKS[int(fields[card]) // 2]}:{moves.replace('1', 'k')}")
        rows.append(places["/".join(rounds)])
    return np.array(rows), np.unique(rows, return_index=True)[1]
