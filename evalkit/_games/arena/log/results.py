"""Who beat whom, from any table of games or PGN file."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from evalkit._errors import InputError
from evalkit._games.arena.log.reading import written_score
from evalkit._readers.files import open_table, sniff
from evalkit._readers.pgn import is_pgn, read_pgn
from evalkit._readers.roles import Roles, folded
from evalkit._readers.tables import RawTable
from evalkit._text import Message, message

_FIRST_MOVERS = ("white", "first", "first_player", "home", "home_team")
_SECOND_MOVERS = ("black", "second", "second_player", "away", "away_team")
_NAMES = {
    "player": (
        *("player", *_FIRST_MOVERS, "a", "player_a", "player1", "player_1", "p1"),
        *("agent", "agent_a", "agent1", "model_a"),
    ),
    "opponent": (
        *("opponent", *_SECOND_MOVERS, "b", "player_b", "player2"),
        *("player_2", "p2", "agent_b", "agent2", "model_b"),
    ),
    "result": (
        *("result", "outcome", "winner", "score", "score_a", "player_score", "payoff", "payoff_a"),
        *("reward", "win", "won", "home_score"),
    ),
    "opponent_score": ("opponent_score", "score_b", "payoff_b", "away_score"),
    "loser": ("loser",),
    "draw": ("draw", "drawn", "is_draw", "tie"),
    "count": ("count", "games", "n_games"),
    "id": ("game_id", "match_id", "id", "game"),
    "seat": ("seat", "seat_a", "colour", "color", "side"),
    "pair": ("pair", "pair_id", "deal", "opening"),
}
_ROLES = Roles(_NAMES, flag="--column {role}=NAME", ranked=tuple(_NAMES))
_MOST_COUNTED = 5_000_000
_WORDS = {
    **dict.fromkeys(("win", "w", "won", "wins", "victory", "true", "胜"), 1.0),
    **dict.fromkeys(("loss", "l", "lost", "lose", "loses", "defeat", "false", "负"), 0.0),
    **dict.fromkeys(
        ("draw", "d", "drew", "drawn", "tie", "tied", "t", "1⁄2", "1/2", "和", "平"), 0.5
    ),
    "tie_(bothbad)": 0.5,
    **dict.fromkeys(("", "*", "?"), np.nan),
}
_SEATS = {
    **dict.fromkeys(("first", "white", "w", "home"), 1),
    **dict.fromkeys(("second", "black", "b", "away"), -1),
    "": 0,
}


@dataclass(frozen=True)
class LoggedResults:
    #: A row for each game, with the columns player, opponent, first (as in `Results`), score and
    #: cluster, whose values are alike for games that share a deal.
    games: pd.DataFrame
    notes: list[Message]


def read_results(path: Path, columns: Mapping[str, str], *, player_first: bool) -> LoggedResults:
    """Read the games that have a result, and say what was assumed or left out."""
    notes: list[Message] = []
    if sniff(path) == "text" and is_pgn(path):
        games = _from_pgn(path)
    else:
        games = _from_table(path, columns, player_first, notes)

    def leave_out(rows: pd.Series, why: str) -> pd.DataFrame:
        if rows.any():
            notes.append(message(f"arena.log_{why}", source=path.name, games=int(rows.sum())))
        return games[~rows]

    is_unknown = (games[["player", "opponent"]] == "?").any(axis=1)
    games = leave_out(games["score"].isna() | is_unknown, "no_result")
    games = leave_out(games["player"] == games["opponent"], "self_play")
    if "course" in games:
        repeats = games.duplicated(["player", "opponent", "course", "score"])
        games = leave_out(repeats & (games["course"] != ""), "repeats")
    if "id" in games and games["id"].value_counts().max() <= 2:
        games = leave_out(_is_second_side(games), "both_sides")
    elif _is_mirrored(games):
        notes.append(message("arena.log_mirrored", source=path.name))
        games = games[games["player"] < games["opponent"]]
    if paired := int(games.duplicated("cluster", keep=False).sum()):
        notes.append(message("arena.log_pairs", source=path.name, games=paired))
    return LoggedResults(games, notes)


def _from_pgn(path: Path) -> pd.DataFrame:
    table, _ = read_pgn(path)
    games = pd.DataFrame({"player": table.labels("a"), "opponent": table.labels("b"), "first": 1})
    games["score"] = np.array([*map(written_score, table.texts("payoff_a"))], np.float64)
    games["course"] = table.texts("course")
    low, high = np.sort(games[["player", "opponent"]].to_numpy(), axis=1).T
    games["cluster"] = pd.MultiIndex.from_arrays([table.integers("deal"), low, high]).factorize()[0]
    return games


def _from_table(
    path: Path, given: Mapping[str, str], player_first: bool, notes: list[Message]
) -> pd.DataFrame:
    table = open_table(path, expect=[*(n for n in _ROLES.known if len(n) > 2), *given.values()])
    columns = _ROLES.assign(list(table.columns), given, str(path))
    if "loser" in columns and "result" in columns and "player" not in columns:
        players, opponents = table.labels(columns["result"]), table.labels(columns["loser"])
        games = pd.DataFrame({"player": players, "opponent": opponents, "first": 0, "score": 1.0})
    else:
        required = Roles(
            _NAMES,
            flag=_ROLES.flag,
            ranked=_ROLES.ranked,
            required=("player", "opponent", "result"),
            needs="Ratings need the two players of each game, and its result.",
        )
        columns = required.assign(list(table.columns), given, str(path))
        games = pd.DataFrame({role: table.labels(columns[role]) for role in ("player", "opponent")})
        games["score"] = _scores(table, columns, games, notes)
        if "player" not in given:
            _check_whose_result(table, columns, games)
        games["first"] = -int(folded(columns["opponent"]) in _FIRST_MOVERS)
        if player_first or folded(columns["player"]) in _FIRST_MOVERS:
            games["first"] = 1
        if "seat" in columns:
            games["first"] = _seats(table, columns["seat"])
            # A result such as 1-0 is the first mover's, whoever the row is about.
            texts = table.texts(columns["result"])
            is_written = np.array([written_score(text) is not None for text in texts])
            games.loc[is_written & (games["first"] < 0), "score"] = 1 - games["score"]
        elif not games["first"].any():
            notes.append(message("arena.log_no_seats", source=path.name, column=columns["player"]))
    games["cluster"] = np.arange(len(games))
    if "pair" in columns:
        shared = len(games) + table.coded(columns["pair"]).codes.astype(np.intp)
        games["cluster"] = games["cluster"].where(table.blank(columns["pair"]), shared)
    if "draw" in columns:
        marks = {"", "0", "0.0", "false", "no", "n"}
        games.loc[[folded(text) not in marks for text in table.texts(columns["draw"])], "score"] = (
            0.5
        )
    if "id" in columns:
        games["id"] = table.texts(columns["id"])
    if "count" not in columns:
        return games
    counts = table.integers(columns["count"])
    if counts.min() < 0 or counts.sum(dtype=float) > _MOST_COUNTED:
        raise InputError(
            f'{path}: the column "{columns["count"]}" must count each row\'s games, up to '
            f"{_MOST_COUNTED:,} in all. If it holds something else, give --column count="
        )
    notes.append(message("arena.log_counts", source=path.name, column=columns["count"]))
    games = games.loc[games.index.repeat(counts)].reset_index(drop=True)
    return games if "pair" in columns else games.assign(cluster=games.index)


def _check_whose_result(table: RawTable, columns: Mapping[str, str], games: pd.DataFrame) -> None:
    """Ask whose win a result such as 1 is, if the players' columns are two sides of equal rank."""
    player, opponent, result = (columns[role] for role in ("player", "opponent", "result"))
    side = folded(player).partition("_")[0]
    if folded(player) not in _FIRST_MOVERS or side in folded(result).split("_"):
        return
    if _compares_scores(columns) and table.has_numbers(result):
        return
    texts, order = table.texts(result), list(table.columns)
    names_a_player = (texts[:, None] == games[["player", "opponent"]].to_numpy()).any(axis=1)
    names_a_player &= folded(result) == "winner" or not table.has_numbers(result)
    # 1-0 is a win for the first mover, and the order of the columns must agree on who that is.
    is_in_order = order.index(player) < order.index(opponent)
    for text in sorted(set(texts[~names_a_player & games["score"].isin((0, 1)).to_numpy()])):
        is_written = written_score(text) is not None
        if not (folded(text) in (folded(player), folded(opponent)) or (is_written and is_in_order)):
            raise InputError(
                f'{table.source}: the column "{result}" has "{text}", which does not say whose '
                f'result it is. If it is that of "{player}", add --column "player={player}". If it '
                f'is that of "{opponent}", add --column "player={opponent}" --column '
                f'"opponent={player}".'
            )


