"""Routes to a false "confirmatory"."""

import json
import re
import shutil
import zipfile

import pytest

import evalkit

PLAN = "prereg/toy.toml"
PILOT, FLIP = ('"confirmatory"', '"pilot"'), ('"higher"', '"lower"')
LISTED = "seeds.count = 2", "seeds.list = [10000, 20000]"


def test_a_pilot_whose_seeds_another_has_run_is_confirmed_only_on_fresh_ones(work):
    seeds = work.small(*PILOT).seeds
    work.finish(*PILOT, "seeds.count = 2", f"seeds.list = {list(seeds)}", name="second")
    work.edit(PLAN, *PILOT[::-1], *FLIP)
    assert set(seeds).isdisjoint(work.amend("toy", reason="now for real").seeds)
    assert work.verify("toy").ok
    work.small(*PILOT, *LISTED, name="listed")
    work.small(*PILOT, *LISTED, name="listed-too")
    work.edit("prereg/listed.toml", *PILOT[::-1])
    with pytest.raises(evalkit.GuardError, match="needs fresh ones"):
        work.amend("listed", reason="now for real")


@pytest.mark.parametrize(
    ("path", "old", "new", "is_fresh"),
    [
        (PLAN, *FLIP, True),
        (PLAN, "gain = 200", "gain = 201", True),
        (PLAN, "[arms.old]", "[analysis]\nalpha = 0.1\n[arms.old]", True),
        (PLAN, '"Ours"', '"baseline"', True),
        ("train.py", "0.1", "0.2", True),
        (PLAN, '"Ours"', '"Our method"', False),
        (PLAN, "Is the new", "Is our new", False),
    ],
)
def test_which_amendments_before_any_run_draw_fresh_seeds(work, path, old, new, is_fresh):
    first = work.small().seeds
    work.edit(path, old, new)
    second = work.amend("toy", reason="there").seeds
    assert set(first).isdisjoint(second) if is_fresh else first == second
    work.edit(path, new, old)
    assert set(first).isdisjoint(work.amend("toy", reason="and back").seeds) == is_fresh


def test_a_peek_into_a_scratch_folder_is_named_and_counts_as_an_attempt(work):
    seeds = work.small().seeds
    work.run_job("toy", 0, out=work.root / "scratch")
    assert work.verify("toy").unrecorded[0].startswith(f"scratch/old-{seeds[0]}-")
    work.edit(PLAN, *FLIP)
    assert set(seeds).isdisjoint(work.amend("toy", reason="before any run").seeds)
    work.run("toy")
    assert (work.finding().status, work.finding().attempt) == ("confirmatory", 2)
    assert "outputs that were not in the ledger: 1" in work.told()


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_on_listed_seeds_a_known_peek_costs_standing_and_any_other_is_not_ruled_out(
    work, tmp_path, is_elsewhere
):
    work.small(*LISTED)
    (work.copy(tmp_path / "copy") if is_elsewhere else work).run_job("toy", 0, out=tmp_path / "o")
    work.edit(PLAN, *FLIP)
    work.amend("toy", reason="before any run")
    work.run("toy")
    assert work.finding().status == ("confirmatory" if is_elsewhere else "exploratory")
    assert ("cannot be ruled out" in work.told()) == is_elsewhere


@pytest.mark.slow
@pytest.mark.parametrize("edits", [(), LISTED])
def test_a_stashed_run_is_remembered(work, edits):
    seeds = work.small(*edits).seeds
    work.commit()
    work.run("toy")
    work.git("stash", "-u")
    assert len(work.verify("toy").unrecorded) == 4
    work.edit(PLAN, *FLIP)
    assert (work.amend("toy", reason="before any run").seeds == seeds) == bool(edits)
    work.run("toy")
    found = work.finding()
    assert (found.status, found.attempt) == (("exploratory", 1) if edits else ("confirmatory", 2))


def test_a_study_that_was_deleted_without_a_witness_is_remembered(work):
    work.finish(*LISTED)
    work.delete("toy")
    with pytest.raises(evalkit.GuardError, match="run by toy, whose ledger is not here"):
        work.small(*LISTED, *FLIP)
    work.finish(*FLIP)
    assert (work.finding().status, work.finding().attempt) == ("confirmatory", 2)


