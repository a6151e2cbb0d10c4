"""The training loop of one run: rollouts, updates, the opponent pool and the best network."""

import copy
import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import numpy as np
import torch

from evalkit import (
    Checkpoint,
    Game,
    InputError,
    Policy,
    Run,
    global_seed,
    load_player,
    play_games,
    read_policy,
)
from evalkit_trainers.policy_gradient.embedding import fit_embedding
from evalkit_trainers.policy_gradient.learner import Learner, nested, part_of
from evalkit_trainers.policy_gradient.networks import (
    MLP,
    Network,
    make_network,
    set_weights,
    weights_of,
)
from evalkit_trainers.policy_gradient.opponents import SELF, Opponents
from evalkit_trainers.policy_gradient.player import NetworkPolicy, restore_network, store_network
from evalkit_trainers.policy_gradient.rollout import roll_out
from evalkit_trainers.policy_gradient.settings import ActorCriticSettings, KeepBest, PPOSettings
from evalkit_trainers.policy_gradient.sparse import SparseMLP

#: Rollouts in a row without one decision, after which the game is taken to offer none.
PATIENCE = 100


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit torch to one thread within the block.

    Sums over several threads round differently, and the cores are used for separate runs.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@dataclass
class Counters:
    steps: int = 0
    games: int = 0
    updates: int = 0
    #: The mean steps per game in the last rollout, which sizes the next. It starts as a guess.
    steps_a_game: float = 32.0
    #: The step at which the best network so far was kept, and its score against a fixed opponent.
    kept_at: int = 0
    kept_score: float = -1.0
    diagnostics: dict[str, float] = field(default_factory=dict)


class Training:
    """The state of one training run.

    A checkpoint is taken after the first update that reaches its step, so the choice of checkpoints
    changes nothing that is learned.
    """

    def __init__(self, game: Game, run: Run, learner: type[Learner], device: str) -> None:
        self._game, self._run, self._settings = game, run, run.settings
        self._actor = _first_actor(game, run, device)
        if isinstance(run.settings, PPOSettings) and run.settings.backend == "kernel":
            self._actor = SparseMLP.of(self._actor)
        self._kept = copy.deepcopy(self._actor) if run.settings.keep_best else self._actor
        self._learner = learner(self._actor, run)
        self._opponents = Opponents(self._actor, run)
        self._counters = Counters()
        if run.state is not None:
            self._learner.load(part_of(run.state, "learner"))
            self._opponents.load(part_of(run.state, "pool"))
            set_weights(self._kept, part_of(run.state, "kept"))
            self._counters = Counters(**json.loads(run.state["tally"].tobytes()))

    def checkpoint(self, index: int, step: int) -> Checkpoint:
        s, counters, kept = self._settings, self._counters, weights_of(self._kept)
        state = nested(learner=self._learner.save(), pool=self._opponents.save(), kept=kept)
        state["tally"] = np.frombuffer(json.dumps(asdict(counters)).encode(), np.uint8)
        diagnostics = counters.diagnostics | {"steps_taken": float(counters.steps)}
        if s.keep_best:
            diagnostics["kept_at"] = float(counters.kept_at)
        policy = store_network(s.network, kept, s.play == "greedy")
        return Checkpoint(index, step, policy, state, diagnostics)

    def advance(self, step: int) -> bool:
        """Train up to `step`. Return False if a weight or a diagnostic is no longer finite."""
        s, counters = self._settings, self._counters
        while counters.steps < step:
            before, rng = counters.steps, self._run.generator("update", counters.updates)
            # A user's player may draw from the global generators.
            with global_seed(int(rng.integers(2**32))):
                self._update(rng)
                sizes = [float(p.detach().square().sum()) for p in self._actor.parameters()]
                if not all(map(math.isfinite, [*sizes, *counters.diagnostics.values()])):
                    return False
                if counters.steps // s.pool.every > before // s.pool.every:
                    self._opponents.add_learner()
                if (keep := s.keep_best) and (
                    counters.steps // keep.every > before // keep.every or counters.steps >= s.steps
                ):
                    self._keep_if_best(keep)
        return True

    def _update(self, rng: np.random.Generator) -> None:
        s, counters = self._settings, self._counters
        progress = counters.steps / s.steps
        games = math.ceil(s.rollout_steps / counters.steps_a_game)
        for _ in range(PATIENCE):
            deals = self._run.deals("train", count=games, first=counters.games)
            seats = ((counters.games + np.arange(games)) % 2).astype(np.int8)
            opponents_by_game = self._opponents.draw(games, progress, rng)
            both = (opponents_by_game.which == SELF) & isinstance(s, ActorCriticSettings)
            players = self._learner.behaviour(progress), opponents_by_game
            rollout = roll_out(self._game, players, deals, seats, both)
            counters.games += games
            if len(rollout.decisions):
                break
        else:
            raise InputError(f'The learner never has a choice to make in "{self._game.name}".')
        self._opponents.note(opponents_by_game, rollout.outcome)
        diagnostics = self._learner.update(rollout, progress, rng)
        diagnostics["training_win_rate"] = float((rollout.outcome == 1).mean())
        counters.diagnostics = {name: float(value) for name, value in diagnostics.items()}
        counters.steps += len(rollout.decisions)
        counters.steps_a_game = len(rollout.decisions) / games
        counters.updates += 1

    def _keep_if_best(self, keep: KeepBest) -> None:
        """Evaluate the actor by wins less losses, and keep it if it is the best so far.

        Against the kept network, the deals are fresh and it must score at least 0. Against a fixed
        opponent, the deals are always the same and it must match the kept network's score.
        """
        counters, duel = self._counters, keep.opponent == "best"
        greedy = self._settings.play == "greedy"
        opponent: Policy = NetworkPolicy(self._kept, greedy)
        if not duel:
            opponent = load_player(self._game, keep.opponent, root=self._run.root)
        deals = self._run.deals("keep", counters.updates * duel, count=keep.deals).repeat(2)
        seats = np.tile(np.array([0, 1], np.int8), keep.deals)
        players = NetworkPolicy(self._actor, greedy), opponent
        _, outcome = play_games(self._game, players, deals, seats)
        if (score := float(outcome.mean())) >= (0 if duel else counters.kept_score):
            set_weights(self._kept, weights_of(self._actor))
            counters.kept_at, counters.kept_score = counters.steps, score


def _first_actor(game: Game, run: Run, device: str) -> Network:
    s = run.settings
    if s.warm_start:
        stored = read_policy(run.root / s.warm_start, game)
        if stored.kind != "network" or stored.config.get("network") != s.network.model_dump():
            raise InputError(
                f"{s.warm_start} cannot be the warm start: it holds a {stored.kind} "
                f"{stored.config.get('network', '')}, and the plan's is {s.network.model_dump()}."
            )
        return restore_network(game, stored).to(device)
    actor = make_network(game, s.network, int(run.generator("actor").integers(2**63)))
    actor.to(device)
    if isinstance(actor, MLP) and actor.embedding is not None and run.state is None:
        fit_embedding(actor, run)
    return actor
