"""The lower bound, held to exact values."""

import json

import numpy as np
import pytest

import evalkit
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.measures.bound import responses
from evalkit._games.measures.bound.rollout import TargetRollouts
from evalkit._games.measures.bound.target import Target, lower_confidence_bound

SMALL = {"responses": ["table"], "budget": 8_000, "games": 100_000}


class Sampler(evalkit.Policy):
    """Uniform play that gives no probabilities, and so has no table."""

    def act(self, view):
        return evalkit.load_player(view.game, "random").act(view)


def test_the_table_finds_nearly_all_of_a_known_exploitability():
    found = evalkit.exploit("leduc", "cfr(iterations=5)", **SMALL)
    truth = evalkit.head_to_head("leduc", found.player, evalkit.solve("leduc", iterations=5))
    assert 0.85 * found.exact < found.lower_bound < truth <= found.exact
    assert found.estimate == pytest.approx(truth, abs=3 * (found.estimate - found.lower_bound) / 2)
    assert found.responses[0].sizes == (40_000, 80_000, 160_000, 320_000)


def test_an_agent_with_no_table_is_bounded_by_play_alone():
    found = evalkit.exploit("leduc", Sampler(), responses=["table"], budget=100_000, games=20_000)
    assert found.exact is None
    assert "samples its action" in found.not_exact
    assert 1.3 < found.lower_bound < 1.471605


@pytest.mark.slow
def test_a_table_keys_on_what_its_seat_has_seen_where_there_is_no_tree():
    found = evalkit.exploit(
        "rlcard:leduc-holdem",
        "always-call",
        score="payoff",
        responses=["table"],
        budget=3_000,
        games=600,
    )
    assert 0.1 < found.lower_bound < 0.733334


def test_a_bound_of_zero_is_not_worded_as_safety():
    found = evalkit.exploit("cribbage", "expert", responses=["random"], games=40)
    assert (found.exact, found.lower_bound, found.estimate < 0) == (None, 0, True)
    assert "does not show that an agent is hard to exploit" in " ".join(str(found).split())


def test_the_limit_holds_on_skewed_scores_and_on_scores_that_are_all_alike():
    rng = np.random.default_rng(0)
    samples = np.where(rng.random((200, 30)) < 0.03, -13.0, 1.0)
    assert np.mean([lower_confidence_bound(x, 13, 0.05) > 0.58 for x in samples]) <= 0.05
    assert lower_confidence_bound(np.ones(10), 1, 0.05) == pytest.approx(2 * 0.025**0.1 - 1)
    many = rng.normal(0.1, 1, 200_000)
    assert lower_confidence_bound(many, 7, 0.05) == pytest.approx(
        many.mean() - 1.96 / 447, abs=7e-4
    )


@pytest.mark.parametrize("kind", ["table", pytest.param("network", marks=pytest.mark.slow)])
def test_it_goes_on_from_a_stop_and_from_half_the_budget(kind, tmp_path, monkeypatch):
    def exploit(budget, **more):
        options = {"responses": [kind], "budget": budget, "games": 2_000}
        return evalkit.exploit("leduc", "always-call", **options, **more).to_dict()

    budget = 2_000 if kind == "table" else 32_000
    trained, train = [], responses.RESPONSES[kind].train

    def counted(self, state, size):
        trained.append(size)
        return train(self, state, size)

    assert exploit(budget // 2, out=tmp_path)["alpha"] == 0.05
    # The second bound in the folder spends a third of the first's alpha.
    whole = exploit(budget, alpha=0.05 / 3)
    monkeypatch.setattr(responses.RESPONSES[kind], "train", counted)
    assert exploit(budget, out=tmp_path) == whole
    assert trained == [whole["responses"][0]["sizes"][-1]]
    for file in tmp_path.glob("*/*"):
        file.write_bytes(file.read_bytes()[:-9])
    assert exploit(budget, out=tmp_path) == whole


def test_a_response_that_is_still_learning_says_so():
    options = {"responses": ["table"], "games": 80_000}
    assert evalkit.exploit("leduc", Sampler(), budget=2_000, **options).improving
    assert not evalkit.exploit("openspiel:kuhn_poker", "random", budget=2_000, **options).improving


def test_rollouts_improve_on_the_target():
    game = evalkit.get_game("leduc")
    target = Target.of(game, evalkit.load_player(game, "always-call"), "payoff", FaultRule(), 0, "")
    deals, seats = evalkit.Run(0, None).deals(count=500).repeat(2), np.arange(1000) % 2
    payoffs, _ = evalkit.play_games(game, (TargetRollouts(target, 64), target.policy), deals, seats)
    assert 0.5 < payoffs[:, 0].mean() < 0.733334 + 0.15


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"agent": "ismcts-oracle"}, "The agent sees the hidden cards"),
        ({"responses": ["ismcts-oracle"]}, "sees the hidden cards"),
        ({"responses": ["tabel"]}, 'no player "tabel"'),
        ({"games": 101}, "use 102"),
        ({"budget": 5}, "budget cannot be 5"),
        ({"score": "points"}, "score"),
        ({"agent": Sampler(), "out": "kept"}, "cannot be recognised again"),
    ],
)
def test_what_would_give_no_bound_is_refused(options, words):
    with pytest.raises(evalkit.InputError, match=words):
        evalkit.exploit(**{"game": "leduc", "agent": "random"} | options)


def test_the_command_gives_the_exact_value_and_learns_only_when_asked(lab):
    command = "exploit", "--game", "openspiel:kuhn_poker", "--agent", "random"
    assert "0.458333 points a game, exactly" in lab.cli(*command).output
    found = json.loads(lab.cli(*command, "--json").output)
    assert (found["exact"], found["lower_bound"]) == (pytest.approx(11 / 24), None)
    more = "--learn", "--response", "table", "--budget", 1000, "--games", 20_000, "--json"
    found = json.loads(lab.cli(*command, *more).output)
    assert 0.4 < found["lower_bound"] < found["estimate"] < 0.49


PLAN = """
title = "Bounded"
game = "leduc"
seeds = { count = 2 }
arms = { caller = { player = "always-call" } }
hypotheses.H1 = { metric = "bound", treatment = "caller", value = 0.0, test = "paired-t" }

[metrics.bound]
measure = "exploitability_bound"
responses = ["table"]
budget = 2000
games = 10000
"""


@pytest.mark.slow
def test_the_measure_is_recomputed_from_its_games_and_carries_a_caution(lab):
    lab.register(lab.write(plan=PLAN))
    assert lab.run("toy", jobs=1).ok
    assert lab.rows()["value"].between(0.55, 0.76).all()
    assert "does not show that an agent is hard to exploit" in " ".join(
        str(lab.analyze("toy")).split()
    )
    assert lab.recompute("toy").ok
