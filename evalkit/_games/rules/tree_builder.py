"""Building a game's tree from its opening positions, and estimating its size beforehand."""

import random
from array import array
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.rules.game import LARGE_GAMES, NOBODY

#: The seat of a position in which chance acts.
CHANCE = -2
#: The limits of a tree: its nodes, and its nodes × actions.
MOST_NODES, MOST_CELLS = 5_000_000, 200_000_000


class Nodes(NamedTuple):
    """Every node of a game tree, as arrays.

    Nodes are numbered breadth first, so a node's children are consecutive.
    """

    #: The first node of each deal. Deals are equally likely, and may share a node.
    roots: NDArray[np.intp]

    # These arrays have one entry for each node.
    #: The parent node, or −1 for a root.
    above: NDArray[np.int32]
    #: The action that leads here, or the number of chance's outcome.
    label: NDArray[np.int32]
    #: The probability of that outcome, or 1 after a player's action.
    probability: NDArray[np.float64]
    seat: NDArray[np.int8]
    infoset: NDArray[np.intp]
    payoffs: NDArray[np.float64]
    #: Nodes × seats. A *sequence* is a seat's last decision: ``infoset * n_actions + action``, or
    #: ``n_infosets * n_actions + seat`` before its first.
    sequences: NDArray[np.intp]

    # These have one entry for each information set, sorted by `depth`.
    #: One node of the set.
    example: NDArray[np.intp]
    #: How many decisions its seat has already made.
    depth: NDArray[np.intp]
    #: Its name, from `Position.known`.
    known: list[str]


def most_nodes(n_actions: int) -> int:
    return min(MOST_NODES, MOST_CELLS // n_actions)


def too_large(name: str, n_actions: int) -> InputError:
    return InputError(
        f'"{name}" has no game tree that fits: tables and exact values take up to '
        f"{most_nodes(n_actions):,} nodes, and it has more. {LARGE_GAMES}"
    )


def seems_to_fit(deals: Sequence[Any], most: int) -> bool:
    """Whether the tree seems to have at most `most` nodes. It takes a fraction of a second, unless
    the answer is close."""
    rough = _estimate(deals, 4 * most, width=48)
    return rough <= most / 4 or (rough <= 4 * most and _estimate(deals, most, width=2000) <= most)


def _estimate(deals: Sequence[Any], enough: int, width: int) -> float:
    """Estimate a tree's size by Knuth's (1975) method, sampling `width` nodes at each depth.

    It stops as soon as the estimate exceeds `enough`.
    """
    draw, level = random.Random(0), list(dict.fromkeys(deals))
    total, scale = 0.0, 1.0
    while level and (total := total + scale * len(level)) <= enough:
        if len(level) > width:
            scale, level = scale * len(level) / width, draw.sample(level, width)
        level = [child for position in level for child in _children(position)]
    return total


def _children(position: Any) -> list[Any]:
    if position.seat == CHANCE:
        return [child for _, child in position.outcomes()]
    return [] if position.seat == NOBODY else list(position.moves().values())


def build_nodes(
    name: str, deals: Sequence[Any], n_actions: int, *, splits: bool, kept: list[Any] | None = None
) -> Nodes:
    """Build the tree below equally likely deals, appending every position to `kept` if given.

    Perfect recall requires that positions with the same `known()` follow the same decisions of the
    same seat. Positions that do not are refused, or with `splits` are put in separate information
    sets.
    """
    first = {deal: node for node, deal in enumerate(dict.fromkeys(deals))}
    # Beside each position: the two seats' sequences, with information sets numbered as found.
    waiting = deque((deal, -2, -1) for deal in first)
    above, label = array("i", [-1] * len(first)), array("i", [0] * len(first))
    probability = array("d", [1.0] * len(first))
    seats, infosets, sequences, payoffs = array("b"), array("q"), array("q"), array("d")
    found: dict[Any, tuple[int, Any]] = {}
    sets: list[tuple[int, str, int]] = []
    limit, node = most_nodes(n_actions), -1

    while waiting:
        position, zero, one = waiting.popleft()
        node, seat, infoset = node + 1, position.seat, -1
        if seat == NOBODY:
            payoffs.extend(position.payoffs())
        elif seat == CHANCE:
            chances, children = _checked_outcomes(position)
            waiting.extend([(child, zero, one) for child in children])
            above.extend([node] * len(children))
            label.extend(range(len(children)))
            probability.extend(chances)
        else:
            known, moves, own = position.known(), position.moves(), one if seat else zero
            key, recalled = (known, own) if splits else known, (own, set(moves))
            if key not in found:
                _check_decision(known, seat, moves, n_actions)
                found[key] = len(sets), recalled
                sets.append((sets[own // n_actions][0] + 1 if own >= 0 else 0, known, node))
            infoset, before = found[key]
            if before != recalled:
                raise InputError(
                    f'Two positions are known as "{known}", but differ in who moves, in the legal '
                    f'actions or in that seat\'s earlier decisions. "{name}" needs perfect recall: '
                    "have known() tell them apart."
                )
            for action, child in moves.items():
                taken = infoset * n_actions + action
                waiting.append((child, zero, taken) if seat else (child, taken, one))
            above.extend([node] * len(moves))
            label.extend(moves)
            probability.extend([1.0] * len(moves))
        if len(above) > limit:
            raise too_large(name, n_actions)
        seats.append(seat)
        infosets.append(infoset)
        sequences.extend((zero, one))
        if kept is not None:
            kept.append(position)

    seat_of, paid = np.array(seats), np.zeros((len(seats), 2))
    if not sets:
        raise InputError(f'Nobody ever has a decision to make in "{name}".')
    if len(payoffs) != 2 * (seat_of == NOBODY).sum() or not np.isfinite(payoffs).all():
        raise InputError(f'Every finished game of "{name}" must pay two finite numbers.')
    paid[seat_of == NOBODY] = np.reshape(payoffs, (-1, 2))
    order = sorted(range(len(sets)), key=sets.__getitem__)
    place = np.append(np.argsort(order), -1)
    last = np.reshape(sequences, (-1, 2))
    renumbered = place[np.maximum(last, 0) // n_actions] * n_actions + last % n_actions
    depth, known_as, example = zip(*(sets[at] for at in order), strict=True)
    return Nodes(
        roots=np.array([first[deal] for deal in deals], np.intp),
        above=np.array(above, np.int32),
        label=np.array(label, np.int32),
        probability=np.array(probability),
        seat=seat_of,
        infoset=place[np.array(infosets)],
        payoffs=paid,
        sequences=np.where(last < 0, last + 2 + len(sets) * n_actions, renumbered),
        example=np.array(example, np.intp),
        depth=np.array(depth, np.intp),
        known=list(known_as),
    )


def _checked_outcomes(position: Any) -> tuple[list[float], list[Any]]:
    outcomes = list(position.outcomes())
    chances = [chance for chance, _ in outcomes]
    if not (abs(sum(chances) - 1) <= 1e-6 and min(chances) >= 0):
        raise InputError(
            f"Chance's probabilities must be at least 0 and sum to 1. They sum to {sum(chances):g} "
            f"in the position {position}."
        )
    return chances, [child for _, child in outcomes]


def _check_decision(known: str, seat: int, moves: Any, n_actions: int) -> None:
    if seat not in (0, 1):
        raise InputError(f'In "{known}", the seat is {seat}. It must be 0, 1, −1 or −2.')
    if not moves or not 0 <= min(moves) <= max(moves) < n_actions:
        raise InputError(
            f'In "{known}", the actions are {list(moves)}. There must be at least one, and each '
            f"must be from 0 to {n_actions - 1}."
        )
