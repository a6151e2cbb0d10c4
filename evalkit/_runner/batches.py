"""Which seeds share a process, for a trainer with ``seeds_per_process``.

The batches follow from the lock, so a run's numbers depend neither on how many workers there are
nor on what was retried. Only the ledger's record of a crash can split one.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from evalkit._guard.lock import Job, Lock
from evalkit._guard.study import Study


class Batches:
    def __init__(self, study: Study) -> None:
        self._study, lock = study, study.lock
        alike: dict[tuple, dict[int, Job]] = defaultdict(dict)
        for job in lock.jobs:
            alike[job.arm, job.task, job.setting, job.is_trial][job.seed] = job
        self._batch_of: dict[Job, list[Job]] = {}
        for by_seed in alike.values():
            first = next(iter(by_seed.values()))
            if (own := lock.run_config(first).own) and (size := own.seeds_per_process):
                for seeds in [lock.tuning_seeds] if first.is_trial else _stages(lock):
                    for start in range(0, len(seeds), size):
                        batch = [by_seed[seed] for seed in seeds[start : start + size]]
                        self._batch_of |= dict.fromkeys(batch, batch)

    def of(self, job: Job) -> list[Job]:
        """Return the runs whose seeds are given to the process of `job`, including its own.

        Where crashes can make a run count as diverged, a batch that failed is tried again seed by
        seed, so that one seed's crash is not held against the others.
        """
        study, batch = self._study, self._batch_of.get(job, [job])
        ends = (attempt.ended for attempt in study.attempts.get(job.key, ()))
        has_crashed = any(end and end.shared for end in ends)
        return [job] if has_crashed and study.give_up_after(job.key) else batch

    def seeds(self, job: Job) -> list[int]:
        """Return the batch as a receipt records it: empty if the trainer takes one seed."""
        return [one.seed for one in self.of(job)] if job in self._batch_of else []

    def unfinished(self, job: Job) -> list[Job]:
        """Return the runs of the batch of `job` that have no outcome yet."""
        return [one for one in self.of(job) if not self._study.outcome(one.key)]

    def leaders(self, jobs: Iterable[Job]) -> list[Job]:
        """Return the first of these jobs in each batch."""
        first: dict[Job, Job] = {}
        for job in jobs:
            first.setdefault(self.of(job)[0], job)
        return list(first.values())


def _stages(lock: Lock) -> Iterator[list[int]]:
    """Yield the groups of seeds that no batch reaches across: each look's, the spares, the added.

    With a look after every seed, a batch runs ahead of the looks instead.
    """
    sequential = lock.design.sequential
    is_every = sequential is not None and sequential.looks == "every"
    ends = [len(lock.seeds)] if is_every else lock.stopping.looks
    yield from (lock.seeds[start:stop] for start, stop in pairwise([0, *ends]))
    # An extension may use the spares that are left, which must therefore not have been run.
    yield from ([seed] for seed in lock.spares) if lock.design.extension else [lock.spares]
    yield lock.added
