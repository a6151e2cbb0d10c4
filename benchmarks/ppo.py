"""PPO on Gin Rummy against random play, beside sb3-contrib's MaskablePPO on RLCard's game.

Both have separate 256-128 tanh networks for actor and critic, rollouts of 16,384 decisions, and 4
epochs in minibatches of 512. A move with no alternative is made for the learner, and not counted.
Times are processor times, on one thread. Ours has the kernel, a plan's default.
"""

import time
from typing import Any

import numpy as np

UNIT = "steps"
ROLLOUT, ENVIRONMENTS = 16_384, 16


def ours(scale: int, backend: str = "kernel") -> tuple[float, float]:
    import evalkit
    from evalkit_trainers.policy_gradient.trainers import PPO

    steps = ROLLOUT * (1 + 6 * scale)
    run = evalkit.Run(0, PPO.settings(steps=steps, checkpoint_every=ROLLOUT, backend=backend))
    checkpoints = PPO().train(evalkit.get_game("gin-rummy"), [run], "cpu")
    first, started = next(checkpoints), time.process_time()
    *_, last = checkpoints
    taken = last.diagnostics["steps_taken"] - first.diagnostics["steps_taken"]
    return taken, time.process_time() - started


def peer(scale: int) -> tuple[int, float]:
    """It takes a sixth as many steps."""
    import gymnasium
    import rlcard
    import torch
    from sb3_contrib import MaskablePPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    class AgainstRandom(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 1, (260,), np.float32)
        action_space = gymnasium.spaces.Discrete(110)

        def __init__(self, seed: int) -> None:
            self._env = rlcard.make("gin-rummy", {"seed": seed})
            self._rng = np.random.default_rng(seed)

        def reset(self, **_: Any) -> Any:
            while not self._until_a_choice(*self._env.reset()):
                pass
            return self._seen, {}

        def step(self, action: int) -> Any:
            going = self._until_a_choice(*self._env.step(int(action)))
            return self._seen, 0.0 if going else self._env.get_payoffs()[0], not going, False, {}

        def action_masks(self) -> Any:
            return self._legal

        def _until_a_choice(self, state: Any, player: int) -> bool:
            while not self._env.is_over():
                actions = list(state["legal_actions"])
                if player == 0 and len(actions) > 1:
                    self._seen, self._legal = state["obs"].ravel().astype("f"), np.zeros(110, bool)
                    self._legal[actions] = True
                    return True
                state, player = self._env.step(actions[self._rng.integers(len(actions))])
            return False

    torch.set_num_threads(1)
    games = DummyVecEnv([lambda seed=seed: AgainstRandom(seed) for seed in range(ENVIRONMENTS)])
    updates = {"n_steps": ROLLOUT // ENVIRONMENTS, "batch_size": 512, "n_epochs": 4}
    networks = {"net_arch": {"pi": [256, 128], "vf": [256, 128]}}
    model = MaskablePPO("MlpPolicy", games, policy_kwargs=networks, seed=0, device="cpu", **updates)
    started = time.process_time()
    model.learn(ROLLOUT * scale)
    return model.num_timesteps, time.process_time() - started
