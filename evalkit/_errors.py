"""The errors that users see. Each message names the file, the place and the fix."""

import difflib
import re
from collections.abc import Iterable

from evalkit._text.escaping import printable


class EvalkitError(Exception):
    """Something that the user can put right. The command line prints it without a traceback.

    Attributes
    ----------
    exit_status : int
        What the command exits with.

    Examples
    --------
    >>> issubclass(evalkit.GuardError, evalkit.EvalkitError)
    True
    """

    exit_status = 1

    def __str__(self) -> str:
        # Messages quote what the user typed, which may be an address with a password in it.
        return re.sub(r"(?<=://)[^\s/]*@", "***@", printable(super().__str__()))


class InputError(EvalkitError, ValueError):
    """Bad usage or bad input. It is a `ValueError` too.

    Attributes
    ----------
    exit_status : int
        2.

    Examples
    --------
    >>> try:
    ...     evalkit.iqm([])
    ... except evalkit.InputError as error:
    ...     print(error)
    scores is empty.
    """

    exit_status = 2


class GuardError(EvalkitError):
    """The guard refused: going on would depart from the registered plan.

    Attributes
    ----------
    exit_status : int
        1.

    Examples
    --------
    >>> try:
    ...     evalkit.analyze("example", alpha=0.1)
    ... except evalkit.GuardError as error:
    ...     print(str(error).partition(".")[0])
    That is not the analysis that example registered
    """


def quoted(names: Iterable[object], last: str = "and") -> str:
    """Quote and join names for a message, as in ``"a", "b" and "c"``."""
    items = [f'"{name}"' for name in names]
    if len(items) < 2:
        return "".join(items) or "none"
    return f"{', '.join(items[:-1])} {last} {items[-1]}"


def choices(wrong: object, valid: Iterable[str], plural: str) -> str:
    """Return advice for an unknown name: the closest valid name, then all the valid ones."""
    names = list(valid)
    if not names:
        return f"There are no {plural}."
    folded = {name.lower(): name for name in names}
    near = difflib.get_close_matches(str(wrong).lower(), folded, n=1)
    guess = f'Did you mean "{folded[near[0]]}"? ' if near else ""
    return f"{guess}The {plural} are {quoted(names)}."
