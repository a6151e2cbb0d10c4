"""Try each response at growing sizes, and choose one, on deals that the bound does not use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import Field
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from evalkit._games.agents.policy import Policy
from evalkit._games.agents.trainer import Arrays
from evalkit._games.arena.log.match import MatchLength
from evalkit._games.measures.bound.responses import Response
from evalkit._games.measures.bound.target import Floats, Target, scores_by_deal
from evalkit._store.files import digest, write_atomically

#: Changes when the same target and settings would give another response.
VERSION = 1
#: A response is scored at the budget divided by each of these.
_STAGES = (8, 4, 2, 1)
_MOST_CHOOSING_DEALS = 200_000
#: Standard errors by which a score must have risen to count as improving: a one-sided 5%.
_RISE = 1.645


class BoundSettings(MatchLength):
    #: The decisions that each response may learn from. It also sets the depth of a search.
    budget: int = Field(default=200_000, ge=1_000, le=10**10)
    #: The games on fresh deals that give the bound. 0 means 4,000, or far more against a table.
    games: int = Field(default=0, ge=0, le=10**8)
    #: "table", "network", "search" or players. By default, those that suit the game.
    responses: list[str] = Field(default_factory=list)
    alpha: float = Field(default=0.05, gt=0, lt=0.5)


@dataclass(frozen=True)
class Progress:
    """One response's scores on the selection deals, at each size.

    The best of these scores is biased upward, so the bound uses fresh deals.
    """

    name: str
    #: What the sizes count: "steps", "rollouts", or nothing for a fixed player.
    unit: str
    sizes: tuple[int, ...]
    scores: tuple[float, ...]
    #: The gain in score from the last doubling of its size, and that gain's standard error.
    gain: float | None
    gain_error: float | None
    improving: bool | None


@dataclass(frozen=True)
class ChosenResponse:
    player: Policy = field(repr=False)
    name: str
    size: int
    tried: tuple[Progress, ...]


def choose(
    target: Target,
    responses: Mapping[str, Response],
    budget: int,
    deals: int,
    folder: Path | None = None,
    note: Callable[[str], None] = lambda text: None,
) -> ChosenResponse:
    """Train and score every response at each size, and return the best.

    Each stage is saved in `folder` and is not repeated on a later call. The folder must not be
    shared with another target.
    """
    deals, tried, best = min(max(deals // 4, 2), _MOST_CHOOSING_DEALS), [], None
    for name, response in responses.items():
        sizes = sorted({response.size(budget // share) for share in _STAGES})
        state: Arrays = {}
        scores: list[Floats] = []
        for size in sizes:
            note(f"{name}, {size:,} {response.unit}" if size else name)
            # A fixed player may have been edited since, and has no training to lose.
            path = folder / f"{digest([name, size])[:16]}.safetensors" if folder and size else None
            kept = _read(path)
            found = kept.pop(_SCORES, np.zeros(0))
            state = kept if len(found) else response.train(state, size)
            if len(found) != deals:
                rows = target.games(response.player(state, size), "choose", deals)
                found = np.concatenate([scores_by_deal(part, target.score) for part in rows])
                if path:
                    arrays = {key: np.array(value, order="C") for key, value in state.items()}
                    write_atomically(path, save(arrays | {_SCORES: found}))
            scores.append(found)
            if best is None or found.mean() > best[0]:
                best = found.mean(), name, size, state
        tried.append(_progress(name, response.unit, sizes, scores))
    assert best is not None
    _, name, size, state = best
    return ChosenResponse(responses[name].player(state, size), name, size, tuple(tried))


_SCORES = "scores by deal"


def _read(path: Path | None) -> Arrays:
    try:
        return load_file(path) if path else {}
    except (OSError, SafetensorError):
        return {}


def _progress(name: str, unit: str, sizes: list[int], scores: list[Floats]) -> Progress:
    means = tuple(float(score.mean()) for score in scores)
    if len(scores) < 2:
        return Progress(name, unit, tuple(sizes), means, None, None, None)
    gains = scores[-1] - scores[-2]
    gain, error = float(gains.mean()), float(gains.std(ddof=1) / np.sqrt(len(gains)))
    return Progress(name, unit, tuple(sizes), means, gain, error, gain > _RISE * error)
