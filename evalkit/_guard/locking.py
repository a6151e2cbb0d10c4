"""Making a lock: a plan's content, its seeds, and the workspace as it stands."""

import secrets
from pathlib import Path

from evalkit._guard.lock import AbsentStudy, Lock
from evalkit._guard.sealed_code import LARGEST_FILE, LARGEST_TOTAL, SealedCode, too_large
from evalkit._guard.seeds import draw, held, read_declarations
from evalkit._guard.studies import Studies, snapshot_of
from evalkit._guard.study import Study
from evalkit._guard.traces import deleted_studies
from evalkit._plan.data import fingerprint
from evalkit._plan.pinned import method_versions, pin, training_versions
from evalkit._plan.schema import Plan
from evalkit._plan.source import Source
from evalkit._store.commits import store_commit
from evalkit._store.files import digest
from evalkit._store.git_rules import git_hazards, keep_plans
from evalkit._store.sealed import Record
from evalkit._store.upgrade import FORMATS
from evalkit._store.workspace import StudyPaths
from evalkit._text.printing import listed
from evalkit._version import VERSION


def make_lock(
    paths: StudyPaths,
    source: Source,
    plan: Plan,
    studies: Studies,
    *,
    before: Study | None = None,
    redraw: bool = False,
    keep_code: bool = False,
    authority: str | None = None,
) -> Lock:
    """Build a plan's lock.

    When amending the study `before`, keep its seeds unless `redraw`. With `keep_code`, keep its
    pinned files and the fingerprints of its data too.
    """
    kept = before.lock if before and keep_code else None
    content: Record = {
        "plan": source.data,
        "resolved": plan.model_dump(mode="json"),
        "files": pin(paths.root, plan, kept.files if kept else None),
        "versions": training_versions(plan) | method_versions(plan),
    }
    if plan.data:
        known = kept.data if kept else {}
        content["data"] = {one: known.get(one) or fingerprint(paths.root, one) for one in plan.data}
    declarations, chosen = read_declarations(paths.root), plan.seeds.list or []
    taken = {*chosen, *taken_seeds(paths.root, studies)}
    origin, entropy, reply = "chosen" if chosen else "drawn", secrets.token_bytes(32), None
    if authority:
        from evalkit._guard import timestamps

        # The token covers all that decides the seeds, so it gives one set and no other.
        origin = "chosen" if chosen else "time-stamp"
        content["draw"] = {"origin": origin, "taken": sorted(taken)}
        reply = timestamps.request(authority, digest(content))
        entropy = timestamps.check(reply, digest(content)).entropy
    drawn = [seed for seed in _drawn(before) if seed not in chosen] if before and not redraw else []
    needed = (plan.seeds.count or 0) + plan.failures.spares
    drawn += draw(entropy, max(needed - len(drawn), 0), taken)
    seeds = [*chosen, *drawn[:needed]]
    if plan.tuning:
        # They stay through every amendment, so that nobody can draw until the tuning suits them.
        earlier = before.tuning_seeds if before else []
        more = draw(entropy, max(plan.tuning.seeds - len(earlier), 0), {*taken, *seeds})
        tuning = {"tuning_seeds": (earlier + more)[: plan.tuning.seeds]}
    else:
        tuning = {}
    if before and not chosen and before.locks[0].seed_origin == "time-stamp":
        origin = "time-stamp" if set(seeds) <= set(before.locks[0].planned_seeds) else origin
    return Lock.model_validate(
        {
            "format": FORMATS["lock"],
            "name": paths.name,
            "digest": digest(content),
            "seeds": seeds[: plan.seeds.size],
            "spares": seeds[plan.seeds.size :],
            "seed_origin": origin,
            **content,
            **tuning,
            "evalkit": VERSION,
            "git": None,
            "timestamp": reply,
            "studies": {
                name: snapshot_of(other).model_dump()
                for name, other in studies.others(paths.name).items()
            },
            "declarations": sorted(declarations),
            "by_hash": too_large(paths.root, content["files"], kept),
            "absent": [absent.model_dump() for absent in _absent(studies)],
            "same_runs": before.lock.same_runs if before else {},
        }
    )


def taken_seeds(root: Path, studies: Studies) -> set[int]:
    declared = {seed for record in read_declarations(root).values() for seed in record.seeds}
    return declared | {seed for study in studies.whole.values() for seed in held(study)}


def _drawn(study: Study) -> list[int]:
    """Return every seed drawn since the study last started afresh, in the order of drawing.

    An amendment reuses them in that order, so lowering the count and raising it draws nothing new.
    """
    drawn = (
        lock.spares if lock.seed_origin == "chosen" else lock.planned_seeds
        for lock in study.locks[study.last_draw :]
    )
    return list(dict.fromkeys(seed for seeds in drawn for seed in seeds))


def _absent(studies: Studies) -> list[AbsentStudy]:
    """List the studies whose ledgers are missing or unreadable, for the report to name."""
    found = [absent for absent, _ in deleted_studies(studies)]
    named = {absent.name for absent in found} | {lost.name for lost in studies.lost}
    for name in sorted(studies.unreadable.keys() - named):
        had_run = StudyPaths(studies.root, name).head.exists()
        found.append(AbsentStudy(name=name, last_outcome="?" if had_run else ""))
    return found


def lock_warnings(lock: Lock, studies: Studies) -> list[str]:
    warnings = [
        f'{why} The report will say that "{name}" could not be read.'
        for name, why in studies.unreadable.items()
    ]
    traced = {absent.name for absent in lock.absent if absent.study}
    for name in sorted(traced | {lost.name for lost in studies.lost if lost.had_run}):
        is_open = lock.seed_origin == "chosen" and lock.design.kind == "confirmatory"
        warning = f'"{name}" had runs, and its ledger is not here. The report will say so.'
        if is_open and name not in traced:
            warning += " Its seeds are unknown, so listed seeds make this study exploratory."
        warnings.append(warning)
    warnings += git_hazards(StudyPaths(studies.root, lock.name))
    if lock.by_hash:
        warnings.append(
            f"Pinned by hash alone, with no sealed copy: {listed(lock.by_hash)}. Keep these files, "
            f"as a replay needs them. The limit is {LARGEST_FILE >> 20} MiB a file, and "
            f"{LARGEST_TOTAL >> 20} MiB in all."
        )
    return warnings


def store_lock(paths: StudyPaths, lock: Lock, studies: Studies) -> Lock:
    """Write the sealed code, commit and baseline of a lock that is about to enter the ledger.

    Return the lock as it is to be recorded.
    """
    keep_plans(paths)
    SealedCode(paths.root, lock).seal_new()
    others = studies.baselines.store(lock, studies.newest_baseline)
    return Lock.model_validate(lock.record() | others | {"git": store_commit(paths.root)})
