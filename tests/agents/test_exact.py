import random
from itertools import permutations

import numpy as np
import pyspiel
import pytest
import rlcard
import rlcard.models
import torch
from rlcard.agents import DQNAgent, NFSPAgent, RandomAgent

from evalkit import (
    InputError,
    Policy,
    TablePolicy,
    best_response_values,
    exploitability,
    get_game,
    head_to_head,
    nash_conv,
    solve,
    tabulate,
)

LEDUC, TEXTBOOK = get_game("leduc"), get_game("leduc-textbook")


class Agent:
    """An RLCard agent from a function of the state, which gives what `eval_step` does."""

    use_raw = False

    def __init__(self, eval_step):
        self.eval_step = eval_step


def prefers(*names):
    return Agent(lambda state: (next(n for n in names if n in state["raw_legal_actions"]), []))


def tight(state):
    hand, board = state["raw_obs"]["hand"], state["raw_obs"]["public_card"]
    strong = hand[1] == "K" or (board is not None and board[1] == hand[1])
    return prefers(*(("raise", "call") if strong else ("check", "fold"))).eval_step(state)


def random_table(game, seed):
    weights = np.random.default_rng(seed).random(game.tree.legal.shape) ** 3 * game.tree.legal
    return weights / weights.sum(axis=1, keepdims=True)


# From a brute-force walk of RLCard's environment over all 120 deals and both blinds.
@pytest.mark.parametrize(
    ("agent", "exploitable", "against_uniform"),
    [
        (lambda: RandomAgent(4), 1.471604938272, 0),
        (lambda: prefers("call", "check"), 0.733333333333, 0.583333333333),
        (lambda: rlcard.models.load("leduc-holdem-rule-v1"), 1.133333333333, 1.185185185185),
        (lambda: prefers("fold"), 0.75, -0.5),
        (lambda: Agent(tight), 0.433333333333, 0.434567901235),
        (lambda: rlcard.models.load("leduc-holdem-cfr").agents, 0.458136753370, 0.662840115492),
    ],
)
def test_reference_values(agent, exploitable, against_uniform):
    table = tabulate("leduc", agent())
    assert exploitability("leduc", table) == pytest.approx(exploitable, abs=1e-9)
    assert nash_conv("leduc", table) == pytest.approx(2 * exploitable, abs=1e-9)
    assert head_to_head("leduc", table, "uniform") == pytest.approx(against_uniform, abs=1e-9)


def as_openspiel(table):
    game, rows = pyspiel.load_game("leduc_poker"), {}
    numbers = np.array([1, 2, 0, 1])

    def walk(node, state, board):
        state = state.child(board) if state.is_chance_node() else state
        legal = np.flatnonzero(TEXTBOOK.tree.children[node] >= 0)
        if len(legal):
            row = zip(numbers[legal], table[TEXTBOOK.tree.infoset[node], legal], strict=True)
            rows[state.information_state_string()] = sorted(row)
        for action in legal:
            walk(TEXTBOOK.tree.children[node, action], state.child(numbers[action]), board)

    for (a, b, board), root in zip(permutations(range(6), 3), TEXTBOOK.tree.roots, strict=True):
        walk(root, game.new_initial_state().child(a).child(b), board)
    return game, pyspiel.TabularPolicy(rows)


@pytest.mark.slow
def test_textbook_values_are_openspiels():
    first, second = random_table(TEXTBOOK, 0), random_table(TEXTBOOK, 1)
    (game, a), (_, b) = as_openspiel(first), as_openspiel(second)
    assert nash_conv(TEXTBOOK, first) == pytest.approx(pyspiel.nash_conv(game, a), abs=1e-9)
    assert exploitability(TEXTBOOK, "uniform") == pytest.approx(2.373611111111, abs=1e-9)

    root = game.new_initial_state()
    value = pyspiel.expected_returns(root, [a, b], -1, True)[0]
    assert head_to_head(TEXTBOOK, first, second, seat=0) == pytest.approx(value, abs=1e-9)
    assert head_to_head(TEXTBOOK, second, first, seat=1) == pytest.approx(-value, abs=1e-9)

    # Seat 0's responder meets the second of a pair.
    expected = [
        pyspiel.TabularBestResponse(game, seat, opponent).value("")
        for seat, opponent in enumerate([b, a])
    ]
    values = best_response_values(TEXTBOOK, (first, second))
    assert values.by_seat == pytest.approx(expected, abs=1e-9)
    assert values.by_opponent == pytest.approx(expected[::-1], abs=1e-9)
    assert str(values).count("chips a game") == len(values.to_frame()) == 6


@pytest.mark.slow
def test_each_of_a_pair_sits_in_both_of_rlcards_blinds():
    pair = prefers("fold"), prefers("raise", "call", "check")
    values = best_response_values("leduc", pair)
    assert values.by_opponent == pytest.approx((0.75, 1.133333333333))
    assert exploitability("leduc", pair) == pytest.approx(np.mean(values.by_opponent))
    assert head_to_head("leduc", pair, "uniform") == pytest.approx((-0.5 + 1.185185185185) / 2)


def test_a_pair_plays_as_one_of_them_drawn_for_the_game():
    first, second, opponent = (random_table(LEDUC, seed) for seed in range(3))
    apart = [head_to_head(LEDUC, table, opponent) for table in (first, second)]
    assert head_to_head(LEDUC, (first, second), opponent) == pytest.approx(np.mean(apart))


