"""numba's options for the kernels that allocate nothing.

They can do without reference counts, which would cost an atomic operation for each slice.
"""

from typing import Any

from evalkit import compiled

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INNER_OPTIONS: Any = _OPTIONS | {"no_cpython_wrapper": True}

#: For functions that Python calls.
outer = compiled(**_OPTIONS)
#: For functions that only compiled ones call, and that are cached as a part of those.
inner = compiled(cache=False, **INNER_OPTIONS)
