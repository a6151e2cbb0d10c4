"""``evalkit play``, ``moves`` and ``probe``."""

import contextlib
import time
from pathlib import Path
from typing import Any

import click

import evalkit
from evalkit._cli.options import column_names, command, report_option
from evalkit._errors import InputError

_opponent = click.option(
    "--opponent", default="search", show_default=True, help='A player, such as "search(depth=2)".'
)


@command
@click.argument("game")
@_opponent
@click.option("--games", default=11, show_default=True, help="For each participant.")
@click.option("--seat", type=click.Choice(["first", "second", "alternate"]), default="first")
@click.option("--seed", default=0, help="With the pseudonym, decides the opponent's luck.")
@click.option("--move-seconds", type=float, help="The longest that the opponent may take.")
@click.option("--out", default="moves", show_default=True, help="The folder for the move logs.")
@click.option("--port", default=0, help="[default: the last one used, or any free one]")
def play(game: str, **options: Any) -> Any:
    """Serve a local page where people play a board game.

    GAME is four-in-a-row, othello6 or circle-cat. Every move is logged at once, and a participant
    goes on from there with their pseudonym and code. `evalkit moves` scores the logs.
    """
    with evalkit.play(game, **options) as page, contextlib.suppress(KeyboardInterrupt):
        click.echo(f"Play at {page.url} (Ctrl-C stops it).", err=True)
        while True:
            time.sleep(3600)
    return page


@command
@click.argument("logs", nargs=-1, required=True, type=click.Path())
@click.option("--game", help="Which to score, if the logs do not say or are of several.")
@click.option("--baseline", default="greedy", help="greedy, random, or on boards look-ahead.")
@click.option("--depth", type=int, help="Of the search that values moves.  [default: the game's]")
@click.option("--margin", type=float, help="The loss that makes a trap.  [default: the game's]")
@click.option(
    "--window", type=int, help="Games in Early and in Final.  [default: 3, or 4 if seats alternate]"
)
@click.option("--alpha", default=0.05, show_default=True, help="The false-positive rate.")
@click.option("--column", "columns", multiple=True, metavar="OURS=THEIRS", help="May be repeated.")
@click.option("--numbered-from", type=int, help="0 or 1, if moves are written as numbers.")
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each scored move to this Parquet or CSV file.",
)
@report_option
def moves(
    workspace: Path,
    logs: tuple[str, ...],
    columns: tuple[str, ...],
    out: Path | None,
    report: Path | None,
    **options: Any,
) -> Any:
    """Score the moves in logs, and test for improvement.

    Each of LOGS is a move log with the columns player, game, turn, mover and move; a game log from
    `evalkit arena`; or a folder of them. The findings are exploratory.
    """
    from evalkit._report.write import write_frame, write_report

    sources = [workspace / log for log in logs]
    if out is not None and out.suffix.lower() not in (".parquet", ".csv"):
        raise InputError(f"{out}: --out takes a name that ends in .parquet or .csv.")
    if out is not None and {(out := workspace / out).resolve(), out.resolve().parent} & {
        source.resolve() for source in sources
    }:
        raise InputError(f"{out} would replace a log, or be taken for one. Write it elsewhere.")
    findings = evalkit.moves(sources, columns=column_names(columns), **options)
    if out is not None and findings.trajectories:
        write_frame(findings.trajectories.moves, out)
    if report is not None:
        click.echo(write_report(findings, workspace / report), err=True)
    return findings


@command
@click.argument("game")
@click.option("--agent", required=True, metavar="PLAYER", help="Usually a language-model.")
@_opponent
@click.option("--questions", default=40, show_default=True, help="For each level.")
@click.option("--games", default=128, show_default=True, help="To learn from, at level 4.")
@click.option("--seed", default=0, show_default=True, help="Decides the positions.")
@click.option("--alpha", default=0.05, show_default=True, help="For each level's test.")
def probe(game: str, agent: str, **options: Any) -> Any:
    """Find where a player that should learn from games fails.

    \b
    1  picturing the next board
    2  ranking moves by their later value
    3  applying a stated strategy
    4  turning experience into lasting change
    """
    return evalkit.probe(game, agent, **options)
