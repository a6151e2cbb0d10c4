"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5 and −0.5."""

import re
import unicodedata
from collections.abc import Iterable

_SPELLED_OUT = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_WITH_MARK = {
    mark: re.compile(
        rf"[+-]?(\d+|[1-9]\d{{0,2}}([{group} ']\d{{3}})+|(?=[{mark}]\d))([{mark}]\d*)?(e[+-]?\d+)?",
        re.IGNORECASE | re.ASCII,
    )
    for mark, group in {".": ",", ",": "."}.items()
}


def plain(text: str, mark: str) -> str | None:
    """The number as Python writes it, if `text` is one with the decimal mark `mark`."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'")
    if _SPELLED_OUT.fullmatch(text):
        return text
    if not _WITH_MARK[mark].fullmatch(text):
        return None
    return re.sub(rf"[^\w{mark}+-]", "", text).replace(",", ".")


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return any(plain(cell, mark) for mark in ".,")
    return isinstance(cell, int | float)


def marks_shown(cells: Iterable[str]) -> dict[str, str]:
    """Each decimal mark that some cell can only be read with, and the first such cell."""
    shown: dict[str, str] = {}
    for cell in cells:
        if "," in cell or ("." in cell and "." not in shown):
            marks = [mark for mark in ".," if plain(cell, mark)]
            if len(marks) == 1:
                shown.setdefault(marks[0], cell)
    return shown
