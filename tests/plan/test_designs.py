"""Search spaces, factors and templates, as a plan writes them."""

import tomllib

import numpy as np
import pytest

import evalkit
from evalkit._plan.resolve import resolve
from evalkit._plan.source import parse_source
from evalkit._plan.templates import TEMPLATES

PLAN = """\
title = "A design"
seeds.count = 8
metrics.final = { measure = "score", better = "higher" }

[train]
command = ["python", "train.py", "{seed}", "{params.a}", "{params.b}"]
steps = 10
params = { a = 1, b = 1 }
"""
TUNED = (
    PLAN
    + """
[tuning]
metric = "final"
trials = 16

[arms.old]
[arms.new.tune]
params.a = { low = 1e-4, high = 1, log = true }
params.b = { low = 1, high = 4 }

[hypotheses.H1]
metric = "final"
treatment = "new"
control = "old"
"""
)
CROSSED = (
    PLAN
    + """
[factors]
a = { setting = "params.a", levels = [1, 2] }
b = { setting = "params.b", levels = [3, 4, 5] }

[hypotheses.H1]
metric = "final"
effect = "a"
"""
)
CHAIN = "".join(f"[arms.x{n + 1}]\nlike = 'x{n}'\n" for n in range(40)) + "[arms.x0]\n"


def resolved(text):
    return resolve(parse_source(text, "plan"))


def test_trials_fill_each_range_evenly():
    tried = [trial.recipes[""].own.params for trial in resolved(TUNED).trials("new")]
    decades = np.floor(np.log10([one["a"] for one in tried]))
    assert sorted(decades) == [-4] * 4 + [-3] * 4 + [-2] * 4 + [-1] * 4
    assert sorted(map(repr, (one["b"] for one in tried))) == sorted("1234" * 4)


def test_without_a_number_of_trials_the_whole_grid_is_run():
    text = TUNED.replace("trials = 16", "").replace(
        "{ low = 1e-4, high = 1, log = true }", "[7, 9]"
    )
    tried = [tuple(trial.settings.values()) for trial in resolved(text).trials("new")]
    assert tried == [(a, b) for a in (7, 9) for b in (1, 2, 3, 4)]


def test_check_gives_each_budget_and_names_unequal_ones(lab):
    checked = lab.check(lab.write(plan=TUNED))
    assert {arm: one.runs for arm, one in checked.budgets.items()} == {"old": 0, "new": 48}
    assert checked.runs == 64 and 'unequal: 0 runs for "old"; 48 runs for "new"' in str(checked)
    shared = lab.write("[arms.new.tune]", "[arms.new]\nsteps = 20\n[train.tune]", plan=TUNED)
    assert "unequal" not in str(lab.check(shared))


@pytest.mark.parametrize("correction", ["holm", "max-t"])
def test_check_says_once_what_holds_for_several_hypotheses(lab, correction):
    margins = 'smallest_effect = 1\n[hypotheses.H2]\nmetric = "final"\neffect = "b"\n'
    plan = f'{CROSSED}{margins}smallest_effect = 1\n[analysis]\ncorrection = "{correction}"'
    said = str(lab.check(lab.write(plan=plan)))
    assert said.count("80% power") == said.count("H1, H2 each have 80% power") == 1
    assert said.count("negligible") == said.count('H1, H2 can never come out "negligible"') == 1


def test_an_arm_may_be_like_one_that_is_like_a_third():
    arms = "[arms.c]\nlike = 'b'\nsteps = 3\n[arms.b]\nlike = 'a'\nparams.b = 8\n"
    plan = resolved(f"kind = 'pilot'\n{PLAN}{arms}[arms.a]\nparams = {{ a = 5, b = 6 }}")
    last = plan.recipes["c"][""]
    assert (last.own.params, last.length) == ({"a": 5, "b": 8}, 3)


def test_named_arms_are_crossed_with_factors_and_each_cell_can_be_tuned():
    text = CROSSED.replace('a = { setting = "params.a", levels = [1, 2] }', "")
    text = text.replace('"a"', '"arm"\nwhere = { b = [3, 5] }')
    text += (
        "[arms.x]\n[arms.y]\nsteps = 5\n[train.tune]\nparams.a = [1, 2]\n[tuning]\nmetric = 'final'"
    )
    plan = resolved(text)
    assert plan.hypotheses["H1"].contrast == {
        "x b=3": -0.5,
        "x b=5": -0.5,
        "y b=3": 0.5,
        "y b=5": 0.5,
    }
    last = plan.trials("y b=4")[-1].recipes[""]
    assert (last.own.params, last.length) == ({"a": 2, "b": 4}, 5)


