"""PPO, TRPO and DAgger: each part against an independent account, then that they learn."""

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from safetensors.numpy import load, save

from evalkit import (
    Diverged,
    InputError,
    Run,
    StoredPolicy,
    best_response_values,
    exploitability,
    get_game,
    head_to_head,
    load_player,
    tabulate,
)
from evalkit._games.agents.stored import build_policy, save_policy
from evalkit._games.agents.trainer import TRAINERS
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.rules.game import NOBODY
from evalkit._games.rules.gin_rummy import rules
from evalkit._games.rules.gin_rummy.game import GinRummy
from evalkit_trainers.policy_gradient.actor_critic import gae
from evalkit_trainers.policy_gradient.learner import DecisionBatch, split
from evalkit_trainers.policy_gradient.networks import make_network, weights_of
from evalkit_trainers.policy_gradient.opponents import POOL, Opponents
from evalkit_trainers.policy_gradient.player import NetworkPolicy, store_network
from evalkit_trainers.policy_gradient.rollout import roll_out
from evalkit_trainers.policy_gradient.settings import (
    NetworkSettings,
    PPOSettings,
    StepReward,
    TRPOSettings,
)
from evalkit_trainers.policy_gradient.trpo import TRPOLearner, conjugate_gradient

GIN, LEDUC = get_game("gin-rummy"), get_game("leduc")
KINDS = ["mlp", "recurrent", "conv", "set", "attention"]
PPO, TRPO, DAGGER = (TRAINERS[name] for name in ("ppo", "trpo", "dagger"))


def rollout_of(game, games, players=None):
    players = players or (load_player(game, "random"),) * 2
    seats, both = (np.arange(games) % 2).astype(np.int8), np.arange(games) % 3 == 0
    return roll_out(game, players, Run(0, None).deals(count=games), seats, both)


def sharp_network(game, kind, layers=(8, 8)):
    """Far from uniform, so that a difference in its inputs shows."""
    network = make_network(game, NetworkSettings(kind=kind, layers=list(layers)), 0)
    for name, parameter in network.named_parameters():
        parameter.data *= 200 if "head" in name else 1
    return network


def match(game, a, b, deals):
    seats = np.tile(np.array([0, 1], np.int8), deals)
    return play(game, (a, b), Run(0, None).deals("test", count=deals).repeat(2), seats, FaultRule())


class PhasedGin(GinRummy):
    def phase(self, state):
        return state[:, rules.MOVES] // 3


def test_rewards_are_those_of_a_walk_through_each_game():
    game = PhasedGin()
    rollout = rollout_of(game, 12, (load_player(game, "expert"),) * 2)
    reward = StepReward(
        payoff=2.0,
        win=3.0,
        loss=-5.0,
        decision=-0.25,
        terms={"knock": 7.0},
        shared={"deadwood_left": 0.3, "deadwood_drop": 0.1},
        fading={"deadwood_drop": 1.0},
        divide=2.0,
    )
    expected, first = [], []
    for seat, number in np.ndindex(2, 12):
        if not rollout.both[number] and seat != rollout.seat_a[number]:
            continue
        state, earned, phases, pots = game.start(Run(0, None).deals(count=12)[[number]]), [], [], {}
        for action in rollout.actions[rollout.slots == number]:
            phase, after = game.phase(state)[0], game.step(state, np.array([action]))
            if game.to_move(state)[0] == seat and game.legal(state).sum() > 1:
                earned.append(-0.25)
                phases.append(phase)
            knock, _, _, left, drop = game.terms(state, after)[0, seat]
            if earned:
                earned[-1] += 7 * knock + 0.6 * drop
            pots.setdefault(phase, [0, len(earned) - 1])[0] += 0.3 * left + 0.1 * drop
            state = after
        assert game.to_move(state)[0] == NOBODY
        earned[-1] += 2 * game.payoffs(state)[0, seat] + (3 if game.winner(state) == seat else -5)
        for phase, (pot, latest) in pots.items():
            sharers = [i for i, own in enumerate(phases) if own == phase] or [latest]
            for i in sharers:
                earned[i] += pot / len(sharers)
        expected += earned
        first += [True] + [False] * (len(earned) - 1)
    assert rollout.first.tolist() == first
    assert rollout.rewards(reward, 0.9, 0.2) == pytest.approx(np.array(expected) / 2)


