"""MkDocs hooks. They add the README, the API reference, and the files that pages link to."""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel
from mkdocs.structure.pages import Page

import evalkit

CHECKOUT = Path(__file__).parents[1]
#: A link to a file or a folder of the checkout that is outside docs/.
OUTSIDE = re.compile(r"\]\(\.\./([^)#]+)")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme = (CHECKOUT / "README.md").read_text(encoding="utf-8")
    readme = re.sub(r"\]\((?!http|#)", "](../", readme).replace("](../docs/", "](")
    reference = "".join(
        f"\n::: evalkit.{name}\n" for name in sorted(evalkit.__all__, key=str.lower)
    )
    files.append(File.generated(config, "index.md", content=readme))
    files.append(File.generated(config, "api.md", content=f"# API\n{reference}"))

    text = "".join(page.content_string for page in files.documentation_pages())
    wanted = {CHECKOUT / path for path in OUTSIDE.findall(text)}
    wanted |= set(CHECKOUT.glob("reports/*/index.html"))
    for path in sorted(wanted):
        file = File.generated(config, _place(path), content=_content(path))
        file.inclusion = InclusionLevel.NOT_IN_NAV
        files.append(file)
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    return OUTSIDE.sub(lambda link: f"]({_place(CHECKOUT / link[1])}", markdown)


def _place(path: Path) -> str:
    name = path.relative_to(CHECKOUT).as_posix()
    return f"checkout/{name}" if path.suffix in (".html", ".png") else f"checkout/{name}.md"


def _content(path: Path) -> bytes | str:
    """A report or a picture as it is, and code as a page that lists it."""
    if path.suffix in (".html", ".png"):
        return path.read_bytes()
    sources = [path] if path.is_file() else sorted(path.rglob("*"))
    return f"# {path.relative_to(CHECKOUT).as_posix()}\n" + "".join(
        f"\n## {file.name}\n\n````{file.suffix[1:]}\n{file.read_text(encoding='utf-8')}````\n"
        for file in sources
        if file == path or file.suffix in (".py", ".toml", ".sh", ".yml")
    )
