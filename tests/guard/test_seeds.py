import json
import subprocess
from itertools import pairwise

import pytest

import evalkit
from evalkit._store.files import digest

PILOT = ("title =", 'kind = "pilot"\ntitle =')


def listing(seeds):
    return "count = 7", f"list = {list(seeds)}"


def git(lab, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    done = subprocess.run(["git", *identity, *arguments], cwd=lab.root, capture_output=True)
    assert done.returncode == 0, done
    return done.stdout.decode().strip()


def commit(lab):
    git(lab, "add", "-A")
    git(lab, "commit", "-m", "Work")


def test_fresh_seeds_are_far_apart_and_below_two_to_the_31(lab):
    seeds = sorted(lab.register(lab.write("count = 7", "count = 2000")).seeds)
    assert len(seeds) == 2000
    assert seeds[-1] < 2**31
    assert min(b - a for a, b in pairwise(seeds)) >= 10_000


def test_registering_again_draws_nothing(lab):
    assert lab.register(lab.write()).seeds == lab.register("toy").seeds
    assert len(lab.ledger()) == 1


def test_a_seed_goes_from_reserved_to_used_to_seen(lab):
    first = lab.register(lab.write()).seeds[0]
    assert {(use.state, use.by) for use in lab.seeds().seeds} == {("reserved", "toy")}
    lab.run_job("toy", 0)
    lab.ingest("toy")
    assert [use.seed for use in lab.seeds().seeds if use.state == "used"] == [first]
    lab.run("toy", jobs=2)
    assert {use.state for use in lab.seeds().seeds} == {"seen"}


def test_a_pilots_seeds_are_refused_for_a_confirmation(lab):
    seeds = lab.register(lab.write(*PILOT, name="pilot")).seeds
    with pytest.raises(evalkit.GuardError, match="reserved by pilot"):
        lab.register(lab.write(*listing(seeds)))


def test_a_pilot_may_take_a_confirmations_seeds_only_after_it(lab):
    lab.write(*PILOT, *listing(lab.register(lab.write()).seeds), name="pilot")
    with pytest.raises(evalkit.GuardError, match="needs them unseen"):
        lab.register("pilot")
    lab.run("toy", jobs=2)
    lab.register("pilot")
    assert lab.verify("toy").ok


def test_declared_seeds_are_refused_and_the_declaration_cannot_vanish(lab):
    assert lab.cli("seeds", "--declare", "0-9,42", "--reason", "tuning").exit_code == 0
    with pytest.raises(evalkit.GuardError, match='42 were seen by "tuning"'):
        lab.register(lab.write(*listing(range(42, 49))))
    lab.register(lab.write())
    declaration = next(lab.root.glob("prereg/seeds/*"))
    declaration.with_name(f"._{declaration.name}").write_bytes(b"\0 macOS leaves these")
    assert lab.verify("toy").ok
    declaration.unlink()
    assert lab.codes() == {"attempt-deleted"}


def test_owning_up_to_a_reserved_seed_fails_the_study_unless_it_is_over(lab, finished):
    lab.seeds(declare=lab.register(lab.write()).seeds[:1], reason="a quick try")
    assert lab.codes() == {"seed-reused"}
    finished.seeds(declare=finished.ledger()[0]["lock"]["seeds"], reason="a later video")
    assert finished.verify("toy").ok


def test_seeds_seen_through_compare_are_refused(lab):
    rows = "".join(f"{seed},{seed % 3},{seed % 5}\n" for seed in range(7))
    (lab.root / "old.csv").write_text("seed,a,b\n" + rows)
    assert (
        lab.cli("compare", lab.root / "old.csv", "--control", "a", "--treatment", "b").exit_code
        == 0
    )
    with pytest.raises(evalkit.GuardError, match=r"old\.csv"):
        lab.register(lab.write(*listing(range(7))))


@pytest.mark.parametrize("clash", [False, True])
def test_branches_merge_and_a_seed_reserved_on_both_shows(lab, clash):
    git(lab, "init", "-b", "main")
    commit(lab)
    for name in ("ada", "bo"):
        git(lab, "checkout", "-b", name, "main")
        (lab.root / "prereg").mkdir(exist_ok=True)
        lab.register(lab.write(*(listing(range(7)) if clash else ()), name=name))
        lab.seeds(declare=[1000 + len(name)], reason=name)
        commit(lab)
    git(lab, "merge", "ada", "-m", "Merge")
    assert lab.codes("ada") == lab.codes("bo") == ({"seed-reused"} if clash else set())
    result = lab.cli("seeds")
    assert (result.exit_code, "on another branch" in result.stdout) == (int(clash), clash)
    if clash:  # Nothing has run, so one of them can still move to fresh seeds.
        lab.write(name="bo")
        lab.amend("bo", reason="ada has these seeds")
        assert lab.codes("ada") == lab.codes("bo") == set()


def test_the_lock_records_git_and_a_crlf_clone_verifies(lab, tmp_path):
    git(lab, "init")
    lab.write()
    commit(lab)
    head = git(lab, "rev-parse", "HEAD")
    lab.register("toy")
    lab.register(lab.write(name="uncommitted"))
    stored = {
        digest(one := json.loads(p.read_text())): one for p in lab.root.glob("prereg/commits/*")
    }
    recorded = lab.ledger()[0]["lock"]["git"]
    assert head not in str(lab.ledger())
    assert (stored[recorded["commit_digest"]]["commit"], recorded["dirty"]) == (head, False)
    later = lab.ledger("uncommitted")[0]["lock"]["git"]
    assert (stored[later["commit_digest"]]["commit"], later["dirty"]) == (head, True)
    lab.run("toy", jobs=2)
    commit(lab)
    git(lab, "clone", "-c", "core.autocrlf=true", ".", str(tmp_path / "clone"))
    assert b"\r\n" in (tmp_path / "clone/prereg/toy.ledger.jsonl").read_bytes()
    assert evalkit.analyze("toy", workspace=tmp_path / "clone").status == "confirmatory"


@pytest.mark.slow
def test_of_two_registrations_at_once_only_one_gets_the_seeds(lab):
    names = [lab.write(*listing(range(7)), name=name) for name in ("one", "two")]
    processes = [lab.start("register", name, "--json") for name in names]
    answers = [json.loads(process.communicate()[0]) for process in processes]
    assert sorted(process.returncode for process in processes) == [0, 1]
    assert [answer["seeds"] for answer in answers if "seeds" in answer] == [list(range(7))]
    assert lab.seeds().ok


def test_seeds_that_compare_has_seen_are_declared_without_the_files_folder(lab, tmp_path):
    (table := tmp_path / "scores.csv").write_text("arm,seed,score\na,1,5\na,2,7\nb,1,1\nb,2,2\n")
    lab.compare(table, control="a", treatment="b")
    assert {use.by for use in lab.seeds().seeds} == {"scores.csv"}
