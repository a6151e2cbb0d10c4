"""Two-player AEC environments, as ``pettingzoo:NAME``.

The name is a classic game such as ``tictactoe_v3``, an id in PettingZoo's registry, or an installed
module that has a function ``env``.
"""

import copy
import importlib
import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evalkit._errors import InputError, choices
from evalkit._games.global_generators import Stream, seed_global_generators
from evalkit._games.rules.adapters.batched import (
    BatchedGame,
    Environment,
    import_library,
    require_two_players,
)
from evalkit._games.rules.adapters.rlcard import STAKES
from evalkit._games.rules.game import NOBODY, Game


class _PettingZooEnvironment(Environment):
    def __init__(self, env: Any) -> None:
        self._env = env
        # Hanabi hands its seed to OpenSpiel, as a signed 32-bit number.
        self._seeds = 2**31 if _is_hanabi(env) else 2**32
        # An environment that seeds the global generators must not tie a player's draws to the deal.
        self._stream = Stream(0)

    def deal(self, key: int) -> None:
        self._stream.call(self._reset, key)

    def take(self, action: int) -> None:
        self._stream.call(self._step, action)

    def _reset(self, key: int) -> None:
        seed_global_generators(key)
        self._env.reset(seed=(key >> 32) % self._seeds)
        self._returns = dict.fromkeys(self._env.possible_agents, 0.0)
        self._arrive()

    def _step(self, action: int) -> None:
        self._env.step(action + self._env.action_space(self._env.agent_selection).start)
        for agent, reward in self._env.rewards.items():
            self._returns[agent] += float(reward)
        self._arrive()

    def _arrive(self) -> None:
        env = self._env
        self._seen = None
        while playing := [a for a in env.agents if not (env.terminations[a] or env.truncations[a])]:
            if env.agent_selection in playing:
                self.seat = env.possible_agents.index(env.agent_selection)
                return
            env.step(None)  # The turn of an agent that is out.
        self.seat = NOBODY

    def _look(self) -> Any:
        if self._seen is None:
            self._seen = self._env.observe(self._env.agent_selection)
        return self._seen

    def legal(self) -> Sequence[int]:
        agent = self._env.agent_selection
        for place in (self._look(), self._env.infos[agent]):
            if isinstance(place, Mapping) and "action_mask" in place:
                return np.flatnonzero(place["action_mask"]).tolist()
        return range(self._env.action_space(agent).n)

    def observation(self) -> ArrayLike:
        from gymnasium import spaces

        seen, space = self._look(), self._env.observation_space(self._env.agent_selection)
        if isinstance(seen, Mapping) and "observation" in seen:
            seen, space = seen["observation"], space["observation"]
        return np.asarray(seen if isinstance(space, spaces.Box) else spaces.flatten(space, seen))

    def payoffs(self) -> Sequence[float]:
        return list(self._returns.values())

    def describe(self) -> str:
        return ""


class PettingZooGame(BatchedGame):
    """A PettingZoo environment behind the batched interface.

    A payoff is the sum of an agent's rewards.
    """

    def __init__(self, member: str) -> None:
        super().__init__()
        self.name = f"pettingzoo:{member}"
        try:
            self._make = _find_factory(
                member, import_library("pettingzoo", "pettingzoo", self.name)
            )
            env = self._make()
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f'Cannot load "{self.name}": {type(error).__name__}: {error}'
            ) from None
        require_two_players(self.name, len(env.possible_agents))
        spaces = [env.action_space(agent) for agent in env.possible_agents]
        if any(type(space).__name__ != "Discrete" for space in spaces):
            raise InputError(f'"{self.name}" has the actions {spaces[0]}. They must be Discrete.')
        self.action_names = [str(action) for action in range(max(space.n for space in spaces))]
        first = _PettingZooEnvironment(env)
        first.deal(0)
        self.observation_shape = np.shape(first.observation())
        # PettingZoo states no range. Its card games are RLCard's; most others pay 1 for a win.
        stakes = STAKES.get(getattr(env.unwrapped, "name", ""))
        self.units, most = stakes or ("points", 1.0)
        self.payoff_range = tuple(env.metadata.get("payoff_range", (-most, most)))
        self.cooperative = bool(env.metadata.get("cooperative"))
        if _is_hanabi(env):
            self.payoff_range, self.cooperative, self.version = (0.0, 25.0), True, 3
        elif stakes is None and "payoff_range" not in env.metadata:
            most = _largest_payoff(env)
            self.payoff_range, self.version = (-most, most), 1 if most == 1 else 2

    def as_of(self, version: int) -> Game | None:
        if (version, self.version) != (1, 2):
            return super().as_of(version)
        earlier = copy.copy(self)
        earlier.version, earlier.payoff_range = 1, (-1.0, 1.0)
        return earlier

    def environment(self) -> Environment:
        return _PettingZooEnvironment(self._make())


def _is_hanabi(env: Any) -> bool:
    return type(env.unwrapped).__module__ == "pettingzoo.classic.hanabi.hanabi"


def _largest_payoff(env: Any) -> float:
    """Return the largest absolute payoff of a classic game, or infinity for any other."""
    if (module := type(env.unwrapped).__module__).startswith("pettingzoo.classic."):
        return float(env.unwrapped.max_cycles) if module.endswith(".rps") else 1.0
    return math.inf


def _find_factory(member: str, pettingzoo: Any) -> Callable[[], Any]:
    # Only later versions of PettingZoo have a registry.
    registry = getattr(pettingzoo, "aec_registry", {})
    for key in (member, "classic/" + re.sub(r"_(v\d+)$", r"-\1", member)):
        if key in registry:
            return partial(pettingzoo.make, "aec", key)
    for module in (f"pettingzoo.classic.{member}", member):
        try:
            return importlib.import_module(module).env
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
    classics = [key[8:].replace("-", "_") for key in registry if key.startswith("classic/")]
    raise InputError(
        f'PettingZoo has no game "{member}", and no installed module has that name. '
        + choices(member, classics, "classic games")
    )
