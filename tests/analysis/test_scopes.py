"""Claims about tasks like these, against worked values, an analysis of variance and simulation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit
from evalkit._stats.scopes import Crossed

SIMBA = Path(__file__).parents[3] / "shared/real/simba"
D = np.array([[1.0, 4, 2, 7], [2, 6, 2, 8], [3, 5, 5, 9]])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def long(differences, first_seed=0):
    """Two arms that differ by these seeds × tasks."""
    rows = [
        (arm, seed + (first_seed if arm == "new" else 0), f"t{task}", value * (arm == "new"))
        for arm in ("old", "new")
        for (seed, task), value in np.ndenumerate(differences)
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "task", "score"])


def compared(rows, **options):
    return evalkit.compare(rows, control="old", treatment="new", references="none", **options)


def test_the_worked_values():
    findings = compared(long(D), over="similar-tasks")
    found = findings["H1"]
    assert (found.estimate, found.standard_error) == pytest.approx((4.5, 1.424001))
    assert found.interval == found.scopes["similar-tasks"] == pytest.approx((0.471805, 8.528195))
    assert (found.scopes["new-task"], found.new_task_chance) == ((2, 8), pytest.approx(0.6))
    assert found.scopes["these-tasks"] == compared(long(D))["H1"].interval
    assert (found.verdict, found.obstacle) == ("inconclusive", "too-few-tasks")
    assert [*findings.to_dict()["findings"][0]["scopes"]] == [*found.scopes]


def test_the_variance_is_that_of_a_two_way_analysis():
    rng = np.random.default_rng(0)
    d = rng.normal(size=(5, 1)) + rng.normal(size=8) + rng.normal(size=(5, 8))
    residuals = d - d.mean(axis=0) - d.mean(axis=1, keepdims=True) + d.mean()
    error = (residuals**2).sum() / (4 * 7)
    variance = d.mean(axis=0).var(ddof=1) / 8 + d.mean(axis=1).var(ddof=1) / 5 - error / 40
    assert Crossed([d]).student.error ** 2 == pytest.approx(variance)


@pytest.mark.parametrize("first_seed", [0, 100])
def test_a_steady_lead_on_these_tasks_need_not_hold_on_others(first_seed):
    d = np.array([9, 8, -6, 7, -5, 6, -4]) + np.random.default_rng(0).normal(0, 0.1, (8, 7))
    these, similar = (
        compared(long(d, first_seed), over=o) for o in ("these-tasks", "similar-tasks")
    )
    assert (these["H1"].verdict, similar["H1"].verdict) == ("supported", "inconclusive")
    assert these["H1"].scopes["similar-tasks"] == similar["H1"].interval
    assert "on these 7 tasks" in " ".join(str(these).split())
    assert "on tasks like these 7" in " ".join(str(similar).split())
    assert these.task_effects("H1")["estimate"].tolist() == pytest.approx(d.mean(axis=0))


@pytest.mark.parametrize("aggregate", ["iqm", "median", "probability-of-improvement"])
def test_every_aggregate_has_the_three_scopes(aggregate):
    d = np.linspace(-2, 4, 9) + np.random.default_rng(0).normal(0, 0.1, (6, 9))
    scopes = compared(long(d), aggregate=aggregate)["H1"].scopes
    assert scopes["similar-tasks"][0] < min(scopes["these-tasks"][0], 0)
    assert scopes["new-task"][0] < 0 < scopes["new-task"][1]


@pytest.mark.parametrize("is_paired", [True, False])
def test_the_interval_covers_when_seeds_and_tasks_both_vary(is_paired):
    rng = np.random.default_rng(0)

    def runs(n):
        return rng.normal(size=(n, 1)) + rng.normal(size=(n, 12))

    studies = (
        [runs(5) + rng.normal(size=12), *([] if is_paired else [runs(8)])] for _ in range(600)
    )
    covered = [Crossed(parts).test().tails(0.0).two_sided > 0.05 for parts in studies]
    assert 0.93 <= np.mean(covered) <= 0.995


@pytest.mark.skipif(not SIMBA.is_dir(), reason="needs the published files")
def test_simbas_lead_is_far_less_sure_on_other_tasks():
    asked = {"references": "none", "spellings": "join", "test": "robust-unpaired"}
    findings = evalkit.compare(SIMBA, control="sac", treatment="sac_simba", **asked)
    found, effects = findings["H1"], findings.task_effects("H1")["estimate"]
    by_t = stats.ttest_1samp(effects, 0).confidence_interval()
    assert (found.estimate, np.ptp(by_t) / 2) == pytest.approx((570.4, 273.6), abs=0.1)
    assert np.ptp(found.interval) / 2 < 50
    assert found.scopes["similar-tasks"] == pytest.approx(tuple(by_t), abs=25)


@pytest.mark.parametrize(("of_task", "of_seed", "helps"), [(1, 0.05, "tasks"), (0.05, 1, "seeds")])
def test_power_says_whether_seeds_or_tasks_would_help(of_task, of_seed, helps):
    rng = np.random.default_rng(1)

    def draw(n, tasks, effect):
        luck = rng.normal(0, of_task, tasks) + rng.normal(0, of_seed, (n, 1))
        return effect + luck + rng.normal(0, 0.3, (n, tasks))

    pilot = compared(long(draw(30, 30, 0)), over="similar-tasks")
    [sizing] = evalkit.power(pilot, effect=0.4).hypotheses
    assert f"Doubling the {helps} would help most." in sizing.notes
    size = sizing.sizes[-1]
    assert (size.seeds, size.tasks) == (sizing.seeds_needed or 30, sizing.tasks_needed or 30)
    tests = (Crossed([draw(size.seeds, size.tasks, 0.4)]).test() for _ in range(200))
    assert np.mean([test.tails(0.0).two_sided <= 0.05 for test in tests]) == pytest.approx(
        0.8, abs=0.17
    )


def test_a_plan_registers_the_wider_claim(lab):
    tasks = "".join(f"[tasks.t{n}]\n" for n in range(6))
    edits = "count = 7", "count = 2", "worst = -5", 'references = "none"'
    edits += "metric = ", 'over = "similar-tasks"\nmetric = '
    with pytest.raises(evalkit.InputError, match=r"Remove \[extension\]"):
        lab.check(lab.write(*edits, add=f"{tasks}[extension]\n"))
    lab.register(lab.write(*edits, add=tasks))
    assert lab.run("toy").ok
    found = lab.analyze("toy")["H1"]
    assert (found.status, found.over, found.interval_method) == (
        "confirmatory",
        "similar-tasks",
        "crossed",
    )
    assert found.interval == found.scopes["similar-tasks"]
