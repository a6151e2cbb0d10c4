"""What `analyze`, `explore` and `compare` find, and all that a report is made from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from evalkit._analysis import history, sweep_tables, tuning, wording
from evalkit._analysis.comparisons import as_tested, sample_of
from evalkit._analysis.leaderboard import leaderboard, leaderboard_table
from evalkit._analysis.records import ArmSummary, Finding, Status, StudyRecord
from evalkit._analysis.result import Scored
from evalkit._analysis.suite import SuiteStatistics
from evalkit._analysis.table import by_status, findings_table, summaries_table
from evalkit._analysis.tuning import TuningRecord
from evalkit._stats.scopes import effect_of
from evalkit._text import Message, message, phrases
from evalkit._text.printing import Block, Paragraph, Printed, plain

_STUDY_KEYS = ("name", "digest", "ledger_head", "deviations", "incidents", "earlier", "related")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Findings(Scored, Printed):
    """Tested hypotheses, with the data that they rest on.

    ``findings["H1"]`` is one `Finding`, and iterating gives the ids. It prints as a table and
    sentences, in a terminal or a notebook.

    Attributes
    ----------
    status : {"confirmatory", "exploratory"}
        Confirmatory if any finding is. Each finding has its own status.
    findings : tuple of Finding
        One for each hypothesis.
    title : str or dict by language
        The study's question.
    arms : tuple of str
        In the plan's order.
    labels, metrics : dict
        The author's name for each arm that has one, and what each metric's numbers mean.
    scores : pandas.DataFrame
        One number a run, in the columns arm, seed, task, metric and value. The task is "" if there
        are none. Values are normalised where the tasks have reference scores.
    curves : pandas.DataFrame
        The columns arm, seed, task, step, measure and value. Empty if the data have no steps.
    summaries : tuple
        Each arm's mean on each metric, and its IQM with an interval.
    step_unit : str
        What a step counts, such as "episodes".
    correction : str
        For testing several hypotheses: "holm", "benjamini-hochberg", "max-t" or "none".
    notes : tuple
        What a reader must know about the whole. `str` gives each in English.
    study : StudyRecord or None
        What the lock, the ledger and the audit say. None where there was no plan.
    source : str or None
        The file that `compare` or `moves` read.
    command : tuple of str
        The command that computes these findings again, as its arguments.
    standings : Standings or None
        The registered round robin, if the plan has one.
    trajectories : Trajectories or None
        From `moves`, and in the report of a study with move-level measures.
    factors, cells : dict
        Each factor's levels, and each arm's level of each factor. Empty without ``[factors]``.
    sweep : Sweep or None
        With `setting`: for each of its `arms`, the `chosen` setting, its held-out `score`, the
        `naive_score` and the `sensitivity`.
    tuning : TuningRecord or None
        The tuning `seeds`, and for each of the tuned `arms` its space, budget and trials.

    Examples
    --------
    >>> findings = evalkit.analyze("example")
    >>> list(findings), findings.arms
    (['H1', 'H2'], ('old', 'new'))
    >>> findings.to_frame()["metric"].tolist()
    ['final', 'area']
    """

    status: Status
    findings: tuple[Finding, ...]
    summaries: tuple[ArmSummary, ...] = ()
    correction: str = "holm"
    study: StudyRecord | None = None
    tuning: TuningRecord | None = None
    #: What the printed result ends with.
    next_step: Message | None = None
    #: What plug-ins add, by its key in the JSON. Each value has a method ``to_dict``.
    sections: Mapping[str, Any] = field(default_factory=dict)

    @property
    def standings(self) -> Any:
        return self.sections.get("arena")

    @property
    def trajectories(self) -> Any:
        return self.sections.get("trajectories")

    def suite(self, metric: str) -> SuiteStatistics:
        """Return the statistics of all arms side by side on one metric."""
        return SuiteStatistics(self, metric)

    def task_effects(self, id: str) -> pd.DataFrame:
        """Return a finding's difference on each of its tasks: task, estimate, low and high."""
        finding, rows = self[id], []
        comparison = as_tested(finding, self.tables[finding.metric])
        aggregate = "mean" if finding.aggregate == "median" else comparison.claim.aggregate
        over = "similar-items" if comparison.table.items else "these-tasks"
        claim = replace(comparison.claim, aggregate=aggregate, over=over, bounds=None)  # type: ignore[arg-type]
        for task in finding.tasks:
            table = comparison.table.select("task", [task])
            sample, _ = sample_of(replace(comparison, claim=claim), table, self.resampling.seed)
            rows.append((task, sample.estimate, *effect_of(sample, finding.alpha).interval[0]))
        return pd.DataFrame(rows, columns=["task", "estimate", "low", "high"])

    def with_summaries(self) -> "Findings":
        """Return these findings with each arm's mean and IQM."""
        rows = tuple(one for name in sorted(self.tables) for one in self.suite(name).summaries)
        return replace(self, summaries=rows)

    def __getitem__(self, id: str) -> Finding:
        """The finding with this id."""
        by_id = {finding.id: finding for finding in self.findings}
        if id not in by_id:
            raise KeyError(f"There is no finding {id!r}. The ids are {list(by_id)}.")
        return by_id[id]

    def __iter__(self) -> Iterator[str]:
        """The findings' ids, as a dict gives its keys."""
        return (finding.id for finding in self.findings)

    def __len__(self) -> int:
        return len(self.findings)

    def __bool__(self) -> bool:
        """True even with no finding, as there are still the data."""
        return True

    def to_frame(self) -> pd.DataFrame:
        """One row for each finding."""
        return pd.DataFrame([plain(finding) for finding in self.findings])

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints. An unbounded end is None."""
        document: dict[str, Any] = {
            "format": 1,
            "status": self.status,
            "findings": self.findings,
            "metrics": self.metrics,
            "summaries": self.summaries,
            "correction": self.correction,
            "notes": self.notes,
        }
        if self.study:
            document |= {key: getattr(self.study, key) for key in _STUDY_KEYS}
        document |= {key: section.to_dict() for key, section in self.sections.items()}
        if self.tuning:
            document["tuning"] = self.tuning.to_dict()
        if self.sweep:
            document["sweep"] = self.sweep.arms
        if self.factors:
            document |= {"factors": self.factors, "cells": self.cells}
        return plain(document)

    def _text(self) -> Iterator[Block | Printed]:
        yield Paragraph(phrases.authored(self.title), heading=True)
        if self.reading:
            yield Paragraph(self.reading)
        if not self.findings:
            yield Paragraph(message("report.nothing_tested"))
            if self.summaries:
                yield summaries_table(self, self.summaries)
            for name in (name for name, table in self.tables.items() if table.items):
                yield leaderboard_table(self, name, leaderboard(self, name))
        for status, group in by_status(self.findings).items():
            yield Paragraph(message(f"report.mark_{status}"), heading=True)
            yield from self._answers(group)
        yield from (Paragraph(words) for words, _ in history.attempts(self.findings, self.study))
        yield from sweep_tables.tables(self).values()
        yield from map(Paragraph, self.notes_to_print)
        if self.tuning:
            yield Paragraph(message("design.chosen_by_tuning"))
            lines = (*tuning.choices(self, self.tuning), *tuning.warnings(self.tuning))
            yield from (Paragraph(line, detail=True) for line in lines)
        if self.study:
            if self.study.deviations:
                yield Paragraph(message("report.section_deviations"), heading=True)
                yield from (Paragraph(each, detail=True) for each in self.study.deviations)
            if self.study.incidents:
                yield Paragraph(message("report.incidents_counted", n=len(self.study.incidents)))
            yield Paragraph(message("report.digest_is", digest=self.study.digest))
        yield from (each for each in self.sections.values() if isinstance(each, Printed))
        if self.next_step:
            yield Paragraph(self.next_step)

    def _answers(self, group: Sequence[Finding]) -> Iterator[Block]:
        """Yield the table, each answer with the notes that need action, and what all share."""
        # The status says all that a confirmatory finding's grounds do. Any doubt is also a note.
        reasons = [() if one.status == "confirmatory" else one.reasons for one in group]
        shared = wording.in_all(reasons)
        yield from (Paragraph(reason, detail=True) for reason in shared)
        caption = phrases.sentences(wording.required_level(group), wording.diverged(self))
        yield replace(findings_table(self, group), caption=caption)
        remarks = [
            [one for one in wording.remarks(each) if not one.is_background] for each in group
        ]
        common = wording.in_all(remarks) if len(group) > 1 else []
        scopes = [wording.holds(finding) for finding in group]
        scope = scopes[0] if len(group) > 1 and len({*map(str, scopes)}) == 1 else None
        for finding, why, own in zip(group, reasons, remarks, strict=True):
            yield Paragraph(wording.answer(self, finding, with_scope=not scope), lead=finding.id)
            details = [one for one in (*why, *own) if one not in (*shared, *common)]
            if finding.decision:
                decision = phrases.authored(finding.decision)
                details.append(message("report.decision", decision=decision))
            yield from (Paragraph(detail, detail=True) for detail in details)
        if for_all := [*filter(None, [scope]), *common]:
            yield Paragraph(message("report.of_each_finding", n=len(group)))
            yield from (Paragraph(remark, detail=True) for remark in for_all)
