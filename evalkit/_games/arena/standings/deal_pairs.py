"""Finding the two games of each deal, in memory that does not grow with the log."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.arena.log.format import Pair, schedule
from evalkit._games.arena.log.problems import Problems
from evalkit._games.arena.log.reading import LogFile
from evalkit._games.arena.standings.tally import Tally, results
from evalkit._random import derive

#: A batch of games as arrays. Besides the `Columns`, it has each game's "row" in the log, the
#: number of its "pairing", its "seat_a", and a "key" made from its seed and deal.
Games = dict[str, NDArray[Any]]

MOST_PLAYERS = 200
#: About this many games are sorted at once.
BUCKET_GAMES = 1 << 20

_READ = (
    *("seed", "a", "b", "deal", "seat_a", "actions", "payoff_a", "payoff_b", "outcome"),
    *("faults", "aivat_a", "seconds_a", "seconds_b"),
)


def tally_log(log: LogFile, problems: Problems) -> tuple[list[str], dict[Pair, Tally]]:
    """The players and each pairing's tally, both in the order that the log first names them."""
    reader = _Reader(log)
    tallies: dict[int, Tally] = defaultdict(Tally)
    if not _in_order(reader.games(Problems(), strict=True), tallies):
        tallies.clear()
        for games in _buckets(reader.games(problems, strict=False), log.rows):
            _count(_matched(games, problems, reader.describe), tallies)
    return list(reader.players), {reader.pairs[at]: tallies[at] for at in sorted(tallies)}


class _Reader:
    """Turns log rows into `Games`, swapping a and b so that each pairing has one orientation."""

    def __init__(self, log: LogFile) -> None:
        self._log = log
        self._first_seed: NDArray[np.uint64] | None = None
        self.players: dict[str, None] = {}
        self.pairs: list[Pair] = []
        self._numbers: dict[Pair, int] = {}
        if log.header:  # Its order stands even if the rows were shuffled.
            for pair in schedule(log.header["design"]):
                self._number(*pair)

    def describe(self, game: Any) -> str:
        a, b = self.pairs[game["pairing"]]
        # A larger number is the hash of a deal's name.
        deal = f", deal {game['deal']}" if abs(int(game["deal"])) < 2**48 else ""
        return (
            f"{self._log.where(game['row'])}: {a} against {b}{deal}, {a} in seat {game['seat_a']}"
        )

    def games(self, problems: Problems, *, strict: bool) -> Iterator[Games | None]:
        """Yield the log's games in batches, leaving out and reporting rows with a bad value.

        If `strict`, a batch with such a row is yielded as None.
        """
        for first, rows in self._log.batches(_READ):
            numbers = np.arange(first, first + len(rows))
            bad = np.zeros(len(rows), bool)
            for name, wrong in _bad_values(rows):
                problems.add(
                    "bad-value",
                    np.flatnonzero(wrong & ~bad),
                    lambda at, name=name, rows=rows, first=first: (
                        f'{self._log.where(first + at)}: "{self._log.columns[name]}" is '
                        f"{rows[name][at].as_py()}{_HINTS.get(name, '')}"
                    ),
                )
                bad |= wrong
            if bad.any() and strict:
                yield None
            elif not bad.all():
                yield self._games(rows.filter(~bad) if bad.any() else rows, numbers[~bad])

    def _games(self, rows: pa.Table, numbers: NDArray[np.int64]) -> Games:
        header = self._log.header
        games = results(rows, histories=not header or header.get("chance") is False)
        games["row"], games["seat_a"] = numbers, np.zeros(len(rows), np.int8)
        if "seat_a" in rows.column_names:
            games["seat_a"] = rows["seat_a"].to_numpy()
        games.setdefault("payoff_b", -games["payoff_a"])
        if "outcome" not in games:
            games["outcome"] = np.sign(games["payoff_a"] - games["payoff_b"]).astype(np.int8)
        games["key"] = games["deal"].view(np.uint64)
        if "seed" in rows.column_names:
            seeds = derive(rows["seed"].to_numpy().view(np.uint64), 0)
            self._first_seed = seeds[:1].copy() if self._first_seed is None else self._first_seed
            games["key"] = games["key"] + (seeds - self._first_seed)

        a, b = (rows[name].combine_chunks() for name in "ab")
        width = len(b.dictionary)
        codes = pa.array(a.indices.to_numpy().astype(np.int64) * width + b.indices.to_numpy())
        coded = codes.dictionary_encode()
        named = [
            (a.dictionary[code // width].as_py(), b.dictionary[code % width].as_py())
            for code in coded.dictionary.to_pylist()
        ]
        pairings = np.array([self._number(*pair) for pair in named], np.int32)
        flipped = np.array([self.pairs[n] != pair for n, pair in zip(pairings, named, strict=True)])
        games["pairing"] = pairings[coded.indices.to_numpy()]
        return _flip(games, flipped[coded.indices.to_numpy()]) if flipped.any() else games

    def _number(self, a: str, b: str) -> int:
        if (a, b) not in self._numbers:
            self._numbers[a, b] = self._numbers[b, a] = len(self.pairs)
            self.pairs.append((a, b))
            self.players |= dict.fromkeys((a, b))
            if len(self.players) > MOST_PLAYERS:
                raise InputError(
                    f"{self._log.path} names more than {MOST_PLAYERS} players, which is the "
                    "limit. Check that the columns a and b hold the players' names."
                )
        return self._numbers[a, b]


_HINTS = {"seat_a": " (seats are 0 and 1)", "outcome": " (an outcome is 1, 0 or -1)"}


def _bad_values(rows: pa.Table) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    checks: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(("seed", "a", "b", "deal"), pc.is_valid),
        **dict.fromkeys(("payoff_a", "payoff_b"), pc.is_finite),
        "seat_a": lambda seats: pc.less(seats.cast(pa.uint8(), safe=False), 2),
        "outcome": lambda outcomes: pc.less(pc.abs(outcomes.cast(pa.int16())), 2),
    }
    for name, check in checks.items():
        if name in rows.column_names:
            good = check(rows[name]).fill_null(False)
            if not pc.all(good).as_py():
                yield name, ~good.to_numpy()


def _flip(games: Games, where: NDArray[np.bool_]) -> Games:
    """Return the games with players a and b exchanged in the rows that `where` marks."""
    unknown = np.full(len(where), np.nan)
    other = {"outcome": -games["outcome"], "seat_a": 1 - games["seat_a"]}
    for a, b in (("payoff_a", "payoff_b"), ("seconds_a", "seconds_b")):
        if a in games or b in games:
            other |= {a: games.get(b, unknown), b: games.get(a, unknown)}
    if "aivat_a" in games:
        other["aivat_a"] = -games["aivat_a"]
    games = games | {name: np.where(where, other[name], games.get(name, unknown)) for name in other}
    if "faults" in games:
        games["faults"] = np.where(where[:, None, None], games["faults"][:, ::-1], games["faults"])
    return games


def _in_order(batches: Iterator[Games | None], tallies: dict[int, Tally]) -> bool:
    """Tally a log in one pass, if it is ordered as evalkit writes it. Return whether it was.

    In that order the two games of a deal are adjacent, and each pairing's deals ascend.
    """
    last: dict[int, int] = {}
    for games in batches:
        if games is None or len(games["key"]) % 2:
            return False
        key, pairing, seat = games["key"], games["pairing"], games["seat_a"]
        apart = (key[::2] != key[1::2]) | (pairing[::2] != pairing[1::2])
        if apart.any() or seat[::2].any() or not seat[1::2].all():
            return False
        if (pairing[1:] < pairing[:-1]).any():
            return False
        for number, part in _runs(pairing):
            keys = key[part][::2]
            if int(keys[0]) <= last.get(number, -1) or (keys[1:] <= keys[:-1]).any():
                return False
            last[number] = int(keys[-1])
        _count(games, tallies)
    return True


def _runs(values: NDArray[Any]) -> Iterator[tuple[int, slice]]:
    """Yield each run of equal values as the value and its slice."""
    edges = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist(), len(values)]
    for start, end in zip(edges, edges[1:] if len(values) else [], strict=False):
        yield int(values[start]), slice(start, end)


