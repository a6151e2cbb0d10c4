"""The game log: one Parquet row for each game. docs/game-log.md describes the format."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cache, lru_cache
from itertools import combinations, combinations_with_replacement
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError

from evalkit._errors import InputError
from evalkit._games.arena.play.faults import Fault, FaultRule
from evalkit._games.arena.play.played import NO_MOVE
from evalkit._games.rules.game import Game
from evalkit._random import Keys, deal_keys
from evalkit._store.files import replacing

if TYPE_CHECKING:
    import pandera.pandas

Pair = tuple[str, str]

FORMAT = 1
#: The name of the random stream for a round robin's deal keys. All pairings get the same deals.
PURPOSE = "arena"
#: What `decode_actions` gives for a word that names no action.
UNKNOWN_ACTION = -9

_TEXT = pa.dictionary(pa.int32(), pa.string())
SCHEMA = pa.schema(
    [
        pa.field("study", _TEXT, nullable=False),
        pa.field("game", _TEXT, nullable=False),
        pa.field("seed", pa.int64(), nullable=False),
        pa.field("a", _TEXT, nullable=False),
        pa.field("b", _TEXT, nullable=False),
        pa.field("deal", pa.int64(), nullable=False),
        pa.field("deal_key", pa.uint64(), nullable=False),
        pa.field("seat_a", pa.int8(), nullable=False),
        # Words, not a list: they read well, and Parquet writes them eight times as fast.
        pa.field("actions", _TEXT, nullable=False),
        pa.field("payoff_a", pa.float64(), nullable=False),
        pa.field("payoff_b", pa.float64(), nullable=False),
        pa.field("outcome", pa.int8(), nullable=False),
        pa.field("faults", pa.string()),
        pa.field("aivat_a", pa.float64()),
        pa.field("seconds_a", pa.float64()),
        pa.field("seconds_b", pa.float64()),
    ]
)
TEXT_COLUMNS = [field.name for field in SCHEMA if field.type == _TEXT]

_FAULTS = TypeAdapter(list[Fault])
_METADATA_KEY = "evalkit"
_GROUP_ROWS = 1 << 17
_GROUP_BYTES = 32 << 20


def game_log_schema() -> "pandera.pandas.DataFrameSchema":
    """The pandera schema of a game log.

    Returns
    -------
    pandera.pandas.DataFrameSchema
        Every column, with its type and the values that it may hold.

    Examples
    --------
    >>> import pandas as pd
    >>> _ = evalkit.arena("leduc", ["always-call", "always-raise"], games=4, out="games.parquet")
    >>> len(evalkit.game_log_schema().validate(pd.read_parquet("games.parquet")))
    4
    """
    from pandera.pandas import Check, Column, DataFrameSchema

    finite = Check(np.isfinite, error="a finite number")
    return DataFrameSchema(
        {
            **{name: Column(str) for name in TEXT_COLUMNS},
            "seed": Column("int64"),
            "deal": Column("int64"),
            "deal_key": Column("uint64"),
            "seat_a": Column("int8", Check.isin([0, 1], error="0 or 1")),
            "payoff_a": Column("float64", finite),
            "payoff_b": Column("float64", finite),
            "outcome": Column("int8", Check.isin([-1, 0, 1], error="1, 0 or -1")),
            "faults": Column(str, nullable=True),
            "aivat_a": Column("float64", finite, nullable=True),
            "seconds_a": Column("float64", Check.ge(0), nullable=True),
            "seconds_b": Column("float64", Check.ge(0), nullable=True),
        },
        unique=["seed", "a", "b", "deal", "seat_a"],
        name="evalkit game log",
    )


def schedule(design: Mapping[str, Any]) -> list[Pair]:
    """Return the pairings of a round robin's design, in the order that they are played.

    Two seeds of one method meet only in a cooperative game, where each player also meets itself.
    """
    names = [player["name"] for player in design["players"]]
    if design.get("cooperative"):
        return list(combinations_with_replacement(names, 2))
    method = {seed: name for name, seeds in design.get("methods", {}).items() for seed in seeds}
    return [(a, b) for a, b in combinations(names, 2) if method.get(a, a) != method.get(b, b)]


@dataclass(frozen=True)
class Match:
    """Some deals between two players, each to be played once from either seat, or just once."""

    study: str
    game: str
    seed: int
    #: The name of the random stream which, with the seed, decides the deals.
    purpose: str
    a: str
    b: str
    first: int
    deals: int
    #: If given, each deal is played only once, and player a cycles through these seats.
    seats: tuple[int, ...] = ()

    def seating(self) -> tuple[Keys, NDArray[np.int8]]:
        """For each game, its deal key and the seat of a."""
        keys = deal_keys(self.seed, self.purpose, count=self.deals, first=self.first)
        if self.seats:
            return keys, np.resize(np.array(self.seats, np.int8), self.deals)
        return keys.repeat(2), np.frombuffer(b"\0\1" * self.deals, np.int8)

    def rows(self, **columns: Any) -> pa.Table:
        """Build the match's log rows from the columns of results. Columns left out are null."""
        doubled = int(not self.seats)
        columns["deal"] = np.arange(self.first << doubled, (self.first + self.deals) << doubled)
        columns["deal"] >>= doubled
        games = len(columns["deal"])
        given = {name: column for name, column in columns.items() if column is not None}
        columns = _constants(self.study, self.game, self.seed, self.a, self.b, games) | given
        return pa.Table.from_arrays([columns[name] for name in SCHEMA.names], schema=SCHEMA)


