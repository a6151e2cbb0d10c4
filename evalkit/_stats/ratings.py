"""One number for each player: Bradley-Terry ratings and Nash averages, and when none will do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.special import expit, stdtrit

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

#: Elo points in a natural log of the odds.
ELO = 400 / math.log(10)
#: With this many clusters, a player's variance is half the sandwich's and half the model's.
_HALF_TRUST = 30
#: The dispersion is shrunk towards 1 by this much binomial variance: that of 20 even games.
_PRIOR_VARIANCE = 5.0


class Results(NamedTuple):
    """Games between numbered players, as columns. A row may stand for several games."""

    player: Indices
    opponent: Indices
    #: 1 where the player moved first, −1 where the opponent did, and 0 where that is unknown.
    first: Indices
    #: The player's wins, with a draw as half.
    score: Floats
    games: Floats
    #: Games in different clusters are independent. Two games of one deal share a cluster.
    cluster: Indices

    def take(self, rows: NDArray[np.bool_]) -> "Results":
        return Results._make(column[rows] for column in self)


@dataclass(frozen=True)
class Seeds:
    """The training seeds behind `Results`, where they are the unit."""

    #: Rows × 2: the number of the player's seed and of the opponent's, or −1 for a fixed player.
    of_rows: Indices
    #: The numbers of the seeds of each independent sample, such as those of one method.
    samples: Sequence[Sequence[int]]


@dataclass(frozen=True)
class Ratings:
    """Estimates in Elo points, by player, with their intervals as players × 2."""

    rating: Floats
    interval: Floats
    #: The best and the worst rank that each player may have.
    ranks: Indices
    #: What moving first is worth, and its interval. None if the games do not show it.
    advantage: tuple[float, float, float] | None


def bradley_terry(
    results: Results,
    alpha: float,
    anchor: tuple[int, float] | None = None,
    seeds: Seeds | None = None,
) -> Ratings:
    """Fit the Bradley-Terry model, with an advantage for the first mover, to connected players.

    The fit maximises Firth's (1993) penalised likelihood, which removes the leading bias of the
    plain maximum and is finite for an unbeaten player. The mean rating is 0, unless `anchor` gives
    one player's number and rating. The intervals are then those of differences from that player.
    """
    count = int(max(results.player.max(), results.opponent.max())) + 1
    cells = _cells(results)
    has_advantage = _shows_advantage(cells, count)
    if not has_advantage:
        results = results._replace(first=np.zeros_like(results.first))
        cells = _cells(results)
    strength, inverse = _firth(cells, np.zeros(count + 1))
    wins = _wins(cells, count)

    parts = []
    if seeds is not None:
        parts = _jackknife(results, seeds, strength)
    if seeds is None or (seeds.of_rows < 0).all(axis=1).any() or not is_bounded(wins):
        parts.append(_covariance(results, strength, inverse))

    # Each row of `contrast` turns the strengths into one rating, or into the advantage.
    contrast = np.eye(count + 1)
    contrast[:count, :count] -= np.eye(count)[anchor[0]] if anchor else 1 / count
    estimate = ELO * (contrast @ strength)
    estimate[:count] += anchor[1] if anchor else 0
    half = _half_widths([(((contrast @ v) * contrast).sum(axis=1), df) for v, df in parts], alpha)
    interval = np.column_stack([estimate - half, estimate + half])
    is_open = _open_ends(wins, anchor[0] if anchor else None)
    interval[:count] = np.where(is_open, [-np.inf, np.inf], interval[:count])
    low, high = interval[-1].tolist()
    advantage = (float(estimate[-1]), low, high) if has_advantage else None
    ranks = _rank_intervals(estimate[:count], parts, alpha)
    return Ratings(estimate[:count], interval[:count], ranks, advantage)


def _cells(results: Results) -> Results:
    """Merge the rows that have the same two players in the same seats."""
    size = results.opponent.max(initial=0) + 1
    codes = (results.player * size + results.opponent) * 3 + results.first + 1
    codes, cell = np.unique(codes, return_inverse=True)
    score, games = (
        np.bincount(cell, column).astype(float) for column in (results.score, results.games)
    )
    player, opponent = np.divmod(codes // 3, size)
    return Results(player, opponent, codes % 3 - 1, score, games, codes)


def _design(results: Results, count: int) -> csr_array:
    """Return the matrix that turns the strengths, and the advantage after them, into log odds."""
    rows = len(results.player)
    columns = np.column_stack([results.player, results.opponent, np.full(rows, count)])
    values = np.column_stack([np.ones(rows), -np.ones(rows), results.first])
    return csr_array((values.ravel(), columns.ravel(), np.arange(rows + 1) * 3), (rows, count + 1))


def _shows_advantage(cells: Results, count: int) -> bool:
    """Whether the first mover's advantage can be told apart from the players' strengths."""
    design = _design(cells, count)
    products = (design.T @ design).toarray()
    shared = products[:count, count]
    explained = shared @ np.linalg.solve(products[:count, :count] + 1, shared)
    return bool(products[count, count] - explained > 1e-6)


def _inverse_information(design: csr_array, variance: Floats) -> Floats:
    """Return the inverse of the Fisher information, for strengths whose mean is 0."""
    information = (design.T @ design.multiply(variance[:, None])).toarray()
    count, size = len(information) - 1, information.diagonal().mean()
    # A constant throughout pins the mean, which the likelihood leaves free.
    information[:count, :count] += size / count
    has_advantage = information[count, count] > 0
    information[count, count] += not has_advantage
    inverse = np.linalg.inv(information)
    inverse[:count, :count] -= 1 / (size * count)
    inverse[count, count] *= has_advantage
    return inverse


def _leverages(results: Results, variance: Floats, inverse: Floats) -> Floats:
    i, j, first = results.player, results.opponent, results.first
    players = inverse[i, i] + inverse[j, j] - 2 * inverse[i, j]
    seats = first * (2 * (inverse[i, -1] - inverse[j, -1]) + first * inverse[-1, -1])
    return variance * (players + seats)


def _firth(cells: Results, strength: Floats) -> tuple[Floats, Floats]:
    """Return the penalised maximum, found from `strength`, and the inverse information there."""
    design = _design(cells, len(strength) - 1)
    for _ in range(500):
        chance = expit(design @ strength)
        spread = chance * (1 - chance)
        inverse = _inverse_information(design, cells.games * spread)
        # The penalty acts as if each cell had its leverage in further games, all drawn.
        extra = _leverages(cells, cells.games * spread, inverse)
        gradient = design.T @ (cells.score + extra / 2 - (cells.games + extra) * chance)
        step = _inverse_information(design, (cells.games + extra) * spread) @ gradient
        strength = strength + step / max(1, abs(step).max())
        if abs(step).max() < 1e-12:
            break
    return strength, inverse


def _covariance(results: Results, strength: Floats, inverse: Floats) -> tuple[Floats, float]:
    """Return the strengths' covariance over clusters of games, and its degrees of freedom.

    The sandwich estimate allows for draws, shared deals and a model that is not true, but is too
    small for a player with few clusters. Such a player gets more of the model's own covariance,
    scaled by the dispersion of all the games.
    """
    count = len(strength) - 1
    design = _design(results, count)
    chance = expit(design @ strength)
    variance = results.games * chance * (1 - chance)
    leverage = _leverages(results, variance, inverse)
    residual = (results.score - results.games * chance) / np.sqrt(1 - leverage.clip(max=0.9))

    cluster = np.unique(results.cluster, return_inverse=True)[1]
    by_cluster = csr_array((np.ones(len(cluster)), (cluster, np.arange(len(cluster)))))
    scores = by_cluster @ design.multiply(residual[:, None])
    sandwich = inverse @ (scores.T @ scores).toarray() @ inverse

    low, high = np.sort([results.player, results.opponent], axis=0)
    meeting = np.unique((cluster * count + low) * count + high, return_inverse=True)[1]
    squares = (
        np.bincount(meeting, np.where(results.player == low, residual, -residual)) ** 2
    ).sum()
    # Residuals show nothing of the dispersion if there are hardly more of them than strengths.
    weight = min(variance.sum(), max(meeting.max() + 1 - count, 0) / 4)
    dispersion = (weight * squares / variance.sum() + _PRIOR_VARIANCE) / (weight + _PRIOR_VARIANCE)
    dispersion = min(dispersion, 2.0)  # Which is that of a deal's two games, if they are alike.

    # A cluster counts in full once it is as informative as one even game.
    informative = (by_cluster @ abs(design).multiply(4 * variance[:, None])).minimum(1).sum(axis=0)
    trust = informative / (informative + _HALF_TRUST)
    covariance = np.sqrt(np.outer(trust, trust)) * sandwich
    covariance += np.sqrt(np.outer(1 - trust, 1 - trust)) * dispersion * inverse
    return covariance, float(np.median(informative[:count])) + _HALF_TRUST


def _jackknife(results: Results, seeds: Seeds, strength: Floats) -> list[tuple[Floats, float]]:
    """Return each sample's part of the covariance, from leaving out one of its seeds at a time."""
    parts = []
    for sample in seeds.samples:
        kept = (results.take((seeds.of_rows != seed).all(axis=1)) for seed in sample)
        without = np.array([_firth(_cells(rest), strength)[0] for rest in kept])
        parts.append(((len(sample) - 1) * np.cov(without.T, bias=True), len(sample) - 1.0))
    return parts


