"""Reading a plan file, and finding the line of each key."""

import codecs
import math
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evalkit._errors import InputError

#: The path of keys to a value, such as ("arms", "baseline", "label").
Place = tuple[str, ...]

_LARGEST = 256 << 10
_DEEPEST = 32
_LARGEST_NUMBER = 2**64

# tomllib takes quadratic time over a key of many parts, so such a key is refused beforehand.
_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')"""
_DEEP_KEY = re.compile(rf"(?:^|[{{,])[ \t\[]*+(?:{_PART}[ \t]*+\.[ \t]*+){{{_DEEPEST}}}", re.M)


@dataclass(frozen=True)
class Source:
    #: What messages call the file.
    name: str
    text: str
    data: dict[str, Any]

    def line(self, place: Place) -> int:
        """Return the line of a key or, if the file lacks it, of the nearest table around it."""
        while place and place not in self._lines:
            place = place[:-1]
        return self._lines.get(place, 1)

    @cached_property
    def _lines(self) -> dict[Place, int]:
        # No TOML parser keeps positions, so each statement is parsed again by itself.
        lines: dict[Place, int] = {}
        table: Place = ()
        statement: list[str] = []
        for number, line in enumerate(self.text.split("\n"), 1):
            statement.append(line)
            if len(statement) > 1 and not re.search(r"""[]}'"]""", line):
                continue
            try:
                places = [place for place, _ in walk(tomllib.loads("\n".join(statement)))]
            except tomllib.TOMLDecodeError:
                continue
            is_header = statement[0].lstrip().startswith("[")
            for place in places:
                lines.setdefault(place if is_header else table + place, number - len(statement) + 1)
            table = places[-1] if is_header else table
            statement = []
        return lines


def walk(table: dict[str, Any], place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield the place and value of every key in a nested table, parents first."""
    for key, value in table.items():
        yield (*place, key), value
        if isinstance(value, dict):
            yield from walk(value, (*place, key))


def read_source(path: Path, name: str) -> Source:
    if not path.is_file():
        raise InputError(f"{name} does not exist. `evalkit init NAME` writes a plan to start from.")
    if path.stat().st_size > _LARGEST:
        raise InputError(f"{name} is larger than a plan may be ({_LARGEST >> 10} KiB).")
    content = path.read_bytes()
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: this is not UTF-8. Save the file as UTF-8.") from None
    return parse_source(text, name)


def parse_source(text: str, name: str) -> Source:
    text = re.sub(r"\r\n?", "\n", text)
    too_deep = f"keys and values are nested more than {_DEEPEST} deep, which is the limit."
    if key := _DEEP_KEY.search(text):
        raise InputError(f"{name}:{text.count(chr(10), 0, key.end()) + 1}: {too_deep}")
    try:
        source = Source(name, text, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(_syntax_error(str(error), text, name)) from None
    except RecursionError:
        raise InputError(f"{name}: {too_deep}") from None
    except ValueError:  # Python's own limit on the digits of a whole number
        number = re.search(r"[\d_]{100}", text)
        line = text.count("\n", 0, number.start() if number else 0) + 1
        raise InputError(f"{name}:{line}: this number is too large. The limit is 2⁶⁴.") from None
    level: list[Any] = [source.data]
    for _ in range(_DEEPEST + 1):
        nested = (one for one in level if isinstance(one, dict | list))
        level = [v for one in nested for v in (one.values() if isinstance(one, dict) else one)]
    if level:
        raise InputError(f"{name}: {too_deep}")
    errors = [
        f"{name}:{source.line(place)}: {'.'.join(place)} holds a date, NaN, infinity or a whole "
        "number beyond 2⁶⁴. "
        "Give a finite number, or text in quotes."
        for place, value in walk(source.data)
        if not isinstance(value, dict) and not _is_json(value)
    ]
    if errors:
        raise InputError("\n".join(errors))
    return source


def _is_json(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_json, value.values() if isinstance(value, dict) else value))
    if isinstance(value, int):
        return abs(value) <= _LARGEST_NUMBER
    return math.isfinite(value) if isinstance(value, float) else isinstance(value, str)


def _syntax_error(error: str, text: str, name: str) -> str:
    lines = text.rstrip("\n").split("\n")
    found = re.search(r"at line (\d+)", error)
    number = min(int(found[1]), len(lines)) if found else len(lines)
    line = lines[number - 1].strip()
    if re.search("[“”‘’]", line):
        advice = 'Use straight quotes (").'
    elif "\xa0" in lines[number - 1]:
        advice = "Replace its non-breaking space with a plain one."
    elif "twice" in error or "overwrite" in error:
        advice = "Give each key and table once."
    elif "\\" in line:
        advice = "Write paths with /, or put them in single quotes."
    else:
        advice = 'A line is [table], key = 0.5, key = "text" or a # comment.'
    cause = error.partition(" (at ")[0].lower()
    return f"{name}:{number}: this is not valid TOML ({cause}): {line[:80]}\n{advice}"
