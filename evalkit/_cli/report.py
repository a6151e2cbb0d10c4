"""``evalkit report``."""

from typing import Any

import click

from evalkit._cli.options import FOLDER, command, rare_collections
from evalkit._text import LANGUAGES


@command
@click.argument("name")
@click.option("--out", type=FOLDER, help="Write to this folder, and leave the workspace as it is.")
@click.option("--figures", is_flag=True, help="Also write each figure as SVG, PDF and PNG.")
@click.option("--language", type=click.Choice(LANGUAGES), help="Only this one.  [default: both]")
@rare_collections()
def report(name: str, **options: Any) -> Any:
    """Write a study's report to reports/NAME/index.html.

    The page is one file, in English and Chinese. Beside it go the findings as JSON and, for a
    paper, the tables (LaTeX, Markdown, CSV) and a methods paragraph.
    """
    from evalkit._report.write import report

    return report(name, **options)
