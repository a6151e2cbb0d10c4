"""The tables of docs/calibration.md: which experiments each has, and how it shows their rates."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from benchmarks.calibration import designs
from benchmarks.calibration.fixed import band, difference, margin, one_arm, ranks, verdict
from benchmarks.calibration.populations import ATARI, SHAPES
from benchmarks.calibration.simulation import TARGETS, Cells, Experiment, Rates

RUNS = (3, 5, 10, 20, 40)
#: The shapes of the experiments that are too dear to run on all of them.
HARD = ("normal", "skewed", "10% collapse", "30% collapse")
MIXED = tuple(shape for shape in SHAPES if shape in (*HARD, "binary", "Cup"))
IMPROVEMENT = "probability-of-improvement"
PAIRINGS = {"paired": "robust", "unpaired": "robust-unpaired"}
AGGREGATES = {"mean": "mean", "IQM": "iqm", "probability of improvement": IMPROVEMENT}
DESIGNS = {
    "three looks, O'Brien–Fleming": "obrien-fleming",
    "three looks, Pocock": "pocock",
    "a look at every seed": "every",
    "extended from half": "extension",
}
#: The fewest and the most studies of a cell.
CHEAP, DEAR = (100, 3_200), (100, 1_600)
#: Identical arms err in nearly alpha of studies, so they start with more.
ALIKE = (400, 1_600)


class Row(NamedTuple):
    title: str
    experiment: Experiment
    shapes: Sequence[str] = SHAPES
    studies: tuple[int, int] = CHEAP
    runs: Sequence[int] = RUNS


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]], used: Sequence[Rates]) -> str:
    lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    counts = sorted({rates.studies for rates in used})
    counts = sorted({counts[0], counts[-1]})
    studies = " to ".join(f"{count:,}" for count in counts)
    errors = " to ".join(f"±{200 * math.sqrt(0.05 * 0.95 / count):.1f}" for count in counts)
    return "\n".join([*lines, "", f"Each rate is from {studies} studies (error {errors} at 5%)."])


def _worst(found: Sequence[Rates]) -> str:
    """Give the highest error rate and the lowest coverage, in bold if a target is missed."""
    parts = []
    for name, target in TARGETS.items():
        if rates := [one.means[name] for one in found if name in one.means]:
            text = f"{100 * (max(rates) if name == 'errs' else 1 - max(rates)):.1f}"
            parts.append(f"**{text}**" if max(rates) > target else text)
    return " / ".join(parts)


def _by_runs(cells: Cells, rows: Iterable[Row]) -> str:
    """Tabulate each row's worst shape at each number of runs."""
    rows, lines, used = [row for row in rows if row.shapes], [], []
    columns = sorted({n for row in rows for n in row.runs})
    for row in rows:
        found = {
            n: [cells.rates(row.title, row.experiment, s, n, row.studies) for s in row.shapes]
            for n in row.runs
        }
        used += [rates for each in found.values() for rates in each]
        lines.append([row.title, *(_worst(found.get(n, ())) for n in columns)])
    return _markdown(["", *(f"{n} runs" for n in columns)], lines, used)


def _differences() -> Iterator[Row]:
    yield Row("mean, against a value", partial(difference, spread=0))
    for name, aggregate in AGGREGATES.items():
        for pairing, test in PAIRINGS.items():
            experiment = partial(difference, aggregate=aggregate, test=test)
            size = (SHAPES, CHEAP) if aggregate == "mean" else (MIXED, DEAR)
            yield Row(f"{name}, {pairing}", experiment, *size)
    for name, aggregate in (("IQM", "iqm"), ("median", "median")):
        experiment = partial(difference, aggregate=aggregate, tasks=5)
        yield Row(f"{name} of five tasks, paired", experiment, HARD, DEAR, RUNS[:4])


def _identical() -> Iterator[Row]:
    for pairing, test in PAIRINGS.items():
        yield Row(
            f"identical arms, {pairing}", partial(verdict, test=test), HARD[::2], ALIKE, RUNS[1:]
        )


