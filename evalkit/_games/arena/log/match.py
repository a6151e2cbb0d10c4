"""Playing a match between two players, and turning its games into log rows."""

from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator

from evalkit._errors import InputError
from evalkit._games.agents.policy import Policy, is_threadsafe
from evalkit._games.arena.log.format import Match, decode_actions, encode_actions, encode_faults
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play, replay_actions
from evalkit._games.arena.play.played import CHOICE_COUNTER, PlayedGames, StepCallback
from evalkit._games.global_generators import global_seed
from evalkit._games.rules.game import Game
from evalkit._games.rules.sequence_form import Floats
from evalkit._random import derive


class MatchLength(FaultRule):
    """How many games two players play, and what a fault counts as."""

    games: int = Field(default=2000, ge=2, le=10**10)

    @field_validator("games")
    @classmethod
    def _even(cls, games: int) -> int:
        if games % 2:
            raise ValueError(f"each deal is played from both seats, so use {games + 1}")
        return games


def play_match(
    match: Match, game: Game, players: Sequence[Policy], rule: FaultRule
) -> tuple[pa.Table, PlayedGames]:
    """The match's log rows, and the games themselves."""
    keys, seat_a = match.seating()
    seed = int(derive(keys[:1], CHOICE_COUNTER - 1)[0])
    with nullcontext() if is_threadsafe(game, *players) else global_seed(seed):
        played = play(game, players, keys, seat_a, rule)
    _check_range(game, played.payoffs)
    rows = match.rows(
        deal_key=keys,
        seat_a=seat_a,
        actions=encode_actions(game, played.actions).dictionary_encode(),
        payoff_a=played.payoffs[:, 0],
        payoff_b=played.payoffs[:, 1],
        outcome=played.outcome,
        faults=encode_faults(played.faults, len(keys)),
        seconds_a=pa.array(played.seconds[:, 0], from_pandas=True),
        seconds_b=pa.array(played.seconds[:, 1], from_pandas=True),
    )
    return rows, played


def _check_range(game: Game, payoffs: Floats) -> None:
    """Refuse a game that pays outside its range, on which forfeits and intervals rest."""
    low, high = game.payoff_range
    outside = payoffs[~np.isclose(payoffs, payoffs.clip(low, high))]
    if len(outside):
        raise InputError(
            f"A game of {game.name} paid {outside[0]:g}, outside its payoff_range of {low:g} to "
            f"{high:g}. Correct that range. A PettingZoo environment states it as "
            'metadata["payoff_range"].'
        )


def replay_rows(game: Game, rows: pa.Table, watch: StepCallback | None = None) -> PlayedGames:
    """Play log rows again: for their final states, or to `watch` every position."""
    keys, seat_a = rows["deal_key"].to_numpy(), rows["seat_a"].to_numpy()
    return replay_actions(game, keys, seat_a, decode_actions(game, rows["actions"]), watch)
