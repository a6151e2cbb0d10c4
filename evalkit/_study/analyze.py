"""`analyze` and `explore`: findings from a registered study, each with its confirmatory status."""

import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding
from evalkit._errors import GuardError
from evalkit._guard.archive import opened
from evalkit._guard.audit import Audit, audit
from evalkit._guard.events import Explored
from evalkit._guard.problems import DATA_INTACT
from evalkit._guard.study import Study
from evalkit._plan.hypotheses import MetricSpec
from evalkit._stats.suite import Resampling
from evalkit._store.sealed import Record
from evalkit._store.workspace import writing
from evalkit._study import confirmatory_status
from evalkit._study.corrections import arm_intervals
from evalkit._study.exploration import Changes, as_flags, given, plan_exploration, with_own_ids
from evalkit._study.extension import extension_of
from evalkit._study.record import ingested, study_record
from evalkit._study.related import Related
from evalkit._study.results import Results, described_metric
from evalkit._study.tuning import tuning_record
from evalkit._text import Message, message


def analyze(
    name: str | Path, *, workspace: str | Path = ".", **changes: Unpack[Changes]
) -> Findings:
    """Give the registered analysis of a finished study that verifies. Nothing is written.

    Parameters
    ----------
    name
        The study's name, or the path of an archive from `export`.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    **changes
        Those of `explore`. Any that departs from the plan is refused.

    Returns
    -------
    Findings
        One finding for each hypothesis, with the scores and curves behind them.

    Raises
    ------
    GuardError
        If the study is unfinished or does not verify, or a change is asked for.

    Examples
    --------
    >>> finding = evalkit.analyze("example")["H1"]
    >>> finding.status, finding.verdict
    ('confirmatory', 'supported')
    """
    with audited_study(workspace, name) as (audited, archive):
        study = audited.passed()
        if asked := _departures(study, given(changes)):
            command = shlex.join(["evalkit", "explore", archive or study.name, *as_flags(asked)])
            raise GuardError(
                f"That is not the analysis that {study.name} registered. To see it, labelled "
                f"exploratory and logged: {command}"
            )
        _require_over(study)
        if study.state != "finished":
            raise GuardError(
                f"{confirmatory_status.ending(study)} To see its finished runs: "
                f"evalkit explore {archive or study.name}"
            )
        return replace(_findings(audited, registered=True, explorations=[]), source=archive)


@contextmanager
def audited_study(workspace: str | Path, name: str | Path) -> Iterator[tuple[Audit, str | None]]:
    """The audit of a study or of an archive, and the archive's path."""
    with opened(Path(workspace), name) as (root, study):
        yield audit(root, study), None if root == Path(workspace) else str(name)


def findings_for_report(audited: Audit) -> Findings:
    """The registered findings, then those of every logged exploration."""
    _require_over(study := audited.passed())
    explorations = with_own_ids(study.events(Explored))
    return _findings(audited, registered=True, explorations=explorations, for_report=True)


def explore(
    name: str | Path, *, workspace: str | Path = ".", reason: str = "", **changes: Unpack[Changes]
) -> Findings:
    """Give any other analysis of a study's results. It is exploratory, and the ledger logs it.

    Parameters
    ----------
    name
        The study's name, or the path of an archive from `export`.
    workspace
        The folder that holds ``prereg/`` and ``results/``.
    reason
        Why. The report shows it.
    **changes
        What differs from the plan. ``hypothesis`` names the one to start from; by default the
        changes apply to all. The others are ``metric``, ``measure``, ``summary``, ``checkpoint``,
        ``k``, ``threshold``, ``better``, ``treatment``, ``control``, ``value``, ``direction``,
        ``test``, ``smallest_effect``, ``aggregate``, ``interval``, ``tasks``, ``seeds``, ``alpha``
        and ``correction``. In place of two arms, ``contrast`` gives each arm's weight, or
        ``effect`` names factors, with ``where`` for the levels of others.

    Returns
    -------
    Findings
        One finding for each hypothesis, with the scores and curves behind them.

    Examples
    --------
    >>> found = evalkit.explore("example", hypothesis="H1", checkpoint=10, reason="early on")
    >>> found["E1"].status
    'exploratory'
    """
    with audited_study(workspace, name) as (audited, archive), ExitStack() as stack:
        _require_over(study := audited.passed(DATA_INTACT))
        # One at a time, or two would take the same id.
        with suppress(OSError):
            stack.enter_context(writing(study.paths.root, f"explore-{study.name}"))
        study.refresh()
        asked, results = given(changes), Results(study, study.lock, audited.tables)
        before = sum(len(entry.exploration.hypotheses) for entry in study.events(Explored))
        event = Explored(
            reason=reason,
            flags=as_flags(asked),
            amendments=len(study.locks) - 1,
            look=plan_exploration(results, asked, before + 1),
        )
        found, is_logged = _findings(audited, registered=False, explorations=[event]), False
        with suppress(OSError):
            if not archive:
                study.append(event)
                is_logged = True
    return replace(
        found,
        notes=found.notes if is_logged else (*found.notes, message("study.exploration_not_logged")),
        command=("evalkit", "explore", archive or study.name, *as_flags(asked)),
        source=archive,
    )


