"""One game of a log, move by move."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from evalkit._errors import InputError, quoted
from evalkit._games.arena.log.format import SCHEMA, decode_actions, decode_faults
from evalkit._games.arena.log.match import replay_rows
from evalkit._games.arena.log.reading import LogFile
from evalkit._games.arena.play.faults import Fault
from evalkit._games.arena.play.played import NO_MOVE
from evalkit._games.rules.game import State
from evalkit._text.printing import Printed


@dataclass(frozen=True)
class Move:
    player: str
    seat: int
    action: str
    #: The game before the move, hidden cards included.
    position: str
    #: "illegal", "crash" or "timeout", if this is a random move made in the player's place.
    fault: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Replay(Printed):
    """A game played again from its row."""

    game: str
    row: int
    deal: int
    #: The players' names, in seat order. `payoffs` has the same order.
    players: tuple[str, str]
    moves: tuple[Move, ...]
    end: str
    payoffs: tuple[float, float]
    winner: str | None
    forfeit: Fault | None
    #: Whether the row's actions make a whole game, and give the row's payoffs.
    ok: bool

    def _records(self) -> Sequence[dict[str, Any]]:
        return [vars(move) for move in self.moves]

    def _text(self) -> str:
        first, second = self.players
        lines = [f"{self.game}, deal {self.deal}: {first} in seat 0, {second} in seat 1", ""]
        for number, move in enumerate(self.moves, start=1):
            fault = f" (at random, after a fault: {move.fault})" if move.fault else ""
            lines += [f"     {line}" for line in move.position.splitlines()]
            lines.append(f"{number:>3}. {move.player}: {move.action}{fault}")
        lines += [*(f"     {line}" for line in self.end.splitlines()), ""]
        ending = "A draw" if self.winner is None else f"{self.winner} wins"
        ending += f" by forfeit ({self.forfeit.kind})" if self.forfeit else ""
        lines.append(f"{ending}: {first} {self.payoffs[0]:+g}, {second} {self.payoffs[1]:+g}.")
        if not self.ok:
            lines.append("The row says otherwise: its actions or its payoffs are wrong.")
        return "\n".join(lines)


def replay(
    log: str | PathLike[str],
    row: int = 0,
    *,
    columns: Mapping[str, str] | None = None,
    game: str | None = None,
) -> Replay:
    """Play one game of a log again, from its deal key and its actions.

    Parameters
    ----------
    log
        A game log.
    row
        The game, counted from 0.
    columns
        For someone else's log: the column that has each of evalkit's names.
    game
        The game, if the log does not name it.

    Returns
    -------
    Replay
        It prints each move with the position before it.

    Examples
    --------
    >>> _ = evalkit.arena("leduc", ["always-call", "always-raise"], games=4, out="games.parquet")
    >>> "raise" in str(evalkit.replay("games.parquet", 1))
    True
    """
    file = LogFile(Path(log), columns, game)
    if missing := [name for name in ("deal_key", "seat_a", "actions") if name not in file.columns]:
        raise InputError(f"{log} has no column {quoted(missing, 'or')}, which a replay needs.")
    if (rules := file.game()) is None:
        raise InputError(f"{log} does not name its game. Name it with --game.")
    if file.header and (version := file.header["design"]["game_version"]) != rules.version:
        raise InputError(
            f"{log} is of version {version} of {rules.name}, and this evalkit has version "
            f"{rules.version}. Replay it with the evalkit that wrote it."
        )
    rows = _row(file, row)
    stated = rows.to_pylist()[0]
    if stated["deal_key"] is None or stated["seat_a"] not in (0, 1):
        raise InputError(f"{log}, {file.where(row)}: a replay needs a deal key, and seat 0 or 1.")
    flip = slice(None, None, -1 if stated["seat_a"] else 1)
    players = (stated["a"], stated["b"])[flip]
    faults = decode_faults(stated.get("faults"))
    moves: list[Move] = []

    def watch(move: int, _: NDArray[np.intp], state: State, actions: NDArray[np.int64]) -> None:
        seat = int(rules.to_move(state)[0])
        kind = next((fault.kind for fault in faults if fault.move == move), None)
        name = rules.action_names[actions[0]]
        moves.append(Move(players[seat], seat, name, rules.describe(state), kind))

    played = replay_rows(rules, rows, watch)
    forfeit = next((fault for fault in faults if fault.forfeit), None)
    own, other = played.payoffs[0].tolist()
    logged = np.array([stated["payoff_a"], stated.get("payoff_b", other)], float)
    return Replay(
        game=rules.name,
        row=row,
        deal=stated["deal"],
        players=players,
        moves=tuple(moves),
        end=rules.describe(played.final),
        payoffs=(own, other)[flip],
        winner={1: stated["a"], 0: None, -1: stated["b"]}[int(played.outcome[0])],
        forfeit=forfeit,
        ok=bool(
            (decode_actions(rules, rows["actions"]) != NO_MOVE).sum() == len(moves)
            and played.forfeited[0] == bool(forfeit)
            and np.allclose(logged, [own, other], rtol=1e-6, atol=1e-6)
        ),
    )


def _row(file: LogFile, row: int) -> pa.Table:
    if 0 <= row < file.rows:
        for first, rows in file.batches(SCHEMA.names):
            if row < first + len(rows):
                return rows.slice(row - first, 1)
    raise InputError(f"{file.path} has rows 0 to {file.rows - 1:,}, and no row {row:,}.")
