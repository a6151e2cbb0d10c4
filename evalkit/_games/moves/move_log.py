"""Histories from a move log, which has one row for each move, or from a game log."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from evalkit._errors import InputError, quoted
from evalkit._games.arena.log.format import TEXT_COLUMNS, read_header
from evalkit._games.arena.play.faults import KINDS
from evalkit._games.arena.play.played import NO_MOVE
from evalkit._games.arena.standings.recompute import recompute_log
from evalkit._games.moves.histories import Games, History
from evalkit._games.moves.person.journal import FORMAT
from evalkit._games.rules.boards.board import Board
from evalkit._games.rules.game import NOBODY, State, Valued
from evalkit._games.rules.registry import get_game
from evalkit._readers.files import open_table, sniff
from evalkit._readers.roles import Roles, folded
from evalkit._readers.tables import RawTable
from evalkit._text import Message, message

MOST_GAMES = 20_000
MOST_MOVES = 1_000_000

_ROLES = Roles(
    {
        "player": ("player", "participant", "pseudonym", "subject"),
        "game": ("game", "game_number", "episode"),
        "turn": ("turn", "ply", "move_number"),
        "mover": ("mover", "by"),
        "move": ("move", "action"),
        "group": ("group",),
        "opponent": ("opponent",),
        "start": ("start",),
        "rules": ("rules",),
        "fault": ("fault",),
    },
    flag="--column {role}=NAME",
    required=("player", "game", "turn", "mover", "move"),
)
_OWN_SIDE = {"player", "participant", "human", "agent"}
_OTHER_SIDE = {"opponent", "computer"}


@dataclass(frozen=True)
class MoveLogOptions:
    """The user's options for reading a move log."""

    game: str | None
    columns: Mapping[str, str]
    #: The number of the first action, if the log gives moves as numbers.
    numbered_from: int | None


@dataclass(frozen=True)
class MoveLog:
    game: Valued
    histories: list[History]
    notes: list[Message]


def valued_game(name: str) -> Valued:
    if isinstance(game := get_game(name), Valued):
        return game
    raise InputError(
        f'"{name}" has no move values, which move-level measures need. The board games, Leduc and '
        "cribbage have them."
    )


def open_log(path: Path, reading: MoveLogOptions) -> dict[str, Callable[[], MoveLog]]:
    """Map the name of each game in a log file to a function that reads its histories."""
    if sniff(path) == "parquet" and (header := _own_header(path)):
        name = header["design"]["game"]
        return {name: lambda: _from_game_log(path, valued_game(name))}
    table = open_table(path, expect=[*_ROLES.known, *reading.columns.values()])
    if len(table.lines) > MOST_MOVES:
        raise InputError(f"{path}: the limit is {MOST_MOVES:,} moves. Split it by player.")
    if {"series", "format"} <= table.columns.keys() and table.integers("format").min() > FORMAT:
        raise InputError(f"{path} is a move log of a newer format than {FORMAT}. Upgrade evalkit.")
    moves = _moves(table, reading.columns)
    stated = moves["rules"].str.lower()
    names = sorted(set(stated) - {""}) or [reading.game or ""]
    if names == [""]:
        raise InputError(f"{path} does not say which game it is of. Give --game.")
    if len(names) > 1 and (stated == "").any():
        line = moves.loc[stated == "", "line"].min()
        raise InputError(
            f"{path}:{line}: the file has several games, so each row must name its own."
        )

    def read(name: str) -> MoveLog:
        rows = moves[stated.isin([name, ""])]
        if rows.groupby(["player", "game"]).ngroups > MOST_GAMES:
            raise InputError(f"{path}: the limit is {MOST_GAMES:,} games. Split it by player.")
        return _MoveLogReplayer(valued_game(name), str(path), reading.numbered_from).log(rows)

    return {name: partial(read, name) for name in names}


