"""Calls a plan's ``function`` in a process of its own, so that it is a command like any other."""

import csv
import inspect
import json
import sys
from pathlib import Path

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
    rows = result.to_dict("records") if hasattr(result, "to_dict") else list(result)
    with (out / "metrics.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list({key: None for row in rows for key in row}))
        writer.writeheader()
        for row in rows:
            # A tensor or a NumPy scalar would be written as its repr.
            writer.writerow({k: v.item() if hasattr(v, "item") else v for k, v in row.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
