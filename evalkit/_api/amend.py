"""`amend`: register edits to a plan, after saying what they cost."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from evalkit._errors import GuardError
from evalkit._guard.amendment import (
    Amendment,
    can_restart,
    nothing_to_amend,
    propose,
    way_to_start_again,
)
from evalkit._guard.audit import audit
from evalkit._guard.events import ReplaySummary
from evalkit._guard.register import Registration, require_reason
from evalkit._runner.replay import replay as train_again
from evalkit._runner.replay import runs_to_try, seconds_of
from evalkit._store.workspace import find_study, running, writing
from evalkit._text.numerals import duration


@dataclass(frozen=True, repr=False, kw_only=True)
class AmendmentResult(Registration):
    """What an amendment changed and cost. A dry run shows the current digest and seeds."""

    dry_run: bool
    changes: tuple[str, ...]
    #: The hypotheses that become exploratory, and those that become confirmatory again.
    exploratory: tuple[str, ...]
    restored: tuple[str, ...]
    fresh_seeds: bool
    runs_again: int
    #: How many runs were replayed with the changed code or, in a dry run, would be.
    replays: int

    def _text(self) -> str:
        warnings = (f"Warning: {warning}" for warning in self.warnings)
        return "\n".join([self.summary, *warnings]) if self.dry_run else super()._text()


def amend(
    name: str | Path,
    *,
    reason: str = "",
    workspace: str | Path = ".",
    dry_run: bool = False,
    keep_code: bool = False,
    restart: bool = False,
    replay: bool = True,
    confirm: Callable[[str], bool] | None = None,
) -> AmendmentResult:
    """Register the edits to a study's plan and pinned files, and keep what it said before.

    Until a run has a result, the study stays confirmatory, and gets fresh seeds if its kind,
    hypotheses or training change. After that, a hypothesis is exploratory for as long as it
    differs from the registered one. If only code changed, runs of every arm are replayed, which
    executes the plan's code. If they give the same numbers, nothing is lost.

    Parameters
    ----------
    name
        The study's name.
    reason
        Why. The report shows it. A dry run needs none.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    dry_run
        Only say what it would cost. Nothing is written or executed.
    keep_code
        Change the plan alone. The code stays as it was registered, whatever the workspace holds.
    restart
        Discard an unfinished study's runs, on the record, and start again on fresh seeds. It stays
        confirmatory. The report quotes the reason, and says how many runs had finished.
    replay
        Whether to try changed code on finished runs. Without that, it counts as new training.
    confirm
        Is shown the cost before a replay, and before anything is recorded. If it returns false,
        nothing is amended.

    Returns
    -------
    AmendmentResult
        All that `register` returns, and the `changes`, the hypotheses that become `exploratory`
        or are `restored`, whether there are `fresh_seeds`, and the numbers of `runs_again` and of
        `replays`.

    Examples
    --------
    >>> with open("train.py", "a") as file:
    ...     _ = file.write("# A comment.")
    >>> evalkit.amend("example", dry_run=True, replay=False).exploratory
    ('H1', 'H2')
    >>> amended = evalkit.amend("example", reason="a comment")
    >>> amended.exploratory, amended.runs_again, amended.replays
    ((), 0, 14)
    """
    root = Path(workspace)
    if dry_run:
        return _dry_run(propose(audit(root, name), keep_code=keep_code, restart=restart), replay)
    require_reason(reason)
    with running(find_study(root, name)):
        proposal, notes = (
            propose(audit(root, name), keep_code=keep_code, restart=restart),
            list[str](),
        )
        tried = _dry_run(proposal, replay)
        _ask(confirm, tried.summary)
        if tried.replays:
            proposal, notes = _replay_code_fix(proposal)
        if not (proposal.changes or proposal.is_fresh or proposal.replay):
            raise GuardError(" ".join(notes)) if notes else nothing_to_amend(proposal.study)
        if tried.replays and not proposal.replay:
            _ask(confirm, "\n".join([*notes, _dry_run(proposal, False).summary]))
        # A replay or an answer can take hours, in which the workspace may have moved on.
        with writing(root):
            final = propose(audited := audit(root, name), keep_code=keep_code, restart=restart)
            if final.lock.digest != proposal.lock.digest:
                raise GuardError("The plan or its files changed meanwhile. Nothing was amended.")
            if proposal.replay:
                lock = final.lock.model_validate(
                    final.lock.record() | {"same_runs": proposal.lock.same_runs}
                )
                final = replace(final, lock=lock, replay=proposal.replay)
            lines = [*notes, *final.cost(), *_offer_of_restart(final)]
            summary = " ".join([f"Amended {final.study.name}.", *lines])
            result = _result(final, summary, final.replay.replayed if final.replay else 0, False)
            final.record(reason, audited.studies)
    lock = final.lock
    now = {"digest": lock.digest, "seeds": tuple(lock.seeds), "spares": tuple(lock.spares)}
    return replace(result, **now, ledger_head=final.study.head)  # type: ignore[arg-type]


def _offer_of_restart(proposal: Amendment) -> Iterator[str]:
    if proposal.exploratory and can_restart(study := proposal.study):
        command = way_to_start_again(study)
        yield f"To stay confirmatory, discard the runs and take fresh seeds: {command}"


def _ask(confirm: Callable[[str], bool] | None, cost: str) -> None:
    if confirm and not confirm(cost):
        raise GuardError("Nothing was amended.")


def _dry_run(proposal: Amendment, replay: bool) -> AmendmentResult:
    study, lines, replays = proposal.study, proposal.cost(), 0
    for old, cells in proposal.code_fixes() if replay else ():
        jobs, total = runs_to_try(study, old, cells)
        if jobs:
            replays, seconds = len(jobs), sum(seconds_of(study, job) for job in jobs)
            kept = proposal.keeping_runs(old, cells, None).cost()
            lines = [
                f"The changed code is first tried on {replays:,} of the {total:,} finished runs "
                f"that it affects, which takes about {duration(seconds)}.",
                " ".join(["\nIf the numbers are identical, the runs stand.", *kept]),
                " ".join(["\nIf not:", *lines]),
            ]
            break
    else:
        if replay and proposal.code_fixes():
            lines.append("No replay can keep the runs, as an arm has no finished run to compare.")
    if study.state == "finished" and proposal.code_fixes():
        lines.append("\nA finished study needs no amendment when its code moves on.")
    if proposal.code_fixes() and proposal.lock.plan != study.lock.plan:
        lines.append("\nTo change the plan alone, and keep the registered code, add --keep-code.")
    lines += (f"\n{offer}" for offer in _offer_of_restart(proposal))
    summary = " ".join([f"Amending {study.name}, if you go on:", *lines]).replace(" \n", "\n")
    return _result(proposal, summary, replays, True)


def _replay_code_fix(proposal: Amendment) -> tuple[Amendment, list[str]]:
    """Replay finished runs with the changed code.

    If all are identical, return an amendment that keeps the runs. Otherwise return `proposal`, and
    a note on the replay that differed.
    """
    study, notes = proposal.study, []
    for old, cells in proposal.code_fixes():
        jobs, total = runs_to_try(study, old, cells)
        for job in jobs:
            again = train_again(study, proposal.lock, job)
            if again.result != "identical":
                notes = [f"The replay of {job} is not identical: {again.why}."]
                break
        else:
            if jobs:
                return proposal.keeping_runs(
                    old, cells, ReplaySummary(replayed=len(jobs), runs=total)
                ), []
    return proposal, notes


def _result(proposal: Amendment, summary: str, replays: int, dry_run: bool) -> AmendmentResult:
    study = proposal.study
    return AmendmentResult(
        name=study.name,
        digest=study.lock.digest,
        seeds=tuple(study.lock.seeds),
        spares=tuple(study.lock.spares),
        ledger_head=study.head,
        summary="\n".join([summary, *(f"  {change}" for change in proposal.changes)]),
        warnings=tuple(proposal.warnings),
        dry_run=dry_run,
        changes=tuple(proposal.changes),
        exploratory=tuple(proposal.exploratory),
        restored=tuple(proposal.restored),
        fresh_seeds=proposal.is_fresh,
        runs_again=len(proposal.runs_again),
        replays=replays,
    )
