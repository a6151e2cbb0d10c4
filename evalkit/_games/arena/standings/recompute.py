"""Recomputing every figure of a round robin from its log alone."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from evalkit._errors import GuardError, InputError
from evalkit._games.arena.log.format import schedule
from evalkit._games.arena.log.problems import LogProblem, Problems
from evalkit._games.arena.log.reading import LogFile, TruncatedError
from evalkit._games.arena.log.validation import validate_log
from evalkit._games.arena.standings.deal_pairs import tally_log
from evalkit._games.arena.standings.estimates import standings
from evalkit._games.arena.standings.sequential import rerun_sequential_tests
from evalkit._games.arena.standings.standings import Standings
from evalkit._games.arena.standings.tournament import Tournament, tournament
from evalkit._games.rules.game import Game
from evalkit._stats.checks import probability
from evalkit._text.printing import Printed
from evalkit._tolerance import TOLERANCE, differences


@dataclass(frozen=True, kw_only=True, repr=False)
class RecomputedLog(Printed):
    """A game log's figures, and what is wrong with it."""

    path: str
    rows: int
    #: Computed from the deals that have both their games. None if the log cannot be read.
    standings: Standings | None
    problems: tuple[LogProblem, ...]
    not_checked: tuple[str, ...]
    tolerance: float
    #: What was assumed in reading someone else's log.
    assumed: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        """What ``--json`` prints: the standings, as from `arena`, and the checks."""
        return {
            "ok": self.ok,
            **(self.standings.to_dict() if self.standings else {"format": 1, "pairings": []}),
            "rows": self.rows,
            "tolerance": self.tolerance,
            "problems": [vars(each) | {"message": each.message} for each in self.problems],
            "not_checked": list(self.not_checked),
            "assumed": list(self.assumed),
        }

    def _records(self) -> Sequence[dict[str, Any]]:
        return self.standings.to_frame().to_dict("records") if self.standings else []

    def _text(self) -> list[Printed | str]:
        verdict = "no problem found" if self.ok else "FAILED"
        lines = [f"{self.path}: {verdict} in {self.rows:,} rows (tolerance {self.tolerance:g})."]
        lines += [f"[{problem.code}] {problem.message}" for problem in self.problems]
        lines += self.assumed
        lines += [f"Not checked. {what}" for what in self.not_checked]
        figures = [self.standings] if self.standings and self.standings.pairings else []
        return [*figures, "\n".join(lines)]


def recompute_log(
    path: str | PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    game: str | None = None,
    tolerance: float = TOLERANCE,
    alpha: float | None = None,
) -> RecomputedLog:
    """Rebuild a round robin's figures from its game log, and check the log.

    Every game is played again from its deal and actions; every deal must appear once from each
    seat; and in a log that `arena` wrote, every figure must be within `tolerance` of the one that
    was reported. No player is loaded.

    Someone else's log may be Parquet, CSV, JSON Lines, xlsx or PGN. `columns` maps evalkit's column
    names to its own, and `game` names its game.

    >>> columns = {"a": "first", "b": "second", "payoff_a": "reward"}
    >>> recompute_log("theirs.csv", columns=columns).ok  # doctest: +SKIP
    True
    """
    if not tolerance >= 0 or math.isinf(tolerance):
        raise InputError(f"The tolerance must be a number from 0 up, not {tolerance}.")
    problems, found, rows = Problems(), None, 0
    unchecked: list[str] = []
    assumed: list[str] = []
    try:
        log = LogFile(Path(path), columns, game)
        rows, reported = log.rows, (log.header or {}).get("reported")
        rules = _rules(log, unchecked, named=game is not None)
        alpha = probability(
            alpha if alpha is not None else (reported or {}).get("alpha", 0.05), "alpha"
        )
        found = standings([_tournament(log, rules, problems)], alpha)
        assumed += log.notes
        if log.never_negative:
            doubt = (
                f'"{log.columns["payoff_a"]}" is never negative, and b\'s payoff is taken to be '
                "minus it. If 1 is a win and 0 a loss, map it as --column score_a=NAME. If b has "
                "a column, add --column payoff_b=NAME; if b truly never won, --column payoff_b=."
            )
            # One player may well never lose, but it is far less likely that one seat never does.
            if "seat_a" in log.columns:
                assumed.append(f"Warning: {doubt}")
            else:
                problems.add("never-negative", [doubt])
        if "seat_a" not in log.columns and not log.is_pgn:
            unchecked.append("Seats: with no column seat_a, each row's a is taken to be in seat 0.")
        unchecked += filter(None, [validate_log(log, rules, problems)])
        if reported and reported["alpha"] == alpha:
            # A later release may word the notes otherwise.
            figures = found.to_dict() | {"notes": reported.get("notes")}
            differing = [*differences(reported, figures, tolerance)]
            problems.add("figure-differs", differing, list_all=True)
        else:
            unchecked.append("Reported figures: the file holds none at this level to compare with.")
        if found.exploitability or any(pairing.aivat for pairing in found.pairings):
            unchecked.append(
                "Exact values, exploitability and each game's AIVAT term: they need the "
                "policies, and are taken from the file."
            )
    except TruncatedError as error:
        problems.add("truncated", [error])
    return RecomputedLog(
        path=str(path),
        rows=rows,
        standings=found,
        problems=problems.listed(),
        not_checked=tuple(unchecked),
        tolerance=tolerance,
        assumed=tuple(assumed),
    )


