"""``evalkit load`` and ``evalkit compare``, and the flags for reading results."""

import functools
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from evalkit._cli.options import Pairs, command, report_option, together
from evalkit._cli.topics import Topic, by_topic
from evalkit._errors import InputError
from evalkit._readers.formats import LOG_FORMATS
from evalkit._readers.options import (
    PAIRS,
    Averages,
    DecimalMark,
    Restarts,
    Rule,
    ShortRuns,
    Spellings,
)
from evalkit._readers.vocabulary import ITEM_ROLES, ROLES
from evalkit._stats import claims


def number(text: str) -> float:
    """Parse a number of steps, which is an integer unless it is a fraction."""
    return int(value) if (value := float(text)).is_integer() else value


def _one_of(literal: Any) -> click.Choice:
    return click.Choice(get_args(literal))


bounds_option = click.option(
    "--bounds",
    type=float,
    nargs=2,
    metavar="LOW HIGH",
    help="The lowest and highest possible score.",
)


def _with_commands(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make open questions show each reading as the command that was typed, with flags added."""

    @functools.wraps(function)
    def wrapper(**arguments: Any) -> Any:
        from evalkit._readers.questions import OpenQuestions

        try:
            return function(**arguments)
        except OpenQuestions as error:
            typed = ["evalkit", *click.get_current_context().meta["evalkit.arguments"]]
            raise OpenQuestions(error.questions, error.readings, error.options, typed) from None

    return wrapper


#: An option that is left out is None, so that the Python function's default applies.
claim_options = together(
    click.option("--direction", type=_one_of(claims.Direction), help="What is claimed."),
    click.option(
        "--test",
        type=click.Choice(claims.TESTS.names()),
        help="[default: one that is safe with few seeds]",
    ),
    click.option("--smallest-effect", type=float, help="The least difference that would matter."),
    click.option("--one-sided", is_flag=True, default=None, help="Spend all of alpha on one side."),
    click.option("--better", type=_one_of(claims.Better), help="Which way the measure is good."),
    bounds_option,
    click.option("--alpha", type=float, help="The false-positive rate.  [default: 0.05]"),
)
#: How a run becomes one number.
run_options = together(
    click.option(
        "--summary",
        type=_one_of(claims.Summary),
        help="Which part of a learning curve counts.  [default: final]",
    ),
    click.option("--k", type=int, help='How many checkpoints "last" averages.'),
    click.option("--step", type=number, help='The checkpoint for "at".'),
    click.option("--threshold", type=float, help='The value that "steps-to" waits for.'),
    click.option("--chosen-on", help='The other measure that picks the checkpoint for "best".'),
    click.option(
        "--chosen-better", type=_one_of(claims.Better), help="Which way that measure is good."
    ),
    click.option(
        "--references",
        metavar="FILE|atari|minmax|none",
        help="Each task's low and high score: from a table, Atari's random and human ones, or the "
        "data's. none states that the tasks share a scale.",
    ),
    click.option("--worst", type=float, help="The logged score that a diverged run counts as."),
    click.option(
        "--repeats",
        metavar="mean|pass@K|pass^K",
        help="How the repeats of an item are scored.  [default: mean]",
    ),
    click.option(
        "--drop-unpaired", is_flag=True, help="Leave out seeds or items that an arm lacks."
    ),
    click.option("--one-agent", is_flag=True, help="Each seed is one agent, scored on every task."),
)
scoring_options = together(
    click.option(
        "--aggregate",
        type=_one_of(claims.Aggregate),
        help="How scores are combined over runs and tasks.  [default: mean]",
    ),
    run_options,
    click.option(
        "--over",
        type=_one_of(claims.Over),
        help="Which tasks the claim is about.  [default: these-tasks]",
    ),
)
#: The fields of `Reading`.
reading_options = together(
    _with_commands,
    click.option("--measure", help="Which logged quantity to use, if there are several."),
    click.option("--every", type=number, help="Put all runs on a grid of this many steps."),
    click.option(
        "--rule", type=_one_of(Rule), help="The value at each step of that grid.  [default: mean]"
    ),
    click.option(
        "--pattern",
        multiple=True,
        help='Which files to read and what their names say, such as "{arm}/{task}_{seed}.csv".',
    ),
    click.option(
        "--where", multiple=True, metavar="NAME=VALUE", help="Keep only runs with this setting."
    ),
    click.option("--exclude", multiple=True, metavar="GLOB", help="Files to leave out."),
    click.option("--ignore", multiple=True, metavar="NAME", help="A column that does not matter."),
    click.option("--setting", multiple=True, metavar="COLUMN", help="A setting that was swept."),
    click.option(
        "--format", type=click.Choice(LOG_FORMATS.names()), help="The logs to read in a folder."
    ),
    click.option("--sheet", help="The sheet of a workbook."),
    click.option("--decimal", type=_one_of(DecimalMark), help="The decimal mark."),
    click.option("--header", metavar="NAME,NAME", help="The columns of a file with no header."),
    click.option(
        "--constant", multiple=True, metavar="NAME=VALUE", help="Add a column, such as arm=ours."
    ),
    click.option(
        "--rename", multiple=True, metavar="OLD=NEW", help="Rename an arm, a task or a measure."
    ),
    click.option(
        "--step-scale", multiple=True, metavar="COLUMN=FACTOR", help="Multiply a column of steps."
    ),
    click.option(
        "--scaled",
        multiple=True,
        metavar="NAME",
        help="A source or measure that is already normalised.",
    ),
    click.option(
        "--raw",
        multiple=True,
        metavar="NAME",
        help="A source or measure that is not normalised yet.",
    ),
    click.option(
        "--spellings", type=_one_of(Spellings), help="For tasks such as dog_run and dog-run."
    ),
    click.option("--averages", type=_one_of(Averages), help='For names such as "Gamer Median".'),
    click.option("--restarts", type=_one_of(Restarts), help="For steps that go back."),
    click.option("--short-runs", type=_one_of(ShortRuns), help="For runs that stop early."),
    *(
        click.option(
            f"--{role}-column", multiple=True, metavar="NAME", help=f"The column with {what.holds}."
        )
        for role, what in ROLES.items()
    ),
)
sources_argument = click.argument(
    "sources", metavar="SOURCE...", nargs=-1, required=True, type=click.Path()
)


def scoring_topics(start: str) -> tuple[Topic, ...]:
    """Return the topics of the flags that score runs. Each example begins with `start`."""
    return (
        Topic(
            "How a run becomes one score",
            "--summary --k --step --threshold --chosen-on --chosen-better --worst --drop-unpaired",
            f"{start} --summary last --k 5",
        ),
        Topic(
            "Several tasks",
            "--references --aggregate --over --one-agent --scaled --raw --spellings --averages",
            f"{start} --references atari",
        ),
    )


def reading_topics(start: str) -> tuple[Topic, ...]:
    """Return the topics of the flags that read results. Each example begins with `start`."""
    of_items = " ".join(f"--{role}-column" for role in ITEM_ROLES)
    others = " ".join(f"--{role}-column" for role in ROLES if role not in ITEM_ROLES)
    return (
        Topic(
            "Which files and runs to read",
            "--measure --pattern --where --exclude --setting --format --sheet",
            f"{start} --measure return --where lr=0.001",
        ),
        Topic(
            "What the columns mean (evalkit asks if it cannot tell)",
            f"{others} --ignore --header --decimal --constant --rename",
            f"{start} --arm-column algo --value-column reward",
        ),
        Topic(
            "Runs that were logged at different steps",
            "--every --rule --short-runs --restarts --step-scale",
            f"{start} --every 10000 --rule linear",
        ),
        Topic(
            "Evaluations on questions or problems",
            f"{of_items} --repeats",
            f"{start} --item-column question",
        ),
    )


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options that were set, as keyword arguments for the Python function."""
    chosen = {k: v for k, v in options.items() if v is not None and v is not False and v != ()}
    for name in (name for name in PAIRS if name in chosen):
        flag, values = f"--{name.replace('_', '-')}", defaultdict(list)
        for pair in chosen[name]:
            key, equals, value = pair.partition("=")
            if not equals:
                raise InputError(f'{flag} takes NAME=VALUE, with "=" between, not "{pair}".')
            if name != "where" and key in values:
                raise InputError(f'{flag} gives "{key}" twice. Keep one.')
            try:
                values[key].append(number(value) if name == "step_scale" else value)
            except ValueError:
                raise InputError(f'{flag} takes a number after "=", not "{value}".') from None
        chosen[name] = {key: own if own[1:] else own[0] for key, own in values.items()}
    named = {role: chosen.pop(f"{role}_column") for role in ROLES if f"{role}_column" in chosen}
    return chosen | ({"columns": named} if named else {})


@by_topic(*reading_topics("results.csv"))
@command
@sources_argument
@click.option("--arm", "arms", multiple=True, help="Only this arm. May be repeated.")
@reading_options
@click.option("--save", metavar="FILE.toml", help="Write every choice to a file that is a SOURCE.")
@click.option("--out", metavar="FILE.parquet", help="Write the results as one long table.")
def load(sources: tuple[str, ...], workspace: Path, **options: Any) -> Any:
    """Show how evalkit reads your files.

    SOURCE is a file, a folder, a saved reading or study:NAME. It shows each role and where it came
    from, the counts and the first rows. If there is a choice, it prints a command for each reading.
    """
    from evalkit._api.load import inspect

    return inspect(sources, workspace=workspace, **given(options))


_TWO_ARMS = "results.csv --control old --treatment new"


@by_topic(
    Topic("What to compare", "--control --treatment --contrast", _TWO_ARMS),
    Topic(
        "The claim and its test",
        "--direction --smallest-effect --better --bounds --alpha --one-sided --test --interval "
        "--correction --seed",
        f"{_TWO_ARMS} --direction higher",
    ),
    Topic("What to write", "--report --plan", f"{_TWO_ARMS} --report out"),
    *scoring_topics(_TWO_ARMS),
    *reading_topics(_TWO_ARMS),
)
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
@click.option(
    "--correction",
    type=_one_of(claims.Correction),
    help="For testing several claims at once.  [default: holm]",
)
@scoring_options
@reading_options
@click.option("--seed", type=int, help="For resampling.  [default: 0]")
@click.option("--plan", metavar="NAME", help="Also write the study that would confirm this.")
@report_option
def compare(sources: tuple[str, ...], report: Path | None, workspace: Path, **options: Any) -> Any:
    """Test whether one method beats another.

    SOURCE is a file or a folder: tables (CSV, JSON, Parquet, xlsx), arrays (npy, npz), or the logs
    of a trainer or a tracker. An arm is one of the methods in them. Runs are paired by seed. No
    plan was registered, so the findings are exploratory.
    """
    from evalkit._api.compare import compare

    findings = compare(sources, workspace=workspace, **given(options))
    if report is not None:
        from evalkit._report.write import write_report

        click.echo(write_report(findings, report), err=True)
    return findings
