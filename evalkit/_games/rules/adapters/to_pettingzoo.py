"""Our games for other libraries' trainers. PettingZoo is imported only when one is asked for."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

from evalkit._errors import InputError
from evalkit._games.rules.adapters.batched import import_library
from evalkit._games.rules.game import Game
from evalkit._games.rules.registry import as_game


def pettingzoo_env(
    game: str | Game,
    *,
    payoff: float = 1.0,
    terms: Mapping[str, float] | None = None,
    shared: Mapping[str, float] | None = None,
    skip_forced: bool = False,
    render_mode: str | None = None,
) -> Any:
    """Any of evalkit's games as a PettingZoo AEC environment.

    The agents are ``player_0`` and ``player_1``. An observation is a dict of ``observation`` and
    ``action_mask``. An agent that is not to move sees what it last saw, with an empty mask.

    Parameters
    ----------
    game
        The game, or its name.
    payoff, terms, shared
        Weights, as in a plan's ``reward``: of the payoff at the end, of the game's reward terms as
        they happen, and of those terms summed over a phase. A phase's sum is known, and paid, only
        when it ends. ``infos[agent]["shared"]`` then gains one equal share for each of the agent's
        decisions in it. A decision is a move with two or more legal actions.
    skip_forced
        After a step, also take the moves that have no alternative.
    render_mode
        "ansi" to have ``render`` return the game as text, hidden cards included.

    Returns
    -------
    pettingzoo.AECEnv
        The environment, which must be reset before use.

    Examples
    --------
    >>> env = evalkit.pettingzoo_env("cribbage-pegging", payoff=0, terms={"pegging": 1})
    >>> env.reset(seed=0)
    >>> env.agent_selection
    'player_0'
    """
    rules = as_game(game)
    terms, shared = dict(terms or {}), dict(shared or {})
    for name, weight in (("payoff", payoff), *terms.items(), *shared.items()):
        if not isinstance(weight, Real) or not math.isfinite(weight):
            raise InputError(f'The weight of "{name}" must be a finite number, not {weight!r}.')
    weights = [*zip(rules.term_weights(terms), rules.term_weights(shared), strict=True)]
    if render_mode not in (None, "ansi"):
        raise InputError(f'render_mode must be None or "ansi", not {render_mode!r}.')

    import_library("pettingzoo", "pettingzoo", "pettingzoo_env")
    from pettingzoo.utils.wrappers import OrderEnforcingWrapper

    from evalkit._games.rules.adapters.aec import GameEnv

    return OrderEnforcingWrapper(GameEnv(rules, payoff, weights, skip_forced, render_mode))
