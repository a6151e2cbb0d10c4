"""The ``evalkit`` command."""

import importlib
import io
import sys
from pathlib import Path
from typing import Any

import click

from evalkit._version import VERSION

#: Under each heading of the help, its commands and the modules that define them.
_GROUPS = {
    "See it work": {"demo": "running"},
    "Analyse results that you already have": {
        "compare": "compare",
        "benchmark": "benchmark",
        "load": "compare",
    },
    "Plan a study": {
        "init": "planning",
        "check": "planning",
        "smoke": "running",
        "power": "power",
        "register": "planning",
    },
    "Run it": {"run": "running", "status": "running", "jobs": "running", "ingest": "running"},
    "Read and publish its findings": {
        "analyze": "analysing",
        "explore": "analysing",
        "report": "report",
        "paper": "report",
        "export": "checking",
    },
    "Check its record": {
        "verify": "checking",
        "recompute": "checking",
        "timestamp": "checking",
        "seeds": "planning",
    },
    "Change course": {
        "amend": "planning",
        "extend": "planning",
        "abandon": "planning",
        "acknowledge": "planning",
    },
    "Evaluate players of games": {
        "arena": "arena",
        "ratings": "ratings",
        "exploit": "exploit",
        "replay": "replay",
        "combine": "combine",
        "play": "moves",
        "moves": "moves",
        "probe": "moves",
    },
}
_COMMANDS = {name: module for group in _GROUPS.values() for name, module in group.items()}


def _command(name: str) -> click.Command:
    return getattr(importlib.import_module(f"evalkit._cli.{_COMMANDS[name]}"), name)


def _summary(name: str) -> str:
    """Return the first line of a command's help."""
    return (_command(name).help or "").partition("\n")[0]


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # Redirected output on Windows is in a code page that has no minus sign, and no Chinese.
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        return super().main(*arguments, **options)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["evalkit.arguments"] = [*args]  # For advice that repeats the command.
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        return _command(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for heading, names in _GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), _summary(name)) for name in names])


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="evalkit")
@click.option("--workspace", type=click.Path(file_okay=False, path_type=Path), hidden=True)
@click.option("--json", "as_json", is_flag=True, hidden=True)
def main(workspace: Path | None, as_json: bool) -> None:
    """Statistical evaluation of reinforcement-learning and game-playing agents.

    Is one method really better than another, or was it the seeds? There are three ways in:

    \b
      Your results   evalkit compare runs/ --control old --treatment new
      A new study    evalkit init NAME, then check, register, run, report
      Games          evalkit arena --game leduc --agent cfr --agent random

    `evalkit COMMAND --help` explains a command.

    Exit status: 0 done, 1 the guard refused or a check failed, 2 bad usage or input.
    """
