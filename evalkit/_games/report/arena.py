"""The report's section on a study's round robin."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._games.arena.standings.tables import pairings_table, ratings_table
from evalkit._games.report import cross_table
from evalkit._report.contents import PlugInSection
from evalkit._report.items import ReportTable

_RATING_COLUMNS = ["player", "rating", "low", "high", "nash_weight", "nash_average"]


def _tables(findings: Findings) -> Iterator[ReportTable]:
    if not (found := findings.standings).pairings:
        return
    label = partial(wording.arm, findings)
    table = pairings_table(found.pairings, found.alpha, found.unit, found.units, label)
    yield ReportTable(**vars(table), name="pairings", place="arena", frame=found.to_frame())
    if found.ratings:
        rows = [
            (r.player, r.rating, *r.interval, r.nash_weight, r.nash_average) for r in found.ratings
        ]
        frame = pd.DataFrame(rows, columns=_RATING_COLUMNS)
        frame["exploitability"] = frame["player"].map(found.exploitability)
        table = ratings_table(found.ratings, found.exploitability, found.alpha, label)
        yield ReportTable(**vars(table), name="ratings", place="arena", frame=frame)


SECTION = PlugInSection(
    before="deviations",
    package=__package__,
    items=lambda findings: [*cross_table.charts(findings), *_tables(findings)],
)
