import re
import warnings
from pathlib import Path

import click

from benchmarks.calibration.simulation import Cells
from benchmarks.calibration.tables import TABLES

PAGE = Path(__file__).resolve().parents[2] / "docs" / "calibration.md"


@click.command()
@click.argument("tables", nargs=-1, type=click.Choice(list(TABLES)))
@click.option(
    "--cache",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file that keeps the finished cells, so that a stopped run can go on.",
)
def main(tables: tuple[str, ...], cache: Path | None) -> None:
    """Rewrite the named tables of docs/calibration.md, or all. Each cell is printed as it ends."""
    warnings.filterwarnings("ignore", "Too few seeds")
    cells = Cells(cache)
    for name in tables or TABLES:
        table, marker = TABLES[name](cells), f"<!-- table: {name} -->"
        before, _, after = re.split(
            f"{marker}(.*?)<!-- end -->", PAGE.read_text(encoding="utf-8"), flags=re.DOTALL
        )
        PAGE.write_text(f"{before}{marker}\n\n{table}\n\n<!-- end -->{after}", encoding="utf-8")
    click.echo(f"{sum(rates.seconds for rates in cells.known.values()) / 60:.1f} CPU-minutes")


main(prog_name="python -m benchmarks.calibration")
