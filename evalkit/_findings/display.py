"""Findings in a terminal and in a notebook."""

import re
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from rich.cells import cell_len

from evalkit._findings import trajectory_tables, wording
from evalkit._findings.findings import Findings, Trajectories
from evalkit._findings.table import Cell, Table, by_status, findings_table
from evalkit._text import Message, message

#: More than these are listed in the report alone.
_MOST_PLAYERS = 40


@dataclass(frozen=True)
class _Paragraph:
    text: Message
    #: Stands before the text, which hangs from it.
    lead: str = ""
    heading: bool = False
    #: Belongs to the paragraph above.
    detail: bool = False


def as_text(findings: Findings) -> str:
    """The table and the sentences that ``analyze`` prints."""
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)
    lines: list[str] = []
    for block in _blocks(findings):
        if isinstance(block, Table):
            lines += ["", *_columns(block)]
            continue
        lead = "    " if block.detail else f"{_plain(block.lead)}  " if block.lead else ""
        text = textwrap.wrap(
            _plain(block.text),
            width,
            initial_indent=lead,
            subsequent_indent=" " * min(len(lead), 8),
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += text if block.detail else ["", *text]
    if findings.standings:
        lines += ["", repr(findings.standings)]
    return "\n".join(lines).lstrip("\n")


def as_html(findings: Findings) -> str:
    """The same for a notebook, whose own style sheet sets the table."""
    parts = []
    for block in _blocks(findings):
        if isinstance(block, Table):
            parts.append(_html_table(block))
            continue
        lead = f"<b>{escape(block.lead)}</b> " if block.lead else ""
        style = ' style="margin: 0 0 0 2em"' if block.detail else ""
        tag = "h4" if block.heading else "p"
        parts.append(f"<{tag}{style}>{lead}{escape(str(block.text))}</{tag}>")
    if findings.standings:
        parts.append(findings.standings._repr_html_())
    # Without these classes, Jupyter sets the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _blocks(findings: Findings) -> Iterator[_Paragraph | Table]:
    yield _Paragraph(wording.authored(findings.title), heading=True)
    if findings.trajectories and findings.study is None:
        yield from _trajectory_blocks(findings.trajectories)
        return
    if not findings.findings:
        yield _Paragraph(message("report.nothing_tested"))
    for status, group in by_status(findings).items():
        yield _Paragraph(message(f"report.mark_{status}"), heading=True)
        shared = wording.shared_reasons(group)
        yield from (_Paragraph(reason, detail=True) for reason in shared)
        yield findings_table(findings, group)
        for finding in group:
            yield _Paragraph(wording.answer(findings, finding), lead=finding.id)
            details = [reason for reason in finding.reasons if reason not in shared]
            details += wording.remarks(finding)
            if finding.decision:
                decision = wording.authored(finding.decision)
                details.append(message("report.decision", decision=decision))
            yield from (_Paragraph(detail, detail=True) for detail in details)
    yield from map(_Paragraph, findings.notes)
    if (study := findings.study) is None:
        return
    if study.deviations:
        yield _Paragraph(message("report.section_deviations"), heading=True)
        yield from (_Paragraph(deviation, detail=True) for deviation in study.deviations)
    yield _Paragraph(message("report.digest_is", digest=study.digest))


def _trajectory_blocks(found: Trajectories) -> Iterator[_Paragraph | Table]:
    yield _Paragraph(message("report.mark_exploratory"), heading=True)
    yield _Paragraph(message("stats.no_plan"), detail=True)
    yield _Paragraph(trajectory_tables.method(found))
    tables = []
    if len((players := trajectory_tables.players_table(found)).rows) <= _MOST_PLAYERS:
        tables.append(players)
    tables += [table for _, table in trajectory_tables.change_tables(found)]
    tables += [table for _, table in trajectory_tables.sensitivity_tables(found)]
    for table in tables:
        yield from (_Paragraph(table.caption), table)
    yield from map(_Paragraph, found.notes)


def _columns(table: Table) -> list[str]:
    kept = [column for column in range(len(table.head)) if column not in table.spare]
    rows = [[_plain(row[column]) for column in kept] for row in (table.head, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])

    def padded(cell: str, width: int, column: int) -> str:
        padding = " " * (width - cell_len(cell))
        return cell + padding if table.align[column] == "l" else padding + cell

    return ["  ".join(map(padded, row, widths, kept)).rstrip() for row in rows]


def _html_table(table: Table) -> str:
    def row(cells: Sequence[Cell], tag: str) -> str:
        sides = ("left" if side == "l" else "right" for side in table.align)
        return "".join(
            f'<{tag} style="text-align: {side}">{escape(str(cell))}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )

    body = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in table.rows)
    return f"<table><thead><tr>{row(table.head, 'th')}</tr></thead><tbody>{body}</tbody></table>"


def _plain(words: object) -> str:
    """Control characters in a name could move the cursor, or recolour the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", str(words))
