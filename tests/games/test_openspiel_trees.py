"""OpenSpiel's games as trees, held to OpenSpiel itself."""

import numpy as np
import pytest

import evalkit
from evalkit import Run
from evalkit._games.agents.trainer import TRAINERS
from evalkit._games.arena.play.aivat import aivat_values
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.rules.adapters import openspiel_tree
from evalkit._games.rules.registry import GAMES
from evalkit._games.rules.sequence_form import sequence_form

pyspiel = pytest.importorskip("pyspiel")
policies = pytest.importorskip("open_spiel.python.policy")

SMALL = [
    "kuhn_poker",
    "leduc_poker",
    "liars_dice(dice_sides=3)",
    "goofspiel(imp_info=True,num_cards=3)",
    "goofspiel(imp_info=True,num_cards=3,returns_type=point_difference,points_order=descending)",
    "dark_hex(num_rows=2,num_cols=2)",
    "sheriff(max_bribe=1,max_items=1,num_rounds=1)",
]
KUHN = "openspiel:kuhn_poker"


def random_policy(name, seed=0):
    policy = policies.TabularPolicy(pyspiel.load_game_as_turn_based(name))
    weights = np.random.default_rng(seed).exponential(size=policy.legal_actions_mask.shape)
    weights *= policy.legal_actions_mask
    policy.action_probability_array = weights / weights.sum(axis=1, keepdims=True)
    return policy


@pytest.mark.parametrize(
    "name", [*SMALL[:-1], pytest.param("liars_dice(dice_sides=5)", marks=pytest.mark.slow)]
)
def test_every_form_of_a_random_policy_has_pyspiels_values(name):
    policy, game = random_policy(name), f"openspiel:{name}"
    compiled = policies.python_policy_to_pyspiel_policy(policy)
    expected = pyspiel.exploitability(policy.game, compiled)
    for form in (policy, compiled, policy.to_dict()):
        assert evalkit.exploitability(game, form) == pytest.approx(expected, abs=1e-9)
    other = policies.python_policy_to_pyspiel_policy(random_policy(name, 1))
    start = policy.game.new_initial_state()
    first, _ = pyspiel.expected_returns(start, [compiled, other], -1, True)
    assert evalkit.head_to_head(game, policy, other, seat=0) == pytest.approx(first, abs=1e-9)


def test_a_constant_sum_is_taken_off():
    def efg(shift):
        leaves = "\n".join(
            'p "" 2 1 "" { "l" "r" } 0\n'
            + "\n".join(f't "" {n} "" {{ {x + shift} {-x} }}' for n, x in pair)
            for pair in ([(1, 3), (2, -1)], [(3, -2), (4, 1)])
        )
        return f'EFG 2 R "" {{ "a" "b" }} ""\np "" 1 1 "" {{ "u" "d" }} 0\n{leaves}\n'

    values = []
    for shift in (0, 10):
        game = GAMES["openspiel:"]("kuhn_poker")
        game.spiel, game.action_names = pyspiel.load_efg_game(efg(shift)), list("udlr")
        values.append(evalkit.nash_conv(game, "uniform"))
        assert game.as_tree().tree.constant_sum == shift
    assert values == pytest.approx([1.0, 1.0])
    with pytest.raises(evalkit.InputError, match="nor do its payoffs have any constant sum"):
        evalkit.exploitability(f"openspiel:{SMALL[-1]}", "uniform")


@pytest.mark.slow
def test_a_responder_remembers_what_the_information_strings_forget():
    game = "openspiel:dark_hex(num_rows=3,num_cols=2)"
    tree = evalkit.get_game(game).as_tree().tree
    assert (tree.n_infosets, len(set(tree.known)), len(set(tree.names))) == (19_842, 12_182, 19_842)
    assert evalkit.exploitability(game, "uniform") == pytest.approx(0.8, abs=1e-9)
    policy = random_policy(game.partition(":")[2])
    expected = pyspiel.exploitability(policy.game, policies.python_policy_to_pyspiel_policy(policy))
    assert evalkit.exploitability(game, policy) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", SMALL)
