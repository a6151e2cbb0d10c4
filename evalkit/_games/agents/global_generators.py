"""The global random generators of Python, NumPy and torch, which users' players may draw from."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

import numpy as np


@contextmanager
def global_seed(seed: int = 0) -> Iterator[None]:
    """Run players' code with the global generators of Python, NumPy and torch seeded.

    A user's player may draw from those, so a trainer that plays one stays reproducible by doing so
    inside this context. The generators are put back afterwards. Meanwhile, what is printed goes to
    stderr.

    Parameters
    ----------
    seed
        A key from 0 to 2**64 − 1. NumPy is seeded by its upper 32 bits.

    Yields
    ------
    None
        Nothing.

    Examples
    --------
    >>> import random
    >>> with evalkit.global_seed(7):
    ...     drawn = random.random()
    >>> drawn == random.Random(7).random()
    True
    """
    with global_generators(), redirect_stdout(sys.stderr):
        seed_global_generators(seed)
        yield


@contextmanager
def global_generators() -> Iterator[None]:
    """On exit, restore the global generators of Python, NumPy and torch to their state on entry."""
    torch = sys.modules.get("torch")
    python, numpy = random.getstate(), np.random.get_state()
    torch_state = torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if torch:
            torch.set_rng_state(torch_state)


def seed_global_generators(key: int) -> None:
    random.seed(key)
    np.random.seed(key >> 32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key)
