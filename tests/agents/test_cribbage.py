from dataclasses import replace

import numpy as np
import pytest

from evalkit import InputError, Policy, Run, combine, get_game, load_player, read_policy
from evalkit._games.agents.stored import save_policy
from evalkit._games.agents.trainer import TRAINERS
from evalkit._games.arena.play.faults import FaultRule
from evalkit._games.arena.play.loop import play

FULL, THROW, PEG = (get_game(f"cribbage{part}") for part in ("", "-throw", "-pegging"))


def match(game, a, b, deals=500):
    players = [load_player(game, p) if isinstance(p, str) else p for p in (a, b)]
    seats = np.tile(np.array([0, 1], np.int8), deals)
    return play(game, players, Run(0, None).deals(count=deals).repeat(2), seats, FaultRule())


def lead(game, a, b, deals=500):
    """The mean lead in payoff, less three standard errors."""
    played = match(game, a, b, deals)
    assert not played.faults
    leads = (played.payoffs[:, 0] - played.payoffs[:, 1]).reshape(-1, 2).mean(axis=1)
    return leads.mean() - 3 * leads.std() / np.sqrt(deals)


def test_the_yardsticks_are_in_order():
    assert lead(PEG, "expert", "greedy") > 0
    assert lead(PEG, "greedy", "random") > 0
    assert lead(THROW, "expert", "random") > 0
    assert lead(FULL, "expert", "greedy") > 0


def test_swapping_seats_swaps_the_first_deal_and_the_cards():
    outcome = match(FULL, "expert", "expert", deals=1000).outcome.reshape(-1, 2)
    assert not outcome.sum(axis=1).any()
    assert 0.52 < (outcome[:, 1] == 1).mean() < 0.6


def test_parts_play_as_the_whole_does_live_and_from_a_file(lab):
    arguments = ["--throw", "expert", "--peg", "greedy", "--out", "both.safetensors"]
    assert lab.cli("combine", *arguments).exit_code == 0
    whole = match(FULL, "greedy", "random", deals=20).actions
    stored = load_player(FULL, "both.safetensors", root=lab.root)
    for player in (combine(throw="expert", peg="greedy"), stored):
        assert np.array_equal(match(FULL, player, "random", deals=20).actions, whole)
    again = lab.cli("combine", *arguments)
    assert (again.exit_code, "--overwrite" in again.output) == (2, True)


class Remembering(Policy):
    def begin(self, games):
        self.moves = np.zeros(games, int)

    def act(self, view):
        assert view.observation.shape[1:] == PEG.observation_shape
        self.moves[view.slots] += 1
        return view.legal.argmax(axis=1)


def test_a_part_with_memory_starts_each_hand_afresh():
    pegger = Remembering()
    assert not match(FULL, combine(throw="random", peg=pegger), "random", deals=5).faults
    assert pegger.moves.max() == 4


@pytest.mark.parametrize("action", [-1, 4, 0.5])
def test_a_fault_of_a_part_is_a_fault_of_the_whole(action):
    player = combine(throw="expert", peg=lambda observation, legal: action)
    assert match(FULL, player, "random", deals=1).forfeited.all()


def test_a_combined_file_holds_no_code_and_notices_a_changed_player(tmp_path):
    path = tmp_path / "both.safetensors"
    with pytest.raises(InputError, match="is code"):
        combine(throw=lambda observation, legal: 0, peg="expert", out=path)
    combine(throw="expert", peg="expert", out=path)
    with pytest.raises(InputError, match='cannot play "cribbage-throw"'):
        combine(throw=path, peg="expert")
    stored = read_policy(path, FULL)
    for change in ({"player": "math:sqrt"}, {"version": 0}):
        config = stored.config | {"peg": stored.config["peg"] | change}
        save_policy(path, FULL, replace(stored, config=config))
        with pytest.raises(InputError, match="Combine the parts again"):
            load_player(FULL, str(path))


@pytest.mark.slow
def test_a_thrower_and_a_pegger_are_learned_and_beat_random_together(tmp_path):
    pytest.importorskip("torch")
    trainer, files = TRAINERS["ppo"](), {}
    small = {"network": {"layers": [32], "activation": "relu"}, "epochs": 2, "play": "greedy"}
    small |= {"steps": 40_000, "checkpoint_every": 40_000, "rollout_steps": 4096}
    settings = trainer.settings.model_validate(small | {"learning_rate": 0.01, "opponents": "self"})
    for role, game in {"throw": THROW, "peg": PEG}.items():
        *_, last = trainer.train(game, [Run(0, settings, 0, None, tmp_path)], "cpu")
        save_policy(files.setdefault(role, tmp_path / f"{role}.safetensors"), game, last.policy)
        assert lead(game, load_player(game, str(files[role])), "random", deals=1000) > 0
    combine(**files, out=tmp_path / "both.safetensors")
    both = load_player(FULL, str(tmp_path / "both.safetensors"))
    assert lead(FULL, both, "random", deals=100) > 0


def test_threads_play_the_games_that_one_process_does(tmp_path, monkeypatch):
    import evalkit
    from evalkit import _workers

    monkeypatch.setattr(evalkit.get_game("cribbage"), "batch_size", 64)
    monkeypatch.delattr(_workers, "local_pool")
    logs = [tmp_path / "threads.parquet", tmp_path / "alone.parquet"]
    monkeypatch.setattr(_workers, "local_width", lambda jobs: jobs or 3)
    for out, jobs in zip(logs, (None, 1), strict=True):
        evalkit.arena("cribbage", ["expert", "random"], games=400, out=out, jobs=jobs)
    assert logs[0].read_bytes() == logs[1].read_bytes()
