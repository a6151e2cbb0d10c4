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
@click.option(
    "--expect-digest",
    metavar="D",
    help="The archive digest, plan digest or ledger head in a paper.",
)
@click.option("--authority", metavar="PEM", help="The certificate that time-stamps must lead to.")
def verify(name: str, replay: bool, sample: int, **options: Any) -> object:
    """Check that a study is as it was registered."""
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
    """Compute every reported number again from the raw rows."""
    return evalkit.recompute(source, columns=column_names(columns) or None, **options)


@command
@click.argument("names", metavar="STUDY...", nargs=-1, required=True)
@click.option(
    "--out", metavar="FILE.zip", help="[default, for one study: NAME.zip in the workspace]"
)
@click.option("--anonymous", is_flag=True, help="Leave out what identifies you, for blind review.")
@click.option("--logs", is_flag=True, help="Include what the trainer printed and wrote.")
@click.option("--weights", is_flag=True, help="Include the trained policies.")
@click.option("--withhold", multiple=True, metavar="FILE", help="Leave out this pinned file.")
@click.option(
    "--keep", multiple=True, metavar="FILE", help="Pack this file, whatever is found in it."
)
@click.option("--search", multiple=True, metavar="TEXT", help="This identifies you too.")
def export(names: tuple[str, ...], **options: Any) -> object:
    """Write studies as one archive that verifies elsewhere."""
    return evalkit.export(names, **options)


@command
@click.argument("name")
@click.argument("authority", metavar="URL")
def timestamp(workspace: Path, name: str, authority: str) -> object:
    """Have a time-stamp authority (RFC 3161) sign the ledger."""
    return evalkit.timestamp(name, authority, workspace=workspace)
