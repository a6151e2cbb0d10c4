"""A saved reading: a TOML file that lists inputs with their options, and is itself a source."""

import os
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from evalkit._errors import InputError, choices
from evalkit._readers.delimited import read_text
from evalkit._readers.options import Reading, merged, several
from evalkit._readers.results import Runs

STUDY = "study:"
#: These apply to the joined runs, so they stand above the inputs.
SHARED = ("spellings", "every", "rule", "short_runs")
_HEADING = "How evalkit reads these results. Give this file as a SOURCE."
_OPTIONS = [option.name for option in fields(Reading)]

#: A source, and its options as keyword arguments.
Input = tuple[Any, dict[str, Any]]


def is_saved_reading(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"


def lists_inputs(file: Path) -> bool:
    """Whether a TOML file is a saved reading, as opposed to a plan."""
    return file.is_file() and "[[input]]" in read_text(file)


def read_saved(file: Path) -> tuple[list[Input], list[str]]:
    """Return a saved reading's inputs, with paths that start at its folder, and its arms."""
    if not file.is_file():
        raise InputError(f"{file}: there is no such file.")
    try:
        top = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: this is not TOML. {error}.") from None
    entries, arms = top.pop("input", None), several(top.pop("arms", None))
    if not (
        isinstance(entries, list) and all(isinstance(e, dict) and e.get("path") for e in entries)
    ):
        raise InputError(
            f'{file}: a saved reading needs [[input]] tables, each with a "path". `evalkit load '
            f"--save` writes one. For a registered study's runs, give {STUDY}{file.stem}."
        )
    inputs: list[Input] = []
    for number, entry in enumerate(entries, start=1):
        paths = several(entry.pop("path"))
        for key in (key for key in (*top, *entry) if key not in _OPTIONS):
            raise InputError(
                f'{file}: there is no option "{key}". {choices(key, _OPTIONS, "options")}'
            )
        for key in (key for key in entry if key in SHARED):
            raise InputError(
                f'{file}: "{key}" is for all inputs. Move it above the first [[input]].'
            )
        try:
            Reading(**top), Reading(**entry)
        except InputError as error:
            raise InputError(f"{file}, input {number}: {error}") from None
        places = [p if p.startswith(STUDY) else os.path.normpath(file.parent / p) for p in paths]
        inputs += [(place, merged(top, entry)) for place in places]
    return inputs, arms


def may_replace(file: Path, runs: Runs) -> bool:
    """Whether saving these runs' reading as `file` would replace only an earlier one of them."""
    if not file.exists() or any(file.resolve() == Path(path).resolve() for path in runs.paths):
        return True
    if not (lists_inputs(file) and read_text(file).startswith(f"# {_HEADING}")):
        return False
    earlier, now = (
        {Path(path).resolve() for path, _ in own} for own in (read_saved(file)[0], runs.inputs)
    )
    return earlier == now


def saved_text(runs: Runs, folder: Path) -> str:
    """Return a reading with every choice that gave these runs, for a file in `folder`."""
    import tomlkit

    document = tomlkit.document()
    document.add(tomlkit.comment(_HEADING))
    if runs.reading.arms:
        document["arms"] = list(runs.reading.arms)
    document.update(
        {name: value for name, value in runs.reading.chosen().items() if name in SHARED}
    )
    entries = tomlkit.aot()
    for source, given in runs.inputs:
        options = {name: value for name, value in given.items() if name not in SHARED}
        columns = {role: several(names) for role, names in options.pop("columns", {}).items()}
        for made in (one for one in runs.choices if source in one.sources):
            for role, column in made.roles.items():
                # A table with a measure's name in each row chooses its score by that name.
                name = made.measure if role == "value" and "measure" in made.roles else column
                is_ours = made.reasons[role] == "format" or (column, made.reasons[role]) == (
                    "value",
                    "only",
                )
                if (not is_ours or name != column) and name not in columns.setdefault(role, []):
                    columns[role].append(name)
        options["columns"] = {
            r: names[0] if len(names) == 1 else names for r, names in columns.items() if names
        }
        entry = tomlkit.table()
        entry["path"] = (
            source if source.startswith(STUDY) else Path(os.path.relpath(source, folder)).as_posix()
        )
        for name, value in options.items():
            if isinstance(value, dict):
                entry[name] = tomlkit.inline_table()
                entry[name].update(value)
            else:
                entry[name] = value
        entries.append(entry)
    document["input"] = entries
    return tomlkit.dumps(document)