@pytest.mark.parametrize(
    ("plan", "old", "new", "says"),
    [
        (TUNED, "trials = 16", "", "is a range, so there is no grid"),
        (TUNED, "low = 1e-4", "low = 0.0", '"low" above zero'),
        (TUNED, "low = 1, high = 4", "low = 0, high = 1", "low = 0.0 and high = 1.0"),
        (TUNED, "low = 1, high = 4", "low = 4, high = 1", 'below "high"'),
        (TUNED, "log = true", "lg = true", 'Did you mean "log"'),
        (TUNED, "{ low = 1, high = 4 }", "3", "must give each setting a list"),
        (TUNED, "params.b = {", "params.c = {", "params.c never reaches the trainer"),
        (TUNED, "params.b = {", "steps = {", "differ in their trainer, length"),
        (TUNED, ', better = "higher"', "", 'add better = "higher"'),
        (TUNED, '[tuning]\nmetric = "final"\ntrials = 16', "", "needs a table [tuning]"),
        (TUNED, "trials = 16", "trials = 10000\nseeds = 50", "100,000 tuning runs"),
        (TUNED, "[arms.old]", '[arms.old]\nlike = "new"', "no settings to copy"),
        (TUNED, 'treatment = "new"\ncontrol = "old"', "contrast = { new = 1, old = -2 }", "sum to"),
        (TUNED, 'treatment = "new"\ncontrol = "old"', 'effect = "a"', "needs a table [factors]"),
        (TUNED, "[arms.old]", '[arms.old]\nlike = "old"', "leads back to this arm"),
        (TUNED, "[arms.old]", CHAIN + "[arms.old]", 'At most 32 "like"'),
        (TUNED, 'treatment = "new"', "", '"contrast", or an "effect"'),
        (CROSSED, 'effect = "a"', 'effect = "c"', 'no factor "c"'),
        (CROSSED, 'effect = "a"', 'effect = "a"\nwhere.b = 6', 'b has no level "6"'),
        (CROSSED, 'effect = "a"', 'effect = "a"\nwhere.a = 1', "can have no effect"),
        (CROSSED, "[1, 2]", "[1, 3, 2]", "levels of a in order"),
        (CROSSED, "[1, 2]", "[1, 1.0]", "a level twice"),
        (CROSSED, "[1, 2]", "3", "factors.a.levels is 3"),
        (CROSSED, '"params.b"', '"params.a"', "both set params.a"),
        (CROSSED, '"params.b"', '"params.c"', "params.c never reaches the trainer"),
        (CROSSED, "[factors]", "[[overrides]]\narm = 'a=1'\n[factors]", 'names the arm "a=1"'),
    ],
    ids=lambda value: value[-24:],
)
def test_an_error_names_its_line_and_its_fix(lab, plan, old, new, says):
    with pytest.raises(evalkit.InputError, match=r"toy.toml:\d+: ") as error:
        lab.check(lab.write(old, new, plan=plan))
    assert says in str(error.value)


@pytest.mark.parametrize("template", TEMPLATES)
def test_each_template_is_ready_to_register(tmp_path, template):
    assert evalkit.init("mine", template=template, workspace=tmp_path).name == "mine"
    assert evalkit.check("mine", workspace=tmp_path).warnings == ()


def test_a_template_leaves_the_user_s_script_alone(lab):
    before = (lab.root / "train.py").read_bytes()
    assert "untouched" in lab.cli("init", "mine", "--template", "own-trainer").output
    assert (lab.root / "train.py").read_bytes() == before


@pytest.mark.slow
def test_a_pilot_has_three_seeds_and_no_hypothesis(lab):
    lab.write("[seeds]\ncount = 7", 'kind = "pilot"\n[seeds]\ncount = 3')
    assert lab.check("toy").seeds == 3
    text = (lab.root / "prereg/toy.toml").read_text().partition("[hypotheses")[0]
    lab.register(lab.write(plan=text))
    assert lab.run("toy", progress=False).ok
    assert "IQM" in str(lab.analyze("toy")) and len(lab.analyze("toy")) == 0
    assert lab.power("toy", treatment="new", control="old", effect=1, seeds=8).hypotheses
    lab.init("next", from_study="toy")
    assert tomllib.loads((lab.root / "prereg/next.toml").read_text())["seeds"] == {"count": 10}
    assert list(lab.check("next").detectable) == ["H1"]
    with pytest.raises(evalkit.InputError, match="tests nothing"):
        lab.check(lab.write('kind = "pilot"', "", name="bare", plan=text))
