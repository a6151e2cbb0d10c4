import pyarrow.parquet as pq
import pytest
from pydantic import ValidationError
from scipy import stats

from evalkit import Occasion, get_game, load_player
from evalkit._games.arena.log.match import replay_rows
from evalkit._games.measures.matches import MatchSettings
from evalkit._games.measures.measure import MEASURES

LEDUC = get_game("leduc")


def player(name):
    return load_player(LEDUC, name)


def collect(arm, seed=1, purpose="score", games=200):
    occasion = Occasion(LEDUC, player(arm), seed, purpose, 0, arm, "digest", player)
    return MEASURES["payoff"]().collect(occasion, MatchSettings(opponent="random", games=games))


def test_deals_differ_by_seed_and_purpose_and_are_shared_by_arms():
    def deals(*arguments):
        return set(collect(*arguments)["deal_key"].to_pylist())

    assert deals("cfr") == deals("always-call")
    assert not deals("cfr") & (deals("cfr", 2) | deals("cfr", 1, "choose"))


def test_the_payoff_by_deal_centres_on_the_exact_value():
    by_deal = MEASURES["payoff"]().by_deal(collect("always-raise", games=20_000), LEDUC)
    assert len(by_deal) == 10_000
    assert stats.ttest_1samp(by_deal, 1.185185185185).pvalue > 0.01


def test_values_follow_from_the_stored_rows(tmp_path):
    pq.write_table(collect("cfr"), tmp_path / "rows.parquet", store_schema=False)
    rows = pq.read_table(tmp_path / "rows.parquet")
    frame = rows.to_pandas()
    for name, values in {
        "payoff": frame.payoff_a,
        "win_rate": frame.payoff_a > 0,
        "game_length": frame.actions.str.split().str.len(),
    }.items():
        assert MEASURES[name]().reduce(rows, LEDUC, None) == pytest.approx(values.mean())
        by_deal = values.groupby(frame.deal).mean().tolist()
        assert MEASURES[name]().by_deal(rows, LEDUC) == pytest.approx(by_deal)
    assert replay_rows(LEDUC, rows).payoffs[:, 0].tolist() == frame.payoff_a.tolist()


def test_an_odd_number_of_games_is_refused():
    with pytest.raises(ValidationError, match="use 12"):
        MatchSettings(opponent="random", games=11)
