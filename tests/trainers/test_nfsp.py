"""RLCard holds the torch definition, and the definition holds the kernel."""

import inspect

import numpy as np
import pytest
import rlcard
import torch
from pydantic import ValidationError
from rlcard.agents import DQNAgent, NFSPAgent
from rlcard.utils import reorganize
from scipy import stats

from evalkit import Diverged, InputError, Run, _random, get_game
from evalkit_trainers import draws
from evalkit_trainers.nfsp import definition, kernel
from evalkit_trainers.nfsp.dqn import DQN
from evalkit_trainers.nfsp.nfsp import NFSP, NFSPSettings
from evalkit_trainers.nfsp.state import SCALE, SHIFT, State, linear_layers

GAME = get_game("leduc")
#: Small buffers, so that a short run fills them and wraps around.
SMALL = {
    "anticipatory_param": 0.5,
    "reservoir_buffer_capacity": 48,
    "min_buffer_size_to_learn": 10,
    "batch_size": 24,
    "q_replay_memory_size": 64,
    "q_replay_memory_init_size": 32,
    "q_update_target_estimator_every": 25,
    "q_epsilon_start": 0.8,
    "q_epsilon_end": 0.2,
    "q_epsilon_decay_steps": 60,
}


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    torch.set_num_threads(1)


def paired_tensors(network, matrix, norm, module):
    """Our views of a network, each beside the same tensor in RLCard's module."""
    batch_norm, *linear = (layer for layer in module.modules() if hasattr(layer, "weight"))
    yield matrix[SCALE, :36], batch_norm.weight
    yield matrix[SHIFT, :36], batch_norm.bias
    yield norm[0, :36], batch_norm.running_mean
    yield norm[1, :36], batch_norm.running_var
    for (weights, bias), layer in zip(linear_layers(network, matrix), linear, strict=True):
        yield weights.T, layer.weight
        yield bias[0], layer.bias


def rlcard_twin(task, state, **settings):
    """RLCard's agent with the weights of our agent 0."""
    layers = {"hidden_layers_sizes": [64, 64], "q_mlp_layers": [64, 64]}
    agent = NFSPAgent(4, [36], **layers, device=torch.device("cpu"), **settings)
    dqn = agent._rl_agent
    pairs = [
        *paired_tensors(task.q, state.q[0, 0], state.q_norm[0], dqn.q_estimator.qnet),
        *paired_tensors(
            task.average, state.average[0, 0], state.average_norm[0], agent.policy_network
        ),
    ]
    for ours, theirs in pairs:
        theirs.data.copy_(torch.from_numpy(ours))
    state.target[0] = dqn.target_estimator.predict_nograd(task.observations)
    return agent, pairs


def test_defaults_are_rlcards():
    for trainer, agent in ((NFSP, NFSPAgent), (DQN, DQNAgent)):
        ours = trainer.settings().model_dump()
        for name, parameter in inspect.signature(agent).parameters.items():
            is_setting = parameter.default is not None and not name.startswith("save_")
            if is_setting and name not in ("num_actions", "evaluate_with"):
                assert ours[name] == parameter.default, name


