"""How near to equilibrium each learner gets in textbook Leduc, by processor time on one core.

    python -m benchmarks.equilibrium race      # a preset, and OpenSpiel's own NFSP
    python -m benchmarks.equilibrium ablate    # what holds RLCard's settings back

Time spent measuring exploitability, and compiling, is not counted.
"""

import time
from collections.abc import Iterator
from typing import Any

import click
import numpy as np

import evalkit
from evalkit._games.agents.trainer import TRAINERS
from evalkit_trainers.nfsp.nfsp import NFSP

GAME = evalkit.get_game("leduc-textbook")
ABLATIONS = [
    (),
    ("rl_learning_rate",),
    ("batch_norm",),
    ("input",),
    ("q_activation",),
    ("reservoir_buffer_capacity", "q_replay_memory_size"),
    ("sl_learning_rate",),
    ("input", "batch_norm", "q_activation", "reservoir_buffer_capacity", "q_replay_memory_size"),
]

#: Processor seconds, episodes or steps, and exploitability in chips a game.
Point = tuple[float, int, float]


def openspiel_nfsp(seconds: float, marks: int, seed: int) -> Iterator[Point]:
    """OpenSpiel's torch NFSP with the settings of its example, measured by OpenSpiel."""
    import torch
    from open_spiel.python import policy, rl_environment
    from open_spiel.python.algorithms import exploitability
    from open_spiel.python.pytorch import nfsp

    torch.set_num_threads(1)
    env = rl_environment.Environment("leduc_poker")
    env.seed(seed)
    example = {"replay_buffer_capacity": 200_000, "update_target_network_every": 19_200}
    example |= {"epsilon_start": 0.06, "epsilon_end": 0.001, "epsilon_decay_duration": 20_000_000}
    agents = [
        nfsp.NFSP(seat, 30, 3, [128], 2_000_000, 0.1, seed=seed, **example) for seat in (0, 1)
    ]
    table, spent, episodes = policy.TabularPolicy(env.game), 0.0, 0
    for mark in np.linspace(0, seconds, marks + 1)[1:]:
        began = time.process_time()
        while spent + time.process_time() - began < mark:
            step = env.reset()
            while not step.last():
                step = env.step([agents[step.observations["current_player"]].step(step).action])
            for agent in agents:
                agent.step(step)
            episodes += 1
        spent += time.process_time() - began
        for row, state in zip(table.action_probability_array, table.states, strict=True):
            seen = np.array(state.information_state_tensor()), np.array(state.legal_actions_mask())
            row[:] = agents[state.current_player()]._act(seen[0], seen[1].astype(bool))[2]
        yield spent, episodes, exploitability.exploitability(env.game, table)


def _run(algorithm: str, settings: dict[str, Any], seed: int) -> Iterator[tuple[float, Any]]:
    """Each checkpoint of one run, with the processor seconds so far."""
    trainer = TRAINERS[algorithm]()

    def checkpoints(**more: int) -> Iterator[Any]:
        return trainer.train(GAME, [evalkit.Run(seed, trainer.settings(**settings | more))], "cpu")

    next(checkpoints(**{trainer.step_unit: 1}))
    spent, began = 0.0, time.process_time()
    for checkpoint in checkpoints():
        spent += time.process_time() - began
        yield spent, checkpoint
        began = time.process_time()


def ours(algorithm: str, settings: dict[str, Any], seed: int) -> Iterator[Point]:
    for spent, checkpoint in _run(algorithm, settings, seed):
        yield spent, checkpoint.step, evalkit.exploitability(GAME, checkpoint.policy)


def shortfall(settings: dict[str, Any], checkpoint: Any) -> float:
    """How much less NFSP's Q networks win from its average policy than a best response does."""
    from evalkit_trainers.nfsp import kernel

    task, state = NFSP().task(GAME, NFSP.settings(**settings)), checkpoint.state
    values = kernel.outputs(task, task.q, state["q"], state["q_norm"])[:, task.observation]
    greedy = np.eye(GAME.n_actions)[np.where(task.legal, values, -np.inf).argmax(axis=2)]
    won = evalkit.head_to_head(GAME, greedy, checkpoint.policy)
    return evalkit.exploitability(GAME, checkpoint.policy) - won


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--seed", "seeds", multiple=True, default=(12, 13), type=click.IntRange(min=0))
@click.option("--peer/--no-peer", default=True, help="Give OpenSpiel's NFSP the same time.")
def race(seeds: tuple[int, ...], peer: bool) -> None:
    """The preset "equilibrium", and OpenSpiel's own NFSP."""
    click.echo("| learner | seed | seconds | episodes | exploitability |\n|---|--:|--:|--:|--:|")
    for seed in seeds:
        for point in ours("nfsp", {"preset": "equilibrium", "checkpoint_every": 2_000_000}, seed):
            click.echo("| ours | {} | {:.0f} | {:,} | {:.3f} |".format(seed, *point))
        for theirs in openspiel_nfsp(point[0], 4, seed) if peer else ():
            click.echo("| OpenSpiel | {} | {:.0f} | {:,} | {:.3f} |".format(seed, *theirs))


@main.command()
@click.option("--seed", "seeds", multiple=True, default=(1, 2), type=click.IntRange(min=0))
@click.option("--episodes", default=3_000_000, type=click.IntRange(min=1))
def ablate(seeds: tuple[int, ...], episodes: int) -> None:
    """The preset "equilibrium", with one setting at a time put back to RLCard's."""
    click.echo("| put back | exploitability | best responder's shortfall |\n|---|--:|--:|")
    for keys in ABLATIONS:
        settings = {key: NFSP.settings.model_fields[key].default for key in keys}
        settings |= {"preset": "equilibrium", "episodes": episodes, "checkpoint_every": episodes}
        lasts = [next(_run("nfsp", settings, seed))[1] for seed in seeds]
        values = ", ".join(f"{evalkit.exploitability(GAME, last.policy):.2f}" for last in lasts)
        short = ", ".join(f"{shortfall(settings, last):.2f}" for last in lasts)
        click.echo(f"| {', '.join(keys) or 'nothing'} | {values} | {short} |")


if __name__ == "__main__":
    main()
