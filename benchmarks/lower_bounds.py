"""How much of a known exploitability `exploit` finds, and how often its limit is too high.

    python -m benchmarks.lower_bounds recovery    # every default, one seed a target
    python -m benchmarks.lower_bounds coverage    # small budgets, many seeds

The responses learn from play alone. Only the columns of exact values use the tree.
"""

import click
import numpy as np

import evalkit
from evalkit._games.agents.trainer import TRAINERS

DICE, GOOFSPIEL = (
    "openspiel:liars_dice(dice_sides=4)",
    "openspiel:goofspiel(imp_info=True,num_cards=4)",
)
TARGETS = [
    ("leduc", "cfr(iterations=16)"),
    ("leduc", "cfr(iterations=10)"),
    ("leduc", "nfsp"),
    ("leduc", "always-raise"),
    ("leduc-textbook", "cfr(iterations=25)"),
    ("leduc-textbook", "nfsp"),
    ("openspiel:kuhn_poker", "cfr(iterations=3)"),
    (DICE, "cfr(iterations=9)"),
    (GOOFSPIEL, "cfr(iterations=7)"),
]
#: The limit is likeliest to pass the truth where the response is all but the best one.
COVERED = [
    ("openspiel:kuhn_poker", "cfr(iterations=3)", 2_000, ["table"], 1_000),
    ("leduc", "always-raise", 40, ["table"], 1_000),
    ("openspiel:kuhn_poker", "cfr(iterations=3)", 2_000, ["table", "network"], 32_000),
]


def player(game: str, name: str) -> evalkit.TablePolicy:
    if name != "nfsp":
        return evalkit.tabulate(game, evalkit.load_player(game, name))
    trainer = TRAINERS[name]()
    run = evalkit.Run(0, trainer.settings(preset="equilibrium", episodes=500_000))
    *_, last = trainer.train(evalkit.get_game(game), [run], "cpu")
    # One table: of a pair that a coin seats, a response cannot tell which agent it faces.
    return evalkit.TablePolicy(game, evalkit.tabulate(game, last.policy).table)


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--seed", default=0, type=click.IntRange(min=0))
def recovery(seed: int) -> None:
    click.echo("| game | target | truth | lower bound | share | best score of the network alone |")
    click.echo("|---|---|--:|--:|--:|--:|")
    for game, name in TARGETS:
        found = evalkit.exploit(game, player(game, name), learn=True, seed=seed)
        network = max(next(one.scores for one in found.responses if one.name == "network"))
        numbers = f"{found.exact:.3f} | {found.lower_bound:.3f}"
        share = found.lower_bound / found.exact
        click.echo(f"| `{game}` | `{name}` | {numbers} | {share:.1%} | {network:.3f} |")


@main.command()
@click.option("--tries", default=400, type=click.IntRange(min=1))
def coverage(tries: int) -> None:
    click.echo("| game | target | responses | games | estimate ÷ truth | limit above the truth |")
    click.echo("|---|---|---|--:|--:|--:|")
    for game, name, games, responses, budget in COVERED:
        target, options = player(game, name), {"responses": responses, "budget": budget}
        found = [
            evalkit.exploit(game, target, games=games, seed=s, **options) for s in range(tries)
        ]
        share = np.mean([one.estimate / one.exact for one in found])
        above = sum(one.lower_bound > one.exact for one in found)
        row = f"| `{game}` | `{name}` | {', '.join(responses)} | {games:,} | {share:.1%} |"
        click.echo(f"{row} {above} of {tries} |")


if __name__ == "__main__":
    main()
