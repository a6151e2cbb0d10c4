from dataclasses import replace

from evalkit._findings.scores import answer
from evalkit._plan import stopping
from evalkit._plan.schema import Sequential


class AfterThreeWins(stopping.StoppingRule):
    """No valid test, but a rule that needs each seed's score, in the plan's order."""

    looks = (2, 3, 4, 5, 6, 7)

    def test(self, look):
        first = look.scores[look.scores["metric"] == look.questions[0].metric]
        scores = first.pivot(index="seed", columns="arm", values="value").loc[look.seeds]
        verdict = "supported" if (scores["new"] > scores["old"]).sum() >= 3 else "inconclusive"
        found = answer(look.questions, look.scores, alpha=0.05, correction="holm")
        return [replace(finding, verdict=verdict) for finding in found]


def test_a_rule_is_one_class_and_one_line_and_sees_the_data(lab, monkeypatch):
    monkeypatch.setattr(stopping, "RULES", {"three-wins": AfterThreeWins})
    monkeypatch.setattr(Sequential, "rule", "three-wins")
    lab.register(lab.write(add="[sequential]\nlooks = [2]\n"))
    assert lab.run("toy", jobs=2).done == 6
    assert [e["stop"] for e in lab.ledger() if e["event"] == "interim"] == [False, True]
    assert (lab.analyze("toy")["H1"].n, lab.analyze("toy")["H1"].verdict) == (3, "supported")
