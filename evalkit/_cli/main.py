"""The ``evalkit`` command."""

import importlib
import io
import sys
from pathlib import Path
from typing import Any

import click

from evalkit._version import VERSION

#: Each command and the module that defines it, in the order that a study meets them.
_COMMANDS = {
    "demo": "running",
    "init": "planning",
    "check": "planning",
    "smoke": "running",
    "power": "power",
    "register": "planning",
    "run": "running",
    "status": "running",
    "analyze": "analysing",
    "report": "report",
    "paper": "report",
    "verify": "checking",
    "explore": "analysing",
    "amend": "planning",
    "extend": "planning",
    "abandon": "planning",
    "acknowledge": "planning",
    "seeds": "planning",
    "jobs": "running",
    "ingest": "running",
    "timestamp": "checking",
    "export": "checking",
    "recompute": "checking",
    "load": "compare",
    "compare": "compare",
    "benchmark": "benchmark",
    "arena": "arena",
    "ratings": "ratings",
    "exploit": "exploit",
    "replay": "replay",
    "combine": "combine",
    "play": "moves",
    "moves": "moves",
    "probe": "moves",
}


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
        return getattr(importlib.import_module(f"evalkit._cli.{_COMMANDS[cmd_name]}"), cmd_name)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="evalkit")
@click.option("--workspace", type=click.Path(file_okay=False, path_type=Path), hidden=True)
@click.option("--json", "as_json", is_flag=True, hidden=True)
def main(workspace: Path | None, as_json: bool) -> None:
    """Pre-registered evaluation of game-playing agents.

    A study goes: init, check, register, run, report. `evalkit demo` does all of it once.

    Exit status: 0 done, 1 the guard refused or a check failed, 2 bad usage or input.
    """
