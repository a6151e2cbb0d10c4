"""Honest work goes on, after accidents and on several branches."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import evalkit
from evalkit._api import recompute
from evalkit._runner import retries

LEDGER = "prereg/toy.ledger.jsonl"
POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:" + "0" * 64 + "\nsize 1234\n"


@pytest.mark.parametrize("named", ["junk", "toy"])
def test_a_deleted_study_that_never_ran_costs_nothing(work, named):
    work.small(name="junk")
    work.finish()
    work.delete("junk")
    assert "evalkit acknowledge toy" in work.cli("analyze", "toy").stderr
    work.small(name="junk")
    assert work.verify("junk").ok
    assert work.cli("acknowledge", named, "--reason", "a test of the tool").exit_code == 0
    assert (work.finding().status, work.finding().attempt) == ("confirmatory", 1)
    assert "the study “junk”. The author's reason: “a test of the tool”" in work.told()
    with pytest.raises(evalkit.InputError, match="nothing to acknowledge"):
        work.acknowledge("toy", reason="again")


@pytest.mark.parametrize("runs_first", [True, False])
def test_a_deleted_study_that_ran_costs_standing_on_its_measure_until_it_is_back(
    work, tmp_path, runs_first
):
    work.finish(name="first") if runs_first else work.small(name="first")
    work.finish()
    work.small('"score"', '"loss"', name="other")
    work.run("first")
    backup = work.copy(tmp_path / "backup")
    work.delete("first")
    costs = {one.study: one.costs_standing for one in work.acknowledge("first", reason="x").studies}
    assert costs == {"toy": True, "other": False}
    assert (work.finding().status, work.finding().attempt) == ("exploratory", 2)
    shutil.copy(backup.root / "prereg/first.ledger.jsonl", work.root / "prereg")
    assert work.finding().status == "confirmatory"


@pytest.mark.parametrize("accident", ["deleted", "garbled", "copied"])
def test_a_new_study_can_always_be_registered_and_run(work, accident):
    work.finish()
    if accident == "copied":
        shutil.copytree(work.root / "results/toy", work.root / "results/toy_backup")
        shutil.copy(work.root / LEDGER, work.root / "prereg/toy_old.ledger.jsonl")
        assert [(one.name, one.ok) for one in work.status().studies] == [("toy", True)]
    elif accident == "garbled":
        work.append(LEDGER, "<<<<<<< HEAD\n")
    else:
        (work.root / LEDGER).unlink()
    work.finish(name="next")
    assert (work.finding("next").status, work.finding("next").attempt) == ("confirmatory", 2)


def test_a_ledger_rolled_back_over_an_exploration_costs_nothing(work):
    work.finish()
    before = (work.root / LEDGER).read_bytes()
    work.explore("toy", checkpoint=10)
    work.finish(name="later")
    (work.root / LEDGER).write_bytes(before)
    assert (work.codes(), work.codes("later")) == ({"ledger-cut"}, set())
    work.acknowledge("toy", reason="git checkout")
    assert work.finding().status == "confirmatory"
    assert "explore --checkpoint 10" in work.told()


@pytest.mark.parametrize("redraws", [False, True])
def test_a_ledger_rolled_back_over_its_runs_costs_the_standing_on_those_seeds(work, redraws):
    work.small()
    before = (work.root / LEDGER).read_bytes()
    work.run("toy")
    (work.root / LEDGER).write_bytes(before)
    assert "make the findings exploratory" in str(work.verify("toy"))
    (one,) = work.acknowledge("toy", reason="git checkout").studies
    assert (one.costs_standing, one.verifies) == (True, True)
    assert len(list(work.root.glob("results/toy/lost/*/runs/*"))) == 4
    if redraws:
        assert work.amend("toy", reason="start again").fresh_seeds
    work.run("toy")
    found = work.finding()
    assert (found.status, found.attempt) == (("confirmatory", 2) if redraws else ("exploratory", 1))


@pytest.mark.slow
def test_two_people_explore_one_study_and_report_on_two_and_their_branches_merge(work):
    work.finish()
    work.commit()
    for step, person in ((10, "ada"), (20, "bo")):
        work.git("checkout", "-b", person, "main")
        work.explore("toy", checkpoint=step)
        work.finish(name=person)
        work.report(person, language="en")
        work.commit()
    work.git("merge", "ada", "-m", "Merge")
    assert all(study.ok for study in work.status().studies)
    index = (work.root / "reports/index.html").read_text()
    assert index.count('href="ada/index.html#') == index.count('href="bo/index.html#') == 2
    found = work.recompute("toy").findings
    assert [(f.id, f.metric) for f in found.findings[1:]] == [
        ("E1", "score (at, step 10)"),
        ("E1-2", "score (at, step 20)"),
    ]
    assert list(work.explore("toy", checkpoint=30)) == ["E3"]


def test_explorations_at_once_have_ids_of_their_own(work):
    work.finish()
    with ThreadPoolExecutor(3) as threads:
        found = threads.map(lambda step: list(work.explore("toy", checkpoint=step)), (10, 20, 30))
        assert sorted(found) == [["E1"], ["E2"], ["E3"]]


def test_a_git_lfs_pointer_is_called_one(work):
    work.finish()
    for pattern in (
        "results/toy/runs/*",
        "results/toy/receipts/*",
        "results/toy/head.json",
        LEDGER,
    ):
        next(work.root.glob(pattern)).write_text(POINTER)
        assert work.codes() == {"lfs-pointer"}
    assert "git lfs pull" in work.cli("analyze", "toy").stderr


def test_a_replay_does_not_accuse_a_study_whose_library_or_gpu_changed(work, tmp_path, monkeypatch):
    def install(version):
        shutil.rmtree(site, ignore_errors=True)
        (site / f"simulator-{version}.dist-info").mkdir(parents=True)
        (site / f"simulator-{version}.dist-info/METADATA").write_text(
            f"Name: Simulator\nVersion: {version}\n"
        )
        (site / "simulator.py").write_text(f"BONUS = {version}")

    site = tmp_path / "site"
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    work.edit("train.py", "orders = ", "gain += __import__('simulator').BONUS\norders = ")
    install(1.0)
    work.finish()
    assert len(list(work.root.glob("results/toy/environments/*"))) == 1
    install(2.0)
    found = work.verify("toy", replay=1)
    assert found.ok and "simulator (1.0 then, 2.0 now)" in found.evidence[0]
    install(1.0)
    (site / "simulator.py").write_text("BONUS = 3")
    assert work.codes(replay=1) == {"replay-differs"}
    before = retries.this_platform()
    monkeypatch.setattr(retries, "this_platform", lambda: before | {"gpu": "B"})
    assert "then, B now)" in work.verify("toy", replay=1).evidence[0]


def test_recompute_allows_for_other_random_streams_and_for_nothing_more(work, monkeypatch):
    released = Path(__file__).parents[1] / "released/format-1"
    work.finish("seeds.count = 2", "seeds.count = 8")
    work.report("toy", language="en")
    bits = np.random.PCG64
    monkeypatch.setattr(np.random, "PCG64", lambda seed: bits(seed).jumped())
    again = work.recompute("toy")
    assert again.ok and "other random numbers" in str(again)
    assert evalkit.recompute("own", workspace=released).ok
    with monkeypatch.context() as patch:
        patch.setattr(recompute, "_streams_changed", lambda report: False)
        assert not work.recompute("toy").ok
    path = work.root / "reports/toy/findings.json"
    reported = json.loads(path.read_text())
    reported["findings"][0] |= {"p": 0.2, "estimate": 199.5, "bootstrap_interval": [199, 200]}
    path.write_text(json.dumps(reported))
    named = {
        text.split()[3].strip(":").partition("[")[0] for text in work.recompute("toy").differences
    }
    assert named == {"p", "estimate", "bootstrap_interval"}
