"""One number for each player: Bradley-Terry ratings and Nash averages, and when none will do."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.special import expit, stdtrit

Floats = NDArray[np.float64]

#: Elo points in a natural log of the odds.
ELO = 400 / math.log(10)


def bradley_terry(wins: Floats, alpha: float) -> tuple[Floats, Floats]:
    """Ratings with mean 0, and the half widths of their intervals, in Elo points.

    `wins` is clusters × players × players: how often the row beat the column, a draw being half.
    Clusters are independent, and the intervals come from leaving out one at a time (the
    jackknife), so games may be dependent within one and the model need not be true.
    """
    wins = wins[wins.any(axis=(1, 2))]
    total = wins.sum(axis=0)
    # One drawn game for each pairing keeps an unbeaten player's rating finite.
    total += 0.5 * (total + total.T > 0)
    strength = _fit(total, np.zeros(len(total)))
    if (n := len(wins)) < 2 or not is_bounded(wins.sum(axis=0)):
        return ELO * strength, np.full(len(total), np.inf)
    without = np.array([_fit(total - cluster, strength) for cluster in wins])
    error = np.sqrt((n - 1) * without.var(axis=0))
    return ELO * strength, ELO * stdtrit(n - 1, 1 - alpha / 2) * error


def is_bounded(wins: Floats) -> bool:
    """Whether every group of players has taken something from the others (Ford 1957)."""
    return connected_components(wins > 0, connection="strong")[0] == 1


def _fit(wins: Floats, strength: Floats) -> Floats:
    """The maximum of the likelihood, by Newton's method from `strength`."""
    games = wins + wins.T
    for _ in range(200):
        chance = expit(strength[:, None] - strength)
        curvature = games * chance * (1 - chance)
        # Adding a constant throughout pins the mean, which the likelihood leaves free.
        information = np.diag(curvature.sum(axis=1)) - curvature + curvature.mean()
        step = np.linalg.solve(information, (wins - games * chance).sum(axis=1))
        strength = strength + step / max(1, abs(step).max())
        if abs(step).max() < 1e-9:
            break
    return strength - strength.mean()


def nash_mixture(lead: Floats) -> Floats:
    """The maximum-entropy equilibrium of the antisymmetric game `lead` (Balduzzi et al. 2018)."""
    players = len(lead)
    for best in range(players):
        if (np.delete(lead[best], best) > 0).all():
            return np.eye(players)[best]
    from scipy.linalg import null_space
    from scipy.optimize import linprog, minimize

    lead = lead / (abs(lead).max() or 1)
    # In some equilibrium every player has either weight or a strict deficit (Tucker 1956). That
    # one has the widest support, which is the support of the one with most entropy too.
    margins = np.block(
        [[lead, np.zeros((players, 1))], [lead - np.eye(players), np.ones((players, 1))]]
    )
    mixture = linprog(
        -np.eye(players + 1)[-1], margins, np.zeros(2 * players), [[1] * players + [0]], [1]
    ).x[:-1]
    inside = mixture > -lead @ mixture
    mixture[~inside] = 0
    free = null_space(np.vstack([lead[inside][:, inside], np.ones(inside.sum())]), rcond=1e-10)
    if free.shape[1]:
        start, outside = mixture[inside], lead[~inside][:, inside]
        slopes = np.vstack([free, -outside @ free])
        room = np.concatenate([start, -outside @ start])

        def negative_entropy(shift: Floats) -> tuple[float, Floats]:
            weights = np.maximum(start + free @ shift, 1e-15)
            return weights @ np.log(weights), np.log(weights) @ free

        shift = minimize(
            negative_entropy,
            np.zeros(free.shape[1]),
            jac=True,
            method="SLSQP",
            constraints={
                "type": "ineq",
                "fun": lambda x: room + slopes @ x,
                "jac": lambda _: slopes,
            },
            options={"ftol": 1e-14, "maxiter": 500},
        ).x
        mixture[inside] = np.maximum(start + free @ shift, 0)
    return mixture / mixture.sum()


def cycles(beats: NDArray[np.bool_]) -> list[tuple[int, ...]]:
    """The shortest cycle through each player who is in one, starting from its first member."""
    distance, previous = shortest_path(beats, unweighted=True, return_predecessors=True)
    found = set()
    for player in range(len(beats)):
        back = np.where(beats[:, player], distance[player], np.inf)
        if np.isfinite(back.min()):
            path = [int(back.argmin())]
            while path[0] != player:
                path.insert(0, int(previous[player, path[0]]))
            first = path.index(min(path))
            found.add((*path[first:], *path[:first]))
    return sorted(found)
