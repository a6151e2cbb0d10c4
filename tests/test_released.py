"""What an earlier release stored still opens and verifies. Never edit tests/released/."""

import json
import shutil
from pathlib import Path

import pytest

import evalkit
from evalkit._guard.events import read_event
from evalkit._store.upgrade import upgrade_event

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def stored(lab):
    shutil.copytree(RELEASED / "format-1", lab.root, dirs_exist_ok=True)
    return lab


@pytest.mark.parametrize(
    ("name", "statuses"), [("own", ["confirmatory", "exploratory"]), ("built-in", ["exploratory"])]
)
def test_a_study_verifies_and_gives_the_findings_that_it_gave(stored, name, statuses):
    again = stored.recompute(name)
    assert (again.has_report, again.differences) == (True, ())
    assert [finding.status for finding in again.findings.findings] == statuses


def test_an_archive_and_a_policy_file_open(stored):
    assert stored.verify("own.zip", expect_digest=stored.ledger("own")[-1]["hash"]).ok
    rows = stored.rows("built-in").query("arm == 'learner' and measure == 'exploitability'")
    for run in rows.itertuples():
        policy = next(stored.root.glob(f"results/built-in/weights/learner-{run.seed}-*/*"))
        assert evalkit.exploitability("leduc", policy) == pytest.approx(run.value)


@pytest.mark.slow
def test_a_stopped_run_resumes_from_its_checkpoint(stored):
    assert stored.run_job("stopped", 0).outcome == "finished"
    stored.ingest("stopped")
    assert [e["resumed_from"] for e in stored.ledger("stopped") if "resumed_from" in e] == [0, 10]
    final = stored.rows("stopped").query("step == 20 and measure == 'exploitability'")["value"]
    expected = evalkit.exploitability("leduc", evalkit.solve("leduc", iterations=20))
    assert final.item() == pytest.approx(expected)


def test_a_study_of_moves_recomputes(lab):
    shutil.copytree(RELEASED / "format-1-moves", lab.root, dirs_exist_ok=True)
    found = lab.recompute("series")
    assert (found.has_report, found.differences) == (True, ())


@pytest.mark.parametrize(
    ("game", "gvd"),
    [("four-in-a-row", -0.148654383), ("othello6", -0.004731776), ("circle-cat", 0.002802836)],
)
def test_a_move_log_scores_as_it_did_and_its_sitting_goes_on(lab, game, gvd):
    shutil.copytree(RELEASED / "format-1-moves/moves", lab.root / "moves")
    found = evalkit.moves(lab.root / f"moves/{game}-scripted.csv")
    assert found.trajectories.moves["gvd"].mean() == pytest.approx(gvd)
    with lab.play(game, games=2, opponent="search(depth=2)") as playing:
        shown = playing._server.reply({"pseudonym": "scripted"})
    assert (shown["game"], shown["status"]) == (2, "turn")


def test_every_stored_event_is_written_again_with_the_same_bytes():
    ledgers = [*RELEASED.glob("*/prereg/*.jsonl"), *RELEASED.parents[1].glob("prereg/*.jsonl")]
    lines = [line for path in ledgers for line in path.read_text(encoding="utf-8").splitlines()]
    assert len(lines) > 100
    for entry in map(json.loads, lines):
        content = json.dumps(read_event(entry).content())
        entry.pop("aside", None)
        stored = dict(list(entry.items())[3:-2])
        assert content == json.dumps(upgrade_event(stored) if entry["format"] == 1 else stored)


def test_a_lock_of_format_1_is_upgraded_in_memory_and_keeps_its_stored_json():
    ledgers = (RELEASED / "format-1/prereg").glob("*.jsonl")
    entries = [json.loads(path.read_bytes().splitlines()[0]) for path in ledgers]
    locks = [read_event(entry).lock for entry in entries]
    assert [lock.record() for lock in locks] == [entry["lock"] for entry in entries]
    assert [lock.computed_digest() for lock in locks] == [e["lock"]["digest"] for e in entries]
    snapshots = [one for lock in locks for one in lock.studies.values()]
    assert snapshots and all(one.measures is None for one in snapshots)
    assert [one.had_run for one in snapshots] == [one.index > 0 for one in snapshots]


@pytest.mark.slow
def test_a_study_of_format_2_verifies_and_gives_the_findings_that_it_gave(lab):
    """It has a time-stamp, an ingested run, a code fix, an exploration and an acknowledged loss."""
    shutil.copytree(RELEASED / "format-2", lab.root, dirs_exist_ok=True)
    found = lab.verify("own", replay=1)
    assert (found.ok, list(found.replays.values())) == (True, ["identical"])
    assert [other.name for other in found.related] == ["junk", "first"]
    for name in ("own", "own.zip"):
        again = lab.recompute(name)
        assert (again.has_report, again.differences) == (True, ())
        standing = [(f.status, f.attempt) for f in again.findings.findings]
        assert standing == [("confirmatory", 2), ("exploratory", 1)]
    assert lab.verify("own.zip", expect_digest=found.ledger_head).ok


@pytest.mark.parametrize(
    ("source", "seeds"), [("extended", 8), ("every", 7), ("until.parquet", None)]
)
def test_an_extension_and_early_stops_recompute(lab, source, seeds):
    shutil.copytree(RELEASED / "format-2-designs", lab.root, dirs_exist_ok=True)
    again = lab.recompute(source)
    assert again.ok
    if seeds:
        finding = again.findings["H1"]
        assert (again.has_report, finding.status, finding.n) == (True, "confirmatory", seeds)


