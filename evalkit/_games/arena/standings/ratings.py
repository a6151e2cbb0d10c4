"""Ratings of named players, from a round robin's tallies or from any results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from evalkit._errors import InputError, choices
from evalkit._games.arena.standings import answers, tables
from evalkit._games.arena.standings.records import Advantage, Rating
from evalkit._games.arena.standings.tournament import Tournament, over_seeds
from evalkit._stats.ratings import (
    Indices,
    Results,
    Seeds,
    bradley_terry,
    bradley_terry_version_1,
    is_bounded,
)
from evalkit._text import Message, message
from evalkit._text.printing import Block, Paragraph, Printed, listed, plain

#: A player's name, and the rating that it is to have.
Anchor = tuple[str, float]


@dataclass(frozen=True, kw_only=True, repr=False)
class RatingList(Printed):
    """Players' ratings. ``found["name"]`` is one player's."""

    ratings: tuple[Rating, ...]
    #: What moving first is worth. None unless the games show who moved first.
    advantage: Advantage | None = None
    #: The player whose rating was fixed. Without one, the mean rating is 0.
    anchor: str | None = None
    games: int = 0
    alpha: float = 0.05
    notes: tuple[Message, ...] = ()

    def __getitem__(self, player: str) -> Rating:
        return {rating.player: rating for rating in self.ratings}[player]

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints. An unbounded end is None."""
        return {"format": 1, **plain(self)}

    def to_frame(self) -> pd.DataFrame:
        """One row for each player."""
        return tables.ratings_frame(self.ratings)

    def _text(self) -> Iterator[Block]:
        yield Paragraph(f"{len(self.ratings):,} players, {self.games:,} games", heading=True)
        yield Paragraph(answers.who_leads(self.ratings))
        yield tables.ratings_table(self.ratings, {}, self.alpha, self.anchor, self.advantage)
        yield from (Paragraph(note, lead="Note:") for note in self.notes)


def parse_anchor(anchor: Any) -> Anchor | None:
    """Read ``"NAME=ELO"``, ``"NAME"`` for a rating of 0, or ``{NAME: ELO}``."""
    if anchor is None:
        return None
    given = anchor
    if isinstance(given, str):
        given = given.rsplit("=", 1) if "=" in given else (given, 0)
    elif isinstance(given, Mapping) and len(given) == 1:
        (given,) = given.items()
    try:
        name, rating = given
        if math.isfinite(rating := float(rating)):
            return str(name).strip(), rating
    except (TypeError, ValueError):
        pass
    raise InputError(f'The anchor must be one name and a rating, like "random=0", not {anchor!r}.')


def check_anchor(anchor: Anchor | None, players: Sequence[str]) -> None:
    if anchor and anchor[0] not in players:
        known = f"They are {listed(players)}."
        if len(players) <= 40:
            known = choices(anchor[0], players, "players")
        raise InputError(f'The anchor "{anchor[0]}" is not one of the players. {known}')


def rate(
    players: Sequence[str],
    results: Results,
    alpha: float,
    anchor: Anchor | None,
    seeds: Seeds | None = None,
) -> RatingList:
    """Rate `players`, who are numbered in this order in `results`, and must all be connected."""
    check_anchor(anchor, players)
    fixed = (players.index(anchor[0]), anchor[1]) if anchor else None
    fit = bradley_terry(results, alpha, fixed, seeds)
    both = np.concatenate([results.player, results.opponent])
    games = np.bincount(both, np.tile(results.games, 2))
    scores = np.bincount(both, np.concatenate([results.score, results.games - results.score]))
    # Rounded, so that players with equal results have equal ratings and ranks.
    rounded = fit.rating.round(9) + 0.0
    ratings = tuple(
        Rating(
            player=name,
            rating=float(rounded[at]),
            interval=tuple(fit.interval[at].tolist()),
            rank=1 + int((rounded > rounded[at] + 1e-6).sum()),
            rank_interval=tuple(fit.ranks[at].tolist()),
            games=round(games[at]),
            score=float(scores[at] / games[at]),
        )
        for at, name in enumerate(players)
    )
    unbounded = [each.player for each in ratings if not np.isfinite(each.interval).all()]
    return RatingList(
        ratings=ratings,
        advantage=fit.advantage and Advantage(rating=fit.advantage[0], interval=fit.advantage[1:]),
        anchor=anchor[0] if anchor else None,
        games=round(results.games.sum()),
        alpha=alpha,
        notes=(message("arena.unbounded", players=listed(unbounded)),) if unbounded else (),
    )


