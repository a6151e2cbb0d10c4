"""A player as a plan or the command line names it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class PlayerSpec:
    """A player's name, source and settings, as plain data for a lock or a worker."""

    #: What logs and reports call the player.
    name: str
    #: A built-in name, ``module:function``, or the path of a policy file.
    source: str
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class LivePlayer:
    """A player given as a Python object, rather than named by a `PlayerSpec`."""

    name: str
    agent: Any
