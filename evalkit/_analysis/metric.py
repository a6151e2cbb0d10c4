"""What a metric means: how a run becomes one number, on what scale, and which way is good.

Plans import this, so it stays light.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from statistics import fmean
from typing import Any

from evalkit._errors import InputError
from evalkit._stats.claims import Better, Claim
from evalkit._text import Message, Text

#: By task, the logged scores that count as 0 and as 1.
References = Mapping[str, tuple[float, float]]

#: The names of measures of which less is usually better, and of which more is.
_COSTS = re.compile(
    r"loss|error|err(?![a-z])|regret|exploitab|nash_?conv|cost|perplexity|latency|violation"
    r"|(?<![a-z])(r?mse|mae|nll|ppl|wer|fid)(?![a-z])"
)
_GAINS = re.compile(
    r"return|reward|score|success|accura|payoff|correct|solved|perform|normali[sz]ed|exact_?match"
    r"|(?<![a-z])((ep)?(ret|rew)|acc|wins?|winrate|elo|hns|f1|bleu|auc|pass)(?![a-z])"
    r"|^(values?|result|ys|mean)$"
    r"|^(match|includes|pattern|answer|exact|choice|math|model_graded_\w+)$"  # Inspect's scorers
)

#: The setting that each summary needs.
SUMMARY_SETTINGS = {"last": "k", "at": "step", "steps-to": "threshold", "best": "chosen_on"}


def suggested_better(measure: str) -> Better | None:
    """Return which way a measure's name suggests is better, if it suggests anything."""
    name = measure.lower()
    if _COSTS.search(name):
        return "lower"
    return "higher" if _GAINS.search(name) else None


