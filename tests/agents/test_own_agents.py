"""Users' own agents, about which nothing may be assumed."""

import itertools
import random
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyspiel
import pytest
import torch
from open_spiel.python import policy as spiel_policy
from open_spiel.python import rl_environment
from open_spiel.python.algorithms import mcts, random_agent, tabular_qlearner

import evalkit
from evalkit import Agent, InputError, arena, exploitability
from evalkit._games.agents.simple import random_actions
from evalkit._games.arena import shards

KUHN, TIC_TAC_TOE, HEX = (
    "openspiel:kuhn_poker",
    "openspiel:tic_tac_toe",
    "openspiel:hex(board_size=3)",
)
SEEDED = """
import numpy as np

class Uniform:
    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)
    def __call__(self, observation, legal):
        return self.rng.choice(np.flatnonzero(legal))
"""
UNIFORM = ["a=seeded:Uniform(seed=1)", "b=seeded:Uniform(seed=2)"]


def actions(game, agents, **options):
    arena(game, agents, out="games.parquet", overwrite=True, **options)
    return pd.read_parquet("games.parquet")["actions"].tolist()


def test_an_agents_own_random_stream_never_restarts_whatever_the_jobs():
    Path("seeded.py").write_text(SEEDED)
    played = actions(HEX, UNIFORM, games=600, jobs=1)
    rngs, expected = [np.random.default_rng(seed) for seed in (1, 2)], []
    for number in range(600):
        state = pyspiel.load_game("hex(board_size=3)").new_initial_state()
        while not state.is_terminal():
            rng = rngs[state.current_player() ^ number % 2]
            state.apply_action(rng.choice(state.legal_actions()))
        expected.append(" ".join(map(str, state.history())))
    assert played == expected == actions(HEX, UNIFORM, games=600, jobs=2)


def test_nor_does_it_restart_after_an_interruption(monkeypatch, caplog):
    Path("seeded.py").write_text(SEEDED)
    whole, play = actions(HEX, UNIFORM, games=300), shards.play_match

    def stopping(match, *rest):
        if match.first > 50:
            raise KeyboardInterrupt
        return play(match, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shards, "play_match", stopping)
        actions(HEX, UNIFORM, games=300)
    assert 'will be played again, as the state of "a"' in caplog.text
    assert actions(HEX, UNIFORM, games=300) == whole


class Counter:
    """Plays by the number of its own moves in this game, which `twin` reads off the board."""

    resets = 0

    def reset(self):
        self.turn, self.resets = 0, self.resets + 1

    def __call__(self, observation, legal):
        self.turn += 1
        return np.flatnonzero(legal)[-(self.turn % 2)]


