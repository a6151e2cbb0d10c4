"""The built-in measures of the user's own trainer, and checkpoints as opponents."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import evalkit
from evalkit._games.measures.exact import Exploitability

TRAINER = """
import pathlib, numpy as np

def train(params, out):
    for step in (1, 2):
        np.save(out / f"{step}.npy", params["raises"] * step)
    yield from ({"step": step, "exploitability": 0.0, "loss": 1 / step} for step in (1, 2))

def load(out, step, game):
    pathlib.Path("loaded").touch()
    weights = game.tree.legal * [1, np.load(out / f"{step}.npy"), 1, 1]
    return weights / weights.sum(axis=1, keepdims=True)
"""
PLAN = """
title = "Raising"
kind = "pilot"
game = "leduc"
seeds = { list = [1, 5000] }
arms = { bold = { params = { raises = 3.0 } } }
hypotheses = { H1 = { metric = "match", treatment = "bold", value = 1.0, test = "paired-t" } }

[train]
function = "learner:train"
player = "learner:load"
files = ["learner.py"]
steps = [1, 2]

[metrics]
final = { measure = "exploitability" }
match = { measure = "payoff", opponent = "random", games = 100 }
loss = { measure = "loss" }
"""
FOLLOWER = """
title = "Against a checkpoint"
kind = "pilot"
game = "leduc"
seeds = { list = [2] }
arms = { caller = { player = "always-call" } }
metrics = { won = { measure = "payoff", opponent = "toy/bold/1@1", games = 20000 } }
hypotheses = { H1 = { metric = "won", treatment = "caller", value = 0.0, unit = "deal" } }
"""


def table(raises):
    weights = evalkit.get_game("leduc").tree.legal * [1, raises, 1, 1]
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.fixture
def own(lab):
    (lab.root / "learner.py").write_text(TRAINER)
    lab.write(plan=PLAN)
    return lab


@pytest.mark.slow
def test_checkpoints_are_measured_as_sealed_and_can_be_an_opponent(own, monkeypatch):
    own.register("toy")
    own.edit("learner.py", "[1, np.load", "[0, np.load")
    assert own.run("toy", sealed=True).ok
    values = own.rows().query("seed == 1").set_index(["measure", "step"])["value"]
    for step in (1, 2):
        assert values["exploitability", step] == evalkit.exploitability("leduc", table(3 * step))
    assert (values["exploitability (logged)", 2], values["loss", 2]) == (0, 0.5)

    own.edit("learner.py", "[0, np.load", "[1, np.load")
    assert len(list(own.root.glob("results/toy/output/*/loaded"))) == 2
    assert own.verify("toy").ok
    own.analyze("toy")
    assert own.recompute("toy").differences == ()
    assert not (own.root / "loaded").exists() and not Path("loaded").exists()

    own.register(own.write(name="next", plan=FOLLOWER))
    assert own.run("next", jobs=1).ok
    exact = evalkit.head_to_head("leduc", evalkit.load_player("leduc", "always-call"), table(3))
    assert own.rows("next")["value"].item() == pytest.approx(exact, abs=0.05)
    assert own.verify("next").ok

    monkeypatch.setattr(Exploitability, "reduce", lambda *_: 0.5)
    assert "exploitability@2" in str(own.recompute("toy").differences)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "outcome", "words"),
    [
        (('params["raises"] * step', "np.nan"), "diverged", "at step 1, the player's prob"),
        (("in (1, 2):", "in (1,):"), "crashed", "were measured, .*No such file.*2.npy"),
        (("return weights / ", "weights / "), "crashed", "at step 1: .*gives NoneType"),
    ],
)
def test_a_checkpoint_that_cannot_be_measured_ends_the_run(own, edit, outcome, words):
    own.edit("learner.py", *edit)
    own.register("toy")
    told = own.run_job("toy", 0).reason
    (receipt,) = own.root.glob("results/toy/incoming/*/receipt.*")
    ended = json.loads(receipt.read_text(encoding="utf-8"))
    assert ended["outcome"] == outcome
    assert re.search(words, told)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (('game = "leduc"', ""), '"player" needs a game'),
        (("steps = [1, 2]", ""), 'Give "steps"'),
        (('"exploitability"', '"exploitabilty"'), 'Did you mean "exploitability"'),
        (('"random"', '"other/bold/1"'), "no checkpoint of a study here"),
    ],
)
def test_slips_in_the_plan_are_named(own, edit, words):
    with pytest.raises(evalkit.InputError, match=words):
        own.check(own.write(*edit, plan=PLAN))


@pytest.mark.slow
def test_openspiels_own_learner_is_measured_as_openspiel_would(lab):
    pyspiel = pytest.importorskip("pyspiel")
    from open_spiel.python.algorithms.exploitability import exploitability
    from open_spiel.python.policy import TabularPolicy

    shutil.copytree(Path(__file__).parents[2] / "examples/openspiel", lab.root, dirs_exist_ok=True)
    assert lab.check("mccfr").warnings == ()
    lab.register("mccfr")
    lab.run_job("mccfr", 0)
    assert lab.ingest("mccfr").done == 1
    policy = TabularPolicy(pyspiel.load_game("kuhn_poker"))
    saved, *_ = lab.root.glob("results/mccfr/**/3000.npy")
    policy.action_probability_array = np.load(saved)
    found = lab.rows("mccfr").query("arm == 'default' and measure == 'exploitability'")["value"]
    assert found.iloc[-1] == pytest.approx(exploitability(policy.game, policy), abs=1e-12)
