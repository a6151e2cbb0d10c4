"""Results that print as text, and as a table in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict
from html import escape
from typing import TYPE_CHECKING, Any

from evalkit._display.escaping import printable

if TYPE_CHECKING:
    import pandas as pd


class Printed(ABC):
    """The base of a frozen dataclass (with ``repr=False``) that a command returns."""

    @abstractmethod
    def _text(self) -> str: ...

    def __str__(self) -> str:
        return printable(self._text())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return asdict(self)  # type: ignore[call-overload]

    def _records(self) -> Sequence[dict[str, Any]]:
        return [self.to_dict()]

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self._records())


def columns(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Rows as aligned plain text."""
    from rich.cells import cell_len

    cells = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    padded = (
        (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in padded)


def listed(items: Sequence[object], most: int = 8) -> str:
    """The first few of many."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3_600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
