"""Planning a study: the seeds that an effect needs, or the effect that some seeds can detect."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from evalkit._analysis.comparisons import Comparison, as_tested, test_family
from evalkit._analysis.contrasts import LinearContrast, checked_contrasts, weighted
from evalkit._analysis.findings import Findings
from evalkit._analysis.metric import checked_bounds
from evalkit._analysis.records import Finding
from evalkit._analysis.scores import ScoreTable
from evalkit._api.compare import compare
from evalkit._api.crossed_sizing import size_crossed
from evalkit._api.sizing import Power, Size, Sizing, target_effect
from evalkit._errors import InputError, choices
from evalkit._plan.hypotheses import Analysis
from evalkit._plan.schema import Extension
from evalkit._readers.saved import STUDY, lists_inputs
from evalkit._readers.sources import Source
from evalkit._stats.checks import finite, one_of, probability, whole
from evalkit._stats.claims import (
    Better,
    Claim,
    Direction,
    resolve_test,
    tests_that,
    validate_claim,
)
from evalkit._stats.effects import by_seed
from evalkit._stats.population import Population
from evalkit._stats.power import Spread, games_needed, sized_as
from evalkit._stats.sequential import Spending
from evalkit._stats.simulation import Design, Simulation
from evalkit._stats.student import Student, satterthwaite
from evalkit._stats.weights import side_total

_USUAL_SEEDS = (5, 8, 10, 15, 20, 30, 50)


def power(
    pilot: Source | Findings | None = None,
    *,
    effect: float | None = None,
    seeds: int | None = None,
    sd: float | None = None,
    sd_difference: float | None = None,
    correlation: float | None = None,
    hypothesis: str | Sequence[str] = (),
    control: str | None = None,
    treatment: str | None = None,
    contrast: Mapping[str, float] | None = None,
    direction: Direction | None = None,
    test: str | None = None,
    smallest_effect: float | None = None,
    one_sided: bool | None = None,
    better: Better | None = None,
    bounds: Sequence[float] | None = None,
    alpha: float | None = None,
    looks: Literal["every", "end"] | Sequence[int] | None = None,
    spending: Spending = "obrien-fleming",
    first_alpha: float | None = None,
    extend_by: int = 0,
    power: float = 0.8,
    family_size: int | None = None,
    win_rate: float | None = None,
    baseline: float = 0.5,
    workspace: str | os.PathLike[str] = ".",
    **reading: Any,
) -> Power:
    """The seeds needed to detect `effect`, and the effect that `seeds` seeds an arm can detect.

    Power is the chance of the verdict "supported". It is simulated on scores shaped like the
    pilot's, or without a pilot on normal ones.

    Parameters
    ----------
    pilot
        A study's name, findings, or anything that `compare` reads. It gives the spread, which
        counts as uncertain, and the hypotheses with their tests.
    effect
        The true difference to size for.
    seeds
        Give the power of this many seeds an arm.
    sd
        Without a pilot: one arm's standard deviation between seeds.
    sd_difference
        Or that of the paired difference.
    correlation
        Between the arms on one seed. Without it, pairing is assumed not to help.
    hypothesis
        Which of the pilot's hypotheses to size. By default, all.
    control, treatment
        The arms, if the pilot is a table or has no hypotheses.
    contrast
        In place of those two, each arm's weight. With `sd`, the names do not matter.
    direction, test, smallest_effect, one_sided, better, bounds, alpha
        The claim and its test, as in `compare`. They override the pilot's.
    looks, spending
        As in a plan's ``[sequential]``; ``"end"`` is one look. The default is ``"every"`` if the
        pilot's plan has that, and otherwise one look.
    first_alpha
        As in a plan's ``[extension]``. By default the pilot's, unless `looks` is given.
    extend_by
        Count on adding this many seeds if the planned ones leave the study undecided.
    power
        The wanted chance of success.
    family_size
        How many hypotheses share `alpha`.
    win_rate
        Count games in place of seeds: how many tell this rate from `baseline`.
    baseline
        The win rate to tell it from.
    workspace
        Where the pilot study is.
    **reading
        For a pilot in a table: the other options of `compare`, such as `summary` and `references`.

    Returns
    -------
    Power
        With `seeds_needed`, and in `to_frame()` what each number of seeds can detect.

    Examples
    --------
    >>> evalkit.power(sd_difference=1.0, effect=1.0, test="paired-t").seeds_needed
    10
    """
    if not 0.5 <= probability(power, "power") <= 0.999:
        raise InputError(f"power is {power}. It must be from 0.5 to 0.999.")
    if sum(given is not None for given in (pilot, sd, sd_difference, win_rate)) != 1:
        raise InputError(
            "Give one of: a pilot (a study or a table), --sd, --sd-difference or --win-rate."
        )
    if correlation is not None and not -1 <= correlation < 1:
        raise InputError(f"correlation is {correlation}. It must be from −1 to below 1.")
    if effect is not None:
        finite(effect, "effect", (0,))
    if reading and (
        pilot is None or isinstance(pilot, Findings) or not is_table(pilot, Path(workspace))
    ):
        flag = "--" + min(reading).replace("_", "-").replace("columns", "…-column")
        raise InputError(f"{flag} is for a pilot in a table, with --control and --treatment.")
    if "references" in reading and bounds is not None:  # They are scaled with the scores.
        reading["bounds"], bounds = bounds, None
    weighed = checked_contrasts(contrast)[0] if contrast is not None else None
    if weighed and (control or treatment):
        raise InputError("Give --contrast, or --control and --treatment, not both.")
    arms: dict[str, Any] = (
        {"contrast": contrast} if weighed else {"control": control, "treatment": treatment}
    )
    findings = (
        None if pilot is None else _load(pilot, arms, Path(workspace), reading | {"better": better})
    )
    chosen = [] if findings is None else _choose(findings, hypothesis, control, treatment, weighed)
    plan = findings.study.resolved if findings and findings.study else {}
    if chosen and chosen[0].id in plan.get("hypotheses", ()):
        planned = plan["analysis"]["alpha"]  # A finding's own is that of its look.
    else:
        planned = chosen[0].alpha if chosen else 0.05
    alpha = probability(planned if alpha is None else alpha, "alpha")
    design = _design(plan, alpha, looks, spending, first_alpha, extend_by)
    if family_size is None:
        family_size = len(chosen) if findings and findings.correction != "none" else 1
    level = alpha / whole(family_size, "family_size")
    result = Power(alpha=alpha, power=power, family_size=family_size)
    if win_rate is not None:
        if abs(probability(win_rate, "win_rate") - probability(baseline, "baseline")) < 1e-4:
            raise InputError("win_rate and baseline must be at least 0.0001 apart.")
        games = games_needed(win_rate, baseline, level, power)
        return replace(result, win_rate=win_rate, baseline=baseline, games_needed=games)

    options: dict[str, Any] = {
        "direction": direction,
        "test": test,
        "smallest_effect": smallest_effect,
        "one_sided": one_sided,
        "better": better,
        "bounds": checked_bounds(bounds),
    }
    changes = {key: value for key, value in options.items() if value is not None}
    if findings is None:
        claim = _changed(Claim(direction="different"), changes, weighed)
        spread, note = _stated_spread(claim, sd, sd_difference, correlation, weighed)
        simulation = Simulation(claim, level, Population(spread, bounds=_limits(claim)), design)
        sizings = [_size(simulation, [note], None, effect, seeds, power)]
    else:
        sizings = []
        for finding in chosen:
            tested = as_tested(finding, findings.tables[finding.metric])
            claim = sized_as(tested.claim, findings.correction)
            claim = _changed(claim, changes, finding.contrast)
            if claim.over != "these-tasks":
                if design != Design():
                    raise InputError("A claim about similar tasks or items takes one look.")
                asked = replace(tested, claim=claim)
                sizings.append(size_crossed(asked, finding, level, effect, seeds, power))
                continue
            population, notes = _population(
                claim, finding, findings.tables[finding.metric], correlation
            )
            if findings.correction == "max-t" and test is None:
                notes.append("Max-T is sized as a t test on an equal share of alpha: cautious.")
            simulation = Simulation(claim, level, population, design)
            sizings.append(_size(simulation, notes, finding, effect, seeds, power))
    needs = [sizing.seeds_needed or 0 for sizing in sizings]
    return replace(
        result, hypotheses=tuple(sizings), seeds_needed=max(needs) if all(needs) else None
    )


def _changed(claim: Claim, changes: dict[str, Any], contrast: LinearContrast | None) -> Claim:
    """Apply the caller's changes. Bounds are of one arm, so a contrast's weights scale them."""
    if contrast and "bounds" in changes:
        total = side_total(contrast.weights)
        changes = changes | {"bounds": tuple(total * end for end in changes["bounds"])}
    if "test" in changes:
        changes = changes | {"test": resolve_test(changes["test"], shared_seeds=claim.paired)}
    return replace(claim, **changes)


def _design(
    plan: Mapping[str, Any],
    alpha: float,
    looks: str | Sequence[int] | None,
    spending: Spending,
    first_alpha: float | None,
    extend_by: int,
) -> Design:
    one_of(spending, Spending, "spending")
    share, added = 1.0, whole(extend_by, "extend_by", 0)
    if first_alpha is not None:
        if (share := probability(first_alpha, "first_alpha") / alpha) >= 1:
            raise InputError(f"first_alpha must be below alpha, {alpha:g}.")
    elif looks is None and plan.get("extension"):
        share = plan["extension"]["first_alpha"] / plan["analysis"]["alpha"]
    elif added:
        share = Extension().first_alpha / Analysis().alpha
    elif looks is None and (plan.get("sequential") or {}).get("looks") == "every":
        looks = "every"
    if looks is None or looks == "end":
        return Design(first_share=share, added=added)
    if share < 1:
        raise InputError("A study that can stop early cannot be extended too. Choose one.")
    if looks == "every":
        return Design(looks="every")
    if isinstance(looks, str):
        raise InputError(f'looks is "{looks}". Give "every", "end" or numbers of seeds.')
    return Design(looks=tuple(sorted({whole(n, "A look", 3) for n in looks})), spending=spending)


def _limits(claim: Claim) -> tuple[float, float] | None:
    return (
        claim.bounds
        if claim.method.needs_bounds or (claim.method.robust and claim.smallest_effect)
        else None
    )


def is_table(pilot: object, workspace: Path) -> bool:
    """Whether a pilot is results of the user's own, as opposed to the name of a study."""
    if not isinstance(pilot, str | os.PathLike):
        return True
    if os.fspath(pilot).startswith(STUDY):
        return True
    is_study = (workspace / "prereg" / f"{os.fspath(pilot)}.lock.json").is_file()
    return not is_study and (
        Path(pilot).is_dir() or Path(pilot).suffix not in ("", ".toml") or lists_inputs(Path(pilot))
    )


