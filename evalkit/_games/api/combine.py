"""Join a cribbage thrower and a pegger, named as the arena names players."""

from os import PathLike
from pathlib import Path
from typing import Any

from evalkit._errors import InputError
from evalkit._games.agents.cribbage.combined import PARTS, Combined, store_combined
from evalkit._games.agents.foreign import as_policy
from evalkit._games.agents.players import built_in, is_code, make_player, policy_path
from evalkit._games.agents.policy import Policy, StoredPolicy
from evalkit._games.agents.spec import LivePlayer, PlayerSpec
from evalkit._games.agents.stored import read_policy, save_policy
from evalkit._games.api.players import named_player
from evalkit._games.rules.cribbage.game import Cribbage
from evalkit._games.rules.game import Game


def combine(
    *,
    throw: Any,
    peg: Any,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    workspace: str | PathLike[str] = ".",
) -> Policy:
    """A player of ``cribbage``, from one of ``cribbage-throw`` and one of ``cribbage-pegging``.

    Parameters
    ----------
    throw, peg : str or object
        The player that throws to the crib, and the one that pegs: any that `arena` takes.
    out : path, optional
        Also write the player to this policy file, which plans and the arena can name. The parts
        must then be built-in players, policy files or checkpoints.
    overwrite : bool
        Replace `out` if it exists.
    workspace : path
        Where the parts are found, and what `out` is relative to.

    Returns
    -------
    Policy
        A player of the whole game.

    Examples
    --------
    >>> player = evalkit.combine(throw="expert", peg="random")
    >>> evalkit.arena("cribbage", {"mixed": player, "expert": "expert"}, games=200).pairings[0].b
    'expert'
    """
    root = Path(workspace)
    parts = [(named_player(throw, root), PARTS["throw"]), (named_player(peg, root), PARTS["peg"])]
    player = Combined(*(_built(part, game, root) for part, game in parts))
    if out is not None:
        path = root / out
        if path.suffix != ".safetensors":
            raise InputError(f"{path}: a policy file's name ends in .safetensors.")
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists. Choose another name, or replace it with --overwrite.")
        stored = store_combined([_as_data(part, game, root) for part, game in parts])
        save_policy(path, Cribbage(), stored)
    return player


def _built(part: PlayerSpec | LivePlayer, game: Game, root: Path) -> Policy:
    if isinstance(part, LivePlayer):
        return as_policy(part.agent, game, part.name, {})
    return make_player(part, game, root)


def _as_data(part: PlayerSpec | LivePlayer, game: Game, root: Path) -> PlayerSpec | StoredPolicy:
    if isinstance(part, LivePlayer) or is_code(part.source):
        raise InputError(
            f'"{part.name}" is code, which a policy file cannot hold. Write a function that '
            "returns evalkit.combine(throw=..., peg=...), and play that as MODULE:FUNCTION."
        )
    return part if built_in(part.source, game) else read_policy(policy_path(part, root), game)
