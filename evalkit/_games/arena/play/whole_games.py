"""The loop that plays each game to its end before the next, for agents that may have a memory."""

import math
import operator
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cache, partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.own.sequential import SequentialAgent, with_imports
from evalkit._games.agents.policy import ILLEGAL, BuiltInPlayer, Policy, View
from evalkit._games.agents.simple import Random
from evalkit._games.agents.tabular.table import TablePolicy
from evalkit._games.arena.play.faults import (
    KINDS,
    Fault,
    FaultRule,
    call_with_timeout,
    fault_code,
    request_actions,
    warn_once,
)
from evalkit._games.arena.play.played import (
    CHOICE_COUNTER,
    NO_MOVE,
    Caller,
    PlayedGames,
    StepCallback,
    by_player,
)
from evalkit._games.global_generators import seed_global_generators, use_detector
from evalkit._games.rules.adapters.batched import BatchedGame, too_long
from evalkit._games.rules.adapters.openspiel import OpenSpielGame
from evalkit._games.rules.game import NOBODY, Game
from evalkit._games.rules.scalar_random import derive_one, uniform_one
from evalkit._games.rules.single import SingleGame, SingleSpielGame, SingleTreeGame
from evalkit._games.rules.tree import TreeGame
from evalkit._random import Keys, derive
from evalkit._user_code import importing_from

#: Asks a player to move. A `SequentialAgent`'s returns or raises whatever the agent does, and any
#: other returns a legal action or a fault's code.
Mover = Callable[[SingleGame], int]

_WATCHED_GAMES = 32


def suits_whole_games(players: Sequence[Policy]) -> bool:
    """Whether a player needs whole games, or they are quicker because nobody gains by batches."""
    if any(player.whole_games for player in players):
        return True
    return any(isinstance(one, SequentialAgent) for one in players) and all(
        map(_is_direct, players)
    )


def _is_direct(player: Policy) -> bool:
    """Whether a player can move without a `View`."""
    return isinstance(player, SequentialAgent) or type(player) is Random


def play_whole_games(
    game: Game,
    players: Sequence[Policy],
    callers: Sequence[Caller],
    deals: Keys,
    seat_a: NDArray[np.int8],
    rule: FaultRule,
    watch: StepCallback | None,
) -> PlayedGames:
    """Play the games in order. A player that draws only from its keys plays as in lockstep."""
    turn = _single_game(game, needs_states=watch is not None or not all(map(_is_direct, players)))
    turn.prepare(deals)
    own = {who: one for who, one in enumerate(players) if isinstance(one, SequentialAgent)}
    # Changing imports takes longer than most moves, so one player's stay active throughout, unless
    # the other may be the caller's own object.
    home = next((agent.imports for agent in own.values() if agent.imports), None)
    if not all(
        isinstance(p, BuiltInPlayer | TablePolicy) or vars(p).get("imports") for p in players
    ):
        home = None

    def method(agent: SequentialAgent, name: str) -> Callable[..., int]:
        found = getattr(agent, name)
        return found if agent.imports is home else with_imports(agent, found)

    told = [who for who, agent in own.items() if agent.hears_of_games]
    starts = [partial(callers[who], method(own[who], "new_game")) for who in told]
    ends = {who: partial(callers[who], method(own[who], "end_game")) for who in told}
    spent, turns = np.zeros((2, len(deals), 2))
    movers = []
    for who, player in enumerate(players):
        callers[who](player.begin, len(deals))
        if who in own:
            mover = _limited(method(own[who], "choose"), rule.move_seconds)
        else:
            mover = _mover(player, turn, rule.move_seconds)
        movers.append(_timed(mover, spent[:, who], turns[:, who]) if player.slow else mover)
    together = movers
    if is_isolated := callers[1] is not operator.call:
        apart: list[Mover] = [movers[0], partial(callers[1], movers[1])]
        movers = apart
        is_used, is_second_used = use_detector(), callers[1](use_detector)

    lucks = derive(deals, CHOICE_COUNTER + seat_a.astype(np.int64)).tolist()
    longest = game.most_moves if isinstance(game, BatchedGame) else math.inf
    offender = np.full(len(deals), NOBODY)
    faults: dict[int, list[Fault]] = defaultdict(list)
    histories, finals, endings = [], [], []
    with importing_from(home) if home else nullcontext():
        for number, seat in enumerate(seat_a.tolist()):
            # Changing generators costs as much as a quick move, so it is left out while neither
            # player uses them.
            if is_isolated and number == _WATCHED_GAMES:
                movers = apart if is_used() or callers[1](is_second_used) else together
            elif is_isolated and movers is together and is_used():
                movers = apart
                seed_global_generators(lucks[number])
            turn.deal(number)
            turn.number, turn.luck, turn.moves = number, lucks[number], 0
            for start in starts:
                start()
            actions: list[int] = []
            while turn.seat != NOBODY:
                who = turn.seat ^ seat
                try:
                    if (action := movers[who](turn)) not in turn.legal and who in own:
                        action = ILLEGAL
                except (Exception, SystemExit) as error:
                    if who not in own:
                        raise
                    action = fault_code(players[who], error)
                if action < 0:
                    forfeit = rule.on_fault == "forfeit"
                    faults[number].append(
                        Fault(turn.moves, "b" if who else "a", KINDS[action], forfeit)
                    )
                    if forfeit:
                        offender[number] = who
                        break
                    action = _random_action(turn, derive_one(turn.key, CHOICE_COUNTER))
                if watch:
                    watch(turn.moves, np.array([number]), turn.state(), np.array([action]))
                actions.append(action)
                turn.take(action)
                turn.moves += 1
                if turn.moves > longest:
                    raise too_long(game.name, turn.moves - 1)
            else:
                endings.append(turn.ending())
            for who, end in ends.items():
                try:
                    end(turn, seat ^ who)
                except Exception as error:
                    warn_once(players[who], error, "after its game was over, which changes nothing")
            histories.append(actions)
            finals.append(turn.position())

    ended = np.array(endings).reshape(-1, 3)
    payoffs, outcome = by_player(game, ended[:, :2], ended[:, 2], seat_a, offender)
    pace = np.divide(spent, turns, out=np.full_like(spent, np.nan), where=turns > 0)
    final = turn.states(finals)
    return PlayedGames(
        _padded(histories), payoffs, outcome, final, offender != NOBODY, pace, dict(faults)
    )


