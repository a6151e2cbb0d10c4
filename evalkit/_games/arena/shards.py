"""The shards of a round robin: cutting pairings into them, and playing them."""

import json
import logging
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from evalkit._errors import EvalkitError
from evalkit._games.agents.own.files_read import files_read
from evalkit._games.agents.policy import Policy
from evalkit._games.arena.log.format import PURPOSE, SCHEMA, Match, Pair, schedule
from evalkit._games.arena.log.match import MatchLength, play_match
from evalkit._games.arena.play.aivat import aivat_values
from evalkit._games.arena.play.entrant import Entrant, as_played
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.played import PlayedGames
from evalkit._games.arena.play.twins import apart_from, twin, warmed_up
from evalkit._games.arena.saved import is_by, read_rows, with_provenance, write_rows
from evalkit._games.rules.game import Game
from evalkit._games.rules.registry import get_game
from evalkit._games.rules.sequence_form import Floats, sequence_form
from evalkit._workers import map_tasks

# The deals in a shard: when both players are tables, when one is asked for one move at a time, and
# when one is slow.
_TABLE_DEALS, _SINGLY_DEALS, _SLOW_DEALS = 1 << 16, 1024, 8
# From this many games per pairing, the compiled walk saves more time than it takes to load.
_WALK_FROM = 100_000
# The most deals that an agent plays again to show that its saved games can be kept.
_CHECKED_DEALS = 32

#: The key in the metadata of a shard's rows that `off_their_tables` reads.
_OFF_TABLE = b"off their tables"

_log = logging.getLogger("evalkit")
# A Dask worker may have several threads, which would share the global generators and the adapters.
_one_shard_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Shard:
    """All that a worker needs to play some deals of one pairing."""

    match: Match
    a: Entrant
    b: Entrant
    settings: MatchLength
    #: AIVAT's estimate at each final node, from `aivat_values`, where it applies.
    aivat: Floats | None
    #: Identifies it among the round robin's shards.
    name: str

    @property
    def tabulated(self) -> bool:
        return self.a.tabulated and self.b.tabulated

    @property
    def users(self) -> list[Entrant]:
        """Its players that are the user's own code."""
        return [entrant for entrant in (self.a, self.b) if entrant.is_users]

    @property
    def is_local(self) -> bool:
        """Whether it must be played in the main process, after the shards before it."""
        return self.a.keeps_state or self.b.keeps_state


def cut_into_shards(
    game: Game,
    entrants: Sequence[Entrant],
    design: Mapping[str, Any],
    study: str,
    settings: MatchLength,
    is_decided: Callable[[Pair], bool],
) -> Iterator[Shard]:
    deals, by_name = settings.games // 2, {entrant.name: entrant for entrant in entrants}
    for number, pair in enumerate(schedule(design)):
        a, b = (by_name[name] for name in pair)
        # AIVAT is biased if a player knows the other's card, or remembers it from the same deal.
        blind = not (a.sees_hidden or b.sees_hidden or a.learns or b.learns)
        known, aivat = a.tables is not None or b.tables is not None, None
        if blind and known and game.as_tree().tree.constant_sum is not None:
            aivat = aivat_values(game.as_tree(), a.table(game), b.table(game))
        # If seeds shared their deals, the spread between them would not show the deals' luck.
        offset = number * deals if "methods" in design else 0
        for first, size in _spans(game, a, b, deals):
            if is_decided(pair):
                break
            match = Match(
                study, design["game"], design["seed"], PURPOSE, *pair, offset + first, size
            )
            yield Shard(match, a, b, settings, aivat, f"{number}-{first}")


