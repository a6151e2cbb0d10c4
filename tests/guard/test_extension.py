"""More seeds for a finished study, and the ways in which they must not be had."""

import json

import numpy as np
import pytest
from scipy import stats

import evalkit
from evalkit._guard.events import Extended
from evalkit._guard.study import Study
from evalkit._store.sealed import Damaged
from evalkit._store.workspace import find_study

EXTENSION = "[extension]\n"


@pytest.fixture(scope="module")
def extendable_original(tmp_path_factory, finished_original):
    lab = type(finished_original)(tmp_path_factory.mktemp("extendable"))
    spares = '[failures]\ndiverged = "spare"\nspares = 1\n'
    lab.register(lab.write("gain = 2", "gain = 1.1", add=EXTENSION + spares))
    assert lab.run("toy", jobs=2).ok
    return lab


@pytest.fixture
def extendable(extendable_original, tmp_path):
    return extendable_original.copy(tmp_path / "extendable")


def test_added_seeds_are_fresh_and_the_combined_verdict_is_confirmatory(extendable):
    lab, first = extendable, extendable.analyze("toy")
    assert first["H1"].alpha == 0.04
    done = json.loads(
        lab.cli("extend", "toy", "--seeds", 5, "--reason", "a reviewer", "--json").stdout
    )
    assert {use.state for use in lab.seeds().seeds if use.seed in done["seeds"]} == {"reserved"}
    with pytest.raises(evalkit.GuardError, match="14 of 24 runs"):
        lab.analyze("toy")
    assert lab.run("toy", jobs=2).done == 24
    both = lab.analyze("toy")
    finding = both["H1"]
    assert (finding.status, finding.n, finding.alpha) == ("confirmatory", 12, 0.05)
    assert "a reviewer" in str(both.study.incidents[0])

    scores = both.scores.query("metric == 'final'").pivot(
        index="seed", columns="arm", values="value"
    )
    gaps = scores["new"] - scores["old"]
    side = "greater" if gaps.mean() > 0 else "less"
    early, late = (
        stats.permutation_test(
            (part,), np.mean, permutation_type="samples", alternative=side
        ).pvalue
        for part in (gaps.drop(done["seeds"]), gaps[done["seeds"]])
    )
    rejects = early <= 0.02 or stats.norm.isf([early, late]).sum() / np.sqrt(2) >= 2.378598
    assert (finding.estimate, finding.p <= 0.05) == (pytest.approx(gaps.mean()), rejects)
    for one in both.findings:
        assert (one.verdict == "inconclusive") == (one.interval[0] <= 0 <= one.interval[1])
    assert lab.verify("toy").ok
    with pytest.raises(evalkit.GuardError, match="extended before"):
        lab.extend("toy", seeds=5, reason="once more")


def test_a_spare_serves_the_second_stage_and_amending_away_the_extension_costs_standing(extendable):
    lab = extendable
    added = lab.extend("toy", seeds=2, reason="a reviewer").seeds
    lab.sabotage({f"new {added[0]}": "nan"})
    assert lab.run("toy", jobs=2).ok
    assert lab.analyze("toy").study.seeds[7:] == (added[1], *lab.ledger()[0]["lock"]["spares"])
    lab.edit("prereg/toy.toml", EXTENSION, "")
    lab.amend("toy", reason="the first stage looked better")
    assert (lab.analyze("toy").status, lab.analyze("toy")["H1"].n) == ("exploratory", 7)


def test_a_study_that_did_not_plan_for_it_cannot_be_extended_even_by_amendment(finished):
    for _ in range(2):
        with pytest.raises(evalkit.GuardError, match=r"(?s)spent all of alpha.*--from toy.*amend"):
            finished.extend("toy", seeds=5, reason="a reviewer")
        if "extension" not in finished.ledger()[-1].get("reason", ""):
            finished.write(add=EXTENSION)
            finished.amend("toy", reason="an extension after all")
    assert finished.analyze("toy").status == "exploratory"
    with pytest.raises(Damaged):
        Study(find_study(finished.root, "toy")).append(Extended(reason="by hand", seeds=[1]))


def test_only_a_finished_study_is_extended_and_init_plans_for_it(lab):
    lab.register(lab.write(add=EXTENSION))
    with pytest.raises(evalkit.GuardError, match="not run yet"):
        lab.extend("toy", seeds=5, reason="early")
    lab.init("fresh")
    assert "\n[extension]" in (lab.root / "prereg/fresh.toml").read_text()


@pytest.mark.parametrize(
    ("add", "words"),
    [
        ("[extension]\nfirst_alpha = 0.05\n", "first_alpha = 0.04"),
        ('[extension]\n[sequential]\nlooks = "every"\n', "cannot be extended too"),
        ('[sequential]\nlooks = "all"\n', '"every"'),
        ("[sequential]\nlooks = [0]\n", "looks"),
        (
            'test = "paired-t"\n[sequential]\nlooks = "every"\n',
            'needs test = "robust" or "sign-flip" in H2',
        ),
    ],
)
def test_designs_that_cannot_be_meant(lab, add, words):
    with pytest.raises(evalkit.InputError, match=words):
        lab.check(lab.write(add=add))


@pytest.mark.parametrize("has_run", [False, True])
def test_abandoning_an_extension_leaves_the_first_verdict(extendable, has_run):
    lab, first = extendable, extendable.analyze("toy")["H1"]
    lab.extend("toy", seeds=500, reason="a reviewer")
    if has_run:
        lab.run_job("toy", lab.jobs("toy").jobs[-1].index)
        lab.ingest("toy")
    assert "first stage's verdict stands" in lab.abandon("toy", reason="a typo").summary
    after = lab.analyze("toy")["H1"]
    assert (after.status, after.n, after.alpha, after.p) == ("confirmatory", 7, 0.04, first.p)
    assert f"500 seeds was abandoned (“a typo”) after {has_run:d} of" in str(after.notes[-1])
    if has_run:
        with pytest.raises(evalkit.GuardError, match="extended before"):
            lab.extend("toy", seeds=5, reason="as meant")
    else:
        lab.extend("toy", seeds=5, reason="as meant")
        assert lab.run("toy").ok and lab.analyze("toy")["H1"].n == 12


def test_an_amendment_counts_the_added_runs_and_the_methods_give_the_first_alpha(extendable):
    lab = extendable
    lab.extend("toy", seeds=2, reason="a reviewer")
    lab.run("toy")
    assert "first stage was tested at α = 0.04" in str(lab.analyze("toy").study.stopping[0])
    lab.edit("train.py", "import json", "import json, os")
    tried = lab.amend("toy", dry_run=True)
    assert tried.runs_again == 18 and "of the 18 finished runs" in tried.summary
