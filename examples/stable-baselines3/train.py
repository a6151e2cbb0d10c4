"""Plain Stable-Baselines3. Nothing here knows about evalkit."""

import argparse

import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor

parser = argparse.ArgumentParser()
parser.add_argument("--env")
parser.add_argument("--rate", type=float)
parser.add_argument("--steps", type=int)
parser.add_argument("--seed", type=int)
parser.add_argument("--out")
args = parser.parse_args()

torch.set_num_threads(1)
env = Monitor(gymnasium.make(args.env), args.out)
agent = PPO("MlpPolicy", env, learning_rate=args.rate, n_steps=512, seed=args.seed, device="cpu")
# A monitor log ends with the last whole episode, so train one episode past the last checkpoint.
agent.learn(args.steps + 500)
