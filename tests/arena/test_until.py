import numpy as np
import pandas as pd
import pytest
from scipy import stats

from evalkit import InputError, arena, recompute
from evalkit._games.arena.standings.sequential import SequentialTest
from evalkit._games.arena.standings.tally import Tally

DESIGN = {"players": "ab", "until": {"lead": 0.1, "bound": 1.0, "alpha": 0.05}}


def watched(leads, batch=10_000):
    watch = SequentialTest(DESIGN)
    for first in range(0, len(leads), batch):
        watch.update(leads[first : first + batch], -leads[first : first + batch])
    return watch


def test_it_stops_where_a_plain_loop_does_whatever_the_batches():
    leads = np.random.default_rng(0).choice([-1.0, 0, 1], 3_000, p=[0.2, 0.5, 0.3])
    capital, squares, deals = 1.0, 0.0, 0
    while capital < 40:
        stake = min(0.1 / ((0.25 + squares) / (deals + 1) + 0.01), 0.5 / 1.1)
        capital, squares = capital * (1 + stake * leads[deals]), squares + leads[deals] ** 2
        deals += 1
    for watch in (watched(leads), watched(leads, 7)):
        assert (watch.decision, watch.deals) == ("a", deals)


@pytest.mark.parametrize(("mean", "wrong", "most"), [(0, "ab", 0.05), (0.1, ["close"], 0.1)])
def test_errors_with_rare_large_losses(mean, wrong, most):
    rare = np.random.default_rng(1).random((400, 3_000)) < 0.05
    leads = np.where(rare, -1.0, (mean + 0.05) / 0.95)
    assert np.mean([watched(row).decision in list(wrong) for row in leads]) < most + 0.015


def test_each_pairing_ends_when_decided_and_the_log_recomputes(tmp_path):
    path, players = tmp_path / "games.parquet", {"r": "random", "c": "cfr", "d": "cfr"}
    found = arena("leduc", players, games=100_000, until=0.2, out=path)
    assert [(p.stop.decision, p.stop.better) for p in found.pairings] == [
        ("better", "c"),
        ("better", "d"),
        ("close", None),
    ]
    rows = pd.read_parquet(path)
    assert len(rows) == sum(p.games for p in found.pairings) < 20_000
    for pairing in found.pairings:
        assert pairing.interval[0] < pairing.exact < pairing.interval[1]
        assert (
            (pairing.p_adjusted <= 0.05) == (pairing.interval[1] < 0) == bool(pairing.stop.better)
        )
    again = recompute(path)
    assert again.ok and again.standings.to_frame()["decision"].tolist()[-1] == "close"
    assert "c was shown better than r" in " ".join(str(found).split())


def test_too_few_games_leave_it_undecided():
    (pairing,) = arena("leduc", ["cfr", "cfr"], games=40, until=0.01).pairings
    assert (pairing.games, pairing.stop.decision) == (40, "undecided")


@pytest.mark.slow
def test_the_log_is_the_same_whatever_the_jobs(tmp_path):
    (tmp_path / "mine.py").write_text("def act(observation, legal):\n    return legal.argmax()\n")
    logs = []
    for jobs in (1, 2):
        options = {"until": 0.8, "jobs": jobs, "out": tmp_path / f"{jobs}.parquet"}
        arena(
            "rlcard:leduc-holdem", ["mine:act", "random", "random"], workspace=tmp_path, **options
        )
        logs.append(pd.read_parquet(options["out"]))
    pd.testing.assert_frame_equal(*logs)
    assert len(logs[0]) < 10_000


@pytest.mark.parametrize("until", [0, -1, 7, float("nan")])
def test_a_lead_that_cannot_be_meant_is_refused(until):
    with pytest.raises(InputError, match="until"):
        arena("leduc", ["cfr", "random"], until=until)


def test_payoff_intervals_cover_at_a_win_rate_of_99_percent():
    covered = 0.0
    for losses in range(12):
        outcome, tally = (
            np.where(np.arange(200) % 14 + 99 * (np.arange(200) >= 14 * losses), 1, -1),
            Tally(),
        )
        games = {"deal": np.arange(200) // 2, "payoff_a": 1.0 * outcome, "payoff_b": -1.0 * outcome}
        tally.add_deals(games | {"outcome": outcome})
        low, high = tally.pairing("a", "b", 0.05, None, (-1, 1)).interval
        covered += stats.binom.pmf(losses, 200, 0.01) * (low <= 0.98 <= high)
    assert covered >= 0.95
