"""What an archive holds of a workspace. Each function gives contents by their paths in it."""

import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from evalkit._guard.baselines import baseline_path
from evalkit._guard.lock import StudySnapshot
from evalkit._guard.sealed_code import SealedCode
from evalkit._guard.seeds import held
from evalkit._guard.studies import SUMMARIES, LostReference, Studies, Summaries, Summary
from evalkit._guard.study import Study
from evalkit._plan.snapshot import is_hidden
from evalkit._store.archive_index import FILE_LIST, INDEX
from evalkit._store.sealed import seal
from evalkit._store.upgrade import FORMATS
from evalkit._store.workspace import OWN_FOLDERS

Contents = dict[str, Path | bytes]

README, PREREGISTRATION = "README.md", "preregistration.md"
_TAKEN = {name.casefold() for name in (README, PREREGISTRATION, INDEX, FILE_LIST, SUMMARIES)}

_README = """\
# Pre-registered studies

This archive was written by evalkit {version}. It holds the plans, the results and the
reports of these studies:

{studies}

`preregistration.md` has the plans in words.

{code}

## Checking it

You need Python 3.11 or later, and the source of evalkit {version} or a later release. In evalkit's
folder, install it with:

    python3 -m venv .venv && . .venv/bin/activate && pip install .

Then give it this archive, still zipped, and the archive digest that the paper prints:

    evalkit verify ARCHIVE.zip --expect-digest DIGEST

That checks every file here against the digest, and each study's seeds, runs and results against its
registered plan. It also says what it could not check. To compute every figure again from the raw
rows:

{recompute}

Neither command runs any of the authors' code. `evalkit verify --replay` does, as it trains some
runs again, so read the plans and the code before you use it.
"""


def readme(root: Path, studies: Sequence[Study], version: str) -> str:
    """Return the README of the archive whose other files are in `root`."""
    names = [study.name for study in studies]
    return _README.format(
        version=version,
        studies="\n".join(f"- `{name}`: open `reports/{name}/index.html`" for name in names),
        code="\n\n".join(_about_code(root, studies)),
        recompute="\n".join(f"    evalkit recompute ARCHIVE.zip/{name}" for name in names),
    )


def _about_code(root: Path, studies: Sequence[Study]) -> Iterator[str]:
    """Yield paragraphs on where the code is, and on what a replay may need that is not here."""
    codes = [SealedCode(root, study.lock) for study in studies]
    withheld = {name for code in codes for name in code.withheld}
    if withheld:
        yield "The authors withheld these registered files. Only their hashes are here:"
        yield "\n".join(f"- `{name}`" for name in sorted(withheld))
    if any(code.files.keys() - code.withheld for code in codes):
        where = "in `code/`, in a folder for each study" if len(codes) > 1 else "beside this file"
        yield f"The {'other registered files are' if withheld else 'registered code is'} {where}."
    if data := sorted({name for study in studies for name in study.lock.data}):
        yield f"The runs also read this data, which is not here: `{'`, `'.join(data)}`."
    if withheld or data:
        yield "A replay that needs what is not here cannot be made. All other checks can."


def readable_path(study: Study, name: str, *, is_alone: bool) -> str:
    """Return where an archive has the readable copy of a pinned file.

    A large file is always at its own path, where a replay looks for it.
    """
    is_free = name.casefold() not in _TAKEN and name.partition("/")[0] not in OWN_FOLDERS
    is_at_top = name in study.lock.by_hash or (is_alone and is_free)
    return name if is_at_top else f"code/{study.name}/{name}"


def code_copies(study: Study, *, is_alone: bool) -> Iterator[tuple[str, Path, Contents]]:
    """Yield each version of each pinned file: its name, its sealed copy's path, and its copies."""
    for lock in study.locks:
        code = SealedCode(study.paths.root, lock)
        for name in code.files:
            copies: Contents = {}
            if (stored := code.stored(name)) is not None:
                copies[study.paths.shown(code.path(name))] = stored
            if lock is study.lock and (copies or code.is_in_tree(name)):
                copies[readable_path(study, name, is_alone=is_alone)] = code.source(name)
            yield name, code.path(name), copies


def results(study: Study, *folders: str) -> dict[str, Path]:
    """Return the files in these folders of a study's results. Links are not followed."""
    found = (path for folder in folders for path in (study.paths.results / folder).rglob("*"))
    files = {study.paths.shown(p): p for p in found if p.is_file() and not p.is_symlink()}
    return {name: path for name, path in files.items() if not is_hidden(name)}


def record(study: Study) -> Contents:
    """Return the files that the audit of a study needs, apart from its code."""
    paths = study.paths
    keys = {key for lock in study.locks for key in lock.declarations}
    files = [paths.plan, paths.lock, paths.ledger, paths.head, *_baselines(study)]
    files += (paths.root / "prereg" / "seeds" / f"{key[:16]}.json" for key in sorted(keys))
    own: Contents = {paths.shown(path): path for path in files if path.is_file()}
    return own | results(study, "runs", "receipts", "raw", "arena", "asides")


def _baselines(study: Study) -> list[Path]:
    keys = {key for lock in study.locks for key in study.baselines.of(lock).baselines}
    return [baseline_path(study.paths.root, key) for key in sorted(keys)]


def related_record(study: Study) -> Contents:
    """Return a related study's ledger and, if its outcomes may be shown, the rows behind them."""
    files = [study.paths.ledger, *_baselines(study)]
    if study.is_over or study.is_decided:
        folder = study.paths.results
        files += [*folder.glob("runs/[!.]*.parquet"), *folder.glob("raw/*/deals-*.parquet")]
    return {study.paths.shown(path): path for path in files}


def summaries(studies: Studies, whole: Collection[str], lost: Collection[str]) -> Contents:
    """Summarise the studies that the locks of the `whole` ones name, or that saw the `lost` ones.

    A summary has a study's seeds, and nothing of its plan.
    """
    kept = [studies.whole[name] for name in whole]
    named = {name for study in kept for lock in study.locks for name in study.saw(lock)}
    references = [r for one in studies.lost if one.name in lost for r in one.references]
    found = {}
    for name, study in studies.whole.items():
        seen = [
            LostReference(name=r.name, time=r.time, snapshot=_plain(r.snapshot))
            for r in references
            if r.recorded_by is study
        ]
        if name not in whole and (name in named or seen):
            seeds: dict[str, list[int]] = {}
            for seed, time in held(study).items():
                if study in studies.claims.get(seed, ()):
                    seeds.setdefault(time, []).append(seed)
            found[name] = Summary(study=study.id, seeds=seeds, lost=seen)
    found = studies.summaries | found
    content = seal(Summaries(studies=found).model_dump(mode="json"), FORMATS["summaries"])
    return {SUMMARIES: json.dumps(content, indent=2).encode()} if found else {}


def _plain(snapshot: StudySnapshot) -> StudySnapshot:
    return StudySnapshot(**snapshot.model_dump(include=set(StudySnapshot.model_fields)))
