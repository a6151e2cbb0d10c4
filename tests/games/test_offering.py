import sys

import numpy as np
import pytest

from evalkit import InputError, Run, get_game, pettingzoo_env

checks = pytest.importorskip("pettingzoo.test")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo")

IMMEDIATE = {"payoff": 0, "terms": {"pegging": 1}}
SHARED = {"payoff": 0, "shared": {"pegging": 1}}


@pytest.mark.parametrize(
    ("game", "options"),
    [
        ("cribbage", {}),
        ("cribbage", SHARED | {"skip_forced": True}),
        ("cribbage-throw", {}),
        ("cribbage-pegging", IMMEDIATE),
        ("cribbage-pegging", SHARED),
        ("leduc", {}),
    ],
)
def test_pettingzoo_accepts_it(game, options):
    checks.api_test(pettingzoo_env(game, **options), num_cycles=200)
    checks.seed_test(lambda: pettingzoo_env(game, **options), num_cycles=20)


def episode(env, seed):
    """Always the lowest action. By agent: what each call of `last` gave."""
    env.reset(seed=seed)
    seen = {agent: [] for agent in env.agents}
    for agent in env.agent_iter():
        observation, reward, over, _, info = env.last()
        seen[agent].append((observation["action_mask"].sum(), reward, info))
        env.step(None if over else observation["action_mask"].argmax())
    return list(seen.values())


@pytest.mark.parametrize("seed", range(10))
def test_each_reward_adds_up_to_the_points_pegged(seed):
    game = get_game("cribbage-pegging")
    state, leads = game.start(Run(seed, None).deals("aec", count=1)), [[0], [0]]
    for _ in range(8):
        leads[game.to_move(state)[0]].append(0)
        before, state = state, game.step(state, [0])
        for seat in range(2):
            leads[seat][-1] += game.terms(before, state)[0, seat, 0]

    plain, immediate, shared, skipping = (
        episode(pettingzoo_env(game, **options), seed)
        for options in ({}, IMMEDIATE, SHARED, IMMEDIATE | {"skip_forced": True})
    )
    for seat, payoff in enumerate(game.payoffs(state)[0]):
        assert [reward for _, reward, _ in immediate[seat]] == leads[seat]
        assert [reward for _, reward, _ in plain[seat]] == [0, 0, 0, 0, payoff]
        assert [reward for _, reward, _ in shared[seat]] == [0, 0, 0, 0, payoff]
        decisions = sum(options > 1 for options, _, _ in shared[seat])
        assert shared[seat][-1][2]["shared"] == [payoff / decisions] * decisions
        assert len(skipping[seat]) == decisions + 1
        assert sum(reward for _, reward, _ in skipping[seat]) == payoff


def test_an_agent_that_waits_never_sees_the_hand_of_the_one_to_move():
    env = pettingzoo_env("cribbage-throw")
    env.reset(seed=0)
    assert not any(part.any() for part in env.observe("player_1").values())
    own = env.observe("player_0")["observation"]
    env.step(0)
    assert (env.observe("player_0")["observation"] == own).all()
    assert not env.observe("player_0")["action_mask"].any()
    env.reset()
    assert (env.observe("player_0")["observation"] != own).any()


def test_bad_input_is_named(monkeypatch):
    with pytest.raises(InputError, match='Did you mean "pegging"'):
        pettingzoo_env("cribbage", terms={"peging": 1})
    with pytest.raises(InputError, match="finite number"):
        pettingzoo_env("cribbage", shared={"pegging": np.nan})
    env = pettingzoo_env("cribbage", render_mode="ansi")
    env.reset(seed=0)
    before = env.render()
    for action in (15, -1, 0.5, None, [0]):
        with pytest.raises(InputError, match="cannot take"):
            env.step(action)
    assert env.render() == before != ""
    monkeypatch.setitem(sys.modules, "pettingzoo", None)
    with pytest.raises(InputError, match="pip install pettingzoo"):
        pettingzoo_env("cribbage")
