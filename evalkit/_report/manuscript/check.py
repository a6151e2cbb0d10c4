"""Check a LaTeX document against the numbers and the files that its studies give now."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from evalkit._errors import InputError, choices
from evalkit._report.manuscript.folder import altered_figures, generated_name
from evalkit._report.manuscript.numbers import Key, Number

#: What LaTeX does not read as commands. An escaped sign is matched so that it is passed over.
_SILENT = re.compile(
    r"\\begin\{(verbatim\*?|comment|lstlisting|minted)\}.*?\\end\{\1\}"
    r"|\\verb\*?([^a-zA-Z\s])[^\n]*?\2|\\(?:url|href|path)\s*\{[^{}]*\}|\\[\\%]|%[^\n]*",
    re.DOTALL,
)
_ARGUMENT = r"\s*\{([^{}]*)\}"
_USE = re.compile(rf"\\evalkit(?![a-zA-Z@])(?:{_ARGUMENT * 3})?")
_INPUT = re.compile(
    rf"\\(?:input|include|subfile|InputIfFileExists)(?:{_ARGUMENT}|\s+([\w./-]+))"
    rf"|\\(?:sub)?import\*?{_ARGUMENT * 2}"
)


@dataclass(frozen=True)
class Use:
    """One ``\\evalkit`` in a document."""

    file: str
    line: int
    key: Key

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: \\evalkit{{{'}{'.join(self.key)}}}"


@dataclass(frozen=True)
class Check:
    """What a check found."""

    #: How many numbers the document uses, and those of them that are exploratory.
    used: int
    exploratory: tuple[Use, ...]
    problems: tuple[str, ...]
    #: What could not be checked.
    notes: tuple[str, ...]


def check_document(
    main: Path, numbers: Mapping[Key, Number], texts: Mapping[str, str], out: Path
) -> Check:
    """Check `main` and the files that it inputs. `texts` are what `out` should hold now."""
    if not main.is_file():
        raise InputError(f"There is no file {main}. Give --check the paper's main .tex file.")
    problems: list[str] = []
    notes: list[str] = []
    uses, has_numbers = [], False
    generated = {out / name: name for name in ("numbers.tex", "numbers.json")}
    for path, text in _sources(main, main.parent, set(), notes):
        if name := generated_name(text):
            generated.setdefault(_same_as(path, out / name), name)
            has_numbers = has_numbers or name == "numbers.tex"
            continue
        for found in _USE.finditer(code := _without_comments(text)):
            line = code.count("\n", 0, found.start()) + 1
            if found[1] is None or re.search(r"[\\#]", "".join(found.groups())):
                notes.append(
                    f"{path}:{line}: this key is made by a macro, so only LaTeX checks it."
                )
            else:
                study, subject, field = (re.sub(r"\s+", " ", part) for part in found.groups())
                uses.append(Use(str(path), line, (study, subject, field)))
    for path, name in generated.items():
        if not path.is_file():
            problems.append(f"{path} is missing. Run this command without --check to write it.")
        elif _read(path) != texts.get(name):
            problems.append(
                f"{path} is stale: it is not what these studies give now. "
                "Run this command without --check to write it again."
            )
    if uses and not has_numbers:
        problems.append(
            f"{main} uses numbers, but no numbers.tex was found among its inputs, so they may be "
            f"stale. Input it by its plain path, such as \\input{{{(out / 'numbers').as_posix()}}}."
        )
    problems += (
        f"{path} is not the figure that evalkit wrote. Move it away, and run this command "
        "without --check."
        for path in altered_figures(out)
    )
    known = [use for use in uses if use.key in numbers]
    unknown = (use for use in uses if use.key not in numbers)
    problems += (f"{use} is unknown. {_advice(use.key, numbers)}" for use in unknown)
    exploratory = (use for use in known if numbers[use.key].status == "exploratory")
    return Check(len(uses), tuple(exploratory), tuple(problems), tuple(notes))


def _same_as(path: Path, other: Path) -> Path:
    """Return `other` if it is another spelling of `path`, so that a file is reported once."""
    return other if other.resolve() == path.resolve() else path


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _without_comments(text: str) -> str:
    """Blank out comments and verbatim text, and keep the lines where they are."""
    return _SILENT.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text)


def _sources(
    path: Path, root: Path, seen: set[Path], notes: list[str]
) -> Iterator[tuple[Path, str]]:
    """Yield a file's path and text, and those of the files that it inputs, each once."""
    seen.add(path.resolve())
    yield path, (text := _read(path))
    for found in _INPUT.finditer(code := _without_comments(text)):
        name = "/".join(part.strip().strip('"') for part in found.groups() if part)
        names = (folder / f"{name}{end}" for folder in (root, path.parent) for end in (".tex", ""))
        if (target := next(filter(Path.is_file, names), None)) is None:
            line = code.count("\n", 0, found.start()) + 1
            notes.append(f"{path}:{line}: {name} was not found, so it was not checked.")
        elif target.resolve() not in seen:
            yield from _sources(target, root, seen, notes)


def _advice(key: Key, numbers: Mapping[Key, Number]) -> str:
    """Name the first part of an unknown key that is wrong, and what could stand there."""
    for depth, plural in enumerate(("studies", "hypotheses and arms", "fields")):
        valid = dict.fromkeys(known[depth] for known in numbers if known[:depth] == key[:depth])
        if key[depth] not in valid:
            return choices(key[depth], valid, plural)
    raise AssertionError(key)
