"""Sizing a claim about similar tasks or items: whether more of those, or more seeds, would help."""

import numpy as np

from evalkit._analysis.comparisons import Comparison, sample_of
from evalkit._analysis.records import Finding
from evalkit._api.sizing import Size, Sizing, target_effect
from evalkit._errors import InputError
from evalkit._stats.checks import whole
from evalkit._stats.crossed_power import CrossedSimulation, Layout
from evalkit._stats.scopes import Crossed


def size_crossed(
    asked: Comparison,
    pilot: Finding,
    alpha: float,
    effect: float | None,
    seeds: int | None,
    power: float,
) -> Sizing:
    """Find how many seeds, tasks or items, or repeats would each give the power by themselves."""
    simulation, notes = _simulation(asked, pilot, alpha), list[str]()
    effect = target_effect(simulation.claim, effect, simulation.pilot.student, notes)
    if effect is None:
        raise InputError(f"{pilot.id}: {notes[-1]}")
    if simulation.limits and not simulation.limits[0] <= effect <= simulation.limits[1]:
        raise InputError(
            f"An effect of {effect:g} is beyond the scores' bounds. Give a smaller one."
        )
    layout, is_fixed = simulation.layout, not simulation.pilot.seed_errors
    if seeds is not None and is_fixed and seeds != 1:
        raise InputError("The pilot has one seed an arm, so it cannot show what more seeds do.")
    layout = layout._replace(seeds=whole(seeds, "seeds")) if seeds else layout
    names = {"tasks": "items" if pilot.items else "tasks"}
    if not is_fixed:
        names["seeds"] = "seeds"
    if simulation.noise:
        names["repeats"] = "repeats"
    needed = {what: simulation.needed(what, layout, effect, power) for what in names}
    doubled = {what: layout._replace(**{what: 2 * getattr(layout, what)}) for what in names}
    enough = [layout._replace(**{what: n}) for what, n in needed.items() if n]
    powers = {one: simulation.power(one, effect) for one in (layout, *doubled.values(), *enough)}
    # Items come a cluster at a time.
    per_task = (pilot.items or 1) / (pilot.clusters or 1)
    counts = {w: n and round(n * (per_task if w == "tasks" else 1)) for w, n in needed.items()}
    for what, n in counts.items():
        outcome = f"{n:,} {names[what]} give" if n else f"no number of {names[what]} gives"
        notes.append(f"With the rest as in the first row, {outcome} that power.")
    best = max(doubled, key=lambda what: powers[doubled[what]])
    if len(names) > 1 and powers[layout] < power:
        notes.append(f"Doubling the {names[best]} would help most.")
    if is_fixed:
        notes.append("The pilot has one seed an arm. To size the seeds, run a pilot with several.")
    sizes = tuple(
        Size(
            seeds=one.seeds,
            detectable_effect=None,
            power=reached,
            tasks=None if pilot.items else one.tasks,
            items=pilot.items and round(one.tasks * per_task),
            repeats=one.repeats if pilot.items else None,
        )
        for one, reached in powers.items()
    )
    return Sizing(
        id=pilot.id,
        metric=pilot.metric,
        direction=asked.claim.direction,
        test=pilot.test,
        sd_difference=float(simulation.pilot.effects.std(ddof=1)),
        effect=effect,
        seeds_needed=counts.get("seeds"),
        sizes=sizes,
        notes=tuple(notes),
        tasks_needed=None if pilot.items else counts["tasks"],
        items_needed=counts["tasks"] if pilot.items else None,
        repeats_needed=counts.get("repeats"),
    )


def _simulation(asked: Comparison, pilot: Finding, alpha: float) -> CrossedSimulation:
    sample, table = sample_of(asked, asked.table)[0], asked.table
    if (tasks := sample.treatment.shape[1]) < 3:
        raise InputError(f"{pilot.id}: a pilot needs three tasks or items to show their spread.")
    if pilot.effect_size is None:
        raise InputError(f"{pilot.id}: the difference is the same everywhere. Run a larger pilot.")
    noise, repeats = 0.0, 1
    if table.items and pilot.items:
        repeats = table.items.repeats
        weights = {arm: weight for side in asked.sides for arm, weight in side.items()}
        noise = sum(w**2 * np.nanmean(table.by_cluster(a, "noise")) for a, w in weights.items())
    claim, layout = sample.claim, Layout(max(pilot.n, pilot.n_control), tasks, repeats)
    limits = claim.difference_bounds(sample.value) if claim.bounds else None
    return CrossedSimulation(claim, alpha, Crossed.of(sample), layout, float(noise), limits)