def test_the_tree_plays_the_adapters_games_key_for_key(name):
    adapter = evalkit.get_game(f"openspiel:{name}")
    table, seen = evalkit.tabulate(adapter, random_policy(name)), {}
    deals, seats = Run(0, None).deals(count=60), np.arange(60, dtype=np.int8) % 2
    for game in (adapter, adapter.as_tree()):
        shown = seen[game] = []

        def watch(move, slots, state, actions, game=game, shown=shown):
            shown += [game.conceal(state), game.in_words(state[:1]), game.describe(state[:1])]

        played = play(game, (table, table), deals, seats, FaultRule(), watch)
        shown += [played.actions, played.payoffs]
    np.testing.assert_equal(*seen.values())


def test_openspiels_leduc_policies_are_read_in_the_textbook_game():
    uniform = policies.TabularPolicy(pyspiel.load_game("leduc_poker"))
    forms = uniform, uniform.to_dict(), uniform.action_probability_array
    for form in (*forms, pyspiel.UniformRandomPolicy(uniform.game)):
        assert evalkit.exploitability("leduc-textbook", form) == pytest.approx(2.373611111111)

    solver = pyspiel.CFRPlusSolver(uniform.game)
    for _ in range(3):
        solver.evaluate_and_update_policy()
    table = evalkit.tabulate("leduc-textbook", solver.average_policy())
    ours = evalkit.solve("leduc-textbook", iterations=3)
    np.testing.assert_allclose(table.table, ours.table, atol=1e-9)

    by_suit = random_policy("leduc_poker")
    expected = evalkit.exploitability("openspiel:leduc_poker", by_suit)
    assert evalkit.exploitability("leduc-textbook", by_suit.action_probability_array) == expected
    with pytest.raises(evalkit.InputError, match="differently by suit"):
        evalkit.tabulate("leduc-textbook", by_suit)


def test_a_policy_for_each_seat_is_asked_about_its_own():
    whole = random_policy("kuhn_poker")
    halves = [policies.TabularPolicy(whole.game, players=[seat]) for seat in (0, 1)]
    for half in halves:
        half.action_probability_array = np.array(
            [whole.policy_for_key(k) for k in half.state_lookup]
        )
    assert evalkit.exploitability(KUHN, halves) == evalkit.exploitability(KUHN, whole)
    with pytest.raises(evalkit.InputError, match="for both players"):
        evalkit.exploitability(KUHN, halves[0])


@pytest.mark.parametrize(
    ("game", "agent", "words"),
    [
        (KUHN, lambda: random_policy("kuhn_poker").action_probability_array, "bare array"),
        (KUHN, lambda: random_policy("liars_dice(dice_sides=2)"), "is for OpenSpiel's liars_dice"),
        ("leduc", lambda: random_policy("kuhn_poker"), 'cannot play "leduc"'),
        ("openspiel:chess", lambda: "uniform", "up to .* nodes.*evalkit exploit"),
        ("openspiel:phantom_ttt", lambda: "uniform", "up to 5,000,000 nodes"),
        ("openspiel:pig", lambda: "uniform", "evalkit exploit"),
        ("gin-rummy", lambda: "uniform", "evalkit exploit"),
    ],
)
def test_what_has_no_exact_value_is_refused(game, agent, words):
    with pytest.raises(evalkit.InputError, match=words):
        evalkit.exploitability(game, agent())


def test_a_tree_is_cached_and_a_damaged_one_grown_again(tmp_path, monkeypatch):
    monkeypatch.setattr(openspiel_tree.platformdirs, "user_cache_path", lambda name: tmp_path)
    monkeypatch.setattr(openspiel_tree, "_CACHED_FROM", 1)

    def value():
        return evalkit.exploitability(GAMES["openspiel:"]("kuhn_poker"), "uniform")

    assert value() == pytest.approx(11 / 24)
    (file,) = (tmp_path / "trees").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    assert value() == pytest.approx(11 / 24)
    monkeypatch.delattr(openspiel_tree, "build_nodes")
    assert value() == pytest.approx(11 / 24)


@pytest.mark.parametrize("name", SMALL[1:4])
def test_the_best_response_wins_the_exploitability_and_its_gains_add_up_to_it(name):
    game, policy = f"openspiel:{name}", random_policy(name)
    response, expected = evalkit.best_response(game, policy), evalkit.exploitability(game, policy)
    assert evalkit.head_to_head(game, response, policy) == pytest.approx(expected)
    assert response.gains(None)["gain"].sum() == pytest.approx(expected)


