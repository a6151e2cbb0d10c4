"""Tuning inside a plan: the choice, and each route by which it could be steered."""

import shutil
import zipfile

import pandas as pd
import pytest

import evalkit
from evalkit._guard.events import Chosen, Started
from evalkit._guard.study import Study
from evalkit._runner import ending
from evalkit._store.workspace import StudyPaths

# The score peaks where the rate is 3 (on the task "far", 5). A rate of 9 diverges and 8 crashes.
# The order `luck` moves the peak, as a trainer that is not deterministic might.
SCRIPT = """\
import pathlib, random, sys

arm, seed, rate, task, out = sys.argv[1], sys.argv[2], float(sys.argv[3]), *sys.argv[4:]
luck = file.read_text() if (file := pathlib.Path(ORDERS, "luck")).exists() else ""
if rate == 8 or luck in ("broken", f"crash {rate:g}"):
    sys.exit("the loss is NaN")
peak = 2 if luck == "peak" else 5 if task == "far" else 3
score = 20 * (arm == "new") - (rate - peak) ** 2 + random.Random(arm + seed).gauss(0, 0.1)
pathlib.Path(out, "metrics.csv").write_text(f"step,score\\n10,{'nan' if rate == 9 else score}\\n")
"""

PLAN = """\
title = "Tuned, is the new method better?"
seeds.count = 2

[train]
command = ["python", "-S", "tune.py", "{arm}", "{seed}", "{params.rate}", "near", "{out}"]
files = ["tune.py"]
steps = [10]

[tuning]
seeds = 1
metric = "final"

[arms.old]
params.rate = 1

[arms.new.tune]
params.rate = [2, 3, 9]

[metrics.final]
measure = "score"
better = "higher"

[hypotheses.H1]
metric = "final"
treatment = "new"
control = "old"
test = "paired-t"
"""


def register(work, *edits, name="toy", add=""):
    (work.root / "tune.py").write_text(SCRIPT.replace("ORDERS", repr(str(work.orders))))
    work.register(work.write(*edits, name=name, plan=PLAN, add=add))
    return study_of(work, name)


def study_of(work, name="toy"):
    return Study(StudyPaths(work.root, name))


def run(work, name="toy", **options):
    return work.run(name, progress=False, **options)


def tune_only(work):
    for job in work.jobs("toy").jobs:
        work.run_job("toy", job.index)
    work.ingest("toy")


def chosen(work, name="toy"):
    return {c.task: c.settings for c in study_of(work, name).events(Chosen)[-1].choices}


def remember(work):
    """Returns what rolls the record back to now, as `git checkout` and `git clean` would."""
    ledger = work.root / "prereg/toy.ledger.jsonl"
    before = ledger.read_bytes()
    return lambda: (ledger.write_bytes(before), shutil.rmtree(work.root / "results"))


@pytest.fixture(scope="module")
def tuned_original(workspace_class, tmp_path_factory):
    work = workspace_class(tmp_path_factory.mktemp("tuned"))
    register(work, add="[extension]")
    assert run(work).ok
    return work


@pytest.fixture
def tuned(tuned_original, work):
    tuned_original.copy(work.root)
    return work


def test_one_run_tunes_chooses_and_confirms_on_other_seeds(tuned):
    study = study_of(tuned)
    (choice,) = study.events(Chosen)
    before = {e.seed for e in study.events(Started) if e.index < choice.index}
    after = {e.seed for e in study.events(Started) if e.index > choice.index}
    assert before == set(study.lock.tuning_seeds) and after == set(study.lock.seeds)
    assert before.isdisjoint(after) and chosen(tuned) == {"": {"params.rate": 3}}
    found = tuned.finding()
    assert (found.status, found.n, found.attempts) == ("confirmatory", 2, 1)
    assert found.estimate == pytest.approx(24, abs=0.5) and not tuned.codes()
    assert (tuned.status("toy").studies[0].done, tuned.status("toy").studies[0].runs) == (7, 7)


