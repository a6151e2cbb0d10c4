"""As `ppo`, with the default backend."""

from benchmarks import ppo

UNIT = "steps"
peer = ppo.peer


def ours(scale: int) -> tuple[float, float]:
    return ppo.ours(scale, backend="torch")
