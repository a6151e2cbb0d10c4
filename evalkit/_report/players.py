"""Who played: each arm and each opponent of a study, in words, from its resolved plan."""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from evalkit._analysis import wording
from evalkit._analysis.findings import Findings
from evalkit._text import Message, message, phrases


@dataclass(frozen=True)
class Player:
    name: Message
    #: What the plan and the files call it.
    key: str
    about: Message
    #: A player's own, or those in which a trained arm differs from the others.
    settings: str


def players(findings: Findings) -> list[Player]:
    """The arms, then the opponents that are not arms."""
    plan = findings.study.resolved if findings.study else {}
    agents, game = plan.get("players", {}), plan.get("game") or ""
    recipes = {arm: next(iter(tasks.values())) for arm, tasks in plan.get("recipes", {}).items()}
    settings = {arm: dict(_flat(_trained_with(recipe))) for arm, recipe in recipes.items()}
    found = []
    for arm, recipe in recipes.items():
        if recipe["player"]:
            about, own = _fixed(agents[recipe["player"]], game)
        else:
            about, own = _trained(recipe), _differing(settings[arm], settings)
        found.append(Player(wording.arm(findings, arm), arm, about, _written(own)))
    opponents = {one["settings"].get("opponent") for one in plan.get("series", {}).values()}
    in_arms = {recipe["player"] for recipe in recipes.values()}
    for name, agent in agents.items():
        is_listed = recipes.get(name, {}).get("player") == name and name not in findings.labels
        if not is_listed and (name in opponents or name not in in_arms):
            about, own = _fixed(agent, game)
            about = phrases.sentences(message("report.an_opponent"), about)
            found.append(Player(phrases.authored(name), name, about, _written(own)))
    return found


def _fixed(agent: Mapping[str, Any], game: str) -> tuple[Message, dict[str, Any]]:
    source, settings = agent["player"], dict(_flat(agent["settings"]))
    for name in (f"{game.partition('-')[0]}_{source}", source):
        if phrases.known(f"player_{name.replace('-', '_')}"):
            return phrases.term("player", name), settings
    return message("report.own_player", source=source), settings


def _trained(recipe: Mapping[str, Any]) -> Message:
    if own := recipe["own"]:
        how = own["function"] or shlex.join(own["command"])
        return message("report.own_trainer", how=how)
    name = phrases.term("algorithm", recipe["algorithm"].replace("+", "-plus"))
    if not recipe["grid"]:
        return message("report.trained", algorithm=name)
    unit = phrases.term("units", recipe["step_unit"])
    return message("report.trained_for", algorithm=name, n=f"{recipe['grid'][-1]:,}", unit=unit)


def _trained_with(recipe: Mapping[str, Any]) -> Mapping[str, Any]:
    return recipe["own"]["params"] if recipe["own"] else recipe["settings"]


def _differing(own: Mapping[str, Any], arms: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Those that another arm sets otherwise, or lacks though it has most of the same settings."""
    alike = [other for other in arms.values() if 2 * len(other.keys() & own.keys()) >= len(own)]
    return {k: v for k, v in own.items() if any(other.get(k) != v for other in alike)}


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value


def _written(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{k} = {json.dumps(v, ensure_ascii=False)}" for k, v in settings.items())
