"""numba's options for the kernels.

They allocate nothing, so they can do without reference counts, which would cost an atomic
operation for each slice. numba's cache notices a change only in the file of a `cached` function:
after editing what one calls from another file, delete ``__pycache__``.
"""

from collections.abc import Callable
from typing import Any

from numba import njit

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INNER_OPTIONS: Any = _OPTIONS | {"no_cpython_wrapper": True}

#: For functions that Python calls.
cached: Callable[[Any], Any] = njit(cache=True, nogil=True, **_OPTIONS)
#: For functions that only compiled ones call.
inner: Callable[[Any], Any] = njit(**INNER_OPTIONS)