def test_swapped_labels_leave_a_confirmatory_sentence_as_it_was(work):
    work.finish()
    work.edit(PLAN, '"Ours"', '"x"', '"Baseline"', '"Ours"', '"x"', '"Baseline"')
    work.edit(PLAN, '"score"', '"score"\nlabel = "Regret"')
    work.amend("toy", reason="names")
    found = work.analyze("toy")
    assert (found.status, found.labels) == ("confirmatory", {"old": "Baseline", "new": "Ours"})
    assert found.metrics["final"].label is None
    assert "keeps the registered ones" in work.told()


def test_attempts_are_counted_generously_in_the_order_of_their_outcomes(work):
    work.small("gain = 200", "gain = 200.0", name="a")
    work.small('"train.py", "{arm}"', '"./train.py", "{arm}"', name="b")
    work.small("gain = 200", "gain = 200.001", *FLIP, name="c")
    work.small('"score"', '"loss"', name="unrelated")
    work.small(name="waiting")
    for name in "cba":
        work.run(name)
    assert [work.finding(name).attempt for name in "abc"] == [3, 2, 1]
    assert work.finding("a").error_over_attempts == pytest.approx(1 - 0.95**3)
    assert "up to 14.3%" in work.told("c")
    related = json.loads(work.cli("verify", "a", "--json").stdout)["related"]
    assert [other["name"] for other in related] == ["c", "b", "waiting"]
    assert "arms.new.params.gain: 200.001 → 200.0" in related[0]["differences"]
    assert "H1 was contradicted" in related[0]["outcomes"][0]
    shutil.rmtree(work.root / "results/c")
    assert "Its results are missing" in work.told("a")

    work.edit("prereg/a.toml", "seeds.", 'other_questions.c = "it asks the opposite"\nseeds.')
    work.amend("a", reason="c is no attempt at this")
    assert (work.finding("a").status, work.finding("a").attempt) == ("confirmatory", 2)
    assert "After its runs had begun" in work.told("a") and "asks the opposite" in work.told("a")


def unseeded(work):
    seeds = work.small().seeds
    work.sabotage({f"old {seeds[0]}": "unseeded"})


def test_of_four_tries_at_a_job_the_first_counts_whichever_is_ingested(work, tmp_path):
    unseeded(work)
    for folder in "abcd":
        work.run_job("toy", 0, out=tmp_path / folder)
    work.ingest("toy", tmp_path / "c")
    first = json.loads(next(tmp_path.glob("a/*/receipt.1.json")).read_text())
    assert work.rows()["value"].tolist() == [value for _, _, value in first["rows"]]
    work.run("toy")
    assert work.finding().status == "confirmatory"
    assert "do not count (3)" in work.told()
    assert "separate jobs and ingested: 1 of 4" in work.told()
    assert "repeatability was not checked" in work.told()
    assert work.codes(replay=1, record=True) == {"replay-differs"}
    assert "checked: 0 of 1 replays gave identical numbers" in work.told()


def test_deleting_the_first_try_costs_the_standing_only_if_its_numbers_differed(work, tmp_path):
    unseeded(work)
    work.small(name="steady")
    for name, status in (("toy", "exploratory"), ("steady", "confirmatory")):
        work.run_job(name, 0, out=tmp_path / "first")
        shutil.rmtree(tmp_path / "first")
        work.run(name)
        assert work.finding(name).status == status


def test_a_replay_that_crashes_verifies_nothing(work):
    seeds = work.finish().seeds
    work.sabotage({f"{arm} {seed}": "crash" for arm in ("old", "new") for seed in seeds})
    result = work.cli("verify", "toy", "--replay")
    assert result.exit_code == 1
    assert "[replay-failed]" in result.stdout and "no such environment" in result.stdout


