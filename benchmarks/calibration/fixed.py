"""Studies of a fixed size, analysed by the code behind findings and benchmark tables."""

from collections.abc import Sequence

import numpy as np

from benchmarks.calibration import populations, truth
from benchmarks.calibration.simulation import ALPHA, Study
from evalkit._stats import aggregates, suite
from evalkit._stats.claims import Aggregate, Claim, Direction
from evalkit._stats.curves import simultaneous_band
from evalkit._stats.effects import Effect, Sample
from evalkit._stats.ranks import all_pairs
from evalkit._stats.verdicts import p_values

#: The standard deviation of the steady control, as a share of the treatment's.
STEADY = 0.1


def draw(
    rng: np.random.Generator, arms: Sequence[np.ndarray], runs: Sequence[int], *, paired: bool
) -> list[np.ndarray]:
    """Draw so many seeds of each arm, with replacement. Paired arms get the same seeds."""
    shared = rng.integers(len(arms[0]), size=max(runs))
    return [
        arm[shared[:n] if paired else rng.integers(len(arm), size=n)]
        for arm, n in zip(arms, runs, strict=True)
    ]


def with_gaps(scores: np.ndarray) -> np.ndarray:
    """Give the first of five tasks all the runs, the next two 70%, and the others 40%."""
    kept = np.maximum(np.ceil(len(scores) * np.array([1, 0.7, 0.7, 0.4, 0.4])), 2)
    return np.where(np.arange(len(scores))[:, None] < kept, scores, np.nan)


def difference(
    shape: str,
    runs: int,
    *,
    test: str = "robust",
    aggregate: Aggregate = "mean",
    tasks: int = 1,
    spread: float = STEADY,
    control_runs: int = 0,
    gaps: bool = False,
) -> Study:
    """An arm against a normal control that ties with it. With no `spread`, that is a value.

    The test errs if it rejects the true value of what the finding claims. It is `misread` if it
    rejects the plain quantity.
    """
    claim = Claim(direction="different", test=test, aggregate=aggregate, agents_per_seed=tasks)
    treatment = populations.arm(shape, tasks)
    arms = treatment, populations.steady(treatment, spread, aggregate)

    def study(rng: np.random.Generator, seed: int) -> dict[str, float]:
        seen = draw(rng, arms, (runs, control_runs or runs), paired=claim.paired)
        seen = [with_gaps(scores) if gaps else scores for scores in seen]
        control = seen[1] if spread else float(arms[1][0, 0])
        effect, claimed = Effect(Sample(claim, seen[0], control, seed), ALPHA), 0.0
        if not effect.resists_rare_runs:
            claimed = truth.of_difference(
                aggregate, arms, seen, "observed-range", paired=claim.paired
            )
        found = {
            "errs": effect.tails(claimed).two_sided <= ALPHA,
            "misses": truth.misses(effect.interval[0], claimed),
        }
        if aggregate == "mean":
            found["misread"] = effect.tails(0.0).two_sided <= ALPHA
        return found

    return study


def verdict(
    shape: str, runs: int, *, test: str, aggregate: Aggregate = "mean", effect: float = 0.0
) -> Study:
    """Two arms of one shape, `effect` standard deviations apart: of the difference, if paired."""
    claim = Claim(direction="different", test=test, aggregate=aggregate)
    shift = effect * (2**0.5 if claim.paired else 1)
    arms = populations.arm(shape) + shift, populations.arm(shape)

    def study(rng: np.random.Generator, seed: int) -> dict[str, float]:
        ours, theirs = draw(rng, arms, (runs, runs), paired=False)
        p = p_values(claim, Effect(Sample(claim, ours, theirs, seed), ALPHA).tails).p
        return {"finds" if effect else "errs": p <= ALPHA}

    return study


def within_bounds(scores: np.ndarray) -> np.ndarray:
    """Scale the scores so that 0 and 1 are the tightest bounds that are true."""
    return (scores - scores.min()) / np.ptp(scores)