def test_an_agent_that_looks_at_its_number_is_a_pair():
    agents = prefers("fold"), prefers("call", "check")
    both = Agent(lambda state: agents[state["raw_obs"]["current_player"]].eval_step(state))
    assert exploitability("leduc", both) == pytest.approx((0.75 + 0.733333333333) / 2)


@pytest.mark.slow
def test_rlcards_networks_equal_their_agents_and_leave_no_trace():
    torch.manual_seed(0)
    nfsp = NFSPAgent(4, [36], [8], q_mlp_layers=[8], q_epsilon_decay_steps=2)
    dqn = DQNAgent(num_actions=4, state_shape=[36], mlp_layers=[8])
    nfsp.policy_network.train()
    before = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()

    by_module = tabulate("leduc", nfsp.policy_network).table
    assert all(module.training for module in nfsp.policy_network.modules())
    nfsp.policy_network.eval()
    np.testing.assert_allclose(tabulate("leduc", nfsp).table, by_module, atol=1e-6)
    greedy = tabulate(TEXTBOOK, dqn.q_estimator.qnet, outputs="values")
    np.testing.assert_array_equal(tabulate(TEXTBOOK, dqn).table, greedy.table)

    after = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
    np.testing.assert_equal(after, before)


def test_a_modules_numbers_are_never_guessed():
    linear = torch.nn.Linear(36, 4).double()
    with pytest.raises(InputError, match='outputs="logits"'):
        exploitability("leduc", linear)
    softmax = tabulate("leduc", torch.nn.Sequential(linear, torch.nn.Softmax(dim=1)))
    np.testing.assert_allclose(tabulate("leduc", linear, outputs="logits").table, softmax.table)


def test_tables_in_every_form():
    table = random_table(LEDUC, 0)
    frame = tabulate("leduc", table).to_frame()
    forms = [frame.iloc[::-1, ::-1], frame.to_dict("index"), table.tolist(), table.astype("f4")]
    for form in [*forms, lambda observations, legal: table]:
        np.testing.assert_allclose(tabulate("leduc", form).table, table, atol=1e-6)


class Folder(Policy):
    def act(self, view):
        return np.full(len(view), 2)


class Sampler(Policy):
    def act(self, view):
        return np.where(view.legal[:, 1] & (view.keys % np.uint64(100) == 0), 1, 2)


def test_a_policy_needs_no_probabilities_if_it_is_deterministic():
    assert exploitability("leduc", Folder()) == pytest.approx(0.75)


def with_row(*row):
    table = LEDUC.tree.uniform.copy()
    table[LEDUC.tree.names.index("Q:")] = row
    return table


def seldom_raises(state):
    return (1 if 1 in state["legal_actions"] and np.random.rand() < 0.002 else 2), {}


def by_suit(state):
    return prefers(*["fold"] * (state["raw_obs"]["hand"][0] == "S"), "call", "check").eval_step(
        state
    )


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        (with_row(np.nan, 0.5, 0.5, 0), r'"Q:".*"call" \(nan\) is not a finite'),
        (with_row(1.5, -0.5, 0, 0), r'"Q:".*"raise" \(-0.5\) is negative'),
        (with_row(0.5, 0, 0, 0.5), '"Q:".*"check".*illegal'),
        (with_row(0.5, 0.2, 0, 0), '"Q:".*sum to 0.7'),
        (np.ones((84, 4)) / 4, "288 information sets"),
        ({"Q:": [1, 0, 0, 0]}, "lacks 287"),
        ({"A:": [1, 0, 0, 0]}, "no information set 'A:'"),
        (Agent(seldom_raises), "samples .*without giving probabilities"),
        (Sampler(), "samples its action"),
        (Agent(by_suit), "looks at suits"),
        (Agent(lambda state: (3, {})), "plays 3, which is illegal"),
        (Agent(lambda state: (2, {"probs": {"fold": np.nan}})), "not a finite"),
        (Agent(lambda state: (2, {"probs": {"fold": 0.5, "check": 0.5}})), "illegal"),
        (Agent(lambda state: (2, {"probs": {"flod": 1}})), "not a probability for each"),
        (lambda observations, legal: legal * np.nan, "NaN"),
        (torch.nn.Linear(30, 4), "must turn observations"),
        (TablePolicy(TEXTBOOK, TEXTBOOK.tree.uniform), 'is for "leduc-textbook"'),
        (None, "Cannot read a policy"),
        ("absent.safetensors", "no policy file absent"),
    ],
)
def test_what_has_no_exact_value_is_refused(agent, message):
    with pytest.raises(InputError, match=message):
        exploitability("leduc", agent)


@pytest.mark.parametrize("game", ["leduc", "leduc-textbook"])
def test_cfr_plus_is_near_equilibrium(game):
    policy = solve(game)
    assert 0 <= exploitability(game, policy) < 1e-3
    if game == "leduc-textbook":
        assert head_to_head(game, policy, policy, seat=0) == pytest.approx(-0.0856, abs=1e-4)


@pytest.mark.parametrize("plus", [False, True])
def test_cfr_takes_openspiels_steps(plus):
    game = pyspiel.load_game("leduc_poker")
    solver = (pyspiel.CFRPlusSolver if plus else pyspiel.CFRSolver)(game)
    for _ in range(10):
        solver.evaluate_and_update_policy()
    ours = exploitability(TEXTBOOK, solve(TEXTBOOK, iterations=10, plus=plus))
    assert ours == pytest.approx(pyspiel.exploitability(game, solver.average_policy()), abs=1e-9)
