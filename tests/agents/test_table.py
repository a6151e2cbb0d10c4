"""Tables and RLCard's agents as players, and policy files."""

import json

import numpy as np
import pytest
import rlcard.models
from safetensors.numpy import save_file
from scipy import stats

from evalkit import (
    InputError,
    Run,
    StoredPolicy,
    TablePolicy,
    View,
    get_game,
    load_player,
    solve,
    tabulate,
)
from evalkit._games.agents.foreign import as_policy
from evalkit._games.agents.policy import ILLEGAL
from evalkit._games.agents.stored import load_policy, save_policy

GAME = get_game("leduc")


def view(name, count, keys=None):
    state = np.full(count, GAME.tree.example[GAME.tree.names.index(name)])
    keys = Run(0, None).deals(name, count=count) if keys is None else keys
    return View(GAME, state, keys, np.arange(count), sees_hidden=False)


def rlcard_policy(agents):
    return as_policy(agents, GAME, "agents", {})


class Says:
    def __init__(self, action):
        self.action = action

    def eval_step(self, state):
        return self.action, {}


def test_both_players_draw_from_their_probabilities():
    agents = rlcard.models.load("leduc-holdem-cfr").agents
    table, decisions = tabulate(GAME, agents), view("Q:", 2000)
    expected = 2000 * table.probabilities(decisions)[0]
    for policy in (table, rlcard_policy(agents)):
        actions = policy.act(decisions)
        counts = np.bincount(actions, minlength=4)
        assert counts[3] == 0
        assert stats.chisquare(counts[:3], expected[:3]).pvalue > 0.001
        np.testing.assert_array_equal(policy.act(decisions[100:120]), actions[100:120])


def test_the_most_extreme_draws_are_legal():
    policy = solve(GAME, iterations=7)
    for key in (0, 2**64 - 1):
        keys = np.full(288, key, dtype=np.uint64)
        actions = policy.act(View(GAME, GAME.tree.example, keys, np.arange(288), False))
        assert (policy.table[np.arange(288), actions] > 0).all()


@pytest.mark.parametrize("said", [3, 7, "check", "all in", None, 0.5, [0]])
def test_an_illegal_action_is_reported_not_replaced(said):
    assert rlcard_policy([Says(said)]).act(view("Q:", 1)).tolist() == [ILLEGAL]


def test_one_of_an_rlcard_pair_plays_the_whole_game():
    policy = rlcard_policy([Says(0), Says("fold")])
    early, late = view("Q:", 200), view("Q:rr", 200)
    games = [slice(game, game + 1) for game in range(200)]
    first, second = np.hstack([[policy.act(early[g]), policy.act(late[g])] for g in games])
    assert 70 < np.count_nonzero(first == 0) < 130
    np.testing.assert_array_equal(second, first)


def test_a_policy_file_keeps_a_pair_and_its_bytes(tmp_path):
    pair = TablePolicy(GAME, [GAME.tree.uniform, solve(GAME, iterations=3).table])
    for name in "ab":
        save_policy(tmp_path / name, GAME, pair.stored())
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    np.testing.assert_allclose(
        load_player(GAME, str(tmp_path / "a")).tables, pair.tables, atol=1e-15
    )


def test_files_that_cannot_be_played_are_named(tmp_path):
    path = tmp_path / "policy.safetensors"

    def refused(message, game=GAME):
        with pytest.raises(InputError, match=rf"policy\.safetensors.*{message}"):
            load_policy(path, game)

    refused("no such")
    save_policy(path, GAME, tabulate(GAME, "uniform").stored())
    refused('cannot play "leduc-textbook"', get_game("leduc-textbook"))
    path.write_bytes(path.read_bytes()[:-9])
    refused("damaged")
    save_file({"weights": np.zeros(3)}, path)
    refused("not a policy file")
    save_file({}, path, {"evalkit": json.dumps({"format": 2})})
    refused("Upgrade")
    save_policy(path, GAME, StoredPolicy("table", {}, {"other": np.zeros(3)}))
    refused("needs 'tables'")
    save_policy(path, GAME, StoredPolicy("tabel", {}, {"tables": np.zeros(3)}))
    refused('mean "table"')