def test_a_tuned_and_a_factorial_study_recompute(lab):
    shutil.copytree(RELEASED / "format-2-tuning", lab.root, dirs_exist_ok=True)
    tuned, crossed = lab.recompute("tuned"), lab.recompute("crossed")
    for name, again in (("tuned", tuned), ("crossed", crossed)):
        assert lab.verify(name).ok and (again.has_report, again.differences) == (True, ())
        assert {finding.status for finding in again.findings.findings} == {"confirmatory"}
    assert tuned.to_dict()["tuning"]["arms"]["new"]["chosen"]["params.rate"] == 3
    assert crossed.findings["both"].interval_method == "max-t"
    assert crossed.findings["both"].estimate == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize("name", ["player", "learners"])
def test_measures_of_an_own_trainer_and_of_the_newer_learners_recompute(lab, name):
    shutil.copytree(RELEASED / "format-2-measures", lab.root, dirs_exist_ok=True)
    again = lab.recompute(name)
    assert lab.verify(name).ok and (again.has_report, again.differences) == (True, ())


@pytest.mark.slow
def test_the_newer_learners_policies_have_the_exploitability_that_was_stored(lab):
    shutil.copytree(RELEASED / "format-2-measures", lab.root, dirs_exist_ok=True)
    rows = lab.rows("learners").query("measure == 'exploitability'")
    assert len(rows) == 8
    for run in rows.itertuples():
        pattern = f"results/learners/weights/{run.arm}-{run.seed}-*/{run.step}.*"
        policy = next(lab.root.glob(pattern))
        assert evalkit.exploitability("leduc", policy) == pytest.approx(run.value)


@pytest.mark.slow
def test_stored_responses_are_read_and_trained_further(lab):
    """Of the network's stages, only the last is kept."""
    shutil.copytree(RELEASED / "format-2-measures/responses", out := lab.root / "responses")
    stored = {path: path.stat().st_mtime_ns for path in out.glob("*/*")}
    tried = {"responses": ["table", "network"], "games": 400, "out": out}
    table, network = evalkit.exploit("leduc", "always-raise", budget=2000, **tried).responses
    assert table.scores[:3] == pytest.approx((0.96, 1.04, 1.0))
    assert (network.sizes[2:], network.scores[2]) == ((1000, 2000), pytest.approx(-0.02))
    assert len(list(out.glob("*/"))) == 1 and len(stored) == 5
    assert stored == {path: path.stat().st_mtime_ns for path in stored}


def test_a_pseudonym_keeps_its_code(lab):
    shutil.copytree(RELEASED / "format-2-measures/moves", lab.root / "moves")
    with lab.play("othello6", games=2, opponent="search(depth=2)") as playing:
        assert playing._server.reply({"pseudonym": "scripted", "code": "5057"})["game"] == 1
        with pytest.raises(evalkit.InputError):
            playing._server.reply({"pseudonym": "scripted", "code": "5058"})


@pytest.mark.parametrize("folder", ["format-1", "format-2"])
def test_an_amendment_keeps_the_defaults_that_an_older_study_registered(lab, folder):
    shutil.copytree(RELEASED / folder, lab.root, dirs_exist_ok=True)
    before = json.loads((lab.root / "prereg/own.lock.json").read_text())["resolved"]
    lab.edit("prereg/own.toml", 'title = "', 'title = "Again: ')
    assert lab.amend("own", reason="wording", keep_code=True).exploratory == ()
    after = lab.ledger("own")[-1]["lock"]["resolved"]
    assert after["failures"]["diverged"] == "fail"
    assert [h["test"] for h in after["hypotheses"].values()] == [
        h["test"] for h in before["hypotheses"].values()
    ]


def test_a_study_of_format_3_verifies_and_gives_the_findings_that_it_gave(lab):
    """It has data, a diverged run, a disclosed sibling and an abandoned extension. Its archive is
    anonymous, and continues an earlier one.
    """
    shutil.copytree(RELEASED / "format-3", lab.root, dirs_exist_ok=True)
    for name in ("own", "own.zip"):
        again = lab.recompute(name)
        assert (again.has_report, again.differences) == (True, ())
        found = again.findings["H1"]
        assert (found.status, found.attempt, found.test) == ("confirmatory", 2, "robust")
        assert (found.verdict, found.diverged) == ("supported", 1)
    printed = [path.stem for path in lab.root.glob("prereg/exports/*")]
    assert [lab.verify("own.zip", expect_digest=one).ok for one in printed] == [True, True]


@pytest.fixture
def batches(lab):
    """Two studies and their archive, which withholds a file, beside pilots that never ran."""
    shutil.copytree(RELEASED / "format-3-batches", lab.root, dirs_exist_ok=True)
    return lab


def test_a_restarted_study_of_batches_with_data_verifies_and_replays(batches):
    again = batches.recompute("batched")
    assert (again.has_report, again.differences) == (True, ())
    found = again.findings["H1"]
    assert (found.status, found.verdict, found.attempt) == ("confirmatory", "supported", 2)
    verified = batches.verify("batched", replay=1)
    assert (verified.ok, list(verified.replays.values())) == (True, ["identical"])
    assert "no longer what was registered" not in str(verified)


def test_an_evaluation_of_items_whose_lock_has_a_baseline_verifies(batches):
    again = batches.recompute("items")
    assert (again.has_report, again.differences) == (True, ())
    assert (again.findings["H1"].status, batches.verify("items").ok) == ("confirmatory", True)
    assert batches.ledger("items")[0]["lock"]["baseline"]


@pytest.mark.parametrize("archive", ["format-3/own.zip", "format-3-batches/both.zip"])
def test_an_archive_verifies_without_its_digest(archive):
    """If a change to the README or the preregistration fails this, raise `WORDING`."""
    assert evalkit.verify(RELEASED / archive).ok