def standings_from_logs(paths: Sequence[Path], *, alpha: float = 0.05) -> Standings:
    """The standings in logs that `play_round_robin` wrote.

    With one log the unit is the deal. With several, one for each training seed of the same
    players, it is the seed.
    """
    seeds: list[Tournament] = []
    for path in paths:
        seeds.append(read_tournament(LogFile(path)))
        if (seeds[-1].game, seeds[-1].tallies.keys()) != (seeds[0].game, seeds[0].tallies.keys()):
            raise InputError(f"{path} and {paths[0]} are not of the same game and players.")
    return standings(seeds, alpha)


def read_tournament(log: LogFile) -> Tournament:
    """Tally a log that evalkit wrote, and refuse it if games are missing or repeated."""
    problems = Problems()
    whole = _tournament(log, None, problems)
    for problem in problems.listed():
        raise GuardError(f"{log.path}: {problem.message}")
    return whole


def _rules(log: LogFile, unchecked: list[str], *, named: bool) -> Game | None:
    try:
        rules = log.game()
    except InputError as error:
        if named:
            raise
        unchecked.append(f"The rules: {error}")
        return None
    if rules and log.header and (version := log.header["design"]["game_version"]) != rules.version:
        unchecked.append(
            f"The rules: the log is of version {version}, and ours is {rules.version}."
        )
        return None
    if rules and not rules.zero_sum and "payoff_b" not in log.columns:
        raise InputError(
            f"{log.path}: {rules.name} needs both payoffs. Add --column payoff_b=NAME."
        )
    return rules


def _tournament(log: LogFile, rules: Game | None, problems: Problems) -> Tournament:
    if not (log.rows or log.header):
        raise InputError(f"{log.path}: there are no rows of data.")
    players, tallies = tally_log(log, problems)
    if not log.header:
        return Tournament(
            game=log.game_name,
            units=rules.units if rules else "",
            players=players,
            tallies=tallies,
            cooperative=bool(rules and rules.cooperative),
            has_random=any(player.lower() == "random" for player in players),
        )
    design = log.header["design"]
    sequential = rerun_sequential_tests(log.path, design) if "until" in design else {}
    whole, ended = tournament(log.header, tallies, sequential), sequential.items()
    planned = defaultdict(lambda: design["games"], {p: 2 * w.deals for p, w in ended if w.decision})
    counts = {pair: tallies[pair].games if pair in tallies else 0 for pair in schedule(design)}

    def describe(pair: tuple[str, str]) -> str:
        text = (
            f"{pair[0]} against {pair[1]}: {counts[pair]:,} games in whole pairs, "
            f"not {planned[pair]:,}"
        )
        if counts[pair] < planned[pair]:
            text += "; the log is truncated, or rows were removed"
        return text

    wrong = [pair for pair, count in counts.items() if count != planned[pair]]
    problems.add("missing-games", wrong, describe)
    return whole
