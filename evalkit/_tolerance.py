"""Comparing reported figures with recomputed ones."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

#: How far a figure may be from the reported one: absolutely, or as a share of one above 1.
TOLERANCE = 1e-9


def differences(reported: Any, found: Any, tolerance: float, place: str = "") -> Iterator[str]:
    """Describe each value in the JSON document `reported` that differs in `found`."""
    if isinstance(reported, dict) and isinstance(found, dict):
        for key in reported:
            if key in found and key != "notes":
                yield from differences(reported[key], found[key], tolerance, f"{place} {key}")
    elif isinstance(reported, list | tuple) and isinstance(found, list | tuple):
        before, now = _labelled(reported), _labelled(found)
        for label in before | now:
            yield from differences(before.get(label), now.get(label), tolerance, place + label)
    elif isinstance(reported, int | float) and isinstance(found, int | float):
        if not math.isclose(reported, found, rel_tol=tolerance, abs_tol=tolerance):
            yield f"{place.strip()}: reported {reported:.10g}, recomputed {found:.10g}"
    elif reported != found:
        shown = ["figures" if isinstance(side, dict) else side for side in (reported, found)]
        yield f"{place.strip()}: reported {shown[0]}, recomputed {shown[1]}"


def _labelled(items: Sequence[Any]) -> dict[str, Any]:
    """Key a list's items by their pairing or player, if they have one, or else by position."""

    def label(at: int, item: Any) -> str:
        if isinstance(item, dict) and "a" in item:
            return f"[{item['a']} against {item['b']}]"
        return f"[{item.get('player', at) if isinstance(item, dict) else at}]"

    return {label(at, item): item for at, item in enumerate(items)}
