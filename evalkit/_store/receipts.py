"""Receipts, each a worker's record of one attempt at a run. Workers never write the ledger."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from evalkit._store.files import digest, write_json
from evalkit._store.rows import Row
from evalkit._store.sealed import Time, read_limited, read_sealed, seal
from evalkit._store.upgrade import FORMATS

Outcome = Literal["running", "finished", "diverged", "crashed", "timeout", "interrupted"]

#: The outcomes after which a run is never tried again.
FINAL = ("finished", "diverged")

#: The fields that are stored only if they are used.
_OPTIONAL = ("batch", "took_over", "rereads", "unread", "log_end")

_FileName = Annotated[str, Field(pattern=r"^(raw|weights|state)/\w[\w.-]*$")]


class Receipt(BaseModel):
    model_config = ConfigDict(frozen=True)

    #: The hash of the study's first ledger entry, and the run's key.
    study: str
    run: str
    #: How many amendments the plan had when the attempt began.
    amendments: int
    #: Random, because two clusters can both make an attempt number 1.
    id: str
    #: The ids of the attempts before this one in the same folder.
    earlier: list[str] = []
    outcome: Outcome = "running"
    #: In evalkit's own words. What the trainer said stays in its log, as it may hold a secret.
    reason: str = ""
    #: The workspace's files that the run failed for, and that were not in its folder.
    missing: list[str] = []
    #: The entries of the plan's ``data`` that were not as registered during the run.
    changed_data: list[str] = []
    #: All the seeds that the run's process was given, in order, if it takes several.
    batch: list[int] = []
    #: The number of the earlier attempt whose output folder this one took over, or 0.
    took_over: int = 0
    #: Whether this attempt only reads that output again, under an amended plan.
    rereads: bool = False
    #: If training ended well and its output could not be read, the digest of that output.
    unread: str = ""
    #: The step at which the trainer's log ended, if that is not close to the plan's length.
    log_end: int | None = None
    started: Time
    ended: Time | None = None
    #: The time spent, including that of the attempts which this one resumed.
    seconds: float = 0.0
    #: The step of the last checkpoint, and of the one that this attempt began from.
    step: int = 0
    resumed_from: int = 0
    #: The digests of the raw rows, the weights and the state for resuming.
    files: dict[_FileName, str] = {}
    platform: dict[str, str] = {}
    #: The versions of what the trainer could import. The results keep each such list once.
    packages: dict[str, str] = {}
    rows: list[Row] = []

    def path(self, folder: Path) -> Path:
        return folder / f"receipt.{self.number}.json"

    @property
    def number(self) -> int:
        return len(self.earlier) + 1

    def write(self, path: Path) -> None:
        unused = {name for name in _OPTIONAL if getattr(self, name) == _default(name)}
        record = seal(self.model_dump(mode="json", exclude=unused), FORMATS["receipt"])
        # Indenting is slow, and only the receipts that are kept, which have no rows, need it.
        write_json(path, record, indent=None if self.rows or not self.ended else 2)


def _default(name: str) -> object:
    return Receipt.model_fields[name].default


def weights_name(step: int) -> str:
    return f"weights/{step}.safetensors"


def state_name(step: int) -> str:
    return f"state/{step}.safetensors"


#: The file that holds a run's score on each item of an evaluation.
ITEMS = "raw/items.parquet"


def deals_name(series: str) -> str:
    """Return the name of the file that holds a fixed player's value on each deal."""
    return f"raw/deals-{digest(series)[:8]}.parquet"


def read_receipt(path: Path) -> Receipt:
    return read_sealed(Receipt, path, "receipt", str(path))


def read_packages(path: Path) -> dict[str, str] | None:
    """Read a list of packages. Return None unless it has the digest that its file is named by."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        packages = json.loads(read_limited(path))["packages"]
        if digest(packages)[:16] == path.stem:
            return packages
    return None


def read_receipts(folder: Path) -> list[Receipt]:
    """Read the receipts in one run's folder, oldest first."""
    return sorted(map(read_receipt, folder.glob("receipt.*.json")), key=lambda r: r.number)
