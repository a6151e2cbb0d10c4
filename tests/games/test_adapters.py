import numpy as np
import pandas as pd
import pytest

from evalkit import InputError, Run, View, arena, exploit, get_game, recompute, replay
from evalkit._games.agents.foreign import as_policy
from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.registry import GAMES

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


@pytest.mark.slow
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
    assert recompute(out).problems == ()
    assert replay(out, 5).ok


@pytest.mark.parametrize(
    "name", [*REAL_GAMES, "pettingzoo:texas_holdem_v4", "pettingzoo:connect_four_v3"]
)
def test_an_environment_that_is_used_again_forgets_its_last_game(name):
    needs(name)
    game, draws = get_game(name), np.random.default_rng(0)
    used = game.environment()
    for key in Run(0, None).deals(count=6).tolist():
        new = game.environment()
        for environment in (used, new):
            environment.deal(key)
        for _ in range(40):
            assert used.seat == new.seat
            if used.seat == NOBODY:
                assert list(used.payoffs()) == list(new.payoffs())
                assert np.abs(used.payoffs()).max() <= max(map(abs, game.payoff_range))
                break
            assert np.array_equal(used.observation(), new.observation())
            assert list(used.legal()) == list(new.legal())
            action = int(draws.choice(list(used.legal())))
            for environment in (used, new):
                environment.take(action)


def illegal(observation, legal):
    return 99


def test_a_forfeit_costs_no_less_than_losing_every_round(tmp_path, monkeypatch):
    needs(name := "pettingzoo:rps_v2")
    assert arena(name, [illegal, "random"], games=2, jobs=1).pairings[0].payoff == -15
    with monkeypatch.context() as earlier:
        earlier.setattr(get_game(name), "version", 1)
        earlier.setattr(get_game(name), "payoff_range", (-1.0, 1.0))
        arena(name, [illegal, "random"], games=2, jobs=1, out=(log := tmp_path / "old.parquet"))
    assert recompute(log).problems == () and replay(log, 0).ok


def test_a_forfeit_is_refused_where_the_stakes_are_unknown(tmp_path, monkeypatch):
    needs("pettingzoo:")
    (tmp_path / "long_rps.py").write_text(
        "from pettingzoo.classic.rps.rps import raw_env\nclass env(raw_env): pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="--on-fault random"):
        arena("pettingzoo:long_rps", [illegal, "random"], games=2, jobs=1)
    found = arena("pettingzoo:long_rps", [illegal, "random"], games=2, jobs=1, on_fault="random")
    assert found.pairings[0].faults[0].total == 30


JACKPOT = """
import numpy as np
from pettingzoo.classic.rps.rps import raw_env

class env(raw_env):
    metadata = raw_env.metadata | {metadata}

    def __init__(self):
        super().__init__(max_cycles=1)

    def reset(self, seed=None, options=None):
        np.random.seed(0)
        super().reset(seed, options)
        self.stake = 50 if seed % 100 == 1 else 1

    def step(self, action):
        super().step(action)
        self.rewards = {{agent: self.stake * paid for agent, paid in self.rewards.items()}}
"""


@pytest.fixture
def jackpot(tmp_path, monkeypatch):
    """One round of rock, paper, scissors that seeds NumPy, and in which a few deals pay 50."""
    needs("pettingzoo:")

    def named(module, **metadata):
        (tmp_path / f"{module}.py").write_text(JACKPOT.format(metadata=metadata))
        monkeypatch.syspath_prepend(tmp_path)
        return f"pettingzoo:{module}"

    return named


def test_nothing_rests_on_a_range_that_was_not_stated(jackpot):
    name, one_sided = jackpot("unstated"), [lambda o, legal: 1, lambda o, legal: 0]
    for agents, options in (([illegal, "random"], {}), (one_sided, {"until": 0.1})):
        with pytest.raises(InputError, match="payoff_range"):
            arena(name, agents, games=10, **options)
    with pytest.raises(InputError, match="payoff_range"):
        exploit(name, "random", score="payoff")
    mostly_paper = [lambda o, legal: [0.1, 0.9, 0], lambda o, legal: 0]
    found = arena(name, mostly_paper, games=60, out="games.parquet")
    assert found.pairings[0].interval == (-np.inf, np.inf) and "payoff_range" in str(found)
    assert recompute("games.parquet").ok


def test_a_stated_range_is_checked(jackpot):
    with pytest.raises(InputError, match="50, outside its payoff_range of -1 to 1"):
        arena(jackpot("understated", payoff_range=(-1, 1)), ["random"] * 2, games=600, jobs=1)


def test_an_environment_that_seeds_numpy_does_not_fix_a_players_draws(jackpot):
    drawn = set()

    def noisy(observation, legal):
        drawn.add(np.random.random())
        return 0

    arena(jackpot("seeding"), [noisy, "random"], games=20)
    assert len(drawn) == 20


def test_a_step_leaves_the_earlier_state_as_it_was():
    game = GAMES["rlcard:"]("uno")
    state = game.start(Run(0, None).deals(count=5))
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


@pytest.mark.slow
def test_random_tic_tac_toe_has_its_known_rates():
    needs("pettingzoo:")
    seat = arena("pettingzoo:tictactoe_v3", ["random"] * 2, games=600, jobs=1).pairings[0].seats[0]
    assert covers(seat.win_interval, 737 / 1260)
    assert covers(seat.draw_interval, 8 / 63)


@pytest.mark.slow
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
    keys = Run(3, None).deals(count=100)
    view = View(game, game.start(keys), keys, np.arange(100), sees_hidden=False)
    actions = as_policy(Rule(), game, "rule", {}).act(view)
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
