"""A round robin: every pair of players is played in shards, which are written to one log."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from evalkit._errors import InputError, quoted
from evalkit._games.agents.players import is_code
from evalkit._games.agents.spec import LivePlayer, PlayerSpec
from evalkit._games.agents.tabular.exact import exploitability_of, payoffs_of
from evalkit._games.agents.tabular.table import TablePolicy
from evalkit._games.arena.log.format import Pair, read_header, schedule, writing_log
from evalkit._games.arena.log.match import MatchLength
from evalkit._games.arena.play.entrant import Entrant, as_played, make_entrants
from evalkit._games.arena.saved import unfinished
from evalkit._games.arena.shards import (
    Shard,
    cut_into_shards,
    off_their_tables,
    played_shards,
)
from evalkit._games.arena.standings.deal_pairs import MOST_PLAYERS
from evalkit._games.arena.standings.estimates import standings
from evalkit._games.arena.standings.ratings import Anchor, check_anchor
from evalkit._games.arena.standings.sequential import MOST_GAMES, SequentialTest
from evalkit._games.arena.standings.standings import Standings
from evalkit._games.arena.standings.tally import Tally, results
from evalkit._games.arena.standings.tournament import tournament
from evalkit._games.rules.game import Game
from evalkit._games.rules.registry import get_game
from evalkit._games.rules.single import has_chance
from evalkit._store.files import digest
from evalkit._store.generated import keep_aside

#: The version of the analysis that new round robins get.
VERSION: Literal[2] = 2

_log = logging.getLogger("evalkit")


class ArenaSettings(MatchLength):
    """A plan's ``[arena]`` table."""

    #: For each pairing.
    games: int = Field(default=20_000, ge=2, le=10**10)
    #: Of the analysis. A lock or a log that records none has version 1, which adds a drawn game to
    #: each pairing for the ratings, and counts games that repeat one another.
    version: Literal[1, 2] = 1