def _load(
    pilot: Source | Findings,
    arms: dict[str, Any],
    workspace: Path,
    reading: dict[str, Any],
) -> Findings:
    if isinstance(pilot, Findings):
        return pilot
    if not is_table(pilot, workspace):
        from evalkit._study.analyze import analyze

        return analyze(str(pilot), workspace=workspace)
    if None in arms.values():
        raise InputError("For a pilot in a table, name its arms with --control and --treatment.")
    found = compare(pilot, **arms, workspace=workspace, **reading)
    if any(arm not in found.arms for finding in found.findings for arm in finding.arms):
        raise InputError("A pilot needs per-seed scores. For a published spread, give --sd alone.")
    return found


def _choose(
    findings: Findings,
    ids: str | Sequence[str],
    control: str | None,
    treatment: str | None,
    contrast: LinearContrast | None,
) -> list[Finding]:
    """The pilot's hypotheses that were asked for; if it has none on the arms, one a metric."""
    known = [finding.id for finding in findings.findings]
    ids = [ids] if isinstance(ids, str) else ids
    if unknown := [id for id in ids if id not in known]:
        valid = choices(unknown[0], known, "hypotheses")
        raise InputError(f'The pilot has no hypothesis "{unknown[0]}". {valid}')
    chosen = [
        finding
        for finding in findings.findings
        if (not ids or finding.id in ids)
        and control in (None, finding.control)
        and treatment in (None, finding.treatment)
        and (
            contrast is None or (finding.contrast and finding.contrast.weights == contrast.weights)
        )
    ]
    if chosen:
        return chosen
    if contrast:
        treatment, control = contrast.names
    if control is None or treatment is None:
        raise InputError(
            "The pilot has no such hypothesis. Give --control and --treatment, or --contrast."
        )
    claim = Claim(direction="different")
    comparisons = [
        Comparison(name, table, treatment, control, None, claim, contrast=contrast)
        for name, table in findings.tables.items()
    ]
    return test_family(comparisons, alpha=0.05, correction="none")


