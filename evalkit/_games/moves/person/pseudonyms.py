"""Whose a pseudonym is. Its first user gets a code, without which nobody else can use it."""

import json
import re
import secrets
import unicodedata
from pathlib import Path

from evalkit._errors import InputError
from evalkit._store.files import write_json
from evalkit._text import Message, message

FORMAT = 1
#: In the folder of move logs, beside them: what the page needs to go on after a restart.
STATE = ".play"


class Refusal(InputError):
    """Said to a participant, in their language."""

    def __init__(self, words: Message) -> None:
        super().__init__(str(words))
        self.words = words


def checked_pseudonym(text: str) -> str:
    """It names a file and fills a spreadsheet's cell, so it is kept plain."""
    name = unicodedata.normalize("NFKC", text).strip().casefold()
    if not re.fullmatch(r"[^\W_][\w-]{0,31}", name):
        raise Refusal(message("play.bad_pseudonym"))
    return name


def check_code(folder: Path, name: str, given: str) -> str | None:
    """The pseudonym's code, which must be the one given. None if it has no owner yet."""
    if not (file := _file(folder, name)).exists():
        return None
    try:
        code = str(json.loads(file.read_bytes())["code"])
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{file.name} is damaged. Delete it to give out a new code.") from None
    if unicodedata.normalize("NFKC", given).strip() != code:
        raise Refusal(message("play.taken"))
    return code


def new_code(folder: Path, name: str) -> str:
    code = f"{secrets.randbelow(10_000):04}"
    try:
        write_json(_file(folder, name), {"format": FORMAT, "code": code})
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror}.") from None
    return code


def _file(folder: Path, name: str) -> Path:
    return folder / STATE / f"code-{name}.json"