def test_the_one_mistake_is_where_most_is_lost():
    table = evalkit.solve(KUHN).to_frame()
    table.loc["2b"] = [1.0, 0.0]  # folds the king to a bet
    worst = evalkit.best_response(KUHN, table).losses(1)
    assert (worst.index[0], worst["best_action"].iloc[0]) == ("2b", "1")
    mended = table.copy()
    mended.loc["2b"] = [0.0, 1.0]
    saved = evalkit.exploitability(KUHN, table) - evalkit.exploitability(KUHN, mended)
    assert worst["loss"].item() == pytest.approx(saved)
    assert evalkit.best_response("openspiel:matrix_rps", "uniform").losses()["loss"].max() < 1e-12


@pytest.mark.parametrize("name", SMALL[:4])
@pytest.mark.parametrize("known", [(0, 1), (0,), (1,)])
def test_aivat_has_the_exact_mean_and_less_variance(name, known):
    game = evalkit.get_game(f"openspiel:{name}").as_tree()
    tree, form = game.tree, sequence_form(game.tree)
    tables = [evalkit.solve(game, iterations=5).table, evalkit.solve(game, iterations=20).table]
    values = aivat_values(game, *(tables[at] if at in known else None for at in (0, 1)))
    for seat in (0, 1):
        reach = tree.deals * (tree.seat == -1)
        for who in (0, 1):
            reach = reach * form.reach(tables[who])[tree.sequences[:, seat ^ who]]
        exact = reach @ tree.payoffs[:, seat]
        assert reach @ values[seat] == pytest.approx(exact, abs=1e-12)
        assert reach @ (values[seat] - exact) ** 2 < reach @ (tree.payoffs[:, seat] - exact) ** 2


def test_the_arena_gives_exact_values_for_openspiels_own_policy(tmp_path):
    policy, out = random_policy("kuhn_poker"), tmp_path / "games.parquet"
    pairing = evalkit.arena(KUHN, {"a": policy, "b": "cfr"}, games=600, out=out)["a", "b"]
    assert pairing.exact == pytest.approx(evalkit.head_to_head(KUHN, policy, evalkit.solve(KUHN)))
    for low, high in (pairing.interval, pairing.aivat.interval):
        assert abs(pairing.exact - (low + high) / 2) < high - low
    assert evalkit.recompute(out).ok


def test_a_short_round_robin_grows_no_large_tree():
    game = "openspiel:tic_tac_toe"
    found = evalkit.arena(game, {"a": "random", "b": "random"}, games=2)
    assert (found.pairings[0].exact, found.exploitability) == (None, {})


def test_an_openspiel_policy_plays_a_large_game():
    uniform = policies.UniformRandomPolicy(pyspiel.load_game("connect_four"))
    pairing = evalkit.arena("openspiel:connect_four", [uniform, "random"], games=10).pairings[0]
    assert (pairing.exact, pairing.faults[0].total) == (None, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "settings", "share"),
    [
        ("q-learning", {"episodes": 600_000, "opponent": "random", "epsilon_end": 1.0}, 0.9),
        ("dqn", {"episodes": 8_000, "learning_rate": 0.001}, 0.6),
    ],
)
def test_trainers_learn_where_chance_acts_in_mid_game(algorithm, settings, share):
    game, trainer = evalkit.get_game("openspiel:leduc_poker"), TRAINERS[algorithm]()
    run = evalkit.Run(0, trainer.settings(**settings))
    assert trainer.objection(game, run.settings) is None
    *_, last = trainer.train(game, [run], "cpu")
    assert evalkit.head_to_head(game, last.policy, "uniform") > share * 2.373611


@pytest.mark.slow
def test_nfsp_trains_on_a_tree_of_over_65535_nodes():
    game, trainer = evalkit.get_game("openspiel:liars_dice"), TRAINERS["nfsp"]()
    settings = trainer.settings(preset="openspiel", episodes=200_000, rl_learning_rate=0.1)
    *_, last = trainer.train(game, [evalkit.Run(0, settings)], "cpu")
    assert last.state["replay"].max() > 2**16
    assert evalkit.exploitability(game, "uniform") == pytest.approx(0.780744323192, abs=1e-9)
    assert evalkit.exploitability(game, last.policy) < 0.7
