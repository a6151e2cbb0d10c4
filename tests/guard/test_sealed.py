"""Code moves on, and studies do not notice."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import evalkit
from evalkit._guard import sealed_code

NOISE = "gauss(0, 0.1)", "gauss(0, 0.2)"


def test_a_finished_study_stands_whatever_the_tree_holds(work):
    work.finish()
    before = work.analyze("toy").to_dict()
    (work.root / "train.py").write_text("raise SystemExit('rewritten')")
    assert work.analyze("toy").to_dict() == before
    assert work.status("toy").studies[0].ok and work.run("toy").ok
    found = work.verify("toy", replay=1)
    assert (found.ok, list(found.replays.values())) == (True, ["identical"])
    assert "train.py was changed" in str(found)


@pytest.mark.slow
def test_it_reports_exports_and_sizes_the_next_study_with_its_code_deleted(finished):
    registered = (finished.root / "train.py").read_bytes()
    (finished.root / "train.py").unlink()
    assert finished.cli("power", "toy").exit_code == 0
    archive = finished.export("toy").archive
    assert zipfile.ZipFile(archive).read("train.py") == registered
    assert list(evalkit.verify(archive, replay=1).replays.values()) == ["identical"]


def test_a_content_is_stored_once_and_a_large_file_by_hash_alone(work, monkeypatch):
    monkeypatch.setattr(sealed_code, "LARGEST_FILE", 10_000)
    (work.root / "data.bin").write_bytes(bytes(10_001))
    shutil.copy(work.root / "train.py", work.root / "twin.py")
    files = '["train.py"]', '["train.py", "twin.py", "data.bin"]'
    assert "hash alone, with no sealed copy: data.bin" in work.finish(*files).warnings[0]
    work.small(name="second")
    assert len(list(work.root.glob("prereg/sealed/*"))) == 1
    (work.root / "data.bin").write_bytes(b"other")
    assert work.finding().status == "confirmatory"
    assert work.codes(replay=1) == {"replay-failed"}


def test_a_damaged_copy_is_not_used_and_registering_again_mends_it(work):
    work.small()
    (copy,) = work.root.glob("prereg/sealed/*")
    whole = copy.read_bytes()
    copy.write_bytes(whole.replace(b"0.1", b"0.2"))
    assert "sealed now: 1" in work.register("toy").summary
    assert copy.read_bytes() == whole
    copy.write_bytes(whole.replace(b"0.1", b"0.2"))
    work.edit("train.py", *NOISE)
    assert work.codes() == {"file-changed"}
    assert not work.acknowledge("toy", reason="lost").studies[0].costs_standing
    with pytest.raises(evalkit.GuardError, match=r"no sealed copy of train\.py"):
        work.run("toy", sealed=True)


@pytest.mark.slow
def test_an_older_study_is_sealed_from_git(work):
    shutil.copytree(Path(__file__).parents[1] / "released/format-1", work.root, dirs_exist_ok=True)
    work.commit()
    work.append("train.py", "raise SystemExit('moved on')\n")
    work.commit()
    assert work.verify("own").ok and not (work.root / "prereg/sealed").exists()
    work.register("own")
    shutil.rmtree(work.root / ".git")
    assert list(work.verify("own", replay=1).replays.values()) == ["identical"]


def test_run_refuses_changed_code_and_sealed_runs_what_was_registered(work, tmp_path):
    """The code is a package that PYTHONPATH finds in the workspace, under a linked script."""
    (work.root / "src/algo").mkdir(parents=True)
    (work.root / "src/algo/__init__.py").write_text("BONUS = 1000\n")
    (work.root / "data").mkdir()
    (work.root / "data/more.txt").write_text("20000")
    more = (
        "gain = float(sys.argv[3]) + __import__('algo').BONUS + int(open('data/more.txt').read())"
    )
    work.edit("train.py", "orders = ", f"{more}\norders = ")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(work.root / "src"), prepend=os.pathsep)
        work.small('["train.py"]', '["src"]\ndata = ["train.py", "data"]')
        (work.root / "src/algo/__init__.py").write_text("BONUS = 0\n")
        (work.root / "src/algo/new.py").touch()
        for flags in ([], ["--index", 0]):
            refused = work.cli("run", "toy", *flags)
            assert refused.exit_code == 1 and "evalkit run toy --sealed" in refused.stderr
        assert work.cli("run", "toy", "--index", 0, "--sealed").exit_code == 0
        assert work.cli("run", "toy", "--sealed").exit_code == 0
    assert work.finding().control_estimate == pytest.approx(21_001, abs=1)


def test_a_dry_run_names_the_cost_and_writes_nothing(work):
    work.finish()
    work.edit("prereg/toy.toml", "gain = 200", "gain = 300")
    before = {path: path.stat().st_mtime_ns for path in work.root.rglob("*")}
    told = work.cli("amend", "toy", "--dry-run").stdout
    assert 'This makes exploratory: "H1". 2 runs are to be done again, of "new"' in told
    asked = []
    with pytest.raises(evalkit.GuardError, match="Nothing was amended"):
        work.amend("toy", reason="more", confirm=asked.append)
    assert asked[0] in told
    assert all(path.stat().st_mtime_ns == t for path, t in before.items() if "prereg" in path.parts)


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "entries"), [("n", 1), ("y", 2)])
def test_at_a_terminal_amend_asks_first(work, answer, entries):
    work.small()
    work.edit("prereg/toy.toml", "gain = 200", "gain = 300")
    ours, theirs = os.openpty()
    os.write(ours, f"{answer}\n".encode())
    command = [sys.executable, "-m", "evalkit", "amend", "toy", "--reason", "more"]
    subprocess.run(command, cwd=work.root, stdin=theirs, stdout=theirs, stderr=theirs, timeout=120)
    assert b"on fresh seeds" in os.read(ours, 10_000).partition(b"Go on?")[0]
    assert len(work.ledger()) == entries


def test_a_code_fix_with_the_same_numbers_costs_nothing_and_is_disclosed(work):
    work.small()
    for index in (0, 1):
        work.run_job("toy", index)
    work.ingest("toy")
    work.edit(
        "train.py", "{noise.random()}", "{noise.random() + __import__('time').time()}"
    )  # not a metric
    amended = work.amend("toy", reason="log the time")
    assert (amended.replays, amended.runs_again, amended.exploratory) == (2, 0, ())
    assert work.run("toy").ok and len(work.ledger()) == 2 + 2 * 4
    assert work.finding().status == "confirmatory"
    assert "2 of the 2 runs that had ended were replayed" in work.told()


def test_a_change_to_one_arms_numbers_costs_the_standing_until_it_is_undone(work):
    work.finish()
    before, fix = work.finding(), ("noise = ", "gain += arm == 'new'\nnoise = ")
    work.edit("train.py", *fix)
    amended = work.amend("toy", reason="a fix")
    assert (amended.exploratory, amended.runs_again) == (("H1",), 4)
    work.run("toy")
    assert (work.finding().status, work.finding().estimate) == (
        "exploratory",
        pytest.approx(before.estimate + 1),
    )
    work.edit("train.py", fix[1], "# as it was, but for this line\n" + fix[0])
    assert work.amend("toy", reason="no fix").restored == ("H1",)
    assert (work.finding().status, work.finding().estimate) == ("confirmatory", before.estimate)


def test_an_arm_with_no_finished_run_cannot_show_that_a_fix_is_harmless(work):
    work.small()
    work.run_job("toy", 0)
    work.ingest("toy")
    work.append("train.py", "# A comment.\n")
    assert "no finished run to compare" in work.amend("toy", dry_run=True).summary
    assert work.amend("toy", reason="a comment").exploratory == ("H1",)


def test_a_trainer_that_only_ever_crashed_can_be_mended_on_fresh_seeds(work):
    work.append("train.py", "oops\n")
    seeds = work.small().seeds
    assert not work.run("toy").ok
    work.edit("train.py", "oops\n", "")
    assert set(seeds).isdisjoint(work.amend("toy", reason="a typo").seeds)
    assert work.run("toy").ok
    assert (work.finding().status, work.finding().attempt) == ("confirmatory", 1)


def test_a_full_path_never_leads_a_sealed_run_back_to_changed_code(work):
    work.small('"train.py", "{arm}"', f'"{(work.root / "train.py").as_posix()}", "{{arm}}"')
    (work.root / "go.sh").write_text(f'cd {work.root}\n"$@"\n')
    work.small("command = [", 'command = ["sh", "go.sh", ', 'files = ["train.py"]', "", name="away")
    work.append("train.py", "raise SystemExit('changed')\n")
    assert work.run("toy", sealed=True).ok
    with pytest.raises(evalkit.GuardError, match="names this workspace by its full path"):
        work.run("away", sealed=True)
