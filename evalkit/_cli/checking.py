"""The commands that give a third party evidence, or check it."""

from pathlib import Path
from typing import Any

import click

import evalkit
from evalkit._cli.options import column_names, command, rare_collections


@command
@click.argument("name", metavar="NAME-or-ARCHIVE")
@click.option("--replay", is_flag=True, help="Retrain a sample of runs. Executes the plan's code.")
@click.option(
    "--sample",
    default=2,
    show_default=True,
    type=click.IntRange(min=1),
    metavar="N",
    help="How many runs --replay retrains.",
)
@click.option("--record", is_flag=True, help="Log the replays in the ledger, for the report.")
@click.option("--expect-digest", metavar="D", help="The plan digest or ledger head in a paper.")
@click.option("--authority", metavar="PEM", help="The certificate that time-stamps must lead to.")
def verify(name: str, replay: bool, sample: int, **options: Any) -> object:
    """Audit a study against its lock."""
    if replay:
        return evalkit.verify(name, replay=sample, **options)
    with rare_collections():
        return evalkit.verify(name, **options)


@command
@click.argument("source", metavar="NAME-or-PARQUET")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="OURS=THEIRS",
    help="For a game log from elsewhere, such as payoff_a=score. Repeat for each column.",
)
@click.option("--game", help="The game of a log from elsewhere, to check its payoffs.")
@click.option(
    "--tolerance",
    default=1e-9,
    show_default=True,
    type=click.FloatRange(0, 1),
    help="Relative and absolute.",
)
def recompute(source: str, columns: tuple[str, ...], **options: Any) -> object:
    """Rebuild every figure from the raw rows."""
    return evalkit.recompute(source, columns=column_names(columns) or None, **options)


@command
@click.argument("name")
@click.option("--out", metavar="FILE.zip", help="[default: NAME.zip in the workspace]")
@click.option("--weights", is_flag=True, help="Include the trained policies.")
def export(workspace: Path, name: str, out: str | None, weights: bool) -> object:
    """Write an archive that verifies elsewhere."""
    return evalkit.export(name, workspace=workspace, out=out, weights=weights)


@command
@click.argument("name")
@click.argument("authority", metavar="URL")
def timestamp(workspace: Path, name: str, authority: str) -> object:
    """Have an RFC 3161 authority sign the ledger."""
    return evalkit.timestamp(name, authority, workspace=workspace)