@lru_cache(maxsize=1)
def _constants(study: str, game: str, seed: int, a: str, b: str, games: int) -> dict[str, pa.Array]:
    """Return the columns that are the same in every shard of a pairing."""
    everywhere = pa.array(np.zeros(games, np.int32))
    texts = {"study": study, "game": game, "a": a, "b": b}
    return {
        **{field.name: pa.nulls(games, field.type) for field in SCHEMA if field.nullable},
        **{name: pa.DictionaryArray.from_arrays(everywhere, [texts[name]]) for name in texts},
        "seed": pa.array(np.full(games, seed)),
    }


@cache
def action_words(game: Game) -> pa.Array:
    """What a log calls each action: its name, or its number if the names would be ambiguous."""
    words = ["_".join(name.replace(",", " ").split()) for name in game.action_names]
    if len(set(words)) < len(words) or not all(words):
        words = [str(action) for action in range(len(words))]
    return pa.array(words, pa.string())


def encode_actions(game: Game, actions: NDArray[np.integer]) -> pa.Array:
    """Encode each row of a games × moves array as one string of space-separated words."""
    made = actions != NO_MOVE
    offsets = np.concatenate([[0], made.sum(axis=1).cumsum()]).astype(np.int32)
    words = action_words(game).take(actions[made])
    return pc.binary_join(pa.ListArray.from_arrays(offsets, words), " ")


def split_actions(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, NDArray[np.integer]]:
    """Split a column of actions into lists of words, handling each distinct text only once.

    Return the lists, and each game's index into them.
    """
    column = _whole(column)
    if _is_text(column.type):
        column = column.fill_null("").dictionary_encode()
    if not pa.types.is_dictionary(column.type):
        return column, np.arange(len(column))
    if column.null_count:
        return split_actions(column.dictionary_decode())
    texts = column.dictionary
    if any(pc.any(pc.match_substring(texts, mark)).as_py() for mark in ",;|"):
        # As other programs print a list.
        texts = pc.replace_substring_regex(texts, r"^\s*\[|\]\s*$|[,;|'\"]", " ")
    texts = pc.utf8_trim_whitespace(texts)
    empty = pa.scalar(None, texts.type)
    words = pc.utf8_split_whitespace(pc.if_else(pc.equal(texts, ""), empty, texts))
    return words, column.indices.to_numpy()


def count_actions(lists: pa.Array) -> NDArray[np.int32]:
    return pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int32)


def decode_actions(game: Game, column: pa.Array | pa.ChunkedArray) -> NDArray[np.int32]:
    """Decode a column of actions into a games × moves array, padded with `NO_MOVE`.

    A cell may be a string of words, or a list of words or numbers.
    """
    lists, which = split_actions(column)
    lengths, flat = count_actions(lists), pc.list_flatten(lists)
    words = action_words(game)
    numbers = pa.array([str(action) for action in range(game.n_actions)])
    actions = pc.index_in(flat.cast(pa.string()), words if _is_text(flat.type) else numbers)
    if actions.null_count and not pc.any(pc.utf8_is_digit(words)).as_py():
        actions = pc.coalesce(actions, pc.index_in(flat.cast(pa.string()), numbers))
    matrix = np.full((len(lists), lengths.max(initial=0)), NO_MOVE, np.int32)
    matrix[np.arange(matrix.shape[1]) < lengths[:, None]] = actions.fill_null(UNKNOWN_ACTION)
    return matrix[which]


