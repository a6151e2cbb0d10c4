"""Factors: crossing their levels into arms, and an effect's weights on those arms."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any

from evalkit._errors import InputError, choices
from evalkit._plan.errors import PlanErrors
from evalkit._plan.hypotheses import Hypothesis
from evalkit._plan.run_configs import Layer
from evalkit._plan.schema import MOST_RUN_CONFIGS, Crossing, Factor
from evalkit._plan.source import walk
from evalkit._plan.spaces import nested

#: In a plan with both [arms] and [factors], the named arms are the levels of this factor.
ARM = "arm"


@dataclass(frozen=True)
class Cell:
    """One arm of a design, with the settings that its factors' levels give it."""

    #: The entry of [arms] that this cell varies, if the plan has any.
    arm: str | None
    layers: list[Layer]


def level_name(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def cross(
    tables: Mapping[str, Any], arms: Sequence[str], errors: PlanErrors
) -> tuple[Crossing | None, dict[str, Cell]]:
    """Make an arm of every combination of the factors' levels and the named `arms`.

    Return the design, or None if it has errors, and each new arm's settings by its name.
    """
    factors = {name: _factor(name, table, errors) for name, table in tables.items()}
    if arms and ARM in factors:
        errors.add(
            ("factors", ARM), f'With [arms], "{ARM}" is the factor that they make. Rename it.'
        )
        return None, {}
    layers = {name: _layers(name, factor) for name, factor in factors.items() if factor}
    if len(layers) < len(factors):
        return None, {}
    if (count := math.prod(map(len, layers.values())) * (len(arms) or 1)) > MOST_RUN_CONFIGS:
        errors.add(("factors",), f"That is {count:,} cells, and the limit is {MOST_RUN_CONFIGS:,}.")
        return None, {}
    setters: dict[tuple[str, ...], str] = {}
    for name, levels in layers.items():
        for keys, value in (pair for _, table in levels.values() for pair in walk(table)):
            if not isinstance(value, dict) and setters.setdefault(keys, name) != name:
                text = f'The factors "{setters[keys]}" and "{name}" both set {".".join(keys)}.'
                errors.add(("factors", name), f"{text} Give each setting to one factor.")
    named = {ARM: Factor(levels={arm: arm for arm in arms})} if arms else {}
    named |= {name: factor for name, factor in factors.items() if factor}
    levels_of, cells = {}, {}
    for chosen in product(*(factor.levels for factor in named.values())):
        at = dict(zip(named, chosen, strict=True))
        name = " ".join(f"{key}={level}" if key in layers else level for key, level in at.items())
        levels_of[name] = at
        cells[name] = Cell(chosen[0] if arms else None, [layers[key][at[key]] for key in layers])
    if len(cells) < count:
        errors.add(("factors",), "Two cells get the same name. Name the levels more plainly.")
    return Crossing(factors=named, cells=levels_of), cells


def _factor(name: str, table: dict[str, Any], errors: PlanErrors) -> Factor | None:
    place, written = ("factors", name), table.get("levels")
    if isinstance(written, list):
        table = table | {"levels": {level_name(value): value for value in written}}
    if (factor := errors.parse(Factor, table, place)) is None:
        return None
    values = list(factor.levels.values())
    if len(written or ()) > len(values) or any(values.count(v) > 1 for v in values[:1000]):
        errors.add(place, f"{name} has a level twice.")
    elif len(values) < 2:
        errors.add(place, f"{name} needs two levels or more.")
    elif not all(level.strip() and level.isprintable() for level in factor.levels):
        errors.add(place, f'Name the levels of {name}, as in levels = {{ off = "", on = "-v" }}.')
    elif factor.setting is None and not all(isinstance(value, dict) for value in values):
        errors.add(place, f'{name} needs "setting": what its levels are values of, as "params.lr".')
    else:
        return factor
    return None


def _layers(name: str, factor: Factor) -> dict[str, Layer]:
    """Return the settings that each level of a factor stands for."""
    return {
        level: (("factors", name), nested({factor.setting: value}) if factor.setting else value)
        for level, value in factor.levels.items()
    }


def levels_in(crossing: Crossing, hypothesis: Hypothesis) -> dict[str, list[str]]:
    """Return each factor's levels that an effect is taken over: those in ``where``, or else all."""
    factors = crossing.factors
    for name in [*(hypothesis.effect or ()), *(hypothesis.where or ())]:
        if name not in factors:
            raise InputError(f'there is no factor "{name}". {choices(name, factors, "factors")}')
    found = {name: list(factor.levels) for name, factor in factors.items()}
    for name, wanted in (hypothesis.where or {}).items():
        levels = factors[name].levels
        is_several = isinstance(wanted, list) and wanted not in levels.values()
        found[name] = [_level(name, levels, one) for one in (wanted if is_several else [wanted])]
        if not found[name] or len(set(found[name])) < len(found[name]):
            raise InputError(f'"where" must give {name} one level, or a list of different ones.')
    return found


def _level(factor: str, levels: Mapping[str, Any], wanted: Any) -> str:
    for name, value in levels.items():
        if wanted in (name, value):
            return name
    shown = level_name(wanted)
    raise InputError(f'{factor} has no level "{shown}". {choices(shown, levels, "levels")}')


def effect_weights(crossing: Crossing | None, hypothesis: Hypothesis) -> dict[str, float]:
    """The contrast that is the hypothesis's effect. Raises `InputError` if there is none.

    A factor of the effect is weighed as a least-squares slope over its levels' places, which for
    two levels is the second minus the first. Every other factor is averaged over.
    """
    if crossing is None:
        raise InputError('"effect" needs a table [factors]. For named arms, give "contrast".')
    effect, weights = hypothesis.effect or [], {}
    if len(set(effect)) < len(effect):
        raise InputError('"effect" names a factor twice.')
    for name, levels in levels_in(crossing, hypothesis).items():
        if name not in effect:
            weights[name] = dict.fromkeys(levels, Fraction(1, len(levels)))
            continue
        if len(levels) < 2:
            raise InputError(f'"where" holds {name} at one level, so it can have no effect.')
        values = [crossing.factors[name].levels[level] for level in levels]
        is_numeric = all(isinstance(value, int | float) for value in values)
        if is_numeric and values not in (sorted(values), sorted(values, reverse=True)):
            raise InputError(f"a trend needs the levels of {name} in order. Sort them.")
        if name == ARM and crossing.factors[ARM].setting is None and len(levels) > 2:
            raise InputError(f'name the two arms to compare: where = {{ {ARM} = ["A", "B"] }}.')
        places = [place - Fraction(len(levels) - 1, 2) for place in range(len(levels))]
        squares = sum(place**2 for place in places)
        weights[name] = {level: at / squares for level, at in zip(levels, places, strict=True)}
    products = {
        arm: math.prod(weights[name].get(level, 0) for name, level in levels.items())
        for arm, levels in crossing.cells.items()
    }
    return {arm: float(weight) for arm, weight in products.items() if weight}