def connected_groups(results: Results, count: int) -> Indices:
    """Number the groups of players that are linked by games, and return each player's group."""
    met = csr_array((results.games, (results.player, results.opponent)), (count, count))
    return connected_components(met, directed=False)[1]


def rate_tournaments(seeds: Sequence[Tournament], alpha: float) -> RatingList | None:
    """Rate the entrants of a round robin, or return None if they are not all linked by games."""
    first = seeds[0]
    players = list(first.entrants)
    results, of_rows = tournament_results(seeds, players)
    if len(players) < 2 or connected_groups(results, len(players)).any():
        return None
    if first.version == 1:
        return _version_1(first if len(seeds) == 1 else over_seeds(seeds), players, alpha)
    samples: list[Sequence[int]] = [range(len(seeds))] if len(seeds) > 1 else []
    samples += [[*map(first.players.index, names)] for names in first.methods.values()]
    return rate(players, results, alpha, first.anchor, Seeds(of_rows, samples) if samples else None)


def tournament_results(
    seeds: Sequence[Tournament], players: Sequence[str]
) -> tuple[Results, Indices]:
    """Return the tallies as results among `players`, and `Seeds.of_rows` for them."""
    first = seeds[0]
    number = {seed: players.index(name) for name, own in first.entrants.items() for seed in own}
    seed_of = {seed: first.players.index(seed) for own in first.methods.values() for seed in own}
    whole = over_seeds(seeds) if len(seeds) > 1 else first
    blocks = [np.empty((0, 8))]
    for (a, b), tally in whole.tallies.items():
        clusters = tally.counted_once().clusters
        cluster, seat = np.nonzero(clusters[:, :, 1] * (number[a] != number[b]))
        trained: Any = seed_of.get(a, -1), seed_of.get(b, -1)
        if len(seeds) > 1 and not tally.is_repeated:
            trained = cluster, cluster
        columns: Any = (
            number[a],
            number[b],
            1 - 2 * seat,
            *clusters[cluster, seat].T,
            cluster,
            *trained,
        )
        blocks.append(np.column_stack(np.broadcast_arrays(*columns)))
    rows = np.vstack(blocks).T
    player, opponent, moved_first = rows[:3].astype(np.intp)
    results = Results(player, opponent, moved_first, rows[3], rows[4], rows[5].astype(np.intp))
    return results, rows[6:].T.astype(np.intp)


def _version_1(whole: Tournament, players: Sequence[str], alpha: float) -> RatingList:
    clusters = max(len(tally.clusters) for tally in whole.tallies.values())
    wins = np.zeros((clusters, len(players), len(players)))
    for pair, tally in whole.tallies.items():
        (i, j), (score, games) = map(players.index, pair), tally.clusters.sum(axis=1).T
        wins[:, i, j], wins[:, j, i] = score, games - score
    ratings, halves = (part.tolist() for part in bradley_terry_version_1(wins, alpha))
    return RatingList(
        ratings=tuple(
            Rating(player=name, rating=rating, interval=(rating - half, rating + half))
            for name, rating, half in zip(players, ratings, halves, strict=True)
        ),
        notes=() if is_bounded(wins.sum(axis=0)) else (message("arena.unbeaten"),),
    )
