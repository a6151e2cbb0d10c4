import pytest

from evalkit import Occasion, get_game, load_player
from evalkit._games.measures.measure import MEASURES

GAME = get_game("gin-rummy")


def games_of(player, opponent):
    occasion = Occasion(
        game=GAME,
        policy=load_player(GAME, player),
        seed=0,
        purpose="score",
        step=0,
        arm="arm",
        study="",
        player=lambda name: load_player(GAME, opponent),
    )
    measure = MEASURES["win_rate"]()
    return measure.collect(occasion, measure.settings(opponent="other"))


def by_game(name, rows):
    return MEASURES[name]().by_game(rows, GAME)


def test_the_measures_agree_with_the_logged_payoffs():
    rows = games_of("expert", "expert")
    payoff, points = rows["payoff_a"].to_numpy(), by_game("deadwood", rows)
    gins, knocks = by_game("gin_rate", rows) == 1, by_game("knock_rate", rows) == 1
    assert (gins == (payoff == 1)).all()
    assert (knocks == (abs(payoff - 0.2) < 1e-6)).all()
    assert points[payoff <= 0] == pytest.approx(-100 * payoff[payoff <= 0])
    assert set(points[gins]) == {0}
    assert set(points[knocks]) == set(range(1, 11))


def test_the_expert_beats_random_play_as_published():
    rows = games_of("expert", "random")
    assert MEASURES["win_rate"]().reduce(rows, GAME, None) == pytest.approx(0.995, abs=0.005)
    assert MEASURES["gin_rate"]().reduce(rows, GAME, None) == pytest.approx(0.017, abs=0.009)


def test_version_1_of_the_game_and_the_expert_play_these_very_games():
    rows = games_of("expert", "expert")
    assert (GAME.version, load_player(GAME, "expert").version) == (1, 1)
    assert by_game("game_length", rows).sum() == 55_396
    assert by_game("deadwood", rows).sum() == 31_293


def test_other_games_are_refused():
    assert "gin-rummy" in MEASURES["deadwood"]().objection(get_game("leduc"), None)
