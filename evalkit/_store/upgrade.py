"""Reading what earlier releases stored. The rest of the code knows only the newest formats.

Each ``upgrade_*`` function takes a record as it was stored and returns it in today's shape. Files
are never rewritten, and hashes and digests are computed from the stored JSON, never from the
upgraded copy. A value that an older format did not record becomes None, which means "unknown".
A key that today's records may also leave out needs no step here, as its model has the default.

Stored JSON may have been edited. These functions raise `AttributeError`, `LookupError` or
`TypeError` on a record of the wrong shape, and leave all other checks to the models.
"""

from typing import Any

from evalkit._errors import InputError

Record = dict[str, Any]

#: The format that this release writes for each kind of record. It reads all earlier ones too.
FORMATS = {
    "archive": 3,
    "baseline": 1,
    "declaration": 1,
    "head": 1,
    "ledger": 3,
    "lock": 3,
    "manifest": 1,
    "receipt": 3,
    "reply": 1,
    "rows": 1,
    "summaries": 1,
}


def require_known(kind: str, version: int, place: str) -> None:
    """Raise `InputError` if the record at `place` was written in a format newer than ours."""
    if version > (newest := FORMATS[kind]):
        raise InputError(
            f"{place} is in format {version}, and this evalkit reads up to format {newest}. "
            "Upgrade evalkit."
        )


def upgrade_lock(lock: Record) -> Record:
    """Format 1 recorded only the other studies' heads, and not which seeds a draw had to avoid.

    Until format 3, a run could read the whole workspace.
    """
    upgraded = lock | {"studies": {name: _snapshot(one) for name, one in lock["studies"].items()}}
    upgraded["is_isolated"] = lock["format"] >= 3
    if lock["timestamp"] and lock.get("draw") is None:
        upgraded["draw"] = {"origin": lock["seed_origin"], "taken": None}
    return upgraded


def _snapshot(snapshot: Record) -> Record:
    # A ledger that held only its registration cannot have held a result. Any longer one may have.
    last_outcome = None if snapshot["index"] > 0 else ""
    return {"kind": "", "measures": None, "last_outcome": last_outcome, "asides": []} | snapshot


def upgrade_event(entry: Record) -> Record:
    """Format 1 did not record the versions of the methods that an exploration used."""
    if entry["event"] == "look" and "versions" not in entry["look"]:
        return entry | {"look": entry["look"] | {"versions": {}}}
    return entry


def stored_commit(git: Record | None) -> str | None:
    """Until format 3, a lock's ``git`` held the commit itself."""
    return (git or {}).get("commit")


def upgrade_archive(index: Record) -> Record:
    """Until format 3, an archive held one study, and had no list of its files.

    Format 1 copied the report's folder as it stood, so its files may differ from their manifest.
    """
    upgraded = index | {"exact_report": index["format"] >= 2}
    if index["format"] < 3:
        name = upgraded.pop("study")
        upgraded |= {"evalkit": "", "studies": {name: None}, "files": None}
    return upgraded


def upgrade_reply(entry: Record) -> Record:
    """A language model's first cached replies did not say whether the token limit cut them off."""
    return {"cut": None} | entry
