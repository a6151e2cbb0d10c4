"""The measure ``exploitability_bound``. Its raw rows are the chosen response's fresh games."""

from typing import Any

import pyarrow as pa

from evalkit._errors import InputError, choices
from evalkit._games.agents.players import load_player, player_names
from evalkit._games.measures.bound.responses import (
    RESPONSES,
    default_responses,
    has_torch,
    make_response,
)
from evalkit._games.measures.bound.search import VERSION, BoundSettings, choose
from evalkit._games.measures.bound.target import (
    Target,
    default_score,
    lower_confidence_bound,
    score_limit,
    score_units,
    scores_by_deal,
)
from evalkit._games.measures.matches import PlayedMeasure
from evalkit._games.measures.measure import Occasion
from evalkit._games.rules.game import Game

#: The default number of games, and the default against a tabular policy. The games of every
#: checkpoint are stored.
_GAMES, _TABLE_GAMES = 4_000, 400_000


class ExploitabilityBound(PlayedMeasure):
    """A lower confidence bound on exploitability.

    Neither direction counts as better, because the bound may fall only because the responses
    failed.
    """

    version = VERSION
    settings = BoundSettings
    source = "responses"
    reducing = ("alpha",)

    def units(self, game: Game) -> str:
        return score_units(game, default_score(game))

    def bounds(self, game: Game, settings: Any) -> tuple[float, float]:
        return 0.0, score_limit(game, default_score(game))

    def objection(self, game: Game, settings: BoundSettings) -> str | None:
        valid = [*RESPONSES, *player_names(game)]
        for name in settings.responses:
            if name not in valid:
                return f'There is no response "{name}". {choices(name, valid, "responses")}'
            if name in RESPONSES and (problem := RESPONSES[name].validate(game)):
                return f'The response "{name}" cannot be used: {problem}.'
        return None

    def collect(self, occasion: Occasion, settings: BoundSettings) -> pa.Table:
        game, purpose = occasion.game, f"exploit {occasion.purpose}"
        target = Target.of(
            game, occasion.policy, default_score(game), settings, occasion.seed, purpose
        )
        names = settings.responses or default_responses(target)
        if "network" in names and not has_torch():
            raise InputError(
                'The response "network" needs torch. In evalkit\'s folder, run: '
                'pip install ".[train]"'
            )
        responses = {n: make_response(n, target, lambda n: load_player(game, n)) for n in names}
        deals = (settings.games or (_TABLE_GAMES if target.is_table else _GAMES)) // 2
        choice = choose(target, responses, settings.budget, deals)
        (progress,) = (one for one in choice.tried if one.name == choice.name)
        label = f"{choice.name}, {choice.size} {progress.unit}" if choice.size else choice.name
        if progress.improving:
            label += ", still improving"
        rows = target.games(choice.player, "fresh", deals, (occasion.study, occasion.arm, label))
        return pa.concat_tables(rows).combine_chunks()

    def reduce(self, rows: pa.Table, game: Game, settings: BoundSettings) -> float:
        score = default_score(game)
        return lower_confidence_bound(
            scores_by_deal(rows, score), score_limit(game, score), settings.alpha
        )
