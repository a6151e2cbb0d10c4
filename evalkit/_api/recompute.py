"""`recompute`: every figure again from the raw rows, with no torch and no checkpoints."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from evalkit._analysis.findings import Findings
from evalkit._errors import InputError
from evalkit._guard.archive import opened
from evalkit._guard.audit import audit
from evalkit._random import streams_digest
from evalkit._registry import Registry
from evalkit._runner.trainers import trainer_for
from evalkit._store.manifest import read_manifest
from evalkit._store.rows import own_rows
from evalkit._store.sealed import Damaged, read_limited
from evalkit._study.analyze import findings_for_report
from evalkit._text.printing import Printed
from evalkit._tolerance import TOLERANCE, differences

#: The digest of NumPy 2.0's random streams, which wrote every report that has no manifest.
_FIRST_STREAMS = "29b761ed"
_OTHER_STREAMS = (
    "This NumPy draws other random numbers than the one that wrote the report, so p-values and "
    "intervals were compared only to within their Monte Carlo error."
)
#: These keys of a finding are wording, or change as other studies are added.
_OF_THE_WORKSPACE = ("reasons", "attempt", "attempts", "error_over_attempts")
#: The fewest resamples behind any reported figure, and how many standard errors are allowed.
_RESAMPLES, _ERRORS = 2_000, 5


class CheckedLog(Protocol):
    """What `recompute` returns for a game log. The games provide it, as `RecomputedLog`."""

    ok: bool
    problems: Sequence[Any]
    standings: Any

    def to_dict(self) -> dict[str, Any]: ...


#: "games" checks one game log. "arena" describes what is wrong in a study's round robins.
_LOG_CHECKS: Registry[Callable[..., Any]] = Registry("log check", "log checks", {}, plug_ins=False)


@dataclass(frozen=True, repr=False)
class RecomputedStudy(Printed):
    findings: Findings
    #: The stored and reported figures that the raw rows do not give.
    differences: tuple[str, ...]
    #: The largest difference, relative or absolute, that counts as none.
    tolerance: float
    has_report: bool
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.differences

    def to_dict(self) -> dict[str, Any]:
        keys = ("ok", "differences", "tolerance", "has_report")
        return {
            **self.findings.to_dict(),
            **{key: getattr(self, key) for key in keys},
            "resampling": self.notes,
        }

    def _records(self) -> Any:
        return self.findings.to_dict()["findings"]

    def _text(self) -> str:
        verdict = f"{len(self.differences)} differ" if self.differences else "all agree"
        lines = [
            f"{self.findings}\n",
            f"Figures recomputed from the raw rows, to {self.tolerance:g}: {verdict}."
            + ("" if self.has_report else " There is no report yet to compare with."),
            *self.notes,
        ]
        return "\n".join(lines + [f"  {text}" for text in self.differences[:50]])


def recompute(
    source: str | Path,
    *,
    workspace: str | Path = ".",
    columns: Mapping[str, str] | None = None,
    game: str | None = None,
    tolerance: float = TOLERANCE,
) -> RecomputedStudy | CheckedLog:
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
    is_log = Path(source).suffix in (".parquet", ".csv", ".tsv", ".jsonl", ".pgn")
    if (file or is_log) and Path(source).suffix not in (".zip", ".toml"):
        return _LOG_CHECKS["games"](
            file or Path(source), columns=columns, game=game, tolerance=tolerance
        )
    if columns or game:
        raise InputError("--column and --game describe a game log, and this is a study.")
    with opened(Path(workspace), source) as (root, name):
        findings, notes = findings_for_report(audited := audit(root, name)), []
        study = audited.passed()
        found: list[str] = []
        for job in study.lock.jobs:
            if job.key in audited.tables and study.lock.run_series:
                rows, trainer = (
                    own_rows(audited.tables[job.key]),
                    trainer_for(study.lock.run_config(job)),
                )
                found += trainer.check_raw_rows(study, job, rows, tolerance)
        if study.plan.arena:
            found += _LOG_CHECKS["arena"](study, tolerance)
        if has_report := (reported := study.paths.report / "findings.json").exists():
            if resampled := _streams_changed(study.paths.report):
                notes.append(_OTHER_STREAMS)
            found += _against_report(reported, findings, tolerance, resampled)
    return RecomputedStudy(findings, tuple(found), tolerance, has_report, tuple(notes))


def _against_report(
    path: Path, findings: Findings, tolerance: float, resampled: bool
) -> Iterator[str]:
    """Describe how a report's findings.json differs from `findings`. If `resampled`, allow for
    Monte Carlo error.
    """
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
    again = _within_error(reported, again, len(registered)) if resampled else again
    yield from differences(reported, again, tolerance, "The report,")


def _streams_changed(report: Path) -> bool:
    """Whether this NumPy draws other random numbers than the one that wrote the report."""
    with suppress(Damaged):
        if manifest := read_manifest(report, str(report)):
            return manifest.random_streams != streams_digest()
    return streams_digest() != _FIRST_STREAMS


def _within_error(reported: Any, again: Any, family: int) -> Any:
    """Return `again`, with each figure that is within Monte Carlo error replaced by the reported
    one.
    """
    if isinstance(reported, list) and isinstance(again, list) and len(reported) == len(again):
        return [_within_error(*pair, family) for pair in zip(reported, again, strict=True)]
    if not (isinstance(reported, dict) and isinstance(again, dict)):
        return again
    kept = {key: _within_error(reported.get(key), value, family) for key, value in again.items()}
    near = {key for key in kept if _is_near(key, reported.get(key), kept[key], family)}
    # If the two p-values lie on either side of alpha, the verdict may differ too.
    if reported.get("p_adjusted") != kept.get("p_adjusted") and "p_adjusted" in near:
        alpha, sides = kept.get("alpha", 0), (reported["p_adjusted"], kept["p_adjusted"])
        near |= {"verdict", "decision"} if min(sides) <= alpha < max(sides) else set()
    return kept | {key: reported[key] for key in near & reported.keys()}


def _is_near(key: str, then: Any, now: Any, family: int) -> bool:
    """Whether two p-values or intervals differ by no more than resampling could explain."""
    with suppress(TypeError, ValueError):
        if key in ("p", "p_adjusted"):
            variance = max(then, now, 1 / _RESAMPLES) * (1 if key == "p" else max(family, 1))
            return abs(then - now) <= _ERRORS * math.sqrt(2 * variance / _RESAMPLES)
        if key.endswith("interval"):
            ends = [(a, b) for a, b in zip(then, now, strict=True) if a != b]
            width = now[1] - now[0] if None not in now else max(abs(end or 0) for end in now)
            return all(abs(a - b) <= width / 4 for a, b in ends)
    return False


def _figures(document: dict[str, Any]) -> dict[str, Any]:
    """Keep only the numbers and verdicts of a findings document, as wording may change between
    releases.
    """
    return {
        "status": document["status"],
        "tuning": {
            arm: {key: one[key] for key in ("chosen", "trials", "tried")}
            for arm, one in document.get("tuning", {"arms": {}})["arms"].items()
        },
        "round robin": document.get("arena"),
        "trajectories": _trajectory_figures(document.get("trajectories") or {}),
        **{one["id"]: {**one, **dict.fromkeys(_OF_THE_WORKSPACE)} for one in document["findings"]},
        **{f"{one['arm']} on {one['metric']}": one for one in document["summaries"]},
    }


def _trajectory_figures(trajectories: dict[str, Any]) -> dict[str, Any]:
    """Keep the figures that do not depend on the family of tests, which grows when a measure is
    installed.
    """
    return {
        ", ".join(one[key] for key in ("group", "opponent", "measure", "baseline")): {
            **{key: one[key] for key in ("n", "early", "mid", "final", "improved")},
            **{key: one["gain"][key] for key in ("estimate", "interval", "p") if one["gain"]},
        }
        for one in [*trajectories.get("changes", ()), *trajectories.get("sensitivity", ())]
    }
