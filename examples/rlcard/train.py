"""Stock RLCard: its DQN against its random agent, logged by its own logger."""

from pathlib import Path
from typing import Any

import rlcard
import torch
from rlcard.agents import DQNAgent, RandomAgent
from rlcard.utils import Logger, reorganize, set_seed, tournament


def train(seed: int, params: dict[str, Any], steps: int, out: Path) -> None:
    torch.set_num_threads(1)
    set_seed(seed)
    env = rlcard.make("leduc-holdem", config={"seed": seed})
    agent = DQNAgent(
        num_actions=env.num_actions,
        state_shape=env.state_shape[0],
        mlp_layers=[64, 64],
        learning_rate=params["rate"],
        device=torch.device("cpu"),
    )
    env.set_agents([agent, RandomAgent(env.num_actions)])
    with Logger(str(out)) as logger:
        for episode in range(1, steps + 1):
            for transition in reorganize(*env.run(is_training=True))[0]:
                agent.feed(transition)
            if episode % 200 == 0:
                logger.log_performance(episode, tournament(env, 500)[0])
