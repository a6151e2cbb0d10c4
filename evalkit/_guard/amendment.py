"""Amendments to a registered plan: working out what one would cost, and recording it."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from evalkit._errors import GuardError, InputError, quoted
from evalkit._guard.audit import Audit
from evalkit._guard.check import admit
from evalkit._guard.events import Amended, Ended, Extended, ReplaySummary
from evalkit._guard.lineage import earlier_budgets
from evalkit._guard.lock import Job, Lock
from evalkit._guard.locking import lock_warnings, make_lock, store_lock
from evalkit._guard.reuse import (
    Cell,
    on_registered_tasks,
    only_rereads,
    same_training,
    tuned_alike,
    unread_runs,
)
from evalkit._guard.sealed_code import seal_if_writable
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._guard.traces import UnrecordedOutput, unrecorded_outputs
from evalkit._plan.difference import differences
from evalkit._plan.fairness import cautions
from evalkit._plan.pinned import digests, file_changes
from evalkit._plan.resolve import resolve
from evalkit._plan.schema import Plan
from evalkit._plan.snapshot import WorkingTree, is_within
from evalkit._plan.source import Source, read_source
from evalkit._store.files import write_json
from evalkit._text.printing import listed

#: The audit's problems that an amendment can resolve.
AMENDABLE = {"plan-edited", "file-changed", "grids-differ", "lock-edited", "seed-reused"}


@dataclass(frozen=True)
class Amendment:
    study: Study
    lock: Lock
    changes: list[str]
    warnings: list[str]
    unrecorded: list[UnrecordedOutput]
    #: The replay that showed the changed code to give the same numbers, if there was one.
    replay: ReplaySummary | None = None
    #: Whether it discards every run so far.
    restart: bool = False
    #: If it only changes how output is read, the number of runs whose output will be read again.
    rereads: int = 0

    @property
    def is_fresh(self) -> bool:
        """Whether the study starts again on seeds that it never held."""
        return self.restart or self.study.starts_afresh(self.lock, len(self.study.history))

    @property
    def has_begun(self) -> bool:
        """Whether outcomes may have been seen on the seeds that it keeps."""
        seen = {output.seed for output in self.unrecorded} & set(self.lock.all_seeds)
        return not (self.is_fresh or self.rereads) and (self.study.has_begun or bool(seen))

    @property
    def exploratory(self) -> list[str]:
        """The hypotheses that this amendment makes exploratory."""
        before = self.study.changed_hypotheses
        return [name for name in self._changed if name not in before]

    @property
    def restored(self) -> list[str]:
        """The hypotheses that this amendment returns to their registered form."""
        kept = self.lock.design.hypotheses
        return [n for n in self.study.changed_hypotheses if n in kept and n not in self._changed]

    @property
    def _changed(self) -> list[str]:
        return self.lock.touches(self.study.frozen) if self.has_begun else []

    @property
    def runs_again(self) -> list[Job]:
        """The runs that have a result now, and that this amendment would make run again."""
        study = self.study
        done = {(j.arm, j.task, j.seed) for j in study.lock.jobs if study.outcome(j.key)}
        sample = study.sample(lock=self.lock.extended(study.lock.added).tuned(study.choices))
        pending = sample.pending_trials + sample.pending
        return [job for job in pending if (job.arm, job.task, job.seed) in done]

    def code_fixes(self) -> list[tuple[Lock, list[Cell]]]:
        """Return the earlier locks whose runs could be kept if a replay gives the same numbers.

        The registered lock comes first. Each is paired with the arms and tasks that differ from it
        only in code.
        """
        study, found = self.study, []
        if not self.has_begun:
            return []
        for old in [study.frozen] if study.frozen is study.lock else [study.frozen, study.lock]:
            cells = [cell for cell in self.lock.cells if self.lock.differs_in_code(old, *cell)]
            has_runs = any(study.counted(j.key) for j in old.jobs if (j.arm, j.task) in set(cells))
            if has_runs and not self.unpinned(old):
                found.append((old, cells))
        return found

    def unpinned(self, old: Lock) -> list[str]:
        """Return the files that `old` pins, and that runs would now read as data.

        No replay can vouch for those, as they could be edited after it.
        """
        data = WorkingTree(self.study.paths.root, self.lock.data).data
        dropped = digests(old.files).keys() - digests(self.lock.files).keys()
        return sorted(name for name in dropped if is_within(name, data))

    def supplying_files(self) -> "Amendment":
        """Return this amendment, at no cost where it only gives runs the files that they lack.

        After a run has failed for a missing file, that holds for arms with no result. It holds for
        all arms of a study from before runs were isolated, if it declares what they read as data.
        """
        study, old, new = self.study, self.study.lock, self.lock
        has_results = {(job.arm, job.task) for job in old.jobs if study.counted(job.key)}
        since = max((entry.index for entry in study.events(Amended)), default=0)
        was_lacking = any(end.missing and end.index > since for end in study.events(Ended))
        declares_data = not study.locks[0].is_isolated and new.files == old.files
        cells = [
            cell
            for cell in new.cells
            if new.differs_in_code(old, *cell) and new.only_adds_to(old, *cell)
            if declares_data or (was_lacking and cell not in has_results)
        ]
        return self.keeping_runs(old, cells, None) if cells else self

    def keeping_runs(
        self, old: Lock, cells: list[Cell], replay: ReplaySummary | None
    ) -> "Amendment":
        """Return this amendment, changed so that `old`'s runs count for these arms and tasks."""
        same = {self.lock.content_digest(*cell): old.run_id(*cell) for cell in cells}
        record = self.lock.record() | {"same_runs": self.lock.same_runs | same}
        return replace(self, lock=Lock.model_validate(record), replay=replay)

    def cost(self) -> list[str]:
        """Describe the consequences, in sentences that are true before and after recording."""
        is_tuned = any(map(self.study.is_trial, self.study.attempts))
        tuning = []
        if trials := sum(job.is_trial for job in self.runs_again):
            tuning = [f"{trials:,} tuning runs are to be done again. The report counts both sets."]
        if self.restart:
            done = self.study.finished_before(len(self.study.history))
            stands = ["Its tuning stands."] if is_tuned and not tuning else []
            return [
                f"Its {done:,} finished runs are discarded, and it starts again on fresh seeds, "
                "with its status. The report gives the reason and that number.",
                *tuning,
                *stands,
            ]
        if self.rereads:
            return [
                "It only changes how output is read, so the study keeps its seeds and its "
                f"status. The kept output of {self.rereads:,} run(s) is read by the next `run`."
            ]
        if self.is_fresh:
            what = "No result but the tuning's" if is_tuned else "No result"
            return [f"{what} is on the record, so it keeps its status, on fresh seeds.", *tuning]
        if not self.has_begun:
            what = "Only the tuning" if is_tuned else "No run"
            lines = [f"{what} had begun, so it keeps its status.", *tuning]
            if self.lock.touches(self.study.lock):
                lines.append("The seeds stay, so the report will say that a peek is not ruled out.")
            return lines
        lines = []
        if self.replay:
            lines.append(
                f"The changed code gives the same numbers in {self.replay.replayed} replayed runs "
                f"of {self.replay.runs}, so the runs stand."
            )
        if unpinned := self.unpinned(self.study.lock):
            lines.append(f"No longer pinned, which is a change of code: {listed(unpinned)}.")
        if not self.study.has_begun:
            places = listed([output.place for output in self.unrecorded], 3)
            lines.append(f"Runs on these seeds were made off the record: {places}.")
        if self.exploratory:
            lines.append(f"This makes exploratory: {quoted(self.exploratory)}.")
        for name, hypothesis in self.lock.design.hypotheses.items():
            was = self.study.plan.hypotheses.get(name)
            if was and hypothesis.tasks and not was.tasks and name not in self._changed:
                lines.append(f"{name} stays on its registered tasks, {quoted(hypothesis.tasks)}.")
        if self.restored:
            lines.append(f"As registered again, with its status: {quoted(self.restored)}.")
        if not (self.exploratory or self.restored):
            lines.append("No further hypothesis is touched." if self._changed else _UNTOUCHED)
        if again := self.runs_again:
            arms = quoted(dict.fromkeys(job.arm for job in again))
            among = f" {trials:,} of them are tuning runs." if trials else ""
            lines.append(f"{len(again):,} runs are to be done again, of {arms}.{among}")
        return lines

    def record(self, reason: str, studies: Studies) -> None:
        study, root = self.study, self.study.paths.root
        seal_if_writable(root, study.lock)
        lock = store_lock(study.paths, self.lock, studies)
        study.append(
            Amended(
                reason=reason,
                changes=self.changes,
                lock=lock,
                unrecorded=sorted(output.seed for output in self.unrecorded),
                replay=self.replay,
                **{key: value for key in ("restart", "rereads") if (value := getattr(self, key))},
            )
        )
        write_json(study.paths.lock, lock.record())


