import numpy as np
import pytest

from evalkit import Checkpoint, Run, get_game


@pytest.fixture(scope="session")
def train():
    """Runs a trainer, and gives each run's checkpoints with copies of their state."""

    def train(trainer, runs, game="leduc", **settings):
        settings = trainer.settings(**settings)
        runs = [
            Run(run, settings) if isinstance(run, int) else Run(run[0], settings, *run[1:])
            for run in runs
        ]
        outcomes = [[] for _ in runs]
        for outcome in trainer().train(get_game(game), runs, "cpu"):
            if isinstance(outcome, Checkpoint):
                state = {name: np.array(array) for name, array in outcome.state.items()}
                outcome = Checkpoint(**vars(outcome) | {"state": state})
            outcomes[outcome.run].append(outcome)
        return outcomes

    return train
