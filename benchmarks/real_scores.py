"""Train the runs behind real_scores.csv, the real scores of the calibration.

Run it with ``python -m benchmarks.real_scores``. Each score is the mean return of five episodes
after 4,096 steps of Stable-Baselines3's PPO on CartPole-v1, with its default settings.
"""

from pathlib import Path

from evalkit._store.files import write_atomically

FILE = Path(__file__).with_suffix(".csv")
SEEDS = range(0, 60_000, 1_000)


def score(seed: int) -> float:
    from stable_baselines3 import PPO
    from stable_baselines3.common.evaluation import evaluate_policy

    model = PPO("MlpPolicy", "CartPole-v1", seed=seed, device="cpu").learn(4_096)
    return evaluate_policy(model, model.get_env(), n_eval_episodes=5)[0]


if __name__ == "__main__":
    write_atomically(FILE, "seed,score\n" + "".join(f"{s},{score(s):.1f}\n" for s in SEEDS))