def play_round_robin(
    game: str,
    players: Sequence[PlayerSpec | LivePlayer],
    path: Path,
    *,
    seed: int,
    settings: ArenaSettings,
    methods: Mapping[str, Sequence[str]] | None = None,
    anchor: Anchor | None = None,
    study: str | None = None,
    root: Path = Path(),
    alpha: float = 0.05,
    until: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Standings:
    """Play every pairing into the log `path`, resuming an earlier call that was interrupted.

    The rows are labelled with `study`, or else with the digest of this design. `progress` is called
    with the games done and the games in all. A different file at `path` is replaced only with
    `overwrite`. With `until`, a pairing stops at the first deal that shows one player to be better,
    or the lead to be smaller than `until`. `methods` names the players that are each method's
    training seeds.
    """
    rules, methods = get_game(game), methods or {}
    _check_entrants(rules, [player.name for player in players], methods, anchor, until)
    entrants = _entrants(rules, players, root, settings)
    rules = as_played(rules, entrants)
    design = {
        "game": game,
        "game_version": rules.version,
        "seed": seed,
        "players": [entrant.identity for entrant in entrants],
        **settings.model_dump(mode="json"),
    }
    if until is not None:
        design["until"] = _stopping(rules, settings, until, alpha)
    if methods:
        design["methods"] = methods
    if rules.cooperative:
        design["cooperative"] = True
    study, pairs = study or digest(design), schedule(design)
    header: dict[str, Any] = {"design": design, "study": study, "units": rules.units}
    header |= _exact(rules, entrants, pairs)
    if all(map(math.isfinite, rules.payoff_range)):
        header["payoff_range"] = [float(end) for end in rules.payoff_range]
    if anchor:
        header["anchor"] = anchor
    if settings.version > 1:
        header["chance"] = has_chance(get_game(game))
    if (seeing := [one.name for one in entrants if one.sees_hidden]) and _hides(get_game(game)):
        header["sees_hidden"] = seeing
    local = [entrant.name for entrant in entrants if entrant.keeps_state]
    if local and (scheduler or (jobs or 1) > 1):
        _log.warning(
            "The games of %s are played in order in this process, as an agent may keep a memory or "
            "a random generator. If yours keeps neither, give it the option stateless=true.",
            quoted(local),
        )
    stamps = [entrant.stamp for entrant in entrants]
    earlier = _replaceable(path, header) if path.exists() and not overwrite else {}
    if scheduler is None and all(entrant.tabulated for entrant in entrants):
        jobs = 1  # Their games take less time to play than to send between processes.
    # A process holds 300 MiB of libraries, which threads share.
    on_threads = jobs is None and scheduler is None and all(one.threadsafe for one in entrants)

    sequential = {} if until is None else {pair: SequentialTest(design) for pair in pairs}

    def is_decided(pair: Pair) -> bool:
        return pair in sequential and sequential[pair].decision is not None

    def shards() -> Iterator[Shard]:
        return cut_into_shards(rules, entrants, design, study, settings, is_decided)

    tallies: dict[Pair, Tally] = {}
    histories = header.get("chance") is False
    done, total = 0, settings.games * len(pairs)
    with (
        unfinished(path, None if None in stamps else digest([study, design, stamps])) as saved,
        writing_log(path) as log,
        closing(played_shards(shards, saved, jobs, scheduler, on_threads)) as played,
        ThreadPoolExecutor(1) as writer_thread,
        _saying_what_is_lost(entrants),
    ):
        written = None
        strayed: set[str] = set()
        for match, rows in played:
            strayed.update(off_their_tables(rows))
            games = results(rows, histories=histories)
            if test := sequential.get((match.a, match.b)):
                means = (
                    games[name].reshape(-1, 2).mean(axis=1) for name in ("payoff_a", "payoff_b")
                )
                rows = rows.slice(0, 2 * test.update(*means))
                games = results(rows, histories=histories)
                total -= settings.games - 2 * test.deals if test.decision else 0
            # Parquet is encoded without the interpreter's lock, while the next shard is played.
            if written:
                written.result()
            written = writer_thread.submit(log.write, rows)
            tallies.setdefault((match.a, match.b), Tally()).add_deals(games)
            done += len(rows)
            if progress:
                progress(done, total)
        if strayed:
            _log.warning(
                "There are no exact values for %s, whose moves differed from the answers that it "
                "gave before the games. It may remember earlier games.",
                quoted(sorted(strayed)),
            )
            header |= _exact(rules, [one for one in entrants if one.name not in strayed], pairs)
        found = standings([tournament(header, tallies, sequential)], alpha)
        if written:
            written.result()
        reported = found.to_dict()
        log.finish({**header, "reported": reported})
        if earlier and study == digest(design) and _payoffs(earlier) != _payoffs(reported):
            # The players have the same names and played otherwise, as with newer weights.
            [kept] = keep_aside([path])
            _log.warning("%s held other games of these players. It is now %s.", path, kept)
    return found


@contextmanager
def _saying_what_is_lost(entrants: Sequence[Entrant]) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        if names := [one.name for one in entrants if one.is_users and one.memory is None]:
            _log.warning(
                "The games of your own agents will be played again, as the state of %s, such as a "
                "random generator, cannot be saved.",
                quoted(names),
            )
        raise


def _hides(game: Game) -> bool:
    """Whether a game may hide something from a player."""
    if (spiel := getattr(game, "spiel", None)) is None:
        return has_chance(game)
    return spiel.get_type().information.name != "PERFECT_INFORMATION"


def _stopping(game: Game, settings: ArenaSettings, lead: float, alpha: float) -> dict[str, float]:
    """Validate `until`, and return the stopping rule as the log's design records it."""
    bound = float(max(map(abs, game.payoff_range)))
    if math.isinf(bound):
        raise InputError(
            f"until needs the range of payoffs, which {game.name} does not state. Set the "
            'environment\'s metadata["payoff_range"], or drop until.'
        )
    if not 0 < lead < bound:
        raise InputError(
            f"until is {lead:g}. It is the smallest lead that would matter, in {game.units} a "
            f"game: give a number above 0 and below {bound:g}, the largest payoff of {game.name}."
        )
    if settings.games > MOST_GAMES:
        raise InputError(f"With until, games can be at most {MOST_GAMES:,}.")
    return {"lead": lead, "bound": bound, "alpha": alpha}


def _entrants(
    game: Game, players: Sequence[PlayerSpec | LivePlayer], root: Path, settings: ArenaSettings
) -> list[Entrant]:
    # A large tree slows the user's own code down, and without chance leaves AIVAT little to do.
    has_code = any(isinstance(player, LivePlayer) or is_code(player.source) for player in players)
    games = 0 if has_code and not has_chance(game) else settings.games
    return make_entrants(players, game, root, settings, games)


def _check_entrants(
    game: Game,
    names: Sequence[str],
    methods: Mapping[str, Sequence[str]],
    anchor: Anchor | None,
    until: float | None,
) -> None:
    seeds = {seed for players in methods.values() for seed in players}
    entrants = [*methods, *(name for name in names if name not in seeds)]
    if len(names) > MOST_PLAYERS or len(entrants) < (1 if game.cooperative else 2):
        count = len(names) if len(names) > MOST_PLAYERS else len(entrants)
        raise InputError(f"A round robin takes 2 to {MOST_PLAYERS} players, not {count}.")
    if game.cooperative and (anchor or until is not None):
        raise InputError(f"{game.name} is cooperative, and has no winners. Drop anchor and until.")
    if methods and until is not None:
        raise InputError("until tests deals, but a method's unit is the training seed. Drop until.")
    check_anchor(anchor, entrants)
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"Two players are called {quoted(twice)}. Name them apart: NAME=PLAYER.")


def _replaceable(path: Path, header: dict[str, Any]) -> dict[str, Any]:
    """Return the results in `path`. Refuse it unless it is empty or this same round robin's log."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'games.parquet'}.")
    try:
        with pq.ParquetFile(path) as file:
            earlier = read_header(file, path) or {}
    except pa.ArrowException:
        earlier = {}
    if path.stat().st_size and earlier.get("study") != header["study"]:
        raise InputError(
            f"{path} exists, and is not the log of this round robin. Choose another name, or "
            "replace it with --overwrite."
        )
    return earlier.get("reported", {})


def _payoffs(reported: Mapping[str, Any]) -> list[float]:
    return [pairing["payoff"] for pairing in reported["pairings"]]


def _exact(game: Game, entrants: Sequence[Entrant], pairs: Sequence[Pair]) -> dict[str, Any]:
    """Return the exact payoffs and exploitabilities of the players whose tables are known."""
    known = {
        entrant.name: TablePolicy(game, entrant.tables)
        for entrant in entrants
        if entrant.tables is not None and game.as_tree().tree.constant_sum is not None
    }
    return {
        "exact": [
            [a, b, float(payoffs_of(known[a], known[b]).mean())]
            for a, b in pairs
            if a in known and b in known
        ],
        "exploitability": {
            name: exploitability_of(policy.game, policy.tables) for name, policy in known.items()
        },
    }