def _unequal() -> Iterator[Row]:
    for name, aggregate in AGGREGATES.items():
        for control_runs in (10, 20):
            experiment = partial(
                difference,
                test="robust-unpaired",
                aggregate=aggregate,
                spread=1 / 3,
                control_runs=control_runs,
            )
            title = f"{name}, against {control_runs} runs"
            yield Row(title, experiment, ("normal", "30% collapse"), DEAR, RUNS[:3])


def _margins() -> Iterator[Row]:
    for name, direction in (("equivalence", "equivalent"), ("non-inferiority", "non-inferior")):
        claim = partial(margin, direction=direction)
        yield Row(f"{name}, against a value", partial(claim, against_value=True))
        for pairing, test in PAIRINGS.items():
            yield Row(f"{name}, {pairing}", partial(claim, test=test), MIXED)
    for pairing, test in PAIRINGS.items():
        experiment = partial(margin, direction="equivalent", test=test, aggregate="iqm")
        yield Row(f"equivalence of IQMs, {pairing}", experiment, HARD, DEAR, RUNS[3:])


def _intervals() -> Iterator[Row]:
    iqm = partial(one_arm, aggregate="iqm")
    yield Row("mean", partial(one_arm, aggregate="mean"))
    yield Row("mean, with bounds", partial(one_arm, aggregate="mean", bounded=True))
    yield Row("IQM", iqm, MIXED, DEAR)
    yield Row("IQM of five tasks", partial(iqm, tasks=5), HARD, DEAR)
    yield Row("IQM of one agent on five tasks", partial(iqm, tasks=5, one_agent=True), HARD, DEAR)
    for name, aggregate in (("mean", "mean"), ("IQM", "iqm"), ("median", "median")):
        experiment = partial(one_arm, aggregate=aggregate)
        yield Row(f"{name} of 26 Atari games", experiment, ATARI, DEAR, RUNS[:3])
    ant = [shape for shape in SHAPES if shape == "Ant"]
    yield Row("a curve's band", band, [*HARD, "5% collapse", *ant], DEAR)
    yield Row("six arms' rank intervals", ranks, SHAPES, DEAR, RUNS[2:])


def _max_t() -> Iterator[Row]:
    yield Row("max-T", designs.max_t, HARD[2:], DEAR, RUNS[2:])


def _suites() -> Iterator[Row]:
    for name, aggregate in (("mean", "mean"), ("IQM", "iqm")):
        for pairing, test in PAIRINGS.items():
            experiment = partial(difference, aggregate=aggregate, test=test, tasks=5, gaps=True)
            yield Row(f"unequal runs: {name}, {pairing}", experiment, HARD[:3], DEAR, RUNS[1:4])
        experiment = partial(one_arm, aggregate=aggregate, tasks=5, gaps=True)
        yield Row(f"unequal runs: one arm's {name}", experiment, HARD[:3], DEAR, RUNS[1:4])
    yield Row("`minmax`: mean, paired", designs.minmax, HARD[:3], DEAR, RUNS[1:4])


def _diverged() -> Iterator[Row]:
    for title, which in {
        "runs of both arms, at random": "both",
        "the treatment's runs, at random": "treatment",
        "the treatment's worst runs": "worst",
    }.items():
        yield Row(title, partial(designs.diverged, which=which), HARD[::2], DEAR, RUNS[2:])


def _two_verdicts() -> Iterator[Row]:
    for title, past in (("at the margin", 0.0), ("1 SD past it", 1.0)):
        experiment = partial(designs.two_verdicts, past=past)
        yield Row(title, experiment, ("0", "0.9", "-0.9"), (1_600, 3_200), [10])


