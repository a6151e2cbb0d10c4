"""A search space as a plan writes it, and the trials that are drawn from it."""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from evalkit._plan.errors import PlanErrors
from evalkit._plan.schema import Range, Space
from evalkit._plan.source import Place
from evalkit._text import Message, message
from evalkit._text.phrases import authored

#: For each tuned setting, by its dotted name, where the plan gives its values.
Places = dict[str, Place]


def read_space(table: Any, place: Place, errors: PlanErrors) -> tuple[Space, Places]:
    """Read a ``tune`` table. An invalid setting is added to `errors` and left out."""
    space: Space = {}
    places: Places = {}
    for keys, written in _dimensions(table, ()):
        name, where = ".".join(keys), (*place, *keys)
        values: Range | list[Any] | None = None
        if keys and isinstance(written, dict):
            values = _range(written, where, errors)
        elif keys and isinstance(written, list) and written:
            values = written
            if len({json.dumps(value, sort_keys=True) for value in written}) < len(written):
                errors.add(where, f"{name} lists a value twice.")
        else:
            errors.add(
                where,
                f"{'.'.join(where)} must give each setting a list, such as [0.1, 0.2], or a range, "
                "such as { low = 1e-4, high = 1e-2, log = true }.",
            )
        if values is not None:
            space[name], places[name] = values, where
    return space, places


def _dimensions(table: Any, keys: Place) -> Iterator[tuple[Place, Any]]:
    """Yield the keys of each tuned setting in a nested table, and its list or range."""
    is_range = isinstance(table, dict) and any(
        not isinstance(table.get(end, []), list | dict) for end in ("low", "high")
    )
    if isinstance(table, dict) and not is_range:
        for key, value in table.items():
            yield from _dimensions(value, (*keys, key))
    else:
        yield keys, table


def _range(written: dict[str, Any], place: Place, errors: PlanErrors) -> Range | None:
    ends = written.get("low"), written.get("high")
    are_whole = all(type(end) is int for end in ends)
    found = errors.parse(Range, {"integer": are_whole} | written, place)
    if found is None:
        return None
    problems = {
        '"low" must be below "high".': found.low >= found.high,
        'a log range needs "low" above zero.': found.log and found.low <= 0,
        "a range of whole numbers needs whole ends.": found.integer
        and bool(found.low % 1 or found.high % 1),
        "write low = 0.0 and high = 1.0 for any number between, or [0, 1] for those two.": are_whole
        and ends == (0, 1)
        and "integer" not in written,
    }
    for text in (text for text, applies in problems.items() if applies):
        errors.add(place, f"{'.'.join(place)}: {text}")
    return None if any(problems.values()) else found


def describe(values: Range | list[Any]) -> Message:
    if isinstance(values, list):
        return authored(json.dumps(values, ensure_ascii=False))
    code = "design.range_whole" if values.integer else "design.range"
    if values.log:
        code += "_log"
    return message(code, low=f"{values.low:.12g}", high=f"{values.high:.12g}")


def size(values: Range | list[Any]) -> float:
    """Return how many values a setting can take, which is infinite for a continuous range."""
    if isinstance(values, list):
        return len(values)
    return values.high - values.low + 1 if values.integer else math.inf


def trials_of(space: Space, count: int | None) -> list[dict[str, Any]]:
    """Return `count` distinct points of a scrambled Sobol' sequence, or the whole grid if that is
    no larger.

    The sequence is always the same, so arms with the same space try the same settings.
    """
    if count is None or math.prod(map(size, space.values())) <= count:
        axes = (
            values if isinstance(values, list) else range(int(values.low), int(values.high) + 1)
            for values in space.values()
        )
        return [dict(zip(space, point, strict=True)) for point in product(*axes)]
    from scipy.stats import qmc

    names, found = sorted(space), {}
    # Whole numbers and lists repeat, so more points are drawn than are needed.
    for shares in qmc.Sobol(len(names), seed=0).random_base2(count.bit_length() + 5):
        point = {name: _at(space[name], float(u)) for name, u in zip(names, shares, strict=True)}
        found[json.dumps(point)] = {name: point[name] for name in space}
        if len(found) == count:
            break
    return list(found.values())


def _at(values: Range | list[Any], share: float) -> Any:
    """Map `share`, between 0 and 1, to one of a setting's values."""
    if isinstance(values, list):
        return values[int(share * len(values))]
    low, high = values.low, values.high + values.integer
    value = low * (high / low) ** share if values.log else low + share * (high - low)
    if values.integer:
        return min(math.floor(value), int(values.high))
    # Round to about a thousandth of the range, so that a paper can print the exact setting.
    reach = min(value, high - low) if values.log else high - low
    return min(max(round(value, 3 - math.floor(math.log10(reach))), low), high)


def nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted names into tables: ``{"reward.divide": 7}`` becomes ``{"reward": {"divide":
    7}}``.
    """
    table: dict[str, Any] = {}
    for name, value in settings.items():
        *parents, last = name.split(".")
        inner = table
        for key in parents:
            inner[key] = dict(inner[key]) if isinstance(inner.get(key), dict) else {}
            inner = inner[key]
        inner[last] = value
    return table
