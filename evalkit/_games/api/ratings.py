"""`ratings`: a rating for each player in any logs of games."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from evalkit._errors import InputError
from evalkit._games.arena.log.format import read_header
from evalkit._games.arena.log.reading import LogFile
from evalkit._games.arena.log.results import check_spelling, read_results
from evalkit._games.arena.standings.ratings import (
    Anchor,
    RatingList,
    check_anchor,
    connected_groups,
    parse_anchor,
    rate,
    rate_tournaments,
    tournament_results,
)
from evalkit._games.arena.standings.recompute import read_tournament
from evalkit._games.arena.standings.tally import Tally
from evalkit._games.arena.standings.tournament import Tournament
from evalkit._readers.files import sniff
from evalkit._stats.checks import probability
from evalkit._stats.ratings import Results
from evalkit._store.files import file_digest
from evalkit._text import Message, message
from evalkit._text.printing import listed

MOST_PLAYERS = 2_000


def ratings(
    logs: str | PathLike[str] | Sequence[str | PathLike[str]],
    *,
    anchor: str | Mapping[str, float] | None = None,
    columns: Mapping[str, str] | None = None,
    player_first: bool = False,
    alpha: float = 0.05,
    report: str | PathLike[str] | None = None,
    workspace: str | PathLike[str] = ".",
) -> RatingList:
    """Rate the players in logs of games, with intervals for their ratings and their ranks.

    Parameters
    ----------
    logs : path, or list of paths
        Each is a PGN file, a log from `arena`, or a table with a player, an opponent and a result
        in each row.
    anchor : str or dict, optional
        One player's rating, as ``"NAME=ELO"`` or ``{NAME: ELO}``. By default the mean rating is 0.
    columns : dict, optional
        The table's name for any of the columns player, opponent, result, opponent_score, seat,
        pair, draw, count and id.
    player_first : bool
        In a table that names no seats, the player moved first and the opponent second.
    alpha : float
        Intervals are at level 1 − alpha.
    report : path, optional
        A folder in which to write a page, and a figure and a table for a paper.
    workspace : path
        What the paths are relative to.

    Returns
    -------
    RatingList
        Its `ratings` run from the highest to the lowest, and ``found["name"]`` is one player's.
        Each has a `rating` in Elo points with its `interval`, and a `rank` with its
        `rank_interval`. `advantage` is what moving first is worth.

    Examples
    --------
    >>> _ = evalkit.arena("leduc", ["always-raise", "random"], games=2_000, out="games.parquet")
    >>> found = evalkit.ratings("games.parquet", anchor="random=1000")
    >>> found["random"].rating, found["always-raise"].rank_interval
    (1000.0, (1, 1))
    """
    root, alpha, fixed = Path(workspace), probability(alpha, "alpha"), parse_anchor(anchor)
    given = [logs] if isinstance(logs, str | PathLike) else list(logs)
    if not given or not all(isinstance(log, str | PathLike) for log in given):
        raise InputError("ratings takes the path of a log of games, or a list of such paths.")
    is_own = {root / log: _is_own_log(root / log) for log in given}
    notes: list[Message] = []
    originals: dict[str, Path] = {}
    for path in (root / log for log in given):
        if (content := file_digest(path)) in originals:
            notes.append(message("arena.log_copy", source=path.name, other=originals[content].name))
        originals.setdefault(content, path)
    paths = list(originals.values())
    own = {path: LogFile(path) for path in paths if is_own[path]}
    tournaments = [_competitive(log, fixed) for log in own.values()]
    headers: list[Any] = [log.header for log in own.values()]

    found = None
    is_one_study = len({header["study"] for header in headers}) == 1 and len(own) == len(paths)
    if is_one_study and len({header["design"]["seed"] for header in headers}) == len(own):
        found = rate_tournaments(tournaments, alpha)
    if found is None:
        frames = []
        played: set[tuple[object, ...]] = set()
        for (path, log), whole in zip(own.items(), tournaments, strict=True):
            # Logs of one game and seed share their deals.
            deals = f"{whole.game} {(log.header or {})['design']['seed']}"
            keys = {pair: (deals, pair, *_figures(one)) for pair, one in whole.tallies.items()}
            new = {pair: one for pair, one in whole.tallies.items() if keys[pair] not in played}
            played.update(keys.values())
            if games := sum(one.games for pair, one in whole.tallies.items() if pair not in new):
                notes.append(message("arena.log_same_pairings", source=path.name, games=games))
            frames.append(_as_frame(replace(whole, tallies=new)).assign(source=deals))
        for number, path in enumerate(path for path in paths if path not in own):
            logged = read_results(path, columns or {}, player_first=player_first)
            frames.append(logged.games.assign(games=1.0, source=f"log {number}"))
            notes += logged.notes
        found = _rate_connected(pd.concat(frames), alpha, fixed)
    elif len(own) > 1:
        notes.append(message("arena.seed_unit", seeds=len(own)))
    seeing = dict.fromkeys(name for whole in tournaments for name in whole.sees_hidden)
    notes += [message("arena.sees_hidden", player=name) for name in seeing]
    ranked = tuple(sorted(found.ratings, key=lambda each: -each.rating))
    found = replace(found, ratings=ranked, notes=(*found.notes, *notes))
    if report is not None:
        from evalkit._games.report.standalone import write_ratings

        write_ratings(found, root / report)
    return found


def _is_own_log(path: Path) -> bool:
    if sniff(path) != "parquet":
        return False
    try:
        with pq.ParquetFile(path) as file:
            return read_header(file, path) is not None
    except (pa.ArrowException, OSError):
        return False  # `read_results` says what is wrong.


def _competitive(log: LogFile, anchor: Anchor | None) -> Tournament:
    whole = read_tournament(log)
    if whole.cooperative:
        raise InputError(
            f"{log.path} is of a cooperative game, which has no winners to rate. For its teams' "
            f"scores, run: evalkit recompute {log.path}"
        )
    return replace(whole, version=2, anchor=anchor)


def _figures(tally: Tally) -> list[bytes]:
    """Return what is alike for two tallies of the very same games."""
    return [part.tobytes() for part in (tally.clusters, tally.mean, tally.totals[0])]


def _as_frame(whole: Tournament) -> pd.DataFrame:
    """Return a round robin's results by name. The seeds of a method are separate players here."""
    players = np.array(whole.players, object)
    results = tournament_results([replace(whole, methods={})], whole.players)[0]
    names = {"player": players[results.player], "opponent": players[results.opponent]}
    return pd.DataFrame(results._asdict() | names)


