"""`compare`, `benchmark` and a report give one answer to one question."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalkit

RNG = np.random.default_rng(5)


def seeded(**arms):
    rows = [
        (arm, seed, f"t{task}", value)
        for arm, scores in arms.items()
        for (seed, task), value in np.ndenumerate(np.reshape(scores, (len(scores), -1)))
    ]
    return pd.DataFrame(rows, columns=["arm", "seed", "task", "score"])


def test_the_table_of_tasks_pairs_the_seeds_that_compare_pairs():
    luck = RNG.normal(0, 50, 10)
    rows = seeded(old=luck, new=luck + RNG.uniform(1, 2, 10))
    assert evalkit.compare(rows, control="old", treatment="new")["H1"].p == 2 / 2**10
    assert evalkit.benchmark(rows).by_task.set_index("arm")["best"].to_dict() == {
        "new": True,
        "old": False,
    }
    assert evalkit.benchmark(rows, test="welch-t").by_task["best"].all()


@pytest.mark.parametrize("shape", [(6, 16), (20, 30)])
@pytest.mark.parametrize("seed", [0, 7])
def test_an_arm_has_one_iqm_interval_wherever_it_is_shown(shape, seed):
    """A row's luck carries over from task to task, so tasks may not be resampled apart."""
    arms = {a: RNG.normal(size=(shape[0], 1)) + RNG.normal(0, 0.1, shape) for a in ("new", "old")}
    compared = evalkit.compare(arms, control="old", treatment="new", seed=seed, references="none")
    intervals = [one.interval for one in compared.summaries]
    table = evalkit.benchmark(arms, seed=seed, references="none").aggregates.query(
        "aggregate == 'iqm'"
    )
    assert table[["low", "high"]].to_numpy() == pytest.approx(np.array(intervals), rel=1e-12)
    reported = compared.suite("score").aggregates.query("aggregate == 'iqm'").sort_values("arm")
    assert reported[["low", "high"]].to_numpy() == pytest.approx(np.array(intervals), rel=1e-12)
    by_t = stats.ttest_1samp(arms["new"].mean(axis=1), 0).confidence_interval()
    assert np.ptp(intervals[0]) == pytest.approx(np.ptp(by_t), rel=0.4)


def test_worst_is_a_logged_score_that_references_scale():
    rows = seeded(old=[-3.0] * 10, new=[0.2] * 9 + [np.nan])
    options = {"worst": -21, "references": {"t0": (-21, 15)}}
    found = evalkit.compare(rows, control="old", treatment="new", **options)
    assert found["H1"].estimate == pytest.approx(0.03)
    assert evalkit.benchmark(rows, **options).scores["value"].min() == 0


def test_a_benchmark_is_no_set_of_findings():
    assert not isinstance(evalkit.benchmark({"a": [1, 2]}), evalkit.Findings)


def test_the_anova_of_a_factorial_study_follows_from_its_contrasts(lab):
    """In a 2 × 2 design with blocks, each effect's sum of squares is its contrast's square."""
    crossed = '[factors.gain]\nsetting = "params.gain"\nlevels = [1, 2]\n'
    crossed += '[factors."os.system(1)"]\nsetting = "params.other"\nlevels = [0, 1]\n'
    written = (lab.root / f"prereg/{lab.write()}.toml").read_text()
    plan = written[: written.index("[arms.old]")] + crossed
    plan += '[metrics.final]\nmeasure = "score"\n[hypotheses.H1]\nmetric = "final"\neffect = "gain"'
    lab.register(lab.write('"{arm}"', '"{arm}{params.other}"', plan=plan))
    lab.run("toy", jobs=1)
    table = pd.read_csv(lab.report("toy", language="en").page.parent / "paper/anova-final.csv")
    found = lab.analyze("toy")
    scores = found.scores.pivot(index="seed", columns="arm", values="value")
    residuals = scores.sub(scores.mean(axis=1), axis=0) - scores.mean() + scores.mean().mean()
    error = (residuals**2).to_numpy().sum() / 18
    assert table["df"].tolist() == [1, 1, 1, 6, 18]
    assert table["source"][2] == "gain × os.system(1)"
    assert table["F"][0] == pytest.approx(7 * found["H1"].estimate ** 2 / error)


def test_results_of_your_own_load_no_game(finished):
    program = """
import sys, evalkit
evalkit.report("toy", language="en")
evalkit.explore("toy", checkpoint=10)
evalkit.compare({"a": [1, 2], "b": [3, 5]}, control="a", treatment="b")
evalkit.benchmark({"a": [1, 2], "b": [3, 5]})
print([name for name in sys.modules if name.startswith("evalkit._games")])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=finished.root, capture_output=True)
    assert done.stdout.strip() == b"[]", done.stderr
