"""What writes a plan into a ledger: `register`, `abandon` and `timestamp`."""

from dataclasses import dataclass
from pathlib import Path

from evalkit._errors import GuardError, InputError
from evalkit._guard.audit import audit
from evalkit._guard.audit_plan import lock_changes
from evalkit._guard.check import admit, locate, shown
from evalkit._guard.events import Abandoned, Acknowledged, Registered, Stamped
from evalkit._guard.lineage import earlier_budgets
from evalkit._guard.locking import lock_warnings, make_lock, store_lock
from evalkit._guard.problems import DATA_INTACT
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._plan.fairness import cautions
from evalkit._plan.pinned import changed_files
from evalkit._plan.resolve import resolve
from evalkit._plan.source import read_source
from evalkit._store.files import write_json
from evalkit._store.git_rules import keep_plans, keep_results
from evalkit._store.ledger import Ledger
from evalkit._store.workspace import StudyPaths, find_study, running, writing
from evalkit._text.printing import Printed, listed


@dataclass(frozen=True, repr=False)
class Registration(Printed):
    """A study's lock, after a command that wrote to its ledger."""

    name: str
    digest: str
    seeds: tuple[int, ...]
    spares: tuple[int, ...]
    ledger_head: str
    #: What was done, and what follows from it.
    summary: str
    warnings: tuple[str, ...] = ()

    def _text(self) -> str:
        lines = [
            self.summary,
            f"  plan digest  {self.digest}",
            f"  seeds        {listed(self.seeds, 12)}",
        ]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])


def _registration(study: Study, summary: str, warnings: tuple[str, ...] = ()) -> Registration:
    lock, head = study.lock, study.head
    seeds, spares = tuple(lock.seeds), tuple(lock.spares)
    return Registration(study.name, lock.digest, seeds, spares, head, summary, warnings)


def register(
    plan: str | Path, *, workspace: str | Path = ".", timestamp: str | None = None
) -> Registration:
    """Lock a plan, seal a copy of its pinned files, and reserve its seeds.

    Doing so again only writes what is missing: the lock, the sealed copy or the rules for git.

    Parameters
    ----------
    plan
        The path ``prereg/NAME.toml``, or the study's name.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    timestamp
        The address of an RFC 3161 authority. It signs the plan's digest, and fresh seeds derive
        from its signature.

    Returns
    -------
    Registration
        The study's `name`, `digest`, `seeds`, `spares` and `ledger_head`, a `summary` of what was
        done, and any `warnings`.

    Examples
    --------
    >>> len(evalkit.register("prereg/draft.toml").seeds)
    7
    """
    root = Path(workspace)
    path = locate(root, plan)
    source = read_source(path, shown(root, path))
    paths = StudyPaths(root, path.stem)
    if path.resolve() != paths.plan.resolve():
        raise InputError(
            f"{path} must be at {paths.plan} to be registered. Move it, or pass --workspace."
        )
    if _is_registered(paths):
        return _register_again(paths, timestamp)
    design = resolve(source, root)
    with writing(root):
        if _is_registered(paths):
            return _register_again(paths, timestamp)
        studies = Studies(root)
        _require_new_name(paths, studies)
        admit(design, source, studies)
        lock = make_lock(paths, source, design, studies, authority=timestamp)
        lock = store_lock(paths, lock, studies)
        # The ledger goes first and holds the whole lock, so a kill between the two loses nothing.
        Ledger(paths).append(Registered(lock=lock).content())
        write_json(paths.lock, lock.record())
    summary = f"Registered {paths.name}. Commit prereg/, then: evalkit run {paths.name}"
    warnings = (
        *cautions(design, source, root, earlier_budgets(design, studies)),
        *lock_warnings(lock, studies),
    )
    return _registration(Study(paths), summary, warnings)


def _is_registered(paths: StudyPaths) -> bool:
    return paths.ledger.exists() or paths.lock.exists() or paths.head.exists()


