"""How one plan differs from another."""

import json
from typing import Any

from evalkit._plan.source import Place, walk

NOT_SET = "(not set)"


def _leaves(table: dict[str, Any]) -> dict[Place, str]:
    return {
        place: json.dumps(value, ensure_ascii=False, sort_keys=True)
        for place, value in walk(table)
        if not (isinstance(value, dict) and value)
    }


def differences(old: dict[str, Any], new: dict[str, Any]) -> dict[Place, str]:
    """Return a line such as ``analysis.alpha: 0.05 → 0.1`` for each value that differs."""
    before, after = _leaves(old), _leaves(new)
    shared = dict(walk(old)).keys() & dict(walk(new)).keys()
    found = {}
    for place in before | after:
        was, now = before.get(place), after.get(place)
        # When an empty table gains keys or the reverse, the lines for those keys say enough.
        if was != now and not (place in shared and {was, now} == {"{}", None}):
            found[place] = f"{'.'.join(place)}: {was or NOT_SET} → {now or NOT_SET}"
    return found
