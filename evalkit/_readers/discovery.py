"""Which files hold results, and what their paths say."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from evalkit._errors import InputError, quoted
from evalkit._readers.delimited import suffix_of
from evalkit._readers.files import sniff
from evalkit._readers.formats import LOG_FORMATS, LogFormat
from evalkit._readers.names import Name, by_pattern, guess, labelled_seed
from evalkit._readers.options import Wanted
from evalkit._readers.runs import files_under, is_log
from evalkit._text import Message, message

_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".dat", ".json", ".jsonl", ".ndjson"),
    *(".parquet", ".xlsx", ".npy", ".npz"),
)
_NOT_RESULTS = re.compile(
    r"(?i)(readme|licen[cs]e|notes?|requirements|config|h?params|args|meta(data)?|std(out|err))\..*"
)
_STABLE_BASELINES = re.compile(
    r"(^|/)(A2C|ARS|CrossQ|DDPG|(QR)?DQN|(Maskable|Recurrent)?PPO|SAC|TD3|TQC|TRPO)_\d+$"
)


class Found(NamedTuple):
    """One table, or the files of one log."""

    files: list[Path]
    name: Name
    format: LogFormat | None = None


def find(paths: Sequence[Path], wanted: Wanted) -> tuple[list[Found], list[str], list[Message]]:
    """What to read, the patterns that fit no path, and notes on what was left."""
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: there is no such file.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{quoted(paths[:8])}: a file is named twice. Name each once.")
    above = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    loose = {path: path.absolute().relative_to(above) for path in paths if not path.is_dir()}
    groups = [loose] * bool(loose)
    for folder in (path for path in paths if path.is_dir()):
        prefix = folder.absolute().relative_to(above) if len(paths) > 1 else Path()
        groups.append({file: prefix / file.relative_to(folder) for file in files_under(folder)})
        if not groups[-1]:
            raise InputError(f"{folder}: the folder is empty.")
    found: list[Found] = []
    notes: list[Message] = []
    fitting = set()
    for group in groups:
        chosen = [
            (p, own) for p in wanted.patterns if (own := _by_pattern(group, p, wanted, notes))
        ]
        fitting |= {pattern for pattern, _ in chosen}
        named = [one for _, own in chosen for one in own]
        found += named or _by_guess(group, wanted, notes, is_loose=group is loose, paths=paths)
    return found, [pattern for pattern in wanted.patterns if pattern not in fitting], notes


def _logs(
    files: Sequence[Path], wanted: Wanted, notes: list[Message]
) -> tuple[LogFormat, list[Path]] | None:
    """The first format that any of these files is in, and those files."""
    names = [wanted.format] if wanted.format else LOG_FORMATS.names()
    found = {n: own for n in names if (own := [f for f in files if is_log(f, LOG_FORMATS[n])])}
    if not found:
        return None
    first = next(iter(found))
    if len(found) > 1 and LOG_FORMATS[first].one_run:
        notes.append(message("reading.format_chosen", format=first, formats=quoted(found)))
    return LOG_FORMATS[first], found[first]


def _by_pattern(
    group: dict[Path, Path], pattern: str, wanted: Wanted, notes: list[Message]
) -> list[Found]:
    def fits(file: Path, *, is_log: bool) -> Name | None:
        inside = group[file]
        ways = [_stem(inside), inside.as_posix(), file.as_posix()]
        ways = [inside.parent.as_posix(), *ways] if is_log else ways
        return next(filter(None, (by_pattern(pattern, way) for way in ways if way != ".")), None)

    by_folder = {file: name for file in group if (name := fits(file, is_log=True))}
    if logs := _logs([*by_folder], wanted, notes):
        format, files = logs
        if left := [f for f in group if is_log(f, format) and f not in by_folder]:
            notes.append(message("reading.not_matched", count=len(left), file=str(left[0])))
        return _runs({file: by_folder[file] for file in files}, format)
    named = {
        file: name
        for file in by_folder
        if (suffix_of(file) in _SUFFIXES or pattern.endswith(file.suffix or file.name))
        and (name := fits(file, is_log=False))
    }
    if wanted.format:
        return _runs(named, LOG_FORMATS[wanted.format])
    return [Found([file], name) for file, name in named.items()]


def _by_guess(
    group: dict[Path, Path],
    wanted: Wanted,
    notes: list[Message],
    *,
    is_loose: bool,
    paths: Sequence[Path],
) -> list[Found]:
    logs = _logs([*group], wanted, notes)
    if is_loose:
        if wanted.format or any(sniff(file) == "sqlite" for file in group):
            logs = LOG_FORMATS[wanted.format or "mlflow"], [*group]
        elif logs and (len(logs[1]) < len(group) or (len(group) == 1 and not logs[0].read)):
            logs = None
    if logs:
        format, files = logs
        names = _names_of_logs({file: group[file] for file in files}, format, wanted, notes)
        return _runs(dict(zip(files, names, strict=True)), format)
    files = [
        file
        for file in group
        if is_loose or (suffix_of(file) in _SUFFIXES and not _NOT_RESULTS.fullmatch(file.name))
    ]
    if wanted.format or not files:
        kinds = (
            LOG_FORMATS[wanted.format].patterns if wanted.format else [f"*{s}" for s in _SUFFIXES]
        )
        raise InputError(
            f"{', '.join(map(str, paths))}: no file in this folder is named {quoted(kinds, 'or')}. "
            'Choose files of another name with --pattern, as in "{arm}/{seed}.log".'
        )
    stems = [_stem(group[file]) for file in files]
    if len(files) == 1 and not wanted.arms:
        return [Found(files, Name())]
    return [
        Found(
            [file], replace(name, outline=name.outline + group[file].as_posix().removeprefix(stem))
        )
        for file, stem, name in zip(files, stems, guess(stems, wanted.arms), strict=True)
    ]


def _stem(path: Path) -> str:
    return re.sub(r"(?i)(\.[a-z]\w*)?(\.gz)?$", "", path.as_posix(), count=1)


def _names_of_logs(
    files: dict[Path, Path], format: LogFormat, wanted: Wanted, notes: list[Message]
) -> list[Name]:
    folders = [
        inside.as_posix().removesuffix("monitor.csv").rstrip("._")
        if "seed" in file.name.lower()
        else inside.parent.as_posix()
        for file, inside in files.items()
    ]
    if not format.one_run:  # A tracker numbers its runs' folders, and keeps the seed itself.
        arms = guess(folders, wanted.arms) if wanted.arms else [Name()] * len(folders)
        return [Name(name.arm, run=folder) for name, folder in zip(arms, folders, strict=True)]
    counted = _are_counted(files, folders)
    plain = [re.sub(r"_\d+$", "", folder) for folder in folders] if counted else folders
    names = guess(plain, wanted.arms)
    if counted and any(name.seed is None for name in names):
        notes.append(message("reading.run_counter", folder=folders[0]))
    elif any(name.seed is not None for name in names):
        for folder, name in zip(folders, names, strict=True):
            if name.arm in wanted.arms and name.seed is None:
                raise InputError(
                    f'The name "{folder}" does not show a seed, and those of other runs do. Rename '
                    'it, or choose the runs with --pattern, as in "{arm}_seed{seed}".'
                )
    return [
        replace(name, run=folder, rest=name.rest) if name.seed is None and format.read else name
        for name, folder in zip(names, folders, strict=True)
    ]


def _are_counted(files: dict[Path, Path], folders: Sequence[str]) -> bool:
    """Whether Stable-Baselines3 numbered these folders, as it does PPO_1, PPO_2 and so on."""
    numbers = [re.search(r"_(\d{1,4})$", folder) for folder in folders]
    if not all(numbers) or not all(0 < int(n[1]) <= 2 * len(folders) for n in numbers if n):
        return False
    if any(re.search(r"(?i)(seed|run|trial)_\d+$", folder) for folder in folders):
        return False
    first = next(iter(files))
    if any(first.parent.glob("*/args.yml")):  # RL Zoo's ALGORITHM/ENV_1.
        return True
    if (
        not (events := sorted(first.parent.glob("*tfevents*")))
        or min(int(n[1]) for n in numbers if n) > 1
    ):
        return False
    if all(map(_STABLE_BASELINES.search, folders)) or all(
        labelled_seed(f) is not None for f in folders
    ):
        return True
    with events[0].open("rb") as file:
        return bool(re.search(rb"time/fps|rollout/ep_|eval/mean_reward", file.read(1 << 16)))


def _runs(names: dict[Path, Name], format: LogFormat) -> list[Found]:
    """The files, gathered into logs."""
    logs: dict[object, Found] = {}
    for file, name in names.items():
        if format.read and not name.is_one_run:
            name = replace(name, run=str(file.parent))
        is_seeded = format.one_run and name.seed is not None
        run = (name.arm, name.task, name.seed) if is_seeded else (name, file.parent)
        logs.setdefault(run if format.read else file, Found([], name, format)).files.append(file)
    return list(logs.values())
