"""Tables and paragraphs as LaTeX, Markdown and CSV, in which users' text stays text."""

import re
from collections.abc import Sequence

import pandas as pd

from evalkit._analysis.table import Cell
from evalkit._analysis.wording import say
from evalkit._report.exhibit import Sheet

_LATEX = str.maketrans(
    {
        **{special: "\\" + special for special in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        # After the end of a row, these would be read as its options.
        "[": "{[}",
        "*": "{*}",
        # pdfLaTeX knows none of the following as they are.
        **{
            sign: rf"\ensuremath{{{command}}}"
            for sign, command in {
                "−": "-",
                "∞": r"\infty",
                "≤": r"\leq",
                "≥": r"\geq",
                "≈": r"\approx",
                "α": r"\alpha",
                "β": r"\beta",
                "γ": r"\gamma",
                "ε": r"\varepsilon",
                "η": r"\eta",
                "λ": r"\lambda",
                "τ": r"\tau",
            }.items()
        },
    }
)

#: More rows than this do not fit on a page.
_LONG = 45


def latex_text(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))
    # A digest is too long for a column, and has nowhere to break.
    return re.sub(r"\b[0-9a-f]{64}\b", _breakable, escaped)


def markdown_text(text: str) -> str:
    escaped = re.sub(r"([\\`*_\[\]|~$#])", r"\\\1", _one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex(sheet: Sheet, language: str) -> str:
    """For booktabs, and for longtable where there are many rows."""

    def row(cells: Sequence[Cell]) -> str:
        return " & ".join(latex_text(say(cell, language)) for cell in cells) + r" \\"

    caption = rf"\caption{{{latex_text(sheet.caption.text(language))}}}\label{{tab:{sheet.name}}}"
    head = [r"\toprule", row(sheet.head), r"\midrule"]
    body = [*map(row, sheet.rows), r"\bottomrule"]
    if len(sheet.rows) > _LONG:
        lines = [
            r"% \usepackage{booktabs,longtable}",
            rf"\begin{{longtable}}{{{sheet.align}}}",
            caption + r" \\",
            *(*head, r"\endfirsthead", *head, r"\endhead", *body),
            r"\end{longtable}",
        ]
    else:
        lines = [
            r"% \usepackage{booktabs,graphicx}",
            r"\begin{table}",
            r"\centering",
            caption,
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{sheet.align}}}",
            *head,
            *body,
            r"\end{tabular}}",
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"


def markdown(sheet: Sheet, language: str) -> str:
    head, *body = (
        [markdown_text(say(cell, language)) for cell in row] for row in (sheet.head, *sheet.rows)
    )
    rule = [":--" if side == "l" else "--:" for side in sheet.align]
    table = "".join(f"| {' | '.join(cells)} |\n" for cells in (head, rule, *body))
    return f"{markdown_text(sheet.caption.text(language))}\n\n{table}"


def csv(frame: pd.DataFrame) -> str:
    """Numbers in full. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.astype(object).map(_inert).rename(columns=_inert)
    return safe.to_csv(index=False, lineterminator="\n")


def _inert(value: object) -> object:
    formula = isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value)
    return f"'{value}" if formula else value


def _one_line(text: str) -> str:
    return re.sub(r"[ \x00-\x1f\x7f-\x9f]+", " ", text).strip()


def _breakable(digest: re.Match[str]) -> str:
    return r"\texttt{" + r"\allowbreak{}".join(re.findall(".{8}", digest[0])) + "}"