def _half_widths(parts: Sequence[tuple[Floats, float]], alpha: float) -> Floats:
    """Return t intervals' half widths in Elo points, from independent parts of their variances.

    Each part comes with its degrees of freedom, which are combined as by Satterthwaite (1946).
    """
    variances = [np.maximum(variance, 1e-60) for variance, _ in parts]
    total: Floats = np.sum(variances, axis=0)
    freedom: float | Floats = parts[0][1]
    if len(parts) > 1:
        freedom = total**2 / sum(v**2 / df for v, (_, df) in zip(variances, parts, strict=True))
    return np.where(total < 1e-50, 0, ELO * stdtrit(freedom, 1 - alpha / 2) * np.sqrt(total))


def _rank_intervals(rating: Floats, parts: Sequence[tuple[Floats, float]], alpha: float) -> Indices:
    """Bound each player's rank by counting the others who are shown to be above and below it.

    One player's comparisons share alpha by Bonferroni's rule, so its interval holds its true rank
    with probability 1 − alpha or more.
    """
    count = len(rating)
    of_differences = [
        ((v.diagonal()[:, None] + v.diagonal() - 2 * v)[:count, :count], df) for v, df in parts
    ]
    is_above = rating[:, None] - rating > _half_widths(of_differences, alpha / (count - 1))
    return np.column_stack([1 + is_above.sum(axis=0), count - is_above.sum(axis=1)])


