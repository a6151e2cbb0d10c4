import shutil

import pytest

import evalkit


@pytest.mark.slow
def test_jobs_on_copies_of_the_workspace_give_what_a_local_run_gives(lab, tmp_path):
    lab.register(lab.write())
    node, local = lab.copy(tmp_path / "node"), lab.copy(tmp_path / "local")
    ledger = node.ledger()
    assert lab.jobs("toy").array == "0-13"
    for index in (0, 1, 2, 5, 5):
        assert node.cli("run", "toy", "--index", index, "--out", tmp_path / "out").exit_code == 0
    assert node.ledger() == ledger
    assert lab.ingest("toy", tmp_path / "out").done == 4
    assert lab.jobs("toy").array == "3-4,6-13"
    for job in node.jobs("toy").jobs:
        node.run_job("toy", job.index, out=tmp_path / "out")
    for _ in range(2):
        assert lab.ingest("toy", tmp_path / "out").state == "finished"
        assert len(lab.ledger()) == 1 + 2 * 14
    local.run("toy")
    assert lab.rows().equals(local.rows())
    assert lab.analyze("toy").status == "confirmatory"


def test_a_preempted_job_is_logged_and_deleting_its_receipt_shows(lab, tmp_path):
    lab.sabotage({f"old {lab.register(lab.write()).seeds[0]}": "kill once"})
    assert [lab.run_job("toy", 0).outcome for _ in range(2)] == ["interrupted", "finished"]
    hiding = lab.copy(tmp_path / "hiding")
    lab.ingest("toy")
    assert [e["outcome"] for e in lab.ledger() if "outcome" in e] == ["interrupted", "finished"]
    assert lab.verify("toy").ok
    next(hiding.root.glob("results/toy/incoming/*/receipt.1.json")).unlink()
    hiding.ingest("toy")
    assert hiding.codes() == {"attempt-deleted"}


def test_the_first_to_finish_counts_and_preferring_a_later_one_shows(lab, tmp_path):
    lab.sabotage({f"old {lab.register(lab.write()).seeds[0]}": "unseeded"})
    for folder in ("z-first", "a-second"):
        lab.run_job("toy", 0, out=tmp_path / "out" / folder)
    first_only, choosy = lab.copy(tmp_path / "first"), lab.copy(tmp_path / "choosy")
    lab.ingest("toy", tmp_path / "out")
    first_only.ingest("toy", tmp_path / "out/z-first")
    assert lab.rows().equals(first_only.rows())
    assert lab.verify("toy").ok
    for folder in ("a-second", "z-first"):
        choosy.ingest("toy", tmp_path / "out" / folder)
    assert choosy.codes() == {"run-repeated"}


def test_an_edited_or_foreign_receipt_is_refused_and_nothing_is_ingested(lab, tmp_path):
    for name in ("toy", "twin"):
        lab.register(lab.write(name=name))
        lab.run_job(name, 0, out=tmp_path / "out" / name)
    with pytest.raises(evalkit.GuardError, match="another study"):
        lab.ingest("toy", tmp_path / "out")
    shutil.rmtree(tmp_path / "out/twin")
    lab.edit(next(tmp_path.glob("out/toy/*/receipt.1.json")), '"score"', '"other"')
    with pytest.raises(evalkit.GuardError, match="edited"):
        lab.ingest("toy", tmp_path / "out")
    assert len(lab.ledger()) == 1


@pytest.mark.slow
def test_tasks_are_scaled_and_the_seed_stays_the_unit(lab):
    tasks = (
        "[tasks.near]\nreference = { low = 0, high = 2 }\n"
        "[tasks.far]\nreference = { low = -10, high = 10 }\n"
        '[hypotheses.H3]\nmetric = "final"\ntreatment = "new"\nvalue = 0\ntasks = ["far"]\n'
    )
    lab.register(lab.write('"{arm}"', '"{arm}-{task}"', add=tasks))
    assert lab.run("toy", jobs=2).runs == 28
    findings = lab.analyze("toy")
    means = (
        lab.rows().query("step == 30 and measure == 'score'").groupby(["task", "arm"]).value.mean()
    )
    near, far = (means[task, "new"] - means[task, "old"] for task in ("near", "far"))
    assert (findings["H1"].n, findings["H1"].p) == (7, 2 / 2**7)
    assert findings["H1"].estimate == pytest.approx((near / 2 + far / 20) / 2)
    assert findings["H3"].estimate == pytest.approx((means["far", "new"] + 10) / 20)


@pytest.mark.slow
def test_names_reach_a_command_as_single_arguments_and_never_a_shell(lab):
    name = "a b; touch owned $(x) ../{seed} 新"
    lab.register(lab.write("[arms.new]", f'[arms."{name}"]', '"new"', f'"{name}"'))
    assert lab.run("toy", jobs=2).ok
    assert set(lab.rows()["arm"]) == {"old", name}
    assert not (lab.root / "owned").exists()
    assert any(name in log.read_text() for log in lab.root.glob("results/toy/logs/*"))


def test_the_case_of_a_column_does_not_matter(lab):
    lab.edit("train.py", "step,score,loss", "STEP,Score,loss")
    lab.register(lab.write())
    lab.run_job("toy", 0)
    lab.ingest("toy")
    assert set(lab.rows()["measure"]) == {"score", "loss"}
