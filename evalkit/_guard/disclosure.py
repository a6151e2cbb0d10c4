"""Results that this workspace has seen, and that its ledgers lack.

A git checkout or reset removes entries from the ledgers, but not the traces in ``.evalkit/``.
"""

from evalkit._guard.events import Disclosed, UnrecordedStudy
from evalkit._guard.lock import measure_names
from evalkit._guard.studies import Studies
from evalkit._guard.study import Study
from evalkit._guard.traces import traces_without_results, unrecorded_attempts


def rolled_back_runs(study: Study) -> list[str]:
    """Return the study's finished runs that none of its locks has, such as a lost extension's."""
    runs = {trace.run for trace in unrecorded_attempts(study)}
    runs |= {run for entry in study.events(Disclosed) for run in entry.runs}
    return sorted(runs - study.all_jobs.keys()) if runs else []


def unrecorded_studies(study: Study, studies: Studies) -> list[UnrecordedStudy]:
    """Return the other studies on `study`'s measures whose results no ledger here holds."""
    found = {one.study: one for entry in study.events(Disclosed) for one in entry.studies}
    for traces in traces_without_results(studies):
        last = max(traces, key=lambda trace: trace.ended)
        found[last.study] = UnrecordedStudy(
            **last.model_dump(include=set(UnrecordedStudy.model_fields))
        )
    known = {one.id for one in studies.whole.values() if one.id == study.id or one.outcomes}
    return [
        one
        for one in sorted(found.values(), key=lambda one: one.ended)
        if one.study not in known and measure_names(one.measures) & measure_names(study.measures)
    ]


def disclose(study: Study, studies: Studies) -> None:
    """Write into the ledger what so far only this machine's traces show."""
    entries = study.events(Disclosed)
    others = [
        one
        for one in unrecorded_studies(study, studies)
        if not any(one in entry.studies for entry in entries)
    ]
    runs = [run for run in rolled_back_runs(study) if not any(run in e.runs for e in entries)]
    if others or runs:
        study.append(Disclosed(studies=others, runs=runs))
