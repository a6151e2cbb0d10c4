"""Policy files: safetensors, so that loading one runs none of its author's code."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from evalkit._errors import InputError
from evalkit._games.agents.policy import Policy, StoredPolicy
from evalkit._games.rules.game import Game
from evalkit._registry import Registry
from evalkit._store.files import write_atomically

FORMAT = 1

POLICY_KINDS: Registry[Callable[[Game, StoredPolicy], Policy]] = Registry(
    "policy kind",
    "policies",
    {
        "table": "evalkit._games.agents.tabular.table:load_table",
        "network": "evalkit_trainers.policy_gradient.player:load_network",
        "thrower-and-pegger": "evalkit._games.agents.cribbage.combined:load_combined",
    },
)


def build_policy(game: Game, stored: StoredPolicy) -> Policy:
    """The player that `stored` describes."""
    return POLICY_KINDS[stored.kind](game, stored)


def save_policy(path: Path, game: Game, stored: StoredPolicy) -> None:
    """Write a policy file. The same policy gives the same bytes."""
    header = {
        "format": FORMAT,
        "game": game.name,
        "game_version": game.version,
        "kind": stored.kind,
        "config": stored.config,
    }
    arrays = {name: np.asarray(array, order="C") for name, array in stored.arrays.items()}
    # One key, because safetensors writes several in a random order.
    metadata = {"evalkit": json.dumps(header, sort_keys=True, allow_nan=False)}
    write_atomically(Path(path), save(arrays, metadata))


def read_policy(path: Path, game: Game) -> StoredPolicy:
    """The content of a policy file, such as weights to start training from. No code is run.

    Parameters
    ----------
    path
        The file.
    game
        The game that it must have been saved for.

    Returns
    -------
    StoredPolicy
        Its kind, configuration and arrays.

    Examples
    --------
    >>> _ = evalkit.combine(throw="expert", peg="greedy", out="both.safetensors")
    >>> evalkit.read_policy("both.safetensors", evalkit.get_game("cribbage")).kind
    'thrower-and-pegger'
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such policy file.")
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["evalkit"])
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path} has policy format {header['format']}, and this evalkit reads up to "
                    f"{FORMAT}. Upgrade evalkit."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        name, version = header["game"], header["game_version"]
        stored = StoredPolicy(header["kind"], header["config"], arrays)
    except InputError:
        raise
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is not a policy file of evalkit's, or is damaged. Name a checkpoint that a "
            "study wrote, or load other formats in a function of your own (module:function)."
        ) from error
    if name != game.name or game.as_of(version) is None:
        raise InputError(
            f'{path} holds a policy for "{name}" (version {version}), which cannot play '
            f'"{game.name}" (version {game.version}).'
        )
    return stored


def load_policy(path: Path, game: Game) -> Policy:
    """The player in a policy file."""
    stored = read_policy(path, game)
    try:
        return build_policy(game, stored)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except KeyError as error:
        raise InputError(f'{path} is damaged: a "{stored.kind}" policy needs {error}.') from error
