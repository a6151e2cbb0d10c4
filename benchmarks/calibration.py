"""How often each test is wrong and each interval is right, by simulation.

``python -m benchmarks.calibration`` prints the tables of docs/calibration.md. With ``--cache FILE``
it keeps each cell there, and goes on from where it was stopped.
"""

import argparse
import functools
import itertools
import json
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.real_scores import FILE
from evalkit._random import generator
from evalkit._stats import aggregates
from evalkit._stats.any_seed import removals, sign_paths
from evalkit._stats.bounded import Gaffke, Melded
from evalkit._stats.claims import Claim
from evalkit._stats.combination import CombinationTest
from evalkit._stats.curves import simultaneous_band
from evalkit._stats.inference import TestResult
from evalkit._stats.max_t import decide_jointly
from evalkit._stats.permutation import permutations, splits
from evalkit._stats.rearrangement import PermutationTest
from evalkit._stats.resampling import Scale, Statistic, Strata, bootstrap
from evalkit._stats.sequential import thresholds
from evalkit._stats.sign_flip import sign_flips
from evalkit._stats.student import student
from evalkit._stats.verdicts import decide, p_values

ALPHA = 0.05
SEEDS = (5, 10, 20)
#: Five tasks, whose true means are spread over two standard deviations.
TASKS = np.linspace(-1, 1, 5)
RESAMPLES = 500

#: Scores of a given shape, with mean 0 and standard deviation 1.
Draw = Callable[..., np.ndarray]


def bounded_scores(rng: np.random.Generator) -> dict[str, Draw]:
    """Between 0 and 1, as they are drawn."""

    def mixed(share: float, usual: Draw, other: Draw) -> Draw:
        return lambda *shape: np.where(rng.random(shape) < share, other(shape), usual(shape))

    def between(low: float, high: float) -> Draw:
        return functools.partial(rng.uniform, low, high)

    return {
        "collapsing": mixed(0.1, between(0.9, 1), between(0, 0.04)),
        "ceiling": mixed(0.2, np.ones, between(0.2, 1)),
        "binary": mixed(0.3, np.ones, np.zeros),
        "sparse": mixed(0.2, np.zeros, between(0, 1)),
        "well-behaved": lambda *shape: rng.beta(12, 12, shape),
    }


#: The mean and the mean square of each.
MOMENTS = {
    "collapsing": (0.857, 0.813 + 0.00016 / 3),
    "ceiling": (0.92, 0.8 + 0.248 / 3),
    "binary": (0.7, 0.7),
    "sparse": (0.1, 0.2 / 3),
    "well-behaved": (0.5, 0.26),
}


def distributions(rng: np.random.Generator) -> dict[str, Draw]:
    def standardised(name: str) -> Draw:
        draw, (mean, square) = bounded_scores(rng)[name], MOMENTS[name]
        return lambda *shape: (draw(*shape) - mean) / math.sqrt(square - mean**2)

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
        **{name: standardised(name) for name in ("collapsing", "ceiling", "binary", "sparse")},
    }


def randomised(*samples: np.ndarray) -> TestResult:
    """The sign-flip or permutation test: exact while that is quick, and drawn beyond."""
    if len(samples) == 1:
        return sign_flips(*samples, draws=999 if len(samples[0]) > 14 else None)
    return splits(*samples, draws=399 if len(samples[0]) > 7 else None)


def correlated_tasks(draw: Draw, n: int) -> np.ndarray:
    """Seeds × tasks, where a seed's scores correlate 0.3."""
    return TASKS + math.sqrt(0.3) * draw(n, 1) + math.sqrt(0.7) * draw(n, len(TASKS))


def _p(evidence: TestResult | PermutationTest) -> float:
    return evidence.tails(0.0).two_sided


def _at_the_margin(direction: str, draw: Draw, n: int) -> float:
    claim = Claim(direction=direction, smallest_effect=2.0, better="higher")  # type: ignore[arg-type]
    return p_values(claim, randomised(draw(n) - draw(n) - 2.0).tails).p


