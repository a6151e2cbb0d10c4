"""One participant's move log, which is on disk after every move."""

import csv
import io
from pathlib import Path

from evalkit._errors import InputError
from evalkit._store.files import digest, write_atomically

FORMAT = 1
COLUMNS = (
    *("player", "game", "turn", "mover", "move", "seconds"),
    *("opponent", "rules", "start", "series", "format"),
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
        self._rows = list(csv.DictReader(io.StringIO(self._saved.decode("utf-8-sig", "replace"))))
        self._place = 0
        if any(row.keys() != set(COLUMNS) or row["series"] != series for row in self._rows):
            raise OtherSeries(f"{self.path} is of other games")
        if any(row["format"] != str(FORMAT) for row in self._rows):
            raise InputError(f"{self.path.name} is from a newer evalkit. Upgrade evalkit.")

    @property
    def next_move(self) -> str | None:
        """The next move logged on an earlier visit, or None once the replay has caught up."""
        return self._rows[self._place]["move"] if self._place < len(self._rows) else None

    def note(self, **cells: object) -> None:
        """Append a move to the log. While an earlier visit is being replayed, check it instead."""
        row = {**self._labels, **{key: str(cell) for key, cell in cells.items()}}
        row["format"] = str(FORMAT)
        if self.next_move is None:
            self._save([*self._rows, row])
        elif any(self._rows[self._place][key] != row[key] for key in _REPEATED):
            raise InputError(
                f"{self.path.name}:{self._place + 2}: the games do not go as logged, so the file "
                "was edited or the opponent has changed. Ask the person who runs the study."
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