_UNTOUCHED = "No hypothesis is touched."


def propose(audited: Audit, *, keep_code: bool = False, restart: bool = False) -> Amendment:
    """Return the amendment that the working tree's edits would make, without writing anything.

    With `keep_code`, only the edits to the plan count. With `restart`, the study gets fresh seeds.
    """
    study, studies = audited.passed(AMENDABLE), audited.studies
    study.require_open()
    paths, old = study.paths, study.lock
    source = read_source(paths.plan, paths.shown(paths.plan))
    design = _keeping_defaults(paths.root, old, resolve(source, paths.root))
    if restart:
        _require_restartable(study, design)
        # Earlier amendments may have limited hypotheses to the tasks of the runs now discarded.
        written = resolve(source, paths.root).hypotheses
        tasks = {
            k: h.model_copy(update={"tasks": written[k].tasks})
            for k, h in design.hypotheses.items()
        }
        design = design.model_copy(update={"hypotheses": tasks})
    else:
        design = on_registered_tasks(study, design)
    admit(design, source, studies, study, [*old.files, *old.data] if keep_code else ())
    unrecorded = unrecorded_outputs(study)
    lock = partial(make_lock, paths, source, design, studies, before=study, keep_code=keep_code)
    draft = Amendment(study, lock(), [], [], unrecorded).supplying_files()
    alike = same_training(study, draft.lock) if unread_runs(study) else []
    new = draft.keeping_runs(old, [*alike, *tuned_alike(study, draft.lock)], None).lock
    is_tainted = _is_tainted(audited)
    rereads = (
        len(unread_runs(study)) if only_rereads(study, new) and not (restart or is_tainted) else 0
    )
    if restart or (not rereads and _must_redraw(audited, new, unrecorded)):
        new = lock(redraw=True)
    then, now = digests(old.files), digests(new.files)
    if keep_code and (dropped := sorted(then.keys() - now.keys())):
        raise GuardError(
            f"The plan no longer pins {listed(dropped)}, and that is a change of code. Put its "
            '"files" back, or amend without --keep-code.'
        )
    changes = [*differences(old.plan, new.plan).values()]
    changes += file_changes(then, now, gone="is no longer pinned")
    changed_data = (name for name, was in old.data.items() if new.data.get(name, was) != was)
    changes += (f"the data {name} was changed" for name in changed_data)
    # A corrected statistical method applies without an amendment, so its version is no change.
    had, has = (
        {k: v for k, v in x.versions.items() if not k.startswith("method ")} for x in (old, new)
    )
    changes += differences({"version": had}, {"version": has}).values()
    warnings = [
        *cautions(design, source, paths.root, earlier_budgets(design, studies)),
        *lock_warnings(new, studies),
    ]
    amendment = Amendment(study, new, changes, warnings, unrecorded, None, restart, rereads)
    if not (changes or amendment.is_fresh or amendment.code_fixes()):
        raise nothing_to_amend(study)
    if study.has_begun and not amendment.is_fresh and new.run_series != old.run_series:
        raise GuardError(
            "The runs were measured as they trained, so the built-in measures cannot change "
            f"now. Undo that edit, or start again: {way_to_start_again(study)}"
        )
    return amendment


