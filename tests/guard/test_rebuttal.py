"""What reviewers ask for: more tasks, a bug fixed, and new arms beside tuned or built-in ones."""

import pytest

import evalkit

TASKS = "".join(f"[tasks.{name}]\nreference = {{ low = 0, high = 3 }}\n" for name in "ab")
THIRD = "[tasks.c]\nreference = { low = 0, high = 0.1 }\n"
TUNED = (
    "params = { gain = 1 }",
    "tune.params.gain = [0, 1]",
    "params = { gain = 2 }",
    "tune.params.gain = [2, 3]",
)
TUNING = '[tuning]\nmetric = "final"\nseeds = 1\n'


def add(lab, text, name="toy"):
    with (lab.root / f"prereg/{name}.toml").open("a") as plan:
        plan.write(f"\n{text}")


@pytest.mark.parametrize(
    ("edits", "more", "written"),
    [((), "", ""), ((), "", 'tasks = ["b", "a"]\n'), (TUNED, TUNING, "")],
)
def test_hypotheses_stay_confirmatory_on_their_tasks_when_one_is_added(lab, edits, more, written):
    lab.register(lab.write(*edits, add=TASKS + more))
    lab.run("toy")
    before = lab.analyze("toy")["H1"]
    lab.edit("prereg/toy.toml", "[hypotheses.H1]\n", f"[hypotheses.H1]\n{written}")
    add(lab, THIRD + '[hypotheses.H3]\nmetric = "final"\ntreatment = "new"\ncontrol = "old"\n')
    amended = lab.amend("toy", reason="reviewer 2")
    assert (amended.exploratory, amended.runs_again) == (("H3",), 0)
    assert lab.run("toy").ok and lab.verify("toy").ok
    after = lab.analyze("toy")
    assert (after["H1"].status, after["H3"].status) == ("confirmatory", "exploratory")
    assert (after["H1"].estimate, after["H1"].p_adjusted) == (before.estimate, before.p_adjusted)
    assert sorted(after["H1"].tasks) == ["a", "b"] and after["H3"].estimate > 2 * before.estimate
    lab.edit("prereg/toy.toml", "Does the", "Can the")
    assert lab.amend("toy", reason="wording").exploratory == ()


def test_dropping_a_task_still_costs_the_hypothesis(lab):
    lab.register(lab.write(add=TASKS + THIRD))
    lab.run("toy")
    assert lab.amend(lab.write(add=TASKS), dry_run=True).exploratory == ("H1", "H2")


def test_a_restart_discards_the_runs_on_the_record(lab):
    seeds = lab.register(lab.write()).seeds
    assert all(lab.run_job("toy", index).ok for index in range(3)) and lab.ingest("toy").done == 3
    lab.run_job("toy", 3, out="late")
    lab.edit("train.py", "gain * step / 30", "gain * step / 3")
    with pytest.raises(evalkit.GuardError, match="--restart"):
        lab.run("toy")
    assert "--restart" in str(lab.amend("toy", dry_run=True))
    amended = lab.amend("toy", restart=True, reason="the reward was scaled wrongly")
    assert amended.fresh_seeds and not amended.exploratory and {*amended.seeds}.isdisjoint(seeds)
    assert lab.ingest("toy", "late").done == 0
    assert lab.run("toy").ok and lab.verify("toy").ok
    findings = lab.analyze("toy")
    assert (findings.status, findings["H1"].attempt) == ("confirmatory", 2)
    assert findings["H1"].estimate == pytest.approx(10, abs=0.5)
    told = str(findings.study.deviations[0])
    assert "the 3 run(s) that had finished" in told and "the reward was scaled wrongly" in told


def test_a_finished_study_cannot_be_restarted(finished):
    with pytest.raises(evalkit.GuardError, match="init NEW-NAME"):
        finished.amend("toy", restart=True, reason="I do not like it")
    finished.amend(finished.write("count = 7", "count = 9"), reason="to seem unfinished")
    with pytest.raises(evalkit.GuardError, match="init NEW-NAME"):
        finished.amend("toy", restart=True, reason="I do not like it")


def test_a_restart_cannot_keep_listed_seeds(lab):
    lab.register(lab.write("count = 7", f"list = {[*range(7)]}"))
    with pytest.raises(evalkit.GuardError, match="count = 7"):
        lab.amend("toy", restart=True, reason="a bug")


def test_looks_before_a_restart_do_not_count_after_it(lab):
    edits = (
        "count = 7",
        "count = 12",
        "gain = 2",
        "gain = 1",
        "[train]",
        "[failures]\nretries = 0\n[train]",
    )
    seeds = lab.register(
        lab.write(*edits, add='[sequential]\nlooks = [9]\nspending = "pocock"\n')
    ).seeds
    lab.sabotage({f"new {seeds[-1]}": "crash"})
    assert not lab.run("toy").ok
    lab.amend("toy", restart=True, reason="a broken driver")
    assert lab.run("toy").ok
    assert [entry["event"] for entry in lab.ledger()].count("interim") == 2


