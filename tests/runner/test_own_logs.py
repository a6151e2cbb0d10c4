"""Logs as common trainers write them, and output that the plan cannot read."""

import json
import shutil
import sys

import numpy as np
import pytest

import evalkit
from evalkit._runner.curves import Curve, on_checkpoints

PLAN = f"""\
title = "Logs"
kind = "pilot"
seeds.count = 1
arms.only = {{}}
metrics.final = {{ measure = "reward" }}
[train]
command = [{json.dumps(sys.executable)}, "-S", "copy_log.py", "{{seed}}", "{{out}}"]
files = ["copy_log.py", "log.csv"]
"""


def run_log(lab, text, train, name="metrics.csv"):
    (lab.root / "log.csv").write_text(text)
    script = f"import sys\nopen(sys.argv[2] + '/{name}', 'w').write(open('log.csv').read())\n"
    (lab.root / "copy_log.py").write_text(script)
    lab.register(lab.write(plan=PLAN, add=train))
    return lab.run("toy")


def curve(lab):
    return dict(lab.rows().query("measure == 'reward'")[["step", "value"]].to_numpy())


def table(*steps):
    return "step,reward\n" + "".join(f"{step},{step}\n" for step in steps)


def outcomes(lab):
    return [entry["outcome"] for entry in lab.ledger() if entry["event"] == "ended"]


QUARTERS = 'steps = 1000\ncheckpoint_every = 250\noutput.grid = "last"\n'
HALVES = QUARTERS.replace("250", "500")


@pytest.mark.parametrize(
    ("steps", "train", "values"),
    [
        ([248, 496, 744, 992], QUARTERS, [248, 496, 744, 992]),
        ([256, 512, 768, 1024], HALVES, [256, 768]),
        ([500, 992], "steps = [500, 1000]", [500, 992]),
        ([1000, 2000, 3000, 4000], QUARTERS + "output.frame_skip = 4", [1000, 2000, 3000, 4000]),
        ([500, 1000, 4000], HALVES + "output.tolerance = 3000", [500, 1000]),
        ([300, 600, 700], HALVES + "output.tolerance = 300", [300, 700]),
    ],
)
def test_a_log_that_spent_its_budget_is_read(lab, steps, train, values):
    assert run_log(lab, table(*steps), train).ok
    assert list(curve(lab).values()) == values and max(curve(lab)) == 1000


@pytest.mark.parametrize(
    ("steps", "train", "words"),
    [
        ([250, 500, 750], HALVES, "ends at step 750"),
        ([500, 1000, 1500, 2000], HALVES, "2 times the plan's 1000"),
        ([10, 20, 30, 40, 50, 400, 710], HALVES, "ends at step 710"),
        ([0, 520], HALVES, "ends at step 520"),
        ([500, 1000], HALVES + "output.frame_skip = 4", "frame_skip = 4"),
        ([500], "steps = [500, 1000]", "ends at step 500"),
        ([100, 900, 1000], QUARTERS, "window that ends at step 500"),
    ],
)
def test_a_log_of_another_length_is_refused(lab, steps, train, words):
    assert words in str(run_log(lab, table(*steps), train))
    assert outcomes(lab) == ["crashed"]


def test_an_evaluation_that_stopped_early_does_not_pass_for_the_final_one(lab):
    rows = (f"{step},{step if step <= 200 else ''},1\n" for step in range(100, 1001, 100))
    train = 'steps = [1000]\noutput.grid = "last"'
    assert "ends at step 200" in str(run_log(lab, "step,reward,loss\n" + "".join(rows), train))


def test_a_finding_says_which_arms_logs_ended_early(lab):
    edits = "[10, 20, 30]", '[10, 30]\noutput = { grid = "last", tolerance = 10 }'
    seeds = lab.register(lab.write(*edits)).seeds
    lab.sabotage({f"new {seed}": "short" for seed in seeds[:2]})
    assert lab.run("toy").ok
    notes = [str(note) for note in lab.analyze("toy")["H1"].notes if "ended early" in str(note)]
    assert len(notes) == 1 and "2 of the 7 runs of “new”" in notes[0] and "67%" in notes[0]


def test_a_resumed_trainer_may_log_steps_again(lab):
    assert run_log(lab, table(1, 2, 3) + "2,7\n3,8\n4,9\n", "steps = [2, 4]\nresume = true").ok
    assert curve(lab) == {2: 7, 4: 9}


def test_windows():
    logged = Curve(np.array([4, 10, 13, 18, 25]), np.array([1, 3, np.nan, 7, 9]))
    assert on_checkpoints("x", logged, [10, 25], "exact", 25).values.tolist() == [3, 9]
    assert on_checkpoints("x", logged, [10, 20], "last", 20).values.tolist() == [3, 7]
    np.testing.assert_equal(on_checkpoints("x", logged, [10, 20], "mean", 20).values, [2, np.nan])
    with pytest.raises(evalkit.InputError, match="not logged at step 20"):
        on_checkpoints("x", logged, [10, 20], "exact", 20)


@pytest.fixture
def case(lab, reference):
    def copy(name):
        shutil.copytree(reference.parent / "cases/workflow" / name, lab.root, dirs_exist_ok=True)

    return copy