def _departures(study: Study, asked: Record) -> Record:
    """Return the changes that were asked for, or none if they only repeat the plan."""
    plan = study.plan
    for name, hypothesis in plan.hypotheses.items():
        metric = plan.metrics[hypothesis.metric].model_dump()
        planned = metric | hypothesis.model_dump() | plan.analysis.model_dump()
        planned |= {"hypothesis": name, "checkpoint": metric["step"], "seeds": study.sample().seeds}
        if any(planned.get(key) != value for key, value in asked.items()):
            return asked
    return {} if plan.hypotheses else asked


def _require_over(study: Study) -> None:
    if not study.is_over:
        sample = study.sample()
        raise GuardError(
            f"{study.name} is unfinished: {sample.done} of "
            f"{sample.runs} runs are done, and outcomes are shown only at the end. To go on: "
            f"evalkit run {study.name}\nTo give it up and explore what there is: "
            f'evalkit abandon {study.name} --reason "..."'
        )


def _findings(
    audited: Audit, *, registered: bool, explorations: list[Explored], for_report: bool = False
) -> Findings:
    study = audited.passed(DATA_INTACT)
    plan, results = study.plan, Results(study, study.lock, audited.tables)
    findings: list[Finding] = []
    related = Related(audited, verdicts=for_report)
    notes: list[Message] = [] if study.state == "finished" else [confirmatory_status.ending(study)]
    metrics: dict[str, MetricSpec] = {}
    if registered and study.state == "finished":
        findings, notes = confirmatory_status.registered_findings(audited, results, related)
        metrics |= plan.metrics
    tuning = tuning_record(audited) if metrics else None
    for entry in explorations:
        exploration = entry.exploration
        # After an amendment that changed the runs, an earlier exploration is only on the timeline.
        lock = study.locks[entry.amendments]
        if [job.key for job in lock.jobs] != [job.key for job in study.lock.jobs] or any(
            metrics.get(key, metric) != metric for key, metric in exploration.metrics.items()
        ):
            continue
        tested = results.explored(exploration)
        findings += confirmatory_status.explored(audited, results, tested, entry)
        lacking = exploration.hypotheses.keys() - {finding.id for finding in tested}
        notes += [message("moves.untested", id=id) for id in sorted(lacking)]
        metrics |= exploration.metrics
    is_confirmatory = any(finding.status == "confirmatory" for finding in findings)
    labels = {name: arm.label for name, arm in plan.arms.items()}
    extension = extension_of(plan)
    described = {key: described_metric(plan, key, t) for key, t in metrics.items()}
    for key in metrics.keys() - {finding.metric for finding in findings}:
        cautions = extension.notes(results, metrics[key].measure, plan.arms)
        described[key] = replace(described[key], cautions=tuple(cautions))
    if is_confirmatory:
        notes += confirmatory_status.keep_registered_wording(study, labels, described)
    notes += ingested(study)
    seeds = results.sample.seeds
    is_default = plan.failures.diverged == "worst-and-omit"
    imputed = {finding.metric for finding in findings if finding.diverged}
    curves = results.curves
    is_shown = curves["seed"].isin(seeds) & curves["measure"].isin(
        [m.measure for m in metrics.values()]
    )
    units = {
        arm: recipe.step_unit
        for arm, recipes in plan.recipes.items()
        for recipe in recipes.values()
        if recipe.player is None
    }
    return Findings(
        status="confirmatory" if is_confirmatory else "exploratory",
        findings=tuple(findings),
        title=plan.title,
        arms=tuple(plan.arms),
        labels={name: label for name, label in labels.items() if label},
        metrics=described,
        tables={
            key: results.shown(key, table, with_diverged=is_default or key in imputed)
            for key, table in metrics.items()
        },
        diverged=len(results.sample.diverged),
        curves=curves[is_shown].reset_index(drop=True),
        resampling=Resampling(
            alpha=plan.analysis.alpha,
            method=arm_intervals(study.frozen),
            one_agent=any(m.one_agent for m in plan.metrics.values()),
        ),
        step_unit=" or ".join(sorted(set(units.values()))) or "steps",
        step_units=units,
        correction=plan.analysis.correction
        if registered
        else explorations[0].exploration.rules.correction,
        notes=tuple(notes),
        tuning=tuning,
        factors={k: list(f.levels) for k, f in plan.crossing.factors.items()}
        if plan.crossing
        else {},
        cells=plan.crossing.cells if plan.crossing else {},
        study=study_record(audited, related),
        command=("evalkit", "recompute", study.name),
        sections=extension.sections(results, for_report=for_report)
        if registered and study.state == "finished"
        else {},
    ).with_summaries()
