"""``evalkit benchmark``."""

from pathlib import Path
from typing import Any, get_args

import click

from evalkit._cli.compare import (
    bounds_option,
    given,
    reading_options,
    reading_topics,
    run_options,
    scoring_topics,
    sources_argument,
)
from evalkit._cli.options import command, report_option
from evalkit._cli.topics import Topic, by_topic
from evalkit._errors import InputError
from evalkit._stats.claims import Better
from evalkit._text import LANGUAGES


@by_topic(
    Topic("Which arms to show", "--arm --label", "results.csv --arm ppo --arm sac --label ppo=PPO"),
    Topic("What to write", "--report --figures --language", "results.csv --report out --figures"),
    Topic(
        "The statistics",
        "--better --bounds --gamma --collapse --alpha --test --resample --interval --seed",
        "results.csv --better lower --alpha 0.1",
    ),
    *scoring_topics("results.csv"),
    *reading_topics("results.csv"),
)
@command
@sources_argument
@click.option("--arm", "arms", multiple=True, help="Only this arm. May be repeated, in order.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="NAME=TEXT",
    help="What to call an arm ($...$ is mathematics), the measure, or steps.",
)
@click.option("--better", type=click.Choice(get_args(Better)), help="[default: higher]")
@run_options
@bounds_option
@click.option("--gamma", type=float, help="The optimality gap's target score.  [default: 1]")
@click.option("--collapse", type=float, help="A run that scores worse than this has collapsed.")
@click.option("--test", help="Between two arms on a task, as in compare.")
@click.option(
    "--resample",
    type=click.Choice(["seeds", "runs"]),
    help="Whole seeds, or each task's runs as rliable does.  [default: seeds]",
)
@click.option(
    "--interval",
    type=click.Choice(["default", "expanded", "percentile"]),
    help="The percentile interval is rliable's, and too narrow with few runs.",
)
@click.option("--alpha", type=float, help="Intervals are at 1 - alpha.  [default: 0.05]")
@reading_options
@click.option("--seed", type=int, help="For resampling.  [default: 0]")
@report_option
@click.option("--figures", is_flag=True, help="With --report: each figure as SVG, PDF and PNG.")
@click.option("--language", type=click.Choice(LANGUAGES), help="Of the report.  [default: both]")
def benchmark(
    sources: tuple[str, ...], labels: tuple[str, ...], workspace: Path, **options: Any
) -> Any:
    """Set all methods side by side, as a paper does.

    SOURCE is anything that compare reads. It gives the median, IQM, mean and optimality gap, each
    task's mean, probabilities of improvement, ranks and reliability. --report adds their figures,
    profiles and learning curves, and the tables as LaTeX, Markdown and CSV. It is exploratory.
    """
    from evalkit._api.benchmark import benchmark

    if odd := [pair for pair in labels if "=" not in pair]:
        raise InputError(f'--label takes NAME=TEXT, with "=" between, not "{odd[0]}".')
    names = dict(pair.split("=", 1) for pair in labels) or None
    found = benchmark(sources, labels=names, workspace=workspace, **given(options))
    if found.report:
        click.echo(found.report, err=True)
    return found
