"""Validating a log's rows against the rules of the game and the log's own design."""

from collections.abc import Callable
from functools import cache
from typing import TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from evalkit._games.arena.log.format import (
    PURPOSE,
    decode_actions,
    decode_faults,
    schedule,
    split_actions,
)
from evalkit._games.arena.log.problems import Problems
from evalkit._games.arena.log.reading import LogFile
from evalkit._games.arena.play.loop import replay_actions
from evalkit._games.arena.play.played import NO_MOVE, PlayedGames
from evalkit._games.rules.game import Game
from evalkit._games.rules.tree import TreeGame
from evalkit._random import Keys, deal_keys, derive, stream

_Where = Callable[[int], str]

# A payoff may have been stored in single precision.
_TOLERANCE = 1e-6
_READ = ("deal_key", "seat_a", "actions", "payoff_a", "payoff_b", "outcome", "faults")
_ORIGIN = ("study", "game", "seed", "deal")
_RESULT = ("payoff_a", "payoff_b", "outcome")


def validate_log(log: LogFile, game: Game | None, problems: Problems) -> str | None:
    """Replay every game of a log, and add whatever is wrong to `problems`.

    Return a sentence that says what could not be checked, or None if everything could.
    """
    keyed = "deal_key" in log.columns
    unchecked = None
    if game is None or "actions" not in log.columns or not (keyed or _is_dealt(game)):
        game = None
        unchecked = (
            "Payoffs against actions: that needs the game (--game), and the columns actions and "
            "deal_key."
        )
    elif not keyed:
        unchecked = "Payoffs against the cards dealt: they were only held to what some deal gives."
    if game is None and not log.header:
        return unchecked

    for first, batch in log.batches([*_READ, *_ORIGIN] if log.header else _READ):
        if log.header:
            _check_origin(log, batch, first, problems)
        if game is None:
            continue
        if "seat_a" not in batch.column_names:
            batch = batch.append_column("seat_a", pa.array(np.zeros(len(batch), np.int8)))
        if keyed and _is_dealt(game) and _all_games_valid(game, batch):
            continue
        actions = decode_actions(game, batch["actions"])
        step = 1 << 14 if isinstance(game, TreeGame) else game.batch_size
        for start in range(0, len(batch), step):

            def where(at: int, offset: int = first + start) -> str:
                return log.where(offset + at)

            check = _check_games if keyed else _check_possible
            check(game, batch.slice(start, step), actions[start : start + step], where, problems)
    return unchecked


def _is_dealt(game: Game) -> TypeGuard[TreeGame]:
    """Whether the game has a tree in which the initial deal is the only chance event."""
    return isinstance(game, TreeGame) and not game.tree.has_chance


def _check_origin(log: LogFile, rows: pa.Table, first: int, problems: Problems) -> None:
    assert log.header
    design, wrong = log.header["design"], np.zeros(len(rows), bool)
    expected = {"study": log.header["study"], "game": design["game"], "seed": design["seed"]}
    for name in set(expected) & set(rows.column_names):
        column = rows[name].combine_chunks()
        if pa.types.is_dictionary(column.type):
            same = pc.equal(column.dictionary, expected[name]).take(column.indices)
        else:
            same = pc.equal(column, expected[name])
        wrong |= ~same.fill_null(False).to_numpy(zero_copy_only=False)
    if "deal_key" in rows.column_names:
        deals = rows["deal"].fill_null(-1).to_numpy()
        keys = derive(_deal_base(design["seed"]), deals)
        wrong |= (rows["deal_key"].fill_null(0).to_numpy() != keys) | (deals < 0)
        # With methods, each pairing has deals of its own.
        wrong |= deals >= design["games"] // 2 * (
            len(schedule(design)) if "methods" in design else 1
        )
    problems.add("wrong-deal", np.flatnonzero(wrong) + first, log.where)


def _deal_base(seed: int) -> Keys:
    """Return the base key from which `deal_keys` derives a round robin's deal keys."""
    return stream(seed, "deals", PURPOSE).generate_state(1, np.uint64).view(np.uint64)


def _seats(rows: pa.Table) -> NDArray[np.int8]:
    return rows["seat_a"].fill_null(0).to_numpy() & 1


