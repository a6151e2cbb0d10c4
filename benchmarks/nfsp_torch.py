"""The `nfsp` benchmark with ``backend = "torch"``, and 200 timed episodes a run."""

from benchmarks import nfsp

UNIT = nfsp.UNIT
peer = nfsp.peer


def ours(scale: int) -> tuple[int, float]:
    return nfsp.on_each_core(nfsp.time_ours, 200 * scale, "torch")
