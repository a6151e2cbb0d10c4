"""Each figure of a benchmark as a function, for a paper or a notebook."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import is_color_like
from matplotlib.figure import Figure

from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._analysis.suite import AGGREGATES, SuiteStatistics
from evalkit._errors import InputError, choices
from evalkit._report import fonts
from evalkit._report.benchmark.aggregates import Aggregates, Reliability
from evalkit._report.benchmark.kind import Kind
from evalkit._report.benchmark.learning import SampleEfficiency, TaskCurves
from evalkit._report.benchmark.pairs import Improvement, Ranks
from evalkit._report.benchmark.profiles import Profiles
from evalkit._report.canvas import COLUMN, PAGE, drawn
from evalkit._report.charts.layout import Layout, OwnAxes
from evalkit._report.charts.parts import ArmStyles
from evalkit._report.languages import check_language
from evalkit._text.mathematics import label

Names = str | Sequence[str] | None


def plot_aggregates(
    results: Findings | Benchmark,
    *,
    ax: Any = None,
    arms: Names = None,
    order: Names = "iqm",
    colours: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    metric: str | None = None,
    language: str = "en",
    width: float | None = None,
    aggregates: Names = None,
) -> Figure:
    r"""Draw each arm's median, IQM, mean and optimality gap with intervals, a panel for each.

    Parameters
    ----------
    results
        From `benchmark`, `analyze`, `explore` or `compare`.
    ax
        Your own matplotlib axes, one for each panel, or one subplot to divide among the panels.
        They keep your style. By default there is a new figure in the report's style.
    arms
        The arms to show. By default, all. An arm has the same colour whichever others are shown.
    order
        The arms from first to last, or the aggregate that ranks them: ``"iqm"``, ``"median"``,
        ``"mean"`` or ``"optimality-gap"``. With None, they stand as in `arms` or in the results.
    colours
        A matplotlib colour for any arm.
    labels
        A name to show for any arm. What stands between two dollar signs is set as mathematics.
    metric
        Which metric of a study to show. By default, its first.
    language
        ``"en"`` or ``"zh"``.
    width
        Of a new figure, in inches. By default 3.3 or 6.8, for one column of a paper or two.
    aggregates
        The panels to draw. By default, all four.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> found = evalkit.benchmark({"a": [0.1, 0.3, 0.2], "b": [0.5, 0.9, 0.7]})
    >>> figure = evalkit.plot_aggregates(found, labels={"b": r"TD($\lambda$)"})
    >>> [name.get_text() for name in figure.axes[0].get_yticklabels()]
    ['TD($\\lambda$)', 'a']
    """
    shown = _among(AGGREGATES if aggregates is None else aggregates, AGGREGATES, "aggregate")
    return _plot(
        partial(Aggregates, shown=shown),
        results,
        ax,
        arms,
        order,
        colours,
        labels,
        metric,
        language,
        width,
    )


def plot_profiles(
    results: Findings | Benchmark,
    *,
    ax: Any = None,
    arms: Names = None,
    order: Names = "iqm",
    colours: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    metric: str | None = None,
    language: str = "en",
    width: float | None = None,
) -> Figure:
    """Draw the arms' performance profiles: the share of runs above each score, with bands.

    Parameters
    ----------
    results
        From `benchmark`, `analyze`, `explore` or `compare`.
    ax, arms, order, colours, labels, metric, language, width
        As for `plot_aggregates`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> found = evalkit.benchmark({"a": [0.1, 0.3, 0.2], "b": [0.5, 0.9, 0.7]})
    >>> evalkit.plot_profiles(found, colours={"b": "black"}).savefig("profiles.pdf")
    """
    return _plot(Profiles, results, ax, arms, order, colours, labels, metric, language, width)


def plot_improvement(
    results: Findings | Benchmark,
    *,
    ax: Any = None,
    arms: Names = None,
    order: Names = "iqm",
    colours: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    metric: str | None = None,
    language: str = "en",
    width: float | None = None,
) -> Figure:
    """Draw the probability of improvement for each pair of arms: rows for five arms, else a matrix.

    Parameters
    ----------
    results
        From `benchmark`, `analyze`, `explore` or `compare`.
    ax, arms, order, colours, labels, metric, language, width
        As for `plot_aggregates`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> found = evalkit.benchmark({"a": [0.1, 0.3, 0.2], "b": [0.5, 0.9, 0.7]})
    >>> evalkit.plot_improvement(found).savefig("improvement.pdf")
    """
    return _plot(Improvement, results, ax, arms, order, colours, labels, metric, language, width)


def plot_sample_efficiency(
    results: Findings | Benchmark,
    *,
    ax: Any = None,
    arms: Names = None,
    order: Names = "iqm",
    colours: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    metric: str | None = None,
    language: str = "en",
    width: float | None = None,
) -> Figure:
    """Draw each arm's IQM over all tasks against the steps of training, with bands.

    Parameters
    ----------
    results
        From `benchmark`, `analyze`, `explore` or `compare`.
    ax, arms, order, colours, labels, metric, language, width
        As for `plot_aggregates`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> found = evalkit.analyze("example")
    >>> evalkit.plot_sample_efficiency(found).savefig("efficiency.pdf")
    """
    return _plot(
        SampleEfficiency, results, ax, arms, order, colours, labels, metric, language, width
    )


def plot_task_curves(
    results: Findings | Benchmark,
    *,
    ax: Any = None,
    arms: Names = None,
    order: Names = "iqm",
    colours: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    metric: str | None = None,
    language: str = "en",
    width: float | None = None,
    tasks: Names = None,
) -> Figure:
    """Draw a grid with a panel for each task: the arms' mean learning curves, with bands.

    Parameters
    ----------
    results
        From `benchmark`, `analyze`, `explore` or `compare`.
    ax, arms, order, colours, labels, metric, language, width
        As for `plot_aggregates`.
    tasks
        The tasks to draw, in order. By default, all.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> found = evalkit.analyze("example")
    >>> evalkit.plot_task_curves(found, arms="new").savefig("tasks.pdf")
    """

    def grid(board: SuiteStatistics, look: ArmStyles) -> Kind:
        return TaskCurves(board, look, _among(tasks or board.all_tasks, board.all_tasks, "task"))

    return _plot(grid, results, ax, arms, order, colours, labels, metric, language, width)


def plot_ranks(
    results: Findings | Benchmark,
    *,
    ax: Any = None,
    arms: Names = None,
    order: Names = "iqm",
    colours: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    metric: str | None = None,
    language: str = "en",
    width: float | None = None,
) -> Figure:
    """Draw each arm's rank by its mean, and the ranks that the data leave possible for it.

    Parameters
    ----------
    results
        From `benchmark`, `analyze`, `explore` or `compare`.
    ax, arms, order, colours, labels, metric, language, width
        As for `plot_aggregates`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> found = evalkit.benchmark({"a": [0.1, 0.3, 0.2], "b": [0.5, 0.9, 0.7]})
    >>> evalkit.plot_ranks(found).savefig("ranks.pdf")
    """

    def among_shown(board: SuiteStatistics, look: ArmStyles) -> Kind:
        shown = tuple(arm for arm in board.arms if arm in look.arms)
        return Ranks(replace(board, scored=replace(board.scored, arms=shown)), look)

    return _plot(among_shown, results, ax, arms, order, colours, labels, metric, language, width)


def plot_reliability(
    results: Findings | Benchmark,
    *,
    ax: Any = None,
    arms: Names = None,
    order: Names = "iqm",
    colours: Mapping[str, Any] | None = None,
    labels: Mapping[str, str] | None = None,
    metric: str | None = None,
    language: str = "en",
    width: float | None = None,
) -> Figure:
    """Draw each arm's spread across runs, its worst tenth, and the share of runs that collapsed.

    Parameters
    ----------
    results
        From `benchmark`, `analyze`, `explore` or `compare`.
    ax, arms, order, colours, labels, metric, language, width
        As for `plot_aggregates`.

    Returns
    -------
    matplotlib.figure.Figure
        The figure that was drawn on.

    Examples
    --------
    >>> found = evalkit.benchmark({"a": [0.1, 0.3, 0.2], "b": [0.5, 0.9, 0.7]})
    >>> len(evalkit.plot_reliability(found).axes)
    3
    """
    return _plot(Reliability, results, ax, arms, order, colours, labels, metric, language, width)


def _plot(
    make: Callable[[SuiteStatistics, ArmStyles], Kind],
    results: Findings | Benchmark,
    ax: Any,
    arms: Names,
    order: Names,
    colours: Mapping[str, Any] | None,
    labels: Mapping[str, str] | None,
    metric: str | None,
    language: str,
    width: float | None,
) -> Figure:
    if not isinstance(results, Findings | Benchmark):
        raise InputError(
            f"A plot takes results that were analysed, not a {type(results).__name__}. "
            "Give it evalkit.benchmark(your_results)."
        )
    check_language(language)
    [metric] = _among(metric or list(results.metrics)[:1], list(results.metrics), "metric")
    board = results.suite(metric)
    kind = make(board, _look(results, board, arms, order, colours or {}, labels or {}))
    if obstacle := kind.obstacle():
        raise InputError(f"This figure cannot be drawn: {obstacle}.")
    if ax is None:
        if width is not None and not 2 <= width <= 50:
            raise InputError(f"width is in inches, from 2 to 50, not {width}.")
        style, width = {"font.family": fonts.families()}, width or (PAGE if kind.wide else COLUMN)
        return drawn(lambda canvas: kind.draw(Layout(canvas)), language, width, style)
    axes = list(np.ravel(ax))
    if not axes or not all(isinstance(each, Axes) for each in axes):
        raise InputError("ax must be matplotlib axes, such as plt.subplots gives.")
    kind.draw(layout := OwnAxes(axes, language))
    return layout.figure.figure


def _look(
    results: Findings | Benchmark,
    board: SuiteStatistics,
    arms: Names,
    order: Names,
    colours: Mapping[str, Any],
    labels: Mapping[str, str],
) -> ArmStyles:
    shown = _among(board.arms if arms is None else arms, board.arms, "arm")
    if isinstance(order, str):
        order = board.ranked(*_among(order, AGGREGATES, "aggregate"))
    first = [arm for arm in _among(order or shown, board.arms, "arm") if arm in shown]
    look = ArmStyles.of(results, dict.fromkeys([*first, *shown]))
    for name, given in (("colours", colours), ("labels", labels)):
        if not isinstance(given, Mapping):
            raise InputError(f'{name} is a dict by arm, such as {{"{shown[0]}": ...}}.')
    if odd := [colour for colour in colours.values() if not is_color_like(colour)]:
        raise InputError(f'matplotlib has no colour {odd[0]!r}. Give one like "#0072b2" or "red".')
    # Names of other arms are let through, so that one dict can serve all of a paper's figures.
    line_styles = {
        a: {**line_style, "color": colours.get(a, line_style["color"])}
        for a, line_style in look.line_styles.items()
    }
    names = {**look.names, **{arm: label(text) for arm, text in labels.items()}}
    return replace(look, line_styles=line_styles, names=names)


def _among(given: str | Iterable[str], known: Sequence[str], what: str) -> list[str]:
    names = list(dict.fromkeys([given] if isinstance(given, str) else given))
    if not names:
        raise InputError(f"There is no {what} to draw.")
    if odd := [name for name in names if name not in known]:
        raise InputError(
            f'There is no {what} "{odd[0]}". {choices(str(odd[0]), known, f"{what}s")}'
        )
    return names
