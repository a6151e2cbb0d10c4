"""What `exploit` returns, and how it is worded. A small bound is never called safe."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from evalkit._games.agents.policy import Policy
from evalkit._games.measures.bound.search import Progress
from evalkit._text import Message, message, numerals
from evalkit._text.printing import Block, Paragraph, Printed
from evalkit._text.table import Table


@dataclass(frozen=True, repr=False, kw_only=True)
class Exploitation(Printed):
    """An agent's exploitability: the exact value, a lower confidence bound, or both."""

    game: str
    agent: str
    units: str
    exact: float | None = None
    #: What the two seats together gain by best responding, in the game's units a game.
    nash_conv: float | None = None
    #: The reason why there is no exact value, although the game has a tree.
    not_exact: str | None = None
    #: From `BestResponse.losses`.
    losses: tuple[dict[str, Any], ...] = ()
    #: The chosen response's mean score on fresh deals, and its lower confidence limit.
    estimate: float | None = None
    lower_bound: float | None = None
    alpha: float | None = None
    games: int = 0
    budget: int | None = None
    response: str | None = None
    response_size: int | None = None
    responses: tuple[Progress, ...] = ()
    #: Whether any response's score rose clearly with the last doubling of its size.
    improving: bool | None = None
    #: Fresh games with an illegal move, a crash or a time-out.
    faults: int = 0
    #: Responses that would have been tried if torch were installed.
    left_out: tuple[str, ...] = ()
    #: The chosen response; or the best response, if none was learned.
    player: Policy = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        values = {part.name: getattr(self, part.name) for part in fields(self) if part.repr}
        return values | {"responses": [asdict(one) for one in self.responses]}

    def _records(self) -> list[dict[str, Any]]:
        return [{k: v for k, v in self.to_dict().items() if not isinstance(v, list | tuple)}]

    def _text(self) -> Iterator[Block]:
        yield f"{self.agent} in {self.game}"
        if self.exact is not None:
            yield Paragraph(f"Exploitability: {self.exact:z.6g} {self.units}, exactly.")
        elif self.nash_conv is not None:
            yield Paragraph(
                f"NashConv: {self.nash_conv:z.6g} in payoff a game, exactly. The payoffs have no "
                "constant sum, so there is no exact exploitability."
            )
        if self.estimate is not None and self.lower_bound is not None:
            if self.faults:
                yield Paragraph(
                    f"{self.faults:,} of the {self.games:,} fresh games had an illegal move, a "
                    "crash or a time-out. They count, so the bound below may come from those, and "
                    "not from how the agent plays."
                )
            yield self._bound(self.estimate, self.lower_bound)
            yield self._progress()
        if self.losses:
            yield self._losses()
        if self.estimate is not None:
            yield from (Paragraph(note, lead="Note:") for note in self._notes())

    def _bound(self, estimate: float, lower_bound: float) -> Paragraph:
        write = numerals.format_for([estimate, lower_bound, self.exact or 0])
        if lower_bound > 0:
            found = f"Exploitability is at least {write(lower_bound)} {self.units}."
        else:
            found = "No response was shown to win, so the lower bound on exploitability is 0."
        return Paragraph(
            f'{found} The chosen response, "{self.response}", scored {write(estimate)} in '
            f"{self.games:,} games on fresh deals. The bound is the low end of its "
            f"{numerals.level(self.alpha or 0)} interval."
        )

    def _notes(self) -> Iterator[Message | str]:
        if self.not_exact:
            yield f"There is no exact value. {self.not_exact}"
        if self.improving:
            yield "A response was still improving, so a larger --budget may find more."
        if self.left_out:
            yield 'No network was trained, as torch is missing: pip install ".[train]"'
        if self.exact is None:
            yield message("exploit.caution")

    def _losses(self) -> Table:
        write = numerals.format_for(row["loss"] for row in self.losses)
        rows = [
            (
                write(row["loss"]),
                str(row["seat"]),
                row["best_action"],
                numerals.percent(row["agent_plays_it"]),
                row["information_set"],
            )
            for row in self.losses
        ]
        head = ("Loss", "Seat", "Best action", "Played", "Information set")
        caption = "Where most is lost: what playing the best action more often there would save."
        return Table(head, rows, "rrlrl", caption)

    def _progress(self) -> Table:
        write = numerals.format_for([x for one in self.responses for x in one.scores], signed=True)
        rows = [
            (
                one.name,
                f"{one.sizes[-1]:,} {one.unit}" if one.unit else "",
                "  ".join(map(write, one.scores)),
                _last_gain(one, write),
            )
            for one in self.responses
        ]
        caption = "On the deals for choosing. A gain is the last doubling's, ± its standard error."
        head = ("Response", "Size", "Score at each doubling", "Still improving")
        return Table(head, rows, "lrrl", caption)


def _last_gain(progress: Progress, write: Callable[[float], str]) -> str:
    if progress.gain is None:
        return ""
    if not (progress.gain or progress.gain_error):
        return "no, its score did not change"
    error = write(progress.gain_error or 0).lstrip("+")
    return f"{'yes' if progress.improving else 'not shown'} (gain {write(progress.gain)} ± {error})"
