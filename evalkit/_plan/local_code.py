"""The workspace's files that a trainer uses, as far as reading its command and imports can tell.

Nothing is run or imported.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from evalkit._plan.placeholders import command_for
from evalkit._plan.schema import Plan

_MOST_FILES = 2_000
_LARGEST = 1 << 20
_WORD = re.compile(r"""[^\s'"=;&|<>(),]+""")


def local_files(plan: Plan, root: Path) -> list[str]:
    """Return the files that the trainer's command names, and those that they import or run."""
    root, texts, modules = root.resolve(), set(), set()
    for (arm, task), own in plan.own_trainers.items():
        texts.add(" ".join(command_for(own, arm, 0, task, "out")))
        modules |= {
            function.partition(":")[0] for function in (own.function, own.player) if function
        }
    waiting = [path for text in texts for path in _named(text, root, root)]
    waiting += (path for module in modules for path in _module(module, _roots(root)))
    found: set[Path] = set()
    while waiting and len(found) < _MOST_FILES:
        path = waiting.pop().resolve()
        if path not in found and _is_own(path, root):
            found.add(path)
            waiting += _used_by(path, root)
    return sorted(path.relative_to(root).as_posix() for path in found)


def function_parameters(name: str, root: Path) -> set[str] | None:
    """Return the argument names of ``module:function``, or None if it may accept any name."""
    module, _, function = name.partition(":")
    for path in list(_module(module, [root]))[-1:]:
        for node in _tree(path).body:
            if isinstance(node, ast.FunctionDef) and node.name == function:
                names = {one.arg for one in (*node.args.args, *node.args.kwonlyargs)}
                return None if node.args.kwarg or node.decorator_list else names
    return None


def _is_own(path: Path, root: Path) -> bool:
    """Whether `path` is inside the workspace and is not part of a virtual environment."""
    if not path.is_relative_to(root):
        return False
    folders = (root / parent for parent in path.relative_to(root).parents[:-1])
    marks = ("pyvenv.cfg", "conda-meta")
    return not any((folder / mark).exists() for folder in folders for mark in marks)


def _roots(root: Path, *first: Path) -> list[Path]:
    """Return the folders in which a module is looked for, in order."""
    return [*first, root, root / "src"]


def _named(text: str, folder: Path, root: Path) -> Iterator[Path]:
    """Yield the files that a command line or shell script names, also through ``-m`` and ``-c``."""
    words = _WORD.findall(text)
    folders = [folder, root]
    for before, word in zip(["", *words], words, strict=False):
        if before == "cd":
            folders.append(root / word)
        if before == "-m":
            yield from _module(f"{word}.__main__", _roots(root, *folders))
        elif before in ("import", "from"):
            yield from _module(word, _roots(root, *folders))
        else:
            # A script may find its neighbours as $HERE/train.py.
            name = word.partition("/")[2] if word.startswith(("$", "/")) and "/" in word else word
            yield from filter(_is_file, {base / one for base in folders for one in (word, name)})


def _module(name: str, folders: Iterable[Path]) -> Iterator[Path]:
    """Yield the files that importing `name` runs, outermost package first."""
    parts = name.split(".")
    for folder in folders if all(part.isidentifier() for part in parts) else ():
        stems = [folder.joinpath(*parts[: depth + 1]) for depth in range(len(parts))]
        files = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
        if found := list(filter(_is_file, files)):
            yield from found
            return


def _used_by(path: Path, root: Path) -> Iterator[Path]:
    """Yield the workspace files that a Python file imports or that a shell script names."""
    if path.stat().st_size > _LARGEST:
        return
    text = path.read_bytes().decode(errors="replace")
    first = text.partition("\n")[0]
    if path.suffix == ".py" or (first.startswith("#!") and "python" in first):
        for node in ast.walk(_tree(path)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from _module(alias.name, _roots(root, path.parent))
            elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
                relative = [path.parents[node.level - 1]] if node.level else []
                for alias in node.names:
                    name = ".".join(filter(None, (node.module, alias.name.strip("*"))))
                    yield from _module(name, relative or _roots(root, path.parent))
    elif path.suffix in (".sh", ".bash", ".sbatch") or first.startswith("#!"):
        yield from _named(re.sub(r"(?m)^\s*#.*", "", text), path.parent, root)


def _tree(path: Path) -> ast.Module:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.parse(path.read_bytes())
    return ast.Module([], [])


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):  # a word that is too long or too odd for a file's name
        return False
