"""Tables for LaTeX, in 8-point type that is never scaled down.

A table that is too wide has its text wrapped, then is transposed, and then is cut into bands of
columns. One that is too tall is cut into parts of a page each.
"""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalkit._text import message
from evalkit._text.escaping import latex_text

_SIZE, _GAP = 8.0, 8.0  # points: the type, and the space between two columns
_TYPE = r"\fontsize{8}{9.6}\selectfont\setlength{\tabcolsep}{4pt}"
#: Points across the narrowest usual column (ACL's), and the narrowest page (the article class's).
_COLUMN, _PAGE = 219.0, 345.0
#: Lines that fit on a page beside a long caption.
_MOST_LINES = 44
#: LaTeX keeps only so many floats waiting for a page.
_MOST_FLOATS = 12
#: The widths, in ems, of Computer Modern at 8 points, which is wider than Times.
_EMS = {
    **dict.fromkeys("il.,:;'’!|[]", 0.3),
    **dict.fromkeys(" -fjtrsI()", 0.42),
    **dict.fromkeys('0123456789aceogz/†‡–“”"', 0.532),
    **dict.fromkeys("w+−=×<>±&#_", 0.83),
    **dict.fromkeys("m%", 0.89),
    **dict.fromkeys("MW", 1.1),
}
#: A line may end after a space, an underscore, a hyphen outside a number, or a Chinese character.
_WORD = re.compile(r"[\u2e80-\u9fff][，。、）”]*|(?:[^\s_\-\u2e80-\u9fff]|-(?=\d))+[_\-]? ?|.")


class LatexCell(NamedTuple):
    """A cell as it reads, which gives its width, and as LaTeX."""

    text: str
    source: str
    is_bold: bool = False

    def words(self) -> list[float]:
        """Return the width in points of each piece that cannot be broken."""
        weight = 1.16 if self.is_bold else 1.0
        # Beside Chinese, signs of ambiguous width, such as quotation marks, are set a full em wide.
        is_chinese = any(unicodedata.east_asian_width(sign) in "WF" for sign in self.text)
        wide = ("W", "F", "A") if is_chinese else ()
        ems = (sum(_ems(sign, wide) for sign in word) for word in _WORD.findall(self.text))
        return [_SIZE * weight * width for width in ems] or [0.0]

    def lines(self, width: float) -> int:
        count, used = 1, 0.0
        for word in self.words():
            if used and used + word > width + 1e-6:
                count, used = count + 1, 0.0
            used += word
        return count


@dataclass(frozen=True)
class Tabulars:
    """A table's body as one piece of LaTeX for each page that it needs."""

    parts: Sequence[str]
    #: Whether it is wider than a column of a two-column template.
    is_wide: bool

    def bare(self) -> list[str]:
        """Return each part by itself, to stand under the author's own caption and label."""
        environment = "table*" if self.is_wide else "table"
        return [
            f"{self._packages()}\n% It fits the environment {environment}.\n{part}\n"
            for part in self.parts
        ]

    def floats(self, caption: str, label: str, language: str) -> str:
        """Return a float for each part. They all have the first one's number."""
        environment = "table*" if self.is_wide else "table"
        first = rf"\caption{{{latex_text(caption)}}}\label{{tab:{label}}}"
        continued = latex_text(message("report.continued").text(language))
        again = rf"\addtocounter{{table}}{{-1}}\caption[]{{{continued}}}"
        lines = [self._packages()]
        for number, part in enumerate(self.parts):
            if number and number % _MOST_FLOATS == 0:
                lines.append(r"\clearpage")
            lines += [rf"\begin{{{environment}}}[tp]", r"\centering", again if number else first]
            lines += [r"\smallskip", part, rf"\end{{{environment}}}"]
        return "\n".join(lines) + "\n"

    def _packages(self) -> str:
        needs_ams = any(r"\mathbb" in part or r"\text{" in part for part in self.parts)
        return rf"% \usepackage{{booktabs{',amsmath,amssymb' if needs_ams else ''}}}"


def tabulars(rows: Sequence[Sequence[LatexCell]], align: str, keys: int) -> Tabulars:
    """Lay out a table whose first row is its head, and whose first `keys` columns name its rows."""
    bands = _bands(_columns(rows, align), keys)
    if len(bands) > 1 and len(tight := _bands(_columns(rows, align, wraps="lr"), keys)) == 1:
        bands = tight
    elif len(bands) > 1 and keys == 1 and "l" not in align[1:]:
        turned = _columns(list(zip(*rows, strict=True)), "l".ljust(len(rows), "r"))
        bands = min(bands, _bands(turned, keys), key=len)
    pages: list[list[str]] = []
    used = math.inf
    for band in bands:
        for lines, source in _pieces(band, _widths(band)):
            if used + lines > _MOST_LINES:
                pages.append([])
                used = 0
            pages[-1].append(source)
            used += lines + 1
    parts = ["{" + _TYPE + "\n" + "\\par\\medskip\n".join(page) + "\\par}" for page in pages]
    return Tabulars(parts, is_wide=any(_across(_widths(band)) > _COLUMN for band in bands))