def _looks(cells: Cells) -> str:
    lines, used = [], []
    for title, design in DESIGNS.items():
        run = partial(designs.looks, design=design)
        at_margin = partial(designs.looks_at_margin, design=design)
        found = [
            [cells.rates(f"{title}, alike", partial(run, alike=True), "normal", 20, ALIKE)],
            [cells.rates(title, run, shape, 20, DEAR) for shape in HARD[1:]],
            [cells.rates(f"{title}, margin", at_margin, "binary", 20, DEAR)],
        ]
        power = cells.rates(f"{title}, power", partial(run, effect=1), "normal", 20, (200, 200))
        used += [power, *(rates for each in found for rates in each)]
        finds, seeds = power.means["finds"], power.means["seeds"]
        lines.append([title, *map(_worst, found), f"{100 * finds:.0f}", f"{seeds:.1f}"])
    header = ["design", "identical arms", "skewed or collapsing", "equivalence", "power", "seeds"]
    return _markdown(header, lines, used)


def _power(cells: Cells) -> str:
    lines, used = [], []
    for title, options, studies in (
        ("paired", {"test": "robust"}, 2_000),
        ("paired, `sign-flip`", {"test": "sign-flip"}, 2_000),
        ("unpaired", {"test": "robust-unpaired"}, 2_000),
        ("unpaired, `permutation`", {"test": "permutation"}, 2_000),
        ("IQM, paired", {"test": "robust", "aggregate": "iqm"}, 400),
        ("IQM, unpaired", {"test": "robust-unpaired", "aggregate": "iqm"}, 400),
    ):
        experiment = partial(verdict, effect=1.0, **options)
        found = [
            cells.rates(f"power, {title}", experiment, "normal", n, (studies, studies))
            for n in RUNS[2:]
        ]
        used += found
        lines.append([title, *(f"{100 * rates.means['finds']:.0f}" for rates in found)])
    return _markdown(["", *(f"{n} runs" for n in RUNS[2:])], lines, used)


def _plain(cells: Cells) -> str:
    """Tabulate the plain methods beside the defaults, on the scores that trouble them."""
    equivalence = partial(margin, direction="equivalent")
    unpaired_iqm = partial(difference, aggregate="iqm", test="robust-unpaired")
    improvement = partial(
        difference, aggregate=IMPROVEMENT, test="robust-unpaired", spread=1 / 3, control_runs=10
    )
    median = partial(one_arm, aggregate="median")
    flips, splits, rliable = {"test": "sign-flip"}, {"test": "permutation"}, {"percentile": True}
    lines, used = [], []
    for title, experiment, plain, shape, runs, rate in (
        ("a paired difference errs", difference, flips, "skewed", 10, "errs"),
        ("a paired difference errs", difference, flips, "30% collapse", 20, "errs"),
        ("the same, read as the plain mean", difference, flips, "5% collapse", 10, "misread"),
        ("equivalence errs", equivalence, flips, "5% collapse", 10, "errs"),
        ("the IQM test errs", unpaired_iqm, splits, "30% collapse", 20, "errs"),
        (
            "P(improvement) errs, against 10 runs",
            improvement,
            splits,
            "normal",
            3,
            "errs",
        ),
        *(("the median's interval misses", median, rliable, s, 5, "misses") for s in ATARI[:1]),
    ):
        found = [
            cells.rates(f"{title}, {name}", partial(experiment, **options), shape, runs, (400, 400))
            for name, options in (("plain", plain), ("default", {}))
        ]
        used += found
        lines.append([title, shape, str(runs), *(f"{100 * x.means[rate]:.1f}" for x in found)])
    return _markdown(["", "scores", "runs", "plain", "default"], lines, used)


def _of_rows(rows: Callable[[], Iterable[Row]]) -> Callable[[Cells], str]:
    return lambda cells: _by_runs(cells, rows())


#: By the name in its markers.
TABLES: dict[str, Callable[[Cells], str]] = {
    "plain": _plain,
    "power": _power,
    "looks": _looks,
    "suites": _of_rows(_suites),
    "diverged": _of_rows(_diverged),
    "unequal": _of_rows(_unequal),
    "differences": _of_rows(_differences),
    "intervals": _of_rows(_intervals),
    "margins": _of_rows(_margins),
    "max-t": _of_rows(_max_t),
    "identical": _of_rows(_identical),
    "two-verdicts": _of_rows(_two_verdicts),
}