def _compares_scores(columns: Mapping[str, str]) -> bool:
    is_verdict = folded(columns["result"]) in ("result", "outcome", "win", "won")
    return "opponent_score" in columns and not is_verdict


def check_spelling(names: Iterable[str]) -> None:
    """Refuse what looks like one name spelt in two ways, in different columns or different logs."""
    seen: dict[str, str] = {}
    for name in names:
        twin = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if twin != name:
            raise InputError(
                f'The logs have the player "{twin}", and also "{name}". Spell them alike or tell '
                "them apart."
            )


def _scores(
    table: RawTable, columns: Mapping[str, str], games: pd.DataFrame, notes: list[Message]
) -> NDArray[np.float64]:
    """Return the player's score in each game: 1, 0.5 or 0, or NaN if there is no result."""
    column = columns["result"]
    texts, names = table.texts(column), games[["player", "opponent"]].to_numpy()
    is_winner = texts[:, None] == names
    has_names = is_winner.any(axis=1).mean() > 0.5 and not table.has_numbers(column)
    names_winner = folded(column) == "winner" or has_names
    if table.has_numbers(column) and not (names_winner or table.may_have_words(column)):
        return _numeric_scores(table, columns, notes)
    words = _WORDS | {folded(columns["player"]): 1.0, folded(columns["opponent"]): 0.0}
    words |= {} if names_winner else {"1": 1.0, "0.5": 0.5, "0": 0.0}
    known = {text: words.get(folded(text), written_score(text)) for text in set(texts)}
    scores = [known[text] for text in texts]
    for row in np.flatnonzero(is_winner.any(axis=1)).tolist() if names_winner else ():
        scores[row] = float(is_winner[row, 0])
    if None in scores:
        row = scores.index(None)
        raise InputError(
            f'{table.where(row)}: the column "{column}" has "{texts[row]}", which is no result. '
            "Write win, draw or loss; 1-0, 1/2-1/2 or 0-1; the winner's name; or, unless the "
            'column is called "winner", 1, 0.5 or 0.'
        )
    return np.array(scores, np.float64)