@pytest.mark.slow
def test_an_archive_has_a_fresh_report_that_verify_covers_and_it_can_be_analysed(work, tmp_path):
    work.finish(*FLIP, name="first")
    work.finish()
    page = work.report("toy", language="en").page
    assert work.verify("toy").ok and "H1 was contradicted" in re.sub(
        "<[^>]*>", "", page.read_text()
    )
    page.write_text(page.read_text().replace("Ours", "Forged"))
    assert work.codes() == {"report-edited"}
    archive = work.export("toy").archive
    with zipfile.ZipFile(archive) as whole:
        files = {name: whole.read(name) for name in whole.namelist()}
    assert b"Forged" not in files["reports/toy/index.html"]
    assert "H1 was contradicted" in str(evalkit.verify(archive))

    changes = [{"index.html": b"forged"}, {"extra.html": b"forged"}, {"manifest.json": None}]
    for change in changes:
        with zipfile.ZipFile(tmp_path / "forged.zip", "w") as forged:
            for name, content in (
                files | {f"reports/toy/{k}": v for k, v in change.items()}
            ).items():
                if content is not None:
                    forged.writestr(name, content)
        assert {p.code for p in evalkit.verify(tmp_path / "forged.zip").problems} == {
            "report-edited"
        }

    assert evalkit.analyze(archive).to_dict() == work.analyze("toy").to_dict()
    explored = evalkit.explore(archive, checkpoint=10)
    assert (explored.status, explored.notes[-1].code) == (
        "exploratory",
        "study.exploration_not_logged",
    )
    written = evalkit.report(archive, workspace=tmp_path / "reviewer", language="en")
    assert written.page == tmp_path / "reviewer/reports/archive-toy/index.html"


@pytest.mark.parametrize("rolled_back", ["prereg", "prereg results"])
def test_an_extension_that_was_rolled_back_cannot_be_tried_again(work, tmp_path, rolled_back):
    work.finish(add="[extension]\n")
    before = work.copy(tmp_path / "before")
    work.extend("toy", seeds=2, reason="a reviewer")
    work.run("toy")
    for folder in rolled_back.split():
        shutil.rmtree(work.root / folder)
        shutil.copytree(before.root / folder, work.root / folder)
    if rolled_back == "prereg":
        work.acknowledge("toy", reason="git checkout")
    assert work.finding().status == "confirmatory"
    assert "is rolled back: 4." in work.told()
    with pytest.raises(evalkit.GuardError, match="may have been extended before"):
        work.extend("toy", seeds=2, reason="a reviewer")


@pytest.mark.slow
@pytest.mark.parametrize("is_registered_here", [False, True])
def test_a_sibling_that_ran_on_another_branch_is_counted_here_in_a_clone_and_in_an_archive(
    work, tmp_path, is_registered_here
):
    work.small()
    if is_registered_here:
        work.small(name="sibling")
    work.commit()
    work.git("checkout", "-b", "side")
    work.finish(name="sibling")
    work.commit()
    work.git("checkout", "main")
    work.run("toy")
    work.commit()
    work.git("clone", ".", str(tmp_path / "clone"))
    archive = work.export("toy").archive
    for name, root in (("toy", work.root), ("toy", tmp_path / "clone"), (archive, ".")):
        found = evalkit.analyze(name, workspace=root)["H1"]
        assert (found.status, found.attempt, found.attempts) == ("confirmatory", 2, 2)
        assert "“sibling” (confirmatory) had results" in str(evalkit.verify(name, workspace=root))
    work.git("merge", "side", "-m", "Merge")
    assert (work.finding().attempts, len(work.verify("toy").related)) == (2, 1)


def test_attempts_are_counted_by_what_the_plans_compare(work):
    unnamed = '"{arm}", ', '"arm", '
    work.finish(*unnamed, name="gain")
    work.finish(
        *unnamed,
        "gain = 200",
        "gain = 90",
        "arms.new",
        "arms.ours",
        '"new"',
        '"ours"',
        name="again",
    )
    work.finish(*unnamed, "gain", "dropout", name="dropout")
    assert [work.finding(name).attempts for name in ("gain", "again", "dropout")] == [2, 2, 1]
    assert [other.name for other in work.verify("dropout").related] == ["gain", "again"]