def test_stable_baselines_frames_are_not_taken_for_steps(lab, case):
    case("sb3-frame-skip")
    lab.edit("prereg/skip.toml", "[train]", '[train]\nfiles = ["logs/"]')
    lab.register("skip")
    assert "4 times the plan's 400" in str(lab.run("skip"))
    lab.edit("prereg/skip.toml", '"sb3-monitor"', '"sb3-monitor", frame_skip = 4')
    lab.amend("skip", reason="the monitor counts frames")
    assert lab.run("skip").ok
    found = lab.analyze("skip")["H1"]
    assert (found.status, found.estimate) == ("confirmatory", pytest.approx(5.035))


@pytest.mark.parametrize(("name", "folder", "last"), [("zoo", "b", 1000), ("crl", "a", 2000)])
def test_real_logs_that_end_just_short_are_read(lab, case, name, folder, last):
    case("logs-end-early")
    pilot = 'title = "t"', 'title = "t"\nkind = "pilot"', "count = 6", "count = 2"
    lab.edit(f"prereg/{name}.toml", "[train]", f'[train]\nfiles = ["{folder}/"]', *pilot)
    lab.register(name)
    assert lab.run(name).ok and lab.rows(name)["step"].max() == last


@pytest.mark.parametrize(
    "mistake",
    [
        ('"score"', '"scor"'),
        ("[10, 20, 30]", "[10, 20, 40]"),
        ("[train]", '[train]\noutput.path = "x"'),
    ],
)
def test_unreadable_output_stops_the_study_and_is_read_once_the_plan_is_fixed(lab, mistake):
    seeds = lab.register(lab.write(*mistake, add="[failures]\ngive_up_after = 1\n")).seeds
    assert "no new training" in str(lab.run("toy")) and outcomes(lab) == ["crashed"]
    lab.sabotage({f"old {seeds[0]}": "crash"})  # It would, if it were trained again.
    lab.write(add="[failures]\ngive_up_after = 1\n")
    assert lab.amend("toy", reason="a slip").seeds == seeds
    assert lab.run("toy").ok and outcomes(lab)[1:] == ["finished"] * 14
    findings = lab.analyze("toy")
    assert findings.status == "confirmatory" and lab.verify("toy").ok
    assert "output of 1 run" in str(findings.study.deviations[0])


def test_output_that_was_edited_meanwhile_is_not_read(lab):
    seeds = lab.register(lab.write('"score"', '"scor"')).seeds
    lab.run("toy")
    next(lab.root.glob("results/toy/work/*/output.1/*")).write_text("step,score\n10,9\n20,9\n30,9")
    lab.amend(lab.write(), reason="a slip")
    assert lab.run("toy").ok
    assert lab.rows().query(f"seed == {seeds[0]}")["value"].max() < 9


@pytest.mark.parametrize("edit", [('"higher"\ndec', '"lower"\ndec'), ("gain = 2", "gain = 3")])
def test_unreadable_output_excuses_no_other_change(lab, edit):
    seeds = lab.register(lab.write('"score"', '"scor"')).seeds
    lab.run("toy")
    assert set(lab.amend(lab.write(*edit), reason="a slip").seeds).isdisjoint(seeds)


def test_a_measure_cannot_be_picked_from_many_unread_runs(lab):
    lab.register(lab.write('"score"', '"scor"'))
    assert not any(lab.run_job("toy", index).ok for index in range(4))
    lab.ingest("toy")
    assert lab.amend(lab.write(), dry_run=True).fresh_seeds


def test_an_array_jobs_unread_output_is_read_later(lab):
    seeds = lab.register(lab.write("[10, 20, 30]", "[10, 20, 40]")).seeds
    assert "is kept in" in str(lab.run_job("toy", 0)) and not lab.run_job("toy", 1).ok
    lab.ingest("toy")
    lab.sabotage({f"{arm} {seeds[0]}": "crash" for arm in ("old", "new")})
    lab.amend(lab.write(), reason="a slip")
    assert lab.run_job("toy", 0).ok and lab.run("toy").ok and lab.verify("toy").ok


def test_a_function_may_return_columns(lab):
    (lab.root / "fit.py").write_text("def fit(seed): return {'step': [1, 2], 'reward': [3, 4]}")
    plan = PLAN.partition("command")[0] + 'function = "fit:fit"\nsteps = [1, 2]\n'
    lab.register(lab.write(plan=plan))
    assert lab.run("toy").ok and curve(lab) == {1: 3, 2: 4}


def test_smoke_finds_a_mistake_and_leaves_no_record(lab):
    assert "evalkit smoke prereg/toy.toml" in str(lab.check(lab.write('"score"', '"scor"')))
    tried = lab.cli("smoke", "prereg/toy.toml")
    assert tried.exit_code == 1 and 'no rows of "scor"' in tried.stdout
    tried = lab.smoke(lab.write(), arm="new")
    assert tried.ok and [path.name for path in (lab.root / "prereg").iterdir()] == ["toy.toml"]
    assert not (lab.root / "results").exists()
    assert set(lab.register("toy").seeds).isdisjoint(tried.seeds)


def test_smoke_stops_a_long_run_and_reads_what_it_has_logged(lab):
    with (lab.root / "train.py").open("a") as script:
        script.write("import time\ntime.sleep(600)\n")
    tried = lab.smoke(lab.write(), seconds=1.5)
    assert tried.ok and "length was not checked" in tried.result
