"""Calls a plan's ``function`` in a process of its own, so that it is a command like any other."""

import csv
import inspect
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from evalkit._registry import import_object


def main(name: str, arguments: str) -> None:
    sys.path.insert(0, str(Path.cwd()))
    function, offered = import_object(name), json.loads(arguments)
    out = offered["out"] = Path(offered["out"])
    wanted = inspect.signature(function).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in wanted.values())
    result = function(
        **{key: value for key, value in offered.items() if takes_all or key in wanted}
    )
    if result is None:
        return
    if hasattr(result, "to_dict"):
        result = result.to_dict("records")
    rows = list(_rows_of_columns(result) if isinstance(result, Mapping) else result)
    with (out / "metrics.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        for row in rows:
            # A tensor or a NumPy scalar would be written as its repr.
            writer.writerow({k: v.item() if hasattr(v, "item") else v for k, v in row.items()})


def _rows_of_columns(columns: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the rows of a dict of columns. A column may be an array of seeds × steps."""
    import numpy as np

    arrays = {k: np.array(v.tolist() if hasattr(v, "tolist") else v) for k, v in columns.items()}
    if "seed" in arrays and any(array.ndim == 2 for array in arrays.values()):
        arrays["seed"] = arrays["seed"][:, None] if arrays["seed"].ndim == 1 else arrays["seed"]
    try:
        flat = [array.ravel().tolist() for array in np.broadcast_arrays(*arrays.values())]
    except ValueError:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        sys.exit(f"The function returned columns of unequal shapes: {shapes}")
    return (dict(zip(arrays, row, strict=True)) for row in zip(*flat, strict=True))


if __name__ == "__main__":
    main(*sys.argv[1:])
