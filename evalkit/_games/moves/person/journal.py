"""One participant's move log, which is on disk after every move."""

import csv
import io
import operator
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path

from evalkit._errors import InputError
from evalkit._store.files import digest, write_atomically

FORMAT = 2
#: The columns that format 1 lacks.
_ADDED = ("fault", "seating")
COLUMNS = (
    *("player", "game", "turn", "mover", "move", "seconds"),
    *("opponent", "rules", "start", "series", "format", *_ADDED),
)
#: The columns that must match the log when a returning participant's games are replayed.
_REPEATED = ("game", "turn", "mover", "move", "start")


def first_row(path: Path) -> dict[str, str]:
    """Return the first row of a move log, or an empty dict if there is none."""
    if not path.is_file():
        return {}
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return next(csv.DictReader(file), {})


class OtherSeries(InputError):
    """Raised when a participant's existing move log is of games that were set up differently."""


class Journal:
    """A participant's move log, which is saved after every move and replayed on their return."""

    def __init__(self, folder: Path, player: str, rules: str, opponent: str, series: str) -> None:
        """`series` is a digest of everything that decides the games, apart from the participant."""
        self.path = folder / f"{rules}-{player}.csv"
        if first_row(self.path).get("opponent", opponent) != opponent:
            self.path = folder / f"{rules}-{player}.{digest(opponent)[:8]}.csv"
        self._labels = {"player": player, "opponent": opponent, "rules": rules, "series": series}
        self._saved = self._on_disk()
        rows = list(csv.DictReader(io.StringIO(self._saved.decode("utf-8-sig", "replace"))))
        if any(str(row.get("format")) not in ("1", str(FORMAT), "None") for row in rows):
            raise InputError(f"{self.path.name} is from a newer evalkit. Upgrade evalkit.")
        self._rows = [dict.fromkeys(_ADDED, "") | row | {"format": str(FORMAT)} for row in rows]
        self._place = 0
        if any(row.keys() != set(COLUMNS) or row["series"] != series for row in self._rows):
            raise OtherSeries(f"{self.path} is of other games")

    @property
    def next_row(self) -> Mapping[str, str] | None:
        """The next move logged on an earlier visit, or None once the replay has caught up."""
        return self._rows[self._place] if self._place < len(self._rows) else None

    def keep_seating(self, wanted: str, seatings: Mapping[str, Sequence[int]]) -> str:
        """Return the seating that the logged games have, or `wanted` if they do not say.

        `seatings` gives the seats through which a participant cycles under each name.
        """
        logged = {
            row["game"]: int(row["mover"] == "opponent") for row in self._rows if row["turn"] == "1"
        }

        def fits(seats: Sequence[int]) -> bool:
            return all(map(operator.eq, logged.values(), cycle(seats)))

        names = [*(row["seating"] for row in self._rows[-1:]), wanted, *seatings]
        name = next((name for name in names if name in seatings and fits(seatings[name])), wanted)
        self._labels["seating"] = name
        return name

    def note(self, **cells: object) -> None:
        """Append a move to the log. While an earlier visit is being replayed, check it instead."""
        row = {**self._labels, **{key: str(cell) for key, cell in cells.items()}}
        row["format"] = str(FORMAT)
        if self.next_row is None:
            self._save([*self._rows, row])
        elif any(self._rows[self._place][key] != row[key] for key in _REPEATED):
            raise InputError(
                f"{self.path.name}:{self._place + 2}: the games do not go as logged, as this move "
                "does not follow from those before it. Ask the person who runs the study."
            )
        self._place += 1

    def _save(self, rows: list[dict[str, str]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        if self._on_disk() != self._saved:
            raise InputError(f"Another program changed {self.path.name}. Join again to go on.")
        try:
            write_atomically(self.path, content := text.getvalue().encode())
        except OSError as error:
            # Any other exception would count as the participant's crash.
            raise InputError(f"Cannot write {self.path}: {error.strerror}.") from None
        self._rows, self._saved = rows, content

    def _on_disk(self) -> bytes:
        try:
            return self.path.read_bytes() if self.path.exists() else b""
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None