def _stated_spread(
    claim: Claim,
    sd: float | None,
    sd_difference: float | None,
    correlation: float | None,
    contrast: LinearContrast | None,
) -> tuple[Spread, str]:
    if not 0 < (stated := sd or sd_difference or 0.0) < math.inf:
        raise InputError("The standard deviation must be a number above zero.")
    if sd is None:
        return Spread(stated), f"The difference on one seed has SD {stated:.3g}."
    shared = (correlation or 0.0) if claim.paired else 0.0
    squares = sum(weight**2 for weight in contrast.weights.values()) if contrast else 2
    spread = Spread(sd * math.sqrt(squares * (1 - shared)))
    return (
        spread,
        f"Arms of SD {sd:.3g} that correlate {shared:g} differ with SD {spread.sd:.3g}.",
    )


def _population(
    claim: Claim, finding: Finding, table: ScoreTable, correlation: float | None
) -> tuple[Population, list[str]]:
    table = table.select("task", finding.tasks) if finding.tasks else table
    tables = {arm: table.matrix(arm) for arm in finding.arms}
    sides = finding.contrast.sides if finding.contrast else [{arm: 1.0} for arm in finding.arms]
    arms = [by_seed(weighted(side, tables).to_numpy(np.float64)) for side in sides]
    if min(map(len, arms)) < 2 or finding.effect_size is None:
        raise InputError(
            f"{finding.id}: the pilot shows no spread between seeds. Run more seeds, or give --sd."
        )
    variances = np.array([arm.var(ddof=1) for arm in arms])
    df = float(satterthwaite(variances, np.array([len(arm) for arm in arms])))
    spread, notes = Spread(math.sqrt(variances.sum()), df), []
    together = False
    if len(arms) == 2 and claim.paired and correlation is not None:
        variance = variances.sum() - 2 * correlation * math.sqrt(variances.prod())
        spread = Spread(math.sqrt(variance), df)
    elif len(arms) == 2 and claim.paired and finding.paired and len(arms[0]) == len(arms[1]):
        if (paired := float(np.std(arms[0] - arms[1], ddof=1))) >= spread.sd:
            spread, together = Spread(paired, finding.n - 1), True
        else:
            seen = np.corrcoef(arms[0], arms[1])[0, 1]
            notes.append(
                f"The pilot's arms correlate {seen:.2f}. That benefit is not "
                "assumed; --correlation would assume it."
            )
    if claim.aggregate != "mean":
        unit = Student(0.0, 1.0, finding.n - 1).interval(finding.alpha).high
        implied = (finding.interval[1] - finding.interval[0]) / (2 * unit) * math.sqrt(finding.n)
        is_rank = claim.aggregate == "probability-of-improvement"
        spread = Spread(implied if is_rank else max(implied, spread.sd), finding.n - 1)
        notes.append(f'"{claim.aggregate}" is simulated as a mean with that spread: approximate.')
    shapes = tuple(arms) if claim.aggregate == "mean" else ()
    rescaled = claim.paired and correlation is not None
    population = Population(spread, shapes, finding.value, together, rescaled, _limits(claim))
    summary = (
        f"From {finding.n:,} pilot {finding.unit}s, the difference has SD {spread.sd:.3g}. "
        + (
            "Its scores often tie, so studies are drawn from those very values."
            if population.is_discrete
            else "The figures allow for the true SD being another."
        )
    )
    if finding.diverged:
        notes.append(
            f"{finding.diverged} of the pilot's runs diverged. They count here as they did there, "
            "and more such runs could withhold the verdict."
        )
    return population, [summary, *notes]


