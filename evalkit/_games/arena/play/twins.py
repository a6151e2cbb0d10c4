"""Keeping apart two players that would otherwise share a memory."""

from contextlib import suppress

import numpy as np

from evalkit._errors import InputError
from evalkit._games.agents.openspiel import OpenSpielPolicy
from evalkit._games.agents.own.copies import copy_of, with_own_variables
from evalkit._games.agents.own.memory import is_ours, memory_of
from evalkit._games.agents.own.sequential import SequentialAgent, owner
from evalkit._games.agents.policy import Policy
from evalkit._games.agents.simple import Random
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.global_generators import global_seed
from evalkit._games.rules.game import Game
from evalkit._random import deal_keys

_WARM_UP_GAMES = 6


def agent_in(policy: Policy) -> object | None:
    """Return the user's object that a player calls, or None if it can have no memory there."""
    if policy.stateless or isinstance(policy, OpenSpielPolicy):
        return None
    if isinstance(policy, SequentialAgent):
        return owner(policy.agent)
    return None if is_ours(type(policy).__module__) else policy


def variables_of(policy: Policy) -> set[tuple[int, str]]:
    """Return the variables of the user's code in which a player may keep a memory."""
    return set() if (agent := agent_in(policy)) is None else set(memory_of(agent).variables)


def apart_from(first: Policy, second: Policy, game: Game, name: str, rule: FaultRule) -> Policy:
    """Return the player `second`, called `name`, or a twin if it shares memory with `first`."""
    if (agent := agent_in(second)) is None:
        return second
    is_same = agent is agent_in(first)
    if is_same or variables_of(first) & variables_of(second):
        return warmed_up(twin(second, game, name, is_same), game, rule, 1)
    return second


def twin(policy: Policy, game: Game, name: str, is_same: bool) -> Policy:
    """Return a player with a memory of its own. It `is_same` object as another, or shares code."""
    with suppress(Exception):
        if copied := copy_of(policy, game) if is_same else with_own_variables(policy):
            return copied
    raise InputError(
        f'"{name}" cannot be copied, and would share its memory with its opponent. Give a class or '
        "a builder whose objects each keep their own, or stateless=true if it has no memory."
    )


def warmed_up(policy: Policy, game: Game, rule: FaultRule, rounds: int) -> Policy:
    """Play games that do not count, as two copies of a generator would otherwise draw alike."""
    if not rounds or policy.learns:
        return policy
    if (memory := memory_of(policy)).generators or not memory.is_complete:
        deals = deal_keys(0, "warm-up", count=rounds * _WARM_UP_GAMES)
        seats = (np.arange(len(deals)) % 2).astype(np.int8)
        lenient = FaultRule(on_fault="random", move_seconds=rule.move_seconds)
        with global_seed():
            play(game, (policy, Random(game, None)), deals, seats, lenient)
    return policy