class _Column(NamedTuple):
    cells: Sequence[LatexCell]
    side: str
    #: In points, with nothing wrapped and with all wrapped that may be.
    natural: float
    least: float


def _columns(rows: Sequence[Sequence[LatexCell]], align: str, wraps: str = "l") -> list[_Column]:
    """Measure the columns. Only cells that are aligned to a side in `wraps` may be wrapped."""
    columns = []
    for cells, side in zip(zip(*rows, strict=True), align, strict=True):
        head, *body = (cell.words() for cell in cells)
        natural = max(map(sum, [head, *body]))
        least = max([*head, *map(max if side in wraps else sum, body)])
        # Text in a narrower column would be one word a line.
        least = max(least, min(natural, 48.0)) if side == "l" else least
        columns.append(_Column(cells, side, natural, least))
    return columns


def _across(widths: Sequence[float]) -> float:
    return sum(widths) + _GAP * (len(widths) - 1)


def _bands(columns: Sequence[_Column], keys: int) -> list[list[_Column]]:
    """Share the columns among the fewest bands that fit, each with the keys, and evenly."""

    def filled(most: int) -> list[list[_Column]]:
        bands = [list(columns[: keys + 1])]
        for column in columns[keys + 1 :]:
            is_full = len(bands[-1]) - keys >= most
            if is_full or _across([one.least for one in (*bands[-1], column)]) > _PAGE:
                bands.append(list(columns[:keys]))
            bands[-1].append(column)
        return bands

    greedy = filled(len(columns))
    return min(filled(math.ceil((len(columns) - keys) / len(greedy))), greedy, key=len)


def _widths(band: Sequence[_Column]) -> list[float]:
    """Narrow each column by the same share of what it can spare, until the band fits."""
    excess = _across([column.natural for column in band]) - _PAGE
    spare = sum(column.natural - column.least for column in band)
    share = min(excess / spare, 1.0) if excess > 0 and spare else 0.0
    return [column.natural - share * (column.natural - column.least) for column in band]


def _pieces(band: Sequence[_Column], widths: Sequence[float]) -> Iterator[tuple[int, str]]:
    """Yield the band as tabulars no taller than a page, each with its height in lines."""

    def row(at: int) -> tuple[int, str]:
        cells = [(one.cells[at], one.side, width) for one, width in zip(band, widths, strict=True)]
        sources = (_boxed(*cell, "t" if at else "b") for cell in cells)
        return max(cell.lines(width) for cell, _, width in cells), " & ".join(sources) + r" \\"

    (head_lines, head), *rows = map(row, range(len(band[0].cells)))
    room = _MOST_LINES - head_lines - 2
    total = sum(lines for lines, _ in rows)
    even = math.ceil(total / max(math.ceil(total / room), 1))
    groups: list[list[tuple[int, str]]] = [[]]
    for lines, source in rows:
        used = sum(height for height, _ in groups[-1])
        if used and (used >= even or used + lines > room):
            groups.append([])
        groups[-1].append((lines, source))
    begin = rf"\begin{{tabular}}{{@{{}}{''.join(column.side for column in band)}@{{}}}}"
    for group in groups:
        body = (source for _, source in group)
        tabular = [begin, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        yield head_lines + 2 + sum(lines for lines, _ in group), "\n".join(tabular)


def _boxed(cell: LatexCell, side: str, width: float, position: str) -> str:
    """Return a cell's source, in a box of `width` if it has to be wrapped."""
    if cell.lines(width) == 1:
        return cell.source
    ragged = r"\raggedright" if side == "l" else r"\raggedleft"
    text = cell.source.replace(r"\_", r"\_\allowbreak{}")
    return rf"\parbox[{position}]{{{width:.1f}pt}}{{{ragged}\strut{{}}{text}\strut}}"


def _ems(character: str, wide: Sequence[str]) -> float:
    """Return a character's width. Those of the East Asian widths in `wide` take a whole em."""
    if unicodedata.east_asian_width(character) in wide:
        return 1.0
    return _EMS.get(character, 0.83 if character.isupper() or not character.isascii() else 0.6)
