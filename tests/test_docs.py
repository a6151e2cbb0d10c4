"""The manual names only what exists, and the example that opens each page works."""

import inspect
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

import evalkit
from evalkit.__main__ import main

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
REAL = CHECKOUT.parent / "shared" / "real"
#: The published files that examples read, by their names in the manual.
PUBLISHED = {
    "scores/": "dreamerv3",
    "simba/": "simba",
    "gpt-4o-airline.json": "tau-bench/gpt-4o-airline.json",
    "data_expected_over_seeds.csv.gz": "adkins/data_expected_over_seeds.csv.gz",
}
#: Pages whose first example is not run here, with what tests it or why it has none.
NOT_RUN = {
    "README.md": ".ci/readme",
    "development.md": "the GitHub workflow",
    "extending.md": "tests/test_plugin.py",
    "language-models.md": "tests/agents/test_llama_cpp.py, as it needs a server",
    "glossary.md": "it has only definitions",
    "calibration.md": "it has only measurements",
    "speed.md": "it has only measurements",
}


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.+)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_names_commands_and_plans(page, lab):
    text = text_of(page)
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
    code = "\n".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    assert set(re.findall(r"(?<![\w./\"'])evalkit\.([A-Za-z]\w*)", code)) <= set(evalkit.__all__)
    for name, rest in re.findall(
        r"(?:^|`|\$ |&& )evalkit ([a-z]+)([^\n`#|&]*)", code, re.MULTILINE
    ):
        flags = {flag for option in main.get_command(None, name).params for flag in option.opts}
        assert set(re.findall(r" (--[\w-]+)", rest)) <= {*flags, "--help"}, name
    for plan in re.findall(r"```toml\n(title\b[^\n]*\n[^`]+)```", text):
        assert lab.check(lab.write(plan=plan)).runs


def run_command(line):
    """Run one of the manual's commands in the current folder, and return what it printed."""
    program, *arguments = shlex.split(line.removeprefix("$ "), comments=True)
    assert program == "evalkit"
    for name in PUBLISHED.keys() & arguments:
        if not REAL.is_dir():
            pytest.skip("../shared/real is absent")
        arguments[arguments.index(name)] = str(REAL / PUBLISHED[name])
    done = CliRunner(env={"COLUMNS": "100"}).invoke(main, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.fixture(scope="module")
def readers_workspace(tmp_path_factory, example_original):
    """What the examples assume: the finished study "main", and tables of scores and of games."""
    lab = example_original.copy(tmp_path_factory.mktemp("reader"))
    lab.register(lab.write(name="main"))
    assert lab.run("main", jobs=1).ok
    scores = [f"baseline,{seed},{seed % 3}\nours,{seed},{2 + seed % 4}\n" for seed in range(8)]
    (lab.root / "results.csv").write_text("".join(["arm,seed,score\n", *scores]))
    games = ["mine,random\n"] * 8 + ["random,mine\n"] * 2
    (lab.root / "games.csv").write_text("".join(["winner,loser\n", *games]))
    return lab


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page.name not in NOT_RUN], ids=lambda page: page.name
)
def test_a_page_opens_with_its_purpose_and_an_example_that_works(page, readers_workspace, tmp_path):
    opening = re.match(r"# [^\n]+\n\n(.+?)```(\w+)\n(.*?)```", text_of(page), re.DOTALL)
    purpose, language, example = opening.groups()
    assert purpose[0] != "#" and len(purpose.split()) < 120
    lab = readers_workspace.copy(tmp_path / "reader")
    if page.name in ("tutorial.md", "own-trainer.md"):  # These start in an empty folder.
        shutil.rmtree(lab.root)
        lab.root.mkdir()
    with chdir(CHECKOUT if page.name == "studies.md" else lab.root):
        if language == "python":
            exec(example, {})
        elif language == "toml":
            assert lab.check(lab.write(name="shown", plan=example)).runs
        else:
            for line in example.replace("\\\n", "").splitlines():
                run_command(line)


@pytest.mark.slow
@pytest.mark.parametrize("block", re.findall(r"```console\n(.*?)```", text_of(PAGES[0]), re.DOTALL))
def test_the_readme_shows_real_output(block):
    lines = block.splitlines()
    printed = [run_command(line) for line in lines if line.startswith("$ ")][-1]
    shown = [line for line in lines if not line.startswith(("$ ", "…"))]
    if "register" in block:  # The seeds are fresh, so the numbers and the verdict may differ.
        printed, shown = printed.split(), shown[0].split()
        assert set(shown) <= set(printed)
    else:
        assert "\n".join(shown) in printed


@pytest.mark.parametrize("name", evalkit.__all__)
def test_a_public_name_documents_its_parameters_its_result_and_an_example(name):
    thing = getattr(evalkit, name)
    text = inspect.cleandoc(thing.__doc__)
    assert "Examples\n--------" in text and ">>> " in text and "+SKIP" not in text
    if inspect.isclass(thing):
        return
    listed = re.findall(r"^[\w*, ]+(?=\n    | : )", text.partition("Parameters\n---")[2], re.M)
    assert set(inspect.signature(thing).parameters) <= set(re.findall(r"\w+", " ".join(listed)))
    assert "Returns\n-------" in text or "Yields\n------" in text


def test_the_readme_lists_every_page_and_a_page_lists_every_public_name():
    assert all(f"(docs/{page.name})" in text_of(PAGES[0]) for page in PAGES[1:])
    listed = re.findall(r"`(\w+)`", text_of(CHECKOUT / "docs/python.md"))
    assert set(evalkit.__all__) <= set(listed)
