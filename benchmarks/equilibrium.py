"""How near to equilibrium each learner gets in textbook Leduc, by processor time on one core.

    python -m benchmarks.equilibrium race --seconds 240     # a preset, and OpenSpiel's own NFSP
    python -m benchmarks.equilibrium ablate                 # what holds RLCard's settings back

Time spent measuring exploitability, and compiling, is not counted.
"""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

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


def ours(algorithm: str, settings: dict[str, Any], seed: int) -> Iterator[Point]:
    """Each checkpoint of one run."""
    import evalkit
    from evalkit._agents.trainer import TRAINERS

    game, trainer = evalkit.get_game("leduc-textbook"), TRAINERS[algorithm]()

    def checkpoints(**more: int) -> Iterator[Any]:
        return trainer.train(game, [evalkit.Run(seed, trainer.settings(**settings | more))], "cpu")

    next(checkpoints(**{trainer.step_unit: 1}))
    spent, began = 0.0, time.process_time()
    for checkpoint in checkpoints():
        spent += time.process_time() - began
        yield spent, checkpoint.step, evalkit.exploitability(game, checkpoint.policy)
        began = time.process_time()
