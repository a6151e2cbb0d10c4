"""How often each test is wrong and each interval is right, by simulation.

``python -m benchmarks.calibration`` prints the tables of docs/calibration.md.
"""

import argparse
import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from benchmarks.real_scores import FILE
from evalkit._random import generator
from evalkit._stats import aggregates
from evalkit._stats.claims import Claim
from evalkit._stats.curves import simultaneous_band
from evalkit._stats.evidence import Evidence
from evalkit._stats.permutation import splits
from evalkit._stats.rearrangement import Rearrangements
from evalkit._stats.resampling import Scale, Statistic, Strata, bootstrap
from evalkit._stats.sequential import thresholds
from evalkit._stats.sign_flip import sign_flips
from evalkit._stats.student import student
from evalkit._stats.verdicts import weigh

ALPHA = 0.05
SEEDS = (3, 5, 10, 20)
SYMMETRIC = ("normal", "heavy-tailed", "bimodal")
#: Five tasks, whose true means are spread over two standard deviations.
TASKS = np.linspace(-1, 1, 5)
RESAMPLES = 1_000

#: Scores of a given shape, with mean 0 and standard deviation 1.
Draw = Callable[..., np.ndarray]


def distributions(rng: np.random.Generator) -> dict[str, Draw]:
    real = np.loadtxt(FILE, delimiter=",", skiprows=1)[:, 1]
    return {
        "normal": lambda *shape: rng.standard_normal(shape),
        "heavy-tailed": lambda *shape: rng.standard_t(3, shape) / math.sqrt(3),
        "bimodal": lambda *shape: (
            (rng.choice([-1, 1], shape) + rng.normal(0, 0.3, shape)) / math.sqrt(1.09)
        ),
        "skewed": lambda *shape: (
            (rng.lognormal(size=shape) - math.exp(0.5)) / math.sqrt(math.e * (math.e - 1))
        ),
        "real": lambda *shape: (rng.choice(real, shape) - real.mean()) / real.std(),
    }


def randomised(*samples: np.ndarray) -> Evidence:
    """The sign-flip or permutation test: exact while that is quick, and drawn beyond."""
    if len(samples) == 1:
        return sign_flips(*samples, draws=1_999 if len(samples[0]) > 14 else None)
    return splits(*samples, draws=1_999 if len(samples[0]) > 7 else None)


def correlated_tasks(draw: Draw, n: int) -> np.ndarray:
    """Seeds × tasks, where a seed's scores correlate 0.3."""
    return TASKS + math.sqrt(0.3) * draw(n, 1) + math.sqrt(0.7) * draw(n, len(TASKS))


def _p(evidence: Evidence | Rearrangements) -> float:
    return evidence.tails(0.0).two_sided


def _at_the_margin(direction: str, draw: Draw, n: int) -> float:
    claim = Claim(direction=direction, smallest_effect=2.0, better="higher")  # type: ignore[arg-type]
    return weigh(claim, randomised(draw(n) - draw(n) - 2.0).tails).p


def _of_aggregate(aggregate: str, draw: Draw, n: int) -> float:
    arms = correlated_tasks(draw, n), correlated_tasks(draw, n)
    return _p(Rearrangements(*arms, aggregate, paired=True))


#: Each gives the p of one study in which the null is true.
TESTS: dict[str, Callable[[Draw, int], float]] = {
    "sign-flip": lambda draw, n: _p(randomised(draw(n) - draw(n))),
    "permutation": lambda draw, n: _p(randomised(draw(n), draw(n))),
    "paired t": lambda draw, n: _p(student(draw(n) - draw(n))),
    "Welch t": lambda draw, n: _p(student(draw(n), draw(n))),
    "equivalence": functools.partial(_at_the_margin, "equivalent"),
    "non-inferiority": functools.partial(_at_the_margin, "non-inferior"),
    "against a value": lambda draw, n: _p(randomised(draw(n))),
}
AGGREGATE_TESTS = {
    name: functools.partial(_of_aggregate, name)
    for name in ("mean", "iqm", "median", "optimality-gap", "probability-of-improvement")
}


