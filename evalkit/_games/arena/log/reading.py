"""A game log, evalkit's or anyone's, as batches of rows under evalkit's column names."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evalkit._errors import InputError
from evalkit._games.arena.log.format import SCHEMA, read_header
from evalkit._games.rules.game import Game
from evalkit._games.rules.registry import GAMES, get_game
from evalkit._readers.files import open_table, sniff
from evalkit._readers.pgn import is_pgn, read_pgn
from evalkit._readers.roles import Roles
from evalkit._readers.tables import RawTable

REQUIRED = ("a", "b", "deal", "payoff_a")

_ALIASES = {"payoff": "payoff_a", "seat": "seat_a"}
_ROLES = Roles(
    {name: (name, *(a for a, ours in _ALIASES.items() if ours == name)) for name in SCHEMA.names},
    flag="--column {role}=NAME",
    required=REQUIRED,
    ranked=SCHEMA.names,
    needs="A game log needs the two players (a, b), what both games of a deal share (deal), and "
    "the payoff of a (payoff_a). For games that do not come in pairs, use `evalkit ratings`.",
)
_TEXTS = ("study", "game", "a", "b", "faults")
#: Results as chess writes them, and the score of the player who is named first.
_RESULTS = {"1-0": 1.0, "0-1": 0.0, "1/2-1/2": 0.5, "½-½": 0.5, "0.5-0.5": 0.5, "*": np.nan}
_BATCH_ROWS, _BATCH_BYTES = 1 << 17, 32 << 20


class TruncatedError(InputError):
    """A Parquet file that cannot be read to its end."""


class LogFile:
    """A game log opened for reading, in Parquet, PGN or any tabular text format.

    `columns` maps evalkit's column names to the file's, and an empty name hides a column. The name
    "score_a" maps a column of 1, 0.5 and 0, which gives payoffs of 1, 0 and −1.
    """

    def __init__(
        self, path: Path, columns: Mapping[str, str] | None = None, game: str | None = None
    ) -> None:
        self.path = path
        self.header: dict[str, Any] | None = None
        self._table: RawTable | None = None
        given = {_ALIASES.get(ours, ours): theirs for ours, theirs in (columns or {}).items()}
        #: What was assumed in reading it.
        self.notes: list[str] = []
        self._is_score = "score_a" in given
        if self._is_score:
            if given.keys() & {"payoff_a", "payoff_b"}:
                raise InputError("score_a stands for both payoffs. Map it or them, not both.")
            given |= {"payoff_a": given.pop("score_a"), "payoff_b": ""}
        kind = sniff(path)
        self.is_pgn = kind == "text" and is_pgn(path)
        if kind == "parquet":
            with self._parquet() as file:
                self.header = read_header(file, path)
                present, self.rows = file.schema_arrow.names, file.metadata.num_rows
        else:
            if self.is_pgn:
                self._table, how = read_pgn(path)
                self.notes.append(f"White is seat 0. Games are paired by {how}, colours swapped.")
            else:
                self._table = open_table(path, expect=[*REQUIRED, *given.values()])
            present, self.rows = list(self._table.columns), len(self._table.lines)
        self.columns = _ROLES.assign(present, given, str(path))
        self.game_name = game or self._named_game()
        #: Whether only a's payoffs are known and none is negative, so that b could never win.
        self.never_negative = False
        if not (self.header or self._is_score or "payoff_b" in (*self.columns, *given)):
            self._look_at_payoffs()

    def _look_at_payoffs(self) -> None:
        """Detect a payoff column that holds scores of 1, 0.5 and 0, or that is never negative."""
        seen: set[float] = set()
        for _, rows in self.batches(["payoff_a"]):
            if (pc.min(rows["payoff_a"]).as_py() or 0) < 0:
                return
            seen.update(pc.unique(rows["payoff_a"])[:10].to_pylist())
        seen = {value for value in seen if value is not None and not np.isnan(value)}
        is_written = self._table is not None and _has_results(self._table, self.columns["payoff_a"])
        if is_written or (0.5 in seen and seen <= {0, 0.5, 1} and not self.game_name):
            self._is_score = True
            self.notes.append(
                "Scores of 1, 0.5 and 0 are read as a win, a draw and a loss, with payoffs of 1, 0 "
                "and −1."
            )
        else:
            self.never_negative = any(seen) and "outcome" not in self.columns and not self.game_name

    def game(self) -> Game | None:
        """Return the log's game, in the version that wrote the log if that is still available."""
        game = get_game(self.game_name) if self.game_name else None
        return (game and self.header and game.as_of(self.header["design"]["game_version"])) or game

    def where(self, row: int) -> str:
        """Name a row for a message: by its line in a text file, or else by its index from 0."""
        return f"row {row}" if self._table is None else f"line {self._table.lines[row]}"

    def batches(self, wanted: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        """Yield the index of each batch's first row, and those `wanted` columns that the log
        has."""
        names = {ours: self.columns[ours] for ours in wanted if ours in self.columns}
        first = 0
        for batch in self._read(names) if self._table is None else self._cut(self._table, names):
            yield first, pa.table({name: self._typed(name, batch[name]) for name in names})
            first += len(next(iter(batch.values())))

    def _parquet(self, **options: Any) -> pq.ParquetFile:
        try:
            return pq.ParquetFile(self.path, **options)
        except (pa.ArrowException, OSError) as error:
            raise self._truncated(error) from None

    def _truncated(self, error: Exception) -> TruncatedError:
        return TruncatedError(
            f"{self.path} is truncated or damaged ({str(error).strip()}). Copy it again, or run "
            "the command that wrote it."
        )

    def _read(self, names: Mapping[str, str]) -> Iterator[dict[str, pa.Array]]:
        with self._parquet() as file:
            texts = [
                f.name for f in file.schema_arrow if f.type in (pa.string(), pa.large_string())
            ]
            size = sum(
                file.metadata.row_group(group).total_byte_size
                for group in range(file.num_row_groups)
            )
        rows = min(_BATCH_ROWS, _BATCH_BYTES * self.rows // max(size, 1) + 2) & ~1
        with self._parquet(
            read_dictionary=texts,
            page_checksum_verification=True,
            pre_buffer=False,
            buffer_size=1 << 20,
        ) as file:
            try:
                for group in range(file.num_row_groups):
                    theirs = list(dict.fromkeys(names.values()))
                    for batch in file.iter_batches(rows, [group], theirs, use_threads=False):
                        yield {ours: batch[name] for ours, name in names.items()}
            except (pa.ArrowException, OSError) as error:
                raise self._truncated(error) from None

    def _cut(self, table: RawTable, names: Mapping[str, str]) -> Iterator[dict[str, pa.Array]]:
        whole = {ours: _from_cells(table, ours, theirs) for ours, theirs in names.items()}
        for first in range(0, self.rows, _BATCH_ROWS):
            yield {name: column[first : first + _BATCH_ROWS] for name, column in whole.items()}

    def _typed(self, name: str, column: pa.Array) -> pa.Array:
        """The column in the type that the arena works with. Missing values stay missing."""
        is_coded = pa.types.is_dictionary(column.type)
        try:
            if name == "actions":
                return column.cast(pa.string()) if pa.types.is_null(column.type) else column
            if name in _TEXTS:
                if is_coded and column.type.value_type == pa.string():
                    return column
                return column.cast(pa.string()).dictionary_encode()
            column = column.dictionary_decode() if is_coded else column
            if name in ("deal", "seed"):
                return _identifiers(column)
            if name == "deal_key" and column.type == pa.int64():
                return column.view(pa.uint64())
            if name == "deal_key" and pa.types.is_floating(column.type):
                raise pa.ArrowInvalid("floats cannot hold a 64-bit key")
            column = column.cast(SCHEMA.field(name).type)
            if name == "payoff_a" and self._is_score:
                if pc.any(pc.greater(pc.abs(pc.subtract(column, 0.5)), 0.5)).as_py():
                    raise pa.ArrowInvalid("a score is from 0 to 1")
                return pc.subtract(pc.multiply(column, 2.0), 1.0)
            return column
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise InputError(
                f'{self.path}: the column "{self.columns[name]}" cannot be {name}, which is '
                f"{SCHEMA.field(name).type}: {error}. Correct it, or map another with --column."
            ) from None

    def _named_game(self) -> str | None:
        if self.header:
            return self.header["design"]["game"]
        if "game" not in self.columns:
            return None
        name = next((rows["game"][0].as_py() for _, rows in self.batches(["game"])), None)
        # In someone else's log this column may as well number the games.
        return name if "".join(str(name).partition(":")[:2]) in GAMES else None


def written_score(text: str) -> float | None:
    """Return the first player's score in a result such as "1-0", or None for any other text."""
    return _RESULTS.get(text.replace("–", "-").replace(":", "-").replace(" ", ""))


def _has_results(table: RawTable, column: str) -> bool:
    return any(written_score(str(cell)) is not None for cell in table.sample(column))


def _from_cells(table: RawTable, ours: str, theirs: str) -> pa.Array:
    if ours == "payoff_a" and _has_results(table, theirs):
        return pa.array([*map(written_score, table.texts(theirs))], pa.float64())
    if ours in ("a", "b"):
        return pa.array(table.labels(theirs), pa.string())
    if ours == "actions" and isinstance(table.columns[theirs].data[0], list):
        return pa.array([[*map(str, cell or [])] for cell in table.columns[theirs].data])
    if ours in (*_TEXTS, "actions", "deal_key"):
        blank = None if ours == "actions" else table.blank(theirs)
        return pa.array(table.texts(theirs), pa.string(), mask=blank)
    if ours not in ("deal", "seed"):
        return pa.array(table.numbers(theirs), mask=table.blank(theirs))
    try:
        return pa.array(table.integers(theirs))
    except InputError:
        return pa.array(table.labels(theirs), pa.string())


def _identifiers(column: pa.Array) -> pa.Array:
    """Convert identifiers to int64. Whole numbers are kept, and text is hashed."""
    if pa.types.is_integer(column.type):
        return column.cast(pa.int64(), safe=False)
    missing = column.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
    if pa.types.is_floating(column.type):
        return pc.if_else(missing, None, column).cast(pa.int64())
    texts = column.cast(pa.string()).fill_null("").to_numpy(zero_copy_only=False)
    return pa.array(pd.util.hash_array(texts).view(np.int64), mask=missing)
