"""What the games add to the findings of a study whose plan names one."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalkit._plan.schema import Plan
from evalkit._registry import Registry
from evalkit._study.results import Results
from evalkit._text import Message


class StudyExtension:
    """The base adds nothing, which is right for a study with no game."""

    def notes(self, results: Results, measure: str, arms: Iterable[str]) -> Iterator[Message]:
        """Yield what the reader of these arms' results on this measure must know."""
        return iter(())

    def sections(self, results: Results, *, for_report: bool) -> dict[str, Any]:
        """Return the `Findings.sections` of a finished study."""
        return {}


_EXTENSIONS: Registry[type[StudyExtension]] = Registry(
    "study extension", "study extensions", {}, plug_ins=False
)


def extension_of(plan: Plan) -> StudyExtension:
    return _EXTENSIONS["game"]() if plan.game else StudyExtension()
