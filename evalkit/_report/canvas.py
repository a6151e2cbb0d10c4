"""The matplotlib figure that every chart is drawn on, for the page and for a paper."""

import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.collections import Collection
from matplotlib.figure import Figure
from matplotlib.text import Text

from evalkit._report import fonts
from evalkit._text.escaping import one_line
from evalkit._text.mathematics import Label
from evalkit._text.phrases import say

#: Inches: a column of a two-column paper, which is also what a phone can show, and a whole page.
COLUMN, PAGE = 3.3, 6.8
#: The text of a one-column paper, as at NeurIPS.
TEXT_BLOCK = 5.5
#: Above this width, a chart is laid out as for a page.
WIDE = 4.5

INK, MUTED, FAINT, GRID, PAPER = "#1c1c1e", "#5f6368", "#a9adb3", "#e6e7e9", "#ffffff"
#: After Okabe and Ito's palette for colour-blind readers, and then Paul Tol's muted one. Arms
#: differ in dash or place as well.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#b4609a", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#707070"),
)
DASHES = ("solid", (0, (4, 1.4)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))

#: Points.
TEXT = 8.0

_STYLE: dict[str, Any] = {
    "font.size": TEXT,
    "text.color": INK,
    "figure.titlesize": TEXT,
    "figure.labelsize": TEXT,
    "figure.constrained_layout.use": True,
    "figure.constrained_layout.w_pad": 0.02,
    "figure.constrained_layout.h_pad": 0.04,
    "axes.titlesize": TEXT,
    "axes.titlelocation": "left",
    "axes.titlepad": 4,
    "axes.titley": 1.0,
    "axes.labelcolor": INK,
    "axes.facecolor": "none",
    "axes.edgecolor": FAINT,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "grid.linewidth": 0.6,
    "xtick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "xtick.labelsize": 7.5,
    "xtick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.labelcolor": MUTED,
    "ytick.labelsize": 7.5,
    "ytick.left": False,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0.3,
    "legend.columnspacing": 1.4,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.5,
    "lines.solid_capstyle": "butt",
}

#: Text stays text, and neither the time nor a random id gets into a file.
_SAVING: dict[str, Any] = {"svg.fonttype": "none", "svg.hashsalt": "evalkit"}
_METADATA = {
    "svg": {"Date": None, "Creator": None},
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}


class Canvas(Figure):
    """A `matplotlib.figure.Figure` that knows its language and which marks are which seed's."""

    def __init__(self, language: str, width: float) -> None:
        super().__init__(figsize=(width, 2.5))
        self.language = language
        #: For each collection, the seed of each of its paths or points.
        self.seeds: dict[Collection, Sequence[object]] = {}

    @property
    def is_wide(self) -> bool:
        return self.get_figwidth() > WIDE

    def say(self, words: Any, share: float = 1.0) -> str:
        """Words in the figure's language, broken into lines that fit `share` of its width."""
        return typeset(words, self.language, share * self.get_figwidth())

    def head(self, words: Any) -> float:
        """Say what the vertical axis shows, level so that it reads well. Returns its height."""
        text = self.say(words, 0.97)
        self.suptitle(text, x=0.004, ha="left")
        return height(text)

    def characters(self) -> str:
        return "".join(text.get_text() for text in self.findobj(Text))

    def file(self, format: str) -> bytes:
        """As SVG, PDF or PNG: the same bytes every time."""
        # Publishers ask for TrueType, but matplotlib can embed Noto's Chinese only as Type 3.
        kind = 3 if fonts.missing(self.characters(), [fonts.BUNDLED]) else 42
        content = io.BytesIO()
        with _settings(_SAVING | {"pdf.fonttype": kind}):
            self.savefig(content, format=format, dpi=300, metadata=_METADATA[format])
        return content.getvalue()

    def page_svg(self) -> bytes:
        """As `file` gives it, in two thirds of the time: `savefig` would draw everything twice."""
        content = io.BytesIO()
        with _settings(_SAVING):
            _SvgCanvas(self).print_svg(content, metadata=_METADATA["svg"])
        return content.getvalue()

    def _repr_svg_(self) -> str:
        return self.file("svg").decode()


class _SvgCanvas(FigureCanvasSVG):
    """Lays all figures out with one renderer, by which matplotlib remembers the sizes of texts."""

    _measurer = RendererSVG(1, 1, io.StringIO())

    def get_renderer(self) -> RendererSVG:
        return self._measurer


def drawn(
    draw: Callable[[Canvas], None], language: str, width: float, style: Mapping[str, Any]
) -> Canvas:
    """A new canvas, drawn on in our style with `style` on top."""
    with _settings(style):
        canvas = Canvas(language, width)
        draw(canvas)
    return canvas


def typeset(words: Any, language: str, inches: float) -> str:
    """Words as matplotlib takes them, in lines of that width. Only a `Label` holds mathematics."""

    def literal(text: str) -> str:
        return text.replace("$", r"\$")

    if isinstance(words, Label) and words.has_formula(language):
        return words.source(language, literal)
    return literal(_wrapped(say(words, language), inches * 72 / mpl.rcParams["font.size"]))


def height(text: str) -> float:
    """In inches."""
    return (text.count("\n") + 1) * mpl.rcParams["font.size"] * 1.3 / 72


def ems(text: str) -> float:
    """A generous guess at the width of a line, in any font that a reader may have."""
    return sum(map(_em, re.sub(r"(?<!\\)\$|[{}]|\\[a-z]+(?=[a-z])", "", text)))


@contextmanager
def _settings(style: Mapping[str, Any]) -> Iterator[None]:
    """The user's matplotlibrc neither changes a report nor is changed by it."""
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        settings: dict[Any, Any] = {**_STYLE, **style}
        mpl.rcParams.update(settings)
        # An SVG's reader brings the fonts; for other formats `fonts.missing` is asked first.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _em(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF" or character in "MWmw@%":
        return 1.0
    return 0.34 if character in " .,:;'!|()[]ijlftrI-" else 0.7 if character.isupper() else 0.62


#: A line may end after a space, a joiner or a Chinese character, but not before closing marks.
_PIECE = re.compile(r"[（“]*(?:[\u2e80-\u9fff]|[^\s_/\-\u2e80-\u9fff（]+|.)[_/\-，。、）”：]* *")


def _wrapped(text: str, room: float, most: int = 6) -> str:
    lines = [""]
    for piece in _PIECE.findall(one_line(text)):
        for part in piece if ems(piece.rstrip()) > room else [piece]:
            if lines[-1] and ems((lines[-1] + part).rstrip()) > room:
                lines.append("")
            lines[-1] += part
    if len(lines) > most:
        # Long names tend to differ at their ends, so the middle goes.
        lines = [*lines[: most - 2], "…", lines[-1]]
    return "\n".join(line.strip() for line in lines)