def _numeric_scores(
    table: RawTable, columns: Mapping[str, str], notes: list[Message]
) -> NDArray[np.float64]:
    column, source = columns["result"], Path(table.source).name
    values = table.numbers(column)
    if _compares_scores(columns):
        return (np.sign(values - table.numbers(columns["opponent_score"])) + 1) / 2
    # In evalkit's own logs an outcome of 0 is a draw, even if nobody lost.
    if (values < 0).any() or (folded(column) == "outcome" and "opponent_score" in columns):
        notes.append(message("arena.log_payoffs", source=source, column=column))
        return (np.sign(values) + 1) / 2
    if len(odd := np.flatnonzero(~np.isin(values, (0, 0.5, 1)) & ~np.isnan(values))):
        raise InputError(
            f'{table.where(odd[0])}: the column "{column}" has {values[odd[0]]:g}, which does not '
            "say who won. Write 1, 0.5 or 0, or win, draw or loss. If the higher of two scores "
            "wins, add --column opponent_score=NAME."
        )
    notes.append(message("arena.log_scores", source=source, column=column))
    return values


def _seats(table: RawTable, column: str) -> NDArray[np.intp]:
    """Return 1 where the player moved first, −1 where it did not, and 0 where that is blank."""
    texts = [folded(text).removesuffix(".0") for text in table.texts(column)]
    seats = _SEATS | ({"1": 1, "2": -1} if "2" in texts else {"0": 1, "1": -1})
    for row, text in enumerate(texts):
        if text not in seats:
            raise InputError(
                f'{table.where(row)}: the column "{column}" has "{text}", which is no seat. Write '
                "first or second, white or black, or 0 or 1; or ignore it with --column seat="
            )
    return np.array([seats[text] for text in texts])


def _is_second_side(games: pd.DataFrame) -> pd.Series:
    """Mark the rows that give an earlier row's game, by its id, from the opponent's side."""
    swapped = games["player"] > games["opponent"]
    one_side = games[["id"]].assign(
        player=games["player"].where(~swapped, games["opponent"]),
        opponent=games["opponent"].where(~swapped, games["player"]),
        first=games["first"].where(~swapped, -games["first"]),
        score=games["score"].where(~swapped, 1 - games["score"]),
    )
    return one_side.duplicated() & ~one_side.assign(swapped=swapped).duplicated()


def _is_mirrored(games: pd.DataFrame) -> bool:
    """Whether each game seems to be listed twice, once from either side.

    The few games of one pairing may mirror one another by chance, so this takes ten or more.
    """
    if len(games) < 20:
        return False
    own = games[["player", "opponent", "first", "score"]]
    other = own.assign(
        player=own["opponent"], opponent=own["player"], first=-own["first"], score=1 - own["score"]
    )
    return bool(own.value_counts().to_dict() == other.value_counts().to_dict())
