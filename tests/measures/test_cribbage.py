import numpy as np
import pytest

from evalkit import Occasion, cribbage_throws, get_game, load_player
from evalkit._games.arena.log.match import replay_rows
from evalkit._games.measures.matches import MatchSettings
from evalkit._games.measures.measure import MEASURES
from evalkit._games.rules.cribbage import rules
from evalkit._games.rules.cribbage.game import sorted_names

FULL, THROW, PEG = (get_game(f"cribbage{part}") for part in ("", "-throw", "-pegging"))


def collect(game, arm, games):
    def player(name):
        return load_player(game, name)

    occasion = Occasion(game, player(arm), 0, "score", 0, arm, "digest", player)
    return MEASURES["payoff"]().collect(occasion, MatchSettings(opponent="random", games=games))


def test_random_throws_score_the_published_means():
    rows = collect(THROW, "random", 40_000)
    assert MEASURES["hand_points"]().reduce(rows, THROW, None) == pytest.approx(4.76915, abs=0.05)
    assert MEASURES["crib_points"]().reduce(rows, THROW, None) == pytest.approx(4.73482, abs=0.07)


def test_points_are_divided_by_the_phases_that_were_reached():
    rows = collect(FULL, "random", 200)
    seats, totals = rows["seat_a"].to_numpy(), np.zeros((3, 2))

    def watch(_, slots, state, actions):
        for seat, old, new in zip(seats[slots], state, FULL.step(state, actions), strict=True):
            deals = seat != old[rules.DEAL] % 2
            totals[:, 0] += (new - old)[np.array([rules.PEGGED, rules.SHOWN, rules.CRIBBED]) + seat]
            totals[0, 1] += (old[rules.PHASE], new[rules.PHASE]) == (rules.THROWING, rules.PEGGING)
            if np.bitwise_count(old[0] | old[1]) == 1:
                # The last card: a count is reached if nobody had 121 before it.
                other = 1 - seat
                gain = new - old
                score = old[rules.SCORE :] + gain[rules.PEGGED : rules.SHOWN]
                score[other] += deals * gain[rules.SHOWN + other]
                totals[1, 1] += score.max() < 121
                score[seat] += gain[rules.SHOWN + seat]
                totals[2, 1] += deals and score.max() < 121

    replay_rows(FULL, rows, watch)
    for name, (points, times) in zip(("pegging", "hand", "crib"), totals, strict=True):
        measure = MEASURES[f"{name}_points"]()
        assert measure.reduce(rows, FULL, None) == pytest.approx(points / times)
        assert measure.by_deal(rows, FULL).mean() == pytest.approx(points / times)


def test_throw_loss_is_the_mean_gap_to_the_best_throw():
    measure, rows, gaps = MEASURES["throw_loss"](), collect(FULL, "random", 4), []
    seats = rows["seat_a"].to_numpy()

    def watch(_, slots, state, actions):
        for seat, row, action in zip(seats[slots], state, actions, strict=True):
            if action < 15 and row[rules.SEAT] == seat:
                table = cribbage_throws(
                    sorted_names(int(row[seat])), dealer=row[rules.DEAL] % 2 != seat
                )
                gaps.append(table.loss[action])

    replay_rows(FULL, rows, watch)
    assert measure.reduce(rows, FULL, None) == pytest.approx(np.mean(gaps))
    assert measure.reduce(collect(FULL, "expert", 20), FULL, None) == 0


def test_a_measure_refuses_a_game_without_its_phase():
    assert MEASURES["pegging_points"]().objection(PEG, None) is None
    assert "cribbage-throw" in MEASURES["throw_loss"]().objection(PEG, None)
    assert MEASURES["pegging_points"]().objection(get_game("leduc"), None)