def can_restart(study: Study) -> bool:
    """Whether no verdict of the study has been fixed, so that a restart cannot be for its sake."""
    return not (study.is_over or study.is_decided or study.events(Extended))


def way_to_start_again(study: Study) -> str:
    """Return the command that asks the study's question again, on fresh seeds."""
    if can_restart(study):
        return f'evalkit amend {study.name} --restart --reason "..."'
    return f"evalkit init NEW-NAME --from {study.name}"


def _require_restartable(study: Study, plan: Plan) -> None:
    if not can_restart(study):
        raise GuardError(
            f"The registered runs of {study.name} have ended, so its results stay on the record. "
            f"To ask again, on fresh seeds: {way_to_start_again(study)}"
        )
    if {seed for lock in study.every_lock for seed in lock.all_seeds} & {*(plan.seeds.list or ())}:
        raise GuardError(
            f"A restart needs fresh seeds, and the plan lists seeds that {study.name} has held. "
            f"Write count = {plan.seeds.size} in place of the list."
        )


def _is_tainted(audited: Audit) -> bool:
    """Whether outcomes on the study's seeds may be known from elsewhere, or from lost entries."""
    is_reused = any(problem.code == "seed-reused" for problem in audited.verification.problems)
    return is_reused or audited.passed(AMENDABLE).hidden_entries


