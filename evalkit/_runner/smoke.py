"""`smoke`: one short run of a plan's own trainer, to find mistakes before registration."""

import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evalkit._errors import InputError, choices
from evalkit._guard.check import locate, shown
from evalkit._guard.lock import Job, Lock
from evalkit._guard.locking import make_lock
from evalkit._guard.studies import Studies
from evalkit._plan.file_checks import file_errors
from evalkit._plan.placeholders import uses
from evalkit._plan.resolve import resolve
from evalkit._plan.schema import Failures, Plan, RunConfig, Seeds
from evalkit._plan.source import read_source
from evalkit._runner.engines import engine
from evalkit._runner.missing_files import how_to_supply, is_private
from evalkit._runner.own_output import read_curves, require_measures
from evalkit._runner.processes import last_line
from evalkit._runner.retries import close_receipts, log_path, output_path
from evalkit._runner.trainers import Batch
from evalkit._runner.working_folder import require_files
from evalkit._store.receipts import Receipt
from evalkit._store.sealed import now
from evalkit._store.workspace import StudyPaths, local_folder
from evalkit._text.printing import Printed, listed

_GRACE_SECONDS = 5.0


@dataclass(frozen=True, repr=False)
class SmokeTest(Printed):
    """Whether the trainer ran, and the plan could read its output. It shows no score."""

    ok: bool
    arm: str
    task: str
    seeds: tuple[int, ...]
    steps: int | None
    #: What happened, in words.
    result: str
    #: The run's folder, with what the trainer printed and wrote.
    folder: str

    def _text(self) -> str:
        task = f' on "{self.task}"' if self.task else ""
        steps = f" for {self.steps:,} steps" if self.steps else ""
        return "\n".join(
            [
                f'Tried "{self.arm}"{task}{steps}, on throwaway seeds. Nothing was recorded.',
                self.result,
                f"What it printed and wrote is in {self.folder}",
            ]
        )


def smoke(
    plan: str | Path,
    *,
    workspace: str | Path = ".",
    arm: str | None = None,
    task: str | None = None,
    steps: int | None = None,
    seconds: float = 60.0,
) -> SmokeTest:
    """Try your own trainer once, briefly and on a throwaway seed, as `run` would start it.

    This executes the plan's command or function. It records nothing, and shows no score.

    Parameters
    ----------
    plan
        The plan's path, or its study's name.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    arm, task
        Which to try. By default the first.
    steps
        The length of the run, if the trainer is told it. For a command with ``{steps}``, the
        default is the plan's first checkpoint.
    seconds
        When to stop the trainer, and read what it has logged so far.

    Returns
    -------
    SmokeTest
        Whether it is `ok`, the `result` in words, and the `folder` with the trainer's output.

    Examples
    --------
    >>> evalkit.smoke("draft").ok
    True
    """
    if not seconds > 0 or (steps is not None and steps < 1):
        raise InputError('"seconds" and "steps" must be above 0.')
    root = Path(workspace).resolve()
    source = read_source(path := locate(root, plan), shown(root, path))
    design = resolve(source, root)
    file_errors(design, source, root, ()).raise_any(InputError)
    arm, task = _cell(design, arm, task)
    config = _shortened(design.recipes[arm][task], steps, seconds)
    short = _only(design, arm, task, config)
    lock = make_lock(StudyPaths(root, "smoke"), source, short, Studies(root))
    require_files(root, lock)
    jobs = [job for job in lock.jobs if job.task == task]
    shutil.rmtree(folder := local_folder(root) / "smoke", ignore_errors=True)
    batch = lock.seeds if config.own and config.own.seeds_per_process else []
    for job in jobs:
        receipt = Receipt(
            study="", run=job.key, amendments=0, id=secrets.token_hex(8), started=now(), batch=batch
        )
        receipt.write(receipt.path(folder / job.key))
    with engine(lock, jobs=1, scheduler=None) as worker:
        worker.submit(Batch(lock, jobs, root, root, folder)).result()
    verdicts = {
        job: _verdict(root, lock, job, folder / job.key, folder / jobs[0].key) for job in jobs
    }
    job = min(jobs, key=lambda job: verdicts[job][0])
    ok, result = verdicts[job]
    if not ok and config.length != design.recipes[arm][task].length:
        result += " If only the run's shortness is at fault, try it with more --steps."
    place = shown(root, folder / job.key)
    return SmokeTest(ok, arm, task, tuple(lock.seeds), config.length, result, place)


