"""Several studies as one paper: one correction over them all, and the arms that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding, StudyRecord
from evalkit._stats.claims import Verdict
from evalkit._stats.one_arm import mean_interval
from evalkit._stats.verdicts import PValues, decide

_MARGIN_CLAIMS = ("equivalent", "non-inferior")


@dataclass(frozen=True, kw_only=True, eq=False)
class PaperStudy:
    """One of a paper's studies, with what only its audit knows."""

    findings: Findings
    record: StudyRecord
    #: How many confirmatory hypotheses it registered, those that it later changed included.
    family_size: int
    #: When its first run ended; empty if none did.
    first_outcome: str
    #: Whether an RFC 3161 token covers its registered plan. Its signer has not been checked.
    has_signed_token: bool
    #: By arm, a digest of all that makes its runs what they are, and how long it trains.
    fingerprints: Mapping[str, str]
    lengths: Mapping[str, tuple[int | None, str] | None]
    #: The processors and devices that its runs used.
    machines: Sequence[str]

    @property
    def name(self) -> str:
        return self.record.name

    def is_confirmed(self, arm: str, metric: str) -> bool:
        """Whether a confirmatory finding rests on this arm's scores on this metric."""
        return any(
            (one.status, one.metric) == ("confirmatory", metric) and arm in one.arms
            for one in self.findings.findings
        )

    def scores(self, arm: str, metric: str) -> pd.DataFrame:
        """Return an arm's scores as seeds × tasks."""
        rows = self.findings.scores
        rows = rows[(rows["arm"] == arm) & (rows["metric"] == metric)]
        return rows.astype({"task": str}).pivot(index="seed", columns="task", values="value")

    def arms(self, metric: str) -> list[str]:
        """Return the arms that have scores on a metric."""
        rows = self.findings.scores
        scored = set(rows.loc[rows["metric"] == metric, "arm"])
        return [arm for arm in self.findings.arms if arm in scored]


@dataclass(frozen=True)
class OverPaper:
    """A confirmatory finding under Holm's method over all of a paper's hypotheses."""

    study: PaperStudy
    finding: Finding
    p_adjusted: float
    verdict: Verdict

    def as_finding(self) -> Finding:
        """Return the finding with this p and verdict, and with the runs that they hold for.

        A difference in a bounded mean was shown for all runs only at its own study's level.
        """
        found = replace(self.finding, p_adjusted=self.p_adjusted, verdict=self.verdict)
        is_margin = found.verdict == (
            "supported" if found.direction in _MARGIN_CLAIMS else "negligible"
        )
        if found.bounded_interval and not is_margin:
            return replace(found, holds_for="observed-range")
        return found


def correct_over_paper(studies: Sequence[PaperStudy]) -> list[OverPaper]:
    """Apply Holm's method to the uncorrected p-values of every confirmatory finding.

    A registered hypothesis that is no longer confirmatory counts as p = 1. Each finding keeps its
    own level, and its verdict can only be lost: it never becomes another one.
    """
    members = [(s, f) for s in studies for f in s.findings.findings if f.status == "confirmatory"]
    if not members:
        return []
    alpha = max(finding.alpha for _, finding in members)
    tests = []
    for _, finding in members:
        # Testing p at a lower level is testing a p that is larger in proportion at `alpha`.
        own, margin, settled = (min(p * alpha / finding.alpha, 1.0) for p in finding.uncorrected)
        tests.append(PValues(own, "supported", margin, "negligible", partial(float, settled)))
    size = max(sum(study.family_size for study in studies), len(members))
    decided = decide(tests, alpha=alpha, correction="holm", family_size=size)
    corrected = []
    for (study, finding), (p, shown) in zip(members, decided, strict=True):
        is_equivalence = finding.direction == "equivalent"
        by_margin = finding.verdict == ("contradicted" if is_equivalence else "negligible")
        stands = shown == ("negligible" if by_margin else "supported")
        p = max(p * finding.alpha / alpha if p < 1 else p, finding.p_adjusted)
        corrected.append(
            OverPaper(study, finding, p, finding.verdict if stands else "inconclusive")
        )
    return corrected


