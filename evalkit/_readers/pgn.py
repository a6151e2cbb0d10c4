"""The tag pairs of a PGN file, as a table of games. The moves are not checked."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from evalkit._errors import InputError
from evalkit._readers.delimited import first_bytes, read_text, suffix_of
from evalkit._readers.tables import RawTable, from_records

Tags = dict[str, str]

#: The key under which a game's moves are kept among its tags. No tag can have this name.
_MOVES = " moves"
#: Different games often share fewer moves than this, counting both players'.
_FEWEST_MOVES = 10

_TAG = r'\[\s*(\w+)\s*"((?:[^"\\\n]|\\.)*)"\s*\]'
#: A tag pair; a comment or an escaped line, which may hold what looks like one; or a move.
_TOKEN = re.compile(rf"{_TAG}|\{{[^}}]*\}}|(?:;|^%).*|([^\s\[{{;][^\n\[{{;]*|\S)", re.MULTILINE)

#: What the two games of a pair may share, most telling first. Rounds 3.1 and 3.2 are one round.
_PAIRED_BY: dict[str, Callable[[Tags], object]] = {
    "round": lambda tags: (tags.get("Event"), tags.get("Round")),
    "the number before the point in Round": lambda tags: tags.get("Round", "").partition(".")[0],
    "opening position": lambda tags: tags.get("FEN"),
    "their order in the file": lambda tags: None,
}


def is_pgn(path: Path) -> bool:
    return suffix_of(path) == ".pgn" or bool(re.match(rb'\W*\[Event\s+"', first_bytes(path, 64)))


def read_pgn(path: Path) -> tuple[RawTable, str]:
    """Return a table of the games, and what pairs them.

    Its columns are a (White), b, deal, payoff_a (the result), and course: a digest of the opening
    position and the moves, which is blank for a game too short to show that it repeats another.
    """
    games = _games(read_text(path), path)
    unpaired = {how: _unpaired(games, key) for how, key in _PAIRED_BY.items()}
    # A match that was stopped early has a few games with no pair, and is paired by round still.
    how = next((h for h in unpaired if unpaired[h] < len(games) / 2), "round")
    shared = [_PAIRED_BY[how](tags) for _, tags in games]
    if len(set(shared)) == 1 and len(games) > 2:
        how = "their order in the file"
    played, deals, records = Counter[object](), dict[object, int](), []
    for (line, tags), key in zip(games, shared, strict=True):
        colours = (key, tags["White"], tags["Black"])
        played[colours] += 1
        deal = deals.setdefault((key, played[colours]), len(deals) + 1)
        record = {"a": tags["White"], "b": tags["Black"], "deal": deal, "payoff_a": tags["Result"]}
        records.append((line, record | {"course": _course(tags)}))
    return from_records(records, str(path)), how


def _course(tags: Tags) -> str:
    moves = re.sub(r"\d+\.+|\$\d+|[!?]", " ", tags.get(_MOVES, "")).split()
    if len(moves) <= _FEWEST_MOVES:
        return ""
    return hashlib.sha256(" ".join([tags.get("FEN", ""), *moves]).encode()).hexdigest()[:20]


def _games(text: str, path: Path) -> list[tuple[int, Tags]]:
    """Each game's first line and tags."""
    games: list[tuple[int, Tags]] = []
    line, counted, in_moves = 1, 0, True
    for token in _TOKEN.finditer(text):
        if token[1]:
            if in_moves or token[1].capitalize() in games[-1][1]:
                line, counted = line + text.count("\n", counted, token.start()), token.start()
                games.append((line, {}))
            name = "FEN" if token[1].upper() == "FEN" else token[1].capitalize()
            games[-1][1][name] = re.sub(r"\\(.)", r"\1", token[2]).strip()
        elif token[3] and games:
            games[-1][1][_MOVES] = f"{games[-1][1].get(_MOVES, '')} {token[3]}"
        in_moves = not token[1] and (in_moves or bool(token[3]))
    if not games:
        raise InputError(f'{path}: there are no games. Each begins with tags, such as [White "A"].')
    for line, tags in games:
        for name in (name for name in ("White", "Black", "Result") if not tags.get(name)):
            raise InputError(
                f"{path}:{line}: this game has no {name} tag. Add it, or remove the game."
            )
    return games


def _unpaired(games: Sequence[tuple[int, Tags]], key: Callable[[Tags], object]) -> int:
    played = Counter((key(tags), tags["White"], tags["Black"]) for _, tags in games)
    return sum(max(count - played[shared, b, a], 0) for (shared, a, b), count in played.items())
