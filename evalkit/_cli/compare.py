"""``evalkit compare``."""

from pathlib import Path
from typing import Any, get_args

import click

from evalkit._cli.options import Pairs, command, report_option, together
from evalkit._errors import InputError
from evalkit._readers.formats import LOG_FORMATS, GridRule
from evalkit._stats import claims

_ROLES = {
    "arm": "the arms",
    "seed": "the seeds",
    "task": "the tasks",
    "step": "the steps",
    "game": "the games that score a run, to average",
    "measure": "the measures' names",
    "value": "the scores",
}


def _one_of(literal: Any) -> click.Choice:
    return click.Choice(get_args(literal))


bounds_option = click.option(
    "--bounds",
    type=float,
    nargs=2,
    metavar="LOW HIGH",
    help="The lowest and highest possible score.",
)
#: An option that is left out is None, so that the Python function's default applies.
claim_options = together(
    click.option("--direction", type=_one_of(claims.Direction), help="What is claimed."),
    click.option("--test", type=click.Choice(claims.TESTS.names()), help="The test."),
    click.option("--smallest-effect", type=float, help="The least difference that would matter."),
    click.option("--one-sided", is_flag=True, default=None, help="Spend all of alpha on one side."),
    click.option("--better", type=_one_of(claims.Better), help="Which way the measure is good."),
    bounds_option,
    click.option("--alpha", type=float, help="The false-positive rate.  [default: 0.05]"),
)
#: How a run becomes one number.
run_options = together(
    click.option("--summary", type=_one_of(claims.Summary), help="Of a curve.  [default: final]"),
    click.option("--k", type=int, help='How many checkpoints "last" averages.'),
    click.option("--step", type=int, help='The checkpoint for "at".'),
    click.option("--threshold", type=float, help='The value that "steps-to" waits for.'),
    click.option("--chosen-on", help='The other measure that picks the checkpoint for "best".'),
    click.option(
        "--references",
        metavar="FILE|atari|minmax|none",
        help="Each task's low and high score: from a table, Atari's random and human ones, or the "
        "data's. none states that the tasks share a scale.",
    ),
    click.option("--worst", type=float, help="The logged score that a diverged run counts as."),
    click.option("--one-agent", is_flag=True, help="Each seed is one agent, scored on every task."),
)
scoring_options = together(
    click.option("--aggregate", type=_one_of(claims.Aggregate), help="[default: mean]"),
    run_options,
    click.option("--drop-unpaired", is_flag=True, help="Leave out seeds that an arm lacks."),
)
#: The fields of `Reading`.
reading_options = together(
    click.option("--measure", help="The measure, if there are several."),
    click.option("--every", type=int, help="Put all runs on a grid of this many steps."),
    click.option("--rule", type=_one_of(GridRule), help="For --every.  [default: mean]"),
    click.option(
        "--pattern",
        multiple=True,
        help='Which files to read and what their names say, such as "{arm}/{task}_{seed}.csv".',
    ),
    click.option(
        "--where", multiple=True, metavar="NAME=VALUE", help="Keep only runs with this setting."
    ),
    click.option("--ignore", multiple=True, metavar="NAME", help="A column that does not matter."),
    click.option(
        "--format", type=click.Choice(LOG_FORMATS.names()), help="The logs to read in a folder."
    ),
    click.option("--sheet", help="The sheet of a workbook."),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark."),
    *(
        click.option(f"--{role}-column", metavar="NAME", help=f"The column with {what}.")
        for role, what in _ROLES.items()
    ),
)
sources_argument = click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path()
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were set, as keyword arguments for the Python function."""
    chosen = {k: v for k, v in options.items() if v is not None and v is not False and v != ()}
    if odd := [pair for pair in chosen.get("where", ()) if "=" not in pair]:
        raise InputError(f'--where takes NAME=VALUE, with "=" between, not "{odd[0]}".')
    if "where" in chosen:
        chosen["where"] = dict(pair.split("=", 1) for pair in chosen["where"])
    named = {role: chosen.pop(f"{role}_column") for role in _ROLES if f"{role}_column" in chosen}
    return chosen | ({"columns": named} if named else {})


@command
@sources_argument
@click.option("--control", help="The arm to compare against.")
@click.option("--treatment", multiple=True, help="An arm to test. May be repeated.")
@click.option(
    "--contrast",
    type=Pairs(float),
    multiple=True,
    help="In place of those two: weights, such as a=1,b=-0.5,c=-0.5. May be repeated.",
)
@claim_options
@click.option("--interval", type=_one_of(claims.Interval), help="The kind of interval.")
@click.option("--correction", type=_one_of(claims.Correction), help="[default: holm]")
@scoring_options
@reading_options
@click.option("--seed", type=int, help="For resampling.  [default: 0]")
@report_option
def compare(sources: tuple[str, ...], report: Path | None, workspace: Path, **options: Any) -> Any:
    """Test arms in results of your own, with no plan.

    SOURCE is a file or a folder: tables (CSV, JSON, Parquet, xlsx), arrays (npy, npz), or the logs
    of a trainer or a tracker. Runs are paired by seed. The findings are exploratory.
    """
    from evalkit._api.compare import compare

    findings = compare(sources, workspace=workspace, **given(options))
    if report is not None:
        from evalkit._report.write import write_report

        click.echo(write_report(findings, report), err=True)
    return findings
