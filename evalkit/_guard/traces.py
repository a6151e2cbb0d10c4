"""Finding the outputs of runs that a ledger does not record.

Each attempt that finishes also leaves a line in ``.evalkit/``, which git ignores, so the line
survives a stash, a checkout or a deleted folder. It stays on this machine: whatever a report says
about it is first written into the ledger.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from evalkit._guard.lock import AbsentStudy
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._store.receipts import FINAL, Receipt
from evalkit._store.rows import values_digest
from evalkit._store.sealed import Stored, Time
from evalkit._store.workspace import local_folder

_RUN_KEY = re.compile(r".*-(\d+)-[0-9a-f]{8}(?=\.|$)")


class Trace(Stored):
    """An attempt that finished or diverged."""

    format: Literal[1] = 1
    #: A copy of the workspace does not inherit the attempts made in the original.
    workspace: str
    name: str
    study: str
    kind: str
    measures: list[str]
    questions: list[str] | None = None
    is_trial: bool = False
    run: str
    seed: int
    amendments: int
    id: str
    started: Time
    ended: Time
    values: str
    #: Where `run --index` left it; empty if `run` recorded it.
    folder: str


def leave_trace(study: Study, receipt: Receipt, seed: int, folder: Path | None = None) -> None:
    if receipt.outcome not in FINAL:
        return
    trace = Trace(
        workspace=str(study.paths.root.resolve()),
        name=study.name,
        kind=study.kind,
        measures=sorted(study.measures),
        questions=sorted(study.questions),
        is_trial=seed in study.tuning_seeds,
        seed=seed,
        values=values_digest(receipt.rows, study.locks[receipt.amendments].design.series),
        folder=str(folder.resolve()) if folder else "",
        **receipt.model_dump(include={"study", "run", "amendments", "id", "started", "ended"}),
    )
    with suppress(OSError):  # a cluster's node may have the workspace read-only
        path = local_folder(study.paths.root) / f"attempts-{study.id[:16]}.jsonl"
        with path.open("a", encoding="utf-8") as file:
            file.write(trace.model_dump_json() + "\n")


def _read(root: Path, path: Path) -> list[Trace]:
    traces, here = {}, str(root.resolve())
    for line in path.read_bytes().splitlines() if path.is_file() else ():
        with suppress(ValueError):  # jobs that share a network disk can garble a line
            if (trace := Trace.model_validate_json(line)).workspace == here:
                traces[trace.id] = trace
    return list(traces.values())


def unrecorded_attempts(study: Study) -> list[Trace]:
    root = study.paths.root
    known = {a.started.id for attempts in study.attempts.values() for a in attempts if a.ended}
    traces = _read(root, root / ".evalkit" / f"attempts-{study.id[:16]}.jsonl")
    return [trace for trace in traces if trace.id not in known]


@dataclass(frozen=True)
class UnrecordedOutput:
    seed: int
    run: str
    #: Where it is, or was.
    place: str


def unrecorded_outputs(study: Study) -> list[UnrecordedOutput]:
    """List the traced attempts, and the other runs that left files, which the ledger lacks."""
    found, traced = [], set()
    for trace in unrecorded_attempts(study):
        place = Path(trace.folder).relative_to(trace.workspace) if _is_inside(trace) else None
        gone = " (since removed)"
        if trace.folder and Path(trace.folder).exists():
            gone = ""
            traced.add(trace.run)
        found.append(
            UnrecordedOutput(trace.seed, trace.run, f"{place or trace.folder or trace.run}{gone}")
        )
    left: dict[str, UnrecordedOutput] = {}
    for folder in ("output", "weights", "incoming", "work", "receipts", "logs"):
        for path in sorted((study.paths.results / folder).glob("*")):
            key = _RUN_KEY.match(path.name)
            if key and key[0] not in study.attempts and key[0] not in traced:
                left.setdefault(
                    key[0], UnrecordedOutput(int(key[1]), key[0], study.paths.shown(path))
                )
    return [*(output for output in found if output.run not in left), *left.values()]


def _is_inside(trace: Trace) -> bool:
    return Path(trace.folder).is_relative_to(trace.workspace)


def traces_without_results(studies: Studies) -> Iterator[list[Trace]]:
    """Yield the traces of each study that has run here, and whose results no ledger here holds."""
    known = {f"attempts-{one.id[:16]}.jsonl" for one in studies.whole.values() if one.outcomes}
    for path in sorted((studies.root / ".evalkit").glob("attempts-*.jsonl")):
        traces = [] if path.name in known else _read(studies.root, path)
        if results := [trace for trace in traces if not trace.is_trial]:
            yield results


def deleted_studies(studies: Studies) -> list[tuple[AbsentStudy, set[int]]]:
    """List the studies that ran on this machine and whose ledgers are gone, with their seeds."""
    here = {f"attempts-{study.id[:16]}.jsonl" for study in studies.whole.values()}
    found = []
    for path in sorted((studies.root / ".evalkit").glob("attempts-*.jsonl")):
        if path.name not in here and (traces := _read(studies.root, path)):
            facts = traces[-1].model_dump(include={"name", "study", "kind", "measures"})
            absent = AbsentStudy(**facts, last_outcome=traces[-1].id)
            found.append((absent, {trace.seed for trace in traces}))
    return found
