"""Tables and paragraphs as LaTeX, Markdown and CSV, in which users' text stays text."""

from collections.abc import Sequence

import pandas as pd

from evalkit._display.escaping import latex_text, markdown_text, spreadsheet_cell
from evalkit._findings.table import Cell
from evalkit._findings.wording import say
from evalkit._report.exhibit import Sheet

#: More rows than this do not fit on a page.
_LONG = 45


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
    safe = frame.astype(object).map(spreadsheet_cell).rename(columns=spreadsheet_cell)
    return safe.to_csv(index=False, lineterminator="\n")
