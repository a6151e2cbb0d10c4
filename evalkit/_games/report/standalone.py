"""The page and the files for a paper that `arena` and `ratings` write outside any study."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from evalkit._games.arena.standings.ratings import RatingList
from evalkit._games.arena.standings.standings import Standings
from evalkit._games.report import arena, ratings
from evalkit._report.items import Chart, ReportTable
from evalkit._report.paper import pictures
from evalkit._store.files import write_atomically, write_json
from evalkit._text import LANGUAGES
from evalkit._text.table import csv

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }}
td, th {{ padding: 0.1rem 0.6rem; white-space: nowrap }}
main > div {{ overflow-x: auto }}
img {{ width: 34rem; max-width: 100% }}
</style>
<main><h1>{title}</h1>{result}{figures}</main>
</html>
"""


def write_ratings(found: RatingList, folder: Path) -> None:
    _write(found, ratings.items(found, {}, str), folder, "ratings")


def write_standings(found: Standings, folder: Path) -> None:
    _write(found, arena.items(found, str), folder, "standings")


def _write(
    found: RatingList | Standings, items: Iterable[Chart | ReportTable], folder: Path, name: str
) -> None:
    """Write ``index.html``, ``NAME.json``, and ``paper/`` as a study's report lays it out."""
    charts: list[Chart] = []
    files: dict[str, str | bytes] = {}
    for item in items:
        if isinstance(item, Chart):
            charts.append(item)
            continue
        files[f"{item.name}.csv"] = csv(item.frame)
        for language in LANGUAGES:
            files[f"{language}/{item.name}.tex"] = item.latex(language, item.name)
            files[f"{language}/{item.name}.md"] = item.markdown(language)
    files |= pictures(charts, LANGUAGES)[0]
    for path, content in files.items():
        write_atomically(folder / "paper" / path, content)
    write_json(folder / f"{name}.json", found.to_dict())
    figures = "".join(
        f'<figure><img src="paper/en/{chart.name}.svg" alt="{chart.name}">'
        f"<figcaption>{escape(str(chart.caption))}</figcaption></figure>"
        for chart in charts
    )
    page = _PAGE.format(title=name.capitalize(), result=found._repr_html_(), figures=figures)
    write_atomically(folder / "index.html", page)
