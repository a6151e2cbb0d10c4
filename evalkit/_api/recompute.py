"""`recompute`: every figure again from the raw rows, with no torch and no checkpoints."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from evalkit._analysis.study import arena_logs, report_findings
from evalkit._arena.standings.recompute import TOLERANCE, RecomputedLog, differences, recompute_log
from evalkit._display.printing import Printed
from evalkit._errors import InputError
from evalkit._findings.findings import Findings
from evalkit._games.registry import get_game
from evalkit._guard.archive import opened
from evalkit._guard.audit import Audit, audit
from evalkit._measures.measure import MEASURES, raw_file
from evalkit._store.receipts import deals_name
from evalkit._store.rows import own_rows
from evalkit._store.sealed import read_limited


@dataclass(frozen=True, repr=False)
class RecomputedStudy(Printed):
    findings: Findings
    #: The stored and reported figures that the raw rows do not give.
    differences: tuple[str, ...]
    #: Relative and absolute.
    tolerance: float
    has_report: bool

    @property
    def ok(self) -> bool:
        return not self.differences

    def to_dict(self) -> dict[str, Any]:
        keys = ("ok", "differences", "tolerance", "has_report")
        return {**self.findings.to_dict(), **{key: getattr(self, key) for key in keys}}

    def _records(self) -> Any:
        return self.findings.to_dict()["findings"]

    def _text(self) -> str:
        verdict = f"{len(self.differences)} differ" if self.differences else "all agree"
        lines = [
            f"{self.findings}\n",
            f"Figures recomputed from the raw rows, to {self.tolerance:g}: {verdict}."
            + ("" if self.has_report else " There is no report yet to compare with."),
        ]
        return "\n".join(lines + [f"  {text}" for text in self.differences[:50]])


def recompute(
    source: str | Path,
    *,
    workspace: str | Path = ".",
    columns: Mapping[str, str] | None = None,
    game: str | None = None,
    tolerance: float = TOLERANCE,
) -> RecomputedStudy | RecomputedLog:
    """Rebuild every figure from the raw rows, and list any that differ from those reported.

    Parameters
    ----------
    source
        A study's name, an archive from `export`, or a game log.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    columns
        For a game log from elsewhere: our name for a column, mapped to the log's.
    game
        For a game log from elsewhere: its game, so that its payoffs can be checked.
    tolerance
        The largest difference, relative or absolute, that counts as none.

    Returns
    -------
    RecomputedStudy or RecomputedLog
        Both have `ok`. A study's has its `findings` and the `differences`; a log's has `problems`.

    Examples
    --------
    >>> evalkit.recompute("example").differences
    ()
    """
    file = next((p for p in (Path(source), Path(workspace) / source) if p.is_file()), None)
    is_log = Path(source).suffix in (".parquet", ".csv", ".tsv", ".jsonl")
    if (file or is_log) and Path(source).suffix not in (".zip", ".toml"):
        return recompute_log(file or Path(source), columns=columns, game=game, tolerance=tolerance)
    if columns or game:
        raise InputError("--column and --game describe a game log, and this is a study.")
    with opened(Path(workspace), source) as (root, name):
        findings, audited = report_findings(name, workspace=root), audit(root, name)
        study = audited.passed()
        found = list(_against_raw_rows(audited, tolerance))
        for log in arena_logs(study):
            problems = recompute_log(log, tolerance=tolerance).problems
            found += (f"{study.paths.shown(log)}: {problem.message}" for problem in problems)
        if has_report := (reported := study.paths.report / "findings.json").exists():
            found += _against_report(reported, findings, tolerance)
    return RecomputedStudy(findings, tuple(found), tolerance, has_report)


def _against_raw_rows(audited: Audit, tolerance: float) -> Iterator[str]:
    """How the stored values differ from the raw rows that they were reduced from."""
    study = audited.passed()
    built_in = {key: series for key, series in study.plan.series.items() if series.built_in}
    measures = {key: MEASURES[series.measure]() for key, series in built_in.items()}
    for job in (job for job in study.lock.jobs if job.key in audited.tables):
        for step, key, value in own_rows(audited.tables[job.key]):
            if key not in measures or measures[key].exact:
                continue
            measure, series, game = measures[key], built_in[key], get_game(str(study.plan.game))
            name = raw_file(measure, step, series.settings, series.purpose)
            rows, place = pq.read_table(study.paths.run_file(job.key, name)), f"{job}, {key}"
            reduced = measure.reduce(rows, game, measure.settings.model_validate(series.settings))
            if math.isfinite(reduced) != (value is not None):
                yield f"{place}@{step}: {value} is stored, and the rows give {reduced}."
            elif value is not None:
                yield from differences(value, reduced, tolerance, f"{place}@{step}")
            if (deals := study.paths.run_file(job.key, deals_name(key))).exists():
                stored, again = pq.read_table(deals)["value"], measure.by_deal(rows, game)
                by_deal = [] if again is None else again.tolist()
                yield from differences(stored.to_pylist(), by_deal, tolerance, f"{place}, deal")


def _against_report(path: Path, findings: Findings, tolerance: float) -> Iterator[str]:
    try:
        reported, again = _figures(json.loads(read_limited(path))), _figures(findings.to_dict())
    except (ValueError, KeyError, TypeError):
        yield f"{path} cannot be read. Write it again with `evalkit report`."
        return
    # An exploration that was logged after the report was written is not in it, which is allowed.
    registered = set(findings.study.resolved["hypotheses"] if findings.study else ())
    yield from (
        f"The report leaves out {id}." for id in registered & again.keys() - reported.keys()
    )
    yield from (
        f"The report has {id}, and the data do not." for id in reported.keys() - again.keys()
    )
    yield from differences(reported, again, tolerance, "The report,")


def _figures(document: dict[str, Any]) -> dict[str, Any]:
    """Wording may change between releases; numbers and verdicts may not."""
    return {
        "status": document["status"],
        "round robin": document.get("arena"),
        "trajectories": _trajectory_figures(document.get("trajectories") or {}),
        **{one["id"]: {**one, "reasons": None} for one in document["findings"]},
        **{f"{one['arm']} on {one['metric']}": one for one in document["summaries"]},
    }


def _trajectory_figures(trajectories: dict[str, Any]) -> dict[str, Any]:
    """Without what depends on the family of tests, which grows when a measure is installed."""
    return {
        ", ".join(one[key] for key in ("group", "opponent", "measure", "baseline")): {
            **{key: one[key] for key in ("n", "early", "mid", "final", "improved")},
            **{key: one["gain"][key] for key in ("estimate", "interval", "p") if one["gain"]},
        }
        for one in [*trajectories.get("changes", ()), *trajectories.get("sensitivity", ())]
    }
