"""Methods with several training seeds, and cooperative games."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit
from evalkit import Method, arena


def solved(*iterations):
    return Method([f"cfr(iterations={n})" for n in iterations])


def test_the_training_seed_is_the_unit_and_every_seed_meets_every_other():
    agents = {"long": solved(20, 30, 40), "short": solved(1, 2, 3, 4), "random": "random"}
    found = arena("leduc", agents, games=200, out="games.parquet")
    rows = pd.read_parquet("games.parquet")
    cells = rows.groupby(["a", "b"])["payoff_a"].mean().unstack()
    assert len(rows) == 200 * (12 + 3 + 4) and (rows.groupby("deal_key").size() == 2).all()
    alone = stats.ttest_1samp(cells["random"].filter(like="short"), 0)
    assert found["short", "random"].interval == pytest.approx(tuple(alone.confidence_interval()))
    crossed = cells.filter(like="long", axis=0).filter(like="short", axis=1)
    error = np.hypot(crossed.mean(axis=0).sem(), crossed.mean(axis=1).sem())
    assert found["long", "short"].interval == pytest.approx(
        stats.t.interval(0.95, 2, crossed.mean(axis=None), error)
    )
    assert (found.unit, [r.player for r in found.ratings]) == ("seed", list(agents))
    assert evalkit.recompute("games.parquet").problems == ()
    assert evalkit.ratings("games.parquet")["long"].interval == found.ratings[0].interval


def test_a_name_that_is_given_twice_makes_a_method():
    found = arena("leduc", ["m=cfr(iterations=2)", "m=cfr(iterations=3)", "random"], games=20)
    assert found.methods == {"m": ("m#1", "m#2")}
    with pytest.raises(evalkit.InputError, match="same player twice"):
        arena("leduc", ["m=cfr", "m=cfr", "random"])


def test_a_studys_arm_and_a_pattern_of_files_are_methods(lab):
    shutil.copytree(Path(__file__).parents[1] / "released/format-1", lab.root, dirs_exist_ok=True)
    payoffs = [
        lab.arena("leduc", [f"m={source}", "random"], games=20)["m", "random"]
        for source in ("built-in/learner", "results/built-in/weights/learner-*/*.safetensors")
    ]
    assert [each.n for each in payoffs] == [2, 2]
    assert payoffs[0].exact == pytest.approx(payoffs[1].exact)


def test_a_partners_illegal_move_pays_the_team_nothing():
    agents = {"broken": lambda observation, legal: 999, "random": "random"}
    found = arena("openspiel:hanabi", agents, games=4, out="games.parquet")
    scores = {(team.a, team.b): team.score for team in found.teams}
    assert scores["broken", "random"] == scores["broken", "broken"] == 0
    assert found.ratings == () and "Rating" not in str(found)
    assert evalkit.recompute("games.parquet").problems == ()
    with pytest.raises(evalkit.InputError, match="cooperative"):
        evalkit.ratings("games.parquet")


def test_self_play_and_cross_play_are_the_exact_values():
    game = "openspiel:tiny_hanabi"
    seeds = [lambda observation, legal, action=action: action for action in range(3)]
    exact = np.array([[evalkit.head_to_head(game, a, b) for b in seeds] for a in seeds])
    own, cross = arena(game, {"m": Method(seeds)}, games=2000).teams
    assert (own.kind, own.n, cross.kind, cross.n) == ("self-play", 3, "cross-play", 3)
    assert own.score == pytest.approx(exact.diagonal().mean(), abs=0.2)
    assert cross.score == pytest.approx(exact[~np.eye(3, dtype=bool)].mean(), abs=0.2)


def test_in_self_play_an_agent_does_not_share_its_random_stream_with_its_partner():
    class Seeded:
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def __call__(self, observation, legal):
            return self.rng.integers(3)

    game = "openspiel:tiny_hanabi"
    (team,) = arena(game, [Seeded()], games=2000, alpha=0.001).teams
    assert team.interval[0] < evalkit.head_to_head(game, "uniform", "uniform") < team.interval[1]


def test_pettingzoos_hanabi_plays_any_deal():
    (team,) = arena("pettingzoo:hanabi_v5", ["random"], games=16, jobs=1).teams
    assert (team.games, 0 <= team.score < 3) == (16, True)


def test_logs_of_methods_teams_and_repeats_recompute_and_a_sitting_goes_on(lab):
    shutil.copytree(
        Path(__file__).parents[1] / "released/format-3-arena", lab.root, dirs_exist_ok=True
    )
    for name in ("methods", "teams", "repeats"):
        assert lab.recompute(f"{name}.parquet").problems == ()
    with lab.play("four-in-a-row", games=2, opponent="greedy") as playing:
        shown = playing._server.reply({"pseudonym": "scripted"})
    assert sum(piece >= 0 for piece in shown["pieces"]) == 4


def test_a_seed_that_failed_widens_a_methods_interval_beyond_students():
    found = arena(
        "leduc", {"m": solved(1, *range(20, 34)), "x": "cfr"}, games=2000, out="g.parquet"
    )
    seeds = pd.read_parquet("g.parquet").groupby("a")["payoff_a"].mean().to_numpy()
    weights = np.random.default_rng(0).dirichlet(np.ones(16), 200_000)
    low = np.quantile(weights @ [*seeds, seeds.min()], 0.025)
    assert found["m", "x"].interval[0] == pytest.approx(low, abs=0.005)
    assert low < stats.ttest_1samp(seeds, 0).confidence_interval().low - 0.02
    assert "up to 18% of its seeds could do worse" in " ".join(str(found).split())


def test_a_log_of_other_weights_under_the_same_name_is_kept(tmp_path):
    for choose in (min, min, max):

        def agent(observation, legal, choose=choose):
            return choose(np.flatnonzero(legal))

        arena("leduc", {"mine": agent, "random": "random"}, games=20, out="games.parquet")
    kept = sorted(path.name for path in tmp_path.glob("*.parquet"))
    assert kept == ["games.kept-1.parquet", "games.parquet"]
    assert not pd.read_parquet(kept[0]).equals(pd.read_parquet(kept[1]))
