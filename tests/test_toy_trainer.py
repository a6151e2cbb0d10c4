"""The tests' in-process toy trainer does what a real process does."""

import subprocess
import sys

import pytest


def outcome(lab):
    # An unreadable output stops the study, so with two jobs the finished runs would vary.
    lab.run("toy", jobs=1, progress=False)
    ends = [(e["run"], e["outcome"], e.get("reason")) for e in lab.ledger() if "outcome" in e]
    logs = {path.name: path.read_text().split() for path in lab.root.glob("results/toy/logs/*")}
    return lab.rows().to_csv(), sorted(ends), {name: sorted(log) for name, log in logs.items()}


def test_a_study_has_the_same_rows_outcomes_and_logs_either_way(lab, tmp_path, request):
    seeds = lab.register(lab.write()).seeds
    fates = ["crash once", "kill once", "short"]
    lab.sabotage({f"new {seed}": fate for seed, fate in zip(seeds, fates, strict=False)})
    twin = lab.copy(tmp_path / "twin")
    in_process = outcome(lab)
    assert {end[1] for end in in_process[1]} == {"finished", "crashed", "interrupted"}
    request.getfixturevalue("real_processes")
    for marker in lab.orders.glob("*.tried"):
        marker.unlink()
    assert outcome(twin) == in_process


@pytest.mark.parametrize(("module", "is_started"), [("json", False), ("os", True)])
def test_only_a_script_that_could_reach_this_process_is_started(tmp_path, module, is_started):
    (tmp_path / "toy.py").write_text(f"import {module}\nprint('__file__' in globals())")
    with (tmp_path / "log").open("wb") as log:
        subprocess.run([sys.executable, "-S", "toy.py"], cwd=tmp_path, stdout=log, check=True)
    assert (tmp_path / "log").read_text().strip() == str(is_started)
