"""The records that findings are made of."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from evalkit._analysis.contrasts import LinearContrast
from evalkit._stats.claims import HoldsFor, Verdict
from evalkit._text import Message, Text

Status = Literal["confirmatory", "exploratory"]
Obstacle = Literal[
    "too-few-seeds",
    "too-few-tasks",
    "worst",
    "censored",
    "bounds",
    "rare-runs",
    "no-variation",
    "diverged",
]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One hypothesis, tested.

    Attributes
    ----------
    id : str
        The hypothesis's name in the plan.
    status : {"confirmatory", "exploratory"}
        Confirmatory if it was registered before its runs, and tested as registered.
    metric, treatment, control : str
        What was compared. `control` is None where the treatment is compared with `value`.
    contrast : LinearContrast or None
        Of a contrast or an effect: the arms' `weights`, and the factors of the `effect`. The
        treatment and the control are then its positive and its negative side.
    n, n_control : int
        How many units the treatment and the control have.
    estimate : float
        Treatment minus control, or minus `value`.
    interval : tuple of float
        At level 1 − `alpha`, not adjusted for the other hypotheses. An end may be infinite.
        A study that looks after every seed, or was extended, has adjusted intervals, and max-T
        gives simultaneous ones.
    p, p_adjusted : float
        Before and after the correction for the other hypotheses.
    verdict : {"supported", "contradicted", "negligible", "inconclusive"}
        What the corrected test allows one to say.
    holds_for : {"all-runs", "observed-range"}
        What the verdict and the interval are about: the plain quantity, or the one in which any
        score beyond the lowest or the highest seen counts as that lowest or highest.
    unseen_share : float or None
        For the observed range: the largest plausible share of seeds that do worse than all these.
    agents : int or None
        For an IQM or a probability: the separately trained agents of the smaller arm.
    over : {"these-tasks", "similar-tasks", "similar-items"}
        What the verdict and the interval cover.
    scopes : dict or None
        With several tasks: the intervals for "these-tasks" and "similar-tasks", and the range in
        which the effect on one "new-task" lies with the chance `new_task_chance`.
    items, clusters : int or None
        For an evaluation on items: how many there are, and how many sources they came from.
    standard_error : float or None
        For a scope beyond these tasks: that of the estimate, over tasks or items and seeds.
    direction : str
        The claim: "different", "higher", "lower", "equivalent" or "non-inferior".
    test : str
        Such as "robust", "sign-flip", "permutation", "paired-t", "welch-t" or "bounded".
    sign_flip_p : float or None
        For the robust test of paired seeds: the p of its sign-flip test alone, uncorrected.
    bounded_interval : tuple of float or None
        For the robust test of a mean with `bounds`: the interval that holds for all runs.
    alpha : float
        The level that it was tested at.
    interval_method : str
        How `interval` was made, such as "robust", "sign-flip", "t" or "percentile".
    interval_is_adjusted : bool
        Whether `interval` allows for the other hypotheses.
    bootstrap_interval : tuple of float
        The percentile bootstrap's interval, for comparison with published work.
    treatment_estimate, control_estimate : float
        Each side's own aggregate.
    paired, one_sided : bool
        Whether the arms are paired by seed, and whether all of `alpha` is spent on one side.
    unit : {"seed", "deal", "player"}
        What counts as one observation.
    value, smallest_effect : float or None
        The number that stands in place of a control, and the least difference that would matter.
    effect_size : float or None
        The standardised difference; None where there is no spread.
    aggregate : str
        How each arm's scores are combined, such as "mean" or "iqm".
    tasks, seeds : tuple
        The tasks that it rests on, and the seeds if they are not all of the study's.
    statement, decision : str, dict by language, or None
        The hypothesis in the author's words, and the action that the plan tied to this verdict.
    attempt : int
        Above 1 if other confirmatory studies of the same question had their first outcome sooner.
    attempts, error_over_attempts : int, float or None
        How many attempts the workspace holds, later ones included, and the chance that at least
        one of them gives a false positive. The second is None outside a study.
    better : {"higher", "lower"} or None
        Which way the estimate is good, if that is known.
    bounds : tuple of float or None
        The lowest and the highest score that an arm can have on one seed, if they were given.
    obstacle : str or None
        Why the verdict had to be "inconclusive": "too-few-seeds", "too-few-tasks", "rare-runs",
        "no-variation", "diverged", "worst", "censored" or "bounds". The manual explains each.
    diverged : int
        How many of the runs that it rests on diverged.
    without_diverged : tuple of float or None
        Where diverged runs count as the study's worst score: the estimate and its interval's ends
        if their seeds are left out instead.
    as_worst : tuple of float or None
        Where spares replaced diverged runs: the estimate and its interval's ends if those runs
        count as the worst value instead.
    reasons, notes : tuple
        Why it has its status, and what else a reader must know, such as that a run diverged.
        `str` gives each in English.

    Examples
    --------
    >>> finding = evalkit.analyze("example")["H1"]
    >>> finding.status, finding.treatment, finding.control, finding.verdict
    ('confirmatory', 'new', 'old', 'supported')
    >>> finding.interval[0] < finding.estimate < finding.interval[1]
    True
    """

    id: str
    status: Status
    metric: str
    treatment: str
    control: str | None
    n: int
    estimate: float
    interval: tuple[float, float]
    p: float
    p_adjusted: float
    verdict: Verdict
    holds_for: HoldsFor

    direction: str
    test: str
    alpha: float
    interval_method: str
    bootstrap_interval: tuple[float, float]
    treatment_estimate: float
    control_estimate: float
    n_control: int
    paired: bool = True
    one_sided: bool = False
    unit: Literal["seed", "deal", "player"] = "seed"
    value: float | None = None
    smallest_effect: float | None = None
    effect_size: float | None = None
    aggregate: str = "mean"
    tasks: tuple[str, ...] = ()
    seeds: tuple[int, ...] = ()
    statement: Text | None = None
    decision: Text | None = None
    attempt: int = 1
    attempts: int = 1
    error_over_attempts: float | None = None
    better: Literal["higher", "lower"] | None = None
    bounds: tuple[float, float] | None = None
    obstacle: Obstacle | None = None
    as_worst: tuple[float, float, float] | None = None
    reasons: tuple[Message, ...] = ()
    notes: tuple[Message, ...] = ()
    contrast: LinearContrast | None = None
    interval_is_adjusted: bool = False
    unseen_share: float | None = None
    agents: int | None = None
    sign_flip_p: float | None = None
    bounded_interval: tuple[float, float] | None = None
    over: str = "these-tasks"
    scopes: Mapping[str, tuple[float, float]] | None = None
    new_task_chance: float | None = None
    items: int | None = None
    clusters: int | None = None
    standard_error: float | None = None
    diverged: int = 0
    without_diverged: tuple[float, float, float] | None = None
    #: Those of `notes` that say whether the arms were tuned alike.
    fairness: tuple[Message, ...] = field(default=(), repr=False)
    #: What a correction over another family needs: the uncorrected p of the claim, that of the test
    #: against the smallest effect, and the level at which neither can give a wrong verdict.
    uncorrected: tuple[float, ...] = field(default=(1.0, 1.0, 1.0), repr=False)

    @property
    def arms(self) -> list[str]:
        """The arms that it rests on."""
        named = (arm for arm in (self.treatment, self.control) if arm is not None)
        return list(self.contrast.weights if self.contrast else named)


