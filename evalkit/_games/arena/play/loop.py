"""Playing games: many in lockstep, or one at a time if a player needs that."""

import itertools
import operator
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.policy import BuiltInPlayer, Experience, Policy, View
from evalkit._games.agents.simple import random_actions
from evalkit._games.agents.tabular.table import TablePolicy
from evalkit._games.arena.play.faults import KINDS, Fault, FaultRule, request_actions
from evalkit._games.arena.play.played import (
    CHOICE_COUNTER,
    NO_MOVE,
    Caller,
    PlayedGames,
    StepCallback,
    final_results,
)
from evalkit._games.arena.play.whole_games import play_whole_games, suits_whole_games
from evalkit._games.global_generators import Stream
from evalkit._games.rules.game import NOBODY, Game, State
from evalkit._random import Keys, derive


def play(
    game: Game,
    players: Sequence[Policy],
    deals: Keys,
    seat_a: NDArray[np.int8],
    rule: FaultRule,
    watch: StepCallback | None = None,
) -> PlayedGames:
    """Play one game for each deal key, with the first player in the seat `seat_a`.

    The draws that evalkit makes for a player depend on the deal, the seating and the move alone, so
    a game is the same in any batch.
    """
    callers = _callers(players, deals)
    if not any(player.learns for player in players):
        loop = play_whole_games if suits_whole_games(players) else _play_in_lockstep
        return loop(game, players, callers, deals, seat_a, rule, watch)
    return _joined(
        [
            _play_and_learn(game, players, callers, deals, seat_a, rule, watch, row)
            for row in range(len(deals))
        ]
    )


def _callers(players: Sequence[Policy], deals: Keys) -> tuple[Caller, Caller]:
    """Give the second player global generators of its own, if both players may use them."""
    if not len(deals) or any(
        isinstance(one, BuiltInPlayer | TablePolicy | _Script) for one in players
    ):
        return operator.call, operator.call
    return operator.call, Stream(int(derive(deals[:1], CHOICE_COUNTER - 2)[0])).call


def _play_in_lockstep(
    game: Game,
    players: Sequence[Policy],
    callers: Sequence[Caller],
    deals: Keys,
    seat_a: NDArray[np.int8],
    rule: FaultRule,
    watch: StepCallback | None,
) -> PlayedGames:
    """Play a batch of games in lockstep, one move of every unfinished game at a time."""
    games = len(deals)
    for player, call in zip(players, callers, strict=True):
        call(player.begin, games)
    luck = derive(deals, CHOICE_COUNTER + seat_a.astype(np.int64))
    state, slots = game.start(deals), np.arange(games)
    final = state.copy()
    offender = np.full(games, NOBODY)
    seconds, turns = np.zeros((2, games, 2))
    faults: dict[int, list[Fault]] = defaultdict(list)
    history = []

    for move in itertools.count():
        seat = game.to_move(state)
        if (over := seat == NOBODY).any():
            ended, going = np.flatnonzero(over), np.flatnonzero(~over)
            final[slots[ended]] = _rows(state, ended)
            state, slots, seat = _rows(state, going), slots[going], seat[going]
        if not len(slots):
            break

        actions = np.empty(len(slots), np.int64)
        mover = seat ^ seat_a[slots]
        for who, player in enumerate(players):
            if not len(mine := np.flatnonzero(mover == who)):
                continue
            own = slots[mine]
            view = View(game, _rows(state, mine), derive(luck[own], move), own, player.sees_hidden)
            started = time.perf_counter()
            chosen = callers[who](request_actions, player, view, rule.move_seconds)
            if player.slow:
                seconds[own, who] += (time.perf_counter() - started) / len(own)
                turns[own, who] += 1
            if len(bad := np.flatnonzero(chosen < 0)):
                forfeit = rule.on_fault == "forfeit"
                for slot, code in zip(own[bad].tolist(), chosen[bad].tolist(), strict=True):
                    faults[slot].append(Fault(move, "b" if who else "a", KINDS[code], forfeit))
                if forfeit:
                    offender[own[bad]] = who
                else:
                    # Fresh keys, because the player's own draw may be what led to the fault.
                    spare = derive(view.keys[bad], CHOICE_COUNTER)
                    chosen[bad] = random_actions(view[bad].legal, spare)
            actions[mine] = chosen

        if (lost := actions < 0).any():
            final[slots[lost]] = state[lost]
            state, slots, actions = state[~lost], slots[~lost], actions[~lost]
        if not len(slots):
            break
        if watch:
            watch(move, slots, state, actions)
        history.append((slots, actions))
        state = game.step(state, actions)

    taken = np.full((games, len(history)), NO_MOVE, np.int32)
    for move, (slots, actions) in enumerate(history):
        taken[slots, move] = actions
    payoffs, outcome = final_results(game, final, seat_a, offender)
    pace = np.divide(seconds, turns, out=np.full_like(seconds, np.nan), where=turns > 0)
    return PlayedGames(taken, payoffs, outcome, final, offender != NOBODY, pace, dict(faults))