def _spans(game: Game, a: Entrant, b: Entrant, deals: int) -> Iterator[tuple[int, int]]:
    """Yield the first deal and the number of deals of each shard of a pairing."""
    size = largest = max(game.batch_size // 2, 1)
    if a.learns or b.learns:
        size = largest = deals
    elif a.tabulated and b.tabulated:
        size = largest = _TABLE_DEALS
    elif a.slow or b.slow:
        size = largest = min(size, _SLOW_DEALS)
    elif a.one_at_a_time or b.one_at_a_time:
        # Its speed is unknown, so its shards start small and grow.
        size, largest = _SLOW_DEALS, _SINGLY_DEALS
    first = 0
    while first < deals:
        yield first, min(size, deals - first)
        first, size = first + size, min(2 * size, largest)


class _Residents:
    """The players that keep a state, each built once so that its random stream never restarts."""

    def __init__(self) -> None:
        #: By name, and whether it is the partner in self-play.
        self._policies: dict[tuple[str, bool], Policy] = {}

    def play(self, shard: Shard) -> pa.Table:
        with _one_shard_at_a_time:
            return _play_shard(shard, self._players)

    def _players(self, shard: Shard, game: Game) -> tuple[Policy, Policy]:
        a = self._policy(shard.a, game, shard.settings)
        return a, self._policy(shard.b, game, shard.settings, a if shard.a is shard.b else None)

    def _policy(
        self, entrant: Entrant, game: Game, rule: FaultRule, partner: Policy | None = None
    ) -> Policy:
        if not entrant.keeps_state:
            return entrant.build(game)
        # A learner starts anew against each opponent.
        if (key := (entrant.name, partner is not None)) not in self._policies or entrant.learns:
            policy, rounds = entrant.build(game), 2 * entrant.alike + (partner is not None)
            if entrant.is_twin:
                policy = twin(policy, game, entrant.name, is_same=True)
            elif partner:
                policy = apart_from(partner, policy, game, entrant.name, rule)
            self._policies[key] = warmed_up(policy, game, rule, rounds)
        return self._policies[key]


def play_shard(shard: Shard) -> pa.Table:
    """The shard's log rows. Its players are built anew, so no other shard can affect them."""
    with _one_shard_at_a_time:
        return _play_shard(shard)


def _built(shard: Shard, game: Game) -> tuple[Policy, Policy]:
    return shard.a.build(game), shard.b.build(game)


def _play_shard(
    shard: Shard, players: Callable[[Shard, Game], tuple[Policy, Policy]] = _built
) -> pa.Table:
    game = as_played(get_game(shard.match.game), (shard.a, shard.b))
    if not shard.users:
        return _rows(shard, game, players(shard, game))
    with files_read() as files:
        rows = _rows(shard, game, players(shard, game))
    return with_provenance(rows, shard.users, files)


def _rows(shard: Shard, game: Any, players: Any) -> pa.Table:
    if shard.tabulated and shard.settings.games >= _WALK_FROM:
        from evalkit._games.arena.log.walk import can_walk, walk_match

        if can_walk(game):
            return walk_match(shard.match, game, players[0], players[1], shard.aivat)
    rows, played = play_match(shard.match, game, players, shard.settings)
    if names := _off_their_tables(shard, game, rows, played):
        return rows.replace_schema_metadata({_OFF_TABLE: json.dumps(names)})
    if shard.aivat is None:
        return rows
    values = shard.aivat[rows["seat_a"].to_numpy(), game.nodes(played.final)]
    faulty = rows["faults"].is_valid().to_numpy()
    column = SCHEMA.get_field_index("aivat_a")
    return rows.set_column(column, SCHEMA.field(column), pa.array(values, mask=faulty))


def _off_their_tables(shard: Shard, game: Any, rows: pa.Table, played: PlayedGames) -> list[str]:
    """Return the players who made a move, in a game with no fault, that their table never makes."""
    names, is_clean = [], rows["faults"].is_null().to_numpy()
    for who, entrant in enumerate((shard.a, shard.b)):
        if entrant.keeps_state and (table := entrant.table(game)) is not None:
            ends = game.tree.sequences[game.nodes(played.final), rows["seat_a"].to_numpy() ^ who]
            if np.any(sequence_form(game.tree).reach(table)[ends[is_clean]] == 0):
                names.append(entrant.name)
    return names


def off_their_tables(rows: pa.Table) -> list[str]:
    """Return the players whom a shard's games showed not to play by their tables."""
    return json.loads((rows.schema.metadata or {}).get(_OFF_TABLE, "[]"))


def played_shards(
    shards: Callable[[], Iterator[Shard]],
    saved: Path | None,
    jobs: int | None,
    scheduler: str | None,
    on_threads: bool,
) -> Generator[tuple[Match, pa.Table], None, None]:
    """Each shard's rows in order: read back if an earlier call saved them, otherwise played.

    Workers run ahead, so they may play shards of a pairing that is then decided. Those are dropped.
    """
    files = {file.stem: file for file in saved.glob("[0-9]*.arrow")} if saved else {}
    residents = _Residents()
    if files and not _can_resume([s for s in shards() if s.name in files], files, residents):
        _log.warning(
            "The saved games of your own agents are played again, because one of them has changed, "
            "cannot be checked for changes, or has a random generator or a memory to bring back."
        )
        for shard in shards():
            if shard.users and shard.name in files:
                files.pop(shard.name).unlink()
        residents = _Residents()
    if files:
        kept = sum(2 * shard.match.deals for shard in shards() if shard.name in files)
        _log.warning("Resuming from %s saved games. To start again, delete %s.", f"{kept:,}", saved)
    sent: deque[str] = deque()

    def remote() -> Iterator[Shard]:
        return (shard for shard in shards() if shard.name not in files and not shard.is_local)

    def sending() -> Iterator[Shard]:
        for shard in remote():
            sent.append(shard.name)
            yield shard

    if len(list(islice(remote(), 2))) < 2:
        jobs = 1  # Not worth starting a process for.
    play = _play_shard if on_threads else play_shard
    fresh: Any = map_tasks(play, sending(), jobs=jobs, scheduler=scheduler, on_threads=on_threads)
    with closing(fresh):
        for shard in shards():
            if shard.name in files:
                yield shard.match, read_rows(files[shard.name])
                continue
            rows = residents.play(shard) if shard.is_local else _receive(shard, fresh, sent)
            # Games between tables are played again in less time than they could be saved.
            if saved and not shard.tabulated:
                write_rows(saved / f"{shard.name}.arrow", rows)
            yield shard.match, rows
        deque(fresh, maxlen=0)  # Lets the workers end in good order.


def _can_resume(done: Sequence[Shard], files: Mapping[str, Path], residents: _Residents) -> bool:
    """Whether each of the user's own players is unchanged, and repeats its last saved shard."""
    done = [shard for shard in done if shard.users]
    last = {
        entrant.name: shard.name
        for shard in done
        for entrant in shard.users
        if not (shard.a.learns or shard.b.learns)
    }

    def repeats(shard: Shard) -> bool:
        saved = read_rows(files[shard.name])["actions"].to_pylist()
        if shard.a.one_at_a_time or shard.b.one_at_a_time:
            deals = min(shard.match.deals, _CHECKED_DEALS)
            shard = replace(shard, match=replace(shard.match, deals=deals))
        return residents.play(shard)["actions"].to_pylist() == saved[: 2 * shard.match.deals]

    return all(is_by(files[shard.name], shard.users) for shard in done) and all(
        repeats(shard) for shard in done if shard.name in last.values()
    )


def _receive(shard: Shard, fresh: Iterator[pa.Table], sent: deque[str]) -> pa.Table:
    """Wait for the workers' rows of `shard`, and drop those of any sent before it."""
    try:
        rows = next(fresh)
        while sent.popleft() != shard.name:
            rows = next(fresh)
    except BrokenExecutor:
        raise EvalkitError(
            f"A worker process died at about deal {shard.match.first:,} of {shard.match.a} against "
            f"{shard.match.b}: a player ended it, or memory ran out. The games before are kept. "
            "Put that right and run the command again."
        ) from None
    return rows
