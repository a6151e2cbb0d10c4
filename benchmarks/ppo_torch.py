"""As `ppo`, with ``backend = "torch"``, which a GPU and the other networks need."""

from benchmarks import ppo

UNIT = "steps"
peer = ppo.peer


def ours(scale: int) -> tuple[float, float]:
    return ppo.ours(scale, backend="torch")