@dataclass(frozen=True)
class Mean:
    """A mean over seeds, with the interval that holds for the observed range."""

    n: int
    estimate: float
    interval: tuple[float, float]

    @classmethod
    def of(cls, by_seed: pd.Series, alpha: float) -> "Mean":
        values = by_seed.dropna().to_numpy(np.float64)
        estimate, low, high = mean_interval(values[:, None], alpha)[:, 0].tolist()
        return cls(len(values), estimate, (low, high))


@dataclass(frozen=True, kw_only=True, eq=False)
class PoolRow:
    """One arm's scores in one study, or in all the studies that ran the very same arm."""

    #: For a pooled row, these are of the first study that has the arm.
    study: PaperStudy
    metric: str
    arm: str
    #: Seeds × tasks.
    scores: pd.DataFrame
    #: Whether its study was registered after another in the table had an outcome.
    is_later: bool = False
    is_exploratory: bool
    #: The studies that it pools; empty for one study's own row.
    pooled: Sequence[str] = ()


@dataclass(frozen=True)
class Pool:
    """The arms of studies that share an arm, on a metric that they define alike."""

    rows: Sequence[PoolRow]

    @property
    def alpha(self) -> float:
        return min(row.study.findings.resampling.alpha for row in self.rows)

    def mean(self, row: PoolRow) -> Mean:
        """Return the mean of a row, in which a seed's value is its mean over the row's tasks."""
        return Mean.of(row.scores.mean(axis=1), self.alpha)


def pools(studies: Sequence[PaperStudy]) -> Iterator[Pool]:
    """Yield a pool for each metric and each group of studies that shared arms connect."""
    by_definition: dict[object, dict[PaperStudy, str]] = {}
    for study in sorted(studies, key=lambda study: study.record.registered):
        for name, metric in study.findings.metrics.items():
            # A min–max scale is set by one study's own runs.
            if metric.scale != "minmax" and study.arms(name):
                settings = str(sorted(metric.summary_settings.items()))
                key = (study.record.game, metric.measure, metric.summary, settings, metric.scale)
                by_definition.setdefault(key, {}).setdefault(study, name)
    for metrics in by_definition.values():
        for group in _connected(metrics):
            if len(group) > 1:
                yield Pool(list(_rows({study: metrics[study] for study in group})))


def _connected(metrics: Mapping[PaperStudy, str]) -> list[list[PaperStudy]]:
    """Group studies that share an arm's name or fingerprint, and agree on tasks' references."""

    def share(one: PaperStudy, other: PaperStudy) -> bool:
        ours, theirs = ({*s.fingerprints, *s.fingerprints.values()} for s in (one, other))
        return not ours.isdisjoint(theirs)

    def agree(one: PaperStudy, other: PaperStudy) -> bool:
        ours, theirs = (s.findings.metrics[metrics[s]].references for s in (one, other))
        return all(ours[task] == theirs[task] for task in ours.keys() & theirs.keys())

    groups: list[set[PaperStudy]] = []
    for study in metrics:
        own = {study}
        for group in list(groups):
            is_linked = any(share(study, other) for other in group)
            if is_linked and all(agree(one, other) for one in own for other in group):
                own |= group
                groups.remove(group)
        groups.append(own)
    return [[study for study in metrics if study in group] for group in groups]


def _rows(metrics: Mapping[PaperStudy, str]) -> Iterator[PoolRow]:
    """Yield each arm's rows together, and after them their pool if there are several."""
    alike: dict[str, list[PoolRow]] = {}
    for study, metric in metrics.items():
        is_later = any("" < other.first_outcome < study.record.registered for other in metrics)
        for arm in study.arms(metric):
            row = PoolRow(
                study=study,
                metric=metric,
                arm=arm,
                scores=study.scores(arm, metric),
                is_later=is_later,
                is_exploratory=not study.is_confirmed(arm, metric),
            )
            alike.setdefault(study.fingerprints[arm], []).append(row)
    for rows in alike.values():
        yield from rows
        if len(names := list(dict.fromkeys(row.study.name for row in rows))) > 1:
            scores = pd.concat([row.scores for row in rows])
            yield PoolRow(
                study=rows[0].study,
                metric=rows[0].metric,
                arm=rows[0].arm,
                # A seed that two studies ran is one run, not two.
                scores=scores[~scores.index.duplicated()],
                is_exploratory=True,
                pooled=names,
            )
