"""What a language model carries from one game to the next. Its weights never change.

Each kind follows the loop of the method that it is named after. The prompts are ours, and each
class says what else differs.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

Kind = Literal["none", "cel", "evotest", "evolver", "reasoning-bank"]
#: An embedding, keyed by dimension, or word counts, keyed by word.
Vector = Mapping[Any, float]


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
        turns = [f"{position}\nHere you played {move}." for position, move in self.moves]
        return "\n\n".join([*turns, f"You {ending} this game (payoff {self.payoff:g})."])


class Memory:
    """The base class of memories. By itself it remembers nothing."""

    def __init__(self, ask: Callable[[str], str], embed: Callable[[str], Vector]) -> None:
        self._ask, self._embed = ask, embed
        self._recalled: str | None = None

    def begin(self) -> None:
        """Start a new game, for which the notes will be retrieved afresh."""
        self._recalled = None

    def recall(self, position: str) -> str:
        """Return the notes to add to the prompt. They are chosen at a game's first decision."""
        if self._recalled is None:
            self._recalled = self._retrieve(position)
        return self._recalled

    def learn(self, episode: Episode) -> None:
        """Update the memory from a finished game."""

    def _retrieve(self, position: str) -> str:
        return ""

    def _similarity(self, first: str, second: str) -> float:
        """Return the cosine similarity of two texts' embeddings."""
        ours, theirs = self._embed(first), self._embed(second)
        sizes = math.hypot(*ours.values()) * math.hypot(*theirs.values())
        return sum(value * theirs.get(key, 0) for key, value in ours.items()) / (sizes or 1)


class Playbook(Memory):
    """A memory after CEL: an account of the game and a playbook, rewritten after each game.

    We found no code for CEL. Unlike it, we give the rules and do not have them induced. There is no
    look-ahead with a world model, and no fine-tuning.
    """

    _account = _playbook = ""

    def _retrieve(self, position: str) -> str:
        parts = {"How the game works": self._account, "Your playbook": self._playbook}
        return "\n\n".join(f"{title}:\n{text}" for title, text in parts.items() if text)

    def learn(self, episode: Episode) -> None:
        def revised(old: str, what: str) -> str:
            known = f"So far you wrote:\n{old}\n\n" if old else ""
            return self._ask(f"{episode}\n\n{known}Write {what}, in a few sentences.") or old

        self._account = revised(self._account, "what decides who wins this game")
        self._playbook = revised(self._playbook, "a playbook of how to choose your moves")


@dataclass
class _MemoryNode:
    guidance: str
    depth: int
    #: The game that was played with it.
    episode: Episode
    children: int = 0


class EvolvingPrompt(Memory):
    """A memory after EvoTest, in which versions of the guidance form a tree.

    An upper confidence bound picks a parent, which is rewritten in the light of its own game, and
    the child is played next. After a win, the first guidance that won is played again.

    Unlike in EvoTest, a game's score is 0, ½ or 1, only the prompt evolves, and the player's own
    model does the rewriting.
    """

    #: The defaults of the authors' code.
    _EXPLORATION, _DEPTH_DECAY = 1.0, 0.8

    def __init__(self, *tools: Any) -> None:
        super().__init__(*tools)
        self._nodes: list[_MemoryNode] = []
        self._guidance, self._depth = "", 0

    def _retrieve(self, position: str) -> str:
        return self._guidance and f"Your guidance:\n{self._guidance}"

    def learn(self, episode: Episode) -> None:
        self._nodes.append(_MemoryNode(self._guidance, self._depth, episode))
        if episode.outcome > 0:
            parent = max(self._nodes, key=lambda node: node.episode.success)
            self._guidance = parent.guidance
        else:
            parent = max(self._nodes, key=self._bound)
            known = f"Your guidance was:\n{parent.guidance}\n\n" if parent.guidance else ""
            request = f"{parent.episode}\n\n{known}Write better guidance for the next game."
            self._guidance = self._ask(request) or parent.guidance
        parent.children += 1
        self._depth = parent.depth + 1

    def _bound(self, node: _MemoryNode) -> float:
        spread = math.sqrt(math.log(max(2, len(self._nodes))) / (1 + node.children))
        return node.episode.success + self._EXPLORATION * self._DEPTH_DECAY**node.depth * spread


