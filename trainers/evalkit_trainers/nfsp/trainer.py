"""The part of NFSP and DQN that does not depend on the backend: starting, and checkpoints."""

import importlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from evalkit import (
    Checkpoint,
    Diverged,
    Game,
    InputError,
    Run,
    Settings,
    TablePolicy,
    Trainer,
    TreeGame,
)
from evalkit_trainers.draws import episodes
from evalkit_trainers.nfsp.state import (
    AVERAGE_UPDATES,
    Q_UPDATES,
    NetworkSpec,
    Singles,
    State,
    TrainingProblem,
    initialise,
)
from evalkit_trainers.rewards import Reward, reward_tables, validate_tree_game
from evalkit_trainers.settings import Count

BACKENDS = {
    "kernel": "evalkit_trainers.nfsp.kernel",
    "torch": "evalkit_trainers.nfsp.definition",
}
#: Episodes in one call of a backend. The kernel cannot be interrupted in the middle of one.
STRIDE = 5_000


class NeuralSettings(Settings):
    episodes: Count = 300_000
    checkpoint_every: Count = 10_000
    backend: Literal["kernel", "torch"] = "kernel"
    reward: Reward = Reward()


def make_task(
    game: TreeGame, inputs: Singles, reward: Reward, *, discount: float, **learning: Any
) -> TrainingProblem:
    """Build the `TrainingProblem`. `inputs` has the network's input for each information set."""
    tree = game.tree
    observations, observation = np.unique(inputs, axis=0, return_inverse=True)
    arrival, departure = reward_tables(game, reward, discount)
    return TrainingProblem(
        children=tree.children,
        chance=tree.chance,
        seat=tree.seat,
        infoset=tree.infoset,
        owner=tree.owner,
        legal=tree.legal,
        observation=observation.ravel(),
        observations=observations,
        arrival=arrival,
        departure=departure,
        discount=discount,
        **learning,
    )


class NeuralTrainer(Trainer):
    """The base class of NFSP and DQN, which runs either backend and makes the checkpoints."""

    step_unit = "episodes"
    requires = ("torch",)
    #: How many agents learn, and how many of them have an average policy.
    agents: int
    averages: int

    @abstractmethod
    def task(self, game: TreeGame, settings: Any) -> TrainingProblem: ...

    def inputs(self, game: TreeGame, settings: Any) -> Singles:
        """Return the network's input for each information set."""
        return game.tree.observations.reshape(game.tree.n_infosets, -1)

    def objection(self, game: Game, settings: Any) -> str | None:
        if objection := validate_tree_game(game, settings.reward):
            return objection
        try:
            inputs = self.inputs(game.as_tree(), settings)
        except InputError as error:
            return str(error)
        if not inputs.size:
            return f'"{game.name}" has no observation for a network to read. Use "cfr+".'
        if settings.backend == "kernel" and not np.isin(inputs, (0, 1)).all():
            return 'The kernel needs observations of zeros and ones. Set backend = "torch".'
        return None

    def group_size(self, settings: Any, device: str) -> int:
        """On a CPU the grouping changes no result. On a GPU it may, and that is untested."""
        return 1 if settings.backend == "kernel" else 10 if device == "cpu" else 64

    def start(self, task: TrainingProblem, run: Run) -> State:
        def networks(network: NetworkSpec, purpose: str, count: int) -> Any:
            return initialise(task, network, [run.generator(purpose, i) for i in range(count)])

        backend = importlib.import_module(BACKENDS[run.settings.backend])
        seeds: Any = run.generator("batches").bit_generator.seed_seq
        q, q_norm = networks(task.q, "q", self.agents)
        average, average_norm = networks(task.average, "average", self.averages)
        index = np.uint16 if max(len(task.seat), task.legal.size) < 2**16 else np.uint32
        return State(
            q=q,
            q_norm=q_norm,
            # As in RLCard, the target starts as a network of its own.
            target=backend.outputs(task, task.q, *networks(task.q, "target", self.agents)),
            replay=np.zeros((self.agents, task.replay_size, 2), dtype=index),
            average=average,
            average_norm=average_norm,
            reservoir=np.zeros((self.averages, task.reservoir_size), dtype=index),
            counts=np.zeros((self.agents, 4), dtype=np.int64),
            keys=seeds.generate_state(2 * self.agents, np.uint64).reshape(self.agents, 2),
        )

    def require_device(self, settings: Any, device: str) -> None:
        if settings.backend == "kernel":
            raise InputError(
                f'The kernel runs on the CPU, not on "{device}". Leave the device out, or give the '
                'plan backend = "torch" under [train].'
            )
        from evalkit_trainers.devices import check_device

        check_device(device)

    def train(
        self, game: Game, runs: Sequence[Run], device: str
    ) -> Iterator[Checkpoint | Diverged]:
        game = game.as_tree()
        settings = runs[0].settings
        backend = importlib.import_module(BACKENDS[settings.backend])
        task = self.task(game, settings)
        states = {
            index: self.start(task, run)
            if run.state is None
            else State(*(np.array(run.state[name], order="C") for name in State._fields))
            for index, run in enumerate(runs)
        }
        for done, step in self.stretches(min(runs, key=lambda run: run.step)):
            going = [index for index in states if runs[index].step < step]
            for first in range(done, step, STRIDE) if going else ():
                count = min(STRIDE, step - first)
                starts = [episodes(game, runs[index], first, count) for index in going]
                keys, roots = zip(*starts, strict=True)
                backend.advance(task, [states[index] for index in going], keys, roots, device)
            for index in going:
                outcome = _checkpoint(game, task, backend, states[index], index, step)
                if isinstance(outcome, Diverged):
                    del states[index]
                yield outcome


def _checkpoint(
    game: TreeGame, task: TrainingProblem, backend: Any, state: State, run: int, step: int
) -> Checkpoint | Diverged:
    values = backend.outputs(task, task.q, state.q, state.q_norm)
    logits = backend.outputs(task, task.average, state.average, state.average_norm)
    if not all(np.isfinite(array).all() for array in (state.q, state.average, values, logits)):
        return Diverged(run, step, "a network's weights or outputs are no longer finite")

    diagnostics = {
        "q_updates": float(state.counts[:, Q_UPDATES].sum()),
        "largest_q_value": float(abs(values).max()),
    }
    numbers = (logits if len(logits) else values)[:, task.observation].astype(np.float64)
    masked = np.where(task.legal, numbers, -np.inf)
    if len(logits):
        weights = np.exp(masked - masked.max(axis=2, keepdims=True))
        tables = weights / weights.sum(axis=2, keepdims=True)
        diagnostics["average_updates"] = float(state.counts[:, AVERAGE_UPDATES].sum())
    else:
        tables = np.eye(game.n_actions)[masked.argmax(axis=2)]
    return Checkpoint(run, step, TablePolicy(game, tables).stored(), state._asdict(), diagnostics)
