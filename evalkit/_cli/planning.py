"""The commands that write and lock a plan."""

import sys
from pathlib import Path
from typing import Any

import click

import evalkit
from evalkit._cli.options import SeedRanges, command
from evalkit._plan.templates import TEMPLATES
from evalkit._text.escaping import printable

_REASON = click.option("--reason", required=True, help="Why. The report will show it.")


@command
@click.argument("name")
@click.option("--from", "from_study", metavar="STUDY", help="Confirm this study, on fresh seeds.")
@click.option("--template", metavar="|".join(TEMPLATES[1:]), help="Start from this design.")
def init(name: str, **options: Any) -> object:
    """Write a commented plan, prereg/NAME.toml."""
    return evalkit.init(name, **options)


@command
@click.argument("plan")
def check(workspace: Path, plan: str) -> object:
    """Validate a plan; say what it can detect and will cost."""
    return evalkit.check(plan, workspace=workspace)


@command
@click.argument("plan")
@click.option(
    "--timestamp",
    metavar="URL",
    help="Have this RFC 3161 authority sign the plan digest, and derive the seeds from its token.",
)
def register(workspace: Path, plan: str, timestamp: str | None) -> object:
    """Lock a plan and reserve its seeds."""
    return evalkit.register(plan, workspace=workspace, timestamp=timestamp)


@command
@click.argument("name")
@click.option("--reason", default="", help="Why. The report will show it.")
@click.option("--dry-run", is_flag=True, help="Only say what it would cost.")
@click.option("--keep-code", is_flag=True, help="Change the plan alone; keep the registered code.")
@click.option("--restart", is_flag=True, help="Discard the runs so far; go on with fresh seeds.")
@click.option(
    "--replay/--no-replay",
    default=True,
    show_default=True,
    help="Try changed code on finished runs, to keep them. Executes the plan's code.",
)
@click.option("--yes", is_flag=True, help="At a terminal, do not ask first.")
def amend(name: str, yes: bool, **options: Any) -> object:
    """Register edits to a plan, keeping its history.

    Once a run has a result, the hypotheses that the edits touch become exploratory. A finished
    study needs no amendment when only its code has moved on.
    """
    asks = not yes and sys.stdin.isatty() and sys.stderr.isatty()
    return evalkit.amend(name, confirm=_confirm if asks else None, **options)


def _confirm(cost: str) -> bool:
    click.echo(printable(cost), err=True)
    return click.confirm("Go on?", err=True)


@command
@click.argument("name")
@_REASON
def acknowledge(name: str, **options: Any) -> object:
    """Record that a record is lost, so that work can go on.

    NAME is a study that does not verify, or the one that was deleted.
    """
    return evalkit.acknowledge(name, **options)


@command
@click.argument("name")
@click.option("--seeds", type=int, required=True, help="How many to add to each arm.")
@_REASON
def extend(workspace: Path, name: str, seeds: int, reason: str) -> object:
    """Add fresh seeds to a finished study, once.

    The plan must have [extension]. `run` then runs them.
    """
    return evalkit.extend(name, seeds=seeds, reason=reason, workspace=workspace)


@command
@click.argument("name")
@_REASON
def abandon(workspace: Path, name: str, reason: str) -> object:
    """Give up an unfinished study, on the record."""
    return evalkit.abandon(name, reason=reason, workspace=workspace)


@command
@click.option("--declare", type=SeedRanges(), help="Seeds used outside evalkit, such as 0-9,42.")
@click.option("--reason", default="", help="Where the declared seeds were used.")
def seeds(workspace: Path, declare: list[int] | None, reason: str) -> object:
    """Show every seed as reserved, used or seen."""
    return evalkit.seeds(workspace=workspace, declare=declare or (), reason=reason)
