import numpy as np
import pandas as pd
import pytest

from evalkit._agents.policy import View
from evalkit._agents.rlcard import RLCardPolicy
from evalkit._api.arena import arena
from evalkit._arena.log.replay import replay
from evalkit._arena.standings.recompute import recompute_log
from evalkit._errors import InputError
from evalkit._games.registry import GAMES, get_game
from evalkit._random import deal_keys

REAL_GAMES = [
    "rlcard:leduc-holdem",
    "rlcard:limit-holdem",
    "rlcard:no-limit-holdem",
    "rlcard:uno",
    "rlcard:gin-rummy",
    "pettingzoo:tictactoe_v3",
    "pettingzoo:leduc_holdem_v4",
    "pettingzoo:texas_holdem_no_limit_v6",
    "pettingzoo:rps_v2",
    "openspiel:kuhn_poker",
    "openspiel:pig(winscore=10)",
    "openspiel:goofspiel(num_cards=4)",
]


def needs(name):
    module = name.partition(":")[0]
    pytest.importorskip({"openspiel": "pyspiel"}.get(module, module))
    if module == "pettingzoo":
        pytest.importorskip("pygame")


def first_legal(observation, legal):
    assert np.isfinite(observation).all()
    return int(legal.argmax())


@pytest.mark.parametrize("name", REAL_GAMES)
def test_a_seed_repeats_the_games_and_the_log_replays(name, tmp_path):
    needs(name)
    logs = []
    for seed in (1, 2, 1):
        if seed == 2:  # What was played before must not matter, nor which environment is used.
            get_game.cache_clear()
        out = tmp_path / f"{len(logs)}.parquet"
        found = arena(name, ["random", first_legal], games=12, seed=seed, out=out, jobs=1)
        assert found.pairings[0].faults[1].total == 0
        logs.append(pd.read_parquet(out))
    pd.testing.assert_frame_equal(logs[0], logs[2])
    assert (logs[0].actions != logs[1].actions).any()
    get_game.cache_clear()
    assert recompute_log(out).problems == ()
    assert replay(out, 5).ok


@pytest.mark.parametrize("name", REAL_GAMES)
def test_an_environment_that_is_used_again_forgets_its_last_game(name):
    needs(name)
    game = get_game(name)
    used = game.environment()
    for key in deal_keys(0, count=8).tolist():
        new = game.environment()
        for environment in (used, new):
            environment.deal(key)
        assert used.seat == new.seat
        assert np.array_equal(used.observation(), new.observation())
        used.take(used.legal()[0])


def test_a_step_leaves_the_earlier_state_as_it_was():
    game = GAMES["rlcard:"]("uno")
    state = game.start(deal_keys(0, count=5))
    before, legal = game.observe(state), game.legal(state)
    after = game.step(state, legal.argmax(axis=1))
    assert (game.observe(after) != before).any()
    assert np.array_equal(game.observe(state), before)
    assert np.array_equal(game.legal(state), legal)


def covers(interval, value):
    """Twice a 95% interval's width."""
    low, high = interval
    return abs(value - (low + high) / 2) < high - low


def test_random_kuhn_poker_has_its_known_value():
    needs("openspiel:")
    found = arena("openspiel:kuhn_poker", ["random", "random"], games=8000, jobs=1)
    assert covers(found.pairings[0].seats[0].interval, 1 / 8)


def test_random_tic_tac_toe_has_its_known_rates():
    needs("pettingzoo:")
    seat = arena("pettingzoo:tictactoe_v3", ["random"] * 2, games=600, jobs=1).pairings[0].seats[0]
    assert covers(seat.win_interval, 737 / 1260)
    assert covers(seat.draw_interval, 8 / 63)


def test_rlcards_leduc_has_the_exact_value_of_ours():
    found = arena("rlcard:leduc-holdem", ["always-raise", "random"], games=2000, jobs=1)
    assert covers(found.pairings[0].interval, 1.185185185185)


def test_an_agent_that_names_its_card_plays_that_card():
    class Rule:
        use_raw = True

        def eval_step(self, state):
            said.append(state["raw_legal_actions"][-1])
            return said[-1], []

    said = []
    game = get_game("rlcard:uno")
    keys = deal_keys(3, count=100)
    view = View(game, game.start(keys), keys, np.arange(100), sees_hidden=False)
    actions = RLCardPolicy(game, [Rule()]).act(view)
    assert [game.action_names[action] for action in actions] == said


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("rlcard:doudizhu", "is for 3 players"),
        ("rlcard:unno", 'Did you mean "uno"'),
        ("openspiel:kuhn", "OpenSpiel has no game"),
        ("openspiel:kuhn_poker(players=3)", "is for 3 players"),
        ("pettingzoo:tictactoe_v99", 'Did you mean "tictactoe_v3"|Cannot load'),
        ("pettingzoo:no_such_module", "no installed module"),
    ],
)
def test_a_game_that_cannot_be_played_is_refused(name, words):
    needs(name)
    with pytest.raises(InputError, match=words):
        get_game(name)
