"""A round robin: every pair of players is played in shards, which are written to one log."""

import math
import re
import shutil
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from evalkit._errors import EvalkitError, InputError, quoted
from evalkit._games.agents.spec import PlayerSpec
from evalkit._games.agents.tabular.exact import exploitability, head_to_head
from evalkit._games.arena.log.format import PURPOSE, SCHEMA, Match, read_header, writing_log
from evalkit._games.arena.log.match import MatchLength, play_match
from evalkit._games.arena.play.aivat import aivat_values
from evalkit._games.arena.play.entrant import Entrant, LivePlayer, as_played, make_entrant
from evalkit._games.arena.standings.deal_pairs import MOST_PLAYERS
from evalkit._games.arena.standings.estimates import Pair, standings, tournament
from evalkit._games.arena.standings.sequential import MOST_GAMES, SequentialTest
from evalkit._games.arena.standings.standings import Standings
from evalkit._games.arena.standings.tally import Tally, results
from evalkit._games.rules.game import Game
from evalkit._games.rules.registry import get_game
from evalkit._games.rules.sequence_form import Floats
from evalkit._store.files import digest, replacing
from evalkit._store.locks import exclusive
from evalkit._workers import map_tasks

# The deals in a shard: when both players are tables, when one is asked for one move at a time, and
# when one is slow.
_TABLE_DEALS, _SINGLY_DEALS, _SLOW_DEALS = 1 << 16, 256, 8
# From this many games per pairing, the compiled walk saves more time than it takes to load.
_WALK_FROM = 100_000

# A Dask worker may have several threads, which would share the global generators and the adapters.
_one_shard_at_a_time = threading.Lock()


class ArenaSettings(MatchLength):
    """A plan's ``[arena]`` table."""

    #: For each pairing.
    games: int = Field(default=20_000, ge=2, le=10**10)


@dataclass(frozen=True)
class Shard:
    """All that a worker needs to play some deals of one pairing."""

    match: Match
    a: Entrant
    b: Entrant
    settings: ArenaSettings
    #: AIVAT's estimate at each final node, from `aivat_values`, where it applies.
    aivat: Floats | None
    #: Its place among the round robin's shards.
    number: int

    @property
    def tabulated(self) -> bool:
        return self.a.tabulated and self.b.tabulated


