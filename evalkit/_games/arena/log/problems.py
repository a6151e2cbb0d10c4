"""What can be wrong with a game log. The codes are stable: programs rely on them."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from typing import Any

MEANINGS = {
    "truncated": "The file cannot be read to its end",
    "missing-games": "Pairings with another number of games than was played",
    "bad-value": "Rows with a missing or impossible value, left out of the figures",
    "never-negative": "Payoffs by which the second player can never win",
    "duplicate-game": "Duplicate games, left out of the figures",
    "unpaired-deal": "Unpaired deals (played from one seat only), which `evalkit ratings` can use",
    "wrong-deal": "Rows whose study, game, seed or deal key is not this log's",
    "illegal-action": "Games whose actions are illegal, or do not end with the game",
    "wrong-payoff": "Games whose payoffs or outcome the actions do not give",
    "figure-differs": "Figures that differ from those reported",
}
_EXAMPLES = 10


@dataclass(frozen=True)
class LogProblem:
    """One kind of problem, with its first few cases."""

    code: str
    count: int
    examples: tuple[str, ...]

    @property
    def message(self) -> str:
        rest = self.count - len(self.examples)
        lines = [*self.examples, f"and {rest:,} more"] if rest > 0 else self.examples
        return "\n  ".join([f"{MEANINGS[self.code]} ({self.count:,}):", *lines])


class Problems:
    """Counts problems, and keeps a few cases of each."""

    def __init__(self) -> None:
        self._found: dict[str, LogProblem] = {}

    def add(
        self,
        code: str,
        cases: Collection[Any],
        describe: Callable[..., str] = str,
        *,
        list_all: bool = False,
    ) -> None:
        """Count `cases` under `code`, and describe the first few, or all with `list_all`."""
        if not (count := len(cases)):
            return
        before = self._found.get(code, LogProblem(code, 0, ()))
        shown = count if list_all else _EXAMPLES - len(before.examples)
        examples = (*before.examples, *map(describe, islice(cases, shown)))
        self._found[code] = LogProblem(code, before.count + count, examples)

    def listed(self) -> tuple[LogProblem, ...]:
        return tuple(self._found[code] for code in MEANINGS if code in self._found)
