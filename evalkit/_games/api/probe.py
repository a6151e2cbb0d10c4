"""`probe`: testing four abilities that a player needs in order to learn from games."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest

from evalkit._errors import InputError
from evalkit._games.agents.language.player import LanguageModel
from evalkit._games.agents.policy import Policy, View
from evalkit._games.api.players import named_player
from evalkit._games.arena.play.entrant import make_entrants
from evalkit._games.arena.play.faults import FaultRule, request_actions
from evalkit._games.arena.play.loop import play
from evalkit._games.arena.play.twins import apart_from
from evalkit._games.global_generators import global_seed
from evalkit._games.moves import questions
from evalkit._games.rules.boards.board import Board
from evalkit._games.rules.registry import get_game
from evalkit._random import deal_keys
from evalkit._stats.checks import probability, whole
from evalkit._text import numerals
from evalkit._text.printing import Block, Printed
from evalkit._text.table import Cell, Table

MOST_QUESTIONS = 500
_ABILITIES = {
    1: "pictures the next board",
    2: "ranks moves by later value",
    3: "applies a stated strategy",
    4: "keeps what it learnt",
}


@dataclass(frozen=True)
class Level:
    level: int
    ability: str
    asked: int
    correct: int
    #: Replies that were no answer, or came too late. They count as wrong.
    faults: int
    #: The Clopper–Pearson interval for the share of correct answers.
    interval: tuple[float, float]
    #: The share to beat: that of guessing, or at level 4 the player's own before any game.
    to_beat: float
    #: The exact one-sided p-value.
    p: float
    passed: bool
    #: At level 4, the share correct half-way through the games.
    half_way: float | None = None


@dataclass(frozen=True, repr=False)
class Probes(Printed):
    game: str
    player: str
    alpha: float
    levels: tuple[Level, ...]

    @property
    def first_failed(self) -> int | None:
        """The lowest level that was not shown."""
        return next((level.level for level in self.levels if not level.passed), None)

    def to_dict(self) -> dict[str, Any]:
        extra = {"first_failed": self.first_failed, "levels": self._records()}
        return {"format": 1, "status": "exploratory", **asdict(self), **extra}

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(level) for level in self.levels]

    def _text(self) -> list[Block]:
        rows: list[list[Cell]] = [
            [
                f"{one.level} {one.ability}",
                f"{one.correct} of {one.asked}",
                numerals.span(one.interval, numerals.percent),
                numerals.percent(one.to_beat),
                numerals.p_value(one.p, self.alpha),
                one.faults,
                "shown" if one.passed else "not shown",
            ]
            for one in self.levels
        ]
        interval = f"{numerals.level(self.alpha)} interval"
        head = ["Level", "Correct", interval, "To beat", "p", "Faults", "Verdict"]
        half_way = numerals.percent(self.levels[-1].half_way or 0)
        return [
            Table(head, rows, "lrrrrrl", f"{self.player} in {self.game} (exploratory)"),
            f"Half-way through the games, level 4 stood at {half_way}.\n"
            "Not shown is not disproved: more --questions can show a weaker ability.",
        ]


def probe(
    game: str,
    agent: Any,
    *,
    opponent: Any = "search",
    questions: int = 40,
    games: int = 128,
    seed: int = 0,
    alpha: float = 0.05,
    workspace: str | PathLike[str] = ".",
) -> Probes:
    """Probe a player of a board game at the four levels of failure of Guo et al.

    The first three levels are questions in words, put to a language model only. For the fourth,
    any player meets the same traps before, half-way through and after a series of games.

    Parameters
    ----------
    game : str
        A board game, such as ``"othello6"``.
    agent, opponent : str or object
        The player to probe, and the one that it plays at level 4: any that `arena` takes.
    questions : int
        For each level; at most 500.
    games : int
        How many games it has to learn from, at level 4.
    seed : int
        Decides the positions.
    alpha : float
        For each level's one-sided test.
    workspace : path
        Where the players' files and modules are found.

    Returns
    -------
    Probes
        Each of its `levels` has `asked`, `correct`, `interval`, `p` and `passed`. `first_failed` is
        the lowest level that was not shown, or None.

    Examples
    --------
    >>> evalkit.probe("othello6", "simulated-learner(final_mistakes=0, depth=4)").levels[-1].passed
    True
    """
    if not isinstance(board := get_game(game), Board):
        raise InputError(f'Probes need a board game, such as "othello6", and not "{game}".')
    if whole(questions, "questions") > MOST_QUESTIONS:
        raise InputError(f"The limit is {MOST_QUESTIONS} questions for each level.")
    root, alpha, seed = Path(workspace), probability(alpha, "alpha"), whole(seed, "seed", 0)
    players = [named_player(one, root) for one in (agent, opponent)]
    entrants = make_entrants(players, board, root, FaultRule())
    player, other = (entrant.build(board) for entrant in entrants)
    other = apart_from(player, other, board, entrants[1].name, FaultRule())
    with global_seed(seed):
        levels = _levels(board, player, other, questions, whole(games, "games", 2), seed, alpha)
    return Probes(board.name, entrants[0].name, alpha, tuple(levels))


def _levels(
    board: Board, player: Policy, other: Policy, count: int, games: int, seed: int, alpha: float
) -> list[Level]:
    levels = []
    if isinstance(player, LanguageModel):
        for level, make in enumerate(questions.IN_WORDS, start=1):
            levels.append(_question_level(level, player, make(board, count, seed), seed, alpha))
    return [*levels, _retention_level(board, (player, other), count, games, seed, alpha)]


def _question_level(
    level: int,
    model: LanguageModel,
    asked: Sequence[questions.ProbeQuestion],
    seed: int,
    alpha: float,
) -> Level:
    def ask(question: questions.ProbeQuestion, key: int) -> int:
        try:
            return model.choose(question.text, {a: n for n, a in enumerate(question.answers)}, key)
        except TimeoutError:
            return -1

    replies = list(map(ask, asked, deal_keys(seed, "probe", level, count=len(asked)).tolist()))
    right = np.array(
        [r >= 0 and q.answers[r] in q.right for q, r in zip(asked, replies, strict=True)]
    )
    chances = [len(question.right) / len(question.answers) for question in asked]
    # The number of correct guesses has a Poisson binomial distribution.
    odds = np.ones(1)
    for chance in chances:
        odds = np.convolve(odds, [1 - chance, chance])
    p = min(float(odds[right.sum() :].sum()), 1.0)
    return _level(level, right, sum(r < 0 for r in replies), float(np.mean(chances)), p, alpha)


def _retention_level(
    board: Board, players: Sequence[Policy], count: int, games: int, seed: int, alpha: float
) -> Level:
    state, escapes = questions.traps(board, count, seed)
    keys = deal_keys(seed, "probe", 4, count=count)

    def examine() -> tuple[NDArray[np.bool_], int]:
        players[0].begin(count)
        actions = request_actions(
            players[0], View(board, state, keys, np.arange(count), False), None
        )
        return (actions >= 0) & escapes[np.arange(count), actions.clip(0)], int((actions < 0).sum())

    marks = [examine()]
    for deals in np.array_split(deal_keys(seed, "probe", "games", count=games), 2):
        play(board, players, deals, np.zeros(len(deals), np.int8), FaultRule(on_fault="random"))
        marks.append(examine())
    (before, _), (half_way, _), (after, faults) = marks
    # McNemar's exact test, on the traps where the outcome changed.
    gained, changed = int((after & ~before).sum()), int((after != before).sum())
    p = float(binomtest(gained, changed, alternative="greater").pvalue) if changed else 1.0
    return _level(4, after, faults, float(before.mean()), p, alpha, float(half_way.mean()))


def _level(
    level: int,
    right: NDArray[np.bool_],
    faults: int,
    to_beat: float,
    p: float,
    alpha: float,
    half_way: float | None = None,
) -> Level:
    asked, correct = len(right), int(right.sum())
    low, high = binomtest(correct, asked).proportion_ci(1 - alpha)
    interval = float(low), float(high)
    ability = _ABILITIES[level]
    return Level(level, ability, asked, correct, faults, interval, to_beat, p, p <= alpha, half_way)
