"""What a paper needs to know of its audited studies, and of those that it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass

from evalkit._analysis.across_studies import PaperStudy
from evalkit._analysis.records import Cost
from evalkit._guard.audit import Audit
from evalkit._guard.events import Amended, Stamped
from evalkit._guard.lock import Lock
from evalkit._guard.study import Study
from evalkit._store.files import digest
from evalkit._store.receipts import read_receipt
from evalkit._study.analyze import findings_for_report
from evalkit._study.record import cost
from evalkit._study.tuning import recipes_as_run

#: What a run's content has about its name and its measuring, which another study may change.
_NOT_OF_THE_ARM = {"arm", "series", "search", "versions"}


@dataclass(frozen=True)
class OtherStudy:
    """A study of the workspace that a paper does not report."""

    name: str
    kind: str
    #: Its state, or "lost" if its ledger is gone or cannot be read.
    state: str
    cost: Cost | None = None


def paper_study(audited: Audit) -> PaperStudy:
    """Analyse a study for a paper. Raise `GuardError` if it is unfinished or fails its audit."""
    findings, study = findings_for_report(audited), audited.passed()
    assert findings.study is not None
    registered, lengths = study.frozen.design, {}
    for arm, recipes in study.plan.recipes.items():
        own = {None if one.player else (one.length, one.step_unit) for one in recipes.values()}
        lengths[arm] = own.pop() if len(own) == 1 else None
    return PaperStudy(
        findings=findings,
        record=findings.study,
        family_size=len(registered.hypotheses) if registered.kind == "confirmatory" else 0,
        first_outcome=min((entry.ended for entry in study.outcomes), default=""),
        has_signed_token=study.frozen.seed_origin == "time-stamp" or _stamped_first(study),
        fingerprints=_fingerprints(study.lock),
        lengths=lengths,
        machines=_machines(study),
    )


def other_studies(audited: Audit) -> list[OtherStudy]:
    """Return every other study that the workspace holds, or once held."""
    studies = audited.studies
    gone = dict.fromkeys(studies.unreadable, "confirmatory") | {
        s.name: s.kind for s in studies.lost
    }
    return [
        *(OtherStudy(name, s.kind, s.state, cost(s)) for name, s in audited.others.items()),
        *(OtherStudy(name, kind, "lost") for name, kind in gone.items()),
    ]


def _stamped_first(study: Study) -> bool:
    """Whether a time-stamp covers the registered plan, and came before any run's result."""
    entries = [0, *(entry.index for entry in study.events(Amended))]
    since = entries[[lock is study.frozen for lock in study.locks].index(True)]
    stamps = study.events(Stamped)
    return any(since < entry.index and not study.has_results(entry.index) for entry in stamps)


def _fingerprints(lock: Lock) -> dict[str, str]:
    """Return, for each arm, a digest of its settings as run, its code, its data and its game."""
    found = {}
    for arm, recipes in recipes_as_run(lock).items():
        parts = {}
        for task, recipe in recipes.items():
            content = lock.run_content(arm, task)
            parts[task] = {key: content[key] for key in content.keys() - _NOT_OF_THE_ARM}
            parts[task] |= {"recipe": recipe, "arm": arm if recipe["own"] else ""}
        versions = {k: v for k, v in lock.versions.items() if k.startswith("game ")}
        versions |= {
            k: v
            for k, v in lock.versions.items()
            if any(k == f"trainer {recipe['algorithm']}" for recipe in recipes.values())
        }
        found[arm] = digest([parts, versions])
    return found


def _machines(study: Study) -> Sequence[str]:
    found = set()
    for run in filter(study.counted, study.attempts):
        if (path := study.paths.receipt(run)).is_file():
            platform = read_receipt(path).platform
            parts = (platform.get(key) for key in ("processor", "device", "system"))
            found.add("; ".join(filter(None, parts)))
    return sorted(filter(None, found))