def _size(
    simulation: Simulation,
    notes: list[str],
    pilot: Finding | None,
    effect: float | None,
    seeds: int | None,
    power: float,
) -> Sizing:
    claim, spread, design = simulation.claim, simulation.population.spread, simulation.design
    if design.looks == "every" and not claim.flips_signs_of_mean:
        tests = tests_that("flips_signs")
        raise InputError(f'looks "every" needs the test {tests} of a mean. Give --looks end.')
    if seeds is not None and whole(seeds, "seeds", 2) > simulation.most_seeds:
        raise InputError(f"This design is simulated for at most {simulation.most_seeds:,} seeds.")
    against_value, tasks = (pilot.control is None, len(pilot.tasks)) if pilot else (False, 1)
    if fault := validate_claim(claim, against_value=against_value, tasks=tasks):
        raise InputError(fault)
    luck = None
    if pilot:
        error = spread.sd / math.sqrt(min(pilot.n, pilot.n_control or pilot.n))
        luck = Student(pilot.estimate, error, spread.df)
    effect = target_effect(claim, effect, luck, notes)
    needed = None if effect is None else simulation.seeds_needed(effect, power)
    notes += _notes_on_design(simulation, effect, needed)
    usual = (10, 20) if design.looks == "every" else _USUAL_SEEDS  # Those take longer to simulate.
    sizes = []
    for n in [seeds] if seeds else sorted({*usual, needed or usual[0]}):
        least = simulation.detectable(n, power)
        reached, used = (None, None) if effect is None else simulation.power(n, effect)
        sizes.append(
            Size(
                seeds=n,
                detectable_effect=least if least < math.inf else None,
                power=reached,
                seeds_used=used if design.looks or design.added else None,
            )
        )
    return Sizing(
        id=pilot.id if pilot else "H1",
        metric=pilot.metric if pilot else None,
        direction=claim.direction,
        test=claim.method.shown_as or claim.test,
        sd_difference=spread.sd,
        effect=effect,
        seeds_needed=needed,
        sizes=tuple(sizes),
        notes=tuple(notes),
    )


def _notes_on_design(simulation: Simulation, effect: float | None, needed: int | None) -> list[str]:
    claim, design, notes = simulation.claim, simulation.design, []
    if design.looks:
        when = "every seed" if design.looks == "every" else f"{list(design.looks)} seeds"
        notes.append(f"The study looks after {when}, so the seeds are the most that it may use.")
    if design.first_share < 1:
        then = f"; an undecided study then gets {design.added} more" if design.added else ""
        notes.append(f"The planned seeds have {design.first_share:.0%} of alpha{then}.")
    is_small = effect is not None and abs(effect) < (claim.smallest_effect or 0)
    if is_small and not claim.needs_margin and claim.can_show_margin:
        notes.append(
            "The effect is below the smallest effect of interest, so more seeds make the verdict "
            '"negligible", not "supported".'
        )
    elif effect is not None and needed is None:
        notes.append(f"{simulation.most_seeds:,} seeds would not give that power.")
    return notes
