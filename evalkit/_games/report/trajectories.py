"""The report's section on move-level measures."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._games.moves import tables as trajectory_tables
from evalkit._games.moves.records import Change
from evalkit._games.report import trajectory_charts
from evalkit._games.rules.boards.board import Board
from evalkit._games.rules.registry import get_game
from evalkit._report.contents import PlugInSection
from evalkit._report.items import ReportTable
from evalkit._text import Message, message, phrases
from evalkit._text.table import Table


def _tables(findings: Findings) -> Iterator[ReportTable]:
    found = findings.trajectories
    for changes, table in trajectory_tables.change_tables(found):
        name = f"changes-{changes[0].group}-{changes[0].opponent}"
        yield ReportTable(
            **_labelled(findings, table), name=name, place="trajectories", frame=_changes(changes)
        )
    for changes, table in trajectory_tables.sensitivity_tables(found):
        name = f"sensitivity-{changes[0].group}"
        yield ReportTable(
            **_labelled(findings, table), name=name, place="sensitivity", frame=_changes(changes)
        )
    if found.traps:
        table = trajectory_tables.traps_table(found, not isinstance(get_game(found.game), Board))
        frame = pd.DataFrame(map(vars, found.traps)).drop(columns="state")
        rows = [[row[0], _player(findings, str(row[1])), *row[2:]] for row in table.rows]
        caption = phrases.sentences(table.caption, message("report.worst_only", n=len(rows)))
        table = replace(table, rows=rows, caption=caption)
        yield ReportTable(**vars(table), name="traps-listed", place="traps", frame=frame)
    table, of_seeds = trajectory_tables.players_table(found), findings.study is not None
    if of_seeds:
        # A study's player is "arm / seed", and its group is the arm.
        rows = [
            [str(who).rpartition(" / ")[2], _player(findings, str(arm)), *rest]
            for who, arm, *rest in table.rows
        ]
        heads = message("report.head_seed"), message("report.head_arm")
        table = replace(table, head=[*heads, *table.head[2:]], rows=rows)
    yield ReportTable(
        **vars(table), name="players", place="players", frame=found.players, of_seeds=of_seeds
    )


def _labelled(findings: Findings, table: Table) -> dict[str, Any]:
    """Return the table's fields, with the arms' labels in its caption."""
    return vars(table) | {"caption": wording.relabelled(findings, table.caption)}


def _player(findings: Findings, name: str) -> Message:
    arm, slash, rest = name.partition(" / ")
    return message("report.joined", first=wording.arm(findings, arm), rest=slash + rest)


def _changes(changes: Sequence[Change]) -> pd.DataFrame:
    tests = [(g.estimate, *g.interval, g.p, g.p_adjusted) if (g := c.gain) else () for c in changes]
    names = ["gain", "low", "high", "p", "p_adjusted"]
    numbers = pd.DataFrame([dict(zip(names, test, strict=False)) for test in tests], columns=names)
    return pd.DataFrame(map(vars, changes)).drop(columns="gain").join(numbers)


SECTION = PlugInSection(
    before="arms",
    package=__package__,
    context={"trajectory_method": trajectory_tables.method},
    items=lambda findings: [*trajectory_charts.charts(findings), *_tables(findings)],
    terms=lambda findings: findings.trajectories.units,
)
