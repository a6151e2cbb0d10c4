"""The languages that a report can be written in."""

from evalkit._errors import InputError, choices
from evalkit._text import LANGUAGES


def check_language(language: str) -> None:
    if language not in LANGUAGES:
        advice = choices(str(language), LANGUAGES, "languages")
        raise InputError(f'There is no language "{language}". {advice}')