def test_shaping_by_a_potential_changes_a_return_by_the_first_potential_only():
    rollout = rollout_of(LEDUC, 200)
    plain, shaped = (
        gae(rollout.rewards(reward, 0.9, 0), 0.0 * rollout.first, rollout.first, 0.9, 1)
        for reward in (StepReward(), StepReward(shaping="showdown"))
    )
    potential = LEDUC.potentials()["showdown"][LEDUC.conceal(rollout.states[rollout.decisions])]
    assert potential.any()
    assert plain - shaped == pytest.approx(potential)


def test_advantages_are_those_of_stable_baselines():
    from gymnasium.spaces import Discrete
    from stable_baselines3.common.buffers import RolloutBuffer

    rng = np.random.default_rng(0)
    (rewards, values), first = rng.normal(size=(2, 50)), rng.random(50) < 0.2
    buffer = RolloutBuffer(50, Discrete(2), Discrete(2), "cpu", gae_lambda=0.8, gamma=0.9)
    buffer.rewards[:, 0], buffer.values[:, 0], buffer.episode_starts[:, 0] = rewards, values, first
    buffer.compute_returns_and_advantage(torch.zeros(1), np.array([True]))
    ours = gae(rewards, values, first, 0.9, 0.8)
    assert ours == pytest.approx(buffer.advantages[:, 0], abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_fisher_product_is_that_of_the_hessian_of_the_kl(kind):
    actor, rollout = sharp_network(GIN, kind).double(), rollout_of(GIN, 2)
    own = rollout.decisions
    batch = DecisionBatch.of(actor, rollout.states[own], rollout.actions[own], rollout.first)
    parameters, logs = list(actor.parameters()), batch.log_probabilities(actor)
    kl = (logs.detach().exp() * (logs.detach() - logs)).sum(1).mean()
    flat = torch.nn.utils.parameters_to_vector
    slope = flat([g.contiguous() for g in torch.autograd.grad(kl, parameters, create_graph=True)])
    vector = torch.tensor(np.random.default_rng(0).normal(size=len(slope)))
    expected = flat([g.contiguous() for g in torch.autograd.grad(slope @ vector, parameters)])
    fisher = TRPOLearner(actor, Run(0, TRPOSettings())).fisher(batch)
    torch.testing.assert_close(fisher(vector), expected + 0.1 * vector)


def test_conjugate_gradients_solve_a_system():
    root = torch.tensor(np.random.default_rng(0).normal(size=(6, 6)))
    matrix, target = root @ root.T + torch.eye(6), root[0]
    found = conjugate_gradient(lambda v: matrix @ v, target, 10)
    torch.testing.assert_close(found, torch.linalg.solve(matrix, target), atol=1e-4, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_network_is_trained_on_the_probabilities_that_it_played_by(kind):
    actor, seen = sharp_network(GIN, kind), []

    class Noting(NetworkPolicy):
        def act(self, view):
            seen.append((view.slots, self.probabilities(view)))
            return super().act(view)

    seats, none = np.zeros(5, np.int8), np.zeros(5, bool)
    rollout = roll_out(
        GIN, (Noting(actor), load_player(GIN, "expert")), Run(0, None).deals(count=5), seats, none
    )
    slots, odds = (np.concatenate(column) for column in zip(*seen, strict=True))
    odds = odds[np.argsort(slots, kind="stable")]
    own = rollout.decisions
    batch = DecisionBatch.of(actor, rollout.states[own], rollout.actions[own], rollout.first)
    trained = batch.without_gradient(lambda part: part.log_probabilities(actor)).exp().numpy()
    np.testing.assert_allclose(trained, odds[(odds > 0).sum(axis=1) > 1], atol=1e-5)


def test_the_convolution_treats_all_suits_alike():
    actor, rollout = sharp_network(GIN, "conv"), rollout_of(GIN, 2)
    observations = GIN.observe(rollout.states)
    cards = np.arange(52).reshape(4, 13)[[2, 0, 3, 1]].ravel()
    plain, swapped = (actor(actor.read(o)) for o in (observations, observations[:, :, cards]))
    torch.testing.assert_close(plain[:, np.r_[:6, 6 + cards, 58 + cards]], swapped)


def test_minibatches_hold_every_row_once_and_keep_episodes_whole():
    rng = np.random.default_rng(0)
    first = np.append(True, rng.random(999) < 0.1)
    parts = split(first, 100, rng)
    assert sorted(np.concatenate(parts)) == list(range(1000))
    assert len(parts) == 10
    for rows in parts:
        assert (first[rows] | (np.diff(rows, prepend=-5) == 1)).all()


@pytest.mark.parametrize("kind", ["mlp", "recurrent"])
def test_the_exact_value_of_a_stored_network_is_what_it_earns(kind, tmp_path):
    network = sharp_network(LEDUC, kind)
    save_policy(tmp_path / "p", LEDUC, store_network(network.settings, weights_of(network), False))
    exact = head_to_head("leduc", load_player(LEDUC, str(tmp_path / "p")), "uniform")
    payoffs = match(LEDUC, NetworkPolicy(network), load_player(LEDUC, "random"), 40_000).payoffs[
        :, 0
    ]
    assert payoffs.mean() == pytest.approx(exact, abs=3 * payoffs.std() / len(payoffs) ** 0.5)
    assert exploitability("leduc", tmp_path / "p") > 0


EVERYTHING = {
    "steps": 1500,
    "checkpoint_every": 500,
    "rollout_steps": 256,
    "epochs": 1,
    "anneal": True,
    "opponents": [{"until": 0.2, "random": 1.0}, {"always-call": 1.0, "pool": 2.0, "self": 1.0}],
    "pool": {"every": 300, "size": 3, "sampling": "pfsp"},
    "keep_best": {"every": 400, "deals": 20},
}


@pytest.mark.parametrize(
    ("trainer", "network", "more"),
    [
        (PPO, {"kind": "recurrent"}, {"reward": {"normalise": True}, "entropy": 0.01}),
        (TRPO, {"kind": "conv"}, {"keep_best": {"every": 400, "opponent": "random"}}),
        (DAGGER, {"input": "embedding"}, {"teacher": "always-raise", "capacity": 600}),
    ],
)
@pytest.mark.slow
def test_a_run_is_the_same_resumed_or_checkpointed_less(train, trainer, network, more):
    settings = EVERYTHING | more | {"network": network | {"layers": [8]}}
    before = torch.get_rng_state()
    (whole,) = train(trainer, [3], **settings)
    assert [checkpoint.step for checkpoint in whole] == [500, 1000, 1500]
    other, resumed = train(trainer, [4, (3, 1000, load(save(whole[1].state)))], **settings)
    (once,) = train(trainer, [3], **settings | {"checkpoint_every": 10**6})
    for (checkpoint,) in (resumed, once):
        assert checkpoint.diagnostics == whole[-1].diagnostics
        assert save(checkpoint.state) == save(whole[-1].state)
        assert save(checkpoint.policy.arrays) == save(whole[-1].policy.arrays)
    assert save(other[-1].state) != save(whole[-1].state)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trainer", "network"),
    [
        *((PPO, {"kind": kind}) for kind in KINDS),
        (PPO, {"input": "embedding", "embedding_size": 16}),
        (TRPO, {"kind": "mlp"}),
        (TRPO, {"kind": "recurrent"}),
    ],
    ids=str,
)
def test_learning_against_random_nears_the_exact_best_response(train, trainer, network):
    network = network | {"layers": [16, 16]}
    settings = {"steps": 20_000, "rollout_steps": 2000, "epochs": 2, "learning_rate": 0.01}
    settings |= {"max_kl": 0.05, "cg_steps": 5} if trainer is TRPO else {}
    ((last,),) = train(trainer, [0], **settings, network=network, play="greedy")
    best = best_response_values("leduc", "uniform").exploitability
    assert 0.7 * best < head_to_head("leduc", last.policy, "uniform") <= best + 1e-12
    assert trainer is PPO or 0 < last.diagnostics["kl"] <= 0.05


@pytest.mark.slow
def test_dagger_learns_to_play_gin_rummy_like_its_teacher(train):
    network = {"kind": "conv", "layers": [32], "activation": "relu"}
    settings = {"steps": 8000, "rollout_steps": 2000, "batch_size": 128, "learning_rate": 0.01}
    ((last,),) = train(DAGGER, [0], "gin-rummy", **settings, network=network, play="greedy")
    assert last.diagnostics["agreement"] > 0.7
    played = match(GIN, build_policy(GIN, last.policy), load_player(GIN, "expert"), 200)
    assert (played.outcome == 1).mean() > 0.25


def test_pfsp_meets_the_members_that_the_learner_loses_to(tmp_path):
    settings = PPOSettings(opponents="pool", pool={"size": 2, "sampling": "pfsp"})
    opponents = Opponents(sharp_network(LEDUC, "mlp"), Run(0, settings, root=tmp_path))
    rng = np.random.default_rng(0)
    opponents.note(opponents.draw(4, 0, rng), np.array([1, 1, 1, -1]))
    opponents.add_learner()
    assert opponents.save()["scores"].tolist() == [0.75, 0.5]
    members = []
    for _ in range(1000):
        assert opponents.draw(1, 0, rng).which == POOL
        members.append(opponents._member)
    assert np.mean(members) == pytest.approx(0.25 / (0.25 + 0.0625), abs=0.04)


@pytest.mark.slow
def test_the_best_is_kept_when_training_makes_the_network_worse(train):
    settings = {"steps": 6000, "rollout_steps": 1000, "learning_rate": 0.01}
    settings |= {"reward": {"payoff": -1.0}, "network": {"layers": [8]}}
    ((last,),) = train(PPO, [0], **settings)
    ((kept,),) = train(PPO, [0], **settings, keep_best={"every": 1, "opponent": "random"})
    assert kept.diagnostics["kept_at"] < 3000
    worse, better = (head_to_head("leduc", c.policy, "uniform") for c in (last, kept))
    assert worse < better


def test_a_warm_start_begins_from_the_file(train, tmp_path):
    network, path = sharp_network(LEDUC, "mlp"), tmp_path / "start.safetensors"
    save_policy(path, LEDUC, store_network(network.settings, weights_of(network), False))
    settings = {"steps": 1, "rollout_steps": 64, "learning_rate": 1e-9, "warm_start": str(path)}
    ((last,),) = train(PPO, [0], **settings, network={"layers": [8, 8]})
    for name, array in weights_of(network).items():
        np.testing.assert_allclose(last.policy.arrays[name], array, atol=1e-6)
    with pytest.raises(InputError, match="cannot be the warm start"):
        train(PPO, [0], **settings)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_run_that_overflows_ends_as_diverged(train):
    settings = {"steps": 500, "rollout_steps": 64, "network": {"layers": [8]}}
    ((outcome,),) = train(PPO, [0], **settings, reward={"payoff": 1e300})
    assert isinstance(outcome, Diverged)


@pytest.mark.parametrize("backend", ["torch", "kernel"])
@pytest.mark.parametrize(("shown", "rows"), [("raw", 93), ("information_state", 288)])
def test_only_the_information_state_tells_all_of_leducs_sets_apart(shown, rows, backend):
    network = {"layers": [16], "input": shown}
    settings = PPO.settings(steps=2000, rollout_steps=500, network=network, backend=backend)
    *_, last = PPO().train(LEDUC, [Run(0, settings)], "cpu")
    table = tabulate(LEDUC, build_policy(LEDUC, last.policy)).table
    assert len(np.unique(table.round(12), axis=0)) == rows


def test_a_damaged_network_is_refused():
    network = sharp_network(LEDUC, "mlp")
    stored = store_network(network.settings, weights_of(network), False)
    for arrays in ({}, stored.arrays | {"head.bias": np.full(4, np.nan, np.float32)}):
        with pytest.raises(InputError, match="damaged"):
            build_policy(LEDUC, StoredPolicy("network", stored.config, arrays))


@pytest.mark.parametrize(
    ("trainer", "game", "settings", "words"),
    [
        (PPO, GIN, {"reward": {"terms": {"nock": 1.0}}}, 'Did you mean "knock"'),
        (PPO, LEDUC, {"reward": {"shared": {"gin": 1.0}}}, "There are no terms"),
        (TRPO, GIN, {"reward": {"shaping": "showdown"}}, "needs a game with a tree"),
        (PPO, GIN, {"network": {"input": "information_state"}}, 'Use input = "raw"'),
        (TRPO, GIN, {"opponents": "exprt"}, 'Did you mean "expert"'),
        (PPO, GIN, {"opponents": "bots:mine"}, "so that it can be pinned"),
        (DAGGER, LEDUC, {}, 'no player "expert"'),
    ],
)
def test_settings_that_do_not_fit_the_game_are_refused(trainer, game, settings, words):
    assert words in trainer().objection(game, trainer.settings(**settings))


@pytest.mark.parametrize(
    "opponents",
    [[{"random": 1.0}, {"self": 1.0}], [{"until": 0.5, "self": 1.0}], [{"random": 0.0}]],
)
def test_stages_out_of_order_or_empty_are_refused(opponents):
    with pytest.raises(ValidationError, match="stage"):
        PPOSettings(opponents=opponents)


def test_the_files_that_a_run_reads_are_pinned():
    opponents = [{"bots/mine.py:make": 1.0, "old.safetensors": 1.0, "cfr(iterations=5)": 1.0}]
    settings = PPOSettings(opponents=opponents, warm_start="start.safetensors")
    assert PPO().pinned(settings) == ["bots/mine.py", "old.safetensors", "start.safetensors"]
