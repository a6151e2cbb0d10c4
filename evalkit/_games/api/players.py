"""From what the user wrote for the players to their names and sources."""

import glob
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._games.agents.own.options import Agent
from evalkit._games.agents.players import is_named, parse_player
from evalkit._games.agents.spec import LivePlayer, PlayerSpec

Player = PlayerSpec | LivePlayer


@dataclass(frozen=True)
class Method:
    """Several agents that one method trained, each from its own seed, as one entrant of `arena`.

    Each plays every seed of the other entrants, and the training seed is the unit of analysis.

    Parameters
    ----------
    seeds
        One agent for each training seed, in any form that `arena` takes.

    Examples
    --------
    >>> cfr = evalkit.Method([f"cfr(iterations={n})" for n in (20, 30, 40)])
    >>> standings = evalkit.arena("leduc", {"cfr": cfr, "random": "random"}, games=200)
    >>> standings.unit, standings["cfr", "random"].n
    ('seed', 3)
    """

    seeds: Sequence[Any]

    def __post_init__(self) -> None:
        if not isinstance(self.seeds, list | tuple) or not self.seeds:
            raise InputError("Method takes a list of agents, one for each training seed.")


def entrants(
    agents: Sequence[Any] | Mapping[str, Any], workspace: Path
) -> tuple[list[Player], dict[str, list[str]]]:
    """Return the players, each with a name of its own, and the players of each method."""
    groups: dict[str, list[Player]] = {}
    if isinstance(agents, Mapping):
        groups = {str(name): _seeds(agent, workspace)[1] for name, agent in agents.items()}
    elif isinstance(agents, list | tuple):
        for agent in agents:
            name, seeds = _seeds(agent, workspace)
            # Only a name that the user wrote twice makes a method.
            if not (isinstance(agent, str) and is_named(agent)):
                numbered = (f"{name} ({number})" for number in range(2, len(agents) + 2))
                name = next(free for free in (name, *numbered) if free not in groups)
            groups.setdefault(name, []).extend(seeds)
    else:
        raise InputError('agents must be a list such as ["cfr", "random"], or a dict by name.')
    players: list[Player] = []
    methods = {}
    for name, seeds in groups.items():
        names = [name]
        if len(seeds) > 1:
            _check_distinct(name, seeds)
            names = methods[name] = [f"{name}#{number + 1}" for number in range(len(seeds))]
        players += [replace(seed, name=own) for seed, own in zip(seeds, names, strict=True)]
    return players, methods


def _seeds(agent: Any, workspace: Path) -> tuple[str, list[Player]]:
    """Return what an entrant is called by default, and its players."""
    if isinstance(agent, Method):
        return "method", [player for seed in agent.seeds for player in _seeds(seed, workspace)[1]]
    if isinstance(agent, str) and not _is_file(workspace / agent):
        spec, files = parse_player(agent), None
        if "*" in spec.source:
            files = [workspace / f for f in sorted(glob.glob(spec.source, root_dir=workspace))]  # noqa: PTH207
            if not files:
                raise InputError(f'No policy file matches "{spec.source}" in {workspace}.')
        elif "/" in spec.source:
            from evalkit._games.plan.checkpoints import arm_policy_files

            files = arm_policy_files(workspace, spec.source)
        if files:
            return spec.name, [replace(spec, source=str(file.resolve())) for file in files]
    player = named_player(agent, workspace)
    return player.name, [player]


def _check_distinct(name: str, seeds: Sequence[Player]) -> None:
    sources = [
        id(seed.agent) if isinstance(seed, LivePlayer) else repr((seed.source, seed.settings))
        for seed in seeds
    ]
    if len(set(sources)) < len(sources):
        raise InputError(
            f'"{name}" has the same player twice, which would count as two training seeds. Give '
            "each seed once, or give the players different names."
        )


def named_player(agent: Any, workspace: Path) -> Player:
    if isinstance(agent, PathLike):
        return PlayerSpec(Path(agent).stem, str(Path(agent).resolve()))
    if isinstance(agent, str):
        return named_spec(agent, workspace)
    if isinstance(agent, Method):
        raise InputError("A Method is an entrant of the arena. Here, give one of its seeds.")
    named = agent.agent if isinstance(agent, Agent) else agent
    return LivePlayer(getattr(named, "__name__", type(named).__name__), agent)


def named_spec(text: str, workspace: Path) -> PlayerSpec:
    spec = PlayerSpec(text, text) if _is_file(workspace / text) else parse_player(text)
    if "/" in spec.source:
        from evalkit._games.plan.checkpoints import policy_file

        if checkpoint := policy_file(workspace, spec.source):
            return replace(spec, source=str(checkpoint.resolve()))
    return spec


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # Settings can make a name longer than any path.
        return False
