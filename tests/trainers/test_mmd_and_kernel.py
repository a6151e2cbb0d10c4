"""Magnetic mirror descent, held to its fixed point; and PPO's kernel, held to torch."""

from typing import NamedTuple

import numpy as np
import pytest
import torch
from safetensors.numpy import save
from scipy.special import softmax

import evalkit
from evalkit_trainers.policy_gradient import sparse
from evalkit_trainers.policy_gradient.learner import DecisionBatch
from evalkit_trainers.policy_gradient.networks import make_network
from evalkit_trainers.policy_gradient.settings import NetworkSettings
from evalkit_trainers.policy_gradient.trainers import MMD, PPO

#: Rock, paper, scissors in which rock wins double.
PAYS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0.0]])


class Throws(NamedTuple):
    made: tuple = ()

    @property
    def seat(self):
        return len(self.made) if len(self.made) < 2 else -1

    def known(self):
        return str(self.seat)

    def observation(self):
        return np.ones(1, np.float32)

    def moves(self):
        return {action: Throws((*self.made, action)) for action in range(3)}

    def payoffs(self):
        return PAYS[self.made], -PAYS[self.made]


class Biased(evalkit.TreeGame):
    name, version, units = "biased", 1, "points"
    action_names, observation_shape, payoff_range = ("rock", "paper", "scissors"), (1,), (-2, 2)

    def deals(self):
        return [Throws()]


@pytest.mark.slow
def test_mmd_settles_at_the_quantal_response_equilibrium():
    expected, temperature = np.full(3, 1 / 3), 0.5
    for _ in range(3000):
        # Advantages are standardised, so the temperature is in standard deviations of the payoff.
        spread = np.sqrt(expected @ PAYS**2 @ expected)
        expected += 0.02 * (softmax(PAYS @ expected / spread / temperature) - expected)
    settings = MMD.settings(
        **{"steps": 160_000, "rollout_steps": 2_000, "batch_size": 2_000, "epochs": 10},
        **{"network": {"layers": [4]}, "learning_rate": 0.005, "anneal": True},
        **{"entropy": temperature, "kl": 4.0},
    )
    *_, last = MMD().train(game := Biased(), [evalkit.Run(0, settings)], "cpu")
    np.testing.assert_allclose(evalkit.tabulate(game, last.policy).table[0], expected, atol=0.02)


@pytest.mark.slow
def test_mmds_divergence_shortens_a_step_and_without_it_mmd_is_ppo(train):
    shared = {"steps": 1, "rollout_steps": 2_000, "network": {"layers": [16]}, "entropy": 0.05}
    shared |= {"learning_rate": 0.01, "opponents": "self", "discount": 1.0}
    ((ppo,),), ((free,),) = train(PPO, [0], **shared), train(MMD, [0], kl=0.0, **shared)
    ((held,),) = train(MMD, [0], kl=10.0, **shared)
    assert save(free.policy.arrays) == save(ppo.policy.arrays)
    assert held.diagnostics["kl"] < free.diagnostics["kl"] / 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layers", "activation"), [([40, 24], "tanh"), ([300, 270], "tanh"), ([19], "relu")]
)
@pytest.mark.parametrize("critic", [False, True])
def test_the_kernel_has_torchs_outputs_and_gradient(layers, activation, critic):
    game, rng = evalkit.get_game("gin-rummy"), np.random.default_rng(0)
    states = game.start(evalkit.Run(0, None).deals(count=200))
    actions = (game.legal(states) * rng.random((200, game.n_actions))).argmax(axis=1)
    found = []
    for convert in (lambda network: network, sparse.SparseMLP.of):
        settings = NetworkSettings(layers=layers, activation=activation)
        network = convert(make_network(game, settings, 0, critic))
        with torch.no_grad():
            network.head.weight *= 1 if critic else 100
        batch = DecisionBatch.of(network, states, actions, np.ones(200, bool))
        out = (
            network(batch.inputs)[:, 0] if critic else batch.taken(batch.log_probabilities(network))
        )
        (out * torch.linspace(-1, 1, 200)).sum().backward()
        found.append([out.detach(), *(weights.grad for weights in network.parameters())])
    torch.testing.assert_close(*found, atol=2e-5, rtol=1e-4)


def test_the_kernels_tanh_is_close_everywhere_and_keeps_a_nan():
    x = np.append(np.linspace(-30, 30, 20_001), [np.inf, np.nan]).astype(np.float32)
    sparse._activate(ours := x.copy(), True)
    np.testing.assert_allclose(ours, np.tanh(x), atol=1e-6)


@pytest.mark.slow
def test_a_kernel_run_follows_torchs_and_resumes_exactly(train):
    shared = {"game": "gin-rummy", "steps": 900, "checkpoint_every": 300, "rollout_steps": 300}
    shared |= {"network": {"layers": [16, 8]}, "batch_size": 100, "entropy": 0.01}
    (ours,), (torchs,) = (train(PPO, [0], backend=b, **shared) for b in ("kernel", "torch"))
    for name, weights in torchs[0].policy.arrays.items():
        np.testing.assert_allclose(ours[0].policy.arrays[name], weights, atol=2e-5)
    (resumed,) = train(PPO, [(0, 300, ours[0].state)], backend="kernel", **shared)
    np.testing.assert_equal(resumed[-1].state, ours[-1].state)
