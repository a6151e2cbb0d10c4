"""`extend`: more seeds for a finished study whose plan kept some alpha for them."""

import secrets
from pathlib import Path

from evalkit._errors import GuardError, InputError
from evalkit._guard.audit import audit
from evalkit._guard.events import Acknowledged, Ended, Extended
from evalkit._guard.locking import taken_seeds
from evalkit._guard.register import Registration, require_reason
from evalkit._guard.seeds import draw
from evalkit._guard.study import Study
from evalkit._guard.traces import unrecorded_outputs
from evalkit._plan.schema import MOST_RUNS, MOST_SEEDS
from evalkit._stats.checks import whole
from evalkit._store.workspace import find_study, running, writing


def extend(
    name: str | Path, *, seeds: int, reason: str, workspace: str | Path = "."
) -> Registration:
    """Add fresh seeds to a finished study whose plan has ``[extension]``. It can be done once.

    `run` then runs them. The verdict on all the seeds is still confirmatory, whatever was seen
    before their number was chosen.

    Parameters
    ----------
    name
        The study's name.
    seeds
        How many to add to each arm.
    reason
        Why. The report shows it.
    workspace
        The folder that holds ``prereg/`` and ``results/``.

    Returns
    -------
    Registration
        The study's `name`, `digest` and `ledger_head`, the added `seeds`, a `summary` of what was
        done, and any `warnings`.

    Raises
    ------
    GuardError
        If the study is unfinished, was extended before, or did not plan for it.

    Examples
    --------
    >>> from pathlib import Path
    >>> plan = Path("prereg/draft.toml")
    >>> _ = plan.write_text(plan.read_text() + "[extension]")
    >>> _ = evalkit.register("draft"), evalkit.run("draft", progress=False)
    >>> len(evalkit.extend("draft", seeds=5, reason="a reviewer asked").seeds)
    5
    """
    require_reason(reason)
    count, root = whole(seeds, "seeds"), Path(workspace)
    with running(find_study(root, name)), writing(root):
        study = (audited := audit(root, name)).passed()
        if refusal := _refusal(study):
            raise GuardError(refusal)
        most = min(MOST_SEEDS, MOST_RUNS // len(study.lock.cells)) - len(study.lock.seeds)
        if count > most:
            raise InputError(f"At most {most:,} seeds can be added to {study.name}.")
        added = draw(secrets.token_bytes(32), count, taken_seeds(root, audited.studies))
        study.append(Extended(reason=reason, seeds=added))
    summary = (
        f"Extended {study.name} by {count} seeds. Its outcomes are hidden again until they have "
        f"run. Commit prereg/, then: evalkit run {study.name}\n"
        f'To take that back: evalkit abandon {study.name} --reason "..."'
    )
    lock = study.lock
    warnings = []
    if lock.design.failures.diverged == "fail":
        warnings.append("Under the plan, a run that diverges on an added seed fails the study.")
    return Registration(
        study.name, lock.digest, tuple(added), (), study.head, summary, tuple(warnings)
    )


def _refusal(study: Study) -> str | None:
    """Return the reason why the study cannot be extended, or None if it can."""
    name = study.name
    instead = (
        f"For a confirmatory answer, run a new study on fresh seeds: evalkit init NEW-NAME --from "
        f"{name}\nTo pool more seeds with these, as an exploratory result, raise the plan's count "
        f'of seeds, then: evalkit amend {name} --reason "..."'
    )
    if study.was_extended:
        return f"{name} was extended before, and that used the rest of its alpha.\n{instead}"
    if not study.has_begun:
        return f'{name} has not run yet. Edit its plan, then: evalkit amend {name} --reason "..."'
    if study.frozen.design.extension is None:
        return (
            f"{name} was registered without [extension], so its test has spent all of alpha. "
            "Adding seeds to a result that has been seen is a second chance at a false positive: "
            f"going from 10 seeds to 20 makes 5% about 8%.\n{instead}"
        )
    if study.plan.extension is None:
        return f"An amendment removed [extension] from {name}. Put it back, and amend again."
    if not study.is_over:
        return f"{name} is unfinished. Run its planned seeds first: evalkit run {name}"
    if study.state != "finished":
        return f"{name} is {study.state}, so it has no verdict to add to.\n{instead}"
    is_cut = any(
        (loss.kind, loss.subject) == ("entries", name)
        for entry in study.events(Acknowledged)
        if entry.index > max(end.index for end in study.events(Ended))
        for loss in entry.losses
    )
    planned = {seed for lock in study.locks for seed in lock.held_seeds}
    if is_cut or {output.seed for output in unrecorded_outputs(study)} - planned:
        return (
            f"{name} may have been extended before, in entries that its ledger has lost.\n{instead}"
        )
    return None
