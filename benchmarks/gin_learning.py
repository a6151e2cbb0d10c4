"""That each trainer and each network learns Gin Rummy: ``python -m benchmarks.gin_learning``.

One short run of each, on one seed, with a dense reward. It shows learning, and ranks nothing.
"""

import click
import numpy as np

from evalkit._games.agents.players import make_player, parse_player
from evalkit._games.agents.stored import build_policy
from evalkit._games.agents.trainer import TRAINERS, Checkpoint, Run
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.rules.registry import get_game
from evalkit._random import deal_keys

NETWORKS = {
    "mlp": {"layers": [64, 64]},
    "embedding": {"layers": [64, 64], "input": "embedding"},
    "recurrent": {"kind": "recurrent", "layers": [64]},
    **{
        kind: {"kind": kind, "layers": [32, 32], "activation": "relu"}
        for kind in ("conv", "set", "attention")
    },
}
RUNS = [*(f"ppo/{network}" for network in NETWORKS), "trpo/conv", "dagger/mlp", "dagger/conv"]
DEALS = 500


def win_rates(name: str, steps: int, seed: int) -> list[float]:
    """Against random play and the expert, for the untrained network and then the trained one."""
    game, (algorithm, network) = get_game("gin-rummy"), name.split("/")
    trainer = TRAINERS[algorithm]
    chosen = {"network": NETWORKS[network], "play": "greedy", "rollout_steps": 4096, "epochs": 2}
    if algorithm != "dagger":
        chosen["reward"] = {"payoff": 0.0, "win": 1.0, "terms": {"deadwood_drop": 0.05}}
        chosen["gae_lambda"] = 0.5
    # One update of no size leaves the network as it began.
    still = {"steps": 1, "rollout_steps": 2, "learning_rate": 1e-30}
    still |= {"max_kl": 1e-30} if algorithm == "trpo" else {}
    deals = deal_keys(seed, "benchmark", count=DEALS).repeat(2)
    seats, rates = np.tile(np.array([0, 1], np.int8), DEALS), []
    for length in (still, {"steps": steps, "learning_rate": 0.003}):
        run = Run(seed, trainer.settings(**chosen | length))
        *_, last = trainer().train(game, [run], "cpu")
        assert isinstance(last, Checkpoint), last
        for opponent in ("random", "expert"):
            other = make_player(parse_player(opponent), game, run.root)
            played = play(game, (build_policy(game, last.policy), other), deals, seats, FaultRule())
            rates.append(float((played.outcome == 1).mean()))
    return rates


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(RUNS))
@click.option("--steps", default=100_000, type=click.IntRange(min=1))
@click.option("--seed", default=0, type=click.IntRange(min=0))
def main(names: tuple[str, ...], steps: int, seed: int) -> None:
    """Print each run's win rates before and after training."""
    click.echo("| trainer/network | against random | against the expert |\n|---|--:|--:|")
    for name in names or RUNS:
        random, expert, random_after, expert_after = win_rates(name, steps, seed)
        click.echo(
            f"| {name} | {random:.1%} → {random_after:.1%} | {expert:.1%} → {expert_after:.1%} |"
        )


if __name__ == "__main__":
    main()
