"""Results that print in a terminal, show in a notebook, and turn into JSON."""

import math
import shutil
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, is_dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from evalkit._text import Message
from evalkit._text.escaping import one_line, printable
from evalkit._text.table import Table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Paragraph:
    """Prose, which is wrapped to the reader's width."""

    words: Message | str
    #: A prefix, such as a hypothesis's id. Wrapped lines are indented past it.
    lead: str = ""
    heading: bool = False
    #: Whether it is indented under the paragraph above, with no blank line between.
    detail: bool = False

    def text(self, width: int) -> str:
        lead = "    " if self.detail else f"{one_line(self.lead)}  " if self.lead else ""
        return textwrap.fill(
            one_line(self.words),
            width,
            initial_indent=lead,
            subsequent_indent=" " * min(len(lead), 8),
            break_long_words=False,
            break_on_hyphens=False,
        )

    def html(self) -> str:
        lead = f"<strong>{escape(one_line(self.lead))}</strong> " if self.lead else ""
        style = ' style="margin: 0 0 0 2em"' if self.detail else ""
        tag = "h4" if self.heading else "p"
        return f"<{tag}{style}>{lead}{escape(one_line(self.words))}</{tag}>"


#: One part of a printed result. A plain string is not wrapped.
Block = str | Paragraph | Table


class Printed(ABC):
    """The base of a frozen dataclass (with ``repr=False``) that a command returns."""

    @abstractmethod
    def _text(self) -> "str | Iterable[Block | Printed]":
        """Return what the reader is shown: text, or blocks, which may include other results."""

    def _blocks(self) -> Iterator[Block]:
        text = self._text()
        for block in filter(None, [text] if isinstance(text, str) else text):
            if isinstance(block, Table) and block.caption:
                yield Paragraph(block.caption)
            yield from block._blocks() if isinstance(block, Printed) else [block]

    def __repr__(self) -> str:
        width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 100)
        return "".join(
            ("\n" if isinstance(block, Paragraph) and block.detail else "\n\n")
            + (printable(block) if isinstance(block, str) else block.text(width))
            for block in self._blocks()
        ).lstrip("\n")

    def _repr_html_(self) -> str:
        html = "".join(
            f"<pre>{escape(printable(block))}</pre>" if isinstance(block, str) else block.html()
            for block in self._blocks()
        )
        # Without these classes, Jupyter sets the text between two dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        return asdict(self)  # type: ignore[call-overload]

    def _records(self) -> Sequence[dict[str, Any]]:
        return [self.to_dict()]

    def to_frame(self) -> "pd.DataFrame":
        """The result's rows."""
        import pandas as pd

        return pd.DataFrame(self._records())


def plain(value: Any) -> Any:
    """Convert a value to strict JSON, with messages in English and None for non-finite numbers.

    A dataclass loses the fields that its repr leaves out.
    """
    if isinstance(value, Message):
        return str(value)
    if is_dataclass(value):
        return {part.name: plain(getattr(value, part.name)) for part in fields(value) if part.repr}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


def listed(items: Sequence[object], most: int = 8) -> str:
    """Join the first `most` items with commas, and say how many more there are."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