def twin(observation, legal):
    return np.flatnonzero(legal)[-(((9 - legal.sum()) // 2 + 1) % 2)]


@pytest.mark.parametrize("opponent", ["random", "batched"])
def test_an_agent_with_a_memory_plays_whole_games(opponent):
    other = "random" if opponent == "random" else Batched()
    counter = Counter()
    assert actions(TIC_TAC_TOE, [counter, other], games=60) == actions(
        TIC_TAC_TOE, [twin, other], games=60
    )
    assert counter.resets == 60


class Batched(evalkit.Policy):
    def act(self, view):
        return random_actions(view.legal, view.keys)


@pytest.mark.parametrize(
    "name", ["leduc", KUHN, "openspiel:leduc_poker", "openspiel:pig(winscore=10)", "othello6"]
)
def test_whole_games_are_the_games_of_the_batched_loop(name):
    def by_sight(observation, legal):
        return np.flatnonzero(legal)[int(observation.ravel().nonzero()[0].sum()) % legal.sum()]

    class InBatches(evalkit.Policy):
        def act(self, view):
            return np.array([*map(by_sight, view.observation, view.legal)])

    logs = []
    for agent in (by_sight, InBatches()):
        arena(name, {"a": agent, "b": "random"}, games=40, out="g.parquet", overwrite=True)
        logs.append(pd.read_parquet("g.parquet").drop(columns="study"))
    pd.testing.assert_frame_equal(*logs)


def test_a_trainers_games_against_it_are_whole_too():
    Path("mine.py").write_text(
        "class Agent:\n"
        "    def reset(self): self.free = 10\n"
        "    def __call__(self, observation, legal):\n"
        "        assert legal.sum() in (self.free - 1, self.free - 2)\n"
        "        self.free = legal.sum()\n"
        "        return legal.argmax()\n"
    )
    players = [evalkit.load_player(TIC_TAC_TOE, name) for name in ("random", "mine:Agent")]
    payoffs, _ = evalkit.play_games(TIC_TAC_TOE, players, range(20), [0, 1] * 10)
    assert payoffs.shape == (20, 2)


@pytest.mark.parametrize("until", [None, 0.2])
def test_repeated_games_count_once(until):
    agents = {"twin": twin, "first": lambda observation, legal: legal.argmax()}
    found = arena("openspiel:connect_four", agents, games=200, until=until, out="games.parquet")
    (pairing,) = found.pairings
    assert (pairing.n, pairing.p, pairing.interval) == (1, 1, (-np.inf, np.inf))
    assert found.ratings[0].games == 2 and found.ratings[0].rank_interval == (1, 2)
    assert evalkit.recompute("games.parquet").problems == ()


def test_the_same_moves_on_different_cards_are_no_repeats():
    assert (
        arena("leduc", [lambda observation, legal: "fold", "always-raise"], games=40).pairings[0].n
        == 20
    )


def by_openspiel(probabilities, name="kuhn_poker"):
    """The NashConv of a function of the seat's states so far, by OpenSpiel."""
    game = pyspiel.load_game(name)
    table = spiel_policy.TabularPolicy(game)
    for row, state in enumerate(table.states):
        earlier, seen = game.new_initial_state(), []
        for action in state.history():
            if earlier.current_player() == state.current_player():
                seen.append(earlier.clone())
            earlier.apply_action(action)
        found = np.array(probabilities([*seen, state]), float) * state.legal_actions_mask()
        table.action_probability_array[row] = found / found.sum()
    return pyspiel.nash_conv(game, spiel_policy.python_policy_to_pyspiel_policy(table))


class Recurrent(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(4)
        self.rnn, self.out = torch.nn.GRU(11, 16), torch.nn.Linear(16, 2)
        for parameter in self.parameters():
            parameter.data *= 4

    def forward(self, x):
        return self.out(self.rnn(x)[0]).softmax(-1)


class ReturnsItsMemory(Recurrent):
    def forward(self, x, hidden=None):
        y, hidden = self.rnn(x, hidden)
        return self.out(y).softmax(-1), hidden


class KeepsItsMemory(Recurrent):
    def reset(self):
        self.hidden = None

    def forward(self, x):
        y, self.hidden = self.rnn(x[None], self.hidden)
        return self.out(y[0]).softmax(-1)


@pytest.mark.parametrize("kind", [Recurrent, ReturnsItsMemory, KeepsItsMemory])
def test_a_recurrent_module_remembers_its_own_game_and_no_other(kind):
    def remembering(states):
        return Recurrent()(torch.tensor([s.information_state_tensor() for s in states]))[
            -1
        ].tolist()

    assert evalkit.nash_conv(KUHN, kind()) == pytest.approx(by_openspiel(remembering), abs=1e-6)
    pairing = arena(KUHN, [kind(), "random"], games=400, alpha=0.001).pairings[0]
    assert pairing.interval[0] < pairing.exact < pairing.interval[1]


def test_what_depends_on_the_batch_or_on_earlier_games_has_no_exact_value():
    class Forgetless(KeepsItsMemory):
        reset = hidden = None

    class Positional(evalkit.Policy):
        def act(self, view):
            return np.arange(len(view)) % 2

    def centred(observations, legal):
        return softmax_of((observations - observations.mean(axis=0))[:, :2])

    for agent in (Forgetless(), Positional(), centred):
        with pytest.raises(InputError, match="no exact value"):
            exploitability(KUHN, agent)


def softmax_of(logits):
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


class Head(torch.nn.Module):
    def __init__(self, ending, size=30):
        super().__init__()
        torch.manual_seed(0)
        self.linear, self.ending = torch.nn.Linear(size, 3), ending

    def forward(self, x, mask):
        return self.ending(4 * self.linear(x), mask)


@pytest.mark.parametrize(
    "ending",
    [
        lambda logits, mask: logits.masked_fill(~mask, -torch.inf).softmax(-1),
        lambda logits, mask: ((logits - 1e9 * (1 - mask)).log_softmax(-1), logits.sum(-1)),
        lambda logits, mask: (logits[:, :1], logits.softmax(-1)),
        lambda logits, mask: torch.distributions.Categorical(logits=logits),
    ],
)
def test_a_module_may_take_a_mask_and_return_a_pair_or_a_distribution(ending):
    module, game = Head(ending), "openspiel:leduc_poker"
    expected = softmax_of(
        4
        * module.linear(torch.tensor(evalkit.get_game(game).as_tree().tree.observations))
        .detach()
        .numpy()
    )
    expected *= evalkit.get_game(game).as_tree().tree.legal
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(evalkit.tabulate(game, module).table, expected, atol=1e-5)


def test_the_user_chooses_the_tensor():
    module = Head(lambda logits, mask: logits, size=16)
    agent = Agent(module, tensor="observation", outputs="logits")
    expected = by_openspiel(
        lambda states: (
            (4 * module.linear(torch.tensor(states[-1].observation_tensor()))).softmax(-1).tolist()
        ),
        "leduc_poker",
    )
    assert evalkit.nash_conv(pyspiel.load_game("leduc_poker"), agent) == pytest.approx(
        expected, abs=1e-5
    )
    Path("mine.py").write_text(
        "def act(observation, legal):\n    assert len(observation) == 7\n    return 1"
    )
    found = arena(KUHN, ["mine:act(tensor=observation)", "random"], games=10)
    assert found.pairings[0].faults[0].total == 0


def test_a_module_plays_a_game_with_no_tree():
    module = torch.nn.Sequential(torch.nn.Linear(126, 7), torch.nn.Softmax(-1))
    found = arena("openspiel:connect_four", [module, "random"], games=20)
    assert found.pairings[0].faults[0].total == 0


def test_openspiels_search_bots_beat_random_play():
    game = pyspiel.load_game("tic_tac_toe")
    rng = np.random.RandomState(0)
    python = mcts.MCTSBot(game, 2, 40, mcts.RandomRolloutEvaluator(1, rng), random_state=rng)
    compiled = pyspiel.MCTSBot(
        game, pyspiel.RandomRolloutEvaluator(1, 0), 2, 200, 10, True, 0, False
    )
    for bot in (python, compiled):
        (pairing,) = (found := arena(game, [bot, "random"], games=20)).pairings
        assert "could see" not in str(found)
        assert pairing.payoff > 0.4 and pairing.faults[0].total == 0


def test_a_bot_is_restarted_and_informed_of_every_other_move():
    class Follower(pyspiel.Bot):
        def restart(self):
            self.history = []

        def inform_action(self, state, player, action):
            assert state.history() == self.history
            self.history.append(action)

        def step(self, state):
            assert state.history() == self.history
            self.history.append(1)
            return 1

    assert arena(KUHN, [Follower(), "random"], games=40).pairings[0].faults[0].total == 0
    assert evalkit.nash_conv(KUHN, Follower()) == pytest.approx(by_openspiel(lambda states: [0, 1]))


def test_a_bot_that_looks_at_hidden_cards_has_no_exact_value():
    class Cheat(pyspiel.Bot):
        def step(self, state):
            return int(state.history()[0] > state.history()[1])

    with pytest.raises(InputError, match="no exact value"):
        exploitability(KUHN, Cheat())
    found = arena(KUHN, [Cheat(), "random"], games=20, out="games.parquet")
    assert "Cheat could see what the game hides" in str(found).split("Note:")[0]
    assert "Cheat could see" in str(evalkit.ratings("games.parquet"))
    assert evalkit.recompute("games.parquet").ok


def test_an_agents_faults_come_before_its_bound():
    text = str(evalkit.exploit(KUHN, lambda _, legal: 1 / 0, responses=["random"], games=40))
    assert text.index("of the 40 fresh games had") < text.index("Exploitability is at least")


def test_rl_agents_play_as_in_their_own_environment():
    np.random.seed(0)
    env, agents = (
        rl_environment.Environment("kuhn_poker"),
        [tabular_qlearner.QLearner(seat, 2) for seat in (0, 1)],
    )
    env.seed(0)
    for _ in range(300):
        step = env.reset()
        while not step.last():
            step = env.step([agents[step.current_player()].step(step).action])
        for agent in agents:
            agent.step(step)

    def learned(states):
        env.set_state(states[-1])
        return (
            agents[states[-1].current_player()].step(env.get_time_step(), is_evaluation=True).probs
        )

    assert evalkit.nash_conv(KUHN, agents) == pytest.approx(by_openspiel(learned))
    pairing = arena(KUHN, {"q": agents, "r": random_agent.RandomAgent}, games=600).pairings[0]
    assert pairing.interval[0] < pairing.exact < pairing.interval[1]
    with pytest.raises(InputError, match="made for seat 0"):
        arena(KUHN, [agents[0], "random"])


def test_exploitability_takes_what_the_arena_takes():
    Path("mine.py").write_text("def bet(observation, legal):\n    return 1")
    always = by_openspiel(lambda states: [0, 1]) / 2
    for agent in ("mine:bet", lambda observation, legal: 1, lambda observation, legal: {1: 1.0}):
        assert exploitability(pyspiel.load_game("kuhn_poker"), agent) == pytest.approx(always)
    assert exploitability(KUHN, "cfr(iterations=3)") == exploitability(
        KUHN, evalkit.solve(KUHN, iterations=3)
    )


@pytest.mark.parametrize(
    "name", ["sheriff(num_rounds=1)", "tiny_hanabi", "first_sealed_auction(max_value=3)"]
)
def test_nash_conv_in_a_general_sum_game_is_openspiels(name):
    game = pyspiel.load_game(name)
    table = spiel_policy.TabularPolicy(game).copy_with_noise(0.8, 1.0, np.random.RandomState(0))
    expected = pyspiel.nash_conv(game, spiel_policy.python_policy_to_pyspiel_policy(table))
    assert evalkit.nash_conv(game, table) == pytest.approx(expected, abs=1e-9)
    assert evalkit.exploit(game, table).nash_conv == pytest.approx(expected, abs=1e-9)


PLAN = """\
title = "Does my agent win?"
game = "openspiel:tic_tac_toe"
seeds.count = 1
agents.mine.player = "mine:first"
arms.mine.player = "mine"
metrics.payoff = { measure = "payoff", opponent = "mine", games = 200 }
hypotheses.H1 = { metric = "payoff", treatment = "mine", value = 0.3, unit = "deal" }
"""


@pytest.mark.slow
def test_repeated_games_count_once_in_a_plan_too(lab):
    (lab.root / "mine.py").write_text("def first(observation, legal):\n    return legal.argmax()")
    lab.register(lab.write(plan=PLAN))
    lab.run("toy", jobs=1)
    finding = lab.analyze("toy")["H1"]
    assert (finding.n, finding.p, finding.verdict) == (1, 1, "inconclusive")
    assert "arena.repeated" in [note.code for note in finding.notes]
    assert lab.recompute("toy").ok


def test_an_agent_that_meets_itself_is_copied_or_refused():
    counter = Counter()
    both = {"a": counter.__call__, "b": counter.__call__}
    assert actions(TIC_TAC_TOE, both, games=2) == actions(TIC_TAC_TOE, [twin, twin], games=2)
    counter.lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be copied"):
        arena(TIC_TAC_TOE, both, games=2)


def test_exact_values_are_withdrawn_if_the_agent_plays_otherwise():
    class Decided:
        def __init__(self):
            self.rng, self.chosen = np.random.default_rng(1), {}

        def __call__(self, observation, legal):
            return self.chosen.setdefault(observation.tobytes(), self.rng.integers(2))

    found = arena(KUHN, {"mine": Decided(), "random": "random"}, games=200, out="games.parquet")
    assert (found.pairings[0].exact, found.pairings[0].aivat) == (None, None)
    assert list(found.exploitability) == ["random"] and evalkit.recompute("games.parquet").ok


GENERATORS = {
    "python": (random.seed, random.random),
    "gauss": (random.seed, random.gauss),
    "numpy": (np.random.seed, np.random.random),
    "torch": (torch.manual_seed, lambda: torch.rand(1).item()),
}


@pytest.mark.parametrize("library", GENERATORS)
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("when", ["reset", "move", "batch"])
def test_an_agent_that_seeds_a_global_generator_seeds_only_its_own(library, order, when):
    (seed, draw), own, others = GENERATORS[library], [], []

    class Seeder:
        def reset(self):
            seed(3)
            own.append([])

        def __call__(self, observation, legal):
            if when == "move":
                seed(3)
            own[-1].append(draw())
            return legal.argmax()

    class BatchSeeder(evalkit.Policy):
        def act(self, view):
            seed(3)
            return view.legal.argmax(axis=1)

    class Drawer(evalkit.Policy):
        def act(self, view):
            others.append(draw())
            return view.legal.argmax(axis=1)

    seeder = BatchSeeder() if when == "batch" else Seeder()
    arena("othello6", [seeder, Drawer()][::order], games=4)
    assert len(set(others)) == len(others) > 10
    assert all(game[:5] == own[0][:5] for game in own)


class Decaying:
    """Bets with any card, until it has moved 100,000 times."""

    calls = 0

    def __call__(self, observation, legal):
        self.calls += 1
        return int(self.calls < 100_000)


class DecayingModule(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return torch.eye(2)[int(self.calls < 100_000)].expand(len(x), 2)


class DecayingPolicy(evalkit.Policy):
    calls = 0

    def act(self, view):
        self.calls += 1
        return np.full(len(view), int(self.calls < 100_000))


def decaying_function():
    calls = 0

    def act(observation, legal):
        nonlocal calls
        calls += 1
        return int(calls < 100_000)

    return act


@pytest.mark.parametrize("make", [Decaying, DecayingModule, DecayingPolicy, decaying_function])
def test_an_agent_that_will_change_later_has_no_exact_value(make):
    with pytest.raises(InputError, match=r"(variable calls|state) keeps changing"):
        exploitability(KUHN, make())
    assert arena(KUHN, [make(), "random"], games=4).pairings[0].exact is None
    assert exploitability(KUHN, Agent(make(), stateless=True)) == pytest.approx(1 / 3)


def test_a_cache_or_an_idle_generator_is_no_change():
    rng, seen = np.random.default_rng(0), {}

    def act(observation, legal):
        return seen.setdefault(observation.tobytes(), int(rng.random() < 2))

    assert exploitability(KUHN, act) == pytest.approx(1 / 3)


REMEMBERING = """
from dataclasses import dataclass
import torch
import notes

free = 0

def checked(before, legal):
    # Its own last move was two moves ago, unless a game has just begun.
    assert legal.sum() >= 8 or before == legal.sum() + 2
    return legal.argmax()

def in_a_global(observation, legal):
    global free
    before, free = free, legal.sum()
    return checked(before, legal)

def enclosed(seen):
    @torch.no_grad()
    def act(observation, legal):
        seen.append(legal.sum())
        return checked(seen[-2], legal)
    return act

in_a_closure = enclosed([0])

def in_a_default(observation, legal, seen=[0]):
    seen.append(legal.sum())
    return checked(seen[-2], legal)

def in_a_module(observation, legal):
    before, notes.free = notes.free, legal.sum()
    return checked(before, legal)

class Base:
    seen = [0]
    def note(self, legal):
        self.seen.append(legal.sum())

@dataclass
class InAClass(Base):
    back: int = 2
    def __call__(self, observation, legal):
        super().note(legal)
        return checked(self.seen[-self.back], legal)

def load(end):
    global chosen
    chosen = end
    return lambda observation, legal: legal.nonzero()[0][chosen]
"""


@pytest.fixture
def remembering():
    Path("mine.py").write_text(REMEMBERING)
    Path("notes.py").write_text("free = 0")


@pytest.mark.parametrize(
    "name", ["in_a_global", "in_a_closure", "in_a_default", "in_a_module", "InAClass"]
)
def test_a_memory_in_the_code_is_not_shared_with_a_twin(name, remembering):
    agents = {"a": f"mine:{name}", "b": f"mine:{name}"}
    assert actions(TIC_TAC_TOE, agents, games=2) == ["0 1 2 3 4 5 6"] * 2


def test_nor_is_it_in_a_function_that_is_given_twice_or_is_its_own_partner():
    seen = []

    def act(observation, legal):
        seen.append(legal.sum())
        assert seen[-1] >= 8 or seen[-2] == seen[-1] + 2
        return legal.argmax()

    assert actions(TIC_TAC_TOE, [act, act], games=2) == ["0 1 2 3 4 5 6"] * 2

    def count(observation, legal):
        seen.append(0)
        return 0

    seen.clear()
    arena("openspiel:tiny_hanabi", [count], games=10)
    assert len(seen) == 10


def test_agents_that_cannot_be_copied_may_share_a_constant():
    Path("mine.py").write_text(
        "import pyspiel\n"
        "ENDS = [0, -1]\n"
        "class Agent:\n"
        "    def __init__(self, end):\n"
        "        self.end, self.compiled = end, pyspiel.RandomRolloutEvaluator(1, 0)\n"
        "    def __call__(self, observation, legal):\n"
        "        return legal.nonzero()[0][ENDS[self.end]]\n"
    )
    played = actions(TIC_TAC_TOE, ["mine:Agent(end=0)", "mine:Agent(end=1)"], games=2)
    assert played == ["0 8 1 7 2", "8 0 7 1 6"]


def test_a_builder_does_not_overwrite_the_agent_that_it_built_before(remembering):
    played = actions(TIC_TAC_TOE, ["mine:load(end=0)", "mine:load(end=-1)"], games=2)
    assert played == ["0 8 1 7 2", "8 0 7 1 6"]


@pytest.mark.parametrize("library", GENERATORS)
def test_so_does_one_that_begins_to_seed_late(library):
    (seed, draw), drawn, moves = GENERATORS[library], [], itertools.count()

    def seeder(observation, legal):
        if next(moves) > 700:
            seed(3)
        return legal.argmax()

    def drawer(observation, legal):
        if next(moves) > 800:
            drawn.append(draw())
        return legal.argmax()

    arena(TIC_TAC_TOE, [drawer, seeder], games=200)
    assert len(set(drawn)) == len(drawn) > 100
