"""Plain Stable-Baselines3. Nothing here knows about evalkit."""

import argparse

import gymnasium
import torch
from stable_baselines3 import A2C, PPO
from stable_baselines3.common.monitor import Monitor

parser = argparse.ArgumentParser()
parser.add_argument("--algorithm", choices=["ppo", "a2c"], default="ppo")
parser.add_argument("--env")
parser.add_argument("--rate", type=float)
parser.add_argument("--steps", type=int)
parser.add_argument("--seed", type=int)
parser.add_argument("--out")
args = parser.parse_args()

torch.set_num_threads(1)
env = Monitor(gymnasium.make(args.env), args.out)
algorithm, rollout = (PPO, 512) if args.algorithm == "ppo" else (A2C, 16)
agent = algorithm(
    "MlpPolicy", env, learning_rate=args.rate, n_steps=rollout, seed=args.seed, device="cpu"
)
# A monitor log ends with the last whole episode, so train one episode past the last checkpoint.
agent.learn(args.steps + 500)
