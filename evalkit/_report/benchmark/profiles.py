"""Performance profiles (Agarwal et al. 2021): the share of runs above each score."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from evalkit._analysis import benchmark_wording as words
from evalkit._analysis import wording
from evalkit._report.benchmark.kind import Kind
from evalkit._report.canvas import FAINT
from evalkit._report.charts import parts
from evalkit._report.charts.layout import Layout
from evalkit._text import Message, message, numerals, phrases


class Profiles(Kind):
    @property
    def name(self) -> str:
        return f"profile-{self.board.metric}"

    @property
    def wide(self) -> bool:
        return len(self.look.arms) > 5

    def caption(self) -> Message:
        board, (low, high) = self.board, self._ends()
        better = wording.better(board.scored, board.metric)
        scores = np.concatenate(self._scores())
        beyond = int(((scores < low) | (scores > high)).sum())
        return phrases.sentences(
            message("report.chart_profile", metric=wording.metric(board.scored, board.metric)),
            message(f"report.{better}_curve_better") if better else None,
            message("report.panel_each") if self.is_divided else None,
            words.bands(board, list(board.profiles.values())),
            message("benchmark.beyond", n=beyond, share=numerals.percent(beyond / len(scores), 1))
            if beyond
            else None,
        )

    def draw(self, layout: Layout) -> None:
        board, look = self.board, self.look
        foot = wording.titled(board.scored, board.metric)
        titles, groups = zip(*self.panels(), strict=True)
        head = message("report.axis_share")
        axes = layout.plots(titles, head, foot, shared=self.is_divided, percent="%")
        # A profile is a staircase, but only one that was taken at every score has the true steps.
        exact = np.isin(np.concatenate(self._scores()), board.profiles[look.arms[0]].x).all()
        for ax, arms in zip(axes, groups, strict=True):
            self._draw_panel(ax, arms, "steps-post" if exact else "default")
            if wording.is_share(board.scored, board.metric):
                parts.ticks(ax.xaxis, 3 if self.is_divided else 5, layout.language, "%")
        if not self.is_divided:
            layout.legend(look)

    def _draw_panel(self, ax: Axes, arms: Sequence[str], drawstyle: str) -> None:
        board, look = self.board, self.look
        ax.set(xlim=self._ends(), ylim=(-0.02, 1.02))
        others = [board.profiles[arm] for arm in look.arms if arm not in arms]
        parts.in_grey(ax, [(band.x, band.estimate) for band in others])
        for arm in reversed(arms):
            band = board.profiles[arm]
            if np.isfinite(band.low).all() and len(arms) <= parts.MOST_BANDS:
                low, high = np.clip([band.low, band.high], 0, 1)
                shade = {"color": look.colour(arm), "alpha": parts.shade(len(arms)), "lw": 0}
                step: Any = "post" if drawstyle == "steps-post" else None
                ax.fill_between(band.x, low, high, step=step, **shade)
            ax.plot(band.x, band.estimate, drawstyle=drawstyle, **look.line_styles[arm])
        if wording.is_scaled(board.scored, board.metric) and self._ends()[1] > 1.1:
            ax.axvline(1, color=FAINT, lw=0.6, zorder=0.9)

    def _scores(self) -> list[np.ndarray]:
        matrices = (self.board.matrices[arm] for arm in self.look.arms)
        return [matrix[~np.isnan(matrix)] for matrix in matrices]

    def _ends(self) -> tuple[float, float]:
        """Of the axis. A long tail would squeeze the rest into a corner, so it is cut off."""
        thresholds, scores = self.board.profiles[self.board.arms[0]].x, self._scores()
        low, high = thresholds[0], thresholds[-1]
        tenths = np.array([np.quantile(own, [0.1, 0.9]) for own in scores])
        first, last = tenths[:, 0].min(), tenths[:, 1].max()
        if min(map(len, scores)) < 50 or first == last:
            return low, high
        reach = 0.25 * (last - first)
        start = max(thresholds[1] - 0.1 * reach, first - reach)
        return max(low, start), min(high, last + reach)
