from pathlib import Path

import pytest

SOURCE = """
UNIT = "things"
def ours(scale):
    print("noise")
    block = b"x" * (scale * 2**24)
    return len(block), 4.0
def peer(scale):
    raise ImportError("the peer is not installed")
"""


@pytest.fixture
def harness(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "toy.py").write_text(SOURCE)
    from benchmarks import harness

    return harness


def test_a_side_gives_its_rate_and_its_own_peak_memory(harness):
    small, large = (harness.measure("toy", "ours", scale) for scale in (1, 10))
    assert (large.unit, large.rate) == ("things", 10 * 2**22)
    assert large.peak_memory - small.peak_memory == pytest.approx(9 * 2**24, rel=0.1)


def test_a_side_that_fails_says_why(harness):
    with pytest.raises(harness.BenchmarkError, match="the peer is not installed"):
        harness.measure("toy", "peer", 1)


def test_scripts_are_not_taken_for_benchmarks(harness):
    assert {"nfsp", "cfr", "exploitability"} <= set(harness.names())
    assert not {"harness", "nfsp_agreement"} & set(harness.names())
