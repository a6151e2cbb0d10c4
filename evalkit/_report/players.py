"""Who played: each arm and each opponent of a study, in words, from its resolved plan."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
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
    #: A player's own, or those in which a trained arm differs from most others.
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
            peers = [settings[name] for name, r in recipes.items() if _maker(r) == _maker(recipe)]
            about, own = _trained(recipe), _differing(settings[arm], peers)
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


def _maker(recipe: Mapping[str, Any]) -> tuple[object, ...]:
    return recipe["algorithm"], recipe["player"], bool(recipe["own"])


def _differing(own: Mapping[str, Any], peers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the settings whose value no majority of `peers` has, with None for one that is unset.

    `own` is among the peers. An unset one is listed only if a majority sets it.
    """
    found = {}
    for key in dict.fromkeys(key for one in (own, *peers) for key in one):
        is_rare = 2 * sum(peer.get(key) == own.get(key) for peer in peers) <= len(peers)
        if is_rare and (key in own or 2 * sum(key in peer for peer in peers) > len(peers)):
            found[key] = own.get(key)
    return found


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        elif value is not None:
            yield prefix + key, value


def _written(settings: Mapping[str, Any]) -> str:
    values = {
        k: "–" if v is None else json.dumps(v, ensure_ascii=False) for k, v in settings.items()
    }
    return ", ".join(f"{key} = {value}" for key, value in values.items())
