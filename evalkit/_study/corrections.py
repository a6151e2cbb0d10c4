"""Methods that evalkit has corrected since a study registered them.

A study is analysed by the methods that it registered, as they are today.
"""

from collections.abc import Mapping
from dataclasses import replace

from evalkit._guard.lock import Lock
from evalkit._stats.claims import Claim, versions_of
from evalkit._stats.resampling import Method
from evalkit._text import Message, message, phrases

_KINDS = ("test", "aggregate", "correction", "method")


def registered_versions(lock: Lock) -> dict[str, int]:
    """Return the version of each method that the lock names."""
    parts = {name.partition(" ")[::2]: version for name, version in lock.versions.items()}
    return {name: version for (kind, name), version in parts.items() if kind == "method"}


def arm_intervals(lock: Lock) -> Method:
    """Return the method of each arm's own intervals: the one that the study registered."""
    return "default" if "range-bound" in registered_versions(lock) else "expanded"


def as_meant(claim: Claim, versions: Mapping[str, int]) -> Claim:
    """Return the claim that today means what the registered one meant.

    The first probability of improvement was that of a higher score, even where lower is better.
    """
    is_first = claim.negates_scores and versions.get(claim.aggregate, 1) == 1
    if is_first and claim.direction in ("higher", "lower"):
        return replace(claim, direction="lower" if claim.direction == "higher" else "higher")
    return claim


def corrected_since(methods: list[str], versions: Mapping[str, int]) -> list[Message]:
    """Return a note if any of these methods has a newer version than the registered one."""
    today = versions_of(methods)
    names = [name for name in methods if versions.get(name, 1) < today[name]]
    if not names:
        return []
    return [message("stats.corrected_since", methods=phrases.listed(map(_term, names)))]


def _term(name: str) -> Message:
    kinds = (kind for kind in _KINDS if phrases.known(f"{kind}_{name.replace('-', '_')}"))
    return phrases.term(next(kinds, "name"), name)