def test_each_task_can_have_its_own_setting(work):
    tasks = "[tasks.near]\n[tasks.far]\n"
    edits = '"near"', '"{task}"', "[2, 3, 9]", "[3, 4, 5]"
    edits += "[metrics.final]", '[metrics.final]\nreferences = "none"'
    register(work, *edits, add=tasks)
    register(work, *edits, "seeds = 1", "seeds = 1\nper_task = true", name="each", add=tasks)
    assert run(work, jobs=2).ok and run(work, "each", jobs=2).ok
    assert chosen(work) == {"near": {"params.rate": 4}, "far": {"params.rate": 4}}
    assert chosen(work, "each") == {"near": {"params.rate": 3}, "far": {"params.rate": 5}}
    scores = work.analyze("each").scores.query("arm == 'new'")["value"]
    assert scores.to_numpy() == pytest.approx(20, abs=0.5)
    for name, rates in (("toy", [4, 4]), ("each", [3, 5])):
        plan = work.register(work.init(f"after-{name}", from_study=name).name).name
        recipes = study_of(work, plan).plan.recipes["new"].values()
        assert [one.own.params["rate"] for one in recipes] == rates
        assert study_of(work, plan).plan.tuning is None


def test_lower_can_be_better_and_a_trial_that_keeps_crashing_loses(work):
    register(work, "[2, 3, 9]", "[8, 1, 3]", '"higher"', '"lower"')
    assert run(work).ok and chosen(work) == {"": {"params.rate": 1}}


def test_a_broken_trainer_costs_no_trial(work):
    register(work)
    (work.orders / "luck").write_text("broken")
    assert [run(work).state for _ in range(3)] == ["running"] * 3
    (work.orders / "luck").unlink()
    assert run(work).ok and chosen(work) == {"": {"params.rate": 3}}


def test_a_search_that_wholly_diverges_can_be_mended_and_is_no_attempt(work):
    first = register(work, "[2, 3, 9]", "[9]").lock
    assert "no setting to confirm" in str(run(work))
    register(work, name="other")
    assert run(work, "other").ok and work.finding("other").attempts == 1
    work.edit("prereg/toy.toml", "[9]", "[3, 9]")
    assert work.amend("toy", reason="too high").fresh_seeds
    assert run(work).ok and work.finding().status == "confirmatory"
    assert study_of(work).lock.tuning_seeds == first.tuning_seeds


def test_no_job_of_the_confirmation_can_run_before_the_choice(work):
    register(work)
    assert work.jobs("toy").array == "0-2"
    for index in (3, 4):  # The arm that is not tuned waits too.
        with pytest.raises(evalkit.GuardError, match="once every trial is ingested"):
            work.run_job("toy", index)
    tune_only(work)
    assert work.jobs("toy").array == "3-6"
    with pytest.raises(evalkit.GuardError, match="unfinished"):
        work.analyze("toy")
    assert run(work).ok and work.finding().status == "confirmatory"


def test_a_copy_s_confirmation_cannot_be_ingested_early_or_under_another_choice(work, tmp_path):
    register(work)
    copy = work.copy(tmp_path / "copy")
    (copy.orders / "luck").write_text("peak")
    tune_only(copy)
    for index, folder in ((3, "old"), (4, "new")):
        copy.run_job("toy", index, out=tmp_path / folder)
    (copy.orders / "luck").unlink()
    with pytest.raises(evalkit.GuardError, match="no settings are chosen yet"):
        work.ingest("toy", tmp_path / "old")
    tune_only(work)
    with pytest.raises(evalkit.GuardError, match="has not registered"):
        work.ingest("toy", tmp_path / "new")


def test_verify_derives_the_choice_again(work, monkeypatch):
    register(work)
    honest = ending.derive
    other = {"trial": 0, "settings": {"params.rate": 2}}
    monkeypatch.setattr(ending, "derive", lambda *a: [honest(*a)[0].model_copy(update=other)])
    run(work)
    assert work.codes() == {"choice-differs"}
    with pytest.raises(evalkit.GuardError, match="choice-differs"):
        work.analyze("toy")