def _count(games: Games, tallies: dict[int, Tally]) -> None:
    for number, part in _runs(games["pairing"]):
        tallies[number].add_deals({name: values[part] for name, values in games.items()})


def _buckets(batches: Iterator[Games | None], rows: int) -> Iterator[NDArray[Any]]:
    """Partition the games through temporary files, and yield each bucket as a record array.

    Both games of a deal fall in the same bucket.
    """
    count = rows // BUCKET_GAMES + 1
    with tempfile.TemporaryDirectory(prefix="evalkit-") as folder:
        files = [Path(folder) / str(bucket) for bucket in range(count)]
        for games in filter(None, batches):
            bucket = (derive(games["key"], games["pairing"]) % np.uint64(count)).astype(np.uint16)
            order = np.argsort(bucket, kind="stable")
            records = _records(games).take(order)
            for number, part in _runs(bucket[order]):
                with files[number].open("ab") as file:
                    np.save(file, records[part])
        for path in filter(Path.exists, files):
            with path.open("rb") as file:
                parts = [np.load(file) for _ in iter(lambda: file.peek(1), b"")]
            path.unlink()
            yield _joined(parts)


def _records(games: Games) -> NDArray[Any]:
    kind = [(name, values.dtype, values.shape[1:]) for name, values in games.items()]
    records = np.empty(len(games["key"]), kind)
    for name, values in games.items():
        records[name] = values
    return records


def _joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate record arrays.

    A field that a part lacks is filled with NaN, or 0 for integers.
    """
    kind = {name: part.dtype[name] for part in parts for name in part.dtype.names or ()}
    joined, start = np.zeros(sum(map(len, parts)), list(kind.items())), 0
    for part in parts:
        for name in kind:
            absent = np.nan if kind[name].kind == "f" else 0
            known = name in (part.dtype.names or ())
            joined[name][start : start + len(part)] = part[name] if known else absent
        start += len(part)
    return joined


def _matched(games: NDArray[Any], problems: Problems, describe: Callable[[Any], str]) -> Games:
    """Sort the games into pairs by deal, and report those that are duplicated or unpaired.

    Of duplicates, the first in the log is kept.
    """
    order = np.lexsort((games["seat_a"], games["key"], games["pairing"]))
    key, pairing, seat = (games[name][order] for name in ("key", "pairing", "seat_a"))
    same_deal = np.append(False, (key[1:] == key[:-1]) & (pairing[1:] == pairing[:-1]))
    again = same_deal & np.append(False, seat[1:] == seat[:-1])
    problems.add("duplicate-game", np.sort(order[again]), lambda at: describe(games[at]))
    order, second = order[~again], same_deal[~again]
    paired = second | np.append(second[1:], False)
    problems.add("unpaired-deal", np.sort(order[~paired]), lambda at: describe(games[at]))
    games = games.take(order[paired])
    return {name: games[name] for name in games.dtype.names or ()}
