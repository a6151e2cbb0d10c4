import json
import sys
from dataclasses import asdict
from typing import Any

import click

from benchmarks.harness import BenchmarkError, Timing, measure, names

COLUMNS = ("benchmark", "size", "unit", "ours/s", "peer/s", "ratio", "ours MiB", "peer MiB")


@click.command()
@click.argument("benchmarks", nargs=-1, type=click.Choice(names()))
@click.option(
    "--scale",
    "scales",
    multiple=True,
    default=(1, 10),
    type=click.IntRange(min=1),
    help="Times the usual size; may be repeated. By default 1 and 10.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, not a Markdown table.")
def main(benchmarks: tuple[str, ...], scales: tuple[int, ...], as_json: bool) -> None:
    """Measure evalkit beside a peer, in the named benchmarks or in all."""
    results: list[dict[str, Any]] = []
    if not as_json:
        click.echo(f"| {' | '.join(COLUMNS)} |\n|---|--:|---|{'--:|' * 5}")
    for name in benchmarks or names():
        for scale in scales:
            result: dict[str, Any] = {"benchmark": name, "scale": scale}
            results.append(result)
            try:
                ours, peer = (measure(f"benchmarks.{name}", s, scale) for s in ("ours", "peer"))
            except BenchmarkError as error:
                result["error"] = str(error)
                click.echo(f"{name} failed at {scale}× the usual size:\n{error}", err=True)
                continue
            result |= {"ratio": ours.rate / peer.rate, "ours": asdict(ours), "peer": asdict(peer)}
            if not as_json:
                click.echo(_row(name, scale, ours, peer))
    if as_json:
        click.echo(json.dumps(results, indent=2))
    sys.exit(1 if any("error" in result for result in results) else 0)


def _row(name: str, scale: int, ours: Timing, peer: Timing) -> str:
    numbers = [
        f"{x:,.0f}" if x >= 100 else f"{x:.3g}"
        for x in (ours.rate, peer.rate, ours.rate / peer.rate)
    ]
    memory = [f"{side.peak_memory / 2**20:,.0f}" for side in (ours, peer)]
    cells = [name, f"{scale}×", ours.unit, *numbers[:2], f"{numbers[2]}×", *memory]
    return f"| {' | '.join(cells)} |"


main(prog_name="python -m benchmarks")
