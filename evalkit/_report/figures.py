"""The report's figures, for a paper or a notebook."""

import warnings
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._errors import InputError
from evalkit._report import fonts
from evalkit._report.canvas import COLUMN, PAGE, Canvas, drawn
from evalkit._report.contents import exhibits
from evalkit._report.items import Chart
from evalkit._report.languages import check_language


def figures(
    findings: Findings | Benchmark, *, language: str = "en", style: Mapping[str, Any] | None = None
) -> dict[str, Figure]:
    """The figures of a report, by name, as matplotlib figures.

    Parameters
    ----------
    findings : Findings or Benchmark
        From `analyze`, `explore`, `compare`, `benchmark` or `moves`.
    language : {"en", "zh"}
        There is a warning if no installed font has all the characters.
    style : dict, optional
        matplotlib rcParams to draw with, such as ``{"font.family": "serif"}``.

    Returns
    -------
    dict of str to matplotlib.figure.Figure
        Under the names that the figures' files have in a report.

    Examples
    --------
    >>> figure = evalkit.figures(evalkit.analyze("example"))["slopes-H1"]
    >>> [label.get_text() for label in figure.axes[0].get_xticklabels()]
    ['old', 'new']
    >>> figure.savefig("slopes.pdf")
    """
    if not isinstance(findings, Findings | Benchmark):
        raise InputError(
            "figures takes what analyze, explore or compare returns, such as "
            f'evalkit.analyze("NAME"), not a {type(findings).__name__}.'
        )
    check_language(language)
    found: dict[str, Figure] = {}
    text = ""
    for chart in exhibits(findings):
        if isinstance(chart, Chart):
            found[chart.name] = canvas = for_paper(chart, language, style)
            text += canvas.characters()
    if "font.family" not in (style or {}) and (missing := fonts.missing(text, fonts.families())):
        warnings.warn(
            f'No installed font has "{missing[:10]}", which a PDF or PNG would show as boxes. '
            + fonts.ADVICE,
            stacklevel=2,
        )
    return found


def for_paper(chart: Chart, language: str, style: Mapping[str, Any] | None = None) -> Canvas:
    style = {"font.family": fonts.families(), **(style or {})}
    return drawn(chart.draw, language, PAGE if chart.wide else COLUMN, style)
