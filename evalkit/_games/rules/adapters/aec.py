"""One game behind PettingZoo's AEC interface. See `to_pettingzoo.pettingzoo_env`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from pettingzoo import AECEnv

from evalkit._errors import InputError
from evalkit._games.rules.game import NOBODY, Game, Rewarding
from evalkit._random import deal_keys


class GameEnv(AECEnv):
    """A PettingZoo AEC environment that plays one of evalkit's games as a batch of one."""

    def __init__(
        self,
        game: Game,
        payoff: float,
        weights: Sequence[Sequence[float]],
        skip_forced: bool,
        render_mode: str | None,
    ) -> None:
        """`weights` has a row for each reward term: its immediate weight and its shared weight."""
        super().__init__()
        self.game, self.render_mode = game, render_mode
        self._payoff, self._weights, self._skip_forced = payoff, np.array(weights), skip_forced
        self._shares = bool(len(weights) and self._weights[:, 1].any())
        self.metadata = {
            "name": f"{game.name}_v{game.version}",
            "render_modes": ["ansi"],
            "is_parallelizable": False,
            "payoff_range": game.payoff_range,
        }
        self.possible_agents = ["player_0", "player_1"]
        self.action_spaces = {a: spaces.Discrete(game.n_actions) for a in self.possible_agents}
        self.observation_spaces = {a: self._observation_space() for a in self.possible_agents}
        self._seed, self._episode = int(np.random.default_rng().integers(2**63)), 0

    def _observation_space(self) -> spaces.Dict:
        most = np.finfo(np.float32).max
        return spaces.Dict(
            observation=spaces.Box(-most, most, self.game.observation_shape, np.float32),
            action_mask=spaces.Box(0, 1, (self.game.n_actions,), np.int8),
        )

    def observation_space(self, agent: str) -> spaces.Dict:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Discrete:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        """Start a game. Without a seed, it is the next deal in the sequence of the last seed."""
        if seed is not None:
            if not isinstance(seed, int | np.integer) or seed < 0:
                raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
            self._seed, self._episode = int(seed), 0
        self._state = self.game.start(deal_keys(self._seed, "aec", count=1, first=self._episode))
        self._episode += 1
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, Any] = {
            a: {"shared": []} if self._shares else {} for a in self.agents
        }
        self._seen = {a: np.zeros(self.game.observation_shape, np.float32) for a in self.agents}
        # For each seat, the shared reward still to be paid and the decisions made in this phase.
        self._owed, self._decisions = np.zeros(2), np.zeros(2, int)
        self._arrive()

    def observe(self, agent: str) -> dict[str, NDArray[Any]]:
        mask = self._legal & (agent == self.agent_selection)
        return {"observation": self._seen[agent].copy(), "action_mask": mask.astype(np.int8)}

    def step(self, action: Any) -> None:
        agent = self.agent_selection
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        legal = np.flatnonzero(self._legal).tolist()
        if np.ndim(action) or action not in legal:
            raise InputError(f"{agent} cannot take the action {action!r}. Take one of {legal}.")
        earned = self._take(int(action))
        while self._skip_forced and self._legal.sum() == 1:
            earned += self._take(int(self._legal.argmax()))
        self._cumulative_rewards[agent] = 0.0
        self.rewards = dict(zip(self.possible_agents, earned.tolist(), strict=True))
        self._accumulate_rewards()

    def _take(self, action: int) -> NDArray[np.float64]:
        """Apply one action, and return the reward that each seat earns by it."""
        game, before, earned = self.game, self._state, np.zeros(2)
        self._decisions[self._seat] += self._legal.sum() > 1
        self._state = game.step(before, np.array([action]))
        self._arrive()
        if self._seat == NOBODY:
            earned += self._payoff * game.payoffs(self._state)[0]
        if isinstance(game, Rewarding) and self._weights.any():
            at_once, shared = (game.terms(before, self._state)[0] @ self._weights).T
            earned += at_once
            self._owed += shared
            if self._seat == NOBODY or game.phase(self._state)[0] != game.phase(before)[0]:
                earned += self._close_phase()
        return earned

    def _close_phase(self) -> NDArray[np.float64]:
        """End the phase, record each decision's share in `infos`, and return each seat's total."""
        owed, decisions = self._owed, self._decisions
        self._owed, self._decisions = np.zeros(2), np.zeros(2, int)
        if self._shares:
            for seat, agent in enumerate(self.possible_agents):
                shares = [float(owed[seat] / decisions[seat]) for _ in range(decisions[seat])]
                self.infos[agent] = {"shared": self.infos[agent]["shared"] + shares}
        return owed

    def _arrive(self) -> None:
        """Update whose turn it is, the legal actions and the observation from the current state."""
        self._seat = int(self.game.to_move(self._state)[0])
        self.agent_selection = self.possible_agents[max(self._seat, 0)]
        if self._seat == NOBODY:
            self._legal = np.zeros(self.game.n_actions, np.bool_)
            self.terminations = dict.fromkeys(self.agents, True)
        else:
            self._legal = self.game.legal(self._state)[0]
            self._seen[self.agent_selection] = self.game.observe(self._state)[0]

    def render(self) -> str | None:
        return self.game.describe(self._state) if self.render_mode else None

    def close(self) -> None:
        """Nothing is held open."""
