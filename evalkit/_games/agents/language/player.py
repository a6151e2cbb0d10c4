"""The player ``language-model``: what it is told, and how its reply is read."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit._errors import InputError
from evalkit._games.agents.language.endpoint import Endpoint, EndpointSettings, Reply
from evalkit._games.agents.language.memory import MEMORIES, Episode, Kind, Vector, word_counts
from evalkit._games.agents.policy import ILLEGAL, BuiltInPlayer, Experience, View
from evalkit._games.rules.game import Game


class LanguageModelSettings(EndpointSettings):
    #: With "default", no temperature is sent, as OpenAI's reasoning models require.
    temperature: Annotated[float, Field(ge=0, le=2)] | Literal["default"] = 0.0
    max_tokens: int = Field(default=256, ge=1)
    #: If given, it is sent in place of `max_tokens` and of `memory_tokens`. It counts reasoning.
    max_completion_tokens: int | None = Field(default=None, ge=1)
    #: Passed to the server unchanged if it is given, for example "low".
    reasoning_effort: str = ""
    #: Whether a reply that runs out of tokens before naming a move stops the run, or counts as an
    #: illegal move.
    cut_off: Literal["stop", "illegal"] = "stop"
    #: Have the server hold the reply to a JSON schema of the legal actions.
    constrain: bool = False
    #: Added to the system message, after the rules.
    instructions: str = ""
    #: The kind of memory that the player keeps between games.
    memory: Kind = "none"
    #: The token limit for each reply that is written into the memory.
    memory_tokens: int = Field(default=200, ge=1)
    #: A model of the same server by which a memory compares texts. Without one, it counts words.
    embedding_model: str = ""


class LanguageModel(BuiltInPlayer):
    """A player that sends a language model one request for each decision with a choice.

    A reply that names no legal action is a fault.
    """

    #: The version must also change with the prompt, including the built-in games' descriptions.
    version = 2
    settings = LanguageModelSettings
    one_at_a_time = True
    slow = True
    reply_seconds = 0.0

    def __init__(self, game: Game, settings: LanguageModelSettings) -> None:
        self._game, self._settings = game, settings
        self._endpoint = Endpoint(settings)
        self._memory = MEMORIES[settings.memory](self._reflect, cache(self._embed))
        self.learns = settings.memory != "none"
        self._moves: list[tuple[str, str]] = []

    @classmethod
    def validate(cls, game: Game, settings: LanguageModelSettings) -> str | None:
        return settings.find_error()

    def act(self, view: View) -> NDArray[np.int64]:
        return np.array([self._decide(view[row : row + 1]) for row in range(len(view))])

    def begin(self, games: int) -> None:
        self._moves = []
        self._memory.begin()

    def learn(self, experience: Experience) -> None:
        self._memory.learn(Episode(self._moves, experience.outcome, experience.payoff))

    def choose(self, question: str, answers: Mapping[str, int], key: int, notes: str = "") -> int:
        """Ask the model to pick a key of `answers`, and return that key's value or `ILLEGAL`."""
        settings = self._settings
        # At temperature 0 the same position makes the same request, which the cache can answer.
        options = self._options(settings.temperature, settings.max_tokens)
        options["seed"] = key >> 33 if settings.temperature else 0
        form = "exactly one of the legal actions, and nothing else"
        if settings.constrain:
            form, options["response_format"] = 'JSON: {"action": "..."}', _schema(list(answers))
        question += f"\n\nLegal actions: {', '.join(answers)}.\nReply with {form}."
        reply = self._chat(question, notes, options, lambda said: _move(said, answers) != ILLEGAL)
        if (
            (action := _move(reply, answers)) == ILLEGAL
            and reply.cut
            and settings.cut_off == "stop"
        ):
            raise self._cut_off("max_tokens", ', or count such replies with cut_off="illegal"')
        return action

    def _decide(self, view: View) -> int:
        names = self._game.action_names
        legal = {names[at]: at for at in np.flatnonzero(view.legal[0]).tolist()}
        self.reply_seconds = 0.0
        if len(legal) == 1:
            return legal.popitem()[1]
        position = view.in_words[0]
        action = self.choose(position, legal, int(view.keys[0]), self._memory.recall(position))
        self.reply_seconds = self._endpoint.seconds
        if self.learns:
            self._moves.append((position, "an illegal move" if action < 0 else names[action]))
        return action

    def _reflect(self, request: str) -> str:
        """Ask the model for a note to keep in memory.

        A truncated note is accepted, as long as the model got past its reasoning.
        """
        settings = self._settings
        temperature = "default" if settings.temperature == "default" else 0.0
        options = self._options(temperature, settings.memory_tokens) | {"seed": 0}
        reply = self._chat(request, "", options, lambda said: bool(_note(said)))
        if reply.cut and not _note(reply):
            raise self._cut_off("memory_tokens")
        return _note(reply)

    def _embed(self, text: str) -> Vector:
        model = self._settings.embedding_model
        return dict(enumerate(self._endpoint.embed(model, text))) if model else word_counts(text)

    def _options(self, temperature: float | str, tokens: int) -> dict[str, Any]:
        limit, effort = self._settings.max_completion_tokens, self._settings.reasoning_effort
        return (
            ({} if temperature == "default" else {"temperature": temperature})
            | ({"max_completion_tokens": limit} if limit else {"max_tokens": tokens})
            | ({"reasoning_effort": effort} if effort else {})
        )

    def _cut_off(self, setting: str, otherwise: str = "") -> InputError:
        name = "max_completion_tokens" if self._settings.max_completion_tokens else setting
        return InputError(
            f'The model "{self._settings.model}" ran out of tokens before it answered. This is not '
            f"counted against it. Raise {name}, now {getattr(self._settings, name):,}{otherwise}."
        )

    def _chat(
        self, question: str, notes: str, options: dict[str, Any], usable: Callable[[Reply], bool]
    ) -> Reply:
        opening = f"You are playing the two-player game {self._game.name}. Play to win."
        parts = opening, self._game.rules_in_words, self._settings.instructions, notes
        messages = [
            {"role": "system", "content": "\n\n".join(filter(None, parts))},
            {"role": "user", "content": question},
        ]
        return self._endpoint.chat(messages, usable, **options)