def nothing_to_amend(study: Study) -> InputError:
    name = study.paths.shown(study.paths.plan)
    return InputError(f"{name} matches its lock, so there is nothing to amend. Edit it first.")


def _must_redraw(audited: Audit, new: Lock, unrecorded: list[UnrecordedOutput]) -> bool:
    """Whether the amended plan needs fresh seeds.

    Outcomes may have been seen that the ledger does not hold. So until it holds a result, any
    change beyond wording gets seeds that nobody can have tried.
    """
    study = audited.passed(AMENDABLE)
    if new.design.seeds.list or study.has_results(len(study.history)):
        return False
    if _is_tainted(audited) or new.substance != study.lock.substance:
        return True
    earlier = study.locks[study.last_draw :]
    if any(_moves_a_label(lock.design, new.design) for lock in earlier):
        return True
    was_run = study.has_begun or any(output.seed in new.all_seeds for output in unrecorded)
    return was_run and new.all_seeds != study.lock.all_seeds


def _moves_a_label(old: Plan, new: Plan) -> bool:
    """Whether an arm takes the name or label of another arm, which could reverse a claim."""

    def names(plan: Plan, arm: str) -> set[str]:
        label = plan.arms[arm].label or arm
        return {text.casefold() for text in ([label] if isinstance(label, str) else label.values())}

    return any(
        names(new, arm) & (names(old, other) | {other.casefold()})
        for arm in new.arms.keys() & old.arms.keys()
        if names(new, arm) != names(old, arm)
        for other in old.arms.keys() - {arm}
    )


def _keeping_defaults(root: Path, old: Lock, new: Plan) -> Plan:
    """Return the amended plan, keeping each registered default that evalkit has since changed."""

    def merge(registered: Any, today: Any, amended: Any) -> Any:
        if not all(isinstance(table, dict) for table in (registered, today, amended)):
            return registered if amended == today else amended
        shared = registered.keys() & today.keys()
        merged = {
            key: merge(registered[key], today[key], value) if key in shared else value
            for key, value in amended.items()
        }
        if "algorithm" in shared:  # A setting that a trainer has gained since stays unset.
            gained = today["settings"].keys() - registered["settings"].keys()
            for key in gained & amended["settings"].keys():
                if amended["settings"][key] == today["settings"][key]:
                    del merged["settings"][key]
        return merged

    try:
        today = resolve(Source("", "", old.plan), root)
    except InputError:
        return new
    merged = merge(old.resolved, today.model_dump(mode="json"), new.model_dump(mode="json"))
    return Plan.model_validate(merged)
