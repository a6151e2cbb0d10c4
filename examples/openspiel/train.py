"""OpenSpiel's own outcome-sampling Monte Carlo CFR, on Kuhn poker. It computes no measure."""

import numpy as np
import pyspiel
from open_spiel.python.algorithms.outcome_sampling_mccfr import OutcomeSamplingSolver
from open_spiel.python.policy import TabularPolicy

GAME = pyspiel.load_game("kuhn_poker")


def train(seed, params, steps, out):
    np.random.seed(seed)
    solver = OutcomeSamplingSolver(GAME)
    solver._expl = params["exploration"]  # its constructor has no argument for this
    for step in range(1, steps + 1):
        solver.iteration()
        if step % params["save_every"] == 0:
            table = solver.average_policy().to_tabular()
            np.save(out / f"{step}.npy", table.action_probability_array)


def load(out, step):
    policy = TabularPolicy(GAME)
    policy.action_probability_array = np.load(out / f"{step}.npy")
    return policy
