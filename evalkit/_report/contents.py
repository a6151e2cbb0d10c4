"""What a report holds, in order.

A new figure or table is a function from `Findings` to exhibits, and a line in `_EXHIBITS`. A new
section is ``templates/sections/NAME.html``, the message ``report.section_NAME`` and a line in
`SECTIONS`. The page, the paper's files and `figures` all follow from these two lists.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._report import tables as report_tables
from evalkit._report.benchmark import contents as benchmark
from evalkit._report.charts import (
    cross_table,
    curves,
    effects,
    factors,
    iqm,
    seeds,
    trajectories,
    tuning,
)
from evalkit._report.items import ReportItem, slug

#: A section whose template gives no text is left out.
SECTIONS = (
    "confirmatory",
    "exploratory",
    "follows",
    "tuning",
    "factors",
    "players",
    "benchmark",
    "trajectories",
    "arms",
    "arena",
    "deviations",
    "timeline",
    "method",
    "glossary",
    "recompute",
)

_EXHIBITS: tuple[Callable[[Findings], Iterable[ReportItem]], ...] = (
    effects.charts,
    report_tables.of_findings,
    seeds.charts,
    factors.charts,
    report_tables.of_seeds,
    tuning.exhibits,
    curves.charts,
    iqm.charts,
    benchmark.exhibits,
    report_tables.of_arms,
    cross_table.charts,
    report_tables.of_arena,
    trajectories.charts,
    report_tables.of_trajectories,
)


def exhibits(findings: Findings) -> list[ReportItem]:
    """Every exhibit. The names of each kind differ even where case does not count."""
    found = []
    taken: Counter[tuple[type, str]] = Counter()
    for make in [benchmark.exhibits] if isinstance(findings, Benchmark) else _EXHIBITS:
        for exhibit in make(findings):
            name = slug(exhibit.name)
            taken[type(exhibit), name.lower()] += 1
            times = taken[type(exhibit), name.lower()]
            found.append(replace(exhibit, name=name if times == 1 else f"{name}.{times}"))
    return found
