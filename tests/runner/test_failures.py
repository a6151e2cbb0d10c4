"""No run is dropped silently."""

import pytest

import evalkit


def prepare(lab, fates, *edits, add=""):
    """`fates` is by arm and the seed's place among the seeds and spares."""
    registered = lab.register(lab.write(*edits, add=add))
    seeds = [*registered.seeds, *registered.spares]
    lab.sabotage({f"{arm} {seeds[place]}": fate for (arm, place), fate in fates.items()})
    return seeds


def outcomes(lab, seed, arm="new"):
    ends = (e for e in lab.ledger() if e["event"] == "ended")
    return [end["outcome"] for end in ends if end["run"].startswith(f"{arm}-{seed}-")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fate", "outcome"),
    [("kill", "interrupted"), ("crash", "crashed"), ("hang", "timeout")],
)
def test_a_failed_attempt_is_logged_and_retried_on_the_same_seed(lab, fate, outcome):
    seeds = prepare(lab, {("new", 2): f"{fate} once"}, "[train]", "[train]\ntimeout = 3")
    assert lab.run("toy", jobs=2).ok
    assert outcomes(lab, seeds[2]) == [outcome, "finished"]
    findings = lab.analyze("toy")
    assert (findings.status, findings["H1"].n) == ("confirmatory", 7)
    assert f"new / {seeds[2]}" in str(findings.study.incidents[0])


@pytest.mark.slow
def test_an_unfinished_study_shows_progress_and_no_outcome(lab):
    seeds = prepare(lab, {("new", 2): "crash", ("new", 6): "long"})
    result = lab.cli("run", "toy", "--jobs", 2)
    assert result.exit_code == 1
    assert "status 1 (no such environment)" in result.stdout
    assert "ends at step 40, and the plan says 30" in result.stdout
    assert outcomes(lab, seeds[2]) == ["crashed"]  # The unreadable run has stopped the retries.
    assert (
        "no such environment"
        in next(lab.root.glob(f"results/toy/logs/new-{seeds[2]}*")).read_text()
    )
    for command in (lab.analyze, lab.explore, lab.report):
        with pytest.raises(evalkit.GuardError, match="12 of 14 runs"):
            command("toy")
    assert lab.verify("toy").ok
    assert [(s.state, s.done, s.runs) for s in lab.status().studies] == [("running", 12, 14)]

    lab.abandon("toy", reason="the trainer is broken")
    assert lab.explore("toy")["E1"].n == 5
    assert "the trainer is broken" in lab.report("toy").page.read_text()
    with pytest.raises(evalkit.GuardError, match="abandoned"):
        lab.run("toy")


def test_a_broken_trainer_is_not_tried_on_every_seed(lab):
    lab.register(lab.write('"-S", "train.py"', '"-S", "missing.py"'))
    assert not lab.run("toy").ok
    assert len(lab.ledger()) == 1 + 2 * 3


@pytest.mark.parametrize(("n", "obstacle"), [(8, None), (7, "diverged")])
def test_by_default_a_verdict_must_survive_counting_and_omitting_a_diverged_run(lab, n, obstacle):
    seeds = prepare(lab, {("old", 6): "nan once"}, "count = 7", f"count = {n}", "worst = -5\n", "")
    assert lab.run("toy").ok and outcomes(lab, seeds[6], "old") == ["diverged"]
    finals = lab.rows().query("step == 30 and measure == 'score'")
    by_seed = finals.pivot_table("value", "seed", "arm")
    as_worst, omitted = (
        t["new"] - t["old"] for t in (by_seed.fillna(by_seed.min(axis=None)), by_seed.dropna())
    )
    findings = lab.analyze("toy")
    found = findings["H1"]
    assert (found.estimate, found.diverged) == (pytest.approx(as_worst.mean()), 1)
    assert found.without_diverged[0] == pytest.approx(omitted.mean())
    assert (found.verdict, found.obstacle) == (
        "inconclusive" if obstacle else "supported",
        obstacle,
    )
    assert "diverged" in str(findings)
    explored = lab.explore("toy", metric="final", treatment="new", control="old").findings[0]
    assert (explored.estimate, explored.n) == (pytest.approx(found.estimate), n)


