"""The records that findings are made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from evalkit._display.printing import plain
from evalkit._text import Message, Text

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
        return plain(self) | {"players": plain(self.players.to_dict("records"))}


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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Scored:
    """Arms scored on metrics: the data that a finding rests on and is worded from."""

    #: In the plan's order; `labels` has the author's names for them, if any.
    arms: tuple[str, ...]
    labels: Mapping[str, Text] = field(default_factory=dict)
    metrics: Mapping[str, Metric]
    #: Columns arm, seed, task, metric, value: one number a run. The task is "" if there are none.
    #: Values are normalised where the tasks have reference scores.
    scores: pd.DataFrame
    #: Columns arm, seed, task, step, measure, value. Empty if the data have no steps.
    curves: pd.DataFrame
    step_unit: str = "steps"