def _cell(plan: Plan, arm: str | None, task: str | None) -> tuple[str, str]:
    """Return the first arm and task of the user's own trainer that agree with those given."""
    if not (cells := list(plan.own_trainers)):
        raise InputError("The plan has no command or function of your own, so none needs trying.")
    for place, (kind, name) in enumerate((("arm", arm), ("task", task))):
        known = list(dict.fromkeys(cell[place] for cell in cells))
        if name is not None and name not in known:
            valid = choices(name, filter(None, known), f"{kind}s")
            raise InputError(f'Your own trainer has no {kind} "{name}". {valid}')
        cells = [cell for cell in cells if name in (None, cell[place])]
    return cells[0]


def _shortened(config: RunConfig, steps: int | None, seconds: float) -> RunConfig:
    """Return the run config with a time limit and, if the trainer is told it, a shorter length."""
    own = config.own
    assert own is not None
    if steps and own.command and not uses(own, "steps"):
        raise InputError("The command has no {steps}, so its length cannot be set. Use --seconds.")
    changes: dict[str, object] = {"timeout": seconds, "grace": _GRACE_SECONDS}
    grid = config.grid
    if steps or uses(own, "steps"):
        steps = steps or next(filter(None, grid or ()), config.length)
        grid = [*(step for step in grid if step < steps), steps] if grid and steps else grid
        changes |= {"steps": steps, "checkpoint_every": None}
    return config.model_copy(update={"own": own.model_copy(update=changes), "grid": grid})


def _only(plan: Plan, arm: str, task: str, config: RunConfig) -> Plan:
    """Return a pilot of one run config on fresh seeds: two, if they can share a process."""
    assert config.own is not None
    parts = dict.fromkeys(["sequential", "extension", "arena", "tuning", "searches", "crossing"])
    # A metric may need checkpoints that the short run lacks.
    final = {"summary": "final", "k": None, "step": None, "threshold": None, "chosen_on": None}
    return plan.model_copy(
        update=parts
        | {
            "seeds": Seeds(count=min(config.own.seeds_per_process or 1, 2)),
            "arms": {arm: plan.arms[arm]},
            "recipes": {arm: plan.recipes[arm] | {task: config}},
            "metrics": {name: one.model_copy(update=final) for name, one in plan.metrics.items()},
            "hypotheses": {},
            "failures": Failures(),
        }
    )


def _verdict(root: Path, lock: Lock, job: Job, folder: Path, leader: Path) -> tuple[bool, str]:
    """Return whether a run went well, and why. `leader` is the folder that its process wrote to."""
    receipt = close_receipts(folder)[-1]
    if receipt.outcome == "finished":
        return True, f"It finished, and the plan can read {listed(list(lock.design.series))}."
    if receipt.outcome == "diverged":
        return False, f"It diverged: {receipt.reason}."
    why = f"It failed: {receipt.reason}{last_line(log_path(folder, receipt))}."
    if missing := receipt.missing:
        why += " " + how_to_supply(missing, root, lock.design, as_data=is_private(missing, root))
    if receipt.outcome != "timeout":
        return False, why
    stopped = "It was still running when its time was up"
    with suppress(InputError):
        out = output_path(leader, receipt)
        curves, _ = read_curves(out, lock.design, lock.run_config(job), job.seed, receipt.batch)
        try:
            require_measures(curves, lock.design)
        except InputError as error:
            return False, f"{stopped}, and {error}"
        return True, f"{stopped}. Its log has the plan's measures. Its length was not checked."
    return False, f"{stopped}, with no log that can be read. Give it more --seconds."