@dataclass(frozen=True, kw_only=True)
class ArmSummary:
    """One arm on one metric: the mean, and the IQM with its interval."""

    metric: str
    arm: str
    n: int
    mean: float
    iqm: float
    interval: tuple[float, float]
    interval_method: str
    holds_for: HoldsFor


@dataclass(frozen=True)
class Moment:
    """A line of the study's timeline."""

    #: ISO 8601, UTC.
    time: str
    what: Message


@dataclass(frozen=True, kw_only=True)
class EarlierStudy:
    """A study on the same measure whose outcomes came first, or the one that this follows."""

    name: str
    kind: str
    #: "registered", "running", "finished", "failed" or "abandoned".
    state: str
    digest: str
    registered: str


@dataclass(frozen=True, kw_only=True)
class RelatedStudy:
    """Another study of the workspace on one of the same measures."""

    name: str
    kind: str
    #: One of the states of an `EarlierStudy`, or "lost".
    state: str
    digest: str | None = None
    #: When its first outcome could be seen; None if it has none.
    seen: str | None = None
    #: How this study's plan and code differ from that one's.
    differences: tuple[str, ...] = ()
    #: Its verdicts on those measures.
    outcomes: tuple[Message, ...] = ()
    #: The author's reason why it is no attempt at the same question.
    other_question: Message | None = None
    #: The whole record, in a few sentences.
    words: Message
    #: The sentences for a terminal, which counts the differences and does not list them.
    brief: tuple[Message, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class EarlierSearch:
    """The tuning, in an earlier study, that chose an arm's settings."""

    study: str
    trials: int
    runs: int


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Every run that a study began, by what became of it, and the time that they took together."""

    analysed: int
    tuning: int = 0
    #: Replaced by a spare seed or by an amendment, or never finished.
    unused: int = 0
    seconds: float

    @property
    def runs(self) -> int:
        return self.analysed + self.tuning + self.unused

    @classmethod
    def total(cls, costs: Sequence["Cost"]) -> "Cost":
        names = (part.name for part in fields(cls))
        return cls(**{name: sum(getattr(cost, name) for cost in costs) for name in names})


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
    #: How many of them were "drawn" at registration, "chosen" by the author, derived from a
    #: "time-stamp", or drawn at an "amendment" or an "extension".
    seed_origins: Mapping[str, int]
    cost: Cost
    versions: Mapping[str, str]
    git_commit: str | None = None
    git_dirty: bool | None = None
    #: The hypothesis that answers the title.
    primary: str | None = None
    scope: Text | None = None
    notes: Text | None = None
    #: One message for each amendment and each lost record, and the same without the changed values.
    deviations: tuple[Message, ...] = ()
    brief_deviations: tuple[Message, ...] = ()
    #: What the plan provided for: diverged and retried runs, an extension, an early stop.
    incidents: tuple[Message, ...] = ()
    #: What its stopping rule allowed, and where it stopped. Empty for a fixed number of seeds.
    stopping: tuple[Message, ...] = ()
    #: For each hypothesis, the confirmatory studies that asked its question before, earliest first.
    earlier_attempts: Mapping[str, Sequence[str]] = field(default_factory=dict)
    #: By arm, for those that this study did not tune itself.
    earlier_searches: Mapping[str, EarlierSearch] = field(default_factory=dict)
    timeline: tuple[Moment, ...] = ()
    earlier: tuple[EarlierStudy, ...] = ()
    #: In the order of their first outcomes.
    related: tuple[RelatedStudy, ...] = ()
    not_checked: tuple[Message, ...] = ()