def play_round_robin(
    game: str,
    players: Sequence[PlayerSpec | LivePlayer],
    path: Path,
    *,
    seed: int,
    settings: ArenaSettings,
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
    or the lead to be smaller than `until`.
    """
    rules = get_game(game)
    _check_names([player.name for player in players])
    entrants = [make_entrant(player, rules, root, settings, settings.games) for player in players]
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
    study = study or digest(design)
    header = {"design": design, "study": study, "units": rules.units, **_exact(rules, entrants)}
    if all(map(math.isfinite, rules.payoff_range)):
        header["payoff_range"] = [float(end) for end in rules.payoff_range]
    stamps = [entrant.stamp for entrant in entrants]
    if path.exists() and not overwrite:
        _check_replaceable(path, header)
    if scheduler is None and all(entrant.tabulated for entrant in entrants):
        jobs = 1  # Their games take less time to play than to send between processes.
    # A process holds 300 MiB of libraries, which threads share.
    on_threads = jobs is None and scheduler is None and all(one.threadsafe for one in entrants)

    pairs = combinations([entrant.name for entrant in entrants], 2)
    sequential = {} if until is None else {pair: SequentialTest(design) for pair in pairs}

    def is_decided(pair: Pair) -> bool:
        return pair in sequential and sequential[pair].decision is not None

    def shards() -> Iterator[Shard]:
        return _shards(rules, entrants, design, study, settings, is_decided)

    tallies: dict[Pair, Tally] = {}
    done, total = 0, settings.games * len(entrants) * (len(entrants) - 1) // 2
    with (
        _unfinished(path, None if None in stamps else digest([study, design, stamps])) as saved,
        writing_log(path) as log,
        closing(_rows(shards, saved, jobs, scheduler, on_threads)) as played,
        ThreadPoolExecutor(1) as writer_thread,
    ):
        written = None
        for match, rows in played:
            games = results(rows)
            if test := sequential.get((match.a, match.b)):
                means = (
                    games[name].reshape(-1, 2).mean(axis=1) for name in ("payoff_a", "payoff_b")
                )
                rows = rows.slice(0, 2 * test.update(*means))
                games = results(rows)
                total -= settings.games - 2 * test.deals if test.decision else 0
            # Parquet is encoded without the interpreter's lock, while the next shard is played.
            if written:
                written.result()
            written = writer_thread.submit(log.write, rows)
            tallies.setdefault((match.a, match.b), Tally()).add_deals(games)
            done += len(rows)
            if progress:
                progress(done, total)
        found = standings([tournament(header, tallies, sequential)], alpha)
        if written:
            written.result()
        log.finish({**header, "reported": found.to_dict()})
    return found


def play_shard(shard: Shard) -> pa.Table:
    """The shard's log rows. Its players are built anew, so no other shard can affect them."""
    with _one_shard_at_a_time:
        return _play_shard(shard)


def _play_shard(shard: Shard) -> pa.Table:
    game: Any = as_played(get_game(shard.match.game), (shard.a, shard.b))
    a: Any = shard.a.build(game)
    b: Any = shard.b.build(game)
    if shard.tabulated and shard.settings.games >= _WALK_FROM:
        from evalkit._games.arena.log.walk import can_walk, walk_match

        if can_walk(game):
            return walk_match(shard.match, game, a, b, shard.aivat)
    rows, played = play_match(shard.match, game, (a, b), shard.settings)
    if shard.aivat is None:
        return rows
    values = shard.aivat[rows["seat_a"].to_numpy(), game.nodes(played.final)]
    faulty = rows["faults"].is_valid().to_numpy()
    column = SCHEMA.get_field_index("aivat_a")
    return rows.set_column(column, SCHEMA.field(column), pa.array(values, mask=faulty))


def _stopping(game: Game, settings: ArenaSettings, lead: float, alpha: float) -> dict[str, float]:
    """Validate `until`, and return the stopping rule as the log's design records it."""
    bound = float(max(map(abs, game.payoff_range)))
    if not 0 < lead < bound < math.inf:
        raise InputError(
            f"until is {lead:g}. It is the smallest lead that would matter, in {game.units} a "
            f"game: give a number above 0 and below {bound:g}, the largest payoff of {game.name}."
        )
    if settings.games > MOST_GAMES:
        raise InputError(f"With until, games can be at most {MOST_GAMES:,}.")
    return {"lead": lead, "bound": bound, "alpha": alpha}


def _check_names(names: Sequence[str]) -> None:
    if not 2 <= len(names) <= MOST_PLAYERS:
        raise InputError(f"A round robin takes 2 to {MOST_PLAYERS} players, not {len(names)}.")
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"Two players are called {quoted(twice)}. Name them apart: NAME=PLAYER.")


def _check_replaceable(path: Path, header: dict[str, Any]) -> None:
    """Refuse to overwrite `path` unless it is empty or the log of this same round robin."""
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


def _is_constant_sum(game: Game) -> bool:
    return game.as_tree().tree.constant_sum is not None


def _exact(game: Game, entrants: Sequence[Entrant]) -> dict[str, Any]:
    """Return the exact payoffs and exploitabilities of the players whose tables are known."""
    known = {e.name: e.tables for e in entrants if e.tables is not None and _is_constant_sum(game)}
    return {
        "exact": [
            [a, b, head_to_head(game, known[a], known[b])] for a, b in combinations(known, 2)
        ],
        "exploitability": {name: exploitability(game, table) for name, table in known.items()},
    }


