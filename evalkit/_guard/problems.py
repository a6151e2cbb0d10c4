"""What an audit can find. The codes are stable: programs rely on them."""

from dataclasses import dataclass, field
from typing import Literal

from evalkit._guard.events import Loss

Code = Literal[
    "not-registered",  # The plan has no ledger.
    "plan-edited",  # The plan's file differs from what the ledger holds.
    "lock-edited",  # The lock's file differs from what the ledger holds.
    "file-changed",  # A pinned file's content is lost. From `run`: the working file differs.
    "ledger-missing",  # The ledger is gone.
    "ledger-edited",  # The hash chain is broken, or holds an unknown or malformed event.
    "ledger-reordered",  # The ledger's entries are out of order.
    "ledger-cut",  # The ledger lacks an entry that the results or a later lock refer to.
    "attempt-deleted",  # An earlier study's ledger, a declaration of seeds or a receipt is gone.
    "seed-reused",  # A confirmatory study's seed was not fresh.
    # The next four say that the results' seeds are not the lock's, one for one.
    "seed-unreserved",
    "seed-dropped",
    "seed-duplicated",
    "seed-swapped",
    "extra-arm",  # The results have an arm that the plan lacks.
    "choice-differs",  # The logged choice of settings is not the one that the trials' rows give.
    "run-repeated",  # A result is not from the first attempt to finish.
    # The next three say that a run does not have the plan's checkpoints.
    "run-shorter",
    "run-longer",
    "rows-missing",
    "grids-differ",  # The plan fixes no checkpoints, and the runs disagree on them.
    "results-edited",  # A file of results was changed.
    "results-foreign",  # A file of results came from another study.
    "results-unlisted",  # A file of results is not in the ledger.
    "weights-edited",  # A policy file is there, but is not the one written.
    "timestamp-invalid",  # A time-stamp does not verify.
    "digest-differs",  # The digest that was expected is not this record's.
    "replay-differs",  # A replay on the same platform gave other numbers.
    "replay-failed",  # No replay finished.
    "report-edited",  # A file of the report is not the one written.
    "archive-edited",  # A file of an archive is not the one exported, or not what the ledger gives.
    "lfs-pointer",  # A file is still a Git LFS pointer.
]

#: Problems that leave the stored numbers and the ledger as they were written.
DATA_INTACT = {
    "plan-edited",
    "lock-edited",
    "file-changed",
    "attempt-deleted",
    "seed-reused",
    "run-repeated",
    "grids-differ",
    "weights-edited",
    "timestamp-invalid",
}


@dataclass(frozen=True)
class Problem:
    code: Code
    message: str
    #: What is lost, if this is a problem that `acknowledge` can record.
    loss: Loss | None = field(default=None, repr=False)


def still_allowed(problems: tuple[Problem, ...], name: str) -> list[str]:
    """Return the steps that the owner of a study with these problems can still take."""
    codes = {problem.code for problem in problems}
    if codes == {"not-registered"}:
        return [f"Register it: evalkit register prereg/{name}.toml"]
    if codes <= {"digest-differs", "replay-differs", "replay-failed"}:
        return []
    if "archive-edited" in codes:
        return ["Get the archive again from its author."]
    if "lfs-pointer" in codes:
        return ["Fetch the files: git lfs pull"]
    if codes == {"report-edited"}:
        return [f"Write the report again from the results: evalkit report {name}"]
    allowed = ["Restore what was changed, from version control or a backup: the study then stands."]
    if codes <= {"seed-reused", "run-repeated", "grids-differ"}:
        allowed = []
    if losses := [problem.loss for problem in problems if problem.loss]:
        cost = " and make the findings exploratory" if any(loss.hides for loss in losses) else ""
        allowed.append(
            f'If it is gone, record the loss{cost}: evalkit acknowledge {name} --reason "..."'
        )
    elif codes <= {"plan-edited", "file-changed", "grids-differ", "seed-reused"}:
        allowed.append(
            f"See what recording a change of plan would cost: evalkit amend {name} --dry-run"
        )
    if "lock-edited" in codes:
        allowed.append(f"Write the lock again from the ledger: evalkit register {name}")
    if codes <= DATA_INTACT:
        allowed.append(f"Analyse the results as exploratory: evalkit explore {name}")
    else:
        allowed.append("Analyse any table of results as exploratory: evalkit compare FILE")
    return [*allowed, f"Ask again on fresh seeds: evalkit init NEW-NAME --from {name}"]
