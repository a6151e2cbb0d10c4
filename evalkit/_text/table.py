"""A table of formatted cells, and its rendering for terminals, notebooks, Markdown and LaTeX."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING, Any, Self

from evalkit._text import Message
from evalkit._text.escaping import latex_text, markdown_text, printable, spreadsheet_cell
from evalkit._text.latex import LatexCell, Tabulars, tabulars
from evalkit._text.mathematics import Label
from evalkit._text.phrases import say

if TYPE_CHECKING:
    import pandas as pd

Cell = Message | str | int

#: Characters that fit across a report's page.
PAGE_WIDTH = 110


class Bold(Message):
    """A cell that stands out. A terminal gives it a star."""

    @classmethod
    def of(cls, words: Cell) -> Self:
        return cls("", {"words": words})

    def text(self, language: str = "en") -> str:
        return say(self.values["words"], language)


@dataclass(frozen=True)
class Table:
    """A table of cells that are already formatted. The first cell of a row is its heading."""

    head: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    #: "l" or "r" for each column; "l" for any beyond the end of the string.
    align: str = ""
    caption: Message | str = ""
    #: The positions of the columns that are left out in a terminal.
    spare: tuple[int, ...] = ()
    #: How many leading columns are repeated when a wide table is split. With 0, only LaTeX
    #: splits it, and repeats the first.
    keys: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "align", self.align.ljust(len(self.head), "l"))

    @classmethod
    def of_columns(cls, columns: Iterable[tuple[Cell, Sequence[Cell]]], **rest: Any) -> Self:
        """Build a table from each column's heading and cells, dropping empty columns."""
        head, cells = zip(*(column for column in columns if any(column[1])), strict=True)
        rows = [[cell or "–" for cell in row] for row in zip(*cells, strict=True)]
        return cls(head, rows, ("l" * rest.get("keys", 1)).ljust(len(head), "r"), **rest)

    def bands(self, language: str = "en", width: int = PAGE_WIDTH) -> list[Self]:
        """Split the table by columns into tables of at most `width` characters."""
        if not self.keys:
            return [self]
        sizes = [size + 2 for size in _widths(self._words(language))]
        bands: list[list[int]] = []
        for column in range(self.keys, len(sizes)):
            if not bands or sum(sizes[each] for each in (*bands[-1], column)) > width + 2:
                bands.append([*range(self.keys)])
            bands[-1].append(column)
        return [self.only(band) for band in bands]

    def text(self, width: int = 100) -> str:
        """Render the table for a terminal, without its caption."""
        shown = self.only([at for at in range(len(self.head)) if at not in self.spare])
        return "\n\n".join(band._aligned(width) for band in shown.bands(width=width))

    def html(self) -> str:
        """Render the table as unstyled HTML for a notebook, without its caption."""
        sides = [f'style="text-align: {"left" if s == "l" else "right"}"' for s in self.align]

        def row(cells: Sequence[str], tag: str) -> str:
            pairs = zip(cells, sides, strict=True)
            return f"<tr>{''.join(f'<{tag} {s}>{cell}</{tag}>' for cell, s in pairs)}</tr>"

        head, *body = self._words("en", escape, "<b>{}</b>")
        rows = "".join(row(cells, "td") for cells in body)
        return f"<table><thead>{row(head, 'th')}</thead><tbody>{rows}</tbody></table>"

    def markdown(self, language: str) -> str:
        head, *body = self._words(language, markdown_text, "**{}**", formulas=True)
        rule = [":--" if side == "l" else "--:" for side in self.align]
        table = "".join(f"| {' | '.join(cells)} |\n" for cells in (head, rule, *body))
        return f"{markdown_text(say(self.caption, language))}\n\n{table}"

    def latex(self, language: str, label: str) -> str:
        """Render the table for booktabs, as floats with its caption and the label ``tab:LABEL``."""
        return self.tabulars(language).floats(say(self.caption, language), label, language)

    def tabulars(self, language: str) -> Tabulars:
        """Lay the table out for LaTeX, without its caption."""
        texts = self._words(language, bold="{}")
        sources = self._words(language, latex_text, r"\textbf{{{}}}", formulas=True)
        rows = [
            [
                LatexCell(text, source, isinstance(cell, Bold))
                for cell, text, source in zip(*row, strict=True)
            ]
            for row in zip((self.head, *self.rows), texts, sources, strict=True)
        ]
        return tabulars(rows, self.align[: len(self.head)], self.keys or 1)

    def _words(
        self,
        language: str = "en",
        escaped: Callable[[str], str] = str,
        bold: str = "*{}",
        formulas: bool = False,
    ) -> list[list[str]]:
        def write(cell: Cell) -> str:
            if formulas and isinstance(cell, Label):
                return cell.source(language, escaped)
            text = escaped(printable(say(cell, language)).replace("\n", " "))
            return bold.format(text) if isinstance(cell, Bold) else text

        return [list(map(write, row)) for row in (self.head, *self.rows)]

    def only(self, columns: Sequence[int]) -> Self:
        """Return the table with only the columns at these positions."""
        head, *rows = ([row[at] for at in columns] for row in (self.head, *self.rows))
        return replace(self, head=head, rows=rows, align="".join(self.align[at] for at in columns))

    def _aligned(self, room: int) -> str:
        widths = _widths(rows := self._words())
        if sum(widths) + 2 * (len(widths) - 1) > room and self.align[-1] == "l":
            widths = _widths(rows := [line for row in rows for line in _with_aside_below(row)])
        rows.insert(1, ["-" * width for width in widths])

        def padded(cell: str, width: int, side: str) -> str:
            padding = " " * (width - _display_width(cell))
            return cell + padding if side == "l" else padding + cell

        return "\n".join("  ".join(map(padded, row, widths, self.align)).rstrip() for row in rows)


def csv(frame: "pd.DataFrame") -> str:
    """Return the frame as CSV at full precision, escaping text that a spreadsheet would run."""
    safe = frame.astype(object).map(spreadsheet_cell).rename(columns=spreadsheet_cell)
    return safe.to_csv(index=False, lineterminator="\n")


def _with_aside_below(row: list[str]) -> list[list[str]]:
    """Move what the last cell has in brackets to a line of its own."""
    words, bracket, aside = row[-1].partition(" (")
    below = [[*[""] * (len(row) - 1), f"({aside}"]] if bracket else []
    return [[*row[:-1], words], *below]


def _display_width(text: str) -> int:
    """Return how many columns of a terminal the text takes: a Chinese character takes two."""
    from rich.cells import cell_len

    return cell_len(text)


def _widths(rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(_display_width, column)) for column in zip(*rows, strict=True)]