def _own_header(path: Path) -> dict | None:
    try:
        with pq.ParquetFile(path) as file:
            header, games = read_header(file, path), file.metadata.num_rows
    except (pa.ArrowException, OSError):
        return None  # `open_table` says what is wrong.
    if header and games > MOST_GAMES:
        raise InputError(f"{path}: the limit is {MOST_GAMES:,} games. Play fewer with --games.")
    return header


def _from_game_log(path: Path, game: Valued) -> MoveLog:
    if problems := recompute_log(path).problems:
        raise InputError(f"{path}: {problems[0].message} For more: evalkit recompute {path}")
    rows = pq.read_table(path).sort_by([("deal", "ascending"), ("seat_a", "ascending")])
    labels = rows.select([*TEXT_COLUMNS, "seed", "seat_a"]).to_pandas()
    histories = []
    for (seed, a, b), pairing in labels.groupby(["seed", "a", "b"], sort=False):
        for is_b, (name, other) in enumerate([(a, b), (b, a)]):
            own = pairing.index[(pairing["seat_a"] ^ is_b).isin(game.measured_seats)]
            games = Games.of_rows(game, rows.take(own.to_numpy()), bool(is_b))
            histories.append(History(str(name), str(other), f"{name} / {seed}", games))
    faults = pc.count(rows["faults"]).as_py()
    return MoveLog(game, histories, [message("moves.faults", games=faults)] if faults else [])


def _moves(table: RawTable, given: Mapping[str, str]) -> pd.DataFrame:
    """Return the log's moves in order, with a column for each role and one for the line number."""
    moves = pd.DataFrame({"line": table.lines} | dict.fromkeys(_ROLES.names, ""))
    for role, column in _ROLES.assign(table.columns, given, table.source).items():
        if role in ("game", "turn"):
            moves[role] = table.integers(column)
        else:
            moves[role] = (table.labels if role in ("player", "group") else table.texts)(column)
        if role == "opponent":
            # It may be blank, but two spellings of one name would split a player's games.
            table.take(moves[role].to_numpy() != "").labels(column)
    return moves.sort_values(["player", "game", "turn"], kind="stable")


@dataclass(frozen=True)
class _LoggedGame:
    number: int
    start: State
    actions: list[int]
    seat: int
    #: None if it was not played to the end.
    outcome: int | None