def _wins(cells: Results, count: int) -> Floats:
    wins = np.zeros((count, count))
    np.add.at(wins, (cells.player, cells.opponent), cells.score)
    np.add.at(wins, (cells.opponent, cells.player), cells.games - cells.score)
    return wins


def _open_ends(wins: Floats, anchor: int | None) -> NDArray[np.bool_]:
    """Return players × (low, high): true where the games set no limit to a rating.

    If no chain of wins or draws leads from one player to another, the second may be any amount
    better. A rating is open above if that holds for the anchor, or without one for over a quarter
    of the other players, on whom the mean depends. The lower end is the mirror image.
    """
    count, group = connected_components(csr_array(wins > 0), connection="strong")
    took = np.zeros((count, count), bool)
    took[tuple(group[players] for players in np.nonzero(wins))] = True
    no_chain = np.isinf(shortest_path(took, unweighted=True))[np.ix_(group, group)]
    if anchor is not None:
        return np.column_stack([no_chain[:, anchor], no_chain[anchor]])
    return np.column_stack([no_chain.sum(axis=1), no_chain.sum(axis=0)]) > (len(wins) - 1) / 4


def is_bounded(wins: Floats) -> bool:
    """Whether every group of players has taken something from the others (Ford 1957)."""
    return connected_components(wins > 0, connection="strong")[0] == 1


def bradley_terry_version_1(wins: Floats, alpha: float) -> tuple[Floats, Floats]:
    """Return ratings and half widths as the arena's version 1 reports them.

    `wins` is clusters × players × players. One drawn game is added to each pairing, which draws the
    ratings towards 0 when there are few games, and the intervals come from a jackknife.
    """
    wins = wins[wins.any(axis=(1, 2))]
    total = wins.sum(axis=0)
    total += 0.5 * (total + total.T > 0)
    strength = _maximum_likelihood(total, np.zeros(len(total)))
    if (n := len(wins)) < 2 or not is_bounded(wins.sum(axis=0)):
        return ELO * strength, np.full(len(total), np.inf)
    without = np.array([_maximum_likelihood(total - cluster, strength) for cluster in wins])
    error = np.sqrt((n - 1) * without.var(axis=0))
    return ELO * strength, ELO * stdtrit(n - 1, 1 - alpha / 2) * error


def _maximum_likelihood(wins: Floats, strength: Floats) -> Floats:
    """The maximum of the likelihood, by Newton's method from `strength`."""
    games = wins + wins.T
    for _ in range(200):
        chance = expit(strength[:, None] - strength)
        curvature = games * chance * (1 - chance)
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
