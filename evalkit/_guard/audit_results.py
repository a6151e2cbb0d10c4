"""Are the results those that the ledger recorded, and those that the plan asked for?"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from evalkit._guard.audit_history import damage_problem, lost_entries
from evalkit._guard.events import Ended, Loss, Played
from evalkit._guard.lock import Job, Lock
from evalkit._guard.problems import Code, Problem
from evalkit._guard.shape import shape_problems, steps_by_measure
from evalkit._guard.study import Study
from evalkit._store.files import file_digest
from evalkit._store.ledger import Head
from evalkit._store.receipts import read_packages, read_receipt
from evalkit._store.rows import own_rows, read_rows, values_digest
from evalkit._store.sealed import Damaged, Record, require_fetched
from evalkit._store.upgrade import require_known
from evalkit._store.workspace import StudyPaths


def stored_files(paths: StudyPaths) -> set[Path]:
    """Return the Parquet files of a study's results, except those in trainers' own folders."""
    patterns = ("*.parquet", "runs/**/*.parquet", "raw/**/*.parquet", "arena/**/*.parquet")
    found = (path for pattern in patterns for path in paths.results.glob(pattern))
    return {path for path in found if path.is_file() and not path.name.startswith(".")}


class ResultsAudit:
    """Checks every stored result against the ledger, and keeps the `tables` that are intact."""

    def __init__(self, study: Study, files: set[Path], head: Head | Damaged | None) -> None:
        self._study, self._paths, self._jobs = study, study.paths, study.all_jobs
        #: Each check removes the files that it accounts for, which leaves those the ledger lacks.
        self.unlisted = set(files)
        self.absent_weights = 0
        self._environments: set[str] = set()
        self._counted = {run: e for run in study.attempts if (e := study.counted(run))}
        self.tables: dict[str, pa.Table] = {}
        self.problems = [
            *self._head(head),
            *self._attempts(),
            *(problem for run in self._counted if run in self._jobs for problem in self._run(run)),
            *self._round_robins(),
            *self._unlisted_files(),
            *self._grids(),
        ]

    def _head(self, head: Head | Damaged | None) -> Iterator[Problem]:
        name = self._paths.shown(self._paths.head)
        if isinstance(head, Damaged):
            yield damage_problem(head)
        elif head is None and self._counted:
            yield Problem("results-edited", f"{name}, the copy of the ledger head, is missing.")
        elif head and not self._study.ledger.reaches(head.index, head.entry):
            last = len(self._study.ledger.entries) - 1
            loss = lost_entries(self._study, head.index, head.entry)
            if head.index > last:
                text = f"The ledger ends at entry {last}, but {name} saw entry {head.index}."
                yield Problem("ledger-cut", text, loss)
            else:
                yield Problem("results-foreign", f"{name} is the head of another ledger.", loss)

    def _attempts(self) -> Iterator[Problem]:
        for run, attempts in self._study.attempts.items():
            if run not in self._jobs:
                start = attempts[0].started
                yield from self._labels("The ledger", {start.arm}, {start.seed}, None)
                yield Problem("ledger-edited", f"The ledger has a run, {run}, that no lock has.")
                continue
            job, counted = self._jobs[run][0], self._counted.get(run)
            for end in (attempt.ended for attempt in attempts if attempt.ended):
                if end.outcome == "deleted":
                    # It cannot have finished, but as a crash it might have made the run diverge.
                    hides = self._study.frozen.design.failures.give_up_after is not None
                    loss = Loss(kind="receipt", key=end.hash, subject=run, hides=hides)
                    yield Problem("attempt-deleted", f"An attempt at {job} lost its receipt.", loss)
                elif (
                    counted and end.values not in ("", counted.values) and end.ended < counted.ended
                ):
                    text = "had finished with other numbers before the attempt that was ingested."
                    yield Problem("run-repeated", f"The run of {job} {text}")

    def _run(self, run: str) -> Iterator[Problem]:
        (job, lock), entry, path = self._jobs[run], self._counted[run], self._paths.rows(run)
        self.unlisted.discard(path)
        yield from self._receipt_files(run, entry)
        name = self._paths.shown(path)
        if not path.is_file():
            yield Problem("seed-dropped", f"{name} is missing: the run of {job}.")
            return
        if pointer := self._pointer(path):
            yield pointer
            return
        is_intact = file_digest(path) == entry.rows
        try:
            table, origin = read_rows(path)
        except Damaged as damage:
            yield Problem("results-edited", f"{name} {damage}.")
            return
        if is_intact:
            require_known("rows", origin.get("format", 1), name)
            self.tables[run] = table
        else:
            yield Problem("results-edited", f"{name} is not the file that the run wrote.")
        yield from self._content(name, table, origin, job, lock)

    def _content(
        self, name: str, table: pa.Table, origin: Record, job: Job, lock: Lock
    ) -> Iterator[Problem]:
        """Check a run's rows without trusting the file's hash, which a forger could recompute."""
        entry, rows = self._counted[job.key], own_rows(table)
        yield from self._origin(name, table, origin, job)
        if values_digest(rows) != entry.values:
            twins = (run for run, e in self._counted.items() if e.values == values_digest(rows))
            if (twin := next(twins, None)) in self._jobs:
                other = self._jobs[str(twin)][0]
                code: Code = "seed-swapped" if other.seed == job.seed else "seed-duplicated"
                yield Problem(code, f"{name} holds the numbers of {other}.")
            else:
                yield Problem("results-edited", f"{name} is not the file that the run wrote.")
        if set(table["attempt"].to_pylist()) - {entry.attempt}:
            yield Problem("run-repeated", f"{name} is not from the first attempt to finish.")
        if len({row[:2] for row in rows}) < len(rows):
            yield Problem("seed-duplicated", f"{name} has more than one row for a checkpoint.")
        if entry.outcome == "finished":
            for code, text in shape_problems(rows, lock.design, lock.run_config(job)):
                yield Problem(code, f"{name}: {text}")

    def _origin(
        self, name: str, table: pa.Table, origin: Record, job: Job | None
    ) -> Iterator[Problem]:
        if origin.get("study", self._study.id) != self._study.id:
            yield Problem("results-foreign", f"{name} was written by another study.")
            return
        arms, seeds = (set(table[column].to_pylist()) for column in ("arm", "seed"))
        yield from self._labels(name, arms, seeds, job)

    def _labels(
        self, name: str, arms: set[str], seeds: set[int], job: Job | None
    ) -> Iterator[Problem]:
        """Report arms and seeds that the plan lacks, or that are not those of `job`."""
        locks = self._study.every_lock
        for arm in sorted(arms, key=str):
            if not any(arm in lock.design.arms for lock in locks):
                yield Problem("extra-arm", f'{name} has the arm "{arm}", which the plan has not.')
            elif job and arm != job.arm:
                yield Problem("seed-swapped", f'{name} has rows of "{arm}" in place of {job}.')
        for seed in sorted(seeds, key=str):
            if not any(seed in lock.held_seeds for lock in locks):
                yield Problem("seed-unreserved", f"{name} has the seed {seed}, never reserved.")
            elif job and seed != job.seed:
                yield Problem("seed-duplicated", f"{name} has seed {seed} in place of {job}.")

    def _receipt_files(self, run: str, entry: Ended) -> Iterator[Problem]:
        path = self._paths.receipt(run)
        if problem := self._altered(path, entry.receipt):
            self._forget(run)
            yield problem
            return
        receipt = read_receipt(path)
        yield from self._environment(receipt.platform.get("packages"))
        for name, digest in receipt.files.items():
            file = self._paths.run_file(run, name)
            is_weights = name.startswith("weights/")
            if is_weights and (not file.exists() or self._pointer(file)):
                self.absent_weights += 1
            elif problem := self._altered(file, digest):
                yield Problem("weights-edited", problem.message) if is_weights else problem

    def _environment(self, key: str | None) -> Iterator[Problem]:
        """Check a list of packages, if it is there, against the digest that names it."""
        if key is None or key in self._environments:
            return
        self._environments.add(key)
        if (path := self._paths.environment(key)).exists() and read_packages(path) is None:
            yield Problem("results-edited", f"{self._paths.shown(path)} is not the list that ran.")

    def _round_robins(self) -> Iterator[Problem]:
        for entry in self._study.events(Played):
            file = self._paths.results / "arena" / Path(entry.file).name
            if problem := self._altered(file, entry.rows):
                yield problem

    def _altered(self, path: Path, digest: str) -> Problem | None:
        self.unlisted.discard(path)
        if path.is_file() and file_digest(path) == digest:
            return None
        if path.is_file() and (pointer := self._pointer(path)):
            return pointer
        problem = "is not the file that was written" if path.exists() else "is missing"
        return Problem("results-edited", f"{self._paths.shown(path)} {problem}.")

    def _pointer(self, path: Path) -> Problem | None:
        try:
            with path.open("rb") as file:
                require_fetched(file.read(64), self._paths.shown(path))
        except Damaged as damage:
            return damage_problem(damage)
        return None

    def _forget(self, run: str) -> None:
        """Stop treating this run's files as unlisted."""
        raw = self._paths.results / "raw" / run
        self.unlisted -= {self._paths.rows(run), *raw.glob("*")}

    def _unlisted_files(self) -> Iterator[Problem]:
        """Report the result files that the ledger does not list."""
        # A kill can fall between writing a file and recording it. The file is never read, and
        # the next `run` writes it again.
        for run, attempts in self._study.attempts.items():
            if run not in self._counted and any(a.ended is None for a in attempts):
                self._forget(run)
        for seed in self._study.unplayed(self._study.sample()):
            self.unlisted.discard(self._paths.results / self._study.lock.arena_file(seed))
        for path in sorted(self.unlisted):
            name = self._paths.shown(path)
            yield Problem("results-unlisted", f"{name} is not in the ledger. Move it elsewhere.")
            try:
                table, origin = read_rows(path)
            except Damaged:
                continue
            if named := list(self._origin(name, table, origin, None)):
                yield from named
            elif (run := str(origin.get("run"))) in self._counted:
                is_copy = values_digest(own_rows(table)) == self._counted[run].values
                code: Code = "seed-duplicated" if is_copy else "run-repeated"
                yield Problem(code, f"{name} is a second result for {self._jobs[run][0]}.")

    def _grids(self) -> Iterator[Problem]:
        """Report runs whose checkpoints differ from the others', if the plan leaves them open."""
        lock = self._study.lock
        groups: dict[tuple, dict[Job, tuple[int, ...]]] = defaultdict(dict)
        for job in lock.jobs:
            config = lock.run_config(job)
            if config.grid or job.key not in self.tables:
                continue
            if self._counted[job.key].outcome == "finished":
                steps = steps_by_measure(own_rows(self.tables[job.key]))
                for measure in lock.design.series:
                    groups[job.task, config.length, measure][job] = tuple(steps.get(measure, ()))
        for grids in groups.values():
            usual = Counter(grids.values()).most_common(1)[0][0]
            for job, grid in grids.items():
                if grid != usual and grid and usual:
                    how = "shorter" if grid[-1] < usual[-1] else "longer"
                    how = "on other checkpoints" if grid[-1] == usual[-1] else how
                    yield Problem(
                        "grids-differ",
                        f"The run of {job} is {how} than the others: {len(grid)} checkpoints to "
                        f'step {grid[-1]}, against {len(usual)} to step {usual[-1]}. Fix "steps" '
                        "in the plan.",
                    )
