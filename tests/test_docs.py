"""The manual names only what exists."""

import inspect
import re
from pathlib import Path

import pytest

import evalkit
from evalkit.__main__ import main

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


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
