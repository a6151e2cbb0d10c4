"""What a report holds, in order.

A new figure or table is a function from `Findings` to report items, and a line in `_EXHIBITS`. A
new section is ``templates/sections/NAME.html``, the message ``report.section_NAME`` and a line in
`_SECTIONS`. The page, the paper's files and `figures` all follow from these two lists. A plug-in
that adds to `Findings.sections` registers a `PlugInSection` under the same key.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from evalkit._analysis import wording
from evalkit._analysis.benchmark import Benchmark
from evalkit._analysis.findings import Findings
from evalkit._registry import Registry
from evalkit._report import tables
from evalkit._report.benchmark import contents as benchmark
from evalkit._report.charts import curves, effects, factors, iqm, scopes, seeds, sweep, tuning
from evalkit._report.items import Omission, ReportItem, slug
from evalkit._text import phrases

#: A section whose template gives no text is left out.
_SECTIONS = (
    "confirmatory",
    "exploratory",
    "follows",
    "tuning",
    "factors",
    "players",
    "benchmark",
    "arms",
    "deviations",
    "timeline",
    "method",
    "glossary",
    "recompute",
)
_BENCHMARK_SECTIONS = ("benchmark", "method", "glossary", "recompute")

_EXHIBITS: tuple[Callable[[Findings], Iterable[ReportItem]], ...] = (
    effects.charts,
    tables.of_findings,
    scopes.task_charts,
    seeds.charts,
    factors.charts,
    factors.anova_tables,
    tables.of_seeds,
    tuning.exhibits,
    curves.charts,
    iqm.charts,
    benchmark.exhibits,
    tables.of_arms,
)
#: The others draw intervals over seeds alone, which would ignore the choice of items.
_ITEM_EXHIBITS = (effects.charts, tables.of_findings, scopes.task_charts, tuning.exhibits)


@dataclass(frozen=True, kw_only=True)
class PlugInSection:
    """A section of the page that shows one of `Findings.sections`."""

    #: The section of the core that it stands before.
    before: str
    #: The package whose ``templates/KEY.html`` it is rendered from, and that template's own names.
    package: str
    context: Mapping[str, Any] = field(default_factory=dict)
    items: Callable[[Findings], Iterable[ReportItem]]
    #: The glossary's terms that stand only in its figures and tables.
    terms: Callable[[Findings], Iterable[str]] = lambda findings: ()


_PLUG_INS: Registry[PlugInSection] = Registry(
    "report section", "report sections", {}, plug_ins=False
)


def plug_in_sections(result: Findings | Benchmark) -> dict[str, PlugInSection]:
    return {} if isinstance(result, Benchmark) else {key: _PLUG_INS[key] for key in result.sections}


def section_names(result: Findings | Benchmark) -> list[str]:
    """Return the page's sections, in order."""
    names = list(_BENCHMARK_SECTIONS if isinstance(result, Benchmark) else _SECTIONS)
    for key, section in plug_in_sections(result).items():
        names.insert(names.index(section.before), key)
    return names


def exhibits(result: Findings | Benchmark) -> list[ReportItem]:
    """Return every figure and table. Their names differ even where case does not count."""
    if isinstance(result, Benchmark):
        items = list(benchmark.exhibits(result)) if result.describes_runs else []
    else:
        makers = [
            *(_ITEM_EXHIBITS if result.has_items else _EXHIBITS),
            *(section.items for section in plug_in_sections(result).values()),
        ]
        items = [item for make in makers for item in make(result)]
    items += [*scopes.leaderboards(result), *sweep.exhibits(result)]
    found = []
    taken: Counter[tuple[type, str]] = Counter()
    for item in items:
        if result.diverged and not isinstance(item, Omission):
            item = replace(item, caption=phrases.sentences(item.caption, wording.diverged(result)))
        name = slug(item.name)
        taken[type(item), name.lower()] += 1
        times = taken[type(item), name.lower()]
        found.append(replace(item, name=name if times == 1 else f"{name}.{times}"))
    return found
