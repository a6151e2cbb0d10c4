"""A workspace of many studies, whose locks share their lists of the others."""

import pytest


@pytest.fixture
def many(lab):
    for number in range(10):
        lab.register(lab.write(name=f"s{number}"))
    return lab


def test_a_lock_does_not_grow_with_the_studies_before_it(many):
    assert max(len(many.ledger(f"s{n}")[0]["lock"]["studies"]) for n in range(10)) == 3
    assert all(study.ok for study in many.status().studies)


def test_every_later_study_notices_a_deleted_one(many):
    for path in many.root.glob("prereg/s0.*"):
        path.unlink()
    assert all(many.codes(f"s{n}") == {"attempt-deleted"} for n in range(1, 10))
    many.register(many.write(name="after"))
    assert many.verify("after").ok


def test_a_lost_baseline_is_noticed(many):
    for path in many.root.glob("prereg/baselines/*"):
        path.unlink()
    assert many.codes("s9") == {"attempt-deleted"} and many.verify("s1").ok
    many.acknowledge("s9", reason="a careless commit")
    many.register(many.write(name="after"))
    assert many.verify("s9").ok and many.verify("after").ok


@pytest.mark.slow
def test_an_archive_holds_the_baselines(many, tmp_path):
    many.run("s9")
    many.export("s9", out=tmp_path / "s9.zip")
    assert many.verify(tmp_path / "s9.zip").ok
