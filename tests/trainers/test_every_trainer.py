import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import load, save

from evalkit import Game, best_response_values, exploitability, get_game, head_to_head
from evalkit._games.agents.trainer import TRAINERS

SHORT = {
    "nfsp": {"episodes": 2500, "checkpoint_every": 1000, "q_replay_memory_size": 1500},
    "dqn": {"episodes": 1000, "checkpoint_every": 400},
    "cfr": {"iterations": 25, "checkpoint_every": 10},
    "cfr+": {"iterations": 25, "checkpoint_every": 10},
    "q-learning": {"episodes": 2501, "checkpoint_every": 1001, "opponent": "random"},
}


def assert_same(checkpoint, expected):
    assert (checkpoint.step, checkpoint.diagnostics) == (expected.step, expected.diagnostics)
    assert save(checkpoint.state) == save(expected.state)
    assert save(checkpoint.policy.arrays) == save(expected.policy.arrays)


@pytest.mark.parametrize("name", SHORT)
def test_a_run_is_the_same_resumed_grouped_or_checkpointed_less(train, name):
    trainer, settings = TRAINERS[name], SHORT[name]
    (whole,) = train(trainer, [3], **settings)
    assert [c.step for c in whole] == trainer().steps(trainer.settings(**settings))

    stored = load(save(whole[1].state))
    other, resumed, fresh = train(trainer, [4, (3, whole[1].step, stored), 3], **settings)
    assert len(resumed) == 1
    assert save(stored) == save(whole[1].state)
    ((once,),) = train(trainer, [3], **settings | {"checkpoint_every": 10**6})
    # From a step that is no checkpoint of these settings, as the benchmarks do.
    ((between,),) = train(
        trainer, [(3, whole[1].step, stored)], **settings | {"checkpoint_every": 10**6}
    )
    for checkpoint in (resumed[-1], fresh[-1], once, between):
        assert_same(checkpoint, whole[-1])
    assert (save(other[-1].state) == save(whole[-1].state)) == name.startswith("cfr")


@pytest.mark.parametrize("name", SHORT)
def test_a_game_without_a_tree_is_refused(name):
    class Large(Game):
        name = "large"

    Large.__abstractmethods__ = frozenset()
    trainer = TRAINERS[name]()
    assert "needs a game with a tree" in trainer.objection(Large(), trainer.settings())
    assert trainer.objection(get_game("leduc"), trainer.settings()) is None


@pytest.mark.slow
def test_settings_validate_without_torch():
    code = (
        "import sys; from evalkit._games.agents.trainer import TRAINERS; "
        f"[TRAINERS[name].settings() for name in {list(SHORT)}]; sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "settings", "share"),
    [
        ("dqn", {"episodes": 20_000}, 0.8),
        ("q-learning", {"episodes": 10**6, "opponent": "random", "epsilon_end": 1.0}, 0.95),
        (
            "q-learning",
            {"episodes": 10**6, "opponent": "random", "epsilon_end": 1.0}
            | {"reward": {"shaping": "showdown", "divide": 7}},
            0.95,
        ),
    ],
)
def test_learning_against_random_nears_the_exact_best_response(train, name, settings, share):
    policy = train(TRAINERS[name], [0], **settings)[0][-1].policy
    best = best_response_values("leduc", "uniform").exploitability
    assert share * best < head_to_head("leduc", policy, "uniform") <= best + 1e-12


def test_q_learning_in_self_play_beats_random_play_against_cfr(train):
    cfr = train(TRAINERS["cfr"], [0], "leduc-textbook", iterations=400)[0][-1].policy
    learned = train(TRAINERS["q-learning"], [0], "leduc-textbook")[0][-1].policy
    assert head_to_head("leduc-textbook", learned, cfr) > -0.35
    assert head_to_head("leduc-textbook", "uniform", cfr) < -0.7


@pytest.mark.slow
def test_nfsp_gets_harder_to_exploit_at_a_gentle_learning_rate(train):
    (run,) = train(TRAINERS["nfsp"], [0], episodes=30_000, rl_learning_rate=0.001)
    assert exploitability("leduc", run[-1].policy) < 0.6 * exploitability("leduc", "uniform")


def test_training_leaves_the_global_generator_alone(train):
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    train(TRAINERS["dqn"], [0], episodes=100)
    np.testing.assert_equal(np.random.get_state()[1:3], before)
