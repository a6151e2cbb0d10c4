"""NumPy's npz archives, read without unpickling anything."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from evalkit._errors import InputError
from evalkit._readers.tables import sniff


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    if sniff(path) != "zip":
        raise InputError(f"{path}: this is not an npz archive. Write it with numpy.savez.")
    try:
        with np.load(path, allow_pickle=False) as archive:
            return {name: np.asarray(archive[name], dtype=np.float64) for name in archive.files}
    except (ValueError, TypeError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: the archive must hold arrays of numbers, with nothing pickled ({error})."
        ) from None
