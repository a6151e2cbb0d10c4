"""The decorator of every kernel, and the cache of what numba compiles from them.

numba's own cache lies beside the source, where it outlives an uninstall, and it misses an edit to
a function or constant in another file. This one lies in the user's cache folder, and an entry is
named by a hash of everything that went into it.
"""

import hashlib
import inspect
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, config, extending, sigutils

from evalkit._version import VERSION

#: The number of most recently used cache entries to keep. One version of evalkit makes about 200.
MOST_ENTRIES = 2_000
#: Libraries that enter the hash by their version number rather than by their code.
_LIBRARIES = {library.__name__: library.__version__ for library in (llvmlite, numba, np)}


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Compile a function with ``numba.njit``, and keep the machine code in the user's cache folder.

    The code is compiled again after an upgrade, or an edit to the function or to any function or
    constant that it uses. If the cache cannot be written, each process compiles for itself.

    The cache is ``~/.cache/evalkit/jit`` on Linux, or ``evalkit/jit`` under ``NUMBA_CACHE_DIR`` if
    that is set. It keeps the 2,000 most recently used entries, and is always safe to delete.
    numba's own cache, for your other code, is left as it is.

    Parameters
    ----------
    function : callable, optional
        Left out when the decorator is given options.
    **options
        For ``numba.njit``. ``nogil`` and ``cache`` are true unless they are given.

    Returns
    -------
    callable
        numba's dispatcher, which Python and other compiled functions can call.

    Examples
    --------
    >>> @evalkit.compiled
    ... def triangle(n):
    ...     return n * (n + 1) // 2
    >>> triangle(4)
    10
    """
    if function is None:
        return partial(compiled, **options)
    options = {"nogil": True, **options}
    is_cached = options.pop("cache", True)
    dispatcher: Any = numba.njit(**options)(function)
    if is_cached:
        dispatcher._cache = _Cache(dispatcher)
    return dispatcher


def cache_folder() -> Path:
    """Inside ``NUMBA_CACHE_DIR`` if that is set."""
    chosen = getattr(config, "CACHE_DIR", "")
    return (Path(chosen, "evalkit") if chosen else platformdirs.user_cache_path("evalkit")) / "jit"


class _Cache(caching.NullCache):
    """A cache of compiled code, with a folder for each function and signature.

    Processes that compile at the same time therefore share no index file.
    """

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            folder, entry = self._entry(sig, target_context.codegen())
            stored = entry.load(None)
        except Exception:  # unreadable or damaged: it is compiled, and saved over
            return None
        with suppress(OSError):
            os.utime(folder)
        return stored and compiler.CompileResult._rebuild(target_context, *stored)

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.lifted or cres.library.has_dynamic_globals:
            return  # it holds addresses in this process
        with suppress(OSError):
            folder, entry = self._entry(sig, cres.codegen)
            folder.mkdir(parents=True, exist_ok=True)
            entry.flush()
            entry.save(None, cres._reduce())
            if len(entries := list(folder.parent.iterdir())) > MOST_ENTRIES:
                for old in sorted(entries, key=os.path.getmtime)[:-MOST_ENTRIES]:
                    shutil.rmtree(old, ignore_errors=True)

    def _entry(self, signature: Any, codegen: Any) -> tuple[Path, Any]:
        machine = codegen.magic_tuple(), vars(config)["BOUNDSCHECK"], vars(config)["OPT"]
        versions = VERSION, sys.version, _LIBRARIES
        inputs = machine, versions, sigutils.normalize_signature(signature), self._dispatcher
        digest = hashlib.sha256("\0".join(_describe(inputs, set())).encode()).hexdigest()[:32]
        folder = cache_folder() / f"{self._dispatcher.__name__.strip('<>')}-{digest}"
        return folder, caching.IndexDataCacheFile(str(folder), "kernel", digest)


def _describe(value: Any, seen: set[Any]) -> Iterator[str]:
    """Yield strings that describe everything compiled code takes from `value`, for hashing.

    They contain no file path or memory address.
    """
    parts: Any = ()
    if isinstance(value, numba.core.dispatcher.Dispatcher):
        parts = value.targetoptions, value.locals, value.py_func
    elif isinstance(value, extending._Intrinsic):
        # Hash the whole file, because it may also overload operators, which no name leads to.
        parts = inspect.findsource(value._defn)[0], value._defn
    elif isinstance(value, FunctionType):
        yield f"{value.__module__}.{value.__qualname__}"
        if value not in seen and _is_hashed(value.__module__):
            seen.add(value)
            parts = value.__code__, value.__defaults__, _used_by(value)
    elif isinstance(value, CodeType):
        parts = value.co_code, value.co_consts, value.co_names, value.co_varnames
    elif isinstance(value, np.ndarray):
        parts = value.dtype, value.shape, value.strides, hashlib.sha256(value.tobytes()).digest()
    elif isinstance(value, dict | list | tuple):
        yield f"{type(value).__name__}{getattr(value, '_fields', '')} of {len(value)}"
        parts = value.items() if isinstance(value, dict) else value
    elif isinstance(value, numba.types.BaseTuple):
        parts = [getattr(value, name, None) for name in ("instance_class", "types")]
    elif isinstance(value, ModuleType):
        yield value.__name__
    else:
        yield re.sub(r" at 0x\w+", "", repr(value)) + str(getattr(value, "_fields", ""))
    for part in parts:
        yield from _describe(part, seen)


def _used_by(function: FunctionType) -> list[Any]:
    """The values that a function reads from its closure, its globals and modules among those."""
    codes = [function.__code__]
    for code in codes:  # grows as it is read
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = sorted({name for code in codes for name in code.co_names})
    used = [cell.cell_contents for cell in function.__closure__ or ()]
    used += [function.__globals__[name] for name in names if name in function.__globals__]
    opened = []
    for value in used:  # likewise
        if isinstance(value, ModuleType) and value not in opened and _is_hashed(value.__name__):
            opened.append(value)
            used += [getattr(value, name, None) for name in names]
    return used


def _is_hashed(module: str | None) -> bool:
    """Whether a module's code is hashed, which is so unless it is a known library or Python's
    own."""
    package = str(module).partition(".")[0]
    return package not in _LIBRARIES and package not in sys.stdlib_module_names