def _all_games_valid(game: TreeGame, rows: pa.Table) -> bool:
    """Whether no row has a problem. Most rows repeat another's game, which is played only once."""
    if "faults" in rows.column_names and rows["faults"].null_count < len(rows):
        return False
    roots = game.start(rows["deal_key"].fill_null(0).to_numpy())
    _, which = split_actions(rows["actions"])
    codes = (which.astype(np.int64) * len(game.tree.seat) + roots) * 2 + _seats(rows)
    kind = pa.array(codes).dictionary_encode().indices.to_numpy()
    example = np.empty(kind.max(initial=-1) + 1, np.intp)
    example[kind] = np.arange(len(rows))
    some = rows.take(example)
    actions = decode_actions(game, some["actions"])
    played = replay_actions(game, some["deal_key"].fill_null(0).to_numpy(), _seats(some), actions)
    wrong = _differs(rows, played.payoffs.take(kind, axis=0), played.outcome.take(kind))
    return not (wrong.any() or _illegal(some, actions, played).any())


def _check_games(
    game: Game, rows: pa.Table, actions: NDArray[np.int32], where: _Where, problems: Problems
) -> None:
    played = replay_actions(game, rows["deal_key"].fill_null(0).to_numpy(), _seats(rows), actions)
    illegal = _illegal(rows, actions, played)
    problems.add(
        "illegal-action",
        np.flatnonzero(illegal),
        lambda at: f"{where(at)}: at move {(played.actions[at] != NO_MOVE).sum() + 1}",
    )
    wrong = _differs(rows, played.payoffs, played.outcome) & ~illegal
    problems.add(
        "wrong-payoff",
        np.flatnonzero(wrong),
        lambda at: (
            f"{where(at)}: the log has {_stated(rows, at)}; the actions give payoff_a "
            f"{played.payoffs[at, 0]:g}, payoff_b {played.payoffs[at, 1]:g}, "
            f"outcome {played.outcome[at]}"
        ),
    )


def _check_possible(
    game: Game, rows: pa.Table, actions: NDArray[np.int32], where: _Where, problems: Problems
) -> None:
    """Check rows without deal keys: at least one deal must give their payoffs after their
    actions."""
    # Where a coin picks who starts, another program's seat 0 need not be the first to act.
    drawn = getattr(game, "seats_drawn", False)
    illegal, wrong = np.ones((2, len(rows)), bool)
    for key in _one_key_a_deal(game):
        played = replay_actions(game, np.full(len(rows), key), _seats(rows), actions)
        here = _illegal(rows, actions, played)
        differs = _differs(rows, played.payoffs, played.outcome)
        if drawn:
            differs &= _differs(rows, played.payoffs[:, ::-1], -played.outcome)
        illegal &= here
        wrong &= here | differs
    problems.add("illegal-action", np.flatnonzero(illegal), where)
    problems.add(
        "wrong-payoff",
        np.flatnonzero(wrong & ~illegal),
        lambda at: f"{where(at)}: no deal gives {_stated(rows, at)} after these actions",
    )


@cache
def _one_key_a_deal(game: TreeGame) -> Keys:
    keys = deal_keys(0, "referee", count=64 * len(game.tree.roots))
    return keys[np.unique(game.start(keys), return_index=True)[1]]


def _illegal(rows: pa.Table, actions: NDArray[np.int32], played: PlayedGames) -> NDArray[np.bool_]:
    """Flag the games with an illegal action, or whose early end disagrees with the logged
    faults."""
    moves = played.actions.shape[1]
    illegal = (actions[:, :moves] != played.actions).any(axis=1)
    illegal |= (actions[:, moves:] != NO_MOVE).any(axis=1)
    logged = np.zeros(len(rows), bool)
    if "faults" in rows.column_names and rows["faults"].null_count < len(rows):
        texts = rows["faults"].cast(pa.string()).fill_null("").combine_chunks().dictionary_encode()
        forfeits = [any(f.forfeit for f in decode_faults(t)) for t in texts.dictionary.to_pylist()]
        logged = np.array(forfeits)[texts.indices.to_numpy()]
    return illegal | (played.forfeited != logged)


def _differs(
    rows: pa.Table, payoffs: NDArray[np.float64], outcome: NDArray[np.int8]
) -> NDArray[np.bool_]:
    """Flag the rows whose payoffs or outcome differ from those given.

    A missing value is not flagged here, because it is reported as a bad value.
    """
    differs = np.zeros(len(rows), bool)
    for name, given in zip(_RESULT, (*payoffs.T, outcome), strict=True):
        if name in rows.column_names:
            differs |= abs(rows[name].to_numpy() - given) > _TOLERANCE * np.maximum(abs(given), 1)
    return differs


def _stated(rows: pa.Table, at: int) -> str:
    return ", ".join(f"{n} {rows[n][at].as_py()}" for n in _RESULT if n in rows.column_names)
