import re

import pytest

import evalkit

PLAN = "prereg/toy.toml"


def standing(findings):
    return {finding.id: finding.status for finding in findings.findings}


def test_before_any_run_the_study_stays_confirmatory_and_keeps_its_seeds(lab):
    seeds = lab.register(lab.write("count = 7", "count = 8")).seeds
    for old, new in [("count = 8", "count = 7"), ("count = 7", "count = 9")]:
        lab.edit(PLAN, old, new)
        amended = lab.amend("toy", reason="power")
    assert amended.seeds[:8] == seeds
    lab.run("toy", jobs=2)
    findings = lab.analyze("toy")
    assert (findings.status, findings["H1"].n) == ("confirmatory", 9)
    assert "seeds.count: 8 → 7" in str(findings.study.deviations[0])


def test_afterwards_only_what_it_touches_is_exploratory_and_holm_stays(finished):
    before = finished.analyze("toy")
    finished.edit(PLAN, 'summary = "auc"', 'summary = "at"\nstep = 10')
    finished.amend("toy", reason="the early phase matters")
    after = finished.analyze("toy")
    assert standing(after) == {"H1": "confirmatory", "H2": "exploratory"}
    assert after["H1"].p_adjusted == before["H1"].p_adjusted == 2 * 2 / 2**7
    assert "the early phase matters" in str(after["H2"].reasons[0])
    assert "H2 as first registered" in str(after.notes[0])
    finished.edit(PLAN, 'summary = "at"\nstep = 10', 'summary = "auc"')
    finished.amend("toy", reason="back again")
    back = finished.analyze("toy")
    assert (standing(back)["H2"], back["H2"].p_adjusted) == (
        "confirmatory",
        before["H2"].p_adjusted,
    )
    assert "in force again" in str(back.study.deviations[0])


def test_dropping_a_hypothesis_does_not_shrink_the_family(finished):
    text = (finished.root / PLAN).read_text()
    (finished.root / PLAN).write_text(text[: text.index("[hypotheses.H2]")])
    finished.amend("toy", reason="not needed")
    (finding,) = finished.analyze("toy").findings
    assert (finding.status, finding.p_adjusted) == ("confirmatory", 2 * finding.p)


@pytest.mark.parametrize(
    ("path", "old", "new", "touched"),
    [
        (PLAN, "Does the new", "Does our new", False),
        (PLAN, "count = 7", "count = 8", True),
        (PLAN, "gain = 2", "gain = 3", True),
        (PLAN, "[arms.old]", "[analysis]\nalpha = 0.1\n[arms.old]", True),
        (PLAN, "[arms.old]", "[arms.third]\nparams = { gain = 0 }\n[arms.old]", False),
        ("train.py", "0.1", "0.2", True),
    ],
)
def test_what_an_amendment_touches(finished, path, old, new, touched):
    finished.edit(path, old, new)
    finished.amend("toy", reason="second thoughts")
    assert finished.run("toy", jobs=2).ok
    assert finished.analyze("toy").status == ("exploratory" if touched else "confirmatory")


def test_a_pilot_cannot_be_amended_into_a_confirmation(lab):
    lab.register(lab.write("title =", 'kind = "pilot"\ntitle ='))
    lab.run("toy", jobs=2)
    lab.edit(PLAN, '"pilot"', '"confirmatory"')
    lab.amend("toy", reason="it looked good")
    assert lab.analyze("toy").status == "exploratory"


def test_runs_on_a_cluster_count_as_begun_before_they_are_ingested(lab, tmp_path):
    lab.register(lab.write("count = 7", f"list = {[*range(7)]}"))
    lab.copy(tmp_path / "node").run_job("toy", 0, out=tmp_path / "cluster")
    lab.edit(PLAN, 'direction = "higher"', 'direction = "lower"')
    lab.amend("toy", reason="after a peek")
    lab.ingest("toy", tmp_path / "cluster")
    lab.run("toy", jobs=2)
    assert standing(lab.analyze("toy")) == {"H1": "exploratory", "H2": "confirmatory"}


def test_a_later_default_changes_neither_a_study_nor_its_amendment(lab, monkeypatch):
    from evalkit._plan import resolve, schema

    class LaterAnalysis(schema.Analysis):
        alpha: float = 0.2

    lab.register(lab.write())
    monkeypatch.setattr(resolve, "Analysis", LaterAnalysis)
    lab.run("toy", jobs=2)
    lab.edit(PLAN, "Does the new", "Does our new")
    lab.amend("toy", reason="wording")
    assert {(f.status, f.alpha) for f in lab.analyze("toy").findings} == {("confirmatory", 0.05)}
    lab.register(lab.write(name="later"))
    assert lab.ledger("later")[0]["lock"]["resolved"]["analysis"]["alpha"] == 0.2


def test_an_amendment_needs_a_change_and_a_reason(finished):
    with pytest.raises(evalkit.InputError, match="nothing to amend"):
        finished.amend("toy", reason="none")
    with pytest.raises(evalkit.InputError, match="reason"):
        finished.amend("toy", reason=" ")


@pytest.mark.slow
def test_asking_again_says_which_attempt_it_is(finished):
    finished.register(finished.write("H1", "Main", name="given-up"))
    finished.abandon("given-up", reason="the cluster was down")
    finished.register(finished.write("gain = 2", "gain = 9", name="another-question"))
    finished.register(finished.write("count = 7", "count = 8", name="third"))
    finished.run("third", jobs=2)
    findings = finished.analyze("third")
    assert (findings.status, findings["H1"].attempt) == ("confirmatory", 3)
    earlier = [(study.name, study.state) for study in findings.study.earlier]
    assert earlier == [("toy", "finished"), ("given-up", "abandoned")]
    assert "given-up" in finished.report("third").page.read_text()
    assert finished.analyze("toy")["H1"].attempt == 1


def test_a_pilot_becomes_a_confirmatory_plan_with_fresh_seeds(lab):
    edits = "title =", '# Mine.\nkind = "pilot"\ntitle =', "count = 7", f"list = {[*range(7)]}"
    lab.register(lab.write(*edits))
    lab.run("toy", jobs=2)
    assert lab.analyze("toy").status == "exploratory"
    lab.init("confirm", from_study="toy")
    assert "# Mine." in (lab.root / "prereg/confirm.toml").read_text()
    assert min(lab.register("confirm").seeds) > 7
    lab.run("confirm", jobs=2)
    findings = lab.analyze("confirm")
    assert (findings.status, findings["H1"].attempt) == ("confirmatory", 1)


def test_a_share_as_first_registered_is_quoted_in_percentage_points(work):
    work.finish('measure = "score"', 'measure = "score"\npercent = true', "= 200", "= 2")
    points = 100 * work.finding().estimate
    work.edit(PLAN, "percent = true", 'summary = "auc"')
    work.amend("toy", reason="the area")
    (quoted,) = re.findall(r"estimate (\S+) percentage points", str(work.analyze("toy").notes[0]))
    assert float(quoted) == pytest.approx(points, abs=0.6)