def _of_aggregate(aggregate: str, draw: Draw, n: int) -> float:
    arms = correlated_tasks(draw, n), correlated_tasks(draw, n)
    return _p(PermutationTest(*arms, aggregate, paired=True, draws=399))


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
        return self.statistic(self.data(draw, 40_000))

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

    def truth(self, draw: Draw) -> np.ndarray:
        return np.zeros(())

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
    truth = kind.truth(draw)
    ends = np.array([kind.intervals(draw, n, seed) for seed in range(studies)])
    low, high = np.moveaxis(ends.reshape(studies, 2, 2, -1), 2, 0)
    covered = ((low <= truth + 1e-9) & (truth - 1e-9 <= high)).all(axis=-1)
    return covered.mean(axis=0), np.median((high - low).mean(axis=-1), axis=0)


def sequential(
    rng: np.random.Generator,
    looks: Sequence[int],
    levels: Sequence[float],
    effect: float,
    studies: int,
) -> tuple[float, float]:
    """The share of normal studies that reject at some look, and the mean seeds used."""
    stops = []
    for differences in effect + rng.standard_normal((studies, looks[-1])):
        passed = (
            n for n, a in zip(looks, levels, strict=True) if _p(randomised(differences[:n])) <= a
        )
        stops.append(next(passed, 0))
    return float(np.mean(np.array(stops) > 0)), float(np.mean([n or looks[-1] for n in stops]))


