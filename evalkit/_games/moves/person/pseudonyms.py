"""Ownership of pseudonyms. The first user of each gets a code, which is needed to use it again."""

import json
import secrets
import unicodedata
from pathlib import Path

from evalkit._errors import InputError
from evalkit._store.files import write_json
from evalkit._text import Message, message

FORMAT = 1
#: The subfolder of the move logs' folder that holds what the page needs to resume after a restart.
STATE = ".play"


class ParticipantError(InputError):
    """An error that is shown to a participant, in their own language."""

    def __init__(self, words: Message) -> None:
        super().__init__(str(words))
        self.words = words


class PseudonymTaken(ParticipantError):
    """The pseudonym has an owner, whose code was not given. The page then asks for the code."""


def checked_pseudonym(text: str) -> str:
    """Normalise a pseudonym, and refuse one that is unsafe in a file name or a spreadsheet."""
    name = unicodedata.normalize("NFKC", text).strip().casefold()
    # Many scripts need marks and joiners, such as the vowel signs of Devanagari.
    is_word = all(unicodedata.category(c)[0] in "LMN" or c in "-_\u200c\u200d" for c in name)
    if not (is_word and name[:1].isalnum() and len(name) <= 32):
        raise ParticipantError(message("play.bad_pseudonym"))
    return name


def check_code(folder: Path, name: str, given: str, tab: str) -> str | None:
    """Check that `given` is the pseudonym's code, and return it. Return None if it is unclaimed.

    The browser `tab` that claimed the pseudonym needs no code, as it may never have received it.
    """
    if not (file := _file(folder, name)).exists():
        return None
    try:
        claim = json.loads(file.read_bytes())
        code = str(claim["code"])
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{file.name} is damaged. Delete it to give out a new code.") from None
    if unicodedata.normalize("NFKC", given).strip() != code and not (
        tab and tab == claim.get("tab")
    ):
        raise PseudonymTaken(message("play.taken"))
    return code


def new_code(folder: Path, name: str, tab: str) -> str:
    code = f"{secrets.randbelow(10_000):04}"
    try:
        write_json(_file(folder, name), {"format": FORMAT, "code": code, "tab": tab})
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from None
    return code


def _file(folder: Path, name: str) -> Path:
    return folder / STATE / f"code-{name}.json"
