"""Which files hold results, and what their paths and the settings beside them say."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from evalkit._errors import InputError, quoted
from evalkit._readers.delimited import first_bytes, suffix_of
from evalkit._readers.files import sniff
from evalkit._readers.formats import LOG_FORMATS, LogFormat
from evalkit._readers.names import PATH, Parts, by_pattern, labelled_seed, split_names, with_halves
from evalkit._readers.options import Wanted, several
from evalkit._readers.questions import Answer, Question, examples_of
from evalkit._readers.roles import matching
from evalkit._readers.runs import files_under, is_log
from evalkit._readers.settings import settings_in
from evalkit._text import Message, message

_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl", ".ndjson"),
    *(".parquet", ".xlsx", ".npy", ".npz"),
)
_NOT_RESULTS = re.compile(
    r"(?i)(readme|licen[cs]e|notes?|requirements|config|h?params|args|variant|meta(data)?"
    r"|std(out|err))\..*"
)
_STABLE_BASELINES = rb"time/fps|rollout/ep_|eval/mean_reward"


@dataclass
class Found:
    """One table, or the files of one log."""

    files: list[Path]
    format: LogFormat | None
    #: The source that it was found in, and that source's options.
    source: Path
    wanted: Wanted
    #: The part of its path that may say which runs it holds.
    name: str
    parts: Parts = field(default_factory=dict)
    #: The pattern that gave `parts`, if one did.
    pattern: str | None = None
    #: Whether a pattern chose it.
    fits: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)


def find(sources: Sequence[tuple[Path, Wanted]], notes: list[Message]) -> list[Found]:
    """Return what to read in these files and folders. `notes` gains what was passed over."""
    paths = [path for path, _ in sources]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: there is no such file.")
    if len({(path.resolve(), repr(wanted)) for path, wanted in sources}) < len(paths):
        raise InputError(f"{quoted(paths[:8])}: a file is named twice. Name each once.")
    above = Path(os.path.commonpath([Path(os.path.abspath(path)).parent for path in paths]))  # noqa: PTH100
    found: list[Found] = []
    unmatched = {glob for _, wanted in sources for glob in several(wanted.exclude)}
    for path, wanted in sources:
        own = Path(os.path.relpath(path, above))
        if path.is_dir():
            prefix = own if len(paths) > 1 else Path()
            names = {file: prefix / file.relative_to(path) for file in files_under(path)}
        else:
            names = {path: own}
        if excluded := [
            file for file in names if any(map(file.match, filter(None, several(wanted.exclude))))
        ]:
            unmatched = {
                glob for glob in unmatched if not (glob and any(f.match(glob) for f in excluded))
            }
            notes.append(message("reading.excluded", count=len(excluded), file=str(excluded[0])))
            names = {file: name for file, name in names.items() if file not in excluded}
            if not names:
                continue
        found += _in_source(path, names, wanted, notes, is_alone=len(paths) == 1)
    if unmatched:
        raise InputError(f'--exclude "{min(unmatched)}" fits no file. Correct it, or leave it out.')
    if not found:
        raise InputError("--exclude leaves no file to read. Exclude fewer.")
    _split_paths([one for one in found if not one.pattern])
    return found


def _in_source(
    source: Path, names: dict[Path, Path], wanted: Wanted, notes: list[Message], *, is_alone: bool
) -> list[Found]:
    """`names` has each of the source's files, and its path as a pattern sees it."""
    fitting = {file: fit for file in names if (fit := _fit(file, names[file], source, wanted))}
    tables = [
        file
        for file in fitting or names
        if file == source
        or (suffix_of(file) in _SUFFIXES and not _NOT_RESULTS.fullmatch(file.name))
        or (fitting and fitting[file][0].endswith(file.suffix or file.name))
    ]
    format, files = _one_kind(source, [*(fitting or names)], tables, wanted)
    if format and format.read is None and source.is_file() and is_alone:
        format = None
    kin = [f for f in names if (is_log(f, format) if format else suffix_of(f) in _SUFFIXES)]
    folders = {folder for file in files for folder in file.parents[:1]}
    if fitting and (left := [file for file in kin if file not in fitting]):
        notes.append(message("reading.not_matched", count=len(left), file=str(left[0])))
    elif format and format.one_run and (left := [f for f in tables if f.parent not in folders]):
        notes.append(message("reading.not_logs", count=len(left), file=str(left[0])))

    if source.is_dir() and not (fitting or wanted.exclude) and (not format or format.one_run):
        for file, like in _lost_logs(files, source).items():
            names[file] = names[like].parent.with_name(file.parent.name) / file.name
            files = [*files, file]

    logs: dict[Path, Found] = {}
    for file in sorted(files, key=lambda file: len(file.parts)):
        key, name = file, _stem(names[file])
        if format and format.items:
            name = names[file].parent.as_posix() + "/" if source.is_dir() else name
        elif format and format.read and not format.one_run:
            name = names[file].parent.parent.as_posix() + "/"  # A tracker names its own folders.
        elif format and format.read and labelled_seed(file.name) is None:
            # A writer keeps some of a run's values in subfolders, as `add_hparams` does.
            is_inner = format.several_files and file.parent.parent in logs
            key = file.parent.parent if is_inner and _is_part(file) else file.parent
            name = _without_counter(names[file].parent.as_posix(), file) + "/"
        if key not in logs:
            logs[key] = one = Found([], format, source, wanted, re.sub(r"^\./", "", name))
            if file in fitting:
                pattern, one.parts = fitting[file]
                one.fits, one.pattern = [pattern], pattern if one.parts else None
            for folder in reversed(file.parents[: max(len(names[file].parts), 2)]):
                one.settings |= wanted.once(folder, partial(settings_in, folder))
        logs[key].files.append(file)
    return sorted(logs.values(), key=lambda one: one.files[0])