def _register_again(paths: StudyPaths, timestamp: str | None) -> Registration:
    """Restore a registered study's lock file and sealed copy, if they are missing."""
    with writing(paths.root):
        study = audit(paths.root, paths.name, results=False).passed({"lock-edited"})
        if timestamp and not study.locks[0].timestamp:
            raise GuardError(
                f"{study.name} is already registered, and its seeds are drawn. To time-stamp its "
                f"ledger as it stands: evalkit timestamp {study.name} {timestamp}"
            )
        summary = f"{study.name} is already registered."
        if lock_changes(study):
            write_json(paths.lock, study.lock.record())
            summary = f"Wrote the lock of {study.name} again, from its ledger."
        keep_plans(paths)
        if paths.head.exists():
            keep_results(paths)
        if sealed := SealedCode(paths.root, study.lock).seal():
            summary += f" Pinned files sealed now: {sealed:,}. Commit prereg/sealed/."
    changes = changed_files(paths.root, study.lock.files)
    moved_on = f"{listed(changes)} since then. Only `evalkit amend {study.name}` registers that."
    return _registration(study, summary, (moved_on,) if changes else ())


def _require_new_name(paths: StudyPaths, studies: Studies) -> None:
    """Refuse a name that clashes with another study, a deleted one, or existing results."""
    for name in studies.whole:
        if name.casefold() == paths.name.casefold():
            raise InputError(f'"{name}" exists, and some systems ignore case. Rename the plan.')
    for lost in studies.lost:
        for reference in lost.references if lost.name == paths.name and lost.had_run else ():
            if not (by := reference.recorded_by):
                continue
            entries = by.events(Acknowledged)
            known = {loss.key for entry in entries for loss in entry.losses}
            if reference.was_present and reference.snapshot.study not in known:
                raise GuardError(
                    f'An earlier study "{paths.name}" had runs and was deleted: '
                    f"{by.name} names it. Give this plan another name, or first "
                    f'record the loss: evalkit acknowledge {paths.name} --reason "..."'
                )
    if any(paths.results.glob("**/*.parquet")):
        raise GuardError(
            f"{paths.shown(paths.results)} already holds results, and a plan comes before its "
            "data. Move them, or give the plan another name."
        )


def abandon(name: str | Path, *, reason: str, workspace: str | Path = ".") -> Registration:
    """Give an unfinished study up, on the record. Its runs can then be explored.

    If only an extension is unfinished, that alone is given up, and the first verdict stands.

    Parameters
    ----------
    name
        The study's name.
    reason
        Why. The report shows it.
    workspace
        The folder that holds ``prereg/`` and ``results/``.

    Returns
    -------
    Registration
        The study's `name`, `digest`, `seeds`, `spares` and `ledger_head`, a `summary` of what was
        done, and any `warnings`.

    Examples
    --------
    >>> _ = evalkit.register("draft")
    >>> evalkit.abandon("draft", reason="the cluster was retired").summary
    'Abandoned draft. Its seeds stay taken.'
    """
    require_reason(reason)
    with running(find_study(workspace, name)):
        study = audit(workspace, name).passed(DATA_INTACT)
        if study.is_over:
            raise GuardError(f"{study.name} is {study.state}, so there is nothing to abandon.")
        study.append(Abandoned(reason=reason))
    summary = f"Abandoned {study.name}. Its seeds stay taken."
    if not study.is_abandoned:
        summary = f"Abandoned the extension of {study.name}. The first stage's verdict stands."
        summary += "" if study.was_extended else " None of its runs began, so you can extend again."
    return _registration(study, summary)


def timestamp(name: str | Path, authority: str, *, workspace: str | Path = ".") -> Registration:
    """Have an RFC 3161 authority sign the head of a study's ledger. Only a hash is sent.

    Parameters
    ----------
    name
        The study's name.
    authority
        The authority's http or https address.
    workspace
        The folder that holds ``prereg/`` and ``results/``.

    Returns
    -------
    Registration
        The study's `name`, `digest`, `seeds`, `spares` and `ledger_head`, a `summary` of what was
        done, and any `warnings`.

    Examples
    --------
    The address is checked before anything is sent:

    >>> try:
    ...     evalkit.timestamp("example", "tsa.example.org")
    ... except evalkit.InputError as error:
    ...     print(error)
    "tsa.example.org" is not the http or https address of a time-stamp authority.
    """
    from evalkit._guard import timestamps

    study = audit(workspace, name).passed()
    with writing(study.paths.root):
        study.ledger.refresh()
        reply = timestamps.request(authority, study.ledger.head.entry)
        study.append(Stamped(reply=reply))
    summary = (
        f"Stored the authority's token for the ledger of {study.name} ({study.state}). To check "
        f"who signed it: evalkit verify {study.name} --authority ROOT.pem"
    )
    return _registration(study, summary)


def require_reason(reason: str) -> None:
    if not reason.strip():
        raise InputError("Give a reason: the report will show it.")
