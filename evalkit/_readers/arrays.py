"""NumPy's npy files and npz archives, read without unpickling anything."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from evalkit._errors import InputError
from evalkit._readers.cells import refuse_too_many
from evalkit._readers.files import sniff

_UNREADABLE = (ValueError, TypeError, EOFError, MemoryError, TokenError)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    if sniff(path) != "zip":
        raise InputError(f"{path}: this is not an npz archive. Write it with numpy.savez.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name], dtype=np.float64) for name in archive.files}
    except (*_UNREADABLE, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: the archive must hold arrays of numbers, with nothing pickled ({error})."
        ) from None


def read_array(path: Path) -> np.ndarray:
    try:
        mapped = np.load(path, mmap_mode="r", allow_pickle=False)
        refuse_too_many(mapped.size, path)
        return np.array(mapped, dtype=np.float64)
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(
            f"{path}: the file must hold a whole array of numbers, with nothing pickled ({error})."
        ) from None
