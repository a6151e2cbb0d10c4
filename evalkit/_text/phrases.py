"""Messages put together from other messages and from users' own words."""

import re
from collections.abc import Iterable
from typing import Any

from evalkit._text import Message, Text, catalogue, in_language, message


class _Authored(Message):
    def text(self, language: str = "en") -> str:
        return in_language(self.values["text"], language)


class _Joined(Message):
    def text(self, language: str = "en") -> str:
        separator = Message(self.code).text(language)
        return separator.join(say(part, language) for part in self.values["parts"])


class _Capitalised(Message):
    def text(self, language: str = "en") -> str:
        words = say(self.values["words"], language)
        return words[:1].upper() + words[1:]


def capitalised(words: Message) -> Message:
    return _Capitalised("", {"words": words})


def say(words: Any, language: str = "en") -> str:
    """Return a message in `language`, or any other value as text."""
    return words.text(language) if isinstance(words, Message) else str(words)


def authored(text: Text) -> Message:
    """Wrap the author's own text, in one language or several, as a message."""
    return _Authored("", {"text": text})


def sentences(*parts: Message | str | None) -> Message:
    """Join the parts into a paragraph, skipping those that are empty or None."""
    return _Joined("report.between_sentences", {"parts": [part for part in parts if part]})


def listed(items: Iterable[Message | str]) -> Message:
    """Join the items as in ``a, b and c``."""
    *first, last = list(items) or [""]
    if not first:
        return sentences(last)
    most = _Joined("report.between_items", {"parts": first})
    return message("report.and", first=most, last=last)


def term(kind: str, name: str, /, **values: Any) -> Message:
    """Return the catalogue's name for a test, a unit or the like, or `name` if it has none."""
    key = f"{kind}_{re.sub(r'[^a-z0-9]+', '_', name.lower())}"
    return Message(f"report_terms.{key}", values) if known(key) else authored(name)


def known(key: str) -> bool:
    return key in catalogue("report_terms")


def count(n: int, noun: str) -> Message:
    """Return a number with its noun, such as ``1 seed`` or ``2,000 deals``."""
    return term("one" if n == 1 else "many", noun, n=f"{n:,}")


def with_units(words: Message, units: str) -> Message:
    """Add the units, in parentheses, to the title of an axis or a column."""
    return message("report.aside", text=words, aside=term("units", units)) if units else words
