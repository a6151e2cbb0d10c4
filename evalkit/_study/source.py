"""A finished study's runs, as a source for `load`, `compare` and `benchmark`."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from evalkit._errors import GuardError
from evalkit._readers.results import CURVE, RUN
from evalkit._readers.sources import StudyRuns
from evalkit._study.analyze import audited_study
from evalkit._study.results import Results


def study_runs(name: str, workspace: str | os.PathLike[str]) -> StudyRuns:
    """Return the runs that count, as they were logged. One that diverged has NaN for its score.

    The study must be finished, and must verify. `name` may be the path of an archive.
    """
    with audited_study(Path(workspace), name) as (audited, _):
        study = audited.passed()
        if study.state != "finished":
            raise GuardError(
                f"{study.name} is not finished, so its runs cannot be a source. To see where it "
                f"stands: evalkit status {study.name}"
            )
        results, plan = Results(study, study.lock, audited.tables), study.plan
        rows = results.logged_items if plan.has_items else results.logged[CURVE]
        if lost := [(job.arm, job.seed, job.task) for job in results.sample.diverged]:
            ends = rows.groupby("measure", as_index=False)["step"].max()
            lost_rows = pd.DataFrame(lost, columns=RUN).merge(ends, how="cross")
            if plan.has_items:
                items = rows[["task", "item", "repeat", "cluster"]].drop_duplicates()
                lost_rows = lost_rows.merge(items, on="task")
            rows = pd.concat([rows, lost_rows.assign(value=np.nan)])
        measures = {metric.measure for metric in plan.metrics.values()}
        return StudyRuns(
            rows[rows["seed"].isin(results.sample.seeds)].reset_index(drop=True),
            {arm: spec.label for arm, spec in plan.arms.items() if spec.label},
            measures.pop() if len(measures) == 1 else None,
        )
