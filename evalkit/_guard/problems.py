"""What an audit can find. The codes are stable: programs rely on them."""

from dataclasses import dataclass, field
from typing import Literal

from evalkit._guard.events import Loss

Code = Literal[
    "not-registered",
    "plan-edited",
    "lock-edited",
    "file-changed",
    "ledger-missing",
    "ledger-edited",
    "ledger-reordered",
    "ledger-cut",
    "attempt-deleted",
    "seed-reused",
    "seed-unreserved",
    "seed-dropped",
    "seed-duplicated",
    "seed-swapped",
    "extra-arm",
    "choice-differs",
    "run-repeated",
    "run-shorter",
    "run-longer",
    "rows-missing",
    "grids-differ",
    "results-edited",
    "results-foreign",
    "results-unlisted",
    "weights-edited",
    "timestamp-invalid",
    "digest-differs",
    "replay-differs",
    "replay-failed",
    "report-edited",
    "archive-edited",
    "lfs-pointer",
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
