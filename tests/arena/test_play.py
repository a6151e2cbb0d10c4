import random
import time

import numpy as np
import pandas as pd
import pytest

from evalkit import Policy, Run, arena, get_game, load_player, recompute, replay, solve, tabulate
from evalkit._games.agents.policy import TIMED_OUT
from evalkit._games.agents.simple import Random, random_actions
from evalkit._games.arena.log.format import Match, decode_actions, encode_actions
from evalkit._games.arena.log.match import play_match
from evalkit._games.arena.log.walk import walk_match
from evalkit._games.arena.play.aivat import aivat_values
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play
from evalkit._games.rules.leduc import Leduc

LEDUC = get_game("leduc")
RANDOM = load_player(LEDUC, "random")
FOLD = 2


def test_a_game_is_the_same_in_any_batch():
    keys, seats = Match("", "leduc", 1, "test", "a", "b", 0, 20).seating()
    whole = play(LEDUC, (RANDOM, RANDOM), keys, seats, FaultRule())
    for row in range(40):
        one = play(LEDUC, (RANDOM, RANDOM), keys[row : row + 1], seats[row : row + 1], FaultRule())
        assert one.actions[0].tolist() == [a for a in whole.actions[row] if a >= 0]
        assert one.payoffs[0].tolist() == whole.payoffs[row].tolist()


@pytest.mark.parametrize("name", ["leduc", "leduc-textbook"])
def test_the_compiled_walk_gives_the_rows_of_the_loop(name):
    game = get_game(name)
    a, b = solve(game, iterations=20), tabulate(game, "uniform")
    match = Match("digest", name, 3, "test", "a", "b", 11, 5001)
    rows, played = play_match(match, game, (a, b), FaultRule())
    aivat = aivat_values(game, a.table, b.table)
    walked = walk_match(match, game, a, b, aivat)
    assert walked.drop_columns("aivat_a").to_pydict() == rows.drop_columns("aivat_a").to_pydict()
    assert np.array_equal(walked["aivat_a"], aivat[rows["seat_a"].to_numpy(), played.final])


def test_actions_survive_the_log():
    actions = np.array([[1, 0, 3], [2, -1, -1], [-1, -1, -1]])
    assert encode_actions(LEDUC, actions).to_pylist() == ["raise call check", "fold", ""]
    assert np.array_equal(decode_actions(LEDUC, encode_actions(LEDUC, actions)), actions)


def with_a_king(fault):
    """A batched player that goes wrong with a king, and otherwise plays at random."""

    class Faulty(Policy):
        def act(self, view):
            return fault(view.observation[:, 2] == 1, random_actions(view.legal, view.keys))

    return Faulty()


def illegal(king, actions):
    return np.where(king, 99, actions)


def crash(king, actions):
    if king.any():
        raise RuntimeError("a secret")
    return actions


def exits(king, actions):
    if king.any():
        raise SystemExit(3)
    return actions


def fraction(king, actions):
    return actions + 0.5 if king.any() else actions


def owns_up(king, actions):
    return np.where(king, TIMED_OUT, actions)


@pytest.mark.parametrize("on_fault", ["forfeit", "random"])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (illegal, "illegal"),
        (fraction, "illegal"),
        (crash, "crash"),
        (exits, "crash"),
        (owns_up, "timeout"),
    ],
)
def test_a_fault_is_charged_to_its_own_game_and_never_dropped(fault, kind, on_fault, tmp_path):
    out = tmp_path / "games.parquet"
    players = {"random": "random", "faulty": with_a_king(fault)}
    found = arena("leduc", players, games=200, out=out, on_fault=on_fault)
    rows = pd.read_parquet(out)
    hands = [LEDUC.tree.positions[node] for node in LEDUC.start(rows.deal_key.to_numpy())]
    has_king = np.array([h.ranks[1 - s] == 2 for h, s in zip(hands, rows.seat_a, strict=True)])
    had_a_turn = (rows.seat_a == 1) | (rows.actions != "fold")
    faulty = rows.faults.notna()

    assert len(rows) == found.pairings[0].games == 200
    assert faulty.tolist() == (has_king & had_a_turn).tolist()
    clean, charged = found.pairings[0].faults
    assert clean.total == 0
    assert charged.total == getattr(charged, kind) == rows.faults.str.count("move").sum() > 40
    assert (rows.payoff_b[faulty] == -7).all() == (on_fault == "forfeit")
    assert found.pairings[0].aivat is None
    assert any("faulty made" in str(note) for note in found.notes)
    assert b"a secret" not in out.read_bytes()
    assert recompute(out).problems == ()
    shown = replay(out, int(faulty.idxmax()))
    assert shown.ok
    assert kind in str(shown)


def test_a_player_that_never_answers_runs_out_of_time():
    def endless(observation, legal):
        while True:
            time.sleep(0.001)

    found = arena("leduc", [endless, "always-call"], games=4, move_seconds=0.05)
    assert found.pairings[0].faults[0].timeout == 4
    assert found.pairings[0].payoff == -7


def test_agents_that_use_global_generators_repeat_and_leave_them_alone(capsys):
    def noisy(observation, legal):
        print("thinking")
        return random.choice([np.random.choice(np.flatnonzero(legal)), FOLD])

    before = random.getstate(), np.random.get_state()[1].tolist()
    first = arena("leduc", [noisy, "random"], games=100)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before
    assert capsys.readouterr().out == ""
    np.random.random(), random.random()
    assert arena("leduc", [noisy, "random"], games=100) == first


def test_a_learner_gets_each_game_before_the_next(tmp_path):
    events = []

    class Learner(Random):
        learns = slow = True

        def begin(self, games):
            events.append(games)

        def learn(self, experience):
            events.append(experience)

    out = tmp_path / "games.parquet"
    found = arena("leduc", {"b": "always-call", "a": Learner(LEDUC, None)}, games=40, out=out)
    rows = pd.read_parquet(out)
    assert events[::2] == [1] * 40
    lessons = events[1::2]
    assert [(e.seat, e.payoff, e.outcome) for e in lessons] == list(
        zip(1 - rows.seat_a, rows.payoff_b, -rows.outcome, strict=True)
    )
    assert [" ".join(LEDUC.action_names[a] for a in e.actions) for e in lessons] == [*rows.actions]
    assert all(e.movers[0] == 0 and len(e.movers) == len(e.actions) for e in lessons)
    assert found["a", "b"].seconds[0] > 0
    assert found["a", "b"].seconds[1] is None
    assert recompute(out).problems == ()


def test_the_winner_may_differ_from_the_payoff():
    class Odd(Leduc):
        zero_sum = False

        def payoffs(self, state):
            return np.tile([0.25, -1.0], (len(state), 1))

        def winner(self, state):
            return np.ones(len(state), np.int8)

    played = play(
        Odd(), (RANDOM, RANDOM), Run(0, None).deals(count=2), np.int8([0, 1]), FaultRule()
    )
    assert played.payoffs.tolist() == [[0.25, -1], [-1, 0.25]]
    assert played.outcome.tolist() == [-1, 1]
