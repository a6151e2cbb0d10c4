"""The commands that analyse a study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import evalkit
from evalkit._cli.options import Pairs, SeedRanges, command, rare_collections, together

_CHANGES: dict[str, tuple[Any, str]] = {
    "hypothesis": (str, "Start from this hypothesis only."),
    "metric": (str, "Another of the plan's metrics, each of which gives a run one score."),
    "measure": (str, "Another of the quantities that the runs logged."),
    "summary": (str, "final, auc, last, at or steps-to."),
    "checkpoint": (int, "The value at this step."),
    "k": (int, "The mean of the last k checkpoints."),
    "threshold": (float, "Steps to reach this value."),
    "better": (str, "higher or lower."),
    "treatment": (str, "Another arm."),
    "control": (str, "Another arm."),
    "value": (float, "A number in place of the control."),
    "contrast": (Pairs(float), "Weights in place of two arms, such as a=1,b=-0.5,c=-0.5."),
    "effect": (lambda text: text.split(","), "A factor; for an interaction, several with commas."),
    "where": (Pairs(str), "Hold other factors at one level, such as rate=0.001."),
    "direction": (str, "different, higher, lower, equivalent or non-inferior."),
    "test": (str, "robust, sign-flip, permutation, paired-t, welch-t or bounded."),
    "smallest-effect": (float, "The smallest effect that would matter."),
    "over": (str, "these-tasks or similar-tasks."),
    "aggregate": (str, "mean, iqm, median, optimality-gap or probability-of-improvement."),
    "interval": (str, "default, t or percentile."),
    "tasks": (lambda text: text.split(","), "Only these tasks, with commas between."),
    "seeds": (SeedRanges(), "Only these seeds, with commas between."),
    "alpha": (float, "Another level."),
    "correction": (str, "holm, benjamini-hochberg, max-t or none."),
}


_SHOWN = {"tasks": "LIST", "effect": "LIST"}


def _changes(hidden: bool) -> Callable[[Any], Any]:
    options = [
        click.option(f"--{name}", type=kind, help=text, hidden=hidden, metavar=_SHOWN.get(name))
        for name, (kind, text) in _CHANGES.items()
    ]
    return together(*options)


@command
@click.argument("name", metavar="NAME-or-ARCHIVE")
@_changes(hidden=True)
@rare_collections()
def analyze(workspace: Path, name: str, **changes: Any) -> object:
    """Give the registered analysis, and no other."""
    return evalkit.analyze(name, workspace=workspace, **changes)


@command
@click.argument("name", metavar="NAME-or-ARCHIVE")
@_changes(hidden=False)
@click.option("--reason", default="", help="Why you are exploring. The report will show it.")
@rare_collections()
def explore(workspace: Path, name: str, reason: str, **changes: Any) -> object:
    """Give any other analysis, logged as exploratory."""
    return evalkit.explore(name, workspace=workspace, reason=reason, **changes)