def _whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def encode_faults(faults: Mapping[int, Sequence[Fault]], games: int) -> pa.Array | None:
    if not faults:
        return None
    texts: list[str | None] = [None] * games
    for row, listed in faults.items():
        texts[row] = json.dumps([asdict(fault) for fault in listed], separators=(",", ":"))
    return pa.array(texts, pa.string())


def decode_faults(text: str | None) -> list[Fault]:
    try:
        return _FAULTS.validate_json(text or "[]")
    except ValidationError:
        raise InputError(
            f"{text!r} is not a list of faults as evalkit writes them. If the column faults holds "
            "something else, hide it with --column faults="
        ) from None


class LogWriter:
    """Buffers log rows, and writes them as Parquet row groups of a bounded size."""

    def __init__(self, writer: pq.ParquetWriter) -> None:
        self._writer = writer
        self._waiting: list[pa.Table] = []
        self._rows = self._bytes = 0

    def write(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        self._rows += len(rows)
        self._bytes += rows.get_total_buffer_size()
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self._flush()

    def finish(self, header: Mapping[str, Any]) -> None:
        """Write the buffered rows, and store `header` in the metadata for `read_header`."""
        self._flush()
        text = json.dumps({"format": FORMAT, **header}, allow_nan=False)
        self._writer.add_key_value_metadata({_METADATA_KEY: text})

    def _flush(self) -> None:
        if self._waiting:
            # With one dictionary for the group, Parquet never falls back to plain text.
            self._writer.write_table(pa.concat_tables(self._waiting).combine_chunks())
        self._waiting, self._rows, self._bytes = [], 0, 0


@contextmanager
def writing_log(path: Path) -> Iterator[LogWriter]:
    """Yield a log writer. Its file replaces `path` only if the block raises no exception."""
    with (
        replacing(path) as scratch,
        pq.ParquetWriter(
            scratch,
            SCHEMA,
            # For each column, the quickest encoding that also makes it small.
            use_dictionary=[*TEXT_COLUMNS, "payoff_a", "payoff_b", "aivat_a"],
            column_encoding={"deal": "DELTA_BINARY_PACKED", "outcome": "DELTA_BINARY_PACKED"},
            compression=dict.fromkeys(("seed", "seat_a"), "snappy") | {"actions": "zstd"},
            write_statistics=False,
            write_batch_size=1 << 14,
            write_page_checksum=True,
            # Without Arrow's own schema, pandas reads text as text and not as categories.
            store_schema=False,
        ) as writer,
    ):
        yield LogWriter(writer)


class _LoggedPlayer(BaseModel):
    name: str
    source: str


class _LoggedDesign(FaultRule):
    model_config = ConfigDict(extra="ignore")

    game: str
    game_version: int
    seed: NonNegativeInt
    games: int
    players: list[_LoggedPlayer]
    version: Literal[1, 2] = 1
    methods: dict[str, list[str]] = Field(default_factory=dict)
    cooperative: bool = False


class _Reported(BaseModel):
    alpha: float


class _LogHeader(BaseModel):
    """The fields of a log's header that readers rely on."""

    design: _LoggedDesign
    study: str
    units: str
    exact: list[tuple[str, str, float]]
    exploitability: dict[str, float]
    anchor: tuple[str, float] | None = None
    sees_hidden: list[str] = []
    reported: _Reported


def read_header(file: pq.ParquetFile, path: Path) -> dict[str, Any] | None:
    """Return the design and the reported figures from a log's metadata, or None if it has none."""
    text = (file.metadata.metadata or {}).get(_METADATA_KEY.encode())
    try:
        header = json.loads(text or "null")
    except ValueError:
        return None
    if not isinstance(header, dict) or "design" not in header:
        return None
    if header.get("format") != FORMAT:
        raise InputError(
            f"{path} is a game log of format {header.get('format')}, and this evalkit reads "
            f"format {FORMAT}. Upgrade evalkit."
        )
    try:
        _LogHeader.model_validate_json(text or "", strict=True)
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{path}: its metadata is damaged at {place}. Copy it again.") from None
    return header
