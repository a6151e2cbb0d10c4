"""The flags and the output that all commands share."""

import functools
import gc
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from evalkit._cli.topics import CommandWithTopics
from evalkit._errors import EvalkitError, InputError
from evalkit._text.escaping import printable

FOLDER = click.Path(file_okay=False, path_type=Path)
report_option = click.option(
    "--report", metavar="DIR", type=FOLDER, help="Also write a report here."
)


class Pairs(click.ParamType):
    """Parses ``a=1,b=-0.5`` into a dict. A name may contain "=", as a factorial cell's does."""

    name = "pairs"

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def convert(self, value: Any, param: Any, ctx: Any) -> dict[str, Any]:
        pairs = [part.rpartition("=") for part in value.split(",")]
        try:
            found = {name.strip(): self._kind(text.strip()) for name, _, text in pairs}
        except ValueError:
            found = {}
        if len(found) < len(pairs) or "" in found:
            example = "a=1,b=-0.5,c=-0.5" if self._kind is float else "rate=0.001"
            self.fail(f'"{value}" is not like {example}, with each name once.', param, ctx)
        return found


class SeedRanges(click.ParamType):
    """Seeds and ranges of them, such as ``0-9,42``."""

    name = "seeds"

    def convert(self, value: Any, param: Any, ctx: Any) -> list[int]:
        seeds: list[int] = []
        for part in str(value).replace(",", " ").split() or [""]:
            if not (span := re.fullmatch(r"([0-9]{1,19})(?:-([0-9]{1,19}))?", part)):
                self.fail(f'"{part}" is not a seed. Write seeds like 0-9,42.')
            first, last = int(span[1]), int(span[2] or span[1])
            if not first <= last < first + 100_000:
                self.fail(f'"{part}" must rise, and by less than 100,000.')
            seeds += range(first, last + 1)
        return seeds


@contextmanager
def rare_collections() -> Iterator[None]:
    """Make garbage collection rare during a short command that runs none of the user's code.

    Most of its objects come from imports and live to the end, so collecting would take a fifth of
    its time and free nothing.
    """
    usual = gc.get_threshold()
    gc.set_threshold(1_000_000)
    try:
        yield
    finally:
        gc.freeze()  # Nor are they swept at exit.
        gc.set_threshold(*usual)


def together(*options: Callable) -> Callable:
    """Combine several click options into one decorator."""

    def decorate(function: Callable) -> Callable:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


fault_options = together(
    click.option(
        "--on-fault",
        type=click.Choice(["forfeit", "random"]),
        default="forfeit",
        show_default=True,
        help="After an illegal move, a crash or a time-out: lose the game, or move at random.",
    ),
    click.option("--move-seconds", type=float, help="The longest that a move may take."),
)


def column_names(pairs: tuple[str, ...]) -> dict[str, str]:
    """Parse repeated ``--column OURS=THEIRS`` flags into a dict."""
    if odd := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f'--column takes OURS=THEIRS, with "=" between, not "{odd[0]}".')
    return dict(pair.split("=", 1) for pair in pairs)


def command(function: Callable[..., Any]) -> CommandWithTopics:
    """Make a command that takes ``--workspace`` and ``--json``, and prints what it returns.

    `function` is given `workspace`. Its result prints with `str`, or with its `to_dict` under
    ``--json``; if the result has a false `ok`, the exit status is 1.
    """

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
    @click.option(
        "--workspace",
        type=FOLDER,
        help="The folder with prereg/, results/ and reports/.  [default: the current one]",
    )
    @functools.wraps(function)
    def wrapper(workspace: Path | None, as_json: bool, **arguments: Any) -> None:
        context = click.get_current_context()
        shared = context.find_root().params
        as_json = as_json or shared.get("as_json", False)
        try:
            result = function(workspace=workspace or shared.get("workspace") or Path(), **arguments)
        except (EvalkitError, OSError) as error:
            context.exit(_complain(error, as_json))
        except KeyboardInterrupt:
            click.echo("Stopped. The same command goes on from any work that was saved.", err=True)
            context.exit(130)
        click.echo(_as_json(result.to_dict()) if as_json else printable(result))
        context.exit(0 if getattr(result, "ok", True) else 1)

    return click.command(function.__name__.rstrip("_"), cls=CommandWithTopics)(wrapper)


def _as_json(document: Any) -> str:
    from evalkit._text.printing import plain

    return json.dumps(plain(document), indent=2, allow_nan=False)


def _complain(error: EvalkitError | OSError, as_json: bool) -> int:
    """Print an error, also as JSON if asked, and return the exit status."""
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        error = InputError(
            f"{place}{error.strerror or error}. Put that right and run the command again."
        )
    click.echo(str(error), err=True)
    if as_json:
        click.echo(_as_json({"ok": False, "error": str(error), **getattr(error, "details", {})}))
    return error.exit_status
