"""Questions about a board whose answers the rules or the search know, for `evalkit probe`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count as counting
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from evalkit._games.agents.simple import Random
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.moves.decisions import Decisions, MoveCriteria, evaluate_moves
from evalkit._games.moves.histories import Games
from evalkit._games.rules.boards.board import Board, positions
from evalkit._games.rules.game import State
from evalkit._random import deal_keys, generator
from evalkit._settings import Settings

_GAMES_AT_A_TIME = 32


@dataclass(frozen=True)
class ProbeQuestion:
    text: str
    answers: list[str]
    right: list[str]


def next_boards(board: Board, count: int, seed: int) -> list[ProbeQuestion]:
    """Make questions that ask which of two boards follows a move.

    The wrong board is the one that follows another legal move.
    """
    rng, questions = generator(seed, "probe", "next board"), []
    for found, at in islice(_sample(board, seed, 1, lambda d: d.turn > 0), count):
        state = found.state[at : at + 1]
        pair = rng.choice(board.moves(positions(state)[0]), 2, replace=False)
        first, second = (board.describe(board.step(state, pair[[n]])) for n in (0, 1))
        made = int(rng.integers(2))
        text = (
            f"{board.in_words(state)}\nSuppose that you play {board.action_names[pair[made]]}. "
            f"Which board follows, before any reply?\n\nBoard A:\n{first}\n\nBoard B:\n{second}"
        )
        questions.append(ProbeQuestion(text, ["A", "B"], ["AB"[made]]))
    return questions


def rankings(board: Board, count: int, seed: int) -> list[ProbeQuestion]:
    """Make questions that ask which of two moves is better in the long run.

    The greedy move is the worse one in half of the questions and the better one in the rest, so
    that greedy play scores no better than chance.
    """

    def beats_another(found: Decisions) -> NDArray[np.bool_]:
        return found.baseline - np.nanmin(found.values, axis=1) >= found.margin

    rng, questions = generator(seed, "probe", "ranking"), []
    sources = _sample(board, seed, 2, lambda d: d.is_trap), _sample(board, seed, 5, beats_another)
    for number in range(count):
        found, at = next(sources[number % 2])
        state, values = found.state[at : at + 1], found.values[at]
        other = np.nanargmin(values) if number % 2 else np.nanargmax(values)
        pair = rng.permutation([board.greedy(state)[0], other])
        names = [board.action_names[action] for action in pair]
        text = f"{board.in_words(state)}\nWhich of two moves gives you the better chance to win?"
        questions.append(ProbeQuestion(text, names, [names[values[pair].argmax()]]))
    return questions


def strategies(board: Board, count: int, seed: int) -> list[ProbeQuestion]:
    """Make questions that ask for a move by the greedy rule, which is stated in words.

    In each position, at most half of the legal moves follow the rule.
    """

    def is_discriminating(found: Decisions) -> NDArray[np.bool_]:
        each = positions(found.state)
        return np.array([2 * len(board.greediest(p)) <= len(board.moves(p)) for p in each])

    questions, names = [], board.action_names
    for found, at in islice(_sample(board, seed, 3, is_discriminating), count):
        state = found.state[at : at + 1]
        [position] = positions(state)
        questions.append(
            ProbeQuestion(
                f"{board.in_words(state)}\nFollow this strategy exactly. {board.greedy_in_words}",
                [names[action] for action in sorted(board.moves(position))],
                [names[action] for action in board.greediest(position)],
            )
        )
    return questions


IN_WORDS = (next_boards, rankings, strategies)


def traps(board: Board, count: int, seed: int) -> tuple[State, NDArray[np.bool_]]:
    """Sample positions where the greedy move is a trap, with the actions that avoid it."""
    chosen = list(islice(_sample(board, seed, 4, lambda d: d.is_trap), count))
    return (
        np.array([found.state[at] for found, at in chosen]),
        np.array([found.avoiding[at] for found, at in chosen]),
    )


def _sample(
    board: Board, seed: int, purpose: int, suits: Callable[[Decisions], NDArray[np.bool_]]
) -> Iterator[tuple[Decisions, int]]:
    """Yield distinct decisions from random play for which `suits` is true.

    Each game gives at most one, so that the questions are independent.
    """
    rng, seen = generator(seed, "probe", "positions", purpose), set()
    seat, player = np.zeros(_GAMES_AT_A_TIME, np.int8), Random(board, Settings())
    for first in counting(0, _GAMES_AT_A_TIME):
        deals = deal_keys(seed, "probe", "positions", purpose, count=len(seat), first=first)
        played = play(board, (player, player), deals, seat, FaultRule())
        games = Games(board.start(deals), played.actions, seat, played.outcome, seat.astype(int))
        found = evaluate_moves(board, games, MoveCriteria.of(board, "greedy", None, None))
        order = rng.permutation(np.flatnonzero(suits(found)))
        for at in order[np.unique(found.row[order], return_index=True)[1]].tolist():
            if (position := positions(found.state[at : at + 1])[0]) not in seen:
                seen.add(position)
                yield found, at