@dataclass
class _Principle:
    text: str
    uses: int = 0
    successes: float = 0.0

    @property
    def score(self) -> float:
        return (self.successes + 1) / (self.uses + 2)


class Principles(Memory):
    """A memory after EvolveR, in which each game is distilled into a principle.

    A principle too like an earlier one is not added. Each is scored by the games in which it was
    recalled; the best are recalled, and the worst are dropped.

    Unlike in EvolveR, recall is by score and not by a query. There is no reinforcement learning.
    """

    #: As in the authors' code.
    _SAME, _RECALLED = 0.85, 3
    _LOWEST_SCORE = 0.2

    def __init__(self, *tools: Any) -> None:
        super().__init__(*tools)
        self._principles: list[_Principle] = []

    def _retrieve(self, position: str) -> str:
        return _listed("Principles from your earlier games", [one.text for one in self._best()])

    def learn(self, episode: Episode) -> None:
        for used in self._best():
            used.uses += 1
            used.successes += episode.success
        kind = "to follow" if episode.outcome > 0 else "that warns of your mistake"
        text = self._ask(f"{episode}\n\nState one general principle {kind}, in one sentence.")
        self._principles = [one for one in self._principles if one.score >= self._LOWEST_SCORE]
        if text and all(self._similarity(text, one.text) < self._SAME for one in self._principles):
            self._principles.insert(0, _Principle(text))  # So that the newest wins a tie.

    def _best(self) -> list[_Principle]:
        return sorted(self._principles, key=lambda one: -one.score)[: self._RECALLED]


class LessonBank(Memory):
    """A memory after ReasoningBank, which keeps up to three lessons from every game.

    Lessons are never revised. A game recalls those of the earlier game that began most like it.

    Unlike in ReasoningBank, the true outcome replaces the model's own judgement of a game, and
    there are no extra tries at test time.
    """

    _MOST_LESSONS = 3

    def __init__(self, *tools: Any) -> None:
        super().__init__(*tools)
        #: Each game's first position and its lessons, newest first.
        self._games: list[tuple[str, list[str]]] = []

    def _retrieve(self, position: str) -> str:
        nearest = max(self._games, key=lambda g: self._similarity(position, g[0]), default=None)
        return _listed("Lessons from a game like this one", nearest[1] if nearest else [])

    def learn(self, episode: Episode) -> None:
        about = "why you won" if episode.outcome > 0 else "what went wrong, and how to prevent it"
        text = self._ask(
            f"{episode}\n\nWrite at most three different, general lessons on {about}. Give each "
            "on one line, as a title, a colon and a sentence or two."
        )
        lines = (re.sub(r"^\s*(\d+[.)]|[-*•]) +", "", line).strip() for line in text.splitlines())
        # A line that ends in a colon only introduces the list.
        lessons = list(dict.fromkeys(line for line in lines if line and not line.endswith(":")))
        if lessons and episode.moves:
            self._games.insert(0, (episode.moves[0][0], lessons[: self._MOST_LESSONS]))


MEMORIES: dict[Kind, type[Memory]] = {
    "none": Memory,
    "cel": Playbook,
    "evotest": EvolvingPrompt,
    "evolver": Principles,
    "reasoning-bank": LessonBank,
}


def word_counts(text: str) -> Vector:
    """Count a text's words, as a substitute for an embedding when no model is given."""
    return Counter(re.findall(r"\w+", text.casefold()))


def _listed(title: str, texts: Sequence[str]) -> str:
    return "\n- ".join([f"{title}:", *texts]) if texts else ""
