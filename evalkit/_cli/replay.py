"""``evalkit replay``."""

from pathlib import Path
from typing import Any

import click

import evalkit
from evalkit._cli.options import command


@command
@click.argument("log", type=click.Path(path_type=Path))
@click.option("--row", default=0, show_default=True, help="Counted from 0, as in pandas.")
@click.option("--game", help="The game, if the log does not name it.")
def replay(workspace: Path, log: Path, row: int, game: str | None) -> Any:
    """Print one game of a game log, move by move."""
    return evalkit.replay(workspace / log, row, game=game)
