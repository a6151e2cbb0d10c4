"""What `analyze`, `explore` and `compare` find, and all that a report is made from."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from evalkit._text import Message, Text

if TYPE_CHECKING:
    from evalkit._arena.standings.standings import Standings

Status = Literal["confirmatory", "exploratory"]
Verdict = Literal["supported", "contradicted", "negligible", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One hypothesis, tested. The estimate is treatment minus control, or minus `value`."""

    id: str
    status: Status
    metric: str
    treatment: str
    control: str | None
    #: Seeds, or deals where `unit` says so. Unpaired, the treatment's.
    n: int
    estimate: float
    #: At level 1 − alpha, not adjusted for the other hypotheses. An end may be infinite.
    interval: tuple[float, float]
    p: float
    p_adjusted: float
    verdict: Verdict

    #: "different", "higher", "lower", "equivalent" or "non-inferior".
    direction: str
    #: "sign-flip", "permutation", "paired-t" or "welch-t".
    test: str
    alpha: float
    #: How `interval` was made, such as "sign-flip", "t" or "percentile".
    interval_method: str
    #: The percentile bootstrap's interval, for comparison with published work.
    bootstrap_interval: tuple[float, float]
    #: Each side's own aggregate.
    treatment_estimate: float
    control_estimate: float
    n_control: int
    paired: bool = True
    one_sided: bool = False
    unit: Literal["seed", "deal", "player"] = "seed"
    value: float | None = None
    smallest_effect: float | None = None
    #: The standardised difference; None where there is no spread.
    effect_size: float | None = None
    aggregate: str = "mean"
    tasks: tuple[str, ...] = ()
    #: The seeds that it rests on, if not all.
    seeds: tuple[int, ...] = ()
    #: The hypothesis in the author's words, and what the plan tied to this verdict.
    statement: Text | None = None
    decision: Text | None = None
    #: Above 1, earlier confirmatory studies in the workspace asked the same question.
    attempt: int = 1
    #: Why it has its status.
    reasons: tuple[Message, ...] = ()
    #: What a reader must know besides: too few seeds, a diverged run, a weak opponent.
    notes: tuple[Message, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Metric:
    """What a metric's numbers mean."""

    name: str
    #: Its rows in `Findings.curves`.
    measure: str
    #: "final", "auc", "last", "at", "best" or "steps-to", and the keys that go with it.
    summary: str = "final"
    summary_settings: Mapping[str, Any] = field(default_factory=dict)
    units: str = ""
    better: Literal["higher", "lower"] | None = None
    label: Text | None = None
    opponent: str | None = None
    #: Of a move-level measure: "all", "early", "mid", "final", "gain" or "drift".
    phase: str | None = None


@dataclass(frozen=True, kw_only=True)
class ArmSummary:
    """One arm on one metric: the mean, and the IQM with its stratified bootstrap interval."""

    metric: str
    arm: str
    n: int
    mean: float
    iqm: float
    interval: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Change:
    """One move-level measure of the players of one group against one opponent."""

    group: str
    opponent: str
    measure: str
    baseline: str
    better: Literal["higher", "lower"]
    #: The players who have both an Early and a Final value, and their means.
    n: int
    early: float
    mid: float
    final: float
    #: How many of them were better in Final than in Early.
    improved: int
    #: Final minus Early, tested; None with fewer than two players.
    gain: Finding | None
    #: "holds", "drifts back", "mid only", "declines" or "not shown".
    course: str


@dataclass(frozen=True, kw_only=True)
class Trap:
    """A decision at which the greedy move was substantially worse, and was not avoided."""

    group: str
    opponent: str
    player: str
    game: int
    turn: int
    position: str
    #: The greedy, the played and the best.
    moves: tuple[str, ...]
    values: tuple[float, ...]
    #: Of the search; None where the values are exact.
    depth: int | None
    #: For drawing the board.
    state: Any = field(repr=False, compare=False)


@dataclass(frozen=True, kw_only=True, eq=False)
class Trajectories:
    """Move-level measures over each player's games in order. Always exploratory."""

    game: str
    window: int
    baseline: str
    depth: int
    margin: float
    alpha: float
    #: By measure.
    units: Mapping[str, str]
    changes: tuple[Change, ...]
    #: The measures that depend on the baseline, with each baseline and each opponent.
    sensitivity: tuple[Change, ...]
    traps: tuple[Trap, ...]
    #: These three begin with the columns group, opponent and player. One row for each measure,
    #: with the columns games, measure, all, early, mid and final.
    players: pd.DataFrame = field(repr=False)
    #: One row for each measure and five-game bin: measure, games (played by its end) and value.
    bins: pd.DataFrame = field(repr=False)
    #: One row for each decision: its values, the depth, and a column for each measure.
    moves: pd.DataFrame = field(repr=False)
    notes: tuple[Message, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """All but `bins` and `moves`."""
        return _plain(self) | {"players": _plain(self.players.to_dict("records"))}


@dataclass(frozen=True)
class Moment:
    """A line of the study's timeline."""

    #: ISO 8601, UTC.
    time: str
    what: Message


@dataclass(frozen=True, kw_only=True)
class EarlierStudy:
    """A study in the workspace that asked one of the same questions before."""

    name: str
    kind: str
    #: "registered", "running", "finished", "failed" or "abandoned".
    state: str
    digest: str
    registered: str


@dataclass(frozen=True, kw_only=True)
class StudyRecord:
    """What the lock, the ledger and the audit say about a study."""

    name: str
    #: "confirmatory", "pilot" or "exploratory".
    kind: str
    game: str | None
    digest: str
    ledger_head: str
    registered: str
    #: The plan as written, as TOML without its comments, and with every default filled in.
    plan: str
    resolved: Mapping[str, Any]
    seeds: tuple[int, ...]
    #: "drawn", "chosen" (by the author) or "time-stamp" (derived from the signed token).
    seed_origin: str
    runs: int
    #: Summed over the runs.
    seconds: float
    versions: Mapping[str, str]
    git_commit: str | None = None
    git_dirty: bool | None = None
    scope: Text | None = None
    notes: Text | None = None
    #: Amendments, retried and diverged runs, early stopping; empty if all went to plan.
    deviations: tuple[Message, ...] = ()
    timeline: tuple[Moment, ...] = ()
    earlier: tuple[EarlierStudy, ...] = ()
    not_checked: tuple[Message, ...] = ()


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """Tested hypotheses, with the data that they rest on."""

    #: "confirmatory" if any finding is. Each finding has its own status.
    status: Status
    findings: tuple[Finding, ...]
    title: Text
    #: In the plan's order; `labels` has the author's names for them, if any.
    arms: tuple[str, ...]
    labels: Mapping[str, Text] = field(default_factory=dict)
    metrics: Mapping[str, Metric]
    #: Columns arm, seed, task, metric, value: one number a run. The task is "" if there are none.
    #: Values are normalised where the tasks have reference scores.
    scores: pd.DataFrame
    #: Columns arm, seed, task, step, measure, value. Empty if the data have no steps.
    curves: pd.DataFrame
    summaries: tuple[ArmSummary, ...] = ()
    step_unit: str = "steps"
    #: "holm", "benjamini-hochberg" or "none".
    correction: str = "holm"
    notes: tuple[Message, ...] = ()
    #: None from `compare`, which has a `source` file in its place.
    study: StudyRecord | None = None
    source: str | None = None
    #: The command that computes these findings again, as its arguments.
    command: tuple[str, ...] = ()
    #: The registered round robin, if the plan has one.
    standings: "Standings | None" = None
    #: From `moves`, and in the report of a study with move-level measures.
    trajectories: Trajectories | None = None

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
        return pd.DataFrame([_plain(finding) for finding in self.findings])

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints. An unbounded end is None."""
        document = {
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
        if self.standings:
            document["arena"] = self.standings.to_dict()
        if self.trajectories:
            document["trajectories"] = self.trajectories.to_dict()
        return _plain(document)

    def __repr__(self) -> str:
        from evalkit._findings.display import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from evalkit._findings.display import as_html

        return as_html(self)


_STUDY_KEYS = ("name", "digest", "ledger_head", "deviations", "earlier")


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return str(value)
    if is_dataclass(value):
        return {part.name: _plain(getattr(value, part.name)) for part in fields(value) if part.repr}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value
