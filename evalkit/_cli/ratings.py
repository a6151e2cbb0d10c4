"""``evalkit ratings``."""

from typing import Any

import click

import evalkit
from evalkit._cli.options import column_names, command, report_option


@command
@click.argument("logs", nargs=-1, required=True, type=click.Path())
@click.option("--anchor", metavar="NAME=ELO", help="Fix one rating.  [default: the mean is 0]")
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="OURS=THEIRS",
    help="OURS is player, opponent, result, opponent_score, seat, pair, draw, count or id.",
)
@click.option("--player-first", is_flag=True, help="In each row, the player moved first.")
@click.option("--alpha", default=0.05, show_default=True, help="Intervals are at level 1 - alpha.")
@report_option
def ratings(logs: tuple[str, ...], columns: tuple[str, ...], **options: Any) -> Any:
    """Rate the players in logs of games.

    Each of LOGS is a PGN file, a log from `evalkit arena`, or a table with the columns player,
    opponent and result. The games need not come in pairs.
    """
    return evalkit.ratings(logs, columns=column_names(columns), **options)