def _lost_logs(files: Sequence[Path], source: Path) -> dict[Path, Path]:
    """Return the log that each seed's folder lacks, and the one beside it that it would be like."""
    used = {folder for file in files for folder in file.parents}
    runs = [f for f in files if f.parent != source and labelled_seed(f.parent.name) is not None]
    return {
        folder / like.name: like
        for like in {file.parent.parent: file for file in runs}.values()
        for folder in sorted(like.parent.parent.iterdir())
        if folder.is_dir() and folder not in used and labelled_seed(folder.name) is not None
    }


def _is_part(file: Path) -> bool:
    """Whether a log in a subfolder of another's belongs to that run, and is not one of its own."""
    return "tfevents" in file.name and labelled_seed(file.parent.name) is None


def _fit(file: Path, name: Path, source: Path, wanted: Wanted) -> tuple[str, Parts] | None:
    """Return the first pattern that fits a file's path or its log's folder, and what it says."""
    ways = [_stem(name), name.as_posix(), file.as_posix()]
    if source.is_dir():
        ways += [_stem(inside := file.relative_to(source)), inside.as_posix()]
    for pattern in several(wanted.pattern):
        is_a_log = any(is_log(file, LOG_FORMATS[one]) for one in LOG_FORMATS.names())
        for way in [name.parent.as_posix(), *ways] if is_a_log and name.parent.name else ways:
            if (parts := by_pattern(pattern, way, PATH)) is not None:
                return pattern, parts
    return None


