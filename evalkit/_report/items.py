"""What a report shows: charts, sheets, and a word for each one that cannot be made."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from evalkit._report.canvas import Canvas
from evalkit._text import Message
from evalkit._text.table import Table


@dataclass(frozen=True, kw_only=True)
class Chart:
    """A figure that is yet to be drawn, in any language and at either width."""

    #: The stem of its files' names.
    name: str
    #: Where the page's templates ask for it: a section, ``finding ID`` or ``metric NAME``.
    #: Empty for the paper's files alone.
    place: str
    caption: Message
    draw: Callable[[Canvas], None]
    #: It takes the page's whole width where there is room, and is drawn again for a phone.
    wide: bool = False


@dataclass(frozen=True, kw_only=True)
class ReportTable(Table):
    """A table with a place in the report, and its numbers in full."""

    name: str
    place: str
    #: Written as CSV.
    frame: pd.DataFrame
    #: Each row begins with a seed, which a reader of the page can choose.
    of_seeds: bool = False


@dataclass(frozen=True, kw_only=True)
class Omission:
    """Stands where an exhibit would, and says why there is none."""

    name: str
    place: str
    why: Message


ReportItem = Chart | ReportTable | Omission


def slug(name: str) -> str:
    """A name as it can stand in a file's name on any system, and in a LaTeX label."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:60] or "x"
