"""The global random generators of Python, NumPy and torch, which users' players may draw from."""

import ctypes
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

_PYTHON: Any = vars(random)["_inst"]
# The state of Python's generator is plain numbers that follow the object's header. Copying them
# takes a hundredth of the time of `getstate` and `setstate`, which would be most of a quick move.
_PYTHON_STATE = memoryview(
    (ctypes.c_char * (random.Random.__mro__[1].__basicsize__ - object.__basicsize__)).from_address(
        id(_PYTHON) + object.__basicsize__
    )
).cast("B")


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


def use_detector() -> Callable[[], bool]:
    """Return a quick test of whether any global generator has been drawn from or seeded since."""
    numpy: Any = get_bit_generator()
    size = np.dtype([("key", np.uint32, 624), ("pos", np.intc)]).itemsize
    if not isinstance(numpy, np.random.MT19937):
        return lambda: True
    numpy_state = memoryview((ctypes.c_char * size).from_address(numpy.ctypes.state_address))

    def states() -> tuple[object, ...]:
        torch = sys.modules.get("torch")
        torch_state = torch and torch.default_generator.get_state().numpy().tobytes()
        is_same = get_bit_generator() is numpy
        return is_same, _PYTHON_STATE.tobytes(), numpy_state.tobytes(), torch_state

    before = states()
    return lambda: states() != before


class Stream:
    """A second state of the global generators, which is in place only during `call`.

    The code that is called neither sees nor changes the draws of other code, even by seeding.
    """

    def __init__(self, key: int) -> None:
        self._python, self._gauss = _PYTHON_STATE.tobytes(), None
        self._numpy: Any = np.random.MT19937(0)
        self._torch: Any = None
        self.call(seed_global_generators, key)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        python, gauss = _PYTHON_STATE.tobytes(), _PYTHON.gauss_next
        numpy, torch = get_bit_generator(), sys.modules.get("torch")
        _PYTHON_STATE[:], _PYTHON.gauss_next = self._python, self._gauss
        set_bit_generator(self._numpy)
        if torch:
            torch_state = torch.default_generator.get_state()
            if self._torch is None:  # A player may import torch at its first move.
                torch.default_generator.manual_seed(self._numpy.random_raw())
            else:
                torch.default_generator.set_state(self._torch)
        try:
            return function(*arguments)
        finally:
            self._python, self._gauss = _PYTHON_STATE.tobytes(), _PYTHON.gauss_next
            self._numpy = get_bit_generator()
            _PYTHON_STATE[:], _PYTHON.gauss_next = python, gauss
            set_bit_generator(numpy)
            if torch:
                self._torch = torch.default_generator.get_state()
                torch.default_generator.set_state(torch_state)