@dataclass(frozen=True, kw_only=True)
class Metric:
    """The one model of a metric, whether it came from a plan or from a call's arguments."""

    name: str
    #: The name of its rows in the curves.
    measure: str
    #: "final", "auc", "last", "at", "best" or "steps-to", and the setting that goes with it.
    summary: str = "final"
    summary_settings: Mapping[str, Any] = field(default_factory=dict)
    units: str = ""
    #: Which way its curves are good, after any scaling. `score_better` is that of its scores.
    better: Better | None = None
    #: Which way the measure ``chosen_on`` is good, as logged. By default, the same as this one.
    chosen_better: Better | None = field(default=None, repr=False)
    label: Text | None = None
    opponent: str | None = None
    #: The part of a series that a move-level measure covers, such as "early" or "gain".
    phase: str | None = None
    #: What its scores are normalised by: "references", "minmax" or "atari".
    scale: str | None = None
    #: Those that its curves are scaled by.
    references: References = field(default_factory=dict, repr=False)
    #: Printed under its results, where no finding on it carries them.
    cautions: tuple[Message, ...] = ()
    #: The lowest and the highest possible score, as logged.
    bounds: tuple[float, float] | None = field(default=None, repr=False)
    #: The score that a diverged run counts as. Plans give it after scaling, and calls as logged.
    worst: float | None = field(default=None, repr=False)
    worst_is_scaled: bool = field(default=False, repr=False)
    #: Whether the user has stated that the tasks' logged scores are on one scale.
    shares_scale: bool = field(default=False, repr=False)
    #: Whether its curves are shares, such as a win rate, which are written as percentages.
    is_share: bool = field(default=False, repr=False)
    #: For scores on items: how an item's repeats are reduced, such as "mean" or "pass@2".
    repeats: str | None = None

    @property
    def counts_steps(self) -> bool:
        """Whether its scores are steps to a threshold, which no reference scales."""
        return self.summary == "steps-to"

    @property
    def score_better(self) -> Better | None:
        """Which way a run's one number is good. Fewer steps to a threshold always are."""
        return "lower" if self.counts_steps else self.better

    @property
    def assumed_better(self) -> Better:
        """`score_better`, or else what the measure's name suggests. No verdict rests on it."""
        suggested = suggested_better(self.measure) if self.scale in (None, "minmax") else None
        return self.score_better or suggested or "higher"

    @property
    def has_direction(self) -> bool:
        """Whether anything says which way is better: `better`, references, or the name."""
        has_references = self.scale not in (None, "minmax")
        return bool(self.score_better or has_references or suggested_better(self.measure))

    @property
    def choice_is_doubtful(self) -> bool:
        """Whether the measure that picks the best checkpoint may be good the other way round."""
        if self.summary != "best" or self.chosen_better or not self.better:
            return False
        suggested = suggested_better(self.summary_settings.get("chosen_on", ""))
        as_logged = "lower" if self.is_reversed else self.better
        return suggested != as_logged and bool(suggested or suggested_better(self.measure))

    @property
    def is_reversed(self) -> bool:
        """Whether some task's references turn its scores round."""
        return any(low > high for low, high in self.references.values())

    def validate(self, references: References) -> tuple[str, str] | None:
        """Return the key that contradicts itself or these references, and why, or else None."""
        if self.bounds is not None and not self.bounds[0] < self.bounds[1]:
            return "bounds", "bounds are the lowest and the highest possible score, in that order."
        turned = [task for task, (low, high) in references.items() if low > high]
        everywhere = len(turned) == len(references)
        if turned and self.better == ("higher" if everywhere else "lower"):
            task = turned[0] if everywhere else min(references.keys() - set(turned))
            return "better", (
                f'better is "{self.better}", but the reference scores of the task "{task}" say the '
                "opposite: low counts as 0 and high, the good one, as 1. better is about the "
                "scores as logged. Correct it, or swap that task's two reference scores."
            )
        return None

    def scaled_by(self, references: References, scale: str | None) -> "Metric":
        """Return the metric of the normalised scores. They have no units."""
        if scale is None:
            return self
        scaled = replace(self, scale=scale, references=references, units="", is_share=False)
        return replace(scaled, better="higher") if scaled.is_reversed else scaled

    def scaled(self, logged: float, task: str) -> float:
        """Convert a logged value to the scale of the scores."""
        if self.counts_steps or task not in self.references:
            return logged
        low, high = self.references[task]
        return (logged - low) / (high - low)

    def limits(self, task: str) -> tuple[float, float]:
        """Return the lowest and the highest score that a run on this task can have."""
        assert self.bounds is not None
        low, high = sorted(self.scaled(end, task) for end in self.bounds)
        return low, high

    def claim(self, tasks: Sequence[str], total: float = 1.0, **keys: Any) -> Claim:
        """Make a claim about the scores on these tasks. A contrast's sides each weigh `total`."""
        keys.setdefault("agents_per_seed", len(tasks))
        if self.repeats and keys.get("over") != "similar-tasks":
            keys["over"] = "similar-items"
        claim = Claim(**keys, better=self.score_better)
        # A scale that the scores themselves set has no limits that were known beforehand.
        if self.bounds is None or (self.scale == "minmax" and claim.method.robust):
            return claim
        low, high = self.mean_limits(tasks)
        if claim.over != "these-tasks":
            ends = [end for task in tasks for end in self.limits(task)]
            low, high = min(ends), max(ends)
        return replace(claim, bounds=(total * low, total * high))

    def mean_limits(self, tasks: Iterable[str]) -> tuple[float, float]:
        """Return the lowest and the highest mean over these tasks that a seed can have."""
        low, high = map(fmean, zip(*map(self.limits, tasks), strict=True))
        return low, high

    @property
    def has_common_scale(self) -> bool:
        """Whether its tasks' scores are known to be comparable, so that they can be pooled."""
        return bool(self.scale or self.bounds or self.counts_steps or self.shares_scale)


def checked_bounds(bounds: Any) -> tuple[float, float] | None:
    """Validate a caller's `bounds`."""
    if bounds is None:
        return None
    ends = list(bounds) if isinstance(bounds, Iterable) else []
    if len(ends) != 2 or not all(isinstance(x, Real) and math.isfinite(x) for x in ends):
        raise InputError(f"bounds is {bounds!r}. Give two finite numbers, such as (0, 500).")
    if not ends[0] < ends[1]:
        raise InputError("bounds are the lowest and the highest possible score, in that order.")
    return float(ends[0]), float(ends[1])


def checked_reduction(repeats: str) -> str:
    """Validate the name of a way to reduce an item's repeats."""
    if not re.fullmatch(r"mean|pass[@^][1-9]\d*", str(repeats)):
        raise InputError(f'repeats is "{repeats}". Give "mean", or one like "pass@2" or "pass^4".')
    return repeats
