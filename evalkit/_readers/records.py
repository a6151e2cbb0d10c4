"""JSON text as records."""

import json
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._readers.delimited import read_text


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    def once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"{path}:{first_line}: an object has the same key twice. Keep one.")
        return record

    try:
        return json.loads(text, object_pairs_hook=once)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        reason = getattr(error, "msg", "nested too deeply, or a number too long")
        raise InputError(
            f"{path}:{line}: this is not JSON ({reason}). Look for a stray comma or a cut line."
        ) from None


def is_one_document(text: str) -> bool:
    """Whether JSON text is one value, as opposed to a value on each line."""
    first, _, rest = text.strip().partition("\n")
    if first.startswith("{") and rest:
        return first.count("{") > first.count("}")
    return first.startswith(("{", "["))


def json_records(text: str, path: Path) -> list[tuple[int, dict[str, Any]]]:
    """The objects of JSON Lines with their lines, or those of a list with their numbers."""
    if text.lstrip().startswith("["):
        records = list(enumerate(parse_json(text, path), start=1))
    else:
        records = [
            (number, parse_json(line.strip().removesuffix(","), path, number))
            for number, line in enumerate(text.split("\n"), start=1)
            if line.strip() and not line.lstrip().startswith(("//", "#"))
        ]
    for line, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{path}:{line}: each record must be an object, such as {{"step": 1}}.'
            )
    return records


def read_object(path: Path) -> dict[str, Any]:
    if not isinstance(content := parse_json(read_text(path), path), dict):
        raise InputError(f'{path}: this must be one JSON object, such as {{"seed": 1}}.')
    return content
