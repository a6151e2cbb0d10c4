"""The player ``language-model``: what it is told, and how its reply is read."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evalkit._agents.language.endpoint import Endpoint, EndpointSettings
from evalkit._agents.policy import ILLEGAL, BuiltInPlayer, View
from evalkit._games.game import Game


class LanguageModelSettings(EndpointSettings):
    temperature: float = Field(default=0.0, ge=0, le=2)
    max_tokens: int = Field(default=256, ge=1)
    #: Have the server hold the reply to a JSON schema of the legal actions.
    constrain: bool = False
    #: Added to the system message, after the rules.
    instructions: str = ""


class LanguageModel(BuiltInPlayer):
    """Asks once for each decision that has a choice. A reply that is no legal action is a fault."""

    #: Covers the prompt too, the built-in games' words included.
    version = 1
    settings = LanguageModelSettings
    one_at_a_time = True
    slow = True

    def __init__(self, game: Game, settings: LanguageModelSettings) -> None:
        self._game, self._settings = game, settings
        self._endpoint = Endpoint(settings)

    @classmethod
    def objection(cls, game: Game, settings: LanguageModelSettings) -> str | None:
        return settings.objection()

    def act(self, view: View) -> NDArray[np.int64]:
        return np.array([self._decide(view[row : row + 1]) for row in range(len(view))])

    def briefing(self) -> str:
        """The system message: all that stays the same from move to move."""
        opening = f"You are playing the two-player game {self._game.name}. Play to win."
        parts = opening, self._game.rules_in_words, self._settings.instructions
        return "\n\n".join(filter(None, parts))

    def _decide(self, view: View) -> int:
        settings = self._settings
        legal = {self._game.action_names[at]: at for at in np.flatnonzero(view.legal[0]).tolist()}
        if len(legal) == 1:
            return legal.popitem()[1]
        options: dict[str, Any] = {
            "temperature": settings.temperature,
            "max_tokens": settings.max_tokens,
            # At temperature 0 the same position makes the same request, which the cache can answer.
            "seed": int(view.keys[0]) >> 33 if settings.temperature else 0,
        }
        form = "exactly one of the legal actions, and nothing else"
        if settings.constrain:
            form, options["response_format"] = 'JSON: {"action": "..."}', _schema(list(legal))
        question = f"{view.in_words[0]}\n\nLegal actions: {', '.join(legal)}.\nReply with {form}."
        messages = [
            {"role": "system", "content": self.briefing()},
            {"role": "user", "content": question},
        ]
        return read_action(self._endpoint.chat(messages, **options), legal)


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
    answer = re.sub(r"(?s)<think>.*", "", reply.rpartition("</think>")[2])
    last = next((line for line in reversed(answer.splitlines()) if _bare(line)), "")
    named = _bare(re.split(r"(?i)\baction[\"'*\s]*:", last)[-1])
    return next((action for name, action in legal.items() if _bare(name) == named), ILLEGAL)


def _bare(text: str) -> str:
    return " ".join(text.casefold().split()).removeprefix("- ").strip(" \"'`*_.,!()[]{}“”‘’。")
