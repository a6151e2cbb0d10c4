"""What each kind of figure has: a caption, a way to be drawn, and reasons not to exist."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from evalkit._analysis.suite import SuiteStatistics
from evalkit._report.charts.layout import Layout
from evalkit._report.charts.parts import MOST_BANDS, ArmStyles
from evalkit._text import Message, message


@dataclass(frozen=True)
class Kind(ABC):
    board: SuiteStatistics
    look: ArmStyles
    #: Whether each arm may have a panel of its own, if their bands are too many to overlay.
    may_divide: bool = field(default=False, kw_only=True)

    @property
    def is_crowded(self) -> bool:
        return len(self.look.arms) > MOST_BANDS

    @property
    def is_divided(self) -> bool:
        return self.is_crowded and self.may_divide

    def panels(self) -> list[tuple[Message | None, Sequence[str]]]:
        """Return each panel's title, and the arms that are drawn on it in colour."""
        if self.is_divided:
            return [(self.look.names[arm], [arm]) for arm in self.look.arms]
        return [(None, self.look.arms)]

    @property
    @abstractmethod
    def name(self) -> str:
        """The stem of its files' names."""

    @property
    def wide(self) -> bool:
        return True

    def obstacle(self) -> Message | None:
        """Why it cannot be drawn from these results."""
        if self.ranks_runs and not self.board.can_rank:
            return message("benchmark.no_direction")
        return None if self.board.tasks else message("benchmark.no_shared_task")

    @property
    def ranks_runs(self) -> bool:
        """Whether it calls one run or arm better than another."""
        return False

    @abstractmethod
    def caption(self) -> Message:
        """Return the caption. It fetches the statistics, so that `draw` finds them cached."""

    @abstractmethod
    def draw(self, layout: Layout) -> None: ...
