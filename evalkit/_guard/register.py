"""What writes a plan into a ledger: `register`, `amend`, `abandon` and `timestamp`."""

import secrets
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit._display.printing import Printed, listed
from evalkit._errors import GuardError, InputError, quoted
from evalkit._guard.audit import audit
from evalkit._guard.audit_plan import lock_changes
from evalkit._guard.check import admit, locate, shown
from evalkit._guard.events import Abandoned, Amended, Registered, Stamped
from evalkit._guard.lock import FORMAT, Lock
from evalkit._guard.problems import DATA_INTACT
from evalkit._guard.seeds import draw, held, read_declarations
from evalkit._guard.study import Study, read_studies
from evalkit._plan.difference import differences
from evalkit._plan.fairness import cautions
from evalkit._plan.pinned import changed_files, method_versions, pin, training_versions
from evalkit._plan.resolve import resolve
from evalkit._plan.schema import Plan
from evalkit._plan.source import Source, read_source
from evalkit._store.files import digest, write_json
from evalkit._store.ledger import Ledger
from evalkit._store.sealed import Record
from evalkit._store.workspace import StudyPaths, find_study, running, study_names, writing
from evalkit._version import VERSION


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
        lines = [self.summary, f"  digest  {self.digest}", f"  seeds   {listed(self.seeds, 12)}"]
        return "\n".join(lines + [f"Warning: {warning}" for warning in self.warnings])


def _registration(study: Study, summary: str, warnings: tuple[str, ...] = ()) -> Registration:
    lock, head = study.lock, study.head
    seeds, spares = tuple(lock.seeds), tuple(lock.spares)
    return Registration(study.name, lock.digest, seeds, spares, head, summary, warnings)


