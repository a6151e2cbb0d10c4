"""``evalkit report`` and ``evalkit paper``."""

from pathlib import Path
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


@command
@click.argument("studies", metavar="STUDY...", nargs=-1, required=True)
@click.option("--out", type=FOLDER, required=True, help="The folder for the paper's files.")
@click.option(
    "--check",
    metavar="FILE.tex",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write nothing. Fail if the files are stale or this document uses an unknown key.",
)
@click.option("--language", type=click.Choice(LANGUAGES), default="en", show_default=True)
@rare_collections()
def paper(studies: tuple[str, ...], **options: Any) -> Any:
    """Write a paper's numbers, statements, tables and figures.

    With numbers.tex in the preamble, \\evalkit{STUDY}{H1}{estimate} is that number. --check also
    lists each exploratory number that the paper uses.
    """
    from evalkit._report.manuscript.command import paper

    return paper(studies, **options)