def _schema(names: list[str]) -> dict[str, Any]:
    schema = {
        "type": "object",
        "properties": {"action": {"type": "string", "enum": names}},
        "required": ["action"],
        "additionalProperties": False,
    }
    return {
        "type": "json_schema",
        "json_schema": {"name": "move", "strict": True, "schema": schema},
    }


def read_action(reply: str, legal: Mapping[str, int]) -> int:
    """The action that a reply ends with, or `ILLEGAL`.

    Its last line must be the name alone, or end in ``action: NAME``. Case, punctuation and Markdown
    do not matter. A name inside a sentence is not taken: "I will not fold" is no fold.
    """
    answer = _without_reasoning(reply)
    last = next((line for line in reversed(answer.splitlines()) if _normalised(line)), "")
    named = _normalised(re.split(r"(?i)\baction[\"'*\s]*:", last)[-1])
    return next((action for name, action in legal.items() if _normalised(name) == named), ILLEGAL)


def _move(reply: Reply, legal: Mapping[str, int]) -> int:
    """Return the action that a reply names, or `ILLEGAL`.

    A truncated reply counts only if it is exactly an action's name, and no other name starts with
    it.
    """
    action = read_action(reply.text, legal)
    if not reply.cut:
        return action
    whole = _normalised(re.sub(r'^\s*{\s*"action"\s*:', "", _note(reply)))
    return action if sum(_normalised(name).startswith(whole) for name in legal) == 1 else ILLEGAL


def _note(reply: Reply) -> str:
    return _without_reasoning(reply.text).strip()


def _without_reasoning(reply: str) -> str:
    return re.sub(r"(?s)<think>.*", "", reply.rpartition("</think>")[2])


def _normalised(text: str) -> str:
    return " ".join(text.casefold().split()).removeprefix("- ").strip(" \"'`*_.,!()[]{}“”‘’。")