def margin(
    shape: str,
    runs: int,
    *,
    direction: Direction,
    test: str = "robust",
    aggregate: Aggregate = "mean",
    against_value: bool = False,
) -> Study:
    """An arm that falls short of a near-perfect control by exactly the margin."""
    treatment = 0.99 * within_bounds(populations.arm(shape))
    control = np.ones_like(treatment)
    if not against_value:
        control -= 0.01 * within_bounds(populations.arm("normal", name="control"))
    claim = Claim(
        direction=direction,
        test=test,
        aggregate=aggregate,
        smallest_effect=-float(np.subtract(*aggregates.sides(aggregate, treatment, control))),
        better="higher",
        bounds=(0.0, 1.0),
    )

    def study(rng: np.random.Generator, seed: int) -> dict[str, float]:
        ours, theirs = draw(rng, (treatment, control), (runs, runs), paired=claim.paired)
        effect = Effect(Sample(claim, ours, 1.0 if against_value else theirs, seed), ALPHA)
        found = p_values(claim, effect.tails, effect.all_runs_tails)
        if found.p > ALPHA or found.if_rejected == "supported":
            return {"errs": found.p <= ALPHA}
        # A "contradicted" non-inferiority says that the arm is worse, over the observed range.
        claimed = truth.of_difference(
            aggregate, (treatment, control), (ours, theirs), "observed-range", paired=claim.paired
        )
        return {"errs": claimed >= claim.null - truth.SLACK}

    return study


def one_arm(
    shape: str,
    runs: int,
    *,
    aggregate: str,
    tasks: int = 1,
    bounded: bool = False,
    one_agent: bool = False,
    gaps: bool = False,
    percentile: bool = False,
) -> Study:
    """One arm's aggregate as `benchmark` gives it, or rliable's interval of the plain quantity."""
    scores = populations.arm(shape, tasks, one_agent=one_agent)
    limits = (float(scores.min()), float(scores.max())) if bounded else None

    def study(rng: np.random.Generator, seed: int) -> dict[str, float]:
        [seen] = draw(rng, [scores], [runs], paired=False)
        seen = with_gaps(seen) if gaps else seen
        how = suite.Resampling(
            seed=seed,
            one_agent=one_agent,
            whole_rows=not percentile,
            method="percentile" if percentile else "default",
        )
        found = suite.centres(seen, how, [aggregate], limits)[aggregate]
        claimed = truth.of_arm(
            aggregate, scores, seen, "all-runs" if percentile else found.holds_for
        )
        return {"misses": truth.misses((found.low, found.high), claimed)}

    return study


def band(shape: str, runs: int) -> Study:
    """A mean curve's band, which misses if it does so at any checkpoint."""
    curves = populations.curves(shape)

    def study(rng: np.random.Generator, _: int) -> dict[str, float]:
        [seen] = draw(rng, [curves], [runs], paired=False)
        found = simultaneous_band(seen)
        claimed = curves.clip(seen.min(axis=0), seen.max(axis=0)).mean(axis=0)
        return {"misses": truth.misses((found.low, found.high), claimed)}

    return study


def ranks(shape: str, runs: int) -> Study:
    """An arm of this shape among five steady ones, all with nearly the same mean.

    A rank interval counts the arms shown to be better and worse, so all the intervals hold if
    every such pair is in its true order.
    """
    others = [STEADY * populations.arm("normal", name=str(k)) + k / 1_000 for k in range(1, 6)]
    arms = [populations.arm(shape), *others]

    def study(rng: np.random.Generator, seed: int) -> dict[str, float]:
        seen = draw(rng, arms, [runs] * len(arms), paired=True)
        above = all_pairs(seen, "robust", alpha=ALPHA, seed=seed).above
        leads = [
            truth.of_arm("mean", arms[a] - arms[b], seen[a] - seen[b], "observed-range")
            for a, b in np.argwhere(above)
        ]
        return {"misses": any(lead <= 0 for lead in leads)}

    return study
