"""Ratings from any log, against independent fits and known truths."""

import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, special

import evalkit
from evalkit._stats.ratings import ELO, Results, Seeds, bradley_terry

WHITE = {"player": "white"}
WRITTEN = {1: "1-0", 0.5: "1/2-1/2", 0: "0-1"}


def league(truth, rounds=1, advantage=0, seed=0):
    """Each player is White against each other once a round."""
    i, j = np.tile(np.array([*permutations(range(len(truth)), 2)]).T, rounds)
    chance = special.expit((truth[i] - truth[j] + advantage) / ELO)
    won = np.random.default_rng(seed).random(len(i)) < chance
    return pd.DataFrame({"white": i, "black": j, "result": 1.0 * won})


def saved(games, name="games.csv"):
    games.to_csv(name, index=False)
    return name


def design_of(games):
    players = np.eye(games["white"].max() + 1)
    return np.column_stack(
        [(players[games["white"]] - players[games["black"]])[:, 1:], np.ones(len(games))]
    )


def by_number(found):
    return sorted(found.ratings, key=lambda each: int(each.player))


def test_few_games_give_the_maximum_of_the_penalised_likelihood():
    games = league(np.linspace(300, -300, 6), advantage=50)
    games.loc[::7, "result"] = 0.5
    x, y = design_of(games), games["result"].to_numpy()

    def loss(beta):
        p = special.expit(x @ beta)
        penalty = np.linalg.slogdet(x.T * (p * (1 - p)) @ x)[1] / 2
        return -(y @ np.log(p) + (1 - y) @ np.log(1 - p) + penalty)

    fitted = ELO * optimize.minimize(loss, np.zeros(6)).x
    found = evalkit.ratings(saved(games), columns=WHITE, anchor="0=1500")
    assert [r.rating - 1500 for r in by_number(found)] == pytest.approx([0, *fitted[:-1]], abs=0.05)
    assert found.advantage.rating == pytest.approx(fitted[-1], abs=0.05)
    assert found["0"].interval == pytest.approx((1500, 1500))


def test_many_games_give_statsmodels_logistic_regression_and_its_intervals():
    games = league(np.array([0, 100, -150, 30]), rounds=500, advantage=40)
    peer = sm.Logit(games["result"], design_of(games)).fit(disp=False)
    found = evalkit.ratings(saved(games), columns=WHITE, anchor={"0": 0})
    ours = [each.interval for each in [*by_number(found)[1:], found.advantage]]
    assert np.array(ours) == pytest.approx(ELO * peer.conf_int().to_numpy(), abs=0.5)
    assert [found[name].rank_interval for name in "12"] == [(1, 1), (4, 4)]


def test_games_that_share_a_deal_are_no_more_evidence_than_one():
    games = league(np.array([0, 100, -50]), rounds=200)
    once = evalkit.ratings(saved(games), columns=WHITE)["1"].interval
    twice = pd.concat([games.assign(pair=games.index)] * 2)
    assert evalkit.ratings(saved(twice), columns=WHITE)["1"].interval == pytest.approx(
        once, abs=0.5
    )


@pytest.mark.parametrize(("players", "leagues"), [(5, 120), (20, 30)])
def test_a_double_round_robins_intervals_cover_the_true_ratings_and_ranks(players, leagues):
    truth, covered, top = np.linspace(300, -300, players), [], []
    for seed in range(leagues):
        i, j, score = (column.to_numpy() for _, column in league(truth, seed=seed).items())
        ones = np.ones(len(i), int)
        fit = bradley_terry(Results(i, j, ones, score, 1.0 * ones, np.arange(len(i))), 0.05)
        ranks = np.arange(players) + 1
        assert np.mean((fit.ranks[:, 0] <= ranks) & (ranks <= fit.ranks[:, 1])) >= 0.8
        covered.append((fit.interval[:, 0] <= truth) & (truth <= fit.interval[:, 1]))
        top.append(fit.rating[0] - fit.rating[-1])
    assert np.mean(covered) >= 0.93
    assert np.mean(top) == pytest.approx(600, rel=0.15)


