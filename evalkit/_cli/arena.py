"""``evalkit arena``."""

from pathlib import Path
from typing import Any

import click

import evalkit
from evalkit._cli.options import command, fault_options, rare_collections, report_option


@command
@click.option("--game", required=True, help="Such as leduc, rlcard:uno or openspiel:kuhn_poker.")
@click.option(
    "--agent",
    "agents",
    multiple=True,
    required=True,
    metavar="[NAME=]PLAYER",
    help="May be repeated.",
)
@click.option("--games", default=20_000, show_default=True, help="For each pairing.")
@click.option(
    "--until",
    type=float,
    metavar="LEAD",
    help="Stop a pairing once a player is shown better, or the lead smaller than this. "
    "--games is then the most.",
)
@click.option("--seed", default=0, show_default=True, help="Decides the deals.")
@click.option(
    "--out", type=click.Path(path_type=Path), help="The Parquet log, with one row for each game."
)
@fault_options
@click.option("--alpha", default=0.05, show_default=True, help="Intervals are at level 1 - alpha.")
@click.option("--jobs", type=int, help="Processes.  [default: one for each core]")
@click.option("--scheduler", metavar="ADDRESS", help="Play on a Dask scheduler's workers.")
@click.option("--overwrite", is_flag=True, help="Replace --out even if it holds something else.")
@click.option("--anchor", metavar="NAME=ELO", help="Fix one rating.  [default: the mean is 0]")
@report_option
def arena(workspace: Path, out: Path | None, **options: Any) -> Any:
    """Play a round robin, each deal once from either seat.

    \b
    A PLAYER is one of:
      random, cfr, cfr(iterations=10)   a built-in player, with any settings
      STUDY/ARM/SEED[@STEP]             a study's checkpoint
      MODULE:FUNCTION                   your own, such as a function, a torch module or a bot
      FILE.safetensors                  a policy file
      STUDY/ARM, 'FOLDER/*.safetensors' a method, with one player for each training seed

    Players that are given the same NAME are the training seeds of one method too.

    Run the same command again to go on after an interruption.
    """
    with rare_collections():
        play = evalkit.arena  # Imports the games.

    return play(workspace=workspace, out=out and workspace / out, **options)
