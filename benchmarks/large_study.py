"""The bookkeeping of large studies and workspaces: ``python -m benchmarks.large_study``.

The runs are instant stand-ins, with 30 checkpoints each. Times are the processor time of evalkit's
own process, after its imports, so they hold on a busy machine.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import psutil

import evalkit

TRAINER = """\
BEGIN {
    srand(seed % 100003 + index("abcde", arm))
    print "step,score" > out
    for (step = 1; step <= 30; step++) print step "," step / 30 + rand() / 3 > out
}
"""

PLAN = """\
title = "Five arms"
seeds.count = SEEDS
train.command = [
    "awk", "-v", "arm={arm}", "-v", "seed={seed}", "-v", "out={out}/metrics.csv", "-f", "train.awk"
]
train.files = ["train.awk"]
arms = { a = {}, b = {}, c = {}, d = {}, e = {} }
metrics.final = { measure = "score" }
hypotheses.H1 = { metric = "final", treatment = "b", control = "a", test = "paired-t" }
"""


def _seconds(call: Callable[[], object]) -> float:
    began = time.process_time()
    call()
    return time.process_time() - began


def _register(root: Path, name: str, runs: int) -> None:
    (root / "prereg").mkdir(parents=True, exist_ok=True)
    (root / "train.awk").write_text(TRAINER)
    (root / f"prereg/{name}.toml").write_text(PLAN.replace("SEEDS", str(runs // 5)))
    evalkit.register(name, workspace=root)


def _run(root: Path, name: str) -> None:
    assert evalkit.run(name, workspace=root, jobs=2, progress=False).ok


@click.command()
@click.option("--runs", "sizes", multiple=True, default=(1_000, 10_000), help="May be repeated.")
def main(sizes: tuple[int, ...]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, process = Path(scratch, "many"), psutil.Process()
        click.echo("| studies of 10 runs | `status`, s | `prereg/`, kB |\n|--:|--:|--:|")
        for count in range(1, 101):
            _register(root, f"study-{count}", 10)
            _run(root, f"study-{count}")
            if count in (10, 100):
                seconds = min(_seconds(partial(evalkit.status, workspace=root)) for _ in range(3))
                size = sum(p.stat().st_size for p in root.glob("prereg/**/*") if p.is_file())
                click.echo(f"| {count} | {seconds:.3f} | {size / 1e3:,.0f} |")
        click.echo("\n| runs | `run`, s | MB written | ledger, MB | `verify`, s | `analyze`, s |")
        click.echo("|--:|--:|--:|--:|--:|--:|")
        for runs in sizes:
            _register(root := Path(scratch, str(runs)), "large", runs)
            before = process.io_counters().write_chars
            running = _seconds(partial(_run, root, "large"))
            written = (process.io_counters().write_chars - before) / 1e6
            ledger = (root / "prereg/large.ledger.jsonl").stat().st_size / 1e6
            verifying, analysing = (
                _seconds(partial(call, "large", workspace=root))
                for call in (evalkit.verify, evalkit.analyze)
            )
            click.echo(
                f"| {runs:,} | {running:.1f} | {written:.0f} | {ledger:.1f} | {verifying:.1f} | "
                f"{analysing:.1f} |"
            )


if __name__ == "__main__":
    main()