class _MoveLogReplayer:
    """Plays each logged game again, and stops at the first move that the rules do not allow."""

    def __init__(self, game: Valued, source: str, numbered_from: int | None) -> None:
        self._game, self._source = game, source
        self._actions = {folded(name): at for at, name in enumerate(game.action_names)}
        if numbered_from is not None:
            self._actions |= {str(at + numbered_from): at for at in range(game.n_actions)}

    def log(self, moves: pd.DataFrame) -> MoveLog:
        by_history: dict[tuple[str, str, str], list[_LoggedGame]] = {}
        unfinished = 0
        for (player, _), rows in moves.groupby(["player", "game"], sort=False):
            key = self._constant(rows, "group"), self._constant(rows, "opponent"), str(player)
            if (played := self._replay(rows)).outcome is None:
                unfinished += 1
            else:
                by_history.setdefault(key, []).append(played)
        histories = [History(*key, _stacked(games)) for key, games in by_history.items()]
        source, notes = Path(self._source).name, []
        if unfinished:
            notes.append(message("moves.unfinished", source=source, games=unfinished))
        if faults := int(moves["fault"].isin(KINDS.values()).sum()):
            notes.append(message("moves.opponent_faults", source=source, moves=faults))
        return MoveLog(self._game, histories, notes)

    def _constant(self, rows: pd.DataFrame, role: str) -> str:
        """Return the one value that a game's rows give for `role`. Some rows may leave it blank."""
        values = list(dict.fromkeys(filter(None, rows[role])))
        if len(values) > 1:
            row = rows[rows[role] == values[1]].iloc[0]
            raise self._error(row, f"the {role} changes from {quoted(values[:2], 'to')}. Keep one.")
        return values[0] if values else ""

    def _replay(self, rows: pd.DataFrame) -> _LoggedGame:
        game, first = self._game, rows.iloc[0]
        start = state = self._start(first, self._constant(rows, "start"))
        opponent = self._constant(rows, "opponent")
        seat = int(game.to_move(state)[0]) ^ (not self._is_own(first, opponent))
        if seat not in game.measured_seats:
            raise self._error(first, f"in {game.name} the player moves first. Check the mover.")
        actions = []
        for row in self._in_order(rows):
            mover = seat ^ (not self._is_own(row, opponent))
            if game.to_move(state)[0] == 1 - mover and self._legal(state) == ["pass"]:
                actions.append(self._actions["pass"])  # Most logs leave a forced pass out.
                state = game.step(state, np.array(actions[-1:]))
            actions.append(self._action(row, state, mover))
            state = game.step(state, np.array(actions[-1:]))
        outcome = None
        if game.to_move(state)[0] == NOBODY:
            outcome = {NOBODY: 0, seat: 1, 1 - seat: -1}[int(game.winner(state)[0])]
        return _LoggedGame(int(first.game), start, actions, seat, outcome)

    def _in_order(self, rows: pd.DataFrame) -> Iterator[pd.Series]:
        due = int(rows["turn"].iloc[0] != 0)
        for row in rows.itertuples():
            if row.turn != due:
                raise self._error(
                    row,
                    f"turn {due} should come here. Number both sides' moves together, from 1, "
                    "with no turn missing or repeated.",
                )
            due += 1
            yield row

    def _start(self, row: pd.Series, layout: str) -> State:
        if isinstance(self._game, Board):
            try:
                return self._game.set_up(layout)
            except InputError as error:
                raise self._error(row, str(error)) from None
        if not (layout.isascii() and layout.isdecimal() and len(layout) <= 20) or int(layout) >> 64:
            raise self._error(row, f"in {self._game.name}, the start must be the deal's key.")
        return self._game.start(np.array([int(layout)], np.uint64))

    def _is_own(self, row: pd.Series, opponent: str) -> bool:
        if (said := folded(row.mover)) in ("player", "opponent"):  # Whatever anyone is called.
            return said == "player"
        own, other = {*_OWN_SIDE, folded(row.player)}, {*_OTHER_SIDE, folded(opponent)}
        for seat, name in enumerate(self._game.seat_names):
            (own if seat in self._game.measured_seats else other).add(folded(name))
        if (said in own) == (said in other) or not said:
            raise self._error(row, f'the mover is "{row.mover}". Write "player" or "opponent".')
        return said in own

    def _action(self, row: pd.Series, state: State, mover: int) -> int:
        if (due := self._game.to_move(state)[0]) == NOBODY:
            raise self._error(row, "the game was over before this move. Check the earlier ones.")
        if due != mover:
            raise self._error(row, f'it is not the turn of "{row.mover}". A move may be missing.')
        said = folded(row.move).removesuffix(".0")
        action = self._actions.get(said)
        if action is not None and self._game.legal(state)[0, action]:
            return action
        is_number = action is None and said.isdecimal()
        raise self._error(
            row,
            f'the move "{row.move}" is illegal. The legal moves are {quoted(self._legal(state))}.'
            + (" For numbered moves, give --numbered-from 0 or 1." if is_number else ""),
        )

    def _legal(self, state: State) -> list[str]:
        return list(compress(self._game.action_names, self._game.legal(state)[0]))

    def _error(self, row: pd.Series, text: str) -> InputError:
        place = f'game {row.game} of "{row.player}", turn {row.turn}'
        return InputError(f"{self._source}:{row.line}: {place}: {text}")


def _stacked(games: list[_LoggedGame]) -> Games:
    actions = np.full((len(games), max(len(one.actions) for one in games)), NO_MOVE, np.int32)
    for row, one in enumerate(games):
        actions[row, : len(one.actions)] = one.actions
    return Games(
        start=np.concatenate([one.start for one in games]),
        actions=actions,
        seat=np.array([one.seat for one in games], np.int8),
        outcome=np.array([one.outcome for one in games], np.int8),
        numbers=np.array([one.number for one in games]),
    )
