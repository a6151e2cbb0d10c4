"""``evalkit power``."""

from pathlib import Path
from typing import Any, get_args

import click

from evalkit._cli.compare import claim_options, given, reading_options, scoring_options
from evalkit._cli.options import Pairs, command
from evalkit._stats.sequential import Spending


def _looks(text: str) -> str | list[int]:
    return text if text in ("every", "end") else [int(part) for part in text.split(",")]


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

    PILOT is a finished study's name, or results as `compare` reads them; the options from
    --aggregate on are for reading those. Without a pilot, give --sd or --win-rate.
    """
    from evalkit._api.power import power

    pilot = pilot if len(pilot) > 1 else next(iter(pilot), None)
    return power(pilot, workspace=workspace, **given(options))
