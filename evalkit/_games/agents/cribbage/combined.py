"""A thrower and a pegger as one player of the full game, and as one policy file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.agents.players import built_in, make_player, resolve_player
from evalkit._games.agents.policy import Policy, StoredPolicy, View
from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.agents.stored import build_policy
from evalkit._games.rules.cribbage import rules
from evalkit._games.rules.cribbage.game import Cribbage, Pegging, Throwing
from evalkit._games.rules.game import Game

KIND = "thrower-and-pegger"
#: The game that each part plays.
PARTS: dict[str, Game] = {"throw": Throwing(), "peg": Pegging()}

# A part's game is one hand, so each hand gets a slot of its own in the part's memory. Games last
# about nine hands; slots come round again after this many.
_HANDS = 48


class Combined(Policy):
    """A cribbage player made of one policy for the throw and another for the pegging.

    Each is shown a position of its own one-hand game, and so knows nothing of the score.
    """

    def __init__(self, thrower: Policy, pegger: Policy) -> None:
        if thrower.learns or pegger.learns:
            raise InputError("A player that learns between games cannot be a part of another.")
        self._parts, self._games = (thrower, pegger), 0
        self.sees_hidden = thrower.sees_hidden or pegger.sees_hidden
        self.one_at_a_time = thrower.one_at_a_time or pegger.one_at_a_time
        self.whole_games = thrower.whole_games or pegger.whole_games
        self.slow = thrower.slow or pegger.slow

    def begin(self, games: int) -> None:
        self._games = games
        for part in self._parts:
            part.begin(games * _HANDS)

    def act(self, view: View) -> NDArray[Any]:
        order, actions = [], []
        for part, rows, own, first in self._split_view(view):
            chosen = np.asarray(part.act(own))
            order.append(rows)
            actions.append(np.where(chosen < 0, chosen, first + chosen))  # below 0 is a fault
        return np.concatenate(actions)[np.argsort(np.concatenate(order))]

    def probabilities(self, view: View) -> NDArray[np.float64] | None:
        table = np.zeros((len(view), rules.N_ACTIONS))
        for part, rows, own, first in self._split_view(view):
            if (known := part.probabilities(own)) is None:
                return None
            table[rows, first : first + known.shape[1]] = known
        return table

    def _split_view(self, view: View) -> Iterator[tuple[Policy, NDArray[np.intp], View, int]]:
        """Split a batch of decisions between the thrower and the pegger.

        For each that has a move, yield the policy, its rows of the batch, its own view of them, and
        the offset of its actions in the full game.
        """
        if not isinstance(view.game, Cribbage):
            raise InputError(f'A thrower and a pegger play "cribbage", not "{view.game.name}".')
        for pegs, (part, game) in enumerate(zip(self._parts, PARTS.values(), strict=True)):
            if len(rows := np.flatnonzero((view.known[:, rules.PHASE] == rules.PEGGING) == pegs)):
                state = view.known[rows]
                state[:, rules.PEGGED :] = 0
                slots = view.slots[rows] + self._games * (state[:, rules.DEAL] % _HANDS)
                own = View(game, state, view.keys[rows], slots, part.sees_hidden)
                yield part, rows, own, pegs * rules.PLAY


def store_combined(parts: Sequence[PlayerSpec | StoredPolicy]) -> StoredPolicy:
    """Pack a thrower and a pegger, each a built-in player or a stored policy, into one."""
    config: dict[str, Any] = {}
    arrays: dict[str, NDArray[Any]] = {}
    for (role, game), part in zip(PARTS.items(), parts, strict=True):
        config[role] = {"game_version": game.version}
        if isinstance(part, StoredPolicy):
            config[role] |= {"kind": part.kind, "config": part.config}
            arrays |= {f"{role}.{name}": array for name, array in part.arrays.items()}
        else:
            spec, version = resolve_player(part, game)
            config[role] |= {"player": spec.source, "settings": spec.settings, "version": version}
    return StoredPolicy(KIND, config, arrays)


def load_combined(game: Game, stored: StoredPolicy) -> Policy:
    return Combined(*(_load_part(role, stored) for role in PARTS))


def _load_part(role: str, stored: StoredPolicy) -> Policy:
    game, part, prefix = PARTS[role], stored.config[role], f"{role}."
    if part["game_version"] != game.version:
        raise InputError(f'Its {role} is for another version of "{game.name}". Train it again.')
    if "kind" in part:
        arrays = {
            k.removeprefix(prefix): v for k, v in stored.arrays.items() if k.startswith(prefix)
        }
        return build_policy(game, StoredPolicy(part["kind"], part["config"], arrays))
    # Checked first, because a policy file must never name code to run.
    player = built_in(str(part["player"]), game)
    if player is None or player.version != part["version"]:
        raise InputError(
            f'Its {role} is version {part["version"]} of the built-in player "{part["player"]}", '
            "which this evalkit does not have. Combine the parts again."
        )
    return make_player(PlayerSpec(role, part["player"], part["settings"]), game, Path())
