"""Sizing one hypothesis by simulation, from a pilot's finding or from a stated spread."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evalkit._analysis.comparisons import as_tested
from evalkit._analysis.contrasts import LinearContrast, weighted
from evalkit._analysis.findings import Findings
from evalkit._analysis.records import Finding
from evalkit._analysis.scores import ScoreTable
from evalkit._api.crossed_sizing import size_crossed
from evalkit._api.sizing import Size, Sizing, target_effect
from evalkit._errors import InputError
from evalkit._stats.checks import whole
from evalkit._stats.claims import (
    Claim,
    resolve_test,
    tests_that,
    validate_claim,
)
from evalkit._stats.effects import by_seed
from evalkit._stats.population import Population
from evalkit._stats.power import Spread, sized_as
from evalkit._stats.simulation import Design, Simulation
from evalkit._stats.student import Student, satterthwaite
from evalkit._stats.weights import side_total

_USUAL_SEEDS = (5, 8, 10, 15, 20, 30, 50)


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What a study is sized for."""

    #: The share of alpha that one hypothesis has.
    alpha: float
    design: Design = field(default_factory=Design)
    effect: float | None = None
    seeds: int | None = None
    power: float = 0.8


def size_finding(
    findings: Findings,
    finding: Finding,
    goal: Goal,
    changes: dict[str, Any] | None = None,
    correlation: float | None = None,
) -> Sizing:
    """Size the study that would test a pilot's finding again, with these `changes` to its claim."""
    table, changes = findings.tables[finding.metric], changes or {}
    tested = as_tested(finding, table)
    claim = _changed(sized_as(tested.claim, findings.correction), changes, finding.contrast)
    if claim.over != "these-tasks":
        if goal.design != Design():
            raise InputError("A claim about similar tasks or items takes one look.")
        asked = replace(tested, claim=claim)
        return size_crossed(asked, finding, goal.alpha, goal.effect, goal.seeds, goal.power)
    population, notes = _population(claim, finding, table, correlation)
    if findings.correction == "max-t" and "test" not in changes:
        notes.append("Max-T is sized as a t test on an equal share of alpha: cautious.")
    simulation = Simulation(claim, goal.alpha, population, goal.design)
    return _size(simulation, notes, finding, goal.effect, goal.seeds, goal.power)


def size_stated(
    changes: dict[str, Any],
    sd: float | None,
    sd_difference: float | None,
    correlation: float | None,
    contrast: LinearContrast | None,
    goal: Goal,
) -> Sizing:
    """Size a study of normal scores with a stated spread."""
    claim = _changed(Claim(direction="different"), changes, contrast)
    spread, note = _stated_spread(claim, sd, sd_difference, correlation, contrast)
    simulation = Simulation(
        claim, goal.alpha, Population(spread, bounds=_limits(claim)), goal.design
    )
    return _size(simulation, [note], None, goal.effect, goal.seeds, goal.power)


def _changed(claim: Claim, changes: dict[str, Any], contrast: LinearContrast | None) -> Claim:
    """Apply the caller's changes. Bounds are of one arm, so a contrast's weights scale them."""
    if contrast and "bounds" in changes:
        total = side_total(contrast.weights)
        changes = changes | {"bounds": tuple(total * end for end in changes["bounds"])}
    if "test" in changes:
        changes = changes | {"test": resolve_test(changes["test"], shared_seeds=claim.paired)}
    return replace(claim, **changes)


def _limits(claim: Claim) -> tuple[float, float] | None:
    return (
        claim.bounds
        if claim.method.needs_bounds or (claim.method.robust and claim.smallest_effect)
        else None
    )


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
