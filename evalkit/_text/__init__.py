"""Wording in English and Chinese.

Each ``AREA.toml`` here is a catalogue. Its table ``[name]``, with the keys ``en`` and ``zh``, is
the message ``AREA.name``; the texts are `str.format` templates.
"""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

LANGUAGES = ("en", "zh")

#: The author's own words: one text for all languages, or one for each.
Text = str | Mapping[Any, str]


@cache
def catalogue(area: str) -> dict[str, dict[str, str]]:
    return tomllib.loads((files(__name__) / f"{area}.toml").read_text(encoding="utf-8"))


def in_language(text: Text, language: str = "en") -> str:
    """The author's text in `language`, or in the one that it was given in."""
    if isinstance(text, str):
        return text
    return text.get(language) or text.get("en") or next(iter(text.values()), "")


@dataclass(frozen=True)
class Message:
    """A sentence from a catalogue, kept as code and values until its language is known."""

    code: str
    values: Mapping[str, Any] = field(default_factory=dict)
    #: Whether it is a note on the method that asks nothing of the reader. Terminals leave it out.
    is_background: bool = field(default=False, compare=False, repr=False)

    def text(self, language: str = "en") -> str:
        area, name = self.code.split(".", 1)
        values = {
            key: value.text(language) if isinstance(value, Message) else value
            for key, value in self.values.items()
        }
        return catalogue(area)[name][language].format(**values)

    def __str__(self) -> str:
        return self.text()


def message(code: str, /, **values: Any) -> Message:
    return Message(code, values)


def background(code: str, /, **values: Any) -> Message:
    """Return a note for the report and the JSON, which a terminal does not show."""
    return Message(code, values, is_background=True)
