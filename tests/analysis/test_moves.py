"""Trajectories, from imported logs and from registered studies."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit
from evalkit._games.agents.players import make_player, parse_player
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.rules.registry import get_game
from evalkit._random import deal_keys


@cache
def simulated(name="four-in-a-row", mistakes=(1.0,) * 3 + (0.0,) * 8, players=8):
    """A move log. Each player makes that share of random moves in each of its games."""
    game, rows = get_game(name), []
    other = make_player(parse_player("search(depth=3, mistakes=0.1)"), game, Path())
    for number, share in enumerate(mistakes, start=1):
        own = make_player(parse_player(f"search(depth=2, mistakes={share})"), game, Path())
        deals = deal_keys(number, count=players)
        played = play(game, (own, other), deals, np.zeros(players, np.int8), FaultRule())
        for player, actions in enumerate(played.actions):
            start = game.layout(game.start(deals[[player]]))
            rows += [
                (
                    f"p{player}",
                    number,
                    turn,
                    ["opponent", "player"][turn % 2],
                    game.action_names[a],
                    start,
                )
                for turn, a in enumerate(actions[actions >= 0], start=1)
            ]
    return pd.DataFrame(rows, columns=["player", "game", "turn", "mover", "move", "start"])


def scored(tmp_path, frame, game="four-in-a-row", **options):
    frame.to_csv(tmp_path / "log.csv", index=False)
    return evalkit.moves(tmp_path / "log.csv", game=game, **{"depth": 2} | options)


def change(findings, measure):
    return next(c for c in findings.trajectories.changes if c.measure == measure)


@pytest.mark.slow
def test_the_figures_follow_from_the_scored_moves(tmp_path):
    found = scored(tmp_path, simulated())
    moves, gvd = found.trajectories.moves, change(found, "gvd")
    assert (moves["gvd"] == moves["value"] - moves["baseline_value"]).all()
    assert (moves["exact"] == moves["depth"].isna()).all() and set(moves["depth"].dropna()) == {2}
    early, mid, final = (
        moves[moves["game"].between(*games)].groupby("player")["gvd"].mean()
        for games in ((1, 3), (4, 8), (9, 11))
    )
    assert (gvd.early, gvd.mid, gvd.final) == pytest.approx([x.mean() for x in (early, mid, final)])
    assert (gvd.n, gvd.improved) == (8, (final > early).sum())
    peer = stats.permutation_test((final - early,), np.mean, permutation_type="samples")
    assert gvd.gain.p == pytest.approx(peer.pvalue)
    bins = found.trajectories.bins.query("measure == 'gvd' and player == 'p0' and games == 10")
    assert bins["value"].item() == pytest.approx(
        moves.query("player == 'p0' and 5 < game < 11")["gvd"].mean()
    )
    assert found.status == "exploratory" and {f.unit for f in found.findings} == {"player"}
    baselines = {
        c.baseline: c.gain.estimate for c in found.trajectories.sensitivity if c.measure == "gvd"
    }
    assert baselines["greedy"] == gvd.gain.estimate
    other = change(scored(tmp_path, simulated(), baseline="random"), "gvd")
    assert baselines["random"] == other.gain.estimate != gvd.gain.estimate


@pytest.mark.slow
@pytest.mark.parametrize(
    ("phases", "course"),
    [
        ((1.0, 0.0, 0.0), "holds"),
        ((1.0, 0.0, 1.0), "drifts back"),
        ((0.0, 0.0, 1.0), "declines"),
        ((0.5,) * 3, "not shown"),
    ],
)
def test_whether_a_gain_holds(tmp_path, phases, course):
    log = simulated(mistakes=tuple(np.repeat(phases, [3, 5, 3]).tolist()), players=12)
    assert change(scored(tmp_path, log), "cpq").course == course


@pytest.mark.slow
def test_a_player_needs_eleven_finished_games(tmp_path):
    log = simulated()
    cut = log.drop(log.query("player == 'p3' and game == 11").index[-1])
    found = scored(tmp_path, cut)
    assert change(found, "gvd").n == 7
    assert "left out (1)" in str(found) and "no phases: p3." in str(found)
    few = scored(tmp_path, log.query("game < 3"))
    assert few.findings == () and "p7" in str(few)
    assert "Each player" in evalkit.report(few, out=tmp_path / "few").page.read_text()


def test_logs_as_people_save_them_give_the_same_scores(tmp_path):
    log = simulated("othello6", (0.5, 0.5), 6)
    assert (log["move"] == "pass").any()
    clean = scored(tmp_path, log, "othello6").trajectories.moves
    theirs = log[log["move"] != "pass"].drop(columns="start")
    theirs = theirs.assign(
        turn=theirs.groupby(["player", "game"]).cumcount(), move=theirs["move"].str.upper()
    )
    theirs["mover"] = theirs["player"].where(theirs["mover"] == "player", "Computer")
    theirs = theirs.sample(frac=1, random_state=0).set_axis(
        ["Subject", "Round", "Ply", "By", "Action"], axis=1
    )
    text = "My experiment\n\n" + theirs.to_csv(sep=";", index=False)
    (tmp_path / "theirs.csv").write_text(text, encoding="utf-8-sig")
    theirs.to_parquet(tmp_path / "theirs.parquet")
    for file in ("theirs.csv", "theirs.parquet"):
        again = evalkit.moves(tmp_path / file, game="othello6", depth=2, columns={"game": "round"})
        pd.testing.assert_frame_equal(again.trajectories.moves, clean)


def test_numbered_moves_need_their_first_number(tmp_path):
    log = simulated().query("game == 1")
    numbered = log.assign(move=log["move"].map("_abcdefg".index))
    with pytest.raises(evalkit.InputError, match="--numbered-from 0 or 1"):
        scored(tmp_path, numbered)
    again = scored(tmp_path, numbered, numbered_from=1).trajectories.moves
    pd.testing.assert_frame_equal(again, scored(tmp_path, log).trajectories.moves)


@pytest.mark.parametrize(
    ("game", "moves", "edit", "said"),
    [
        (
            "four-in-a-row",
            "a a a a a a a",
            {},
            r'8: game 4 of "kim", turn 7: the move "a" is illegal',
        ),
        ("four-in-a-row", "a b a b a b a b", {}, "turn 8: the game was over"),
        ("four-in-a-row", "a b c", {"turn": [1, 2, 4]}, "turn 4: turn 3 should come here"),
        ("four-in-a-row", "a b c", {"turn": [1, 2, 2]}, "turn 2: turn 3 should come here"),
        ("four-in-a-row", "a b c", {"mover": "player"}, "turn 2: it is not the turn"),
        ("four-in-a-row", "a b", {"mover": ["red", "yellow"]}, 'the mover is "red"'),
        ("four-in-a-row", "a b", {"rules": "othello6"}, "Score one game at a time"),
        ("four-in-a-row", "a b", {"opponent": ["bot", "Bot"]}, "Spell them alike"),
        ("four-in-a-row", "a b", {"series": "x", "format": 3}, "Upgrade evalkit"),
        ("four-in-a-row", "a b", {}, "no game was played to its end"),
        ("othello6", "c2 f6", {}, 'turn 2: the move "f6" is illegal. The legal moves are "b2", '),
        ("circle-cat", "a1", {}, "the start must list the first walls"),
        ("circle-cat", "a1", {"start": "b2 e5"}, '"e5" is not an empty cell'),
        ("circle-cat", "a1", {"start": "none", "mover": "cat"}, "the player moves first"),
        ("leduc", "call", {}, "the start must be the deal's key"),
        ("gin-rummy", "a", {}, "has no move values"),
    ],
)
def test_a_faulty_log_is_named_by_game_and_turn(tmp_path, game, moves, edit, said):
    moves = moves.split()
    log = pd.DataFrame(
        {"player": "kim", "game": 4, "turn": range(1, len(moves) + 1), "move": moves}
    )
    log["mover"] = (["player", "opponent"] * 9)[: len(moves)]
    with pytest.raises(evalkit.InputError, match=said):
        scored(tmp_path, log.assign(**edit), game, depth=None)


@pytest.mark.slow
def test_the_command_writes_scores_and_a_report_in_which_names_stay_text(lab):
    log = simulated("circle-cat", players=3)
    log.assign(player="=<b>" + log["player"]).to_csv(lab.root / "log.csv", index=False)
    flags = ["moves", "log.csv", "--game", "circle-cat", "--depth", "2"]
    result = lab.cli(*flags, "--json", "--out", "scores.csv", "--report", "out")
    document = json.loads(result.stdout)
    traps = document["trajectories"]["traps"]
    assert len(traps) > 1 and all(t["values"][2] - t["values"][0] >= 0.25 for t in traps)
    scores = pd.read_csv(lab.root / "scores.csv")
    fallen = scores[scores["gta"] == 0]
    worst = traps[0]["values"][2] - traps[0]["values"][1]
    assert worst == pytest.approx((fallen["best_value"] - fallen["value"]).max())
    assert scores["player"].str.startswith("'=").all()
    page = (lab.root / "out/index.html").read_text()
    assert 'data-chart="traps"' in page and "=&lt;b&gt;p0" in page and "<b>p0" not in page
    assert lab.cli(*flags, "--out", "log.csv").exit_code == 2


@pytest.mark.slow
def test_an_arenas_log_is_scored_for_both_players(tmp_path):
    evalkit.arena("leduc", ["greedy", "cfr"], games=400, out=tmp_path / "games.parquet", jobs=1)
    found = evalkit.moves(tmp_path / "games.parquet")
    overall = found.trajectories.players.set_index(["group", "measure"])["all"]
    assert overall["greedy", "gvd"] == overall["greedy", "gta"] == 0
    assert overall["cfr", "gvd"] > 0 and overall["cfr", "gta"] > 0.99
    assert found.trajectories.window == 4 and "mix of seats" not in str(found)
    assert "mix of seats" in str(evalkit.moves(tmp_path / "games.parquet", window=3))
    assert "mix of seats" not in str(evalkit.moves(tmp_path / "games.parquet", window=4))
    assert "Trap" in evalkit.report(found, out=tmp_path / "out").page.read_text()


PLAN = """\
title = "Does the simulated learner improve?"
game = "four-in-a-row"
seeds.count = 9
agents.learner = { player = "simulated-learner", settings = { final_mistakes = 0, half_life = 2 } }
agents.other = { player = "search", settings = { depth = 2, mistakes = 0.2 } }
arms.learner.player = "learner"
metrics.cpq = { measure = "cpq", opponent = "other", games = 12, phase = "gain", depth = 2 }
hypotheses.H1 = { metric = "cpq", treatment = "learner", value = 0, test = "paired-t" }
hypotheses.H2 = { metric = "rare", treatment = "learner", value = 0, test = "paired-t" }

