"""What a benchmark's numbers are, in words, for its captions and its methods paragraph."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evalkit._analysis import wording
from evalkit._analysis.suite import SuiteStatistics
from evalkit._stats.checks import ENOUGH_SEEDS
from evalkit._stats.claims import TESTS
from evalkit._stats.range_bound import unseen_share
from evalkit._stats.results import Band
from evalkit._text import Message, message, numerals, phrases
from evalkit._text.printing import listed


def summary(board: SuiteStatistics) -> Message:
    """The arm with the best IQM, the next, and how often a run of the one beats the other's."""
    iqms = board.aggregates[board.aggregates["aggregate"] == "iqm"].set_index("arm")
    iqms = iqms.loc[board.ranked()[:2], ["estimate", "low", "high"]]
    write = wording.score_format(board.scored, board.metric, iqms.to_numpy().ravel(), extra=0)
    first, *others = (
        {
            "arm": wording.quoted_arm(board.scored, arm),
            "value": write(estimate),
            "interval": wording.interval(low, high, board.how.alpha, write),
        }
        for arm, estimate, low, high in iqms.itertuples()
    )
    metric = wording.metric(board.scored, board.metric)
    if not others:
        return message("benchmark.summary_alone", metric=metric, **first)
    pairs = board.improvement.set_index(["arm", "other"])
    chance, low, high = pairs.loc[tuple(iqms.index), ["estimate", "low", "high"]]
    way = "tied" if iqms["estimate"].nunique() == 1 else "high" if board.sign > 0 else "low"
    return phrases.sentences(
        message(f"benchmark.summary_{way}", metric=metric, **first),
        message("benchmark.summary_next", **others[0]),
        message(
            "benchmark.summary_chance",
            arm=first["arm"],
            other=others[0]["arm"],
            chance=numerals.percent(chance),
            interval=wording.interval(low, high, board.how.alpha, numerals.percent),
        ),
    )


def cautions(board: SuiteStatistics) -> Iterator[Message]:
    """What a reader must know about the data."""
    if partial := [task for task in board.all_tasks if task not in board.tasks]:
        yield message("benchmark.partial_tasks", count=len(partial), tasks=listed(partial))
    if not board.tasks:
        return
    if board.has_copies:
        yield message("benchmark.copies")
    fewest, most = board.run_counts
    if fewest < ENOUGH_SEEDS and board.how.method != "default":
        yield message("stats.few_seeds", n=fewest, enough=ENOUGH_SEEDS)
    if fewest < most:
        yield message("benchmark.unequal_runs", fewest=fewest, most=most)
    if len(board.tasks) > 1 and not board.table.metric.has_common_scale:
        yield message("benchmark.unscaled")
    if board.undecidable_tasks:
        yield message("benchmark.undecidable", count=len(board.undecidable_tasks))
    paired = {TESTS[name].paired for name in board.task_tests}
    if False in paired and board.table.named_seeds and board.test is None and board.shares_seeds:
        yield message("benchmark.pairing_lost")


def aggregate_title(name: str) -> Message:
    return message(f"benchmark.head_{name.replace('-', '_')}")


def aggregates(board: SuiteStatistics) -> Message:
    methods, gap = board.aggregates.groupby("aggregate")["method"].first(), None
    if "optimality-gap" in methods:
        gamma = numerals.given(board.gamma, share=wording.is_share(board.scored, board.metric))
        gap = message(f"benchmark.gap_{'below' if board.sign > 0 else 'above'}", gamma=gamma)
    return phrases.sentences(
        message("benchmark.aggregates", **_design(board)),
        gap,
        _intervals(board, methods["iqm"], board.aggregate_resamples),
        *_aggregates_hold_for(board),
    )


def brief_aggregates(board: SuiteStatistics) -> Message:
    """The aggregates' caption in a terminal."""
    level = numerals.level(board.how.alpha)
    return phrases.sentences(
        message("benchmark.brief_aggregates", **_design(board), way=_way(board)),
        message("benchmark.brief_intervals", level=level)
        if board.run_counts[0] > 1
        else message("benchmark.no_intervals"),
        *_aggregates_hold_for(board),
    )


def _aggregates_hold_for(board: SuiteStatistics) -> list[Message]:
    # An aggregate holds for all runs only if every arm's does.
    scopes = board.aggregates.groupby("aggregate")["holds_for"].max()[list(board.aggregate_names)]
    return [
        message(
            f"benchmark.hold_for_{scope.replace('-', '_')}",
            names=phrases.listed(phrases.term("aggregate", name) for name in names.index),
            share=numerals.percent(unseen_share(board.run_counts[0], board.how.alpha)),
            agents=board.agents,
        )
        for scope, names in scopes.groupby(scopes)
        if board.run_counts[0] > 1
    ]