class Resampled:
    """The default and the percentile interval of a statistic of `data`."""

    def __init__(
        self,
        data: Callable[[Draw, int], np.ndarray],
        statistic: Statistic,
        *,
        whole_rows: bool = False,
        scale: Scale = "unbounded",
    ) -> None:
        self.data, self.statistic, self.whole_rows, self.scale = data, statistic, whole_rows, scale

    def truth(self, draw: Draw) -> np.ndarray:
        return self.statistic(self.data(draw, 400_000))

    def intervals(self, draw: Draw, n: int, seed: int) -> Sequence[Sequence]:
        return self._of(self.data(draw, n), seed)

    def _of(self, scores: np.ndarray, seed: int) -> Sequence[Sequence]:
        strata = Strata.of(scores, whole_rows=self.whole_rows)
        found = bootstrap(
            strata, self.statistic, alpha=ALPHA, resamples=RESAMPLES, seed=seed, scale=self.scale
        )
        return found.default, found.percentile


class OfMeans(Resampled):
    """A mean's default interval inverts the test, or is t where that is unbounded."""

    def __init__(self, samples: int) -> None:
        signs = np.array([1.0, -1.0][:samples])
        super().__init__(lambda draw, n: draw(n, samples), lambda x: x.mean(axis=-2) @ signs)

    def _of(self, scores: np.ndarray, seed: int) -> Sequence[Sequence]:
        ends = randomised(*scores.T).interval(ALPHA)
        default = ends if math.isfinite(ends.low) else student(*scores.T).interval(ALPHA)
        return default, super()._of(scores, seed)[1]


class OfCurves(Resampled):
    """Twenty checkpoints: a level for each seed, a random walk, and noise at each checkpoint."""

    def __init__(self) -> None:
        super().__init__(self._curves, lambda x: x.mean(axis=-2), whole_rows=True)

    @staticmethod
    def _curves(draw: Draw, n: int) -> np.ndarray:
        return 0.6 * draw(n, 1) + 0.2 * draw(n, 20).cumsum(axis=1) + 0.4 * draw(n, 20)

    def _of(self, scores: np.ndarray, seed: int) -> Sequence[Sequence]:
        band = simultaneous_band(scores)
        return (band.low, band.high), super()._of(scores, seed)[1]


def _tasks(draw: Draw, n: int) -> np.ndarray:
    return TASKS + draw(n, len(TASKS))


def _two_arms(draw: Draw, n: int) -> np.ndarray:
    return draw(n, 2) + np.array([0.5, 0.0])


def _one_task(draw: Draw, n: int) -> np.ndarray:
    return draw(n, 1)


INTERVALS = {
    "mean of paired differences": OfMeans(1),
    "difference of means, unpaired": OfMeans(2),
    "IQM, one task": Resampled(_one_task, aggregates.batch_iqm),
    "IQM, five tasks": Resampled(_tasks, aggregates.batch_iqm),
    "IQM, five correlated tasks": Resampled(
        correlated_tasks, aggregates.batch_iqm, whole_rows=True
    ),
    "difference of IQMs, paired": Resampled(
        _two_arms,
        lambda x: aggregates.batch_iqm(x[..., :1]) - aggregates.batch_iqm(x[..., 1:]),
        whole_rows=True,
    ),
    "median, five tasks": Resampled(_tasks, aggregates.batch_median),
    "optimality gap, five tasks": Resampled(_tasks, aggregates.batch_gap, scale="positive"),
    "probability of improvement": Resampled(
        _two_arms,
        lambda x: aggregates.batch_improvement(x[..., :1], x[..., 1:]),
        scale="proportion",
    ),
    "profile at one score, five tasks": Resampled(
        _tasks, lambda x: (x > 0.25).mean(axis=(-2, -1)), scale="proportion"
    ),
    "simultaneous band": OfCurves(),
}


def false_positives(test: Callable[[Draw, int], float], draw: Draw, n: int, studies: int) -> float:
    return float(np.mean([test(draw, n) <= ALPHA for _ in range(studies)]))


def coverage(kind: Resampled, draw: Draw, n: int, studies: int) -> tuple[np.ndarray, np.ndarray]:
    """How often the default and the percentile interval hold the truth, and their median widths."""
    truth = _truth(kind, draw)
    ends = np.array([kind.intervals(draw, n, seed) for seed in range(studies)])
    low, high = np.moveaxis(ends.reshape(studies, 2, 2, -1), 2, 0)
    covered = ((low <= truth) & (truth <= high)).all(axis=-1)
    return covered.mean(axis=0), np.median((high - low).mean(axis=-1), axis=0)


