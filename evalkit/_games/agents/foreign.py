"""Whatever the user's own code gives, as a policy."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

from evalkit._errors import EvalkitError, InputError, quoted
from evalkit._games.agents.openspiel import OpenSpielPolicy, is_openspiel_policy
from evalkit._games.agents.own.batched import BatchedAgent
from evalkit._games.agents.own.bots import BotAgent, RLAgent, is_bot, is_rl_agent, own_seat
from evalkit._games.agents.own.network import is_network, network_policy
from evalkit._games.agents.own.options import OPTIONS, Agent
from evalkit._games.agents.own.sequential import BySeat, FunctionAgent, SequentialAgent
from evalkit._games.agents.policy import Policy, StoredPolicy
from evalkit._games.agents.rlcard import RLCardPolicy, rlcard_agents
from evalkit._games.agents.stored import build_policy, load_policy
from evalkit._games.agents.tabular.table import TablePolicy, tree_or_none
from evalkit._games.agents.tabular.tabulate import tabulate
from evalkit._games.global_generators import global_generators, seed_global_generators
from evalkit._games.rules.game import Game
from evalkit._games.rules.single import check_tensor

#: The arguments that evalkit gives to a builder that has parameters of these names.
_OFFERED = ("game", "num_actions", "player_id")


def as_policy(given: Any, game: Game, source: str, settings: Mapping[str, Any]) -> Policy:
    """Convert a user's object to a policy, calling it first if it is a class or a factory.

    It is called with `settings`, and with any of `_OFFERED` that it asks for. Settings that are
    options of `Agent`, and not parameters of the factory, are taken as those options.
    """
    options = given if isinstance(given, Agent) else Agent(given)
    given = options.agent
    taken = _parameters(given) if callable(given) else {}
    said = {name: settings[name] for name in OPTIONS if name in settings and name not in taken}
    settings = {name: value for name, value in settings.items() if name not in said}
    if is_builder(given, settings):
        given, settings = _built(given, game, source, settings), {}
        options = given if isinstance(given, Agent) else replace(options, agent=given)
    if settings:
        raise InputError(
            f'"{source}" is a ready player, and takes no settings but {quoted(OPTIONS)}. Leave '
            f"out {quoted(settings)}."
        )
    try:
        return _adapted(game, replace(options, **said))
    except InputError as error:
        raise type(error)(f'The player "{source}": {error}') from error


def _adapted(game: Game, options: Agent, seat: int | None = None) -> Policy:
    """Wrap a ready agent in the adapter for its kind. `seat` is given for one of a pair."""
    given = options.agent
    check_tensor(game, options.tensor)
    if isinstance(given, Policy) and not isinstance(given, TablePolicy):
        if options.stateless:
            given.stateless = True
        return given
    if agents := rlcard_agents(given):
        return RLCardPolicy(game, options, agents)
    if is_bot(given) or is_rl_agent(given):
        if (made_for := own_seat(given)) not in (None, seat):
            raise InputError(
                f"It was made for seat {made_for}, and every deal is played from both seats. Give "
                "a list of two, for seat 0 and seat 1, or a builder with the parameter player_id."
            )
        return (BotAgent if is_bot(given) else RLAgent)(game, options)
    if is_openspiel_policy(given) and game.name != "leduc-textbook":
        return OpenSpielPolicy(game, options)
    if isinstance(given, StoredPolicy):
        return build_policy(game, given)
    if isinstance(given, str | PathLike):
        return load_policy(Path(given), game)
    if is_network(given):
        return network_policy(game, options)
    if _is_plain_callable(given) and _is_move_function(given, {}):
        return BatchedAgent(given, options) if options.batched else FunctionAgent(game, options)
    if isinstance(given, list | tuple) and len(given) == 2 and all(map(is_own_code, given)):
        return _pair(game, options)
    if given is not None and not _is_plain_callable(given) and tree_or_none(game):
        return tabulate(game, given)
    raise InputError(
        f"It gives {type(given).__name__}, which cannot play {game.name}. Give a function "
        "(observation, legal) that returns an action, a torch module, an RLCard agent, one of "
        "OpenSpiel's policies, bots or rl_agents, or an evalkit.Policy."
    )


def _pair(game: Game, options: Agent) -> Policy:
    """Return a policy that has one agent for each seat."""
    parts = [
        _adapted(game, part if isinstance(part, Agent) else replace(options, agent=part), seat)
        for seat, part in enumerate(options.agent)
    ]
    if getattr(game, "seats_drawn", False):
        return tabulate(game, parts)
    agents = [part.singly(game) if isinstance(part, BatchedAgent) else part for part in parts]
    if all(isinstance(agent, SequentialAgent) for agent in agents):
        return BySeat(game, options, cast("list[SequentialAgent]", agents))
    return tabulate(game, parts)


def is_own_code(given: Any) -> bool:
    """Whether an object is code that needs one of the adapters here, and not a table or a name."""
    return (
        isinstance(given, Agent)
        or (callable(given) and not isinstance(given, Policy))
        or is_bot(given)
        or is_rl_agent(given)
        or is_openspiel_policy(given)
    )


def is_builder(given: Any, settings: Mapping[str, Any]) -> bool:
    """Whether `given` is a class or a function that must be called to get a player."""
    return inspect.isclass(given) or (
        _is_plain_callable(given) and not _is_move_function(given, settings)
    )


def _is_plain_callable(given: Any) -> bool:
    is_player = isinstance(given, Policy) or is_openspiel_policy(given) or rlcard_agents(given)
    is_stepped = is_bot(given) or is_rl_agent(given)
    return callable(given) and not (is_network(given) or is_player or is_stepped)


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
        and name not in (*settings, *_OFFERED)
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
    if inspect.isclass(build) and build.__module__.startswith("open_spiel."):
        offered["game"] = getattr(game, "spiel", game)
    asked = {name: value for name, value in offered.items() if name in _parameters(build)}
    try:
        # Seeded, so that a network with fresh weights is the same player in every process.
        with global_generators():
            seed_global_generators(0)
            if "player_id" in _parameters(build) and "player_id" not in settings:
                return [build(**{**asked, **settings}, player_id=seat) for seat in (0, 1)]
            return build(**{**asked, **settings})
    except EvalkitError:
        raise
    except Exception as error:
        raise InputError(f'Calling "{source}" failed: {type(error).__name__}: {error}') from error
