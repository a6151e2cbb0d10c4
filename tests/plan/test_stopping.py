from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from evalkit._analysis import comparisons
from evalkit._analysis.comparisons import Comparison, StagedTest
from evalkit._analysis.metric import Metric
from evalkit._analysis.scores import build_scores
from evalkit._plan import stopping
from evalkit._plan.schema import Sequential
from evalkit._stats import effects
from evalkit._stats.any_seed import AnySeed
from evalkit._stats.claims import Claim


class AfterThreeWins(stopping.StoppingRule):
    """No valid test, but a rule that needs each seed's score, in the plan's order."""

    looks = (2, 3, 4, 5, 6, 7)

    def test(self, look):
        first = look.comparisons[0].table.rows
        scores = first.pivot(index="seed", columns="arm", values="value").loc[look.seeds]
        verdict = "supported" if (scores["new"] > scores["old"]).sum() >= 3 else "inconclusive"
        found = comparisons.test_family(look.comparisons, alpha=0.05, correction="holm")
        return [replace(finding, verdict=verdict) for finding in found]


@pytest.mark.slow
def test_a_rule_is_one_class_and_one_line_and_sees_the_data(lab, monkeypatch):
    monkeypatch.setattr(stopping, "RULES", {"three-wins": AfterThreeWins})
    monkeypatch.setattr(Sequential, "rule", "three-wins")
    lab.register(lab.write(add="[sequential]\nlooks = [2]\n"))
    assert lab.run("toy", jobs=2).done == 6
    assert [e["stop"] for e in lab.ledger() if e["event"] == "interim"] == [False, True]
    assert (lab.analyze("toy")["H1"].n, lab.analyze("toy")["H1"].verdict) == (3, "supported")


@pytest.mark.slow
def test_a_study_stops_at_the_first_seed_that_decides_every_hypothesis(lab):
    seeds = list(range(0, 16_000, 1_000))[::-1]
    edits = "count = 7", f"list = {seeds}", "gain = 2", "gain = 1.25"
    lab.register(lab.write(*edits, add='[sequential]\nlooks = "every"\n'))
    done = lab.run("toy", jobs=2).done
    findings = lab.analyze("toy")
    assert findings.study.seeds == tuple(seeds[: done // 2]) and done < 32
    stops = [entry["stop"] for entry in lab.ledger() if entry["event"] == "interim"]
    assert stops[-2:] == [False, True]
    for finding in findings.findings:
        assert (finding.status, finding.verdict) == ("confirmatory", "supported")
        assert 0 < finding.interval[0] < finding.estimate


def test_intervals_agree_with_verdicts_among_several_hypotheses():
    def evidence(effect, places):
        return effects.Tests(AnySeed(effect.sample.by_seed[0][np.argsort(places)], 11), None)

    claim = Claim(direction="different", test="sign-flip")
    verdicts = set()
    for study in np.random.default_rng(0).normal([[0.6], [0.8], [1.3]], 1, (10, 3, 11)):
        scores = pd.DataFrame(study.T, columns=[*"xyz"]).reset_index(names="seed")
        scores = scores.melt("seed", var_name="measure").assign(arm="a", task="", step=0)
        tables = {x: build_scores(scores, Metric(name=x, measure=x)) for x in "xyz"}
        asked = [Comparison(x, table, "a", None, 0.0, claim) for x, table in tables.items()]
        staged = StagedTest("any-seed", range(11), evidence)
        for found in comparisons.test_family(asked, alpha=0.05, correction="holm", staged=staged):
            assert (found.verdict == "supported") == (found.interval[0] > 0)
            verdicts.add((found.verdict, found.p <= 0.05))
    assert {("supported", True), ("inconclusive", True)} <= verdicts