def test_a_trial_s_rows_are_audited(tuned):
    path = next(tuned.root.glob("results/toy/runs/*trial-0*"))
    pd.read_parquet(path).assign(value=99.0).to_parquet(path)
    assert "results-edited" in tuned.codes()
    path.unlink()
    assert "seed-dropped" in tuned.codes()


def test_a_ledger_cannot_choose_twice_or_confirm_first(tuned, workspace_class, tmp_path):
    study = study_of(tuned)
    study.ledger.append(study.events(Chosen)[0].content())
    assert tuned.codes() == {"ledger-edited"}
    early = register(work := workspace_class(tmp_path / "early"))
    job, start = early.lock.jobs[3], study.events(Started)[0].content()
    early.ledger.append(start | {"run": job.key, "arm": job.arm, "seed": job.seed})
    assert work.codes() == {"ledger-edited"}


@pytest.mark.parametrize(
    ("luck", "status"), [("", "confirmatory"), ("peak", "exploratory"), ("crash 3", "exploratory")]
)
def test_rolling_back_to_tune_again_is_noticed_unless_nothing_changes(work, luck, status):
    register(work)
    roll_back = remember(work)
    run(work)
    roll_back()
    (work.orders / "luck").write_text(luck)
    assert run(work).ok and work.finding().status == status


def test_tuning_seeds_are_never_fresh_again(work):
    (seed,) = register(work).lock.tuning_seeds
    listed = "seeds.count = 2", f"seeds.list = [{seed}, 5]"
    with pytest.raises(evalkit.GuardError, match="reserved by toy"):
        register(work, *listed, name="next")
    work.edit("prereg/toy.toml", *listed)
    with pytest.raises(evalkit.GuardError, match="this study's tuning seeds"):
        work.amend("toy", reason="these look good")


def test_a_merge_that_brings_tuning_seeds_as_fresh_ones_does_not_verify(tuned, workspace_class):
    (seed,) = study_of(tuned).lock.tuning_seeds
    branch = workspace_class(tuned.root.parent / "branch")
    register(branch, "seeds.count = 2", f"seeds.list = [{seed}, 5]", name="next")
    shutil.copytree(branch.root / "prereg", tuned.root / "prereg", dirs_exist_ok=True)
    assert "seed-reused" in tuned.codes("next")


def test_amending_after_the_tuning_alone_draws_fresh_seeds_and_keeps_the_trials(work):
    first = register(work).lock
    tune_only(work)
    work.edit("prereg/toy.toml", 'test = "paired-t"', 'test = "paired-t"\ndirection = "higher"')
    amended = work.amend("toy", reason="sharper")
    assert amended.runs_again == 0 and set(amended.seeds).isdisjoint(first.seeds)
    assert run(work).ok and len(study_of(work).events(Chosen)) == 1
    assert (work.finding().status, work.finding().attempts) == ("confirmatory", 1)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("[2, 3, 9]", "[2, 3, 4]"),  # The same first trial, and the same winner.
        ("seeds = 1", "seeds = 2"),
        ("[arms.old]", "[arms.old.tune]\nparams.rate = [1, 7]\n[arms.old]"),
    ],
)
def test_changing_the_search_after_the_confirmation_costs_the_standing(tuned, old, new):
    tuned.edit("prereg/toy.toml", old, new)
    amended = tuned.amend("toy", reason="once more")
    assert (amended.exploratory, amended.replays) == (("H1",), 0)
    assert run(tuned).ok and tuned.finding().status == "exploratory"
    tuned.edit("prereg/toy.toml", new, old)
    assert tuned.amend("toy", reason="as it was").restored == ("H1",)
    assert tuned.finding().status == "confirmatory"


def test_a_harmless_code_fix_keeps_the_choice(tuned):
    tuned.append("tune.py", "# A comment.\n")
    amended = tuned.amend("toy", reason="a comment")
    assert (amended.exploratory, amended.runs_again) == ((), 0)
    assert tuned.finding().status == "confirmatory" and tuned.verify("toy", replay=2).ok