def test_intervals_cover_the_truth_when_seeds_differ():
    rng, covered, truth = np.random.default_rng(1), [], np.array([0.3, 0, -0.3])
    seed, i, j = np.array([(s, *pair) for s in range(6) for pair in [(0, 1), (0, 2), (1, 2)]]).T
    seeds = Seeds(np.column_stack([seed, seed]), [range(6)])
    for _ in range(60):
        strength = truth + 0.2 * rng.standard_normal((6, 3))
        won = rng.binomial(500, special.expit(strength[seed, i] - strength[seed, j]))
        results = Results(i, j, 0 * i, 1.0 * won, np.full(len(i), 500.0), seed)
        low, high = bradley_terry(results, 0.05, seeds=seeds).interval.T
        covered.append((low < ELO * truth) & (ELO * truth < high))
    assert 0.9 < np.mean(covered) < 0.99


def pgn(games, moves=""):
    return "".join(
        f'[White "{g.white}"]\n[Black "{g.black}"]\n'
        f'[Result "{WRITTEN.get(g.result, "*")}"]\n\n{moves} *\n\n'
        for g in games.itertuples()
    )


def test_every_way_to_write_the_results_gives_the_same_ratings():
    games = league(np.linspace(200, -200, 5), rounds=2)[3:].astype({"white": str, "black": str})
    games[["white", "black"]] = "p" + games[["white", "black"]]
    games.loc[::5, "result"] = 0.5
    white, black, result = (games[name] for name in games)
    winner = white.where(result == 1, black.where(result == 0, "draw"))
    Path("games.pgn").write_text(pgn(games))
    forms = [
        games.assign(result=result.map({1: "White", 0.5: "draw", 0: "black"})),
        games.assign(result=result.map(WRITTEN)),
        games.drop(columns="result").assign(winner=winner),
        pd.DataFrame({"player": black, "opponent": white, "result": 1 - result, "colour": "black"}),
        pd.DataFrame({"white": white, "black": black, "score": 7 + result, "opponent_score": 7.5}),
    ]
    expected = evalkit.ratings(saved(games), columns=WHITE).to_frame()[
        ["player", "rating", "games"]
    ]
    for log in ["games.pgn", *(saved(form, f"{at}.csv") for at, form in enumerate(forms))]:
        pd.testing.assert_frame_equal(evalkit.ratings(log).to_frame()[expected.columns], expected)


def test_what_is_left_out_is_counted():
    games = league(np.zeros(4), rounds=3)
    odd = pd.DataFrame([(0, 1, np.nan), (2, 2, 1), (8, 9, 1)], columns=games.columns)
    Path("games.pgn").write_text(pgn(pd.concat([games, odd])))
    found = evalkit.ratings("games.pgn")
    assert found.games == len(games)
    codes = {note.code.removeprefix("arena.log_") for note in found.notes}
    assert {"no_result", "self_play", "unconnected"} <= codes


def test_repeated_and_mirrored_games_count_once():
    games = league(np.zeros(4))
    moves = "1. e4 e5 2. Nf3 Nc6 3. Bb5 a6 4. Ba4 Nf6 5. O-O Be7 6. Re1"
    Path("games.pgn").write_text(pgn(games, moves) * 50)
    assert evalkit.ratings("games.pgn").games == len(games)
    own = games.set_axis(["player", "opponent", "result"], axis=1)
    other = own.assign(player=own["opponent"], opponent=own["player"], result=1 - own["result"])
    both, once = (
        evalkit.ratings(saved(each)).to_frame() for each in (pd.concat([own, other]), own)
    )
    pd.testing.assert_frame_equal(both, once)


def test_an_unbeaten_player_has_no_upper_limit_and_the_others_keep_theirs():
    games = league(np.array([5000, 0, 0, 0, 0]), rounds=5)
    found = evalkit.ratings(saved(games), columns=WHITE)
    assert [np.isfinite(each.interval).tolist() for each in found.ratings] == [[True, False]] + [
        [True, True]
    ] * 4


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (
            "player,opponent,result\na,b,win\nb,a,maybe",
            {},
            r'games.csv.*3.*"maybe", which is no result',
        ),
        ("player,opponent,result\na,b,2\nb,a,1", {}, "does not say who won"),
        ("x,y,z\nann,bob,1\nbob,ann,0", {}, "--column player=NAME"),
        ("player,opponent,result\nann,Bob,1\nbob,ann,1", {}, "Spell them alike"),
        ("player,opponent,result\nann,bob,1", {"anchor": "anne=0"}, 'Did you mean "ann"'),
        ("player,opponent,result\nann,bob,1", {"anchor": "ann=high"}, "one name and a rating"),
        ("player,opponent,result\nann,ann,1", {}, "no finished game"),
    ],
)
def test_a_log_that_cannot_be_rated_is_explained(text, options, words):
    Path("games.csv").write_text(text)
    with pytest.raises(evalkit.InputError, match=words):
        evalkit.ratings("games.csv", **options)


