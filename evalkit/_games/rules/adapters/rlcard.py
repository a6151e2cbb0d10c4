"""RLCard's two-player games, as ``rlcard:NAME``."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evalkit._errors import InputError, choices
from evalkit._games.rules.adapters.batched import (
    BatchedGame,
    Environment,
    import_library,
    require_two_players,
)
from evalkit._games.rules.game import NOBODY, RLCardCompatible, State

#: The units of each poker game's payoffs, and the most that one game can win or lose. RLCard states
#: neither.
STAKES = {
    "leduc-holdem": ("big blinds", 7.0),
    "limit-holdem": ("big blinds", 25.0),
    "no-limit-holdem": ("chips", 100.0),
}


class _RLCardEnvironment(Environment):
    def __init__(self, env: Any) -> None:
        self._env = env
        env.game.np_random = None
        self._unplayed = env.game

    def deal(self, key: int) -> None:
        # RLCard's games keep things from deal to deal: the dealer, or the last deal's raises.
        self._env.game = copy.deepcopy(self._unplayed)
        # These two lines are `Env.seed`, less its slow hashing.
        self._env.np_random = np.random.RandomState([key >> 32, key & 0xFFFFFFFF])
        self._env.game.np_random = self._env.np_random
        self._arrive(*self._env.reset())

    def take(self, action: int) -> None:
        self._arrive(*self._env.step(action))

    def _arrive(self, state: dict[str, Any], player: int) -> None:
        self.state, self.seat = state, NOBODY if self._env.is_over() else player

    def legal(self) -> Sequence[int]:
        return list(self.state["legal_actions"])

    def observation(self) -> ArrayLike:
        return self.state["obs"]

    def payoffs(self) -> Sequence[float]:
        return self._env.get_payoffs()

    def describe(self) -> str:
        try:
            facts = self._env.get_perfect_information()
        except NotImplementedError:
            return ""
        return "; ".join(f"{name}: {fact}" for name, fact in facts.items() if "legal" not in name)


class RLCardGame(BatchedGame, RLCardCompatible):
    """An RLCard game behind the batched interface. A seat is RLCard's player number."""

    def __init__(self, member: str) -> None:
        super().__init__()
        self.name, self._member = f"rlcard:{member}", member
        self._rlcard = import_library("rlcard", "rlcard", self.name)
        if member not in (known := self._rlcard.envs.registration.registry.env_specs):
            raise InputError(f'RLCard has no game "{member}". {choices(member, known, "games")}')
        env = self._rlcard.make(member, {"seed": 0})
        require_two_players(self.name, env.num_players)
        names = getattr(env, "actions", range(env.num_actions))
        self.action_names = [str(getattr(name, "name", name)).lower() for name in names]
        if member == "uno":
            self.action_names = list(
                import_library("rlcard.games.uno.utils", "rlcard", member).ACTION_LIST
            )
        self.observation_shape = np.shape(env.reset()[0]["obs"])
        self.units, most = STAKES.get(member, ("points", 1.0))
        self.payoff_range = (-most, most)
        self.zero_sum = member in (*STAKES, "uno")

    def environment(self) -> Environment:
        return _RLCardEnvironment(self._rlcard.make(self._member, {"seed": 0}))

    def conceal(self, state: State) -> State:
        known = np.empty(len(state), object)
        for at, row in enumerate(state):
            known[at] = shown = copy.deepcopy(self.at(row).state)
            # Two cards alike are listed twice there, and once among the numbered actions.
            shown["raw_legal_actions"] = list(dict.fromkeys(shown["raw_legal_actions"]))
        return known

    def in_words(self, state: State) -> str:
        if not isinstance(seen := self.at(state[0]).state["raw_obs"], dict):
            return super().in_words(state)
        return "\n".join(f"{name}: {fact}" for name, fact in seen.items() if "legal" not in name)

    def rlcard_states(self, known: State) -> list[dict[str, Any]]:
        return list(known)
