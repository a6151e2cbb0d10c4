"""The commands that write and lock a plan."""

from pathlib import Path

import click

import evalkit
from evalkit._cli.options import Seeds, command

_REASON = click.option("--reason", required=True, help="Why. The report will show it.")


@command
@click.argument("name")
@click.option("--from", "from_study", metavar="STUDY", help="Confirm this study, on fresh seeds.")
def init(workspace: Path, name: str, from_study: str | None) -> object:
    """Write a commented plan, prereg/NAME.toml."""
    return evalkit.init(name, workspace=workspace, from_study=from_study)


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
    help="Have this RFC 3161 authority sign the digest, and derive the seeds from its token.",
)
def register(workspace: Path, plan: str, timestamp: str | None) -> object:
    """Lock a plan and reserve its seeds."""
    return evalkit.register(plan, workspace=workspace, timestamp=timestamp)


@command
@click.argument("name")
@_REASON
def amend(workspace: Path, name: str, reason: str) -> object:
    """Register edits to a plan, keeping its history.

    Once a run has begun, the hypotheses that the edits touch become exploratory.
    """
    return evalkit.amend(name, reason=reason, workspace=workspace)


@command
@click.argument("name")
@_REASON
def abandon(workspace: Path, name: str, reason: str) -> object:
    """Give up an unfinished study, on the record."""
    return evalkit.abandon(name, reason=reason, workspace=workspace)


@command
@click.option("--declare", type=Seeds(), help="Seeds used outside evalkit, such as 0-9,42.")
@click.option("--reason", default="", help="Where the declared seeds were used.")
def seeds(workspace: Path, declare: list[int] | None, reason: str) -> object:
    """Show every seed as reserved, used or seen."""
    return evalkit.seeds(workspace=workspace, declare=declare or (), reason=reason)