@pytest.mark.slow
def test_the_arena_and_its_log_give_the_same_ratings_and_files_for_a_paper(lab):
    players = "--agent random --agent always-raise --agent a_b=cfr(iterations=5)"
    common = ["--anchor", "random=1000", "--json", "--report"]
    played = lab.cli(
        *f"arena --game leduc {players} --games 400 --out g.parquet".split(), *common, "one"
    )
    rated = lab.cli("ratings", "g.parquet", *common, "two")
    first, second = (
        {r["player"]: [r["rating"], *r["interval"]] for r in json.loads(result.stdout)["ratings"]}
        for result in (played, rated)
    )
    assert first == second and first["random"] == [1000] * 3
    assert lab.recompute("g.parquet").ok
    for folder in ("one", "two"):
        paper = lab.root / folder / "paper/en"
        assert r"a\_b" in (paper / "ratings.tex").read_text()
        assert (paper / "rating-intervals.pdf").read_bytes().startswith(b"%PDF")


def test_one_opening_for_all_games_narrows_nothing():
    games = league(np.array([200, 0, -200]), rounds=50)
    plain = evalkit.ratings(saved(games), columns=WHITE)["0"].interval
    assert evalkit.ratings(saved(games.assign(opening="start")), columns=WHITE)[
        "0"
    ].interval == pytest.approx(plain, abs=5)


def test_counts_draws_ids_colours_and_copies_change_what_a_row_means():
    games = league(np.array([200, 0, -200]), rounds=20)
    games.loc[::4, "result"] = 0.5
    white, black, result = (games[name] for name in games)
    rows = pd.DataFrame({"player": white, "opponent": black, "result": result})
    mirror = pd.DataFrame({"player": black, "opponent": white, "result": 1 - result})
    forms = [
        rows.value_counts().reset_index(),
        pd.concat([rows, mirror[1:]]).rename_axis("game_id").reset_index(),
        mirror.assign(result=result.map(WRITTEN), colour="black"),
        pd.DataFrame(
            {
                "winner": white.where(result > 0, black),
                "loser": black.where(result > 0, white),
                "draw": result == 0.5,
            }
        ),
    ]
    expected = [(each.games, each.score) for each in by_number(evalkit.ratings(saved(rows)))]
    for form in forms:
        found = evalkit.ratings([saved(form), saved(form, "copy.csv")])
        assert [(each.games, each.score) for each in by_number(found)] == expected
        assert "arena.log_copy" in [note.code for note in found.notes]


@pytest.mark.parametrize("sides", [("black", "white"), ("white", "black"), ("home", "away")])
@pytest.mark.parametrize(("win", "loss"), [(1, -1), (1, 0), (3.5, -2), ("Win", "loss")])
def test_whose_win_it_is_must_be_said_if_the_columns_are_sides(sides, win, loss):
    rows = [("ann", "bob", win), ("bob", "ann", loss), ("ann", "bob", loss)]
    log = saved(pd.DataFrame(rows, columns=[*sides, "result"]))
    with pytest.raises(evalkit.InputError, match="whose result"):
        evalkit.ratings(log)
    for (player, opponent), best in [(sides, "ann"), (sides[::-1], "bob")]:
        found = evalkit.ratings(log, columns={"player": player, "opponent": opponent})
        assert found.ratings[0].player == best


def test_logs_on_the_same_deals_keep_every_game_but_those_of_a_repeated_pairing():
    def play(out, agents):
        evalkit.arena("openspiel:kuhn_poker", agents, games=600, jobs=1, out=out)
        return out

    def bettor(seed):
        rng = np.random.default_rng(seed)
        return lambda observation, legal: int(rng.random() < 0.9)

    logs = [play(f"{seed}.parquet", {"a": bettor(seed), "r": "random"}) for seed in range(3)]
    pooled, one = evalkit.ratings(logs), evalkit.ratings(logs[0])
    assert pooled.games == 1800
    assert pooled["a"].score == pytest.approx((pd.read_parquet(logs)["outcome"] > 0).mean())
    assert np.ptp(pooled["a"].interval) > 0.7 * np.ptp(one["a"].interval)
    wider = play("wider.parquet", {"a": bettor(0), "r": "random", "b": bettor(9)})
    found = evalkit.ratings([logs[0], wider])
    assert found.games == 1800 and "arena.log_same_pairings" in [n.code for n in found.notes]