def _rows(state: State, rows: NDArray[np.intp]) -> State:
    """Return `state[rows]`. Plain indexing is several times slower for a structured array."""
    return state.take(rows, axis=0)


def _play_and_learn(
    game: Game,
    players: Sequence[Policy],
    callers: Sequence[Caller],
    deals: Keys,
    seat_a: NDArray[np.int8],
    rule: FaultRule,
    watch: StepCallback | None,
    row: int,
) -> PlayedGames:
    """Play game number `row` alone, and then call `learn` on the players that learn."""
    movers: list[int] = []

    def note(move: int, slots: NDArray[np.intp], state: State, actions: NDArray[np.int64]) -> None:
        movers.append(int(game.to_move(state)[0]))
        if watch:
            watch(move, slots + row, state, actions)

    alone = slice(row, row + 1)
    one = _play_in_lockstep(game, players, callers, deals[alone], seat_a[alone], rule, note)
    for who, player in enumerate(players):
        if player.learns:
            seat, outcome = int(seat_a[row]) ^ who, int(one.outcome[0]) * (1 - 2 * who)
            payoff, left = float(one.payoffs[0, who]), len(deals) - row - 1
            experience = Experience(seat, one.actions[0].tolist(), movers, payoff, outcome, left)
            callers[who](player.learn, experience)
    return one


def _joined(singles: Sequence[PlayedGames]) -> PlayedGames:
    actions = np.full((len(singles), max(s.actions.shape[1] for s in singles)), NO_MOVE, np.int32)
    for row, single in enumerate(singles):
        actions[row, : single.actions.shape[1]] = single.actions[0]
    arrays = {
        part.name: np.concatenate([getattr(single, part.name) for single in singles])
        for part in fields(PlayedGames)
        if part.name not in ("actions", "faults")
    }
    faults = {row: single.faults[0] for row, single in enumerate(singles) if single.faults}
    return PlayedGames(actions=actions, faults=faults, **arrays)


class _Script(Policy):
    """A policy that repeats the recorded actions of both players."""

    def __init__(self, actions: NDArray[np.int32], turn: NDArray[np.intp]) -> None:
        self._actions = np.pad(actions, [(0, 0), (0, 1)], constant_values=NO_MOVE)
        self._turn = turn

    def act(self, view: View) -> NDArray[np.int32]:
        self._turn[view.slots] += 1
        return self._actions[view.slots, self._turn[view.slots] - 1]


def replay_actions(
    game: Game,
    deals: Keys,
    seat_a: NDArray[np.int8],
    actions: NDArray[np.int32],
    watch: StepCallback | None = None,
) -> PlayedGames:
    """Replay recorded actions. A player forfeits at its first illegal or missing action."""
    script = _Script(actions, np.zeros(len(deals), np.intp))
    return play(game, (script, script), deals, seat_a, FaultRule(), watch)