@functools.cache
def _truth(kind: Resampled, draw: Draw) -> np.ndarray:
    return kind.truth(draw)


def sequential(
    looks: Sequence[int], levels: Sequence[float], test: str, effect: float, studies: int
) -> tuple[float, float]:
    """The share of normal studies that reject at some look, and the mean seeds used."""
    rng, evidence = generator(0, "looks"), randomised if test == "sign-flip" else student
    stops = []
    for differences in effect + rng.standard_normal((studies, looks[-1])):
        passed = (
            n for n, a in zip(looks, levels, strict=True) if _p(evidence(differences[:n])) <= a
        )
        stops.append(next(passed, 0))
    return float(np.mean(np.array(stops) > 0)), float(np.mean([n or looks[-1] for n in stops]))


def _markdown(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def _test_rows(tests: dict, studies: int) -> Iterator[list[str]]:
    for name, test in tests.items():
        cells = [
            " / ".join(f"{100 * false_positives(test, draw, n, studies):.1f}" for n in SEEDS)
            for draw in distributions(generator(0, name)).values()
        ]
        yield [name, *cells]


def _interval_rows(studies: int, misses: list[str]) -> Iterator[list[str]]:
    slack = 2 * math.sqrt(ALPHA * (1 - ALPHA) / studies)
    for name, kind in INTERVALS.items():
        for shape, draw in distributions(generator(0, name)).items():
            cells = []
            for n in SEEDS:
                (ours, theirs), (width, plain) = coverage(kind, draw, n, studies)
                cells.append(f"**{100 * ours:.1f}** ({width:.2f}) {100 * theirs:.1f} ({plain:.2f})")
                holds = (
                    0.93 - slack <= ours <= 0.98 + slack if shape in SYMMETRIC else ours > theirs
                )
                if n >= 5 and not holds:
                    misses.append(f"{name}, {shape}, {n} seeds: {ours:.1%} against {theirs:.1%}")
            yield [name if shape == "normal" else "", shape, *cells]


def _sequential_rows(studies: int) -> Iterator[list[str]]:
    for looks in ([8, 10, 12], [10, 20, 30]):
        designs = {
            "one look at the end": ([looks[-1]], [ALPHA]),
            "each look at 0.05": (looks, [ALPHA] * len(looks)),
            "obrien-fleming": (looks, thresholds(looks, ALPHA, "obrien-fleming")),
            "pocock": (looks, thresholds(looks, ALPHA, "pocock")),
        }
        for name, (at, levels) in designs.items():
            errors = [sequential(at, levels, test, 0.0, studies)[0] for test in ("sign-flip", "t")]
            power, used = sequential(at, levels, "sign-flip", 1.0, studies // 5)
            yield [
                ", ".join(map(str, at)),
                name,
                *(f"{100 * rate:.1f}" for rate in (*errors, power)),
                f"{used:.1f} ({1 - used / at[-1]:.0%})",
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2_000, help="a cell, for a test of a mean")
    parser.add_argument("--only", choices=["tests", "intervals", "looks"])
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Too few seeds")
    studies, shapes = options.studies, list(distributions(generator(0)))
    if options.only in (None, "tests"):
        _markdown("Tests of a mean", ["test", *shapes], _test_rows(TESTS, studies))
        rows = _test_rows(AGGREGATE_TESTS, studies // 8)
        _markdown("Tests over five correlated tasks", ["aggregate", *shapes], rows)
    if options.only in (None, "intervals"):
        misses: list[str] = []
        header = ["interval", "scores", *(f"{n} seeds" for n in SEEDS)]
        _markdown("Intervals", header, _interval_rows(studies // 2, misses))
        print("\nCells that miss the target:\n", *(f"- {m}" for m in misses or ["none"]), sep="\n")
    if options.only in (None, "looks"):
        header = ["looks", "design", "sign-flip errs", "t errs", "power", "seeds used (saved)"]
        _markdown("Looks", header, _sequential_rows(5 * studies))


if __name__ == "__main__":
    main()
