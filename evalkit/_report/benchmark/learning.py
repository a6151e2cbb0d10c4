"""Learning curves: the IQM over all tasks, and each task's mean."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from evalkit._analysis import benchmark_wording as words
from evalkit._analysis import wording
from evalkit._analysis.suite import CHECKPOINTS, Curves
from evalkit._report.benchmark.kind import Kind
from evalkit._report.canvas import Canvas
from evalkit._report.charts import parts
from evalkit._report.charts.layout import Layout
from evalkit._text import Message, message, numerals, phrases

#: Points of all the mean curves in a grid, which keeps the page small.
_POINTS = 16_000
#: Single seeds are drawn too, if the whole grid has no more than these.
_THREADS = 240


class _OfCurves(Kind):
    def obstacle(self) -> Message | None:
        return None if self.board.curves else message("benchmark.no_steps")

    def _plots(
        self, layout: Layout, titles: Sequence[Message | None], head: Message, shared: bool = False
    ) -> list[Axes]:
        scored, metric = self.board.scored, self.board.metric
        percent = "%" if wording.has_shares(scored, metric) else ""
        return layout.plots(
            titles, head, wording.step_title(scored, self.look.arms), shared=shared, percent=percent
        )

    def _draw(
        self, ax: Axes, lines: dict[str, np.ndarray], arms: Sequence[str], thin: bool = False
    ) -> None:
        """Draw `arms` in colour, and any other of the `lines` in grey.

        Each has four rows: the steps, the estimate, and the ends of its band.
        """
        steps = np.concatenate([line[0] for line in lines.values()])
        ends = [steps.min(), steps.max()]
        ax.set_xlim(parts.limits(ends, 0.01))
        # A band from few seeds can be far wider than the curves, and may not flatten them.
        low, high = parts.limits(np.concatenate([line[1] for line in lines.values()]), 0.4)
        bands = np.concatenate([line[1:].ravel() for line in lines.values()])
        ax.set_ylim(parts.limits(np.where(np.isfinite(bands), bands.clip(low, high), np.nan), 0.03))
        parts.in_grey(ax, [(line[0], line[1]) for arm, line in lines.items() if arm not in arms])
        for arm in reversed(arms):
            line = lines[arm]
            x, y, below, above = line if line.shape[1] > 1 else (ends, *line[1:].repeat(2, axis=1))
            if np.isfinite(below).all() and len(arms) <= parts.MOST_BANDS:
                shade = {"color": self.look.colour(arm), "alpha": parts.shade(len(arms)), "lw": 0}
                ax.fill_between(x, below, above, **shade)
            ax.plot(x, y, zorder=3, lw=0.9 if thin else None, **self.look.line_styles[arm])


class SampleEfficiency(_OfCurves):
    @property
    def name(self) -> str:
        return f"sample-efficiency-{self.board.scored.metrics[self.board.metric].measure}"

    @property
    def wide(self) -> bool:
        return len(self.look.arms) > 5

    def obstacle(self) -> Message | None:
        if obstacle := super().obstacle():
            return obstacle
        whole = self.board.sample_efficiency.keys() >= set(self.look.arms)
        return None if whole else message("benchmark.no_shared_curves")

    def caption(self) -> Message:
        board, bands = self.board, list(self.board.sample_efficiency.values())
        lengths = {len(band.x) for band in bands}
        return phrases.sentences(
            message(
                "benchmark.chart_efficiency", measure=wording.measure(board.scored, board.metric)
            ),
            message("report.panel_each") if self.is_divided else None,
            words.bands(board, bands),
            None if board.has_one_grid else message("benchmark.latest_counts"),
            message("report.chart_curves_level") if 1 in lengths else None,
            message("report.chart_curves_thinned", n=CHECKPOINTS)
            if CHECKPOINTS in lengths
            else None,
        )

    def draw(self, layout: Layout) -> None:
        title = wording.curve_title(self.board.scored, self.board.metric)
        head = message("report.of", aggregate=phrases.term("aggregate", "iqm"), metric=title)
        titles, groups = zip(*self.panels(), strict=True)
        axes = self._plots(layout, titles, head, shared=self.is_divided)
        bands = {arm: self.board.sample_efficiency[arm] for arm in self.look.arms}
        lines = {a: np.stack([b.x, b.estimate, b.low, b.high]) for a, b in bands.items()}
        for ax, arms in zip(axes, groups, strict=True):
            self._draw(ax, lines, arms)
        if not self.is_divided:
            layout.legend(self.look)


@dataclass(frozen=True)
class TaskCurves(_OfCurves):
    #: By default, all that have curves.
    tasks: Sequence[str] = ()

    @property
    def name(self) -> str:
        return f"curves-{self.board.scored.metrics[self.board.metric].measure}-by-task"

    @cached_property
    def _by_task(self) -> dict[str, dict[str, Curves]]:
        curves = self.board.curves
        every = {
            task: {arm: curves[arm][task] for arm in self.look.arms if task in curves[arm]}
            for task in self.tasks or self.board.all_tasks
        }
        return {task: arms for task, arms in every.items() if arms}

    @cached_property
    def _all(self) -> list[Curves]:
        return [curve for arms in self._by_task.values() for curve in arms.values()]

    @cached_property
    def _most(self) -> int:
        return int(np.clip(_POINTS // len(self._all), 25, 200))

    @cached_property
    def _with_seeds(self) -> bool:
        seeds = sum(len(curve.seeds) for curve in self._all)
        return seeds <= _THREADS and len(self._by_task) <= 12 and len(self.look.arms) <= 4

    def caption(self) -> Message:
        board, lengths = self.board, {len(curve.steps) for curve in self._all}
        return phrases.sentences(
            message(
                "benchmark.chart_tasks_crowded" if self.is_crowded else "benchmark.chart_tasks",
                measure=wording.measure(board.scored, board.metric),
                level=numerals.level(board.how.alpha),
            ),
            message("benchmark.thin_lines") if self._with_seeds else None,
            message("report.chart_curves_level") if 1 in lengths else None,
            message("report.chart_curves_thinned", n=self._most)
            if max(lengths) > self._most
            else None,
        )

    def draw(self, layout: Layout) -> None:
        titles = list(map(phrases.authored, words.short_names(list(self._by_task))))
        axes = self._plots(
            layout, titles, wording.curve_title(self.board.scored, self.board.metric)
        )
        for ax, curves in zip(axes, self._by_task.values(), strict=True):
            lines = {}
            for arm, curve in curves.items():
                shown = curve.at_most(self._most)
                lines[arm] = np.stack([shown.steps, *shown.mean(self.board.how.alpha)])
                if self._with_seeds and len(shown.steps) > 1:
                    self._draw_seeds(ax, arm, shown.seeds, shown.steps, shown.values)
            self._draw(ax, lines, list(lines), thin=len(axes) > 12 or len(curves) > 5)
            if self._with_seeds:
                values = [*ax.get_ylim(), *(v for c in curves.values() for v in c.values.ravel())]
                ax.set_ylim(parts.limits(values, 0.01))
        starts, ends = np.array([ax.get_xlim() for ax in axes]).T
        if ends.max() < 1.5 * ends.min():
            # Tasks of about one length share their steps, which need then be written only once.
            lowest = {round(ax.get_position().x0, 6): ax for ax in axes}.values()
            for ax in axes:
                ax.set_xlim(starts.min(), ends.max())
                ax.tick_params(labelbottom=len(axes) <= 12 or ax in lowest)
        layout.legend(self.look)

    def _draw_seeds(
        self, ax: Axes, arm: str, seeds: Sequence[int], steps: np.ndarray, runs: np.ndarray
    ) -> None:
        threads = [np.column_stack([steps, run]) for run in runs]
        alpha = parts.opacity(len(threads), 0.3)
        lines = LineCollection(threads, lw=0.45, alpha=alpha, **self.look.line_styles[arm])
        ax.add_collection(lines, autolim=False)
        if isinstance(ax.figure, Canvas):
            ax.figure.seeds[lines] = seeds
