"""Making git keep a study's record byte for byte, whatever the user's own rules say.

The rules in a folder override those of the folders above it, unless the folder itself is ignored.
"""

from evalkit._store.git import git_names
from evalkit._store.workspace import StudyPaths, add_lines

_OWN_RULES = [
    "# The record, which no rule further up may hide.",
    "!/.gitignore",
    "!/.gitattributes",
]
_PREREG_FOLDERS = ("sealed", "seeds", "baselines", "commits", "exports")
_RESULT_FOLDERS = ("runs", "receipts", "raw", "arena", "asides", "environments")


def _kept(folders: tuple[str, ...]) -> list[str]:
    return [rule for folder in folders for rule in (f"!/{folder}/", f"!/{folder}/**/[!.]*")]


def keep_plans(paths: StudyPaths) -> None:
    """Write the rules for ``prereg/``."""
    files = ["!/*.toml", "!/*.lock.json", "!/*.ledger.jsonl"]
    add_lines(paths.plan.with_name(".gitignore"), [*_OWN_RULES, *files, *_kept(_PREREG_FOLDERS)])
    add_lines(paths.plan.with_name(".gitattributes"), ["/sealed/* -text"])


def keep_results(paths: StudyPaths) -> None:
    """Write the rules for a study's results, and for the figures of its report."""
    private = ["# Large, unfinished or private, and not needed to verify the study."]
    private += (f"/{folder}/" for folder in ("incoming", "logs", "output", "weights", "work"))
    rules = [*_OWN_RULES, "!/head.json", *_kept(_RESULT_FOLDERS), *private]
    add_lines(paths.results / ".gitignore", [*rules, ".*.tmp", ".*.unfinished/"])
    add_lines(paths.results / ".gitattributes", ["* -text"])
    add_lines(paths.report.with_name(".gitattributes"), ["*.png -text", "*.pdf -text"])


def git_hazards(paths: StudyPaths) -> list[str]:
    """Describe the user's rules by which git would drop or corrupt the record, despite ours."""
    results, root = paths.shown(paths.results), paths.root
    binary = [f"{results}/runs/run.parquet", "prereg/sealed/file"]
    check = ("check-ignore", "-z", "--stdin", "--no-index")
    # Git knows a folder that is not there yet only as the parent of a file.
    probes = [
        f"{folder}/{'.gitattributes' if (root / folder / '.gitignore').exists() else 'file'}"
        for folder in ("prereg", results)
    ]
    fields = git_names(root, *check, "-v", about=probes) or []
    # It gives four fields for each path: the rule's file, its line, its pattern and the path.
    rules = {tuple(fields[n : n + 3]) for n in range(0, len(fields), 4) if fields[n + 2][0] != "!"}
    if rules and not (root / ".git").exists() and git_names(root, *check, about=["."]):
        return []  # The repository around the workspace ignores all of it.
    hazards = [
        f'Git ignores the record, because of "{pattern}" in {file}:{line}, so a clone would not '
        f"verify. Remove that rule, or put !/prereg/, !/results/ and !/{results}/ after it."
        for file, line, pattern in sorted(rules)
    ]
    # Only the repository's own attributes outrank those of a folder.
    written = [paths.results, paths.plan.parent]
    asked = [n for n, f in zip(binary, written, strict=True) if (f / ".gitattributes").exists()]
    fields = git_names(paths.root, "check-attr", "-z", "--stdin", "text", about=asked) or []
    if "set" in fields[2::3]:
        hazards.append(
            "Git would convert the line endings of the record's binary files, and so corrupt them. "
            'Remove the "text" rule from .git/info/attributes.'
        )
    return hazards


def lacks_rules(paths: StudyPaths) -> bool:
    """Whether git ignores or converts the results of a study from before our rules were written."""
    if not paths.head.exists() or (paths.results / ".gitattributes").exists():
        return False
    probes = [paths.shown(one) for one in (paths.rows("run"), paths.receipt("run"), paths.ledger)]
    ignored = git_names(paths.root, "check-ignore", "-z", "--stdin", about=probes)
    attribute = git_names(paths.root, "check-attr", "-z", "--stdin", "text", about=probes[:1])
    return bool(ignored) or (attribute or [""])[-1] == "set"
