"""The commands that run a study."""

from pathlib import Path
from typing import Any

import click

import evalkit
from evalkit._cli.options import command
from evalkit._errors import InputError

_JOBS = click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="Runs at a time.  [default: one a core; for your own trainer, 1]",
)


@command
@click.argument("folder", metavar="[DIR]", required=False)
@_JOBS
def demo(workspace: Path, folder: str | None, jobs: int | None) -> object:
    """Train a whole small study, to its report.

    It goes in DIR, by default ./evalkit-demo.
    """
    default = workspace if workspace != Path() else Path("evalkit-demo")
    return evalkit.demo(workspace / folder if folder else default, jobs=jobs)


@command
@click.argument("plan")
@click.option("--arm", help="The arm to try.  [default: the first]")
@click.option("--task", help="The task to try.  [default: the first]")
@click.option("--steps", type=int, help="For {steps}.  [default: the first checkpoint]")
@click.option("--seconds", default=60.0, show_default=True, help="Stop the trainer after this.")
def smoke(plan: str, **options: Any) -> object:
    """Try your own trainer briefly, before you register.

    This executes the plan's command or function once, on a throwaway seed, and records nothing.
    """
    return evalkit.smoke(plan, **options)


@command
@click.argument("name")
@_JOBS
@click.option("--scheduler", metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
@click.option("--device", default="cpu", show_default=True, help='Or "cuda", for torch trainers.')
@click.option("--sealed", is_flag=True, help="Run as registered, although files have changed.")
@click.option("--index", type=int, metavar="I", help="Do only job I, leaving a receipt to ingest.")
@click.option("--out", metavar="DIR", help="For --index.  [default: results/NAME/incoming]")
def run(name: str, index: int | None, out: str | None, **options: Any) -> object:
    """Train and measure a study's runs, or resume them.

    If the plan has a command or a function, this executes it: read a plan before you run it.
    """
    if index is None and out:
        raise InputError("--out goes with --index. A whole study runs into results/NAME/.")
    if index is None:
        return evalkit.run(name, **options)
    if options.pop("scheduler"):
        raise InputError("--index runs one job here. Leave out --index or --scheduler.")
    del options["jobs"]
    return evalkit.run_job(name, index, out=out, **options)


@command
@click.argument("name")
@click.option("--max-array-size", default=1001, show_default=True, help="As SLURM is configured.")
def jobs(name: str, **options: Any) -> object:
    """List a study's runs by index, for a cluster."""
    return evalkit.jobs(name, **options)


@command
@click.argument("name")
@click.argument("folder", metavar="[DIR]", required=False)
def ingest(workspace: Path, name: str, folder: str | None) -> object:
    """Record the runs that `run --index` left in DIR."""
    return evalkit.ingest(name, folder, workspace=workspace)


@command
@click.argument("name", required=False)
def status(workspace: Path, name: str | None) -> object:
    """Show how far each study is."""
    return evalkit.status(name, workspace=workspace)