def _shards(
    game: Game,
    entrants: Sequence[Entrant],
    design: dict[str, Any],
    study: str,
    settings: ArenaSettings,
    is_decided: Callable[[Pair], bool],
) -> Iterator[Shard]:
    deals, number = settings.games // 2, 0
    for a, b in combinations(entrants, 2):
        step = max(game.batch_size // 2, 1)
        if a.learns or b.learns:
            step = deals
        elif a.tabulated and b.tabulated:
            step = _TABLE_DEALS
        elif a.slow or b.slow:
            step = min(step, _SLOW_DEALS)
        elif a.one_at_a_time or b.one_at_a_time:
            step = min(step, _SINGLY_DEALS)
        # AIVAT is biased if a player knows the other's card, or remembers it from the same deal.
        blind = not (a.sees_hidden or b.sees_hidden or a.learns or b.learns)
        known, aivat = a.tables is not None or b.tables is not None, None
        if blind and known and _is_constant_sum(game):
            aivat = aivat_values(game.as_tree(), a.table(game), b.table(game))
        for at, first in enumerate(range(0, deals, step)):
            if is_decided((a.name, b.name)):
                break
            size = min(step, deals - first)
            match = Match(
                study, design["game"], design["seed"], PURPOSE, a.name, b.name, first, size
            )
            yield Shard(match, a, b, settings, aivat, number + at)
        number += math.ceil(deals / step)


@contextmanager
def _unfinished(path: Path, stamp: str | None) -> Iterator[Path]:
    """Lock and yield the folder in which this round robin's finished shards are saved.

    The folder is deleted once the log is complete. `stamp` identifies the design and the players'
    code; if it is None, no earlier shard is reused.
    """
    folder = path.with_name(f".{path.name}.unfinished")
    with exclusive(folder / "lock", busy=f"Another process is writing {path}. Wait for it to end."):
        for scratch in path.parent.iterdir():  # what a killed run had written of the log
            if re.fullmatch(rf"\.{re.escape(path.name)}\.\w+\.tmp", scratch.name):
                scratch.unlink()
        saved = folder / (stamp or "live")
        if stamp is None:
            shutil.rmtree(saved, ignore_errors=True)
        yield saved
    shutil.rmtree(folder, ignore_errors=True)


def _rows(
    shards: Callable[[], Iterator[Shard]],
    saved: Path,
    jobs: int | None,
    scheduler: str | None,
    on_threads: bool,
) -> Generator[tuple[Match, pa.Table], None, None]:
    """Each shard's rows in order: read back if an earlier call saved them, otherwise played.

    Workers run ahead, so they may play shards of a pairing that is then decided. Those are dropped.
    """
    have = {int(file.stem) for file in saved.glob("[0-9]*.arrow")}
    sent: deque[int] = deque()

    def missing() -> Iterator[Shard]:
        for shard in shards():
            if shard.number not in have:
                sent.append(shard.number)
                yield shard

    if len(list(islice((s for s in shards() if s.number not in have), 2))) < 2:
        jobs = 1  # Not worth starting a process for.
    play = _play_shard if on_threads else play_shard
    fresh: Any = map_tasks(play, missing(), jobs=jobs, scheduler=scheduler, on_threads=on_threads)
    with closing(fresh):
        for shard in shards():
            file = saved / f"{shard.number}.arrow"
            if shard.number in have:
                with pa.OSFile(str(file)) as source:
                    yield shard.match, pa.ipc.open_file(source).read_all()
                continue
            try:
                rows = next(fresh)
                while sent.popleft() != shard.number:
                    rows = next(fresh)
            except BrokenExecutor:
                raise EvalkitError(
                    f"A worker process died at about deal {shard.match.first:,} of "
                    f"{shard.match.a} against {shard.match.b}: a player ended it, or memory ran "
                    "out. The games before are kept. Put that right and run the command again."
                ) from None
            # Games between tables are played again in less time than they could be saved.
            if not shard.tabulated:
                with replacing(file) as scratch, pa.ipc.new_file(scratch, SCHEMA) as writer:
                    writer.write_table(rows)
            yield shard.match, rows
        deque(fresh, maxlen=0)  # Lets the workers end in good order.
