"""What `power` returns, and the effect that a study is sized for."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from evalkit._errors import InputError
from evalkit._stats.claims import Claim, margin_needs
from evalkit._stats.student import Student
from evalkit._text import numerals
from evalkit._text.printing import Block, Paragraph, Printed
from evalkit._text.table import Table


@dataclass(frozen=True, kw_only=True)
class Size:
    """What one number of seeds an arm can do."""

    seeds: int
    #: None where the test cannot reach alpha, and where there is no effect to have power for.
    detectable_effect: float | None
    power: float | None
    #: The mean number of seeds used at that effect, by a study that can stop early or be extended.
    seeds_used: float | None = None
    #: For a claim about similar tasks or items: how many of those, and the repeats of an item.
    tasks: int | None = None
    items: int | None = None
    repeats: int | None = None


@dataclass(frozen=True, kw_only=True)
class Sizing:
    """One hypothesis, sized. The effect is treatment minus control."""

    id: str
    metric: str | None
    direction: str
    test: str
    #: The standard deviation of the difference on one seed.
    sd_difference: float
    effect: float | None
    #: None if there is no effect to size for, or if no number of seeds would do.
    seeds_needed: int | None
    sizes: tuple[Size, ...]
    notes: tuple[str, ...]
    #: For a claim about similar tasks or items: each number that would give the power by itself,
    #: with the others as in the pilot. None if no number would.
    tasks_needed: int | None = None
    items_needed: int | None = None
    repeats_needed: int | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Power(Printed):
    """What `power` found."""

    alpha: float
    power: float
    #: How many hypotheses share alpha.
    family_size: int
    #: Seeds an arm, for every hypothesis to reach the power; None unless each has a number.
    seeds_needed: int | None = None
    hypotheses: tuple[Sizing, ...] = ()
    win_rate: float | None = None
    baseline: float | None = None
    games_needed: int | None = None

    def to_dict(self) -> dict[str, Any]:
        return {"format": 1, **asdict(self)}

    def _records(self) -> Sequence[dict[str, Any]]:
        sizes = [{"id": h.id, **asdict(size)} for h in self.hypotheses for size in h.sizes]
        return sizes or [
            {key: getattr(self, key) for key in ("win_rate", "baseline", "games_needed")}
        ]

    def _text(self) -> str | list[Block]:
        shared = f" shared by {self.family_size} hypotheses" if self.family_size > 1 else ""
        terms = f"{100 * self.power:g}% power at alpha {self.alpha:g}{shared}"
        if self.games_needed is not None:
            return (
                f"{self.games_needed:,} games tell a win rate of {self.win_rate:g} from "
                f"{self.baseline:g}, with {terms}.\nThat is a claim about one fixed agent. "
                "One about a way of training needs seeds."
            )
        lead = f"{self.seeds_needed:,} seeds an arm give" if self.seeds_needed else "For"
        return [f"{lead} {terms}.", *(block for each in self.hypotheses for block in _blocks(each))]


def _blocks(sizing: Sizing) -> list[Block]:
    head = f"{sizing.id}: " + ", ".join(
        filter(None, (sizing.metric, sizing.direction, sizing.test))
    )
    if sizing.sizes[0].tasks or sizing.sizes[0].items:
        details = (Paragraph(note, detail=True) for note in sizing.notes)
        return [
            Paragraph(f"{head}, for an effect of {sizing.effect:.3g}."),
            *details,
            _layouts(sizing),
        ]
    if sizing.effect is not None:
        needs = f"needs {sizing.seeds_needed:,} seeds" if sizing.seeds_needed else "is out of reach"
        head += f". An effect of {sizing.effect:.3g} {needs}."
    has_margin = sizing.direction in ("equivalent", "non-inferior")
    header = [
        "Seeds",
        "Narrowest margin" if has_margin else "Detectable effect",
        "Power",
        "Seeds used",
    ]
    rows = [
        [
            f"{size.seeds:,}",
            "too few seeds" if size.detectable_effect is None else f"{size.detectable_effect:.3g}",
            numerals.percent(size.power or 0),
            f"{size.seeds_used or 0:.1f}",
        ]
        for size in sizing.sizes
    ]
    width = 2 if sizing.effect is None else 3 + any(size.seeds_used for size in sizing.sizes)
    table = Table(header[:width], [row[:width] for row in rows], "r" * width)
    return [Paragraph(head), *(Paragraph(note, detail=True) for note in sizing.notes), table]


def _layouts(sizing: Sizing) -> Table:
    names = [n for n in ("seeds", "tasks", "items", "repeats") if getattr(sizing.sizes[0], n)]
    rows = [
        [*(f"{getattr(size, name):,}" for name in names), numerals.percent(size.power or 0)]
        for size in sizing.sizes
    ]
    return Table([*map(str.capitalize, names), "Power"], rows, "r" * (len(names) + 1))


def target_effect(
    claim: Claim, effect: float | None, pilot: Student | None, notes: list[str]
) -> float | None:
    """Return the effect to size for, and add to `notes` where it came from.

    A pilot gives the near end of its 60% interval (Perugini, Gallucci and Costantini 2014). Pilots
    that get followed up are the ones that looked good, so their estimates run high.
    """
    if claim.needs_margin and not claim.can_show_margin:
        raise InputError(
            f"No number of seeds shows a margin for the {claim.aggregate}: {margin_needs(claim)}"
        )
    if claim.needs_margin:
        return effect or 0.0
    if effect is not None:
        return math.copysign(effect, claim.side or effect)
    if claim.smallest_effect:
        notes.append("The effect is the smallest effect of interest.")
        return math.copysign(claim.smallest_effect, claim.side or 1)
    if pilot is None:
        return None
    sign = claim.side or math.copysign(1, pilot.estimate)
    size = replace(pilot, estimate=sign * pilot.estimate).interval(0.4).low
    if size <= 0:
        notes.append(
            f"The pilot's effect, {pilot.estimate:.3g}, is too uncertain to size a study by. "
            "Give the smallest effect that would matter with --effect."
        )
        return None
    notes.append(
        f"The pilot's effect is {pilot.estimate:.3g}. As that may be luck, the study is sized for "
        "the effect that the pilot exceeds with 80% confidence."
    )
    return sign * size