def test_updates_match_rlcards_on_the_same_batches(monkeypatch):
    """Feed RLCard's own transitions to both, at the default rates and batch sizes."""
    settings = NFSPSettings(backend="torch", q_update_target_estimator_every=2)
    task, tree = NFSP().task(GAME, settings), GAME.tree
    state = NFSP().start(task, Run(3, settings))
    agent, pairs = rlcard_twin(task, state, q_update_target_estimator_every=2)
    q = definition.StackedNetworks(task, task.q, state.q, state.q_norm, "cpu")
    average = definition.StackedNetworks(
        task, task.average, state.average, state.average_norm, "cpu"
    )

    rng = np.random.default_rng(0)
    decisions = rng.choice(np.flatnonzero(tree.legal), 300)
    for infoset, action in zip(*np.divmod(decisions, 4), strict=True):
        agent._add_transition(tree.observations[infoset], np.eye(4)[action])
    state.reservoir[0, :300] = task.observation[decisions // 4] * 4 + decisions % 4
    state.counts[0, definition.DECISIONS] = 300
    # Until the last few transitions, only the buffers fill.
    agent._train_every = 10**6
    waiting = task._replace(average_every=10**6)

    def same_sample(population, size):
        stream = int(size == 256)
        update = (agent._rl_agent.train_t, agent.train_t)[stream]
        picks, taken = np.zeros(size, np.uint32), np.zeros(len(population), np.uint8)
        draws.sample(state.keys[0, stream], update, len(population), taken, picks)
        return [population[pick] for pick in picks]

    monkeypatch.setattr("random.sample", same_sample)
    for fed, (theirs, ours) in enumerate(transitions_of_random_play(104), 1):
        if fed == 100:
            agent._train_every, waiting = 1, task
        before = [array.copy() for array, _ in pairs]
        agent.feed(theirs)
        definition.feed(waiting, state, {0: ours}, q, average)
        if fed >= 100:
            for (array, tensor), old in zip(pairs, before, strict=True):
                assert not np.array_equal(array, old)
                # Adam divides a gradient by its own size, so one that is zero but for rounding
                # can go either way; all others must agree.
                gradient = 1 if tensor.grad is None else tensor.grad.abs().numpy()
                differs = abs(array - tensor.detach().numpy()) > 2e-4
                assert not (differs & (gradient > 1e-6)).any()
                array[differs] = tensor.detach().numpy()[differs]
            expected = agent._rl_agent.target_estimator.predict_nograd(task.observations)
            np.testing.assert_allclose(state.target[0], expected, atol=0.02)
    assert state.counts[0].tolist() == [104, 300, agent._rl_agent.train_t, agent.train_t]
    assert agent.train_t == 5


def transitions_of_random_play(count):
    """Transitions as RLCard makes them, each beside ours."""
    env, tree = rlcard.make("leduc-holdem", config={"seed": 1}), GAME.tree
    rng = np.random.default_rng(1)

    class Bold:
        use_raw = False

        def step(self, state):
            return rng.choice([a for a in state["legal_actions"] if a != 2 or rng.random() < 0.3])

    env.set_agents([Bold(), Bold()])
    found = []
    while len(found) < count:
        theirs = reorganize(*env.run(is_training=True))[0]
        first = env.action_recorder[0][0]
        cards = [env.game.players[first].hand, env.game.players[1 - first].hand]
        cards.append(env.game.public_card or env.game.dealer.deck[-1])
        ranks = tuple("JQK".index(card.rank) for card in cards)
        node = next(root for root in tree.roots if tree.positions[root].ranks == ranks)
        sequences, nodes = [], []
        for player, name in env.action_recorder:
            action = GAME.action_names.index(name)
            if player == 0:
                sequences.append(tree.infoset[node] * 4 + action)
                nodes.append(node)
            node = tree.children[node, action]
        found += zip(theirs, zip(sequences, [*nodes[1:], node], strict=False), strict=True)
    return found[:count]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "game", "settings"),
    [
        (NFSP, "leduc", SMALL | {"rl_learning_rate": 1e-3, "sl_learning_rate": 1e-4}),
        (
            NFSP,
            "leduc-textbook",
            SMALL
            | {"rl_learning_rate": 1e-3, "sl_learning_rate": 1e-4, "train_every": 2}
            | {"hidden_layers_sizes": [70, 19, 33], "q_mlp_layers": [10], "q_train_every": 3}
            | {"reward": {"divide": 7, "shaping": "showdown"}},
        ),
        (
            NFSP,
            "openspiel:leduc_poker",
            {"preset": "openspiel", "q_batch_size": 32, "train_every": 1, "q_train_every": 1}
            | SMALL
            | {"q_mlp_layers": [20, 20]},
        ),
        (
            NFSP,
            "leduc",
            SMALL
            | {"rl_learning_rate": 1e-3, "sl_learning_rate": 1e-4}
            | {"batch_norm": False, "input": "information_state"},
        ),
        (DQN, "leduc", {"replay_memory_init_size": 32, "mlp_layers": [30, 50]}),
    ],
)
def test_kernel_follows_the_definition_through_a_run(train, trainer, game, settings):
    ours, defined = (
        train(trainer, [5], game, backend=backend, episodes=90, **settings)[0][-1]
        for backend in ("kernel", "torch")
    )
    assert ours.diagnostics["q_updates"] > 50
    for name in ("replay", "reservoir", "counts", "keys"):
        np.testing.assert_array_equal(ours.state[name], defined.state[name])
    for name in ("q", "q_norm", "target", "average", "average_norm"):
        np.testing.assert_allclose(ours.state[name], defined.state[name], atol=1e-4, rtol=1e-3)
    tables = [checkpoint.policy.arrays["tables"] for checkpoint in (ours, defined)]
    np.testing.assert_allclose(*tables, atol=1e-4)


