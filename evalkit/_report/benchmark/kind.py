"""What each kind of figure has: a caption, a way to be drawn, and reasons not to exist."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from evalkit._analysis.suite import SuiteStatistics
from evalkit._report.charts.layout import Layout
from evalkit._report.charts.parts import ArmStyles
from evalkit._text import Message, message


@dataclass(frozen=True)
class Kind(ABC):
    board: SuiteStatistics
    look: ArmStyles

    @property
    @abstractmethod
    def name(self) -> str:
        """The stem of its files' names."""

    @property
    def wide(self) -> bool:
        return True

    def obstacle(self) -> Message | None:
        """Why it cannot be drawn from these results."""
        return None if self.board.tasks else message("benchmark.no_shared_task")

    @abstractmethod
    def caption(self) -> Message:
        """Return the caption. It fetches the statistics, so that `draw` finds them cached."""

    @abstractmethod
    def draw(self, layout: Layout) -> None: ...