def _one_kind(
    source: Path, files: list[Path], tables: list[Path], wanted: Wanted
) -> tuple[LogFormat | None, list[Path]]:
    """Return the format to read, if any, and its files. A run with several kinds is asked about."""
    if source.is_file() and (wanted.format or sniff(source) == "sqlite"):
        return LOG_FORMATS[wanted.format or "mlflow"], files
    formats = [wanted.format] if wanted.format else LOG_FORMATS.names()
    logs = {n: own for n in formats if (own := [f for f in files if is_log(f, LOG_FORMATS[n])])}
    if wanted.format and not logs and wanted.pattern and tables:
        logs = {wanted.format: tables}
    if not logs and (wanted.format or not tables):
        kinds = LOG_FORMATS[wanted.format].patterns if wanted.format else _SUFFIXES
        raise InputError(
            f"{source}: no file in this folder is named like {quoted(kinds, 'or')}. "
            'Choose files of another name with --pattern, as in "{arm}/{seed}.log".'
        )
    first = next(iter(logs), None)
    # A tracker's other files, such as Ray's progress.csv, repeat what its own log has.
    if first and (wanted.format or not LOG_FORMATS[first].one_run):
        return LOG_FORMATS[first], logs[first]
    answers = [
        Answer(f'read the "{name}" logs', {"format": name}, examples_of(f.name for f in own))
        for name, own in logs.items()
    ]
    logged = {file for own in logs.values() for file in own}
    runs = {file.parent for file in logged}
    by_name = defaultdict(list)
    for file in tables if not wanted.pattern else ():
        is_in_a_run = file.parent in runs or labelled_seed(file.parent.as_posix()) is not None
        if is_in_a_run and file not in logged:
            by_name[file.name].append(file)
    # Files with one header are alike, as a run's tasks are.
    heads = {n: first_bytes(f[0], 200).split(b"\n")[0][:12] for n, f in by_name.items() if f[1:]}
    if logs or len({*heads.values()}) > 1:
        answers += [Answer(f"read each run's {name}", {"pattern": f"*/{name}"}) for name in heads]
    if len(answers) > 1:
        raise Question(
            f"{source}: the runs have several kinds of file. Which has the scores?", answers
        )
    return (LOG_FORMATS[first], logs[first]) if first else (None, tables)


def _stem(path: Path) -> str:
    return re.sub(r"(?i)(\.[a-z]\w*)?(\.gz)?$", "", path.as_posix(), count=1)


def _without_counter(folder: str, file: Path) -> str:
    """Drop the number that Stable-Baselines3 adds to a TensorBoard folder, as in PPO_1."""
    is_numbered = re.search(r"(?i)(?<!seed)(?<!run)(?<!trial)_[1-9]\d{0,3}$", folder)
    if (
        is_numbered
        and file.exists()
        and "tfevents" in file.name
        and re.search(_STABLE_BASELINES, first_bytes(file, 1 << 16))
    ):
        return folder[: is_numbered.start()]
    return folder


def _split_paths(found: Sequence[Found]) -> None:
    """Give each its path's parts, but for those that are the same in all or repeat another."""
    arms = list(dict.fromkeys(arm for one in found for arm in one.wanted.sought))
    names = [one.name for one in found]
    # A part that was named as the arms' stays whole, whichever arms are sought.
    split = [
        plain if plain.keys() & {*one.wanted.given.get("arm", ())} else searched
        for one, plain, searched in zip(
            found, split_names(names, PATH, ()), split_names(names, PATH, arms), strict=True
        )
    ]
    for column in ("file name", "folder name"):
        split = with_halves(split, column)
    mentioned = [name for one in found for name in one.wanted.mentioned]
    kept, seen, varying = set(), set(), set()
    are_logs = all(one.format for one in found)
    for column in dict.fromkeys(column for parts in split for column in parts):
        values = tuple(parts.get(column, "") for parts in split)
        is_telling = len({*values}) > 1 and values not in seen
        is_labelled = column.endswith(f" in {PATH}") and (
            are_logs or not column.startswith("number")
        )
        if is_telling or is_labelled or matching(mentioned, [column]) or matching(arms, values):
            kept.add(column)
        seen.add(values)
        varying |= {column} if len({*values}) > 1 else set()
    for one, parts in zip(found, split, strict=True):
        one.parts = {column: text for column, text in parts.items() if column in kept}
        if any(name.startswith(("overrides.", "args.")) for name in one.settings):
            one.parts.pop(f"number in {PATH}", None)  # Hydra and RL Zoo number their jobs.
        rests = [text for c, text in parts.items() if c not in varying and not c.endswith(PATH)]
        place = one.source if one.source.is_dir() or len(found) == 1 else one.source.parent
        one.name = next(iter(rests), place.resolve().stem)