def _rate_connected(games: pd.DataFrame, alpha: float, anchor: Anchor | None) -> RatingList:
    """Rate the anchor's group of players, or else the largest, and name those who are left out."""
    if games.empty:
        raise InputError("The logs have no finished game between two different players.")
    names, results = _numbered(games)
    check_spelling(names)
    check_anchor(anchor, names)
    group = connected_groups(results, len(names))
    is_rated = group == (group[names.index(anchor[0])] if anchor else np.bincount(group).argmax())
    if is_rated.sum() > MOST_PLAYERS:
        raise InputError(
            f"The logs have {is_rated.sum():,} connected players, and the limit is "
            f"{MOST_PLAYERS:,}. Keep the games among those who played most."
        )
    players, results = _numbered(games[is_rated[results.player]])
    found = rate(players, results, alpha, anchor)
    notes = list(found.notes)
    if others := sorted(set(names) - set(players)):
        notes.append(message("arena.log_unconnected", players=listed(others)))
    if results.first.any() and found.advantage is None:
        notes.append(message("arena.log_no_advantage"))
    return replace(found, notes=tuple(notes))


def _numbered(games: pd.DataFrame) -> tuple[list[str], Results]:
    numbers, names = pd.factorize(pd.concat([games["player"], games["opponent"]]), sort=True)
    return list(names), Results(
        player=numbers[: len(games)],
        opponent=numbers[len(games) :],
        first=games["first"].to_numpy(np.intp),
        score=games["score"].to_numpy(np.float64),
        games=games["games"].to_numpy(np.float64),
        cluster=games.groupby(["source", "cluster"]).ngroup().to_numpy(),
    )
