"""RLCard's agents, and anything else with their `eval_step`, played as they are.

Nothing here imports ``rlcard.agents``, which runs ``pip freeze`` and needs ``distutils``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalkit._errors import InputError
from evalkit._games.agents.own.options import Agent
from evalkit._games.agents.own.sequential import SequentialAgent, reset
from evalkit._games.agents.policy import ILLEGAL
from evalkit._games.rules.game import Game, RLCardCompatible
from evalkit._games.rules.scalar_random import derive_one
from evalkit._games.rules.single import SingleGame


def rlcard_agents(candidate: Any) -> list[Any] | None:
    """Return the RLCard agents in an agent, a pair, or a model from ``rlcard.models``.

    Return None for anything else.
    """
    if hasattr(candidate, "eval_step"):
        return [candidate]
    agents = getattr(candidate, "agents", candidate)
    is_group = isinstance(agents, Sequence) and len(agents) in (1, 2)
    return list(agents) if is_group and all(hasattr(a, "eval_step") for a in agents) else None


@dataclass(frozen=True)
class Answer:
    """What an agent says in one state."""

    #: `ILLEGAL` unless it is a legal action.
    action: int
    #: The action as the agent gave it.
    said: Any
    #: Its ``info["probs"]``, unchecked, or None.
    probs: Any


class _Observation(np.ndarray):
    """RLCard's CFR agent calls ``tostring``, which NumPy 2.3 removed."""

    def tostring(self) -> bytes:
        return self.tobytes()


def ask(agent: Any, state: dict[str, Any]) -> Answer:
    """Call ``eval_step``, which may draw from the global generators: see `global_generators`."""
    by_name = dict(zip(map(str, state["raw_legal_actions"]), state["legal_actions"], strict=False))
    legal = set(state["legal_actions"])
    shown = dict(state)
    if isinstance(state["obs"], np.ndarray):
        shown["obs"] = state["obs"].copy().view(_Observation)
    reply = agent.eval_step(shown)
    said, info = reply if isinstance(reply, tuple) and len(reply) == 2 else (reply, None)
    probs = info.get("probs") if isinstance(info, Mapping) else None

    if getattr(agent, "use_raw", False) or isinstance(said, str):
        return Answer(by_name.get(str(said), ILLEGAL), said, probs)
    number = said.item() if hasattr(said, "item") and np.prod(said.shape) == 1 else said
    is_legal = isinstance(number, int | float) and number in legal
    return Answer(int(number) if is_legal else ILLEGAL, said, probs)


class RLCardPolicy(SequentialAgent):
    """One RLCard agent, or a pair of them, as a policy.

    A pair has one agent for each seat. Where a coin assigns the seats, one of the two is drawn for
    each game instead.
    """

    game: RLCardCompatible

    def __init__(self, game: Game, options: Agent, agents: Sequence[Any]) -> None:
        if not isinstance(game, RLCardCompatible):
            raise InputError(
                f'RLCard\'s agents cannot play "{game.name}". They play "leduc", '
                '"leduc-textbook" and RLCard\'s own games, such as "rlcard:uno".'
            )
        super().__init__(game, options)
        self.agents = list(agents)
        self.whole_games |= len(agents) > 1
        self._drawn: int | None = None

    def new_game(self) -> None:
        self._drawn = None
        for agent in self.agents:
            reset(agent)

    def answer(self, turn: SingleGame) -> int:
        if self._drawn is None:
            self._drawn = derive_one(turn.key, 0) >> 63
        which = self._drawn if getattr(self.game, "seats_drawn", False) else turn.seat
        (state,) = self.game.rlcard_states(self.game.conceal(turn.state()))
        return ask(self.agents[which % len(self.agents)], state).action