def register(
    plan: str | Path, *, workspace: str | Path = ".", timestamp: str | None = None
) -> Registration:
    """Lock a plan and reserve its seeds. Doing so again changes nothing.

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
    if paths.name in study_names(root):
        return _register_again(paths, timestamp)
    design = resolve(source)
    with writing(root):
        if paths.name in study_names(root):
            return _register_again(paths, timestamp)
        others = _others(paths)
        _require_new_name(paths, others)
        admit(design, source, root, others)
        lock = _lock(paths, source, design, others, None, timestamp)
        # The ledger goes first and holds the whole lock, so a kill between the two loses nothing.
        Ledger(paths).append([Registered(lock=lock).content()])
        write_json(paths.lock, lock.model_dump())
    summary = f"Registered {paths.name}. Commit prereg/, then: evalkit run {paths.name}"
    return _registration(Study(paths), summary, tuple(cautions(design, source, root)))


def _register_again(paths: StudyPaths, timestamp: str | None) -> Registration:
    with writing(paths.root):
        study = audit(paths.root, paths.name, results=False).passed({"lock-edited"})
        if timestamp and not study.locks[0].timestamp:
            raise GuardError(
                f"{study.name} is already registered, and its seeds are drawn. To time-stamp its "
                f"ledger as it stands: evalkit timestamp {study.name} {timestamp}"
            )
        if not lock_changes(study):
            return _registration(study, f"{study.name} is already registered.")
        write_json(paths.lock, study.lock.model_dump())
        return _registration(study, f"Wrote the lock of {study.name} again, from its ledger.")


def _others(paths: StudyPaths) -> dict[str, Study]:
    others = {}
    for name, other in read_studies(paths.root, without=paths.name).items():
        if not isinstance(other, Study):
            raise GuardError(
                f'{other} Without it, nothing says which seeds "{name}" used. Restore it first.'
            )
        others[name] = other
    return others


def _require_new_name(paths: StudyPaths, others: dict[str, Study]) -> None:
    for other in others.values():
        if other.name.casefold() == paths.name.casefold():
            raise InputError(
                f'"{other.name}" exists, and some systems ignore case. Rename the plan.'
            )
        if any(paths.name in lock.studies for lock in other.locks):
            raise GuardError(
                f'An earlier study "{paths.name}" was deleted: {other.name} names it. Restore its '
                "ledger, and give this plan another name."
            )
    if any(paths.results.glob("**/*.parquet")):
        raise GuardError(
            f"{paths.shown(paths.results)} already holds results, and a plan comes before its "
            "data. Move them, or give the plan another name."
        )


def _lock(
    paths: StudyPaths,
    source: Source,
    plan: Plan,
    others: dict[str, Study],
    before: Study | None,
    authority: str | None = None,
) -> Lock:
    content = {
        "plan": source.data,
        "resolved": plan.model_dump(mode="json"),
        "files": pin(paths.root, plan.pinned),
        "versions": training_versions(plan) | method_versions(plan),
    }
    entropy, reply = secrets.token_bytes(32), None
    if authority:
        from evalkit._guard import timestamps

        reply = timestamps.request(authority, digest(content))
        entropy = timestamps.check(reply, digest(content)).signature
    declarations = read_declarations(paths.root)
    taken = {seed for record in declarations.values() for seed in record.seeds}
    taken |= {seed for other in others.values() for seed in held(other)}
    # An amendment keeps every seed that was drawn, in order: amending is no way to draw again.
    drawn = _drawn(before) if before else []
    listed_seeds = plan.seeds.list or []
    drawn = [seed for seed in drawn if seed not in listed_seeds]
    needed = (plan.seeds.count or 0) + plan.failures.spares
    taken |= {*listed_seeds, *(held(before) if before else ())}
    drawn += draw(entropy, max(needed - len(drawn), 0), taken)
    seeds = [*listed_seeds, *drawn[:needed]]
    origin = "time-stamp" if reply else "drawn"
    if (
        before
        and before.lock.seed_origin == "time-stamp"
        and set(seeds) <= set(before.lock.all_seeds)
    ):
        origin = "time-stamp"
    record = {
        "format": FORMAT,
        "name": paths.name,
        "digest": digest(content),
        "seeds": seeds[: plan.seeds.size],
        "spares": seeds[plan.seeds.size :],
        "seed_origin": "chosen" if listed_seeds else origin,
        **content,
        "evalkit": VERSION,
        "git": _git(paths.root),
        "timestamp": reply,
        "studies": {
            name: {"study": other.id, **dict(other.ledger.head)} for name, other in others.items()
        },
        "declarations": sorted(declarations),
    }
    return Lock.model_validate(record)


def _drawn(study: Study) -> list[int]:
    drawn = (
        lock.spares if lock.seed_origin == "chosen" else lock.all_seeds for lock in study.locks
    )
    return list(dict.fromkeys(seed for seeds in drawn for seed in seeds))


def _git(root: Path) -> Record | None:
    def git(*arguments: str) -> str:
        command = ["git", "-C", str(root), "--no-optional-locks", *arguments]
        return subprocess.run(command, capture_output=True, check=True, timeout=60).stdout.decode()

    ours = ("results", "reports", "prereg/*.lock.json", "prereg/*.jsonl", "prereg/seeds")
    try:
        changes = git("status", "--porcelain", "--", ":/", *(f":(exclude){path}" for path in ours))
        return {"commit": git("rev-parse", "HEAD").strip(), "dirty": bool(changes)}
    except (OSError, ValueError, subprocess.SubprocessError):
        return None


def amend(name: str | Path, *, reason: str, workspace: str | Path = ".") -> Registration:
    """Register the edits to a study's plan and pinned files, and keep what it said before.

    Before the first run the study keeps its standing. After it, the hypotheses that the edits
    touch become exploratory.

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
    >>> from pathlib import Path
    >>> plan = Path("prereg/example.toml")
    >>> _ = plan.write_text(plan.read_text().replace("Does the new", "Does our new"))
    >>> evalkit.amend("example", reason="a clearer title").summary.splitlines()[0]
    'Amended example. No hypothesis is touched.'
    """
    _require(reason)
    root = Path(workspace)
    with running(find_study(root, name)), writing(root):
        study = audit(root, name).passed(
            {"plan-edited", "file-changed", "grids-differ", "lock-edited", "seed-reused"}
        )
        study.require_open()
        paths, old = study.paths, study.lock
        if not study.attempts and any(paths.incoming.glob("*/receipt.*.json")):
            raise GuardError(
                f"Runs have begun in {paths.shown(paths.incoming)}. Let one end, and record it "
                f"first: evalkit ingest {study.name}"
            )
        source = read_source(paths.plan, paths.shown(paths.plan))
        design, others = _keeping_defaults(old, resolve(source)), _others(paths)
        same_kind = design.kind == old.design.kind
        admit(design, source, root, others, frozenset(held(study) if same_kind else ()))
        new = _lock(paths, source, design, others, study)
        if new.digest == old.digest:
            raise InputError(
                f"{source.name} matches its lock, so there is nothing to amend. Edit it first."
            )
        if study.attempts and new.run_series != old.run_series:
            raise GuardError(
                "The runs were measured as they trained, so the built-in measures cannot change "
                f"now. Undo that edit, or start again: evalkit init NEW-NAME --from {study.name}"
            )
        changes = [*differences(old.plan, new.plan).values(), *changed_files(root, old.files)]
        changes += differences({"version": old.versions}, {"version": new.versions}).values()
        touched = new.touches(old) if study.attempts else []
        study.append(Amended(reason=reason, changes=changes, lock=new))
        write_json(paths.lock, new.model_dump())
    standing = "No run had begun, so it keeps its standing."
    if study.attempts:
        standing = (
            f"Now exploratory: {quoted(touched)}." if touched else "No hypothesis is touched."
        )
    lines = [f"Amended {study.name}. {standing}", *(f"  {change}" for change in changes)]
    return _registration(study, "\n".join(lines), tuple(cautions(design, source, root)))


def _keeping_defaults(old: Lock, new: Plan) -> Plan:
    """The amended plan, but with the registered defaults wherever today's differ."""

    def merge(registered: Any, today: Any, amended: Any) -> Any:
        if not all(isinstance(table, dict) for table in (registered, today, amended)):
            return registered if amended == today else amended
        shared = registered.keys() & today.keys()
        return {
            key: merge(registered[key], today[key], value) if key in shared else value
            for key, value in amended.items()
        }

    try:
        today = resolve(Source("", "", old.plan))
    except InputError:
        return new
    merged = merge(old.resolved, today.model_dump(mode="json"), new.model_dump(mode="json"))
    return Plan.model_validate(merged)


def abandon(name: str | Path, *, reason: str, workspace: str | Path = ".") -> Registration:
    """Give an unfinished study up, on the record. Its runs can then be explored.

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
    _require(reason)
    with running(find_study(workspace, name)):
        study = audit(workspace, name).passed(DATA_INTACT)
        if study.is_over:
            raise GuardError(f"{study.name} is {study.state}, so there is nothing to abandon.")
        study.append(Abandoned(reason=reason))
    return _registration(study, f"Abandoned {study.name}. Its seeds stay taken.")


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
    return _registration(study, f"Time-stamped the ledger of {study.name} ({study.state}).")


def _require(reason: str) -> None:
    if not reason.strip():
        raise InputError("Give a reason: the report will show it.")