@pytest.mark.slow
def test_a_plan_can_have_a_diverged_run_fail_the_study(lab):
    seeds = prepare(lab, {("new", 6): "nan once"}, add='[failures]\ndiverged = "fail"\n')
    assert lab.run("toy").state == lab.run("toy").state == "failed"
    assert outcomes(lab, seeds[6]) == ["diverged"]
    with pytest.raises(evalkit.GuardError, match="failed"):
        lab.analyze("toy")
    assert "fails the study" in lab.report("toy").page.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["nan", "crash"])
def test_a_diverged_run_can_count_as_the_worst_value(lab, fate):
    rule = '[failures]\ndiverged = "worst"\ngive_up_after = 2\n'
    seeds = prepare(lab, {("new", 0): fate}, add=rule)
    assert lab.run("toy", jobs=2).ok
    findings, rows = lab.analyze("toy"), lab.rows().query("step == 30 and measure == 'score'")
    totals = rows.groupby("arm")["value"].sum()
    assert findings["H1"].estimate == pytest.approx((totals["new"] - 5 - totals["old"]) / 7)
    assert (findings["H1"].verdict, findings["H1"].decision) == ("inconclusive", "Wait.")
    assert f"new / {seeds[0]} diverged" in str(findings.study.incidents[0])


@pytest.mark.slow
@pytest.mark.parametrize(("arm", "verdict"), [("old", "supported"), ("new", "inconclusive")])
def test_a_spare_replaces_the_pair_and_the_verdict_must_survive_the_worst(lab, arm, verdict):
    seeds = prepare(lab, {(arm, 1): "nan"}, add='[failures]\ndiverged = "spare"\nspares = 2\n')
    assert lab.run("toy", jobs=2).runs == 16
    findings = lab.analyze("toy")
    assert set(findings.scores["seed"]) == {seeds[0], *seeds[2:8]}
    assert (findings["H1"].n, findings["H1"].p, findings["H1"].verdict) == (7, 2 / 2**7, verdict)


def test_too_many_diverged_seeds_for_the_spares(lab):
    fates = {("new", 1): "nan", ("old", 7): "nan"}
    prepare(lab, fates, add='[failures]\ndiverged = "spare"\nspares = 1\n')
    assert lab.run("toy", jobs=2).state == "failed"


def test_without_fixed_steps_the_runs_must_agree(lab):
    prepare(lab, {("new", 1): "short"}, "steps = [10, 20, 30]", "")
    lab.run("toy", jobs=2)
    assert lab.codes() == {"grids-differ"}


@pytest.mark.slow
@pytest.mark.parametrize(("gain", "seeds"), [(2, 9), (1, 12)])
def test_a_sequential_study_stops_once_it_is_decided(lab, gain, seeds):
    edits = "count = 7", f"list = {[*range(12)]}", "gain = 2", f"gain = {gain}"
    lab.register(lab.write(*edits, add='[sequential]\nlooks = [9]\nspending = "pocock"\n'))
    assert lab.run("toy", jobs=2).done == 2 * seeds
    finding = lab.analyze("toy")["H1"]
    assert (finding.status, finding.n) == ("confirmatory", seeds)
    assert finding.alpha < 0.05


def test_diverged_runs_count_as_the_bound_against_a_claim_of_no_loss(lab):
    edits = "count = 7", "count = 48", "gain = 2", "gain = 1.01", "worst = -5", "bounds = [0, 2]"
    edits += 'direction = "higher"', 'direction = "non-inferior"\nsmallest_effect = 0.4'
    prepare(lab, {("new", place): "nan" for place in range(18)}, *edits)
    assert lab.run("toy").ok
    found = lab.analyze("toy")["H1"]
    assert (found.verdict, found.obstacle) == ("inconclusive", "diverged")
    assert "worst possible score" in " ".join(map(str, found.notes))
