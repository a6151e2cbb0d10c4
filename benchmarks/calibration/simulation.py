"""Repeating a simulated study until its rates are known well enough, and keeping the results."""

import json
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from evalkit._random import generator
from evalkit._stats.any_seed import sign_paths
from evalkit._stats.rearrangement import PermutationTest

ALPHA = 0.05
DRAWS = 999
#: The largest acceptable share of studies whose verdict errs, and whose interval misses.
TARGETS = {"errs": 0.06, "misses": 0.07}

#: Draws and analyses one study, given the seed of its resampling, and returns what happened.
Study = Callable[[np.random.Generator, int], Mapping[str, float]]
#: From a shape of scores and a number of runs, to such a study.
Experiment = Callable[[str, int], Study]


class Rates(NamedTuple):
    studies: int
    #: The mean of each thing that a study returns.
    means: dict[str, float]
    seconds: float = 0.0

    def is_clear(self) -> bool:
        """Whether every rate with a target lies two standard errors or more from it."""
        return all(
            abs(self.means[name] - target) >= 2 * math.sqrt(target * (1 - target) / self.studies)
            for name, target in TARGETS.items()
            if name in self.means
        )


@contextmanager
def fewer_draws() -> Iterator[None]:
    """Make the library draw `DRAWS` permutations, resamples and weights, in place of 99,999."""

    def few(_: object) -> int:
        return DRAWS

    settings = {
        "range_bound._draws": few,
        "resampling.resample_count": few,
        "sign_flip.random_draws": few,
        "sign_flip.EXACT_PAIRS": 12,
        "sign_flip._LISTED_PAIRS": 12,
        "permutation.random_draws": few,
        "permutation.EXACT_SPLITS": DRAWS,
        "max_t.random_draws": few,
        "effects.PermutationTest": partial(PermutationTest, draws=DRAWS),
        "any_seed.sign_paths": partial(sign_paths, most=2_048),
    }
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(mock.patch(f"evalkit._stats.{name}", value))
        yield


def simulate(study: Study, name: str, least: int, most: int) -> Rates:
    """Run `least` studies, and double them up to `most` while a rate is close to its target."""
    rng, began = generator(0, "calibration", name), time.process_time()
    outcomes: list[Mapping[str, float]] = []
    with fewer_draws():
        while True:
            outcomes += [study(rng, s) for s in range(len(outcomes), 2 * len(outcomes) or least)]
            means = {key: float(np.mean([one[key] for one in outcomes])) for key in outcomes[0]}
            rates = Rates(len(outcomes), means, time.process_time() - began)
            if rates.is_clear() or rates.studies >= most:
                return rates


class Cells:
    """Simulates each cell once, with random numbers of its own. `file` keeps the finished ones."""

    def __init__(self, file: Path | None) -> None:
        self._file = file
        lines = file.read_text(encoding="utf-8").splitlines() if file and file.exists() else []
        saved = (json.loads(line) for line in lines if line.endswith("]]"))
        self.known = {name: Rates(*rates) for name, rates in saved}

    def rates(
        self, title: str, experiment: Experiment, shape: str, runs: int, studies: tuple[int, int]
    ) -> Rates:
        if (name := f"{title}; {shape}; {runs}") not in self.known:
            self.known[name] = simulate(experiment(shape, runs), name, *studies)
            line = json.dumps([name, self.known[name]], ensure_ascii=False)
            print(line, flush=True)
            if self._file:
                with self._file.open("a", encoding="utf-8") as file:
                    file.write("\n" + line)
        return self.known[name]
