"""Whatever the user's own code gives, as a policy."""

import inspect
import sys
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import EvalkitError, InputError, quoted
from evalkit._games.agents.global_generators import global_generators, seed_global_generators
from evalkit._games.agents.openspiel import OpenSpielPolicy, is_openspiel_policy
from evalkit._games.agents.policy import ILLEGAL, Policy, StoredPolicy, View
from evalkit._games.agents.rlcard import RLCardPolicy, rlcard_agents
from evalkit._games.agents.stored import build_policy, load_policy
from evalkit._games.agents.tabular.table import TablePolicy, tree_or_none
from evalkit._games.agents.tabular.tabulate import tabulate
from evalkit._games.rules.game import Game


class FunctionPolicy(Policy):
    """A function from one observation and its mask of legal actions to an action or its name."""

    one_at_a_time = True

    def __init__(self, game: Game, function: Callable[..., Any]) -> None:
        self._function = function
        self._numbers = {name: action for action, name in enumerate(game.action_names)}

    def act(self, view: View) -> NDArray[Any]:
        actions = []
        with global_generators():
            for row, key in enumerate(view.keys.tolist()):
                seed_global_generators(key)
                said = self._function(view.observation[row], view.legal[row])
                actions.append(self._numbers.get(said, ILLEGAL) if isinstance(said, str) else said)
        return np.array(actions)


def as_policy(given: Any, game: Game, source: str, settings: Mapping[str, Any]) -> Policy:
    """Convert a user's object to a policy, calling it first if it is a class or a factory.

    It is called with `settings`, and with ``game`` and ``num_actions`` if it asks for them.
    """
    if inspect.isclass(given) or (
        _is_plain_callable(given) and not _is_move_function(given, settings)
    ):
        given, settings = _built(given, game, source, settings), {}
    if settings:
        raise InputError(f'"{source}" is a ready player, and takes no settings. Leave them out.')

    if isinstance(given, Policy) and not isinstance(given, TablePolicy):
        return given
    if agents := rlcard_agents(given):
        return RLCardPolicy(game, agents)
    if is_openspiel_policy(given) and game.name != "leduc-textbook":
        return OpenSpielPolicy(game, given)
    if isinstance(given, StoredPolicy):
        return build_policy(game, given)
    if isinstance(given, str | PathLike):
        return load_policy(Path(given), game)
    if _is_plain_callable(given) and _is_move_function(given, {}):
        return FunctionPolicy(game, given)
    if given is not None and not _is_plain_callable(given) and tree_or_none(game):
        try:
            return tabulate(game, given)
        except InputError as error:
            raise type(error)(f'The player "{source}": {error}') from error
    raise InputError(
        f'"{source}" gives {type(given).__name__}, which cannot play {game.name}. Give a function '
        "(observation, legal) that returns an action, an RLCard agent, an OpenSpiel policy, or an "
        "evalkit.Policy."
    )


def _is_plain_callable(given: Any) -> bool:
    torch = sys.modules.get("torch")
    is_network = torch is not None and isinstance(given, torch.nn.Module)
    is_player = isinstance(given, Policy) or is_openspiel_policy(given) or rlcard_agents(given)
    return callable(given) and not (is_network or is_player)


def _parameters(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # A compiled function may have no signature.
        return {}


def _missing_arguments(function: Callable[..., Any], settings: Mapping[str, Any]) -> list[str]:
    """Return the required parameters of `function` that neither `settings` nor evalkit supplies."""
    return [
        name
        for name, parameter in _parameters(function).items()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and name not in (*settings, "game", "num_actions")
    ]


def _is_move_function(function: Callable[..., Any], settings: Mapping[str, Any]) -> bool:
    """Whether `function` takes an observation and a mask, rather than building a player."""
    return len(_missing_arguments(function, settings)) == 2


def _built(build: Callable[..., Any], game: Game, source: str, settings: Mapping[str, Any]) -> Any:
    if missing := _missing_arguments(build, settings):
        raise InputError(
            f'"{source}" needs {quoted(missing)}. Give that as a setting, like '
            f"{source}({missing[0]}=...). A function that chooses moves takes (observation, legal)."
        )
    offered = {"game": game, "num_actions": game.n_actions}
    asked = {name: value for name, value in offered.items() if name in _parameters(build)}
    try:
        # Seeded, so that a network with fresh weights is the same player in every process.
        with global_generators():
            seed_global_generators(0)
            return build(**{**asked, **settings})
    except EvalkitError:
        raise
    except Exception as error:
        raise InputError(f'Calling "{source}" failed: {type(error).__name__}: {error}') from error
