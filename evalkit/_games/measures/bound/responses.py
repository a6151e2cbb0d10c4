"""The kinds of response, and those that are tried by default."""

import json
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from evalkit._errors import InputError
from evalkit._games.agents.players import built_in, load_player
from evalkit._games.agents.policy import Policy, StoredPolicy
from evalkit._games.agents.search.playouts import PLAYOUTS
from evalkit._games.agents.stored import build_policy, save_policy
from evalkit._games.agents.trainer import TRAINERS, Arrays, Checkpoint, Run
from evalkit._games.measures.bound.rollout import TargetRollouts
from evalkit._games.measures.bound.tabular import LearnedTable
from evalkit._games.measures.bound.target import Target, require_fair
from evalkit._games.rules.game import Game, Gridded, Redealable
from evalkit._games.rules.tree import TreeGame
from evalkit._random import generator

#: Against a tabular target, a tabular step costs about this many times less than a network's.
TABLE_STEPS = 40
#: A search gets one rollout per action for every this many steps of the budget.
STEPS_A_ROLLOUT = 3_125


class Response(ABC):
    """A method of approximating a best response to a target. It improves with its size."""

    #: The unit of the response's size.
    unit = "steps"

    def __init__(self, target: Target) -> None:
        self.target = target

    def size(self, budget: int) -> int:
        return budget

    def train(self, state: Arrays, size: int) -> Arrays:
        """Train up to `size`, starting from the `state` of a smaller size or from an empty one.

        The result does not depend on the intermediate sizes.
        """
        return {}

    @abstractmethod
    def player(self, state: Arrays, size: int) -> Policy: ...

    @classmethod
    def validate(cls, game: Game) -> str | None:
        return None


class TabularResponse(Response):
    """A response that learns a table by playing against the target."""

    def size(self, budget: int) -> int:
        return budget * (TABLE_STEPS if self.target.is_table else 1)

    def train(self, state: Arrays, size: int) -> Arrays:
        learner = LearnedTable(self.target.game, state)
        learner.learn_until(self.target, size)
        return learner.state

    def player(self, state: Arrays, size: int) -> Policy:
        return LearnedTable(self.target.game, state)


class NetworkResponse(Response):
    """PPO from scratch; or, if the target is one of our networks, TRPO from its weights."""

    @classmethod
    def validate(cls, game: Game) -> str | None:
        if not np.prod(game.observation_shape):
            return f'"{game.name}" has no observation for a network to read'
        return None

    def train(self, state: Arrays, size: int) -> Arrays:
        target, start = self.target, getattr(self.target.original, "stored", lambda: None)()
        settings: dict[str, Any] = {"steps": size, "checkpoint_every": size, "play": "greedy"}
        settings |= {"opponents": "target", "discount": 1.0, "epochs": 2, "rollout_steps": 4096}
        reward = {"payoff": 0.0, "win": 1.0, "loss": -1.0} if target.score == "win" else {}
        settings["reward"] = reward | {"normalise": True}
        with tempfile.TemporaryDirectory() as folder:
            if is_warm := isinstance(start, StoredPolicy) and start.kind == "network":
                save_policy(Path(folder, "start"), target.game, start)
                settings |= {"network": start.config["network"], "warm_start": "start"}
                settings |= {"cg_steps": 10, "learning_rate": 0.003}
            elif isinstance(target.game, Gridded):
                settings["network"] = {"kind": "conv", "layers": [32, 32], "activation": "relu"}
                settings |= {"learning_rate": 0.003, "entropy": 0.01}
            else:
                # With less entropy it settles on the first thing that does not lose.
                settings["network"] = {"layers": [64, 64]}
                settings |= {"learning_rate": 0.01, "entropy": 0.15}
            trainer = TRAINERS["trpo" if is_warm else "ppo"]()
            seed = int(generator(target.seed, target.purpose, "network").integers(2**32))
            run = Run(
                seed,
                trainer.settings.model_validate(settings),
                state=_part(state, "trainer") or None,
                root=Path(folder),
                players={"target": target.policy},
            )
            try:
                *_, last = trainer.train(target.game, [run], "cpu")
            except InputError as error:
                raise InputError(
                    f"No network could be trained with the agent as its opponent. {error} Put that "
                    'right, or choose responses other than "network".'
                ) from error
        if not isinstance(last, Checkpoint):
            return state
        config = np.frombuffer(json.dumps(last.policy.config).encode(), np.uint8)
        parts = {"trainer": last.state, "weights": last.policy.arrays}
        nested = {f"{part}/{k}": v for part, arrays in parts.items() for k, v in arrays.items()}
        return nested | {"config": config}

    def player(self, state: Arrays, size: int) -> Policy:
        if not state:  # It diverged at once.
            return load_player(self.target.game, "random")
        config = json.loads(state["config"].tobytes())
        return build_policy(
            self.target.game, StoredPolicy("network", config, _part(state, "weights"))
        )


class SearchResponse(Response):
    """A response by search: `ismcts` or, in a game without its own playouts, `TargetRollouts`."""

    unit = "rollouts"

    @classmethod
    def validate(cls, game: Game) -> str | None:
        if isinstance(game, Redealable):
            return None
        return f'the hidden cards of "{game.name}" cannot be dealt again'

    def size(self, budget: int) -> int:
        return max(budget // STEPS_A_ROLLOUT, 1)

    def player(self, state: Arrays, size: int) -> Policy:
        target = self.target
        if target.game.name not in PLAYOUTS and _can_be_rolled_out(target.policy):
            return TargetRollouts(target, size)
        return load_player(target.game, f"ismcts(rollouts={size}, value={target.score})")


class Fixed(Response):
    """A player that needs no training."""

    unit = ""

    def __init__(self, target: Target, policy: Policy, name: str) -> None:
        super().__init__(target)
        require_fair(policy, f'The response "{name}"')
        self._policy = policy

    def size(self, budget: int) -> int:
        return 0

    def player(self, state: Arrays, size: int) -> Policy:
        return self._policy


RESPONSES: dict[str, type[Response]] = {
    "table": TabularResponse,
    "network": NetworkResponse,
    "search": SearchResponse,
}


def make_response(name: str, target: Target, player: Callable[[str], Policy]) -> Response:
    """Return the response `name` from `RESPONSES`, or else the fixed player `player(name)`."""
    return RESPONSES[name](target) if name in RESPONSES else Fixed(target, player(name), name)


def default_responses(target: Target) -> list[str]:
    game, is_small = target.game, _repeats(target)
    can_search = game.name in PLAYOUTS or _can_be_rolled_out(target.policy)
    useful = {"table": is_small, "network": True, "search": can_search and not is_small}
    names = [name for name in useful if useful[name] and not RESPONSES[name].validate(game)]
    if built_in("expert", game) is not None:
        names.append("expert")
    return names or ["table"]


def has_torch() -> bool:
    return find_spec("torch") is not None


def _repeats(target: Target) -> bool:
    """Whether the same decisions come up often enough for a table to learn them."""
    if isinstance(target.game, TreeGame):
        return True
    if target.policy.slow:
        return False
    probe = LearnedTable(target.game)
    probe.learn_until(target, 4_000)
    return len(probe.state["keys"]) < probe.steps / 2


def _can_be_rolled_out(policy: Policy) -> bool:
    """Whether a policy is fast, and its move depends on nothing but the position."""
    return not (
        policy.slow or policy.one_at_a_time or policy.recurrent or policy.has_unknown_memory
    )


def _part(state: Arrays, part: str) -> Arrays:
    return {k.partition("/")[2]: v for k, v in state.items() if k.startswith(f"{part}/")}