[metrics.rare]
measure = "gta"
opponent = "other"
games = 12
phase = "early"
depth = 2
margin = MARGIN
"""


def study(lab, margin):
    plan = PLAN.replace("seeds.count = 9", f"seeds.list = {list(range(9))}")
    lab.register(lab.write("MARGIN", margin, plan=plan))
    assert lab.run("toy", jobs=1).ok
    return lab.analyze("toy")


@pytest.mark.slow
def test_a_study_shares_its_games_and_leaves_out_seeds_with_no_trap(lab):
    found = study(lab, "1.25")
    assert len(list(lab.root.glob("results/toy/raw/*/*.parquet"))) == 9
    rows = lab.rows().query("measure.str.startswith('gta')").dropna()
    assert 1 < len(rows) < 9 and found["H1"].n == 9
    assert (found["H2"].n, found["H2"].estimate) == (len(rows), pytest.approx(rows["value"].mean()))
    assert "moves.seeds_missing" in [note.code for note in found["H2"].notes]
    assert "gain in critical-position quality" in " ".join(str(found).split())
    lab.report("toy")
    assert lab.recompute("toy").ok and lab.verify("toy", replay=True).ok
    reported = lab.root / "reports/toy/findings.json"
    document = json.loads(reported.read_text())
    cpq = next(c for c in document["trajectories"]["changes"] if c["measure"] == "cpq")
    assert cpq["gain"]["estimate"] == pytest.approx(found["H1"].estimate)
    cpq["improved"] -= 1
    reported.write_text(json.dumps(document))
    assert "improved" in lab.recompute("toy").differences[0]


@pytest.mark.slow
def test_a_hypothesis_with_no_occasion_is_said_to_be_untested(lab):
    found = study(lab, "3.0")
    assert [f.id for f in found.findings] == ["H1"]
    assert found["H1"].p_adjusted == pytest.approx(2 * found["H1"].p)
    assert "H2 could not be tested" in lab.report("toy").page.read_text()
    assert "could not be tested" in str(lab.explore("toy", hypothesis="H2", alpha=0.1))
    assert lab.recompute("toy").ok


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("margin =", 'seat = "alternate"\nmargin =', "use an even window"),
        ("games = 12", "games = 10", "at least 11 games"),
        ('"cpq", opp', '"car", opp', "not a measure of"),
        ("depth = 2\nmargin", "depth = 99\nmargin", "from 1 to 12"),
        ("margin =", 'baseline = "gredy"\nmargin =', 'Did you mean "greedy"'),
    ],
)
def test_a_plan_that_cannot_be_measured_is_refused(lab, old, new, said):
    with pytest.raises(evalkit.InputError, match=said):
        lab.check(lab.write("MARGIN", "1.0", old, new, plan=PLAN))
