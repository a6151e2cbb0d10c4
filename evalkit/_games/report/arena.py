"""The report's section on a study's round robin."""

from collections.abc import Callable, Iterator
from functools import partial

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._games.arena.standings import tables
from evalkit._games.arena.standings.standings import Standings
from evalkit._games.report import cross_table, ratings
from evalkit._report.contents import PlugInSection
from evalkit._report.items import Chart, ReportTable
from evalkit._text.table import Cell


def items(found: Standings, label: Callable[[str], Cell]) -> Iterator[Chart | ReportTable]:
    """Yield the figures and tables of a round robin. `label` gives what a player is called."""
    if found.teams:
        table = tables.teams_table(found.teams, found.alpha, found.units, label)
        yield ReportTable(**vars(table), name="teams", place="arena", frame=found.to_frame())
    elif found.pairings:
        yield cross_table.chart(found, label)
        table = tables.pairings_table(found.pairings, found.alpha, found.unit, found.units, label)
        yield ReportTable(**vars(table), name="pairings", place="arena", frame=found.to_frame())
    if found.ratings:
        yield from ratings.items(found, found.exploitability, label)


def _of_study(findings: Findings) -> Iterator[Chart | ReportTable]:
    return items(findings.standings, partial(wording.arm, findings))


SECTION = PlugInSection(before="deviations", package=__package__, items=_of_study)