def bands(board: SuiteStatistics, shown: Sequence[Band]) -> Message:
    scope = wording.scopes(
        [max(band.holds_for for band in shown)], board.run_counts[0], board.how.alpha
    )
    return phrases.sentences(
        _intervals(board, shown[0].method, board.resamples, "bands"),
        scope if board.run_counts[0] > 1 else None,
    )


def improvement(board: SuiteStatistics) -> Message:
    return phrases.sentences(
        message("benchmark.improvement", **_design(board), way=_way(board)),
        _intervals(board, board.improvement["method"].iloc[0], board.resamples),
        wording.scopes(["all-runs"], board.run_counts[0], board.how.alpha),
    )


def ranks(board: SuiteStatistics) -> Message:
    return message(
        "benchmark.ranks",
        **_design(board),
        way=_way(board),
        level=numerals.level(board.how.alpha),
        test=phrases.term("test", board.rank_test),
    )


def reliability(board: SuiteStatistics, *, brief: bool = False) -> Message:
    rule = message(f"benchmark.collapse_{'score' if board.sign > 0 else 'cost'}")
    if board.collapse is not None:
        side = "below" if board.sign > 0 else "above"
        rule = message(f"benchmark.collapse_{side}", score=numerals.given(board.collapse))
    if brief:
        return message("benchmark.brief_reliability", rule=rule)
    return message("benchmark.reliability", **_design(board), rule=rule)


def brief_by_task(board: SuiteStatistics) -> Message:
    """The caption of the table of tasks in a terminal."""
    marks = message("benchmark.brief_marks") if len(board.arms) > 1 else None
    return phrases.sentences(message("benchmark.brief_tasks"), marks)


def by_task(board: SuiteStatistics, *, raw: bool = False) -> Message:
    scored, counts = board.scored, board.by_task["n"]
    if raw:
        about = replace(scored.metrics[board.metric], scale=None, references={})
        scored = replace(scored, metrics={board.metric: about})
    return phrases.sentences(
        message(
            "benchmark.table_tasks_raw" if raw else "benchmark.table_tasks",
            metric=wording.titled(scored, board.metric),
            runs=_runs(counts.min(), counts.max()),
            level=numerals.level(board.how.alpha),
        ),
        scored.window,
        wording.scopes([board.means_hold_for], counts.min(), board.how.alpha)
        if counts.max() > 1
        else None,
        message(
            "benchmark.not_shown_worse",
            alpha=numerals.given(board.how.alpha),
            tests=phrases.listed(phrases.term("test", name) for name in board.task_tests),
        )
        if len(board.arms) > 1 and board.can_rank
        else None,
    )


def methods(board: SuiteStatistics) -> Message:
    return phrases.sentences(
        message("benchmark.methods", arms=phrases.count(len(board.arms), "arm")),
        aggregates(board),
        improvement(board) if len(board.arms) > 1 else None,
        by_task(board),
    )


def short_names(tasks: Sequence[str]) -> list[str]:
    """Return the names without a prefix that many tasks all have, such as ``atari_``."""
    ends = [mark.end() for mark in re.finditer("[_/:-]", tasks[0]) if len(tasks) > 12]
    cut = max((n for n in ends if all(t.startswith(tasks[0][:n]) for t in tasks)), default=0)
    return [task[cut:] or task for task in tasks]


def _design(board: SuiteStatistics) -> dict[str, Message]:
    return {
        "metric": wording.metric(board.scored, board.metric),
        "tasks": phrases.count(len(board.tasks), "task"),
        "runs": _runs(*board.run_counts),
    }


def _runs(fewest: int, most: int) -> Message:
    if fewest == most:
        return phrases.count(most, "run")
    return message("report.span", low=fewest, high=phrases.count(most, "run"))


def _way(board: SuiteStatistics) -> Message:
    return phrases.term("way", "higher" if board.sign > 0 else "lower")


def _method(name: str) -> Message:
    return phrases.term("interval", name)


def _drawn(board: SuiteStatistics) -> str:
    if not board.how.whole_rows:
        return "runs"
    return "seeds" if board.table.named_seeds else "rows"


def _intervals(board: SuiteStatistics, method: str, count: int, what: str = "intervals") -> Message:
    if board.run_counts[0] < 2:
        return message("benchmark.no_intervals")
    if method == "wilson":  # It is a formula, and draws nothing.
        level = numerals.level(board.how.alpha)
        return message("benchmark.bands_by_formula", level=level, method=_method(method))
    unit = "one_task" if len(board.tasks) == 1 else _drawn(board)
    return message(
        f"benchmark.{what}",
        level=numerals.level(board.how.alpha),
        method=_method(method),
        count=f"{count:,}",
        drawn=message(f"benchmark.drawn_{unit}"),
    )