@pytest.mark.slow
def test_kernel_follows_the_definition_late_in_a_default_run(train):
    """There tanh is saturated and many units are dead, which the kernel makes use of."""
    (checkpoints,) = train(NFSP, [2], episodes=6000)
    task = NFSP().task(GAME, NFSPSettings())
    for episode in range(8):
        keys = Run(episode, None).deals(count=1)
        states = []
        for backend in (kernel, definition):
            states.append(State(**{k: v.copy() for k, v in checkpoints[-1].state.items()}))
            backend.advance(task, states[-1:], [keys], [GAME.start(keys)], "cpu")
        ours, defined = states
        np.testing.assert_array_equal(ours.counts, defined.counts)
        assert not np.array_equal(ours.average, checkpoints[-1].state["average"])
        np.testing.assert_allclose(ours.average, defined.average, atol=2e-5)
        # A unit within one rounding of saturation has a gradient in one and none in the other.
        assert np.mean(abs(ours.q - defined.q) > 1e-3) < 0.01
        values = [kernel.outputs(task, task.q, state.q, state.q_norm) for state in states]
        np.testing.assert_allclose(*values, atol=0.01)


@pytest.mark.slow
def test_group_does_not_matter_in_torch(train):
    settings = SMALL | {"backend": "torch", "episodes": 70, "checkpoint_every": 35}
    (alone,) = train(NFSP, [7], **settings)
    resumed = (7, 35, alone[0].state)
    for group in ([1, 7, 2], [4, resumed]):
        last = train(NFSP, group, **settings)[1][-1]
        assert last.diagnostics["average_updates"] > 20
        for name, array in alone[-1].state.items():
            np.testing.assert_array_equal(last.state[name], array)


def test_a_run_that_diverges_says_so_and_the_others_go_on(train):
    (healthy,) = train(NFSP, [1], episodes=200, checkpoint_every=100)
    broken = healthy[0].state | {"q": healthy[0].state["q"] * np.float32("nan")}
    failed, other = train(NFSP, [(1, 100, broken), 2], episodes=300, checkpoint_every=100)
    assert [(type(outcome), outcome.step) for outcome in failed] == [(Diverged, 200)]
    assert [checkpoint.step for checkpoint in other] == [100, 200, 300]
    assert isinstance(train(NFSP, [1], episodes=200, rl_learning_rate=1e30)[0][-1], Diverged)


def test_draws_are_those_of_the_library():
    keys = Run(0, None).deals(count=5)
    assert [draws.derive_key(key, 3) for key in keys] == _random.derive(keys, 3).tolist()


def test_a_batch_is_a_uniform_sample_without_replacement():
    picks, taken, seen = np.zeros(3, np.uint32), np.zeros(6, np.uint8), {}
    for update in range(4000):
        draws.sample(np.uint64(9), update, 6, taken, picks)
        seen[frozenset(picks)] = seen.get(frozenset(picks), 0) + 1
    assert [len(batch) for batch in seen] == [3] * 20
    assert stats.chisquare(list(seen.values())).pvalue > 0.001


def test_the_reservoir_keeps_early_and_late_decisions_alike():
    rng, kept = np.random.default_rng(0), np.zeros(12)
    for _ in range(1500):
        reservoir = np.zeros(4, np.uint16)
        for decision in range(12):
            draws.add_to_reservoir(reservoir, decision, decision, rng.random())
        kept[reservoir] += 1
    assert stats.chisquare(kept).pvalue > 0.001


def test_settings_that_could_never_learn_are_refused():
    with pytest.raises(ValidationError, match=r"capacity \(100\) must be at least batch_size"):
        NFSPSettings(reservoir_buffer_capacity=100)


@pytest.mark.parametrize("backend", ["kernel", "torch"])
def test_a_device_that_cannot_be_used_is_refused_before_any_attempt(lab, backend):
    lab.init("toy")
    lab.edit("prereg/toy.toml", "[train]", f'[train]\nbackend = "{backend}"')
    lab.register("toy")
    with pytest.raises(InputError, match="cuda:99"):
        lab.run("toy", device="cuda:99")
    assert len(lab.ledger()) == 1


def test_torch_flushes_subnormals_only_while_it_trains(train):
    settings = SMALL | {"episodes": 60, "checkpoint_every": 40, "backend": "torch"}
    state = train(NFSP, [0], **settings)[0][0].state
    # Adam's first moment, for a weight that never has a gradient.
    state["q"][:, 1, SCALE, -1] = 1e-37
    (resumed,) = train(NFSP, [(0, 40, state)], **settings)
    assert not resumed[-1].state["q"][:, 1, SCALE, -1].any()
    assert np.float32(1e-30) * np.float32(1e-10) > 0