def test_tuning_follows_a_study_into_later_ones(lab):
    lab.register(lab.write(*TUNED, add=TUNING))
    lab.run("toy")
    assert "from 0.05 to 0.04" in str(lab.init("middle", from_study="toy"))
    lab.edit("prereg/middle.toml", "count = 7", "count = 8")
    lab.register("middle")
    lab.init("later", from_study="middle")
    add(lab, "[arms.third]\ntune.params.gain = [4, 5]\n" + TUNING, "later")
    lab.edit("prereg/later.toml", 'treatment = "new"', 'treatment = "third"')
    checked = lab.check("later")
    assert not any("unequal" in line for line in checked.warnings) and 'tuned in "toy"' in str(
        checked
    )
    lab.register("later")
    lab.run("later")
    said = str(lab.analyze("later"))
    assert (
        "did not tune" not in said
        and "unequal" not in said
        and "study “toy”" in " ".join(said.split())
    )
    lab.init("other", from_study="later")
    lab.edit("prereg/other.toml", "gain = 1", "gain = 0.5")
    add(lab, "[arms.fourth]\ntune.params.gain = [6, 7]\n" + TUNING, "other")
    assert '0 runs for "old"' in " ".join(lab.check("other").warnings)


def test_the_next_study_keeps_the_choice_made_on_an_added_task(lab):
    lab.edit("train.py", "orders = ", 'gain *= -1 if sys.argv[5] == "c" else 1\norders = ')
    lab.register(lab.write(*TUNED, '"{out}"', '"{out}", "{task}"', add=TASKS + TUNING))
    lab.run("toy")
    add(lab, THIRD)
    lab.amend("toy", reason="reviewer 2")
    lab.run("toy")
    lab.register(lab.init("next", from_study="toy").name)
    recipes = lab.ledger("next")[0]["lock"]["resolved"]["recipes"]["new"]
    assert [recipes[task]["own"]["params"]["gain"] for task in "abc"] == [3, 3, 2]


MIXED = """\
title = "Mine beside evalkit's"
kind = "pilot"
game = "leduc"
seeds.count = 1
metrics.final = { measure = "exploitability" }
arena = { games = 40 }
arms.mine = { function = "train:train", player = "train:load", files = ["train.py"], steps = 10 }
arms.q = { algorithm = "q-learning", episodes = 100, checkpoint_every = 100 }
arms.random = { player = "random" }
"""


@pytest.mark.slow
def test_a_trainer_that_evalkit_measures_shares_a_plan_and_an_arena(lab):
    (lab.root / "train.py").write_text(
        "def train(seed): pass\ndef load(out, step): return 'random'"
    )
    lab.register(lab.write(plan=MIXED))
    assert lab.run("toy").ok and lab.verify("toy").ok
    scores = lab.rows().query("measure == 'exploitability'").groupby("arm")["value"].last()
    assert scores["mine"] == pytest.approx(scores["random"]) != scores["q"]
    assert [entry["event"] for entry in lab.ledger()].count("played") == 1


@pytest.mark.slow
def test_it_enters_the_arena_of_a_game_with_no_tree(lab):
    (lab.root / "train.py").write_text(
        "def train(seed, out): (out / 'name').write_text('random')\n"
        "def load(out, step): return (out / 'name').read_text()"
    )
    edits = "leduc", "othello6", '"exploitability"', '"win_rate", opponent = "random", games = 20'
    lab.register(lab.write(*edits, "arms.q", "#", plan=MIXED))
    assert lab.run("toy").ok and lab.verify("toy").ok and lab.recompute("toy").ok


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ((' player = "train:load",', ""), "reports its own"),
        (("exploitability", "loss"), "Only your"),
    ],
)
def test_numbers_that_a_trainer_reports_are_not_compared_with_measured_ones(lab, edit, words):
    with pytest.raises(evalkit.InputError, match=words):
        lab.check(lab.write(*edit, plan=MIXED))


@pytest.mark.parametrize(("network", "backend"), [("mlp", "kernel"), ("recurrent", "torch")])
def test_the_lock_records_ppos_faster_backend(lab, network, backend):
    arm = f'arms.ppo = {{ algorithm = "ppo", steps = 4096, network.kind = "{network}" }}'
    lab.register(lab.write(plan=MIXED.partition("arena")[0] + arm))
    assert (
        lab.ledger()[0]["lock"]["resolved"]["recipes"]["ppo"][""]["settings"]["backend"] == backend
    )