def test_an_extension_runs_the_same_choice_from_the_sealed_code(tuned):
    added = tuned.extend("toy", seeds=2, reason="a reviewer asked").seeds
    tuned.edit("tune.py", "20 *", "50 *")
    assert run(tuned, sealed=True).ok
    study, found = study_of(tuned), tuned.finding()
    assert len(study.events(Chosen)) == 1 and set(added).isdisjoint(study.tuning_seeds)
    assert (found.status, found.n) == ("confirmatory", 4)
    assert found.estimate == pytest.approx(24, abs=0.5)


def test_a_study_that_stops_early_tunes_first(work):
    register(work, "count = 2", "count = 6", add="[sequential]\nlooks = [4]")
    assert run(work, jobs=2).done == 3 + 2 * 4
    assert (work.finding().n, work.finding().status) == (4, "confirmatory")


def test_a_second_tuned_study_is_a_second_attempt(tuned):
    register(tuned, "[2, 3, 9]", "[3, 4]", name="again")
    assert run(tuned, "again").ok and tuned.finding("again").attempt == 2


def test_an_archive_carries_the_trials(tuned):
    archive = tuned.export("toy").archive
    names = zipfile.ZipFile(archive).namelist()
    assert sum("/runs/" in name and "-trial-" in name for name in names) == 3
    assert evalkit.verify(archive).ok and evalkit.recompute(archive).ok


def test_the_findings_show_the_budgets_the_choice_and_its_edge(work):
    register(work, "[2, 3, 9]", "[1, 2, 3]")
    tune_only(work)
    work.edit("prereg/toy.toml", "[1, 2, 3]", "[3, 4, 5, 9]")
    assert work.amend("toy", reason="the best was at the edge").runs_again == 4
    assert run(work).ok
    found = work.analyze("toy")
    arm = found.to_dict()["tuning"]["arms"]["new"]
    assert (arm["chosen"], arm["trials"], arm["lost"]) == ({"params.rate": 3}, 4, 1)
    assert found.study.resolved["recipes"]["new"][""]["own"]["params"] == {"rate": 3}
    words = " ".join(str(found).split())
    assert "7 runs for “new” and 0 runs for “old”" in words and "at the low edge" in words
    assert "amended after tuning runs" in words and "No arm of this" not in words


def test_a_study_abandoned_while_tuning_has_nothing_to_explore(work):
    register(work)
    work.run_job("toy", 0)
    work.ingest("toy")
    work.abandon("toy", reason="no time")
    with pytest.raises(evalkit.InputError, match="finished runs on 2 seeds"):
        work.explore("toy")
    assert "tunes again" in str(work.init("next", from_study="toy"))


@pytest.mark.slow
def test_a_built_in_trainer_tunes_alike_here_and_on_dask(work, tmp_path):
    distributed = pytest.importorskip("distributed")
    plan = """\
title = "Tuned Q-learning"
game = "leduc"
kind = "pilot"
seeds.count = 2
train = { algorithm = "q-learning", episodes = 2_000, checkpoint_every = 2_000 }
tuning = { seeds = 1, metric = "final" }
arms.q.tune.learning_rate = [0.9, 0.05]
metrics.final.measure = "exploitability"
"""
    work.register(work.write(plan=plan))
    far = work.copy(tmp_path / "far")
    assert run(work, jobs=1).ok
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with distributed.LocalCluster(n_workers=1, protocol="tcp", **options) as cluster:
        assert run(far, scheduler=cluster.scheduler_address).ok
    here, there = work.analyze("toy"), far.analyze("toy")
    pd.testing.assert_frame_equal(here.scores, there.scores)
    arm = here.to_dict()["tuning"]["arms"]["q"]
    assert arm["tried"] == there.to_dict()["tuning"]["arms"]["q"]["tried"]
    worse, better = sorted(arm["tried"], key=lambda trial: -trial["score"])
    assert worse["score"] > better["score"] and arm["chosen"] == better["settings"]