def _single_game(game: Game, needs_states: bool) -> SingleGame:
    if isinstance(game, TreeGame):
        return SingleTreeGame(game)
    if isinstance(game, OpenSpielGame) and not needs_states:
        return SingleSpielGame(game)
    return SingleGame(game)


def _limited(mover: Mover, seconds: float | None) -> Mover:
    return (lambda turn: call_with_timeout(seconds, partial(mover, turn))) if seconds else mover


def _mover(player: Policy, turn: SingleGame, seconds: float | None) -> Mover:
    if type(player) is Random:
        return lambda turn: _random_action(turn, turn.key)
    if type(player).act is TablePolicy.act and isinstance(turn, SingleTreeGame):
        assert isinstance(player, TablePolicy)
        thresholds = cache(lambda infoset: player.thresholds[:, infoset].tolist())
        return lambda _: bisect_right(thresholds(turn.infoset), uniform_one(turn.key))

    def move(turn: SingleGame) -> int:
        keys, slots = np.array([turn.key], np.uint64), np.array([turn.number])
        view = View(turn.game, turn.state(), keys, slots, player.sees_hidden)
        return int(request_actions(player, view, seconds)[0])

    return move


def _timed(mover: Mover, spent: NDArray[np.float64], turns: NDArray[np.float64]) -> Mover:
    """Wrap a mover so that it adds up its seconds and its moves in each game."""

    def move(turn: SingleGame) -> int:
        started = time.perf_counter()
        try:
            return mover(turn)
        finally:
            spent[turn.number] += time.perf_counter() - started
            turns[turn.number] += 1

    return move


def _random_action(turn: SingleGame, key: int) -> int:
    legal = turn.legal
    return legal[int(uniform_one(key) * len(legal))]


def _padded(histories: list[list[int]]) -> NDArray[np.int32]:
    lengths = np.array([len(history) for history in histories])
    actions = np.full((len(histories), lengths.max()), NO_MOVE, np.int32)
    actions[np.arange(lengths.max()) < lengths[:, None]] = list(chain.from_iterable(histories))
    return actions
