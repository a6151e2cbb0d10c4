"""``evalkit power``."""

from pathlib import Path
from typing import Any, get_args

import click

from evalkit._cli.compare import (
    claim_options,
    given,
    reading_options,
    reading_topics,
    scoring_options,
    scoring_topics,
)
from evalkit._cli.options import Pairs, command
from evalkit._cli.topics import Topic, by_topic
from evalkit._stats.sequential import Spending


def _looks(text: str) -> str | list[int]:
    return text if text in ("every", "end") else [int(part) for part in text.split(",")]


_PILOT = "pilot.csv --control old --treatment new"


@by_topic(
    Topic("The question", "--effect --seeds --power --family-size", "my-pilot --effect 0.05"),
    Topic("With a pilot", "--hypothesis --control --treatment --contrast", f"{_PILOT} --seeds 10"),
    Topic("Without a pilot", "--sd --sd-difference --correlation", "--sd 0.04 --effect 0.05"),
    Topic("Games for one fixed player", "--win-rate --baseline", "--win-rate 0.55"),
    Topic(
        "Stopping early, or adding seeds later",
        "--looks --spending --first-alpha --extend-by",
        "my-pilot --looks every",
    ),
    Topic(
        "The claim and its test",
        "--direction --smallest-effect --better --bounds --alpha --one-sided --test",
        "--sd 0.04 --effect 0.05 --direction higher --one-sided",
    ),
    *scoring_topics(_PILOT),
    *reading_topics(_PILOT),
)
@command
@click.argument("pilot", nargs=-1)
@click.option("--effect", type=float, help="The true difference to detect.")
@click.option("--seeds", type=int, help="Seeds an arm: say what they can detect.")
@click.option("--sd", type=float, help="Without a pilot: one arm's SD between seeds.")
@click.option("--sd-difference", type=float, help="Or the SD of the paired difference.")
@click.option("--correlation", type=float, help="Between arms on one seed.  [default: no benefit]")
@click.option("--power", type=float, help="The chance of detecting it.  [default: 0.8]")
@click.option("--family-size", type=int, help="How many hypotheses will share alpha.")
@click.option("--looks", type=_looks, metavar="every|end|N,N", help="When the study may stop.")
@click.option("--spending", type=click.Choice(get_args(Spending)), help="For listed --looks.")
@click.option("--first-alpha", type=float, help="The planned seeds' level, under [extension].")
@click.option("--extend-by", type=int, help="Seeds that an undecided study will be extended by.")
@click.option("--hypothesis", multiple=True, help="Size only this one of the pilot's.")
@click.option("--control", help="The pilot's arm to compare against.")
@click.option("--treatment", help="The pilot's arm to test.")
@click.option("--contrast", type=Pairs(float), help="Or the arms' weights: a=1,b=-0.5,c=-0.5.")
@click.option("--win-rate", type=float, help="Give the games needed for this true win rate.")
@click.option("--baseline", type=float, help="The win rate to tell it from.  [default: 0.5]")
@claim_options
@scoring_options
@reading_options
def power(pilot: Any, workspace: Path, **options: Any) -> Any:
    """Say how many seeds or games a study needs.

    PILOT is a finished study's name, or results as `compare` reads them. Without a pilot, give
    --sd or --win-rate.
    """
    from evalkit._api.power import power

    pilot = pilot if len(pilot) > 1 else next(iter(pilot), None)
    return power(pilot, workspace=workspace, **given(options))
