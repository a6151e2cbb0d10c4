"""Named sets of NFSP's settings. A plan's own keys override them. They never change."""

from typing import Any

#: The settings of OpenSpiel 2.0.2's ``nfsp_leduc_pytorch.py``. It updates the target network every
#: 19,200 steps, which is 300 updates. We have its settings and not its code. There, a game's end
#: also counts as a step, exploration decays exponentially, the average policy learns from
#: probabilities over the legal actions, and the first weights differ.
_OPENSPIEL: dict[str, Any] = {
    "input": "information_state",
    "batch_norm": False,
    "optimizer": "sgd",
    "hidden_layers_sizes": [128],
    "reservoir_buffer_capacity": 2_000_000,
    "min_buffer_size_to_learn": 1_000,
    "batch_size": 128,
    "train_every": 64,
    "sl_learning_rate": 0.01,
    "q_mlp_layers": [128],
    "q_activation": "relu",
    "q_double": False,
    "q_replay_memory_size": 200_000,
    "q_replay_memory_init_size": 1_000,
    "q_batch_size": 128,
    "q_train_every": 64,
    "rl_learning_rate": 0.01,
    "q_update_target_estimator_every": 300,
    "q_discount_factor": 1.0,
    "q_epsilon_end": 0.001,
    "q_epsilon_decay_steps": 20_000_000,
    "episodes": 20_000_000,
    "checkpoint_every": 1_000_000,
}

#: The best of four settings tried on the textbook's Leduc, with one seed each. At 16 million
#: episodes, only some seeds have an exploitability under 0.1.
_EQUILIBRIUM: dict[str, Any] = _OPENSPIEL | {
    "optimizer": "adam",
    "hidden_layers_sizes": [64],
    "sl_learning_rate": 0.0003,
    "q_mlp_layers": [64],
    "rl_learning_rate": 0.001,
    "q_update_target_estimator_every": 100,
    "q_epsilon_decay_steps": 4_000_000,
    "episodes": 40_000_000,
}

PRESETS = {"openspiel": _OPENSPIEL, "equilibrium": _EQUILIBRIUM}