def _markdown(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


class Cells:
    """Works out each cell once, with random numbers of its own."""

    def __init__(self, studies: int, file: Path | None) -> None:
        self.studies, self._file = studies, file
        lines = file.read_text().splitlines() if file and file.exists() else []
        self._known = dict(json.loads(line) for line in lines if line.endswith("]"))

    def __call__(self, work: Callable[..., Any], *where: object) -> Any:
        key = ", ".join(map(str, [work.__name__, *where, self.studies]))
        if key not in self._known:
            self._known[key] = np.asarray(work(generator(0, key), self.studies, *where)).tolist()
            if self._file:
                with self._file.open("a") as file:
                    print("\n" + json.dumps([key, self._known[key]]), end="", file=file)
        return self._known[key]


def _percents(rates: Iterable[float]) -> str:
    return " / ".join(f"{100 * rate:.1f}" for rate in rates)


def _errs(rng: np.random.Generator, studies: int, test: str, shape: str, n: int) -> float:
    if test in TESTS:
        return false_positives(TESTS[test], distributions(rng)[shape], n, studies)
    return false_positives(AGGREGATE_TESTS[test], distributions(rng)[shape], n, studies // 4)


def _covers(rng: np.random.Generator, studies: int, name: str, shape: str, n: int) -> Any:
    return coverage(INTERVALS[name], distributions(rng)[shape], n, studies // 8)


def _unequal(rng: np.random.Generator, studies: int, test: str, n: int, m: int, sd: float) -> float:
    def p(x: np.ndarray, y: np.ndarray, seed: int) -> float:
        if test in AGGREGATE_TESTS:
            arms = (0.1 * arm[:, None] for arm in (x, y))
            return _p(PermutationTest(*arms, test, paired=False, seed=seed, draws=399))
        if test == "Welch t":
            return _p(student(x, y))
        method = permutations if test == "permutation" else splits
        return _p(method(x, y, draws=399, seed=seed))

    arms = zip(rng.normal(0, sd, (studies, n)), rng.normal(0, 1, (studies, m)), strict=True)
    return float(np.mean([p(x, y, seed) <= ALPHA for seed, (x, y) in enumerate(arms)]))


def _within_bounds(rng: np.random.Generator, studies: int, shape: str, n: int) -> list[float]:
    """Coverage of one arm's mean by the default and the bounded interval, then their widths."""
    samples, mean = bounded_scores(rng)[shape](studies, n), MOMENTS[shape][0]
    default = [randomised(x - mean) if n > 5 else student(x - mean) for x in samples]
    bounded = [Gaffke(x - mean, (-mean, 1 - mean)) for x in samples]
    ends = np.array([test.interval(ALPHA) for test in default])
    return [
        np.mean((ends[:, 0] <= 0) & (ends[:, 1] >= 0)),
        np.mean([_p(test) > ALPHA for test in bounded]),
        np.median(np.ptp(ends, axis=1)),
        np.median([np.ptp(test.interval(ALPHA)) for test in bounded[:100]]),
    ]


def _equivalent(rng: np.random.Generator, studies: int, n: int) -> list[float]:
    """How often an arm that collapses passes for one that does not, at a margin of 0.05."""
    claim, found = Claim(direction="equivalent", smallest_effect=0.05), []
    for seed in range(studies // 5):
        ours, theirs = bounded_scores(rng)["collapsing"](n), rng.uniform(0.9, 1, n)
        tests = randomised(ours - theirs), Gaffke(ours - theirs, (-1, 1))
        unpaired = Melded.of(ours, theirs, (0, 1), seed, draws=999)
        found.append([p_values(claim, test.tails).p <= ALPHA for test in (*tests, unpaired)])
    return np.mean(found, axis=0).tolist()


def _family(rng: np.random.Generator, studies: int, correlation: float, effect: float) -> Any:
    """Wrong verdicts, where one effect is 0 and the other has a margin of 2."""
    claims = Claim(direction="different"), Claim(direction="different", smallest_effect=2.0)
    noise = rng.multivariate_normal(
        [0, effect], [[1, correlation], [correlation, 1]], (4 * studies, 10)
    )
    wrong = []
    for study in noise:
        outcomes = [p_values(c, student(x).tails) for c, x in zip(claims, study.T, strict=True)]
        rules = {"alpha": ALPHA, "correction": "holm", "family_size": 2}
        one, two = decide(outcomes, **rules)
        wrong.append([one[1] == "supported" or two[1] == "negligible"])
    return np.mean(wrong, axis=0)


def _design(rng: np.random.Generator, studies: int, name: str, n: int, effect: float) -> Any:
    """The share of normal studies that reject, and the mean seeds used."""
    studies = 2 * studies if effect == 0 else studies // 4
    if name == "every seed":
        batches = effect + rng.standard_normal((studies // 20, 20, n), np.float32)
        stops = np.abs([removals(batch, sign_paths(n), ALPHA)[0] for batch in batches])
        return np.mean(stops > 0), np.mean(np.where(stops > 0, stops, n))
    if name.startswith("extended"):
        ends = []
        for study in effect + rng.standard_normal((studies, n)):
            first, second = (randomised(half) for half in np.split(study, 2))
            both = CombinationTest(first.tails, second.tails, 0.8, study.mean(), 1.0)
            early = _p(first) <= 0.8 * ALPHA
            ends.append((early or _p(both) <= ALPHA, n // 2 if early else n))
        return np.mean(ends, axis=0)
    looks = {"one look": [n], "topped up from half, unplanned": [n // 2, n]}.get(name)
    levels = [ALPHA] * len(looks or ())
    if looks is None:
        looks = [n // 2, 3 * n // 4, n]
        levels = thresholds(looks, ALPHA, name) if "0.05" not in name else [ALPHA] * 3  # type: ignore[arg-type]
    return sequential(rng, looks, levels, effect, studies)


def print_tests(cell: Cells) -> None:
    parts = ("Tests of a mean", TESTS, (10, 20)), ("Over five tasks", AGGREGATE_TESTS, (10,))
    for title, tests, seeds in parts:
        rows = (
            [shape, *(_percents(cell(_errs, test, shape, n) for n in seeds) for test in tests)]
            for shape in distributions(generator(0))
        )
        _markdown(title, ["scores", *tests], rows)


def print_unequal(cell: Cells) -> None:
    tests = ["not studentised", "permutation", "Welch t", *list(AGGREGATE_TESTS)[1:]]
    tests.remove("median")
    cases = [
        (5, 20, 3),
        (5, 10, 3),
        (3, 10, 3),
        (10, 20, 3),
        (5, 5, 3),
        (5, 20, 1 / 3),
    ]
    rows = (
        [
            f"{n} of SD {sd:.2g} against {m} of SD 1",
            *(_percents([cell(_unequal, t, n, m, sd)]) for t in tests),
        ]
        for n, m, sd in cases
    )
    _markdown("Unequal spreads", ["runs", *tests], rows)


def print_bounded(cell: Cells) -> None:
    def rows() -> Iterator[list[str]]:
        for shape in MOMENTS:
            found = np.array([cell(_within_bounds, shape, n) for n in SEEDS])
            yield [shape, *(f"{_percents(found[:, at])} ({found[1, at + 2]:.2f})" for at in (0, 1))]

    _markdown("Bounded scores", ["scores", "default", "bounded"], rows())
    false = ([n, *(_percents([rate]) for rate in cell(_equivalent, n))] for n in SEEDS)
    _markdown("False equivalence", ["seeds", "sign-flip", "bounded", "bounded-unpaired"], false)


def print_family(cell: Cells) -> None:
    rows = (
        [r, *(_percents(cell(_family, r, effect)) for effect in (2.0, 2.3, 3.0))]
        for r in (0.0, 0.9, -0.9)
    )
    _markdown("Two hypotheses", ["correlation", "at the margin", "0.3 SD past", "1 SD past"], rows)


def print_intervals(cell: Cells) -> None:
    shapes = list(distributions(generator(0)))

    def covered(name: str, shape: str, which: int) -> str:
        return " / ".join(f"{100 * cell(_covers, name, shape, n)[0][which]:.0f}" for n in (5, 10))

    for title, which in (("Default intervals", 0), ("Percentile bootstrap", 1)):
        rows = ([name, *(covered(name, shape, which) for shape in shapes)] for name in INTERVALS)
        _markdown(title, ["interval", *shapes], rows)


def print_looks(cell: Cells) -> None:
    names = ["one look", "each look at 0.05", "obrien-fleming", "pocock", "every seed"]
    designs = [(n, name) for n in (20, 40) for name in names]
    designs += [(20, "topped up from half, unplanned"), (20, "extended from half")]

    def rows() -> Iterator[list[object]]:
        for n, name in designs:
            rates, used = np.transpose([cell(_design, name, n, e) for e in (0.0, 0.5, 1.0)])
            yield [
                n,
                name,
                _percents(rates[:1]),
                _percents(rates[1:]),
                f"{used[1]:.1f} / {used[2]:.1f}",
            ]

    _markdown("Looks", ["most seeds", "design", "errs", "power", "seeds used"], rows())


def _many_arms(
    rng: np.random.Generator, studies: int, shape: str, arms: int, n: int, effect: float
) -> Any:
    """Arms against one control, every other one with the effect. For max-T and then Holm: how
    often any verdict is wrong, and the share of effects found. Then the joint coverage."""
    draws, claims = distributions(rng), [Claim(direction="different")] * arms
    ours, theirs = ("normal", "collapsing") if shape == "control collapses" else (shape, shape)
    truth, found = effect * (np.arange(arms) % 2), []
    for _ in range(studies):
        columns = truth + draws[ours](n, arms) - draws[theirs](n, 1)
        outcomes = [p_values(claims[0], sign_flips(column).tails) for column in columns.T]
        joint = decide_jointly(claims, outcomes, columns, alpha=ALPHA)
        holm = decide(outcomes, alpha=ALPHA, correction="holm", family_size=arms)
        decided = np.array([[one.p_adjusted for one in joint], [p for p, _ in holm]]) <= ALPHA
        low, high = np.transpose([one.interval for one in joint])
        errs, power = decided[:, truth == 0].any(axis=1), decided[:, 1::2].mean(axis=1)
        found.append([*errs, *power, np.all((low <= truth) & (truth <= high))])
    return np.mean(found, axis=0)


def print_max_t(cell: Cells) -> None:
    def rows() -> Iterator[list[object]]:
        for arms, n in ((12, 8), (5, 10)):
            for shape, effect in (
                *(
                    (shape, 0.0)
                    for shape in ("normal", "skewed", "collapsing", "control collapses")
                ),
                ("normal", 2.0),
            ):
                rates = cell(_many_arms, shape, arms, n, effect)
                power = _percents(rates[2:4]) if effect else ""
                scores = shape + ", half the arms +2 SD" * bool(effect)
                yield [f"{arms} × {n}", scores, _percents(rates[:2]), power, _percents(rates[4:])]

    _markdown("Max-T", ["arms × seeds", "scores", "errs", "power", "all intervals hold"], rows())


def main() -> None:
    parts = {
        "unequal": print_unequal,
        "bounded": print_bounded,
        "family": print_family,
        "max-t": print_max_t,
        "looks": print_looks,
        "tests": print_tests,
        "intervals": print_intervals,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2_000, help="a cell, for a test of a mean")
    parser.add_argument("--only", choices=list(parts))
    parser.add_argument("--cache", type=Path, help="a file that keeps the finished cells")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Too few seeds")
    cells = Cells(options.studies, options.cache)
    for name, part in parts.items():
        if options.only in (None, name):
            part(cells)


if __name__ == "__main__":
    main()
