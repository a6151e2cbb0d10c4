"""What a language model carries from one game to the next. Its weights never change.

Each kind keeps the main idea of the method that it is named after. The prompts are ours, and
docs/language-models.md says what else differs.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

Kind = Literal["none", "cel", "evotest", "evolver", "reasoning-bank"]

#: Of a game's last decisions, this many are shown with their positions.
_SHOWN = 2
#: Notes put before the model at one time.
_RECALLED = 3


@dataclass(frozen=True)
class Episode:
    """A game as the model saw it, so with no hidden card."""

    #: Each position in words, and the move made.
    moves: Sequence[tuple[str, str]]
    outcome: int
    payoff: float

    @property
    def success(self) -> float:
        return (self.outcome + 1) / 2

    def __str__(self) -> str:
        ending = ("lost", "drew", "won")[self.outcome + 1]
        moves = ", ".join(move for _, move in self.moves) or "none"
        parts = [f"You {ending} the last game (payoff {self.payoff:g}). Your moves: {moves}."]
        parts += [f"{position}\nHere you played {move}." for position, move in self.moves[-_SHOWN:]]
        return "\n\n".join(parts)


class Memory:
    """Keeps nothing."""

    def __init__(self, ask: Callable[[str], str]) -> None:
        self._ask = ask

    def recall(self, position: str) -> str:
        """What to put before the model for this move."""
        return ""

    def learn(self, episode: Episode) -> None:
        """The step after a game."""


class Playbook(Memory):
    """After CEL: an account of the game and a playbook, both rewritten after each game."""

    _account = _playbook = ""

    def recall(self, position: str) -> str:
        parts = {"How the game works": self._account, "Your playbook": self._playbook}
        return "\n\n".join(f"{title}:\n{text}" for title, text in parts.items() if text)

    def learn(self, episode: Episode) -> None:
        def revised(old: str, what: str) -> str:
            known = f"So far you wrote:\n{old}\n\n" if old else ""
            return self._ask(f"{episode}\n\n{known}Write {what}, in a few sentences.") or old

        self._account = revised(self._account, "what decides who wins this game")
        self._playbook = revised(self._playbook, "a playbook of how to choose your moves")


@dataclass
class _Note:
    text: str
    #: The positions of the game that it came from.
    origin: frozenset[tuple[int, int, str]] = frozenset()
    uses: int = 0
    successes: float = 0.0

    @property
    def score(self) -> float:
        return (self.successes + 1) / (self.uses + 2)

    def credit(self, episode: Episode) -> None:
        self.uses += 1
        self.successes += episode.success


class EvolvingPrompt(Memory):
    """After EvoTest: after each game the guidance in use is rewritten into a child, and an upper
    confidence bound picks among all guidance so far. A child starts from its parent's record."""

    def __init__(self, ask: Callable[[str], str]) -> None:
        super().__init__(ask)
        self._current = _Note("")
        self._pool = [self._current]

    def recall(self, position: str) -> str:
        return self._current.text and f"Your guidance:\n{self._current.text}"

    def learn(self, episode: Episode) -> None:
        parent = self._current
        parent.credit(episode)
        known = f"Your guidance was:\n{parent.text}\n\n" if parent.text else ""
        text = self._ask(f"{episode}\n\n{known}Write better guidance for the next game.")
        rates = [note.successes / note.uses for note in self._pool]
        if text and all(text != note.text for note in self._pool):
            rates.append(parent.successes / parent.uses)
            self._pool.append(_Note(text))
        games = sum(note.uses for note in self._pool)
        bounds = [
            rate + 0.5 * math.sqrt(math.log(games + 1) / (note.uses + 1))
            for rate, note in zip(rates, self._pool, strict=True)
        ]
        self._current = self._pool[bounds.index(max(bounds))]
        # A child that is not tried at once gives way to the next.
        self._pool = [note for note in self._pool if note.uses or note is self._current]


class Principles(Memory):
    """After EvolveR: each game is distilled into a principle. Near twins are merged, each is scored
    by the games in which it was recalled, the best are recalled, and the worst are dropped."""

    def __init__(self, ask: Callable[[str], str]) -> None:
        super().__init__(ask)
        self._notes: list[_Note] = []

    def recall(self, position: str) -> str:
        return _listed("Principles from your earlier games", self._best())

    def learn(self, episode: Episode) -> None:
        for note in self._best():
            note.credit(episode)
        kind = "to follow" if episode.outcome > 0 else "that warns of your mistake"
        text = self._ask(f"{episode}\n\nState one general principle {kind}, in one sentence.")
        self._notes = [note for note in self._notes if note.score >= 0.2]
        if text and all(_overlap(_words(text), _words(note.text)) < 0.6 for note in self._notes):
            self._notes.insert(0, _Note(text))  # So that the newest wins a tie.

    def _best(self) -> list[_Note]:
        return sorted(self._notes, key=lambda note: -note.score)[:_RECALLED]


class LessonBank(Memory):
    """After ReasoningBank: a lesson from every game, won or lost, is added and never revised. For
    each move, those are recalled whose games had positions most like this one."""

    def __init__(self, ask: Callable[[str], str]) -> None:
        super().__init__(ask)
        self._notes: list[_Note] = []

    def recall(self, position: str) -> str:
        here = _places(position)
        nearest = sorted(self._notes, key=lambda note: -_overlap(here, note.origin))
        return _listed("Lessons from games like this one", nearest[:_RECALLED])

    def learn(self, episode: Episode) -> None:
        about = "why you won" if episode.outcome > 0 else "what went wrong, and how to prevent it"
        text = self._ask(f"{episode}\n\nWrite a title, and then a short lesson on {about}.")
        if text:
            places = (_places(position) for position, _ in episode.moves[-_SHOWN:])
            self._notes.insert(0, _Note(text, frozenset().union(*places)))


MEMORIES: dict[Kind, type[Memory]] = {
    "none": Memory,
    "cel": Playbook,
    "evotest": EvolvingPrompt,
    "evolver": Principles,
    "reasoning-bank": LessonBank,
}


def _listed(title: str, notes: Sequence[_Note]) -> str:
    texts = dict.fromkeys(note.text for note in notes)
    return "\n- ".join([f"{title}:", *texts]) if texts else ""


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.casefold()))


def _places(position: str) -> frozenset[tuple[int, int, str]]:
    """Each word with its line and its place in it: on a board, the pieces and their cells."""
    return frozenset(
        (row, column, word)
        for row, line in enumerate(position.splitlines())
        for column, word in enumerate(line.split())
        if word != "."
    )


def _overlap(first: frozenset[object], second: frozenset[object]) -> float:
    return len(first & second) / max(len(first | second), 1)
